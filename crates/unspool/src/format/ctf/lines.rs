//! Lines grouped into sequences.

use std::sync::Arc;

use memchr::memchr;

use super::line::Line;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::format::block::{BLOCK_SIZE, Bytes};
use crate::format::{Block, Framed, Framer, Layout, Opened, Reader};
use crate::limits::Limits;
use crate::source::Input;

pub(super) struct Lines {
    input: Input,
    file: Arc<Opened>,
    limits: Limits,
    record: u64,
    /// Where the next sequence starts, and its line.
    offset: u64,
    line: u64,
    /// The first line with samples decides. Without ids, each line is a sequence.
    has_ids: Option<bool>,
}

impl Lines {
    pub fn new(input: Input, file: Arc<Opened>, limits: Limits) -> Self {
        Self { input, file, limits, record: 0, offset: 0, line: 1, has_ids: None }
    }

    /// Reads until a sequence is whole, which only the start of the next shows. Says whether the file has ended.
    fn read(&mut self, bytes: &mut Buffer, bounds: &mut Vec<u64>, lines: &mut Vec<u64>) -> Result<bool> {
        let (mut at, mut number) = (0, self.line);
        // The id of the open sequence, once a line has opened one.
        let mut open: Option<Option<u64>> = None;
        while lines.is_empty() {
            self.limits.check_record(bytes.len() as u64)?;
            let wanted = BLOCK_SIZE.max(bytes.len());
            let count = self.input.fill(bytes.spare(wanted));
            bytes.advance::<u8>(count);
            let has_ended = count < wanted && self.input.end().is_ok();
            let length = |rest: &[u8]| {
                memchr(b'\n', rest)
                    .map(|end| end + 1)
                    .or((has_ended && !rest.is_empty()).then_some(rest.len()))
            };
            while let Some(length) = length(&bytes[at..]) {
                let line = Line::new(&bytes[at..at + length]);
                if !line.is_blank() {
                    // A malformed id stays with the open sequence, whose parser reports it.
                    let id = line.id();
                    let has_ids = *self.has_ids.get_or_insert(!matches!(id, Ok(None)));
                    let id = id.ok().flatten();
                    if open.is_none_or(|open| !has_ids || (id.is_some() && id != open))
                        && open.replace(id).is_some()
                    {
                        self.end_sequence(at, number, bounds, lines)?;
                    }
                }
                (at, number) = (at + length, number + 1);
            }
            if count < wanted {
                self.input.end()?;
                return open.map_or(Ok(()), |_| self.end_sequence(at, number, bounds, lines)).map(|()| true);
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

impl Framer for Lines {
    fn next(&mut self, _: Reader) -> Framed {
        let (first_record, mut bytes, mut bounds, mut lines) =
            (self.record, Buffer::default(), vec![self.offset], Vec::new());
        let outcome = self.read(&mut bytes, &mut bounds, &mut lines);
        let used = (self.offset - bounds[0]) as usize;
        self.input.unread(&bytes[used..]);
        bytes.truncate(used);
        let block = (!lines.is_empty()).then(|| Block {
            file: self.file.clone(),
            first_record,
            bounds,
            bytes: Bytes::Loaded(if used < bytes.capacity() / 4 { bytes.clone() } else { bytes }),
            density: self.input.density(),
            layout: Layout::Lines(lines),
        });
        let end = outcome
            .map(|ended| ended.then_some(()))
            .map_err(|fault| self.file.locate(fault, self.record, self.offset));
        Framed { block, end: end.transpose() }
    }

    fn is_slow(&self) -> bool {
        self.file.compression.is_some()
    }
}
