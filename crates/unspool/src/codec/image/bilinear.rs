//! Bilinear resizing of 8-bit pixels whose rows come one by one, so that a large image never leaves the cache.
//!
//! Mixing rows suits vectors, and mixing columns does not. So a band of mixed rows is transposed, mixed again and
//! transposed back.

use bytemuck::{Pod, Zeroable, cast, cast_slice, cast_slice_mut};

use super::filter::weights;
use super::pixels::RowSink;
use super::placement::Axis;
use super::render::Samples;
use super::simd::{Simd, call, for_each_width};
use crate::schema::{DType, Interpolation};

/// A weight of 1.
const ONE: i16 = 1 << 14;
/// Beyond these, weights get too coarse, and a band too large.
const MOST_STEP: f64 = 256.0;
const MOST_ROW: usize = 1 << 16;

/// The unit of our buffers, aligned for any vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// For each new pixel along an axis, the pixels that make it.
#[derive(Default)]
struct Taps {
    /// The first of them, and the end of those that count.
    spans: Vec<[usize; 2]>,
    /// `pairs` for each, filled up with zeros.
    weights: Vec<[i16; 2]>,
    pairs: usize,
}

impl Taps {
    fn set(&mut self, axis: &Axis) {
        let each = || weights(axis, Interpolation::Bilinear);
        self.spans.clear();
        self.spans.extend(each().map(|(first, weights)| [first, first + weights.len()]));
        self.pairs =
            self.spans.iter().map(|[first, end]| (end - first).div_ceil(2)).max().unwrap_or(0).max(1);
        self.weights.clear();
        self.weights.resize(self.spans.len() * self.pairs, [0; 2]);
        for (own, (_, weights)) in self.weights.chunks_mut(self.pairs).zip(each()) {
            // Rounding the running sum keeps the total at one, so that a flat area stays as it is.
            let (mut sum, mut given) = (0.0, 0);
            for (own, weight) in own.as_flattened_mut().iter_mut().zip(weights) {
                sum += weight;
                *own = (sum * f64::from(ONE) + 0.5) as i16 - given;
                given += *own;
            }
        }
    }

    fn of(&self, pixel: usize) -> &[[i16; 2]] {
        &self.weights[pixel * self.pairs..][..self.pairs]
    }
}

/// What one image leaves for the next.
#[derive(Default)]
pub(super) struct Bilinear {
    pub simd: Simd,
    taps: [Taps; 2],
    /// The latest rows, as many as make a new one.
    ring: Vec<Line>,
    /// New rows of the old width, and the same by columns.
    band: Vec<Line>,
    columns: Vec<Line>,
    /// Their new columns.
    mixed: Vec<Line>,
    starts: Vec<usize>,
}

/// One image on its way. It is whole when it has had all rows that its axes read.
pub(super) struct Resizing<'a> {
    with: &'a mut Bilinear,
    channels: usize,
    /// The bytes of an old row, and its lines.
    row_size: usize,
    lines: usize,
    flip: bool,
    pushed: usize,
    made: usize,
    out: &'a mut [u8],
}

impl Bilinear {
    pub fn suits(&self, samples: Samples, axes: &[Axis; 2], filter: Interpolation) -> bool {
        let widest = axes[1].within.len().max(axes[1].filled.len()) * samples.channels;
        (samples.dtype, samples.has_alpha, filter) == (DType::UInt8, false, Interpolation::Bilinear)
            && self.simd.bytes() > 0
            && widest <= MOST_ROW
            && axes.iter().all(|axis| axis.step() <= MOST_STEP)
    }

    pub fn start<'a>(
        &'a mut self,
        axes: &[Axis; 2],
        channels: usize,
        flip: bool,
        out: &'a mut [u8],
    ) -> Resizing<'a> {
        self.taps.iter_mut().zip(axes).for_each(|(taps, axis)| taps.set(axis));
        let row_size = axes[1].reads(Interpolation::Bilinear).len() * channels;
        // An odd number keeps the rows of a band from sharing one set of the cache.
        let (lines, [down, across]) =
            (row_size.div_ceil(64) | 1, self.taps.each_ref().map(|it| 2 * it.pairs));
        for (buffer, len) in [
            (&mut self.ring, down * lines),
            (&mut self.band, self.simd.bytes() * lines),
            (&mut self.columns, 64 * lines + across * channels),
            (&mut self.mixed, axes[1].filled.len() * channels + 16),
        ] {
            buffer.resize(buffer.len().max(len), Line::zeroed());
        }
        Resizing { with: self, channels, row_size, lines, flip, pushed: 0, made: 0, out }
    }
}

impl RowSink for Resizing<'_> {
    fn push(&mut self, fill: &mut dyn FnMut(&mut [u8])) {
        let (simd, kept) = (self.with.simd, 2 * self.with.taps[0].pairs);
        fill(&mut cast_slice_mut(&mut self.with.ring[self.pushed % kept * self.lines..])[..self.row_size]);
        self.pushed += 1;
        while self.with.taps[0].spans.get(self.made).is_some_and(|&[_, end]| end <= self.pushed) {
            call!(simd, make_row(self)).unwrap_or_default()
        }
    }
}

for_each_width!(
    /// `pixels` gives the vector of each tap.
    fn mix(weights: &[[i16; 2]], pixels: impl Fn(usize) -> Vector) -> Vector {
        let (zero, mut sums) = (splat32(0), [splat32(i32::from(ONE) / 2); 4]);
        for (nth, &pair) in weights.iter().enumerate() {
            let (first, second, pair) = (pixels(2 * nth), pixels(2 * nth + 1), splat32(cast(pair)));
            let (low, high) = (unpacklo8(first, second), unpackhi8(first, second));
            let wide =
                [unpacklo8(low, zero), unpackhi8(low, zero), unpacklo8(high, zero), unpackhi8(high, zero)];
            (0..4).for_each(|at| sums[at] = add32(sums[at], madd16(wide[at], pair)));
        }
        let packed = |at: usize| packs32(srai32::<14>(sums[at]), srai32::<14>(sums[at + 1]));
        packus16(packed(0), packed(2))
    }

    /// `rows` gives the row of each tap.
    fn mix_rows<'a>(weights: &[[i16; 2]], rows: impl Fn(usize) -> &'a [Vector], out: &mut [Vector]) {
        let len = out.len();
        let row = |tap: usize| &rows(tap)[..len];
        // Up to a halving, the loop over taps would cost more than its body.
        match *weights {
            [only] => {
                let rows = [row(0), row(1)];
                (0..len).for_each(|x| out[x] = mix(&[only], |tap| rows[tap][x]));
            }
            [first, second] => {
                let rows = [row(0), row(1), row(2), row(3)];
                (0..len).for_each(|x| out[x] = mix(&[first, second], |tap| rows[tap][x]));
            }
            _ => (0..len).for_each(|x| out[x] = mix(weights, |tap| rows(tap)[x])),
        }
    }

    /// Hands out each column of 16 rows, with its number.
    fn transpose(row: impl Fn(usize) -> Vector, mut put: impl FnMut(usize, [u8; 16])) {
        let round = |rows: [Vector; 16]| {
            let pair = |at: usize| [unpacklo8(rows[at], rows[at + 8]), unpackhi8(rows[at], rows[at + 8])];
            cast([pair(0), pair(1), pair(2), pair(3), pair(4), pair(5), pair(6), pair(7)])
        };
        let four = |at: usize| [row(at), row(at + 1), row(at + 2), row(at + 3)];
        let columns: [Vector; 16] = round(round(round(round(cast([four(0), four(4), four(8), four(12)])))));
        for (x, column) in columns.into_iter().enumerate() {
            let lanes: [[u8; 16]; LANES] = cast(column);
            (0..LANES).for_each(|lane| put(16 * lane + x, lanes[lane]));
        }
    }

    pub(super) fn make_row(image: &mut Resizing<'_>) {
        let Bilinear { taps: [down, _], ring, band, starts, .. } = image.with;
        let (ring, band): (&[Vector], &mut [Vector]) = (cast_slice(ring), cast_slice_mut(band));
        let (stride, kept, nth) = (image.lines * 4 / LANES, 2 * down.pairs, image.made % (16 * LANES));
        let first = down.spans[image.made][0] % kept;
        starts.clear();
        starts.extend((first..first + kept).map(|row| if row < kept { row } else { row - kept } * stride));
        let row = &mut band[nth * stride..][..image.row_size.div_ceil(16 * LANES)];
        mix_rows(down.of(image.made), |tap| &ring[starts[tap]..], row);
        image.made += 1;
        if nth + 1 == 16 * LANES || image.made == down.spans.len() {
            finish_band(image, image.made - 1 - nth..image.made);
        }
    }

    fn finish_band(image: &mut Resizing<'_>, rows: std::ops::Range<usize>) {
        let (Bilinear { taps: [_, across], band, columns, mixed, .. }, channels) =
            (&mut *image.with, image.channels);
        let (band, stride) = (cast_slice::<_, Vector>(band), image.lines * 4 / LANES);
        let tiles = cast_slice_mut::<_, [[u8; 16]; LANES]>(columns).as_chunks_mut::<{ 16 * LANES }>().0;
        for (x, tile) in tiles[..image.row_size.div_ceil(16 * LANES)].iter_mut().enumerate() {
            for part in 0..rows.len().div_ceil(16).min(LANES) {
                transpose(|y| band[(16 * part + y) * stride + x], |x, column| tile[x][part] = column);
            }
        }

        let (columns, mixed): (&[Vector], &mut [Vector]) = (cast_slice(columns), cast_slice_mut(mixed));
        let width = across.spans.len();
        for (x, &[first, _]) in across.spans.iter().enumerate() {
            let out = &mut mixed[if image.flip { width - 1 - x } else { x } * channels..][..channels];
            mix_rows(across.of(x), |tap| &columns[(first + tap) * channels..], out);
        }

        let size = width * channels;
        let out = &mut image.out[rows.start * size..rows.end * size];
        for x in (0..size).step_by(16) {
            let (columns, mut tile) = (&mixed[x..x + 16], [[0; 16]; 16 * LANES]);
            transpose(|x| columns[x], |y, row| tile[y] = row);
            for (out, row) in out.chunks_exact_mut(size).zip(&tile) {
                match out[x..].first_chunk_mut() {
                    Some(whole) => *whole = *row,
                    None => out[x..].iter_mut().zip(row).for_each(|(out, &byte)| *out = byte),
                }
            }
        }
    }
);

#[cfg(test)]
mod tests {
    use super::super::filter;
    use super::super::render::Pixels;
    use super::*;

    #[test]
    fn every_width_is_within_a_level_of_pillows_arithmetic() {
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..200 {
            let axes = [(); 2].map(|()| {
                let (len, out) = (random.usize(1..150), random.usize(1..90));
                let extent = if random.bool() { len as f64 } else { len as f64 * (0.1 + 0.9 * random.f64()) };
                Axis { len, within: 0..len, start: (len as f64 - extent) / 2.0, extent, out, filled: 0..out }
            });
            let samples = Samples { dtype: DType::UInt8, channels: random.usize(1..6), has_alpha: false };
            let bytes: Vec<u8> =
                (0..axes[0].len * axes[1].len * samples.channels).map(|_| random.u8(..)).collect();
            let (pixels, flip) = (Pixels::whole(&bytes, axes[1].len, samples), random.bool());
            let mut expected = vec![0; axes[0].out * axes[1].out * samples.channels];
            filter::resize(&pixels, &axes, Interpolation::Bilinear, 0, &mut expected).unwrap();
            for row in expected.chunks_mut(axes[1].out * samples.channels).filter(|_| flip) {
                row.reverse();
                row.chunks_mut(samples.channels).for_each(<[u8]>::reverse);
            }
            for simd in Simd::all().filter(|simd| simd.bytes() > 0) {
                let (mut bilinear, mut found) =
                    (Bilinear { simd, ..Bilinear::default() }, vec![0; expected.len()]);
                let mut resizing = bilinear.start(&axes, samples.channels, flip, &mut found);
                for row in pixels.rows(axes.each_ref().map(|axis| axis.reads(Interpolation::Bilinear))) {
                    resizing.push(&mut |out| out.copy_from_slice(row));
                }
                assert!(found.iter().zip(&expected).all(|(a, b)| a.abs_diff(*b) <= 1), "{axes:?}");
            }
        }
    }
}
