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

/// The vectors that this processor has.
pub fn levels() -> Vec<(&'static str, Level)> {
    let all = [("128 bits", Some(Level::baseline()))].into_iter();
    #[cfg(target_arch = "x86_64")]
    let all = all.chain([
        ("SSE4.2", Level::new().as_sse4_2().map(Level::Sse4_2)),
        ("AVX2", Level::new().as_avx2().map(Level::Avx2)),
        ("AVX-512", Level::new().as_avx512().map(Level::Avx512)),
    ]);
    all.filter_map(|(name, level)| Some((name, level?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_decodes_clips_as_plain_code_does() {
        let tar = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/speech.tar")).unwrap();
        for name in ["00000.flac\0", "00004.mp3\0"] {
            let at = 512 * tar.chunks(512).position(|it| it.starts_with(name.as_bytes())).unwrap();
            let size = usize::from_str_radix(str::from_utf8(&tar[at + 124..][..11]).unwrap(), 8).unwrap();
            let clip = Clip::open(&tar[at + 512..][..size]).unwrap();
            let samples = |level| {
                let mut all = Vec::new();
                decode(&clip, level, &mut |it| all.extend_from_slice(it)).unwrap();
                all
            };
            let plain = samples(Level::fallback());
            assert!(plain.iter().any(|&it| it > 0.01));
            for (vectors, level) in levels() {
                assert!(samples(level) == plain, "{name} with {vectors}");
            }
        }
    }
}
