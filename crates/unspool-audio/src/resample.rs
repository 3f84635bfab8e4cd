//! Band-limited resampling by overlap-save, in steps that lie at fixed places of a clip. So a part equals that part of
//! the whole.
//!
//! A step is two blocks, as the real and the imaginary part of one transform, which a real filter keeps apart.

use std::f64::consts::PI;
use std::ops::Range;
use std::sync::Arc;

use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

use crate::{AudioError, Result};

/// How far the filter reaches to each side, in frames at the lower rate.
const REACH: u64 = 96;
/// Of the Kaiser window, for 120 dB.
const BETA: f64 = 12.27;
/// In parts of the lower Nyquist frequency. With that reach and window, the gain falls from 0.918 to 1.
const CUTOFF: f64 = 0.959;
/// At the lower rate. A longer block overlaps less, but leaves the cache, and makes a crop decode more.
const LEAST_BLOCK: u64 = 1024;
/// At the higher rate. Any two rates from 2 to 262 kHz stay below it.
const MOST_BLOCK: u64 = 1 << 20;

/// The frames that a clip has at another rate: the nearest whole number, with halves rounded up.
pub fn resampled_len(frames: u64, from: u32, to: u32) -> u64 {
    let (from, to) = (u128::from(from), u128::from(to));
    u64::try_from((2 * u128::from(frames) * to + from) / (2 * from)).unwrap_or(u64::MAX)
}

/// The frames of a block at one of the rates.
#[derive(Clone, Copy, PartialEq)]
struct Block {
    size: usize,
    /// At each end, where the filter wraps around.
    margin: usize,
}

impl Block {
    fn hop(self) -> usize {
        self.size - 2 * self.margin
    }

    fn step(self) -> u64 {
        2 * self.hop() as u64
    }
}

/// The same stretch of time at both rates.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Blocks {
    input: Block,
    output: Block,
}

impl Blocks {
    pub fn new(from: u32, to: u32) -> Result<Self> {
        let (mut divisor, mut rest) = (from, to);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        // In the shortest time that has whole frames at both rates.
        let units = [from, to].map(|rate| u64::from(rate / divisor));
        let (fewer, more) = (units[0].min(units[1]), units[0].max(units[1]));
        let size =
            if fewer < LEAST_BLOCK { LEAST_BLOCK.div_ceil(fewer).next_power_of_two().max(8) } else { 4 };
        if more * size > MOST_BLOCK {
            return Err(AudioError::Unsupported(format!(
                "its rate of {from} Hz cannot be converted to {to} Hz"
            )));
        }
        let margin = REACH.div_ceil(fewer);
        let [input, output] =
            units.map(|it| Block { size: (it * size) as usize, margin: (it * margin) as usize });
        Ok(Self { input, output })
    }

    /// For these resampled frames: where their first step starts among the resampled ones, the frames of silence
    /// before the clip that it takes, and the stored frames of all steps, which may reach past the clip.
    pub fn reads(&self, frames: &Range<u64>) -> (u64, usize, Range<u64>) {
        let (input, output, margin) = (self.input.step(), self.output.step(), self.input.margin as u64);
        let (first, end) = (frames.start / output, frames.end.div_ceil(output));
        let stored = (first * input).saturating_sub(margin)..end * input + margin;
        (first * output, margin.saturating_sub(first * input) as usize, stored)
    }

    /// The samples that a step reads, and how many of them the next does not.
    pub fn window(&self) -> (usize, usize) {
        (self.input.hop() + self.input.size, self.input.step() as usize)
    }

    /// About the bytes of a [`Resampler`].
    pub fn working_size(&self) -> u64 {
        96 * (self.input.size + self.output.size) as u64
    }
}

pub(crate) struct Resampler {
    pub blocks: Blocks,
    forward: Arc<dyn Fft<f32>>,
    inverse: Arc<dyn Fft<f32>>,
    /// For the bins below the lower Nyquist frequency. The filter is symmetric about 0, so they are real.
    gains: Vec<f32>,
    input: Vec<Complex32>,
    output: Vec<Complex32>,
    scratch: Vec<Complex32>,
    samples: Vec<f32>,
}

impl Resampler {
    pub fn new(blocks: Blocks) -> Self {
        let (from, to, mut planner) = (blocks.input.size, blocks.output.size, FftPlanner::new());
        let (forward, inverse) = (planner.plan_fft_forward(from), planner.plan_fft_inverse(to));
        let mut filter = filter(from.max(to), from.min(to));
        if from > to { &forward } else { &inverse }.process(&mut filter);
        let zeros = |count| vec![Complex32::ZERO; count];
        Self {
            blocks,
            gains: filter[..from.min(to) / 2].iter().map(|it| it.re / from as f32).collect(),
            input: zeros(from),
            output: zeros(to),
            scratch: zeros(forward.get_inplace_scratch_len().max(inverse.get_inplace_scratch_len())),
            samples: vec![0.0; blocks.output.step() as usize],
            forward,
            inverse,
        }
    }

    /// Resamples the [window](Blocks::window) that `samples` start with.
    pub fn step(&mut self, samples: &[f32]) -> &[f32] {
        let Self { blocks, gains, input, output, scratch, .. } = self;
        for ((both, &first), &second) in input.iter_mut().zip(samples).zip(&samples[blocks.input.hop()..]) {
            *both = Complex32::new(first, second);
        }
        self.forward.process_with_scratch(input, scratch);
        let (low, rest) = output.split_at_mut(gains.len());
        let (above, negative) = rest.split_at_mut(rest.len() + 1 - gains.len());
        for ((out, bin), gain) in low.iter_mut().zip(&*input).zip(&*gains) {
            *out = bin * gain;
        }
        above.fill(Complex32::ZERO);
        let bins = &input[input.len() - negative.len()..];
        for ((out, bin), gain) in negative.iter_mut().zip(bins).zip(gains[1..].iter().rev()) {
            *out = bin * gain;
        }
        self.inverse.process_with_scratch(output, scratch);
        let (firsts, seconds) = self.samples.split_at_mut(blocks.output.hop());
        for ((first, second), both) in firsts.iter_mut().zip(seconds).zip(&output[blocks.output.margin..]) {
            (*first, *second) = (both.re, both.im);
        }
        &self.samples
    }
}

/// A windowed sinc around the start of a block of `size` frames, which has `fewer` at the lower rate.
fn filter(size: usize, fewer: usize) -> Vec<Complex32> {
    let (ratio, peak) = (fewer as f64 / size as f64, bessel(BETA));
    let mut taps = vec![Complex32::ZERO; size];
    for at in 0..(REACH as f64 / ratio) as usize {
        let time = at as f64 * ratio;
        let sinc = if at == 0 { CUTOFF } else { (PI * CUTOFF * time).sin() / (PI * time) };
        let window = bessel(BETA * (1.0 - (time / REACH as f64).powi(2)).sqrt()) / peak;
        taps[at].re = (ratio * sinc * window) as f32;
        taps[(size - at) % size] = taps[at];
    }
    taps
}

/// The modified one of the first kind and order 0, up to [`BETA`].
fn bessel(x: f64) -> f64 {
    (1..24).rev().fold(1.0, |sum, k| 1.0 + sum * (x / f64::from(2 * k)).powi(2))
}
