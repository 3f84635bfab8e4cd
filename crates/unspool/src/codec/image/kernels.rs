//! Our JPEG decoder and resizer by themselves, for `benches/kernels.rs`.

use super::bilinear::Bilinear;
use super::jpeg::baseline::{Decoder, Frame, Region};
use super::pixels::RowSink;
use super::placement::Axis;
use super::simd::Simd;

/// An old and a new height and width.
type Sizes = [[usize; 2]; 2];

/// For each width of vector that the processor has, its bytes and a decoder of whole colour JPEGs.
pub fn jpeg_decoders() -> impl Iterator<Item = (usize, impl FnMut(&[u8], &mut [u8]) -> Option<()>)> {
    Simd::all().map(|simd| {
        let mut decoder = Decoder::default();
        decoder.simd = simd;
        let decode = move |file: &[u8], out: &mut [u8]| {
            let frame = Frame::read(file)?;
            decoder.decode(
                &frame,
                &Region::whole(frame.size, 1),
                &mut out.chunks_exact_mut(3 * frame.size[1]),
            )
        };
        (simd.bytes(), decode)
    })
}

/// Likewise, what resizes RGB.
pub fn resizers() -> impl Iterator<Item = (usize, impl FnMut(&[u8], Sizes, &mut [u8]))> {
    Simd::all().filter(|simd| simd.bytes() > 0).map(|simd| {
        let mut bilinear = Bilinear::default();
        bilinear.simd = simd;
        let resize = move |pixels: &[u8], [from, to]: Sizes, out: &mut [u8]| {
            let axes = [0, 1].map(|axis| Axis::whole(from[axis], to[axis]));
            let mut resizing = bilinear.start(&axes, 3, false, out);
            pixels.chunks(3 * from[1]).for_each(|row| resizing.push(&mut |out| out.copy_from_slice(row)));
        };
        (simd.bytes(), resize)
    })
}
