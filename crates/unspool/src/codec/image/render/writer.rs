//! The last pass over an image, which writes it into the batch.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::super::placement::{Placement, Rectangle};
use super::{Pixels, Samples};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::schema::{DType, Element, Field, Image, Layout, Normalization, nearest_f16, with_number_type};

/// Turns, flips and pads pixels of their final size, and gives them the layout and the dtype.
pub(super) struct Writer<'a> {
    layout: Layout,
    /// Only if levels are scaled or normalised.
    floats: Option<Floats<'a>>,
    /// An image as floats.
    converted: Buffer,
    /// For each channel, the float of each of 256 levels.
    tables: Buffer,
}

#[derive(Clone, Copy)]
struct Floats<'a> {
    dtype: DType,
    is_scaled: bool,
    normalization: Option<&'a Normalization>,
}

impl Floats<'_> {
    /// What turns a level of this channel into its float.
    fn conversion(&self, stored: DType, channel: usize) -> impl Fn(f64) -> f64 + use<> {
        let white = match stored {
            DType::UInt8 if self.is_scaled => 255.0,
            DType::UInt16 if self.is_scaled => 65535.0,
            _ => 1.0,
        };
        let [mean, std] = self.normalization.map_or([0.0, 1.0], |it| it.of(channel));
        move |level| (level / white - mean) / std
    }
}

impl<'a> Writer<'a> {
    pub fn new(field: &'a Field, options: &Image) -> Self {
        let (is_scaled, normalization) =
            (options.is_scaled(field.dtype, field.stored_dtype), field.normalization.as_deref());
        let floats = Floats { dtype: field.dtype, is_scaled, normalization };
        let (converted, tables) = Default::default();
        let floats = (is_scaled || normalization.is_some()).then_some(floats);
        Self { layout: options.layout, floats, converted, tables }
    }

    /// The dtype and the shape of what it writes.
    pub fn output(&self, samples: Samples, placement: &Placement) -> (DType, [usize; 3]) {
        let [height, width] = placement.size();
        let dtype = self.floats.map_or(samples.dtype, |floats| floats.dtype);
        (dtype, self.layout.arrange([height, width, samples.channels]))
    }

    pub fn keeps_pixels(&self, samples: Samples) -> bool {
        self.floats.is_none() && (self.layout == Layout::Hwc || samples.channels == 1)
    }

    /// `source` has this `size`, in the stored orientation.
    pub fn write(
        &mut self,
        source: Pixels<'_>,
        size: [usize; 2],
        placement: &Placement,
        out: &mut [u8],
    ) -> Result<()> {
        let samples = source.samples;
        let mut blank = Buffer::default();
        let Some(floats) = self.floats else {
            blank.push_zeros(samples.pixel_size());
            Walk::new(&source, size, placement, self.layout).copy(&source, &blank, out);
            return Ok(());
        };
        if let Some(problem) =
            floats.normalization.and_then(|it| it.problem(floats.dtype, Some(samples.channels)))
        {
            return Err(Error::schema(problem));
        }
        let conversions: Vec<_> =
            (0..samples.channels).map(|channel| floats.conversion(samples.dtype, channel)).collect();
        conversions.iter().for_each(|convert| push_floats(&mut blank, floats.dtype, [convert(0.0)]));
        if samples.dtype == DType::UInt8 {
            for convert in conversions.iter().skip(self.tables.len() / 256 / floats.dtype.size()) {
                push_floats(&mut self.tables, floats.dtype, (0..256).map(|level| convert(level.into())));
            }
            let walk = Walk::new(&source, size, placement, self.layout);
            match floats.dtype.size() {
                2 => walk.look_up::<u16>(source.bytes, &self.tables, &blank, out),
                4 => walk.look_up::<u32>(source.bytes, &self.tables, &blank, out),
                _ => walk.look_up::<u64>(source.bytes, &self.tables, &blank, out),
            }
            return Ok(());
        }
        let (as_floats, mut levels) = (Samples { dtype: floats.dtype, ..samples }, Vec::new());
        self.converted.truncate(0);
        self.converted.try_reserve(size[0] * size[1] * as_floats.pixel_size())?;
        for row in source.rows(size.map(|side| 0..side)) {
            with_number_type!(samples.dtype, T => levels.extend(cast_slice::<u8, T>(row).iter().map(|it| it.number().to_f64())), _ => {});
            let each = levels.drain(..).zip(conversions.iter().cycle());
            push_floats(&mut self.converted, floats.dtype, each.map(|(level, convert)| convert(level)));
        }
        let source = Pixels::whole(&self.converted, size[1], as_floats);
        Walk::new(&source, size, placement, self.layout).copy(&source, &blank, out);
        Ok(())
    }
}

fn push_floats(out: &mut Buffer, dtype: DType, floats: impl IntoIterator<Item = f64>) {
    let floats = floats.into_iter();
    match dtype {
        DType::Float16 => floats.for_each(|float| out.push(nearest_f16(float))),
        DType::Float32 => floats.for_each(|float| out.push(float as f32)),
        _ => floats.for_each(|float| out.push(float)),
    }
}

/// The order in which the output takes pixels that have their final size. It counts in samples.
struct Walk {
    /// Where the top left pixel of what is no padding lies, and the way from there down and across.
    first: usize,
    steps: [isize; 2],
    filled: Rectangle,
    size: [usize; 2],
    channels: usize,
    layout: Layout,
}

impl Walk {
    /// `source` has this `size`, in the stored orientation.
    fn new(source: &Pixels<'_>, size: [usize; 2], placement: &Placement, layout: Layout) -> Self {
        let (channels, orientation) = (source.samples.channels, placement.orientation);
        let steps = orientation.arrange([source.stride / source.samples.dtype.size(), channels]);
        let (mut first, mut steps) = (0, steps.map(usize::cast_signed));
        let backwards = [orientation.mirrored[0], orientation.mirrored[1] != placement.flip];
        for (axis, side) in orientation.arrange(size).into_iter().enumerate().filter(|it| backwards[it.0]) {
            first += (side - 1) * steps[axis].cast_unsigned();
            steps[axis] = -steps[axis];
        }
        Self { first, steps, filled: placement.filled(), size: placement.size(), channels, layout }
    }

    fn copy(&self, source: &Pixels<'_>, blank: &[u8], out: &mut [u8]) {
        fn of<T: Pod>(walk: &Walk, source: &[u8], blank: &[u8], out: &mut [u8]) {
            walk.write::<T, T>(cast_slice(source), cast_slice(blank), cast_slice_mut(out), |_, it| it);
        }
        match source.samples.dtype.size() {
            1 => of::<u8>(self, source.bytes, blank, out),
            2 => of::<u16>(self, source.bytes, blank, out),
            4 => of::<u32>(self, source.bytes, blank, out),
            _ => of::<u64>(self, source.bytes, blank, out),
        }
    }

    fn look_up<T: Pod>(&self, source: &[u8], tables: &[u8], blank: &[u8], out: &mut [u8]) {
        let tables = cast_slice::<u8, T>(tables).as_chunks::<256>().0;
        self.write(source, cast_slice(blank), cast_slice_mut(out), |channel, level| {
            tables[channel][usize::from(level)]
        });
    }

    /// `blank` is a pixel of padding, and `convert` takes a channel and a sample.
    fn write<S: Copy, T: Copy>(
        &self,
        source: &[S],
        blank: &[T],
        out: &mut [T],
        convert: impl Fn(usize, S) -> T,
    ) {
        let (Self { channels, filled: [down, across], size: [height, width], steps, .. }, whole) =
            (self, self.layout == Layout::Hwc);
        // The samples that lie side by side in the output, for each pixel.
        let cell = if whole { *channels } else { 1 };
        for (nth, row) in out.chunks_exact_mut(width * cell).enumerate() {
            let (channel, y) = (nth / height, nth % height);
            let pad = |part: &mut [T]| {
                part.chunks_exact_mut(cell)
                    .for_each(|pixel| pixel.copy_from_slice(&blank[channel..][..cell]));
            };
            if !down.contains(&y) {
                pad(row);
                continue;
            }
            pad(&mut row[..across.start * cell]);
            pad(&mut row[across.end * cell..]);
            let row = &mut row[across.start * cell..across.end * cell];
            let start = self.first.wrapping_add_signed((y - down.start).cast_signed() * steps[0]) + channel;
            let at = |x: usize| start.wrapping_add_signed(x.cast_signed() * steps[1]);
            match cell {
                // A plane of RGB, with no check for each pixel.
                1 if steps[1].abs() == 3 && *channels == 3 => {
                    let (first, channel_of) = (at(0).min(at(row.len() - 1)) - channel, channel.min(2));
                    let pixels = source[first..][..3 * row.len()].as_chunks::<3>().0.iter();
                    let put = |(out, pixel): (&mut T, &[S; 3])| *out = convert(channel, pixel[channel_of]);
                    if steps[1] > 0 {
                        row.iter_mut().zip(pixels).for_each(put)
                    } else {
                        row.iter_mut().zip(pixels.rev()).for_each(put)
                    }
                }
                1 => row.iter_mut().enumerate().for_each(|(x, out)| *out = convert(channel, source[at(x)])),
                3 => (row.as_chunks_mut::<3>().0.iter_mut().enumerate()).for_each(|(x, out)| {
                    let pixel = &source[at(x)..][..3];
                    *out = [convert(0, pixel[0]), convert(1, pixel[1]), convert(2, pixel[2])];
                }),
                _ => row.chunks_exact_mut(cell).enumerate().for_each(|(x, out)| {
                    let pixel = out.iter_mut().zip(&source[at(x)..]).enumerate();
                    pixel.for_each(|(channel, (out, &sample))| *out = convert(channel, sample));
                }),
            }
        }
    }
}
