//! The framing: `length: u64, crc(length): u32, payload, crc(payload): u32`, little-endian.

use std::sync::Arc;

use super::checksum::masked_crc;
use super::{TfRecord, resync};
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::io::{Input, Seekable};
use crate::limits::Limits;
use crate::payload::FrameReader;
use crate::record::{
    BLOCK_SIZE, Block, Bytes, Framed, Framer, GROUP_SIZE, Group, OpenFile, Reader, RecordLayout, Run,
};

pub(super) const HEADER: usize = 12;
pub(super) const FRAMING: u64 = 16;
/// From this mean record size on, a system call for each header is cheaper than reading through.
const HOP_FROM: u64 = 16 << 10;
const HOP_BLOCK_SIZE: u64 = 2 << 20;
/// A block that is left in its file keeps it open, so small files are always read through.
const HOP_FILE_SIZE: u64 = 8 << 20;
/// Where records that could be hopped over are read through. Fewer blocks gain more than the cache would.
const LARGE_RECORDS_BLOCK_SIZE: usize = 1 << 20;
const READ_AHEAD: u64 = 8 << 20;
const LONG_CARRY: usize = 4 << 10;
/// What a record's length alone may allocate. Beyond it, the buffer grows as bytes arrive.
const TRUSTED: usize = 4 << 20;

#[inline]
pub(super) fn payload_size(header: &[u8; HEADER]) -> Option<u64> {
    let (length, crc) = header.split_first_chunk()?;
    (masked_crc(length) == crc).then(|| u64::from_le_bytes(*length))
}

impl FrameReader for TfRecord {
    #[inline]
    fn each_group(
        runs: &[Run],
        most: usize,
        _: &Limits,
        scratch: &mut Buffer,
        visit: impl FnMut(Group<'_>) -> Partial<usize>,
    ) -> Partial<usize> {
        Run::each_group(runs, most, scratch, visit)
    }

    #[inline]
    fn payload(frame: &[u8]) -> Result<&[u8]> {
        let payload = Self::unchecked_payload(frame);
        if frame.len() >= FRAMING as usize && frame.ends_with(&masked_crc(payload)) {
            Ok(payload)
        } else {
            Err(wrong_checksum(frame))
        }
    }

    #[inline]
    fn unchecked_payload(frame: &[u8]) -> &[u8] {
        // A wrong index can give any bytes as a frame.
        frame.get(HEADER..frame.len().wrapping_sub(4)).unwrap_or_default()
    }
}

pub(super) struct TfRecordFramer {
    input: Input,
    file: Arc<OpenFile>,
    limits: Limits,
    record: u64,
    offset: u64,
    /// The start of the record at `offset`, read with the block before.
    carry: Vec<u8>,
    hopping: bool,
    read_ahead_to: u64,
}

impl TfRecordFramer {
    pub fn new(input: Input, file: Arc<OpenFile>, limits: Limits) -> Self {
        Self {
            input,
            file,
            limits,
            record: 0,
            offset: 0,
            carry: Vec::new(),
            hopping: false,
            read_ahead_to: 0,
        }
    }

    /// The size of the frame that starts at `offset` with this header.
    #[inline]
    fn frame_size(&self, header: &[u8; HEADER], offset: u64) -> Result<u64> {
        let Some(length) = payload_size(header) else {
            let what = if *header == [0; HEADER] { "zeros stand where a record should start: " } else { "" };
            return Err(Error::damaged(format!("{what}the checksum of the length is wrong")));
        };
        let size = length.saturating_add(FRAMING);
        if let Some(file) = self.input.seekable()
            && size > file.size - offset
        {
            return Err(cut(file.size - offset, Some(length)));
        }
        self.limits.check_record(length)?;
        Ok(size)
    }

    /// Reads a block's worth, or one larger record, and finds the frames in it.
    fn read_through(&mut self, bounds: &mut Vec<u64>, reader: Reader) -> (Bytes, Option<Result<()>>) {
        let left = self.input.seekable().map_or(u64::MAX, |file| file.size - self.offset);
        // With the next header, so that the next buffer too can be of the right size at once.
        let with_next_header = |size: u64| (size as usize).saturating_add(HEADER);
        let first = self.carry.first_chunk().and_then(|header| self.frame_size(header, self.offset).ok());
        let block = if self.hopping { LARGE_RECORDS_BLOCK_SIZE } else { BLOCK_SIZE };
        let mut goal =
            with_next_header(first.unwrap_or(0)).max(left.saturating_add(1).min(block as u64) as usize);

        let mut bytes = Buffer::with_capacity(if goal == block {
            block * GROUP_SIZE / BLOCK_SIZE
        } else {
            goal.min(TRUSTED)
        });
        bytes.extend(&self.carry);
        let mut at = 0;
        let end = loop {
            let step = goal.min(TRUSTED.max(4 * bytes.len()));
            bytes.grow_to(step);
            let wanted = step - bytes.len();
            let count = self.input.fill(bytes.spare(wanted));
            bytes.advance::<u8>(count);
            let unfinished = match self.walk(&bytes, &mut at, bounds) {
                Ok(unfinished) => unfinished,
                Err(error) => break Some(Err(error)),
            };
            if count < wanted {
                let (rest, length) = ((bytes.len() - at) as u64, unfinished.map(|size| size - FRAMING));
                break Some(self.input.end().and(if rest == 0 { Ok(()) } else { Err(cut(rest, length)) }));
            }
            match unfinished {
                Some(size) if at == 0 && (reader == Reader::Same || !self.can_hop()) => {
                    goal = with_next_header(size)
                }
                // One more read is cheaper than carrying a long start over to the next block.
                Some(size)
                    if bytes.len() - at > LONG_CARRY && with_next_header(size) <= bytes.capacity() - at =>
                {
                    goal = at + with_next_header(size);
                }
                _ => break None,
            }
        };
        self.carry.clear();
        self.carry.extend(&bytes[at..]);
        bytes.truncate(at);
        // The end of a compressed file would otherwise hold a whole block's memory.
        (Bytes::Loaded(if at < bytes.capacity() / 4 { bytes.clone() } else { bytes }), end)
    }

    /// Steps over whole frames, and gives the size of an unfinished one if its header is there.
    fn walk(&self, bytes: &[u8], at: &mut usize, bounds: &mut Vec<u64>) -> Result<Option<u64>> {
        while let Some(header) = bytes[*at..].first_chunk() {
            let size = self.frame_size(header, self.offset + *at as u64)?;
            if size > (bytes.len() - *at) as u64 {
                return Ok(Some(size));
            }
            *at += size as usize;
            bounds.push(self.offset + *at as u64);
        }
        Ok(None)
    }

    fn can_hop(&self) -> bool {
        self.input.seekable().is_some_and(|file| file.size >= HOP_FILE_SIZE && file.remote().is_none())
    }

    /// Reads headers only. Says whether the file has ended.
    fn hop(&mut self, file: &Seekable, bounds: &mut Vec<u64>) -> Result<bool> {
        if self.read_ahead_to < self.offset + READ_AHEAD {
            let from = self.read_ahead_to.max(self.offset);
            file.will_need(from, READ_AHEAD);
            self.read_ahead_to = from + READ_AHEAD;
        }
        let mut at = self.offset;
        while at < file.size
            && at - self.offset < HOP_BLOCK_SIZE
            && bounds.len() as u64 <= HOP_BLOCK_SIZE / HOP_FROM
        {
            if file.size - at < HEADER as u64 {
                return Err(cut(file.size - at, None));
            }
            let mut header = [0; HEADER];
            file.read_at(&mut header, at)?;
            at += self.frame_size(&header, at)?;
            bounds.push(at);
        }
        Ok(at == file.size)
    }
}

impl Framer for TfRecordFramer {
    fn next(&mut self, reader: Reader) -> Framed {
        let mut bounds = vec![self.offset];
        let (bytes, end) =
            match self.input.seekable().filter(|_| self.hopping && reader == Reader::Other).cloned() {
                Some(file) => {
                    let end = self.hop(&file, &mut bounds).map(|ended| ended.then_some(())).transpose();
                    self.carry.clear();
                    self.input.seek(bounds[bounds.len() - 1]);
                    (Bytes::InFile(file), end)
                }
                None => self.read_through(&mut bounds, reader),
            };
        let (first_record, count) = (self.record, bounds.len() as u64 - 1);
        (self.record, self.offset) = (first_record + count, bounds[count as usize]);
        self.hopping = self.can_hop() && self.offset - bounds[0] >= count * HOP_FROM;
        let block = Block {
            file: self.file.clone(),
            first_record,
            bounds,
            bytes,
            density: self.input.density(),
            layout: RecordLayout::Plain,
        };
        let end = end.map(|end| end.map_err(|error| self.file.locate(error, self.record, self.offset)));
        Framed { block: (count > 0).then_some(block), end }
    }

    fn recover(&mut self) -> bool {
        self.input.unread(&std::mem::take(&mut self.carry));
        let Some(skipped) = resync::step_over(&mut self.input) else { return false };
        (self.record, self.offset, self.hopping) = (self.record + 1, self.offset + skipped, false);
        true
    }

    fn is_slow(&self) -> bool {
        self.file.compression.is_some()
    }
}

/// The framer has checked the header of each frame that it found, so a wrong one was reached through an index.
#[cold]
fn wrong_checksum(frame: &[u8]) -> Error {
    if frame.first_chunk().and_then(payload_size) == Some((frame.len() as u64).wrapping_sub(FRAMING)) {
        return Error::damaged("the checksum of the payload is wrong");
    }
    Error::corrupt("no record with a right checksum lies where the index says").remedy(
        "If the file has an .idx, .tfindex or .index file, make that again. Otherwise copy or download the file again",
    )
}

#[cold]
fn cut(present: u64, length: Option<u64>) -> Error {
    Error::damaged(match length {
        Some(length) => {
            format!("the file is truncated: it ends {present} bytes into a record of length {length}")
        }
        None => format!("the file is truncated: it ends {present} bytes into the header of a record"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checksums_match_tensorflow() {
        let frame = b"\x03\0\0\0\0\0\0\0\xb0\x99\x49\x0eabc\x6e\x57\xf1\x21";
        assert_eq!(payload_size(frame.first_chunk().unwrap()), Some(3));
        assert_eq!(TfRecord::payload(frame).unwrap(), b"abc");
    }
}
