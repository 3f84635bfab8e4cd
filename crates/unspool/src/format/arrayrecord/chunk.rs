//! The records of one chunk.

use std::cell::RefCell;
use std::io::Read;

use super::layout::{Header, SIMPLE, TRANSPOSED};
use super::transposed;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::protobuf::{delimited, varint};

pub(super) const UNCOMPRESSED: u8 = 0;
pub(super) const ZSTD: u8 = b'z';
const BROTLI: u8 = b'b';
const SNAPPY: u8 = b's';
const LONGEST_VARINT: u64 = 10;

// A record is a frame or two, which take less time than a new context does.
thread_local!(static CONTEXT: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default());

/// Records one after another.
pub(super) struct DecodedRecords {
    pub bytes: Buffer,
    /// Where each starts, and the last one ends.
    pub bounds: Vec<u64>,
}

impl DecodedRecords {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Buffer::with_capacity(bytes), bounds: vec![0] }
    }

    /// `stored` starts with the header.
    pub fn of(header: &Header, stored: &[u8], limits: &Limits) -> Result<Self> {
        let mut decoded = Self::with_capacity(0);
        decoded.add(header, stored, limits).map(|()| decoded)
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        self.bounds.windows(2).map(|pair| &self.bytes[pair[0] as usize..pair[1] as usize])
    }

    /// Keeps the first `count` records.
    pub fn truncate(&mut self, count: usize) {
        self.bounds.truncate(count + 1);
        self.bytes.truncate(self.bounds[count] as usize);
    }

    /// Adds all records of a chunk, or none.
    #[inline]
    pub fn add(&mut self, header: &Header, stored: &[u8], limits: &Limits) -> Result<()> {
        check_size(header, limits)?;
        let (data, before) = (header.data(stored)?, self.len());
        let (&compression, data) = data.bytes().split_first().ok_or_else(malformed)?;
        if !matches!(compression, UNCOMPRESSED | ZSTD | BROTLI | SNAPPY) {
            return Err(Error::format(format!("the chunk has the unknown compression {compression:#04x}")));
        }
        self.bytes.try_reserve(header.decoded as usize)?;
        let outcome = match header.kind {
            SIMPLE => self.add_simple(header, compression, data),
            TRANSPOSED => transposed::decode(header, compression, data, self),
            kind => Err(Error::format(format!("the chunk is of the unknown type {kind:#04x}"))),
        };
        outcome.inspect_err(|_| self.truncate(before))
    }

    fn add_simple(&mut self, header: &Header, compression: u8, data: &[u8]) -> Result<()> {
        let (sizes, values) = delimited(data).ok_or_else(malformed)?;
        let mut end = self.bytes.len() as u64;
        unpack(compression, values, header.decoded, &mut self.bytes)?;
        if header.records == 1 {
            // The header has its size too, which spares a second frame.
            end += header.decoded;
            self.bounds.push(end);
        } else {
            let mut unpacked = Buffer::default();
            unpack(compression, sizes, LONGEST_VARINT * header.records, &mut unpacked)?;
            let mut sizes = &unpacked[..];
            for _ in 0..header.records {
                let (size, rest) = varint::read(sizes).ok_or_else(malformed)?;
                (end, sizes) = (end.saturating_add(size), rest);
                self.bounds.push(end);
            }
        }
        if end == self.bytes.len() as u64 { Ok(()) } else { Err(malformed()) }
    }
}

/// A group is bounded as a whole too, though by no less than the usual limit for a record.
pub(super) fn check_size(header: &Header, limits: &Limits) -> Result<()> {
    limits.check_record(header.decoded.div_ceil(header.records.max(1)))?;
    let whole = Limits { record_size: limits.record_size.max(Limits::default().record_size), ..*limits };
    whole.check_record(header.decoded.max(header.size))
}

/// For a chunk whose hash is right.
#[cold]
pub(super) fn malformed() -> Error {
    Error::corrupt("the chunk's records cannot be decoded").remedy("Write the file again")
}

/// Adds a part of a chunk to `out`, if it has at most `most` bytes.
pub(super) fn unpack(compression: u8, part: &[u8], most: u64, out: &mut Buffer) -> Result<()> {
    let sized =
        if compression == UNCOMPRESSED { Some((part.len() as u64, part)) } else { varint::read(part) };
    let (size, stream) = sized.filter(|&(size, _)| size <= most).ok_or_else(malformed)?;
    let room = out.try_reserve(size as usize)?.append::<u8>(size as usize);
    let written = match compression {
        ZSTD => CONTEXT.with_borrow_mut(|context| context.decompress_to_buffer(stream, room).ok()),
        SNAPPY => snap::raw::Decoder::new().decompress(stream, room).ok(),
        BROTLI => {
            let mut reader = brotli_decompressor::Decompressor::new(stream, stream.len().clamp(1, 32 << 10));
            reader.read_exact(room).and_then(|()| reader.read(&mut [0])).ok().map(|more| room.len() + more)
        }
        _ => {
            room.copy_from_slice(stream);
            Some(stream.len())
        }
    };
    if written == Some(size as usize) { Ok(()) } else { Err(malformed()) }
}
