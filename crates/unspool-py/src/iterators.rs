//! Iterators that wait without Python's lock, and answer Ctrl-C meanwhile.

use std::sync::{Mutex, PoisonError, TryLockError};
use std::task::Poll;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{IntoPyDict, PyDict, PyString};
use unspool::{Batch, Batches, Schema};

use crate::errors::{to_python, warn_of_skipped};
use crate::values;

/// How long a signal may wait to be noticed.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub fn next_batch(py: Python<'_>, batches: &mut Batches) -> PyResult<Option<Batch>> {
    loop {
        // Before the batch is taken, so that an interrupt cannot note_skipped one.
        py.check_signals()?;
        let polled = py.detach(|| batches.poll(POLL_INTERVAL));
        warn_of_skipped(py, batches.newly_skipped())?;
        if let Poll::Ready(batch) = polled {
            return batch.transpose().map_err(to_python);
        }
    }
}

/// The keys of dicts.
pub struct Names {
    /// The last is that of a column which only some batches have.
    keys: Vec<Py<PyString>>,
    /// Has the others. A copy of it is quicker to fill than a dict that must grow.
    blank: Py<PyDict>,
}

type Dict<'py> = PyResult<Bound<'py, PyDict>>;

impl Names {
    pub fn new(py: Python<'_>, schema: &Schema) -> PyResult<Self> {
        crate::arrays::load_numpy(py)?;
        let names = schema.fields().iter().map(|field| field.name()).chain([unspool::internal::VALID]);
        let keys: Vec<_> = names.map(|name| PyString::new(py, name).unbind()).collect();
        let blank = keys[..keys.len() - 1].iter().map(|key| (key, ())).into_py_dict(py)?.unbind();
        Ok(Self { keys, blank })
    }

    fn dict<'py>(
        &self,
        py: Python<'py>,
        values: impl IntoIterator<Item = PyResult<Bound<'py, PyAny>>>,
    ) -> Dict<'py> {
        let dict = self.blank.bind(py).copy()?;
        self.keys.iter().zip(values).try_for_each(|(name, value)| dict.set_item(name, value?))?;
        Ok(dict)
    }

    pub fn batch<'py>(&self, py: Python<'py>, batch: Batch) -> Dict<'py> {
        self.dict(py, batch.into_columns().into_iter().map(|column| values::column(py, column)))
    }

    pub fn record<'py>(&self, py: Python<'py>, batch: &Batch, row: usize) -> Dict<'py> {
        self.dict(py, batch.columns().iter().map(|column| values::value(py, column.value(row))))
    }

    /// The record of a batch of one.
    pub fn sole<'py>(&self, py: Python<'py>, batch: Batch) -> Dict<'py> {
        self.dict(py, batch.into_columns().into_iter().map(|column| values::sole(py, column)))
    }
}

struct Position {
    batches: Batches,
    /// For records: the batch that is being handed out, and its next row.
    current: Option<(Batch, usize)>,
}

/// Gives a dict for each batch, or for each record.
#[pyclass(frozen, module = "unspool._native")]
pub struct Iterator {
    names: Names,
    by_record: bool,
    process: u32,
    position: Mutex<Position>,
}

impl Iterator {
    pub fn new(py: Python<'_>, schema: &Schema, batches: Batches, by_record: bool) -> PyResult<Self> {
        Ok(Self {
            names: Names::new(py, schema)?,
            by_record,
            process: std::process::id(),
            position: Mutex::new(Position { batches, current: None }),
        })
    }
}

#[pymethods]
impl Iterator {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let mut position = match self.position.try_lock() {
            Ok(position) => position,
            Err(TryLockError::WouldBlock) if self.process != std::process::id() => {
                return Err(PyValueError::new_err(
                    "another thread was using this iterator during a fork. Iterate again in this process",
                ));
            }
            failed => {
                drop(failed);
                self.position.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
            }
        };
        let Position { batches, current } = &mut *position;
        if !self.by_record {
            return next_batch(py, batches)?.map(|batch| self.names.batch(py, batch)).transpose();
        }
        current.take_if(|(batch, row)| *row == batch.len());
        if current.is_none() {
            *current = next_batch(py, batches)?.map(|batch| (batch, 0));
        }
        if let Some((batch, _)) = current.take_if(|(batch, _)| batch.len() == 1) {
            return self.names.sole(py, batch).map(Some);
        }
        let Some((batch, row)) = current else { return Ok(None) };
        let record = self.names.record(py, batch, *row)?;
        *row += 1;
        Ok(Some(record))
    }
}
