//! What the tags say of a page: its samples, their meaning, and the strips or tiles that hold them.

use super::compression::Compression;
use super::tags::{Tag, Tags, Values};
use crate::codec::image::header::{ImageFormat, damaged, unsupported};
use crate::codec::image::pixels::{Model, PixelLayout};
use crate::error::{Error, Result};
use crate::schema::DType;

/// A small image may lie in a tile with sides up to this.
const LARGE_TILE: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Photometric {
    WhiteIsZero,
    BlackIsZero,
    Rgb,
    Palette,
    Cmyk,
    /// Only under JPEG, whose decoder gives RGB.
    YCbCr,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Predictor {
    None,
    Horizontal,
    FloatingPoint,
}

pub(super) struct Page<'a> {
    pub tags: Tags<'a>,
    /// Height and width.
    pub size: [usize; 2],
    /// In a pixel.
    pub samples: usize,
    /// In a sample.
    pub bits: usize,
    pub photometric: Photometric,
    /// What decoding gives, with a palette expanded.
    pub layout: PixelLayout,
    pub compression: Compression,
    pub predictor: Predictor,
    /// Whether the bits of each byte are stored from the lowest.
    pub is_reversed: bool,
    /// The height and width of a chunk, which is a strip or a tile.
    pub chunk: [usize; 2],
    /// 1, or `samples` if each band has chunks of its own.
    pub planes: usize,
    pub offsets: Values<'a>,
    pub byte_counts: Values<'a>,
}

pub(super) fn bad_tags() -> Error {
    damaged(ImageFormat::Tiff, "its tags are cut or damaged")
}

impl<'a> Page<'a> {
    pub fn first(file: &'a [u8]) -> Result<Self> {
        Self::of(Tags::read(file).ok_or_else(bad_tags)?)
    }

    pub fn of(tags: Tags<'a>) -> Result<Self> {
        let values = |tag| tags.values(tag).ok_or_else(bad_tags);
        let first_or = |tag, default| tags.first_or(tag, default).ok_or_else(bad_tags);
        let size @ [height, width] = [first_or(Tag::ImageLength, 0)?, first_or(Tag::ImageWidth, 0)?];
        let samples = first_or(Tag::SamplesPerPixel, 1)?;
        if !size.iter().all(|side| (1..1 << 32).contains(side)) || !(1..1 << 16).contains(&samples) {
            return Err(bad_tags());
        }
        let compression = Compression::of(first_or(Tag::Compression, 1)?)?;
        if first_or(Tag::ImageDepth, 1)? > 1 {
            return Err(unsupported("a TIFF of a volume"));
        }
        let for_all_bands = |tag| {
            let first = first_or(tag, 1)?;
            let is_shared = values(tag)?.iter().take(samples).all(|value| value == first);
            if is_shared { Ok(first) } else { Err(unsupported("a TIFF whose bands differ in type")) }
        };
        let bits = for_all_bands(Tag::BitsPerSample)?;
        let dtype = dtype(for_all_bands(Tag::SampleFormat)?, bits)?;
        let planes = if first_or(Tag::PlanarConfiguration, 1)? == 2 { samples } else { 1 };
        compression.check(bits, samples / planes)?;
        let photometric = match first_or(Tag::Photometric, 0)? {
            // As in Pillow and tifffile, deeper samples are measurements and stay as they are.
            0 if dtype == DType::UInt8 && samples == 1 => Photometric::WhiteIsZero,
            2 if samples >= 3 => Photometric::Rgb,
            3 if dtype == DType::UInt8 => Photometric::Palette,
            5 if samples >= 4 && first_or(Tag::InkSet, 1)? == 1 => Photometric::Cmyk,
            6 if samples == 3 && planes == 1 && compression == Compression::Jpeg => Photometric::YCbCr,
            6 if samples > 1 => return Err(unsupported("a TIFF of YCbCr colours")),
            0..=6 => Photometric::BlackIsZero,
            8..=10 => return Err(unsupported("a TIFF of Lab colours")),
            other => return Err(unsupported(format_args!("a TIFF of photometric interpretation {other}"))),
        };
        let predictor = match first_or(Tag::Predictor, 1)? {
            _ if !compression.has_predictor() => Predictor::None,
            0 | 1 => Predictor::None,
            2 if bits == 8 * dtype.size() => Predictor::Horizontal,
            3 if bits == 8 * dtype.size() => Predictor::FloatingPoint,
            other => return Err(unsupported(format_args!("a TIFF of {bits} bits with predictor {other}"))),
        };
        let chunk = match first_or(Tag::TileWidth, 0)? {
            0 => [
                Some(first_or(Tag::RowsPerStrip, 0)?)
                    .filter(|rows| (1..height).contains(rows))
                    .unwrap_or(height),
                width,
            ],
            across => [first_or(Tag::TileLength, 0)?, across],
        };
        // Some writers list tiles under the tags for strips.
        let either = |tiles, strips| values(if values(tiles)?.len() > 0 { tiles } else { strips });
        let page = Self {
            tags,
            size,
            samples,
            bits,
            photometric,
            layout: layout(photometric, samples, dtype, values(Tag::ExtraSamples)?.get(0)),
            compression,
            predictor,
            is_reversed: first_or(Tag::FillOrder, 1)? == 2 && !compression.is_image(),
            chunk,
            planes,
            offsets: either(Tag::TileOffsets, Tag::StripOffsets)?,
            byte_counts: either(Tag::TileByteCounts, Tag::StripByteCounts)?,
        };
        let is_likely = |axis: usize| (1..=LARGE_TILE.max(2 * size[axis])).contains(&chunk[axis]);
        let is_sound = is_likely(0) && is_likely(1) && page.offsets.len() / planes >= page.chunks_in_plane();
        if is_sound { Ok(page) } else { Err(bad_tags()) }
    }

    pub fn chunks_across(&self) -> usize {
        self.size[1].div_ceil(self.chunk[1])
    }

    pub fn chunks_in_plane(&self) -> usize {
        self.size[0].div_ceil(self.chunk[0]) * self.chunks_across()
    }

    /// In a pixel of a chunk.
    pub fn chunk_samples(&self) -> usize {
        self.samples / self.planes
    }

    /// The bytes in a row of a chunk, once decompressed.
    pub fn row_size(&self) -> usize {
        (self.chunk[1] * self.chunk_samples() * self.bits).div_ceil(8)
    }

    /// Whether GDAL has left the chunk out, as it holds no data.
    pub fn is_absent(&self, chunk: usize) -> bool {
        self.offsets.get(chunk) == Some(0) && self.byte_counts.get(chunk) == Some(0)
    }
}

fn dtype(sample_format: usize, bits: usize) -> Result<DType> {
    Ok(match (sample_format, bits) {
        (_, 0) => return Err(bad_tags()),
        (1 | 4, ..=8) => DType::UInt8,
        (1 | 4, ..=16) => DType::UInt16,
        (1 | 4, ..=23 | 25..=32) => DType::UInt32,
        (1 | 4, 64) => DType::UInt64,
        (2, 8) => DType::Int8,
        (2, 16) => DType::Int16,
        (2, 32) => DType::Int32,
        (2, 64) => DType::Int64,
        (3, 16) => DType::Float16,
        (3, 32) => DType::Float32,
        (3, 64) => DType::Float64,
        (5 | 6, _) => return Err(unsupported("a TIFF of complex numbers")),
        _ => return Err(unsupported(format_args!("a TIFF of {bits} bits in sample format {sample_format}"))),
    })
}

/// `extra` is the meaning of the first sample after the colours.
pub(super) fn layout(
    photometric: Photometric,
    samples: usize,
    dtype: DType,
    extra: Option<usize>,
) -> PixelLayout {
    let (channels, colours) = match photometric {
        Photometric::WhiteIsZero | Photometric::BlackIsZero => (samples, 1),
        Photometric::Rgb | Photometric::YCbCr => (samples, 3),
        Photometric::Palette => (samples + 2, 3),
        Photometric::Cmyk => return PixelLayout { channels: samples, dtype, model: Model::Cmyk },
    };
    let model = match (channels - colours, extra) {
        (0, _) => Model::Colour,
        (1, Some(1)) => Model::Premultiplied,
        (1, Some(2..)) => Model::Colour,
        (1, None) if colours == 3 => Model::Colour,
        // GDAL calls three bands grey unless they have 8 bits.
        _ if channels == 3 => Model::Colour,
        _ if colours == 3 => Model::RgbAndBands,
        _ => Model::Bands,
    };
    PixelLayout { channels, dtype, model }
}
