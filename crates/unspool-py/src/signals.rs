//! Answering Ctrl-C while the engine works on the caller's thread.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::time::Instant;

use pyo3::prelude::*;
use unspool::internal::heeding;

use crate::iterators::PATIENCE;

/// Runs `job` without Python's lock, and gives it a way to learn of Ctrl-C. Waits for a server use that too.
pub fn heeding_signals<T: Send>(
    py: Python<'_>,
    job: impl FnOnce(&dyn Fn() -> bool) -> T + Send,
) -> PyResult<T> {
    py.detach(|| {
        let (asked, raised) = (Cell::new(Instant::now()), Rc::new(OnceCell::new()));
        let slot = raised.clone();
        let go_on = Rc::new(move || {
            if asked.get().elapsed() >= PATIENCE {
                asked.set(Instant::now());
                if let Err(error) = Python::attach(|py| py.check_signals()) {
                    slot.get_or_init(|| error);
                }
            }
            slot.get().is_none()
        });
        let outcome = heeding(go_on.clone(), || job(&*go_on));
        raised.get().map_or(Ok(outcome), |error| Err(Python::attach(|py| error.clone_ref(py))))
    })
}
