//! BMP.

use std::io::Cursor;

use image::codecs::bmp::{BmpDecoder, BmpEncoder};
use image::{ExtendedColorType as Colour, ImageDecoder, ImageError, ImageResult};

use super::header::{Header, ImageFormat, damaged, unsupported};
use super::pixels::PixelLayout;
use crate::error::{Error, Result};

const FILE_HEADER: usize = 14;

fn failed(error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(what) => unsupported(format_args!("a BMP of a rare kind ({})", what.kind())),
        _ => damaged(ImageFormat::Bmp, error),
    }
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let decoder = BmpDecoder::new(Cursor::new(bytes)).map_err(failed)?;
    let ((width, height), channels) = (decoder.dimensions(), decoder.color_type().channel_count());
    let size = [height as usize, width as usize];
    let header = Header::new(ImageFormat::Bmp, size, PixelLayout::colour(channels.into(), false));
    // Runs can cover any area with a few bytes.
    let least_size = if matches!(bytes.get(30), Some(1 | 2)) { 0 } else { header.least_size };
    Ok(Header { least_size, has_palette: decoder.get_palette().is_some(), ..header })
}

pub(super) fn read(bytes: &[u8], out: &mut [u8]) -> Result<()> {
    // The decoder leaves skipped pixels unwritten.
    out.fill(0);
    BmpDecoder::new(Cursor::new(bytes)).and_then(|decoder| decoder.read_image(out)).map_err(failed)
}

/// The library gives only the indices of plain 8-bit rows, so it reads a copy whose colours are their own indices.
pub(super) fn read_indices(bytes: &[u8], header: &Header, out: &mut [u8]) -> Result<()> {
    let number = |at: usize| u32::from_le_bytes(std::array::from_fn(|n| bytes[at + n])) as usize;
    let (pixels_at, info_size) = (number(10), number(FILE_HEADER));
    let mut copy = bytes.to_vec();
    let palette = copy
        .get_mut(FILE_HEADER + info_size..pixels_at)
        .ok_or_else(|| damaged(ImageFormat::Bmp, "its palette is cut"))?;
    for (colour, index) in palette.chunks_mut(if info_size == 12 { 3 } else { 4 }).zip(0..=255) {
        colour.fill(index);
    }
    let (mut colours, size) = (crate::buffer::Buffer::default(), header.layout.size(header.size));
    read(&copy, colours.try_reserve(size)?.append(size))?;
    out.iter_mut().zip(colours.chunks(header.layout.channels)).for_each(|(index, colour)| *index = colour[0]);
    Ok(())
}

pub(super) fn file(pixels: &[u8], [height, width]: [usize; 2], channels: usize) -> ImageResult<Vec<u8>> {
    let (mut out, colour) =
        (Vec::new(), [Colour::L8, Colour::La8, Colour::Rgb8, Colour::Rgba8][channels - 1]);
    BmpEncoder::new(&mut out).encode(pixels, width as u32, height as u32, colour)?;
    Ok(out)
}
