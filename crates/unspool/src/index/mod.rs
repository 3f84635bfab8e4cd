//! Where the records of one file lie. `docs/index.md` describes the stored form.
//!
//! Only a summary is read at first. The rest is read, and checked, when it is needed; a method
//! that finds it damaged gives `None`.

mod builder;
mod foreign;
mod indexer;
mod own;
mod page;
mod paths;
mod recheck;
mod stamp;
mod summary;
mod table;

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

pub(crate) use builder::Builder;
use crc_fast::CrcAlgorithm::Crc32Iscsi;
pub use indexer::Progress;
pub(crate) use indexer::{Indexer, report};
pub(crate) use paths::{IndexPaths, Lock};
pub(crate) use recheck::IndexOf;
pub(crate) use stamp::Stamp;
use summary::{Frames, Parts, Summary};

use crate::buffer::Buffer;
use crate::error::Error;
use crate::io::{Checkpoint, Compression, Seekable};
use crate::schema::Survey;

const MAGIC: &[u8] = b"UNSPLIDX";
const VERSION: u32 = 1;
/// The checksum of the summary, and where that starts.
const TRAILER: usize = 12;
/// Of records or bytes in a file, so that sums of them do not overflow.
const MOST_COUNT: u64 = 1 << 48;
const MOST_SURVEY: usize = 1 << 30;

pub(crate) struct Index {
    pub stamp: Stamp,
    pub format: String,
    pub compression: Option<Compression>,
    pub records: u64,
    /// Where the last record ends.
    pub extent: u64,
    /// Of the content, wherever the file lies.
    pub fingerprint: u64,
    /// Whether a record is just its range of bytes. If not, the format's framer finds it.
    pub has_ranges: bool,
    /// Records that were found damaged. An index with any error is never saved.
    pub lost: Vec<Range<u64>>,
    pub errors: Vec<Error>,
    pub size: u64,
    zeros_checked: bool,
    /// What a walk of the file's start, and one of all of it, found since.
    rechecked: [OnceLock<Option<Error>>; 2],
    backing: Backing,
    trailer: [u8; TRAILER],
    parts: Parts,
    frames: Option<Frames>,
    /// `None` if no pass has seen the records.
    survey: Option<Vec<u8>>,
    /// Takes the place of the pages.
    listed: Option<table::TableIndex>,
    tables: OnceLock<Tables>,
    sums: OnceLock<Arc<[u32]>>,
}

enum Backing {
    File(PathBuf),
    Memory(Arc<Buffer>),
}

struct Tables {
    /// Where each page starts, and the last one ends.
    page_bounds: Vec<u64>,
    pages: Vec<OnceLock<Box<[u8]>>>,
    /// The offset in the output, the bit in the file, and the start and end of the window.
    checkpoints: Vec<[u64; 4]>,
    /// The records at which reading can start cheaply, with their offsets.
    cuts: Vec<[u64; 2]>,
    frame_cuts: Vec<[u64; 2]>,
}

/// What caches may still take. A full one stays as it is: under a shuffle, no entry is worth more than another.
pub(crate) struct Budget(AtomicUsize);

impl Budget {
    pub fn new(amount: usize) -> Self {
        Self(AtomicUsize::new(amount))
    }

    pub fn take(&self, amount: usize) -> bool {
        let left = self.0.load(Ordering::Relaxed);
        // Threads that race here overdraw it a little.
        left.checked_sub(amount).map(|left| self.0.store(left, Ordering::Relaxed)).is_some()
    }
}

/// Consecutive records that are worth reading together.
pub(crate) struct Chunk {
    pub records: Range<u64>,
    /// After decompression.
    pub size: u64,
}

impl Index {
    /// `None` unless it is whole and of this version.
    fn open(backing: Backing) -> Option<Self> {
        let stored = backing.open()?;
        let (mut head, trailer) = ([0; 12], trailer(&stored)?);
        stored.read_at(&mut head, 0).ok()?;
        if head[..] != [MAGIC, &VERSION.to_le_bytes()].concat() {
            return None;
        }
        let start = u64::from_le_bytes(*trailer.last_chunk()?);
        let Summary {
            file,
            format,
            compression,
            records,
            extent,
            fingerprint,
            ranges,
            zeros_checked,
            frames,
            parts,
        } = serde_json::from_slice(&part(&stored, start..stored.size - 8)?).ok()?;
        let compression = match compression.as_str() {
            "none" => None,
            name => Some(Compression::ALL.into_iter().find(|it| it.name() == name)?),
        };
        Some(Self {
            stamp: file,
            format,
            compression,
            records,
            extent,
            fingerprint,
            has_ranges: ranges,
            zeros_checked,
            rechecked: Default::default(),
            lost: Vec::new(),
            errors: Vec::new(),
            size: stored.size,
            survey: Some(part(&stored, parts.survey[0]..parts.survey[1])?),
            backing,
            trailer,
            parts,
            frames,
            listed: None,
            tables: OnceLock::new(),
            sums: OnceLock::new(),
        })
    }

    fn in_memory(bytes: Buffer) -> Option<Self> {
        Self::open(Backing::Memory(Arc::new(bytes)))
    }

    /// Checksums vouch for the bytes, not for their writer, and these counts size what is allocated.
    fn is_possible(&self) -> bool {
        self.records.max(self.extent) < MOST_COUNT
            && (!self.has_ranges || self.records / page::RECORDS < self.size)
            && (!self.is_direct() || self.records.max(self.extent) <= self.stamp.size)
    }

    /// Where it is saved.
    pub fn path(&self) -> Option<&PathBuf> {
        if let Backing::File(path) = &self.backing { Some(path) } else { None }
    }

    pub fn survey(&self) -> Option<Survey> {
        let mut text = Vec::new();
        let decoder = zstd::Decoder::new(self.survey.as_deref()?).ok()?;
        std::io::copy(&mut std::io::Read::take(decoder, MOST_SURVEY as u64), &mut text).ok()?;
        serde_json::from_slice(&text).ok()
    }

    /// Changes when a companion that lists the records does.
    pub fn companion_version(&self) -> &str {
        self.listed.as_ref().map_or("", |it| it.table.version())
    }

    pub fn is_lost(&self, record: u64) -> bool {
        self.lost.get(self.lost.partition_point(|it| it.end <= record)).is_some_and(|it| it.start <= record)
    }

    /// Whether one record can be read without those around it.
    pub fn is_direct(&self) -> bool {
        self.has_ranges && self.compression.is_none()
    }

    /// Whether reading a record can mean decompressing all that lies before it, or a large frame.
    pub fn is_sequential(&self) -> bool {
        let has_small_frames = self.frames.is_some_and(|it| it.largest <= builder::LARGE_CHUNK);
        self.compression.is_some_and(|it| !(it.has_checkpoints() || has_small_frames) || !self.has_ranges)
    }

    /// Whether decompressing can start only where a frame does.
    pub fn has_frames(&self) -> bool {
        self.has_ranges && self.compression.is_some_and(|it| !it.has_checkpoints())
    }

    /// The file may have been replaced or removed since.
    fn read(&self, range: Range<u64>) -> Option<Vec<u8>> {
        part(&self.backing.open().filter(|stored| trailer(stored) == Some(self.trailer))?, range)
    }

    fn tables(&self) -> Option<&Tables> {
        if self.tables.get().is_none() {
            let read = |[start, end]: [u64; 2]| self.read(start..end);
            let page_bounds = rows::<1>(&read(self.parts.pages)?).into_flattened();
            let pages = page_bounds.iter().skip(1).map(|_| OnceLock::new()).collect();
            let (checkpoints, cuts) =
                (rows(&read(self.parts.checkpoints)?), rows::<2>(&read(self.parts.cuts)?));
            let frame_cuts = self.frames.map_or(Some(Vec::new()), |it| Some(rows(&read(it.cuts)?)))?;
            let is_sorted =
                |cuts| self.with_ends(cuts).is_sorted_by(|cut, next| cut[0] <= next[0] && cut[1] <= next[1]);
            if !is_sorted(&cuts) || !is_sorted(&frame_cuts) {
                return None;
            }
            let tables = Tables { page_bounds, pages, checkpoints, cuts, frame_cuts };
            let _another_thread_was_first = self.tables.set(tables);
        }
        self.tables.get()
    }

    /// Where each of these records starts, and the last one ends.
    pub fn bounds(&self, records: Range<u64>, budget: &Budget) -> Option<Vec<u64>> {
        if let Some(listed) = &self.listed {
            return listed.bounds(records, budget);
        }
        let (tables, mut bounds, mut next) = (self.tables()?, Vec::new(), records.start);
        while next < records.end {
            let (number, first) = ((next / page::RECORDS) as usize, next % page::RECORDS);
            let rows = first as usize..page::RECORDS.min(first + records.end - next) as usize;
            next += rows.len() as u64;
            bounds.pop();
            let cached = tables.pages.get(number)?;
            if let Some(page) = cached.get() {
                page::decode(page, rows, &mut bounds)?;
                continue;
            }
            let page = self.read(tables.page_bounds[number]..tables.page_bounds[number + 1])?;
            page::decode(&page, rows, &mut bounds)?;
            if budget.take(page.len() + 16) {
                let _another_thread_was_first = cached.set(page.into());
            }
        }
        (bounds.is_sorted() && *bounds.last()? <= self.extent).then_some(bounds)
    }

    /// All records. Where any record can be read alone, a chunk has about `size` bytes.
    pub fn chunks(&self, size: u64) -> Option<Vec<Chunk>> {
        let count = self.extent.div_ceil(size.max(1)).clamp(1, self.records.max(1));
        let share = |all: u64, nth: u64| (u128::from(all) * u128::from(nth) / u128::from(count)) as u64;
        if !self.is_direct() {
            return Some(self.between(&self.tables()?.cuts));
        }
        let cuts = (1..count).map(|nth| [share(self.records, nth), share(self.extent, nth)]);
        Some(self.between(&cuts.collect::<Vec<_>>()))
    }

    /// All records of a file that [has frames](Self::has_frames), cut only where one starts. Release 0.1 noted none.
    pub fn frames(&self) -> Option<Vec<Chunk>> {
        self.frames.and(self.tables()).map(|tables| self.between(&tables.frame_cuts))
    }

    /// Whether the record is the first of a frame, or the end of the file.
    pub fn starts_frame(&self, record: u64) -> bool {
        record == self.records
            || self
                .tables()
                .is_some_and(|it| it.frame_cuts.binary_search_by_key(&record, |cut| cut[0]).is_ok())
    }

    fn with_ends(&self, cuts: &[[u64; 2]]) -> Vec<[u64; 2]> {
        [&[[0, 0]], cuts, &[[self.records, self.extent]]].concat()
    }

    fn between(&self, cuts: &[[u64; 2]]) -> Vec<Chunk> {
        let chunk =
            |pair: &[[u64; 2]]| Chunk { records: pair[0][0]..pair[1][0], size: pair[1][1] - pair[0][1] };
        self.with_ends(cuts).windows(2).map(chunk).filter(|chunk| !chunk.records.is_empty()).collect()
    }

    /// The first record of the chunk that has this one, and its offset.
    pub fn last_cut(&self, record: u64) -> Option<[u64; 2]> {
        let cuts = &self.tables()?.cuts;
        Some(cuts[..cuts.partition_point(|cut| cut[0] <= record)].last().copied().unwrap_or_default())
    }

    /// The first record after the chunk that has this one.
    pub fn next_cut(&self, record: u64) -> Option<u64> {
        let cuts = &self.tables()?.cuts;
        Some(cuts.get(cuts.partition_point(|cut| cut[0] <= record)).map_or(self.records, |cut| cut[0]))
    }

    /// The last checkpoint at or before `offset`, unless that lies at or before `passed`.
    pub fn checkpoint(&self, offset: u64, passed: u64) -> Option<Option<Checkpoint>> {
        let all = &self.tables()?.checkpoints;
        let before = all[..all.partition_point(|it| it[0] <= offset)].last().filter(|it| it[0] > passed);
        let Some(&[offset, bit, start, end]) = before else { return Some(None) };
        let window = zstd::bulk::decompress(&self.read(start..end)?, 32 << 10).ok()?;
        Some(Some(Checkpoint { offset, bit, window }))
    }

    /// About where in a compressed file the output reaches `offset`.
    pub fn stored_offset(&self, offset: u64) -> Option<u64> {
        let all = &self.tables()?.checkpoints;
        let (earlier, later) = all.split_at(all.partition_point(|it| it[0] <= offset));
        let place = |it: &[u64; 4]| (it[0] as f64, (it[1] / 8) as f64);
        let from = earlier.last().map_or((0.0, 0.0), place);
        let to = later.first().map_or((self.extent as f64, self.stamp.size as f64), place);
        Some((from.1 + (to.1 - from.1) * (offset as f64 - from.0) / (to.0 - from.0).max(1.0)) as u64)
    }

    /// The checksums of the stored bytes of a gzip or zlib file.
    pub fn sums(&self, budget: &Budget) -> Option<Arc<[u32]>> {
        if let Some(sums) = self.sums.get() {
            return Some(sums.clone());
        }
        let bytes = self.read(self.parts.sums[0]..self.parts.sums[1])?;
        let sums: Arc<[u32]> = bytes.as_chunks().0.iter().map(|&sum| u32::from_le_bytes(sum)).collect();
        if budget.take(bytes.len()) {
            let _another_thread_was_first = self.sums.set(sums.clone());
        }
        Some(sums)
    }

    /// Whether every part is there, and whole.
    pub fn check(&self) -> Option<()> {
        if self.has_frames() {
            self.frames?;
        }
        let (tables, stored) = (self.tables()?, self.backing.open()?);
        let pages = tables.page_bounds.windows(2).map(|pair| pair[0]..pair[1]);
        let mut parts = pages.chain(tables.checkpoints.iter().map(|it| it[2]..it[3]));
        parts.try_for_each(|range| part(&stored, range).map(drop))?;
        self.sums(&Budget::new(0)).map(drop)
    }
}

impl Backing {
    fn open(&self) -> Option<Seekable> {
        match self {
            Self::Memory(bytes) => Some(Seekable::new(bytes.clone(), bytes.len() as u64)),
            Self::File(path) => {
                let file = File::open(path).ok()?;
                let size = file.metadata().ok()?.len();
                Some(Seekable::new(Arc::new(file), size))
            }
        }
    }
}

fn trailer(stored: &Seekable) -> Option<[u8; TRAILER]> {
    let mut trailer = [0; TRAILER];
    stored.read_at(&mut trailer, stored.size.checked_sub(TRAILER as u64)?).ok().map(|()| trailer)
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    (crc_fast::checksum(Crc32Iscsi, bytes) as u32).to_le_bytes()
}

/// The bytes of a part, if they match the checksum at its end.
fn part(stored: &Seekable, range: Range<u64>) -> Option<Vec<u8>> {
    let mut bytes =
        vec![0; range.end.checked_sub(range.start).filter(|_| range.end <= stored.size)? as usize];
    stored.read_at(&mut bytes, range.start).ok()?;
    let (content, sum) = bytes.split_last_chunk()?;
    let len = (checksum(content) == *sum).then_some(content.len())?;
    bytes.truncate(len);
    Some(bytes)
}

fn rows<const N: usize>(bytes: &[u8]) -> Vec<[u64; N]> {
    bytes.as_chunks().0.as_chunks().0.iter().map(|row: &[[u8; 8]; N]| row.map(u64::from_le_bytes)).collect()
}
