//! Lines grouped into sequences.

use std::sync::Arc;

use memchr::memchr;

use super::line::{FirstLines, Line, has_binary};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::io::Input;
use crate::limits::Limits;
use crate::record::{BLOCK_SIZE, Block, Bytes, Framed, Framer, OpenFile, Reader, RecordLayout};

pub(super) struct CtfFramer {
    input: Input,
    file: Arc<OpenFile>,
    limits: Limits,
    record: u64,
    /// Where the next sequence starts, and its line.
    offset: u64,
    line: u64,
    /// With which the lines from `offset` on are read again.
    grouping: Grouping,
}

/// Which lines belong together.
#[derive(Clone, Copy, Default)]
struct Grouping {
    /// The first line with samples decides. Without ids, each line is a sequence.
    has_ids: Option<bool>,
    is_open: bool,
    /// Of the open sequence. After a malformed id it is unknown.
    id: Option<u64>,
    /// From a line with only a comment, for the lines without an id that follow it.
    announced: Option<u64>,
}

impl Grouping {
    /// Whether this line ends a sequence by starting the next.
    fn starts_another(&mut self, line: Line<'_>) -> bool {
        let id = line.id();
        if line.is_blank() {
            self.announced = id.ok().flatten().or(self.announced);
            return false;
        }
        let was_open = std::mem::replace(&mut self.is_open, true);
        // A malformed line stays with the open sequence, whose parser reports it.
        if line.fields.is_empty() {
            // It may be what is left of the next one's first line.
            self.id = None;
            return was_open && self.has_ids == Some(false);
        }
        let is_new = match (id, self.announced.take()) {
            // It may as well be the next one's first line, which must not be delivered without it.
            (Err(_), _) => {
                self.id = None;
                !*self.has_ids.get_or_insert(true)
            }
            (Ok(own), announced) => {
                let id = own.or(announced);
                let is_first = self.has_ids.is_none();
                let has_ids = *self.has_ids.get_or_insert(id.is_some());
                let is_other = id.and_then(|id| Some(self.id.replace(id)? != id));
                is_first || !has_ids || is_other == Some(true)
            }
        };
        was_open && is_new
    }
}

impl CtfFramer {
    pub fn new(input: Input, file: Arc<OpenFile>, limits: Limits) -> Self {
        Self { input, file, limits, record: 0, offset: 0, line: 1, grouping: Grouping::default() }
    }

    /// Reads until a sequence is whole, which only the start of the next shows. Says whether the file has ended.
    fn read(&mut self, bytes: &mut Buffer, bounds: &mut Vec<u64>, lines: &mut Vec<u64>) -> Result<bool> {
        let (mut at, mut number, mut grouping) = (0, self.line, self.grouping);
        while lines.is_empty() {
            self.limits.check_record(bytes.len() as u64)?;
            let room = self.limits.record_size - bytes.len() as u64;
            let wanted = BLOCK_SIZE.max(room.min(bytes.len() as u64) as usize);
            let count = self.input.fill(bytes.spare(wanted));
            bytes.advance::<u8>(count);
            let has_ended = count < wanted && self.input.end().is_ok();
            let length = |rest: &[u8]| {
                memchr(b'\n', rest)
                    .map(|end| end + 1)
                    .or((has_ended && !rest.is_empty()).then_some(rest.len()))
            };
            let is_binary = has_binary(&bytes[at..]);
            while let Some(length) = length(&bytes[at..]) {
                let line = Line::new(&bytes[at..at + length]);
                if grouping.starts_another(line) {
                    self.end_sequence(at, number, bounds, lines)?;
                    self.grouping = Grouping { is_open: false, ..grouping };
                }
                if is_binary && line.is_overwritten() {
                    // The next sequence may have started within it.
                    grouping.id = None;
                }
                (at, number) = (at + length, number + 1);
            }
            if count < wanted {
                self.input.end()?;
                if grouping.is_open {
                    self.end_sequence(at, number, bounds, lines)?;
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn end_sequence(
        &mut self,
        at: usize,
        next_line: u64,
        bounds: &mut Vec<u64>,
        lines: &mut Vec<u64>,
    ) -> Result<()> {
        let end = bounds[0] + at as u64;
        self.limits.check_record(end - self.offset)?;
        bounds.push(end);
        lines.push(self.line);
        (self.record, self.offset, self.line) = (self.record + 1, end, next_line);
        Ok(())
    }
}

impl Framer for CtfFramer {
    fn next(&mut self, _: Reader) -> Framed {
        let (first_record, mut bytes, mut bounds, mut lines) =
            (self.record, Buffer::default(), vec![self.offset], Vec::new());
        let outcome = self.read(&mut bytes, &mut bounds, &mut lines);
        let used = (self.offset - bounds[0]) as usize;
        if outcome.is_ok() {
            self.input.unread(&bytes[used..]);
        }
        bytes.truncate(used);
        let block = (!lines.is_empty()).then(|| Block {
            file: self.file.clone(),
            first_record,
            bounds,
            bytes: Bytes::Loaded(if used < bytes.capacity() / 4 { bytes.clone() } else { bytes }),
            density: self.input.density(),
            layout: RecordLayout::Detailed(Arc::new(FirstLines(lines))),
        });
        let end = outcome
            .map(|ended| ended.then_some(()))
            .map_err(|error| self.file.locate(error.note_if_earlier_unchecked(), self.record, self.offset));
        Framed { block, end: end.transpose() }
    }

    fn is_slow(&self) -> bool {
        self.file.compression.is_some()
    }
}
