//! Records by position.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use unspool::Recipe;

use crate::errors::to_python;
use crate::iterators::Names;
use crate::signals::interruptible;

#[pyclass(frozen, module = "unspool._native")]
pub struct Indexed {
    pub inner: Recipe,
    names: Names,
}

impl Indexed {
    pub fn new(py: Python<'_>, recipe: Recipe, seed: Option<u64>) -> PyResult<Self> {
        let inner = seed.into_iter().fold(recipe, Recipe::with_seed);
        Ok(Self { names: Names::new(py, inner.schema())?, inner })
    }

    fn read(&self, py: Python<'_>, positions: &[u64], seed: u64) -> PyResult<unspool::Batch> {
        interruptible(py, |should_continue| self.inner.batch_interruptible(positions, seed, should_continue))?
            .map_err(to_python)
    }
}

#[pymethods]
impl Indexed {
    fn __len__(&self) -> usize {
        self.inner.len() as usize
    }

    fn fingerprint(&self) -> String {
        self.inner.batch_reader().fingerprint()
    }

    /// The messages of what was skipped since `known`, and the next `known`.
    fn skipped_after(&self, mut known: Vec<usize>) -> (Vec<String>, Vec<usize>) {
        (self.inner.skipped_after(&mut known).iter().map(ToString::to_string).collect(), known)
    }

    fn batch<'py>(&self, py: Python<'py>, positions: Vec<u64>, seed: u64) -> PyResult<Bound<'py, PyDict>> {
        self.names.batch(py, self.read(py, &positions, seed)?)
    }

    fn records<'py>(
        &self,
        py: Python<'py>,
        positions: Vec<u64>,
        seed: u64,
    ) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let batch = self.read(py, &positions, seed)?;
        if batch.len() == 1 {
            return Ok(vec![self.names.sole(py, batch)?]);
        }
        (0..batch.len()).map(|row| self.names.record(py, &batch, row)).collect()
    }
}
