//! Bringing the part of an image that is shown to its new size, as Pillow does. It stays in its stored orientation.

use fast_image_resize::images::{CroppedImage, Image as Target, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions};

use super::filter;
use super::placement::{Axis, Placement};
use super::render::{Pixels, Samples};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::schema::{DType, Interpolation};

#[derive(Default)]
pub(super) struct Resizer {
    library: fast_image_resize::Resizer,
    /// An image that is resized in one direction.
    halfway: Buffer,
}

impl Resizer {
    /// Fills `out` with the pixels of the output that are no padding.
    pub fn resize(&mut self, pixels: &Pixels<'_>, placement: &Placement, out: &mut [u8]) -> Result<()> {
        let filter = placement.filter;
        if filter == Interpolation::Nearest {
            nearest(pixels, placement, out);
            return Ok(());
        }
        let axes = placement.stored_axes().map(|axis| axis.reduced(pixels.reduction));
        // The order changes the rounding. Pillow 13 starts across, unless the height shrinks by far more.
        let [down, across] =
            placement.axes.each_ref().map(|it| it.within.len().saturating_sub(it.filled.len()));
        let first = usize::from((down > 2 * across) == placement.orientation.transposed);
        let Some(kind) = library_type(pixels.samples, filter) else {
            return filter::resize(pixels, &axes, filter, first, out);
        };
        // The library has its own order, and may enlarge one side before it shrinks the other.
        let [from, to] =
            [axes.each_ref().map(|it| it.within.len()), axes.each_ref().map(|it| it.filled.len())];
        let is_bounded = (from[0] * to[1]).max(to[0] * from[1]) <= 4 * (from[0] * from[1]).max(to[0] * to[1]);
        if filter == Interpolation::Bilinear && is_bounded {
            return convolve(&mut self.library, pixels, kind, &axes, filter, out);
        }
        // What overshoots is clipped after each direction, so for bicubic the order shows.
        let (mut before, mut after) = (axes.clone(), axes);
        let later = 1 - first;
        before[later] = Axis::copying(after[later].reads(filter));
        after[first] = Axis::copying(0..before[first].filled.len());
        let [height, width] = before.each_ref().map(|axis| axis.filled.len());
        let stride = width * pixels.samples.pixel_size();
        self.halfway.truncate(0);
        let halfway = self.halfway.try_reserve(height * stride)?.append(height * stride);
        convolve(&mut self.library, pixels, kind, &before, filter, halfway)?;
        let mut origin = [0; 2];
        origin[later] = before[later].within.start;
        let halfway = Pixels { bytes: halfway, stride, origin, reduction: 1, ..*pixels };
        convolve(&mut self.library, &halfway, kind, &after, filter, out)
    }
}

fn library_type(samples: Samples, filter: Interpolation) -> Option<PixelType> {
    let kinds = match samples.dtype {
        DType::UInt8 if !samples.has_alpha => {
            [PixelType::U8, PixelType::U8x2, PixelType::U8x3, PixelType::U8x4]
        }
        DType::UInt16 if !samples.has_alpha || filter == Interpolation::Bilinear => {
            [PixelType::U16, PixelType::U16x2, PixelType::U16x3, PixelType::U16x4]
        }
        DType::Float32 if !samples.has_alpha => {
            [PixelType::F32, PixelType::F32x2, PixelType::F32x3, PixelType::F32x4]
        }
        _ => return None,
    };
    kinds.get(samples.channels - 1).copied()
}

fn convolve(
    library: &mut fast_image_resize::Resizer,
    pixels: &Pixels<'_>,
    kind: PixelType,
    axes: &[Axis; 2],
    filter: Interpolation,
    out: &mut [u8],
) -> Result<()> {
    let reads = axes.each_ref().map(|axis| axis.reads(filter));
    let [[top, down], [left, across]] = [0, 1].map(|nth| {
        let (axis, reads) = (&axes[nth], &reads[nth]);
        let start = axis.start - (reads.start - axis.within.start) as f64;
        [start, axis.extent.min(reads.len() as f64 - start)]
    });
    let kernel = if filter == Interpolation::Bicubic { FilterType::CatmullRom } else { FilterType::Bilinear };
    let options = ResizeOptions::new()
        .resize_alg(ResizeAlg::Convolution(kernel))
        .use_alpha(pixels.samples.has_alpha)
        .crop(left, top, across, down);
    let mut resize = || -> Result<(), Box<dyn std::error::Error>> {
        let (height, width) = (pixels.bytes.len() / pixels.stride, pixels.stride / kind.size());
        let source = ImageRef::new(width.try_into()?, height.try_into()?, pixels.bytes, kind)?;
        let [top, left] = pixels.place(reads.each_ref().map(|it| it.start)).map(|at| at as u32);
        let source = CroppedImage::new(&source, left, top, reads[1].len() as u32, reads[0].len() as u32)?;
        let [height, width] = axes.each_ref().map(|axis| axis.filled.len() as u32);
        Ok(library.resize(&source, &mut Target::from_slice_u8(width, height, out, kind)?, &options)?)
    };
    resize().map_err(|error| Error::schema(format!("the image cannot be resized: {error}")))
}

/// For each new pixel, the stored one under its centre.
fn sources(axis: &Axis, is_mirrored: bool) -> Vec<usize> {
    // Pillow's precision and its running sum decide where a centre lies on an edge.
    let [from, to] = [axis.start as f32, (axis.start + axis.extent) as f32];
    let step = f64::from(to - from) / axis.filled.len() as f64;
    let centres = std::iter::successors(Some(f64::from(from) + step / 2.0), |centre| Some(centre + step));
    let reads = axis.reads(Interpolation::Nearest);
    let upright =
        centres.map(|centre| (axis.within.start + centre as usize).clamp(reads.start, reads.end - 1));
    let mut sources: Vec<usize> = upright.take(axis.filled.len()).collect();
    if is_mirrored {
        sources.reverse();
        sources.iter_mut().for_each(|at| *at = axis.len - 1 - *at);
    }
    sources
}

fn nearest(pixels: &Pixels<'_>, Placement { axes, orientation, .. }: &Placement, out: &mut [u8]) {
    fn pick<const SIZE: usize>(row: &[u8], columns: &[usize], out: &mut [u8]) {
        let row = row.as_chunks::<SIZE>().0;
        out.as_chunks_mut().0.iter_mut().zip(columns).for_each(|(pixel, &at)| *pixel = row[at]);
    }
    let mut stored = orientation.arrange([0, 1].map(|nth| sources(&axes[nth], orientation.mirrored[nth])));
    for (sources, origin) in stored.iter_mut().zip(pixels.origin) {
        sources.iter_mut().for_each(|at| *at = (*at - origin) / pixels.reduction);
    }
    let ([rows, columns], size) = (stored, pixels.samples.pixel_size());
    for (out, at) in out.chunks_exact_mut(columns.len() * size).zip(rows) {
        let row = &pixels.bytes[at * pixels.stride..];
        match size {
            1 => pick::<1>(row, &columns, out),
            2 => pick::<2>(row, &columns, out),
            3 => pick::<3>(row, &columns, out),
            4 => pick::<4>(row, &columns, out),
            _ => (out.chunks_exact_mut(size).zip(&columns))
                .for_each(|(pixel, at)| pixel.copy_from_slice(&row[at * size..][..size])),
        }
    }
}
