//! Image files to pixels, as height x width x channels.

mod alpha;
mod encode;
mod fit;
mod header;
mod jpeg;
mod pixels;
mod png;
mod rare;
mod squeeze;

pub use header::ImageFormat;
pub(crate) use header::LEAST_IMAGE;

use super::Context;
use super::arrays::{Arrays, decode_each};
use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::{Error, Partial, Result};
use crate::schema::{Channels, DType, Dim, Encoding, Field, Guess, Image};
use header::Header;
use pixels::Layout;

/// What headers alone may reserve for a batch. Beyond it, memory grows as images decode.
const MOST_RESERVED: usize = 256 << 20;

#[inline]
pub(super) fn sniff(bytes: &[u8]) -> Option<Guess> {
    let format = ImageFormat::of(bytes)?;
    let header = Header::read(bytes, format).ok()?;
    Some(Guess {
        encoding: Encoding::Image(Image::AS_STORED),
        dtype: header.layout.dtype(),
        dims: vec![Dim::Any, Dim::Any, Dim::Fixed(header.stored_channels)],
        siblings: Vec::new(),
        is_photo: format == ImageFormat::Jpeg,
    })
}

pub(super) fn decode(
    stored: &Column,
    field: &Field,
    options: &Image,
    context: Context<'_>,
) -> Partial<Column> {
    let dtype =
        field.stored_dtype.unwrap_or(if field.dtype == DType::UInt16 { DType::UInt16 } else { DType::UInt8 });
    let mut decoder = Decoder { options, dtype, fitter: fit::Fitter::default(), full: Buffer::default() };
    let size = |bytes: &[u8]| {
        let header = header_of(bytes).ok()?;
        let ([height, width], layout) = (options.size.unwrap_or(header.size), decoder.layout(&header).ok()?);
        let size = layout.size([height, width]);
        (header.fits(bytes) && context.limits.check_value(size as u64).is_ok()).then_some(size)
    };
    let capacity = stored.each_string().filter_map(size).fold(0, usize::saturating_add).min(MOST_RESERVED);
    decode_each(stored, field, context, capacity, |bytes, arrays| decoder.push(bytes, arrays))
}

fn header_of(bytes: &[u8]) -> Result<Header> {
    let unknown = || {
        let start = bytes[..bytes.len().min(16)].escape_ascii();
        let cause =
            format!("the value is no JPEG, PNG, WebP, GIF, BMP or TIFF image (it starts \"{start}\")");
        Error::corrupt(cause).remedy(
            "Raw pixels are declared with raw(...). \
             Pass over single bad values with on_error=\"skip\" (--on-error skip)",
        )
    };
    Header::read(bytes, ImageFormat::of(bytes).ok_or_else(unknown)?)
}

struct Decoder<'a> {
    options: &'a Image,
    /// Float32 means that the four channels of a PNG are the bytes of one number, as in TFDS.
    dtype: DType,
    fitter: fit::Fitter,
    /// An image before it is resized.
    full: Buffer,
}

impl Decoder<'_> {
    fn layout(&self, header: &Header) -> Result<Layout> {
        let wide = self.dtype == DType::UInt16;
        Ok(match self.options.channels {
            _ if self.dtype == DType::Float32 => Layout::colour(4, false),
            Channels::Count(channels) => Layout::colour(channels, wide),
            Channels::Indices if header.has_palette => Layout::colour(1, false),
            Channels::Indices => return Err(Error::schema("the image has no palette")),
            Channels::AsStored if header.layout.wide && !wide => {
                return Err(Error::schema("the image has 16 bits where 8 are expected"));
            }
            Channels::AsStored => Layout { channels: header.stored_channels, wide, ..header.layout },
        })
    }

    fn push(&mut self, bytes: &[u8], arrays: &mut Arrays<'_>) -> Result<()> {
        let header = header_of(bytes)?;
        let layout = self.layout(&header)?;
        arrays
            .context
            .limits
            .check_value(header.layout.size(header.size).max(layout.size(header.size)) as u64)?;
        if !header.fits(bytes) {
            return Err(damaged(header.format, "its header claims more pixels than its bytes can hold"));
        }
        let [height, width] = self.options.size.unwrap_or(header.size);
        let (dtype, channels) =
            if self.dtype == DType::Float32 { (self.dtype, 1) } else { (layout.dtype(), layout.channels) };
        let (options, seed) = (self.options, (arrays.context.seed)(arrays.row()));
        let read = |out: &mut [u8]| match options.channels {
            Channels::Indices => png::read_indices(bytes, out),
            _ => read_as(bytes, &header, layout, out),
        };
        arrays.push(dtype, &[height, width, channels], |out| {
            let mut random = fit::Random(seed);
            let flip = random.unit() < 0.5 && options.flip;
            if options.size.is_some() {
                self.full.truncate(0);
                read(self.full.append(layout.size(header.size)))?;
                self.fitter.fit(&self.full, header.size, layout, options, &mut random, out)?;
            } else {
                read(out)?;
            }
            if flip {
                pixels::mirror(out, width, layout);
            }
            Ok(())
        })
    }
}

/// Decodes straight into `out` if the file has that layout.
fn read_as(bytes: &[u8], header: &Header, layout: Layout, out: &mut [u8]) -> Result<()> {
    let decode = |out: &mut [u8]| match header.format {
        ImageFormat::Jpeg => jpeg::read(bytes, header, out),
        ImageFormat::Png => png::read(bytes, header, out),
        _ => rare::read(bytes, header, out),
    };
    // A library that panics on one image must cost only that record.
    let read = |out: &mut [u8]| {
        crate::panics::contained(|| decode(out))
            .unwrap_or_else(|| Err(damaged(header.format, "its decoder failed")))
    };
    if layout == header.layout {
        return read(out);
    }
    let mut own = Buffer::default();
    read(own.append(header.layout.size(header.size)))?;
    pixels::convert(&own, header.layout, out, layout);
    Ok(())
}

fn damaged(format: ImageFormat, cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the {} image cannot be decoded: {}", format.name(), cause.to_string().trim()))
}
