//! The iterators over a dataset.

use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};

use super::cuts::{Cut, PendingRows};
use super::{Batch, Record};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::scan::{Pacing, Scan, SkipLog, Work};
use crate::schema::arrow_types::ArrowColumn;

/// Waits until a deadline for the next output of a scan, which it starts when it is first called.
type Outputs = Box<dyn FnMut(Instant) -> Poll<Option<Result<Batch>>> + Send + Sync>;

/// Batches in file order. An error comes after all good records before it, and is the last item.
///
/// Its threads start with the first batch, and stop when it is dropped.
#[must_use]
pub struct Batches {
    limits: Limits,
    drop_last: bool,
    /// Whether a batch that an error cut short is dropped, since it would look whole.
    only_whole: bool,
    /// `None` once it has ended.
    scan: Option<Outputs>,
    cut: Cut,
    pending: PendingRows,
    error: Option<Error>,
    /// This pass's list, and the dataset's.
    skip_log: Option<SkipLog>,
    skipped: SkipLog,
    unreported: Vec<Error>,
}

impl Batches {
    pub(crate) fn new(
        work: impl Work<Output = Batch>,
        parts: usize,
        pacing: Pacing,
        cut: Cut,
        skip_log: Option<SkipLog>,
        skipped: SkipLog,
        limits: Limits,
    ) -> Self {
        let (mut work, mut scan) = (Some(work), None);
        let outputs = move |deadline| {
            if let Some(work) = work.take() {
                scan = Some(Scan::start(work, parts, pacing));
            }
            scan.as_mut().map_or(Poll::Ready(None), |scan| scan.poll(deadline))
        };
        let (drop_last, pending, error, unreported) = Default::default();
        let (scan, only_whole) = (Some(Box::new(outputs) as Outputs), matches!(cut, Cut::Between(_)));
        Self { limits, drop_last, only_whole, scan, cut, pending, error, skip_log, skipped, unreported }
    }

    pub(crate) fn only_whole(self) -> Self {
        Self { only_whole: true, ..self }
    }

    /// Leaves out a last batch that is not full.
    pub fn drop_last(self) -> Self {
        Self { drop_last: true, ..self }
    }

    /// What was skipped since the last call.
    #[doc(hidden)]
    pub fn newly_skipped(&mut self) -> Vec<Error> {
        std::mem::take(&mut self.unreported)
    }

    /// [`next`](Iterator::next), unless that would wait longer than `timeout`.
    #[doc(hidden)]
    pub fn poll(&mut self, timeout: Duration) -> Poll<Option<Result<Batch>>> {
        let deadline = Instant::now() + timeout;
        while self.pending.next_len(&self.cut).is_none()
            && let Some(scan) = &mut self.scan
        {
            let arrived = ready!(scan(deadline));
            self.unreported.extend(self.skip_log.iter().flat_map(|skip_log| skip_log.hand_to(&self.skipped)));
            let limits = &self.limits;
            let push = |part: Batch| {
                if part.is_empty() { Ok(()) } else { self.pending.push(part, &self.cut, limits) }
            };
            match arrived.map(|part| part.and_then(push)) {
                Some(Ok(())) => {}
                end => (self.error, self.scan) = (end.and_then(Result::err), None),
            }
            // A huge batch may never have to wait for a part.
            if self.pending.next_len(&self.cut).is_none() && self.scan.is_some() && Instant::now() > deadline
            {
                return Poll::Pending;
            }
        }
        let drops_rest = self.drop_last || (self.error.is_some() && self.only_whole);
        let rest = Some(self.pending.rows).filter(|&rows| rows > 0 && !drops_rest);
        Poll::Ready(match self.pending.next_len(&self.cut).or(rest) {
            Some(count) => self.pending.take(count).map(Ok),
            None => {
                self.pending = PendingRows::default();
                self.error.take().map(Err)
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

/// Records in file order. An error comes after all good records before it, and is the last item.
#[must_use]
pub struct Records {
    pub(crate) batches: Batches,
    pub(crate) next: Option<Record>,
}

impl Records {
    /// What was skipped since the last call.
    #[doc(hidden)]
    pub fn newly_skipped(&mut self) -> Vec<Error> {
        self.batches.newly_skipped()
    }
}

impl Iterator for Records {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = match self.next.take() {
            Some(record) => record,
            None => match self.batches.next()? {
                Ok(batch) => Record { batch: Arc::new(batch), row: 0 },
                Err(error) => return Some(Err(error)),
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
    kept: Vec<Option<ArrowColumn>>,
}

impl ArrowBatches {
    /// `kept` has the stored column of each field that is one, if any is.
    pub(crate) fn new(batches: Batches, empty: &Batch, kept: &[Option<ArrowColumn>]) -> Result<Self> {
        Ok(Self { batches, schema: empty.arrow_schema(kept)?, kept: kept.to_vec() })
    }

    /// [`next`](Iterator::next), unless that would wait longer than `timeout`.
    #[doc(hidden)]
    pub fn poll(&mut self, timeout: Duration) -> Poll<Option<Result<RecordBatch, ArrowError>>> {
        self.batches.poll(timeout).map(|item| item.map(|batch| self.convert(batch)))
    }

    /// What was skipped since the last call.
    #[doc(hidden)]
    pub fn newly_skipped(&mut self) -> Vec<Error> {
        self.batches.newly_skipped()
    }

    fn convert(&self, batch: Result<Batch>) -> Result<RecordBatch, ArrowError> {
        let converted = batch.and_then(|batch| batch.into_arrow(self.schema.clone(), &self.kept));
        converted.map_err(|error| ArrowError::ExternalError(Box::new(error)))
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
