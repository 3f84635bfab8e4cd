//! A random permutation that is computed, not stored: a Feistel network, applied until it lands in range.

use super::Sampler;
use crate::hash::{scramble, seed};

#[derive(Clone)]
pub(crate) struct Permutation {
    len: u64,
    /// Bits in each half.
    half: u32,
    keys: [u64; 8],
}

impl Permutation {
    pub fn new(len: u64, key: u64) -> Self {
        // Narrower halves give some orders far more often than others.
        let half = len.next_power_of_two().ilog2().div_ceil(2).max(4);
        Self { len, half, keys: std::array::from_fn(|round| seed(&[key, round as u64])) }
    }
}

impl Sampler for Permutation {
    fn at(&self, mut position: u64) -> u64 {
        let mask = (1 << self.half) - 1;
        loop {
            let round = |(left, right): (u64, u64), key: &u64| (right, left ^ scramble(right ^ key) & mask);
            let (left, right) = self.keys.iter().fold((position >> self.half, position & mask), round);
            position = left << self.half | right;
            if position < self.len {
                return position;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_position_comes_once() {
        for len in (0..70).chain([255, 256, 257, 1025, 70_000]) {
            let order = Permutation::new(len, len);
            let mut all: Vec<u64> = (0..len).map(|position| order.at(position)).collect();
            all.sort_unstable();
            assert!(all.into_iter().eq(0..len));
        }
    }

    #[test]
    fn all_orders_of_four_are_about_as_likely() {
        let mut counts = std::collections::HashMap::new();
        for order in (0..24_000).map(|key| Permutation::new(4, key)) {
            *counts.entry([0, 1, 2, 3].map(|position| order.at(position))).or_insert(0) += 1;
        }
        assert_eq!(counts.len(), 24);
        assert!(counts.values().all(|count| (880..1120).contains(count)), "{counts:?}");
    }
}
