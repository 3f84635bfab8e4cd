//! Audio files to samples. Each is admitted by its header, placed and decoded.

use unspool_audio::{Clip, Header, Reader, Request, resampled_len};

use super::error;
use crate::allowance;
use crate::codec::Context;
use crate::codec::arrays::decode_each;
use crate::column::Column;
use crate::error::{Error, Partial, Result};
use crate::hash;
use crate::panics::contained;
use crate::schema::{Audio, DType, Dim, Field, Fit};

/// What headers alone may reserve for a batch. Beyond it, memory grows as clips decode.
const MOST_RESERVED: usize = 256 << 20;
const SAMPLE_SIZE: usize = size_of::<f32>();
/// Sets the draw of a crop apart from those of the record's images.
const DRAW: u64 = 0x0061_7564_696f;

pub(in crate::codec) fn decode(
    stored: &Column,
    field: &Field,
    options: &Audio,
    context: Context<'_>,
) -> Partial<Column> {
    // That of a missing value is an error, which nobody meets.
    let admitted: Vec<_> = stored
        .each_string()
        .enumerate()
        .map(|(row, bytes)| admit(bytes, row, field, options, context))
        .collect();
    let sound = || admitted.iter().flatten().map(|it| &it.1);
    let kept = sound().map(|it| it.size).fold(0, usize::saturating_add);
    let room = allowance::expect(kept.saturating_add(sound().map(|it| it.working_size).max().unwrap_or(0)));
    let (capacity, mut reader) = (if room.is_ok() { kept.min(MOST_RESERVED) } else { 0 }, Reader::default());
    decode_each(stored, field, context, capacity, |_, arrays| {
        room.clone()?;
        let (clip, Placement { request, frames, .. }) =
            admitted[arrays.row()].as_ref().map_err(Error::clone)?;
        let shape = [*frames, request.channels];
        arrays.push(DType::Float32, &shape[..if options.channels == Some(1) { 1 } else { 2 }], |out| {
            let used = (request.frames.end - request.frames.start) as usize * request.channels;
            let (samples, padding) = bytemuck::cast_slice_mut(out).split_at_mut(used);
            padding.fill(0.0);
            let outcome = contained(|| reader.read(clip, request, samples).map_err(error));
            outcome.unwrap_or_else(|| Err(Error::corrupt("the audio is damaged, and cannot be decoded")))
        })
    })
}

/// What becomes of a clip.
struct Placement {
    request: Request,
    /// With the padding.
    frames: usize,
    /// The bytes of its value, and those that decoding takes besides.
    size: usize,
    working_size: usize,
}

fn admit<'a>(
    bytes: &'a [u8],
    row: usize,
    field: &Field,
    options: &Audio,
    context: Context<'_>,
) -> Result<(Clip<'a>, Placement)> {
    let place = |header| place(header, row, field, options, context);
    // A claim past the limit is refused before the file is gone through.
    Header::claimed(bytes).map(place).transpose()?;
    let clip = Clip::open(bytes).map_err(error)?;
    place(clip.header()).map(|placement| (clip, placement))
}

fn place(
    header: Header,
    row: usize,
    field: &Field,
    options: &Audio,
    context: Context<'_>,
) -> Result<Placement> {
    let (rate, channels) = (rate(header, options)?, channels(header, field, options)?);
    let whole = resampled_len(header.frames, header.rate, rate);
    let frames = options.frames().map_or(whole, |it| it as u64);
    let start = match (whole.checked_sub(frames), options.fit) {
        (Some(1..), Fit::Pad) => {
            let (found, most) = (header.seconds(), options.seconds.unwrap_or_default());
            return Err(Error::schema(format!(
                "the clip lasts {found:.4} seconds, which is more than {most}"
            ))
            .remedy(
                "Raise seconds, cut it with fit=\"crop\" or \"random_crop\", or filter by duration(...)",
            ));
        }
        // As a fraction, so that two fields of a record that differ only in their rates show the same time.
        (Some(spare), Fit::RandomCrop) => {
            ((u128::from(hash::seed(&[(context.seed)(row), DRAW])) * (u128::from(spare) + 1)) >> 64) as u64
        }
        _ => 0,
    };
    let request = Request { rate, channels, frames: start..start + frames.min(whole) };
    let size = frames.saturating_mul(channels.saturating_mul(SAMPLE_SIZE) as u64);
    context.limits.check_value(size)?;
    let [decoded, other] = request.working_sizes(header).map_err(error)?;
    context.limits.check_value(decoded)?;
    let working_size = decoded.saturating_add(other) as usize;
    Ok(Placement { request, frames: frames as usize, size: size as usize, working_size })
}

/// A clip of another rate is no damage, so it is never skipped.
fn rate(header: Header, options: &Audio) -> Result<u32> {
    let cause = match options.rate {
        Some(rate) if options.resamples || rate == header.rate => return Ok(rate),
        Some(rate) => format!("the clip has the rate {} where others have {rate}", header.rate),
        None => "its rate is not known, since no sampled record has a clip".to_owned(),
    };
    Err(Error::schema(cause).remedy("Give audio(rate=...), to which all clips are resampled").beyond_sample())
}

fn channels(header: Header, field: &Field, options: &Audio) -> Result<usize> {
    let differs = |wanted| Error::schema(format!("the clip has {} channels, not {wanted}", header.channels));
    match (options.channels, field.dims.get(1).and_then(Dim::fixed)) {
        (Some(wanted), _) if wanted == 1 || [1, wanted].contains(&header.channels) => Ok(wanted),
        (Some(wanted), _) => {
            Err(differs(wanted).remedy("Take their mean with channels=1, or all with channels=None"))
        }
        (None, Some(wanted)) if wanted != header.channels => Err(differs(wanted).beyond_sample()),
        (None, _) => Ok(header.channels),
    }
}
