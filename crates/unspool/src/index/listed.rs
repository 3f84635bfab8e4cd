//! The index of a file with a [`RecordTable`]. Its pages are read from that table when they are first needed.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::{Budget, Builder, Index, Indexer, MOST_COUNT, Stamp, page};
use crate::error::Result;
use crate::hash;
use crate::io::Trail;
use crate::record::RecordTable;
use crate::scan::OnError;

/// Pages that are read together where that costs a round trip, or decompressing.
const FAR_PAGES: u64 = 64;
/// Files are checked against a checksum of their whole if the dataset has at most these bytes. A larger one
/// would have to be read before a shuffle could start.
const MOST_CHECKED: u64 = 256 << 20;

type Pages = Box<[Box<[u8]>]>;

pub(super) struct Listed {
    pub table: Arc<dyn RecordTable>,
    stretches: Vec<OnceLock<Pages>>,
    /// In a stretch.
    pages: u64,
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
        let mut sizes = self.files.sources.iter().filter_map(|it| it.size);
        if self.checks || sizes.try_fold(MOST_CHECKED, u64::checked_sub).is_some() {
            table.check()?;
        }
        let pages = if source.is_remote() || compression.is_some() { FAR_PAGES } else { 4 };
        let stretches = (0..records.div_ceil(pages * page::RECORDS)).map(|_| OnceLock::new()).collect();
        let empty = Builder::new(stamp, self.files.format_id(), compression, Trail::default());
        let empty = empty.finish(Vec::new(), Index::in_memory)?;
        Ok(Some(Index {
            records,
            extent,
            fingerprint: hash::seed(&[empty.fingerprint, records, extent]),
            survey: None,
            listed: Some(Listed { table, stretches, pages }),
            ..empty
        }))
    }
}

impl Listed {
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
