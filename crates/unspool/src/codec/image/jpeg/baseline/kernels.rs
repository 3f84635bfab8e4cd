//! The choice between our kernels for AVX2 and the library's, which has them for other processors.

use std::sync::LazyLock;

use libjpeg_turbo_rs::simd::{self, SimdRoutines};

#[cfg(target_arch = "x86_64")]
use super::avx2;
use super::idct::{Block, Rows, place};

static LIBRARY: LazyLock<SimdRoutines> = LazyLock::new(simd::detect);

#[derive(Clone, Copy)]
pub(crate) struct Kernels {
    /// Whether the processor has AVX2 and the instructions that came with it.
    is_wide: bool,
}

impl Default for Kernels {
    #[cfg(target_arch = "x86_64")]
    fn default() -> Self {
        let has_bmi = is_x86_feature_detected!("bmi1") && is_x86_feature_detected!("bmi2");
        Self { is_wide: is_x86_feature_detected!("avx2") && is_x86_feature_detected!("movbe") && has_bmi }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn default() -> Self {
        Self::PORTABLE
    }
}

#[cfg_attr(target_arch = "x86_64", expect(unsafe_code))]
impl Kernels {
    #[cfg(any(test, feature = "fuzzing", not(target_arch = "x86_64")))]
    pub const PORTABLE: Self = Self { is_wide: false };

    /// What is inlined into `work` is compiled for these kernels' instructions.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        if self.is_wide {
            #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
            #[inline(never)]
            fn wide<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            // SAFETY: the processor has these features.
            return unsafe { wide(work) };
        }
        work()
    }

    /// Transforms a line of blocks, each to `size` samples, down and across.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub(super) fn idct(
        self,
        size: [usize; 2],
        quantiser: &Block,
        blocks: &[Block],
        out: Rows<'_>,
    ) -> Option<()> {
        #[cfg(target_arch = "x86_64")]
        if self.is_wide {
            let idct = match size {
                [8, 8] => avx2::idct::<8, 8>,
                [4, 8] => avx2::idct::<4, 8>,
                [4, 4] => avx2::idct::<4, 4>,
                [2, 4] => avx2::idct::<2, 4>,
                [2, 2] => avx2::idct::<2, 2>,
                [1, 2] => avx2::idct::<1, 2>,
                _ => avx2::idct::<1, 1>,
            };
            // SAFETY: the processor has AVX2.
            return unsafe { idct(quantiser, blocks, out) };
        }
        let natural = |block: &Block| -> Block { std::array::from_fn(|at| block[place(at / 8, at % 8)]) };
        let (quantiser, mut rows) = (bytemuck::cast(natural(quantiser)), out.split::<8, 8>(blocks.len()));
        for (nth, block) in blocks.iter().enumerate() {
            let mut samples = [0; 64];
            (LIBRARY.idct_islow)(&natural(block), &quantiser, &mut samples);
            rows.iter_mut().zip(samples.as_chunks().0).for_each(|(row, samples)| row[nth] = *samples);
        }
        Some(())
    }

    /// Whether [`idct`](Self::idct) can give fewer than 8 by 8 samples.
    pub fn reduces(self) -> bool {
        self.is_wide
    }

    /// Two pixels for each sample after the first: three parts of `near` to one of `far`, and likewise across.
    /// `halves` round the left and the right one. `out` has a multiple of 32 bytes.
    pub(super) fn upsample(self, near: &[u8], far: &[u8], halves: [i16; 2], out: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if self.is_wide {
            // SAFETY: the processor has AVX2.
            return unsafe { avx2::upsample(near, far, halves, out) };
        }
        for ((near, far), pair) in near.windows(3).zip(far.windows(3)).zip(out.as_chunks_mut().0) {
            let sum = |at: usize| 3 * i16::from(near[at]) + i16::from(far[at]);
            *pair = [0, 1].map(|side| ((3 * sum(1) + sum(2 * side) + halves[side]) >> 4) as u8);
        }
    }

    /// From rows of Y, Cb and Cr.
    pub(super) fn rgb(self, planes: [&[u8]; 3], out: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if self.is_wide && out.len() >= 3 * avx2::PIXELS {
            // SAFETY: the processor has AVX2.
            return unsafe { avx2::rgb(planes, out) };
        }
        LIBRARY.ycbcr_to_rgb_row(planes[0], planes[1], planes[2], out, out.len() / 3);
    }
}
