//! Image files to pixels. Each is admitted by its header, placed, decoded and rendered.

mod deflate;
mod encode;
mod filter;
mod header;
mod jpeg;
mod of_arrays;
mod orientation;
mod other_formats;
mod pixels;
mod placement;
mod png;
mod render;
mod resize;

pub use header::ImageFormat;
pub(crate) use header::LEAST_IMAGE;
pub(crate) use of_arrays::of_arrays;
pub(crate) use orientation::Orientation;
pub(crate) use placement::{Placement, View};

use super::Context;
use super::arrays::{Arrays, decode_each};
use crate::allowance;
use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::{Error, Partial, Result};
use crate::schema::{Channels, ContentGuess, DType, Dim, Encoding, Field, Image};
use header::Header;
use pixels::PixelLayout;
use placement::Picture;
use render::{Pixels, Renderer, Samples};

/// A library's own buffers of this size are tried for first, since it aborts if it cannot have them.
const TRIED_FROM: usize = 16 << 20;
/// What headers alone may reserve for a batch. Beyond it, memory grows as images decode.
const MOST_RESERVED: usize = 256 << 20;

#[inline]
pub(super) fn sniff(bytes: &[u8]) -> Option<ContentGuess> {
    let format = ImageFormat::of(bytes)?;
    let header = Header::read(bytes, format).ok()?;
    Some(ContentGuess {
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
    let mut decoder = Decoder::new(field, options);
    let admitted = decoder.admit_all(stored, context);
    let (mut kept, mut working) = (0usize, 0);
    for image in admitted.iter().flatten() {
        let shape = decoder.renderer.output(image.samples, &image.placement).1;
        kept = kept.saturating_add(shape.into_iter().fold(field.dtype.size(), usize::saturating_mul));
        working = working.max(decoder.working_size(image));
    }
    let room = allowance::expect(kept.saturating_add(working));
    let capacity = if room.is_ok() { kept.min(MOST_RESERVED) } else { 0 };
    decode_each(stored, field, context, capacity, |bytes, arrays| {
        room.clone()?;
        let image = admitted[arrays.row()].as_ref().map_err(Error::clone)?;
        decoder.push(bytes, image, arrays)
    })
}

/// The placement of the picture at this index of a column.
fn place(options: &Image, picture: Picture, index: usize, context: Context<'_>) -> Placement {
    let lead = context.view.and_then(|view| view.lead(index));
    let seed = if options.is_random() { (context.seed)(index) } else { 0 };
    let placement = Placement::new(options, picture, seed, lead.as_ref());
    context.view.inspect(|view| view.note(index, &placement));
    placement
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

/// An image that may be decoded.
struct Admitted {
    header: Header,
    /// What to decode it to.
    layout: PixelLayout,
    /// What those bytes are to the renderer.
    samples: Samples,
    placement: Placement,
}

struct Decoder<'a> {
    options: &'a Image,
    /// Float32 means that the four channels of a PNG are the bytes of one number, as in TFDS.
    dtype: DType,
    /// Whether levels become 0 to 1, for which each image keeps its own depth.
    is_scaled: bool,
    renderer: Renderer<'a>,
    /// An image before it is rendered.
    decoded: Buffer,
}

impl<'a> Decoder<'a> {
    fn new(field: &'a Field, options: &'a Image) -> Self {
        let dtype = field.stored_dtype.unwrap_or(if field.dtype == DType::UInt16 {
            DType::UInt16
        } else {
            DType::UInt8
        });
        let is_scaled = options.is_scaled(field.dtype, field.stored_dtype);
        Self {
            options,
            dtype,
            is_scaled,
            renderer: Renderer::new(field, options),
            decoded: Buffer::default(),
        }
    }

    fn layout(&self, header: &Header) -> Result<PixelLayout> {
        let wide = self.dtype == DType::UInt16 || (self.is_scaled && header.layout.wide);
        Ok(match self.options.channels {
            _ if self.dtype == DType::Float32 => PixelLayout::colour(4, false),
            Channels::Count(channels) => PixelLayout::colour(channels, wide),
            Channels::Indices if header.has_palette => PixelLayout::colour(1, false),
            Channels::Indices => return Err(Error::schema("the image has no palette")),
            Channels::AsStored if header.layout.wide && !wide => {
                return Err(Error::schema("the image has 16 bits where 8 are expected"));
            }
            Channels::AsStored => PixelLayout { channels: header.stored_channels, wide, ..header.layout },
        })
    }

    /// One for each row. That of a missing value is an error, which nobody meets.
    fn admit_all(&self, stored: &Column, context: Context<'_>) -> Vec<Result<Admitted>> {
        stored.each_string().enumerate().map(|(row, bytes)| self.admit(bytes, row, context)).collect()
    }

    fn admit(&self, bytes: &[u8], row: usize, context: Context<'_>) -> Result<Admitted> {
        let header = header_of(bytes)?;
        let layout = self.layout(&header)?;
        context.limits.check_value(header.layout.size(header.size).max(layout.size(header.size)) as u64)?;
        if !header.fits(bytes) {
            return Err(damaged(header.format, "its header claims more pixels than its bytes can hold"));
        }
        let samples = if self.dtype == DType::Float32 {
            Samples { dtype: self.dtype, channels: 1, has_alpha: false }
        } else {
            let has_alpha = layout.channels.is_multiple_of(2) && !layout.cmyk;
            Samples { dtype: layout.dtype(), channels: layout.channels, has_alpha }
        };
        let orientation = match self.options.upright {
            Some(true) => Orientation::read(bytes, header.format),
            _ => Orientation::default(),
        };
        let picture =
            Picture { size: header.size, orientation, is_photo: header.format == ImageFormat::Jpeg };
        Ok(Admitted { header, layout, samples, placement: place(self.options, picture, row, context) })
    }

    /// The bytes that decoding takes besides its result.
    fn working_size(&self, Admitted { header, layout, samples, placement }: &Admitted) -> usize {
        let unconverted = if *layout == header.layout { 0 } else { header.layout.size(header.size) };
        let unrendered =
            if self.renderer.is_direct(*samples, placement) { 0 } else { layout.size(header.size) };
        header.library_size().saturating_add(unconverted).saturating_add(unrendered)
    }

    fn push(&mut self, bytes: &[u8], image: &Admitted, arrays: &mut Arrays<'_>) -> Result<()> {
        let &Admitted { ref header, layout, samples, ref placement } = image;
        let read = |out: &mut [u8]| match self.options.channels {
            Channels::Indices => png::read_indices(bytes, out),
            _ => read_as(bytes, header, layout, out),
        };
        let (dtype, shape) = self.renderer.output(samples, placement);
        arrays.push(dtype, &shape, |out| {
            if self.renderer.is_direct(samples, placement) {
                return read(out).map(|()| render::flip(out, samples, placement));
            }
            let decoded = render::emptied(&mut self.decoded, layout.size(header.size))?;
            read(decoded)?;
            let [rows, _] = placement.reads(1);
            let whole = Pixels::whole(decoded, header.size[1], samples);
            let bytes = &decoded[rows.start * whole.stride..rows.end * whole.stride];
            self.renderer.render(&Pixels { bytes, origin: [rows.start, 0], ..whole }, placement, out)
        })
    }
}

/// Decodes straight into `out` if the file has that layout.
fn read_as(bytes: &[u8], header: &Header, layout: PixelLayout, out: &mut [u8]) -> Result<()> {
    let decode = |out: &mut [u8]| match header.format {
        ImageFormat::Jpeg => jpeg::read(bytes, header, out),
        ImageFormat::Png => png::read(bytes, header, out),
        _ => other_formats::read(bytes, header, out),
    };
    // A library that panics on one image must cost only that record.
    let read = |out: &mut [u8]| {
        if header.library_size() >= TRIED_FROM && Vec::<u8>::new().try_reserve(header.library_size()).is_err()
        {
            return Err(out_of_memory(header.format));
        }
        crate::panics::contained(|| decode(out))
            .unwrap_or_else(|| Err(damaged(header.format, "its decoder failed")))
    };
    if layout == header.layout {
        return read(out);
    }
    let (mut own, size) = (Buffer::default(), header.layout.size(header.size));
    read(own.try_reserve(size)?.append(size))?;
    pixels::convert(&own, header.layout, out, layout);
    Ok(())
}

fn out_of_memory(format: ImageFormat) -> Error {
    Error::out_of_memory(format_args!("the {} image", format.name()))
}

fn damaged(format: ImageFormat, cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the {} image cannot be decoded: {}", format.name(), cause.to_string().trim()))
}
