//! The bytes of one strip or tile, by the library for its compression.

use std::io::{self, Read};

use hayro_ccitt::{DecodeSettings, EncodingMode};
use weezl::decode::Configuration;
use weezl::{BitOrder, LzwStatus};

use super::page::{Page, Photometric, bad_tags};
use super::tags::Tag;
use crate::buffer::Buffer;
use crate::codec::image::header::{Header, ImageFormat, damaged, unsupported};
use crate::codec::image::pixels::PixelLayout;
use crate::codec::image::{jpeg, webp};
use crate::error::{Error, Result};

/// What the largest preset of xz takes, and a little more.
const LZMA_MEMORY: u64 = 80 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compression {
    None,
    /// The runs of Group 3, with each row on a byte of its own.
    ModifiedHuffman,
    Group3,
    Group4,
    Lzw,
    Jpeg,
    Deflate,
    PackBits,
    Lzma,
    Zstd,
    WebP,
}

impl Compression {
    pub fn of(code: usize) -> Result<Self> {
        let name = match code {
            1 => return Ok(Self::None),
            2 => return Ok(Self::ModifiedHuffman),
            3 => return Ok(Self::Group3),
            4 => return Ok(Self::Group4),
            5 => return Ok(Self::Lzw),
            7 => return Ok(Self::Jpeg),
            8 | 32946 => return Ok(Self::Deflate),
            32773 => return Ok(Self::PackBits),
            34925 => return Ok(Self::Lzma),
            50000 | 34926 => return Ok(Self::Zstd),
            50001 | 34927 => return Ok(Self::WebP),
            6 => "old-style JPEG",
            32809 => "ThunderScan",
            33003..=33005 | 34712 => "JPEG 2000",
            34676 | 34677 => "SGILog",
            34887 => "LERC",
            34933 => "PNG",
            22610 | 34934 => "JPEG XR",
            50002 | 52546 => "JPEG XL",
            _ => return Err(unsupported(format_args!("a TIFF with compression {code}"))),
        };
        Err(unsupported(format_args!("a TIFF with {name} compression")))
    }

    /// Refuses pixels that its decoder cannot give.
    pub fn check(self, bits: usize, samples: usize) -> Result<()> {
        let name = match (self, bits, samples) {
            (Self::Jpeg, 8, 1 | 3 | 4) | (Self::WebP, 8, 3 | 4) => return Ok(()),
            (Self::Jpeg, ..) => "JPEG",
            (Self::WebP, ..) => "WebP",
            (Self::ModifiedHuffman | Self::Group3 | Self::Group4, ..) if (bits, samples) != (1, 1) => "fax",
            _ => return Ok(()),
        };
        Err(unsupported(format_args!("a TIFF with {name} compression of {samples} bands of {bits} bits")))
    }

    /// Whether each chunk is an image file.
    pub fn is_image(self) -> bool {
        matches!(self, Self::Jpeg | Self::WebP)
    }

    pub fn has_predictor(self) -> bool {
        self != Self::None && !self.is_image()
    }

    /// The most bytes that one gives, where there is such a bound.
    pub fn best_ratio(self) -> Option<usize> {
        match self {
            Self::None => Some(1),
            Self::PackBits => Some(64),
            Self::Deflate | Self::Jpeg => Some(1032),
            Self::Lzw => Some(2731),
            _ => None,
        }
    }
}

fn cut() -> Error {
    damaged(ImageFormat::Tiff, "a strip or tile is cut")
}

fn failed(error: impl std::fmt::Display) -> Error {
    damaged(ImageFormat::Tiff, error)
}

/// Fills `out` with the first rows of a chunk.
pub(super) fn decompress(page: &Page<'_>, data: &[u8], out: &mut [u8]) -> Result<()> {
    match page.compression {
        Compression::None => data.get(..out.len()).map(|data| out.copy_from_slice(data)).ok_or_else(cut),
        Compression::ModifiedHuffman | Compression::Group3 | Compression::Group4 => fax(page, data, out),
        Compression::Lzw => lzw(data, out),
        Compression::Jpeg => jpeg(page, data, out),
        Compression::Deflate => stream(flate2::bufread::ZlibDecoder::new(data), out),
        Compression::PackBits => pack_bits(data, out).ok_or_else(cut),
        Compression::Lzma => {
            let decoder = liblzma::stream::Stream::new_stream_decoder(LZMA_MEMORY, 0).map_err(failed)?;
            stream(liblzma::bufread::XzDecoder::new_stream(data, decoder), out)
        }
        Compression::Zstd => stream(zstd::Decoder::with_buffer(data)?.single_frame(), out),
        Compression::WebP => {
            // An opaque tile of an image with alpha is stored without it.
            let header =
                Header { layout: PixelLayout::colour(page.chunk_samples(), false), ..webp::header(data)? };
            first_rows(page, &header, out, |out| webp::read(data, &header, out))
        }
    }
}

fn stream(mut decoder: impl Read, out: &mut [u8]) -> Result<()> {
    // Reading on reaches the checksum.
    decoder.read_exact(out).and_then(|()| decoder.read(&mut [0])).map(drop).map_err(|error| {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => cut(),
            _ => failed(error),
        }
    })
}

fn lzw(mut data: &[u8], mut out: &mut [u8]) -> Result<()> {
    // libtiff tells the codes of its early versions by the same start.
    let configuration = match data {
        [0, second, ..] if second & 1 == 1 => Configuration::new(BitOrder::Lsb, 8),
        _ => Configuration::with_tiff_size_switch(BitOrder::Msb, 8),
    };
    let mut decoder = configuration.with_yield_on_full_buffer(true).build();
    while !out.is_empty() {
        let step = decoder.decode_bytes(data, out);
        (data, out) = (&data[step.consumed_in..], &mut out[step.consumed_out..]);
        if !out.is_empty() && !matches!(step.status.map_err(failed)?, LzwStatus::Ok) {
            return Err(cut());
        }
    }
    Ok(())
}

fn pack_bits(mut data: &[u8], mut out: &mut [u8]) -> Option<()> {
    while !out.is_empty() {
        let code = data.split_off_first()?.cast_signed();
        let count = if code == i8::MIN { 0 } else { out.len().min(usize::from(code.unsigned_abs()) + 1) };
        let run = out.split_off_mut(..count)?;
        match code {
            0.. => run.copy_from_slice(data.split_off(..count)?),
            i8::MIN => {}
            _ => run.fill(*data.split_off_first()?),
        }
    }
    Some(())
}

/// The rows that are still to be drawn, and their width.
struct FaxRows<'a>(std::slice::ChunksExactMut<'a, u8>, u32);

impl hayro_ccitt::Decoder for FaxRows<'_> {
    fn push_row(&mut self, changes: &[u32]) {
        let Some(row) = self.0.next() else { return };
        row.fill(0);
        for black in changes.chunks(2) {
            let end = black.get(1).map_or(self.1, |&end| end.min(self.1));
            (black[0]..end).for_each(|x| row[x as usize / 8] |= 0x80 >> (x % 8));
        }
    }
}

fn fax(page: &Page<'_>, data: &[u8], out: &mut [u8]) -> Result<()> {
    let is_2d = page.tags.first_or(Tag::T4Options, 0).ok_or_else(bad_tags)? & 1 == 1;
    let settings = DecodeSettings {
        columns: page.chunk[1] as u32,
        rows: (out.len() / page.row_size()) as u32,
        end_of_block: page.compression == Compression::Group4,
        end_of_line: page.compression == Compression::Group3,
        rows_are_byte_aligned: page.compression == Compression::ModifiedHuffman,
        encoding: match page.compression {
            Compression::Group4 => EncodingMode::Group4,
            Compression::Group3 if is_2d => EncodingMode::Group3_2D,
            _ => EncodingMode::Group3_1D,
        },
        strict: true,
        cancel: None,
    };
    let mut rows = FaxRows(out.chunks_exact_mut(page.row_size()), settings.columns);
    let outcome = hayro_ccitt::decode(data, &mut rows, &settings);
    if rows.0.len() == 0 { Ok(()) } else { Err(outcome.map_or_else(failed, |_| cut())) }
}

/// Makes a whole file of the chunk, with the tables that all chunks share.
fn jpeg(page: &Page<'_>, data: &[u8], out: &mut [u8]) -> Result<()> {
    let tables = page.tags.values(Tag::JpegTables).ok_or_else(bad_tags)?.bytes;
    let tables = tables.get(2..tables.len().saturating_sub(2)).unwrap_or_default();
    // Only the TIFF knows whether the colours were transformed. Adobe's marker tells the decoder.
    let transform = [u8::from(page.photometric == Photometric::YCbCr)];
    let start = b"\xff\xd8\xff\xee\0\x0eAdobe\0\x64\0\0\0\0";
    let file = [start, &transform[..], tables, data.get(2..).ok_or_else(cut)?].concat();
    let header = Header::read(&file, ImageFormat::Jpeg)?;
    first_rows(page, &header, out, |out| jpeg::read(&file, &header, out))?;
    if page.chunk_samples() == 4 {
        // A JPEG file has its inks inverted, and a TIFF does not.
        out.iter_mut().for_each(|ink| *ink = !*ink);
    }
    Ok(())
}

/// Of a chunk that is an image, which `read` decodes whole.
fn first_rows(
    page: &Page<'_>,
    header: &Header,
    out: &mut [u8],
    read: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<()> {
    let size = header.layout.size(header.size);
    let is_alike = header.size[1] == page.chunk[1] && header.layout.pixel_size() == page.chunk_samples();
    if !is_alike || header.size[0] > page.chunk[0] || size < out.len() {
        return Err(failed("a strip or tile has another size than its tags say"));
    }
    if size == out.len() {
        return read(out);
    }
    let mut whole = Buffer::default();
    read(whole.try_reserve(size)?.append(size))?;
    out.copy_from_slice(&whole[..out.len()]);
    Ok(())
}
