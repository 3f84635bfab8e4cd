//! Opening a dataset, and starting to read it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use unspool::{Fields, Infer, Limits, Options};

use crate::errors::to_python;
use crate::iterators::{Iterator, PATIENCE, next_batch};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    /// Declarations as JSON.
    fields: Option<String>,
    infer_all: bool,
    format: Option<String>,
    threads: Option<usize>,
    memory: Option<usize>,
    limits: HashMap<String, u64>,
}

impl Settings {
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
        options = self.format.into_iter().fold(options, Options::format);
        options = self.threads.into_iter().fold(options, Options::threads);
        Ok(self.memory.into_iter().fold(options, Options::memory))
    }
}

/// Opens on another thread, since a pipe or a full survey can take any time.
#[pyfunction]
pub fn open(py: Python<'_>, sources: Vec<PathBuf>, settings: Settings) -> PyResult<Dataset> {
    let cancelled = Arc::new(AtomicBool::new(false));
    let options = settings.options().map_err(to_python)?.cancel_on(cancelled.clone());
    let (sender, mut receiver) = mpsc::channel();
    let opener = thread::Builder::new().spawn(move || drop(sender.send(options.open_all(sources))))?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(PATIENCE)) {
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
pub struct Dataset(unspool::Dataset);

#[pymethods]
impl Dataset {
    fn files(&self) -> Vec<&OsStr> {
        self.0.files().map(Path::as_os_str).collect()
    }

    fn locations(&self) -> Option<Vec<&OsStr>> {
        Some(self.0.locations()?.into_iter().map(Path::as_os_str).collect())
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

    fn records(&self, py: Python<'_>) -> Iterator {
        Iterator::new(py, &self.0, self.0.chunks(), true)
    }

    fn batches(&self, py: Python<'_>, size: NonZero<usize>, drop_last: bool) -> Iterator {
        let batches = self.0.batches(size.get());
        Iterator::new(py, &self.0, if drop_last { batches.drop_last() } else { batches }, false)
    }

    fn count(&self, py: Python<'_>) -> PyResult<usize> {
        let (mut batches, mut count) = (self.0.counting().map_err(to_python)?, 0);
        while let Some(batch) = next_batch(py, &mut batches)? {
            count += batch.len();
        }
        Ok(count)
    }

    fn arrow_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        crate::arrow::stream(py, self.0.arrow().map_err(to_python)?)
    }
}
