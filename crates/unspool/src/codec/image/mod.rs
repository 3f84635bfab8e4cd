//! Image files to pixels, as height x width x channels.

mod alpha;
mod bmp;
mod deflate;
mod encode;
mod file;
mod gif;
mod header;
mod jpeg;
mod pixels;
mod png;
mod resize;
mod tiff;
mod webp;

pub(super) use file::sniff;
pub use header::ImageFormat;
pub(crate) use header::LEAST_IMAGE;

use super::Context;
use super::arrays::{Arrays, decode_each};
use crate::allowance;
use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::{Partial, Result};
use crate::schema::{Field, Image};
use file::ImageFile;
use header::{Header, damaged, out_of_memory};

/// What headers alone may reserve for a batch. Beyond it, memory grows as images decode.
const MOST_RESERVED: usize = 256 << 20;

pub(super) fn decode(
    stored: &Column,
    field: &Field,
    options: &Image,
    context: Context<'_>,
) -> Partial<Column> {
    let mut decoder =
        Decoder { options, field, resizer: resize::Resizer::default(), full: Buffer::default() };
    let (mut kept, mut working) = (0usize, 0);
    for bytes in stored.each_string() {
        if let Ok(file) = ImageFile::admit(bytes, field, options.channels, context.limits) {
            kept = kept.saturating_add(file.layout.size(options.size.unwrap_or(file.header.size)));
            let unresized = options.size.map_or(0, |_| file.layout.size(file.header.size));
            working = working.max(file.working_size().saturating_add(unresized));
        }
    }
    let room = allowance::expect(kept.saturating_add(working));
    let capacity = if room.is_ok() { kept.min(MOST_RESERVED) } else { 0 };
    decode_each(stored, field, context, capacity, |bytes, arrays| {
        room.clone().and_then(|()| decoder.push(bytes, arrays))
    })
}

struct Decoder<'a> {
    options: &'a Image,
    field: &'a Field,
    resizer: resize::Resizer,
    /// An image before it is resized.
    full: Buffer,
}

impl Decoder<'_> {
    fn push(&mut self, bytes: &[u8], arrays: &mut Arrays<'_>) -> Result<()> {
        let file = ImageFile::admit(bytes, self.field, self.options.channels, arrays.context.limits)?;
        let (header, layout) = (&file.header, file.layout);
        let [height, width] = self.options.size.unwrap_or(header.size);
        let (options, seed) = (self.options, (arrays.context.seed)(arrays.row()));
        arrays.push(layout.dtype, &[height, width, layout.channels], |out| {
            let mut random = resize::Random(seed);
            let flip = random.unit() < 0.5 && options.flip;
            if options.size.is_some() {
                self.full.truncate(0);
                let size = layout.size(header.size);
                file.read(self.full.try_reserve(size)?.append(size))?;
                self.resizer.fit(&self.full, header.size, layout, options, &mut random, out)?;
            } else {
                file.read(out)?;
            }
            if flip {
                pixels::mirror(out, width, layout);
            }
            Ok(())
        })
    }
}
