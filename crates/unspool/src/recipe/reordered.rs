//! Records in another order than they are stored in. Passes and shuffles have no use for that order, and keep to
//! the stored one, so that they read each block once.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::Recipe;
use super::selected::{Selected, SortedPositions};
use crate::access::{AnySource, Change, Costs, Cutting, Flags, Found, LoadedBlock, Lookup, Order, Origin};
use crate::access::{RecordSource, Shuffle, Span};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::hash;
use crate::order;
use crate::scan::SkipLog;
use crate::schema::{Field, Schema};

impl Recipe {
    fn reordered(&self) -> Option<&Reordered> {
        (&**self.source() as &dyn Any).downcast_ref()
    }

    /// The same records as they are stored.
    pub(super) fn in_stored_order(&self) -> Self {
        let source = self.reordered().map_or(self.source(), |it| &it.sorted);
        Self { reader: self.reader.of(source.clone()), ..self.clone() }
    }

    /// Where each record is in the stored order, unless that is its own.
    pub(super) fn ranks(&self) -> Option<&[u64]> {
        self.reordered().map(|it| &*it.ranks)
    }

    pub(super) fn selected(
        &self,
        name: &'static str,
        arguments: String,
        positions: impl SortedPositions,
    ) -> Self {
        match self.ranks() {
            None => self.then(name, arguments, Selected::new(self.source(), positions)),
            Some(_) => {
                self.listed(name, arguments, (0..positions.len()).map(|it| positions.nth(it)).collect())
            }
        }
    }

    /// The records that have a flag, counted in the stored order.
    pub(super) fn flagged(&self, name: &'static str, arguments: String, flags: Flags) -> Self {
        let Some(ranks) = self.ranks() else { return self.selected(name, arguments, flags) };
        let is_set = |rank: u64| Flags::is_set(&flags.words, rank);
        self.listed(name, arguments, (0..).zip(ranks).filter(|it| is_set(*it.1)).map(|it| it.0).collect())
    }

    /// The records at these positions, in any order.
    pub(super) fn listed(&self, name: &'static str, arguments: String, positions: Vec<u64>) -> Self {
        let own = self.ranks();
        let stored = |row: usize| own.map_or(positions[row], |ranks| ranks[positions[row] as usize]);
        let mut rows: Vec<usize> = (0..positions.len()).collect();
        rows.sort_by_key(|&row| stored(row));
        let mut ranks = vec![0; rows.len()];
        (0..).zip(&rows).for_each(|(rank, &row)| ranks[row] = rank);
        let sorted: Vec<u64> = rows.into_iter().map(stored).collect();
        let reordered = Reordered {
            sorted: Arc::new(Selected::new(self.in_stored_order().source(), sorted)),
            ranks: ranks.into(),
            fingerprint: hash::seed(&[self.source().fingerprint(), hash::seed(&positions)]),
            source: self.source().clone(),
            positions: positions.into(),
        };
        self.then(name, arguments, reordered)
    }
}

#[derive(Clone)]
struct Reordered {
    sorted: AnySource,
    /// Where each record is in `sorted`.
    ranks: Arc<[u64]>,
    /// What it was taken from, and where. They only tell its gaps.
    source: AnySource,
    positions: Arc<[u64]>,
    fingerprint: u64,
}

impl RecordSource for Reordered {
    fn len(&self) -> u64 {
        self.sorted.len()
    }

    fn schema(&self) -> &Arc<Schema> {
        self.sorted.schema()
    }

    fn fingerprint(&self) -> u64 {
        hash::seed(&[self.sorted.fingerprint(), self.fingerprint])
    }

    fn version(&self) -> u64 {
        hash::seed(&[self.sorted.version(), self.fingerprint])
    }

    fn costs(&self) -> Costs {
        self.sorted.costs()
    }

    fn blocks(&self, cutting: Cutting) -> Result<Vec<Span>> {
        self.sorted.blocks(cutting)
    }

    fn prefetch(&self, _: Range<u64>) {}

    /// Neighbours lie apart, so there is nothing to load.
    fn load(&self, _: Range<u64>) -> LoadedBlock {
        Box::new(())
    }

    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        let below = lookups.iter().map(|it| Lookup::new(self.ranks[it.position as usize], it.salt));
        self.sorted.read(&below.collect::<Vec<_>>(), skip_log, scratch)
    }

    fn field(&self, name: &str) -> Result<Field> {
        self.sorted.field(name)
    }

    fn compared(&self, name: &str) -> Result<Field> {
        self.sorted.compared(name)
    }

    fn select(&self, fields: &[Field]) -> Result<AnySource> {
        Ok(Arc::new(Self { sorted: self.sorted.select(fields)?, ..self.clone() }))
    }

    fn origin(&self, position: u64, field: Option<&str>) -> Option<Origin<'_>> {
        self.sorted.origin(self.ranks[position as usize], field)
    }

    fn is_after_gap(&self, position: u64) -> bool {
        let below = self.positions[position as usize];
        self.positions[position as usize - 1] + 1 != below || self.source.is_after_gap(below)
    }

    fn episode(&self, position: u64) -> Result<Option<u64>> {
        self.sorted.episode(self.ranks[position as usize])
    }

    fn draw(&self, shuffle: Shuffle) -> Result<Option<Arc<dyn Order>>> {
        shuffle.is_random().then(|| order::of(&self.sorted, shuffle)).transpose()
    }

    fn with_sources(&self, change: Change<'_>) -> Result<Option<AnySource>> {
        Ok(Some(Arc::new(Self { sorted: change(&self.sorted)?, ..self.clone() })))
    }
}
