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

    /// One walk through the network for each. A round waits for the last, so several go side by side.
    #[inline]
    fn walk<const N: usize>(&self, positions: [u64; N]) -> [u64; N] {
        let mask = (1 << self.half) - 1;
        let (mut left, mut right) = (positions.map(|it| it >> self.half), positions.map(|it| it & mask));
        for key in self.keys {
            (left, right) = (right, std::array::from_fn(|at| left[at] ^ scramble(right[at] ^ key) & mask));
        }
        std::array::from_fn(|at| left[at] << self.half | right[at])
    }
}

impl Sampler for Permutation {
    fn at(&self, mut position: u64) -> u64 {
        loop {
            [position] = self.walk([position]);
            if position < self.len {
                return position;
            }
        }
    }

    fn at_each(&self, positions: &mut [u64]) {
        let mut outside: Vec<usize> = (0..positions.len()).collect();
        while outside.len() >= 4 {
            let (fours, mut left) = (outside.len() / 4 * 4, 0);
            for first in (0..fours).step_by(4) {
                let places: [usize; 4] = std::array::from_fn(|nth| outside[first + nth]);
                for (at, position) in places.into_iter().zip(self.walk(places.map(|at| positions[at]))) {
                    (positions[at], outside[left]) = (position, at);
                    left += usize::from(position >= self.len);
                }
            }
            outside.drain(left..fours);
        }
        outside.into_iter().for_each(|at| positions[at] = self.at(positions[at]));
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
            let mut together: Vec<u64> = (0..len).collect();
            order.at_each(&mut together);
            assert_eq!(together, all);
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
