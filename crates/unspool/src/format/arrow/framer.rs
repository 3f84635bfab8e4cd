//! The record batches of a file, cut into blocks.
//!
//! A row is not one range of the file, so the bounds only add up sizes. But where those keep step with the file, a
//! batch's first bound is its offset, and every other bound is odd. So the index can tell where a batch lies.

use std::ops::Range;
use std::sync::Arc;

use super::batch::{Batch, Reading};
use super::buffers::Body;
use super::contents::{Cache, Contents};
use super::dictionaries::Dictionaries;
use super::layout::Layout;
use super::messages::{Kind, MOST_LOADED, Message, Messages};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::io::{Input, Seekable};
use crate::limits::Limits;
use crate::record::{Block, Bytes, Framed, Framer, OpenFile, Reader, RecordLayout};

const BLOCK_SIZE: u64 = 2 << 20;
const MOST_BLOCK_ROWS: u64 = 16 << 10;
/// A shuffle holds so many smaller batches that each cannot keep a file open.
const MOST_SMALL: u64 = 256 << 10;
/// Keeps the sums of sizes in range, whatever a message claims.
const MOST_SIZE: u64 = 1 << 44;

pub(super) struct ArrowFramer {
    input: Option<Input>,
    open: Option<Open>,
    file: Arc<OpenFile>,
    limits: Limits,
    cache: Arc<Cache>,
    /// The first record that is wanted, if the file is read by position.
    start: Option<u64>,
    /// The first record and the offset of a batch at or before that.
    cut: Option<(u64, u64)>,
    /// `None` in a scan, and `u64::MAX` if single records are looked up.
    stop: Option<u64>,
}

struct Open {
    contents: Arc<Contents>,
    messages: Messages,
    dictionaries: Arc<Dictionaries>,
    current: Option<Current>,
    /// Of the next batch.
    first_record: u64,
    /// The last bound so far.
    size: u64,
}

/// The batch that is being handed out.
struct Current {
    batch: Arc<Batch>,
    bounds: Range<u64>,
    next_row: usize,
    /// The local file, if its rows are read only when they are parsed.
    left_in: Option<Arc<Seekable>>,
    density: f64,
}

impl ArrowFramer {
    pub fn new(input: Input, file: Arc<OpenFile>, limits: Limits, cache: Arc<Cache>) -> Self {
        Self { input: Some(input), open: None, file, limits, cache, start: None, cut: None, stop: None }
    }

    fn open(&self, input: Input) -> Result<Open> {
        let (contents, mut messages) = match self.start {
            Some(_) => self.cache.open(input, &self.file.path, &self.limits)?,
            None => Contents::read(input, &self.limits)?,
        };
        let cut = self.cut.and_then(|(record, offset)| Some((record, contents.place_of(offset)?)));
        let (first_record, dictionaries) = match (self.start.filter(|_| messages.file().is_some()), cut) {
            (Some(_), Some((record, place))) => {
                messages.seek(place);
                (record, Arc::default())
            }
            (Some(start), None) if start > 0 || !contents.schema.encodings.is_empty() => {
                contents.seek(&mut messages, start, &self.limits)?
            }
            _ => Default::default(),
        };
        Ok(Open { contents, messages, dictionaries, current: None, first_record, size: 0 })
    }

    fn is_held(&self) -> bool {
        self.stop.is_some_and(|stop| stop < u64::MAX)
    }

    /// The next batch that has a wanted row.
    fn batch(&self, open: &mut Open) -> Result<Option<Current>> {
        while let Some(message) = open.messages.next()? {
            match message.kind {
                // Zeros over its length must not pass for an empty batch.
                Kind::Batch { len: 0 } => {
                    let (fields, body) =
                        (open.contents.schema.fields.schema.fields(), open.messages.body(&message, 0)?);
                    Layout::read(&message, fields.iter().map(|it| &**it), &body, &open.dictionaries)?;
                }
                Kind::Batch { len } => {
                    let records = open.first_record..open.first_record.saturating_add(len);
                    let is_wanted = self.start.unwrap_or(0) < records.end;
                    let current =
                        is_wanted.then(|| self.begin(open, &message, records.clone())).transpose()?;
                    open.first_record = records.end;
                    if current.is_some() {
                        return Ok(current);
                    }
                }
                _ => Arc::make_mut(&mut open.dictionaries).read(
                    &message,
                    &mut open.messages,
                    &open.contents.schema.encodings,
                    &self.limits,
                )?,
            }
        }
        Ok(None)
    }

    fn begin(&self, open: &mut Open, message: &Message, records: Range<u64>) -> Result<Current> {
        let (len, stored) = (records.end - records.start, message.body.end - message.offset);
        let (file, next_row) =
            (open.messages.file().cloned(), self.start.unwrap_or(0).saturating_sub(records.start));
        let is_whole = next_row == 0 && self.stop.is_none_or(|stop| stop >= records.end);
        let view = file.as_ref().and_then(|file| file.remote());
        let most = match view {
            Some(_) if is_whole && self.stop != Some(u64::MAX) => MOST_LOADED,
            Some(_) => MOST_SMALL,
            None if self.is_held() => MOST_SMALL,
            None => 0,
        };
        if let Some(view) = view.filter(|_| stored <= most && self.stop != Some(u64::MAX)) {
            // The batches up to the last wanted one are likely as large as this one.
            let wanted = self.stop.map_or(u64::MAX, |stop| (stop.saturating_sub(records.start) / len).max(1));
            view.release(message.body.start);
            view.read_ahead(message.body.start, message.offset.saturating_add(wanted.saturating_mul(stored)));
        }
        let (schema, body) = (open.contents.schema.clone(), open.messages.body(message, most)?);
        let layout = Layout::read(
            message,
            schema.fields.schema.fields().iter().map(|it| &**it),
            &body,
            &open.dictionaries,
        )?;
        self.limits.check_record(layout.size / len)?;
        if records.start == 0 {
            open.dictionaries.note_categories(&schema.fields);
        }
        let first = if open.size <= message.offset { message.offset } else { open.size | 1 };
        let size = layout.size.max(stored).max(2 * len).min(MOST_SIZE);
        open.size = first
            .checked_add(size)
            .ok_or_else(|| Error::damaged("the record batches claim too many bytes"))?;
        let is_in_file = file.as_ref().is_some_and(|file| Arc::ptr_eq(file, &body.file));
        let batch = Batch {
            dictionaries: open.dictionaries.clone(),
            records,
            offset: message.offset,
            is_held: self.is_held(),
            keeps: self.is_held() || layout.is_compressed || (is_in_file && view.is_some()),
            remote: view
                .map(|view| Body { file: Arc::new(view.for_new_reader()), start: message.body.start }),
            reading: Reading::new(body, schema.fields.roots.len(), len as usize, layout.is_compressed),
            schema,
            layout,
        };
        Ok(Current {
            left_in: file.clone().filter(|_| is_in_file && view.is_none() && !batch.layout.is_compressed),
            batch: Arc::new(batch),
            bounds: first..open.size,
            next_row: next_row as usize,
            density: message.body.end as f64 / open.size as f64,
        })
    }

    fn block(&self, current: &mut Current) -> Block {
        let Current { batch, bounds, next_row, .. } = current;
        let (len, size) = (batch.len(), bounds.end - bounds.start);
        let mut count = (BLOCK_SIZE * len as u64 / size.max(1)).clamp(1, MOST_BLOCK_ROWS);
        let first_record = batch.records.start + *next_row as u64;
        if let Some(wanted @ 1..) = self.stop.and_then(|stop| stop.checked_sub(first_record)) {
            count = count.min(wanted);
        }
        let rows = *next_row..len.min(*next_row + count as usize);
        let step = size as f64 / len.max(1) as f64;
        let bound = |row: usize| match row {
            0 => bounds.start,
            _ if row == len => bounds.end,
            _ => (bounds.start + (step * row as f64) as u64) | 1,
        };
        *next_row = rows.end;
        Block {
            file: self.file.clone(),
            first_record,
            bounds: (rows.start..=rows.end).map(bound).collect(),
            bytes: current
                .left_in
                .as_deref()
                .cloned()
                .map_or(Bytes::Loaded(Buffer::default()), Bytes::InFile),
            density: current.density,
            layout: RecordLayout::Detailed(batch.block(rows)),
        }
    }

    /// A file with no rows still has fields to show.
    fn no_rows(&self, open: &Open) -> Block {
        let layout = Layout { roots: Vec::new(), is_compressed: false, size: 0 };
        let body = Body { file: Arc::new(Seekable::new(Arc::new(Buffer::default()), 0)), start: 0 };
        let batch = Arc::new(Batch {
            schema: open.contents.schema.clone(),
            dictionaries: Arc::default(),
            records: 0..0,
            offset: 0,
            is_held: false,
            keeps: false,
            remote: None,
            reading: Reading::new(body, 0, 0, false),
            layout,
        });
        self.block(&mut Current { batch, bounds: 0..0, next_row: 0, left_in: None, density: 1.0 })
    }

    fn frame(&self, open: &mut Open, reader: Reader) -> Framed {
        let mut current = match open.current.take().map_or_else(|| self.batch(open), |it| Ok(Some(it))) {
            Ok(Some(current)) => current,
            Ok(None) => {
                let block = (open.first_record == 0 && reader == Reader::Same).then(|| self.no_rows(open));
                return Framed { block, end: Some(Ok(())) };
            }
            Err(error) => {
                let error = self.file.locate(error, open.first_record, open.messages.offset);
                return Framed { block: None, end: Some(Err(error)) };
            }
        };
        let block = self.block(&mut current);
        open.current = Some(current).filter(|it| it.next_row < it.batch.len());
        Framed { block: Some(block), end: None }
    }
}

impl Framer for ArrowFramer {
    fn next(&mut self, reader: Reader) -> Framed {
        let mut open = match (self.input.take().map(|input| self.open(input)), self.open.take()) {
            (Some(Ok(open)), _) | (None, Some(open)) => open,
            (Some(Err(error)), _) => {
                return Framed { block: None, end: Some(Err(self.file.locate(error, 0, 0))) };
            }
            (None, None) => return Framed { block: None, end: Some(Ok(())) },
        };
        let framed = self.frame(&mut open, reader);
        self.open = Some(open);
        framed
    }

    fn skip_to(&mut self, record: u64) {
        self.start = Some(record);
    }

    fn follows_cut(&mut self, record: u64, bound: u64) {
        self.cut = (record > 0 && bound.is_multiple_of(2)).then_some((record, bound));
    }

    fn will_stop_at(&mut self, record: u64) {
        self.stop = Some(record);
    }

    fn is_slow(&self) -> bool {
        self.file.compression.is_some()
    }
}
