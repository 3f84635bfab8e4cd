//! The bytes of a file for one value, in the form that its extension names.

use std::borrow::Cow;

use unspool::internal::{AudioFormat, Deferred, ImageFormat, encode_npy, wav_file};
use unspool::{Dataset, Record, Value};

use crate::failure::Result;

pub struct FileType<'a> {
    pub dataset: &'a Dataset,
    pub field: &'a str,
    /// Where the field is audio.
    pub rate: Option<u32>,
    pub extension: &'a str,
    /// Where the values arrive as they are stored.
    pub deferred: Option<&'a Deferred>,
}

impl FileType<'_> {
    pub fn content<'v>(&self, value: Value<'v>, record: &Record) -> Result<Cow<'v, [u8]>> {
        let stored = match value {
            Value::Bytes(bytes) => bytes,
            Value::Str(text) => text.as_bytes(),
            _ => return self.encode(value, record).map(Cow::Owned),
        };
        if AudioFormat::of_extension(self.extension).is_some()
            && let Some(file) = self.audio(stored, record)?
        {
            return Ok(file);
        }
        let is_that_form = match (self.extension, ImageFormat::of_extension(self.extension)) {
            (_, Some(format)) => {
                ImageFormat::of(stored) == Some(format) && !self.deferred.is_some_and(Deferred::transforms)
            }
            ("npy", _) => stored.starts_with(b"\x93NUMPY"),
            ("json", _) if self.deferred.is_some_and(|it| it.encoding() == "json") => true,
            ("json", _) => serde_json::from_slice::<serde_json::Value>(stored)
                .is_ok_and(|it| it.is_object() || it.is_array()),
            ("txt", _) => self.deferred.is_none(),
            _ => true,
        };
        Ok(match self.deferred {
            // Decoded only so that half an image is noticed.
            Some(deferred) if is_that_form && ImageFormat::of(stored).is_some() => {
                deferred.decode(stored, record).map(|_| stored.into())?
            }
            _ if is_that_form => Cow::Borrowed(stored),
            Some(deferred) => self.encode(deferred.decode(stored, record)?.value(0), record)?.into(),
            None => self.encode(value, record)?.into(),
        })
    }

    /// `None` for bytes that are neither declared as audio nor of a format that is decoded.
    fn audio<'v>(&self, stored: &'v [u8], record: &Record) -> Result<Option<Cow<'v, [u8]>>> {
        let plain = self.deferred.is_none().then(|| self.dataset.audio_decoder(stored, self.field)).flatten();
        let Some(decoder) = self.deferred.or(plain.as_ref()).filter(|it| it.encoding() == "audio") else {
            return Ok(None);
        };
        let is_that_form = AudioFormat::of(stored)
            .is_some_and(|it| it.extensions().contains(&self.extension))
            && !decoder.changes_clip(stored);
        if is_that_form && plain.is_some() {
            return Ok(Some(stored.into()));
        }
        // A declared clip is decoded even if it is copied, so that half of one is noticed.
        let samples = decoder.decode(stored, record)?;
        let own = Self { rate: decoder.rate(), ..*self };
        Ok(Some(if is_that_form { stored.into() } else { own.encode(samples.value(0), record)?.into() }))
    }

    fn encode(&self, value: Value<'_>, record: &Record) -> Result<Vec<u8>> {
        Ok(match (value, self.extension, ImageFormat::of_extension(self.extension)) {
            (Value::Array(pixels), _, Some(format)) => {
                format.encode(&pixels).map_err(|error| record.error(self.field, error.to_string()))?
            }
            (Value::Array(samples), "wav" | "wave", _) if let Some(rate) = self.rate => {
                wav_file(&samples, rate).map_err(|error| record.error(self.field, error.to_string()))?
            }
            (Value::Array(array), "npy", _) => encode_npy(&array),
            (value, "json", _)
            | (value @ (Value::Array(_) | Value::List(_) | Value::Document(..)), "txt", _) => {
                let mut text = Vec::new();
                value.write_json(&mut text)?;
                text.push(b'\n');
                text
            }
            (Value::Document(_, bytes), _, None) => bytes.to_vec(),
            (Value::Array(array), "bin" | "raw", _) => array.bytes().to_vec(),
            (value, extension, _) => {
                let remedy = if matches!(value, Value::List(_)) {
                    "Put {index} into --to for a file for each item"
                } else if self.rate.is_some() {
                    "Save audio as .wav or .npy, or unchanged under its own ending"
                } else if matches!(value, Value::Array(_)) {
                    "Save numbers as .npy, .json, .txt or .bin"
                } else {
                    "Declare what its bytes hold, or save them under an extension such as .bin"
                };
                return Err(record
                    .error(self.field, format!("the value cannot be saved as .{extension}. {remedy}"))
                    .into());
            }
        })
    }
}
