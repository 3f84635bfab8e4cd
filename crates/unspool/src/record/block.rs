//! Records that have been found but not yet parsed.

use std::any::Any;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::Extremes;
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::io::{Compression, Seekable, Source};

/// A block of this size stays in a core's own cache between reading, checking and parsing.
pub(crate) const BLOCK_SIZE: usize = 256 << 10;
/// A block may run on to the end of a record.
pub(crate) const GROUP_SIZE: usize = BLOCK_SIZE * 3 / 2;
const PAGE: usize = 4096;
/// The mean size of records that are quicker to copy than to parse one by one.
pub(crate) const GATHERED_BELOW: usize = 16 << 10;

/// A file that is being read.
pub(crate) struct OpenFile {
    /// Its place in the scan.
    pub index: usize,
    pub path: PathBuf,
    pub compression: Option<Compression>,
    source: Option<Source>,
    header: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl std::fmt::Debug for OpenFile {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(out)
    }
}

impl OpenFile {
    /// Bytes in memory have no source.
    pub fn new(index: usize, source: Option<&Source>, compression: Option<Compression>) -> Self {
        let path = source.map(|it| it.path.clone()).unwrap_or_default();
        Self { index, path, compression, source: source.cloned(), header: OnceLock::new() }
    }

    /// The way to its companions, and to what its folder's metadata says of it.
    pub fn source(&self) -> Result<&Source> {
        self.source.as_ref().ok_or_else(|| Error::argument("this format is only read from files"))
    }

    /// What its format must know of the file to parse any record. Unless its framer has set that, it is `read` once.
    #[inline]
    pub fn header<T: Any + Send + Sync>(&self, read: impl FnOnce(&Source) -> Result<T>) -> Result<&T> {
        if self.header.get().is_none() {
            self.set_header(read(self.source()?)?);
        }
        Ok(self
            .header
            .get()
            .and_then(|it| it.downcast_ref())
            .unwrap_or_else(|| unreachable!("a format has one header")))
    }

    pub fn set_header(&self, header: impl Any + Send + Sync) {
        let _another_thread_was_first = self.header.set(Box::new(header));
    }

    pub fn locate(&self, error: Error, record: u64, offset: u64) -> Error {
        error.in_file(&self.path).at(record, offset, self.compression.is_some())
    }
}

/// Consecutive records of one file.
pub(crate) struct Block {
    pub file: Arc<OpenFile>,
    pub first_record: u64,
    /// Where each record starts and the last one ends, after decompression.
    pub bounds: Vec<u64>,
    pub bytes: Bytes,
    /// Stored bytes for each byte between the bounds, as far as the file has been read.
    pub density: f64,
    pub layout: RecordLayout,
}

/// What a framer has found out about its records besides their bounds.
pub(crate) enum RecordLayout {
    Plain,
    /// Copies of plain records from anywhere, each with its file, number and offset.
    Gathered(Vec<(Arc<OpenFile>, u64, u64)>),
    Detailed(Arc<dyn RecordDetails>),
}

/// What a format's framer passes to its surveyor and its parser, which ask [`Block::details`] for it.
///
/// Rows count from the start of the block.
pub(crate) trait RecordDetails: Any + Send + Sync {
    /// Where a record starts in its file, if the bounds only add up sizes.
    fn offset(&self, _row: usize) -> Option<u64> {
        None
    }

    /// What errors call a record besides its number.
    fn key(&self, _row: usize) -> Option<&str> {
        None
    }

    /// The first of these records that is damaged, counted from their start.
    fn first_error(&self, _rows: Range<usize>) -> Option<(usize, Error)> {
        None
    }

    /// What a stored field can be in any of the records, if the file states that.
    fn extremes(&self, _field: &str) -> Option<Extremes<'_>> {
        None
    }

    /// The share of the records' bytes that will be read, if a parser steps over some.
    fn share_read(&self) -> Option<f64> {
        None
    }
}

pub(crate) enum Bytes {
    Loaded(Buffer),
    /// Left for the thread that parses them, so that reading is parallel too.
    InFile(Seekable),
}

/// Some of the records of a block.
#[derive(Clone)]
pub(crate) struct Run {
    pub block: Arc<Block>,
    pub rows: Range<usize>,
}

/// Records in memory, with their framing.
pub(crate) struct Group<'a> {
    pub bytes: &'a [u8],
    bounds: &'a [u64],
}

impl<'a> Group<'a> {
    /// `bytes` start at the first of the bounds.
    pub fn new(bytes: &'a [u8], bounds: &'a [u64]) -> Self {
        Self { bytes, bounds }
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    pub fn record(&self, row: usize) -> &'a [u8] {
        let start = self.bounds[0];
        &self.bytes[(self.bounds[row] - start) as usize..(self.bounds[row + 1] - start) as usize]
    }
}

impl Run {
    pub fn whole(block: Block) -> Self {
        Self { rows: 0..block.bounds.len() - 1, block: Arc::new(block) }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn bounds(&self) -> &[u64] {
        &self.block.bounds[self.rows.start..=self.rows.end]
    }

    pub fn size(&self) -> usize {
        (self.block.bounds[self.rows.end] - self.block.bounds[self.rows.start]) as usize
    }

    /// The stored bytes that will be read, up to one of its bounds.
    pub fn work_to(&self, end: u64) -> usize {
        let start = self.block.bounds[self.rows.start];
        match self.block.any_details().and_then(RecordDetails::share_read) {
            // Each end is rounded, so that the parts of a run add up.
            Some(share) => (end as f64 * share) as usize - (start as f64 * share) as usize,
            None => (end - start) as usize,
        }
    }

    /// The part of [`size`](Self::size) that takes memory now.
    pub fn loaded_size(&self) -> usize {
        if matches!(self.block.bytes, Bytes::Loaded(_)) { self.size() } else { 0 }
    }

    /// About how many stored bytes of the file lie before their end.
    pub fn stored_end(&self) -> u64 {
        (self.block.bounds[self.rows.end] as f64 * self.block.density) as u64
    }

    /// Their numbers in the file.
    pub fn records(&self) -> Range<u64> {
        self.block.first_record + self.rows.start as u64..self.block.first_record + self.rows.end as u64
    }

    /// The first record that its framer found damaged.
    pub fn first_error(&self) -> Option<(usize, Error)> {
        self.block.any_details()?.first_error(self.rows.clone())
    }

    /// The same records in fewer runs, which parse faster.
    pub fn gather(mut runs: Vec<Self>) -> Vec<Self> {
        runs.dedup_by(|next, run| {
            let follows = Arc::ptr_eq(&run.block, &next.block) && run.rows.end == next.rows.start;
            run.rows.end = if follows { next.rows.end } else { run.rows.end };
            follows
        });
        let is_plain = |run: &Self| {
            matches!((&run.block.layout, &run.block.bytes), (RecordLayout::Plain, Bytes::Loaded(_)))
        };
        if runs.len() < 2 || !runs.iter().all(is_plain) {
            return runs;
        }
        let (rows, size) = (runs.iter().map(Self::len).sum::<usize>(), runs.iter().map(Self::size).sum());
        if rows > 16 * runs.len() || size > GATHERED_BELOW * rows {
            return runs;
        }
        let (mut bytes, mut bounds, mut places) =
            (Buffer::with_capacity(size), vec![0], Vec::with_capacity(rows));
        for Self { block, rows } in &runs {
            let Bytes::Loaded(loaded) = &block.bytes else { continue };
            for row in rows.clone() {
                let at = |bound: usize| (block.bounds[bound] - block.bounds[0]) as usize;
                bytes.extend(&loaded[at(row)..at(row + 1)]);
                bounds.push(bytes.len() as u64);
                places.push((block.file.clone(), block.first_record + row as u64, block.bounds[row]));
            }
        }
        let (file, bytes, layout) =
            (runs[0].block.file.clone(), Bytes::Loaded(bytes), RecordLayout::Gathered(places));
        vec![Self::whole(Block { file, first_record: 0, bounds, bytes, density: 1.0, layout })]
    }

    /// Takes the first `count` records off.
    pub fn split_front(&mut self, count: usize) -> Self {
        let rows = self.rows.start..self.rows.start + count;
        self.rows.start = rows.end;
        Self { block: self.block.clone(), rows }
    }

    /// The file, number and offset of record `row` of `runs`.
    pub fn place(runs: &[Self], mut row: usize) -> Option<(&Arc<OpenFile>, u64, u64)> {
        for run in runs {
            if row < run.len() {
                return Some(run.block.place(run.rows.start + row));
            }
            row -= run.len();
        }
        None
    }

    /// Adds the place of record `row` of `runs` to an error.
    pub fn locate(runs: &[Self], row: usize, error: Error) -> Error {
        let key = Self::slice(runs, row..row + 1)
            .first()
            .and_then(|run| Some(run.block.any_details()?.key(run.rows.start)?.to_owned()));
        let error = error.with_key(key);
        match Self::place(runs, row) {
            Some((file, record, offset)) => file.locate(error, record, offset),
            None => error,
        }
    }

    pub fn slice(runs: &[Self], mut rows: Range<usize>) -> Vec<Self> {
        let part = |run: &Self| {
            let own = run.rows.start + rows.start.min(run.len())..run.rows.start + rows.end.min(run.len());
            rows = rows.start.saturating_sub(run.len())..rows.end.saturating_sub(run.len());
            (!own.is_empty()).then(|| Self { block: run.block.clone(), rows: own })
        };
        runs.iter().filter_map(part).collect()
    }

    /// Shows `visit` the records in groups of at most `most` that fit the cache, and sums the
    /// records that it reports as good.
    pub fn each_group(
        runs: &[Self],
        most: usize,
        scratch: &mut Buffer,
        mut visit: impl FnMut(Group<'_>) -> Partial<usize>,
    ) -> Partial<usize> {
        let mut done = 0;
        for run in runs {
            let mut left = run.bounds();
            while left.len() > 1 {
                let fitting = left[..left.len().min(most + 1)]
                    .partition_point(|&end| end - left[0] <= GROUP_SIZE as u64);
                let bounds = &left[..fitting.max(2)];
                let outcome = match run.block.load(bounds[0]..bounds[bounds.len() - 1], scratch) {
                    Ok(bytes) => visit(Group { bytes, bounds }),
                    Err(error) => Partial { good: 0, error: Some(error) },
                };
                done += outcome.good;
                if outcome.error.is_some() {
                    return Partial { good: done, error: outcome.error };
                }
                left = &left[bounds.len() - 1..];
            }
        }
        Partial::whole(done)
    }
}

impl Block {
    /// The first damage that its framer found in a record.
    pub fn first_error(&self) -> Option<Error> {
        Some(self.any_details()?.first_error(0..self.bounds.len() - 1)?.1)
    }

    pub fn extremes(&self, field: &str) -> Option<Extremes<'_>> {
        self.any_details()?.extremes(field)
    }

    /// `None` unless its framer left details of this type.
    pub fn details<T: RecordDetails>(&self) -> Option<&T> {
        (self.any_details()? as &dyn Any).downcast_ref()
    }

    fn any_details(&self) -> Option<&dyn RecordDetails> {
        if let RecordLayout::Detailed(details) = &self.layout { Some(&**details) } else { None }
    }

    /// The file, number and offset of a record.
    pub fn place(&self, row: usize) -> (&Arc<OpenFile>, u64, u64) {
        match &self.layout {
            RecordLayout::Gathered(places) => (&places[row].0, places[row].1, places[row].2),
            _ => (&self.file, self.first_record + row as u64, self.offset(row)),
        }
    }

    fn offset(&self, row: usize) -> u64 {
        self.any_details().and_then(|details| details.offset(row)).unwrap_or_else(|| self.bounds[row])
    }

    pub fn load<'a>(&'a self, range: Range<u64>, scratch: &'a mut Buffer) -> Result<&'a [u8]> {
        let size = (range.end - range.start) as usize;
        match &self.bytes {
            Bytes::Loaded(bytes) => Ok(&bytes[(range.start - self.bounds[0]) as usize..][..size]),
            Bytes::InFile(file) => {
                // The kernel copies up to four times faster between equal offsets within a page.
                let skew = range.start as usize % PAGE;
                let bytes = &mut scratch.spare(size.max(GROUP_SIZE) + PAGE)[skew..][..size];
                file.read_at(bytes, range.start)?;
                Ok(bytes)
            }
        }
    }
}
