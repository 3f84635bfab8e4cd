//! The iterators over a dataset.

use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};

use super::cuts::{Cut, Waiting};
use super::files::Files;
use super::infer::Selection;
use super::losses::{Losses, persevere};
use super::plan::{Attempt, Plan};
use super::scan::{Pacing, Scan, Work};
use super::{Batch, Record};
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::format::{Framer, Run};

#[derive(Clone)]
pub(super) struct Reading {
    pub files: Arc<Files>,
    pub selection: Selection,
    pub plan: Arc<Plan>,
}

impl Work for Reading {
    type Output = Batch;

    fn open(&self, part: usize) -> Result<Option<Box<dyn Framer>>> {
        self.selection.open(&self.files, part)
    }

    fn run(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Batch> {
        let mut parts = Vec::new();
        let outcome = persevere(self.selection.losses.as_ref(), runs, |runs| {
            let Attempt { batch, fault } = self.plan.batch(runs, scratch);
            parts.push(batch);
            fault
        });
        let good = match &parts[..] {
            [first, _, ..] => {
                first.joined(&parts.iter().map(|part| (part, 0..part.len())).collect::<Vec<_>>())
            }
            _ => parts.remove(0),
        };
        Partial { good, fault: outcome.err() }
    }

    fn size(batch: &Batch) -> usize {
        batch.size()
    }
}

/// Batches in file order. A fault comes after all good records before it, and is the last item.
///
/// Its threads start with the first batch, and stop when it is dropped.
#[must_use]
pub struct Batches {
    reading: Reading,
    pacing: Pacing,
    drop_last: bool,
    scan: Option<Scan<Reading>>,
    cut: Cut,
    waiting: Waiting,
    ended: bool,
    fault: Option<Error>,
    /// The dataset's list.
    skipped: Losses,
    unreported: Vec<Error>,
}

impl Batches {
    pub(super) fn new(reading: Reading, pacing: Pacing, cut: Cut, skipped: Losses) -> Self {
        let (waiting, unreported) = Default::default();
        Self {
            reading,
            pacing,
            drop_last: false,
            scan: None,
            cut,
            waiting,
            ended: false,
            fault: None,
            skipped,
            unreported,
        }
    }

    /// Leaves out a last batch that is not full.
    pub fn drop_last(self) -> Self {
        Self { drop_last: true, ..self }
    }

    /// What was skipped since the last call.
    #[doc(hidden)]
    pub fn new_losses(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.unreported)
    }

    /// [`next`](Iterator::next), unless that would wait longer than `patience`.
    #[doc(hidden)]
    pub fn poll(&mut self, patience: Duration) -> Poll<Option<Result<Batch>>> {
        let deadline = Instant::now() + patience;
        while self.waiting.next_len(&self.cut).is_none() && !self.ended {
            let start = || Scan::start(self.reading.clone(), self.reading.selection.len(), self.pacing);
            let arrived = ready!(self.scan.get_or_insert_with(start).poll(deadline));
            self.unreported.extend(
                self.reading.selection.losses.iter().flat_map(|losses| losses.hand_to(&self.skipped)),
            );
            let limits = &self.reading.files.limits;
            let push = |part: Batch| {
                if part.is_empty() { Ok(()) } else { self.waiting.push(part, &self.cut, limits) }
            };
            match arrived.map(|part| part.and_then(push)) {
                Some(Ok(())) => {}
                end => (self.ended, self.fault, self.scan) = (true, end.and_then(Result::err), None),
            }
            // A huge batch may never have to wait for a part.
            if self.waiting.next_len(&self.cut).is_none() && !self.ended && Instant::now() > deadline {
                return Poll::Pending;
            }
        }
        // A group that a fault cut short would pass for a whole one.
        let drops_rest = self.drop_last || (self.fault.is_some() && matches!(self.cut, Cut::Between(_)));
        let rest = Some(self.waiting.rows).filter(|&rows| rows > 0 && !drops_rest);
        Poll::Ready(match self.waiting.next_len(&self.cut).or(rest) {
            Some(count) => self.waiting.take(count).map(Ok),
            None => {
                self.waiting = Waiting::default();
                self.fault.take().map(Err)
            }
        })
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Poll::Ready(item) = self.poll(Duration::from_secs(60)) {
                return item;
            }
        }
    }
}

/// Records in file order. A fault comes after all good records before it, and is the last item.
#[must_use]
pub struct Records {
    pub(super) batches: Batches,
    pub(super) next: Option<Record>,
}

impl Records {
    /// What was skipped since the last call.
    #[doc(hidden)]
    pub fn new_losses(&mut self) -> Vec<Error> {
        self.batches.new_losses()
    }
}

impl Iterator for Records {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = match self.next.take() {
            Some(record) => record,
            None => match self.batches.next()? {
                Ok(batch) => Record { batch: Arc::new(batch), row: 0 },
                Err(fault) => return Some(Err(fault)),
            },
        };
        let row = record.row + 1;
        self.next = (row < record.batch.len()).then(|| Record { batch: record.batch.clone(), row });
        Some(Ok(record))
    }
}

/// The dataset as Arrow record batches of a few megabytes, which take over our buffers.
#[must_use]
pub struct ArrowBatches {
    batches: Batches,
    schema: SchemaRef,
}

impl ArrowBatches {
    pub(super) fn new(batches: Batches) -> Result<Self> {
        let empty = batches.reading.plan.batch(&[], &mut Buffer::default()).batch;
        let schema = empty.arrow_schema().map_err(|error| Error::schema(error.to_string()))?;
        Ok(Self { batches, schema })
    }

    /// [`next`](Iterator::next), unless that would wait longer than `patience`.
    #[doc(hidden)]
    pub fn poll(&mut self, patience: Duration) -> Poll<Option<Result<RecordBatch, ArrowError>>> {
        self.batches.poll(patience).map(|item| item.map(|batch| self.convert(batch)))
    }

    /// What was skipped since the last call.
    #[doc(hidden)]
    pub fn new_losses(&mut self) -> Vec<Error> {
        self.batches.new_losses()
    }

    fn convert(&self, batch: Result<Batch>) -> Result<RecordBatch, ArrowError> {
        batch.map_err(|fault| ArrowError::ExternalError(Box::new(fault)))?.into_arrow(self.schema.clone())
    }
}

impl Iterator for ArrowBatches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batches.next().map(|batch| self.convert(batch))
    }
}

impl RecordBatchReader for ArrowBatches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
