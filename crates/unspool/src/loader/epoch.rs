//! The batches that one rank has left of one epoch.

use std::ops::Range;
use std::sync::Arc;

use super::sampler::{BlockSampler, Permutation, Sampler, Sequential, Windowing, shuffled_block_size};
use super::share::{Last, Share};
use super::windows::Windows;
use crate::access::{BatchReader, Found, Indices, Lookup, Read};
use crate::batch::Batches;
use crate::error::Result;
use crate::hash;

/// How positions map to records.
#[derive(Clone, Copy)]
pub(super) enum Shuffle {
    None,
    Full,
    Block { lanes: u64, windowing: Windowing },
}

/// All that decides which batches a loop gives.
#[derive(Clone, Copy)]
pub struct Epoch {
    pub(super) shuffle: Shuffle,
    pub(super) seed: u64,
    pub(super) number: u64,
    pub(super) share: Share,
}

impl Epoch {
    /// The batches that are left.
    pub fn batches(&self, access: &BatchReader) -> Result<Batches> {
        let share = self.share;
        let (source, key) = (&access.source, hash::seed(&[self.seed, self.number]));
        let plain = |sampler| Order { sampler, windows: None, share, key };
        let by_blocks = |sampler| Order::by_blocks(Arc::new(sampler), access, share, key);
        let order = match self.shuffle {
            Shuffle::Full => plain(Arc::new(Permutation::new(share.len, key))),
            Shuffle::Block { lanes, windowing } => {
                let blocks = source.blocks(shuffled_block_size(source.costs().extent))?;
                by_blocks(BlockSampler::shuffled(&blocks, lanes, key, windowing))
            }
            Shuffle::None if source.costs().prefers_blocks => {
                by_blocks(BlockSampler::in_order(&source.blocks(BlockSampler::BLOCK_SIZE)?))
            }
            Shuffle::None => plain(Arc::new(Sequential)),
        };
        access.batches(order, share.rows(), share.batch_size as usize, share.last == Last::Pad)
    }

    /// What the random choices of a transform in one of its steps depend on: seed, epoch, position and rank.
    pub fn seed_of_step(&self, step: u64) -> [u64; 4] {
        [self.seed, self.number, self.share.after(step), self.share.rank]
    }
}

/// A rank's share of a sampler's order.
struct Order {
    sampler: Arc<dyn Sampler>,
    windows: Option<Windows>,
    share: Share,
    key: u64,
}

impl Order {
    fn by_blocks(sampler: Arc<BlockSampler>, access: &BatchReader, share: Share, key: u64) -> Self {
        Self { windows: Some(Windows::new(sampler.clone(), access, share.world_size)), sampler, share, key }
    }

    fn read_each(&self, positions: impl Iterator<Item = u64>, salt: u64, read: Read<'_>) -> Result<Found> {
        read(&positions.map(|position| Lookup::new(self.sampler.at(position), salt)).collect::<Vec<_>>())
    }
}

impl Indices for Order {
    fn read(&self, rows: Range<u64>, read: Read<'_>) -> Result<Found> {
        let position = |row| self.share.position(row);
        match &self.windows {
            Some(windows) => windows.read(rows, position, self.key, read),
            None => self.read_each(rows.map(position), self.key, read),
        }
    }

    fn release(&self, rows: Range<u64>) {
        if let Some(windows) = &self.windows {
            // Padding goes back a step from the end.
            let last_needed = self.share.len.saturating_sub(self.share.step());
            windows.release(rows, |row| self.share.unwrapped(row).min(last_needed));
        }
    }

    fn abandon(&self) {
        self.windows.iter().for_each(Windows::abandon);
    }

    fn distances(&self) -> u64 {
        self.share.len.div_ceil(self.share.step()) - 1
    }

    /// What the same row of a later step has, so no two are the same on any rank.
    fn stand_ins(&self, rows: &[u64], distance: u64) -> Vec<Option<u64>> {
        let (len, step) = (self.share.len, self.share.step());
        let later = |&row: &u64| (self.share.position(row) + distance * step) % len.next_multiple_of(step);
        rows.iter().map(|row| Some(later(row)).filter(|&position| position < len)).collect()
    }

    fn read_stand_ins(&self, positions: &[u64], read: Read<'_>) -> Result<Found> {
        match &self.windows {
            Some(windows) => windows.read_held(positions, read),
            None => self.read_each(positions.iter().copied(), 0, read),
        }
    }

    fn is_padding(&self, row: u64) -> bool {
        self.share.unwrapped(row) >= self.share.len
    }
}
