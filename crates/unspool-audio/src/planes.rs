//! Decoded samples: a plane for each channel, or one for their mean.

use crate::{AudioError, Result};

#[derive(Default)]
pub(crate) struct Planes(pub Vec<Vec<f32>>);

impl Planes {
    /// Leaves `count` empty planes with room for `frames`.
    pub fn reset(&mut self, count: usize, frames: usize) -> Result<()> {
        self.0.resize_with(count, Vec::new);
        self.0.iter_mut().try_for_each(|plane| {
            plane.clear();
            plane.try_reserve_exact(frames).map_err(|_| AudioError::OutOfMemory)
        })
    }

    pub fn frames(&self) -> usize {
        self.0[0].len()
    }

    /// Adds silence.
    pub fn pad_to(&mut self, frames: usize) {
        self.0.iter_mut().for_each(|plane| plane.resize(frames, 0.0));
    }

    /// Adds the same frames of every channel.
    #[inline(always)]
    pub fn push<I: Iterator<Item = f32>>(&mut self, channels: usize, samples_of: impl Fn(usize) -> I) {
        match &mut self.0[..] {
            [mean] if channels > 1 => {
                let start = mean.len();
                mean.extend(samples_of(0));
                for channel in 1..channels {
                    mean[start..].iter_mut().zip(samples_of(channel)).for_each(|(sum, it)| *sum += it);
                }
                mean[start..].iter_mut().for_each(|sum| *sum /= channels as f32);
            }
            planes => planes.iter_mut().enumerate().for_each(|(nth, plane)| plane.extend(samples_of(nth))),
        }
    }

    pub fn push_interleaved<T: Copy>(&mut self, samples: &[T], channels: usize, convert: impl Fn(T) -> f32) {
        let convert = &convert;
        // With the usual strides known to the compiler.
        match channels {
            1 => self.push(1, |_| samples.iter().map(|&it| convert(it))),
            2 => self.push(2, |nth| samples.as_chunks::<2>().0.iter().map(move |it| convert(it[nth & 1]))),
            _ => self.push(channels, |nth| samples.chunks_exact(channels).map(move |it| convert(it[nth]))),
        }
    }
}
