//! The description of the streams and the table of chunks, checked against the file.

use std::collections::HashMap;
use std::ops::Range;

use super::{count, take};
use crate::error::{Error, Result};
use crate::io::Seekable;
use crate::limits::Limits;
use crate::schema::DType;

pub(super) const MAGIC: &[u8; 8] = b"nib_ktnc";
pub(super) const VERSION: u32 = 1;
const PREFIX: u64 = 12;
const TRAILER: u64 = 8;
pub(super) const TABLE_ROW: usize = 16;

pub(super) struct Header {
    pub streams: Vec<Stream>,
    /// Of each stream, by its name.
    pub positions: HashMap<String, usize>,
    pub chunks: Vec<Chunk>,
}

pub(super) struct Stream {
    pub name: String,
    pub sparse: bool,
    pub dtype: DType,
    pub dim: usize,
}

pub(super) struct Chunk {
    pub bytes: Range<u64>,
    pub first_record: u64,
    pub sequences: usize,
    pub samples: u64,
}

/// That layout starts with its version and its number of chunks, both of 64 bits.
pub(super) fn is_old(head: &[u8]) -> bool {
    head.starts_with(&1u64.to_le_bytes()) && head.get(11..16) == Some(&[0; 5])
}

impl Header {
    pub fn read(file: &Seekable, limits: &Limits) -> Result<Self> {
        let read = |range: Range<u64>| {
            let mut bytes = vec![0; (range.end.min(file.size) - range.start) as usize];
            file.read_at(&mut bytes, range.start).map(|()| bytes)
        };
        let prefix = read(0..16)?;
        if is_old(&prefix) {
            return Err(Error::format(
                "this is CNTK's binary layout from before CNTK 2.0, which is not supported",
            )
            .remedy("Read the CTF text that it was made from"));
        }
        if !prefix.starts_with(MAGIC) {
            return Err(Error::damaged("the magic number at the start is wrong"));
        }
        let cut = || {
            Error::damaged(
                "the file is truncated, or other bytes follow it: its last 8 bytes do not point to a header",
            )
        };
        let end = file.size.checked_sub(TRAILER).filter(|&end| end >= PREFIX + 16).ok_or_else(cut)?;
        if let Some(version) = count(&mut &prefix[8..]).filter(|&version| version != VERSION as usize) {
            return Err(Error::format(format!(
                "the file has CBF version {version}, and only {VERSION} is known"
            )));
        }
        let start = take(&mut &read(end..file.size)?[..]).map_or(0, u64::from_le_bytes);
        if !(PREFIX..=end - 16).contains(&start) || read(start..start + 8)? != MAGIC {
            return Err(cut());
        }
        limits.check_value(end - start)?;
        Self::parse(&read(start + 8..end)?, start, limits)
    }

    fn parse(mut bytes: &[u8], start: u64, limits: &Limits) -> Result<Self> {
        let short = || Error::damaged("the header counts more streams or chunks than it describes");
        let (chunk_count, stream_count) = count(&mut bytes).zip(count(&mut bytes)).ok_or_else(short)?;
        let (mut streams, mut positions) = (Vec::new(), HashMap::new());
        for _ in 0..stream_count {
            let stream = Stream::parse(&mut bytes).ok_or_else(short)??;
            if positions.insert(stream.name.clone(), streams.len()).is_some() {
                return Err(Error::damaged("two streams have this name").in_field(&stream.name));
            }
            streams.push(stream);
            limits.check_fields(streams.len())?;
        }
        let mut chunks: Vec<Chunk> = Vec::new();
        for number in 0..chunk_count {
            let (offset, sequences, samples) =
                (|| Some((u64::from_le_bytes(take(&mut bytes)?), count(&mut bytes)?, count(&mut bytes)?)))()
                    .ok_or_else(short)?;
            if !(chunks.last().map_or(PREFIX, |last| last.bytes.start)..=start).contains(&offset) {
                return Err(Error::damaged(format!(
                    "the table puts chunk {number} at offset {offset}, which is out of order or outside the data"
                )));
            }
            let first_record = chunks.last_mut().map_or(0, |last| {
                last.bytes.end = offset;
                last.first_record + last.sequences as u64
            });
            chunks.push(Chunk { bytes: offset..start, first_record, sequences, samples: samples as u64 });
        }
        // Of joined files with equally long data, the last trailer points to the first header.
        if bytes.starts_with(&[start.to_le_bytes(), *MAGIC].concat()) {
            return Err(Error::corrupt("several CBF files have been joined into this one")
                .remedy("Pass them as separate files"));
        }
        // Unused bytes are allowed here, but a row that the count leaves out would lose its chunk.
        let uncounted = bytes
            .first_chunk()
            .map(|offset| u64::from_le_bytes(*offset))
            .filter(|_| bytes.len() >= TABLE_ROW);
        if uncounted.is_some_and(|offset| {
            (chunks.last().map_or(PREFIX, |last| last.bytes.start)..start).contains(&offset)
        }) {
            return Err(Error::damaged(format!(
                "the table has more chunks than the {chunk_count} that the header counts"
            )));
        }
        Ok(Self { streams, positions, chunks })
    }
}

impl Stream {
    /// `None` if the bytes end first.
    fn parse(bytes: &mut &[u8]) -> Option<Result<Self>> {
        let ([kind], length) = (take(bytes)?, count(bytes)?);
        let name = String::from_utf8_lossy(bytes.split_off(..length)?).into_owned();
        let ([element], dim) = (take(bytes)?, count(bytes)?);
        let problem = match (kind, element, dim) {
            (2.., ..) => format!("the unknown kind {kind}"),
            (_, 2.., _) => format!("the unknown element type {element}"),
            (.., 0) | (1, _, 0x8000_0000..) => format!("the impossible dimension {dim}"),
            _ => {
                let dtype = if element == 0 { DType::Float32 } else { DType::Float64 };
                return Some(Ok(Self { name, sparse: kind == 1, dtype, dim }));
            }
        };
        Some(Err(Error::damaged(format!("the header gives the stream {problem}")).in_field(&name)))
    }
}
