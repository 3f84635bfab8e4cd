//! The bytes of column chunks, for our own decoder and for the library's.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use crate::error::{Error, Result};
use crate::io::Seekable;
use crate::limits::{Limits, MOST_COMPRESSION};
use crate::panics::contained;
use crate::protobuf::varint;

/// Some writers leave the sizes in the footer wrong, so a page up to this size is not held to them.
const TRUSTED_PAGE: u64 = 64 << 20;
/// A remote chunk up to this size is fetched whole, together with its neighbours. A larger one is a stream.
const SMALL_CHUNK: i64 = 512 << 10;
/// Between two small chunks, such as the copy of its metadata that some writers put after each.
const BRIDGED_GAP: u64 = 1 << 10;

/// Where a chunk lies. The footer has been checked for negative numbers.
pub(super) fn extent(chunk: &ColumnChunkMetaData) -> Range<u64> {
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64;
    start..start + chunk.compressed_size() as u64
}

pub(super) fn is_small(chunk: &ColumnChunkMetaData) -> bool {
    chunk.compressed_size() <= SMALL_CHUNK
}

/// The same file. If it is remote, it is fetching those of the chunks that are small, in few requests.
pub(super) fn holding<'a>(
    file: &Seekable,
    chunks: impl Iterator<Item = &'a ColumnChunkMetaData>,
) -> Seekable {
    let file = file.clone().for_new_reader();
    if let Some(view) = file.remote() {
        let mut ranges: Vec<Range<u64>> = chunks.filter(|chunk| is_small(chunk)).map(extent).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, range| {
            let is_near = next.start.saturating_sub(range.end) <= BRIDGED_GAP;
            range.end = if is_near { range.end.max(next.end) } else { range.end };
            is_near
        });
        ranges.into_iter().for_each(|range| view.hold(range));
    }
    file
}

/// The file as one decoder reads it. The library turns errors into text, so ours are kept aside.
#[derive(Clone)]
pub(super) struct ChunkFile {
    pub whole: Seekable,
    pub limits: Limits,
    /// The most that a page can decompress to. `None` for the footer.
    largest: Option<u64>,
    /// Of a remote file: the ranges that are being fetched in order, each from its start on.
    streams: Vec<(u64, Seekable)>,
    error: Arc<OnceLock<Error>>,
}

impl ChunkFile {
    pub fn new(whole: Seekable, limits: Limits, chunks: &[ColumnChunkMetaData]) -> Self {
        let backed = |chunk: &ColumnChunkMetaData| match chunk.compression() {
            Compression::BROTLI(_) => u64::MAX,
            _ => whole.size.min(chunk.compressed_size() as u64).saturating_mul(MOST_COMPRESSION),
        };
        let size = |chunk: &ColumnChunkMetaData| (chunk.uncompressed_size() as u64).min(backed(chunk));
        let largest = chunks.iter().map(|chunk| TRUSTED_PAGE.max(size(chunk))).max();
        Self { whole, limits, largest, streams: Vec::new(), error: Arc::default() }
    }

    /// Starts fetching one of `among` ranges that are read side by side, if the file is remote.
    pub fn stream(&mut self, range: Range<u64>, among: usize) {
        if let Some(view) = self.whole.remote().filter(|_| !self.is_streamed(range.start)) {
            let file = view.one_of(among).up_to(range.end);
            file.remote().into_iter().for_each(|view| view.read_ahead(range.start, range.end));
            self.streams.push((range.start, file));
        }
    }

    fn stream_at(&self, offset: u64) -> Option<&Seekable> {
        self.streams.iter().find(|(start, file)| (*start..file.size).contains(&offset)).map(|(_, file)| file)
    }

    /// Whether the bytes here must be read in order.
    pub fn is_streamed(&self, offset: u64) -> bool {
        self.stream_at(offset).is_some()
    }

    pub fn read(&self, out: &mut [u8], offset: u64) -> Result<()> {
        match self.stream_at(offset) {
            Some(stream) => stream.read_all_on(out, offset),
            None => self.whole.read_at(out, offset),
        }
    }

    /// For the size that a page's header claims, which a decoder would allocate.
    pub fn check_page(&self, size: u64) -> Result<()> {
        match self.largest {
            None => Ok(()),
            Some(largest) if size <= largest => self.limits.check_record(size),
            Some(_) => {
                Err(Error::damaged(format!("a page claims {size} bytes, more than its whole column has")))
            }
        }
    }

    pub fn keep(&self, error: Error) -> io::Error {
        io::Error::other(self.error.get_or_init(|| error).clone())
    }

    /// Runs the library, and gives its errors and panics as ours.
    pub fn guarded<T, E: ToString>(&self, what: &str, read: impl FnOnce() -> Result<T, E>) -> Result<T> {
        let cause = match contained(read) {
            Some(Ok(value)) => return Ok(value),
            Some(Err(theirs)) => theirs.to_string(),
            None => "its decoder failed".to_owned(),
        };
        let cause = cause.rsplit("Parquet error: ").next().unwrap_or_default();
        Err(match self.error.get() {
            Some(error) => error.clone(),
            None if cause.ends_with(&io::ErrorKind::OutOfMemory.to_string()) => Error::out_of_memory(what),
            None if cause.contains("NYI") => Error::format(format!("{what} is not supported: {cause}")),
            None if ["first value too large", "'min_delta' too large"]
                .iter()
                .any(|it| cause.contains(it)) =>
            {
                Error::format(format!(
                    "{what} has deltas that are wider than its integers, as DuckDB can write them"
                ))
                .remedy("Write it without PARQUET_VERSION v2, or cast the column to BIGINT")
            }
            None => Error::damaged(format!("{what} cannot be read: {cause}")),
        })
    }
}

impl Length for ChunkFile {
    fn len(&self) -> u64 {
        self.whole.size
    }
}

impl ChunkReader for ChunkFile {
    type T = BufReader<HeaderReader>;

    /// For the header of a page.
    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, HeaderReader { file: self.clone(), start, at: start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.checked_add(length as u64).is_none_or(|end| end > self.whole.size) {
            return Err(ParquetError::General(format!(
                "{length} bytes at offset {start} lie outside the file"
            )));
        }
        let mut bytes = vec![0; length];
        self.read(&mut bytes, start).map_err(|error| self.keep(error))?;
        Ok(bytes.into())
    }
}

pub(super) struct HeaderReader {
    file: ChunkFile,
    start: u64,
    at: u64,
}

impl Read for HeaderReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Self { file, start, at } = self;
        let count = file.stream_at(*at).unwrap_or(&file.whole).size.saturating_sub(*at).min(out.len() as u64);
        let out = &mut out[..count as usize];
        file.read(out, *at).map_err(|error| file.keep(error))?;
        // A header starts with two Thrift integers: the page's type and its size.
        let checked = match &*out {
            _ if at != start || file.largest.is_none() => Ok(()),
            [0x15, ..0x80, 0x15, rest @ ..] if let Some((zigzag, _)) = varint::read(rest) => {
                file.check_page(zigzag >> 1)
            }
            _ => Err(Error::damaged("a page does not start with its type and size")),
        };
        checked.map_err(|error| file.keep(error))?;
        *at += count;
        Ok(count as usize)
    }
}
