//! Our inflater against zlib-rs.

use std::io::Read;

use flate2::{Decompress, FlushDecompress, Status};

use super::{seekable, stream, with_mode};
use crate::io::{CheckpointLog, Compression, Input};

/// Past the first checkpoint.
const MOST: usize = 3 << 20;

/// What it gives, and whether it then ends cleanly.
fn drain(mut input: Input, step: usize) -> (Vec<u8>, bool) {
    let (mut all, mut part) = (Vec::new(), vec![0xaa; step]);
    while let count @ 1.. = input.fill(&mut part) {
        all.extend(&part[..count]);
    }
    (all, input.end().is_ok())
}

/// A deflate stream, which gets the header and the checksum that it needs. Or else a whole gzip file.
pub fn inflate(input: &[u8]) {
    let (mode, input) = with_mode(input);
    let step = [7, 330, 5000, 40_000][usize::from(mode) % 4];
    let ours = |stored: &[u8], compression| drain(stream(stored).decompressed(compression).unwrap(), step);
    let mut expected = Vec::with_capacity(MOST);
    if mode & 0x80 != 0 {
        let outcome =
            flate2::bufread::MultiGzDecoder::new(input).take(MOST as u64).read_to_end(&mut expected);
        if expected.len() < MOST {
            // Unlike zlib-rs we allow padding, and leave the checksum of the header alone.
            let found = ours(input, Compression::Gzip);
            assert!(outcome.is_err() || found == (expected, true));
        }
        return;
    }
    let mut reference = Decompress::new(false);
    let status = reference.decompress_vec(input, &mut expected, FlushDecompress::None);
    if expected.len() == MOST {
        return;
    }
    let is_sound = matches!(status, Ok(Status::StreamEnd));
    let (compression, head, tail) = if mode & 4 == 0 {
        (Compression::Zlib, &b"\x78\x9c"[..], simd_adler32::adler32(&&expected[..]).to_be_bytes().to_vec())
    } else {
        let mut crc = flate2::Crc::new();
        crc.update(&expected);
        (
            Compression::Gzip,
            &b"\x1f\x8b\x08\0\0\0\0\0\0\0"[..],
            [crc.sum(), crc.amount()].map(u32::to_le_bytes).concat(),
        )
    };
    if !is_sound {
        let (found, is_clean) = ours(&[head, input].concat(), compression);
        assert!(!is_clean && found == expected, "an error comes after all the bytes before it");
        return;
    }
    let stored =
        [head, &input[..reference.total_in() as usize], &tail].concat().repeat(1 + usize::from(mode >> 6));
    let (expected, log) = (expected.repeat(1 + usize::from(mode >> 6)), CheckpointLog::default());
    let (found, is_clean) =
        drain(Input::recording(seekable(&stored), compression, log.clone()).unwrap(), step);
    assert!(is_clean && found == expected);
    let (checkpoints, sums) = log.take();
    for checkpoint in checkpoints {
        let input = Input::resuming(seekable(&stored), compression, Some(&checkpoint), sums.clone().into());
        let (found, is_clean) = drain(input.unwrap(), step);
        assert!(is_clean && found == expected[checkpoint.offset as usize..]);
    }
}
