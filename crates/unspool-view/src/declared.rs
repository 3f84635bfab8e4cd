//! What a schema declares of an image, or of the boxes and keypoints that follow one.

use serde_json::{Value as Json, json};
use unspool::Field;

use crate::names;

/// A declaration as a schema file has it. It is empty for any other field.
pub struct Declared(Json);

impl Declared {
    pub fn of(field: &Field) -> Self {
        Self(if is_image(field) || is_marks(field) { json!(field.declaration()) } else { Json::Null })
    }

    /// The image in whose pixels the coordinates are.
    pub fn like(&self) -> Option<&str> {
        self.0["like"].as_str()
    }

    /// The fields with a row for each box.
    pub fn along(&self) -> impl Iterator<Item = &str> {
        self.0["along"].as_array().into_iter().flatten().filter_map(Json::as_str)
    }

    pub fn is_relative(&self) -> Option<bool> {
        self.0["relative"].as_bool()
    }

    /// Width and height.
    pub fn size(&self) -> Option<[f64; 2]> {
        Some([self.0["size"][1].as_f64()?, self.0["size"][0].as_f64()?])
    }

    /// Whether its pixels change their places.
    pub fn moves(&self) -> bool {
        self.size().is_some() || self.0["flip"] == true
    }

    pub fn has_channels_first(&self) -> bool {
        self.0["layout"] == "chw"
    }

    /// For an image that is scaled to floats: what black and white have become in this channel.
    pub fn levels(&self, channel: usize) -> Option<(f64, f64)> {
        let of =
            |key: &str, usual| self.0[key][channel].as_f64().or(self.0[key][0].as_f64()).unwrap_or(usual);
        let (mean, std) = (of("mean", 0.0), of("std", 1.0));
        let is_scaled = self.0["channels"].is_u64() && self.0["stored_dtype"].is_null();
        is_scaled.then(|| (-mean / std, (1.0 - mean) / std))
    }
}

pub fn is_image(field: &Field) -> bool {
    field.encoding() == Some("image")
}

pub fn is_marks(field: &Field) -> bool {
    matches!(field.encoding(), Some("boxes" | "keypoints"))
}

pub fn is_mask(field: &Field) -> bool {
    let channels = &Declared::of(field).0["channels"];
    names::mask(field.name()) || channels == "indices" || (channels.is_null() && names::mask(field.source()))
}

/// Whether `mask` is declared to be cropped and flipped with `photo`, so that it can lie on it.
pub fn lies_on(mask: &Field, photo: &Field) -> bool {
    let [own, other] = [mask, photo].map(Declared::of);
    let is_placed_alike = own.size().is_some() == other.size().is_some()
        && ["view", "fit", "flip"].iter().all(|key| own.0[key] == other.0[key]);
    other.moves() && is_placed_alike && is_mask(mask) && !is_mask(photo)
}
