//! The latest rows of each component, and rows of pixels from them as libjpeg makes them.

use std::ops::Range;

use super::colour::upsample;
use super::idct::Rows;
use crate::codec::image::simd::Simd;

/// The samples that are upsampled at once. The last round reads beyond a row.
const VECTOR: usize = 32;

/// Two rows of MCUs of one component, since upsampling looks one row back.
#[derive(Default)]
pub(super) struct Plane {
    samples: Vec<u8>,
    stride: usize,
    /// One less than the rows that are kept.
    mask: usize,
    /// The column of the first sample of a row.
    left: usize,
    /// The real samples of the whole component, down and across.
    size: [usize; 2],
}

impl Plane {
    /// An MCU has `mcu` samples, down and across.
    pub fn prepare(&mut self, mcu: [usize; 2], mcus: &Range<usize>, size: [usize; 2]) {
        // With room for a sample before the first, and for the blocks that a transform adds.
        self.stride = (mcu[1] * mcus.len() + 2 * VECTOR + 1).next_multiple_of(64);
        self.samples.resize(2 * mcu[0] * self.stride + VECTOR, 0);
        (self.mask, self.left, self.size) = (2 * mcu[0] - 1, mcu[1] * mcus.start, size);
    }

    /// From this sample on.
    pub fn rows(&mut self, top: usize, left: usize) -> Rows<'_> {
        let start = (top & self.mask) * self.stride + 1 + left - self.left;
        Rows { samples: &mut self.samples[start..], stride: self.stride }
    }

    /// Repeats the samples at the image's left and right edges.
    pub fn extend_edges(&mut self) {
        let last = self.size[1] - self.left;
        for row in self.samples.chunks_exact_mut(self.stride).take(self.mask + 1) {
            row[0] = row[1];
            if let Some([last, beyond, ..]) = row.get_mut(last..) {
                *beyond = *last;
            }
        }
    }

    /// From the sample before `column` on.
    fn row_before(&self, y: usize, column: usize) -> &[u8] {
        &self.samples[(y & self.mask) * self.stride + column - self.left..]
    }

    pub fn row(&self, y: usize, columns: &Range<usize>) -> &[u8] {
        &self.row_before(y, columns.start)[1..][..columns.len()]
    }

    /// A row of the image, of which this has a sample for so many pixels, down and across.
    pub fn upsampled<'a>(
        &'a self,
        simd: Simd,
        by: [usize; 2],
        y: usize,
        columns: &Range<usize>,
        room: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        if by == [1, 1] {
            return self.row(y, columns);
        }
        let (first, count) = (columns.start / 2, columns.end.div_ceil(2) - columns.start / 2);
        room.resize(2 * count.next_multiple_of(VECTOR), 0);
        let near = self.row_before(y / by[0], first);
        let far = match (by[0], y % 2) {
            (1, _) => near,
            (_, 0) => self.row_before((y / 2).saturating_sub(1), first),
            _ => self.row_before((y / 2 + 1).min(self.size[0] - 1), first),
        };
        // libjpeg rounds the left and the right pixel differently, so that neither way is preferred.
        upsample(simd, near, far, if by[0] == 1 { [4, 8] } else { [8, 7] }, room);
        &room[columns.start % 2..][..columns.len()]
    }
}
