//! All records of a source in stored order, with no replacements for damaged ones.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use super::DoneRows;
use crate::access::{BatchReader, Found, Lookup, Order, Shuffle};
use crate::batch::{Batch, Batches, Cut};
use crate::buffer::Buffer;
use crate::error::{Partial, Result};
use crate::index::{Progress, report};
use crate::panics::lock;
use crate::scan::{Pacing, Positions, Scan, SkipLog, Work};

const REPORT_INTERVAL: Duration = Duration::from_millis(50);

/// Reads pieces, and gives what `digest` makes of each, with its first position.
struct Pass<F> {
    order: Arc<dyn Order>,
    positions: Positions,
    done: Mutex<DoneRows>,
    skip_log: Option<SkipLog>,
    salt: u64,
    digest: F,
}

/// What a piece becomes on the thread that read it.
trait Digest: Send + 'static {
    fn size(&self) -> usize;
}

impl Digest for Batch {
    fn size(&self) -> usize {
        Batch::size(self)
    }
}

impl<F> Pass<F> {
    /// The records before the first error.
    fn read(&self, positions: Range<u64>, scratch: &mut Buffer) -> Partial<Found> {
        let lookups: Vec<_> = positions.map(|position| Lookup::new(position, self.salt)).collect();
        let mut read = |count: usize| self.order.read(&lookups[..count], self.skip_log.as_ref(), scratch);
        let mut error = match read(lookups.len()) {
            Ok(found) => return Partial::whole(found),
            Err(error) => error,
        };
        let (mut good, mut bad) = (Found { batch: Batch::nothing(), is_good: Vec::new() }, lookups.len());
        while bad - good.is_good.len() > 1 && !error.outgrew_allowance() {
            let middle = bad.midpoint(good.is_good.len());
            match read(middle) {
                Ok(found) => good = found,
                Err(earlier) => (error, bad) = (earlier, middle),
            }
        }
        Partial { good, error: Some(error) }
    }
}

impl<T: Digest, F: Fn(u64, Partial<Found>) -> Partial<T> + Send + Sync + 'static> Work for Pass<F> {
    type Feed = Positions;
    type Output = T;

    fn open(&self, _: usize) -> Result<Option<Positions>> {
        Ok(Some(self.positions.clone()))
    }

    fn run(&self, rows: &[Positions], scratch: &mut Buffer) -> Partial<T> {
        let positions = rows[0].range.start..rows[rows.len() - 1].range.end;
        let digest = (self.digest)(positions.start, self.read(positions.clone(), scratch));
        if digest.error.is_none() {
            let before = lock(&self.done).add(positions);
            self.order.release(before);
        }
        digest
    }

    fn decodes(&self) -> bool {
        true
    }

    fn size(output: &T) -> usize {
        output.size()
    }
}

impl BatchReader {
    fn work<F>(&self, salt: u64, digest: F) -> Result<Pass<F>> {
        Ok(Pass {
            order: super::of(&self.source, Shuffle::NONE)?,
            positions: self.positions(self.source.len()),
            done: Mutex::default(),
            skip_log: self.on_error.skip_log(),
            salt,
            digest,
        })
    }

    /// As a dataset's batches: an error comes after all good records before it.
    pub(crate) fn in_order(&self, pacing: Pacing, cut: Cut, salt: u64) -> Result<Batches> {
        let work = self.work(salt, |_, found: Partial<Found>| found.map(|it| it.batch))?;
        let skip_log = work.skip_log.clone();
        Ok(Batches::new(work, 1, self.paced(pacing), cut, skip_log, self.skipped.clone(), self.limits))
    }

    /// Threads `digest` the positions and values of the good records, and `take` gets the results in order.
    ///
    /// Says whether all records were good.
    pub(crate) fn pass<T: Send + 'static>(
        &self,
        watch: Progress<'_>,
        digest: impl Fn(&[u64], Batch) -> Result<Vec<T>> + Send + Sync + 'static,
        mut take: impl FnMut(T) -> Result<()>,
    ) -> Result<bool> {
        let work = self.work(0, move |first: u64, found: Partial<Found>| {
            let digested = found.into_result().and_then(|Found { batch, is_good }| {
                let positions: Vec<u64> = (first..).zip(&is_good).filter(|it| *it.1).map(|it| it.0).collect();
                Ok(Digested(is_good.len() as u64, batch.size(), digest(&positions, batch)?))
            });
            Partial::all_or(digested, || Digested(0, 0, Vec::new()))
        })?;
        let (skip_log, mut done) = (work.skip_log.clone(), 0);
        let mut scan = Scan::start(work, 1, self.paced(self.pacing));
        let mut due = Instant::now();
        loop {
            if Instant::now() >= due {
                report(watch, done)?;
                due = Instant::now() + REPORT_INTERVAL;
            }
            match scan.poll(due) {
                Poll::Pending => {}
                Poll::Ready(None) => break,
                Poll::Ready(Some(digested)) => {
                    let Digested(count, _, items) = digested?;
                    done += count;
                    items.into_iter().try_for_each(&mut take)?;
                }
            }
        }
        let is_whole = skip_log.as_ref().is_none_or(|skip_log| skip_log.list().is_empty());
        skip_log.iter().for_each(|skip_log| drop(skip_log.hand_to(&self.skipped)));
        Ok(is_whole)
    }
}

/// The count of records, a bound on the bytes that their digests hold, and those.
struct Digested<T>(u64, usize, Vec<T>);

impl<T: Send + 'static> Digest for Digested<T> {
    fn size(&self) -> usize {
        self.1 + size_of_val(&self.2[..])
    }
}
