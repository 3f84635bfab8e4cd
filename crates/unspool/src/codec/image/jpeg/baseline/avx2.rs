//! libjpeg's accurate inverse DCT, upsampling and colour conversion, to the bit.
//!
//! The library's kernels for these take half of an image's time: `docs/benchmarks.md` has the figures.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::idct::{Block, Rows};

/// Multiplies each pair of 16 bits by these, and adds the two.
#[target_feature(enable = "avx2")]
#[inline]
fn dot(pairs: __m256i, first: i16, second: i16) -> __m256i {
    _mm256_madd_epi16(pairs, cast([[first, second]; 8]))
}

/// `N` samples of each of eight lines, from their frequencies 0 and 4, 2 and 6, 1 and 3, 5 and 7.
///
/// The weights for 8 are libjpeg's factors of 13 bits, multiplied out. Fewer samples take as many frequencies.
#[target_feature(enable = "avx2")]
#[inline]
fn pass<const N: usize, const SHIFT: i32>(
    [f04, f26, f13, f57]: [__m256i; 4],
    offset: i32,
    out: &mut [__m256i],
) {
    let (add, sub) = (|a, b| _mm256_add_epi32(a, b), |a, b| _mm256_sub_epi32(a, b));
    let (start, zero) = (_mm256_set1_epi32((2 * offset + 1) << (SHIFT - 1)), _mm256_setzero_si256());
    let mean = add(dot(f04, 8192, 0), start);
    let (even, odd) = match N {
        8 => {
            let (sum, difference) = (add(dot(f04, 8192, 8192), start), add(dot(f04, 8192, -8192), start));
            let (outer, inner) = (dot(f26, 10703, 4433), dot(f26, 4433, -10704));
            let odd = [
                add(dot(f13, 11363, 9633), dot(f57, 6437, 2260)),
                add(dot(f13, 9633, -2259), dot(f57, -11362, -6436)),
                add(dot(f13, 6437, -11362), dot(f57, 2261, 9633)),
                add(dot(f13, 2260, -6436), dot(f57, 9633, -11363)),
            ];
            ([add(sum, outer), add(difference, inner), sub(difference, inner), sub(sum, outer)], odd)
        }
        4 => {
            let bend = dot(f26, 8192, 0);
            (
                [add(mean, bend), sub(mean, bend), zero, zero],
                [dot(f13, 10703, 4433), dot(f13, 4433, -10703), zero, zero],
            )
        }
        2 => ([mean; 4], [dot(f13, 8192, 0); 4]),
        _ => ([mean; 4], [zero; 4]),
    };
    for at in 0..N.div_ceil(2) {
        out[at] = _mm256_srai_epi32::<SHIFT>(add(even[at], odd[at]));
        out[N - 1 - at] = _mm256_srai_epi32::<SHIFT>(sub(even[at], odd[at]));
    }
}

#[target_feature(enable = "avx2")]
#[inline]
fn packed([a, b, c, d, e, f, g, h]: [__m256i; 8]) -> [__m256i; 4] {
    [_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d), _mm256_packs_epi32(e, f), _mm256_packs_epi32(g, h)]
}

/// Gives `HIGH` rows of `WIDE` samples for each block. Fails on values that no image has, where libjpeg's own versions disagree.
#[target_feature(enable = "avx2")]
pub(super) fn idct<const HIGH: usize, const WIDE: usize>(
    quantiser: &Block,
    blocks: &[Block],
    out: Rows<'_>,
) -> Option<()> {
    let (steps, zero): ([__m256i; 4], _) = (cast(*quantiser), _mm256_setzero_si256());
    let (rows, mut largest) = (out.split::<HIGH, WIDE>(blocks.len()), zero);
    // As many blocks at once as give eight rows.
    for first in (0..blocks.len()).step_by(8 / HIGH) {
        let (nth, mut lines) = (|within: usize| (first + within).min(blocks.len() - 1), [zero; 8]);
        for within in 0..8 / HIGH {
            let mut pairs: [__m256i; 4] = cast(blocks[nth(within)]);
            (0..4).for_each(|at| pairs[at] = _mm256_mullo_epi16(pairs[at], steps[at]));
            pass::<HIGH, 11>(pairs, 0, &mut lines[within * HIGH..]);
        }
        let half = packed(lines);
        half.iter().for_each(|&rows| largest = _mm256_or_si256(largest, _mm256_abs_epi16(rows)));
        // The columns are paired already, so the transposition moves whole pairs.
        let [r01, r23, r45, r67] = cast(half);
        let [top_even, top_odd, low_even, low_odd]: [__m256i; 4] = cast([
            _mm256_shuffle_ps::<0x88>(r01, r23),
            _mm256_shuffle_ps::<0xdd>(r01, r23),
            _mm256_shuffle_ps::<0x88>(r45, r67),
            _mm256_shuffle_ps::<0xdd>(r45, r67),
        ]);
        let pairs = [
            _mm256_permute2x128_si256::<0x20>(top_even, low_even),
            _mm256_permute2x128_si256::<0x20>(top_odd, low_odd),
            _mm256_permute2x128_si256::<0x31>(top_even, low_even),
            _mm256_permute2x128_si256::<0x31>(top_odd, low_odd),
        ];
        lines = [zero; 8];
        pass::<WIDE, 18>(pairs, 128, &mut lines);
        let [c01, c23, c45, c67] = packed(lines);
        let by_rows = cast([[0u8, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]; 2]);
        let left = _mm256_shuffle_epi8(_mm256_packus_epi16(c01, c23), by_rows);
        let right = _mm256_shuffle_epi8(_mm256_packus_epi16(c45, c67), by_rows);
        let samples: [[u8; 8]; 8] =
            cast([_mm256_unpacklo_epi32(left, right), _mm256_unpackhi_epi32(left, right)]);
        for line in 0..8 {
            let samples = &samples[[0, 1, 4, 5, 2, 3, 6, 7][line]];
            rows[line % HIGH][nth(line / HIGH)].copy_from_slice(&samples[..WIDE]);
        }
    }
    (_mm256_testz_si256(largest, _mm256_set1_epi16(-0x4000)) == 1).then_some(())
}

/// Two pixels for each sample after the first: three parts of `near` to one of `far`, and likewise across.
#[target_feature(enable = "avx2")]
pub(super) fn upsample(near: &[u8], far: &[u8], halves: [i16; 2], out: &mut [u8]) {
    let add = |a, b| _mm256_add_epi16(a, b);
    let (out, thrice) = (out.as_chunks_mut::<32>().0, |it| add(it, add(it, it)));
    for (nth, out) in out.iter_mut().enumerate() {
        let (near, far) = (&near[16 * nth..][..18], &far[16 * nth..][..18]);
        let load = |row: &[u8]| _mm256_cvtepu8_epi16(bytemuck::pod_read_unaligned(&row[..16]));
        let sums = |from: usize| add(thrice(load(&near[from..])), load(&far[from..]));
        let own = thrice(sums(1));
        let pixels = |side: usize| {
            _mm256_srli_epi16::<4>(add(add(own, sums(2 * side)), _mm256_set1_epi16(halves[side])))
        };
        *out = cast(_mm256_or_si256(pixels(0), _mm256_slli_epi16::<8>(pixels(1))));
    }
}

/// For each 16 bytes of RGB and each colour, where its bytes come from.
const INTERLEAVE: [[[u8; 32]; 3]; 3] = {
    let (mut orders, mut at) = ([[[0x80; 32]; 3]; 3], 0);
    while at < 48 {
        let order = &mut orders[at / 16][at % 3];
        // Even pixels lie in the first eight bytes, and odd ones in the others.
        order[at % 16] = (at / 3 / 2 + at / 3 % 2 * 8) as u8;
        order[at % 16 + 16] = order[at % 16];
        at += 1;
    }
    orders
};

/// Red, green and blue of 16 bits each.
#[target_feature(enable = "avx2")]
#[inline]
fn colours(y: __m256i, cb: __m256i, cr: __m256i) -> [__m256i; 3] {
    let add = |a, b| _mm256_add_epi16(a, b);
    let (cb, cr) = (add(cb, _mm256_set1_epi16(-128)), add(cr, _mm256_set1_epi16(-128)));
    let grown = |chroma, by| add(add(y, chroma), _mm256_mulhrs_epi16(chroma, _mm256_set1_epi16(by)));
    let green = |pairs| {
        _mm256_srai_epi32::<16>(_mm256_add_epi32(dot(pairs, -22554, 18734), _mm256_set1_epi32(1 << 15)))
    };
    let green =
        _mm256_packs_epi32(green(_mm256_unpacklo_epi16(cb, cr)), green(_mm256_unpackhi_epi16(cb, cr)));
    [grown(cr, 13173), add(_mm256_sub_epi16(y, cr), green), grown(cb, 25297)]
}

/// The pixels that [`rgb`] needs at least.
pub(super) const PIXELS: usize = 32;

#[target_feature(enable = "avx2")]
pub(super) fn rgb(planes: [&[u8]; 3], out: &mut [u8]) {
    let last = out.len() / 3 - PIXELS;
    // The last round goes over some pixels again.
    for round in 0..(out.len() / 3).div_ceil(PIXELS) {
        let at = last.min(round * PIXELS);
        let load = |plane: usize| bytemuck::pod_read_unaligned::<__m256i>(&planes[plane][at..at + PIXELS]);
        let (y, cb, cr) = (load(0), load(1), load(2));
        let (low, high) =
            (|all| _mm256_and_si256(all, _mm256_set1_epi16(255)), |all| _mm256_srli_epi16::<8>(all));
        let (even, odd) = (colours(low(y), low(cb), low(cr)), colours(high(y), high(cb), high(cr)));
        let out = &mut out[3 * at..3 * (at + PIXELS)];
        for (part, orders) in INTERLEAVE.iter().enumerate() {
            let colour =
                |nth: usize| _mm256_shuffle_epi8(_mm256_packus_epi16(even[nth], odd[nth]), cast(orders[nth]));
            let [first, second]: [[u8; 16]; 2] =
                cast(_mm256_or_si256(_mm256_or_si256(colour(0), colour(1)), colour(2)));
            out[16 * part..][..16].copy_from_slice(&first);
            out[48 + 16 * part..][..16].copy_from_slice(&second);
        }
    }
}
