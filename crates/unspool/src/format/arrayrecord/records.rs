//! Decoding the records of runs, on the threads that parse them.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use super::ArrayRecord;
use super::chunk::{DecodedRecords, check_size};
use super::footer::misplaced;
use super::layout::Header;
use crate::allowance;
use crate::buffer::Buffer;
use crate::error::{Partial, Result};
use crate::limits::Limits;
use crate::panics::lock;
use crate::payload::FrameReader;
use crate::record::{GROUP_SIZE, Group, RecordDetails, Run};

/// Decoded bytes from which the scan is asked for their memory.
const ASKED_FROM: u64 = 64 << 10;
/// A chunk that is this many times larger than its bounds tell is not kept with its block.
const KEPT_UP_TO: u64 = 8;

type Outcome = Arc<Result<DecodedRecords>>;
type Visit<'a> = &'a mut dyn FnMut(Group<'_>) -> Partial<usize>;

/// Adds bounds for the records of a chunk, which share its bytes evenly. `bounds` is empty, or ends at its start.
pub(super) fn push_bounds(bounds: &mut Vec<u64>, chunk: Range<u64>, records: u64, stretch: u64) {
    let (start, end) = (chunk.start * stretch, chunk.end * stretch);
    bounds.pop();
    bounds.extend((0..records).map(|nth| start + (end - start) / records * nth));
    bounds.push(end);
}

/// The chunks of a block whose records are in groups.
pub(super) struct GroupedChunks {
    stored: Buffer,
    chunks: Vec<Chunk>,
    /// The last that was too large to keep, by its offset.
    recent: Mutex<Option<(u64, Outcome)>>,
}

struct Chunk {
    header: Header,
    rows: Range<usize>,
    decoded: OnceLock<Outcome>,
}

impl GroupedChunks {
    /// `stored` starts with the first of these.
    pub fn new(stored: Buffer, headers: Vec<Header>) -> Self {
        let mut end = 0;
        let chunk = |header: Header| {
            let start = end;
            end += header.records as usize;
            Chunk { header, rows: start..end, decoded: OnceLock::new() }
        };
        Self { stored, chunks: headers.into_iter().map(chunk).collect(), recent: Mutex::default() }
    }

    fn chunk(&self, row: usize) -> Option<&Chunk> {
        self.chunks.get(self.chunks.partition_point(|chunk| chunk.rows.end <= row))
    }

    /// An error is remembered too, since skipping asks for each lost record.
    fn decoded(&self, chunk: &Chunk, run: &Run, limits: &Limits) -> Result<Outcome> {
        let Chunk { header, rows, decoded } = chunk;
        let recent = || lock(&self.recent);
        let last = || recent().clone().filter(|it| it.0 == header.offset).map(|it| it.1);
        if let Some(known) = decoded.get().cloned().or_else(last) {
            return Ok(known);
        }
        check_size(header, limits)?;
        let counted = run.block.bounds.get(rows.end).map_or(0, |end| end - run.block.bounds[rows.start]);
        allowance::take(header.decoded.saturating_sub(counted) as usize)?;
        let stored = &self.stored[(header.offset - self.chunks[0].header.offset) as usize..];
        let decode = || Arc::new(DecodedRecords::of(header, stored, limits));
        if header.decoded / KEPT_UP_TO <= counted {
            return Ok(decoded.get_or_init(decode).clone());
        }
        let outcome = decode();
        *recent() = Some((header.offset, outcome.clone()));
        Ok(outcome)
    }

    fn each_group(&self, run: &Run, most: usize, limits: &Limits, visit: Visit<'_>) -> Partial<usize> {
        let mut row = run.rows.start;
        while let Some(chunk) = self.chunk(row).filter(|_| row < run.rows.end) {
            let (good, first) = (row - run.rows.start, run.block.first_record);
            let outcome = self.decoded(chunk, run, limits);
            let decoded = match outcome.as_deref().and_then(Result::as_ref) {
                Ok(decoded) => decoded,
                Err(error) => {
                    let lost = first + chunk.rows.start as u64..first + chunk.rows.end as u64;
                    return Partial { good, error: Some(error.clone().with_lost_records(lost)) };
                }
            };
            let end = run.rows.end.min(chunk.rows.end).min(row.saturating_add(most));
            let bounds = &decoded.bounds[row - chunk.rows.start..=end - chunk.rows.start];
            let fitting = bounds.partition_point(|&end| end - bounds[0] <= GROUP_SIZE as u64).max(2);
            let is_small = |pair: &&[u64]| pair[1] - pair[0] <= limits.record_size;
            let count = bounds[..fitting].windows(2).take_while(is_small).count();
            if count == 0 {
                return Partial { good, error: limits.check_record(bounds[1] - bounds[0]).err() };
            }
            let bytes = &decoded.bytes[bounds[0] as usize..bounds[count] as usize];
            let outcome = visit(Group::new(bytes, &bounds[..=count]));
            if outcome.error.is_some() {
                return outcome.map(|more| good + more);
            }
            row += count;
        }
        Partial::whole(run.len())
    }
}

impl RecordDetails for GroupedChunks {
    /// That of its chunk.
    fn offset(&self, row: usize) -> Option<u64> {
        Some(self.chunk(row)?.header.offset)
    }
}

/// For records that are each a chunk.
fn each_single(
    run: &Run,
    most: usize,
    limits: &Limits,
    scratch: &mut Buffer,
    out: &mut DecodedRecords,
    visit: Visit<'_>,
) -> Partial<usize> {
    let mut row = run.rows.start;
    Run::each_group(std::slice::from_ref(run), most, scratch, |stored| {
        let mut done = Partial::whole(0);
        while done.error.is_none() && done.good < stored.len() {
            out.truncate(0);
            let mut error = None;
            while let nth = done.good + out.len()
                && (nth < stored.len() && out.bytes.len() < GROUP_SIZE && error.is_none())
            {
                error = add_single(stored.record(nth), run.block.place(row + nth).2, limits, out).err();
            }
            let visited = Partial { good: (), error }.then(|()| visit(Group::new(&out.bytes, &out.bounds)));
            done = visited.map(|more| done.good + more);
        }
        row += done.good;
        done
    })
}

#[inline]
fn add_single(stored: &[u8], offset: u64, limits: &Limits, out: &mut DecodedRecords) -> Result<()> {
    let header = Header::read(stored, offset)?;
    if header.records != 1 {
        return Err(misplaced());
    }
    // The scan reckons with the stored bytes, and with somewhat more output.
    if header.decoded >= ASKED_FROM.min(16 * stored.len() as u64) {
        check_size(&header, limits)?;
        allowance::take(header.decoded.saturating_sub(header.size) as usize)?;
    }
    out.add(&header, stored, limits)
}

impl FrameReader for ArrayRecord {
    fn each_group(
        runs: &[Run],
        most: usize,
        limits: &Limits,
        scratch: &mut Buffer,
        mut visit: impl FnMut(Group<'_>) -> Partial<usize>,
    ) -> Partial<usize> {
        let (mut done, mut out) = (0, None);
        for run in runs {
            let outcome = match run.block.details::<GroupedChunks>() {
                Some(groups) => groups.each_group(run, most, limits, &mut visit),
                None => {
                    let room = || DecodedRecords::with_capacity((3 * run.size()).min(GROUP_SIZE * 3 / 2));
                    each_single(run, most, limits, scratch, out.get_or_insert_with(room), &mut visit)
                }
            };
            if outcome.error.is_some() {
                return outcome.map(|more| done + more);
            }
            done += outcome.good;
        }
        Partial::whole(done)
    }

    #[inline]
    fn payload(record: &[u8]) -> Result<&[u8]> {
        Ok(record)
    }

    #[inline]
    fn unchecked_payload(record: &[u8]) -> &[u8] {
        record
    }
}
