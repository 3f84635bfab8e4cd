//! Against zlib-rs.

use std::io::{Cursor, Read, Write};

use fastrand::Rng;
use flate2::{GzBuilder, read::ZlibDecoder, write::ZlibEncoder};

use super::*;

/// Noise with skewed odds, runs of every period, and repeats from every distance.
fn content(rng: &mut Rng, size: usize) -> Vec<u8> {
    let mut out = vec![0];
    while out.len() < size {
        let farthest = *rng.choice(&[4, 40, 40_000]).unwrap();
        let (distance, kind) = (rng.usize(1..=out.len().min(farthest)), rng.u8(..4));
        for _ in 0..rng.usize(1..600) {
            out.push(match kind {
                0 => rng.u8(..),
                1 => rng.u32(..).trailing_zeros() as u8,
                _ => out[out.len() - distance],
            });
        }
    }
    out
}

fn pack(content: &[u8], compression: Compression, level: u32) -> Vec<u8> {
    let (mut out, level) = (Vec::new(), flate2::Compression::new(level));
    match compression {
        Compression::Zlib => ZlibEncoder::new(&mut out, level).write_all(content).unwrap(),
        _ => GzBuilder::new()
            .filename("a")
            .comment("b")
            .extra([1, 0])
            .write(&mut out, level)
            .write_all(content)
            .unwrap(),
    }
    out
}

/// What it gave, and whether it ended cleanly.
fn unpack(stored: &[u8], compression: Compression, rng: &mut Rng) -> (Vec<u8>, bool) {
    let mut inflater = Inflater::new(Input::of_stream(Box::new(Cursor::new(stored.to_vec()))), compression);
    let (mut all, most) = (Vec::new(), *rng.choice(&[3, 700, 300_000]).unwrap());
    loop {
        let mut out = vec![0xaa; rng.usize(1..most)];
        match inflater.read(&mut out) {
            Ok(count @ 1..) => all.extend(&out[..count]),
            end => return (all, end.is_ok()),
        }
    }
}

#[test]
fn every_level_and_joined_members() {
    let mut rng = Rng::with_seed(1);
    for round in 0..120 {
        let compression = [Compression::Gzip, Compression::Zlib][round % 2];
        let (mut stored, mut expected) = (Vec::new(), Vec::new());
        for _ in 0..rng.usize(1..4) {
            let size = *rng.choice(&[0, 30, 5000, 300_000]).unwrap();
            let member = &content(&mut rng, size)[..size];
            stored.extend(pack(member, compression, rng.u32(..10)));
            expected.extend(member);
        }
        assert!(unpack(&stored, compression, &mut rng) == (expected, true), "round {round}");
    }
}

#[test]
fn every_cut_is_an_error_after_good_bytes() {
    let mut rng = Rng::with_seed(2);
    let expected = content(&mut rng, 3000);
    for (compression, level) in [(Compression::Gzip, 0), (Compression::Gzip, 1), (Compression::Zlib, 9)] {
        let stored = pack(&expected, compression, level);
        for end in 1..stored.len() {
            let (found, clean) = unpack(&stored[..end], compression, &mut rng);
            assert!(!clean && expected.starts_with(&found), "cut at {end}");
        }
    }
}

#[test]
fn flipped_bits_have_the_outcome_that_zlib_gives() {
    let mut rng = Rng::with_seed(3);
    for round in 0..4000 {
        let mut stored = pack(&content(&mut rng, 2000), Compression::Zlib, 1 + round % 9);
        let at = rng.usize(2..if round % 2 == 0 { stored.len().min(80) } else { stored.len() });
        stored[at] ^= 1 << rng.u8(..8);
        let mut expected = Vec::new();
        let sound = ZlibDecoder::new(&stored[..]).read_to_end(&mut expected).is_ok();
        let (found, clean) = unpack(&stored, Compression::Zlib, &mut rng);
        assert!(clean == sound && (!sound || found == expected), "round {round}");
    }
}
