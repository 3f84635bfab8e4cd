//! The loop that decodes nearly all symbols. It leaves edges and faults to the careful one.

use super::table::{END, INVALID, LITERAL, SUBTABLE, value};
use super::{Bits, Codes};

/// Bytes copied at a time.
const WIDE: usize = 32;
/// What one round may write: literals, the longest match, and a copy's overshoot.
const MARGIN: usize = 3 + 258 + 2 * WIDE;

/// Gives the new end of the output. Matches reach back only as far as `out` goes.
pub(super) fn decode(bits: &mut Bits, codes: &Codes, out: &mut [u8], at: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn wide(bits: &mut Bits, codes: &Codes, out: &mut [u8], at: usize) -> usize {
            portable(bits, codes, out, at)
        }
        #[expect(unsafe_code)]
        // SAFETY: the processor has these features.
        return unsafe { wide(bits, codes, out, at) };
    }
    portable(bits, codes, out, at)
}

#[inline(always)]
fn portable(source: &mut Bits, codes: &Codes, out: &mut [u8], mut at: usize) -> usize {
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
        copy(out, at, distance, length);
        at += length;
    }
    source.position = source.chunk.len() - input.len();
    source.count = count & 63;
    source.bits = bits & ((1 << source.count) - 1);
    at
}

#[inline(always)]
fn copy(out: &mut [u8], mut at: usize, distance: usize, length: usize) {
    let (mut from, end) = (at - distance, at + length);
    if length <= distance.min(WIDE / 2) {
        return out.copy_within(from..from + WIDE / 2, at);
    }
    if distance >= WIDE {
        loop {
            out.copy_within(from..from + WIDE, at);
            (from, at) = (from + WIDE, at + WIDE);
            if at >= end {
                return;
            }
        }
    }
    // A short pattern is doubled until it fills a register, which is then stored again and again.
    let start = at;
    while at - from < WIDE {
        out.copy_within(from..from + WIDE, at);
        at += at - from;
        if at >= end {
            return;
        }
    }
    let mut pattern = [0; WIDE];
    pattern.copy_from_slice(&out[from..from + WIDE]);
    for at in (start..end).step_by(WIDE - WIDE % distance) {
        out[at..at + WIDE].copy_from_slice(&pattern);
    }
}
