//! Batches of records in any order.
//!
//! Rows count the records that one consumer gets. The scan cuts them into pieces, and so brings its threads, its
//! bound on memory and its order. A piece's records are read by the thread that parses them.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::replacements::with_replacements;
use super::{AnySource, Found, Lookup, Operations, Order, RecordSource};
use crate::batch::{Batch, Batches, Cut};
use crate::buffer::Buffer;
use crate::column::{Column, Data};
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::index::Progress;
use crate::limits::Limits;
use crate::pass_cache::{CachedPass, PassWriter};
use crate::scan::{OnError, Pacing, Positions, SkipLog, Work};
use crate::schema::{DType, Field, Schema};

/// The column that tells records from replacements and padding.
pub const VALID: &str = "__valid__";
/// Work below this many bytes is not worth starting threads for.
const INLINE_BELOW: f64 = (4 << 20) as f64;
/// What reading one record amounts to in a file that is read by blocks.
const BLOCK_WORK: f64 = (1 << 20) as f64;
/// What a record takes while it is gathered, so that tiny ones do not crowd a piece.
const ROW_OVERHEAD: usize = 256;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Reads the records. It is a callback, since the lookups borrow blocks.
pub(crate) type Read<'a> = &'a mut dyn FnMut(&[Lookup<'_>]) -> Result<Found>;

/// Which record comes in each row.
pub(crate) trait Indices: Send + Sync + 'static {
    /// Calls `read` for these rows, or for the first few. Rows are asked for roughly in order.
    fn read(&self, rows: Range<u64>, read: Read<'_>) -> Result<Found>;

    /// Called when these rows are done.
    fn release(&self, _rows: Range<u64>) {}

    /// Called when some rows were given up, which may come again late or never.
    fn abandon(&self) {}

    /// How many distances [`replacements`](Self::replacements) takes, counted from 1.
    fn distances(&self) -> u64;

    /// For each row, a record that is not in its batch, and that no other row of it gets at any distance.
    fn replacements(&self, rows: &[u64], distance: u64) -> Vec<Option<u64>>;

    /// Calls `read` for what [`replacements`](Self::replacements) gave.
    fn read_replacements(&self, positions: &[u64], read: Read<'_>) -> Result<Found> {
        read(&positions.iter().map(|&position| Lookup::new(position, 0)).collect::<Vec<_>>())
    }

    fn is_padding(&self, _row: u64) -> bool {
        false
    }

    /// What its lookups are of, if not of the source.
    fn order(&self) -> Option<&dyn Order> {
        None
    }
}

/// A source, with the options that it is read under.
#[derive(Clone)]
pub struct BatchReader {
    pub(crate) source: AnySource,
    /// Empty for files alone.
    pub(crate) operations: Operations,
    pub(crate) pacing: Pacing,
    pub(crate) on_error: OnError,
    /// The dataset's list.
    pub(crate) skipped: SkipLog,
    pub(crate) limits: Limits,
    pub(crate) cache: Option<PathBuf>,
}

impl BatchReader {
    /// The fields of its records.
    pub fn schema(&self) -> &Schema {
        self.source.schema()
    }

    /// As a loader's state has it.
    pub fn fingerprint(&self) -> String {
        format!("{:016x}", self.source.fingerprint())
    }

    /// Another source under the same options.
    pub(crate) fn of(&self, source: AnySource) -> Self {
        Self { source, ..self.clone() }
    }

    /// What `fill` finds in these fields, of which it gets a reader. `what` names the pass and its arguments.
    pub(crate) fn cached_pass(
        &self,
        what: &str,
        fields: &[Field],
        columns: usize,
        watch: Progress<'_>,
        fill: impl FnOnce(&mut PassWriter, &Self, Progress<'_>) -> Result<bool>,
    ) -> Result<CachedPass> {
        let key = format!("{what} {:x} {fields:?}", self.source.version());
        let fill = |writer: &mut PassWriter, watch: Progress<'_>| {
            fill(writer, &self.of(self.source.select(fields)?), watch)
        };
        CachedPass::obtain(self.cache.as_deref(), &key, columns, watch, fill)
    }

    pub(crate) fn paced(&self, pacing: Pacing) -> Pacing {
        let costs = self.source.costs();
        Pacing { row_size: costs.row_size, growth: costs.growth, ..pacing }
    }

    /// What a scan of so many rows is fed.
    pub(crate) fn positions(&self, rows: u64) -> Positions {
        Positions { range: 0..rows, size: self.source.costs().mean_size as usize + ROW_OVERHEAD }
    }

    /// Of `size` rows, or fewer at the end. An error takes the place of the whole batch that it is in.
    pub(crate) fn batches(
        &self,
        indices: impl Indices,
        rows: u64,
        size: usize,
        pads: bool,
    ) -> Result<Batches> {
        Ok(self.scan(
            Gather::new(self, indices, rows, pads)?,
            Pacing { batch_size: Some(size), ..self.pacing },
            size,
        ))
    }

    /// On this thread, for a scan that cuts its own batches.
    pub(crate) fn gather(
        &self,
        indices: impl Indices,
        rows: u64,
        pads: bool,
        skip_log: Option<SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Batch> {
        Gather { skip_log, ..Gather::new(self, indices, rows, pads)? }.batch(0..rows, scratch)
    }

    /// Gives up once `should_continue` is false.
    pub(crate) fn batch(
        &self,
        indices: impl Indices,
        rows: usize,
        should_continue: &dyn Fn() -> bool,
    ) -> Result<Batch> {
        let (gather, costs) = (Gather::new(self, indices, rows as u64, false)?, self.source.costs());
        let least = if costs.prefers_blocks && !costs.is_cached { BLOCK_WORK } else { 0.0 };
        let work = rows as f64 * least.max(costs.mean_size as f64 * costs.growth);
        if rows == 0 || ((rows == 1 || work < INLINE_BELOW) && !costs.rereads) {
            let batch = gather.batch(0..rows as u64, &mut Buffer::default());
            gather.skip_log.iter().for_each(|skip_log| drop(skip_log.hand_to(&self.skipped)));
            return batch;
        }
        // Each thread gets a piece, however small the records are. But each piece would reread a file.
        let share = rows.div_ceil(self.pacing.threads).saturating_mul(gather.rows.size);
        let piece_size =
            if costs.rereads { self.pacing.piece_size } else { share.min(self.pacing.piece_size) };
        let mut batches = self.scan(gather, Pacing { batch_size: None, piece_size, ..self.pacing }, rows);
        while should_continue() {
            if let Poll::Ready(batch) = batches.poll(POLL_INTERVAL) {
                return batch.unwrap_or_else(|| Err(Error::argument("there are no records")));
            }
        }
        Err(Error::new(ErrorKind::Io, "interrupted"))
    }

    fn scan(&self, gather: Gather<impl Indices>, pacing: Pacing, size: usize) -> Batches {
        let (pacing, skip_log) = (self.paced(pacing), gather.skip_log.clone());
        Batches::new(gather, 1, pacing, Cut::Every(size), skip_log, self.skipped.clone(), self.limits)
            .only_whole()
    }
}

struct Gather<I> {
    source: Arc<dyn RecordSource>,
    indices: I,
    rows: Positions,
    /// With `__valid__`, if batches have that.
    flagged: Option<Arc<Schema>>,
    skip_log: Option<SkipLog>,
}

/// Abandons the rows unless it is forgotten, so also in a panic.
struct Unfinished<'a>(&'a dyn Indices);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

impl<I: Indices> Gather<I> {
    fn new(reader: &BatchReader, indices: I, rows: u64, pads: bool) -> Result<Self> {
        let (schema, skip_log) = (reader.source.schema(), reader.on_error.skip_log());
        let fields =
            || schema.fields.iter().cloned().chain([Field::plain(VALID, DType::Bool, &[])]).collect();
        let flagged = (pads || skip_log.is_some()).then(|| Arc::new(Schema { fields: fields() }));
        if flagged.is_some() && schema.field(VALID).is_some() {
            let error = Error::schema("the loader needs this name").in_field(VALID);
            return Err(error.remedy("Read the field under another"));
        }
        Ok(Self { source: reader.source.clone(), indices, rows: reader.positions(rows), flagged, skip_log })
    }

    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        match self.indices.order() {
            Some(order) => order.read(lookups, skip_log, scratch),
            None => self.source.read(lookups, skip_log, scratch),
        }
    }

    fn batch(&self, rows: Range<u64>, scratch: &mut Buffer) -> Result<Batch> {
        let (mut parts, mut valid, unfinished) = (Vec::new(), Vec::new(), Unfinished(&self.indices));
        while let start = rows.start + valid.len() as u64
            && (start < rows.end || parts.is_empty())
        {
            let read = &mut |lookups: &[Lookup<'_>]| self.read(lookups, self.skip_log.as_ref(), scratch);
            let Found { mut batch, is_good } = self.indices.read(start..rows.end, read)?;
            if is_good.contains(&false) {
                // Damage among the replacements is reported in its own row.
                let read =
                    &mut |lookups: &[Lookup<'_>]| self.read(lookups, Some(&SkipLog::default()), scratch);
                batch = with_replacements(self.source.len(), &self.indices, batch, start, &is_good, read)?;
            }
            self.indices.release(start..start + is_good.len() as u64);
            parts.push(batch);
            valid.extend(is_good);
        }
        std::mem::forget(unfinished);
        let mut batch = Batch::concatenated(parts);
        if let Some(schema) = &self.flagged {
            valid.iter_mut().zip(rows).for_each(|(valid, row)| *valid &= !self.indices.is_padding(row));
            let values = Buffer::copy_of::<u8>(bytemuck::cast_slice(&valid));
            let flags = Data::Dense { dtype: DType::Bool, shape: Vec::new(), values };
            batch.columns.push(Column::of(valid.len(), flags));
            batch.schema = schema.clone();
        }
        Ok(batch)
    }
}

impl<I: Indices> Work for Gather<I> {
    type Feed = Positions;
    type Output = Batch;

    fn open(&self, _: usize) -> Result<Option<Positions>> {
        Ok(Some(self.rows.clone()))
    }

    fn run(&self, rows: &[Positions], scratch: &mut Buffer) -> Partial<Batch> {
        Partial::all_or(
            self.batch(rows[0].range.start..rows[rows.len() - 1].range.end, scratch),
            Batch::nothing,
        )
    }

    fn decodes(&self) -> bool {
        true
    }

    fn size(batch: &Batch) -> usize {
        batch.size()
    }
}
