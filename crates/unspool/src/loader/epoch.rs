//! The batches that one rank has left of one epoch.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::orders::Orders;
use super::share::{Last, Share};
use super::walk::{Place, Walk};
use super::{budget, stream};
use crate::access::{self, BatchReader, Cutting, Found, Indices, Lookup, Order, Read, ShuffleMode};
use crate::batch::Batches;
use crate::error::Result;
use crate::hash;
use crate::order::{
    BlockSampler, Done, Permutation, Sampler, Sequential, Windowing, Windows, shuffled_block_size,
};

/// How positions map to records.
#[derive(Clone, Copy)]
pub(super) enum Shuffle {
    None,
    Full,
    Block { lanes: u64, windowing: Windowing },
}

impl Shuffle {
    pub fn mode(self) -> ShuffleMode {
        match self {
            Self::None => ShuffleMode::None,
            Self::Full => ShuffleMode::Full,
            Self::Block { lanes, .. } => ShuffleMode::Block { lanes },
        }
    }
}

/// The steps of a loop with `steps` or a budget.
#[derive(Clone)]
pub(super) struct Course {
    pub walk: Walk,
    pub orders: Arc<Orders>,
    pub start: Place,
    /// `None` for the rest of the epoch.
    pub steps: Option<u64>,
}

/// All that decides which batches a loop gives.
#[derive(Clone)]
pub struct Epoch {
    pub(super) shuffle: Shuffle,
    pub(super) seed: u64,
    pub(super) number: u64,
    pub(super) share: Share,
    pub(super) course: Option<Course>,
}

impl Epoch {
    /// What a source that draws its own order is told.
    pub(super) fn handed_down(&self) -> access::Shuffle {
        access::Shuffle::new(self.shuffle.mode(), self.seed, self.number)
    }

    /// The batches that are left.
    pub fn batches(&self, access: &BatchReader) -> Result<Batches> {
        let share = self.share;
        if let Some(Course { walk, orders, start, steps }) = self.course.clone() {
            let orders = orders.of(&access.source);
            return match walk {
                Walk::Records { .. } => stream::batches(access, orders, share, start, steps.unwrap_or(0)),
                Walk::Batches { stretches, .. } => {
                    Ok(budget::batches(access, orders, stretches, share, start, steps))
                }
            };
        }
        let (source, key) = (&access.source, hash::seed(&[self.seed, self.number]));
        let plain = |sampler| Rows { sampler, held: Held::Nothing, share, key };
        let by_blocks = |sampler| Rows::by_blocks(Arc::new(sampler), access, share, key);
        let order = match self.shuffle {
            _ if let Some(drawn) = source.draw(self.handed_down())? => {
                Rows { held: Held::Drawn(drawn, Mutex::default()), ..plain(Arc::new(Sequential)) }
            }
            Shuffle::Full => plain(Arc::new(Permutation::new(share.len, key))),
            Shuffle::Block { lanes, windowing } => {
                let size = shuffled_block_size(source.costs().extent);
                let blocks = source.blocks(Cutting { size, at_frames: windowing != Windowing::Permuted })?;
                by_blocks(BlockSampler::shuffled(&blocks, lanes, key, windowing))
            }
            Shuffle::None if source.costs().prefers_blocks => by_blocks(BlockSampler::in_order(
                &source.blocks(Cutting::in_order(BlockSampler::BLOCK_SIZE))?,
            )),
            Shuffle::None => plain(Arc::new(Sequential)),
        };
        access.batches(order, share.rows(), share.batch_size as usize, share.last == Last::Pad)
    }
}

/// A rank's share of a sampler's order.
struct Rows {
    sampler: Arc<dyn Sampler>,
    held: Held,
    share: Share,
    key: u64,
}

enum Held {
    Nothing,
    Windows(Windows),
    /// The source's own order, and the rows of it that are done.
    Drawn(Arc<dyn Order>, Mutex<Done>),
}

impl Rows {
    fn by_blocks(sampler: Arc<BlockSampler>, access: &BatchReader, share: Share, key: u64) -> Self {
        let held = Held::Windows(Windows::of_rank(sampler.clone(), access, share.world_size));
        Self { held, sampler, share, key }
    }

    fn read_each(&self, positions: impl Iterator<Item = u64>, salt: u64, read: Read<'_>) -> Result<Found> {
        let mut positions: Vec<u64> = positions.collect();
        self.sampler.at_each(&mut positions);
        read(&positions.into_iter().map(|position| Lookup::new(position, salt)).collect::<Vec<_>>())
    }
}

impl Indices for Rows {
    fn read(&self, rows: Range<u64>, read: Read<'_>) -> Result<Found> {
        let position = |row| self.share.position(row);
        match &self.held {
            Held::Windows(windows) => windows.read_rows(rows, position, self.key, read),
            _ => self.read_each(rows.map(position), self.key, read),
        }
    }

    fn release(&self, rows: Range<u64>) {
        // Padding goes back a step from the end.
        let first_needed =
            |row| self.share.unwrapped(row).min(self.share.len.saturating_sub(self.share.step()));
        match &self.held {
            Held::Nothing => {}
            Held::Windows(windows) => windows.release_rows(rows, first_needed),
            Held::Drawn(order, done) => {
                let row = done.lock().unwrap_or_else(PoisonError::into_inner).add(rows);
                order.release(first_needed(row));
            }
        }
    }

    fn abandon(&self) {
        if let Held::Windows(windows) = &self.held {
            windows.abandon();
        }
    }

    fn order(&self) -> Option<&dyn Order> {
        if let Held::Drawn(order, _) = &self.held { Some(&**order) } else { None }
    }

    fn distances(&self) -> u64 {
        self.share.len.div_ceil(self.share.step()) - 1
    }

    /// What the same row of a later step has, so no two are the same on any rank.
    fn stand_ins(&self, rows: &[u64], distance: u64) -> Vec<Option<u64>> {
        let (len, step) = (self.share.len, self.share.step());
        let later = |&row: &u64| (self.share.position(row) + distance * step) % len.next_multiple_of(step);
        let stand_in = |row: &u64| {
            let later = Some(later(row)).filter(|&position| position < len)?;
            self.order().map_or(Some(later), |order| order.stand_in(self.share.position(*row), later))
        };
        rows.iter().map(stand_in).collect()
    }

    fn read_stand_ins(&self, positions: &[u64], read: Read<'_>) -> Result<Found> {
        match &self.held {
            Held::Windows(windows) => windows.read_held(positions, read),
            _ => self.read_each(positions.iter().copied(), 0, read),
        }
    }

    fn is_padding(&self, row: u64) -> bool {
        self.share.unwrapped(row) >= self.share.len
    }
}
