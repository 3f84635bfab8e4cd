//! Row groups as blocks of records.

use std::sync::Arc;

use super::footer::Footer;
use super::footer_cache::FooterCache;
use super::groups::{Access, RowGroup};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::io::{Input, Seekable};
use crate::limits::Limits;
use crate::record::{Block, Bytes, Framed, Framer, OpenFile, Reader, RecordLayout};

const BLOCK_SIZE: u64 = 2 << 20;
/// Most writers end a page of numbers after these, so such a block shares no page with the next.
const PAGE_ROWS: u64 = 20_000;
/// Null arrays make no block smaller than this, since their column may not be read at all.
const LEAST_NULL_ROWS: u64 = 64;

pub(super) struct ParquetFramer {
    input: Option<Input>,
    footers: Arc<FooterCache>,
    opened: Result<(Arc<Footer>, Seekable)>,
    file: Arc<OpenFile>,
    limits: Limits,
    /// The row group that is being handed out.
    current: Option<Arc<RowGroup>>,
    next_record: u64,
    /// If the records are read by position: the first that is unlikely to be.
    stop: Option<u64>,
    /// How rows are taken if there is no `stop`.
    scan: Access,
    /// Of all records so far, decoded.
    size: u64,
}

impl ParquetFramer {
    pub fn new(input: Input, file: Arc<OpenFile>, limits: Limits, footers: Arc<FooterCache>) -> Self {
        let (input, opened) = (Some(input), Err(Error::damaged("the footer cannot be read")));
        let scan = Access::InOrder;
        Self {
            input,
            footers,
            opened,
            file,
            limits,
            current: None,
            next_record: 0,
            stop: None,
            scan,
            size: 0,
        }
    }

    /// The row group that has the next record. In a file with no rows, it is an empty one.
    fn group(&mut self) -> Result<Arc<RowGroup>> {
        if let Some(input) = self.input.take() {
            self.opened = input.into_seekable().and_then(|file| {
                Ok((
                    self.footers.of(&self.file.path, &file, &self.limits, self.stop.is_some())?,
                    file.for_new_reader(),
                ))
            });
        }
        let (footer, file) = self.opened.as_ref().map_err(Error::clone)?;
        self.next_record = self.next_record.min(footer.records());
        let current = self.current.take().and_then(|current| {
            let is_left = self.next_record < current.first_record + current.len as u64;
            if is_left { Some(current) } else { current.following().cloned() }
        });
        let new = || {
            let access = match self.stop {
                None => self.scan,
                Some(u64::MAX) => Access::Picked,
                Some(_) => Access::Held,
            };
            let records = self.next_record..self.stop.unwrap_or(u64::MAX);
            let mut group = RowGroup::new(footer.clone(), file.clone(), self.limits, access, records);
            if let Some(view) = file.remote().filter(|_| access == Access::Held && is_split(&group)) {
                group.file = view.spilling();
            }
            Arc::new(group)
        };
        Ok(self.current.insert(current.unwrap_or_else(new)).clone())
    }
}

/// Whether other blocks have the rest of its rows. A filter that only trims its ends leaves nothing to read again.
fn is_split(group: &RowGroup) -> bool {
    group.rows.len() < group.len - group.len / 64
}

impl Framer for ParquetFramer {
    fn next(&mut self, reader: Reader) -> Framed {
        let group = match self.group() {
            Ok(group) => group,
            Err(error) => return Framed { block: None, end: Some(Err(error.in_file(&self.file.path))) },
        };
        let (left, row_size) = (group.first_record + group.len as u64 - self.next_record, group.row_size);
        let with_nulls = (BLOCK_SIZE / group.footer.least_size.max(1)).max(LEAST_NULL_ROWS);
        let fitting = (BLOCK_SIZE / row_size).clamp(1, with_nulls);
        let count = left.min(if 2 * fitting >= PAGE_ROWS { PAGE_ROWS } else { fitting });
        let is_last = self.next_record + count == group.footer.records();
        // A row is not one range of the file, so the bounds only add up sizes.
        let block = Block {
            file: self.file.clone(),
            first_record: self.next_record,
            bounds: (0..=count).map(|row| self.size + row * row_size).collect(),
            bytes: Bytes::Loaded(Buffer::default()),
            density: group.density,
            layout: RecordLayout::Detailed(group),
        };
        (self.next_record, self.size) = (self.next_record + count, self.size + count * row_size);
        // A file with no rows still has fields to show, to a reader that needs no piece cut from it.
        Framed {
            block: (count > 0 || reader == Reader::Same).then_some(block),
            end: is_last.then_some(Ok(())),
        }
    }

    fn skip_to(&mut self, record: u64) {
        self.next_record = record;
    }

    fn will_stop_at(&mut self, record: u64) {
        self.stop = Some(record);
    }

    fn will_skip_damage(&mut self) {
        self.scan = Access::PastDamage;
    }

    fn is_slow(&self) -> bool {
        false
    }
}
