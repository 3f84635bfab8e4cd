//! A filter from Python's values. `unspool._filters` has checked its structure.

use std::sync::Arc;

use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use unspool::Number;
use unspool::internal::{self, Comparison, Scalar, Values};

use crate::errors::to_python;

type Any<'py> = Bound<'py, PyAny>;

/// The parts of a `Comparison`. The values are its bytes, or pieces that are each an array or an iterable.
type Parts<'py> = (Vec<String>, String, Any<'py>, bool, Option<String>);
type Alternatives<'py> = Vec<Vec<Parts<'py>>>;

#[pyclass(frozen, module = "unspool._native")]
pub struct Filter(pub internal::Filter);

#[pymethods]
impl Filter {
    #[new]
    fn new(alternatives: Alternatives<'_>) -> PyResult<Self> {
        let comparison = |(names, operator, given, is_strict, as_bounds): Parts<'_>| {
            let operator = operator.parse().map_err(to_python)?;
            let values = match given.cast::<PyBytes>() {
                Ok(bytes) => Values(bytes.as_bytes().to_vec()),
                Err(_) => values(&given, &names)?,
            };
            Ok(Comparison { names, operator, values: Arc::new(values), is_strict, as_bounds })
        };
        let all = |parts: Vec<Parts<'_>>| parts.into_iter().map(comparison).collect();
        Ok(Self(internal::Filter::any_of(alternatives.into_iter().map(all).collect::<PyResult<_>>()?)))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (Alternatives<'py>,)) {
        let parts = |it: &Comparison| {
            let values = PyBytes::new(py, &it.values.0).into_any();
            (it.names.clone(), it.operator.name().to_owned(), values, it.is_strict, it.as_bounds.clone())
        };
        let alternatives = self.0.alternatives().iter().map(|all| all.iter().map(parts).collect());
        (py.get_type::<Self>(), (alternatives.collect(),))
    }
}

fn values(pieces: &Any<'_>, names: &[String]) -> PyResult<Values> {
    crate::arrays::load_numpy(pieces.py())?;
    let mut values = Values::default();
    for piece in pieces.try_iter()? {
        let piece = piece?;
        piece.py().check_signals()?;
        let mut number = |number| values.push(Scalar::Number(number));
        if let Ok(array) = piece.extract::<PyReadonlyArray1<'_, i64>>() {
            array.as_array().iter().for_each(|&int| number(Number::Int(int.into())));
        } else if let Ok(array) = piece.extract::<PyReadonlyArray1<'_, u64>>() {
            array.as_array().iter().for_each(|&int| number(Number::Int(int.into())));
        } else if let Ok(array) = piece.extract::<PyReadonlyArray1<'_, f64>>() {
            array.as_array().iter().for_each(|&float| number(Number::Float(float)));
        } else {
            piece.try_iter()?.try_for_each(|item| push_item(&mut values, &item?, names))?;
        }
    }
    values.0.shrink_to_fit();
    Ok(values)
}

fn push_item(values: &mut Values, item: &Any<'_>, names: &[String]) -> PyResult<()> {
    if let [name] = names {
        return push(values, item, name);
    }
    let is_sequence = item.is_instance_of::<PyTuple>() || item.is_instance_of::<PyList>();
    if !(is_sequence || item.hasattr("tolist")?) || item.len().ok() != Some(names.len()) {
        let cause =
            format!("the values for {names:?} are tuples of {}, not {:.60}", names.len(), item.repr()?);
        return Err(PyTypeError::new_err(cause));
    }
    item.try_iter()?.zip(names).try_for_each(|(value, name)| push(values, &value?, name))
}

fn push(values: &mut Values, value: &Any<'_>, name: &str) -> PyResult<()> {
    let scalar = if value.is_instance_of::<PyInt>() {
        let int = value.extract::<i64>().map(i128::from).or_else(|_| value.extract());
        Scalar::Number(int.map(Number::Int).or_else(|_| value.extract().map(Number::Float))?)
    } else if let Ok(text) = value.cast::<PyString>() {
        // Borrowing it would leave a copy of other text than ASCII in each of the user's objects.
        values.push(Scalar::String(text.encode_utf8()?.as_bytes()));
        return Ok(());
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Scalar::String(bytes.as_bytes())
    } else if let Ok(float) = value.cast::<PyFloat>() {
        Scalar::Number(Number::Float(float.value()))
    } else if value.is_none() {
        Scalar::Missing
    } else if let Ok(int) = value.extract::<i64>() {
        // As in `set(array)`, whose items are NumPy's.
        Scalar::Number(Number::Int(int.into()))
    } else {
        static PLAIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let plain = PLAIN.import(value.py(), "unspool._filters", "plain_scalar")?.call1((value, name))?;
        return push(values, &plain, name);
    };
    values.push(scalar);
    Ok(())
}
