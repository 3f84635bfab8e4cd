//! The batches that one rank has left of one epoch.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::orders::Orders;
use super::share::{Last, Share};
use super::stepper::{Place, Stepper};
use super::{budget, stream};
use crate::access::{self, BatchReader, Cutting, Found, Indices, Lookup, Order, Read, ShuffleMode};
use crate::batch::Batches;
use crate::error::Result;
use crate::hash;
use crate::order::{
    BlockSampler, DoneRows, LoadedWindows, Permutation, Sampler, Sequential, Windowing, shuffled_block_size,
};
use crate::panics::lock;

/// How positions map to records.
#[derive(Clone, Copy)]
pub(super) enum EpochOrder {
    None,
    Full,
    Block { lanes: u64, windowing: Windowing },
}

impl EpochOrder {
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
pub(super) struct StepPlan {
    pub stepper: Stepper,
    pub orders: Arc<Orders>,
    pub start: Place,
    /// `None` for the rest of the epoch.
    pub steps: Option<u64>,
}

/// All that decides which batches a loop gives.
#[derive(Clone)]
pub struct Epoch {
    pub(super) shuffle: EpochOrder,
    pub(super) seed: u64,
    pub(super) number: u64,
    pub(super) share: Share,
    pub(super) step_plan: Option<StepPlan>,
}

impl Epoch {
    /// What a source that draws its own order is told.
    pub(super) fn shuffle_for_source(&self) -> access::Shuffle {
        access::Shuffle::new(self.shuffle.mode(), self.seed, self.number)
    }

    /// The batches that are left.
    pub fn batches(&self, reader: &BatchReader) -> Result<Batches> {
        let share = self.share;
        if let Some(StepPlan { stepper, orders, start, steps }) = self.step_plan.clone() {
            let orders = orders.of(&reader.source);
            return match stepper {
                Stepper::Records { .. } => stream::batches(reader, orders, share, start, steps.unwrap_or(0)),
                Stepper::Batches { stretches, .. } => {
                    Ok(budget::batches(reader, orders, stretches, share, start, steps))
                }
            };
        }
        let (source, key) = (&reader.source, hash::seed(&[self.seed, self.number]));
        let plain = |sampler| EpochRows { sampler, held: Held::Nothing, share, key };
        let by_blocks = |sampler| EpochRows::by_blocks(Arc::new(sampler), reader, share, key);
        let order = match self.shuffle {
            _ if let Some(drawn) = source.draw(self.shuffle_for_source())? => {
                EpochRows { held: Held::Drawn(drawn, Mutex::default()), ..plain(Arc::new(Sequential)) }
            }
            EpochOrder::Full => plain(Arc::new(Permutation::new(share.len, key))),
            EpochOrder::Block { lanes, windowing } => {
                let size = shuffled_block_size(source.costs().extent);
                let blocks = source.blocks(Cutting { size, at_frames: windowing != Windowing::Permuted })?;
                by_blocks(BlockSampler::shuffled(&blocks, lanes, key, windowing))
            }
            EpochOrder::None if source.costs().prefers_blocks => by_blocks(BlockSampler::in_order(
                &source.blocks(Cutting::in_order(BlockSampler::BLOCK_SIZE))?,
            )),
            EpochOrder::None => plain(Arc::new(Sequential)),
        };
        reader.batches(order, share.rows(), share.batch_size as usize, share.last == Last::Pad)
    }
}

/// A rank's share of a sampler's order.
struct EpochRows {
    sampler: Arc<dyn Sampler>,
    held: Held,
    share: Share,
    key: u64,
}

enum Held {
    Nothing,
    Windows(LoadedWindows),
    /// The source's own order, and the rows of it that are done.
    Drawn(Arc<dyn Order>, Mutex<DoneRows>),
}

impl EpochRows {
    fn by_blocks(sampler: Arc<BlockSampler>, reader: &BatchReader, share: Share, key: u64) -> Self {
        let held = Held::Windows(LoadedWindows::of_rank(sampler.clone(), reader, share.world_size));
        Self { held, sampler, share, key }
    }

    fn read_each(&self, positions: impl Iterator<Item = u64>, salt: u64, read: Read<'_>) -> Result<Found> {
        let mut positions: Vec<u64> = positions.collect();
        self.sampler.at_each(&mut positions);
        read(&positions.into_iter().map(|position| Lookup::new(position, salt)).collect::<Vec<_>>())
    }
}

impl Indices for EpochRows {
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
                let row = lock(done).add(rows);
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
    fn replacements(&self, rows: &[u64], distance: u64) -> Vec<Option<u64>> {
        let (len, step) = (self.share.len, self.share.step());
        let later = |&row: &u64| (self.share.position(row) + distance * step) % len.next_multiple_of(step);
        let replacement = |row: &u64| {
            let later = Some(later(row)).filter(|&position| position < len)?;
            self.order().map_or(Some(later), |order| order.replacement(self.share.position(*row), later))
        };
        rows.iter().map(replacement).collect()
    }

    fn read_replacements(&self, positions: &[u64], read: Read<'_>) -> Result<Found> {
        match &self.held {
            Held::Windows(windows) => windows.read_held(positions, read),
            _ => self.read_each(positions.iter().copied(), 0, read),
        }
    }

    fn is_padding(&self, row: u64) -> bool {
        self.share.unwrapped(row) >= self.share.len
    }
}
