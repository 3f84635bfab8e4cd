//! Python values as JSON, exactly as `json.dumps(value, ensure_ascii=False)`.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use unspool::internal::write_text;

const MOST_DEPTH: usize = 200;

pub fn dumps(value: &Bound<'_, PyAny>) -> PyResult<String> {
    let mut out = Vec::new();
    write(&mut out, value, 0)?;
    Ok(String::from_utf8(out)?)
}

fn write(out: &mut Vec<u8>, value: &Bound<'_, PyAny>, depth: usize) -> PyResult<()> {
    let py = value.py();
    if depth > MOST_DEPTH {
        let cause = format!("a dict is written as JSON, and contains itself or has over {MOST_DEPTH} levels");
        return Err(PyValueError::new_err(cause));
    }
    if let Ok(text) = value.cast::<PyString>() {
        write_text(out, text.to_str()?)?;
    } else if value.is_none() {
        out.extend(b"null");
    } else if let Ok(flag) = value.cast::<PyBool>() {
        out.extend(if flag.is_true() { "true" } else { "false" }.as_bytes());
    } else if value.is_instance_of::<PyInt>() {
        match value.extract::<i64>() {
            Ok(integer) => out.extend(integer.to_string().as_bytes()),
            Err(_) => {
                let digits = py.get_type::<PyInt>().call_method1(intern!(py, "__repr__"), (value,))?;
                out.extend(digits.extract::<&str>()?.as_bytes());
            }
        }
    } else if let Ok(float) = value.cast::<PyFloat>() {
        match float.value() {
            f64::INFINITY => out.extend(b"Infinity"),
            f64::NEG_INFINITY => out.extend(b"-Infinity"),
            float if float.is_nan() => out.extend(b"NaN"),
            float => out.extend(PyFloat::new(py, float).repr()?.to_str()?.as_bytes()),
        }
    } else if let Ok(dict) = value.cast_exact::<PyDict>() {
        // A copy, since `tolist` can run any code.
        write_object(out, dict.iter().collect(), depth)?;
    } else if let Ok(dict) = value.cast::<PyDict>() {
        // An `OrderedDict` has an order of its own.
        write_object(out, dict.as_mapping().items()?.extract()?, depth)?;
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        out.push(b'[');
        for (nth, item) in value.try_iter()?.enumerate() {
            out.extend(if nth == 0 { "" } else { ", " }.as_bytes());
            write(out, &item?, depth + 1)?;
        }
        out.push(b']');
    } else if let Some(tolist) = value.getattr_opt(intern!(py, "tolist"))?
        && let listed = tolist.call0()?
        && !listed.get_type().is(value.get_type())
    {
        write(out, &listed, depth + 1)?;
    } else {
        let kind = value.get_type().name()?;
        return Err(PyTypeError::new_err(format!("a dict is written as JSON, which cannot hold a {kind}")));
    }
    Ok(())
}

type Member<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

fn write_object(out: &mut Vec<u8>, members: Vec<Member<'_>>, depth: usize) -> PyResult<()> {
    out.push(b'{');
    for (nth, (key, value)) in members.iter().enumerate() {
        let Ok(key) = key.cast::<PyString>() else {
            let cause = format!("the key {key:?} in a dict that is written as JSON would become a str");
            return Err(PyTypeError::new_err(cause));
        };
        out.extend(if nth == 0 { "" } else { ", " }.as_bytes());
        write_text(out, key.to_str()?)?;
        out.extend(b": ");
        write(out, value, depth + 1)?;
    }
    out.push(b'}');
    Ok(())
}
