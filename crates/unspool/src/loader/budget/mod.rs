//! Batches of similar lengths. They are cut from stretches: fixed ranges of an epoch's order, whatever the ranks.

mod cutting;
mod reading;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use cutting::{Capacity, Stretch};
pub(super) use reading::batches;

use super::options::Budget;
use super::progress::Remaining;
use super::share::{Last, Share};
use super::stepper::Place;
use crate::access::{AnySource, BatchReader, Lookup, Shuffle, ShuffleMode};
use crate::buffer::Buffer;
use crate::column::Data;
use crate::error::Result;
use crate::hash;
use crate::index::Progress;
use crate::order::{self, Permutation, Sampler};
use crate::recipe;

// A state has the size of its stretches, so these may change.

/// The records whose mean length is taken.
const SAMPLE: u64 = 1024;
/// Of a lane in a stretch. With so many, padding and unequal lanes cost a few percent.
const GOOD_BATCHES: u64 = 256;
const GOOD_RECORDS: u64 = 8192;
/// Where a stretch is held in memory, a lane's part has at most this size, unless that leaves too few batches.
const HELD_SIZE: u64 = 48 << 20;
const FEWEST_BATCHES: u64 = 32;
/// In all lanes, since every rank sorts them.
const MOST_RECORDS: u64 = 1 << 22;
pub(super) const LARGEST_STRETCH: u64 = 1 << 26;

/// The lengths that are read at a time.
const CHUNK: usize = 1 << 14;
/// The stretches whose batches, or only whose counts of them, are remembered.
const KEPT: usize = 2;
const COUNTED: usize = 256;

/// A batch of an epoch. As one number it is 0 for the first, like the position of a record.
#[derive(Clone, Copy)]
pub(super) struct BatchNumber {
    pub stretch: u64,
    pub within: u64,
}

impl BatchNumber {
    pub fn of(position: u64) -> Self {
        Self { stretch: position >> 32, within: position & u64::from(u32::MAX) }
    }

    pub fn position(self) -> u64 {
        self.stretch << 32 | self.within
    }
}

/// The length of each record of a source.
#[derive(Clone)]
pub(super) struct Lengths {
    source: AnySource,
    capacity: Capacity,
    /// The records in a batch of the mean length.
    usual_count: u64,
}

impl Lengths {
    /// Takes one pass, which is kept. Fails if a record is over the budget.
    pub fn new(reader: &BatchReader, budget: &Budget, watch: Progress<'_>) -> Result<Self> {
        let source = recipe::lengths_of(reader, &budget.length_of, budget.total, watch)?;
        let capacity = Capacity { budget: budget.total, records: budget.batch_size.unwrap_or(MOST_RECORDS) };
        let anywhere = Permutation::new(source.len(), 0);
        let sample: Vec<_> =
            (0..source.len().min(SAMPLE)).map(|nth| Lookup::new(anywhere.at(nth), 0)).collect();
        let found = source.read(&sample, None, &mut Buffer::default())?;
        let mean = values(&found.batch.columns[0].data).iter().sum::<f64>() / sample.len().max(1) as f64;
        Ok(Self { usual_count: capacity.at(mean) as u64, source, capacity })
    }

    /// As a state has it.
    pub fn fingerprint(&self) -> String {
        format!("{:016x}", self.source.fingerprint())
    }

    /// The records of one lane in a stretch.
    fn in_a_lane(&self, is_held: bool) -> u64 {
        let good = (GOOD_BATCHES * self.usual_count).max(GOOD_RECORDS);
        let fitting = if is_held { HELD_SIZE / self.source.costs().mean_size.max(1) } else { good };
        good.min(fitting).max(FEWEST_BATCHES * self.usual_count)
    }

    /// The bytes that a lane of a block shuffle holds for its stretches: two, as one follows the other.
    pub fn held_size(&self) -> u64 {
        self.in_a_lane(true).saturating_mul(2 * self.source.costs().mean_size)
    }

    /// A multiple of the lanes, which leaves no short stretch at the end.
    pub fn stretch_size(&self, mode: ShuffleMode) -> u64 {
        let lanes = Shuffle::new(mode, 0, 0).lanes();
        let is_held = match mode {
            ShuffleMode::Block { .. } => true,
            _ => mode != ShuffleMode::Full && self.source.costs().prefers_blocks,
        };
        let (wanted, len) =
            (self.in_a_lane(is_held).min(MOST_RECORDS / lanes), self.source.len().div_ceil(lanes));
        len.div_ceil(((len + wanted / 2) / wanted).max(1)).max(1) * lanes
    }
}

fn values(data: &Data) -> &[f64] {
    let Data::Dense { values, .. } = data else { unreachable!("lengths are numbers") };
    bytemuck::cast_slice(values)
}

/// All that decides the batches, besides the lengths.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct StretchLayout {
    pub mode: ShuffleMode,
    pub seed: u64,
    /// The records in a stretch.
    pub size: u64,
    /// Whether the next epoch follows the last batch.
    pub is_endless: bool,
}

/// The batches of every epoch. A stretch is cut when it is first asked for, and needs no other.
pub(super) struct Stretches {
    pub lengths: Lengths,
    pub layout: StretchLayout,
    /// The latest comes first. Never waited for, since after a `fork` the lock may belong to no thread.
    recent: Mutex<VecDeque<Recent>>,
}

struct Recent {
    epoch: u64,
    number: u64,
    count: u64,
    stretch: Option<Arc<Stretch>>,
}

impl Stretches {
    pub fn new(lengths: Lengths, layout: StretchLayout) -> Self {
        Self { lengths, layout, recent: Mutex::default() }
    }

    /// In an epoch.
    pub fn count(&self) -> u64 {
        self.lengths.source.len().div_ceil(self.layout.size)
    }

    fn recall<T>(&self, epoch: u64, number: u64, part: impl FnOnce(&Recent) -> Option<T>) -> Option<T> {
        part(self.recent.try_lock().ok()?.iter().find(|it| (it.epoch, it.number) == (epoch, number))?)
    }

    fn stretch(&self, epoch: u64, number: u64) -> Result<Arc<Stretch>> {
        if let Some(stretch) = self.recall(epoch, number, |it| it.stretch.clone()) {
            return Ok(stretch);
        }
        let (StretchLayout { mode, seed, size, .. }, source) = (self.layout, &self.lengths.source);
        let shuffle = Shuffle::new(mode, seed, epoch);
        let (order, end) = (order::of(source, shuffle)?, source.len().min((number + 1) * size));
        let mut lengths = Vec::new();
        for start in (number * size..end).step_by(CHUNK) {
            let lookups: Vec<_> = (start..end).take(CHUNK).map(|position| Lookup::new(position, 0)).collect();
            lengths
                .extend(values(&order.read(&lookups, None, &mut Buffer::default())?.batch.columns[0].data));
        }
        let key = shuffle.is_random().then(|| hash::seed(&[seed, epoch, number]));
        let stretch = Arc::new(Stretch::new(&lengths, shuffle.lanes() as usize, self.lengths.capacity, key));
        if let Ok(mut recent) = self.recent.try_lock() {
            let count = stretch.batches.len() as u64;
            recent.push_front(Recent { epoch, number, count, stretch: Some(stretch.clone()) });
            recent.truncate(COUNTED);
            recent.get_mut(KEPT).into_iter().for_each(|old| old.stretch = None);
        }
        Ok(stretch)
    }

    /// The batches in one.
    fn len(&self, epoch: u64, number: u64) -> Result<u64> {
        match self.recall(epoch, number, |it| Some(it.count)) {
            Some(count) => Ok(count),
            None => Ok(self.stretch(epoch, number)?.batches.len() as u64),
        }
    }

    /// Whether there is such a batch.
    pub fn has(&self, place: Place) -> Result<bool> {
        let BatchNumber { stretch, within } = BatchNumber::of(place.position);
        Ok(place.position == 0 || (stretch < self.count() && within < self.len(place.epoch, stretch)?))
    }

    /// So many batches later, or at the end of an epoch that no other follows.
    pub fn after(&self, place: Place, mut count: u64) -> Result<Place> {
        let (mut epoch, BatchNumber { mut stretch, mut within }) =
            (place.epoch, BatchNumber::of(place.position));
        while count > 0 && stretch < self.count() {
            let left = self.len(epoch, stretch)? - within;
            (stretch, within) = if count < left { (stretch, within + count) } else { (stretch + 1, 0) };
            count = count.saturating_sub(left);
            if stretch == self.count() && self.layout.is_endless {
                (epoch, stretch) = (epoch + 1, 0);
            }
        }
        Ok(Place { epoch, position: BatchNumber { stretch, within }.position() })
    }

    /// So many batches earlier, or at the very start.
    pub fn before(&self, place: Place, mut count: u64) -> Result<Place> {
        let (mut epoch, BatchNumber { mut stretch, mut within }) =
            (place.epoch, BatchNumber::of(place.position));
        while count > within && (epoch, stretch) != (0, 0) {
            count -= within;
            (epoch, stretch) = if stretch > 0 { (epoch, stretch - 1) } else { (epoch - 1, self.count() - 1) };
            within = self.len(epoch, stretch)?;
        }
        Ok(Place {
            epoch,
            position: BatchNumber { stretch, within: within.saturating_sub(count) }.position(),
        })
    }

    /// The batches that the epoch has from there on, counted up to `most`.
    fn remaining(&self, place: Place, most: u64) -> Result<u64> {
        let (BatchNumber { mut stretch, mut within }, mut count) = (BatchNumber::of(place.position), 0);
        // Each stretch has at least one, which spares cutting the next.
        while stretch < self.count() && count + (self.count() - stretch) < most {
            count += self.len(place.epoch, stretch)? - within;
            (stretch, within) = (stretch + 1, 0);
        }
        Ok(most.min(count + (self.count() - stretch)))
    }

    /// For the rank of `share`, in an epoch that no other follows.
    pub fn left(&self, place: Place, share: Share) -> Result<Remaining> {
        let count = self.remaining(place, share.world_size)?;
        let (for_any, for_this) = match share.last {
            Last::Drop => (share.world_size, share.world_size),
            Last::Pad => (1, 1),
            Last::Keep => (1, share.rank + 1),
        };
        Ok(Remaining { start: place.position, is_over: count < for_any, has_step: count >= for_this })
    }
}
