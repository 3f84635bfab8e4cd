//! WAV and RF64: chunks, of which `fmt ` describes the interleaved samples in `data`.

use std::ops::{Range, RangeInclusive};

use audio_codec_algorithms::{decode_alaw, decode_ulaw};

use crate::AudioFormat::Wav;
use crate::format::after_tags;
use crate::planes::Planes;
use crate::{Body, Clip, Header, Result, array};

const INTEGER: u16 = 1;
const FLOAT: u16 = 3;
const A_LAW: u16 = 6;
const MU_LAW: u16 = 7;
const EXTENSIBLE: u16 = 0xfffe;
const MOST_CHANNELS: usize = 256;

/// What writers to a pipe leave for the size, besides 0 and all ones: GStreamer, SoX and arecord, in this order.
const UNKNOWN_SIZES: RangeInclusive<u32> = 0x7fff_0000..=0x8000_0000;

pub(crate) struct Pcm<'a> {
    kind: u16,
    /// The bytes of a sample.
    width: usize,
    data: &'a [u8],
}

pub(crate) fn open(bytes: &[u8]) -> Result<Clip<'_>> {
    let (header, pcm) = read(bytes, 0)?;
    // What lies outside the outermost chunk was added later, and is not the writer's.
    let outside = chunk(bytes, 0).map_or(0, |(_, size)| (bytes.len() - 8).saturating_sub(size as usize));
    let size = header.frames as usize * header.channels * pcm.width;
    if let Some(after) =
        pcm.data.get(size..pcm.data.len().saturating_sub(outside)).filter(|it| are_samples(it))
    {
        return Err(Wav.damaged(format!("it has {} bytes of samples but states {size}", size + after.len())));
    }
    Ok(Clip { header, body: Body::Pcm(pcm) })
}

/// If `unread` bytes of the file follow these, only the header is of use.
pub(crate) fn read(bytes: &[u8], unread: usize) -> Result<(Header, Pcm<'_>)> {
    let (mut at, mut format, mut long_size) = (12usize, None, None);
    let size = loop {
        let (name, size) = chunk(bytes, at).ok_or_else(|| Wav.cut("it ends before its samples"))?;
        at += 8;
        match &name {
            b"data" => break size,
            b"fmt " => format = bytes[at..].get(..size as usize),
            b"ds64" => long_size = array(bytes, at + 8).map(u64::from_le_bytes).filter(|&it| it > 0),
            _ => {}
        }
        at = at.saturating_add(padded(size));
    };
    let (kind, channels, rate, bits) =
        format.and_then(description).ok_or_else(|| Wav.damaged("it has no format before its samples"))?;
    let width = usize::from(bits.div_ceil(8));
    if !matches!((kind, width), (INTEGER, 1..=4) | (FLOAT, 4 | 8) | (A_LAW | MU_LAW, 1)) {
        return Err(Wav.unsupported(format!("the encoding {kind:#x} with {bits} bits")));
    }
    if channels == 0 || rate == 0 {
        return Err(Wav.damaged("it has no channels or no rate"));
    }
    if channels > MOST_CHANNELS {
        return Err(Wav.unsupported(format!("more than {MOST_CHANNELS} channels")));
    }
    let (rest, block) = (&bytes[at..], channels * width);
    if format.and_then(|it| array(it, 12)).is_some_and(|it| usize::from(u16::from_le_bytes(it)) > block) {
        return Err(Wav.unsupported("samples that are stored wider than their bits"));
    }
    let held = rest.len() + unread;
    let stated = match size {
        u32::MAX => long_size,
        0 if unread > 0 => return Err(Wav.cut("its size is not known")),
        0 if !are_chunks(rest) => None,
        _ if UNKNOWN_SIZES.contains(&size) && size as usize != held => None,
        _ => Some(size.into()),
    };
    let size = match stated {
        Some(size) if size <= held as u64 => size as usize,
        Some(size) => return Err(Wav.cut(format!("it has {held} of {size} bytes of samples"))),
        // One byte may pad the chunk.
        None if held % block > block % 2 => return Err(Wav.cut("it ends within a frame")),
        None => held,
    };
    Ok((Header { rate, channels, frames: (size / block) as u64 }, Pcm { kind, width, data: rest }))
}

fn chunk(bytes: &[u8], at: usize) -> Option<([u8; 4], u32)> {
    Some((array(bytes, at)?, u32::from_le_bytes(array(bytes, at + 4)?)))
}

fn padded(size: u32) -> usize {
    (size as usize).saturating_add(size as usize % 2)
}

/// Whether what follows the stated samples can only be more of them. Some writers are off by about a header's size,
/// or pad wrongly.
fn are_samples(bytes: &[u8]) -> bool {
    const SLACK: usize = 128;
    let bytes = after_tags(bytes);
    let is_chunk =
        |at| chunk(bytes, at).is_some_and(|(name, size)| is_name(name) && size as usize <= bytes.len());
    bytes.len() > SLACK && bytes.iter().any(|&it| it != 0) && !(0..SLACK).any(is_chunk)
}

fn is_name(name: [u8; 4]) -> bool {
    name.iter().all(|it| (b' '..=b'z').contains(it))
}

/// Whether only chunks follow, so that a size of 0 is true.
fn are_chunks(bytes: &[u8]) -> bool {
    let mut at = 0usize;
    while let Some((_, size)) = chunk(bytes, at).filter(|it| is_name(it.0)) {
        at = (at + 8).saturating_add(padded(size));
    }
    at == bytes.len() || (at > 0 && at - 1 == bytes.len())
}

/// The encoding, the channels, the rate and the bits of a sample.
fn description(format: &[u8]) -> Option<(u16, usize, u32, u16)> {
    let word = |at| array(format, at).map(u16::from_le_bytes);
    let kind = if word(0)? == EXTENSIBLE { word(24)? } else { word(0)? };
    Some((kind, word(2)?.into(), u32::from_le_bytes(array(format, 4)?), word(14)?))
}

impl Pcm<'_> {
    /// Adds the frames to `out`, which `sink` gets after every few.
    pub fn decode(
        &self,
        channels: usize,
        frames: Range<u64>,
        out: &mut Planes,
        mut sink: impl FnMut(&mut Planes),
    ) {
        let block = channels * self.width;
        for part in self.data[frames.start as usize * block..frames.end as usize * block].chunks(2048 * block)
        {
            self.push(part, channels, out);
            sink(out);
        }
    }

    fn push(&self, data: &[u8], channels: usize, out: &mut Planes) {
        let full = |sample: i32| sample as f32 / 2_147_483_648.0;
        let short = |sample: i16| f32::from(sample) / 32768.0;
        match (self.kind, self.width) {
            (FLOAT, 4) => convert(data, channels, out, f32::from_le_bytes),
            (FLOAT, _) => convert(data, channels, out, |it| f64::from_le_bytes(it) as f32),
            (A_LAW, _) => convert(data, channels, out, |[it]| short(decode_alaw(it))),
            (MU_LAW, _) => convert(data, channels, out, |[it]| short(decode_ulaw(it))),
            (_, 1) => convert(data, channels, out, |[it]| full((i32::from(it) - 128) << 24)),
            (_, 2) => convert(data, channels, out, |it| short(i16::from_le_bytes(it))),
            (_, 3) => convert(data, channels, out, |[a, b, c]| full(i32::from_le_bytes([0, a, b, c]))),
            _ => convert(data, channels, out, |it| full(i32::from_le_bytes(it))),
        }
    }
}

fn convert<const N: usize>(data: &[u8], channels: usize, out: &mut Planes, sample: impl Fn([u8; N]) -> f32) {
    out.push_interleaved(data.as_chunks().0, channels, sample);
}

/// A file of these interleaved samples: with 16 bits if that holds them exactly, and otherwise with floats.
pub fn encode(samples: &[f32], channels: usize, rate: u32) -> Result<Vec<u8>> {
    let short = |sample: f32| (sample * 32768.0) as i16;
    let is_short = samples.iter().all(|&it| f32::from(short(it)) / 32768.0 == it);
    let (kind, width) = if is_short { (INTEGER, 2) } else { (FLOAT, 4) };
    if !(1..=MOST_CHANNELS).contains(&channels) {
        let cause =
            format!("audio is frames x channels, with 1 to {MOST_CHANNELS} channels and not {channels}");
        return Err(crate::AudioError::Unsupported(cause));
    }
    let too_long = || crate::AudioError::Unsupported("a WAV file holds at most 4 GiB".into());
    let size =
        u32::try_from(samples.len() * width).ok().filter(|it| *it < u32::MAX - 36).ok_or_else(too_long)?;
    let block = (channels * width) as u32;
    let mut file = Vec::new();
    file.try_reserve_exact(44 + size as usize).map_err(|_| crate::AudioError::OutOfMemory)?;
    let format = [16, u32::from(kind) | (channels as u32) << 16, rate, rate.saturating_mul(block)];
    file.extend([*b"RIFF", (36 + size).to_le_bytes(), *b"WAVE", *b"fmt "].as_flattened());
    file.extend(format.map(u32::to_le_bytes).as_flattened());
    file.extend(
        [(block | (8 * width as u32) << 16).to_le_bytes(), *b"data", size.to_le_bytes()].as_flattened(),
    );
    if is_short {
        file.extend(samples.iter().flat_map(|&it| short(it).to_le_bytes()));
    } else {
        file.extend(samples.iter().flat_map(|it| it.to_le_bytes()));
    }
    Ok(file)
}
