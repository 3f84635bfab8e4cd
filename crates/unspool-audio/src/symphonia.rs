//! Symphonia's decoders: for FLAC, and for the MP3 files that ours does not take.

use std::ops::Range;

use symphonia_bundle_flac::FlacDecoder;
use symphonia_bundle_mp3::MpaDecoder;
use symphonia_core::audio::GenericAudioBufferRef;
use symphonia_core::codecs::audio::well_known::{CODEC_ID_FLAC, CODEC_ID_MP3};
use symphonia_core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia_core::errors::Error;
use symphonia_core::packet::PacketRef;
use symphonia_core::units::{Duration, Timestamp};

use crate::packets::Decoder;
use crate::planes::Planes;
use crate::{AudioFormat, Fault, Result};

pub(crate) struct Symphonia {
    decoder: Box<dyn AudioDecoder>,
    format: AudioFormat,
    channels: usize,
}

impl Symphonia {
    pub fn new(format: AudioFormat, setup: &[u8], channels: usize) -> Result<Self> {
        let (options, mut parameters) = (&AudioDecoderOptions::default(), AudioCodecParameters::new());
        let refused = |error| fault(format, error);
        let decoder: Box<dyn AudioDecoder> = if format == AudioFormat::Mp3 {
            Box::new(MpaDecoder::try_new(parameters.for_codec(CODEC_ID_MP3), options).map_err(refused)?)
        } else {
            parameters.for_codec(CODEC_ID_FLAC).with_extra_data(setup.into());
            Box::new(FlacDecoder::try_new(&parameters, options).map_err(refused)?)
        };
        Ok(Self { decoder, format, channels })
    }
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

fn fault(format: AudioFormat, error: Error) -> Fault {
    match error {
        Error::Unsupported(what) => format.unsupported(format!("a rare feature ({what})")),
        Error::DecodeError(cause) => format.damaged(cause.split_once(": ").map_or(cause, |it| it.1)),
        _ => format.damaged("a packet ends too early"),
    }
}
