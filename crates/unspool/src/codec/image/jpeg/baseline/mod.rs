//! A decoder for the usual JPEG: one Huffman-coded scan of grey or YCbCr, subsampled by at most two.
//!
//! It declines every other file, and any in which it meets damage, so the library alone says what is wrong.

mod colour;
#[cfg(any(test, feature = "fuzzing"))]
mod compare;
mod entropy;
mod huffman;
mod idct;
mod loss;
mod markers;
mod planes;
mod scan;
#[cfg(test)]
mod tests;

use std::ops::Range;

#[cfg(any(test, feature = "fuzzing"))]
pub(crate) use compare::compare;
use entropy::{CHUNK, Chunk, Line, Mcus};
use huffman::{Ac, Cache, Dc};
use libjpeg_turbo_rs::simd::{SimdRoutines, detect};
use loss::Loss;
pub(crate) use markers::Frame;
use planes::{Plane, Scale};
use scan::Scan;

use crate::codec::image::pixels::RowSink;
use crate::codec::image::simd::Simd;

thread_local! {
    /// For processors that we have no kernels for. It has NEON, among others. Not a `LazyLock`, which a forked child
    /// could wait on for ever.
    static LIBRARY: SimdRoutines = detect();
}

/// The pixels to give, of the image at a scale of one over `reduction`.
pub(crate) struct Region {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// 1, 2, 4 or 8.
    pub reduction: usize,
    /// What that may leave out, as a mean square of levels. Decoding fails beyond it.
    pub most_loss: u64,
}

impl Region {
    pub fn whole(size: [usize; 2], reduction: usize) -> Self {
        let [rows, columns] = size.map(|side| 0..side.div_ceil(reduction));
        Self { rows, columns, reduction, most_loss: u64::MAX }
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
        let (&Region { ref rows, ref columns, reduction, most_loss }, simd) = (region, self.simd);
        let (chunk, planes) = (&mut self.chunk, &mut self.planes[..frame.components.len()]);

        let (counts, mcu) = (frame.mcus(), frame.sampling.map(|blocks| blocks * 8 / reduction));
        let size = frame.size.map(|side| side.div_ceil(reduction));
        let scales = || frame.components.iter().map(|it| Scale::new(it.sampling, mcu));
        // Upsampling takes in one more sample on each side.
        let margins = [0, 1].map(|axis| usize::from(scales().any(|scale| scale.by[axis] > 1)));
        let [mcu_rows, mcu_columns] = [(0, rows), (1, columns)].map(|(axis, pixels)| {
            let end = (pixels.end + margins[axis]).div_ceil(mcu[axis]).min(counts[axis]);
            pixels.start.saturating_sub(margins[axis]) / mcu[axis]..end
        });
        let most_blocks = frame.sampling[0] * frame.sampling[1];
        let mut loss = (reduction > 1)
            .then(|| Loss::new(most_loss, mcu_rows.len() * mcu_columns.len(), 64 * most_blocks));
        for ((plane, scale), component) in planes.iter_mut().zip(scales()).zip(&frame.components) {
            plane.prepare(scale, &mcu_columns, size);
            if let Some(loss) = &mut loss {
                let blocks = component.sampling[0] * component.sampling[1];
                // At half the scale chroma is kept whole, but its sharp edges are no longer smoothed by upsampling.
                let kept = if reduction == 2 { [4, 4] } else { scale.block };
                loss.add_component(&component.quantiser, kept, most_blocks / blocks);
            }
        }

        let mut y = rows.start;
        for mcu_y in mcu_rows {
            for mcu_x in mcu_columns.clone().step_by(CHUNK) {
                let (first, count) = (mcu_y * counts[1] + mcu_x, CHUNK.min(mcu_columns.end - mcu_x));
                simd.run(
                    #[inline(always)]
                    || mcus.decode(first..first + count, chunk),
                )?;
                let mut loss = loss.as_mut().filter(|it| it.looks_at(2 * mcu_y + mcu_x / CHUNK));
                for (nth, &Line { component, row, wide }) in mcus.lines().iter().enumerate() {
                    let (plane, quantiser) = (&mut planes[component], &frame.components[component].quantiser);
                    let blocks = chunk.line(nth, count * wide, idct::together(plane.scale.block));
                    if let Some(loss) = &mut loss {
                        simd.run(
                            #[inline(always)]
                            || loss.note(component, blocks),
                        )?;
                    }
                    idct::transform(
                        simd,
                        plane.scale.block,
                        quantiser,
                        blocks,
                        &mut plane.rows([mcu_y, mcu_x], row),
                    )?;
                }
            }
            planes.iter_mut().for_each(Plane::extend_edges);
            // The last row waits for the samples below it.
            let end = if mcu_y + 1 == counts[0] { size[0] } else { (mcu_y + 1) * mcu[0] - margins[0] };
            while y < end.min(rows.end) {
                if let [luma, cb, cr] = planes {
                    let rows = [luma, cb, cr].map(|plane| plane.row(simd, y, columns));
                    out.push(&mut |pixels| colour::rgb(simd, rows, pixels));
                } else {
                    let row = planes[0].row(simd, y, columns);
                    out.push(&mut |pixels| pixels.copy_from_slice(row));
                }
                y += 1;
            }
        }
        mcus.finish()
    }
}
