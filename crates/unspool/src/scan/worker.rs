//! What each thread of a scan does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::schedule::{Done, Item, Job, Schedule};
use super::work::RowsOf;
use super::{Feed, RowRange, Work};
use crate::allowance::Allowance;
use crate::buffer::Buffer;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::panics::lock;
use crate::record::Reader;

/// Bytes that a thread sweeps before it hands in their outputs.
const SWEEP_SIZE: usize = 8 << 20;

/// Rows, and how their feed ended if it did after them.
type Next<W> = (Option<RowsOf<W>>, Option<Result<()>>);

pub(super) struct Shared<W: Work> {
    pub work: W,
    pub largest_record: usize,
    /// What the work on one block of a sweep may take.
    pub sweep_allowance: usize,
    pub schedule: Mutex<Schedule<W::Feed, W::Output>>,
    pub job_ready: Condvar,
    pub piece_done: Condvar,
}

impl<W: Work> Shared<W> {
    pub fn lock(&self) -> MutexGuard<'_, Schedule<W::Feed, W::Output>> {
        lock(&self.schedule)
    }

    /// Unlocks, and wakes a thread only if there is a job for it: a wake-up costs more than a small job.
    pub fn release(&self, schedule: MutexGuard<'_, Schedule<W::Feed, W::Output>>) {
        let wake = schedule.idle_threads > 0 && schedule.has_job();
        drop(schedule);
        if wake {
            self.job_ready.notify_one();
        }
    }

    pub fn serve(self: &Arc<Self>) {
        let mut scratch = Buffer::default();
        let mut schedule = self.lock();
        while !schedule.is_stopped() {
            let Some(job) = schedule.take_job() else {
                schedule.idle_threads += 1;
                schedule = self.job_ready.wait(schedule).unwrap_or_else(PoisonError::into_inner);
                schedule.idle_threads -= 1;
                continue;
            };
            self.release(schedule);
            schedule = self.perform(job, &mut scratch);
            if schedule.can_deliver() {
                drop(schedule);
                self.piece_done.notify_one();
                schedule = self.lock();
            }
        }
    }

    /// Does a job without the lock, and takes the lock to hand in the result.
    fn perform(
        self: &Arc<Self>,
        job: Job<W::Feed>,
        scratch: &mut Buffer,
    ) -> MutexGuard<'_, Schedule<W::Feed, W::Output>> {
        let (file, feed, swept, (found, end)) = match job {
            Job::Piece { start, parts, cost } => return self.work_on_piece(start, parts, cost, scratch),
            Job::Frame { file, mut feed } => {
                let next = self.frame(file, &mut feed, Reader::Other);
                (file, feed, None, next)
            }
            Job::Sweep { file, mut feed } => {
                let mut done = Done::default();
                let next = self.sweep(file, &mut feed, scratch, &mut done);
                (file, feed, Some(done), next)
            }
        };
        let feed = feed.filter(|_| end.is_none());
        let mut schedule = self.lock();
        schedule.framed(file, feed, swept.map(Item::Swept).into_iter().chain(found.map(Item::Found)), end);
        schedule
    }

    /// Gives rows that take too much for a sweep, and so must be cut into pieces.
    fn sweep(
        &self,
        file: usize,
        feed: &mut Option<W::Feed>,
        scratch: &mut Buffer,
        done: &mut Done<W::Output>,
    ) -> Next<W> {
        let (mut left, mut end, mut read) = (None, None, None);
        while end.is_none() && left.is_none() && done.stored.max(done.size) < SWEEP_SIZE {
            (left, end) = self.frame(file, feed, Reader::Same);
            read = left.as_ref().and_then(RowRange::file).or(read);
            let allowance = self.allowance(self.sweep_allowance, |_| false);
            left.take_if(|rows| self.work_on(std::slice::from_ref(rows), &allowance, scratch, done).is_ok());
            end = if done.error.is_none() { end } else { Some(Ok(())) };
        }
        self.confirm(read, done);
        (left, end)
    }

    fn allowance(&self, granted: usize, extend_to: impl Fn(usize) -> bool + 'static) -> Allowance {
        Allowance::new(if self.work.decodes() { granted } else { usize::MAX }, extend_to)
    }

    fn work_on_piece(
        self: &Arc<Self>,
        start: u64,
        parts: Vec<Vec<RowsOf<W>>>,
        cost: usize,
        scratch: &mut Buffer,
    ) -> MutexGuard<'_, Schedule<W::Feed, W::Output>> {
        let mut files: Vec<usize> = parts.iter().flatten().filter_map(RowRange::file).collect();
        files.dedup();
        let (shared, mut done, mut parts) = (self.clone(), Done::default(), parts.into_iter());
        // The cost is a guess, and one that is nearly right must not split a batch.
        let granted = cost.saturating_add(cost / 4).min(self.largest_record);
        let allowance = self.allowance(granted, move |cost| shared.lock().extend(start, cost));
        let mut refused = None;
        while done.error.is_none()
            && refused.is_none()
            && let Some(runs) = parts.next()
        {
            match self.work_on(&runs, &allowance, scratch, &mut done) {
                Ok(()) => {}
                Err((needed, error))
                    if needed > self.largest_record && matches!(&runs[..], [run] if run.len() == 1) =>
                {
                    done.error = error
                }
                Err((needed, _)) => refused = Some((needed, runs)),
            }
        }
        self.confirm(files, &mut done);
        let left = refused.filter(|_| done.error.is_none());
        let left = left.map(|(needed, runs)| (needed, [runs].into_iter().chain(parts).collect()));
        let mut schedule = self.lock();
        match left {
            Some((needed, parts)) => schedule.defer(start, done, parts, needed),
            None => schedule.finished(start, done),
        }
        schedule
    }

    fn frame(&self, file: usize, feed: &mut Option<W::Feed>, reader: Reader) -> Next<W> {
        let next = || {
            if feed.is_none() {
                *feed = self.work.open(file)?;
            }
            Ok(feed.as_mut().map_or((None, Some(Ok(()))), |feed| feed.next(reader)))
        };
        guarded(next).unwrap_or_else(|error| (None, Some(Err(error))))
    }

    /// Takes back what a job made of a file that changed meanwhile.
    fn confirm(&self, files: impl IntoIterator<Item = usize>, done: &mut Done<W::Output>) {
        if let Err(error) = files.into_iter().try_for_each(|file| self.work.confirm(file)) {
            done.outputs.clear();
            done.error = Some(error);
        }
    }

    /// Adds to `done`, or else gives the bytes that the allowance refused, and for what.
    fn work_on(
        &self,
        runs: &[RowsOf<W>],
        allowance: &Allowance,
        scratch: &mut Buffer,
        done: &mut Done<W::Output>,
    ) -> Result<(), (usize, Option<Error>)> {
        let size_of_last = |done: &Done<W::Output>| done.outputs.last().map_or(0, W::size);
        let (before, taken) = (size_of_last(done), allowance.taken());
        let run = || match done.outputs.last_mut() {
            Some(earlier) => Ok(self.work.run_after(earlier, runs, scratch)),
            None => Ok(self.work.run(runs, scratch)),
        };
        match (guarded(run), allowance.refused()) {
            (Ok(Partial { error, .. }), Some(total)) => return Err((total - taken, error)),
            (Ok(Partial { good, error }), None) => {
                done.size = done.size - before + size_of_last(done) + W::size(&good);
                done.outputs.push(good);
                done.error = error;
            }
            (Err(error), _) => done.error = Some(runs[0].locate(error)),
        }
        done.rows += runs.iter().map(RowRange::len).sum::<usize>();
        done.stored += runs.iter().map(RowRange::work).sum::<usize>();
        done.decoded += allowance.taken() - taken;
        Ok(())
    }
}

/// A thread that died would leave the consumer waiting for ever.
fn guarded<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Io, "unspool failed at or after this place, which is a bug")
            .remedy("Please report it"))
    })
}
