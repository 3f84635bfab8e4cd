//! The records at positions that the user gives.

use std::ops::Range;
use std::sync::Arc;

use super::Recipe;
use super::selected::Selected;
use crate::access::{AnySource, Change, Costs, Flags, Found, LoadedBlock, Lookup, Order, Origin};
use crate::access::{RecordSource, Shuffle, Span};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::hash;
use crate::order;
use crate::scan::Losses;
use crate::schema::{Field, Schema};

/// Which records to take.
pub enum Taken<'a> {
    /// As many of these as there are.
    Range(Range<u64>),
    /// In any order, and each any number of times.
    Positions(Vec<u64>),
    /// A byte for each record, which is 0 to leave it out.
    Mask(&'a [u8]),
}

impl Recipe {
    /// As a partition of a dataset.
    pub fn part(&self, positions: Range<u64>) -> Result<Self> {
        self.check_not_drawn("partitions").and_then(|()| self.take(Taken::Range(positions)))
    }

    /// Needs no pass.
    pub fn take(&self, taken: Taken<'_>) -> Result<Self> {
        self.check_not_drawn("take")?;
        let (source, len) = (self.source(), self.len());
        let counted = |count: usize, it: u64| format!("{count} positions, {:04x}", it as u16);
        Ok(match taken {
            Taken::Range(Range { start, end }) => {
                let range = start.min(end).min(len)..end.min(len);
                self.then("take", format!("{}:{}", range.start, range.end), Selected::new(source, range))
            }
            Taken::Mask(mask) if mask.len() as u64 != len => {
                return Err(Error::argument(format!("the mask has {} values for {len} records", mask.len())));
            }
            Taken::Mask(mask) => {
                let mut words = Flags::clear(len);
                (0..).zip(mask).filter(|it| *it.1 != 0).for_each(|it| Flags::set(&mut words, it.0));
                let flags = Flags::new(words);
                self.then(
                    "take",
                    counted(flags.count() as usize, hash::seed(&flags.words)),
                    Selected::new(source, flags),
                )
            }
            Taken::Positions(positions) => {
                if let Some(position) = positions.iter().find(|&&position| position >= len) {
                    return Err(Error::argument(format!("there is no record {position} among {len}")));
                }
                let fingerprint = hash::seed(&positions);
                let arguments = counted(positions.len(), fingerprint);
                if positions.is_sorted() {
                    return Ok(self.then("take", arguments, Selected::new(source, positions)));
                }
                let mut rows: Vec<usize> = (0..positions.len()).collect();
                rows.sort_by_key(|&row| positions[row]);
                let mut ranks = vec![0; rows.len()];
                (0..).zip(&rows).for_each(|(rank, &row)| ranks[row] = rank);
                let sorted =
                    Selected::new(source, rows.iter().map(|&row| positions[row]).collect::<Vec<_>>());
                let reordered = Reordered {
                    source: source.clone(),
                    positions: positions.into(),
                    sorted: Arc::new(sorted),
                    ranks: ranks.into(),
                    fingerprint,
                };
                self.then("take", arguments, reordered)
            }
        })
    }
}

/// Records in another order than they are stored in. A shuffle has no use for that order, and keeps to the stored one.
#[derive(Clone)]
struct Reordered {
    /// Only asked for its gaps.
    source: AnySource,
    positions: Arc<[u64]>,
    sorted: AnySource,
    /// Where each record is in `sorted`.
    ranks: Arc<[u64]>,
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

    /// Neighbours lie apart, so there is nothing to load.
    fn blocks(&self, size: u64) -> Result<Vec<Span>> {
        self.sorted.blocks(size)
    }

    fn prefetch(&self, _: Range<u64>) {}

    fn load(&self, _: Range<u64>) -> LoadedBlock {
        Box::new(())
    }

    fn read(&self, lookups: &[Lookup<'_>], losses: Option<&Losses>, scratch: &mut Buffer) -> Result<Found> {
        let below = lookups.iter().map(|it| Lookup::new(self.ranks[it.position as usize], it.salt));
        self.sorted.read(&below.collect::<Vec<_>>(), losses, scratch)
    }

    fn field(&self, name: &str) -> Result<Field> {
        self.sorted.field(name)
    }

    fn select(&self, fields: &[Field]) -> Result<AnySource> {
        Ok(Arc::new(Self { sorted: self.sorted.select(fields)?, ..self.clone() }))
    }

    fn origin(&self, position: u64) -> Option<Origin<'_>> {
        self.sorted.origin(self.ranks[position as usize])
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
