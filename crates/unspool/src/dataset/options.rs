//! How to open a dataset.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::Dataset;
use super::files::Files;
use super::infer::{Sample, Selection};
use super::plan::Plan;
use super::scan::Pacing;
use crate::error::{Error, Result};
use crate::format;
use crate::limits::Limits;
use crate::schema::{Fields, Resolver};
use crate::source::{self, Source};

const MOST_THREADS: usize = 1024;
const MEMORY_PER_THREAD: usize = 64 << 20;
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
    fields: Option<Fields>,
    infer: Infer,
    format: Option<String>,
    threads: Option<usize>,
    memory: Option<usize>,
    limits: Limits,
    cancelled: Arc<AtomicBool>,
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

    /// Requires a format, such as `"tfrecord"`, that is otherwise told from content.
    pub fn format(self, format: impl Into<String>) -> Self {
        Self { format: Some(format.into()), ..self }
    }

    /// The threads of each scan. One for each core by default.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Bytes of work in flight beyond the batch asked for. By default 64 MiB for each thread,
    /// from 128 MiB to 2 GiB.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Opening gives up once this is set.
    #[doc(hidden)]
    pub fn cancel_on(self, cancelled: Arc<AtomicBool>) -> Self {
        Self { cancelled, ..self }
    }

    /// Opens a file, a folder, a glob, braces, `name@N`, or `-` for standard input.
    pub fn open(&self, source: impl AsRef<Path>) -> Result<Dataset> {
        self.open_all([source])
    }

    /// Opens several sources, in this order, as one dataset.
    pub fn open_all(&self, sources: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Dataset> {
        let (pacing, named) = (self.pacing()?, self.format.as_deref().map(format::named).transpose()?);
        let patterns: Vec<PathBuf> = sources.into_iter().map(|source| source.as_ref().to_owned()).collect();
        let listing = source::list(&patterns, format::is_data)?;
        let sources = listing.files.into_iter().map(|path| Source::new(path, self.infer == Infer::All));
        let files = Arc::new(Files::new(sources.collect::<Result<_>>()?, named, self.limits));
        self.read_schema(files, listing.passed_over.into(), pacing)
    }

    /// Opens the files of `dataset` with these options.
    #[doc(hidden)]
    pub fn reopen(&self, dataset: &Dataset) -> Result<Dataset> {
        self.read_schema(dataset.files.clone(), dataset.passed_over.clone(), self.pacing()?)
    }

    fn read_schema(&self, files: Arc<Files>, passed_over: Arc<[PathBuf]>, pacing: Pacing) -> Result<Dataset> {
        let settled = self.fields.as_ref().filter(|_| self.infer == Infer::Sample).and_then(|fields| {
            Some(Sample::glance(&files))
                .filter(|glance| glance.survey.records > 0 && self.resolver(glance).settles(fields))
        });
        let is_glance = settled.is_some();
        let sample = settled.map_or_else(
            || {
                let selection =
                    if self.infer == Infer::All { Selection::all(&files) } else { Selection::sample(&files) };
                Sample::take(&files, selection, pacing, &self.cancelled)
            },
            Ok,
        )?;
        let resolved = self.resolver(&sample).schema(self.fields.as_ref());
        let (schema, warnings) = match (resolved, &sample.fault) {
            // With nothing good before the fault, or a name that may lie behind it, the fault is the news.
            (_, Some(fault)) if sample.survey.records == 0 => return Err(fault.clone()),
            (Err(error), Some(fault)) if error.kind() == crate::ErrorKind::Schema => {
                return Err(fault.clone());
            }
            (resolved, _) => resolved?,
        };
        let plan = Arc::new(Plan::new(schema, &files, &sample, self.fields.is_none())?);
        Ok(Dataset {
            files,
            passed_over,
            plan,
            pacing,
            sample: (!is_glance).then(|| Arc::new(sample)),
            warnings,
        })
    }

    fn resolver<'a>(&self, sample: &'a Sample) -> Resolver<'a> {
        Resolver { survey: &sample.survey, complete: sample.complete, widen: self.infer == Infer::All }
    }

    fn pacing(&self) -> Result<Pacing> {
        let threads = self.threads.unwrap_or_else(|| {
            std::thread::available_parallelism().map_or(1, NonZero::get).min(MOST_THREADS)
        });
        if !(1..=MOST_THREADS).contains(&threads) {
            return Err(Error::argument(format!("threads must be from 1 to {MOST_THREADS}")));
        }
        let memory = self.memory.unwrap_or(threads.clamp(2, 32) * MEMORY_PER_THREAD);
        if memory == 0 {
            return Err(Error::argument("memory must be at least 1 byte"));
        }
        Ok(Pacing { threads, memory, batch_size: None, piece_size: PIECE_SIZE, row_size: 0, growth: 2.0 })
    }
}
