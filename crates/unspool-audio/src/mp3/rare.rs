//! Symphonia's decoder, for the files that ours does not take.

use std::ops::Range;

use symphonia_bundle_mp3::MpaDecoder;
use symphonia_core::audio::GenericAudioBufferRef;
use symphonia_core::codecs::audio::well_known::CODEC_ID_MP3;
use symphonia_core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia_core::packet::PacketRef;
use symphonia_core::units::{Duration, Timestamp};

use crate::AudioFormat::Mp3;
use crate::Result;
use crate::packets::Decoder;
use crate::planes::Planes;

pub(crate) struct RareDecoder(MpaDecoder);

impl RareDecoder {
    pub fn new() -> Self {
        let mut parameters = AudioCodecParameters::new();
        let decoder =
            MpaDecoder::try_new(parameters.for_codec(CODEC_ID_MP3), &AudioDecoderOptions::default());
        Self(decoder.expect("it is built with MP3"))
    }
}

impl Decoder for RareDecoder {
    fn decode(&mut self, packet: &[u8], kept: Range<usize>, out: &mut Planes) -> Result<usize> {
        let decoded = self.0.decode_ref(&PacketRef::new(0, Timestamp::ZERO, Duration::ZERO, packet));
        let Ok(decoded @ GenericAudioBufferRef::F32(buffer)) = &decoded else {
            return Err(Mp3.damaged("a packet cannot be decoded"));
        };
        if decoded.frames() >= kept.end {
            out.push(decoded.num_planes(), |nth| buffer[nth][kept.clone()].iter().copied());
        }
        Ok(decoded.frames())
    }
}
