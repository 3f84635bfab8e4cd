//! An image file, admitted and ready for its decoder: which layout a field takes of it, and who decodes it.

use super::header::{Header, ImageFormat, damaged, out_of_memory};
use super::jpeg::Region;
use super::pixels::{self, Converting, Model, PixelLayout, RowSink};
use super::render::emptied;
use super::{bmp, gif, jpeg, png, tiff, webp};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::panics::contained;
use crate::schema::{Channels, ContentGuess, DType, Dim, Encoding, Field, Image, Layout};
use crate::text::counted;

/// A library's own buffers of this size are tried for first, since it aborts if it cannot have them.
const TRIED_FROM: usize = 16 << 20;

#[inline]
pub(in crate::codec) fn sniff(bytes: &[u8]) -> Option<ContentGuess> {
    let format = ImageFormat::of(bytes)?;
    let header = Header::read(bytes, format).ok()?;
    Some(ContentGuess {
        encoding: Encoding::Image(Image::AS_STORED),
        dtype: header.layout.dtype,
        dims: vec![Dim::Any, Dim::Any, Dim::Fixed(header.stored_channels)],
        siblings: Vec::new(),
        is_photo: format == ImageFormat::Jpeg,
        exceeds_rgb: !header.stored_layout().fits_rgb(),
    })
}

pub(crate) fn has_palette(bytes: &[u8]) -> bool {
    ImageFormat::of(bytes)
        .and_then(|format| Header::read(bytes, format).ok())
        .is_some_and(|it| it.has_palette)
}

pub(super) struct ImageFile<'a> {
    pub bytes: &'a [u8],
    pub header: Header,
    /// What `read` gives.
    pub layout: PixelLayout,
    reading: Reading,
}

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Pixels,
    Indices,
    /// The four channels of a PNG are the bytes of one float, as in TFDS.
    PackedFloats,
    /// Nobody asked to drop its alpha, so that must say nothing.
    Opaque,
}

impl<'a> ImageFile<'a> {
    /// Reads the header, and refuses an image that `field` cannot take or that may not be decoded.
    pub fn admit(bytes: &'a [u8], field: &Field, options: &Image, limits: &Limits) -> Result<Self> {
        let header = Header::of(bytes)?;
        let (layout, reading) = choose(&header, field, options)?;
        limits.check_value(header.layout.size(header.size).max(layout.size(header.size)) as u64)?;
        if bytes.len() < header.least_size {
            return Err(damaged(header.format, "its header claims more pixels than its bytes can hold"));
        }
        Ok(Self { bytes, header, layout, reading })
    }

    /// Whether the decoder's own pixels are not yet those of `layout`.
    fn converts(&self) -> bool {
        matches!(self.reading, Reading::Pixels | Reading::Opaque) && self.layout != self.header.layout
    }

    /// The bytes that `read` takes besides its result.
    pub fn working_size(&self) -> usize {
        let unconverted =
            if self.layout == self.header.layout { 0 } else { self.header.layout.size(self.header.size) };
        self.header.library_size.saturating_add(unconverted)
    }

    /// Gives the rows of only a part, if this kind of file allows that. If not, or if it is damaged,
    /// [`read`](Self::read) decides.
    pub fn read_region(&self, region: &Region, sink: &mut dyn RowSink) -> Option<()> {
        let read =
            |sink: &mut dyn RowSink| contained(|| jpeg::read_region(self.bytes, &self.header, region, sink))?;
        if !self.converts() {
            return read(sink);
        }
        let (from, to) = (self.header.layout, self.layout);
        read(&mut Converting { from, to, row: vec![0; from.size([1, region.columns.len()])], sink })
    }

    /// Whether [`read_region`](Self::read_region) is worth trying.
    pub fn has_regions(&self) -> bool {
        self.header.format == ImageFormat::Jpeg && jpeg::is_baseline(self.bytes)
    }

    /// Decodes straight into `out` if the file has that layout.
    pub fn read(&self, out: &mut [u8]) -> Result<()> {
        if !self.converts() {
            return self.decode(out);
        }
        let (mut own, from) = (Buffer::default(), self.header.layout);
        self.decode(emptied(&mut own, from.size(self.header.size))?)?;
        if self.reading == Reading::Opaque
            && own.chunks_exact(from.channels).any(|pixel| pixel[from.channels - 1] != 255)
        {
            return Err(beyond_rgb("transparency"));
        }
        pixels::convert(&own, from, out, self.layout);
        Ok(())
    }

    fn decode(&self, out: &mut [u8]) -> Result<()> {
        let Self { bytes, header, .. } = self;
        if header.library_size >= TRIED_FROM && Vec::<u8>::new().try_reserve(header.library_size).is_err() {
            return Err(out_of_memory(header.format));
        }
        let decode = || match (header.format, self.reading) {
            (ImageFormat::Jpeg, _) => jpeg::read(bytes, header, out),
            (ImageFormat::WebP, _) => webp::read(bytes, header, out),
            (ImageFormat::Png, Reading::Indices) => png::read_indices(bytes, out),
            (ImageFormat::Png, _) => png::read(bytes, header, out),
            (ImageFormat::Gif, Reading::Indices) => gif::read_indices(bytes, out),
            (ImageFormat::Gif, _) => gif::read(bytes, header, out),
            (ImageFormat::Bmp, Reading::Indices) => bmp::read_indices(bytes, header, out),
            (ImageFormat::Bmp, _) => bmp::read(bytes, header, out),
            (ImageFormat::Tiff, Reading::Indices) => tiff::read_indices(bytes, out),
            (ImageFormat::Tiff, _) => tiff::read(bytes, out),
        };
        // A library that panics on one image must cost only that record.
        contained(decode).unwrap_or_else(|| Err(damaged(header.format, "its decoder failed")))
    }
}

fn beyond_rgb(what: impl std::fmt::Display) -> Error {
    Error::schema(format!("the image has {what}, which the field's inferred RGB would lose")).remedy(
        "Declare the field: image(channels=None) keeps each image as stored, and image() makes all RGB",
    )
}

fn other_bands(found: usize, wanted: usize) -> Error {
    Error::schema(format!("the TIFF has {} where the field has {wanted}", counted(found, "band"))).remedy(
        "Allow any number with tensor(encoding=\"image\", shape=(None, None, None)). Release 0.1 saw only some \
         bands, so make its schema files again, and delete its indexes (.uidx)",
    )
}

fn choose(header: &Header, field: &Field, options: &Image) -> Result<(PixelLayout, Reading)> {
    let (stored, wanted) = (header.stored_layout(), field.stored_dtype.unwrap_or(field.dtype));
    let is_rgba_png = header.format == ImageFormat::Png && stored == PixelLayout::colour(4, false);
    if field.stored_dtype == Some(DType::Float32) && is_rgba_png && field.dims.contains(&Dim::Fixed(1)) {
        return Ok((
            PixelLayout { channels: 1, dtype: DType::Float32, model: Model::Colour },
            Reading::PackedFloats,
        ));
    }
    let refuse = |what: String| {
        Err(Error::schema(format!("the image has {what}")).remedy("Read it with image(channels=None)"))
    };
    let bands = field.dims.get(if options.layout == Layout::Chw { 0 } else { 2 }).and_then(Dim::fixed);
    let layout = match options.channels {
        Channels::Indices if header.has_palette => {
            return Ok((PixelLayout::colour(1, false), Reading::Indices));
        }
        Channels::Indices => return refuse("no palette".into()),
        Channels::AsStored
            if header.format == ImageFormat::Tiff && bands.is_some_and(|it| it != stored.channels) =>
        {
            if bands != Some(3)
                || stored.model != Model::Cmyk
                || !matches!(stored.dtype, DType::UInt8 | DType::UInt16)
            {
                return Err(other_bands(stored.channels, bands.unwrap_or(0)));
            }
            PixelLayout::colour(3, stored.dtype == DType::UInt16)
        }
        Channels::AsStored => {
            // A field of several depths has the one that holds them all.
            let is_shared = field.guessed_dtype || field.stored_dtype.is_some() || wanted == DType::UInt16;
            let widens = is_shared && stored.dtype.holding(wanted) == wanted;
            PixelLayout { dtype: if widens { wanted } else { stored.dtype }, ..stored }
        }
        Channels::Count(_) if !matches!(stored.dtype, DType::UInt8 | DType::UInt16) => {
            return refuse(format!("samples of {}, which are no colours", stored.dtype));
        }
        Channels::Count(count) if field.sniffed && !stored.fits_rgb() => {
            return match stored {
                PixelLayout { dtype: DType::UInt16, .. } => Err(beyond_rgb("16 bits")),
                _ if stored.has_alpha() => Ok((PixelLayout::colour(count, false), Reading::Opaque)),
                _ => Err(beyond_rgb(format_args!("{} bands", stored.channels))),
            };
        }
        Channels::Count(count) => {
            // On the way to floats, each image keeps its own depth.
            let is_scaled = options.is_scaled(field.dtype, field.stored_dtype);
            let colour =
                PixelLayout::colour(count, DType::UInt16 == if is_scaled { stored.dtype } else { wanted });
            match stored.model {
                Model::Bands | Model::RgbAndBands if count == stored.channels => {
                    PixelLayout { model: stored.model, ..colour }
                }
                Model::Bands if stored.channels > 2 => {
                    return refuse(format!("{} bands, which are no colours", stored.channels));
                }
                _ => colour,
            }
        }
    };
    Ok((layout, Reading::Pixels))
}
