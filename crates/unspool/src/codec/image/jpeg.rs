//! JPEG, with the pixels of libjpeg-turbo's accurate decoder.

use libjpeg_turbo_rs::{JpegError, PixelFormat};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::pixels::{Model, PixelLayout};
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
                return Some(Header::new(
                    ImageFormat::Jpeg,
                    size,
                    PixelLayout {
                        model: if channels == 4 { Model::Cmyk } else { Model::Colour },
                        ..PixelLayout::colour(channels.into(), false)
                    },
                ));
            }
            [] | [0xff, 0xda | 0xd9, ..] => return None,
            [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..)?
            }
            _ => &rest[1..],
        };
    }
}

/// zune-jpeg is the faster, but only its strict mode notices half a file, and that also refuses
/// some files that libjpeg reads. So a port of libjpeg-turbo has the last word.
pub(super) fn read(bytes: &[u8], header: &Header, out: &mut [u8]) -> Result<()> {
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
