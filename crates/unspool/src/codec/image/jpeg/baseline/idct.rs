//! Blocks of coefficients, and the rows that their samples go to.

use std::array::from_fn;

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

impl<'a> Rows<'a> {
    #[inline(always)]
    pub fn split<const HIGH: usize, const WIDE: usize>(self, blocks: usize) -> [&'a mut [[u8; WIDE]]; HIGH] {
        let mut rows = self.samples.chunks_mut(self.stride);
        from_fn(|_| &mut rows.next().unwrap_or_default().as_chunks_mut().0[..blocks])
    }
}
