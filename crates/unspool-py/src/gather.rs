//! Python values into the engine's columns. What is rare is first made plain by `unspool._values`.

use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use unspool::DType;
use unspool::internal::{Gatherer, Rows};

pub enum GatherError {
    Engine(unspool::Error),
    Python(PyErr),
}

impl From<unspool::Error> for GatherError {
    fn from(error: unspool::Error) -> Self {
        Self::Engine(error)
    }
}

impl From<PyErr> for GatherError {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

type Any<'py> = Bound<'py, PyAny>;

fn helper<'py>(name: &str, value: &Any<'py>) -> PyResult<Any<'py>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let py = value.py();
    MODULE
        .get_or_try_init(py, || py.import("unspool._values").map(Bound::unbind))?
        .bind(py)
        .call_method1(name, (value,))
}

/// Adds the current record's value of a field.
pub fn gather(rows: &mut Rows, field: usize, value: &Any<'_>) -> Result<(), GatherError> {
    let is_stored =
        || value.is_none() || value.is_instance_of::<PyBytes>() || value.is_instance_of::<PyString>();
    if rows.takes_json(field) && !is_stored() {
        return json(rows.values(field), value);
    }
    if push_usual(rows.values(field), value)? {
        return Ok(());
    }
    let parts = helper("sparse_parts", value)?;
    if parts.is_none() {
        return push(rows.values(field), value);
    }
    let (indices, values, dim): (Any<'_>, Any<'_>, Option<usize>) = parts.extract()?;
    push(rows.indices(field, dim)?, &indices)?;
    push(rows.values(field), &values)
}

fn json(out: &mut Gatherer, value: &Any<'_>) -> Result<(), GatherError> {
    Ok(out.json(&crate::json::dumps(value)?)?)
}

fn push(out: &mut Gatherer, value: &Any<'_>) -> Result<(), GatherError> {
    if push_usual(out, value)? || push_usual(out, &helper("plain", value)?)? {
        return Ok(());
    }
    Err(PyValueError::new_err(format!("{} cannot be written", value.get_type())).into())
}

/// Says whether the value is of a type that needs no help.
fn push_usual(out: &mut Gatherer, value: &Any<'_>) -> Result<bool, GatherError> {
    if let Ok(bytes) = value.cast_exact::<PyBytes>() {
        out.string(false, bytes.as_bytes())?;
    } else if let Ok(float) = value.cast_exact::<PyFloat>() {
        out.number(float.value())?;
    } else if value.is_exact_instance_of::<PyInt>() {
        match value.extract::<i64>() {
            Ok(integer) => out.number(integer)?,
            Err(_) => out.number(value.extract::<u64>()?)?,
        }
    } else if let Ok(list) = value.cast::<PyList>() {
        // A list of dicts is one document.
        if list.iter().next().is_some_and(|first| first.is_instance_of::<PyDict>()) {
            json(out, value)?
        } else {
            push_list(out, list.iter())?
        }
    } else if let Ok(text) = value.cast::<PyString>() {
        out.string(true, text.to_str()?.as_bytes())?;
    } else if value.is_none() {
        out.missing();
    } else if let Ok(flag) = value.cast_exact::<PyBool>() {
        out.array(DType::Bool, &[], &[flag.is_true().into()])?;
    } else if let Ok(tuple) = value.cast::<PyTuple>() {
        push_list(out, tuple.iter())?;
    } else if value.is_instance_of::<PyDict>() {
        json(out, value)?;
    } else {
        return push_numpy(out, value);
    }
    Ok(true)
}

fn push_list<'py>(out: &mut Gatherer, items: impl Iterator<Item = Any<'py>>) -> Result<(), GatherError> {
    out.list(|out| items.map(|item| push(out, &item)).try_fold(0, |count, pushed| pushed.map(|()| count + 1)))
}

fn push_numpy(out: &mut Gatherer, value: &Any<'_>) -> Result<bool, GatherError> {
    static SCALAR: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    let shape = match value.cast_exact::<PyUntypedArray>() {
        Ok(array) => array.shape().to_vec(),
        Err(_) if value.is_instance(SCALAR.import(py, "numpy", "generic")?)? => Vec::new(),
        Err(_) => return Ok(false),
    };
    let descr = value.getattr(intern!(py, "dtype"))?.cast_into::<PyArrayDescr>().map_err(PyErr::from)?;
    let dtype = match (descr.kind(), descr.itemsize()) {
        _ if descr.is_native_byteorder() == Some(false) => return Ok(false),
        (b'b', 1) => DType::Bool,
        (b'i', size @ 1..=8) => {
            [DType::Int8, DType::Int16, DType::Int32, DType::Int64][size.ilog2() as usize]
        }
        (b'u', size @ 1..=8) => {
            [DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64][size.ilog2() as usize]
        }
        (b'f', size @ 2..=8) => [DType::Float16, DType::Float32, DType::Float64][size.ilog2() as usize - 1],
        (b'c', 8) => DType::Complex64,
        (b'c', 16) => DType::Complex128,
        _ => return Ok(false),
    };
    let bytes = value.call_method0(intern!(py, "tobytes"))?;
    out.array(dtype, &shape, bytes.extract().map_err(PyErr::from)?)?;
    Ok(true)
}
