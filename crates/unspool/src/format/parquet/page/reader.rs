//! Finding the pages of a column chunk: one after another, or the one that has a row.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::index_reader::decode_offset_index;

use super::header::{Encoding, Header, Kind};
use super::{Body, Codec, Dictionary, Layout, StoredPage};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::format::parquet::fetch::{ChunkFile, extent};
use crate::panics::contained;

/// A few bytes can stand for any number of values, and a page is decoded whole.
const MOST_VALUES: usize = 4 << 20;
/// Statistics make a header as long as two values.
const HEADER_SIZES: [u64; 3] = [256, 16 << 10, 1 << 20];
/// From this size on, a chunk of lists with no index is decoded once to learn where its rows lie.
const LARGE_CHUNK: i64 = 16 << 20;

/// A page whose first value starts a row. One more stands for the end of the chunk.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::format::parquet) struct PageStart {
    pub offset: u64,
    pub row: usize,
}

pub(in crate::format::parquet) struct PageReader {
    pub file: ChunkFile,
    layout: Layout,
    codec: Codec,
    /// Where the chunk starts, and what is left to read of it.
    start: u64,
    pub left: Range<u64>,
    dictionary: Option<Arc<Dictionary>>,
}

impl PageReader {
    pub fn new(file: ChunkFile, chunk: &ColumnChunkMetaData, layout: &Layout) -> Option<Self> {
        let codec = match chunk.compression() {
            Compression::UNCOMPRESSED => Codec::None,
            Compression::SNAPPY => Codec::Snappy,
            Compression::ZSTD(_) => Codec::Zstd,
            _ => return None,
        };
        let left = Some(extent(chunk)).filter(|it| it.end <= file.whole.size)?;
        Some(Self { file, layout: layout.clone(), codec, start: left.start, left, dictionary: None })
    }

    /// The next page of values.
    pub fn next(&mut self) -> Result<Option<StoredPage>> {
        let Some(mut page) = self.page(self.left.clone())? else { return Ok(None) };
        if page.header.kind == Kind::Dictionary && page.offset == self.start {
            let after = self.page_after(page)?;
            let Some(next) = after else { return Ok(None) };
            page = next;
        } else if page.header.encoding == Encoding::Dictionary && self.dictionary.is_none() {
            let first = self.page(self.start..page.offset)?;
            self.dictionary = first.filter(|it| it.header.kind == Kind::Dictionary).map(dictionary);
        }
        self.left.start = page.end();
        // A writer that has given up its dictionary does not come back to it.
        self.dictionary.take_if(|_| page.header.encoding == Encoding::Plain);
        page.dictionary.clone_from(&self.dictionary);
        Ok(Some(page).filter(|page| page.header.kind != Kind::Dictionary))
    }

    fn page_after(&mut self, first: StoredPage) -> Result<Option<StoredPage>> {
        let rest = first.end()..self.left.end;
        self.dictionary = Some(dictionary(first));
        self.page(rest)
    }

    /// The one at the start of `within`.
    fn page(&self, within: Range<u64>) -> Result<Option<StoredPage>> {
        let is_known = |header: &Header| {
            (header.encoding == Encoding::Plain || header.kind != Kind::Dictionary)
                && header.encoding != Encoding::Other
                && header.values <= MOST_VALUES
                && (header.len + header.stored_size) as u64 <= within.end - within.start
                && self.file.check_page(header.size as u64).is_ok()
        };
        let Some(header) = read_header(&self.file, within.clone())?.filter(is_known) else { return Ok(None) };
        let body = if self.file.is_streamed(within.start) {
            let mut bytes = Buffer::default();
            let out = bytes.try_reserve(header.stored_size)?.append(header.stored_size);
            self.file.read(out, within.start + header.len as u64)?;
            Body::Loaded(bytes)
        } else {
            Body::InFile(self.file.whole.clone())
        };
        let (layout, codec) = (self.layout.clone(), self.codec);
        Ok(Some(StoredPage { offset: within.start, header, layout, codec, body, dictionary: None }))
    }

    /// Where the chunk's `rows` lie, by its index or else by its pages. Empty if neither tells.
    pub fn starts(mut self, chunk: &ColumnChunkMetaData, rows: usize) -> Result<Vec<PageStart>> {
        let end = PageStart { offset: self.left.end, row: rows };
        if let Some(starts) = self.indexed(chunk, end)? {
            return Ok(starts);
        }
        let (mut starts, mut row) = (Vec::new(), 0);
        while !self.left.is_empty() {
            let Some(page) = self.next()? else { return Ok(Vec::new()) };
            let start = PageStart { offset: page.offset, row };
            let counted = match page.stated_rows() {
                Some(rows) => Some((rows, true)),
                None if chunk.uncompressed_size() < LARGE_CHUNK => None,
                None => page.decode()?.map(|page| (page.rows(), page.starts_row())),
            };
            let Some((rows, starts_row)) = counted else { return Ok(Vec::new()) };
            starts.extend((starts_row && rows > 0).then_some(start));
            row += rows;
        }
        starts.push(end);
        Ok(if row == rows && starts[0].row == 0 { starts } else { Vec::new() })
    }

    fn indexed(&self, chunk: &ColumnChunkMetaData, end: PageStart) -> Result<Option<Vec<PageStart>>> {
        let place = || {
            let (offset, len) = (chunk.offset_index_offset()?, chunk.offset_index_length()?);
            let (offset, len) = (u64::try_from(offset).ok()?, u64::try_from(len).ok()?);
            (offset + len <= self.file.whole.size).then_some((offset, len as usize))
        };
        let Some((offset, len)) = place() else { return Ok(None) };
        let mut bytes = vec![0; len];
        self.file.whole.read_at(&mut bytes, offset)?;
        let Some(Ok(index)) = contained(|| decode_offset_index(&bytes)) else { return Ok(None) };
        let pages = index.page_locations().iter();
        let pages = pages.map(|it| PageStart { offset: it.offset as u64, row: it.first_row_index as usize });
        let starts: Vec<PageStart> = pages.chain([end]).collect();
        let is_sound = starts[0].row == 0
            && starts[0].offset >= self.start
            && starts.is_sorted_by(|one, next| one.offset < next.offset && one.row < next.row);
        Ok(is_sound.then_some(starts))
    }
}

fn dictionary(page: StoredPage) -> Arc<Dictionary> {
    Arc::new(Dictionary { page: Mutex::new(Some(page)), values: OnceLock::new() })
}

fn read_header(file: &ChunkFile, within: Range<u64>) -> Result<Option<Header>> {
    let left = within.end.min(file.whole.size).saturating_sub(within.start);
    for size in HEADER_SIZES {
        let mut bytes = vec![0; size.min(left) as usize];
        file.read(&mut bytes, within.start)?;
        let header = Header::parse(&bytes);
        if header.is_some() || left <= size {
            return Ok(header);
        }
    }
    Ok(None)
}

/// The mean bytes of a value in the chunk's dictionary, or 0 if it has none.
pub(in crate::format::parquet) fn mean_entry(file: &ChunkFile, chunk: &ColumnChunkMetaData) -> Result<u64> {
    let header = read_header(file, extent(chunk))?.filter(|it| it.kind == Kind::Dictionary);
    Ok(header.map_or(0, |it| (it.size / it.values.max(1)) as u64))
}
