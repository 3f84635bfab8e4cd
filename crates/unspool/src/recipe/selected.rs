//! Some records of a source, in their stored order. Filtering, taking, splitting and resampling all end here.

use std::ops::Range;
use std::sync::Arc;

use crate::access::{
    AnySource, Costs, Cutting, Flags, Found, LoadedBlock, Lookup, Origin, RecordSource, Span,
};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::hash;
use crate::scan::SkipLog;
use crate::schema::{Field, Schema};

/// Positions of a source in ascending order, which may repeat.
pub(super) trait SortedPositions: Send + Sync + 'static {
    fn len(&self) -> u64;

    fn nth(&self, nth: u64) -> u64;

    /// How many lie before a position.
    fn before(&self, position: u64) -> u64;

    /// Each kind starts from its own name, or the positions 0 and 9 would pass for the range between them.
    fn fingerprint(&self) -> u64;

    fn may_repeat(&self) -> bool {
        false
    }
}

impl SortedPositions for Range<u64> {
    fn len(&self) -> u64 {
        self.end - self.start
    }

    fn nth(&self, nth: u64) -> u64 {
        self.start + nth
    }

    fn before(&self, position: u64) -> u64 {
        position.clamp(self.start, self.end) - self.start
    }

    fn fingerprint(&self) -> u64 {
        hash::seed(&[hash::text("range"), self.start, self.end])
    }
}

impl SortedPositions for Flags {
    fn len(&self) -> u64 {
        self.count()
    }

    fn nth(&self, nth: u64) -> u64 {
        Flags::nth(self, nth)
    }

    fn before(&self, position: u64) -> u64 {
        Flags::before(self, position)
    }

    fn fingerprint(&self) -> u64 {
        hash::seed(&[hash::text("flags"), hash::seed(&self.words)])
    }
}

impl SortedPositions for Vec<u64> {
    fn len(&self) -> u64 {
        self[..].len() as u64
    }

    fn nth(&self, nth: u64) -> u64 {
        self[nth as usize]
    }

    fn before(&self, position: u64) -> u64 {
        self.partition_point(|&it| it < position) as u64
    }

    fn fingerprint(&self) -> u64 {
        hash::seed(&[hash::text("list"), hash::seed(self)])
    }

    fn may_repeat(&self) -> bool {
        true
    }
}

#[derive(Clone)]
pub(super) struct Selected {
    source: AnySource,
    positions: Arc<dyn SortedPositions>,
    /// Of the positions.
    fingerprint: u64,
}

impl Selected {
    pub fn new(source: &AnySource, positions: impl SortedPositions) -> Self {
        Self { source: source.clone(), fingerprint: positions.fingerprint(), positions: Arc::new(positions) }
    }

    /// From the first to the last.
    fn covered(&self, own: Range<u64>) -> Range<u64> {
        self.positions.nth(own.start)..self.positions.nth(own.end - 1) + 1
    }
}

impl RecordSource for Selected {
    fn len(&self) -> u64 {
        self.positions.len()
    }

    fn schema(&self) -> &Arc<Schema> {
        self.source.schema()
    }

    fn fingerprint(&self) -> u64 {
        hash::seed(&[self.source.fingerprint(), self.fingerprint])
    }

    fn version(&self) -> u64 {
        hash::seed(&[self.source.version(), self.fingerprint])
    }

    fn costs(&self) -> Costs {
        let costs = self.source.costs();
        let covered = if self.len() == 0 { 0 } else { SortedPositions::len(&self.covered(0..self.len())) };
        let extent = u128::from(costs.extent) * u128::from(covered) / u128::from(self.source.len().max(1));
        Costs { extent: extent as u64, ..costs }
    }

    fn blocks(&self, cutting: Cutting) -> Result<Vec<Span>> {
        // A block that is drawn far more than others comes in parts, so that it does not crowd one stretch of the order.
        let usual = self.len().div_ceil(self.source.len().max(1));
        let mut spans = Vec::new();
        for span in self.source.blocks(cutting)? {
            let (start, end) =
                (self.positions.before(span.positions.start), self.positions.before(span.positions.end));
            let parts = ((end - start) / (usual * span.len()).max(1)).max(u64::from(start < end));
            let bound =
                |part: u64| start + (u128::from(end - start) * u128::from(part) / u128::from(parts)) as u64;
            spans.extend((0..parts).map(|part| Span { positions: bound(part)..bound(part + 1), ..span }));
        }
        Ok(spans)
    }

    fn prefetch(&self, positions: Range<u64>) {
        self.source.prefetch(self.covered(positions));
    }

    fn load(&self, positions: Range<u64>) -> LoadedBlock {
        self.source.load(self.covered(positions))
    }

    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        let mut below: Vec<_> = lookups.iter().map(|it| it.at(self.positions.nth(it.position))).collect();
        if self.positions.may_repeat() {
            for (below, own) in below.iter_mut().zip(lookups) {
                // Each repeat has its own random choices, also where the source repeats records too.
                below.salt = hash::seed(&[own.salt, own.position - self.positions.before(below.position)]);
            }
        }
        self.source.read(&below, skip_log, scratch)
    }

    fn field(&self, name: &str) -> Result<Field> {
        self.source.field(name)
    }

    fn compared(&self, name: &str) -> Result<Field> {
        self.source.compared(name)
    }

    fn select(&self, fields: &[Field]) -> Result<AnySource> {
        Ok(Arc::new(Self { source: self.source.select(fields)?, ..self.clone() }))
    }

    fn origin(&self, position: u64, field: Option<&str>) -> Option<Origin<'_>> {
        self.source.origin(self.positions.nth(position), field)
    }

    fn listed_lengths(&self, field: &Field, positions: &[u64]) -> Result<Option<Vec<u64>>> {
        self.source
            .listed_lengths(field, &positions.iter().map(|&it| self.positions.nth(it)).collect::<Vec<_>>())
    }

    fn is_after_gap(&self, position: u64) -> bool {
        let below = self.positions.nth(position);
        self.positions.nth(position - 1) + 1 != below || self.source.is_after_gap(below)
    }

    fn episode(&self, position: u64) -> Result<Option<u64>> {
        self.source.episode(self.positions.nth(position))
    }
}
