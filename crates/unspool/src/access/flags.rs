//! A set of positions as a bit for each, which can be counted and picked from.

use super::prefix_sums;

/// Words for each count of the bits before.
const GROUP: usize = 8;

pub(crate) struct Flags {
    /// With room for one position more than there are.
    pub words: Vec<u64>,
    counts: Vec<u64>,
}

impl Flags {
    /// The words for so many positions, with no bit set.
    pub fn clear(len: u64) -> Vec<u64> {
        vec![0; (len / 64 + 1) as usize]
    }

    pub fn set(words: &mut [u64], position: u64) {
        words[(position / 64) as usize] |= 1 << (position % 64);
    }

    pub fn is_set(words: &[u64], position: u64) -> bool {
        words[(position / 64) as usize] >> (position % 64) & 1 == 1
    }

    pub fn new(words: Vec<u64>) -> Self {
        Self { counts: prefix_sums(words.chunks(GROUP).map(ones)), words }
    }

    pub fn count(&self) -> u64 {
        self.counts[self.counts.len() - 1]
    }

    /// The position of a set bit, counted from 0.
    pub fn nth(&self, nth: u64) -> u64 {
        let group = self.counts.partition_point(|&count| count <= nth) - 1;
        let (mut at, mut left) = (group * GROUP, (nth - self.counts[group]) as u32);
        while self.words[at].count_ones() <= left {
            (at, left) = (at + 1, left - self.words[at].count_ones());
        }
        at as u64 * 64
            + u64::from((0..left).fold(self.words[at], |word, _| word & (word - 1)).trailing_zeros())
    }

    /// How many are set before a position.
    pub fn before(&self, position: u64) -> u64 {
        let at = (position / 64) as usize;
        self.counts[at / GROUP]
            + ones(&self.words[at - at % GROUP..at])
            + ones(&[self.words[at] & ((1 << (position % 64)) - 1)])
    }
}

fn ones(words: &[u64]) -> u64 {
    words.iter().map(|word| u64::from(word.count_ones())).sum()
}
