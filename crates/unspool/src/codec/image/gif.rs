//! The first frame of a GIF, placed on its screen as Pillow places it.

use gif::{DecodeOptions, Decoder, DecodingError};

use super::header::{Header, ImageFormat, damaged, out_of_memory, unsupported};
use super::pixels::{PixelLayout, expand_palette};
use crate::buffer::Buffer;
use crate::error::{Error, Result};

struct FirstFrame<'a> {
    decoder: Decoder<&'a [u8]>,
    /// Of the screen, grown to hold the frame.
    size: [usize; 2],
    /// Left, top, width and height.
    place: [usize; 4],
    transparent: Option<u8>,
}

fn failed(error: DecodingError) -> Error {
    match error {
        DecodingError::OutOfMemory => out_of_memory(ImageFormat::Gif),
        _ if error.to_string().contains("no color table") => unsupported("a GIF with no palette"),
        _ => damaged(ImageFormat::Gif, error),
    }
}

impl<'a> FirstFrame<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self> {
        let mut options = DecodeOptions::new();
        options.allow_unknown_blocks(true);
        let mut decoder = options.read_info(bytes).map_err(failed)?;
        let frame = decoder.next_frame_info().map_err(failed)?;
        let frame = frame.ok_or_else(|| damaged(ImageFormat::Gif, "it has no frame"))?;
        let place @ [left, top, width, height] =
            [frame.left, frame.top, frame.width, frame.height].map(usize::from);
        let transparent = frame.transparent;
        let size = [(top + height).max(decoder.height().into()), (left + width).max(decoder.width().into())];
        Ok(Self { decoder, size, place, transparent })
    }

    fn read_indices(&mut self, out: &mut [u8]) -> Result<()> {
        let [left, top, width, height] = self.place;
        if [height, width] == self.size {
            return self.decoder.read_into_buffer(out).map_err(failed);
        }
        let mut frame = Buffer::default();
        self.decoder
            .read_into_buffer(frame.try_reserve(width * height)?.append(width * height))
            .map_err(failed)?;
        out.fill(self.transparent.unwrap_or(0));
        for (row, line) in out.chunks_mut(self.size[1]).skip(top).zip(frame.chunks(width.max(1))) {
            row[left..][..width].copy_from_slice(line);
        }
        Ok(())
    }
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let FirstFrame { size, transparent, .. } = FirstFrame::open(bytes)?;
    let layout = PixelLayout::colour(3 + usize::from(transparent.is_some()), false);
    Ok(Header {
        stored_channels: 3,
        has_palette: true,
        least_size: 0,
        ..Header::new(ImageFormat::Gif, size, layout)
    })
}

pub(super) fn read(bytes: &[u8], header: &Header, out: &mut [u8]) -> Result<()> {
    let mut frame = FirstFrame::open(bytes)?;
    let mut colours = [[0, 0, 0, 255]; 256];
    for (colour, stored) in colours.iter_mut().zip(frame.decoder.palette().map_err(failed)?.chunks_exact(3)) {
        colour[..3].copy_from_slice(stored);
    }
    frame.transparent.into_iter().for_each(|index| colours[usize::from(index)][3] = 0);
    frame.read_indices(&mut out[..header.size[0] * header.size[1]])?;
    match header.layout.channels {
        3 => expand_palette(out, 1, &colours.map(|[red, green, blue, _]| [red, green, blue])),
        _ => expand_palette(out, 1, &colours),
    }
    Ok(())
}

pub(super) fn read_indices(bytes: &[u8], out: &mut [u8]) -> Result<()> {
    FirstFrame::open(bytes)?.read_indices(out)
}
