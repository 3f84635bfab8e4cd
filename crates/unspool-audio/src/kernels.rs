//! What `benches/kernels.rs` needs to set our decoders against a library's.

use fearless_simd::Level;

use crate::planes::Planes;
use crate::{Body, Clip, Result};

/// A clip as a decoder gets it.
pub struct Stream<'a> {
    pub setup: &'a [u8],
    pub packets: Vec<&'a [u8]>,
    /// The decoded frames before the clip's first.
    pub delay: u64,
}

/// `None` for WAV.
pub fn stream<'a>(clip: &'a Clip<'_>) -> Option<Stream<'a>> {
    let Body::Packets(all) = &clip.body else { return None };
    Some(Stream {
        setup: &all.setup,
        packets: all.list.iter().map(|it| &it.data[..]).collect(),
        delay: all.delay,
    })
}

/// Decodes all channels with these vectors, and gives `take` the first channel of each packet.
pub fn decode(clip: &Clip<'_>, level: Level, take: &mut dyn FnMut(&[f32])) -> Result<()> {
    let Body::Packets(packets) = &clip.body else { return Ok(()) };
    let mut planes = Planes(vec![Vec::new(); clip.header.channels]);
    packets.decode(level, clip.header, 0..clip.header.frames, &mut planes, |planes| {
        take(&planes.0[0]);
        planes.pad_to(0);
    })
}
