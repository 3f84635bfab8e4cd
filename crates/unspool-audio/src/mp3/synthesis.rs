//! From the spectrum of a granule to its samples, with a subband in each lane of a vector.
//!
//! The transforms are plain products of matrices, which wide vectors do sooner than the fast algorithms. Nothing is
//! fused or reordered, so the samples are the same on every processor.

use std::array::from_fn;
use std::f64::consts::PI;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::side::SHORT;
use super::tables::SYNTHESIS_WINDOW;

/// A number for each subband.
type Row = [f32; 32];
/// A row for each line of a subband. Those of three short blocks take turns.
pub(super) type Spectrum = [Row; 18];

/// The rows before its own that a row of samples is made from.
const HISTORY: usize = 15;

#[repr(C, align(64))]
pub(super) struct Filters {
    /// What a subband adds to the 32 numbers of a time that the others mirror. See [`Channel::mirrored`].
    matrix: [Row; 32],
    /// For each row of the history, from the latest: its weights in the first 16 samples, and in the last 16 backwards.
    weights: [[[f32; 16]; 2]; 16],
    /// The two weights of each butterfly that undoes aliasing.
    butterflies: [[f32; 2]; 8],
    /// For long and for short blocks: the inverse MDCT, less the half that mirrors the other.
    cosines: [[[f32; 18]; 18]; 2],
    /// For each window and each of its 36 times: two of those results, with their weights.
    windows: [[[(usize, f32); 2]; 36]; 4],
}

impl Filters {
    pub fn new() -> Self {
        let cosine = |odd: usize, line: usize, size: usize| {
            (PI * (odd * (2 * line + 1)) as f64 / (2 * size) as f64).cos() as f32
        };
        let short = |row: usize, line: usize| {
            if row / 6 == line % 3 { cosine(row % 6 * 2 + 1, line / 3, 12) } else { 0.0 }
        };
        let window = |at: usize| {
            let sign = if at > 256 && !at.is_multiple_of(64) { -1.0 } else { 1.0 };
            sign * SYNTHESIS_WINDOW[at.min(512 - at)] as f32 / 65536.0
        };
        let mirrored = |age: usize, at: usize| {
            window(32 * age + 31 - at) * if age.is_multiple_of(2) { -1.0 } else { 1.0 }
        };
        Self {
            butterflies: [-0.6, -0.535, -0.33, -0.185, -0.095, -0.041, -0.0142, -0.0037]
                .map(|it: f64| [1.0, it].map(|weight| (weight / it.hypot(1.0)) as f32)),
            cosines: [
                from_fn(|row| from_fn(|line| cosine(2 * row + 1, line, 36))),
                from_fn(|row| from_fn(|line| short(row, line))),
            ],
            windows: from_fn(|window| from_fn(|time| terms(window, time))),
            matrix: from_fn(|subband| {
                from_fn(|at| cosine(if at < 16 { 16 + at } else { 33 + at }, subband, 32))
            }),
            weights: from_fn(|age| [from_fn(|at| window(32 * age + at)), from_fn(|at| mirrored(age, at))]),
        }
    }
}

/// One entry of [`Filters::windows`].
fn terms(window: usize, time: usize) -> [(usize, f32); 2] {
    let sine = |time: usize, size: usize| (PI * (time as f64 + 0.5) / size as f64).sin() as f32;
    // Of a block of `size` times, whose results start at the row `first`.
    let term = |first: usize, time: usize, size: usize, weight: f32| match 2 * time + 1 + size / 2 {
        odd if odd < size => (first + odd / 2, weight),
        odd => (first + odd.abs_diff(2 * size) / 2, -weight),
    };
    if window == SHORT {
        let of_block = |block: usize| {
            let time = time.checked_sub(6 + 6 * block).filter(|&it| it < 12)?;
            Some(term(6 * block, time, 12, sine(time, 12)))
        };
        let mut terms = (0..3).filter_map(of_block);
        return from_fn(|_| terms.next().unwrap_or_default());
    }
    // The window after short blocks is that before them, backwards.
    let weight = match (window, if window == 3 { 35 - time } else { time }) {
        (0, time) | (_, time @ ..18) => sine(time, 36),
        (_, 18..24) => 1.0,
        (_, time @ 24..30) => sine(time - 18, 12),
        _ => 0.0,
    };
    [term(0, time, 36, weight), (0, 0.0)]
}

/// What a channel keeps from granule to granule.
#[derive(Clone)]
#[repr(C, align(64))]
pub(super) struct Channel {
    overlap: [Row; 18],
    /// Of the 64 numbers that the standard has for each time: those from 0 to 16, and from 32 to 48.
    mirrored: [[Row; 2]; HISTORY + 18],
    /// Those of the overlap that may have values.
    subbands: usize,
}

impl Channel {
    pub const SILENT: Self = Self { overlap: [[0.0; 32]; 18], mirrored: [[[0.0; 32]; 2]; _], subbands: 0 };

    /// The spectrum has only zeros from `subbands` on.
    #[inline(always)]
    pub fn synthesize<S: Simd>(
        &mut self,
        simd: S,
        filters: &Filters,
        spectrum: &mut Spectrum,
        subbands: usize,
        window: usize,
        out: &mut [Row; 18],
    ) {
        if window != SHORT {
            undo_aliasing(simd, filters, spectrum);
        }
        // The butterflies reach into one more.
        let subbands = (subbands + 1).min(32);
        let used = std::mem::replace(&mut self.subbands, subbands).max(subbands);
        multiply(simd, &filters.cosines[usize::from(window == SHORT)], spectrum, out);
        let (terms, times) = (&filters.windows[window], spectrum);
        for (time, (row, overlap)) in times.iter_mut().zip(&mut self.overlap).enumerate() {
            // Odd subbands are mirrored in frequency.
            let signs = load(simd, [[[1.0, 1.0]; 8], [[1.0, -1.0]; 8]][time % 2].as_flattened());
            for at in [0, 16] {
                let [(a, first), (b, second)] = terms[time];
                let now = load(simd, &out[a][at..]) * first + load(simd, &out[b][at..]) * second;
                store((now + load(simd, &overlap[at..])) * signs, &mut row[at..]);
                let [(a, first), (b, second)] = terms[18 + time];
                store(
                    load(simd, &out[a][at..]) * first + load(simd, &out[b][at..]) * second,
                    &mut overlap[at..],
                );
            }
        }
        multiply(simd, times, &filters.matrix[..used], out);
        self.mirrored.copy_within(18.., 0);
        for ([first, second], result) in self.mirrored[HISTORY..].iter_mut().zip(&*out) {
            store(load(simd, result), first);
            second[0] = -result[0];
            store(load(simd, &result[16..]), &mut second[1..]);
        }
        for (history, out) in self.mirrored.array_windows::<{ HISTORY + 1 }>().zip(out) {
            let [mut early, mut late] = [f32x16::splat(simd, 0.0); 2];
            for (age, weights) in filters.weights.iter().enumerate() {
                let row = &history[HISTORY - age][age % 2];
                early += load(simd, row) * load(simd, &weights[0]);
                late += load(simd, &row[1..]) * load(simd, &weights[1]);
            }
            store(early, out);
            store(late.reverse(), &mut out[16..]);
        }
    }
}

/// So that no vector straddles two lines of the cache.
#[repr(align(64))]
pub(super) struct Aligned<T>(pub T);

#[inline(always)]
fn load<S: Simd>(simd: S, numbers: &[f32]) -> f32x16<S> {
    f32x16::from_slice(simd, &numbers[..16])
}

#[inline(always)]
fn store<S: Simd>(vector: f32x16<S>, numbers: &mut [f32]) {
    vector.store_slice(&mut numbers[..16]);
}

/// Mixes the lines on both sides of the 31 borders between subbands. The two vectors for them share one.
#[inline(always)]
fn undo_aliasing<S: Simd>(simd: S, filters: &Filters, spectrum: &mut Spectrum) {
    for (line, &[same, other]) in filters.butterflies.iter().enumerate() {
        let (lower, upper) = (&spectrum[17 - line], &spectrum[line]);
        let first = (0, load(simd, lower), load(simd, &upper[1..]));
        for (at, lower, upper) in [first, (15, load(simd, &lower[15..]), load(simd, &upper[16..]))] {
            store(lower * same - upper * other, &mut spectrum[17 - line][at..]);
            store(upper * same + lower * other, &mut spectrum[line][at + 1..]);
        }
    }
}

/// The product of matrices, three rows at a time so that their sums stay in registers.
#[inline(always)]
fn multiply<S: Simd, const N: usize>(simd: S, left: &[[f32; N]; 18], right: &[Row], out: &mut [Row; 18]) {
    for (left, out) in left.as_chunks::<3>().0.iter().zip(out.as_chunks_mut::<3>().0) {
        let mut sums = [[f32x16::splat(simd, 0.0); 2]; 3];
        for (nth, row) in right[..right.len().min(N)].iter().enumerate() {
            for (sum, left) in sums.iter_mut().zip(left) {
                sum[0] += load(simd, row) * left[nth];
                sum[1] += load(simd, &row[16..]) * left[nth];
            }
        }
        for (sum, out) in sums.iter().zip(out) {
            store(sum[0], out);
            store(sum[1], &mut out[16..]);
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn every_width_synthesizes_each_window_as_plain_code_does() {
        let filters = Filters::new();
        let samples = |level: Level| {
            let mut channel = Channel::SILENT;
            [(0, 32), (1, 5), (SHORT, 17), (SHORT, 32), (3, 15), (0, 0)].map(|(window, subbands)| {
                let value = |line, at| if at < subbands { ((line * 32 + at) as f32).powi(2).sin() } else { 0.0 };
                let (spectrum, mut out) = (&mut from_fn(|line| from_fn(|at| value(line, at))), [[0.0; 32]; 18]);
                dispatch!(level, simd => channel.synthesize(simd, &filters, spectrum, subbands, window, &mut out));
                out
            })
        };
        let plain = samples(Level::fallback());
        assert!(plain.iter().all(|it| it.as_flattened().iter().any(|&it| it > 0.1)));
        for (vectors, level) in crate::kernels::levels() {
            assert!(samples(level) == plain, "{vectors}");
        }
    }
}
