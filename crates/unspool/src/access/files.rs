//! Indexed files as a source of records.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::cache::{BlockCache, MOST_CACHED};
use super::reader::{LoadedRange, Slot};
use super::{
    AnySource, Costs, Cutting, Found, LoadedBlock, Lookup, Numbering, Origin, RecordReader, RecordSource,
    Span,
};
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::decode::{Attempt, Plan};
use crate::error::Result;
use crate::hash;
use crate::index::Index;
use crate::payload::tokens;
use crate::record::Run;
use crate::scan::{OnError, SkipLog, retry_skipping};
use crate::schema::{Dim, Field, Schema};

/// From this size on, a file without random access is slow to shuffle.
const LARGE_FILE: u64 = 64 << 20;

// These decide the order, so other values need a new version of the loader's state.

/// A frame with more bytes is not held whole: a lane goes through it window by window,
const LARGE_FRAME: u64 = 256 << 20;
/// unless all files together have no more than these.
const HELD_WHOLE: u64 = 1 << 30;
/// A full shuffle touches all files in its first batches. It would start late if more bytes had to be checked whole.
const CHECKED_AT_ONCE: u64 = 1 << 30;

/// The dataset that the files were opened as.
pub(crate) trait Planner: Send + Sync {
    /// A field of its schema, or else a stored one.
    fn field(&self, name: &str) -> Result<Field>;

    fn plan(&self, fields: &[Field]) -> Result<Arc<Plan>>;

    fn on_error(&self) -> OnError;
}

#[derive(Clone)]
pub(crate) struct IndexedFiles {
    pub reader: Arc<RecordReader>,
    pub numbering: Arc<Numbering>,
    /// With no filter, since `numbering` has applied it.
    plan: Arc<Plan>,
    planner: Arc<dyn Planner>,
    fingerprint: u64,
    costs: Costs,
    cache: Arc<BlockCache>,
}

impl IndexedFiles {
    pub fn new(
        reader: RecordReader,
        numbering: Numbering,
        plan: Arc<Plan>,
        planner: Arc<dyn Planner>,
    ) -> Self {
        let indexes = || (0..numbering.ranges.len()).map(|file| &**reader.index(file));
        let mut parts: Vec<u64> = numbering.kept().to_vec();
        for (index, range) in indexes().zip(&numbering.ranges).filter(|(_, range)| !range.is_empty()) {
            parts.extend([index.fingerprint, range.start, range.end]);
        }
        let filled = || indexes().filter(|index| index.records > 0);
        let total = |of: fn(&Index) -> u64| filled().map(of).sum::<u64>();
        let (extent, is_remote) = (total(|index| index.extent), reader.files.is_remote());
        let costs = Costs {
            extent,
            mean_size: (extent / total(|index| index.records).max(1)).max(1),
            row_size: plan.row_size(),
            growth: plan.growth(),
            prefers_blocks: (is_remote && !reader.files.format.links_files())
                || filled().any(|index| !index.is_direct())
                || total(|index| if index.is_checked_whole() { index.extent } else { 0 }) > CHECKED_AT_ONCE,
            is_cached: filled().any(|index| !index.is_direct())
                && extent <= MOST_CACHED.min(reader.pacing.memory as u64)
                && !is_remote
                && planner.on_error() == OnError::Raise,
            rereads: filled().any(|index| index.is_sequential() && index.extent > LARGE_FILE),
            is_remote,
            sources: 1,
        };
        let fingerprint = hash::seed(&parts);
        let (reader, numbering) = (Arc::new(reader), Arc::new(numbering));
        Self { reader, numbering, plan, planner, fingerprint, costs, cache: Arc::default() }
    }

    /// The same records with other fields.
    pub fn with_plan(&self, plan: Arc<Plan>) -> Self {
        let costs = Costs { row_size: plan.row_size(), growth: plan.growth(), ..self.costs };
        Self { plan, costs, cache: Arc::default(), ..self.clone() }
    }

    /// The files of these positions, each with its records from the first to the last.
    fn stored(&self, mut positions: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
        std::iter::from_fn(move || {
            let (file, first) = self.numbering.place(positions.clone().next()?);
            positions.start = positions.end.min(self.numbering.before(file, u64::MAX));
            Some((file, first..self.numbering.place(positions.start - 1).1 + 1))
        })
    }

    fn read_records(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        // Another source of the same recipe may be the one that skips.
        let skip_log = skip_log.filter(|_| self.planner.on_error() == OnError::Skip);
        let (runs, found) = self.runs(lookups, skip_log)?;
        let (mut parts, mut is_good, mut found) = (Vec::new(), vec![false; lookups.len()], found.into_iter());
        let parsed = retry_skipping(skip_log, &runs, |runs| {
            let salt = |record: usize| lookups[found.as_slice()[record]].salt;
            let Attempt { batch, error } = self.plan.batch(runs, &salt, scratch);
            found.by_ref().take(batch.len()).for_each(|nth| is_good[nth] = true);
            parts.push(batch);
            error.inspect(|_| _ = found.next())
        });
        self.reader.check_left(&runs).and(parsed)?;
        Ok(Found { batch: Batch::concatenated(parts), is_good })
    }

    fn check_unchanged(&self, lookups: &[Lookup<'_>]) -> Result<()> {
        let files: BTreeSet<usize> = lookups.iter().map(|it| self.numbering.place(it.position).0).collect();
        files.into_iter().try_for_each(|file| self.reader.check_unchanged(file))
    }

    /// The records that are sound as far as the index knows, and which lookups they are of.
    fn runs(&self, lookups: &[Lookup<'_>], skip_log: Option<&SkipLog>) -> Result<(Vec<Run>, Vec<usize>)> {
        let unloaded = lookups.iter().filter(|lookup| lookup.block.is_none());
        let places: Vec<_> = unloaded.map(|lookup| self.numbering.place(lookup.position)).collect();
        if places.len() == lookups.len()
            && !self.costs.is_remote
            && let Some(run) = self.reader.scattered(&places)
        {
            return Ok((vec![run], (0..lookups.len()).collect()));
        }
        let (mut runs, mut found) = (Vec::with_capacity(lookups.len()), Vec::new());
        for (nth, slot) in self.slots(lookups, &places).enumerate() {
            match (slot, skip_log) {
                (Ok(run), _) => {
                    found.extend(run.as_ref().map(|_| nth));
                    runs.extend(run);
                }
                (Err(error), Some(skip_log)) => {
                    skip_log.absorb(self.reader.files.number_of(&error), error)?
                }
                (Err(error), None) => return Err(error),
            }
        }
        Ok((Run::gather(runs), found))
    }

    /// `places` are those of the lookups that have no block.
    fn slots(&self, lookups: &[Lookup<'_>], places: &[(usize, u64)]) -> impl Iterator<Item = Slot> {
        let mut fetched = self.reader.fetch(places).into_iter();
        lookups.iter().map_while(move |lookup| match lookup.block {
            Some(block) => {
                let (file, record) = self.numbering.place(lookup.position);
                let Some(loaded) = block.downcast_ref::<Vec<(usize, LoadedRange)>>() else {
                    unreachable!("`load` made it")
                };
                Some(self.reader.pick(&loaded[loaded.partition_point(|it| it.0 < file)].1, file, record))
            }
            None => fetched.next(),
        })
    }
}

impl RecordSource for IndexedFiles {
    fn len(&self) -> u64 {
        self.numbering.len()
    }

    fn schema(&self) -> &Arc<Schema> {
        &self.plan.schema
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn version(&self) -> u64 {
        hash::seed(&[self.fingerprint, self.reader.version()])
    }

    fn costs(&self) -> Costs {
        self.costs
    }

    fn blocks(&self, cutting: Cutting) -> Result<Vec<Span>> {
        let mut spans = Vec::new();
        for file in 0..self.numbering.ranges.len() {
            let index = self.reader.index(file);
            let splits = self.reader.files.format.splits_units() && !index.is_sequential();
            let at_frames = cutting.at_frames && (index.has_frames() || index.is_checked_whole());
            // As one block, it is checked as it is loaded, and read only once.
            let is_one = index.is_checked_whole() && (at_frames || index.extent <= LARGE_FRAME);
            let chunks = |index: &Index| match at_frames && index.has_frames() {
                true => index.frames(),
                false => index.chunks(if is_one { u64::MAX } else { cutting.size }),
            };
            for chunk in self.reader.ask(file, chunks)? {
                let splits =
                    splits || (at_frames && chunk.size > LARGE_FRAME && self.costs.extent > HELD_WHOLE);
                let Range { start, end } = chunk.records;
                let positions = self.numbering.before(file, start)..self.numbering.before(file, end);
                let size = chunk.size + 16 * (end - start);
                spans.extend((!positions.is_empty()).then_some(Span { positions, size, splits }));
            }
        }
        Ok(spans)
    }

    fn prefetch(&self, positions: Range<u64>) {
        self.stored(positions).for_each(|(file, records)| self.reader.will_need(file, records));
    }

    fn load(&self, positions: Range<u64>) -> LoadedBlock {
        let loaded = self.stored(positions).map(|(file, records)| (file, self.reader.read(file, records)));
        Box::new(loaded.collect::<Vec<_>>())
    }

    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        if self.costs.is_cached
            && !lookups.is_empty()
            && lookups.iter().all(|lookup| lookup.block.is_none())
            && let Some(blocks) = self.cache.blocks(self)
        {
            let may_load = |span: &Span| {
                let file = self.numbering.place(span.positions.start).0;
                // Only of a file that is kept open is a change noticed, and one descriptor shared.
                self.reader.keeps_open(file)
                    && (self.reader.index(file).has_ranges || blocks.seem_to_fit(self.len()))
            };
            let found = self.read_records(&blocks.attach(self, lookups, may_load), skip_log, scratch);
            found.iter().for_each(|found| blocks.note(&found.batch, self.costs));
            match found.and_then(|found| self.check_unchanged(lookups).map(|()| found)) {
                Err(error) if !error.outgrew_allowance() => self.cache.turn_off(),
                found => return found,
            }
        }
        self.read_records(lookups, skip_log, scratch)
    }

    fn field(&self, name: &str) -> Result<Field> {
        self.planner.field(name)
    }

    fn select(&self, fields: &[Field]) -> Result<AnySource> {
        Ok(Arc::new(self.with_plan(self.planner.plan(fields)?)))
    }

    fn origin(&self, position: u64, _: Option<&str>) -> Option<Origin<'_>> {
        let (file, record) = self.numbering.place(position);
        Some(Origin { reader: &self.reader, file, record, on_error: self.planner.on_error(), side: 0 })
    }

    fn listed_lengths(&self, field: &Field, positions: &[u64]) -> Result<Option<Vec<u64>>> {
        // Under skipping, a value that does not fit its field must be found, and leave its record out.
        let is_plain = field.encoding.is_none() && field.derived.is_none() && field.origin.is_none();
        if !is_plain
            || field.source != tokens::FIELD
            || field.steps > 0
            || field.dims != [Dim::Any]
            || self.planner.on_error() == OnError::Skip
        {
            return Ok(None);
        }
        let places: Vec<_> = positions.iter().map(|&position| self.numbering.place(position)).collect();
        let mut lengths = Vec::with_capacity(places.len());
        for run in places.chunk_by(|one, next| *next == (one.0, one.1 + 1)) {
            let (file, first) = run[0];
            let Some(size) = self.reader.files.format.element_size(self.reader.opened(file)) else {
                return Ok(None);
            };
            let bounds = self.reader.bounds(file, first..first + run.len() as u64)?;
            lengths.extend(bounds.windows(2).map(|pair| (pair[1] - pair[0]) / size));
        }
        Ok(Some(lengths))
    }

    fn is_after_gap(&self, position: u64) -> bool {
        let (before, own) = (self.numbering.place(position - 1), self.numbering.place(position));
        // A sum of slices may go on in the same file, or leave out the ends of two.
        let path = |file: usize| &self.reader.files.sources[file].path;
        let follows = (before.1 + 1 == own.1 && (before.0 == own.0 || path(before.0) == path(own.0)))
            || (before.1 + 1 == self.reader.index(before.0).records && own.1 == 0);
        !follows || self.numbering.is_after_gap(position)
    }
}
