//! libjpeg's upsampling and colour conversion, to the bit.

use bytemuck::{cast, pod_read_unaligned};

use super::LIBRARY;
use crate::codec::image::simd::{Simd, call, for_each_width};

/// Two pixels for each sample after the first: three parts of `near` to one of `far`, and likewise across.
///
/// `halves` round the left and the right one. `out` has a multiple of 64 bytes.
pub(super) fn upsample(simd: Simd, near: &[u8], far: &[u8], halves: [i16; 2], out: &mut [u8]) {
    call!(simd, upsample(near, far, halves, out)).unwrap_or_else(|| {
        for ((near, far), pair) in near.windows(3).zip(far.windows(3)).zip(out.as_chunks_mut().0) {
            let sum = |at: usize| 3 * i16::from(near[at]) + i16::from(far[at]);
            *pair = [0, 1].map(|side| ((3 * sum(1) + sum(2 * side) + halves[side]) >> 4) as u8);
        }
    });
}

/// Three parts of `near` to one of `far`, for a component that has half the rows but all columns.
pub(super) fn between(near: &[u8], far: &[u8], half: u16, out: &mut [u8]) {
    for ((out, &near), &far) in out.iter_mut().zip(near).zip(far) {
        *out = ((3 * u16::from(near) + u16::from(far) + half) >> 2) as u8;
    }
}

/// From rows of Y, Cb and Cr.
pub(super) fn rgb(simd: Simd, planes: [&[u8]; 3], out: &mut [u8]) {
    if out.len() < 3 * simd.bytes() || call!(simd, rgb(planes, out)).is_none() {
        LIBRARY.with(|it| it.ycbcr_to_rgb_row(planes[0], planes[1], planes[2], out, out.len() / 3));
    }
}

/// For each 16 bytes of RGB and each colour, where its bytes come from.
const INTERLEAVE: [[[u8; 16]; 3]; 3] = {
    let (mut orders, mut at) = ([[[0x80; 16]; 3]; 3], 0);
    while at < 48 {
        // Even pixels lie in the first eight bytes, and odd ones in the others.
        orders[at / 16][at % 3][at % 16] = (at / 3 / 2 + at / 3 % 2 * 8) as u8;
        at += 1;
    }
    orders
};

for_each_width!(
    pub(super) fn upsample(near: &[u8], far: &[u8], halves: [i16; 2], out: &mut [u8]) {
        const SAMPLES: usize = 8 * LANES;
        let thrice = |it| add16(it, add16(it, it));
        for (nth, out) in out.as_chunks_mut::<{ 2 * SAMPLES }>().0.iter_mut().enumerate() {
            let (near, far) = (&near[SAMPLES * nth..][..SAMPLES + 2], &far[SAMPLES * nth..][..SAMPLES + 2]);
            let load = |row: &[u8]| widen8(pod_read_unaligned(&row[..SAMPLES]));
            let sums = |from: usize| add16(thrice(load(&near[from..])), load(&far[from..]));
            let own = thrice(sums(1));
            let pixels = |side: usize| srli16::<4>(add16(add16(own, sums(2 * side)), splat16(halves[side])));
            *out = cast(or(pixels(0), slli16::<8>(pixels(1))));
        }
    }

    /// Red, green and blue of 16 bits each.
    fn colours(y: Vector, cb: Vector, cr: Vector) -> [Vector; 3] {
        let (cb, cr) = (sub16(cb, splat16(128)), sub16(cr, splat16(128)));
        let grown = |chroma, by| add16(add16(y, chroma), mulhrs16(chroma, splat16(by)));
        let green =
            |pairs| srai32::<16>(add32(madd16(pairs, splat32(cast([-22554i16, 18734]))), splat32(1 << 15)));
        let green = packs32(green(unpacklo16(cb, cr)), green(unpackhi16(cb, cr)));
        [grown(cr, 13173), add16(sub16(y, cr), green), grown(cb, 25297)]
    }

    /// For at least a vector of pixels.
    pub(super) fn rgb(planes: [&[u8]; 3], out: &mut [u8]) {
        const PIXELS: usize = 16 * LANES;
        let last = out.len() / 3 - PIXELS;
        // The last round goes over some pixels again.
        for round in 0..(out.len() / 3).div_ceil(PIXELS) {
            let at = last.min(round * PIXELS);
            let load = |plane: usize| pod_read_unaligned::<Vector>(&planes[plane][at..at + PIXELS]);
            let (y, cb, cr) = (load(0), load(1), load(2));
            let (low, high) = (|all| and(all, splat16(255)), |all| srli16::<8>(all));
            let (even, odd) = (colours(low(y), low(cb), low(cr)), colours(high(y), high(cb), high(cr)));
            let mut parts = [[[0u8; 16]; LANES]; 3];
            for (part, orders) in parts.iter_mut().zip(INTERLEAVE) {
                let colour = |nth: usize| shuffle8(packus16(even[nth], odd[nth]), cast([orders[nth]; LANES]));
                *part = cast(or(or(colour(0), colour(1)), colour(2)));
            }
            let out = out[3 * at..3 * (at + PIXELS)].as_chunks_mut().0;
            (0..3 * LANES).for_each(|nth| out[nth] = parts[nth % 3][nth / 3]);
        }
    }
);
