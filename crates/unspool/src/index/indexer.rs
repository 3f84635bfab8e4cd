//! Finding the indexes of a dataset's files, and building those that are missing.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use std::time::{Duration, Instant};

use super::{Builder, Index, IndexPaths, Lock, Stamp};
use crate::buffer::Buffer;
use crate::catalog::Files;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::io::{CheckpointLog, Source};
use crate::panics::lock;
use crate::record::{Framer, RandomAccess, Run, Surveyor};
use crate::scan::{OnError, Pacing, Scan, SkipLog, Work, retry_skipping};

/// Files in one scan, each of which holds a lock open.
const ROUND: usize = 128;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Is told the stored bytes that are done, often. Long work gives up when it says false.
pub type Progress<'a> = &'a mut dyn FnMut(u64) -> bool;

pub(crate) fn report(watch: Progress<'_>, done: u64) -> Result<()> {
    if watch(done) { Ok(()) } else { Err(Error::new(ErrorKind::Io, "interrupted")) }
}

#[derive(Clone)]
pub(crate) struct Indexer {
    pub files: Arc<Files>,
    pub pacing: Pacing,
    pub on_error: OnError,
    /// Whether new indexes go beside the data.
    pub beside: bool,
    /// Whether a saved one is read through before it is believed.
    pub checks: bool,
}

impl Indexer {
    pub fn new(files: &Arc<Files>, pacing: Pacing) -> Self {
        Self { files: files.clone(), pacing, on_error: OnError::Raise, beside: false, checks: false }
    }

    fn paths(&self, file: usize) -> IndexPaths {
        IndexPaths::of(&self.files.sources[file], self.files.cache.as_deref())
    }

    pub fn find(&self, file: usize) -> Option<Arc<Index>> {
        let paths = self.paths(file);
        let accept = |index: &Index| {
            index.format == self.files.format_id()
                && (self.files.format.has_ranges() || !index.has_ranges || index.records == 0)
                // Reading judges the zeros in an archive, but only where it has a record.
                && !(index.is_unchecked(&self.files) && (self.checks || index.records == 0))
                && (!self.checks || index.check().is_some())
                && (!self.beside || paths.beside.is_none() || index.path() == paths.beside.as_ref())
        };
        paths.find(&self.files.sources[file], accept).map(Arc::new)
    }

    /// Whether obtaining it is expected to read the whole file.
    pub fn needs_pass(&self, file: usize) -> bool {
        !self.has_own() && self.find(file).is_none() && self.naming().is_none()
    }

    /// `None` unless every file has one.
    pub fn find_all(&self) -> Option<Vec<Arc<Index>>> {
        let find = |file: usize| {
            if file == 1 {
                Source::prepare(self.files.sources.iter());
            }
            self.find(file)
        };
        (0..self.files.sources.len()).map(find).collect()
    }

    /// The same, or else those of listings, which are in memory.
    pub fn find_available(&self) -> Option<Vec<Arc<Index>>> {
        match self.files.format.links_files() {
            true => (0..self.files.sources.len()).map(|file| self.own(file).ok()?).collect(),
            false => self.find_all(),
        }
    }

    pub fn one(&self, file: usize) -> Result<Arc<Index>> {
        self.obtain(vec![file], &mut |_| true).map(|mut indexes| indexes.remove(0))
    }

    /// One for each of these files, which are in order. Other processes that want them too share the work.
    pub fn obtain(&self, mut wanted: Vec<usize>, watch: Progress<'_>) -> Result<Vec<Arc<Index>>> {
        let (mut found, mut done) = (BTreeMap::new(), 0);
        while !wanted.is_empty() {
            let before = wanted.len();
            for round in wanted.chunks(ROUND) {
                let mut missing = Vec::new();
                Source::prepare(round.iter().map(|&file| &self.files.sources[file]));
                for (&file, index) in round.iter().zip(self.ready(round)) {
                    match index? {
                        Some(index) => done += found.entry(file).or_insert(index).stamp.size,
                        None => missing.push(file),
                    }
                    report(watch, done)?;
                }
                if !missing.is_empty() {
                    self.build(missing, &mut found, &mut done, watch)?;
                }
            }
            wanted.retain(|file| !found.contains_key(file));
            if wanted.len() == before {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        Ok(found.into_values().collect())
    }

    /// Leaves out the files that another process is at.
    fn build(
        &self,
        files: Vec<usize>,
        found: &mut BTreeMap<usize, Arc<Index>>,
        done: &mut u64,
        watch: Progress<'_>,
    ) -> Result<()> {
        let (count, in_progress) = (files.len(), InProgress::default());
        let skip_log = (self.on_error == OnError::Skip).then(SkipLog::default);
        let work = Indexing {
            indexer: self.clone(),
            files,
            in_progress: in_progress.clone(),
            skip_log: skip_log.clone(),
        };
        let (mut scan, mut within) = (Scan::start(work, count, self.pacing), 0);
        let mut current: Option<(usize, Building)> = None;
        let mut finish_before = |next: usize, current: &mut Option<(usize, Building)>, done: &mut u64| {
            let mut earlier = in_progress.lock();
            let later = earlier.split_off(&next);
            let ended = std::mem::replace(&mut *earlier, later);
            drop(earlier);
            for (file, Building { builder, _lock }) in current.take().into_iter().chain(ended) {
                let errors = skip_log.as_ref().map(|skip_log| skip_log.of_file(file)).unwrap_or_default();
                let index = builder.finish(errors, |bytes| self.paths(file).keep(bytes, self.beside))?;
                *done += index.stamp.size;
                found.insert(file, Arc::new(index));
            }
            Ok::<(), Error>(())
        };
        loop {
            report(watch, *done + within)?;
            let parts = match scan.poll(Instant::now() + POLL_INTERVAL) {
                Poll::Pending => continue,
                Poll::Ready(None) => return finish_before(usize::MAX, &mut current, done),
                Poll::Ready(Some(parts)) => parts?,
            };
            for IndexedRun { file, first, bounds, access, surveyor, lost, stored } in parts {
                if current.as_ref().is_none_or(|current| current.0 != file) {
                    finish_before(file, &mut current, done)?;
                    current = in_progress.lock().remove_entry(&file);
                }
                let Some((_, Building { builder, .. })) = &mut current else { continue };
                builder.add(first, &bounds, access, &lost)?;
                surveyor.into_iter().for_each(|surveyor| builder.survey.merge(surveyor.finish()));
                let fields = self.files.limits.check_fields(builder.survey.fields.len());
                fields.map_err(|error| error.in_file(&self.files.sources[file].path))?;
                within = stored;
            }
        }
    }
}

/// A file that this process indexes.
struct Building {
    builder: Builder,
    _lock: Lock,
}

#[derive(Clone, Default)]
struct InProgress(Arc<Mutex<BTreeMap<usize, Building>>>);

impl InProgress {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<usize, Building>> {
        lock(&self.0)
    }
}

/// Consecutive records of one file.
struct IndexedRun {
    file: usize,
    first: u64,
    bounds: Vec<u64>,
    access: RandomAccess,
    /// It has seen these records and maybe some before, unless it has gone on to the next part.
    surveyor: Option<Box<dyn Surveyor>>,
    lost: Vec<u64>,
    /// From the start of the file to their end.
    stored: u64,
}

struct Indexing {
    indexer: Indexer,
    files: Vec<usize>,
    in_progress: InProgress,
    skip_log: Option<SkipLog>,
}

impl Work for Indexing {
    type Feed = Box<dyn Framer>;
    type Output = Vec<IndexedRun>;

    fn open(&self, part: usize) -> Result<Option<Box<dyn Framer>>> {
        let (file, files) = (self.files[part], &self.indexer.files);
        let lock = self.indexer.paths(file).lock().filter(|_| self.indexer.find(file).is_none());
        let Some(_lock) = lock else { return Ok(None) };
        let (source, log) = (&files.sources[file], CheckpointLog::default());
        let (stamp, data) = Stamp::take(source).map_err(|error| error.in_file(&source.path))?;
        let opened = files.recording_framer(file, data, log.clone());
        let compression = opened.as_ref().ok().and_then(|opened| opened.as_ref()?.1);
        let mut builder = Builder::new(stamp, files.format_id(), compression, log);
        builder.zeros_checked = files.format.has_members();
        self.in_progress.lock().insert(file, Building { builder, _lock });
        let opened = opened.map(|opened| opened.map(|(framer, _)| framer));
        match &self.skip_log {
            Some(skip_log) => skip_log.tolerate(file, opened),
            None => opened,
        }
    }

    fn run(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Vec<IndexedRun>> {
        self.run_after(&mut Vec::new(), runs, scratch)
    }

    fn run_after(
        &self,
        earlier: &mut Vec<IndexedRun>,
        runs: &[Run],
        scratch: &mut Buffer,
    ) -> Partial<Vec<IndexedRun>> {
        let (Files { format, limits, .. }, mut parts) = (&*self.indexer.files, Vec::new());
        let error = runs.iter().find_map(|whole| {
            let (file, mut lost) = (whole.block.file.index, Vec::new());
            let last = parts.last_mut().or(earlier.last_mut()).filter(|last| last.file == file);
            let known = last.and_then(|last| last.surveyor.take_if(|surveyor| surveyor.can_continue()));
            let mut surveyor = known.unwrap_or_else(|| format.surveyor(*limits));
            let outcome = retry_skipping(self.skip_log.as_ref(), std::slice::from_ref(whole), |runs| {
                let (run, framing_error) = (runs.first()?, runs.first()?.first_error());
                let sound = run
                    .clone()
                    .split_front(framing_error.as_ref().map_or(run.len(), |framing_error| framing_error.0));
                let Partial { good: row, error } = surveyor.see(&sound, scratch);
                let error = error.or(framing_error.map(|framing_error| framing_error.1))?;
                lost.push(run.records().start + row as u64);
                Some((row, Run::locate(runs, row, error)))
            });
            parts.push(IndexedRun {
                file,
                first: whole.records().start,
                bounds: whole.bounds().to_vec(),
                access: format.random_access(whole),
                surveyor: Some(surveyor),
                lost,
                stored: whole.stored_end(),
            });
            outcome.err()
        });
        Partial { good: parts, error }
    }

    fn size(parts: &Vec<IndexedRun>) -> usize {
        let fields = |part: &IndexedRun| part.surveyor.as_ref().map_or(0, |surveyor| surveyor.fields());
        parts.iter().map(|part| size_of::<IndexedRun>() + 8 * part.bounds.len() + 400 * fields(part)).sum()
    }
}
