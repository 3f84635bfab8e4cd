//! Pixels from one layout to another, with Pillow's arithmetic.

use crate::schema::{DType, Element, with_number_type};

/// What the channels of a pixel mean.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Model {
    /// Grey, grey and alpha, RGB or RGBA.
    Colour,
    /// Grey or RGB, multiplied by the alpha that follows.
    Premultiplied,
    /// Four inks, and any further bands.
    Cmyk,
    RgbAndBands,
    /// Measurements, of which the first may be seen as grey.
    Bands,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct PixelLayout {
    pub channels: usize,
    pub dtype: DType,
    pub model: Model,
}

impl PixelLayout {
    /// Of 16 bits a sample if `wide`, and otherwise 8.
    pub fn colour(channels: usize, wide: bool) -> Self {
        Self { channels, dtype: if wide { DType::UInt16 } else { DType::UInt8 }, model: Model::Colour }
    }

    /// Whether the last channel is an alpha that the others are not yet weighted by.
    pub fn has_alpha(self) -> bool {
        // tifffile calls any fourth band alpha, also one of measurements.
        self.model == Model::Colour
            && self.channels.is_multiple_of(2)
            && matches!(self.dtype, DType::UInt8 | DType::UInt16)
    }

    /// Whether 8-bit RGB loses no depth, band or alpha of it.
    pub fn fits_rgb(self) -> bool {
        self.dtype == DType::UInt8
            && matches!((self.model, self.channels), (Model::Colour, 1 | 3) | (Model::Cmyk, 4))
    }

    pub fn pixel_size(self) -> usize {
        self.channels * self.dtype.size()
    }

    pub fn size(self, [height, width]: [usize; 2]) -> usize {
        height.saturating_mul(width).saturating_mul(self.pixel_size())
    }
}

/// Colours change only among 8 and 16 bits. 16 become their upper 8, and on the way to a wider dtype values
/// stay as they are, since they may be labels.
pub(super) fn convert(source: &[u8], from: PixelLayout, out: &mut [u8], to: PixelLayout) {
    let [grey, rgb, rgba] = [1, 3, 4].map(|channels| PixelLayout::colour(channels, false));
    if (from, to) == (grey, rgb) {
        out.as_chunks_mut().0.iter_mut().zip(source).for_each(|(pixel, &grey)| *pixel = [grey; 3]);
    } else if (from, to) == (rgba, rgb) {
        let pairs = out.as_chunks_mut().0.iter_mut().zip(source.as_chunks().0);
        pairs.for_each(|(pixel, &[red, green, blue, _])| *pixel = [red, green, blue]);
    } else if (from.channels, from.model) == (to.channels, to.model) {
        change_depth(source, from.dtype, out, to.dtype);
    } else if matches!(to.dtype, DType::UInt8 | DType::UInt16) {
        change_colours(source, from, out, to);
    } else {
        // A colour that is marked as transparent is dropped first.
        let narrow = PixelLayout { dtype: from.dtype, ..to };
        let mut colours = vec![0; source.len() / from.pixel_size() * narrow.pixel_size()];
        change_colours(source, from, &mut colours, narrow);
        change_depth(&colours, from.dtype, out, to.dtype);
    }
}

fn change_depth(source: &[u8], from: DType, out: &mut [u8], to: DType) {
    if (from, to) == (DType::UInt16, DType::UInt8) {
        let pairs = out.iter_mut().zip(source.as_chunks().0);
        return pairs.for_each(|(level, &wide)| *level = (u16::from_ne_bytes(wide) >> 8) as u8);
    }
    with_number_type!(from, S => with_number_type!(to, T => {
        for (out, sample) in out.as_chunks_mut().0.iter_mut().zip(source.as_chunks().0) {
            *out = T::from_number(S::from_ne_bytes(*sample).number()).unwrap_or_default().to_ne_bytes();
        }
    }, _ => {}), _ => {});
}

fn change_colours(source: &[u8], from: PixelLayout, out: &mut [u8], to: PixelLayout) {
    let [from_wide, to_wide] = [from, to].map(|layout| layout.dtype == DType::UInt16);
    let full: u32 = if from_wide && to_wide { 0xffff } else { 0xff };
    for (pixel, out) in source.chunks_exact(from.pixel_size()).zip(out.chunks_exact_mut(to.pixel_size())) {
        let wide =
            |at: usize| u16::from_ne_bytes([pixel[2 * at], pixel[2 * at + 1]]) >> if to_wide { 0 } else { 8 };
        let sample = |at: usize| u32::from(if from_wide { wide(at) } else { pixel[at].into() });
        let paper = |ink: usize| full - sample(3) - (sample(ink) * (full - sample(3)) + full / 2) / full;
        let [mut red, mut green, mut blue, alpha] = match (from.model, from.channels) {
            (Model::Cmyk, _) => [paper(0), paper(1), paper(2), full],
            (Model::Bands, _) | (_, 1) => [sample(0), sample(0), sample(0), full],
            (Model::RgbAndBands, _) | (_, 3) => [sample(0), sample(1), sample(2), full],
            (_, 2) => [sample(0), sample(0), sample(0), sample(1)],
            _ => [sample(0), sample(1), sample(2), sample(3)],
        };
        if from.model == Model::Premultiplied {
            [red, green, blue] =
                [red, green, blue].map(|level| (level * full).checked_div(alpha).unwrap_or(0).min(full));
        }
        let grey = || (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16;
        let samples = if to.channels < 3 { [grey(), alpha, 0, 0] } else { [red, green, blue, alpha] };
        for (at, &value) in samples[..to.channels].iter().enumerate() {
            if to_wide {
                out[2 * at..2 * at + 2].copy_from_slice(&(value as u16).to_ne_bytes());
            } else {
                out[at] = value as u8;
            }
        }
    }
}

/// Grows the pixels at the start of `image` until they fill it. Of their `samples`, the first becomes its colour.
pub(super) fn expand_palette<const N: usize>(image: &mut [u8], samples: usize, colours: &[[u8; N]; 256]) {
    let grown = N + samples - 1;
    for pixel in (0..image.len() / grown).rev() {
        let (from, to) = (pixel * samples, pixel * grown);
        let colour = colours[usize::from(image[from])];
        if samples > 1 {
            image.copy_within(from + 1..from + samples, to + N);
        }
        image[to..to + N].copy_from_slice(&colour);
    }
}

/// Takes the rows of an image one by one.
pub(crate) trait RowSink {
    /// `fill` must set every byte of the next row.
    fn push(&mut self, fill: &mut dyn FnMut(&mut [u8]));
}

impl RowSink for std::slice::ChunksExactMut<'_, u8> {
    fn push(&mut self, fill: &mut dyn FnMut(&mut [u8])) {
        self.next().into_iter().for_each(fill);
    }
}

/// Converts each row on its way to another sink.
pub(super) struct Converting<'a> {
    pub from: PixelLayout,
    pub to: PixelLayout,
    /// Room for one, before that.
    pub row: Vec<u8>,
    pub sink: &'a mut dyn RowSink,
}

impl RowSink for Converting<'_> {
    fn push(&mut self, fill: &mut dyn FnMut(&mut [u8])) {
        fill(&mut self.row);
        self.sink.push(&mut |out| convert(&self.row, self.from, out, self.to));
    }
}
