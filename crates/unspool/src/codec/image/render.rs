//! From decoded pixels and their placement to the finished image in the batch.

mod writer;

use writer::Writer;

use super::bilinear::Bilinear;
use super::pixels::RowSink;
use super::placement::{Axis, Placement, Rectangle};
use super::resize::Resizer;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::schema::{DType, Field, Image, Interpolation};

/// What one pixel is made of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Samples {
    pub dtype: DType,
    pub channels: usize,
    /// Whether a filter weights the other channels by the last.
    pub has_alpha: bool,
}

impl Samples {
    pub fn pixel_size(self) -> usize {
        self.dtype.size() * self.channels
    }
}

/// Decoded pixels of a stored image, which cover at least what [`Placement::reads`].
#[derive(Clone, Copy)]
pub(super) struct Pixels<'a> {
    /// Whole rows, aligned for the dtype.
    pub bytes: &'a [u8],
    /// The bytes from one row to the next, a multiple of those of a pixel.
    pub stride: usize,
    /// The row and column of the stored image at which they start, each a multiple of `reduction`.
    pub origin: [usize; 2],
    pub samples: Samples,
    /// Each stands for a square of stored pixels with this side: 1, 2, 4 or 8.
    pub reduction: usize,
}

impl<'a> Pixels<'a> {
    /// All of an image of this width.
    pub fn whole(bytes: &'a [u8], width: usize, samples: Samples) -> Self {
        Self { bytes, stride: width * samples.pixel_size(), origin: [0; 2], samples, reduction: 1 }
    }

    /// Where it has this row and column of the reduced image.
    pub fn place(&self, at: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| at[axis] - self.origin[axis] / self.reduction)
    }

    /// The rows of a part of the reduced image.
    pub fn rows(&self, [down, across]: Rectangle) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let ([top, left], size) = (self.place([down.start, across.start]), self.samples.pixel_size());
        let rows = self.bytes[top * self.stride..].chunks(self.stride).take(down.len());
        rows.map(move |row| &row[left * size..][..across.len() * size])
    }
}

/// Finishes the images of one column.
pub(super) struct Renderer<'a> {
    bilinear: Bilinear,
    resizer: Resizer,
    /// An image at its new size, before it is written.
    resized: Buffer,
    writer: Writer<'a>,
}

impl<'a> Renderer<'a> {
    pub fn new(field: &'a Field, options: &Image) -> Self {
        let (bilinear, resizer, resized) = Default::default();
        Self { bilinear, resizer, resized, writer: Writer::new(field, options) }
    }

    /// The dtype and the shape of what [`render`](Self::render) writes.
    pub fn output(&self, samples: Samples, placement: &Placement) -> (DType, [usize; 3]) {
        self.writer.output(samples, placement)
    }

    /// Whether an image can be decoded straight into the batch, and then needs only [`flip`].
    pub fn is_direct(&self, samples: Samples, placement: &Placement) -> bool {
        self.writer.keeps_pixels(samples) && placement.is_whole()
    }

    /// Whether resizing can write straight into the batch.
    fn resizes_in_place(&self, samples: Samples, placement: &Placement) -> bool {
        self.writer.keeps_pixels(samples)
            && placement.orientation == Default::default()
            && placement.axes.iter().all(|axis| axis.filled.len() == axis.out)
    }

    /// Whether [`render_rows`](Self::render_rows) can be used.
    pub fn takes_rows(&self, samples: Samples, placement: &Placement, reduction: usize) -> bool {
        let axes = placement.stored_axes().map(|it| it.reduced(reduction));
        !axes.iter().all(Axis::is_copy) && self.bilinear.suits(samples, &axes, placement.filter)
    }

    /// As [`render`](Self::render), from just the pixels that the placement reads, which `give` pushes row by row.
    pub fn render_rows(
        &mut self,
        samples: Samples,
        placement: &Placement,
        reduction: usize,
        out: &mut [u8],
        give: impl FnOnce(&mut dyn RowSink) -> Option<()>,
    ) -> Option<Result<()>> {
        let axes = placement.stored_axes().map(|it| it.reduced(reduction));
        if self.resizes_in_place(samples, placement) {
            return give(&mut self.bilinear.start(&axes, samples.channels, placement.flip, out)).map(Ok);
        }
        let size = axes.each_ref().map(|axis| axis.filled.len());
        let resized = emptied(&mut self.resized, size[0] * size[1] * samples.pixel_size()).ok()?;
        give(&mut self.bilinear.start(&axes, samples.channels, false, resized))?;
        Some(self.writer.write(Pixels::whole(resized, size[1], samples), size, placement, out))
    }

    /// Sets every byte of `out`.
    pub fn render(&mut self, pixels: &Pixels<'_>, placement: &Placement, out: &mut [u8]) -> Result<()> {
        let &Pixels { samples, reduction, .. } = pixels;
        let axes = placement.stored_axes().map(|it| it.reduced(reduction));
        let (size, reads) =
            (axes.each_ref().map(|it| it.filled.len()), axes.each_ref().map(|it| it.reads(placement.filter)));
        if self.takes_rows(samples, placement, reduction) {
            let give = |sink: &mut dyn RowSink| {
                pixels.rows(reads).for_each(|row| sink.push(&mut |out| out.copy_from_slice(row)));
                Some(())
            };
            let outcome = self.render_rows(samples, placement, reduction, out, give);
            return outcome.unwrap_or_else(|| Err(Error::out_of_memory("the resized image")));
        }
        // Pillow weights by alpha even where it only cuts, and faint colours show that.
        let weights = samples.has_alpha && placement.filter != Interpolation::Nearest;
        let is_copy = |axis: &Axis| axis.is_copy() && (!weights || axis.filled.len() == axis.within.len());
        let source = if axes.iter().all(is_copy) {
            let [top, left] = pixels.place(reads.map(|it| it.start));
            let bytes = &pixels.bytes[top * pixels.stride + left * samples.pixel_size()..];
            Pixels { bytes, origin: [0; 2], reduction: 1, ..*pixels }
        } else if self.resizes_in_place(samples, placement) {
            return self.resizer.resize(pixels, placement, out).map(|()| flip(out, samples, placement));
        } else {
            let resized = emptied(&mut self.resized, size[0] * size[1] * samples.pixel_size())?;
            self.resizer.resize(pixels, placement, resized)?;
            Pixels::whole(resized, size[1], samples)
        };
        self.writer.write(source, size, placement, out)
    }
}

/// Room for `size` bytes in a buffer that is used again and again.
pub(super) fn emptied(buffer: &mut Buffer, size: usize) -> Result<&mut [u8]> {
    buffer.truncate(0);
    Ok(buffer.try_reserve(size)?.append(size))
}

/// Swaps left and right in an image of height x width x channels, if the placement says so.
pub(super) fn flip(image: &mut [u8], samples: Samples, placement: &Placement) {
    if !placement.flip {
        return;
    }
    let size = samples.pixel_size();
    for row in image.chunks_exact_mut(placement.size()[1] * size) {
        match size {
            1 => row.reverse(),
            2 => row.as_chunks_mut::<2>().0.reverse(),
            3 => row.as_chunks_mut::<3>().0.reverse(),
            4 => row.as_chunks_mut::<4>().0.reverse(),
            _ => {
                row.reverse();
                row.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
        }
    }
}

#[cfg(test)]
mod tests;
