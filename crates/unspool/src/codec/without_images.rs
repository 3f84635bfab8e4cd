//! What stands for `image` in a build without that feature. Images are still told from other bytes, so that
//! reading one is an error and never gives a value of another type.

use super::arrays::{decode_each, push_each};
use super::{Context, ImageFormat};
use crate::column::{Array, Column, Value};
use crate::error::{Error, Partial, Result};
use crate::schema::{ContentGuess, DType, Dim, Encoding, Field, Image};

fn lacking<T>() -> Result<T> {
    Err(Error::lacks_feature("images"))
}

pub(super) fn sniff(bytes: &[u8]) -> Option<ContentGuess> {
    ImageFormat::of(bytes).map(|format| ContentGuess {
        encoding: Encoding::Image(Image::AS_STORED),
        dtype: DType::UInt8,
        dims: vec![Dim::Any, Dim::Any, Dim::Fixed(3)],
        siblings: Vec::new(),
        is_photo: format == ImageFormat::Jpeg,
        exceeds_rgb: false,
    })
}

pub(crate) fn has_palette(_: &[u8]) -> bool {
    false
}

pub(super) fn decode(stored: &Column, field: &Field, _: &Image, context: Context<'_>) -> Partial<Column> {
    decode_each(stored, field, context, 0, |_, _| lacking())
}

pub(crate) fn of_arrays(
    values: &[Value<'_>],
    field: &Field,
    _: &Image,
    context: Context<'_>,
) -> Partial<Column> {
    push_each(values.iter().map(Some), field, context, 0, |_, _| lacking())
}

impl ImageFormat {
    /// Always an error.
    pub fn encode(self, _: &Array<'_>) -> Result<Vec<u8>> {
        lacking()
    }
}
