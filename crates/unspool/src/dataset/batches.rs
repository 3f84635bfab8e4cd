//! The iterators over a dataset.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};

use super::files::Files;
use super::infer::Selection;
use super::plan::Plan;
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
        self.plan.batch(runs, scratch)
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
    /// What has arrived for the next batch; the first `taken` rows are gone.
    parts: VecDeque<Batch>,
    taken: usize,
    rows: usize,
    ended: bool,
    fault: Option<Error>,
}

impl Batches {
    pub(super) fn new(reading: Reading, pacing: Pacing) -> Self {
        Self {
            reading,
            pacing,
            drop_last: false,
            scan: None,
            parts: VecDeque::new(),
            taken: 0,
            rows: 0,
            ended: false,
            fault: None,
        }
    }

    /// Leaves out a last batch that is not full.
    pub fn drop_last(self) -> Self {
        Self { drop_last: true, ..self }
    }

    /// [`next`](Iterator::next), unless that would wait longer than `patience`.
    #[doc(hidden)]
    pub fn poll(&mut self, patience: Duration) -> Poll<Option<Result<Batch>>> {
        let deadline = Instant::now() + patience;
        while self.rows < self.pacing.batch_size.unwrap_or(1) && !self.ended {
            let start = || Scan::start(self.reading.clone(), self.reading.selection.len(), self.pacing);
            match ready!(self.scan.get_or_insert_with(start).poll(deadline)) {
                Some(Ok(part)) if part.is_empty() => {}
                Some(Ok(part)) => {
                    self.rows += part.len();
                    self.parts.push_back(part);
                }
                end => (self.ended, self.fault, self.scan) = (true, end.and_then(Result::err), None),
            }
            // A huge batch may never have to wait for a part.
            if self.rows < self.pacing.batch_size.unwrap_or(1) && !self.ended && Instant::now() > deadline {
                return Poll::Pending;
            }
        }
        let wanted = self.pacing.batch_size.unwrap_or(self.rows);
        Poll::Ready(match self.rows.min(wanted) {
            0 => self.fault.take().map(Err),
            count if count < wanted && self.drop_last => self.fault.take().map(Err),
            count => self.take_rows(count).map(Ok),
        })
    }

    fn take_rows(&mut self, count: usize) -> Option<Batch> {
        self.rows -= count;
        if let Some(batch) = self.parts.pop_front_if(|first| self.taken == 0 && first.len() == count) {
            return Some(batch);
        }
        let (mut ranges, mut start, mut left) = (Vec::new(), self.taken, count);
        for part in &self.parts {
            let rows = start..part.len().min(start + left);
            (start, left) = (0, left - rows.len());
            ranges.push((part, rows));
        }
        let batch = self.parts.front()?.joined(&ranges);
        self.taken += count;
        while let Some(part) = self.parts.pop_front_if(|first| first.len() <= self.taken) {
            self.taken -= part.len();
        }
        Some(batch)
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
        let empty = batches.reading.plan.batch(&[], &mut Buffer::default()).into_result()?;
        let schema = empty.arrow_schema().map_err(|error| Error::schema(error.to_string()))?;
        Ok(Self { batches, schema })
    }

    /// [`next`](Iterator::next), unless that would wait longer than `patience`.
    #[doc(hidden)]
    pub fn poll(&mut self, patience: Duration) -> Poll<Option<Result<RecordBatch, ArrowError>>> {
        self.batches.poll(patience).map(|item| item.map(|batch| self.convert(batch)))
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
