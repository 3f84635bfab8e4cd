//! The ordered parallel scan.
//!
//! Every thread takes whichever job is most urgent: finding the next records of a file, or
//! working on a piece of those that were found. So a thread mostly parses what it has just read,
//! while that is in its cache. [`schedule`] decides, [`worker`] does it, and this file is the consumer's side.

mod feed;
mod schedule;
mod skipping;
mod work;
mod worker;

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::Poll;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub(crate) use feed::{Feed, Positions, RowRange};
use schedule::{Done, Schedule};
pub use skipping::OnError;
pub(crate) use skipping::{SkipLog, retry_skipping};
pub(crate) use work::{Pacing, Work};
use worker::Shared;

use crate::buffer::Recycling;
use crate::error::{Error, Result};

/// How long a dropped scan waits for its threads. One may be stuck on a pipe.
const JOIN_TIMEOUT: Duration = Duration::from_millis(200);
const JOIN_POLL: Duration = Duration::from_micros(200);

/// Outputs in file order. The first error ends it.
pub(crate) struct Scan<W: Work> {
    shared: Arc<Shared<W>>,
    threads: Vec<JoinHandle<()>>,
    outputs: VecDeque<Result<W::Output>>,
    ended: bool,
    process: u32,
    _recycling: Recycling,
}

impl<W: Work> Scan<W> {
    pub fn start(work: W, files: usize, pacing: Pacing) -> Self {
        let schedule = Schedule::new(files, pacing);
        let mut scan = Self {
            shared: Arc::new(Shared {
                work,
                largest_record: pacing.largest_record,
                sweep_allowance: schedule.large(),
                schedule: Mutex::new(schedule),
                job_ready: Condvar::new(),
                piece_done: Condvar::new(),
            }),
            threads: Vec::new(),
            outputs: VecDeque::new(),
            ended: false,
            process: std::process::id(),
            _recycling: Recycling::start(),
        };
        for _ in 0..pacing.threads + pacing.waiting_threads {
            let shared = scan.shared.clone();
            match thread::Builder::new().name("unspool".into()).spawn(move || shared.serve()) {
                Ok(thread) => scan.threads.push(thread),
                Err(error) if scan.threads.is_empty() => return scan.failed(error.into()),
                Err(_) => break,
            }
        }
        scan
    }

    fn failed(mut self, error: Error) -> Self {
        self.outputs.push_back(Err(error));
        self.ended = true;
        self
    }

    /// The next output, unless `deadline` comes first.
    pub fn poll(&mut self, deadline: Instant) -> Poll<Option<Result<W::Output>>> {
        while self.outputs.is_empty() && !self.ended {
            if self.process != std::process::id() {
                self.ended = true;
                let forked =
                    Error::argument("this iterator was started before a fork, and its threads stayed behind");
                return Poll::Ready(Some(Err(
                    forked.remedy("Iterate over the dataset again in this process")
                )));
            }
            let mut schedule = self.shared.lock();
            let done = loop {
                match (schedule.deliver(), deadline.checked_duration_since(Instant::now())) {
                    (Poll::Ready(done), _) => break done,
                    (Poll::Pending, None) => return Poll::Pending,
                    (Poll::Pending, Some(left)) => {
                        schedule = self
                            .shared
                            .piece_done
                            .wait_timeout(schedule, left)
                            .unwrap_or_else(PoisonError::into_inner)
                            .0;
                    }
                }
            };
            self.shared.release(schedule);
            self.ended = done.as_ref().is_none_or(|done| done.error.is_some());
            if let Some(Done { outputs, error, .. }) = done {
                self.outputs.extend(outputs.into_iter().map(Ok).chain(error.map(Err)));
            }
            if self.ended {
                self.stop();
            }
        }
        Poll::Ready(self.outputs.pop_front())
    }

    fn stop(&mut self) {
        let dropped_outside_the_lock = self.shared.lock().stop();
        self.shared.job_ready.notify_all();
        drop(dropped_outside_the_lock);
    }
}

impl<W: Work> Drop for Scan<W> {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            // The threads are the parent's, and one of them may have held the lock.
            std::mem::forget((std::mem::take(&mut self.threads), self.shared.clone()));
            return;
        }
        self.stop();
        let start = Instant::now();
        for thread in self.threads.drain(..) {
            while !thread.is_finished() && start.elapsed() < JOIN_TIMEOUT {
                // An idle thread is gone sooner than the shortest sleep ends.
                if start.elapsed() < JOIN_POLL { thread::yield_now() } else { thread::sleep(JOIN_POLL) }
            }
            if thread.is_finished() {
                let _panics_were_reported = thread.join();
            }
        }
    }
}
