//! The latest rows of one component, and rows of the image from them as libjpeg makes them.

use std::ops::Range;

use super::colour::{between, upsample};
use super::idct::Rows;
use crate::codec::image::simd::Simd;

/// The samples that are upsampled at once. The last round reads beyond a row.
const VECTOR: usize = 32;

/// How a component is decoded. Pairs are down, then across.
#[derive(Clone, Copy, Default)]
pub(super) struct Scale {
    /// The samples of a block, and of an MCU.
    pub block: [usize; 2],
    pub mcu: [usize; 2],
    /// The pixels for each sample: 1 or 2.
    pub by: [usize; 2],
}

impl Scale {
    /// For a component with so many blocks in an MCU of so many pixels. At a reduced scale, larger blocks take the
    /// place of upsampling.
    pub fn new(sampling: [usize; 2], pixels: [usize; 2]) -> Self {
        let block = [0, 1].map(|axis| (pixels[axis] / sampling[axis]).min(8));
        let mcu = [0, 1].map(|axis| block[axis] * sampling[axis]);
        Self { block, mcu, by: [0, 1].map(|axis| pixels[axis] / mcu[axis]) }
    }
}

/// It has two rows of MCUs, since upsampling looks one row back.
#[derive(Default)]
pub(super) struct Plane {
    pub scale: Scale,
    samples: Vec<u8>,
    stride: usize,
    /// The column of the first sample of a row.
    left: usize,
    /// The real samples of the whole component.
    size: [usize; 2],
    upsampled: Vec<u8>,
}

impl Plane {
    /// For these columns of MCUs, in an image of that size.
    pub fn prepare(&mut self, scale: Scale, mcus: &Range<usize>, size: [usize; 2]) {
        // With room for a sample before the first, and for the blocks that a transform adds.
        self.stride = (scale.mcu[1] * mcus.len() + 2 * VECTOR + 1).next_multiple_of(64);
        self.samples.resize(2 * scale.mcu[0] * self.stride, 0);
        (self.scale, self.left) = (scale, scale.mcu[1] * mcus.start);
        self.size = [0, 1].map(|axis| size[axis].div_ceil(scale.by[axis]));
    }

    /// Where the sample before this one lies.
    fn before(&self, y: usize, x: usize) -> usize {
        (y & (2 * self.scale.mcu[0] - 1)) * self.stride + x - self.left
    }

    /// From that row of blocks of this MCU on.
    pub fn rows(&mut self, mcu: [usize; 2], row: usize) -> Rows<'_> {
        let Scale { block, mcu: [high, wide], .. } = self.scale;
        let start = self.before(mcu[0] * high + row * block[0], mcu[1] * wide) + 1;
        Rows { samples: &mut self.samples[start..], stride: self.stride }
    }

    /// Repeats the samples at the image's left and right edges.
    pub fn extend_edges(&mut self) {
        for row in self.samples.chunks_exact_mut(self.stride).filter(|_| self.scale.by[1] > 1) {
            row[0] = row[1];
            if let Some([last, beyond, ..]) = row.get_mut(self.size[1] - self.left..) {
                *beyond = *last;
            }
        }
    }

    /// These columns of a row of the image.
    pub fn row(&mut self, simd: Simd, y: usize, columns: &Range<usize>) -> &[u8] {
        let by = self.scale.by;
        let far = match (by[0], y % 2) {
            (1, _) => y,
            (_, 0) => (y / 2).saturating_sub(1),
            _ => (y / 2 + 1).min(self.size[0] - 1),
        };
        let (near, first) = (y >> (by[0] - 1), columns.start >> (by[1] - 1));
        let [near, far] = [near, far].map(|y| self.before(y, first)).map(|at| &self.samples[at..]);
        if by == [1, 1] {
            return &near[1..][..columns.len()];
        }
        // libjpeg rounds the two pixels of a sample differently, so that neither way is preferred.
        if by[1] == 1 {
            self.upsampled.resize(columns.len(), 0);
            between(&near[1..], &far[1..], 1 + y as u16 % 2, &mut self.upsampled);
            return &self.upsampled;
        }
        self.upsampled.resize(2 * (columns.end.div_ceil(2) - first).next_multiple_of(VECTOR), 0);
        upsample(simd, near, far, if by[0] == 1 { [4, 8] } else { [8, 7] }, &mut self.upsampled);
        &self.upsampled[columns.start % 2..][..columns.len()]
    }
}
