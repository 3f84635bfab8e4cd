//! How well a number of lanes mixes, and what that costs.

use crate::access::{Cutting, RecordSource};
use crate::error::Result;
use crate::order::{Windowing, shuffled_block_size};

/// With these, a batch of sorted data has as many classes as a permutation gives it.
const GOOD_LANES: u64 = 8;
/// What a rank holds for mixing by default, unless one lane takes more.
const DEFAULT_MEMORY: u64 = 512 << 20;

/// The blocks of a dataset's block shuffle.
#[derive(Clone, Copy)]
pub(super) struct Blocks {
    count: u64,
    weight: u64,
    size: u64,
    /// Each of a mix holds at least a block for each lane.
    sources: u64,
    /// The bytes that a lane holds besides its window.
    held: u64,
}

/// An estimate, from blocks of the mean size.
pub(super) struct Mixing {
    /// The blocks that a step of all ranks draws on. `None` if those are all.
    pub blocks: Option<u64>,
    /// The bytes that one rank holds.
    pub memory: u64,
}

impl Blocks {
    /// Reads only the indexes.
    pub fn of(source: &dyn RecordSource, held: u64) -> Result<Self> {
        let spans = source.blocks(Cutting::shuffled(shuffled_block_size(source.costs().extent)))?;
        let (count, weight) = (spans.len() as u64, Windowing::Stratified.weight(&spans));
        Ok(Self {
            count,
            weight,
            size: spans.iter().map(|span| span.size).sum(),
            sources: source.costs().sources,
            held,
        })
    }

    /// Whether some are read in parts.
    pub fn split(&self) -> bool {
        self.weight > self.count
    }

    pub fn mixing(&self, lanes: u64, world_size: u64) -> Mixing {
        let windows = Windowing::Stratified.count(self.size / lanes, self.weight.div_ceil(lanes));
        // Unless `world_size` divides the lanes, a rank's positions wander through more of them.
        let read = lanes / gcd(lanes, world_size);
        let least = if self.sources > 1 { self.size / self.weight.max(1) * self.sources } else { 0 };
        Mixing {
            blocks: (windows > 1).then_some((self.count / windows).max(1)),
            memory: (self.size / lanes / windows + self.held).min(self.size / lanes).max(least) * read,
        }
    }

    /// A multiple of `world_size`: enough to mix well, as far as memory allows.
    pub fn default_lanes(&self, world_size: u64) -> u64 {
        if self.mixing(world_size, world_size).blocks.is_none() {
            return world_size;
        }
        let choices = (1..=GOOD_LANES.div_ceil(world_size)).map(|each| each * world_size);
        choices
            .rev()
            .find(|&lanes| self.mixing(lanes, world_size).memory <= DEFAULT_MEMORY)
            .unwrap_or(world_size)
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_lanes_are_shared_evenly_and_fit_the_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (count, world_size) = (random.u64(0..20) << random.u32(0..12), random.u64(1..20));
            let blocks =
                Blocks { count, weight: count, size: count * (random.u64(1..64) << 20), sources: 1, held: 0 };
            let lanes = blocks.default_lanes(world_size);
            assert!(lanes.is_multiple_of(world_size) && lanes < GOOD_LANES + world_size);
            assert!(lanes == world_size || blocks.mixing(lanes, world_size).memory <= DEFAULT_MEMORY);
        }
    }
}
