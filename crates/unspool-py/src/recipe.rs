//! A recipe: read as a dataset is, and the operations that make another of it.
//!
//! `progress` is told the records that a pass has done, and all of them.

use std::ffi::OsStr;
use std::num::NonZero;
use std::path::Path;

use numpy::PyReadonlyArray1;
use pyo3::exceptions::{PyBaseException, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use serde_json::Value as Json;
use unspool::Packing;
use unspool::internal::{Offsets, Taken};

use crate::errors::to_python;
use crate::filter::Filter;
use crate::indexed::Indexed;
use crate::iterators::Iterator;
use crate::signals::with_progress;

#[pyclass(frozen, module = "unspool._native")]
pub struct Recipe(pub unspool::Recipe);

type Any<'py> = Bound<'py, PyAny>;

fn made(recipe: unspool::Result<unspool::Recipe>) -> PyResult<Recipe> {
    recipe.map(Recipe).map_err(to_python)
}

impl Recipe {
    fn iterator(
        &self,
        py: Python<'_>,
        by_record: bool,
        start: impl FnOnce() -> unspool::Result<unspool::Batches> + Send,
    ) -> PyResult<Iterator> {
        Iterator::new(py, self.0.schema(), py.detach(start).map_err(to_python)?, by_record)
    }
}

#[pymethods]
impl Recipe {
    #[new]
    fn new(indexed: &Indexed) -> Self {
        Self(indexed.inner.clone())
    }

    fn files(&self) -> Vec<&OsStr> {
        let mut seen = std::collections::HashSet::new();
        let all = self.0.datasets().iter().flat_map(|dataset| dataset.files());
        all.map(Path::as_os_str).filter(|file| seen.insert(*file)).collect()
    }

    fn format(&self) -> String {
        let names: std::collections::BTreeSet<_> = self.0.datasets().iter().map(|it| it.format()).collect();
        names.into_iter().collect::<Vec<_>>().join("+")
    }

    fn fingerprint(&self) -> String {
        self.0.batch_reader().fingerprint()
    }

    fn schema_json(&self) -> String {
        self.0.schema().to_json().to_string()
    }

    fn schema_table(&self) -> String {
        self.0.schema().to_string()
    }

    fn skipped(&self, py: Python<'_>) -> Vec<Py<PyBaseException>> {
        self.0.skipped().into_iter().map(|error| to_python(error).into_value(py)).collect()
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

    fn count(&self) -> u64 {
        self.0.len()
    }

    fn known_count(&self) -> u64 {
        self.0.len()
    }

    fn unindexed_remote_size(&self) -> u64 {
        0
    }

    fn indexed(
        &self,
        py: Python<'_>,
        _processes: usize,
        seed: Option<u64>,
        _progress: Any<'_>,
    ) -> PyResult<Indexed> {
        Indexed::new(py, self.0.clone(), seed)
    }

    fn records(&self, py: Python<'_>) -> PyResult<Iterator> {
        self.iterator(py, true, || self.0.chunks())
    }

    fn batches(&self, py: Python<'_>, size: NonZero<usize>, drop_last: bool) -> PyResult<Iterator> {
        self.iterator(py, false, || {
            self.0.batches(size.get()).map(|it| if drop_last { it.drop_last() } else { it })
        })
    }

    fn groups(&self, py: Python<'_>, keys: Vec<String>) -> PyResult<Iterator> {
        self.iterator(py, false, || self.0.groups(&keys.iter().map(String::as_str).collect::<Vec<_>>()))
    }

    fn arrow_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        crate::arrow::stream(py, py.detach(|| self.0.arrow()).map_err(to_python)?)
    }

    fn filter(&self, progress: Any<'_>, filter: &Filter) -> PyResult<Self> {
        with_progress(progress, self.0.len(), |watch| self.0.filter_watching(&filter.0, watch)).map(Self)
    }

    fn part(&self, start: u64, end: u64) -> PyResult<Self> {
        made(self.0.part(start..end))
    }

    fn take_range(&self, start: u64, end: u64) -> PyResult<Self> {
        made(self.0.take(start..end))
    }

    fn take_positions(&self, py: Python<'_>, positions: PyReadonlyArray1<'_, u64>) -> PyResult<Self> {
        let taken = Taken::Positions(positions.as_array().to_vec());
        made(py.detach(|| self.0.taking(taken)))
    }

    fn take_mask(&self, mask: PyReadonlyArray1<'_, u8>) -> PyResult<Self> {
        made(self.0.taking(Taken::Mask(mask.as_slice()?)))
    }

    fn split(
        &self,
        progress: Any<'_>,
        fractions: Vec<f64>,
        seed: u64,
        by: Vec<String>,
    ) -> PyResult<Vec<Self>> {
        let parts = with_progress(progress, self.0.len(), |watch| {
            self.0.split_watching(&fractions, seed, &by, watch)
        })?;
        Ok(parts.into_iter().map(Self).collect())
    }

    fn join(
        &self,
        progress: Any<'_>,
        on: Vec<(String, String)>,
        keeps_all: bool,
        right: &Self,
    ) -> PyResult<Self> {
        let longer = self.0.len().max(right.0.len());
        with_progress(progress, longer, |watch| self.0.join_watching(&right.0, &on, keeps_all, watch))
            .map(Self)
    }

    fn resample(&self, weights: PyReadonlyArray1<'_, f64>, length: Option<u64>) -> PyResult<Self> {
        made(self.0.resample(weights.as_slice()?, length))
    }

    fn episodes(&self, progress: Any<'_>, by: Vec<String>) -> PyResult<Self> {
        with_progress(progress, self.0.len(), |watch| self.0.episodes_watching(&by, watch)).map(Self)
    }

    fn windows(&self, progress: Any<'_>, offsets: Vec<Offsets>, by: Vec<String>) -> PyResult<Self> {
        with_progress(progress, self.0.len(), |watch| self.0.windows_watching(&offsets, &by, watch)).map(Self)
    }

    /// `tokens` is JSON: the separators or null, and the pads.
    fn pack_sequences(
        &self,
        progress: Any<'_>,
        fields: Vec<String>,
        length: u64,
        cut: bool,
        truncate: bool,
        tokens: &str,
    ) -> PyResult<Self> {
        let (separators, pads): (Option<Vec<Json>>, Vec<Json>) =
            serde_json::from_str(tokens).map_err(|error| PyValueError::new_err(error.to_string()))?;
        let packing = if cut { Packing::cut(fields, length) } else { Packing::whole(fields, length) };
        let packing = separators.into_iter().fold(packing.truncate(truncate).pads(pads), Packing::separators);
        with_progress(progress, self.0.len(), |watch| self.0.pack_sequences_watching(&packing, watch))
            .map(Self)
    }

    #[staticmethod]
    fn mix(
        sources: Vec<(String, PyRef<'_, Self>)>,
        weights: Option<Vec<f64>>,
        length: Option<u64>,
    ) -> PyResult<Self> {
        let sources: Vec<_> = sources.into_iter().map(|(name, it)| (name, it.0.clone())).collect();
        made(unspool::Recipe::mix_named(&sources, weights.as_deref(), length))
    }
}
