//! JSON, MessagePack and `.npz` values as Python objects.

use jiter::{Jiter, NumberAny, NumberInt, Peek};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};
use rmpv::ValueRef;
use unspool::internal::npz_arrays;
use unspool::{Document, Limits};

use crate::errors::to_python;
use crate::values;

const MOST_DEPTH: u8 = 100;

/// A function from the stored bytes to the object. It can be pickled, as part of a `Ragged`.
pub fn reader(py: Python<'_>, document: Document) -> PyResult<&Bound<'_, PyAny>> {
    static READERS: [PyOnceLock<Py<PyAny>>; 3] = [const { PyOnceLock::new() }; 3];
    match document {
        Document::Json => READERS[0].import(py, "unspool._native", "json"),
        Document::MessagePack => READERS[1].import(py, "unspool._native", "msgpack"),
        _ => READERS[2].import(py, "unspool._native", "npz"),
    }
}

/// What `json.loads` gives. That itself is left what only Python has: integers of any size, and lone surrogates.
#[pyfunction]
pub fn json<'py>(py: Python<'py>, text: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    static LOADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let mut json = Jiter::new(text).with_allow_inf_nan();
    let parsed = json.peek().ok().and_then(|next| json_object(py, &mut json, next, MOST_DEPTH));
    match parsed.filter(|_| json.finish().is_ok()) {
        Some(object) => Ok(object),
        None => LOADS.import(py, "json", "loads")?.call1((PyBytes::new(py, text),)),
    }
}

fn json_object<'py>(
    py: Python<'py>,
    json: &mut Jiter<'_>,
    next: Peek,
    depth: u8,
) -> Option<Bound<'py, PyAny>> {
    match next {
        Peek::Null => json.known_null().ok().map(|()| py.None().into_bound(py)),
        Peek::True | Peek::False => json.known_bool(next).ok()?.into_bound_py_any(py).ok(),
        Peek::String => json.known_str().ok()?.into_bound_py_any(py).ok(),
        Peek::Array => {
            let (list, mut item) = (PyList::empty(py), json.known_array().ok()?);
            while let Some(next) = item {
                list.append(json_object(py, json, next, depth.checked_sub(1)?)?).ok()?;
                item = json.array_step().ok()?;
            }
            Some(list.into_any())
        }
        Peek::Object => {
            let (dict, mut key) =
                (PyDict::new(py), json.known_object().ok()?.map(|it| PyString::new(py, it)));
            while let Some(name) = key {
                let next = json.peek().ok()?;
                dict.set_item(name, json_object(py, json, next, depth.checked_sub(1)?)?).ok()?;
                key = json.next_key().ok()?.map(|it| PyString::new(py, it));
            }
            Some(dict.into_any())
        }
        _ => match json.known_number(next).ok()? {
            NumberAny::Int(NumberInt::Int(value)) => value.into_bound_py_any(py).ok(),
            NumberAny::Float(value) => value.into_bound_py_any(py).ok(),
        },
    }
}

#[pyfunction]
pub fn npz<'py>(py: Python<'py>, file: &[u8]) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    for (name, array) in npz_arrays(file, &Limits::NONE).map_err(to_python)? {
        dict.set_item(name, values::value(py, array.value(0))?)?;
    }
    Ok(dict)
}

#[pyfunction]
pub fn msgpack<'py>(py: Python<'py>, mut bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let value =
        rmpv::decode::read_value_ref(&mut bytes).map_err(|error| PyValueError::new_err(error.to_string()))?;
    object(py, &value, false)
}

/// In a key, arrays and maps are tuples, which can be hashed.
fn object<'py>(py: Python<'py>, value: &ValueRef<'_>, is_key: bool) -> PyResult<Bound<'py, PyAny>> {
    match value {
        ValueRef::Nil => py.None().into_bound_py_any(py),
        ValueRef::Boolean(value) => value.into_bound_py_any(py),
        ValueRef::Integer(value) => {
            value.as_i64().map_or_else(|| value.as_u64().into_bound_py_any(py), |it| it.into_bound_py_any(py))
        }
        ValueRef::F32(value) => value.into_bound_py_any(py),
        ValueRef::F64(value) => value.into_bound_py_any(py),
        ValueRef::String(text) => match text.as_str() {
            Some(text) => text.into_bound_py_any(py),
            None => PyBytes::new(py, text.as_bytes()).into_bound_py_any(py),
        },
        ValueRef::Binary(bytes) => PyBytes::new(py, bytes).into_bound_py_any(py),
        ValueRef::Ext(code, bytes) => (code, PyBytes::new(py, bytes)).into_bound_py_any(py),
        ValueRef::Array(items) => {
            let items = items.iter().map(|item| object(py, item, is_key)).collect::<PyResult<Vec<_>>>()?;
            if is_key {
                PyTuple::new(py, items).map(Bound::into_any)
            } else {
                PyList::new(py, items).map(Bound::into_any)
            }
        }
        ValueRef::Map(pairs) => {
            let dict = PyDict::new(py);
            pairs.iter().try_for_each(|(key, value)| {
                dict.set_item(object(py, key, true)?, object(py, value, is_key)?)
            })?;
            Ok(if is_key { dict.items().to_tuple().into_any() } else { dict.into_any() })
        }
    }
}
