//! A decoder for the usual JPEG: one Huffman-coded scan of grey or YCbCr in 4:4:4, 4:2:2 or 4:2:0.
//!
//! It declines every other file, and any in which it meets damage, so the library alone says what is wrong.

mod colour;
#[cfg(any(test, feature = "fuzzing"))]
mod compare;
mod entropy;
mod huffman;
mod idct;
mod markers;
mod planes;
mod scan;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::LazyLock;

#[cfg(any(test, feature = "fuzzing"))]
pub(crate) use compare::compare;
use entropy::{CHUNK, Chunk, Mcus};
use huffman::{Ac, Cache, Dc};
use libjpeg_turbo_rs::simd::{SimdRoutines, detect};
pub(crate) use markers::Frame;
use planes::Plane;
use scan::Scan;

use crate::codec::image::pixels::RowSink;
use crate::codec::image::simd::Simd;

/// For processors that we have no kernels for. It has NEON, among others.
static LIBRARY: LazyLock<SimdRoutines> = LazyLock::new(detect);

/// The pixels to give, of the image at a scale of one over `reduction`.
pub(crate) struct Region {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// 1, 2, 4 or 8.
    pub reduction: usize,
}

impl Region {
    pub fn whole(size: [usize; 2], reduction: usize) -> Self {
        let [rows, columns] = size.map(|side| 0..side.div_ceil(reduction));
        Self { rows, columns, reduction }
    }
}

/// What one image leaves for the next.
#[derive(Default)]
pub(crate) struct Decoder {
    pub simd: Simd,
    scan: Scan,
    chunk: Chunk,
    dc: Cache<Dc>,
    ac: Cache<Ac>,
    planes: [Plane; 3],
    upsampled: [Vec<u8>; 2],
}

impl Decoder {
    /// Frees what a large file took.
    pub fn trim(&mut self) {
        self.scan.trim();
    }

    /// Gives `out` rows of grey or RGB. Nothing below the region is decoded.
    pub fn decode(&mut self, frame: &Frame<'_>, region: &Region, out: &mut dyn RowSink) -> Option<()> {
        for component in &frame.components {
            self.dc.keep(component.dc)?;
            self.ac.keep(component.ac)?;
        }
        let tables = frame.components.iter().map(|it| self.dc.get(it.dc).zip(self.ac.get(it.ac)));
        let mut mcus = Mcus::new(frame, &mut self.scan, tables.collect::<Option<_>>()?)?;
        let Region { rows, columns, reduction } = region;
        let (simd, chunk, planes) = (self.simd, &mut self.chunk, &mut self.planes[..frame.components.len()]);

        let ([down, across], side) = (frame.mcus(), 8 / reduction);
        let (size, mcu) =
            (frame.size.map(|side| side.div_ceil(*reduction)), frame.sampling.map(|it| side * it));
        // At a reduced scale, larger blocks of chroma take the place of upsampling.
        let chroma = mcu.map(|side| side.min(8));
        let by = [0, 1].map(|axis| mcu[axis] / chroma[axis]);
        // Upsampling takes in one more sample on each side.
        let covering = |pixels: &Range<usize>, axis: usize, count: usize| {
            let margin = by[axis] - 1;
            pixels.start.saturating_sub(margin) / mcu[axis]
                ..(pixels.end + margin).div_ceil(mcu[axis]).min(count)
        };
        let (mcu_rows, mcu_columns) = (covering(rows, 0, down), covering(columns, 1, across));
        planes[0].prepare(mcu, &mcu_columns, size);
        for plane in &mut planes[1..] {
            plane.prepare(chroma, &mcu_columns, [0, 1].map(|axis| size[axis].div_ceil(by[axis])));
        }

        let mut y = rows.start;
        for mcu_y in mcu_rows {
            for mcu_x in mcu_columns.clone().step_by(CHUNK) {
                let (first, count) = (mcu_y * across + mcu_x, CHUNK.min(mcu_columns.end - mcu_x));
                simd.run(
                    #[inline(always)]
                    || mcus.decode(first..first + count, chunk),
                )?;
                for (line, &(component, wide)) in mcus.lines().iter().enumerate() {
                    let (block, mut out) = match component {
                        0 => ([side; 2], planes[0].rows(mcu_y * mcu[0] + line * side, mcu_x * mcu[1])),
                        _ => (chroma, planes[component].rows(mcu_y * chroma[0], mcu_x * chroma[1])),
                    };
                    let quantiser = &frame.components[component].quantiser;
                    let blocks = chunk.line(line, count * wide, idct::together(block));
                    idct::transform(simd, block, quantiser, blocks, &mut out)?;
                }
            }
            if by[1] > 1 {
                planes[1..].iter_mut().for_each(Plane::extend_edges);
            }
            // The last row waits for the chroma below it.
            let end = if mcu_y + 1 == down { size[0] } else { (mcu_y + 1) * mcu[0] - (by[0] - 1) };
            while y < end.min(rows.end) {
                let luma = planes[0].row(y, columns);
                if let ([_, cb, cr], [cb_room, cr_room]) = (&*planes, &mut self.upsampled) {
                    let cb = cb.upsampled(simd, by, y, columns, cb_room);
                    let cr = cr.upsampled(simd, by, y, columns, cr_room);
                    out.push(&mut |pixels| colour::rgb(simd, [luma, cb, cr], pixels));
                } else {
                    out.push(&mut |pixels| pixels.copy_from_slice(luma));
                }
                y += 1;
            }
        }
        mcus.finish()
    }
}
