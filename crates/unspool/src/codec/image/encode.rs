//! Pixels to image files.

use libjpeg_turbo_rs::{PixelFormat, Subsampling};

use super::deflate::deflate;
use super::{ImageFormat, bmp, tiff, webp};
use crate::buffer::Buffer;
use crate::column::Array;
use crate::error::{Error, Result};
use crate::schema::DType;
use crate::text::shape_text;

const JPEG_QUALITY: u8 = 95;
/// In smaller pictures, zlib's shorter code tables count.
const OWN_DEFLATER_FROM: usize = 128 << 10;

impl ImageFormat {
    /// A file of pixels that are height x width, or that by channels. Only JPEG loses detail.
    pub fn encode(self, pixels: &Array<'_>) -> Result<Vec<u8>> {
        let refuse = |cause: &dyn std::fmt::Display| {
            let (dtype, shape) = (pixels.dtype(), shape_text(pixels.shape()));
            Error::schema(format!("{dtype} of shape {shape} cannot be saved as {}: {cause}", self.name()))
                .remedy("Save it as .npy")
        };
        let (dtype, wide) = (pixels.dtype(), pixels.dtype() == DType::UInt16);
        let (height, width, channels) = match *pixels.shape() {
            [height @ 1..=0x7fff_ffff, width @ 1..=0x7fff_ffff, ref rest @ ..]
                if matches!(rest, [] | [1..=0xffff]) =>
            {
                (height, width, rest.first().copied().unwrap_or(1))
            }
            _ => return Err(refuse(&"an image is height x width x channels")),
        };
        match self {
            Self::Tiff if dtype.is_integer() || dtype.is_float() => {
                tiff::file(pixels.bytes(), [height, width, channels], dtype)
                    .ok_or_else(|| refuse(&"it is too large"))
            }
            Self::Tiff => Err(refuse(&"it holds integers and floats")),
            _ if !Self::holds_colours(pixels) => Err(refuse(&"it holds uint8 or uint16 in 1 to 4 channels")),
            Self::Png => {
                png_file(pixels.bytes(), height, width, channels, wide).map_err(|error| refuse(&error))
            }
            Self::Gif => Err(refuse(&"a GIF would lose colours")),
            Self::Jpeg => {
                let colours = if channels < 3 { 1 } else { 3 };
                let each = || pixels.bytes().chunks_exact(channels);
                if wide || (channels > colours && each().any(|pixel| pixel[colours] != 255)) {
                    return Err(refuse(&"it has 8 bits and no transparency"));
                }
                let opaque: Option<Vec<u8>> = (channels > colours)
                    .then(|| each().flat_map(|pixel| &pixel[..colours]).copied().collect());
                let format = if colours == 1 { PixelFormat::Grayscale } else { PixelFormat::Rgb };
                libjpeg_turbo_rs::compress(
                    opaque.as_deref().unwrap_or(pixels.bytes()),
                    width,
                    height,
                    format,
                    JPEG_QUALITY,
                    Subsampling::S444,
                )
                .map_err(|error| refuse(&error))
            }
            _ if wide => Err(refuse(&"it has 8 bits")),
            Self::WebP => {
                webp::file(pixels.bytes(), [height, width], channels).map_err(|error| refuse(&error))
            }
            Self::Bmp => bmp::file(pixels.bytes(), [height, width], channels).map_err(|error| refuse(&error)),
        }
    }
}

fn png_file(
    pixels: &[u8],
    height: usize,
    width: usize,
    channels: usize,
    wide: bool,
) -> Result<Vec<u8>, png::EncodingError> {
    use png::ColorType::{Grayscale, GrayscaleAlpha, Rgb, Rgba};
    let mut out = Vec::new();
    let mut encoder = png::Encoder::new(&mut out, width as u32, height as u32);
    encoder.set_color([Grayscale, GrayscaleAlpha, Rgb, Rgba][channels - 1]);
    encoder.set_depth(if wide { png::BitDepth::Sixteen } else { png::BitDepth::Eight });
    encoder.set_deflate_compression(png::DeflateCompression::Level(2));
    encoder.set_filter(png::Filter::Up);
    let mut pixels = std::borrow::Cow::Borrowed(pixels);
    if wide {
        crate::codec::raw::normalise(pixels.to_mut(), DType::UInt16, true);
    }
    let mut writer = encoder.write_header()?;
    if pixels.len() < OWN_DEFLATER_FROM {
        writer.write_image_data(&pixels)?;
    } else {
        let packed = deflate(&filter_up(&pixels, pixels.len() / height));
        packed.chunks(1 << 30).try_for_each(|chunk| writer.write_chunk(png::chunk::IDAT, chunk))?;
    }
    writer.finish()?;
    Ok(out)
}

/// PNG's filter `Up`: each row minus the one above.
fn filter_up(pixels: &[u8], stride: usize) -> Buffer {
    let (mut rows, blank) = (Buffer::with_capacity(pixels.len() + pixels.len() / stride), vec![0; stride]);
    for (row, above) in pixels.chunks(stride).zip([&blank[..]].into_iter().chain(pixels.chunks(stride))) {
        rows.push(2u8);
        for ((out, byte), above) in rows.append::<u8>(stride).iter_mut().zip(row).zip(above) {
            *out = byte.wrapping_sub(*above);
        }
    }
    rows
}
