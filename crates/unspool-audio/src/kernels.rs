//! The private decoders that `benches/kernels.rs` measures.

use fearless_simd::Level;

use crate::mp3::Mp3Decoder;
use crate::packets::Decoder;
use crate::planes::Planes;
use crate::symphonia::Symphonia;
use crate::{AudioFormat, Body, Clip, Result};

/// Gives `take` the mean of the channels of each packet: from our decoder with these vectors, or else from Symphonia's.
pub fn mp3(clip: &Clip<'_>, level: Option<Level>, take: &mut dyn FnMut(&[f32])) -> Result<()> {
    let Body::Packets(packets) = &clip.body else { return Ok(()) };
    let decoder: Box<dyn Decoder> = match level {
        Some(level) => Box::new(Mp3Decoder::new(level)),
        None => Box::new(Symphonia::new(AudioFormat::Mp3, &[], clip.header.channels)?),
    };
    packets.decode(decoder, clip.header, 0..clip.header.frames, &mut Planes(vec![Vec::new()]), |planes| {
        take(&planes.0[0]);
        planes.0[0].clear();
    })
}
