//! Which fields follow which image, and coordinates that would not.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Resolver, suggestion};
use crate::error::{Error, Result};
use crate::schema::{
    Annotation, Channels, Conventions, Declaration, Derived, Dim, Encoding, Field, Fields, Fit, Image,
    Interpolation,
};

impl Resolver<'_> {
    /// Sets what each field follows. `declared` made the fields.
    pub(super) fn link_to_images(&self, fields: &mut [Field], declared: &Fields) -> Result<()> {
        if !fields.iter().any(|it| it.annotation().is_some() || it.image().is_some_and(Image::moves)) {
            return Ok(());
        }
        let declared_images = fields.iter_mut().filter_map(|it| match &mut it.encoding {
            Some(Encoding::Image(image)) => Some((&it.source[..], image)),
            _ => None,
        });
        fit_masks(&mut declared_images.collect::<Vec<_>>());
        let mut images: Vec<Arc<Field>> = Vec::new();
        for field in fields.iter_mut().filter(|it| it.image().is_some()) {
            let leads = |earlier: &&Arc<Field>| {
                with_source(field).zip(with_source(earlier)).is_some_and(|(own, other)| follows(own, other))
            };
            field.follows = images.iter().filter(leads).cloned().collect();
            images.push(Arc::new(field.clone()));
        }
        let mut dropped = HashSet::new();
        for nth in 0..fields.len() {
            let Some(annotation) = fields[nth].annotation().cloned() else { continue };
            let name = fields[nth].name.clone();
            let mut link = || {
                if let Some(like) = annotation.like() {
                    fields[nth].follows = vec![self.image_named(like, &images, fields)?];
                }
                check_swap(&fields[nth])?;
                for other in annotation.along() {
                    if !dropped.insert(other.clone()) {
                        return Err(Error::argument(format!("{other:?} is in along more than once")));
                    }
                    self.link_along(fields, nth, other, declared)?;
                }
                Ok(())
            };
            link().map_err(|error| error.in_field(&name))?;
        }
        // Without metadata, only TFDS keeps floats under a mere `bbox` in an Example, and those are fractions.
        let may_be_pixels = |field: &Field| {
            field.dtype.is_integer()
                || self.survey.of(field).is_none_or(|it| it.stored_field.is_some())
                || field.encoding.is_some()
        };
        let images: Vec<_> = images.iter().filter_map(|it| Some((it.name(), it.image()?))).collect();
        let mut plain = fields.iter().filter(|it| it.derived.is_none() && !it.dtype.is_string());
        plain.try_for_each(|it| {
            (self.alternative_names(&it.source).into_iter())
                .try_for_each(|source| {
                    check_left_behind(self.conventions, source, may_be_pixels(it), &images)
                })
                .map_err(|error| error.in_field(&it.name))
        })
    }

    fn image_named(&self, like: &str, images: &[Arc<Field>], fields: &[Field]) -> Result<Arc<Field>> {
        if let Some(image) = images.iter().find(|it| it.name == like) {
            return Ok(image.clone());
        }
        match fields.iter().find(|it| it.name == like) {
            // Pixels that are read as they are.
            Some(field) if matches!(field.dims[..], [_, _, Dim::Fixed(1..=4)]) && field.derived.is_none() => {
                let image = Declaration { steps: field.steps, ..Declaration::image(Image::AS_STORED) };
                let image = image.source(&field.source).stored_as(field.declaration()).default(());
                self.field(like, &image).map(Arc::new)
            }
            Some(_) => Err(Error::schema(format!("like names {like:?}, which is not read as an image"))
                .remedy("Declare that with image(...)")),
            None => {
                let names: Vec<String> = fields.iter().map(|it| it.name.clone()).collect();
                Err(Error::schema(format!("like names {like:?}, which is no output field"))
                    .remedy(suggestion(like, &names)))
            }
        }
    }

    /// Lets the field `name` lose rows with the boxes of `fields[nth]`.
    fn link_along(&self, fields: &mut [Field], nth: usize, name: &str, declared: &Fields) -> Result<()> {
        let boxes = fields[nth].clone();
        if boxes.follows.is_empty() || boxes.steps > 0 {
            return Err(Error::argument(
                "along needs an image to be like, and one list of boxes in a record",
            ));
        }
        let Some(at) = fields.iter().position(|it| it.name == name) else {
            let names: Vec<String> = fields.iter().map(|it| it.name.clone()).collect();
            return Err(Error::schema(format!("along names {name:?}, which is no output field"))
                .remedy(suggestion(name, &names)));
        };
        let field = &mut fields[at];
        let is_own = field.annotation().is_some_and(|it| !it.along().is_empty());
        let is_fixed = field.shape().first() != Some(&None);
        // Every record of the sample may have had as many objects, or just one.
        let is_open = declared.0[at].1.dims.is_none() && field.derived.is_none();
        let can_vary = match field.encoding {
            None | Some(Encoding::Raw(_) | Encoding::Zlib(_)) => {
                field.dims.iter().all(|it| it.fixed().is_some())
            }
            Some(Encoding::Npy | Encoding::TensorProto) => !field.dims.is_empty(),
            Some(_) => false,
        };
        if is_own
            || field.encoding == Some(Encoding::Sparse)
            || (field.steps == 0 && field.image().is_some())
            || (is_fixed && !(is_open && can_vary))
        {
            return Err(Error::schema(format!(
                "along names {name:?}, which has no row for each box to lose"
            ))
            .remedy(
                "Its shape must start with None. Images of objects are declared with steps(image(...))",
            ));
        }
        if is_fixed {
            field.dims.splice(..field.dims.len().min(1), [Dim::Any]);
        }
        if let (Some(derived), Some(Derived { parts, .. })) = (&mut field.derived, boxes.derived.as_deref())
            && matches!(&derived.annotation, Some(Annotation::Keypoints(it)) if it.swap.iter().flatten().count() > 0)
        {
            let first = Field { name: name.to_owned(), ..parts[0].clone() };
            Arc::make_mut(derived).objects = Some((first, if parts.len() == 1 { 4 } else { 1 }));
        }
        Ok(())
    }
}

/// Whether it holds classes or depths, which belong to another image of its record.
fn is_mask(image: &Image) -> bool {
    !matches!(image.channels, Channels::Count(_)) || image.interpolation == Some(Interpolation::Nearest)
}

/// A mask that says nothing of a fit or a flip takes those of the first other image in its view.
/// Each image comes with its source.
pub(crate) fn fit_masks(images: &mut [(&str, &mut Image)]) {
    for nth in 0..images.len() {
        let (source, mask) = (images[nth].0, *images[nth].1);
        if !is_mask(&mask) {
            continue;
        }
        let others = || images.iter().filter(|(_, image)| image.view == mask.view);
        // Photographs may be read as stored too.
        let lead = (others().find(|(_, image)| !is_mask(image)))
            .or_else(|| others().find(|(_, image)| image.fit != Fit::Stretch || image.flip))
            .filter(|(other, _)| *other != source);
        let Some(Image { fit, crop_fraction, scale, ratio, flip, .. }) = lead.map(|(_, image)| **image)
        else {
            continue;
        };
        // At its own size it can only be flipped, which is of no use beside a part of the image.
        if mask.size.is_none() && fit != Fit::Stretch {
            continue;
        }
        let fitted =
            if mask.fit == Fit::Stretch { Image { fit, crop_fraction, scale, ratio, ..mask } } else { mask };
        *images[nth].1 = fitted.flip(mask.flip || flip);
    }
}

/// Whether an image shows the same share of itself as an earlier one. Each comes with its source.
///
/// A random crop is shared by all. Where nothing is drawn, only a mask has a reason to give up its proportions.
pub(crate) fn follows((source, own): (&str, &Image), (earlier, other): (&str, &Image)) -> bool {
    (own.view, own.fit, own.crop_fraction) == (other.view, other.fit, other.crop_fraction)
        && match own.fit {
            Fit::Stretch => false,
            Fit::RandomCrop => true,
            _ => source != earlier && (is_mask(own) || is_mask(other)),
        }
}

fn with_source(field: &Field) -> Option<(&str, &Image)> {
    Some((&field.source, field.image()?))
}

fn check_swap(field: &Field) -> Result<()> {
    let flips = field.follows.iter().filter_map(|it| it.image()).any(|image| image.flip);
    match field.annotation() {
        Some(Annotation::Keypoints(points)) if flips && points.swap.is_none() => {
            Err(Error::schema("its image is flipped, which makes a left point a right one")
                .remedy("Give swap the pairs of left and right points, or swap=() if there are none"))
        }
        _ => Ok(()),
    }
}

/// Refuses the stored field `source` as plain numbers, if they are coordinates that one of `images` leaves behind.
pub(crate) fn check_left_behind(
    conventions: &Conventions,
    source: &str,
    may_be_pixels: bool,
    images: &[(&str, &Image)],
) -> Result<()> {
    let Some(coordinates) = conventions.of(source) else { return Ok(()) };
    let is_relative = coordinates.is_relative().unwrap_or(!may_be_pixels);
    let change = |image: &Image| match image.fit {
        Fit::Crop | Fit::RandomCrop => Some("cropped"),
        Fit::Pad => Some("padded"),
        _ if image.flip => Some("flipped"),
        _ => (image.size.is_some() && !is_relative).then_some("resized"),
    };
    let Some((like, change)) = images.iter().find_map(|(name, image)| Some((name, change(image)?))) else {
        return Ok(());
    };
    let declaration = coordinates.declaration_text(source, like);
    Err(Error::schema(format!("these coordinates would stay behind when the image {like:?} is {change}"))
        .remedy(format!("Read them with {declaration}, or with like=None to keep them as stored")))
}
