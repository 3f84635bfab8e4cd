//! Decoding a range of frames from the packets of any codec.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::Level;

use crate::planes::Planes;
use crate::{AudioFormat, Body, Clip, Header, Result, flac, mp3, opus, vorbis};

pub(crate) struct Packet<'a> {
    pub data: Cow<'a, [u8]>,
    /// The frames that it and all before it decode to.
    pub end: u64,
}

pub(crate) struct Packets<'a> {
    format: AudioFormat,
    /// What the decoder is made from.
    pub setup: Cow<'a, [u8]>,
    pub list: Vec<Packet<'a>>,
    /// The decoded frames that come before the clip's first.
    pub delay: u64,
}

pub(crate) trait Decoder {
    /// Adds the `kept` ones of the packet's frames to `out`, and says how many it has. If it has too few, none are added.
    fn decode(&mut self, packet: &[u8], kept: Range<usize>, out: &mut Planes) -> Result<usize>;
}

impl<'a> Packets<'a> {
    pub fn new(format: AudioFormat, setup: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { format, setup: setup.into(), list: Vec::new(), delay: 0 }
    }

    pub fn push(&mut self, data: impl Into<Cow<'a, [u8]>>, frames: u64) {
        self.list.push(Packet { data: data.into(), end: self.frames() + frames });
    }

    /// Of all packets.
    pub fn frames(&self) -> u64 {
        self.list.last().map_or(0, |it| it.end)
    }

    /// The clip whose frames start after `delay` decoded ones.
    pub fn into_clip(self, header: Header, delay: u64) -> Result<Clip<'a>> {
        let held = self.frames().saturating_sub(delay);
        if header.frames > held {
            return Err(self
                .format
                .cut(format!("it has {held} of the {} frames that it states", header.frames)));
        }
        Ok(Clip { header, body: Body::Packets(Self { delay, ..self }) })
    }
}

#[cfg(feature = "decoders")]
impl Packets<'_> {
    /// Adds the frames to `out`, which `sink` gets after each packet.
    pub fn decode(
        &self,
        level: Level,
        header: Header,
        frames: Range<u64>,
        out: &mut Planes,
        mut sink: impl FnMut(&mut Planes),
    ) -> Result<()> {
        let wanted = frames.start + self.delay..frames.end + self.delay;
        let first = self.list.partition_point(|it| it.end <= wanted.start);
        // A lossy packet leans on those before it.
        let preroll = match self.format {
            AudioFormat::Mp3 => mp3::preroll(&self.list[..first]),
            AudioFormat::Opus => opus::preroll(&self.list[..first], header.rate),
            AudioFormat::Vorbis => first.min(1),
            AudioFormat::Flac | AudioFormat::Wav => 0,
        };
        let mut decoder = self.decoder(level)?;
        for packet in &self.list[first - preroll..first] {
            decoder.decode(&packet.data, 0..0, out)?;
        }
        let mut start = self.list[..first].last().map_or(0, |it| it.end);
        for Packet { data, end } in &self.list[first..] {
            if start >= wanted.end {
                break;
            }
            let within = |frame: u64| (frame.clamp(start, *end) - start) as usize;
            if decoder.decode(data, within(wanted.start)..within(wanted.end), out)? as u64 != end - start {
                return Err(self.format.damaged("a packet has another length than it states"));
            }
            sink(out);
            start = *end;
        }
        Ok(())
    }

    fn decoder(&self, level: Level) -> Result<Box<dyn Decoder>> {
        Ok(match self.format {
            AudioFormat::Mp3 if mp3::are_usual(&self.list)? => Box::new(mp3::Mp3Decoder::new(level)),
            AudioFormat::Mp3 => Box::new(mp3::RareDecoder::new()),
            AudioFormat::Opus => Box::new(opus::OpusDecoder::new(&self.setup)?),
            AudioFormat::Vorbis => Box::new(vorbis::VorbisDecoder::new(&self.setup)?),
            AudioFormat::Flac | AudioFormat::Wav => Box::new(flac::FlacDecoder::new(level, &self.setup)),
        })
    }
}
