//! Making an index from the records of a file, in order.
//!
//! The cuts decide the order of a block shuffle, so they depend on the file alone, and the rules
//! for them must stay as they are.

use std::ops::Range;

use crc_fast::{CrcAlgorithm, Digest};
use serde_json::json;

use super::{Frames, Index, MAGIC, Parts, Stamp, Summary, VERSION, checksum, page};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::io::{CheckpointLog, Compression};
use crate::record::RandomAccess;
use crate::schema::Survey;

// Chunks are the blocks of a shuffle, so other values need a new version of the loader's state.

/// A chunk that ends where the format has a boundary of its own has at least these bytes,
const SMALL_CHUNK: u64 = 128 << 10;
/// and one that ends anywhere else these.
pub(super) const LARGE_CHUNK: u64 = 16 << 20;
/// Reading a gzip chunk starts and ends in the middle of a checksum's bytes. So it has these stored
const INFLATED_CHUNK: u64 = 256 << 10;
/// bytes, unless it inflates to these.
const INFLATED_MOST: u64 = 8 << 20;

pub(crate) struct Builder {
    stamp: Stamp,
    format: String,
    compression: Option<Compression>,
    log: CheckpointLog,
    pub survey: Survey,
    /// Whether the framer has judged the zeros between the members of an archive.
    pub zeros_checked: bool,
    records: u64,
    extent: u64,
    /// Of the records of the open page.
    starts: Vec<u64>,
    /// The file so far, of which the pages come first.
    out: Buffer,
    page_bounds: Vec<u64>,
    windows: Buffer,
    checkpoints: Vec<[u64; 4]>,
    /// Checkpoints before the last record, and the stored byte of the one before the last cut.
    passed: usize,
    cut_byte: u64,
    sums: Vec<u32>,
    cuts: Vec<[u64; 2]>,
    /// The same where frames start. Shuffles use these, except for states of version 1.
    frame_cuts: Vec<[u64; 2]>,
    has_ranges: bool,
    is_one_chunk: bool,
    lost: Vec<Range<u64>>,
}

impl Builder {
    pub fn new(stamp: Stamp, format: String, compression: Option<Compression>, log: CheckpointLog) -> Self {
        let out = Buffer::copy_of(&[MAGIC, &VERSION.to_le_bytes()].concat());
        let (survey, starts, windows, checkpoints, sums, cuts, lost) = Default::default();
        let (records, extent, passed, cut_byte) = Default::default();
        let page_bounds = vec![out.len() as u64];
        Self {
            stamp,
            format,
            compression,
            log,
            survey,
            records,
            extent,
            starts,
            out,
            page_bounds,
            windows,
            checkpoints,
            passed,
            cut_byte,
            sums,
            cuts,
            frame_cuts: Vec::new(),
            zeros_checked: false,
            has_ranges: true,
            is_one_chunk: false,
            lost,
        }
    }

    /// Adds consecutive records, of which those in `lost` are damaged. So are any that were left out before them.
    pub fn add(&mut self, first: u64, bounds: &[u64], access: RandomAccess, lost: &[u64]) -> Result<()> {
        self.take_checkpoints()?;
        self.has_ranges &= access == RandomAccess::Bytes;
        // Such a file is decompressed whole for any one record.
        self.is_one_chunk |=
            access == RandomAccess::FileStart || (!self.has_ranges && self.compression.is_some());
        self.lost.extend((self.records < first).then_some(self.records..first));
        self.lost.extend(lost.iter().map(|&record| record..record + 1));
        while self.records < first {
            self.push(self.extent);
            self.extent = self.extent.max(bounds[0]);
        }
        let is_direct = self.has_ranges && self.compression.is_none();
        for (row, pair) in bounds.windows(2).enumerate() {
            let start = self.extent.max(pair[0]);
            if !is_direct && self.records > 0 && self.cuts_at(start, access, row == 0) {
                self.cuts.push([self.records, start]);
            }
            if self.has_frames() && self.records > 0 && self.follows_frame(start) {
                self.frame_cuts.push([self.records, start]);
            }
            self.push(start);
            self.extent = start.max(pair[1]);
        }
        Ok(())
    }

    #[inline]
    fn push(&mut self, start: u64) {
        self.starts.push(start);
        self.records += 1;
        if self.starts.len() as u64 > page::RECORDS {
            self.end_page();
        }
    }

    fn end_page(&mut self) {
        let mut page = Vec::new();
        page::encode(&self.starts, &mut page);
        self.page_bounds.push(append(&mut self.out, &page)[1]);
        self.starts.drain(..self.starts.len() - 1);
    }

    fn cuts_at(&mut self, start: u64, access: RandomAccess, is_first: bool) -> bool {
        let size = start - self.cuts.last().map_or(0, |cut| cut[1]);
        match access {
            RandomAccess::FileStart => false,
            RandomAccess::Framed { starts_unit, splits } => {
                (starts_unit && is_first && size >= SMALL_CHUNK) || (splits && size >= LARGE_CHUNK)
            }
            RandomAccess::Bytes if self.compression.is_some_and(Compression::has_checkpoints) => {
                let Some([offset, bit, ..]) = self.pass_checkpoints(start) else { return false };
                // What lies between the checkpoint and the record is inflated twice.
                let cuts = 16 * (start - offset) <= size
                    && (bit / 8 - self.cut_byte >= INFLATED_CHUNK || size >= INFLATED_MOST);
                self.cut_byte = if cuts { bit / 8 } else { self.cut_byte };
                cuts
            }
            RandomAccess::Bytes => size >= LARGE_CHUNK,
        }
    }

    fn has_frames(&self) -> bool {
        self.has_ranges && self.compression.is_some_and(|it| !it.has_checkpoints())
    }

    fn follows_frame(&mut self, start: u64) -> bool {
        let size = start - self.frame_cuts.last().map_or(0, |cut| cut[1]);
        // What lies between the frame's start and the record is decompressed twice.
        self.pass_checkpoints(start).is_some_and(|[offset, ..]| 16 * (start - offset) <= size)
    }

    /// The last one up to `start`, unless an earlier record has passed it.
    fn pass_checkpoints(&mut self, start: u64) -> Option<[u64; 4]> {
        let new = self.checkpoints[self.passed..].iter().take_while(|it| it[0] <= start).count();
        self.passed += new;
        self.checkpoints[..self.passed].last().filter(|_| new > 0).copied()
    }

    fn take_checkpoints(&mut self) -> Result<()> {
        let (checkpoints, sums) = self.log.take();
        self.sums.extend(sums);
        for checkpoint in checkpoints {
            let [start, end] = append(&mut self.windows, &zstd::bulk::compress(&checkpoint.window, 1)?);
            self.checkpoints.push([checkpoint.offset, checkpoint.bit, start, end]);
        }
        Ok(())
    }

    /// `errors` are those that were skipped in the file. Without any, it is given to `keep`.
    pub fn finish(mut self, errors: Vec<Error>, keep: impl FnOnce(Buffer) -> Option<Index>) -> Result<Index> {
        self.take_checkpoints()?;
        if self.records > 0 {
            self.starts.push(self.extent);
            self.end_page();
        }
        let mut fingerprint = Digest::new(CrcAlgorithm::Crc64Nvme);
        [self.stamp.size, self.stamp.ends, self.records]
            .iter()
            .for_each(|it| fingerprint.update(&it.to_le_bytes()));
        fingerprint.update(&self.out[self.page_bounds[0] as usize..]);
        if !self.has_ranges {
            self.page_bounds.truncate(1);
            self.out.truncate(self.page_bounds[0] as usize);
        }
        if self.is_one_chunk {
            self.cuts.clear();
        }
        let has_frames = self.has_frames();
        let (out, shift) =
            (&mut self.out, |[offset, bit, start, end]: [u64; 4], by| [offset, bit, start + by, end + by]);
        self.checkpoints.iter_mut().for_each(|it| *it = shift(*it, out.len() as u64));
        out.extend(&self.windows);
        self.survey.close_file();
        let survey = zstd::bulk::compress(self.survey.to_json().as_bytes(), 1)?;
        let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
        let ends: Vec<u64> =
            [0].into_iter().chain(self.frame_cuts.iter().map(|cut| cut[1])).chain([self.extent]).collect();
        let frames = has_frames.then(|| Frames {
            cuts: append(out, &words(self.frame_cuts.as_flattened())),
            largest: ends.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0),
        });
        let summary = json!(Summary {
            file: self.stamp,
            format: self.format.to_owned(),
            compression: self.compression.map_or("none", Compression::name).to_owned(),
            records: self.records,
            extent: self.extent,
            fingerprint: fingerprint.finalize(),
            ranges: self.has_ranges,
            zeros_checked: self.zeros_checked,
            frames,
            parts: Parts {
                pages: append(out, &words(&self.page_bounds)),
                checkpoints: append(out, &words(self.checkpoints.as_flattened())),
                cuts: append(out, &words(self.cuts.as_flattened())),
                sums: append(out, &self.sums.iter().flat_map(|sum| sum.to_le_bytes()).collect::<Vec<u8>>()),
                survey: append(out, &survey),
            },
        });
        let [start, _] = append(out, summary.to_string().as_bytes());
        out.extend(&start.to_le_bytes());
        let index = if errors.is_empty() { keep(self.out) } else { Index::in_memory(self.out) };
        let index = index.ok_or_else(|| Error::corrupt("the new index cannot be read, which is a bug"))?;
        Ok(Index { lost: self.lost, errors, ..index })
    }
}

/// Adds a part with its checksum, and says where it starts and ends.
fn append(out: &mut Buffer, bytes: &[u8]) -> [u64; 2] {
    let start = out.len() as u64;
    out.extend(bytes);
    out.extend(&checksum(bytes));
    [start, out.len() as u64]
}
