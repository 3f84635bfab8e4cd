//! Band-limited resampling, in chunks that lie at fixed places of a clip. So a part equals that part of the whole.

use std::ops::Range;

use rubato::audioadapter_buffers::direct::SequentialSlice;
use rubato::{Fft, FixedSync, Indexing, Resampler as _, WindowFunction};

use crate::{Fault, Result};

/// A chunk is as long as the filter. With so many frames at the lower rate, that is flat up to 90% of the Nyquist rate.
const LEAST_CHUNK: u64 = 320;
/// At the higher rate. Any two rates from 1 to 262 kHz stay below it.
const MOST_CHUNK: u64 = 1 << 19;

/// The frames that a clip has at another rate: the nearest whole number, with halves rounded up.
pub fn resampled_len(frames: u64, from: u32, to: u32) -> u64 {
    let (from, to) = (u128::from(from), u128::from(to));
    u64::try_from((2 * u128::from(frames) * to + from) / (2 * from)).unwrap_or(u64::MAX)
}

/// The frames of a chunk before and after. Both are even, so that the filter's delay of half a chunk is whole.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Chunks {
    input: u64,
    output: u64,
}

impl Chunks {
    pub fn new(from: u32, to: u32) -> Result<Self> {
        let (mut divisor, mut rest) = (from, to);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        let [input, output] = [from, to].map(|rate| u64::from(rate / divisor));
        let times = LEAST_CHUNK.div_ceil(input.min(output)).next_power_of_two().max(2);
        if input.max(output) * times > MOST_CHUNK {
            return Err(Fault::Unsupported(format!("its rate of {from} Hz cannot be converted to {to} Hz")));
        }
        Ok(Self { input: input * times, output: output * times })
    }

    /// The numbers of the chunks that these resampled frames depend on. Each spills into the next.
    fn covering(&self, frames: &Range<u64>) -> Range<u64> {
        let delay = self.output / 2;
        ((frames.start + delay) / self.output).saturating_sub(1)..(frames.end + delay).div_ceil(self.output)
    }

    /// The stored frames of those chunks, which may reach past the clip.
    pub fn reads(&self, frames: &Range<u64>) -> Range<u64> {
        let Range { start, end } = self.covering(frames);
        start * self.input..end * self.input
    }

    /// About the bytes of a [`Resampler`].
    pub fn working_size(&self) -> u64 {
        96 * (self.input + self.output)
    }
}

pub(crate) struct Resampler {
    pub chunks: Chunks,
    fft: Fft<f32>,
    output: Vec<f32>,
}

impl Resampler {
    pub fn new(chunks: Chunks) -> Self {
        let (input, output) = (chunks.input as usize, chunks.output as usize);
        let fft =
            Fft::new_custom(input, output, input, 1, 1, WindowFunction::BlackmanHarris2, FixedSync::Both);
        Self { chunks, fft: fft.expect("no size is 0"), output: vec![0.0; output] }
    }

    /// Gives `sink` these resampled frames in parts, each with its place among them. `samples` are those that
    /// [`Chunks::reads`] names, and silence follows them.
    pub fn run(&mut self, samples: &[f32], frames: &Range<u64>, mut sink: impl FnMut(usize, &[f32])) {
        const FITS: &str = "the buffers have the sizes of a chunk";
        let (size, mut inputs) = (self.chunks.output, samples.chunks(self.chunks.input as usize));
        let wanted = frames.start + size / 2..frames.end + size / 2;
        self.fft.reset();
        for start in self.chunks.covering(frames).map(|chunk| chunk * size) {
            let input = inputs.next().unwrap_or_default();
            let indexing = Indexing { partial_len: Some(input.len()), ..Indexing::default() };
            let input = SequentialSlice::new(input, 1, input.len()).expect(FITS);
            let mut output = SequentialSlice::new_mut(&mut self.output, 1, size as usize).expect(FITS);
            self.fft.process_into_buffer(&input, &mut output, Some(&indexing)).expect(FITS);
            let within = |frame: u64| (frame.clamp(start, start + size) - start) as usize;
            sink(
                start.saturating_sub(wanted.start) as usize,
                &self.output[within(wanted.start)..within(wanted.end)],
            );
        }
    }
}
