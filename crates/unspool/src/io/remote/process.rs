//! The runtime, and other things that do not survive a `fork`.

use std::cell::RefCell;
use std::panic::AssertUnwindSafe;
use std::rc::Rc;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

use crate::error::{Error, ErrorKind, Result};

/// How often a wait checks whether it was interrupted.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

type ShouldContinue = Rc<dyn Fn() -> bool>;

thread_local!(static SHOULD_CONTINUE: RefCell<Option<ShouldContinue>> = const { RefCell::new(None) });

/// Runs `work`, whose waits for a server fail once `should_continue` is false. Retries can take minutes.
pub fn interruptible<T>(should_continue: ShouldContinue, work: impl FnOnce() -> T) -> T {
    let before = SHOULD_CONTINUE.replace(Some(should_continue));
    let outcome = work();
    SHOULD_CONTINUE.set(before);
    outcome
}

/// Runs `work` that must not be left half done.
pub(crate) fn uninterruptible<T>(work: impl FnOnce() -> T) -> T {
    interruptible(Rc::new(|| true), work)
}

pub(super) fn interrupted() -> Error {
    Error::new(ErrorKind::Io, "interrupted")
}

/// A value for each process. A child neither uses nor drops its parent's, whose locks may be held for ever.
pub(super) struct PerProcess<T>(OnceLock<Box<(u32, T, Self)>>);

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> PerProcess<T> {
    pub fn get(&self, make: impl FnOnce() -> T) -> &T {
        let process = std::process::id();
        if self.0.get().is_none() {
            // Made outside the cell, so that a fork cannot find it half made.
            let made = Box::new((process, make(), Self::default()));
            return &self.0.get_or_init(|| made).1;
        }
        let (owner, value, next) = &**self.0.wait();
        if *owner == process { value } else { next.get(make) }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if let Some((owner, value, _next)) = self.0.take().map(|node| *node)
            && owner != std::process::id()
        {
            std::mem::forget(value);
        }
    }
}

fn spawn<T>(
    work: impl Future<Output = Result<T>> + Send + 'static,
    finish: impl FnOnce(Result<T>) + Send + 'static,
) -> Result<AbortHandle> {
    static RUNTIME: PerProcess<OnceLock<Result<Runtime>>> = PerProcess(OnceLock::new());
    let runtime = RUNTIME.get(OnceLock::new).get_or_init(|| {
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(4).min(8));
        Ok(Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("unspool-net")
            .enable_all()
            .build()?)
    });
    let guarded =
        async move { finish(AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(bug()))) };
    Ok(runtime.as_ref().map_err(Error::clone)?.spawn(guarded).abort_handle())
}

fn bug() -> Error {
    Error::new(ErrorKind::Io, "unspool failed in a request, which is a bug").remedy("Please report it")
}

/// Waits for `work`.
pub(crate) fn run<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let task = spawn(work, move |outcome| drop(sender.send(outcome)))?;
    let Some(should_continue) = SHOULD_CONTINUE.with_borrow(Clone::clone) else {
        return receiver.recv().map_err(|_| bug())?;
    };
    loop {
        match receiver.recv_timeout(POLL_INTERVAL) {
            Err(mpsc::RecvTimeoutError::Timeout) if should_continue() => {}
            Err(mpsc::RecvTimeoutError::Timeout) => {
                task.abort();
                return Err(interrupted());
            }
            outcome => return outcome.map_err(|_| bug())?,
        }
    }
}

/// Work under way, which ends when it is dropped.
pub(crate) struct Task<T> {
    outcome: Arc<OnceLock<Result<T>>>,
    handle: Option<AbortHandle>,
    process: u32,
}

impl<T: Send + Sync + 'static> Task<T> {
    pub fn start(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        let outcome = Arc::new(OnceLock::new());
        let (slot, starter) = (outcome.clone(), std::thread::current());
        let handle = spawn(work, move |result| {
            drop(slot.set(result));
            starter.unpark();
        });
        let handle = handle.map_err(|error| outcome.set(Err(error))).ok();
        Self { outcome, handle, process: std::process::id() }
    }

    pub fn wait(&self) -> Result<&T> {
        if self.outcome.get().is_none() && self.process != std::process::id() {
            return Err(
                Error::argument("this was started before a fork").remedy("Start it again in this process")
            );
        }
        while self.outcome.get().is_none()
            && let Some(should_continue) = SHOULD_CONTINUE.with_borrow(Clone::clone)
        {
            if !should_continue() {
                return Err(interrupted());
            }
            std::thread::park_timeout(POLL_INTERVAL);
        }
        self.outcome.wait().as_ref().map_err(Error::clone)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        match self.handle.take() {
            Some(handle) if self.process == std::process::id() => handle.abort(),
            handle => std::mem::forget(handle),
        }
    }
}
