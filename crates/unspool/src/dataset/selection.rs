//! The records that one scan goes over: all of them, ranges of them, or a sample for inference.
//!
//! The sample depends on the data alone, never on threads or timing.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Snapshot;
use super::partitions::Trims;
use crate::access::RecordReader;
use crate::catalog::Files;
use crate::error::Result;
use crate::io::Reading;
use crate::record::{Framed, Framer, FramerAdapter, Reader};
use crate::scan::{OnError, Pacing, SkipLog};

/// A dataset stored in at most this many bytes is read whole,
const SMALL: u64 = 64 << 20;
/// unless a file decompresses to more than its share of this, and to more than `SMALL`.
const SMALL_DECOMPRESSED: u64 = 1 << 30;
const SAMPLE_SIZE: u64 = 32 << 20;
const SAMPLE_FILES: usize = 16;
/// No larger than a gzip file with no records.
const PERHAPS_EMPTY: u64 = 20;

type Ranges = Arc<[Option<Range<u64>>]>;

/// The starts of some files, or all records.
#[derive(Clone)]
pub(crate) struct Selection {
    /// Each file with the bytes, after decompression, past which no further record starts.
    parts: Arc<[(usize, u64)]>,
    /// For each part, its records if it has only some, and the indexes that find those.
    ranges: Option<(Ranges, Arc<RecordReader>)>,
    reading: Reading,
    cut_short: Arc<AtomicBool>,
    snapshot: Option<Arc<Snapshot>>,
    /// Where damage is noted, if it is to be skipped.
    pub skip_log: Option<SkipLog>,
}

impl Selection {
    fn new(parts: impl Iterator<Item = (usize, u64)>, reading: Reading) -> Self {
        Self {
            parts: parts.collect(),
            ranges: None,
            reading,
            cut_short: Arc::default(),
            snapshot: None,
            skip_log: None,
        }
    }

    pub fn on_error(self, on_error: OnError) -> Self {
        Self { skip_log: on_error.skip_log(), ..self }
    }

    pub fn checked_against(self, snapshot: Snapshot) -> Self {
        Self { snapshot: Some(Arc::new(snapshot)), ..self }
    }

    /// Whether what was read of a file so far is of the one that the pass first saw.
    pub fn confirm(&self, file: usize) -> Result<()> {
        self.snapshot.as_ref().map_or(Ok(()), |snapshot| snapshot.confirm(file))
    }

    pub fn all(files: &Files) -> Self {
        Self::new((0..files.sources.len()).map(|file| (file, u64::MAX)), Reading::Whole)
    }

    pub fn of_ranges(parts: Vec<(usize, Option<Range<u64>>)>, reader: RecordReader) -> Self {
        let selection = Self::new(parts.iter().map(|part| (part.0, u64::MAX)), Reading::Whole);
        Self { ranges: Some((parts.into_iter().map(|part| part.1).collect(), Arc::new(reader))), ..selection }
    }

    pub fn sample(files: &Files) -> Self {
        let sizes = || files.sources.iter().map(|source| source.size).enumerate();
        if let Some(total @ ..=SMALL) = sizes().map(|(_, size)| size).sum::<Option<u64>>() {
            let share = |size: u64| {
                (size * SMALL_DECOMPRESSED / total.max(1))
                    .max(size.saturating_mul(2000).clamp(1 << 20, SMALL))
            };
            return Self::new(sizes().map(|(file, size)| (file, share(size.unwrap_or(0)))), Reading::Sample);
        }
        let filled = sizes().filter(|(_, size)| size.is_none_or(|size| size > PERHAPS_EMPTY));
        let mut filled: Vec<usize> = filled.map(|(file, _)| file).collect();
        if filled.is_empty() {
            filled.extend(0..files.sources.len());
        }
        let count = filled.len().min(SAMPLE_FILES);
        let spread = (0..count).map(|nth| filled[nth * (filled.len() - 1) / (count - 1).max(1)]);
        Self::new(spread.map(|file| (file, SAMPLE_SIZE / count as u64)), Reading::Sample)
    }

    /// With a trimmed file's allowance counted from its first record that is kept.
    pub(super) fn trimmed(self, trims: &Trims, files: &Arc<Files>, pacing: Pacing) -> Self {
        let range = |&(file, allowance): &(usize, u64)| {
            let (index, records) = trims.get(&file)?;
            let most = (allowance / (index.extent / index.records.max(1)).max(1)).max(1);
            let end = records.end.min(records.start.saturating_add(most));
            self.cut_short.fetch_or(end < records.end, Ordering::Relaxed);
            Some(records.start..end)
        };
        let indexes = (0..files.sources.len()).map(|file| Some(trims.get(&file)?.0.clone())).collect();
        let reader = Arc::new(RecordReader::new(files.clone(), indexes, pacing));
        Self { ranges: Some((self.parts.iter().map(range).collect(), reader)), ..self }
    }

    /// Whether the scan has gone over all of every file.
    pub fn was_complete(&self, files: &Files) -> bool {
        self.len() == files.sources.len() && !self.cut_short.load(Ordering::Relaxed)
    }

    pub fn len(&self) -> usize {
        self.parts.len()
    }

    pub fn open(&self, files: &Files, part: usize) -> Result<Option<Box<dyn Framer>>> {
        let (file, allowance) = self.parts[part];
        let limit = |inner| Limited { allowance, cut_short: self.cut_short.clone() }.around(inner);
        let open = |seen| match &self.ranges {
            Some((ranges, reader)) if let Some(records) = &ranges[part] => {
                let opened = reader.framer(file, records.clone());
                files.sources[file].check(seen).and(opened)
            }
            _ => files.unchanged_framer(file, self.reading, seen).map(|framer| framer.map(limit)),
        };
        let opened = match &self.snapshot {
            Some(snapshot) => snapshot.watch(file, open),
            None => open(None),
        };
        match &self.skip_log {
            Some(skip_log) => skip_log.tolerate(file, opened),
            None => opened,
        }
    }
}

/// Ends a file at the first record that starts past the allowance.
struct Limited {
    allowance: u64,
    cut_short: Arc<AtomicBool>,
}

impl FramerAdapter for Limited {
    fn next(&mut self, inner: &mut dyn Framer, reader: Reader) -> Framed {
        let mut framed = inner.next(reader);
        // By the record, since where blocks end depends on who reads them.
        if let Some(block) = &mut framed.block {
            let least = inner.least_surveyed().saturating_sub(block.first_record) as usize;
            let within = block.bounds.partition_point(|&start| start < self.allowance).max(least).max(1);
            if within + 1 < block.bounds.len() {
                block.bounds.truncate(within + 1);
            } else if within == block.bounds.len()
                || least >= block.bounds.len()
                || matches!(framed.end, Some(Ok(())))
            {
                return framed;
            }
            self.cut_short.store(true, Ordering::Relaxed);
            framed.end = Some(Ok(()));
        }
        framed
    }
}
