//! Resizing 8-bit pixels that have alpha, with Pillow's arithmetic to the bit.
//!
//! Colours are weighted by alpha and later divided by it, which turns one level of difference in
//! between into many.

/// Of the fraction of a weight.
const BITS: u32 = 22;

/// The source pixels of one new pixel along an axis: the first, and a weight for each from there.
struct Taps(usize, Vec<u32>);

/// A triangle filter that turns the span `from..to` of `len` pixels into `count`.
fn taps(len: usize, [from, to]: [f32; 2], count: usize) -> Vec<Taps> {
    let step = f64::from(to - from) / count as f64;
    let reach = step.max(1.0);
    let of_pixel = |pixel: usize| {
        let centre = f64::from(from) + (pixel as f64 + 0.5) * step;
        let [first, end] = [-reach, reach].map(|side| ((centre + side + 0.5) as usize).min(len));
        let weight = |at: usize| (1.0 - ((at as f64 - centre + 0.5) * reach.recip()).abs()).max(0.0);
        let sum: f64 = (first..end).map(weight).sum();
        Taps(first, (first..end).map(|at| (0.5 + weight(at) / sum * f64::from(1 << BITS)) as u32).collect())
    };
    (0..count).map(of_pixel).collect()
}

impl Taps {
    fn mix<const N: usize>(&self, pixel: impl Fn(usize) -> [u8; N]) -> [u8; N] {
        let mut sums = [1 << (BITS - 1); N];
        for (at, weight) in (self.0..).zip(&self.1) {
            sums.iter_mut().zip(pixel(at)).for_each(|(sum, level)| *sum += weight * u32::from(level));
        }
        sums.map(|sum: u32| (sum >> BITS).min(255) as u8)
    }
}

fn with_colours<const N: usize>(mut pixel: [u8; N], change: impl Fn(u32, u32) -> u32) -> [u8; N] {
    let alpha = pixel[N - 1].into();
    pixel[..N - 1].iter_mut().for_each(|level| *level = change((*level).into(), alpha) as u8);
    pixel
}

/// Fills the rows of `target` from those of `source`, or from their `part`: left, top, width and height.
pub(super) fn resize<const N: usize>(source: &[&[[u8; N]]], part: [f64; 4], target: &mut [&mut [[u8; N]]]) {
    let ([left, top, wide, high], [height, width]) = (part, [source.len(), source[0].len()]);
    let across = taps(width, [left as f32, (left + wide) as f32], target[0].len());
    let down = taps(height, [top as f32, (top + high) as f32], target.len());
    let widen = |pixels: Vec<[u8; N]>| -> Vec<_> {
        pixels.chunks(width).flat_map(|row| across.iter().map(|taps| taps.mix(|at| row[at]))).collect()
    };
    let heighten = |pixels: Vec<[u8; N]>| -> Vec<_> {
        let (pixels, width) = (&pixels, pixels.len() / height);
        down.iter().flat_map(|taps| (0..width).map(move |x| taps.mix(|at| pixels[at * width + x]))).collect()
    };
    let weigh = |&pixel: &[u8; N]| with_colours(pixel, |level, alpha| (level * alpha + 127) / 255);
    let weighted = source.iter().copied().flatten().map(weigh).collect();
    // The order changes the rounding. Pillow 13 starts with an axis that shrinks by far more.
    let mixed = if height.saturating_sub(down.len()) > 2 * width.saturating_sub(across.len()) {
        widen(heighten(weighted))
    } else {
        heighten(widen(weighted))
    };
    for (pixel, mixed) in target.iter_mut().flat_map(|row| row.iter_mut()).zip(mixed) {
        *pixel =
            with_colours(mixed, |level, alpha| (255 * level).checked_div(alpha).unwrap_or(level).min(255));
    }
}
