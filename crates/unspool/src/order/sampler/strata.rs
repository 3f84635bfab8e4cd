//! A random order in which any stretch is spread evenly over what it orders, as in stratified sampling.
//!
//! Under a plain permutation a batch often has several neighbours, which in sorted data are of one class.

use super::{Permutation, Sampler};
use crate::hash::{scramble, seed};

/// Counts of strata, each with its stride. Neighbouring Fibonacci numbers keep any few turns far apart.
const STRIDES: [(u64, u64); 7] = [(233, 144), (89, 55), (34, 21), (13, 8), (5, 3), (2, 1), (1, 0)];
/// With fewer records in a stratum, epochs would have much the same batches.
const SMALLEST: u64 = 16;

/// Each round takes one record of every stratum. The first strata have one more, for a last round.
pub(super) struct Stratified {
    strata: u64,
    stride: u64,
    rounds: u64,
    larger: u64,
    /// Of the rounds, and of the strata in the last round.
    within: Permutation,
    last: Permutation,
    key: u64,
}

impl Stratified {
    pub fn new(len: u64, key: u64) -> Self {
        let (strata, stride) =
            STRIDES.into_iter().find(|(strata, _)| strata * SMALLEST <= len).unwrap_or((1, 0));
        let (rounds, larger) = (len / strata, len % strata);
        let [within, last] = [rounds, larger].map(|len| Permutation::new(len, key));
        Self { strata, stride, rounds, larger, within, last, key: seed(&[key]) }
    }

    /// `within` gives what the permutation of that name does.
    #[inline]
    fn place(&self, position: u64, within: impl FnOnce(u64) -> u64) -> u64 {
        let (round, turn) = (position / self.strata, position % self.strata);
        let (stratum, nth) = if round < self.rounds {
            (((self.key >> 1) + turn * self.stride) % self.strata, within(round))
        } else {
            (self.last.at(turn), round)
        };
        let (shift, len) =
            (scramble(self.key ^ stratum) >> 1, self.rounds + u64::from(stratum < self.larger));
        stratum * self.rounds + stratum.min(self.larger) + (nth + shift) % len
    }
}

impl Sampler for Stratified {
    fn at(&self, position: u64) -> u64 {
        self.place(position, |round| self.within.at(round))
    }

    /// Neighbours are mostly of one round.
    fn at_each(&self, positions: &mut [u64]) {
        let mut last = None;
        for position in positions {
            *position = self.place(*position, |round| {
                last.take_if(|&mut (known, _)| known != round);
                last.get_or_insert_with(|| (round, self.within.at(round))).1
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_position_comes_once() {
        for len in (0..250).chain([543, 544, 545, 1424, 3727, 3728, 3729, 70_000]) {
            let order = Stratified::new(len, len);
            let mut all: Vec<u64> = (0..len).map(|position| order.at(position)).collect();
            let mut together: Vec<u64> = (0..len).collect();
            order.at_each(&mut together);
            assert_eq!(together, all);
            all.sort_unstable();
            assert!(all.into_iter().eq(0..len));
        }
    }

    #[test]
    fn any_stretch_has_more_classes_than_under_a_permutation() {
        let classes = |order: &dyn Sampler, size: u64| {
            let count =
                |start| (start..start + size).map(|at| order.at(at) / 500).collect::<HashSet<_>>().len();
            (0..100).map(|nth| count(nth * 211)).sum::<usize>()
        };
        for size in [8, 32, 50] {
            assert!(classes(&Stratified::new(24_000, 1), size) > classes(&Permutation::new(24_000, 1), size));
        }
    }

    #[test]
    fn a_record_is_as_likely_in_any_quarter() {
        let mut counts = [0; 4];
        for order in (0..400).map(|key| Stratified::new(600, key)) {
            (0..600).filter(|&at| order.at(at) < 10).for_each(|at| counts[at as usize / 150] += 1);
        }
        assert!(counts.iter().all(|count| (880..1120).contains(count)), "{counts:?}");
    }
}
