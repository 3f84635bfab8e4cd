//! Bringing an image to a size, with Pillow's bilinear filter.

use fast_image_resize::images::{CroppedImage, CroppedImageMut, Image as Target, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions};

use super::alpha;
use super::pixels::PixelLayout;
use crate::error::{Error, Result};
use crate::schema::{Fit, Image};

/// SplitMix64. Its numbers decide what users see, so they must not change with a dependency.
pub(super) struct Random(pub u64);

impl Random {
    pub fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        (crate::hash::scramble(self.0) >> 11) as f64 / (1u64 << 53) as f64
    }

    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + self.unit() * (high - low)
    }
}

#[derive(Default)]
pub(super) struct Resizer(fast_image_resize::Resizer);

impl Resizer {
    pub fn fit(
        &mut self,
        pixels: &[u8],
        size: [usize; 2],
        layout: PixelLayout,
        image: &Image,
        random: &mut Random,
        out: &mut [u8],
    ) -> Result<()> {
        let target = image.size.unwrap_or(size);
        let ([height, width], [to_height, to_width]) =
            (size.map(|side| side as f64), target.map(|side| side as f64));
        let (mut taken, mut filled) = ([0.0, 0.0, width, height], [0.0, 0.0, to_width, to_height]);
        let mut crop = None;
        match image.fit {
            Fit::Stretch => {}
            Fit::Pad => {
                // Dividing first makes halves round as Pillow's do.
                let across = (width / height * to_height).round_ties_even().min(to_width).max(1.0);
                let down = (height / width * to_width).round_ties_even().min(to_height).max(1.0);
                let margin = |room: f64| (room / 2.0).round_ties_even();
                filled = [margin(to_width - across), margin(to_height - down), across, down];
                out.fill(0);
            }
            Fit::Crop => {
                let (across, down) = largest_within(width, height, [to_width, to_height]);
                let (across, down) = (across * image.crop_fraction, down * image.crop_fraction);
                crop = Some([(width - across) / 2.0, (height - down) / 2.0, across, down]);
            }
            Fit::RandomCrop => taken = random_part(width, height, random),
        }
        let part = crop.unwrap_or([0.0, 0.0, taken[2], taken[3]]);
        let is_copy = part == [0.0, 0.0, filled[2], filled[3]];
        if layout.has_alpha() && layout.dtype.size() == 1 && !is_copy {
            let resize = if layout.channels == 2 { with_alpha::<2> } else { with_alpha::<4> };
            resize((pixels, size[1], taken), part, (out, target[1], filled));
            return Ok(());
        }
        let options = ResizeOptions::new()
            .resize_alg(ResizeAlg::Convolution(FilterType::Bilinear))
            .use_alpha(layout.has_alpha())
            .crop(part[0], part[1], part[2], part[3]);
        let kinds = [
            [PixelType::U8, PixelType::U8x2, PixelType::U8x3, PixelType::U8x4],
            [PixelType::U16, PixelType::U16x2, PixelType::U16x3, PixelType::U16x4],
        ];
        let kind = kinds[layout.dtype.size() - 1][layout.channels - 1];
        let mut resize = || -> Result<(), Box<dyn std::error::Error>> {
            let source = ImageRef::new(width as u32, height as u32, pixels, kind)?;
            let mut target = Target::from_slice_u8(to_width as u32, to_height as u32, out, kind)?;
            let [left, top, across, down] = taken.map(|length| length as u32);
            let source = CroppedImage::new(&source, left, top, across, down)?;
            let [left, top, across, down] = filled.map(|length| length as u32);
            Ok(self.0.resize(
                &source,
                &mut CroppedImageMut::new(&mut target, left, top, across, down)?,
                &options,
            )?)
        };
        resize().map_err(|error| Error::schema(format!("the image cannot be resized: {error}")))
    }
}

/// Bytes of an image, its width, and the left, top, width and height of a box in it.
type Window<T> = (T, usize, [f64; 4]);

fn with_alpha<const N: usize>(
    (pixels, width, taken): Window<&[u8]>,
    part: [f64; 4],
    (out, to_width, filled): Window<&mut [u8]>,
) {
    let [left, top, across, down] = taken.map(|length| length as usize);
    let rows = pixels.as_chunks::<N>().0.chunks(width).skip(top).take(down);
    let source: Vec<_> = rows.map(|row| &row[left..][..across]).collect();
    let [left, top, across, down] = filled.map(|length| length as usize);
    let rows = out.as_chunks_mut::<N>().0.chunks_mut(to_width).skip(top).take(down);
    alpha::resize(&source, part, &mut rows.map(|row| &mut row[left..][..across]).collect::<Vec<_>>());
}

/// The width and height of the largest box in these proportions.
fn largest_within(width: f64, height: f64, [across, down]: [f64; 2]) -> (f64, f64) {
    // Multiplying first gives exactly the whole if the proportions are its own.
    ((height * across / down).min(width), (width * down / across).min(height))
}

/// Left, top, width and height, drawn as torchvision's `RandomResizedCrop` draws them.
fn random_part(width: f64, height: f64, random: &mut Random) -> [f64; 4] {
    const WIDEST: f64 = 4.0 / 3.0;
    for _ in 0..10 {
        let area = width * height * random.between(0.08, 1.0);
        let ratio = random.between(-WIDEST.ln(), WIDEST.ln()).exp();
        let (across, down) = ((area * ratio).sqrt().round(), (area / ratio).sqrt().round());
        if (1.0..=width).contains(&across) && (1.0..=height).contains(&down) {
            let mut start = |room: f64| random.between(0.0, room + 1.0).floor().min(room);
            return [start(width - across), start(height - down), across, down];
        }
    }
    let (across, down) = largest_within(width, height, [(width / height).clamp(1.0 / WIDEST, WIDEST), 1.0]);
    [
        ((width - across.round()) / 2.0).floor(),
        ((height - down.round()) / 2.0).floor(),
        across.round(),
        down.round(),
    ]
}
