//! What `benches/kernels.rs` needs to set our decoders against a library's.

use fearless_simd::Level;

use crate::planes::Planes;
use crate::{Body, Clip, Result};

/// What a decoder is made from, the packets, and the decoded frames before the clip's first.
pub fn packets<'a>(clip: &'a Clip<'_>) -> Option<(&'a [u8], Vec<&'a [u8]>, u64)> {
    let Body::Packets(packets) = &clip.body else { return None };
    Some((&packets.setup, packets.list.iter().map(|it| &it.data[..]).collect(), packets.delay))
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
