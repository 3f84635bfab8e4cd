//! Sets that take nine bytes for each member, where a hash table takes up to twenty, and are built by one sort.

use std::sync::Arc;

use twox_hash::XxHash3_64;

use super::values::{Scalar, Values};
use crate::hash::{scramble, seed};

/// Sorted, evenly spread words, and where those with the same first bits begin.
struct Buckets {
    words: Vec<u64>,
    starts: Vec<usize>,
    shift: u32,
}

impl Buckets {
    /// At most `bits` of a word choose its bucket.
    fn new(mut words: Vec<u64>, bits: u32) -> Self {
        words.shrink_to_fit();
        let bits = (words.len() / 8).max(64).ilog2().min(bits);
        let (mut starts, shift) = (vec![0; (1 << bits) + 1], 64 - bits);
        words.iter().for_each(|word| starts[(word >> shift) as usize + 1] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        Self { words, starts, shift }
    }

    #[inline]
    fn near(&self, word: u64) -> &[u64] {
        let bucket = (word >> self.shift) as usize;
        &self.words[self.starts[bucket]..self.starts[bucket + 1]]
    }
}

/// Numbers by their bits. Scrambling loses none of them.
pub(super) struct NumberSet {
    buckets: Buckets,
    /// The least and the greatest member, if the bits are unsigned integers and if they are signed ones.
    pub ends: [[i128; 2]; 2],
}

impl NumberSet {
    pub fn new(mut bits: Vec<u64>) -> Self {
        let ends = |read: fn(u64) -> i128| {
            let members = bits.iter().map(|&it| read(it));
            members.fold([i128::MAX, i128::MIN], |[least, most], it| [least.min(it), most.max(it)])
        };
        let ends = [ends(i128::from), ends(|it| (it as i64).into())];
        bits.iter_mut().for_each(|it| *it = scramble(*it));
        bits.sort_unstable();
        bits.dedup();
        Self { buckets: Buckets::new(bits, 63), ends }
    }

    #[inline]
    pub fn contains(&self, bits: u64) -> bool {
        let word = scramble(bits);
        self.buckets.near(word).contains(&word)
    }

    pub fn digest(&self) -> u64 {
        seed(&self.buckets.words)
    }
}

/// Strings or tuples. A word has the first bits of a key's hash, and under `mask` where the key lies.
pub(super) struct KeySet {
    keys: Arc<Values>,
    width: usize,
    mask: u64,
    buckets: Buckets,
}

impl KeySet {
    /// Each key is `width` scalars.
    pub fn new(keys: Arc<Values>, width: usize) -> Self {
        let mask = (keys.0.len() as u64).next_power_of_two() - 1;
        let (mut words, mut start) = (Vec::new(), 0);
        while let key @ [_, ..] = keys.bytes_at(start, width) {
            words.push(XxHash3_64::oneshot(key) & !mask | start as u64);
            start += key.len();
        }
        words.sort_unstable();
        let key = |word: &u64| keys.bytes_at((word & mask) as usize, width);
        for alike in words.chunk_by_mut(|one, next| one ^ next <= mask) {
            alike.sort_unstable_by_key(key);
        }
        words.dedup_by(|one, next| *one ^ *next <= mask && key(one) == key(next));
        Self { buckets: Buckets::new(words, mask.leading_zeros()), keys, width, mask }
    }

    #[inline]
    pub fn contains(&self, key: &Values) -> bool {
        let hash = XxHash3_64::oneshot(&key.0);
        let is_it = |word: &u64| {
            word ^ hash <= self.mask && self.keys.0[(word & self.mask) as usize..].starts_with(&key.0)
        };
        self.buckets.near(hash).iter().any(is_it)
    }

    /// Its members, if they are single values and at most `most`.
    pub fn few(&self, most: usize) -> Option<impl Iterator<Item = Scalar<'_>>> {
        (self.width == 1 && self.keys.iter().nth(most).is_none()).then(|| self.keys.iter())
    }

    /// A sum, since the order of the words depends on how the keys were listed.
    pub fn digest(&self) -> u64 {
        let key = |word: &u64| self.keys.bytes_at((word & self.mask) as usize, self.width);
        self.buckets.words.iter().map(key).map(XxHash3_64::oneshot).fold(0, u64::wrapping_add)
    }
}
