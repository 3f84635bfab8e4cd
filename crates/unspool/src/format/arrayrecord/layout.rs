//! Where Riegeli's chunks lie. A block header interrupts them at every multiple of 64 KiB.
//!
//! Offsets count those headers, and sizes leave them out. Integers are little-endian.

use std::borrow::Cow;

use highway::{HighwayHash, HighwayHasher, Key};

use crate::error::{Error, Result};

pub(super) const BLOCK: u64 = 64 << 10;
const BLOCK_HEADER: u64 = 24;
const USABLE: u64 = BLOCK - BLOCK_HEADER;
pub(super) const HEADER: u64 = 40;
/// Where the first chunk after the signature starts.
pub(super) const START: u64 = BLOCK_HEADER + HEADER;
/// Of the bytes or the records of a chunk, so that sums do not overflow.
const MOST_SIZE: u64 = 1 << 48;

pub(super) const SIMPLE: u8 = b'r';
pub(super) const TRANSPOSED: u8 = b't';
pub(super) const PADDING: u8 = b'p';

pub(super) fn signature() -> &'static [u8; START as usize] {
    b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f\0\0\0\0\0\0\0\0\x40\0\0\0\0\0\0\0\x91\xba\xc2\x3c\x92\x87\xe1\xa9\
      \0\0\0\0\0\0\0\0\xe1\x9f\x13\xc0\xe9\xb1\xc3\x72\x73\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
}

#[inline]
fn hash(bytes: &[u8]) -> u64 {
    const NAME: [u64; 2] = [u64::from_le_bytes(*b"Riegeli/"), u64::from_le_bytes(*b"records\n")];
    HighwayHasher::new(Key([NAME[0], NAME[1], NAME[0], NAME[1]])).hash64(bytes)
}

/// The numbers of a header of either kind, which starts with the hash of the rest.
#[inline]
fn checked<const N: usize>(header: &[u8]) -> Option<[u64; N]> {
    let (sum, rest) = header.split_first_chunk()?;
    let words = rest.as_chunks().0.first_chunk::<N>()?;
    (hash(words.as_flattened()) == u64::from_le_bytes(*sum)).then(|| words.map(u64::from_le_bytes))
}

fn push_checked<const N: usize>(out: &mut Vec<u8>, words: [u64; N]) {
    let words = words.map(u64::to_le_bytes);
    out.extend(hash(words.as_flattened()).to_le_bytes());
    out.extend(words.as_flattened());
}

/// The offset after `size` bytes of the chunk at `start`.
#[inline]
pub(super) fn after(start: u64, size: u64) -> u64 {
    start + size + (size + (start + USABLE - 1) % BLOCK) / USABLE * BLOCK_HEADER
}

/// A chunk spans at least a byte for each record, and none starts within a block header.
#[inline]
pub(super) fn chunk_end(start: u64, size: u64, records: u64) -> u64 {
    let least = start + records;
    after(start, HEADER + size).max(least + (least.wrapping_neg() % BLOCK).saturating_sub(USABLE - 1))
}

/// The first `size` bytes of the chunk that `stored` starts with, which lies at `offset`.
#[inline]
fn content(stored: &[u8], offset: u64, size: u64) -> Result<Cow<'_, [u8]>> {
    let Some(stored) = stored.get(..(after(offset, size) - offset) as usize) else {
        return Err(Error::damaged("the chunk is longer than the room that it has"));
    };
    if stored.len() as u64 == size {
        return Ok(stored.into());
    }
    let (first, blocks) = stored.split_at((offset.wrapping_neg() % BLOCK) as usize);
    let mut joined = Vec::with_capacity(size as usize);
    joined.extend(first);
    for block in blocks.chunks(BLOCK as usize) {
        checked::<2>(block).ok_or_else(|| Error::damaged("the hash of a block header is wrong"))?;
        joined.extend(&block[BLOCK_HEADER as usize..]);
    }
    Ok(joined.into())
}

/// From a block header at `offset`: where the first chunk at or after it starts.
pub(super) fn next_chunk(block: &[u8], offset: u64) -> Option<u64> {
    let [back, on] = checked(block)?;
    offset.checked_add(if back == 0 { 0 } else { on })
}

/// What a chunk says of itself.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub offset: u64,
    pub size: u64,
    hash: u64,
    pub kind: u8,
    pub records: u64,
    /// The bytes of all its records.
    pub decoded: u64,
}

impl Header {
    /// `stored` starts at `offset`.
    #[inline]
    pub fn read(stored: &[u8], offset: u64) -> Result<Self> {
        let [size, hash, counted, decoded] = checked(&content(stored, offset, HEADER)?)
            .ok_or_else(|| Error::damaged("the hash of the chunk's header is wrong"))?;
        let (kind, records) = (counted as u8, counted >> 8);
        if size.max(records).max(decoded) > MOST_SIZE {
            return Err(Error::damaged("the chunk's header states an impossible size"));
        }
        Ok(Self { offset, size, hash, kind, records, decoded })
    }

    pub fn end(&self) -> u64 {
        chunk_end(self.offset, self.size, self.records)
    }

    /// `stored` starts with this header.
    #[inline]
    pub fn data<'a>(&self, stored: &'a [u8]) -> Result<Data<'a>> {
        let data = Data(content(stored, self.offset, HEADER + self.size)?);
        if hash(data.bytes()) != self.hash {
            return Err(Error::damaged("the hash of the chunk's data is wrong"));
        }
        Ok(data)
    }

    /// How far bounds are stretched in a file that has this chunk first, so that they tell the memory which
    /// decoded groups take. `None` if its records are not in groups.
    pub fn stretch(&self) -> Option<u64> {
        (self.records > 1).then(|| self.decoded.div_ceil(self.size.max(1)).clamp(1, 1024))
    }
}

/// A chunk with a sound hash.
pub(super) struct Data<'a>(Cow<'a, [u8]>);

impl Data<'_> {
    pub fn bytes(&self) -> &[u8] {
        &self.0[HEADER as usize..]
    }
}

/// Adds a chunk that has no place in a file yet.
pub(super) fn push_chunk(out: &mut Vec<u8>, kind: u8, records: u64, decoded: u64, data: &[u8]) {
    push_checked(out, [data.len() as u64, hash(data), records << 8 | u64::from(kind), decoded]);
    out.extend(data);
}

/// Adds such a chunk, of so many records, to a file at `start`, and gives its end.
pub(super) fn place_chunk(out: &mut Vec<u8>, start: u64, mut chunk: &[u8], records: u64) -> u64 {
    let (mut at, end) = (start, chunk_end(start, chunk.len() as u64 - HEADER, records));
    while at < end {
        if at % BLOCK == 0 {
            push_checked(out, [at - start, end - at]);
            at += BLOCK_HEADER;
        }
        let (room, before) = ((end - at).min(BLOCK - at % BLOCK) as usize, out.len());
        let (part, rest) = chunk.split_at(room.min(chunk.len()));
        out.extend(part);
        out.resize(before + room, 0);
        (chunk, at) = (rest, at + room as u64);
    }
    end
}

/// Pads a file that ends at `end` to a whole number of blocks, and gives its new end.
pub(super) fn place_padding(out: &mut Vec<u8>, end: u64) -> u64 {
    let size = match end.wrapping_neg() % BLOCK {
        0 => return end,
        left @ ..HEADER => left + USABLE,
        left => left,
    };
    let mut chunk = Vec::new();
    push_chunk(&mut chunk, PADDING, 0, 0, &vec![0; (size - HEADER) as usize]);
    place_chunk(out, end, &chunk, 0)
}
