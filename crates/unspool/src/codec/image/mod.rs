//! Image files to pixels. Each is admitted by its header, placed, decoded and rendered.

mod bilinear;
mod bmp;
mod deflate;
mod encode;
mod file;
mod filter;
mod gif;
mod header;
mod jpeg;
pub(crate) mod kernels;
mod of_arrays;
mod pixels;
mod png;
mod render;
mod resize;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_imports))]
mod simd;
mod tiff;
mod webp;

pub(crate) use file::has_palette;
pub(super) use file::sniff;
#[cfg(feature = "fuzzing")]
pub(crate) use jpeg::compare as compare_jpeg;
pub(crate) use of_arrays::of_arrays;

use super::Context;
use super::arrays::{Arrays, decode_each};
use super::picture::{ImageFormat, Orientation, Placement, placement};
use crate::allowance;
use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::{Error, Partial, Result};
use crate::schema::{Field, Image};
use file::ImageFile;
use header::{Header, damaged, out_of_memory};
use jpeg::Region;
use placement::Picture;
use render::{Pixels, Renderer, Samples};

/// What headers alone may reserve for a batch. Beyond it, memory grows as images decode.
const MOST_RESERVED: usize = 256 << 20;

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
    decode_each(stored, field, context, capacity, |_, arrays| {
        room.clone()?;
        let image = admitted[arrays.row()].as_ref().map_err(Error::clone)?;
        decoder.push(image, arrays)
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

/// An image that may be decoded.
struct Admitted<'a> {
    file: ImageFile<'a>,
    /// What its decoded bytes are to the renderer.
    samples: Samples,
    placement: Placement,
}

struct Decoder<'a> {
    options: &'a Image,
    field: &'a Field,
    renderer: Renderer<'a>,
    /// An image before it is rendered.
    decoded: Buffer,
}

impl<'a> Decoder<'a> {
    fn new(field: &'a Field, options: &'a Image) -> Self {
        Self { options, field, renderer: Renderer::new(field, options), decoded: Buffer::default() }
    }

    /// One for each row. That of a missing value is an error, which nobody meets.
    fn admit_all<'b>(&self, stored: &'b Column, context: Context<'_>) -> Vec<Result<Admitted<'b>>> {
        stored.each_string().enumerate().map(|(row, bytes)| self.admit(bytes, row, context)).collect()
    }

    fn admit<'b>(&self, bytes: &'b [u8], row: usize, context: Context<'_>) -> Result<Admitted<'b>> {
        let file = ImageFile::admit(bytes, self.field, self.options, context.limits)?;
        let ImageFile { ref header, layout, .. } = file;
        let samples =
            Samples { dtype: layout.dtype, channels: layout.channels, has_alpha: layout.has_alpha() };
        let orientation = match self.options.upright {
            Some(true) => Orientation::read(bytes, header.format),
            _ => Orientation::default(),
        };
        let picture =
            Picture { size: header.size, orientation, is_photo: header.format == ImageFormat::Jpeg };
        Ok(Admitted { file, samples, placement: place(self.options, picture, row, context) })
    }

    /// The bytes that decoding takes besides its result.
    fn working_size(&self, Admitted { file, samples, placement }: &Admitted<'_>) -> usize {
        let unrendered =
            if self.renderer.is_direct(*samples, placement) { 0 } else { file.layout.size(file.header.size) };
        file.working_size().saturating_add(unrendered)
    }

    fn push(&mut self, image: &Admitted<'_>, arrays: &mut Arrays<'_>) -> Result<()> {
        let &Admitted { ref file, samples, ref placement } = image;
        let ImageFile { header, layout, .. } = file;
        let (dtype, shape) = self.renderer.output(samples, placement);
        arrays.push(dtype, &shape, |out| {
            if self.renderer.is_direct(samples, placement) {
                return file.read(out).map(|()| render::flip(out, samples, placement));
            }
            if file.has_regions() {
                let reduction = placement.reduction().min(jpeg::most_reduction());
                let reduced = (!self.options.exact && reduction > 1).then_some(reduction);
                if reduced.into_iter().chain([1]).any(|it| self.render_region(image, it, out).is_some()) {
                    return Ok(());
                }
            }
            let decoded = render::emptied(&mut self.decoded, layout.size(header.size))?;
            file.read(decoded)?;
            let [rows, _] = placement.reads(1);
            let whole = Pixels::whole(decoded, header.size[1], samples);
            let bytes = &decoded[rows.start * whole.stride..rows.end * whole.stride];
            self.renderer.render(&Pixels { bytes, origin: [rows.start, 0], ..whole }, placement, out)
        })
    }

    /// Decodes no more than is shown. After a failure, `out` is to be written again.
    fn render_region(&mut self, image: &Admitted<'_>, reduction: usize, out: &mut [u8]) -> Option<()> {
        let &Admitted { ref file, samples, ref placement } = image;
        let reads = placement.reads(reduction);
        let origin = reads.each_ref().map(|it| it.start);
        let [rows, columns] = reads.map(|it| it.start / reduction..it.end.div_ceil(reduction));
        let (stride, region) = (
            columns.len() * samples.pixel_size(),
            Region { rows, columns, reduction, most_loss: placement.most_loss(reduction) },
        );
        if self.renderer.takes_rows(samples, placement, reduction) {
            return self
                .renderer
                .render_rows(samples, placement, reduction, out, |sink| file.read_region(&region, sink))?
                .ok();
        }
        let bytes = render::emptied(&mut self.decoded, region.rows.len() * stride).ok()?;
        file.read_region(&region, &mut bytes.chunks_exact_mut(stride))?;
        self.renderer.render(&Pixels { bytes, stride, origin, samples, reduction }, placement, out).ok()
    }
}
