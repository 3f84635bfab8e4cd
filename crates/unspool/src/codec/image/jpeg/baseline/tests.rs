use fastrand::Rng;
use libjpeg_turbo_rs::{Encoder, PixelFormat, Subsampling};

use super::compare;

/// Slopes, with edges and noise of any strength.
fn random_file(random: &mut Rng) -> Vec<u8> {
    let most = if random.u8(..8) == 0 { 300 } else { 70 };
    let (height, width) = (random.usize(1..most), random.usize(5..most));
    let (format, channels) =
        if random.u8(..5) == 0 { (PixelFormat::Grayscale, 1) } else { (PixelFormat::Rgb, 3) };
    let (noise, slope) = (1 << random.u32(0..9), random.usize(0..9));
    let level = |at: usize| {
        (at % width * slope + at / width / 9 * 40 + at % channels * 70 + random.usize(..noise)) as u8
    };
    let pixels: Vec<u8> = (0..height * width * channels).map(level).collect();
    let encoder = Encoder::new(&pixels, width, height, format)
        .quality([random.u8(1..=100), 90, 100][random.usize(..3)])
        .force_baseline(true)
        .subsampling(
            [Subsampling::S444, Subsampling::S422, Subsampling::S420, Subsampling::S440][random.usize(..4)],
        )
        .optimize_huffman(random.bool())
        .restart_blocks(if random.bool() { 0 } else { random.u16(1..30) });
    encoder.encode().unwrap()
}

#[test]
fn pixels_are_the_librarys_for_any_size_sampling_quality_and_restart_interval() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let file = random_file(&mut random);
        assert!(compare(&file, usize::MAX, &mut |end| random.usize(..end)), "{seed} was declined");
    }
}

#[test]
fn a_damaged_file_is_declined_or_read_as_the_library_reads_it() {
    let mut decoded = 0;
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let mut file = random_file(&mut random);
        let (at, end) = (random.usize(..file.len()), random.usize(..file.len()));
        assert!(!compare(&file[..end], 1 << 17, &mut |_| 0), "{seed} was cut");
        file[at] ^= 1 << random.u8(..8);
        decoded += usize::from(compare(&file, 1 << 17, &mut |end| random.usize(..end)));
    }
    assert!((50..350).contains(&decoded), "{decoded}");
}

#[test]
fn an_impossible_table_is_declined_even_if_it_is_not_used() {
    let file = random_file(&mut Rng::with_seed(0));
    let table = [&b"\xff\xc4\x00\x16\x13\x03"[..], &[0; 15], &[1, 2, 3]].concat();
    assert!(compare(&file, usize::MAX, &mut |_| 0));
    assert!(!compare(&[&file[..2], &table, &file[2..]].concat(), usize::MAX, &mut |_| 0));
}
