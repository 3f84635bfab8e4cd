//! A dataset whose records can be read by position.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::Dataset;
use super::infer::Inference;
use crate::access::{BatchReader, Flags, IndexedFiles, Listed, Numbering, Operations, Planner, RecordReader};
use crate::batch::{Batch, Record};
use crate::decode::{Condition, Plan, Query};
use crate::error::{Error, Result};
use crate::index::{Index, Indexer, Progress, report};
use crate::io::Source;
use crate::pass_cache::CachedPass;
use crate::scan::{OnError, SkipLog};
use crate::schema::{Field, Schema};

/// A dataset with the index of every file, for reading records by position.
///
/// With [`OnError::Skip`](crate::OnError::Skip), a damaged record keeps its position: another stands in for it, and
/// every batch has a last column, `__valid__`, that is false there.
#[derive(Clone)]
pub struct Indexed {
    /// With the exact schema, and no filter.
    pub(crate) dataset: Dataset,
    files: Arc<IndexedFiles>,
    pub(crate) reader: BatchReader,
    /// The salt of all random choices, if they are pinned.
    pub(crate) pinned: Option<u64>,
}

/// What [`Dataset::save_indexes`] did for one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SavedIndex {
    /// The records of the file.
    pub records: u64,
    /// The bytes of the index.
    pub size: u64,
    /// Where the index is. `None` if none is needed, the file is damaged, or no folder can be written.
    pub path: Option<PathBuf>,
    /// Whether that is beside the data, and not in the cache.
    pub is_beside: bool,
    /// False if the file lists its records itself.
    pub is_needed: bool,
    /// The first damage that was skipped.
    pub error: Option<Error>,
}

impl Dataset {
    /// Loads the index of each file, or builds it, which reads the file once.
    pub fn indexed(&self) -> Result<Indexed> {
        self.indexed_watching(&mut |_| true)
    }

    pub(crate) fn indexer(&self) -> Indexer {
        Indexer { on_error: self.options.on_error, ..Indexer::new(&self.files, self.pacing) }
    }

    /// With its share of the threads, unless the user chose their number.
    #[doc(hidden)]
    pub fn shared_among(&self, processes: usize) -> Result<Self> {
        self.with_threads((self.options.pacing()?.threads / processes.max(1)).max(1))
    }

    /// Unless the user chose their number.
    #[doc(hidden)]
    pub fn with_threads(&self, threads: usize) -> Result<Self> {
        let options = Arc::new((*self.options).clone().threads(self.options.threads.unwrap_or(threads)));
        Ok(Self { pacing: options.pacing_for(&self.files)?, options, ..self.clone() })
    }

    /// The bytes of its files, as they are stored. A pipe of unknown size counts as 0.
    pub fn stored_size(&self) -> u64 {
        self.files.sources.iter().filter_map(|source| source.size).sum()
    }

    /// The bytes of remote files that have no index, and so must be downloaded for one. Another tool's index does
    /// not count if the new one `is_saved`.
    #[doc(hidden)]
    pub fn unindexed_remote_size(&self, is_saved: bool) -> u64 {
        let (indexer, sources) = (Indexer { checks: is_saved, ..self.indexer() }, &self.files.sources);
        Source::prepare(sources.iter());
        let lacking =
            sources.iter().enumerate().filter(|(file, it)| it.is_remote() && indexer.needs_pass(*file));
        lacking.filter_map(|(_, source)| source.size).sum()
    }

    /// Whether any file is at a URL.
    #[doc(hidden)]
    pub fn is_remote(&self) -> bool {
        self.files.is_remote()
    }

    fn obtain(&self, indexer: Indexer, watch: Progress<'_>) -> Result<Vec<Arc<Index>>> {
        let dataset = self.refreshed()?;
        let indexes = indexer.obtain((0..self.files.sources.len()).collect(), watch);
        // Each index is of one version of its file, but not all need be of the same time.
        dataset.check_unchanged().and(indexes)
    }

    /// Builds and saves each file's index ahead of time, as `unspool index` does. A saved one is checked first.
    ///
    /// With `beside` they go next to the data where that can be written, so that all users find them. Otherwise they
    /// go to the cache.
    pub fn save_indexes(&self, beside: bool) -> Result<Vec<SavedIndex>> {
        self.save_indexes_watching(beside, &mut |_| true)
    }

    #[doc(hidden)]
    pub fn save_indexes_watching(&self, beside: bool, watch: Progress<'_>) -> Result<Vec<SavedIndex>> {
        let indexes = self.obtain(Indexer { beside, checks: true, ..self.indexer() }, watch)?;
        let saved = |index: &Arc<Index>| {
            let (path, cache) = (index.path().cloned(), self.files.cache.as_ref());
            let is_beside = path
                .as_ref()
                .is_some_and(|path| cache.is_none_or(|it| !path.starts_with(it.join("indexes"))));
            SavedIndex {
                records: index.records,
                size: index.size,
                path,
                is_beside,
                is_needed: index.path().is_some() || index.survey().is_some(),
                error: index.errors.first().cloned(),
            }
        };
        Ok(indexes.iter().map(saved).collect())
    }

    #[doc(hidden)]
    pub fn indexed_watching(&self, watch: Progress<'_>) -> Result<Indexed> {
        let indexes = self.obtain(self.indexer(), watch)?;
        for (file, index) in indexes.iter().enumerate() {
            index.errors.iter().try_for_each(|error| self.skipped.absorb(file, error.clone()))?;
        }
        // A part has the schema of the whole.
        let exact = Inference::of_indexes(&indexes, &self.files).filter(|_| self.trims.is_none());
        let dataset = exact.map_or_else(|| Ok(self.clone()), |sample| self.with_sample(sample))?;
        let ranges = indexes.iter().enumerate().map(|(file, index)| self.records_of(file, index));
        let mut numbering = Numbering::new(ranges.collect::<Result<_>>()?);
        let reader =
            RecordReader::new(self.files.clone(), indexes.into_iter().map(Some).collect(), self.pacing);
        if !dataset.plan.query.conditions.is_empty() {
            let flags = dataset.passing(&numbering, &reader, watch)?;
            numbering = numbering.filtered(flags);
        }
        let dataset = dataset.unfiltered()?;
        let files = IndexedFiles::new(reader, numbering, dataset.plan.clone(), Arc::new(dataset.clone()));
        Ok(Indexed::new(files, dataset, None))
    }

    /// The flags of the records that pass the filter. They are kept, as the indexes are.
    fn passing(&self, all: &Numbering, reader: &RecordReader, watch: Progress<'_>) -> Result<Vec<u64>> {
        let conditions = self.plan.query.conditions.clone();
        // The indexes report these on every run, so they do not keep the result from being saved.
        let listed = |file: usize| reader.index(file).errors.iter().map(move |it| (file, it.record()));
        let known: BTreeSet<_> = (0..all.ranges.len()).flat_map(listed).collect();
        let (version, filter) = (reader.version(), Condition::describe(&conditions));
        let key = format!("filter {version:x} {:?} {known:?} {filter}", all.ranges);
        let watch = &mut |_| watch(self.stored_size());
        let kept = CachedPass::obtain(self.files.cache.as_deref(), &key, 1, watch, |writer, watch| {
            let query = Query { conditions, locates: true, ..Query::default() };
            let own = Self { skipped: SkipLog::default(), ..self.asking(query)? };
            let (mut batches, mut words) = (own.chunks(), Flags::clear(all.stored()));
            loop {
                report(watch, 0)?;
                match batches.poll(Duration::from_millis(50)) {
                    Poll::Pending => {}
                    Poll::Ready(None) => break,
                    Poll::Ready(Some(batch)) => {
                        batch?.places.iter().for_each(|it| all.keep(&mut words, it.0.index, it.1))
                    }
                }
            }
            let is_whole =
                own.skipped().iter().all(|it| known.contains(&(self.files.number_of(it), it.record())));
            own.skipped.hand_to(&self.skipped);
            writer.extend(0, &words).map(|()| is_whole)
        })?;
        kept.columns[0].all()
    }

    fn unfiltered(&self) -> Result<Self> {
        let query = Query { conditions: Vec::new(), ..self.plan.query.clone() };
        Ok(Self { filters: Vec::new(), ..self.asking(query)? })
    }

    /// The number of records, if saved indexes tell it.
    #[doc(hidden)]
    pub fn indexed_count(&self) -> Option<u64> {
        let indexes = self.plan.query.conditions.is_empty().then(|| self.indexer().find_available())??;
        if indexes.iter().any(|index| index.is_unchecked(&self.files)) {
            return None;
        }
        self.refreshed().ok()?;
        indexes
            .iter()
            .enumerate()
            .map(|(file, index)| self.records_of(file, index).ok().map(|it| it.end - it.start))
            .sum()
    }
}

impl Planner for Dataset {
    fn field(&self, name: &str) -> Result<Field> {
        self.any_field(name)
    }

    fn plan(&self, fields: &[Field]) -> Result<Arc<Plan>> {
        Ok(self.asking(Query { fields: fields.to_vec(), ..Query::default() })?.plan)
    }

    fn on_error(&self) -> OnError {
        self.options.on_error
    }
}

impl Indexed {
    fn new(files: IndexedFiles, dataset: Dataset, pinned: Option<u64>) -> Self {
        let files = Arc::new(files);
        let reader = BatchReader {
            source: files.clone(),
            pacing: dataset.pacing,
            on_error: dataset.options.on_error,
            skipped: dataset.skipped.clone(),
            limits: dataset.files.limits,
            cache: dataset.files.cache.clone(),
            operations: Operations::default(),
        };
        Self { dataset, files, reader, pinned }
    }

    /// The number of records.
    pub fn len(&self) -> u64 {
        self.reader.source.len()
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The fields, inferred from all records if unspool built the indexes.
    pub fn schema(&self) -> &Schema {
        self.dataset.schema()
    }

    /// The record at a position, counted from 0 over all files.
    pub fn record(&self, position: u64) -> Result<Record> {
        Ok(Record { batch: Arc::new(self.batch(&[position])?), row: 0 })
    }

    /// The records at these positions, in this order.
    pub fn batch(&self, positions: &[u64]) -> Result<Batch> {
        self.batch_interruptible(positions, 0, &|| true)
    }

    /// Pins random crops and flips, which are otherwise drawn again for each read. A record gets those that it has in
    /// the first epoch of a loader with this seed.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { pinned: Some(super::pinned_salt(seed)), ..self }
    }

    /// `seed` sets apart processes whose counts of reads are equal. It gives up once `should_continue` is false.
    #[doc(hidden)]
    pub fn batch_interruptible(
        &self,
        positions: &[u64],
        seed: u64,
        should_continue: &dyn Fn() -> bool,
    ) -> Result<Batch> {
        let next = || self.dataset.draws.next_reads(positions.len(), seed);
        self.reader.batch(
            Listed::new(positions, &self.reader.source, self.pinned, next)?,
            positions.len(),
            should_continue,
        )
    }

    /// The same records with other fields.
    #[doc(hidden)]
    pub fn with_fields_of(&self, dataset: &Dataset) -> Result<Self> {
        let dataset = dataset.unfiltered()?;
        Ok(Self::new(self.files.with_plan(dataset.plan.clone()), dataset, self.pinned))
    }

    /// With the exact schema, and no filter.
    #[doc(hidden)]
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// What a loader reads from.
    #[doc(hidden)]
    pub fn batch_reader(&self) -> &BatchReader {
        &self.reader
    }

    /// The file, by its number, and the record in it.
    #[doc(hidden)]
    pub fn place(&self, position: u64) -> (usize, u64) {
        self.files.numbering.place(position)
    }

    /// The inverse of [`place`](Self::place). `None` for a record that a filter leaves out.
    #[doc(hidden)]
    pub fn position(&self, file: usize, record: u64) -> Option<u64> {
        Some(self.files.numbering.before(file, record))
            .filter(|&at| at < self.files.numbering.before(file, record + 1))
    }

    /// A record as it lies in its file after decompression, damaged or not. `None` if it is no one range.
    #[doc(hidden)]
    pub fn stored(&self, position: u64) -> Result<Option<Vec<u8>>> {
        let (file, record) = self.place(position);
        let reader = &self.files.reader;
        reader.index(file).has_ranges.then(|| Ok(reader.stored_at(file, record)?.0)).transpose()
    }
}

impl fmt::Debug for Indexed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Indexed").field("len", &self.len()).field("dataset", &self.dataset).finish()
    }
}
