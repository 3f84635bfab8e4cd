//! Cutting a dataset into parts, for other processes or for the threads of a scan.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::draws::Draws;
use super::{Dataset, Selection};
use crate::access::RecordReader;
use crate::catalog::Files;
use crate::error::{Error, Result};
use crate::index::{Chunk, Index, Stamp};
use crate::scan::SkipLog;

/// With more files than this, each thread has whole ones to inflate.
const FEW_FILES: usize = 256;

/// The files of a partition or a slice that it has only some records of.
pub(crate) type Trims = BTreeMap<usize, (Arc<Index>, Range<u64>)>;

/// The least that a partition has: a file, a first record, and bytes.
type Unit = (usize, u64, u64);

impl Dataset {
    /// At most `count` datasets of like size that have each record once, in order.
    ///
    /// They are whole files, unless all files have a saved index, or are few and list their records.
    pub fn partitions(&self, count: usize) -> Result<Vec<Self>> {
        if count == 0 {
            return Err(Error::argument("there is at least one partition"));
        }
        let whole = self.refreshed()?;
        // Many files share out well as they are, which spares opening each.
        let is_few = self.files.sources.len() < count.saturating_mul(4);
        let indexes =
            whole.indexer().find_available().or_else(|| is_few.then(|| whole.indexer().of_tables())?);
        let units = whole.units(indexes.as_deref(), count)?;
        let (mut starts, mut next, mut left) =
            (vec![(0, 0)], 0, units.iter().map(|unit| unit.2).sum::<u64>());
        for parts in (2..=count.min(units.len())).rev() {
            let (share, mut size) = (left / parts as u64, 0);
            while size == 0 || (size + units[next].2 / 2 < share && units.len() - next >= parts) {
                (size, next) = (size + units[next].2, next + 1);
            }
            left -= size;
            starts.push((units[next].0, units[next].1));
        }
        starts.push((self.files.sources.len(), 0));
        // Together, their first passes are the next pass of the whole.
        let seed = self.next_pass();
        let part = |pair: &[(usize, u64)]| {
            Ok(Self {
                draws: Draws::starting_with(seed),
                ..whole.part(pair[0], pair[1], indexes.as_deref())?
            })
        };
        starts.windows(2).map(part).collect()
    }

    fn units(&self, indexes: Option<&[Arc<Index>]>, count: usize) -> Result<Vec<Unit>> {
        let Some(indexes) = indexes else {
            let sizes = self.files.sources.iter().map(|source| source.size.unwrap_or(1)).enumerate();
            return Ok(sizes.filter(|(_, size)| *size > 0).map(|(file, size)| (file, 0, size)).collect());
        };
        let size = indexes.iter().map(|index| index.extent).sum::<u64>() / (count as u64).saturating_mul(32);
        let mut units = Vec::new();
        for (file, index) in indexes.iter().enumerate() {
            let whole = || vec![Chunk { records: 0..index.records, size: index.extent }];
            let chunks = index
                .chunks(size)
                .filter(|_| !index.is_sequential() && !index.is_checked_whole())
                .unwrap_or_else(whole);
            let own = self.records_of(file, index)?;
            let chunks =
                chunks.iter().filter(|it| it.records.start.max(own.start) < it.records.end.min(own.end));
            units.extend(chunks.map(|it| {
                (file, if it.records.start > own.start { it.records.start } else { 0 }, it.size.max(1))
            }));
        }
        Ok(units)
    }

    pub(super) fn part(
        &self,
        start: (usize, u64),
        end: (usize, u64),
        indexes: Option<&[Arc<Index>]>,
    ) -> Result<Self> {
        let (files, mut trims) = (start.0..end.0 + usize::from(end.1 > 0), Trims::new());
        for file in files.clone() {
            let earlier = self.trims.as_ref().and_then(|trims| trims.get(&file));
            let Some(index) = indexes.map(|all| &all[file]).or(earlier.map(|trim| &trim.0)) else { continue };
            let mut records = self.records_of(file, index)?;
            records.start = if file == start.0 { records.start.max(start.1) } else { records.start };
            records.end = if file == end.0 { end.1 } else { records.end };
            if records != (0..index.records) {
                trims.insert(file - start.0, (index.clone(), records));
            }
        }
        self.with_files(self.files.slice(files), trims)
    }

    /// A part of it, with its schema and filter.
    pub(super) fn with_files(&self, files: Files, trims: Trims) -> Result<Self> {
        let (files, trims) = (Arc::new(files), Some(Arc::new(trims)));
        Self { files, trims, skipped: SkipLog::default(), ..self.clone() }.asking(self.plan.query.clone())
    }

    /// Whether it is a partition or a slice, whose schema is that of other records too.
    #[doc(hidden)]
    pub fn is_part(&self) -> bool {
        self.trims.is_some()
    }

    /// What the selection has of the records that belong to the dataset.
    pub(crate) fn trimmed(&self, selection: Selection) -> Selection {
        match &self.trims {
            Some(trims) => selection.trimmed(trims, &self.files, self.pacing),
            None => selection,
        }
    }

    /// Those of a file that belong to the dataset.
    pub(crate) fn records_of(&self, file: usize, index: &Index) -> Result<Range<u64>> {
        match self.trims.as_ref().and_then(|trims| trims.get(&file)) {
            None => Ok(0..index.records),
            Some((known, records)) if known.fingerprint == index.fingerprint => Ok(records.clone()),
            Some(_) => Err(Stamp::changed().in_file(&self.files.sources[file].path)),
        }
    }

    /// All records. An indexed file with checkpoints or frames is cut so that all threads can decompress it.
    pub(crate) fn everything(&self) -> Selection {
        let (count, indexer) = (self.files.sources.len(), self.indexer());
        let inflates = self.pacing.threads > 1
            && count <= FEW_FILES
            && self.sample.compressions.iter().flatten().next().is_some();
        // The outputs of all threads must fit in memory while they wait for their turn.
        let size = (self.pacing.memory / (4 * self.pacing.threads)) as u64;
        let (mut indexes, mut parts) = (vec![None; count], Vec::new());
        for (file, slot) in indexes.iter_mut().enumerate() {
            let trim = self.trims.as_ref().and_then(|trims| trims.get(&file)).cloned();
            let is_cut = |index: &Arc<Index>| {
                index.compression.is_some() && !index.is_sequential() && index.extent > size
            };
            let whole =
                || inflates.then(|| indexer.find(file))?.filter(is_cut).map(|it| (it.clone(), 0..it.records));
            let Some((index, mut records)) = trim.or_else(whole) else {
                parts.push((file, None));
                continue;
            };
            let mut gathered = 0;
            for chunk in index.chunks(size).filter(|_| inflates && is_cut(&index)).unwrap_or_default() {
                if gathered >= size
                    && records.start < chunk.records.start
                    && chunk.records.start < records.end
                {
                    parts.push((file, Some(records.start..chunk.records.start)));
                    (records.start, gathered) = (chunk.records.start, 0);
                }
                gathered += if chunk.records.start < records.start { 0 } else { chunk.size };
            }
            parts.push((file, Some(records)));
            *slot = Some(index);
        }
        Selection::of_ranges(parts, RecordReader::new(self.files.clone(), indexes, self.pacing))
    }
}
