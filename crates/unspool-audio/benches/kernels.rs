//! Our MP3 decoder and our resampler against the libraries that could replace them.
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
use unspool_audio::{Clip, Reader, Request, encode_wav, kernels};

const ROUNDS: usize = 11;

fn main() {
    let Some(folder) = std::env::args_os().nth(1).map(PathBuf::from).filter(|it| it.is_dir()) else {
        return eprintln!("This needs inputs: run `bench/run --kernels`");
    };
    println!("\n| MP3 | Vectors | Ours, times real time | Symphonia | Ratio |\n|---|---|--:|--:|--:|");
    for name in ["mono-64k", "stereo-192k"] {
        mp3(&folder, name);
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

/// Those that this processor has.
fn levels() -> Vec<(&'static str, Level)> {
    let mut levels = vec![("128 bits", Level::baseline())];
    #[cfg(target_arch = "x86_64")]
    {
        levels.extend(Level::new().as_avx2().map(|it| ("AVX2", Level::Avx2(it))));
        levels.extend(Level::new().as_avx512().map(|it| ("AVX-512", Level::Avx512(it))));
    }
    levels
}

fn mp3(folder: &Path, name: &str) {
    let file = fs::read(folder.join(format!("{name}.mp3"))).unwrap();
    let clip = Clip::open(&file).unwrap();
    let samples = |level| {
        let mut all = Vec::new();
        kernels::mp3(&clip, level, &mut |it| all.extend_from_slice(it)).unwrap();
        all
    };
    let (ours, theirs) = (samples(Some(Level::new())), samples(None));
    assert!(ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-5));
    let run = |level| kernels::mp3(&clip, level, &mut |it| _ = black_box(it)).unwrap();
    for (vectors, level) in levels() {
        assert!(samples(Some(level)) == ours);
        let label = format!("`{name}` | {vectors}");
        compare(&label, clip.header().seconds(), [&mut || run(Some(level)), &mut || run(None)]);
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
