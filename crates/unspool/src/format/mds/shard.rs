//! A shard: a u32 count, a u32 offset for each record and for the end, its columns as JSON, and the records.

use std::ops::Range;
use std::sync::Arc;

use super::columns::Columns;
use super::hashes;
use crate::error::{Error, Partial, Result};
use crate::io::{Compression, Input, Pinned, Reading, Source};
use crate::limits::{Limits, check_size};
use crate::record::{BLOCK_SIZE, FileDigest, Framer, OpenFile, RecordTable, TableFramer, valid_bounds};

const MOST_JSON: u64 = 16 << 20;
const JSON_START: &[u8] = b"{\"column_encodings\":";

fn word(bytes: &[u8], nth: usize) -> Option<u64> {
    bytes.as_chunks().0.get(nth).map(|&word| u32::from_le_bytes(word).into())
}

/// Where the JSON lies, by the first two words.
fn json_range(head: &[u8]) -> Result<Range<u64>> {
    let cut = || Error::damaged(format!("the file is truncated: it has {} bytes", head.len()));
    let (count, end) = word(head, 0).zip(word(head, 1)).ok_or_else(cut)?;
    let size = end.checked_sub(8 + 4 * count).filter(|&size| size >= JSON_START.len() as u64);
    let size = size.ok_or_else(|| Error::damaged("its first bytes are not those of an MDS shard"))?;
    check_size(size, MOST_JSON, "bytes that describe the columns").map(|()| end - size..end)
}

/// There is no magic number, and the JSON may lie far behind the offsets.
pub(super) fn recognise(head: &[u8]) -> bool {
    json_range(head).is_ok_and(|json| {
        match head.get(json.start as usize..json.start as usize + JSON_START.len()) {
            Some(start) => start == JSON_START,
            None => {
                let offsets = head.as_chunks().0.iter().take(json.start as usize / 4).skip(1);
                let offsets: Vec<u32> = offsets.map(|&word| u32::from_le_bytes(word)).collect();
                offsets.len() > 100
                    && json.end - json.start < 1 << 20
                    && offsets.is_sorted_by(|one, next| one < next)
            }
        }
    })
}

/// What a shard's entry in `index.json` says.
struct Entry<'a>(&'a serde_json::Value);

impl<'a> Entry<'a> {
    fn of(source: &'a Source) -> Self {
        Self(source.entry.as_deref().unwrap_or(&serde_json::Value::Null))
    }

    fn samples(&self) -> Option<u64> {
        self.0["samples"].as_u64()
    }

    fn bytes(&self) -> Option<u64> {
        self.0["bytes"].as_u64()
    }

    fn digest(&self) -> Option<Box<dyn FileDigest>> {
        hashes::digest(&self.0["hashes"])
    }

    fn check(&self, samples: u64, bytes: Option<u64>) -> Result<()> {
        let pairs = [(Some(samples), self.samples(), "records"), (bytes, self.bytes(), "bytes")];
        pairs.into_iter().try_for_each(|(found, listed, what)| match found.zip(listed) {
            Some((found, listed)) if found != listed => {
                Err(Error::damaged(format!("it states {found} {what}, but index.json lists {listed}")))
            }
            _ => Ok(()),
        })
    }
}

/// The next `size` bytes of a header. Only what arrives is allocated.
fn read(input: &mut Input, size: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let (start, left @ 1..) = (bytes.len(), size - bytes.len() as u64) {
        bytes.resize(start + left.min(start.max(BLOCK_SIZE) as u64) as usize, 0);
        if start + input.fill(&mut bytes[start..]) < bytes.len() {
            return input.end().and(Err(Error::damaged("the file is truncated: it ends within its header")));
        }
    }
    Ok(bytes)
}

/// The columns of a shard, which are read here if it was reached by its index and not by the framer.
pub(super) fn columns(file: &OpenFile) -> Result<&Columns> {
    file.header(|source| {
        let mut input =
            file.compression.into_iter().try_fold(source.open(Reading::Sample)?, Input::decompressed)?;
        input.end()?;
        let json = json_range(input.head())?;
        let Some(data) = input.seekable().filter(|data| json.end <= data.size) else {
            input.skip(json.start);
            return Columns::parse(&read(&mut input, json.end - json.start)?);
        };
        let mut bytes = vec![0; (json.end - json.start) as usize];
        data.read_at(&mut bytes, json.start).and_then(|()| Columns::parse(&bytes))
    })
}

pub(super) fn framer(mut input: Input, file: Arc<OpenFile>, limits: Limits) -> Result<Box<dyn Framer>> {
    input.end()?;
    let json = json_range(input.head())?;
    let (mut header, records) = (read(&mut input, json.end)?, json.start / 4 - 2);
    let (entry, extent) = (Entry::of(file.source()?), word(&header, records as usize + 1).unwrap_or(0));
    entry.check(records, Some(extent))?;
    file.set_header(Columns::parse(&header[json.start as usize..])?);
    let mut digest = entry.digest();
    digest.iter_mut().for_each(|digest| digest.update(&header));
    header.truncate(json.start as usize);
    let table = Offsets { records, extent, place: Place::Memory(header) };
    Ok(TableFramer::boxed(input, file, limits, Arc::new(table), digest))
}

/// `None` if a pass must find the checkpoints of its compression, or its size.
pub(super) fn table(
    source: &Source,
    compression: Option<Compression>,
) -> Result<Option<Arc<dyn RecordTable>>> {
    let entry = Entry::of(source);
    let (pinned, file) = source.clone().pin()?;
    let head = Input::of_seekable(file.clone());
    let (records, extent) = match (recognise(head.head()), compression, entry.samples().zip(entry.bytes())) {
        (true, None, _) => {
            let records = word(head.head(), 0).unwrap_or(0);
            let extent =
                entry.bytes().map_or_else(|| file.numbers_at::<4>(4 + 4 * records, 1).map(|it| it[0]), Ok)?;
            entry.check(records, None).map(|()| (records, extent))?
        }
        (false, Some(compression), Some(listed))
            if !compression.has_checkpoints() && listed.0 <= listed.1 / 4 =>
        {
            listed
        }
        _ => return Ok(None),
    };
    let table = Offsets { records, extent, place: Place::File(pinned, compression) };
    Ok((extent <= u32::MAX.into()).then(|| Arc::new(table) as _))
}

struct Offsets {
    records: u64,
    extent: u64,
    place: Place,
}

enum Place {
    /// With the count before them.
    Memory(Vec<u8>),
    File(Pinned, Option<Compression>),
}

impl Offsets {
    fn read(&self, offsets: Range<u64>) -> Result<Vec<u64>> {
        let (start, count) = (4 + 4 * offsets.start, offsets.end - offsets.start);
        let words = |bytes: &[u8]| (0..count as usize).filter_map(|nth| word(bytes, nth)).collect();
        match &self.place {
            Place::Memory(header) => Ok(words(&header[start as usize..])),
            Place::File(file, None) => file.open()?.numbers_at::<4>(start, count),
            Place::File(file, Some(compression)) => {
                let mut input = Input::of_seekable(file.open()?.with_horizon(start + 4 * count))
                    .decompressed(*compression)?;
                input.end()?;
                Entry::of(&file.source).check(json_range(input.head())?.start / 4 - 2, None)?;
                input.skip(start);
                Ok(words(&read(&mut input, 4 * count)?))
            }
        }
    }
}

impl RecordTable for Offsets {
    fn records(&self) -> u64 {
        self.records
    }

    fn extent(&self) -> u64 {
        self.extent
    }

    fn bounds(&self, records: Range<u64>) -> Partial<Vec<u64>> {
        let error = |row: usize, start, end| {
            let is_last = records.start + row as u64 + 1 == self.records;
            (start > end || end > self.extent || (is_last && end < self.extent)).then(|| {
                Error::damaged(format!("the shard's header has the record from byte {start} to {end}"))
            })
        };
        Partial::all_or(self.read(records.start..records.end + 1), Vec::new)
            .then(|all| valid_bounds(all, error))
    }

    fn compression(&self) -> Option<Compression> {
        if let Place::File(_, compression) = self.place { compression } else { None }
    }

    /// A compressed stream may end with a checksum of its own.
    fn is_checked_whole(&self) -> bool {
        let Place::File(file, compression) = &self.place else { return false };
        compression.is_some() || Entry::of(&file.source).digest().is_some()
    }

    fn check(&self, loaded: Option<&[u8]>) -> Result<()> {
        let Place::File(file, compression) = &self.place else { return Ok(()) };
        let mut digest = Entry::of(&file.source).digest();
        if digest.is_none() && loaded.is_some() {
            return Ok(());
        }
        let mut update = |bytes: &[u8]| digest.iter_mut().for_each(|digest| digest.update(bytes));
        let (mut left, data) = (self.extent - loaded.map_or(0, <[u8]>::len) as u64, file.open()?);
        let mut input = match (compression, loaded) {
            (None, _) => Input::starting_at(data.up_to(left), 0),
            (Some(it), Some(_)) => Input::of_seekable(data.with_horizon(left)).decompressed(*it)?,
            (Some(it), None) => Input::of_seekable(data).decompressed(*it)?,
        };
        let mut bytes = vec![0; BLOCK_SIZE];
        while let count @ 1.. = input.fill(&mut bytes[..left.min(BLOCK_SIZE as u64) as usize]) {
            update(&bytes[..count]);
            left -= count as u64;
        }
        match loaded {
            Some(records) => input.end().map(|()| update(records))?,
            None => input.check_end(self.extent)?,
        }
        digest.map_or(Ok(()), |digest| digest.finish())
    }
}
