//! The loop that decodes nearly all symbols. It leaves edges and errors to the careful one.

use bytemuck::Pod;

use super::table::{END, INVALID, LITERAL, SUBTABLE, value};
use super::{Bits, Codes};

/// Bytes copied at a time.
const WIDE: usize = 32;
const NARROW: usize = WIDE / 2;
/// What one round may write: literals, the longest match, and a copy's overshoot.
const MARGIN: usize = 3 + 258 + 2 * WIDE;

/// For each short distance: the order that repeats so many bytes, and the bytes of its whole repeats.
static REPEATS: [([u8; WIDE], usize); NARROW] = {
    let (mut repeats, mut index) = ([([0; WIDE], WIDE); NARROW], WIDE);
    while index < NARROW * WIDE {
        let (distance, byte) = (index / WIDE, index % WIDE);
        repeats[distance].0[byte] = (byte % distance) as u8;
        repeats[distance].1 = WIDE - WIDE % distance;
        index += 1;
    }
    repeats
};

/// Gives the new end of the output. Matches reach back only as far as `out` goes.
pub(super) fn decode(bits: &mut Bits, codes: &Codes, out: &mut [u8], at: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn wide(bits: &mut Bits, codes: &Codes, out: &mut [u8], at: usize) -> usize {
            use std::arch::x86_64::{_mm256_broadcastsi128_si256, _mm256_shuffle_epi8};

            use bytemuck::cast;
            rounds(bits, codes, out, at, |bytes, order| {
                _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(cast(*bytes)), cast(*order))
            })
        }
        #[expect(unsafe_code)]
        // SAFETY: the processor has these features.
        return unsafe { wide(bits, codes, out, at) };
    }
    rounds(bits, codes, out, at, |bytes, order| order.map(|index| bytes[usize::from(index) % NARROW]))
}

/// `pick` gives the bytes at some indexes, in a type that stays in a register.
#[inline(always)]
fn rounds<Wide: Pod>(
    source: &mut Bits,
    codes: &Codes,
    out: &mut [u8],
    mut at: usize,
    pick: impl Fn(&[u8; NARROW], &[u8; WIDE]) -> Wide,
) -> usize {
    let (literals, distances) = (&*codes.literals, &*codes.distances);
    let (mut input, mut bits, mut count) = (&source.chunk[source.position..], source.bits, source.count);
    // Only the low six bits of `count` matter here, which spares masking each entry.
    macro_rules! consume {
        ($entry:expr) => {
            bits = bits.wrapping_shr($entry);
            count = count.wrapping_sub($entry);
        };
    }
    macro_rules! refill {
        () => {
            let Some(word) = input.first_chunk() else { break };
            bits |= u64::from_le_bytes(*word).wrapping_shl(count);
            input = &input[7 - (count as usize >> 3 & 7)..];
            count |= 56;
        };
    }
    let Some(word) = input.first_chunk() else { return at };
    // Each entry is looked up a round ahead, so that it is there when a mispredicted branch ends.
    let mut entry = literals.first(bits | u64::from_le_bytes(*word) << count);
    while at + MARGIN <= out.len() {
        refill!();
        if entry & LITERAL != 0 {
            macro_rules! literal {
                () => {{
                    out[at] = (entry >> 16) as u8;
                    at += 1;
                    consume!(entry);
                    entry = literals.first(bits);
                    entry & LITERAL != 0
                }};
            }
            if literal!() && literal!() && literal!() {
                continue;
            }
            refill!();
        }
        if entry & (SUBTABLE | END | INVALID) != 0 {
            entry = literals.resolve(entry, bits);
            if entry & (END | INVALID) != 0 {
                break;
            }
            if entry & LITERAL != 0 {
                out[at] = (entry >> 16) as u8;
                at += 1;
                consume!(entry);
                entry = literals.first(bits);
                continue;
            }
        }
        let rest = bits.wrapping_shr(entry);
        let second = distances.resolve(distances.first(rest), rest);
        let (length, distance) = (value(entry, bits), value(second, rest));
        if second & INVALID != 0 || distance > at {
            break;
        }
        consume!(entry);
        consume!(second);
        // A refill loads 64 bits, though it counts fewer, and a match takes at most 48.
        entry = literals.first(bits);
        copy(out, at, distance, length, &pick);
        at += length;
    }
    source.position = source.chunk.len() - input.len();
    source.count = count & 63;
    source.bits = bits & ((1 << source.count) - 1);
    at
}

#[inline(always)]
fn copy<Wide: Pod>(
    out: &mut [u8],
    mut at: usize,
    distance: usize,
    length: usize,
    pick: impl Fn(&[u8; NARROW], &[u8; WIDE]) -> Wide,
) {
    let (from, end) = (at - distance, at + length);
    if length <= distance.min(NARROW) {
        out.copy_within(from..from + NARROW, at);
    } else if distance >= WIDE {
        copy_by::<WIDE>(out, from, at, end);
    } else if let Some((order, step)) = REPEATS.get(distance) {
        // In a register, since a load would wait for each store that it overlaps.
        let pattern = pick(bytemuck::from_bytes(&out[from..from + NARROW]), order);
        while at < end {
            out[at..at + WIDE].copy_from_slice(bytemuck::bytes_of(&pattern));
            at += step;
        }
    } else {
        copy_by::<NARROW>(out, from, at, end);
    }
}

#[inline(always)]
fn copy_by<const STEP: usize>(out: &mut [u8], mut from: usize, mut at: usize, end: usize) {
    while at < end {
        out.copy_within(from..from + STEP, at);
        (from, at) = (from + STEP, at + STEP);
    }
}
