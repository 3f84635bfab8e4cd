//! Writing datasets, Arrow streams and dicts.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use pyo3::exceptions::{PyOverflowError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyCapsule, PyDict};
use unspool::internal::{Rows, Watch};
use unspool::{Fields, WriteOptions, Written};

use crate::arrow::take_stream;
use crate::dataset::Dataset;
use crate::errors::{to_python, warn_of_skipped};
use crate::gather::{GatherError, gather};
use crate::iterators::POLL_INTERVAL;
use crate::loader::Loop;
use crate::recipe::Recipe;
use crate::signals::interruptible;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct WriteSettings {
    /// Declarations as JSON.
    fields: Option<String>,
    format: Option<String>,
    shard_size: Option<u64>,
    shard_records: Option<u64>,
    overwrite: bool,
    threads: Option<usize>,
    storage: HashMap<String, String>,
}

impl WriteSettings {
    fn options(self) -> PyResult<WriteOptions> {
        let Self { fields, format, shard_size, shard_records, overwrite, threads, storage } = self;
        let fields = fields.as_deref().map(Fields::from_json).transpose().map_err(to_python)?;
        let mut options = WriteOptions::new().overwrite(overwrite);
        options = format.into_iter().fold(options, WriteOptions::format);
        options = fields.into_iter().fold(options, WriteOptions::fields);
        options = shard_size.into_iter().fold(options, WriteOptions::shard_size);
        options = shard_records.into_iter().fold(options, WriteOptions::shard_records);
        options = threads.into_iter().fold(options, WriteOptions::threads);
        Ok(storage.iter().fold(options, |options, (key, value)| options.storage(key, value)))
    }
}

/// Works without Python's lock, and takes it now and then for signals, warnings and `progress`.
fn watched<T: Send>(
    py: Python<'_>,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(Watch<'_>) -> unspool::Result<T> + Send,
) -> PyResult<unspool::Result<T>> {
    let (mut raised, mut told) = (None, Instant::now());
    let outcome = interruptible(py, |should_continue| {
        work(&mut |records, skipped| {
            if !skipped.is_empty() {
                raised = Python::attach(|py| warn_of_skipped(py, skipped)).err();
            } else if let Some(progress) = progress.as_ref().filter(|_| told.elapsed() >= POLL_INTERVAL) {
                told = Instant::now();
                raised = Python::attach(|py| progress.call1(py, (records,))).err();
            }
            raised.is_none() && should_continue()
        })
    })?;
    raised.map_or(Ok(outcome), Err)
}

fn files(written: unspool::Result<Written>) -> PyResult<Vec<OsString>> {
    Ok(written.map_err(to_python)?.files.into_iter().map(PathBuf::into_os_string).collect())
}

#[pyfunction]
pub fn write_dataset(
    py: Python<'_>,
    target: PathBuf,
    dataset: &Dataset,
    settings: WriteSettings,
    progress: Option<Py<PyAny>>,
) -> PyResult<Vec<OsString>> {
    let options = settings.options()?;
    files(watched(py, progress, |watch| options.dataset_watching(&target, &dataset.0, u64::MAX, watch))?)
}

#[pyfunction]
pub fn write_recipe(
    py: Python<'_>,
    target: PathBuf,
    recipe: &Recipe,
    current: Option<PyRef<'_, Loop>>,
    settings: WriteSettings,
    progress: Option<Py<PyAny>>,
) -> PyResult<Vec<OsString>> {
    let (options, epoch) = (settings.options()?, current.map(|it| it.0.epoch()));
    files(watched(py, progress, |watch| options.recipe_watching(&target, &recipe.0, epoch, u64::MAX, watch))?)
}

#[pyfunction]
pub fn write_arrow(
    target: PathBuf,
    capsule: &Bound<'_, PyCapsule>,
    settings: WriteSettings,
    progress: Option<Py<PyAny>>,
) -> PyResult<Vec<OsString>> {
    let (stream, options) = (take_stream(capsule)?, settings.options()?);
    files(watched(capsule.py(), progress, |watch| options.arrow_watching(&target, stream, watch))?)
}

/// Names the field, if it is the value that is wrong.
fn in_field(error: PyErr, key: &Bound<'_, PyAny>) -> PyErr {
    let (py, message) = (key.py(), format!("field {key:?}: {}", error.value(key.py())));
    if error.is_instance_of::<PyTypeError>(py) {
        PyTypeError::new_err(message)
    } else if error.is_instance_of::<PyValueError>(py) || error.is_instance_of::<PyOverflowError>(py) {
        PyValueError::new_err(message)
    } else {
        error
    }
}

#[pyfunction]
pub fn publish(
    py: Python<'_>,
    target: PathBuf,
    files: Vec<PathBuf>,
    is_folder: bool,
    settings: WriteSettings,
) -> PyResult<()> {
    let options = settings.options()?;
    py.detach(|| options.publish(&target, &files, is_folder)).map_err(to_python)
}

#[pyfunction]
pub fn discard(py: Python<'_>, target: PathBuf, folder: &str, settings: WriteSettings) -> PyResult<()> {
    let options = settings.options()?;
    py.detach(|| options.discard(&target, folder)).map_err(to_python)
}

/// Without Python's lock, since a store must be told.
fn abandon(py: Python<'_>, rows: Option<Rows>) {
    py.detach(|| drop(rows));
}

#[pyfunction]
pub fn describe_target(file_name: &str, format: Option<String>) -> Option<(&'static str, bool)> {
    format.into_iter().fold(WriteOptions::new(), WriteOptions::format).describe(file_name)
}

/// Takes dicts. After any failure it has discarded all, and takes no more.
#[pyclass(frozen, module = "unspool._native")]
pub struct Writer {
    /// The number of each key's field, or `None` if it is left out.
    numbers: Py<PyDict>,
    rows: Mutex<Option<Rows>>,
}

impl Writer {
    fn add(&self, rows: &mut Rows, record: &Bound<'_, PyDict>) -> PyResult<()> {
        let (py, numbers) = (record.py(), self.numbers.bind(record.py()));
        for (key, value) in record {
            let number = match numbers.get_item(&key)? {
                Some(known) => known.extract()?,
                None => {
                    let wrong =
                        |_| PyTypeError::new_err(format!("the keys of a record are strings, not {key:?}"));
                    let number = rows.add(key.extract().map_err(wrong)?).map_err(to_python)?;
                    numbers.set_item(&key, number)?;
                    number
                }
            };
            match number.map(|number| gather(rows, number, &value)) {
                Some(Err(GatherError::Engine(error))) => {
                    return Err(to_python(rows.locate(error, &key.to_string())));
                }
                Some(Err(GatherError::Python(error))) => return Err(in_field(error, &key)),
                _ => {}
            }
        }
        if rows.end_record() {
            watched(py, None, |watch| rows.flush(watch))?.map_err(to_python)
        } else {
            Ok(())
        }
    }

    fn rows(&self, py: Python<'_>) -> std::sync::MutexGuard<'_, Option<Rows>> {
        self.rows.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Writer {
    #[new]
    fn new(py: Python<'_>, target: PathBuf, settings: WriteSettings) -> PyResult<Self> {
        let options = settings.options()?;
        let rows = interruptible(py, |_| options.rows(&target))?.map_err(to_python)?;
        Ok(Self { numbers: PyDict::new(py).unbind(), rows: Mutex::new(Some(rows)) })
    }

    fn write(&self, record: &Bound<'_, PyDict>) -> PyResult<()> {
        let mut slot = self.rows(record.py());
        let rows =
            slot.as_mut().ok_or_else(|| PyValueError::new_err("this writer is closed, or has failed"))?;
        self.add(rows, record).inspect_err(|_| abandon(record.py(), slot.take()))
    }

    fn close(&self, py: Python<'_>) -> PyResult<Vec<OsString>> {
        let failed = || PyRuntimeError::new_err("nothing was written, because an earlier call failed");
        let rows = self.rows(py).take().ok_or_else(failed)?;
        py.check_signals()?;
        files(watched(py, None, |watch| rows.finish(watch))?)
    }

    fn discard(&self, py: Python<'_>) {
        abandon(py, self.rows(py).take());
    }
}
