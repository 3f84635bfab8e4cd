//! Finding records: the lines that are not blank, or the items of an array. Each has the white space before it.

use std::sync::Arc;

use memchr::{memchr, memchr_iter, memchr2};

use super::record::{FirstLine, trim_start};
use crate::buffer::Buffer;
use crate::error::{Error, ErrorKind, Result};
use crate::io::Input;
use crate::limits::Limits;
use crate::record::{BLOCK_SIZE, Block, Bytes, Framed, Framer, OpenFile, Reader, RecordLayout};

pub(super) struct JsonFramer {
    input: Input,
    file: Arc<OpenFile>,
    limits: Limits,
    is_array: bool,
    is_indented: bool,
    record: u64,
    /// Where the next record starts, and its line.
    offset: u64,
    line: u64,
    /// Whether the input stands at a line that is past the limit.
    is_at_long_line: bool,
}

/// How far the bytes of a block have been searched for the end of a record.
#[derive(Default)]
struct Search {
    start: usize,
    at: usize,
    /// The end of the last blank line, so that none is looked at twice.
    blank_end: usize,
    /// Within an item of an array.
    depth: usize,
    is_in_text: bool,
    has_closed: bool,
}

impl Search {
    fn line_end(&mut self, bytes: &[u8]) -> Option<usize> {
        while let Some(found) = memchr(b'\n', &bytes[self.at..]) {
            let line = &bytes[self.start.max(self.blank_end)..self.at + found];
            self.at += found + 1;
            if line.starts_with(b"{") || !trim_start(line).is_empty() {
                return Some(self.at);
            }
            self.blank_end = self.at;
        }
        self.at = bytes.len();
        None
    }

    /// After its comma, or before the bracket that closes the array. The parser checks what lies between.
    fn item_end(&mut self, bytes: &[u8]) -> Option<usize> {
        while let Some(&byte) = bytes.get(self.at).filter(|_| !self.has_closed) {
            self.at += 1;
            match byte {
                b'\\' if self.is_in_text => self.at += 1,
                b'"' => self.is_in_text = !self.is_in_text,
                _ if self.is_in_text => {
                    self.at = memchr2(b'"', b'\\', &bytes[self.at..]).map_or(bytes.len(), |it| self.at + it);
                }
                b'[' | b'{' => self.depth += 1,
                b',' if self.depth == 0 => return Some(self.at),
                b']' if self.depth == 0 => {
                    self.has_closed = true;
                    return Some(self.at - 1).filter(|&end| !bytes[self.start..end].trim_ascii().is_empty());
                }
                b']' | b'}' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        None
    }
}

fn is_indented(head: &[u8]) -> bool {
    let mut lines = head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    lines.next() == Some(b"{") && lines.next().is_some_and(|line| line.starts_with(b"\""))
}

impl JsonFramer {
    pub fn new(mut input: Input, file: Arc<OpenFile>, limits: Limits) -> Self {
        let (head, rest) = (input.head(), trim_start(input.head()));
        let (is_array, is_indented) = (rest.starts_with(b"["), is_indented(rest));
        let opening = if is_array { head.len() - rest.len() + 1 } else { 0 };
        let line = 1 + memchr_iter(b'\n', &head[..opening]).count() as u64;
        let offset = input.skip(opening as u64);
        Self { input, file, limits, is_array, is_indented, record: 0, offset, line, is_at_long_line: false }
    }

    /// Reads until a record is whole. Says whether the file has ended.
    fn read(&mut self, bytes: &mut Buffer, bounds: &mut Vec<u64>) -> Result<bool> {
        // Lines within it could pass for records, so this is nothing to skip.
        if self.is_indented {
            return Err(Error::format("this object is spread over several lines")
                .remedy("Save one whole object on each line, as `jq -c` does, or one array of objects")
                .mark_earlier_incomplete());
        }
        let mut search = Search::default();
        while bounds.len() == 1 {
            self.limits.check_record(bytes.len() as u64)?;
            let room = self.limits.record_size - bytes.len() as u64;
            let wanted = BLOCK_SIZE.max(room.min(bytes.len() as u64) as usize);
            let count = self.input.fill(bytes.spare(wanted));
            bytes.advance::<u8>(count);
            while let Some(end) = if self.is_array { search.item_end(bytes) } else { search.line_end(bytes) }
            {
                self.end_record(&mut search, end, bounds)?;
            }
            if search.has_closed {
                return self.check_rest(&bytes[search.at..]).map(|()| true);
            }
            if count < wanted {
                self.input.end()?;
                if self.is_array {
                    return Err(Error::damaged("the file ends before its array does"));
                }
                if !trim_start(&bytes[search.start..]).is_empty() {
                    self.end_record(&mut search, bytes.len(), bounds)?;
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn end_record(&mut self, search: &mut Search, end: usize, bounds: &mut Vec<u64>) -> Result<()> {
        self.limits.check_record((end - search.start) as u64)?;
        bounds.push(bounds[0] + end as u64);
        search.start = end;
        Ok(())
    }

    /// Only white space may follow the array.
    fn check_rest(&mut self, read: &[u8]) -> Result<()> {
        self.input.unread(read);
        let mut bytes = vec![0; BLOCK_SIZE];
        while let count @ 1.. = self.input.fill(&mut bytes) {
            if !bytes[..count].trim_ascii().is_empty() {
                // If each line is a list, its items are no records.
                return Err(Error::format("the array is followed by more")
                    .remedy("A file must be one array of objects, or have one object on each line")
                    .mark_earlier_incomplete());
            }
        }
        self.input.end()
    }
}

impl Framer for JsonFramer {
    fn next(&mut self, _: Reader) -> Framed {
        let (first_record, first_line) = (self.record, self.line);
        let (mut bytes, mut bounds) = (Buffer::default(), vec![self.offset]);
        let outcome = self.read(&mut bytes, &mut bounds);
        (self.record, self.offset) = (first_record + bounds.len() as u64 - 1, bounds[bounds.len() - 1]);
        let (used, rest) = bytes.split_at((self.offset - bounds[0]) as usize);
        self.line += memchr_iter(b'\n', used).count() as u64;
        self.is_at_long_line =
            !self.is_array && outcome.as_ref().is_err_and(|it| it.kind() == ErrorKind::Limit);
        if matches!(outcome, Ok(false)) || self.is_at_long_line {
            self.input.unread(rest);
        }
        let end = outcome.map(|ended| ended.then_some(())).map_err(|error| {
            let blank = memchr_iter(b'\n', &rest[..rest.len() - trim_start(rest).len()]).count() as u64;
            let error = error.within(format!("line {}", self.line + blank));
            self.file.locate(error.note_if_earlier_unchecked(), self.record, self.offset)
        });
        let used = used.len();
        bytes.truncate(used);
        let block = (bounds.len() > 1).then(|| Block {
            file: self.file.clone(),
            first_record,
            bounds,
            bytes: Bytes::Loaded(if used < bytes.capacity() / 4 { bytes.clone() } else { bytes }),
            density: self.input.density(),
            layout: RecordLayout::Detailed(Arc::new(FirstLine(first_line))),
        });
        Framed { block, end: end.transpose() }
    }

    fn is_slow(&self) -> bool {
        self.is_array || self.file.compression.is_some()
    }

    fn recover(&mut self) -> bool {
        if !std::mem::take(&mut self.is_at_long_line) {
            return false;
        }
        let (mut bytes, mut has_begun) = (vec![0; BLOCK_SIZE], false);
        while let count @ 1.. = self.input.fill(&mut bytes) {
            let blank = if has_begun { 0 } else { count - trim_start(&bytes[..count]).len() };
            has_begun |= blank < count;
            let end = memchr(b'\n', &bytes[blank..count]).map(|end| blank + end + 1);
            self.line += memchr_iter(b'\n', &bytes[..end.unwrap_or(count)]).count() as u64;
            if let Some(end) = end {
                self.input.unread(&bytes[end..count]);
                break;
            }
        }
        (self.record, self.offset) = (self.record + 1, self.input.position());
        true
    }
}
