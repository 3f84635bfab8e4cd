//! Gives image files the size and channels that a writer declares, placed as reading would place them.

use super::prepare::FieldColumn;
use crate::codec::{self, Context, ImageFormat, Orientation};
use crate::column::Column;
use crate::decode::{ColumnView, Following, Placements};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::record::writing::whole;
use crate::schema::{
    Channels, ContentGuess, DType, Dim, Encoding, Field, Fields, Fit, Image, fit_masks, follows,
};

/// `found` has a field for each that is `declared`.
pub(super) fn transform(found: &mut [FieldColumn], declared: &Fields, first: u64) -> Result<()> {
    let mut images = Vec::new();
    for (found, (name, declaration)) in found.iter_mut().zip(&declared.0) {
        if let (Some(asked), Some(Encoding::Image(image))) = (declaration.as_image(), found.0.encoding()) {
            let source = declaration.source.as_deref().unwrap_or(name);
            images.push((source, image, asked.upright == Some(true), found));
        }
    }
    fit_masks(&mut images.iter_mut().map(|(source, image, ..)| (*source, image)).collect::<Vec<_>>());
    let mut placed: Vec<(&str, Image, Placements)> = Vec::new();
    for (source, image, is_turned, (field, column)) in images {
        if !image.transforms() && !is_turned {
            continue;
        }
        let leads = placed.iter().filter(|(earlier, other, _)| follows((source, &image), (earlier, other)));
        let (leads, own) = (leads.map(|it| &it.2).collect::<Vec<_>>(), Placements::default());
        let following = Following { leads: &leads, own: &own, follows_itself: image.fit == Fit::RandomCrop };
        let depth = field.steps + field.dims.len();
        let Some(decoded_as) = &mut field.decoded_as else { continue };
        let is_wide = decoded_as.dtype == Some(DType::UInt16);
        let (job, nesting) =
            (Job { image, is_wide, name: &field.name, first, following }, column.unnested(depth).1);
        let changed =
            std::mem::replace(column, Column::of_strings(false, [&b""[..]; 0])).within(depth, &mut |files| {
                let stored: Vec<_> = files.each_string().collect();
                // One at a time, since pixels take far more room than files.
                files.map_to_bytes(|at, out| {
                    job.file(stored[at], nesting.row_of(at), &mut |file| out.extend(file))
                })
            });
        *column = whole(changed, first, &field.name)?;
        if image.transforms() {
            decoded_as.dims = None;
        }
        // Indices are written as grey.
        let channels = if image.channels == Channels::Indices { Channels::AsStored } else { image.channels };
        decoded_as.encoding = Some(Encoding::Image(Image::AS_STORED.channels(channels)));
        placed.push((source, image, own));
    }
    Ok(())
}

struct Job<'a> {
    image: Image,
    /// Whether colours keep 16 bits.
    is_wide: bool,
    name: &'a str,
    /// The number of the record in row 0.
    first: u64,
    following: Following<'a>,
}

impl Job<'_> {
    /// `place` is the row of the `stored` file, and which of that row's files it is.
    fn file(&self, stored: &[u8], place: (usize, usize), put: &mut dyn FnMut(&[u8])) -> Result<()> {
        let (image, limits) = (self.image, &Limits::default());
        let is_turned = |format| Orientation::read(stored, format) != Orientation::default();
        if !image.transforms() && !ImageFormat::of(stored).is_some_and(is_turned) {
            put(stored);
            return Ok(());
        }
        let dtype = match image.channels {
            Channels::AsStored => codec::sniff(stored, limits).map_or(DType::UInt8, |it| it.dtype),
            Channels::Count(_) if self.is_wide => DType::UInt16,
            _ => DType::UInt8,
        };
        let (encoding, dims) = (Encoding::Image(image), image.dims(Dim::Any));
        let guess =
            ContentGuess { encoding, dtype, dims, siblings: Vec::new(), is_photo: false, exceeds_rgb: false };
        let view = ColumnView { following: self.following, row_of: &|_| place };
        let seed = |_| crate::hash::seed(&[self.first + place.0 as u64]);
        let context = Context { limits, sizes: &|_, _| Ok(0), seed: &seed, view: Some(&view) };
        let pixels =
            codec::decode(&encoding, &Field::of_guess(guess), Column::of_strings(false, [stored]), context);
        let file = pixels.then(|pixels| codec::encode(&encoding, self.name, &pixels)).into_result();
        file.map_err(Error::at_fixed_limit)?.each_string().for_each(put);
        Ok(())
    }
}
