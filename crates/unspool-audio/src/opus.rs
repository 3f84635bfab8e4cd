//! Opus in Ogg (RFC 7845). Its times count at 48 kHz, whatever rate it is decoded at.

use std::ops::Range;

#[cfg(feature = "decoders")]
use ruopus::MultistreamDecoder;

use crate::AudioFormat::Opus;
use crate::ogg::{self, Timing};
use crate::packets::{Decoder, Packet, Packets};
use crate::planes::Planes;
use crate::{Clip, Header, Result, array};

const FULL_RATE: u32 = 48_000;
/// Of a packet, at that rate.
const MOST_FRAMES: u64 = 5760;
/// The decoder's state never quite forgets. The 80 ms that the standard asks for leave differences that can be measured.
const PREROLL_MILLISECONDS: u64 = 500;

/// The first packet.
struct Head<'a> {
    channels: u8,
    delay: u64,
    /// The first that the decoder offers which holds the original rate.
    rate: u32,
    /// In 1/256 dB.
    gain: i16,
    /// All streams, and those of them with two channels.
    streams: [u8; 2],
    /// The decoded channel for each of the output.
    mapping: &'a [u8],
}

impl<'a> Head<'a> {
    fn read(packet: &'a [u8]) -> Result<Self> {
        let malformed = || Opus.damaged("its header cannot be read");
        let [version, channels, d0, d1, r0, r1, r2, r3, g0, g1, family] =
            array(packet, 8).ok_or_else(malformed)?;
        let count = usize::from(channels);
        let layout = match family {
            _ if version > 15 => return Err(Opus.unsupported(format!("the version {version}"))),
            _ if channels == 0 => None,
            0 => Some([1, channels - 1]).zip([0, 1].get(..count)),
            1 | 2 | 255 => array(packet, 19).zip(packet.get(21..21 + count)),
            _ => return Err(Opus.unsupported(format!("the channel mapping {family}"))),
        };
        let fits = |&([streams, coupled], mapping): &([u8; 2], &[u8])| {
            let is_decoded =
                |&channel: &u8| streams.checked_add(coupled).is_some_and(|it| channel < it || channel == 255);
            streams > 0 && coupled <= streams && mapping.iter().all(is_decoded)
        };
        let (streams, mapping) = layout.filter(fits).ok_or_else(malformed)?;
        // An original rate of 0 is an unknown one.
        let original = u32::from_le_bytes([r0, r1, r2, r3]);
        let rate = [8000, 12_000, 16_000, 24_000].into_iter().find(|&rate| (1..=rate).contains(&original));
        let (delay, gain) = (u16::from_le_bytes([d0, d1]).into(), i16::from_le_bytes([g0, g1]));
        Ok(Self { channels, delay, rate: rate.unwrap_or(FULL_RATE), gain, streams, mapping })
    }
}

pub(crate) fn open(bytes: &[u8]) -> Result<Clip<'_>> {
    let mut all = ogg::packets(bytes, Opus)?.into_iter();
    let (first, _comments) =
        all.next().zip(all.next()).ok_or_else(|| Opus.cut("it ends within its headers"))?;
    let Head { channels, delay, rate, .. } = Head::read(&first.data)?;
    let (mut packets, mut timing) = (Packets::new(Opus, first.data), Timing::default());
    let factor = u64::from(FULL_RATE / rate);
    for packet in all {
        let frames = frames_of(&packet.data).ok_or_else(|| Opus.damaged("a packet has no valid length"))?;
        timing.note(&packet, packets.frames() * factor + frames);
        packets.push(packet.data, frames / factor);
    }
    let frames = timing.bounds().1.saturating_sub(delay) / factor;
    packets.into_clip(Header { rate, channels: channels.into(), frames }, delay / factor)
}

/// At the full rate (RFC 6716, section 3.1).
fn frames_of(packet: &[u8]) -> Option<u64> {
    let kind = usize::from(packet.first()? >> 3);
    let each = match kind {
        0..12 => [480, 960, 1920, 2880][kind % 4],
        12..16 => 480 << (kind % 2),
        _ => 120 << (kind % 4),
    };
    let count = match packet[0] & 3 {
        0 => 1,
        3 => packet.get(1)? & 63,
        _ => 2,
    };
    Some(each * u64::from(count)).filter(|frames| (1..=MOST_FRAMES).contains(frames))
}

/// How many of these must be decoded for the next to come out nearly as it does after all.
pub(crate) fn preroll(before: &[Packet<'_>], rate: u32) -> usize {
    let end = before.last().map_or(0, |it| it.end);
    let start = end.saturating_sub(u64::from(rate) * PREROLL_MILLISECONDS / 1000);
    before.len() - before.partition_point(|it| it.end <= start)
}

#[cfg(feature = "decoders")]
pub(crate) struct OpusDecoder {
    decoder: MultistreamDecoder,
    gain: f32,
}

#[cfg(feature = "decoders")]
impl OpusDecoder {
    pub fn new(head: &[u8]) -> Result<Self> {
        let Head { rate, gain, streams: [streams, coupled], mapping, .. } = Head::read(head)?;
        let decoder = MultistreamDecoder::with_rate(rate, streams.into(), coupled.into(), mapping);
        Ok(Self { decoder, gain: 10f32.powf(f32::from(gain) / (20.0 * 256.0)) })
    }
}

#[cfg(feature = "decoders")]
impl Decoder for OpusDecoder {
    fn decode(&mut self, packet: &[u8], kept: Range<usize>, out: &mut Planes) -> Result<usize> {
        let samples = self.decoder.decode_packet(packet).map_err(|error| Opus.damaged(error))?;
        let (channels, gain) = (self.decoder.channels(), self.gain);
        if let Some(kept) = samples.get(kept.start * channels..kept.end * channels) {
            out.push_interleaved(kept, channels, |it| it * gain);
        }
        Ok(samples.len() / channels)
    }
}
