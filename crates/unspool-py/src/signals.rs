//! Answering Ctrl-C while the engine works on the caller's thread.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::time::Instant;

use pyo3::prelude::*;
use unspool::internal;

use crate::iterators::POLL_INTERVAL;

/// Runs `job` without Python's lock, and gives it a way to learn of Ctrl-C. Waits for a server use that too.
pub fn interruptible<T: Send>(
    py: Python<'_>,
    job: impl FnOnce(&dyn Fn() -> bool) -> T + Send,
) -> PyResult<T> {
    py.detach(|| {
        let (asked, raised) = (Cell::new(Instant::now()), Rc::new(OnceCell::new()));
        let slot = raised.clone();
        let should_continue = Rc::new(move || {
            if asked.get().elapsed() >= POLL_INTERVAL {
                asked.set(Instant::now());
                if let Err(error) = Python::attach(|py| py.check_signals()) {
                    slot.get_or_init(|| error);
                }
            }
            slot.get().is_none()
        });
        let outcome = internal::interruptible(should_continue.clone(), || job(&*should_continue));
        raised.get().map_or(Ok(outcome), |error| Err(Python::attach(|py| error.clone_ref(py))))
    })
}

/// Works without Python's lock, and takes it now and then for signals and to tell `progress` what is done of `all`.
pub fn with_progress<T: Send>(
    progress: Bound<'_, PyAny>,
    all: u64,
    work: impl FnOnce(&mut dyn FnMut(u64) -> bool) -> unspool::Result<T> + Send,
) -> PyResult<T> {
    let (py, progress, mut interrupt) = (progress.py(), progress.unbind(), None);
    let mut watch = |done| {
        interrupt =
            Python::attach(|py| py.check_signals().and_then(|()| progress.call1(py, (done, all)))).err();
        interrupt.is_none()
    };
    let outcome = py.detach(|| work(&mut watch));
    outcome.map_err(|error| interrupt.unwrap_or_else(|| crate::errors::to_python(error)))
}
