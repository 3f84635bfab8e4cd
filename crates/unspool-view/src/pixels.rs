//! An array as the pixels of a picture.

use unspool::internal::ImageFormat;
use unspool::{Array, DType};

use crate::colour_map::ColourMap;
use crate::colours::{instance_colour, scale_colour, share};
use crate::http::{Answer, Problem};
use crate::numbers::{each_number, element, is_real};

/// An image file that a browser shows.
pub struct Picture {
    pub kind: &'static str,
    pub bytes: Vec<u8>,
}

impl Picture {
    pub fn encode(shape: [usize; 3], pixels: &[u8], lossy: bool) -> Answer<Self> {
        let (format, kind) =
            if lossy { (ImageFormat::Jpeg, "image/jpeg") } else { (ImageFormat::Png, "image/png") };
        let array =
            Array::of_bytes(shape.to_vec(), pixels).ok_or_else(|| Problem::bad("this is no image"))?;
        Ok(Self { kind, bytes: format.encode(&array)? })
    }
}

pub struct Pixels<'a> {
    pub array: Array<'a>,
    pub height: usize,
    pub width: usize,
    /// Those that are shown, from `first_band` on.
    pub channels: usize,
    pub bands: usize,
    first_band: usize,
    channels_first: bool,
}

/// Whether the channels of a picture with this shape come first. `None` if it is the shape of no picture.
pub fn channels_first(shape: &[usize]) -> Option<bool> {
    match *shape {
        [_, _] | [_, _, ..=4] => Some(false),
        [1 | 3, _, _] => Some(true),
        _ => None,
    }
}

impl<'a> Pixels<'a> {
    /// Of more than four channels, the first is shown.
    pub fn new(array: Array<'a>, channels_first: bool) -> Option<Self> {
        let (height, width, bands) = match (array.shape(), channels_first) {
            _ if !is_real(array.dtype()) || array.bytes().is_empty() => return None,
            (&[height, width], _) => (height, width, 1),
            (&[height, width, bands], false) | (&[bands, height, width], true) => (height, width, bands),
            _ => return None,
        };
        let channels = if bands > 4 { 1 } else { bands };
        Some(Self { array, height, width, channels, bands, first_band: 0, channels_first })
    }

    pub fn band(self, nth: usize) -> Option<Self> {
        (nth < self.bands).then_some(Self { channels: 1, first_band: nth, ..self })
    }

    pub fn value(&self, pixel: usize, channel: usize) -> f64 {
        let (band, count) = (self.first_band + channel, self.height * self.width);
        element(
            &self.array,
            if self.channels_first { band * count + pixel } else { pixel * self.bands + band },
        )
    }

    /// Calls `visit` with the values of the channels that are shown.
    pub fn each(&self, mut visit: impl FnMut(f64)) {
        if self.channels == self.bands {
            return each_number(self.array.dtype(), self.array.bytes(), visit);
        }
        (0..self.height * self.width).for_each(|pixel| visit(self.value(pixel, 0)));
    }

    /// At most `side` pixels each way. Only a photo that had to shrink may be a JPEG. It is the frame `item`.
    pub fn paint(&self, colour_map: &ColourMap, item: usize, side: usize) -> Answer<Picture> {
        let step = self.height.max(self.width).div_ceil(side.max(1));
        let (height, width) = (self.height.div_ceil(step), self.width.div_ceil(step));
        let is_photo = matches!(colour_map, ColourMap::Photo(_));
        let (shape, lossy) = (
            [height, width, if is_photo { self.channels } else { 4 }],
            is_photo && step > 1 && self.channels % 2 == 1,
        );
        if is_photo
            && self.array.dtype() == DType::UInt8
            && !self.channels_first
            && self.channels == self.bands
        {
            return match step {
                1 => Picture::encode(shape, self.array.bytes(), false),
                _ => Picture::encode(shape, &self.averaged(step), lossy),
            };
        }
        let mut out = Vec::with_capacity(shape.iter().product());
        for (row, column) in (0..height).flat_map(|row| (0..width).map(move |column| (row, column))) {
            let centre = |at: usize, len: usize| (at * step + step / 2).min(len - 1);
            let pixel = centre(row, self.height) * self.width + centre(column, self.width);
            let value = |channel: usize| self.value(pixel, channel);
            match colour_map {
                ColourMap::Photo(levels) => out.extend(
                    (0..self.channels).map(|at| (255.0 * share(value(at), levels[at])).round() as u8),
                ),
                ColourMap::Scale { range, .. } => out.extend(scale_colour(value(0), *range)),
                _ if value(0) == 0.0 => out.extend([0; 4]),
                ColourMap::Mask(_) => out.extend(instance_colour(value(0) as i64).into_iter().chain([255])),
                ColourMap::Instances => out.extend(instance_colour(item as i64 + 1).into_iter().chain([255])),
            }
        }
        Picture::encode(shape, &out, lossy)
    }

    fn averaged(&self, step: usize) -> Vec<u8> {
        let (channels, mut out) = (self.channels, Vec::new());
        let mut sums = vec![0u32; self.width * channels];
        for band in self.array.bytes().chunks(step * sums.len()) {
            sums.fill(0);
            for row in band.chunks_exact(sums.len()) {
                sums.iter_mut().zip(row).for_each(|(sum, &byte)| *sum += u32::from(byte));
            }
            for block in sums.chunks(step * channels) {
                let count = (band.len() / sums.len() * block.len() / channels) as u64;
                let sum = |channel: usize| {
                    block[channel..].iter().step_by(channels).map(|&it| u64::from(it)).sum::<u64>()
                };
                out.extend((0..channels).map(|channel| ((sum(channel) + count / 2) / count) as u8));
            }
        }
        out
    }
}
