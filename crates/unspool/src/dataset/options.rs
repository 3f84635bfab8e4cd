//! How to open a dataset.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_select::concat::concat_batches;

use super::{Dataset, Inference, Selection};
use crate::catalog::{ALL_SPLITS, Catalog, Files, ReadTable, Request};
use crate::decode::Query;
use crate::error::{Error, ErrorKind, Result};
use crate::format;
use crate::index::Indexer;
use crate::io::{Client, Storage};
use crate::limits::Limits;
use crate::record::FormatOptions;
use crate::scan::{OnError, Pacing, SkipLog};
use crate::schema::{Fields, Resolver};

const MOST_THREADS: usize = 1024;
const MEMORY_PER_THREAD: usize = 80 << 20;
const WAITING_THREADS: usize = 6;
const PIECE_SIZE: usize = 1 << 20;

/// Which records the schema is inferred from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Infer {
    /// All of a dataset of up to 64 MiB; otherwise the starts of at most 16 files.
    #[default]
    Sample,
    /// All, at the cost of one more pass.
    All,
}

/// The arguments of [`open`](crate::open).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) fields: Option<Fields>,
    pub(crate) infer: Infer,
    undecoded: bool,
    pub(crate) on_error: OnError,
    split: Option<String>,
    format: Option<String>,
    pub(super) format_options: FormatOptions,
    pub(crate) threads: Option<usize>,
    /// The default of `threads`. Asking the system reads several files, so it is done once.
    cores: OnceLock<usize>,
    memory: Option<usize>,
    limits: Limits,
    cache_dir: Option<PathBuf>,
    pub(crate) storage: Storage,
    pub(crate) cancelled: Arc<AtomicBool>,
    /// What a dataset was opened by, to tell whether that still gives the same files.
    pub(crate) names: Arc<[PathBuf]>,
}

impl ReadTable for Options {
    fn read_tables(&self, paths: &[PathBuf]) -> Result<Vec<RecordBatch>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let Self { threads, memory, limits, cache_dir, storage, cancelled, .. } = self.clone();
        let options = Self { threads, memory, limits, cache_dir, storage, cancelled, ..Self::new() };
        let read = || {
            let all = options.infer(Infer::All).decode(false).open_all(paths)?;
            let table = |(file, path): (usize, &PathBuf)| {
                let batches = all.part((file, 0), (file + 1, 0), None)?.arrow()?;
                let schema = batches.schema();
                let whole =
                    batches.collect::<Result<Vec<_>, _>>().and_then(|all| concat_batches(&schema, &all));
                whole.map_err(|error| {
                    let ours = std::error::Error::source(&error).and_then(|it| it.downcast_ref().cloned());
                    ours.unwrap_or_else(|| Error::format(error.to_string()).in_file(path))
                })
            };
            paths.iter().enumerate().map(table).collect::<Result<_>>()
        };
        read().map_err(|error| match error.kind() {
            ErrorKind::Corrupt => error.with_remedy("Correct it: no part of a metadata file is skipped"),
            _ => error,
        })
    }
}

impl Options {
    /// All fields, as inferred.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads only these fields. The others are stepped over.
    pub fn fields(self, fields: Fields) -> Self {
        Self { fields: Some(fields), ..self }
    }

    /// Chooses the records that the schema is inferred from.
    pub fn infer(self, infer: Infer) -> Self {
        Self { infer, ..self }
    }

    /// With `false`, inference leaves stored bytes as they are. Declarations always apply.
    pub fn decode(self, decode: bool) -> Self {
        Self { undecoded: !decode, ..self }
    }

    /// Chooses what becomes of a damaged record.
    pub fn on_error(self, on_error: OnError) -> Self {
        Self { on_error, ..self }
    }

    /// Chooses a split of a folder, or with `"all"` every one. It is required where there are several.
    ///
    /// Splits can be sliced and joined as in TFDS: `"train[:95%]"`, `"all[1000:]"`, `"train+test"`.
    pub fn split(self, split: impl Into<String>) -> Self {
        Self { split: Some(split.into()), ..self }
    }

    /// Requires a format, such as `"tfrecord"`, that is otherwise told from content.
    pub fn format(self, format: impl Into<String>) -> Self {
        Self { format: Some(format.into()), ..self }
    }

    /// Tells the format what its files do not say, as in `option("dtype", "uint16")`. The manual lists the keys.
    pub fn option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.format_options.insert(key.into(), value.into());
        self
    }

    /// The threads of each scan. One for each core by default.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Bytes of work in flight beyond the batch asked for. By default 80 MiB for each thread,
    /// from 160 MiB to 2.5 GiB.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Where indexes and fetched bytes are saved. By default `UNSPOOL_CACHE`, or else the user's cache folder.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// Sets how URLs are reached, as in `storage("aws_region", "eu-west-1")`. The manual lists the keys.
    pub fn storage(self, key: &str, value: &str) -> Self {
        Self { storage: self.storage.with(key, value), ..self }
    }

    /// Opening gives up once this is set.
    #[doc(hidden)]
    pub fn cancel_on(self, cancelled: Arc<AtomicBool>) -> Self {
        Self { cancelled, ..self }
    }

    /// Opens a file, a folder, a glob, braces, `name@N`, a URL, or `-` for standard input.
    pub fn open(&self, source: impl AsRef<Path>) -> Result<Dataset> {
        self.open_all([source])
    }

    /// Opens several sources, in this order, as one dataset.
    pub fn open_all(&self, sources: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Dataset> {
        let patterns: Vec<PathBuf> = sources.into_iter().map(|source| source.as_ref().to_owned()).collect();
        let client = &self.client()?;
        let catalog = Catalog::open(&patterns, &self.request(client))?;
        let files = self.files(catalog, std::env::current_dir().unwrap_or_default(), client)?;
        let folders = files.catalog.folders_among(&patterns);
        let files = Arc::new(Files { folders, ..files });
        let options = Self { names: patterns.into(), ..self.clone() };
        match options.pick(&files)? {
            Some(picked) => options.read_slices(files, &picked),
            None => options.read_schema(files),
        }
    }

    /// Takes all splits unless one was chosen, for work on whole files.
    pub(crate) fn or_all_splits(self) -> Self {
        Self { split: self.split.or_else(|| Some(ALL_SPLITS.to_owned())), ..self }
    }

    pub(crate) fn request<'a>(&'a self, client: &'a Client) -> Request<'a> {
        Request { split: self.split.as_deref(), format: self.format.as_deref(), client, tables: self }
    }

    /// What is fetched ahead takes half of the memory.
    pub(crate) fn client(&self) -> Result<Client> {
        let cache = crate::io::cache_folder(self.cache_dir.as_deref());
        Client::for_scans(&self.storage, cache.as_deref(), self.pacing()?.memory / 2, self.cancelled.clone())
    }

    pub(crate) fn files(&self, catalog: Catalog, base: PathBuf, client: &Client) -> Result<Files> {
        let named = self.format.as_deref().map(format::named).transpose()?;
        let files = Files::new(
            catalog,
            base,
            self.infer == Infer::All,
            named,
            &self.format_options,
            self.limits,
            client,
        )?;
        Ok(Files { cache: crate::io::cache_folder(self.cache_dir.as_deref()), ..files })
    }

    /// Opens the records of `dataset`, before any filter, with these options.
    #[doc(hidden)]
    pub fn reopen(&self, dataset: &Dataset) -> Result<Dataset> {
        let (trims, skipped) = (dataset.trims.clone(), dataset.skipped.clone());
        let options = Self { names: dataset.options.names.clone(), ..self.clone() };
        Ok(Dataset { trims, skipped, ..options.read_schema(dataset.files.clone())? })
    }

    pub(crate) fn read_schema(&self, files: Arc<Files>) -> Result<Dataset> {
        files.catalog.fields.check(self.fields.as_ref())?;
        let pacing = self.pacing_for(&files)?;
        let settled = self.fields.as_ref().filter(|_| self.infer == Infer::Sample).and_then(|fields| {
            Some(Inference::of_first_block(&files, Some(fields))).filter(|first_block| {
                first_block.survey.records > 0 && self.resolver(&files, first_block).settles(fields)
            })
        });
        let is_first_block_only = settled.is_some();
        let mut sample = settled.map_or_else(|| self.sample(&files, pacing), Ok)?;
        if sample.survey.records == 0 && sample.error.is_none() {
            // A footer describes a file with no records too.
            sample.survey = Inference::of_first_block(&files, None).survey;
        }
        self.dataset(files, sample, is_first_block_only)
    }

    pub(crate) fn dataset(
        &self,
        files: Arc<Files>,
        mut sample: Inference,
        is_first_block_only: bool,
    ) -> Result<Dataset> {
        let resolver = self.resolver(&files, &sample);
        self.survey_documents(&files, &resolver, self.fields.iter().flat_map(Fields::sources))?;
        let resolved = resolver.schema(self.fields.as_ref());
        let (mut schema, mut warnings) = match (resolved, &sample.error) {
            // With nothing good before the error, or a name that may lie behind it, that error is the one to report.
            (_, Some(error)) if sample.survey.records == 0 => return Err(error.clone()),
            (Err(unresolved), Some(error)) if unresolved.kind() == crate::ErrorKind::Schema => {
                return Err(error.clone());
            }
            (resolved, _) => resolved?,
        };
        self.settle_audio(&files, &mut sample, &mut schema)?;
        warnings.extend(files.catalog.warnings(&*files.format, Some(&schema)));
        warnings.extend(crate::io::Source::unversioned(&files.sources));
        let query = Query { fields: schema.fields, all: self.fields.is_none(), ..Query::default() };
        let plan = Arc::new(sample.plan(query, &files)?);
        let (options, sample, pacing) = (Arc::new(self.clone()), Arc::new(sample), self.pacing_for(&files)?);
        Ok(Dataset {
            files,
            plan,
            pacing,
            options,
            sample,
            is_first_block_only,
            warnings,
            skipped: SkipLog::default(),
            trims: None,
            filters: Vec::new(),
            draws: Default::default(),
        })
    }

    pub(crate) fn sample(&self, files: &Arc<Files>, pacing: Pacing) -> Result<Inference> {
        if let Some(sample) =
            Indexer::new(files, pacing).find_all().and_then(|all| Inference::of_indexes(&all, files))
        {
            return files.limits.check_fields(sample.survey.fields.len()).map(|()| sample);
        }
        let selection = self.inferred_from(files).on_error(self.on_error);
        let sample = Inference::take(files, selection, pacing, &self.cancelled)?;
        Ok(Inference { is_exact: self.infer == Infer::All, ..sample })
    }

    /// The records that inference reads.
    pub(crate) fn inferred_from(&self, files: &Files) -> Selection {
        if self.infer == Infer::All { Selection::all(files) } else { Selection::sample(files) }
    }

    pub(crate) fn resolver<'a>(&self, files: &'a Files, sample: &'a Inference) -> Resolver<'a> {
        let (widen, decode) = (sample.is_exact, !self.undecoded);
        Resolver {
            survey: &sample.survey,
            documents: &sample.documents,
            described: &files.catalog.fields.described,
            conventions: &files.catalog.fields.conventions,
            complete: sample.complete,
            widen,
            decode,
        }
    }

    pub(crate) fn pacing_for(&self, files: &Files) -> Result<Pacing> {
        let pacing = self.pacing()?;
        Ok(if files.is_remote() {
            Pacing { waiting_threads: WAITING_THREADS, memory: pacing.memory.div_ceil(2), ..pacing }
        } else {
            pacing
        })
    }

    pub(crate) fn pacing(&self) -> Result<Pacing> {
        let threads = checked_threads(self.threads.unwrap_or_else(|| *self.cores.get_or_init(cores)))?;
        let memory = self.memory.unwrap_or(threads.clamp(2, 32) * MEMORY_PER_THREAD);
        if memory == 0 {
            return Err(Error::argument("memory must be at least 1 byte"));
        }
        Ok(Pacing {
            threads,
            waiting_threads: 0,
            memory,
            largest_record: usize::MAX,
            batch_size: None,
            piece_size: PIECE_SIZE,
            row_size: 0,
            growth: 2.0,
        })
    }
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS)
}

pub(crate) fn checked_threads(threads: usize) -> Result<usize> {
    if !(1..=MOST_THREADS).contains(&threads) {
        return Err(Error::argument(format!("threads must be from 1 to {MOST_THREADS}")));
    }
    Ok(threads)
}
