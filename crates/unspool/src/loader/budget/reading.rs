//! One rank's batches under a budget. A row of the scan is a whole batch, so each is built in place.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use super::cutting::{BatchRange, Stretch};
use super::{BatchNumber, Stretches};
use crate::access::{BatchReader, Found, Indices, Lookup, Order, Read};
use crate::batch::{self, Batch, Batches};
use crate::buffer::Buffer;
use crate::error::{Partial, Result};
use crate::loader::orders::{Chain, Orders};
use crate::loader::share::{Last, Share};
use crate::loader::stepper::Place;
use crate::order::DoneRows;
use crate::panics::lock;
use crate::record::Reader;
use crate::scan::{Feed, Pacing, RowRange, SkipLog, Work};

/// Steps that are planned at a time.
const MOST_PLANNED: usize = 1024;
/// With less for a row, the scan might give all planned batches to one call.
const LEAST_ROW_SIZE: usize = 1024;
/// Up to this distance, a replacement comes from the damaged record's own source.
const SAME_SOURCE_DISTANCE: u64 = 64;

/// Those from `start` on, for the rank of `share`: `steps` of them, or the rest of the epoch.
pub(in crate::loader) fn batches(
    reader: &BatchReader,
    orders: Arc<Orders>,
    stretches: Arc<Stretches>,
    share: Share,
    start: Place,
    steps: Option<u64>,
) -> Batches {
    let (count, one) = (stretches.lengths.usual_count as usize, reader.paced(reader.pacing));
    let pacing = Pacing {
        batch_size: Some(1),
        row_size: one.row_size.saturating_mul(count).max(LEAST_ROW_SIZE),
        ..one
    };
    let (skip_log, record_size) = (reader.on_error.skip_log(), reader.positions(0).size);
    let planner =
        BatchPlanner { stretches, share, at: start, step: 0, steps, record_size, needs: Arc::default() };
    let work = Reading { reader: reader.clone(), orders, planner, skip_log: skip_log.clone() };
    Batches::new(work, 1, pacing, batch::Cut::AsDelivered, skip_log, reader.skipped.clone(), reader.limits)
}

/// Which records the steps that are not done may need.
#[derive(Default)]
struct Needs {
    done: DoneRows,
    /// From each of these steps on, none before that place of the order.
    from: BTreeMap<u64, Place>,
}

#[derive(Clone)]
struct BatchPlanner {
    stretches: Arc<Stretches>,
    share: Share,
    /// Where the next step starts, and its number in the loop.
    at: Place,
    step: u64,
    steps: Option<u64>,
    record_size: usize,
    needs: Arc<Mutex<Needs>>,
}

impl BatchPlanner {
    fn needs(&self) -> MutexGuard<'_, Needs> {
        lock(&self.needs)
    }

    /// Where in the order the stretch of the next step starts. Padding needs the last one.
    fn first_needed(&self) -> Place {
        let stretch = BatchNumber::of(self.at.position).stretch.min(self.stretches.count().saturating_sub(1));
        Place { position: stretch * self.stretches.layout.size, ..self.at }
    }

    fn next_job(&mut self) -> Result<Option<PlannedBatch>> {
        let (stretches, Share { rank, world_size, .. }) = (&self.stretches, self.share);
        let has_step = match self.steps {
            Some(steps) => self.step < steps,
            None => stretches.left(self.at, self.share)?.has_step,
        };
        if !has_step {
            return Ok(None);
        }
        let own = stretches.after(self.at, rank)?;
        let BatchNumber { stretch: number, mut within } = BatchNumber::of(own.position);
        let (is_padding, number) = (number == stretches.count(), number.min(stretches.count() - 1));
        let stretch = stretches.stretch(own.epoch, number)?;
        if is_padding {
            // It repeats the step before, which this rank has just read.
            let count = stretch.batches.len() as u64;
            let past = count + rank - stretches.remaining(self.at, world_size)?;
            within = past.checked_sub(world_size).unwrap_or(past % count);
        }
        let start = Place { epoch: own.epoch, position: number * stretches.layout.size };
        let cut = stretch.batches[within as usize].clone();
        let job = PlannedBatch {
            step: self.step,
            size: cut.records.len() * self.record_size,
            start,
            stretch,
            cut,
            is_padding,
        };
        (self.at, self.step) = (stretches.after(self.at, world_size)?, self.step + 1);
        Ok(Some(job))
    }
}

impl Feed for BatchPlanner {
    type RowRange = PlannedBatches;

    /// Up to the end of a stretch, so that the next is cut only when it is needed.
    fn next(&mut self, _: Reader) -> (Option<PlannedBatches>, Option<Result<()>>) {
        let (needed, mut jobs, mut end) = (self.first_needed(), VecDeque::new(), None);
        while end.is_none() && jobs.len() < MOST_PLANNED && self.first_needed() == needed {
            match self.next_job() {
                Ok(Some(job)) => jobs.push_back(job),
                ended => end = Some(ended.map(drop)),
            }
        }
        self.needs().from.insert(self.step, self.first_needed());
        (Some(PlannedBatches(jobs)).filter(|jobs| jobs.len() > 0), end)
    }

    fn is_slow(&self) -> bool {
        false
    }
}

/// One batch.
struct PlannedBatch {
    step: u64,
    /// Of its stretch, in the order.
    start: Place,
    stretch: Arc<Stretch>,
    cut: BatchRange,
    is_padding: bool,
    /// About its stored bytes.
    size: usize,
}

struct PlannedBatches(VecDeque<PlannedBatch>);

impl RowRange for PlannedBatches {
    fn len(&self) -> usize {
        self.0.len()
    }

    fn work_of(&self, count: usize) -> usize {
        self.0.range(..count).map(|job| job.size).sum()
    }

    fn loaded_size(&self) -> usize {
        0
    }

    fn split_front(&mut self, count: usize) -> Self {
        Self(self.0.drain(..count).collect())
    }
}

struct Reading {
    reader: BatchReader,
    orders: Arc<Orders>,
    planner: BatchPlanner,
    skip_log: Option<SkipLog>,
}

impl Reading {
    fn batch(&self, job: &PlannedBatch, scratch: &mut Buffer) -> Result<Batch> {
        let rows = BatchRows {
            chain: Chain { orders: self.orders.clone(), first: job.start.epoch },
            start: job.start.position,
            stretch: job.stretch.clone(),
            cut: job.cut.clone(),
            is_padding: job.is_padding,
        };
        let pads = self.planner.steps.is_none() && self.planner.share.last == Last::Pad;
        let batch =
            self.reader.gather(rows, job.cut.records.len() as u64, pads, self.skip_log.clone(), scratch)?;
        let needs = &mut *self.planner.needs();
        let done = needs.done.add(job.step..job.step + 1);
        while let Some(entry) = needs.from.first_entry().filter(|entry| *entry.key() <= done) {
            self.orders.release(entry.remove());
        }
        Ok(batch)
    }
}

impl Work for Reading {
    type Feed = BatchPlanner;
    type Output = Batch;

    fn open(&self, _: usize) -> Result<Option<BatchPlanner>> {
        Ok(Some(self.planner.clone()))
    }

    fn run(&self, jobs: &[PlannedBatches], scratch: &mut Buffer) -> Partial<Batch> {
        assert!(jobs.len() == 1 && jobs[0].len() == 1, "a part of a piece lies within one batch");
        Partial::all_or(self.batch(&jobs[0].0[0], scratch), Batch::nothing)
    }

    fn decodes(&self) -> bool {
        true
    }

    fn size(batch: &Batch) -> usize {
        batch.size()
    }
}

/// The records of one batch.
struct BatchRows {
    chain: Chain,
    start: u64,
    stretch: Arc<Stretch>,
    cut: BatchRange,
    is_padding: bool,
}

impl BatchRows {
    fn position(&self, nth: usize) -> u64 {
        self.start + u64::from(self.stretch.positions[nth])
    }
}

impl Indices for BatchRows {
    fn read(&self, rows: Range<u64>, read: Read<'_>) -> Result<Found> {
        let lookup = |row| Lookup::new(self.position(self.cut.records.start + row as usize), 0);
        read(&rows.map(lookup).collect::<Vec<_>>())
    }

    fn order(&self) -> Option<&dyn Order> {
        Some(&self.chain)
    }

    fn distances(&self) -> u64 {
        self.cut.fitting.len() as u64
    }

    /// Shorter ones of its stretch, and then any that keep it within the budget.
    fn replacements(&self, rows: &[u64], distance: u64) -> Vec<Option<u64>> {
        let BatchRange { records, fitting } = &self.cut;
        let replacement = |&row: &u64| {
            let own = records.start + row as usize;
            let offset = (own - fitting.start + distance as usize * (records.len() + 1)) % fitting.len();
            let candidate = self.position(fitting.start + offset);
            let is_alike = || self.chain.replacement(self.position(own), candidate) == Some(candidate);
            (distance > SAME_SOURCE_DISTANCE || is_alike()).then_some(candidate)
        };
        rows.iter().map(replacement).collect()
    }

    fn is_padding(&self, _: u64) -> bool {
        self.is_padding
    }
}
