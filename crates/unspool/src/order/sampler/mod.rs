//! The orders of an epoch. They do no I/O.
//!
//! Saved states name positions in these orders, so no release may change them.

mod blocks;
mod permutation;
mod strata;
#[cfg(test)]
mod tests;

pub(crate) use blocks::{BlockSampler, Window, Windowing, shuffled_block_size};
pub(crate) use permutation::Permutation;

/// One epoch's order of all records.
pub(crate) trait Sampler: Send + Sync {
    /// The source's position of the record that comes at this one.
    fn at(&self, position: u64) -> u64;

    /// The same for many, in place.
    fn at_each(&self, positions: &mut [u64]) {
        positions.iter_mut().for_each(|position| *position = self.at(*position));
    }
}

/// As stored.
pub(crate) struct Sequential;

impl Sampler for Sequential {
    fn at(&self, position: u64) -> u64 {
        position
    }
}
