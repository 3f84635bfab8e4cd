//! libjpeg's accurate inverse DCT, to the bit, and smaller ones for a reduced scale.

use std::array::from_fn;

use bytemuck::cast;

use super::LIBRARY;
use crate::codec::image::simd::{Simd, call, for_each_width};

/// Coefficients, each at its [`place`].
pub(super) type Block = [i16; 64];

/// Frequencies that a transform multiplies together lie side by side, down and across.
pub(super) const fn place(down: usize, across: usize) -> usize {
    const TURNS: [usize; 8] = [0, 4, 2, 5, 1, 6, 3, 7];
    TURNS[down] / 2 * 16 + TURNS[across] * 2 + TURNS[down] % 2
}

/// Where the samples of a line of blocks go.
pub(super) struct Rows<'a> {
    pub samples: &'a mut [u8],
    pub stride: usize,
}

/// The number of blocks that [`transform`] gets is a multiple of this.
pub(super) fn together([high, _]: [usize; 2]) -> usize {
    16 / high
}

/// Gives `size` samples for each block, down and across. Without vectors, that is 8 by 8.
///
/// A block that is higher than wide fails. So can values that no image has, since libjpeg's own versions disagree on them.
pub(super) fn transform(
    simd: Simd,
    size: [usize; 2],
    quantiser: &Block,
    blocks: &[Block],
    out: &mut Rows<'_>,
) -> Option<()> {
    let outcome = match size {
        [8, 8] => call!(simd, idct::<8, 8>(quantiser, blocks, out)),
        [4, 8] => call!(simd, idct::<4, 8>(quantiser, blocks, out)),
        [4, 4] => call!(simd, idct::<4, 4>(quantiser, blocks, out)),
        [2, 4] => call!(simd, idct::<2, 4>(quantiser, blocks, out)),
        [2, 2] => call!(simd, idct::<2, 2>(quantiser, blocks, out)),
        [1, 2] => call!(simd, idct::<1, 2>(quantiser, blocks, out)),
        [1, 1] => call!(simd, idct::<1, 1>(quantiser, blocks, out)),
        _ => return None,
    };
    outcome.unwrap_or_else(|| {
        let natural = |block: &Block| -> Block { from_fn(|at| block[place(at / 8, at % 8)]) };
        let (quantiser, mut samples) = (cast(natural(quantiser)), [0; 64]);
        let idct = LIBRARY.with(|it| it.idct_islow);
        for (nth, block) in blocks.iter().enumerate() {
            idct(&natural(block), &quantiser, &mut samples);
            for (y, row) in samples.chunks(8).enumerate() {
                out.samples[y * out.stride + 8 * nth..][..8].copy_from_slice(row);
            }
        }
        Some(())
    })
}

for_each_width!(
    /// Multiplies each pair of 16 bits by these, and adds the two.
    fn dot(pairs: Vector, first: i16, second: i16) -> Vector {
        madd16(pairs, splat32(cast([first, second])))
    }

    /// `N` samples of each line, from its frequencies 0 and 4, 2 and 6, 1 and 3, 5 and 7.
    ///
    /// The weights for 8 are libjpeg's factors of 13 bits, multiplied out. Fewer samples take as many frequencies.
    fn pass<const N: usize, const SHIFT: Shift>(
        [f04, f26, f13, f57]: [Vector; 4],
        offset: i32,
        out: &mut [Vector],
    ) {
        let (start, zero) = (splat32((2 * offset + 1) << (SHIFT - 1)), splat32(0));
        let mean = add32(dot(f04, 8192, 0), start);
        let (even, odd) = match N {
            8 => {
                let (sum, difference) =
                    (add32(dot(f04, 8192, 8192), start), add32(dot(f04, 8192, -8192), start));
                let (outer, inner) = (dot(f26, 10703, 4433), dot(f26, 4433, -10704));
                let odd = [
                    add32(dot(f13, 11363, 9633), dot(f57, 6437, 2260)),
                    add32(dot(f13, 9633, -2259), dot(f57, -11362, -6436)),
                    add32(dot(f13, 6437, -11362), dot(f57, 2261, 9633)),
                    add32(dot(f13, 2260, -6436), dot(f57, 9633, -11363)),
                ];
                (
                    [
                        add32(sum, outer),
                        add32(difference, inner),
                        sub32(difference, inner),
                        sub32(sum, outer),
                    ],
                    odd,
                )
            }
            4 => {
                let (bend, odd) =
                    (dot(f26, 8192, 0), [dot(f13, 10703, 4433), dot(f13, 4433, -10703), zero, zero]);
                ([add32(mean, bend), sub32(mean, bend), zero, zero], odd)
            }
            2 => ([mean; 4], [dot(f13, 8192, 0); 4]),
            _ => ([mean; 4], [zero; 4]),
        };
        for at in 0..N.div_ceil(2) {
            out[at] = srai32::<SHIFT>(add32(even[at], odd[at]));
            out[N - 1 - at] = srai32::<SHIFT>(sub32(even[at], odd[at]));
        }
    }

    fn packed([a, b, c, d, e, f, g, h]: [Vector; 8]) -> [Vector; 4] {
        [packs32(a, b), packs32(c, d), packs32(e, f), packs32(g, h)]
    }

    /// Each two lanes take as many blocks at once as give eight rows.
    pub(super) fn idct<const HIGH: usize, const WIDE: usize>(
        quantiser: &Block,
        blocks: &[Block],
        out: &mut Rows<'_>,
    ) -> Option<()> {
        let quarters = |blocks: [&Block; LANES / 2], nth: usize| -> Vector {
            let mut halves = [[0; 16]; LANES / 2];
            (0..LANES / 2).for_each(|half| halves[half] = blocks[half].as_chunks().0[nth]);
            cast(halves)
        };
        let (zero, together) = (splat32(0), LANES / 2 * (8 / HIGH));
        let mut largest = zero;
        for (round, blocks) in blocks.chunks_exact(together).enumerate() {
            let mut lines = [zero; 8];
            for within in 0..8 / HIGH {
                let (mut pairs, mut taken) = ([zero; 4], [quantiser; LANES / 2]);
                (0..LANES / 2).for_each(|half| taken[half] = &blocks[half * (8 / HIGH) + within]);
                (0..4).for_each(|nth| {
                    pairs[nth] = mullo16(quarters(taken, nth), quarters([quantiser; _], nth))
                });
                pass::<HIGH, 11>(pairs, 0, &mut lines[within * HIGH..]);
            }
            let half = packed(lines);
            half.iter().for_each(|&rows| largest = or(largest, abs16(rows)));
            // The columns are paired already, so the transposition moves whole pairs.
            let [r01, r23, r45, r67] = cast(half);
            let [f04, f13] =
                unpack_lanes(cast(shuffle_floats::<0x88>(r01, r23)), cast(shuffle_floats::<0x88>(r45, r67)));
            let [f26, f57] =
                unpack_lanes(cast(shuffle_floats::<0xdd>(r01, r23)), cast(shuffle_floats::<0xdd>(r45, r67)));
            lines = [zero; 8];
            pass::<WIDE, 18>([f04, f26, f13, f57], 128, &mut lines);
            let [c01, c23, c45, c67] = packed(lines);
            let by_rows = cast([[0u8, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]; LANES]);
            let (left, right) =
                (shuffle8(packus16(c01, c23), by_rows), shuffle8(packus16(c45, c67), by_rows));
            let samples: [[[[u8; 8]; 4]; LANES / 2]; 2] =
                cast([unpacklo32(left, right), unpackhi32(left, right)]);
            for y in 0..HIGH {
                let row = &mut out.samples[y * out.stride + round * together * WIDE..][..together * WIDE];
                for nth in 0..together {
                    let (half, line) = (nth / (8 / HIGH), nth % (8 / HIGH) * HIGH + y);
                    let samples = &samples[line / 2 % 2][half][line / 4 * 2 + line % 2];
                    row[nth * WIDE..][..WIDE].copy_from_slice(&samples[..WIDE]);
                }
            }
        }
        (cast::<_, [u128; LANES]>(and(largest, splat16(-0x4000))) == [0; LANES]).then_some(())
    }
);
