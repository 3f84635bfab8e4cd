//! Decoded blocks of a small dataset, kept for reads by position that would each decode a page or a block again.
//!
//! It only saves time. After any error it is off for good, so errors are always those of reading without it.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::{Costs, Cutting, LoadedBlock, Lookup, RecordSource, Span};
use crate::batch::Batch;
use crate::column::Column;

/// In the whole process, however many datasets it has.
pub(super) const MOST_CACHED: u64 = 256 << 20;
const BLOCK_SIZE: u64 = 4 << 20;
/// Loading a block takes as long as several reads without it, so a few lookups never do.
const READS_BEFORE_LOADING: u32 = 4;

static RESERVED: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub(super) struct BlockCache {
    /// Never waited for, since after a `fork` the lock may belong to a thread that does not exist.
    blocks: Mutex<Option<Arc<Blocks>>>,
    is_off: AtomicBool,
}

/// All blocks of a source, with the memory for them reserved.
pub(super) struct Blocks {
    process: u32,
    size: u64,
    entries: Vec<Entry>,
    /// The records that were read, and about the bytes that they take in a block.
    seen: [AtomicU64; 2],
}

struct Entry {
    span: Span,
    reads: AtomicU32,
    loaded: OnceLock<LoadedBlock>,
}

impl BlockCache {
    /// `None` if they do not all fit, since a part of a shuffled dataset would seldom be hit.
    pub fn blocks(&self, source: &dyn RecordSource) -> Option<Arc<Blocks>> {
        let mut blocks = self.blocks.try_lock().ok().filter(|_| !self.is_off.load(Relaxed))?;
        if let Some(parents) = blocks.take_if(|it| it.process != std::process::id()) {
            // Its threads may have held the locks of these blocks.
            RESERVED.fetch_sub(parents.size, Relaxed);
            std::mem::forget(parents);
        }
        if blocks.is_none() {
            *blocks = Blocks::reserve(source).map(Arc::new);
            self.is_off.store(blocks.is_none(), Relaxed);
        }
        blocks.clone()
    }

    pub fn turn_off(&self) {
        self.is_off.store(true, Relaxed);
        if let Ok(mut blocks) = self.blocks.try_lock() {
            blocks.take();
        }
    }
}

impl Blocks {
    fn reserve(source: &dyn RecordSource) -> Option<Self> {
        let spans = source.blocks(Cutting::shuffled(BLOCK_SIZE)).ok()?;
        // An index that proved damaged was built again, and may now list fewer records.
        (spans.iter().map(Span::len).sum::<u64>() == source.len()).then_some(())?;
        let size: u64 = spans.iter().map(|span| span.size).sum();
        RESERVED
            .fetch_update(Relaxed, Relaxed, |all| Some(all + size).filter(|&all| all <= MOST_CACHED))
            .ok()?;
        let entry = |span| Entry { span, reads: AtomicU32::new(0), loaded: OnceLock::new() };
        let entries = spans.into_iter().map(entry).collect();
        Some(Self { process: std::process::id(), size, entries, seen: Default::default() })
    }

    pub fn note(&self, batch: &Batch, costs: Costs) {
        let size = batch.columns.iter().map(Column::size).sum::<usize>();
        let varying = size.saturating_sub(batch.len().saturating_mul(costs.row_size));
        self.seen[0].fetch_add(batch.len() as u64, Relaxed);
        self.seen[1].fetch_add((varying as f64 / costs.growth) as u64, Relaxed);
    }

    /// Whether so many records fit, to judge by those that were read. A file only suggests what its columns decode to.
    pub fn seem_to_fit(&self, records: u64) -> bool {
        let [count, size] = self.seen.each_ref().map(|it| it.load(Relaxed));
        (size / count.max(1)).saturating_mul(records) <= MOST_CACHED
    }

    /// Gives each lookup its block, if that is loaded or has now been read often enough.
    pub fn attach<'a>(
        &'a self,
        source: &dyn RecordSource,
        lookups: &[Lookup<'_>],
        may_load: impl Fn(&Span) -> bool,
    ) -> Vec<Lookup<'a>> {
        let number =
            |it: &Lookup<'_>| self.entries.partition_point(|entry| entry.span.positions.end <= it.position);
        let numbers: Vec<usize> = lookups.iter().map(number).collect();
        let mut missing = numbers.clone();
        missing.retain(|&number| self.entries[number].loaded.get().is_none());
        // In stored order, so that a decompressor goes on from one block to the next.
        missing.sort_unstable();
        missing.dedup();
        for Entry { span, reads, loaded } in missing.into_iter().map(|number| &self.entries[number]) {
            if reads.fetch_add(1, Relaxed) >= READS_BEFORE_LOADING && may_load(span) {
                loaded.get_or_init(|| source.load(span.positions.clone()));
            }
        }
        let with_block = |(lookup, number): (&Lookup<'_>, usize)| Lookup {
            block: self.entries[number].loaded.get(),
            ..Lookup::new(lookup.position, lookup.salt)
        };
        lookups.iter().zip(numbers).map(with_block).collect()
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        RESERVED.fetch_sub(self.size, Relaxed);
    }
}
