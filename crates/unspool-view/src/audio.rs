//! Sound that a browser can play: stored files, and arrays of samples.

use serde_json::{Value as Json, json};
use unspool::{Array, DType, Value};
use unspool_audio::{AudioError, AudioFormat, Clip, encode_wav};

use crate::cell::Cell;
use crate::http::{Answer, Problem, Reply};
use crate::numbers::{element, is_float, range_of};
use crate::source::LoadedRecord;
use crate::text::json_of;
use crate::{lines, names};

const ASSUMED_RATE: u32 = 16_000;
const MOST_CHANNELS: usize = 8;
/// A file with more samples than this for each point of its plot is not decoded just to be drawn.
const SAMPLES_FOR_POINT: u64 = 1 << 14;

/// The media type and the extension of a file. Those that only a browser decodes are told with the name's help.
pub fn format(bytes: &[u8], name: &str) -> Option<(&'static str, &'static str)> {
    let known = AudioFormat::of(bytes).map(|format| match format {
        AudioFormat::Wav => ("audio/wav", "wav"),
        AudioFormat::Flac => ("audio/flac", "flac"),
        AudioFormat::Mp3 => ("audio/mpeg", "mp3"),
        AudioFormat::Vorbis | AudioFormat::Opus => ("audio/ogg", "ogg"),
    });
    known.or_else(|| match bytes {
        _ if !names::audio(name) => None,
        [0xff, 0xf0 | 0xf1 | 0xf8 | 0xf9, ..] => Some(("audio/aac", "aac")),
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => Some(("audio/mp4", "m4a")),
        _ => None,
    })
}

/// An array of frames, with its channels last or first.
pub struct Samples<'a> {
    array: &'a Array<'a>,
    pub frames: usize,
    channels: usize,
    channels_first: bool,
}

impl<'a> Samples<'a> {
    pub fn new(array: &'a Array<'a>) -> Option<Self> {
        let (frames, channels, channels_first) = match *array.shape() {
            [frames] => (frames, 1, false),
            [frames, channels @ 1..=MOST_CHANNELS] => (frames, channels, false),
            [channels @ 1..=MOST_CHANNELS, frames] => (frames, channels, true),
            _ => return None,
        };
        Some(Self { array, frames, channels, channels_first })
    }

    fn sample(&self, frame: usize, channel: usize) -> f64 {
        let at =
            if self.channels_first { channel * self.frames + frame } else { frame * self.channels + channel };
        element(self.array, at)
    }

    fn plot(&self, points: usize) -> Json {
        lines::thinned(self.frames, self.channels, points, |frame, channel| self.sample(frame, channel))
    }

    /// Integers are taken to have the fewest of 16, 24 or 32 bits that hold them.
    fn wav(&self, rate: u32) -> Result<Vec<u8>, AudioError> {
        let (low, high) = range_of(self.array);
        let peak = high.max(-low);
        let (zero, full) = match self.array.dtype() {
            DType::UInt8 => (128.0, 128.0),
            dtype if is_float(dtype) => (0.0, peak.max(1.0)),
            _ => (
                0.0,
                [15, 23, 31]
                    .map(|bits| 2f64.powi(bits))
                    .into_iter()
                    .find(|&full| peak <= full)
                    .unwrap_or(peak),
            ),
        };
        let sample = |at: usize| ((self.sample(at / self.channels, at % self.channels) - zero) / full) as f32;
        encode_wav(&(0..self.frames * self.channels).map(sample).collect::<Vec<_>>(), self.channels, rate)
    }
}

fn rate_in(document: &Json) -> Option<f64> {
    let members = || document.as_object().into_iter().flatten().filter(|member| !names::former(member.0));
    let number = |value: &Json| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    let own = members().filter(|member| names::rate(member.0)).find_map(|member| number(member.1));
    own.or_else(|| members().find_map(|member| rate_in(member.1)))
}

/// That of a declaration, of a field or of a document's member. Of several, the one that is named most like the clip.
fn rate(record: &LoadedRecord, clip: &Cell<'_>) -> Option<u32> {
    let stated = |cell: Cell<'_>| {
        let name = cell.field.name();
        let rate = match names::rate(name) {
            true => cell.texts().first()?.trim().parse().ok()?,
            false => rate_in(&serde_json::from_str(&json_of(&cell.value)?).ok()?)?,
        };
        let shared = name.bytes().zip(clip.field.name().bytes()).take_while(|(a, b)| a == b).count();
        let is_of_clip = !names::former(name) || names::former(clip.field.name());
        (is_of_clip && (1e3..=1e6).contains(&rate)).then_some(((shared, names::rate(name)), rate as u32))
    };
    clip.field.rate().or_else(|| Some(record.cells().filter_map(stated).max_by_key(|it| it.0)?.1))
}

fn problem(cell: &Cell<'_>, error: AudioError) -> Problem {
    let cause = match error {
        AudioError::Damaged(cause) | AudioError::Unsupported(cause) => cause,
        AudioError::OutOfMemory => "there is not enough memory for the audio".to_owned(),
    };
    cell.record.error(cell.field.name(), cause).into()
}

fn no_sound() -> Problem {
    Problem::absent("this value is no sound")
}

/// Its length, and its waveform in about so many points. A file that is cut or damaged is an error.
pub fn facts(record: &LoadedRecord, cell: &Cell<'_>, points: usize) -> Answer<Json> {
    let facts = |frames: u64, channels: usize, rate: u32, plot: Json| json!({"kind": "audio", "seconds": frames as f64 / f64::from(rate), "channels": channels, "rate": rate, "plot": plot});
    let bytes = match &cell.value {
        Value::Bytes(bytes) => bytes,
        Value::Array(array) if let Some(samples) = Samples::new(array) => {
            let rate = rate(record, cell);
            let mut facts = facts(
                samples.frames as u64,
                samples.channels,
                rate.unwrap_or(ASSUMED_RATE),
                samples.plot(points),
            );
            facts["is_rate_assumed"] = rate.is_none().into();
            return Ok(facts);
        }
        _ => return Err(no_sound()),
    };
    let header = match Clip::open(bytes) {
        Ok(clip) => clip.header(),
        Err(AudioError::Unsupported(_)) if format(bytes, cell.field.name()).is_some() => {
            return Ok(json!({"kind": "audio"}));
        }
        Err(error) => return Err(problem(cell, error)),
    };
    let is_short = header.frames.saturating_mul(header.channels as u64) <= SAMPLES_FOR_POINT * points as u64;
    let decoder = cell.dataset.audio_decoder(bytes, cell.field.name()).filter(|_| is_short);
    let decoded = decoder.map(|decoder| decoder.decode(bytes, cell.record)).transpose()?;
    let plot = match decoded.as_ref().map(|column| column.value(0)) {
        Some(Value::Array(array)) => Samples::new(&array).map(|samples| samples.plot(points)),
        _ => None,
    };
    Ok(facts(header.frames, header.channels, header.rate, plot.into()))
}

pub fn file(record: &LoadedRecord, cell: &Cell<'_>) -> Answer {
    match &cell.value {
        Value::Bytes(bytes) if let Some((kind, _)) = format(bytes, cell.field.name()) => {
            Ok(Reply::new(kind, bytes.to_vec()))
        }
        Value::Array(array) if let Some(samples) = Samples::new(array) => {
            let file = samples.wav(rate(record, cell).unwrap_or(ASSUMED_RATE));
            Ok(Reply::new("audio/wav", file.map_err(|error| problem(cell, error))?))
        }
        _ => Err(no_sound()),
    }
}
