//! JPEG, with the pixels of libjpeg-turbo's accurate decoder.

pub(super) mod baseline;

use std::cell::Cell;

pub(super) use baseline::Region;
#[cfg(feature = "fuzzing")]
pub(crate) use baseline::compare;
use baseline::{Decoder, Frame};
use libjpeg_turbo_rs::{JpegError, PixelFormat};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::pixels::{Model, PixelLayout, RowSink};
use super::simd::Simd;
use super::{Header, ImageFormat, damaged, out_of_memory};
use crate::error::Result;

/// Walks the markers to the start of the frame, stepping over stray bytes as libjpeg does.
pub(super) fn header(bytes: &[u8]) -> Option<Header> {
    let mut rest = &bytes[2..];
    loop {
        rest = match *rest {
            [0xff, marker @ 0xc0..=0xcf, _, _, _, h1, h0, w1, w0, channels @ (1 | 3 | 4), ..]
                if !matches!(marker, 0xc4 | 0xc8 | 0xcc) =>
            {
                let size = [[h1, h0], [w1, w0]].map(|side| u16::from_be_bytes(side).into());
                let header = Header::new(
                    ImageFormat::Jpeg,
                    size,
                    PixelLayout {
                        model: if channels == 4 { Model::Cmyk } else { Model::Colour },
                        ..PixelLayout::colour(channels.into(), false)
                    },
                );
                let components = rest[10..].as_chunks().0.iter().take(channels.into());
                let is_progressive = marker & 3 == 2;
                let library_size = if is_progressive { coefficients_size(size, components) } else { 0 };
                return Some(Header { library_size, ..header });
            }
            [] | [0xff, 0xda | 0xd9, ..] => return None,
            [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..)?
            }
            _ => &rest[1..],
        };
    }
}

/// A progressive file is held whole while its scans are read, at two bytes for each sample of each component.
fn coefficients_size<'a>(size: [usize; 2], components: impl Iterator<Item = &'a [u8; 3]> + Clone) -> usize {
    let blocks = components.map(|[_, sampling, _]| usize::from((sampling >> 4) * (sampling & 15)));
    let most = blocks.clone().fold(1, usize::max);
    (size[0] * size[1] / most).saturating_mul(2 * blocks.sum::<usize>())
}

/// The largest reduction that [`read_region`] takes on this processor.
pub(super) fn most_reduction() -> usize {
    if Simd::default().bytes() > 0 { 8 } else { 1 }
}

pub(super) fn is_baseline(bytes: &[u8]) -> bool {
    Frame::read(bytes).is_some()
}

/// Gives the rows of the region, unless the file is one for the library.
pub(super) fn read_region(
    bytes: &[u8],
    header: &Header,
    region: &Region,
    out: &mut dyn RowSink,
) -> Option<()> {
    // Most files have the same Huffman tables, which take as long to build as a thumbnail to decode.
    thread_local!(static DECODER: Cell<Option<Box<Decoder>>> = const { Cell::new(None) });
    let frame = Frame::read(bytes)?;
    if (frame.size, frame.components.len()) != (header.size, header.layout.channels) {
        return None;
    }
    let mut decoder = DECODER.take().unwrap_or_default();
    let outcome = decoder.decode(&frame, region, out);
    decoder.trim();
    DECODER.set(Some(decoder));
    outcome
}

/// Neither library reads all that ours declines. The port of libjpeg-turbo gets subsampled CMYK wrong, and
/// zune-jpeg notices half a file only in its strict mode, which refuses some sound ones too.
pub(super) fn read(bytes: &[u8], header: &Header, out: &mut [u8]) -> Result<()> {
    let mut rows = out.chunks_exact_mut(header.layout.size([1, header.size[1]]));
    if read_region(bytes, header, &Region::whole(header.size, 1), &mut rows).is_some() {
        return Ok(());
    }
    let (space, format) = match header.layout.channels {
        1 => (ColorSpace::Luma, PixelFormat::Grayscale),
        3 => (ColorSpace::RGB, PixelFormat::Rgb),
        _ => (ColorSpace::CMYK, PixelFormat::Cmyk),
    };
    let options = DecoderOptions::new_fast().set_strict_mode(true).jpeg_set_out_colorspace(space);
    let mut decoder = JpegDecoder::new_with_options(
        ZCursor::new(bytes),
        options.set_max_width(1 << 16).set_max_height(1 << 16),
    );
    let converts = decoder.decode_headers().is_ok()
        && (header.layout.model != Model::Cmyk || decoder.input_colorspace() == Some(space));
    if !(converts && decoder.decode_into(out).is_ok() && decoder.output_buffer_size() == Some(out.len())) {
        let info = libjpeg_turbo_rs::decompress_into(bytes, format, out).map_err(|error| match error {
            JpegError::AllocationFailed { .. } => out_of_memory(ImageFormat::Jpeg),
            _ => damaged(ImageFormat::Jpeg, error),
        })?;
        if [info.height, info.width] != header.size {
            return Err(damaged(ImageFormat::Jpeg, "it has two sizes"));
        }
    }
    if header.layout.model == Model::Cmyk {
        // Adobe stores the inks inverted, and everyone follows.
        out.iter_mut().for_each(|ink| *ink = !*ink);
    }
    Ok(())
}
