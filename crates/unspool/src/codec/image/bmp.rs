//! BMP, with the pixels of Pillow where the format leaves a choice.

use std::borrow::Cow;
use std::io::Cursor;

use image::codecs::bmp::{BmpDecoder, BmpEncoder};
use image::error::UnsupportedErrorKind;
use image::{ExtendedColorType as Colour, ImageDecoder, ImageError, ImageResult};

use super::header::{Header, ImageFormat, damaged, unsupported};
use super::pixels::{PixelLayout, expand_palette};
use crate::buffer::Buffer;
use crate::error::{Error, Result};

const FILE_HEADER: usize = 14;

fn failed(error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(what) => match what.kind() {
            UnsupportedErrorKind::GenericFeature(feature) => {
                unsupported(format_args!("a BMP of a rare kind ({feature})"))
            }
            _ => unsupported("a BMP of a rare kind"),
        },
        _ => damaged(ImageFormat::Bmp, error),
    }
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let decoder = BmpDecoder::new(Cursor::new(bytes)).map_err(failed)?;
    let ((width, height), channels) = (decoder.dimensions(), decoder.color_type().channel_count());
    let size = [height as usize, width as usize];
    let header = Header::new(ImageFormat::Bmp, size, PixelLayout::colour(channels.into(), false));
    // Runs can cover any area with a few bytes.
    let least_size = if has_runs(bytes) { 0 } else { header.least_size };
    Ok(Header { least_size, has_palette: decoder.get_palette().is_some(), ..header })
}

/// A field of a header that the library has accepted.
fn number(bytes: &[u8], at: usize) -> u32 {
    bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |number| u32::from_le_bytes(*number))
}

/// The header of OS/2 has 16-bit sides, three bytes for a colour, and no compression.
fn is_os2(bytes: &[u8]) -> bool {
    number(bytes, FILE_HEADER) == 12
}

fn bits(bytes: &[u8]) -> u32 {
    number(bytes, if is_os2(bytes) { 24 } else { 28 }) & 0xffff
}

fn has_runs(bytes: &[u8]) -> bool {
    !is_os2(bytes) && matches!(number(bytes, 30), 1 | 2)
}

/// Where the palette starts, its number of colours, and the bytes of each.
fn palette(bytes: &[u8]) -> [usize; 3] {
    let (used, size) = if is_os2(bytes) { (0, 3) } else { (number(bytes, 46), 4) };
    let count = if used == 0 { 1 << bits(bytes).min(8) } else { used };
    [FILE_HEADER + number(bytes, FILE_HEADER) as usize, count as usize, size]
}

fn decode(mut bytes: Cow<'_, [u8]>, header: &Header, out: &mut [u8]) -> Result<()> {
    let [start, count, size] = palette(&bytes);
    if header.has_palette && number(&bytes, 10) as usize == start {
        // Some writers leave the palette out of the pixels' offset.
        bytes.to_mut()[10..14].copy_from_slice(&((start + count * size) as u32).to_le_bytes());
    }
    // The decoder leaves skipped pixels unwritten.
    out.fill(0);
    BmpDecoder::new(Cursor::new(bytes)).and_then(|decoder| decoder.read_image(out)).map_err(failed)
}

pub(super) fn read(bytes: &[u8], header: &Header, out: &mut [u8]) -> Result<()> {
    if has_runs(bytes) {
        // A pixel that the runs skip has the first colour.
        let mut colours = [[0; 3]; 256];
        let decoder = BmpDecoder::new(Cursor::new(bytes)).map_err(failed)?;
        colours.iter_mut().zip(decoder.get_palette().unwrap_or_default()).for_each(|(to, from)| *to = *from);
        read_indices(bytes, header, &mut out[..header.size[0] * header.size[1]])?;
        expand_palette(out, 1, &colours);
        return Ok(());
    }
    decode(bytes.into(), header, out)?;
    if bits(bytes) == 16 {
        // The library rounds levels of 5 or 6 bits to the nearest of 8, and Pillow rounds down.
        let most = |band: usize| match number(bytes, 30) {
            3 => (1 << number(bytes, 54 + 4 * band).count_ones().clamp(1, 8)) - 1,
            _ => 31u32,
        };
        let most = [0, 1, 2].map(most);
        for pixel in out.chunks_exact_mut(header.layout.channels) {
            for (level, most) in pixel.iter_mut().zip(most) {
                *level = ((u32::from(*level) * most + 127) / 255 * 255 / most) as u8;
            }
        }
    }
    Ok(())
}

/// The library gives only the indices of plain 8-bit rows, so it reads a copy whose colours are their own indices.
pub(super) fn read_indices(bytes: &[u8], header: &Header, out: &mut [u8]) -> Result<()> {
    let ([start, count, size], mut copy) = (palette(bytes), bytes.to_vec());
    // The palette of OS/2 ends where the pixels start.
    let end = Some(number(bytes, 10) as usize).filter(|&end| end > start).unwrap_or(bytes.len());
    let colours = copy.get_mut(start..end).unwrap_or_default().chunks_mut(size).take(count);
    colours.zip(0..=255).for_each(|(colour, index)| colour.fill(index));
    let (mut greys, size) = (Buffer::default(), header.layout.size(header.size));
    decode(copy.into(), header, greys.try_reserve(size)?.append(size))?;
    out.iter_mut().zip(greys.chunks(header.layout.channels)).for_each(|(index, grey)| *index = grey[0]);
    Ok(())
}

pub(super) fn file(pixels: &[u8], [height, width]: [usize; 2], channels: usize) -> ImageResult<Vec<u8>> {
    if channels == 2 {
        // BMP has no grey with alpha, and the library would drop the alpha.
        let rgba: Vec<u8> =
            pixels.as_chunks().0.iter().flat_map(|&[grey, alpha]| [grey, grey, grey, alpha]).collect();
        return file(&rgba, [height, width], 4);
    }
    let colour = match channels {
        1 => Colour::L8,
        3 => Colour::Rgb8,
        _ => Colour::Rgba8,
    };
    let mut out = Vec::new();
    BmpEncoder::new(&mut out).encode(pixels, width as u32, height as u32, colour)?;
    Ok(out)
}
