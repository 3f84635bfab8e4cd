//! How the values of a picture become colours. All frames of a value have one colour map.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use unspool::{DType, Field};

use crate::colours::instance_colour;
use crate::declared::{Declared, is_mask};
use crate::http::{Answer, Request};
use crate::names;
use crate::numbers::is_float;
use crate::pictures::Frame;
use crate::pixels::Pixels;

const LISTED_INSTANCES: usize = 40;
/// The values that a scale is fitted to.
const SAMPLED: usize = 1 << 16;
/// Levels up to this one all look black.
const DARK: u8 = 32;

type Range = (f64, f64);

pub enum ColourMap {
    /// What is black and what is white, in each channel.
    Photo([Range; 4]),
    /// One channel in the colour scale. Far values lie beyond its range.
    Scale { range: Range, extremes: Range },
    /// A colour for each of these values.
    Mask(BTreeSet<i64>),
    /// A colour for each frame.
    Instances,
}

impl ColourMap {
    /// The colour scale that a request names by its two ends, as for all records of an episode.
    pub fn asked(request: &Request) -> Answer<Option<Self>> {
        let range = request.optional("low")?.zip(request.optional("high")?);
        Ok(range.map(|range| Self::Scale { range, extremes: range }))
    }

    pub fn legend(&self) -> Json {
        match self {
            Self::Scale { range, extremes } => json!({"range": range, "extremes": extremes}),
            Self::Mask(ids) => {
                let entry = |&id: &i64| json!([id.to_string(), instance_colour(id)]);
                json!({"instances": ids.iter().take(LISTED_INSTANCES).map(entry).collect::<Json>(), "count": ids.len()})
            }
            Self::Photo(_) | Self::Instances => Json::Null,
        }
    }
}

/// Whether it has no level that could be told from black, but for the 255 that masks have for "ignore".
pub fn is_dark(pixels: &Pixels<'_>) -> bool {
    pixels.array.dtype() == DType::UInt8 && pixels.array.bytes().iter().all(|&it| it <= DARK || it == 255)
}

fn is_grey(pixels: &Pixels<'_>) -> bool {
    let is_grey = |pixel: usize| (1..3).all(|channel| pixels.value(pixel, channel) == pixels.value(pixel, 0));
    pixels.channels == 1 || (pixels.channels == 3 && (0..pixels.height * pixels.width).all(is_grey))
}

/// What the frames that were seen so far have in common.
pub struct ColourMapFitter<'a> {
    field: &'a Field,
    /// A colour map that no other frame can change.
    settled: Option<ColourMap>,
    dtype: DType,
    channels: usize,
    /// Whether the numbers stand for classes or instances, by more than their being small.
    is_mask: bool,
    extremes: Range,
    ids: BTreeSet<i64>,
    sample: Vec<f64>,
    /// The values that each frame adds to the sample.
    share: usize,
}

impl<'a> ColourMapFitter<'a> {
    pub fn new(field: &'a Field, frames: usize) -> Self {
        let (settled, ids, sample) = Default::default();
        let (extremes, share) = ((f64::INFINITY, f64::NEG_INFINITY), (SAMPLED / frames.max(1)).max(64));
        let is_mask = is_mask(field) && !names::depth(field.name());
        Self { field, settled, dtype: DType::UInt8, channels: 1, is_mask, extremes, ids, sample, share }
    }

    /// Whether further frames matter.
    pub fn see(&mut self, frame: &Frame<'_>) -> bool {
        let Ok(pixels) = &frame.pixels() else { return true };
        (self.dtype, self.channels) = (pixels.array.dtype(), pixels.channels);
        self.is_mask |= frame.are_indices || self.dtype == DType::Bool;
        self.settled = self.settle(pixels, frame.is_jpeg);
        if self.settled.is_some() {
            return false;
        }
        // Odd, so that it seldom keeps to a few columns.
        let stride = (pixels.height * pixels.width / self.share) | 1;
        let (has_ids, mut last, mut at) = (self.has_ids(), 0.0, 0);
        pixels.each(|value| {
            if value.is_finite() {
                self.extremes = (self.extremes.0.min(value), self.extremes.1.max(value));
                self.sample.extend((!has_ids && at % stride == 0).then_some(value));
                if has_ids && std::mem::replace(&mut last, value) != value && value != 0.0 {
                    self.ids.insert(value as i64);
                }
            }
            at += 1;
        });
        true
    }

    fn is_plain_mask(&self) -> bool {
        self.is_mask && self.channels == 1 && !is_float(self.dtype)
    }

    /// Bytes that have not settled as a photo are dark.
    fn has_ids(&self) -> bool {
        self.is_plain_mask() || (self.dtype == DType::UInt8 && !names::depth(self.field.name()))
    }

    fn settle(&self, pixels: &Pixels<'_>, is_jpeg: bool) -> Option<ColourMap> {
        let declared = Declared::of(self.field);
        let levels = [0, 1, 2, 3].map(|channel| declared.levels(channel));
        Some(match self.dtype {
            _ if self.is_plain_mask() => {
                return self.field.source().ends_with("object/mask").then_some(ColourMap::Instances);
            }
            _ if self.channels == 1 && names::depth(self.field.name()) => return None,
            DType::UInt8 if is_jpeg || !(is_dark(pixels) && is_grey(pixels)) => {
                ColourMap::Photo([(0.0, 255.0); 4])
            }
            DType::UInt16 if self.channels > 1 => ColourMap::Photo([(0.0, 65535.0); 4]),
            dtype if is_float(dtype) && levels[0].is_some() => {
                ColourMap::Photo(levels.map(Option::unwrap_or_default))
            }
            _ => return None,
        })
    }

    pub fn finish(mut self) -> ColourMap {
        let extremes = if self.extremes.0 <= self.extremes.1 { self.extremes } else { (0.0, 0.0) };
        // As a photo, a background of 0 with small numbers on it would be black.
        let has_small_ids = extremes.0 == 0.0 && self.ids.first().is_some_and(|&id| id < 255);
        match self.settled.take() {
            Some(colour_map) => colour_map,
            None if self.is_plain_mask() || has_small_ids => ColourMap::Mask(self.ids),
            None if self.has_ids() => ColourMap::Photo([(0.0, 255.0); 4]),
            None if self.channels == 1 => {
                ColourMap::Scale { range: without_far(self.sample, extremes), extremes }
            }
            None => ColourMap::Photo(
                [match extremes {
                    (0.0.., ..=1.0) => (0.0, 1.0),
                    (0.0.., ..=255.0) => (0.0, 255.0),
                    range => range,
                }; 4],
            ),
        }
    }
}

/// The range without the few values that lie farther from the others than those spread. Each counts once, however
/// many pixels have it, as the sky of a depth map does.
fn without_far(mut sample: Vec<f64>, (min, max): Range) -> Range {
    sample.extend([min, max]);
    sample.sort_unstable_by(f64::total_cmp);
    sample.dedup();
    if sample.len() < 8 {
        return (min, max);
    }
    let few = sample.len().div_ceil(100);
    let (low, high) = (sample[few], sample[sample.len() - 1 - few]);
    sample.retain(|value| (2.0 * low - high..=2.0 * high - low).contains(value));
    sample.first().copied().zip(sample.last().copied()).unwrap_or((min, max))
}
