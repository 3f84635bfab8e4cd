//! The readers of audio files.

use crc_fast::CrcAlgorithm;
use unspool_audio::{AudioFormat, Clip, Header, Reader, Request};

use super::with_mode;
use crate::panics::contained;

const MOST_SAMPLES: u64 = 1 << 16;

/// The first byte chooses where a part starts, and the rest is a file.
pub fn audio(input: &[u8]) {
    let (mode, file) = with_mode(input);
    let file = with_block_checksum(with_page_checksums(file.to_vec()));
    let Ok(clip) = Clip::open(&file) else { return };
    let header @ Header { rate, channels, frames } = clip.header();
    assert_eq!(Header::read(&file).unwrap(), header);
    let end = frames.min(MOST_SAMPLES / channels as u64);
    let read = |start: u64| {
        let (request, mut out) = (Request { rate, channels, frames: start..end }, Vec::new());
        out.resize((end - start) as usize * channels, 0f32);
        // The libraries may panic on damage.
        contained(|| Reader::default().read(&clip, &request, &mut out))?.ok()?;
        Some(out.into_iter().map(f32::to_bits).collect::<Vec<_>>())
    };
    let (whole, part) = (read(0), read(end * u64::from(mode) / 256));
    if let (Some(whole), Some(AudioFormat::Wav | AudioFormat::Flac)) = (whole, AudioFormat::of(&file)) {
        assert!(whole.ends_with(&part.unwrap()));
    }
}

/// Takes all from the first block of a FLAC file for one block.
fn with_block_checksum(mut file: Vec<u8>) -> Vec<u8> {
    if let Some(start) = memchr::memmem::find(&file, b"\xff\xf8").filter(|_| file.starts_with(b"fLaC")) {
        let checksum = crc_fast::checksum(CrcAlgorithm::Crc16Umts, &file[start..]) as u16;
        file.extend(checksum.to_be_bytes().into_iter().filter(|_| checksum != 0));
    }
    file
}

fn with_page_checksums(mut file: Vec<u8>) -> Vec<u8> {
    let size = |page: &[u8]| {
        let sizes = page.get(27..27 + usize::from(*page.strip_prefix(b"OggS")?.get(22)?))?;
        Some(27 + sizes.iter().map(|&it| 1 + usize::from(it)).sum::<usize>())
    };
    let mut rest = &mut file[..];
    while let Some(size) = size(rest).filter(|&size| size <= rest.len()) {
        let page;
        (page, rest) = rest.split_at_mut(size);
        page[22..26].fill(0);
        let checksum = !(crc_fast::checksum(CrcAlgorithm::Crc32Cksum, page) as u32);
        page[22..26].copy_from_slice(&checksum.to_le_bytes());
    }
    file
}
