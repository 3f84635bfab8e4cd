//! Holds our decoder to the library's, for the tests and the fuzz target.

use std::collections::HashMap;

use super::{Decoder, Frame, Region};
use crate::codec::image::simd::Simd;

/// Panics unless all that we give of the file is as the library has it. Says whether we decoded it.
///
/// `choose` gives a number below its argument.
pub(crate) fn compare(file: &[u8], most_pixels: usize, choose: &mut dyn FnMut(usize) -> usize) -> bool {
    let Some(frame) = Frame::read(file).filter(|it| it.size[0] * it.size[1] <= most_pixels) else {
        return false;
    };
    let (mut decoder, channels) = (Decoder::default(), frame.components.len());
    let mut decode = |simd, region: &Region| {
        let mut pixels = vec![0; region.rows.len() * region.columns.len() * channels];
        decoder.simd = simd;
        decoder
            .decode(&frame, region, &mut pixels.chunks_exact_mut(region.columns.len() * channels))
            .map(|()| pixels)
    };
    let mut part = |reduction: usize| {
        let [rows, columns] = frame.size.map(|side| side.div_ceil(reduction)).map(|side| {
            let start = choose(side);
            start..start + 1 + choose(side - start)
        });
        Region { rows, columns, ..Region::whole(frame.size, reduction) }
    };
    let cases = Simd::all().flat_map(|simd| [1, 2, 4, 8].map(|reduction| (simd, reduction)));
    let (mut is_decoded, mut reduced) = (true, HashMap::new());
    for (simd, reduction) in cases.filter(|&(simd, reduction)| reduction == 1 || simd.bytes() > 0) {
        let (all, part) = (Region::whole(frame.size, reduction), part(reduction));
        let (whole, found) = (decode(simd, &all), decode(simd, &part));
        let Some(whole) = whole else {
            is_decoded &= reduction > 1;
            continue;
        };
        if reduction == 1 {
            // The library refuses luma with fewer samples than chroma.
            if frame.components[0].sampling == frame.sampling {
                let expected = libjpeg_turbo_rs::decompress(file).map(|image| image.data == whole);
                assert!(matches!(expected, Ok(true)), "the library's pixels are the same: {expected:?}");
            }
        } else {
            assert!(*reduced.entry(reduction).or_insert_with(|| whole.clone()) == whole, "two widths differ");
        }
        let rows = whole.chunks(all.columns.len() * channels).take(part.rows.end).skip(part.rows.start);
        let cut = rows.flat_map(|row| &row[part.columns.start * channels..part.columns.end * channels]);
        assert!(found.is_some_and(|found| cut.eq(&found)), "a part differs from the whole");
    }
    is_decoded
}
