//! Decoding a range of frames from the packets of any codec.

use std::borrow::Cow;
use std::ops::Range;

use symphonia_bundle_flac::FlacDecoder;
use symphonia_bundle_mp3::MpaDecoder;
use symphonia_core::audio::GenericAudioBufferRef;
use symphonia_core::codecs::audio::well_known::{CODEC_ID_FLAC, CODEC_ID_MP3};
use symphonia_core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia_core::errors::Error;
use symphonia_core::packet::PacketRef;
use symphonia_core::units::{Duration, Timestamp};

use crate::planes::Planes;
use crate::{AudioFormat, Body, Clip, Fault, Header, Result, mp3, opus, vorbis};

pub(crate) struct Packet<'a> {
    pub data: Cow<'a, [u8]>,
    /// The frames that it and all before it decode to.
    pub end: u64,
}

pub(crate) struct Packets<'a> {
    format: AudioFormat,
    /// What the decoder is made from.
    setup: Cow<'a, [u8]>,
    list: Vec<Packet<'a>>,
    /// The decoded frames that come before the clip's first.
    delay: u64,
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

    pub fn decode(&self, header: Header, frames: Range<u64>, out: &mut Planes) -> Result<()> {
        let wanted = frames.start + self.delay..frames.end + self.delay;
        let first = self.list.partition_point(|it| it.end <= wanted.start);
        // A lossy packet leans on those before it.
        let primers = match self.format {
            AudioFormat::Mp3 => mp3::primers(&self.list[..first]),
            AudioFormat::Opus => opus::primers(&self.list[..first], header.rate),
            AudioFormat::Vorbis => first.min(1),
            AudioFormat::Flac | AudioFormat::Wav => 0,
        };
        let mut decoder = self.decoder(header)?;
        for primer in &self.list[first - primers..first] {
            decoder.decode(&primer.data, 0..0, out)?;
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
            start = *end;
        }
        Ok(())
    }

    fn decoder(&self, header: Header) -> Result<Box<dyn Decoder>> {
        let (format, options, mut parameters) =
            (self.format, &AudioDecoderOptions::default(), AudioCodecParameters::new());
        let refused = |error| fault(format, error);
        let decoder: Box<dyn AudioDecoder> = match format {
            AudioFormat::Opus => return Ok(Box::new(opus::OpusDecoder::new(&self.setup)?)),
            AudioFormat::Vorbis => return Ok(Box::new(vorbis::VorbisDecoder::new(&self.setup)?)),
            AudioFormat::Mp3 => {
                Box::new(MpaDecoder::try_new(parameters.for_codec(CODEC_ID_MP3), options).map_err(refused)?)
            }
            AudioFormat::Flac | AudioFormat::Wav => {
                parameters.for_codec(CODEC_ID_FLAC).with_extra_data(self.setup[..].into());
                Box::new(FlacDecoder::try_new(&parameters, options).map_err(refused)?)
            }
        };
        Ok(Box::new(Symphonia { decoder, format, channels: header.channels }))
    }
}

fn fault(format: AudioFormat, error: Error) -> Fault {
    match error {
        Error::Unsupported(what) => format.unsupported(format!("a rare feature ({what})")),
        Error::DecodeError(cause) => format.damaged(cause.split_once(": ").map_or(cause, |it| it.1)),
        _ => format.damaged("a packet ends too early"),
    }
}

struct Symphonia {
    decoder: Box<dyn AudioDecoder>,
    format: AudioFormat,
    channels: usize,
}

impl Decoder for Symphonia {
    fn decode(&mut self, packet: &[u8], kept: Range<usize>, out: &mut Planes) -> Result<usize> {
        let (format, channels) = (self.format, self.channels);
        let packet = PacketRef::new(0, Timestamp::ZERO, Duration::ZERO, packet);
        let decoded = self.decoder.decode_ref(&packet).map_err(|error| fault(format, error))?;
        if decoded.num_planes() != channels {
            return Err(format.damaged("a packet has other channels than it states"));
        }
        let frames = decoded.frames();
        match decoded {
            _ if frames < kept.end => {}
            GenericAudioBufferRef::F32(buffer) => {
                out.push(channels, |nth| buffer[nth][kept.clone()].iter().copied())
            }
            GenericAudioBufferRef::S32(buffer) => out.push(channels, |nth| {
                buffer[nth][kept.clone()].iter().map(|&it| it as f32 / 2_147_483_648.0)
            }),
            _ => unreachable!("these decoders give no other type"),
        }
        Ok(frames)
    }
}
