//! Decoding that the consumer does, for just the values that it turns out to need.

use crate::batch::Record;
use crate::codec::{self, AudioFormat, Context, ImageFormat, Orientation};
use crate::column::{Column, Value};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::schema::{Audio, Channels, DType, Dim, Encoding, Field};

/// Decodes the stored values of one field.
pub struct Deferred {
    pub(crate) field: Field,
    pub(crate) encoding: Encoding,
    pub(crate) limits: Limits,
}

impl Deferred {
    pub(crate) fn of_image(bytes: &[u8], limits: Limits) -> Option<Self> {
        let guess =
            codec::sniff(bytes, &limits).filter(|guess| matches!(guess.encoding, Encoding::Image(_)))?;
        Some(Self { encoding: guess.encoding, field: Field::of_guess(guess), limits })
    }

    /// What gives the indices of this image in place of its colours, if it has a palette and is read as stored.
    pub fn indices(&self, stored: &[u8]) -> Option<Self> {
        let image = self.field.image().filter(|_| !self.transforms() && codec::has_palette(stored))?;
        let image = image.channels(Channels::Indices);
        let (encoding, dims) = (Encoding::Image(image), image.dims(Dim::Any));
        let plain = Field::plain(&self.field.name, DType::UInt8, &[]);
        Some(Self { field: Field { encoding: Some(encoding), dims, ..plain }, encoding, limits: self.limits })
    }

    pub(crate) fn of_audio(bytes: &[u8], name: &str, limits: Limits) -> Option<Self> {
        let field = Field { name: name.to_owned(), ..codec::audio_field(bytes, Audio::AS_STORED) };
        AudioFormat::of(bytes).and(Some(Self { encoding: field.encoding?, field, limits }))
    }

    /// The frames in a second, if it gives audio.
    pub fn rate(&self) -> Option<u32> {
        self.field.rate()
    }

    /// Whether this audio file has another rate, other channels or another length than it is decoded to.
    pub fn changes_clip(&self, stored: &[u8]) -> bool {
        let (Some(audio), Ok(header)) = (self.field.audio(), codec::audio_header(stored)) else {
            return false;
        };
        audio.rate != Some(header.rate)
            || audio.channels.is_some_and(|it| it != header.channels)
            || audio.seconds.is_some()
    }

    /// The stored bytes, or a list of them for steps, from the value that the dataset gave.
    pub fn stored<'a>(&self, value: Value<'a>, record: &Record) -> Result<Value<'a>> {
        match value {
            Value::List(mut items) if self.field.steps == 0 => match items.len() {
                0 | 1 => Ok(items.next().unwrap_or(Value::Missing)),
                count => Err(record
                    .error(&self.field.name, format!("it has {count} values, not one"))
                    .beyond_sample()),
            },
            value => Ok(value),
        }
    }

    /// One value, or one step, as a column of one row.
    pub fn decode(&self, stored: &[u8], record: &Record) -> Result<Column> {
        let sizes = |_: &_, _| Err(Error::schema("its shape depends on other fields"));
        let context = Context { limits: &self.limits, sizes: &sizes, seed: &|_| record.seed(), view: None };
        let decoded =
            codec::decode(&self.encoding, &self.field, Column::of_strings(false, [stored]), context);
        decoded.into_result().map_err(|error| record.locate(error.in_field(&self.field.name)))
    }

    /// As [`Field::encoding`] names it.
    pub fn encoding(&self) -> &str {
        self.encoding.name()
    }

    /// Whether decoding turns or mirrors this stored file by its orientation tag.
    pub fn turns(&self, stored: &[u8]) -> bool {
        self.field.image().is_some_and(|image| image.upright == Some(true))
            && ImageFormat::of(stored)
                .is_some_and(|it| Orientation::read(stored, it) != Orientation::default())
    }

    /// Whether the declaration asks for something else than what is stored.
    pub fn transforms(&self) -> bool {
        self.field.transforms_image()
    }
}
