//! CRC-32C, masked as TFRecord stores it.

#[inline]
pub(super) fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

#[inline]
fn crc32c(bytes: &[u8]) -> u32 {
    // crc-fast has wide code for AVX-512 only. Without that it runs at half the speed of ours,
    // and takes a third of the time of a scan that selects little.
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("vpclmulqdq")
        && is_x86_feature_detected!("avx2")
        && !is_x86_feature_detected!("avx512vl")
    {
        #[expect(unsafe_code)]
        // SAFETY: this processor has both features.
        return unsafe { fused::crc32c(bytes) };
    }
    crc_fast::crc32_iscsi(bytes)
}

/// The `crc32` instruction and carry-less multiplication use different units, so both run at once:
/// a chunk's first part is folded in three vectors while three streams of `crc32` take the rest.
#[cfg(target_arch = "x86_64")]
mod fused {
    use std::arch::x86_64::*;

    use bytemuck::{cast, pod_read_unaligned};

    /// Bytes a round for the vectors, and for each stream.
    const FOLDED: usize = 96;
    const STREAMED: usize = 24;
    const ROUND: usize = FOLDED + 3 * STREAMED;
    const MOST_ROUNDS: usize = 128;

    /// `value` times x^n modulo the polynomial, with reflected bits.
    const fn times_x(mut value: u64, mut n: usize) -> u64 {
        while n > 0 {
            value = value >> 1 ^ ((value & 1) * 0x82f6_3b78);
            n -= 1;
        }
        value
    }

    const ONE: u64 = 1 << 31;

    /// Multipliers that move both halves of a 128-bit lane on by `bytes`.
    const fn fold_by(bytes: usize) -> [u64; 4] {
        let (low, high) = (times_x(ONE, 8 * bytes + 31), times_x(ONE, 8 * bytes - 33));
        [low, high, low, high]
    }

    /// Multipliers that move a CRC on by `index` rounds of one stream.
    static SHIFTS: [u64; 3 * MOST_ROUNDS + 1] = {
        let (mut shifts, mut index) = ([times_x(ONE, 8 * STREAMED - 33); 3 * MOST_ROUNDS + 1], 2);
        while index < shifts.len() {
            shifts[index] = times_x(shifts[index - 1], 8 * STREAMED);
            index += 1;
        }
        shifts
    };

    #[target_feature(enable = "avx2,vpclmulqdq")]
    pub fn crc32c(mut bytes: &[u8]) -> u32 {
        let mut crc = u32::MAX;
        while bytes.len() >= ROUND {
            let (chunk, rest) = bytes.split_at((bytes.len() / ROUND).min(MOST_ROUNDS) * ROUND);
            (crc, bytes) = (whole_rounds(crc, chunk), rest);
        }
        let (words, tail) = bytes.as_chunks();
        let crc = words.iter().fold(crc.into(), |crc, word| _mm_crc32_u64(crc, u64::from_le_bytes(*word)));
        !tail.iter().fold(crc as u32, |crc, &byte| _mm_crc32_u8(crc, byte))
    }

    #[inline]
    #[target_feature(enable = "avx2,vpclmulqdq")]
    fn whole_rounds(crc: u32, chunk: &[u8]) -> u32 {
        let rounds = chunk.len() / ROUND;
        let (folded, streamed) = chunk.split_at(rounds * FOLDED);
        let (folded, streamed) = (folded.as_chunks::<FOLDED>().0, streamed.as_chunks::<STREAMED>().0);
        let streams = [&streamed[..rounds], &streamed[rounds..][..rounds], &streamed[2 * rounds..][..rounds]];
        let fold = |from, by: [u64; 4], into| {
            let (low, high) = (
                _mm256_clmulepi64_epi128::<0>(from, cast(by)),
                _mm256_clmulepi64_epi128::<0x11>(from, cast(by)),
            );
            _mm256_xor_si256(low, _mm256_xor_si256(high, into))
        };
        let mut vectors: [__m256i; 3] = pod_read_unaligned(&folded[0]);
        vectors[0] = _mm256_xor_si256(vectors[0], cast([crc, 0, 0, 0, 0, 0, 0, 0]));
        let mut crcs = [0; 3];
        for round in 0..rounds {
            if let Some(next) = folded.get(round + 1) {
                let next: [__m256i; 3] = pod_read_unaligned(next);
                for (vector, next) in vectors.iter_mut().zip(next) {
                    *vector = fold(*vector, const { fold_by(FOLDED) }, next);
                }
            }
            for word in 0..STREAMED / 8 {
                for (crc, stream) in crcs.iter_mut().zip(streams) {
                    *crc = _mm_crc32_u64(*crc, pod_read_unaligned(&stream[round][8 * word..8 * word + 8]));
                }
            }
        }
        let last =
            fold(vectors[0], const { fold_by(64) }, fold(vectors[1], const { fold_by(32) }, vectors[2]));
        let [low, high, _, _]: [u64; 4] =
            cast(fold(last, const { fold_by(16) }, _mm256_permute2x128_si256::<1>(last, last)));
        let shift = |crc: u64, streams: usize| {
            cast::<_, [u64; 2]>(_mm_clmulepi64_si128::<0>(
                cast([crc, 0]),
                cast([SHIFTS[streams * rounds], 0]),
            ))[0]
        };
        let moved =
            shift(_mm_crc32_u64(_mm_crc32_u64(0, low), high), 3) ^ shift(crcs[0], 2) ^ shift(crcs[1], 1);
        (_mm_crc32_u64(0, moved) ^ crcs[2]) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_tensorflow() {
        assert_eq!(masked_crc(b"123456789"), 0xc78a_b0e5_u32.to_le_bytes());
    }

    #[test]
    fn matches_the_library_at_every_length() {
        let mut bytes = vec![0; 70_000];
        fastrand::Rng::with_seed(3).fill(&mut bytes);
        for len in (0..2000).chain((2000..69_000).step_by(83)) {
            let part = &bytes[len % 61..][..len];
            assert_eq!(crc32c(part), crc_fast::crc32_iscsi(part), "{len} bytes");
        }
    }
}
