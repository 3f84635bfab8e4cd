//! PNG.

use std::io::Cursor;

use png::{Decoder, DecodingError, Limits, Reader, Transformations};

use super::pixels::PixelLayout;
use super::{Header, ImageFormat, damaged, out_of_memory};
use crate::error::{Error, Result};

pub(super) fn header(bytes: &[u8]) -> Option<Header> {
    let number = |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    let &[depth, colour] = bytes.get(24..)?.first_chunk().filter(|_| &bytes[12..16] == b"IHDR")?;
    let chunks = std::iter::successors(Some(8), |at| Some(at + 12 + number(*at)?))
        .map_while(|at| bytes.get(at + 4..at + 8));
    let keyed = usize::from(chunks.take_while(|name| name != b"IDAT").any(|name| name == b"tRNS"));
    let (stored_channels, channels) = match colour {
        0 => (1, 1 + keyed),
        2 => (3, 3 + keyed),
        3 => (3 + keyed, 3 + keyed),
        4 => (2, 2),
        6 => (4, 4),
        _ => return None,
    };
    let header =
        Header::new(ImageFormat::Png, [number(20)?, number(16)?], PixelLayout::colour(channels, depth == 16));
    Some(Header { stored_channels, has_palette: colour == 3, ..header })
}

fn failed(error: DecodingError) -> Error {
    match error {
        DecodingError::LimitsExceeded => out_of_memory(ImageFormat::Png),
        _ => damaged(ImageFormat::Png, error),
    }
}

fn open(bytes: &[u8], transformations: Transformations) -> Result<Reader<Cursor<&[u8]>>> {
    // The size has passed our own limit.
    let mut decoder = Decoder::new_with_limits(Cursor::new(bytes), Limits { bytes: usize::MAX });
    decoder.set_transformations(transformations);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    decoder.read_info().map_err(failed)
}

pub(super) fn read(bytes: &[u8], header: &Header, out: &mut [u8]) -> Result<()> {
    let frame = open(bytes, Transformations::EXPAND)?.next_frame(out).map_err(failed)?;
    if frame.buffer_size() != out.len() {
        return Err(damaged(ImageFormat::Png, "its chunks contradict its header"));
    }
    if header.layout.dtype.size() == 2 {
        crate::codec::raw::normalise(out, header.layout.dtype, true);
    }
    Ok(())
}

pub(super) fn read_indices(bytes: &[u8], out: &mut [u8]) -> Result<()> {
    let mut packed = vec![0; out.len()];
    let frame = open(bytes, Transformations::IDENTITY)?.next_frame(&mut packed).map_err(failed)?;
    let (bits, width) = (frame.bit_depth as usize, frame.width as usize);
    for (row, line) in out.chunks_mut(width).zip(packed.chunks(frame.line_size)) {
        for (x, index) in row.iter_mut().enumerate() {
            *index = line[x * bits / 8] << (x * bits % 8) >> (8 - bits);
        }
    }
    Ok(())
}
