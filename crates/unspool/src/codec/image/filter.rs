//! Pillow's filters, for the pixels that the resizing library lacks or rounds differently.
//!
//! Colours with alpha are weighted by it and later divided by it, which turns one level of difference in
//! between into many. So for 8 bits this is Pillow's arithmetic to the bit.

use std::ops::{Add, Mul};

use super::placement::{Axis, support};
use super::render::Pixels;
use crate::error::{Error, Result};
use crate::schema::{DType, Interpolation, nearest_f16};

/// Of the fraction of a weight, for 8-bit samples.
const BITS: u32 = 22;

trait Sample: bytemuck::Pod {
    type Sum: Copy + Default + Add<Output = Self::Sum> + Mul<Output = Self::Sum>;

    fn weight(weight: f64) -> Self::Sum;
    fn widened(self) -> Self::Sum;
    fn of_sum(sum: Self::Sum) -> Self;
}

impl Sample for u8 {
    type Sum = i32;

    fn weight(weight: f64) -> i32 {
        (weight * f64::from(1 << BITS)).round() as i32
    }

    fn widened(self) -> i32 {
        self.into()
    }

    fn of_sum(sum: i32) -> Self {
        ((sum + (1 << (BITS - 1))) >> BITS).clamp(0, 255) as u8
    }
}

macro_rules! summed_as_floats {
    ($($type:ty: $widened:expr, $of_sum:expr;)*) => {$(
        impl Sample for $type {
            type Sum = f64;

            fn weight(weight: f64) -> f64 {
                weight
            }

            fn widened(self) -> f64 {
                $widened(self)
            }

            fn of_sum(sum: f64) -> Self {
                $of_sum(sum)
            }
        }
    )*};
}
summed_as_floats! {
    i8: f64::from, |sum: f64| sum.round() as i8;
    i16: f64::from, |sum: f64| sum.round() as i16;
    i32: f64::from, |sum: f64| sum.round() as i32;
    u16: f64::from, |sum: f64| sum.round() as u16;
    u32: f64::from, |sum: f64| sum.round() as u32;
    half::f16: f64::from, nearest_f16;
    f32: f64::from, |sum| sum as f32;
    f64: f64::from, f64::from;
}

/// The pixels that make one new pixel along an axis: the first, and a weight for each from there.
struct Taps<T: Sample>(usize, Vec<T::Sum>);

fn kernel(filter: Interpolation, distance: f64) -> f64 {
    match (filter, distance.abs()) {
        (Interpolation::Bicubic, x @ ..1.0) => (1.5 * x - 2.5) * x * x + 1.0,
        (Interpolation::Bicubic, x @ ..2.0) => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
        (Interpolation::Bicubic, _) => 0.0,
        (_, x) => (1.0 - x).max(0.0),
    }
}

/// For each new pixel, the first one that makes it, counted from the first that is read, and the weights from there.
pub(super) fn weights(
    axis: &Axis,
    filter: Interpolation,
) -> impl Iterator<Item = (usize, impl ExactSizeIterator<Item = f64>)> {
    let (reads, count, is_copy) = (axis.reads(filter), axis.filled.len(), axis.is_copy());
    let [least, most] = [reads.start, reads.end].map(|at| at - axis.within.start);
    let [from, to] = [axis.start as f32, (axis.start + axis.extent) as f32];
    let step = f64::from(to - from) / count as f64;
    let (scale, reach) = (step.max(1.0).recip(), if is_copy { 0.5 } else { step.max(1.0) * support(filter) });
    (0..count).map(move |pixel| {
        let centre = f64::from(from) + (pixel as f64 + 0.5) * step;
        let [first, end] = [-reach, reach].map(|side| ((centre + side + 0.5) as usize).clamp(least, most));
        let weight = move |at: usize| kernel(filter, (at as f64 - centre + 0.5) * scale);
        let sum: f64 = (first..end).map(weight).sum();
        (first - least, (first..end).map(move |at| weight(at) / sum))
    })
}

fn taps<T: Sample>(axis: &Axis, filter: Interpolation) -> Vec<Taps<T>> {
    weights(axis, filter).map(|(first, weights)| Taps(first, weights.map(T::weight).collect())).collect()
}

/// Resizes lines of `len` cells, each of `cell` samples: a row of pixels, or a whole image of rows.
fn pass<T: Sample>(samples: &[T], len: usize, cell: usize, taps: &[Taps<T>]) -> Vec<T> {
    let (mut out, mut sums) = (Vec::with_capacity(samples.len() / len * taps.len()), Vec::new());
    for line in samples.chunks_exact(len * cell) {
        for Taps(first, weights) in taps {
            sums.resize(cell, T::Sum::default());
            for (samples, &weight) in line[first * cell..].chunks_exact(cell).zip(weights) {
                sums.iter_mut()
                    .zip(samples)
                    .for_each(|(sum, sample)| *sum = *sum + weight * sample.widened());
            }
            out.extend(sums.drain(..).map(T::of_sum));
        }
    }
    out
}

/// Pillow's `filter` on any number of channels. `first` is the axis that is resized first.
pub(super) fn resize(
    pixels: &Pixels<'_>,
    axes: &[Axis; 2],
    filter: Interpolation,
    first: usize,
    out: &mut [u8],
) -> Result<()> {
    let job = Job { pixels, axes, filter, first };
    match pixels.samples.dtype {
        DType::UInt8 if pixels.samples.has_alpha => job.run_with_alpha::<u8>(out),
        DType::UInt16 if pixels.samples.has_alpha => job.run_with_alpha::<u16>(out),
        DType::UInt8 => job.run::<u8>(out),
        DType::UInt16 => job.run::<u16>(out),
        DType::UInt32 => job.run::<u32>(out),
        DType::Int8 => job.run::<i8>(out),
        DType::Int16 => job.run::<i16>(out),
        DType::Int32 => job.run::<i32>(out),
        DType::Float16 => job.run::<half::f16>(out),
        DType::Float32 => job.run::<f32>(out),
        DType::Float64 => job.run::<f64>(out),
        dtype => {
            let error = Error::schema(format!("pixels of {dtype} cannot be mixed"));
            return Err(error.remedy("Resize them with interpolation=\"nearest\""));
        }
    }
    Ok(())
}

struct Job<'a> {
    pixels: &'a Pixels<'a>,
    axes: &'a [Axis; 2],
    filter: Interpolation,
    first: usize,
}

impl Job<'_> {
    fn read<T: Sample>(&self) -> Vec<T> {
        let rows = self.pixels.rows(self.axes.each_ref().map(|axis| axis.reads(self.filter)));
        rows.map(bytemuck::cast_slice).collect::<Vec<&[T]>>().concat()
    }

    fn resized<T: Sample>(&self, mut samples: Vec<T>) -> Vec<T> {
        let mut size = self.axes.each_ref().map(|axis| axis.reads(self.filter).len());
        for axis in [self.first, 1 - self.first] {
            let cell = self.pixels.samples.channels * if axis == 0 { size[1] } else { 1 };
            samples = pass(&samples, size[axis], cell, &taps(&self.axes[axis], self.filter));
            size[axis] = self.axes[axis].filled.len();
        }
        samples
    }

    fn run<T: Sample>(&self, out: &mut [u8]) {
        out.copy_from_slice(bytemuck::cast_slice(&self.resized(self.read::<T>())));
    }

    fn run_with_alpha<T: Sample + Into<u32> + TryFrom<u32>>(&self, out: &mut [u8]) {
        let opaque = u32::MAX >> (32 - 8 * size_of::<T>());
        let mut samples = self.read::<T>();
        self.change_colours(&mut samples, |level, alpha| (level * alpha + opaque / 2) / opaque);
        let mut samples = self.resized(samples);
        self.change_colours(&mut samples, |level, alpha| {
            (opaque * level).checked_div(alpha).unwrap_or(level).min(opaque)
        });
        out.copy_from_slice(bytemuck::cast_slice(&samples));
    }

    fn change_colours<T: Copy + Into<u32> + TryFrom<u32>>(
        &self,
        samples: &mut [T],
        change: impl Fn(u32, u32) -> u32,
    ) {
        let pixels = samples.chunks_exact_mut(self.pixels.samples.channels);
        for (alpha, colours) in pixels.filter_map(<[T]>::split_last_mut) {
            for level in colours {
                *level = change((*level).into(), (*alpha).into()).try_into().unwrap_or(*level);
            }
        }
    }
}
