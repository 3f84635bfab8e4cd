use super::super::Orientation;
use super::super::placement::Picture;
use super::*;
use crate::schema::{Encoding, Fit};

const RGB: Samples = Samples { dtype: DType::UInt8, channels: 3, has_alpha: false };

fn drawn(random: &mut fastrand::Rng, size: [usize; 2], most: usize) -> (Image, Placement) {
    let fit = [Fit::Stretch, Fit::Pad, Fit::Crop, Fit::RandomCrop][random.usize(..4)];
    let filter = [Interpolation::Nearest, Interpolation::Bilinear, Interpolation::Bicubic][random.usize(..3)];
    let options = Image::default()
        .size(random.usize(1..most), random.usize(1..most), fit)
        .crop_fraction(0.3 + 0.7 * random.f64())
        .interpolation(filter)
        .flip(true);
    let orientation = Orientation { transposed: random.bool(), mirrored: [random.bool(), random.bool()] };
    let (picture, seed) = (Picture { size, orientation, is_photo: true }, random.u64(..));
    let other = Picture { size: size.map(|side| random.usize(side..2 * side)), ..picture };
    let lead = random.bool().then(|| Placement::new(&options, other, seed, None));
    (options, Placement::new(&options, picture, seed, lead.as_ref()))
}

fn rendered(pixels: &Pixels<'_>, options: &Image, placement: &Placement) -> Vec<u8> {
    let field = Field { encoding: Some(Encoding::Image(*options)), ..Field::plain("x", DType::Bool, &[]) };
    let mut out = vec![0; placement.size().iter().product::<usize>() * pixels.samples.channels];
    Renderer::new(&field, options).render(pixels, placement, &mut out).unwrap();
    out
}

#[test]
fn what_a_placement_reads_is_enough() {
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..500 {
        let (size, reduction) = ([(); 2].map(|()| random.usize(1..60)), 1 << random.usize(..4));
        let (options, placement) = drawn(&mut random, size, 20);
        let channels = random.usize(1..6);
        let samples = Samples { channels, has_alpha: channels == 4, ..RGB };
        let [height, width] = size.map(|side| side.div_ceil(reduction));
        let bytes: Vec<u8> = (0..height * width * channels).map(|_| random.u8(..)).collect();
        let whole = Pixels { reduction, ..Pixels::whole(&bytes, width, samples) };
        let reads = placement.reads(reduction);
        let part = reads.clone().map(|it| it.start / reduction..it.end.div_ceil(reduction));
        let cut = whole.rows(part.clone()).collect::<Vec<_>>().concat();
        let cut = Pixels {
            origin: reads.map(|it| it.start),
            reduction,
            ..Pixels::whole(&cut, part[1].len(), samples)
        };
        assert_eq!(rendered(&cut, &options, &placement), rendered(&whole, &options, &placement));
    }
}

#[test]
fn reduced_pixels_land_where_the_full_ones_do() {
    const SIZE: [usize; 2] = [232, 248];
    // Each pixel has the place of its centre.
    let ramp = |by: usize| -> Vec<u8> {
        let centres = |side: usize| (0..side / by).map(move |at| (at * by + by / 2) as u8);
        centres(SIZE[0]).flat_map(|y| centres(SIZE[1]).flat_map(move |x| [y, x, 0])).collect()
    };
    let (mut random, full) = (fastrand::Rng::with_seed(0), ramp(1));
    for reduction in [2, 4, 8].repeat(10) {
        let ((options, placement), small) = (drawn(&mut random, SIZE, 7), ramp(reduction));
        let exact = rendered(&Pixels::whole(&full, SIZE[1], RGB), &options, &placement);
        let small = Pixels { reduction, ..Pixels::whole(&small, SIZE[1] / reduction, RGB) };
        let off = exact.iter().zip(rendered(&small, &options, &placement)).map(|(a, b)| a.abs_diff(b));
        assert!(off.max() <= Some(reduction as u8 / 2 + 1), "{placement:?}");
    }
}
