//! WebP, GIF, BMP and TIFF. Of an animation or several pages, the first is read.

use std::io::Cursor;

use image::{ImageDecoder, ImageReader};

use super::pixels::Layout;
use super::{Header, ImageFormat, damaged};
use crate::error::Result;

pub(super) fn library_format(format: ImageFormat) -> image::ImageFormat {
    match format {
        ImageFormat::Jpeg => image::ImageFormat::Jpeg,
        ImageFormat::Png => image::ImageFormat::Png,
        ImageFormat::WebP => image::ImageFormat::WebP,
        ImageFormat::Gif => image::ImageFormat::Gif,
        ImageFormat::Bmp => image::ImageFormat::Bmp,
        ImageFormat::Tiff => image::ImageFormat::Tiff,
    }
}

fn open(bytes: &[u8], format: ImageFormat) -> Result<impl ImageDecoder> {
    let mut reader = ImageReader::with_format(Cursor::new(bytes), library_format(format));
    // Pixels are read only after the size has passed our own limit.
    reader.no_limits();
    reader.into_decoder().map_err(|error| damaged(format, error))
}

pub(super) fn header(bytes: &[u8], format: ImageFormat) -> Result<Header> {
    let decoder = open(bytes, format)?;
    let ((width, height), colour) = (decoder.dimensions(), decoder.color_type());
    let layout = match colour.bytes_per_pixel() / colour.channel_count() {
        size @ (1 | 2) => Layout::colour(colour.channel_count().into(), size == 2),
        _ => return Err(damaged(format, "samples of more than 16 bits are not supported")),
    };
    let header = Header::new(format, [height as usize, width as usize], layout);
    Ok(if format == ImageFormat::Gif { Header { stored_channels: 3, ..header } } else { header })
}

pub(super) fn read(bytes: &[u8], header: &Header, out: &mut [u8]) -> Result<()> {
    // These decoders leave transparent and skipped pixels unwritten.
    out.fill(0);
    open(bytes, header.format)?.read_image(out).map_err(|error| damaged(header.format, error))
}
