//! Numbers for feature names, found as fast in any key order.

const PREFIX: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    pub name: &'a [u8],
    /// The first bytes of the name, padded with zeros.
    prefix: u128,
}

static MASKS: [u128; PREFIX + 1] = {
    let (mut masks, mut len) = ([u128::MAX; PREFIX + 1], 0);
    while len < PREFIX {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};

impl<'a> Key<'a> {
    pub fn new(name: &'a [u8]) -> Self {
        let prefix = name.iter().take(PREFIX).rev().fold(0, |prefix, &byte| prefix << 8 | u128::from(byte));
        Self { name, prefix }
    }

    /// `window` starts with the name; what follows it saves a branch on the length.
    #[inline(always)]
    pub fn within(name: &'a [u8], window: &[u8]) -> Self {
        match window.first_chunk() {
            Some(bytes) => Self { name, prefix: u128::from_le_bytes(*bytes) & MASKS[name.len().min(PREFIX)] },
            None => Self::new(name),
        }
    }

    #[inline(always)]
    fn hash(&self) -> usize {
        let mix = |state: u64, block: u128| {
            let product =
                u128::from(block as u64 ^ state) * u128::from((block >> 64) as u64 ^ 0x9e37_79b9_7f4a_7c15);
            product as u64 ^ (product >> 64) as u64
        };
        let mut state = mix(0xd6e8_feb8_6659_fd93, self.prefix);
        let mut rest = self.name;
        while let (true, Some((front, block))) = (rest.len() > PREFIX, rest.split_last_chunk()) {
            (state, rest) = (mix(state, u128::from_le_bytes(*block)), front);
        }
        (state.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize
    }
}

struct Known {
    prefix: u128,
    name: Box<[u8]>,
    value: usize,
}

/// Open addressing, kept sparse because a second probe is a mispredicted branch.
pub(super) struct Keys {
    /// Indexes into `known`, or past its end where free.
    buckets: Vec<u32>,
    known: Vec<Known>,
}

impl Default for Keys {
    fn default() -> Self {
        Self { buckets: vec![u32::MAX; 1024], known: Vec::new() }
    }
}

impl Keys {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    #[inline(always)]
    pub fn get(&self, key: Key<'_>) -> Option<usize> {
        let mut at = key.hash();
        loop {
            let known = self.known.get(self.buckets[at & (self.buckets.len() - 1)] as usize)?;
            if known.prefix == key.prefix
                && known.name.len() == key.name.len()
                && (key.name.len() <= PREFIX || *known.name == *key.name)
            {
                return Some(known.value);
            }
            at += 1;
        }
    }

    /// Adds a key that is not there.
    pub fn insert(&mut self, key: Key<'_>, value: usize) {
        self.known.push(Known { prefix: key.prefix, name: key.name.into(), value });
        let mut unplaced = self.known.len() - 1;
        if self.buckets.len() < 8 * self.known.len() {
            self.buckets = vec![u32::MAX; 4 * self.buckets.len()];
            unplaced = 0;
        }
        let mask = self.buckets.len() - 1;
        for (index, known) in self.known.iter().enumerate().skip(unplaced) {
            let mut at = Key { name: &known.name, prefix: known.prefix }.hash();
            while self.buckets[at & mask] != u32::MAX {
                at += 1;
            }
            self.buckets[at & mask] = index as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_names_stay_apart() {
        let mut names: Vec<Vec<u8>> = (0..40).map(|len| vec![0; len]).collect();
        names.extend(
            (0..3000).map(|n| format!("a/long/common/prefix/{n}/and/a/long/common/suffix").into_bytes()),
        );
        let mut keys = Keys::default();
        for (index, name) in names.iter().enumerate() {
            assert_eq!(keys.get(Key::new(name)), None);
            keys.insert(Key::new(name), index);
        }
        for (index, name) in names.iter().enumerate() {
            assert_eq!(keys.get(Key::within(name, &[name, &[7; 20][..]].concat())), Some(index));
        }
    }
}
