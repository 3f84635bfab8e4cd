//! Images from stored arrays of pixels.

use super::Orientation;
use super::pixels::{self, PixelLayout};
use super::placement::Picture;
use super::render::{Pixels, Renderer, Samples, emptied};
use super::{MOST_RESERVED, place};
use crate::allowance;
use crate::buffer::Buffer;
use crate::codec::Context;
use crate::codec::arrays::{Arrays, push_each};
use crate::column::{Column, Value};
use crate::error::{Error, Partial, Result};
use crate::schema::{Channels, DType, Dim, Field, Image};
use crate::text::shape_text;

/// An image for each array of height x width, or of that x channels. An empty one is missing.
pub(crate) fn of_arrays(
    values: &[Value<'_>],
    field: &Field,
    options: &Image,
    context: Context<'_>,
) -> Partial<Column> {
    let (gathered, converted) = Default::default();
    let mut converter =
        Converter { field, options, renderer: Renderer::new(field, options), gathered, converted };
    let is_there = |value: &&Value<'_>| match value {
        Value::Array(array) => !array.bytes().is_empty(),
        Value::List(items) => items.len() > 0,
        _ => false,
    };
    let size =
        field.dims.iter().map(Dim::fixed).try_fold(field.dtype.size(), |size, dim| size.checked_mul(dim?));
    let all = size.unwrap_or(0).saturating_mul(values.len());
    let capacity = if allowance::expect(all).is_ok() { all.min(MOST_RESERVED) } else { 0 };
    let values = values.iter().map(|value| Some(value).filter(is_there));
    push_each(values, field, context, capacity, |value, arrays| converter.push(value, arrays))
}

struct Converter<'a> {
    field: &'a Field,
    options: &'a Image,
    renderer: Renderer<'a>,
    /// Pixels that were stored as lists.
    gathered: Buffer,
    /// Pixels in other channels than the stored ones.
    converted: Buffer,
}

impl Converter<'_> {
    fn push(&mut self, value: &Value<'_>, arrays: &mut Arrays<'_>) -> Result<()> {
        let (shape, dtype, mut bytes) = match value {
            Value::Array(array) => (array.shape().to_vec(), Some(array.dtype()), array.bytes()),
            lists => {
                self.gathered.truncate(0);
                let (shape, dtype) = lists.gather_array(&mut self.gathered)?;
                (shape, dtype, &self.gathered[..])
            }
        };
        let (size, channels, dtype) = match (&shape[..], dtype.filter(|_| !bytes.is_empty())) {
            (&[height, width], Some(dtype)) => ([height, width], 1, dtype),
            (&[height, width, channels], Some(dtype)) => ([height, width], channels, dtype),
            _ => {
                return Err(Error::schema(format!(
                    "the shape {} is not that of an image",
                    shape_text(&shape)
                )));
            }
        };
        // Nothing says that a second or fourth band is alpha, except asking for it.
        let mut samples = Samples { dtype, channels, has_alpha: false };
        if let Channels::Count(count) = self.options.channels {
            if channels > 4 {
                return Err(Error::schema(format!("{channels} channels have no colours to convert"))
                    .remedy("Keep them as stored with channels=None"));
            }
            let from = PixelLayout::colour(channels, dtype == DType::UInt16);
            let keeps_depth = self.field.dtype == dtype || self.options.is_scaled(self.field.dtype, None);
            let to = PixelLayout::colour(count, dtype == DType::UInt16 && keeps_depth);
            if from != to {
                allowance::expect(to.size(size))?;
                let converted = emptied(&mut self.converted, to.size(size))?;
                pixels::convert(bytes, from, converted, to);
                bytes = converted;
            }
            samples = Samples { dtype: to.dtype, channels: count, has_alpha: count.is_multiple_of(2) };
        }
        let picture = Picture { size, orientation: Orientation::default(), is_photo: false };
        let placement = place(self.options, picture, arrays.row(), arrays.context);
        let (dtype, shape) = self.renderer.output(samples, &placement);
        arrays.push(dtype, &shape, |out| {
            self.renderer.render(&Pixels::whole(bytes, size[1], samples), &placement, out)
        })
    }
}
