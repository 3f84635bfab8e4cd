//! Columns and values as the objects that users see.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyList, PyString};
use unspool::internal::Data;
use unspool::{Column, DType, Document, Value};

use crate::{arrays, documents};

pub fn value<'py>(py: Python<'py>, value: Value<'_>) -> PyResult<Bound<'py, PyAny>> {
    Ok(match value {
        Value::Bytes(bytes) => PyBytes::new(py, bytes).into_any(),
        Value::Str(text) => PyString::new(py, text).into_any(),
        Value::Document(Document::Json, text) => documents::json(py, text)?,
        Value::Document(document, bytes) => {
            documents::reader(py, document)?.call1((PyBytes::new(py, bytes),))?
        }
        Value::Array(array) => arrays::copy(py, &array)?,
        Value::Sparse(sparse) => {
            let (indices, values) = sparse.joined();
            let ends = sparse.steps().scan(0, |end, (indices, _)| {
                *end += indices.len() as i64;
                Some(*end)
            });
            let offsets = [0].into_iter().chain(ends).collect();
            matrix(
                arrays::copy(py, &values)?,
                PyArray1::from_slice(py, indices).into_any(),
                offsets,
                sparse.dim(),
            )?
        }
        Value::List(items) => {
            PyList::new(py, items.map(|item| self::value(py, item)).collect::<PyResult<Vec<_>>>()?)?
                .into_any()
        }
        _ => py.None().into_bound(py),
    })
}

fn matrix<'py>(
    values: Bound<'py, PyAny>,
    indices: Bound<'py, PyAny>,
    offsets: Vec<i64>,
    dim: Option<usize>,
) -> PyResult<Bound<'py, PyAny>> {
    static SPARSE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let (py, shape) = (values.py(), (offsets.len() - 1, dim));
    SPARSE.import(py, "unspool._sparse", "Sparse")?.call1((
        values,
        indices,
        PyArray1::from_vec(py, offsets),
        shape,
    ))
}

/// The value in a column of one row. An array takes over the buffer, since it may be large.
pub fn sole(py: Python<'_>, column: Column) -> PyResult<Bound<'_, PyAny>> {
    let (dtype, shape) = match column.value(0) {
        Value::Array(array) if !array.shape().is_empty() => (array.dtype(), array.shape().to_vec()),
        other => return value(py, other),
    };
    let data = match column.into_parts().2 {
        Data::List { items, .. } => items.into_parts().2,
        data => data,
    };
    let (Data::Dense { values, .. } | Data::Tensors { values, .. }) = data else { unreachable!("an array") };
    arrays::adopt(py, dtype, &shape, values)
}

/// An `ndarray`, a `MaskedArray` or a `Ragged`, which takes over the column's buffers.
pub fn column(py: Python<'_>, column: Column) -> PyResult<Bound<'_, PyAny>> {
    static RAGGED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    static MASKED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let reader = column.document().map(|document| documents::reader(py, document).cloned()).transpose()?;
    let (len, missing, data) = column.into_parts();
    let missing = missing.map(|flags| PyArray1::from_vec(py, flags));
    let flat = |dtype: DType, values: unspool::internal::Buffer| {
        arrays::adopt(py, dtype, &[values.len() / dtype.size()], values)
    };
    let (values, offsets, shapes, item) = match data {
        Data::Dense { dtype, shape, values } => {
            let array = arrays::adopt(py, dtype, &[&[len], &shape[..]].concat(), values)?;
            let Some(missing) = missing else { return Ok(array) };
            return MASKED.import(py, "unspool._ragged", "masked")?.call1((array, missing));
        }
        Data::Strings { text, values, offsets } => {
            let item = if text { py.get_type::<PyString>() } else { py.get_type::<PyBytes>() };
            (flat(DType::UInt8, values)?, offsets, None, reader.or(Some(item.into_any())))
        }
        Data::Sparse { dtype, dim, values, indices, offsets } => {
            return matrix(flat(dtype, values)?, flat(DType::Int32, indices)?, offsets, dim);
        }
        Data::List { offsets, items } => (self::column(py, *items)?, offsets, None, None),
        Data::Tensors { dtype, rank, values, offsets, shapes } => {
            let shapes = PyArray1::from_vec(py, shapes).call_method1("reshape", (len, rank))?;
            (flat(dtype, values)?, offsets, Some(shapes), None)
        }
    };
    RAGGED.import(py, "unspool._ragged", "Ragged")?.call1((
        values,
        PyArray1::from_vec(py, offsets),
        shapes,
        missing,
        item,
    ))
}
