//! What ArrayRecord adds to Riegeli: a footer with an entry for each chunk, and a last block that says where that is.
//!
//! Both are ordinary chunks, whose records are protobuf messages.

use super::ArrayRecord;
use super::chunk::{DecodedRecords, check_size};
use super::layout::{BLOCK, HEADER, Header, SIMPLE, START, after};
use super::records::push_bounds;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::io::Seekable;
use crate::limits::Limits;
use crate::protobuf::{Wire, next_field, sole, varint};
use crate::record::{AddRecords, OwnIndex, RandomAccess};

pub(super) const MAGIC: u64 = 0x7193_0e70_4fda_e05e;
/// The postscript has this many copies of its record.
pub(super) const COPIES: u64 = 3;
/// Enough for all of it, and for the header of any chunk.
const FIRST_READ: u64 = 512;
/// Records that the index is told of at a time.
const LISTED: usize = 4096;

pub(super) struct Entry {
    pub offset: u64,
    pub records: u64,
}

pub(super) struct Footer {
    /// Where the data ends.
    offset: u64,
    pub records: u64,
    /// Its metadata, and then the entries.
    decoded: DecodedRecords,
}

/// The first three fields of a message, where they are varints.
fn numbers(mut message: &[u8]) -> Option<[u64; 3]> {
    let mut numbers = [0; 3];
    while let Some(field) = next_field(&mut message, &Limits::default()).ok()? {
        if let (number @ 1..=3, Wire::Varint(value)) = field {
            numbers[number as usize - 1] = value;
        }
    }
    Some(numbers)
}

/// Writes what [`numbers`] reads.
pub(super) fn push_numbers(out: &mut Vec<u8>, numbers: &[u64]) {
    for (number, &value) in (1..).zip(numbers) {
        out.push(number << 3);
        varint::push(out, value);
    }
}

/// The header of the chunk at `offset`, and some bytes from there on.
pub(super) fn header_at(data: &Seekable, offset: u64) -> Result<(Header, Vec<u8>)> {
    let mut bytes = vec![0; data.size.saturating_sub(offset).min(FIRST_READ) as usize];
    data.read_at(&mut bytes, offset)?;
    Ok((Header::read(&bytes, offset)?, bytes))
}

/// [`Header::stretch`] of the first chunk with records.
pub(super) fn stretch(data: &Seekable) -> Result<Option<u64>> {
    let mut offset = START;
    // Only metadata and padding come before it.
    for _ in 0..4 {
        match header_at(data, offset) {
            Ok((header, _)) if header.records == 0 => offset = header.end(),
            Ok((header, _)) => return Ok(header.stretch()),
            Err(error) if is_damage(&error) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

pub(super) fn is_damage(error: &Error) -> bool {
    use crate::error::ErrorKind::{Corrupt, Format, Limit};
    matches!(error.kind(), Corrupt | Format | Limit)
}

fn postscript(decoded: &DecodedRecords) -> Option<u64> {
    let [offset, magic, _] = numbers(decoded.records().next()?)?;
    (magic == MAGIC).then_some(offset)
}

/// The number of records, if these are a footer's.
fn metadata(decoded: &DecodedRecords) -> Option<u64> {
    let [version, chunks, records] = numbers(sole(decoded.records().next()?, 0x0a)?)?;
    (version == 1 && chunks == decoded.len() as u64 - 1).then_some(records)
}

/// For a file whose end is lost: whether a chunk that looks like data is its footer or its postscript.
pub(super) fn is_ending(header: &Header, stored: &[u8]) -> bool {
    let is_ending = |decoded: DecodedRecords| {
        (metadata(&decoded).is_some() && decoded.records().skip(1).all(|it| numbers(it).is_some()))
            || (header.records == COPIES && postscript(&decoded).is_some())
    };
    header.kind == SIMPLE && DecodedRecords::of(header, stored, &Limits::default()).is_ok_and(is_ending)
}

pub(super) fn absent(size: u64) -> Error {
    Error::corrupt(format!("the file is truncated or its last block is damaged: it ends at byte {size} with no footer"))
        .remedy("Copy, download or write it again. A plain Riegeli file has no footer, and reads with on_error=\"skip\" (--on-error skip)")
}

/// Where the footer starts, unless the file has no sound postscript.
pub(super) fn locate(data: &Seekable) -> Result<Option<u64>> {
    if !data.size.is_multiple_of(BLOCK) || data.size < 2 * BLOCK {
        return Ok(None);
    }
    let (offset, small) = (data.size - BLOCK, Limits { record_size: FIRST_READ, ..Limits::default() });
    let read = header_at(data, offset).and_then(|(header, bytes)| match header.records {
        COPIES => Ok(postscript(&DecodedRecords::of(&header, &bytes, &small)?)),
        _ => Ok(None),
    });
    match read {
        Err(error) if is_damage(&error) => Ok(None),
        read => Ok(read?.filter(|footer| (START..offset - HEADER).contains(footer))),
    }
}

pub(super) fn misplaced() -> Error {
    Error::corrupt("the footer does not describe this file")
        .remedy("If files were joined end to end, open them as shards. Otherwise write it again")
}

impl Footer {
    pub fn read(data: &Seekable, offset: u64) -> Result<Self> {
        let read = || {
            let (header, _) = header_at(data, offset)?;
            // Padding is a chunk too, so it may take one more block.
            if after(header.end(), HEADER).next_multiple_of(BLOCK) != data.size - BLOCK
                && header.end() != data.size - BLOCK
            {
                return Err(misplaced());
            }
            check_size(&header, &Limits::default()).map_err(Error::at_fixed_limit)?;
            let (mut stored, size) = (Buffer::default(), (header.end() - offset) as usize);
            data.read_at(stored.try_reserve(size)?.append(size), offset)?;
            let decoded = DecodedRecords::of(&header, &stored, &Limits::default())?;
            Ok(Self { offset, records: metadata(&decoded).ok_or_else(misplaced)?, decoded })
        };
        read().map_err(|error: Error| match is_damage(&error) {
            true => error.within(format!("in the footer at byte {offset}")),
            false => error,
        })
    }

    /// Each with the offset of the next.
    pub fn entries(&self) -> impl Iterator<Item = Result<(Entry, u64)>> {
        let entry = |record| numbers(record).map(|[offset, _, records]| Entry { offset, records });
        let mut entries = self.decoded.records().skip(1).map(entry).peekable();
        std::iter::from_fn(move || {
            let own = entries.next()?;
            let end = entries.peek().map_or(Some(self.offset), |next| Some(next.as_ref()?.offset));
            let fits = |(own, end): &(Entry, u64)| {
                (START..*end).contains(&own.offset) && *end <= self.offset && own.records <= end - own.offset
            };
            Some(own.zip(end).filter(fits).ok_or_else(misplaced))
        })
    }
}

impl OwnIndex for ArrayRecord {
    fn list(&self, file: &Seekable, add: AddRecords<'_>) -> Result<()> {
        let footer = Footer::read(file, locate(file)?.ok_or_else(|| absent(file.size))?)?;
        let is_grouped = footer.records != footer.decoded.len() as u64 - 1;
        let stretch = if is_grouped { stretch(file)?.unwrap_or(1) } else { 1 };
        let (mut bounds, mut records) = (Vec::new(), 0);
        for entry in footer.entries() {
            let (entry, end) = entry?;
            records += entry.records;
            if is_grouped {
                bounds.clear();
                push_bounds(&mut bounds, entry.offset..end, entry.records, stretch);
                add(&bounds, RandomAccess::Framed { starts_unit: true, splits: false })?;
            } else if entry.records == 1 {
                push_bounds(&mut bounds, entry.offset..end, 1, 1);
                if bounds.len() > LISTED || end == footer.offset {
                    add(&bounds, RandomAccess::Bytes)?;
                    bounds.clear();
                }
            } else {
                return Err(misplaced());
            }
        }
        if records == footer.records { Ok(()) } else { Err(misplaced()) }
    }
}
