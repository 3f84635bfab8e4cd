//! Audio files: their headers, their durations, and writing WAV.

#[cfg(feature = "audio")]
mod samples;

use std::borrow::Cow;

#[cfg(feature = "audio")]
pub(super) use samples::decode;
use unspool_audio::{AudioError, Header, encode_wav};

use super::NO_DECODER;
use super::arrays::Arrays;
use crate::column::Array;
use crate::error::{Error, Result};
use crate::schema::{Audio, DType, Encoding, Field};

/// Starts a [`summary`], and no audio file.
const SUMMARY: &[u8] = b"\0seconds";

fn error(cause: AudioError) -> Error {
    match cause {
        AudioError::Damaged(cause) => Error::corrupt(cause),
        AudioError::Unsupported(cause) => Error::format(cause).remedy(NO_DECODER),
        AudioError::OutOfMemory => Error::out_of_memory("the audio"),
    }
}

pub(crate) fn header(bytes: &[u8]) -> Result<Header> {
    Header::read(bytes).map_err(error)
}

/// What stands for a file whose duration alone is wanted, if its `start` tells that. `unread` bytes follow it.
pub(crate) fn summary(start: &[u8], unread: usize) -> Option<Vec<u8>> {
    Header::of_start(start, unread).map(|it| [SUMMARY, &it.seconds().to_le_bytes()].concat())
}

pub(super) fn duration(bytes: &[u8], arrays: &mut Arrays<'_>) -> Result<()> {
    let seconds = match bytes.strip_prefix(SUMMARY).and_then(<[u8]>::as_array) {
        Some(&seconds) => f64::from_le_bytes(seconds),
        None => header(bytes)?.seconds(),
    };
    arrays.push(DType::Float64, &[], |out| {
        out.copy_from_slice(&seconds.to_ne_bytes());
        Ok(())
    })
}

/// A WAV file of frames, or frames x channels: floats from -1 to 1, or int16.
pub fn wav_file(array: &Array<'_>, rate: u32) -> Result<Vec<u8>> {
    let (dtype, shape) = (array.dtype(), array.shape());
    if !(1..=2).contains(&shape.len()) || !(dtype.is_float() || dtype == DType::Int16) {
        return Err(Error::schema(
            "audio is floats or int16, with the shape (frames,) or (frames, channels)",
        ));
    }
    let (full, count) = (if dtype.is_float() { 1.0 } else { 32768.0 }, shape.iter().product());
    let sample = |at| Some((dtype.number(array.bytes(), at)?.to_f64() / full) as f32);
    let samples =
        array.elements::<f32>().map_or_else(|| (0..count).filter_map(sample).collect(), Cow::Borrowed);
    encode_wav(&samples, shape.get(1).copied().unwrap_or(1), rate).map_err(|cause| match cause {
        AudioError::Unsupported(cause) => Error::schema(cause),
        other => error(other),
    })
}

/// What reads this one file, at its own rate unless `options` have one.
pub(crate) fn field_of(bytes: &[u8], options: Audio) -> Field {
    let audio = Audio { rate: options.rate.or_else(|| Some(header(bytes).ok()?.rate)), ..options };
    Field {
        encoding: Some(Encoding::Audio(audio)),
        dims: audio.dims(),
        ..Field::plain("", DType::Float32, &[])
    }
}
