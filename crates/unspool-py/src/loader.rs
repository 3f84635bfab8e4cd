//! The engine's loader. The Python class finds the ranks, and runs `transform`.

use pyo3::prelude::*;
use pyo3::types::{PyMapping, PyString};
use serde_json::Value as Json;
use unspool::internal::{self, Ranks};

use crate::errors::to_python;
use crate::indexed::Indexed;
use crate::iterators::Iterator;
use crate::signals::with_progress;

/// Any value, for the engine to check. Integers may be NumPy's or PyTorch's, as a checkpoint gives them back.
fn plain(value: &Bound<'_, PyAny>) -> PyResult<Json> {
    Ok(if value.is_none() {
        Json::Null
    } else if let Ok(flag) = value.extract::<bool>() {
        flag.into()
    } else if let Ok(integer) = value.extract::<u64>() {
        integer.into()
    } else if let Ok(integer) = value.extract::<i64>() {
        integer.into()
    } else if let Ok(text) = value.cast::<PyString>() {
        text.to_str()?.into()
    } else if let Some(number) = value.extract().ok().and_then(serde_json::Number::from_f64) {
        number.into()
    } else {
        value.repr()?.to_string().into()
    })
}

fn members(mapping: &Bound<'_, PyAny>) -> PyResult<Json> {
    let Ok(mapping) = mapping.cast::<PyMapping>() else { return Ok(Json::Null) };
    let member = |item: Bound<'_, PyAny>| Ok((item.get_item(0)?.to_string(), plain(&item.get_item(1)?)?));
    mapping.items()?.iter().map(member).collect::<PyResult<_>>().map(Json::Object)
}

/// The rank and the world size.
fn ranks(pair: &Bound<'_, PyAny>) -> PyResult<Ranks> {
    Ranks::new(&plain(&pair.get_item(0)?)?, &plain(&pair.get_item(1)?)?).map_err(to_python)
}

#[pyclass(module = "unspool._native")]
pub struct Loader(internal::Cursor);

#[pymethods]
impl Loader {
    #[new]
    fn new(
        indexed: &Indexed,
        #[pyo3(from_py_with = members)] arguments: Json,
        progress: Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        with_progress(progress, indexed.inner.len(), |watch| {
            internal::Cursor::new(indexed.inner.batch_reader(), &arguments, watch)
        })
        .map(Self)
    }

    #[staticmethod]
    fn check(#[pyo3(from_py_with = members)] arguments: Json, pair: &Bound<'_, PyAny>) -> PyResult<()> {
        internal::Cursor::check(&arguments).map_err(to_python).and(ranks(pair)).map(drop)
    }

    fn serialize(&self) -> String {
        self.0.serialize()
    }

    #[staticmethod]
    fn deserialize(indexed: &Indexed, own: &str, progress: Bound<'_, PyAny>) -> PyResult<Self> {
        with_progress(progress, indexed.inner.len(), |watch| {
            internal::Cursor::deserialize(indexed.inner.batch_reader(), own, watch)
        })
        .map(Self)
    }

    fn steps(&self, #[pyo3(from_py_with = ranks)] ranks: Ranks) -> Option<u64> {
        self.0.steps(ranks)
    }

    /// As JSON.
    fn state(&mut self, #[pyo3(from_py_with = ranks)] ranks: Ranks) -> PyResult<String> {
        Ok(self.0.state(ranks).map_err(to_python)?.to_string())
    }

    fn load_state(
        &mut self,
        #[pyo3(from_py_with = members)] state: Json,
        #[pyo3(from_py_with = ranks)] ranks: Ranks,
    ) -> PyResult<()> {
        self.0.load_state(&state, ranks).map_err(to_python)
    }

    fn set_epoch(
        &mut self,
        #[pyo3(from_py_with = plain)] epoch: Json,
        #[pyo3(from_py_with = ranks)] ranks: Ranks,
    ) -> PyResult<()> {
        self.0.set_epoch(&epoch, ranks).map_err(to_python)
    }

    fn follow_epoch(
        &mut self,
        #[pyo3(from_py_with = plain)] epoch: Json,
        #[pyo3(from_py_with = ranks)] ranks: Ranks,
    ) -> PyResult<()> {
        self.0.follow_epoch(&epoch, ranks).map_err(to_python)
    }

    fn follow(
        &mut self,
        #[pyo3(from_py_with = plain)] epoch: Json,
        #[pyo3(from_py_with = members)] count: Json,
        #[pyo3(from_py_with = ranks)] ranks: Ranks,
    ) -> PyResult<u64> {
        self.0.follow(&epoch, &count, ranks).map_err(to_python)
    }

    fn seek(&mut self, step: u64, #[pyo3(from_py_with = ranks)] ranks: Ranks) -> PyResult<()> {
        self.0.seek(step, ranks).map_err(to_python)
    }

    fn begin(
        &mut self,
        #[pyo3(from_py_with = ranks)] ranks: Ranks,
        read_ahead: u64,
    ) -> PyResult<Option<Loop>> {
        Ok(self.0.begin(ranks, read_ahead).map_err(to_python)?.map(Loop))
    }

    fn whole_epoch(&mut self, #[pyo3(from_py_with = ranks)] ranks: Ranks) -> PyResult<Loop> {
        self.0.whole_epoch(ranks).map(Loop).map_err(to_python)
    }

    fn warnings(&mut self, #[pyo3(from_py_with = ranks)] ranks: Ranks) -> PyResult<Vec<String>> {
        self.0.warnings(ranks).map_err(to_python)
    }

    fn deliver(&mut self, mut current: PyRefMut<'_, Loop>) -> PyResult<bool> {
        self.0.deliver(&mut current.0).map_err(to_python)
    }

    fn end(&mut self, mut current: PyRefMut<'_, Loop>) -> PyResult<()> {
        self.0.end(&mut current.0).map_err(to_python)
    }
}

#[pyclass(module = "unspool._native")]
pub struct Loop(pub internal::Loop);

#[pymethods]
impl Loop {
    fn batches(&self, py: Python<'_>, indexed: &Indexed) -> PyResult<Iterator> {
        let reader = indexed.inner.batch_reader();
        let batches = py.detach(|| self.0.epoch().batches(reader)).map_err(to_python)?;
        Iterator::new(py, reader.schema(), batches, false)
    }

    fn seed_of_step(&mut self, step: u64) -> PyResult<[u64; 4]> {
        self.0.seed_of_step(step).map_err(to_python)
    }

    fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}
