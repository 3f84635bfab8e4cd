//! The keys of an image.

use serde_json::{Value, json};

use super::{member, name_of, named};
use crate::error::Result;
use crate::schema::{Channels, Fit, Image, Interpolation, Layout, Normalization};

pub(super) const KEYS: &str = "channels, size, fit, crop_fraction, flip, interpolation, scale, ratio, view, upright, exact, layout, mean, std";
const FITS: [(&str, Fit); 4] =
    [("stretch", Fit::Stretch), ("pad", Fit::Pad), ("crop", Fit::Crop), ("random_crop", Fit::RandomCrop)];
const INTERPOLATIONS: [(&str, Interpolation); 3] = [
    ("nearest", Interpolation::Nearest),
    ("bilinear", Interpolation::Bilinear),
    ("bicubic", Interpolation::Bicubic),
];
const LAYOUTS: [(&str, Layout); 2] = [("hwc", Layout::Hwc), ("chw", Layout::Chw)];

fn all_members(image: &Image, normalization: &Normalization) -> [(&'static str, Value); 14] {
    let channels = match image.channels {
        Channels::Count(count) => json!(count),
        Channels::AsStored => Value::Null,
        Channels::Indices => json!("indices"),
    };
    [
        ("channels", channels),
        ("size", json!(image.size)),
        ("fit", name_of(&FITS, image.fit).into()),
        ("crop_fraction", json!(image.crop_fraction)),
        ("flip", json!(image.flip)),
        ("interpolation", json!(image.interpolation.map(|it| name_of(&INTERPOLATIONS, it)))),
        ("scale", json!(image.scale)),
        ("ratio", json!(image.ratio)),
        ("view", json!(image.view)),
        ("upright", json!(image.upright)),
        ("exact", json!(image.exact)),
        ("layout", name_of(&LAYOUTS, image.layout).into()),
        ("mean", json!(normalization.mean)),
        ("std", json!(normalization.std)),
    ]
}

/// Those that are not at their defaults.
pub(super) fn members(
    image: &Image,
    normalization: Option<&Normalization>,
) -> impl Iterator<Item = (&'static str, Value)> {
    let none = Normalization::default();
    let both = all_members(image, normalization.unwrap_or(&none)).into_iter();
    both.zip(all_members(&Image::AS_STORED, &none)).filter(|(own, usual)| own != usual).map(|(own, _)| own)
}

/// Takes in one of [`KEYS`].
pub(super) fn read(
    key: &str,
    value: &Value,
    image: &mut Image,
    normalization: &mut Option<Normalization>,
) -> Result<()> {
    let numbers = || match value.as_f64() {
        Some(number) => Ok(vec![number]),
        None => member(key, value, "a number, or one for each channel,"),
    };
    match key {
        "channels" if value == "indices" => image.channels = Channels::Indices,
        "channels" => image.channels = Channels::Count(member(key, value, "1 to 4 or \"indices\"")?),
        "size" => image.size = member(key, value, "a height and a width")?,
        "fit" => image.fit = named(&FITS, key, value)?,
        "crop_fraction" => image.crop_fraction = member(key, value, "a number")?,
        "flip" => image.flip = member(key, value, "true or false")?,
        "interpolation" => image.interpolation = Some(named(&INTERPOLATIONS, key, value)?),
        "scale" => image.scale = member(key, value, "the least and the most")?,
        "ratio" => image.ratio = member(key, value, "the least and the most")?,
        "view" => image.view = member(key, value, "a number from 0")?,
        "upright" => image.upright = member(key, value, "true or false")?,
        "exact" => image.exact = member(key, value, "true or false")?,
        "layout" => image.layout = named(&LAYOUTS, key, value)?,
        "mean" => normalization.get_or_insert_default().mean = numbers()?,
        _ => normalization.get_or_insert_default().std = numbers()?,
    }
    Ok(())
}
