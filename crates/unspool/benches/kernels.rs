//! Our own codecs against what could replace them.
//!
//! `bench/run --kernels` writes the inputs, and runs this with their folder.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::hint::black_box;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use libjpeg_turbo_rs::PixelFormat;
use png::DeflateCompression;
use rustix::time::{ClockId, clock_gettime};
use unspool::internal::{Buffer, ImageFormat};
use unspool::{Array, Fields, Options, Value, kernels};

const ROUNDS: usize = 11;
/// Bytes that are inflated at a time.
const CHUNK: usize = 1 << 20;
/// Of 20,000 numbers.
const PAGE: usize = 160_000;

fn main() {
    let Some(folder) = std::env::args_os().nth(1).map(PathBuf::from).filter(|it| it.is_dir()) else {
        return eprintln!("This needs inputs: run `bench/run --kernels`");
    };
    println!("| Inflating | Ours, MB/s | zlib-rs | Ratio |\n|---|--:|--:|--:|");
    for name in ["tabular", "tokens", "detection", "episodes"] {
        inflating(&folder, name);
    }
    println!("\n| PNG | Deflater | MB/s | Size, of the pixels | Ours is faster by |\n|---|---|--:|--:|--:|");
    for kind in ["screens", "photos"] {
        deflating(&folder, kind);
    }
    println!(
        "\n| JPEGs | Step | Ours, with | µs an image | The library's | Ratio |\n|---|---|---|--:|--:|--:|"
    );
    for kind in ["small", "large"] {
        jpegs(&folder, kind);
    }
    println!("\n| Snappy pages | Ours, MB/s | snap | Ratio |\n|---|--:|--:|--:|");
    for kind in ["text", "ids", "times", "counts", "prices"] {
        snappy(&folder, kind);
    }
    println!("\n| Varints | Ours, million/s | A plain loop | Ratio |\n|---|--:|--:|--:|");
    let lists =
        [("tokens", "input_ids"), ("tabular", "history"), ("negative", "negative"), ("negative", "mixed")];
    for (name, field) in lists {
        varints(&folder, name, field);
    }
}

/// The least time that each took, in seconds of this thread, so that other work counts little.
fn best_of_turns<const N: usize>(mut contenders: [&mut dyn FnMut(); N]) -> [f64; N] {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let mut best = [f64::INFINITY; N];
    for _ in 0..ROUNDS {
        for (run, best) in contenders.iter_mut().zip(&mut best) {
            let start = now();
            run();
            *best = best.min((now() - start).as_secs_f64());
        }
    }
    best
}

fn print_pair(label: &str, amount: usize, [ours, theirs]: [f64; 2]) {
    let millions = amount as f64 / 1e6;
    println!("| {label} | {:.0} | {:.0} | {:.2}x |", millions / ours, millions / theirs, theirs / ours);
}

fn inflating(folder: &Path, name: &str) {
    let stored: Arc<[u8]> = fs::read(folder.join(format!("{name}.tfrecord.gz"))).unwrap().into();
    let ours = |chunk: &mut [u8], take: &mut dyn FnMut(&[u8])| {
        kernels::inflate(Box::new(Cursor::new(stored.clone())), chunk, take).unwrap();
    };
    // It reads the stored bytes in place, where ours copies them as from a file.
    let theirs = |chunk: &mut [u8], take: &mut dyn FnMut(&[u8])| {
        let mut decoder = flate2::bufread::MultiGzDecoder::new(&stored[..]);
        while let count @ 1.. = decoder.read(chunk).unwrap() {
            take(&chunk[..count]);
        }
    };
    let (mut our_chunk, mut their_chunk) = (vec![0; CHUNK], vec![0; CHUNK]);
    let (mut found, mut expected) = (Vec::new(), Vec::new());
    ours(&mut our_chunk, &mut |bytes| found.extend_from_slice(bytes));
    theirs(&mut their_chunk, &mut |bytes| expected.extend_from_slice(bytes));
    assert!(found == expected);
    let mut run_ours = || ours(&mut our_chunk, &mut |bytes| _ = black_box(bytes));
    let mut run_theirs = || theirs(&mut their_chunk, &mut |bytes| _ = black_box(bytes));
    print_pair(&format!("`{name}`"), found.len(), best_of_turns([&mut run_ours, &mut run_theirs]));
}

fn snappy(folder: &Path, kind: &str) {
    let plain = fs::read(folder.join(format!("{kind}.pages"))).unwrap();
    let pages = || plain.chunks_exact(PAGE);
    let stored: Vec<_> = pages().map(|page| snap::raw::Encoder::new().compress_vec(page).unwrap()).collect();
    let ours = |page: &[u8], out: &mut [u8]| kernels::decompress_snappy(page, out, kind == "text").unwrap();
    let (mut out, mut theirs) = (vec![0; PAGE], vec![0; PAGE]);
    for (page, expected) in stored.iter().zip(pages()) {
        ours(page, &mut out);
        assert!(out == expected);
    }
    let mut run_ours = || stored.iter().for_each(|page| ours(page, black_box(&mut out)));
    let mut run_theirs = || {
        stored.iter().for_each(|page| _ = black_box(snap::raw::Decoder::new().decompress(page, &mut theirs)))
    };
    print_pair(kind, stored.len() * PAGE, best_of_turns([&mut run_ours, &mut run_theirs]));
}

#[derive(PartialEq)]
struct Rgb {
    height: u32,
    width: u32,
    pixels: Vec<u8>,
}

impl Rgb {
    fn decode(file: &[u8]) -> Self {
        let mut reader = png::Decoder::new(Cursor::new(file)).read_info().unwrap();
        let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
        let png::OutputInfo { height, width, .. } = reader.next_frame(&mut pixels).unwrap();
        Self { height, width, pixels }
    }

    /// By our deflater, or by one of the `png` crate's with the same filter.
    fn encode(&self, theirs: Option<DeflateCompression>) -> Vec<u8> {
        let Some(deflater) = theirs else {
            let shape = vec![self.height as usize, self.width as usize, 3];
            return ImageFormat::Png.encode(&Array::of_bytes(shape, &self.pixels).unwrap()).unwrap();
        };
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.width, self.height);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_deflate_compression(deflater);
        encoder.set_filter(png::Filter::Up);
        let mut writer = encoder.write_header().unwrap();
        writer.write_image_data(&self.pixels).unwrap();
        writer.finish().unwrap();
        file
    }
}

fn deflating(folder: &Path, kind: &str) {
    let files = fs::read_dir(folder.join(kind)).unwrap().map(|entry| fs::read(entry.unwrap().path()));
    let images: &[Rgb] = &files.map(|file| Rgb::decode(&file.unwrap())).collect::<Vec<_>>();
    let deflaters = [
        ("ours", None),
        ("zlib-rs, level 1", Some(DeflateCompression::Level(1))),
        ("zlib-rs, level 2", Some(DeflateCompression::Level(2))),
        ("fdeflate", Some(DeflateCompression::FdeflateUltraFast)),
    ];
    let mut runs = deflaters
        .map(|(_, deflater)| move || images.iter().for_each(|image| _ = black_box(image.encode(deflater))));
    let times = best_of_turns(runs.each_mut().map(|run| run as &mut dyn FnMut()));
    let pixels = images.iter().map(|image| image.pixels.len()).sum::<usize>() as f64;
    for ((name, deflater), time) in deflaters.into_iter().zip(times) {
        let mut size = 0.0;
        for image in images {
            let file = image.encode(deflater);
            assert!(Rgb::decode(&file) == *image);
            size += file.len() as f64;
        }
        let (rate, share) = (pixels / 1e6 / time, 100.0 * size / pixels);
        println!("| {kind} | {name} | {rate:.0} | {share:.1}% | {:.2}x |", time / times[0]);
    }
}

/// Decoding against `libjpeg-turbo-rs`, and resizing against `fast_image_resize`.
fn jpegs(folder: &Path, kind: &str) {
    const SIDE: usize = 224;
    let files =
        fs::read_dir(folder.join(kind)).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
    let files: Vec<_> = files.map(|file| (libjpeg_turbo_rs::decompress(&file).unwrap(), file)).collect();
    let room = vec![0; files.iter().map(|(image, _)| image.data.len()).max().unwrap()];
    let print = |step: &str, bytes: usize, times: [f64; 2]| {
        let with = ["no vectors of our own", "AVX2", "AVX-512"][bytes / 32];
        let [ours, theirs] = times.map(|time| time * 1e6 / files.len() as f64);
        println!("| {kind} | {step} | {with} | {ours:.0} | {theirs:.0} | {:.2}x |", theirs / ours);
    };
    for (bytes, mut decode) in kernels::jpeg_decoders() {
        let (mut our_out, mut their_out) = (room.clone(), room.clone());
        for (image, file) in &files {
            decode(file, &mut our_out).unwrap();
            assert!(our_out.starts_with(&image.data));
        }
        let mut ours = || files.iter().for_each(|(_, file)| decode(file, &mut our_out).unwrap());
        let mut theirs = || {
            for (_, file) in &files {
                libjpeg_turbo_rs::decompress_into(file, PixelFormat::Rgb, &mut their_out).unwrap();
            }
        };
        print("Decode", bytes, best_of_turns([&mut ours, &mut theirs]));
    }
    for (bytes, mut resize) in kernels::resizers() {
        let (mut our_out, mut their_out) =
            (vec![0; SIDE * SIDE * 3], Image::new(SIDE as u32, SIDE as u32, PixelType::U8x3));
        let (mut resizer, filter) = (Resizer::new(), ResizeAlg::Convolution(FilterType::Bilinear));
        let mut ours = || {
            files
                .iter()
                .for_each(|(it, _)| resize(&it.data, [[it.height, it.width], [SIDE; 2]], &mut our_out))
        };
        let mut theirs = || {
            for (it, _) in &files {
                let source =
                    ImageRef::new(it.width as u32, it.height as u32, &it.data, PixelType::U8x3).unwrap();
                resizer.resize(&source, &mut their_out, &ResizeOptions::new().resize_alg(filter)).unwrap();
            }
        };
        print("Resize", bytes, best_of_turns([&mut ours, &mut theirs]));
        assert!(our_out.iter().zip(their_out.buffer()).all(|(a, b)| a.abs_diff(*b) <= 2));
    }
}

/// No crate in the build offers a decoder of varints.
fn plain_varints(lists: &[Vec<u8>], out: &mut Vec<i64>) -> Option<()> {
    out.clear();
    for list in lists {
        let mut bytes = list.iter();
        while let Some(&first) = bytes.next() {
            let (mut byte, mut value, mut shift) = (first, u64::from(first & 0x7f), 7);
            while byte >= 0x80 {
                byte = *bytes.next()?;
                value |= u64::from(byte & 0x7f).checked_shl(shift)?;
                shift += 7;
            }
            out.push(value as i64);
        }
    }
    Some(())
}

fn packed(values: &[i64]) -> Vec<u8> {
    let mut list = Vec::new();
    for mut value in values.iter().map(|&value| value as u64) {
        while value >= 0x80 {
            list.push(value as u8 | 0x80);
            value >>= 7;
        }
        list.push(value as u8);
    }
    list
}

fn varints(folder: &Path, name: &str, field: &str) {
    let path = folder.join(format!("{name}.tfrecord.gz"));
    let dataset = Options::new().fields(Fields::new().select(field)).open(path).unwrap();
    let list = |record: unspool::Record| match record.get(field) {
        Some(Value::Array(array)) => packed(array.elements().unwrap()),
        _ => panic!("{field} is not a list"),
    };
    let lists: Vec<Vec<u8>> = dataset.records().map(|record| list(record.unwrap())).collect();
    let (mut buffer, mut expected) = (Buffer::default(), Vec::new());
    plain_varints(&lists, &mut expected).unwrap();
    assert!(kernels::varints(&lists, &mut buffer).unwrap() == expected);
    // A batch at a time, as a parser does, so that the output stays in the cache.
    let (count, batches) = (expected.len(), || lists.chunks(32));
    let mut ours = || batches().for_each(|it| _ = black_box(kernels::varints(it, &mut buffer)));
    let mut theirs = || batches().for_each(|it| _ = black_box(plain_varints(it, black_box(&mut expected))));
    print_pair(&format!("`{field}` of `{name}`"), count, best_of_turns([&mut ours, &mut theirs]));
}
