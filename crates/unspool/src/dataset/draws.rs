//! What random crops and flips are drawn from outside a loader, so that no pass repeats those of another.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Dataset;
use crate::hash;

/// A dataset shares its counts with its filtered and indexed forms.
#[derive(Clone, Default)]
pub(crate) struct Draws {
    /// Sets apart a copy whose counts start over.
    seed: u64,
    passes: Arc<AtomicU64>,
    reads: Arc<AtomicU64>,
}

impl Draws {
    /// The salt of the next pass. The first has none, which is 0.
    pub fn next_pass(&self) -> u64 {
        hash::salted(self.seed, self.passes.fetch_add(1, Relaxed))
    }

    /// The salt of the first of `count` records that are read by position. The others follow it.
    pub fn next_reads(&self, count: usize, seed: u64) -> u64 {
        hash::seed(&[self.seed, seed]).wrapping_add(self.reads.fetch_add(count as u64, Relaxed))
    }

    pub fn starting_with(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }
}

/// That of the first epoch of a loader with this seed.
pub(crate) fn pinned_salt(seed: u64) -> u64 {
    hash::seed(&[seed, 0])
}

impl Dataset {
    /// Counts a pass, and gives its salt. A copy in another process takes one as its seed.
    #[doc(hidden)]
    pub fn next_pass(&self) -> u64 {
        // Without random fields, equal datasets keep equal pickles, which caches rely on.
        if self.plan.is_random() { self.draws.next_pass() } else { 0 }
    }

    /// With counts of its own, so that it reads as in a first pass and changes no later one.
    #[doc(hidden)]
    pub fn with_own_draws(&self) -> Self {
        Self { draws: Draws::starting_with(self.draws.seed), ..self.clone() }
    }

    /// With other random choices, unless `seed` is 0.
    #[doc(hidden)]
    pub fn seeded(&self, seed: u64) -> Self {
        let seed = if self.draws.seed == 0 { seed } else { hash::salted(self.draws.seed, seed) };
        Self { draws: Draws { seed, ..self.draws.clone() }, ..self.clone() }
    }
}
