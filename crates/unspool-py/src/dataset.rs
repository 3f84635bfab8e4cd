//! Opening a dataset, and starting to read it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use pyo3::exceptions::{PyBaseException, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use unspool::internal::Serialized;
use unspool::{Fields, Infer, Limits, OnError, Options};

use crate::errors::to_python;
use crate::filter::Filter;
use crate::indexed::Indexed;
use crate::iterators::{Iterator, POLL_INTERVAL, next_batch};
use crate::signals::with_progress;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct OpenSettings {
    /// Declarations as JSON.
    fields: Option<String>,
    decode: bool,
    infer_all: bool,
    skip: bool,
    split: Option<String>,
    format: Option<String>,
    options: HashMap<String, String>,
    threads: Option<usize>,
    memory: Option<usize>,
    limits: HashMap<String, u64>,
    cache_dir: Option<PathBuf>,
    storage: HashMap<String, String>,
}

impl OpenSettings {
    fn options(self) -> unspool::Result<Options> {
        let mut limits = Limits::default();
        self.limits.iter().try_for_each(|(name, value)| limits.set(name, *value))?;
        let mut options =
            Options::new().limits(limits).infer(if self.infer_all { Infer::All } else { Infer::Sample });
        options = self
            .fields
            .as_deref()
            .map(Fields::from_json)
            .transpose()?
            .into_iter()
            .fold(options, Options::fields);
        options =
            options.decode(self.decode).on_error(if self.skip { OnError::Skip } else { OnError::Raise });
        options = self.cache_dir.into_iter().fold(options, Options::cache_dir);
        options = self.storage.iter().fold(options, |options, (key, value)| options.storage(key, value));
        options = self.split.into_iter().fold(options, Options::split);
        options = self.format.into_iter().fold(options, Options::format);
        options = self.options.into_iter().fold(options, |options, (key, value)| options.option(key, value));
        options = self.threads.into_iter().fold(options, Options::threads);
        Ok(self.memory.into_iter().fold(options, Options::memory))
    }
}

#[pyfunction]
pub fn open(py: Python<'_>, sources: Vec<PathBuf>, settings: OpenSettings) -> PyResult<Dataset> {
    open_with(py, settings, |options| options.open_all(sources))
}

#[pyfunction]
pub fn deserialize(py: Python<'_>, serialized: Serialized, settings: OpenSettings) -> PyResult<Dataset> {
    open_with(py, settings, |options| options.deserialize(serialized))
}

/// Opens on another thread, since a pipe or a full survey can take any time.
fn open_with(
    py: Python<'_>,
    settings: OpenSettings,
    open: impl FnOnce(Options) -> unspool::Result<unspool::Dataset> + Send + 'static,
) -> PyResult<Dataset> {
    let cancelled = Arc::new(AtomicBool::new(false));
    let options = settings.options().map_err(to_python)?.cancel_on(cancelled.clone());
    let (sender, mut receiver) = mpsc::channel();
    let opener = thread::Builder::new().spawn(move || drop(sender.send(open(options))))?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(POLL_INTERVAL)) {
            Ok(opened) => {
                let _it_has_answered = opener.join();
                return opened.map(Dataset).map_err(to_python);
            }
            Err(RecvTimeoutError::Timeout) => {
                py.check_signals().inspect_err(|_| cancelled.store(true, Ordering::Relaxed))?
            }
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("unspool failed to open this, which is a bug"));
            }
        }
    }
}

#[pyclass(frozen, module = "unspool._native")]
pub struct Dataset(pub unspool::Dataset);

#[pymethods]
impl Dataset {
    fn files(&self) -> Vec<&OsStr> {
        self.0.files().map(Path::as_os_str).collect()
    }

    fn serialize(&self) -> Option<Serialized> {
        self.0.serialize()
    }

    fn skipped(&self, py: Python<'_>) -> Vec<Py<PyBaseException>> {
        self.0.skipped().into_iter().map(|error| to_python(error).into_value(py)).collect()
    }

    fn filter(&self, py: Python<'_>, filter: &Filter) -> PyResult<Self> {
        py.detach(|| self.0.filtered(&filter.0)).map(Self).map_err(to_python)
    }

    fn groups(&self, py: Python<'_>, keys: Vec<String>) -> PyResult<Iterator> {
        let groups =
            self.0.groups(&keys.iter().map(String::as_str).collect::<Vec<_>>()).map_err(to_python)?;
        Iterator::new(py, self.0.schema(), groups, false)
    }

    fn next_pass(&self) -> u64 {
        self.0.next_pass()
    }

    fn with_own_draws(&self) -> Self {
        Self(self.0.with_own_draws())
    }

    fn seeded(&self, seed: u64) -> Self {
        Self(self.0.seeded(seed))
    }

    fn format(&self) -> &str {
        self.0.format()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn schema_json(&self) -> String {
        self.0.schema().to_json().to_string()
    }

    fn schema_table(&self) -> String {
        self.0.schema().to_string()
    }

    fn records(&self, py: Python<'_>) -> PyResult<Iterator> {
        Iterator::new(py, self.0.schema(), self.0.chunks(), true)
    }

    fn batches(&self, py: Python<'_>, size: NonZero<usize>, drop_last: bool) -> PyResult<Iterator> {
        let batches = self.0.batches(size.get());
        Iterator::new(py, self.0.schema(), if drop_last { batches.drop_last() } else { batches }, false)
    }

    fn indexed(
        &self,
        py: Python<'_>,
        processes: usize,
        seed: Option<u64>,
        progress: Bound<'_, PyAny>,
    ) -> PyResult<Indexed> {
        let dataset = self.0.shared_among(processes).map_err(to_python)?;
        let indexed =
            with_progress(progress, dataset.stored_size(), |watch| dataset.indexed_watching(watch))?;
        Indexed::new(py, indexed.into(), seed)
    }

    fn head(&self, records: u64, progress: Bound<'_, PyAny>) -> PyResult<Self> {
        with_progress(progress, self.0.stored_size(), |watch| self.0.head(records, watch)).map(Self)
    }

    fn unindexed_remote_size(&self, py: Python<'_>) -> u64 {
        py.detach(|| self.0.unindexed_remote_size(false))
    }

    fn stored_size(&self) -> u64 {
        self.0.stored_size()
    }

    fn with_threads(&self, threads: usize) -> PyResult<Self> {
        self.0.with_threads(threads).map(Self).map_err(to_python)
    }

    fn partitions(&self, py: Python<'_>, count: usize) -> PyResult<Vec<Self>> {
        Ok(py.detach(|| self.0.partitions(count)).map_err(to_python)?.into_iter().map(Self).collect())
    }

    fn known_count(&self, py: Python<'_>) -> Option<u64> {
        py.detach(|| self.0.indexed_count())
    }

    fn count(&self, py: Python<'_>) -> PyResult<usize> {
        if let Some(count) = self.known_count(py) {
            return Ok(count as usize);
        }
        let (mut batches, mut count) = (self.0.counting().map_err(to_python)?, 0);
        while let Some(batch) = next_batch(py, &mut batches)? {
            count += batch.len();
        }
        Ok(count)
    }

    /// With a column for each of these fields at least, in the types that its dtype and shape give.
    fn arrow_stream_of_fields<'py>(
        &self,
        py: Python<'py>,
        names: Vec<String>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        crate::arrow::stream(py, self.0.arrow_of_some_fields(&names).map_err(to_python)?)
    }

    fn arrow_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        crate::arrow::stream(py, self.0.arrow().map_err(to_python)?)
    }
}
