//! Pixels from one layout to another, with Pillow's arithmetic.

use crate::schema::DType;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct PixelLayout {
    /// Grey, grey and alpha, RGB, RGBA; unless `cmyk`.
    pub channels: usize,
    /// 16 bits a sample.
    pub wide: bool,
    pub cmyk: bool,
}

impl PixelLayout {
    pub fn colour(channels: usize, wide: bool) -> Self {
        Self { channels, wide, cmyk: false }
    }

    pub fn dtype(self) -> DType {
        if self.wide { DType::UInt16 } else { DType::UInt8 }
    }

    pub fn pixel_size(self) -> usize {
        self.channels << usize::from(self.wide)
    }

    pub fn size(self, [height, width]: [usize; 2]) -> usize {
        height.saturating_mul(width).saturating_mul(self.pixel_size())
    }
}

/// 16 bits become their upper 8. The other way values stay as they are, since they may be labels.
pub(super) fn convert(source: &[u8], from: PixelLayout, out: &mut [u8], to: PixelLayout) {
    if (from, to) == (PixelLayout::colour(1, false), PixelLayout::colour(3, false)) {
        return out.as_chunks_mut().0.iter_mut().zip(source).for_each(|(pixel, &grey)| *pixel = [grey; 3]);
    }
    let opaque = if from.wide { 0xffff } else { 0xff };
    for (pixel, out) in source.chunks_exact(from.pixel_size()).zip(out.chunks_exact_mut(to.pixel_size())) {
        let wide =
            |at: usize| u16::from_ne_bytes([pixel[2 * at], pixel[2 * at + 1]]) >> if to.wide { 0 } else { 8 };
        let sample = |at: usize| u32::from(if from.wide { wide(at) } else { pixel[at].into() });
        let paper = |ink: usize| 255 - sample(3) - (sample(ink) * (255 - sample(3)) + 127) / 255;
        let [red, green, blue, alpha] = match from.channels {
            4 if from.cmyk && !to.cmyk => [paper(0), paper(1), paper(2), opaque],
            1 => [sample(0), sample(0), sample(0), opaque],
            2 => [sample(0), sample(0), sample(0), sample(1)],
            3 => [sample(0), sample(1), sample(2), opaque],
            _ => [sample(0), sample(1), sample(2), sample(3)],
        };
        let grey = || (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16;
        let samples = if to.channels < 3 { [grey(), alpha, 0, 0] } else { [red, green, blue, alpha] };
        for (at, &value) in samples[..to.channels].iter().enumerate() {
            if to.wide {
                out[2 * at..2 * at + 2].copy_from_slice(&(value as u16).to_ne_bytes());
            } else {
                out[at] = value as u8;
            }
        }
    }
}
