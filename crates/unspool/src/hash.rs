//! Mixing of bits that stays the same in every release.

/// The finaliser of SplitMix64.
pub(crate) fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// One seed from several numbers, such that changing one cannot be undone by changing another.
pub(crate) fn seed(parts: &[u64]) -> u64 {
    parts
        .iter()
        .fold(0x243f_6a88_85a3_08d3, |seed, &part| scramble(seed ^ part).wrapping_add(0x9e37_79b9_7f4a_7c15))
}

/// Another seed for each salt. A salt of 0 leaves it as it is.
pub(crate) fn salted(own: u64, salt: u64) -> u64 {
    if salt == 0 { own } else { seed(&[own, salt]) }
}

/// XXH3, so wide that equal hashes stand for equal bytes.
pub(crate) fn wide(bytes: &[u8]) -> u128 {
    twox_hash::XxHash3_128::oneshot(bytes)
}

pub(crate) fn text(text: &str) -> u64 {
    wide(text.as_bytes()) as u64
}
