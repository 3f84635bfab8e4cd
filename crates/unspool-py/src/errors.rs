//! The engine's errors as Python's.

use pyo3::exceptions::{PyFileNotFoundError, PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;
use unspool::{Error, ErrorKind};

const ENOENT: i32 = 2;
const ENOMEM: i32 = 12;

pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    let class = match (error.kind(), error.os_code()) {
        (ErrorKind::Argument, _) => return PyValueError::new_err(message),
        (ErrorKind::NotFound, _) => return PyFileNotFoundError::new_err((ENOENT, message)),
        (ErrorKind::Io, Some(ENOMEM)) => return PyMemoryError::new_err(message),
        // Python picks the subclass, such as `PermissionError`, by the number.
        (ErrorKind::Io, Some(code)) => return PyOSError::new_err((code, message)),
        (ErrorKind::Corrupt, _) => "CorruptError",
        (ErrorKind::Schema, _) => "SchemaError",
        (ErrorKind::Format, _) => "FormatError",
        (ErrorKind::Limit, _) => "LimitError",
        _ => "StorageError",
    };
    Python::attach(|py| {
        let place = (
            message,
            error.path().map(|path| path.as_os_str()),
            error.record(),
            error.offset(),
            error.field(),
        );
        let made = py.import("unspool._errors").and_then(|module| module.getattr(class)?.call1(place));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

pub fn warn_of_skipped(py: Python<'_>, skipped: Vec<Error>) -> PyResult<()> {
    skipped.iter().try_for_each(|error| {
        py.import("warnings")?.call_method1("warn", (format!("skipped {error}"),)).map(drop)
    })
}
