//! The Arrow C stream.

use std::task::Poll;
use std::thread::{self, ThreadId};

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use unspool::internal::imported_names;
use unspool::{ArrowBatches, Error, ErrorKind};

use crate::errors::warn_of_skipped;
use crate::iterators::POLL_INTERVAL;

pub fn stream(py: Python<'_>, batches: ArrowBatches) -> PyResult<Bound<'_, PyCapsule>> {
    let reader = Interruptible { batches, caller: thread::current().id() };
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream")
}

pub fn take_stream(capsule: &Bound<'_, PyCapsule>) -> PyResult<RecordBatchStreamReader> {
    let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?.cast::<FFI_ArrowArrayStream>();
    #[expect(unsafe_code)]
    // SAFETY: a capsule of this name holds such a stream. It is moved out, and marked there as released.
    let stream = unsafe { RecordBatchStreamReader::from_raw(pointer.as_ptr()) };
    stream.map_err(|error| PyTypeError::new_err(format!("this is no Arrow stream of records: {error}")))
}

/// For each column of a stream, the fields that it is written as: one for each member of a struct.
#[pyfunction]
pub fn arrow_field_names(capsule: &Bound<'_, PyCapsule>) -> PyResult<Vec<Vec<String>>> {
    Ok(take_stream(capsule)?.schema().fields().iter().map(|field| imported_names(field)).collect())
}

/// A consumer reads the whole stream in one call, during which Python looks at no signal.
struct Interruptible {
    batches: ArrowBatches,
    /// On another thread, taking Python's lock could deadlock with the caller.
    caller: ThreadId,
}

impl Iterator for Interruptible {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if thread::current().id() == self.caller && Python::attach(|py| py.check_signals().is_err()) {
                return Some(Err(ArrowError::ExternalError("interrupted".into())));
            }
            let (polled, skipped) = (self.batches.poll(POLL_INTERVAL), self.batches.newly_skipped());
            if thread::current().id() != self.caller {
                skipped.iter().for_each(|error| eprintln!("unspool: warning: skipped {error}"));
            } else if !skipped.is_empty()
                && let Err(error) = Python::attach(|py| warn_of_skipped(py, skipped))
            {
                return Some(Err(ArrowError::ExternalError(error.to_string().into())));
            }
            if let Poll::Ready(item) = polled {
                return item.map(|batch| batch.map_err(with_errno));
            }
        }
    }
}

/// The stream carries only a number and a text, and pyarrow makes an `OSError` of this kind.
fn with_errno(error: ArrowError) -> ArrowError {
    let is_io = |cause: &Error| matches!(cause.kind(), ErrorKind::Io | ErrorKind::NotFound);
    match error {
        ArrowError::ExternalError(cause) if cause.downcast_ref().is_some_and(is_io) => {
            ArrowError::IoError(cause.to_string(), std::io::Error::other(cause))
        }
        error => error,
    }
}

impl RecordBatchReader for Interruptible {
    fn schema(&self) -> SchemaRef {
        self.batches.schema()
    }
}
