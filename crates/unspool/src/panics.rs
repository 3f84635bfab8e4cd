//! Going on after a panic, as libraries have on damaged input.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });

/// `None` if `decode` panics. The data caused that, so nothing is printed. Other panics are reported as before.
pub(crate) fn contained<T>(decode: impl FnOnce() -> T) -> Option<T> {
    // Not a `Once`, which a forked child could wait on for ever.
    static IS_HOOKED: AtomicBool = AtomicBool::new(false);
    if !IS_HOOKED.load(Ordering::Relaxed) && !IS_HOOKED.swap(true, Ordering::Relaxed) {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_EXPECTED.get() {
                report(info);
            }
        }));
    }
    let before = IS_EXPECTED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_EXPECTED.set(before);
    outcome.ok()
}

/// The thread that panicked reports that itself, so the others need not fail too.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
