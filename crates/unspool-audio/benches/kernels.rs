//! Our decoders of FLAC and MP3 and our resampler against the libraries that could replace them.
//!
//! `bench/run --kernels` writes the inputs, and runs this with their folder.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;

use fearless_simd::Level;
use rubato::audioadapter_buffers::direct::SequentialSlice;
use rubato::{Fft, FixedSync, Resampler, WindowFunction};
use symphonia_bundle_flac::FlacDecoder;
use symphonia_bundle_mp3::MpaDecoder;
use symphonia_core::codecs::audio::well_known::{CODEC_ID_FLAC, CODEC_ID_MP3};
use symphonia_core::codecs::audio::{AudioCodecParameters, AudioDecoder};
use symphonia_core::packet::PacketRef;
use symphonia_core::units::{Duration, Timestamp};
use unspool_audio::{Clip, Reader, Request, encode_wav, kernels};

const ROUNDS: usize = 11;

fn main() {
    let Some(folder) = std::env::args_os().nth(1).map(PathBuf::from).filter(|it| it.is_dir()) else {
        return eprintln!("This needs inputs: run `bench/run --kernels`");
    };
    println!("\n| Decoding | Vectors | Ours, times real time | Symphonia | Ratio |\n|---|---|--:|--:|--:|");
    for name in ["mono.flac", "stereo.flac", "mono-64k.mp3", "stereo-192k.mp3"] {
        decoding(&folder, name);
    }
    println!("\n| To 16 kHz from | Ours, times real time | rubato | Ratio |\n|---|--:|--:|--:|");
    // rubato's chunks are about the shortest whose filter is as flat as ours.
    for (rate, chunk) in [(48_000, 512), (44_100, 640), (8000, 1024)] {
        resampling(rate, chunk);
    }
}

/// Each counts with its best round.
fn compare(label: &str, seconds: f64, mut contenders: [&mut dyn FnMut(); 2]) {
    let mut best = [0f64; 2];
    for _ in 0..ROUNDS {
        for (run, best) in contenders.iter_mut().zip(&mut best) {
            let start = Instant::now();
            run();
            *best = best.max(seconds / start.elapsed().as_secs_f64());
        }
    }
    println!("| {label} | {:.0} | {:.0} | {:.2}x |", best[0], best[1], best[0] / best[1]);
}

fn decoding(folder: &Path, name: &str) {
    let file = fs::read(folder.join(name)).unwrap();
    let clip = Clip::open(&file).unwrap();
    let kernels::Stream { setup, packets, delay } = kernels::stream(&clip).unwrap();
    let theirs = |take: &mut dyn FnMut(&[f32])| {
        let (mut parameters, options, mut planes) =
            (AudioCodecParameters::new(), Default::default(), Vec::new());
        let mut decoder: Box<dyn AudioDecoder> = if setup.is_empty() {
            Box::new(MpaDecoder::try_new(parameters.for_codec(CODEC_ID_MP3), &options).unwrap())
        } else {
            parameters.for_codec(CODEC_ID_FLAC).with_extra_data(setup.into());
            Box::new(FlacDecoder::try_new(&parameters, &options).unwrap())
        };
        for packet in &packets {
            let packet = PacketRef::new(0, Timestamp::ZERO, Duration::ZERO, packet);
            decoder.decode_ref(&packet).unwrap().copy_to_vecs_planar::<f32>(&mut planes);
            take(&planes[0]);
        }
    };
    let samples = |level| {
        let mut all = Vec::new();
        kernels::decode(&clip, level, &mut |it| all.extend_from_slice(it)).unwrap();
        all
    };
    let (found, mut expected) = (samples(Level::new()), Vec::new());
    theirs(&mut |it| expected.extend_from_slice(it));
    assert!(found.iter().zip(&expected[delay as usize..]).all(|(a, b)| (a - b).abs() < 1e-5));
    for (vectors, level) in kernels::levels() {
        assert!(samples(level) == found);
        let mut ours = || kernels::decode(&clip, level, &mut |it| _ = black_box(it)).unwrap();
        let label = format!("`{name}` | {vectors}");
        compare(&label, clip.header().seconds(), [&mut ours, &mut || theirs(&mut |it| _ = black_box(it))]);
    }
}

fn resampling(rate: usize, chunk: usize) {
    const SECONDS: usize = 10;
    let samples: Vec<f32> = (0..SECONDS * rate).map(|at| (at as f32 / 9.0).sin()).collect();
    let file = encode_wav(&samples, 1, rate as u32).unwrap();
    let (clip, mut reader) = (Clip::open(&file).unwrap(), Reader::default());
    let request = Request { rate: 16_000, channels: 1, frames: 0..SECONDS as u64 * 16_000 };
    let (mut our_out, mut their_out) = (vec![0.0; SECONDS * 16_000], vec![0.0; SECONDS * 16_000]);
    let (size, window) = (chunk * rate / 16_000, WindowFunction::BlackmanHarris2);
    let mut fft = Fft::<f32>::new_custom(rate, 16_000, size, 1, 1, window, FixedSync::Both).unwrap();
    let mut theirs = || {
        for (input, output) in samples.chunks_exact(size).zip(their_out.chunks_exact_mut(chunk)) {
            let input = SequentialSlice::new(input, 1, size).unwrap();
            let mut output = SequentialSlice::new_mut(output, 1, chunk).unwrap();
            fft.process_into_buffer(&input, &mut output, None).unwrap();
        }
    };
    let mut ours = || reader.read(&clip, &request, &mut our_out).unwrap();
    compare(&format!("{rate} Hz"), SECONDS as f64, [&mut ours, &mut theirs]);
}
