//! The index of a file with a [`RecordTable`]. Its pages are read from that table when they are first needed.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::{Budget, Builder, Frames, Index, Indexer, MOST_COUNT, Stamp, page};
use crate::error::{ErrorKind, Result};
use crate::hash;
use crate::io::CheckpointLog;
use crate::record::RecordTable;
use crate::scan::OnError;

/// Pages that are read together where that costs a round trip, or decompressing.
const FAR_PAGES: u64 = 64;
const PAUSE: Duration = Duration::from_micros(500);

type Pages = Box<[Box<[u8]>]>;

pub(super) struct TableIndex {
    pub table: Arc<dyn RecordTable>,
    stretches: Vec<OnceLock<Pages>>,
    /// In a stretch.
    pages: u64,
    whole: Option<WholeCheck>,
}

/// The check of a whole file, which is made once, before the first of its records is given out.
#[derive(Default)]
struct WholeCheck {
    outcome: OnceLock<Result<()>>,
    /// The process in which a thread is at it. A lock could not be waited for after a `fork`.
    checker: AtomicU32,
}

/// Lets another thread try, also after a panic.
struct Checking<'a>(&'a AtomicU32);

impl Drop for Checking<'_> {
    fn drop(&mut self) {
        self.0.store(0, SeqCst);
    }
}

impl Index {
    /// Whether no record is given out before all of the file has been read.
    pub fn is_checked_whole(&self) -> bool {
        self.listed.as_ref().is_some_and(|it| it.whole.is_some())
    }

    /// For each read of such a file. `loaded` has the bytes of all records, if that read was of all.
    pub fn check_whole(&self, loaded: Option<&[u8]>) -> Result<()> {
        let Some(TableIndex { table, whole: Some(whole), .. }) = &self.listed else { return Ok(()) };
        loop {
            if let Some(outcome) = whole.outcome.get() {
                return outcome.clone();
            }
            if whole.checker.swap(std::process::id(), SeqCst) == std::process::id() {
                std::thread::sleep(PAUSE);
                continue;
            }
            let _checking = Checking(&whole.checker);
            if whole.outcome.get().is_none() {
                let outcome = match table.check(loaded) {
                    Err(error) if error.kind() != ErrorKind::Corrupt => return Err(error),
                    outcome => outcome.map_err(|error| error.with_lost_records(0..self.records)),
                };
                let _is_the_first = whole.outcome.set(outcome);
            }
        }
    }
}

impl Indexer {
    /// `None` if the format has no table for this file.
    pub(super) fn listed(&self, file: usize) -> Result<Option<Index>> {
        let source = &self.files.sources[file];
        let Some(table) = self.files.format.table(source)? else { return Ok(None) };
        let (stamp, records, extent) = (Stamp::take(source)?.0, table.records(), table.extent());
        let compression = table.compression();
        if records.max(extent) >= MOST_COUNT || (compression.is_none() && extent != stamp.size) {
            return Ok(None);
        }
        // Skipping must know beforehand which records are lost.
        if self.checks || self.on_error == OnError::Skip {
            let step = FAR_PAGES * page::RECORDS;
            for start in (0..records).step_by(step as usize) {
                table.bounds(start..records.min(start + step)).into_result()?;
            }
        }
        let whole = table.is_checked_whole().then(WholeCheck::default);
        let pages = if source.is_remote() || compression.is_some() { FAR_PAGES } else { 4 };
        let stretches = (0..records.div_ceil(pages * page::RECORDS)).map(|_| OnceLock::new()).collect();
        let empty = Builder::new(stamp, self.files.format_id(), compression, CheckpointLog::default());
        let empty = empty.finish(Vec::new(), Index::in_memory)?;
        Ok(Some(Index {
            records,
            extent,
            fingerprint: hash::seed(&[empty.fingerprint, records, extent]),
            survey: None,
            frames: empty.frames.map(|frames| Frames { largest: extent, ..frames }),
            listed: Some(TableIndex { table, stretches, pages, whole }),
            ..empty
        }))
    }
}

impl TableIndex {
    /// As [`Index::bounds`].
    pub fn bounds(&self, records: Range<u64>, budget: &Budget) -> Option<Vec<u64>> {
        let (mut bounds, mut next, per_stretch) = (Vec::new(), records.start, self.pages * page::RECORDS);
        while next < records.end {
            bounds.pop();
            let (stretch, start) =
                (self.stretches.get((next / per_stretch) as usize)?, next - next % per_stretch);
            if stretch.get().is_none() {
                let whole = start..self.table.records().min(start + per_stretch);
                if !budget.take(3 * (whole.end - start) as usize) {
                    bounds.extend(self.table.bounds(next..records.end).into_result().ok()?);
                    break;
                }
                let _another_thread_was_first = stretch.set(self.pages_of(whole)?);
            }
            let first = next % page::RECORDS;
            let rows = first as usize..page::RECORDS.min(first + records.end - next) as usize;
            let page = stretch.get()?.get(((next - start) / page::RECORDS) as usize)?;
            next += rows.len() as u64;
            page::decode(page, rows, &mut bounds)?;
        }
        (bounds.is_sorted() && *bounds.last()? <= self.table.extent()).then_some(bounds)
    }

    fn pages_of(&self, records: Range<u64>) -> Option<Box<[Box<[u8]>]>> {
        let (bounds, size) = (self.table.bounds(records).into_result().ok()?, page::RECORDS as usize);
        let encode = |start: usize| {
            let mut page = Vec::new();
            page::encode(&bounds[start..bounds.len().min(start + size + 1)], &mut page);
            page.into()
        };
        Some((0..bounds.len() - 1).step_by(size).map(encode).collect())
    }
}
