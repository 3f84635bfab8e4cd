//! Varints, one at a time and in packed runs.

use crate::buffer::Buffer;

/// Values past the last that the vector path may overwrite.
const SLACK: usize = 8;

/// The first varint and the bytes after it. Bits past the 64th are dropped, as protobuf does.
#[inline(always)]
pub(crate) fn read(bytes: &[u8]) -> Option<(u64, &[u8])> {
    match *bytes {
        [low @ ..0x80, ref rest @ ..] => Some((low.into(), rest)),
        [low, high @ ..0x80, ref rest @ ..] => Some((u64::from(low & 0x7f) | u64::from(high) << 7, rest)),
        _ => read_long(bytes),
    }
}

fn read_long(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for (at, byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * at);
        if byte & 0x80 == 0 {
            return Some((value, &bytes[at + 1..]));
        }
    }
    None
}

/// The bytes that `value` takes.
#[inline(always)]
pub(crate) fn size(value: u64) -> usize {
    ((value | 1).ilog2() as usize * 9 + 73) / 64
}

#[inline(always)]
pub(crate) fn push(out: &mut Vec<u8>, mut value: u64) {
    if value < 1 << 28 {
        // Four bytes whatever the length, which a branch could not predict.
        let (size, end) = (size(value), out.len());
        let spread =
            value & 0x7f | (value & 0x3f80) << 1 | (value & 0x1f_c000) << 2 | (value & 0xfe0_0000) << 3;
        out.extend_from_slice(&(spread as u32 | 0x80_8080 >> (32 - 8 * size)).to_le_bytes());
        return out.truncate(end + size);
    }
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// How many varints end in `run`.
#[inline]
pub(crate) fn count(run: &[u8]) -> usize {
    // Sums of bytes vectorise well; 224 of them cannot overflow.
    run.chunks(224)
        .map(|chunk| usize::from(chunk.iter().map(|&byte| u8::from(byte < 0x80)).sum::<u8>()))
        .sum()
}

/// Appends a packed run as `i64`. `None` if it is malformed.
#[inline]
pub(crate) fn decode(run: &[u8], out: &mut Buffer) -> Option<()> {
    // Counting first keeps a long run of wide values from reserving ten times its need.
    let most = if run.len() <= 256 { run.len() } else { count(run) };
    let written = decode_into(run, out.spare(most + SLACK))?;
    out.advance::<i64>(written);
    Some(())
}

#[inline]
fn decode_into(run: &[u8], out: &mut [i64]) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if run.len() >= avx2::WINDOW && is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        #[expect(unsafe_code)]
        // SAFETY: this processor has both features.
        return unsafe { avx2::decode(run, out) };
    }
    portable(run, out)
}

/// One varint out of a whole word, with no branch on its length up to eight bytes.
#[inline(always)]
pub(crate) fn read_wide(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let Some((word, rest)) = bytes.split_first_chunk() else { return read_long(bytes) };
    let word = u64::from_le_bytes(*word);
    let ends = !word & 0x8080_8080_8080_8080;
    let mut value = word & (ends ^ ends.wrapping_sub(1));
    value = (value & 0x007f_007f_007f_007f) | (value & 0x7f00_7f00_7f00_7f00) >> 1;
    value = (value & 0x0000_3fff_0000_3fff) | (value & 0x3fff_0000_3fff_0000) >> 2;
    value = (value & 0x0000_0000_0fff_ffff) | (value & 0x0fff_ffff_0000_0000) >> 4;
    if ends != 0 {
        return Some((value, &bytes[ends.trailing_zeros() as usize / 8 + 1..]));
    }
    match *rest {
        [ninth @ ..0x80, ref rest @ ..] => Some((value | u64::from(ninth) << 56, rest)),
        [ninth, tenth @ ..0x80, ref rest @ ..] => {
            Some((value | u64::from(ninth & 0x7f) << 56 | u64::from(tenth) << 63, rest))
        }
        _ => None,
    }
}

#[inline]
fn portable(mut run: &[u8], out: &mut [i64]) -> Option<usize> {
    let mut written = 0;
    while !run.is_empty() {
        let (value, rest) = read_wide(run)?;
        out[written] = value as i64;
        (run, written) = (rest, written + 1);
    }
    Some(written)
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::{cast, pod_read_unaligned};

    /// A block of 32 bytes, and the 16 after it that are loaded with its last value.
    pub const WINDOW: usize = 48;

    /// For each set of value starts among eight bytes: the four bytes from each start.
    static GATHER: [[u8; 32]; 256] = {
        let mut table = [[0; 32]; 256];
        let mut index = 0;
        while index < 256 * 32 {
            let (starts, lane, byte) = (index / 32, index % 32 / 4, index % 4);
            let (mut later, mut skipped) = (starts as u8, 0);
            while skipped < lane {
                later &= later.wrapping_sub(1);
                skipped += 1;
            }
            table[starts][index % 32] = (later.trailing_zeros() as usize + byte) as u8;
            index += 1;
        }
        table
    };

    /// Steps eight bytes at a time whatever they hold, so that no load waits for a length.
    #[target_feature(enable = "avx2,popcnt")]
    pub fn decode(run: &[u8], out: &mut [i64]) -> Option<usize> {
        // `starts_here` says whether a value starts at `at`; one that spills over is already out.
        let (mut at, mut written, mut starts_here) = (0, 0, 1);
        while let Some(window) = run[at..].first_chunk::<WINDOW>() {
            let flags = |from: usize| {
                u64::from(_mm256_movemask_epi8(pod_read_unaligned(&window[from..from + 32])) as u32)
            };
            let continues = flags(0) | flags(16) << 16;
            let starts = (!continues << 1 | starts_here) as u32;
            let pairs = continues & continues >> 1;
            if (pairs & pairs >> 2) as u32 == 0 {
                for part in 0..4 {
                    let starts = (starts >> (8 * part)) as u8;
                    let values = eight(pod_read_unaligned(&window[8 * part..8 * part + 16]), starts);
                    out[written..written + 8].copy_from_slice(&values);
                    written += starts.count_ones() as usize;
                }
            } else {
                // Some value is longer than four bytes.
                let fives = pairs & pairs >> 2 & continues >> 4;
                if (fives & fives >> 5) as u32 != 0 {
                    return None;
                }
                let (mut starts, end) = (starts, written + starts.count_ones() as usize);
                while written < end {
                    let values = four([(); 4].map(|()| {
                        let start = starts.trailing_zeros() as usize;
                        starts &= starts.wrapping_sub(1);
                        pod_read_unaligned(&window[start..start + 16])
                    }));
                    out[written..written + 4].copy_from_slice(&values);
                    written += 4;
                }
                written = end;
            }
            (at, starts_here) = (at + 32, !continues >> 31 & 1);
        }
        if starts_here == 0 {
            at += run[at..].iter().position(|&byte| byte < 0x80)? + 1;
        }
        Some(written + super::portable(&run[at..], &mut out[written..])?)
    }

    /// The value, of up to ten bytes, that starts each of these.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn four([a, b, c, d]: [__m128i; 4]) -> [i64; 4] {
        let (even, odd) = (_mm256_set_m128i(c, a), _mm256_set_m128i(d, b));
        let (words, rest) = (_mm256_unpacklo_epi64(even, odd), _mm256_unpackhi_epi64(even, odd));
        let ends = _mm256_andnot_si256(words, _mm256_set1_epi8(-0x80));
        let own = _mm256_xor_si256(ends, _mm256_sub_epi64(ends, _mm256_set1_epi64x(1)));
        let halves = joined_digits(_mm256_and_si256(words, own));
        let low = _mm256_blend_epi32::<0xaa>(halves, _mm256_setzero_si256());
        let values = _mm256_or_si256(low, _mm256_slli_epi64::<28>(_mm256_srli_epi64::<32>(halves)));
        // The flag of the ninth byte lands on the top bit, where it stays if the tenth byte is odd.
        let tenth = _mm256_or_si256(_mm256_srli_epi64::<1>(rest), _mm256_set1_epi64x(0x7f));
        let top = _mm256_slli_epi64::<56>(_mm256_and_si256(rest, tenth));
        let is_long = _mm256_cmpeq_epi64(ends, _mm256_setzero_si256());
        cast(_mm256_or_si256(values, _mm256_and_si256(top, is_long)))
    }

    /// The 28 bits in each four bytes.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn joined_digits(bytes: __m256i) -> __m256i {
        let digits = _mm256_and_si256(bytes, _mm256_set1_epi8(0x7f));
        let halves = _mm256_maddubs_epi16(_mm256_set1_epi16(i16::from_le_bytes([1, 128])), digits);
        _mm256_madd_epi16(halves, _mm256_set1_epi32(1 | 1 << 30))
    }

    /// The values, each of at most four bytes, that start in the first half of `bytes`.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn eight(bytes: __m128i, starts: u8) -> [i64; 8] {
        let lanes =
            _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(bytes), cast(GATHER[usize::from(starts)]));
        let ends = _mm256_andnot_si256(lanes, _mm256_set1_epi8(-0x80));
        let own = _mm256_xor_si256(ends, _mm256_sub_epi32(ends, _mm256_set1_epi32(1)));
        let values = joined_digits(_mm256_and_si256(lanes, own));
        let (low, high) = (_mm256_castsi256_si128(values), _mm256_extracti128_si256::<1>(values));
        cast([_mm256_cvtepu32_epi64(low), _mm256_cvtepu32_epi64(high)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Decoder = fn(&[u8], &mut [i64]) -> Option<usize>;

    fn with(decoder: Decoder, run: &[u8]) -> Option<Vec<i64>> {
        let mut out = vec![0; count(run) + SLACK];
        decoder(run, &mut out).map(|written| out[..written].to_vec())
    }

    fn byte_by_byte(mut run: &[u8]) -> Option<Vec<i64>> {
        let mut out = Vec::new();
        while !run.is_empty() {
            let (value, rest) = read_long(run)?;
            out.push(value as i64);
            run = rest;
        }
        Some(out)
    }

    #[test]
    fn both_paths_give_the_values_that_were_written() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let widest = [7, 14, 21, 28, 29, 64][rng.usize(..6)];
            let values: Vec<i64> =
                (0..rng.usize(..200)).map(|_| (rng.u64(..) >> (64 - rng.u32(1..=widest))) as i64).collect();
            let mut run = Vec::new();
            for mut value in values.iter().map(|&value| value as u64) {
                while value >= 0x80 {
                    run.push(value as u8 | 0x80);
                    value >>= 7;
                }
                run.push(value as u8);
            }
            assert_eq!(with(portable, &run).as_ref(), Some(&values));
            assert_eq!(with(decode_into, &run), Some(values));
        }
    }

    #[test]
    fn both_paths_agree_on_any_bytes() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..50_000 {
            let odds = rng.u8(..);
            let run: Vec<u8> =
                (0..rng.usize(..150)).map(|_| rng.u8(..0x80) | u8::from(rng.u8(..) < odds) << 7).collect();
            assert_eq!(with(portable, &run), byte_by_byte(&run));
            assert_eq!(with(decode_into, &run), byte_by_byte(&run));
        }
    }
}
