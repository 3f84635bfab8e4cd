//! The figure that suits a value.

use unspool::internal::ImageFormat;
use unspool::{Array, DType, Value};

use crate::audio::{self, Samples};
use crate::cell::{Cell, each_leaf};
use crate::declared::{is_image, is_marks, is_mask};
use crate::names;
use crate::numbers::{is_float, is_real, range_of};
use crate::pixels::{Pixels, channels_first};
use crate::text::text_of;

/// A side below this makes a table of numbers, and no picture.
const LEAST_SIDE: usize = 8;
const MOST_LINES: usize = 16;
const LEAST_SAMPLES: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    Picture,
    Frames(usize),
    Lines,
    HeatMap,
    Audio,
}

impl Cell<'_> {
    pub fn figure(&self) -> Option<Figure> {
        let name = self.field.name();
        match &self.value {
            Value::Bytes(bytes) if audio::format(bytes, name).is_some() => Some(Figure::Audio),
            // It is too damaged to tell its format, which the figure will say.
            Value::Bytes(_) if names::audio_file(name) && text_of(&self.value).is_none() => {
                Some(Figure::Audio)
            }
            Value::Sparse(sparse) => (sparse.steps().len() > 0).then_some(Figure::HeatMap),
            Value::List(_) => {
                let (mut count, mut any) = (0, false);
                each_leaf(self.value.clone(), &mut |leaf| {
                    (count, any) = (count + 1, any || self.is_picture(&leaf))
                });
                any.then_some(Figure::Frames(count))
            }
            Value::Array(array) if is_real(array.dtype()) && !array.bytes().is_empty() => {
                self.figure_of(array)
            }
            value => self.is_picture(value).then_some(Figure::Picture),
        }
    }

    fn figure_of(&self, array: &Array<'_>) -> Option<Figure> {
        let (name, steps) = (self.field.name(), self.field.has_steps());
        let (&len, rest) = array.shape().split_first()?;
        let (dim, of_vectors) = (rest.iter().product::<usize>(), self.dataset.holds_vectors());
        let is_of_objects = is_marks(self.field)
            || ["object", "bbox", "ui_annotations"].iter().any(|word| name.contains(word));
        let is_audio = Samples::new(array).is_some_and(|it| {
            (self.field.rate().is_some() && !steps) || (names::audio(name) && it.frames >= LEAST_SAMPLES)
        });
        // A short vector of fixed length is more likely the action of one step.
        let is_series =
            names::series(name) && (dim > 1 || len > MOST_LINES || self.field.shape().first() == Some(&None));
        Some(match rest.len() {
            _ if of_vectors => Figure::HeatMap,
            _ if is_audio => Figure::Audio,
            _ if self.has_frames_last() => Figure::Frames(rest[1]),
            _ if !steps && !self.has_frames_first(array) && self.is_picture(&Value::Array(array.clone())) => {
                Figure::Picture
            }
            _ if array.item(0).is_some_and(|it| self.is_picture(&Value::Array(it))) => Figure::Frames(len),
            _ if is_of_objects || len < 2 => return None,
            _ if (steps || is_series) && dim <= MOST_LINES => Figure::Lines,
            0 if len >= 2 * MOST_LINES && is_float(array.dtype()) => Figure::Lines,
            1.. if steps || len.min(dim) >= LEAST_SIDE => Figure::HeatMap,
            1 if len >= 2 * MOST_LINES => Figure::Lines,
            _ => return None,
        })
    }

    /// Whether it is an array of masks or depth maps. Three of those are no colours.
    fn is_stack(&self, array: &Array<'_>) -> bool {
        let is_named = is_mask(self.field) || names::depth(self.field.name()) || array.dtype() == DType::Bool;
        array.shape().len() == 3 && is_named && !is_image(self.field) && !self.field.has_steps()
    }

    fn has_frames_first(&self, array: &Array<'_>) -> bool {
        self.is_stack(array) && array.shape()[0] > 1 && array.shape()[2] >= LEAST_SIDE
    }

    /// Whether it is a stack with a mask of zeros and ones in each channel.
    pub fn has_frames_last(&self) -> bool {
        let Value::Array(array) = &self.value else { return false };
        let &[height, width, count] = array.shape() else { return false };
        let side = height.min(width);
        self.is_stack(array)
            && side >= LEAST_SIDE
            && (2..side).contains(&count)
            && !names::depth(self.field.name())
            && (array.dtype() == DType::Bool
                || *self.frames_last.get_or_init(|| matches!(range_of(array), (0.0.., ..=1.0))))
    }

    fn is_picture(&self, value: &Value<'_>) -> bool {
        let name = self.field.name();
        match value {
            Value::Bytes(bytes) => {
                (self.is_stored_image() && !bytes.is_empty()) || ImageFormat::of(bytes).is_some()
            }
            Value::Array(array) if is_image(self.field) => {
                array.shape().len() == 3 && !array.bytes().is_empty()
            }
            Value::Array(array) => {
                let is_likely = array.shape().len() == 3
                    || names::depth(name)
                    || names::mask(name)
                    || name.contains("image")
                    || (array.dtype() == DType::Bool
                        && matches!(&self.value, Value::Array(all) if self.is_stack(all)))
                    || (array.dtype() == DType::UInt8 && !self.field.has_steps());
                let pixels =
                    channels_first(array.shape()).and_then(|first| Pixels::new(array.clone(), first));
                is_likely && pixels.is_some_and(|it| it.height.min(it.width) >= LEAST_SIDE)
            }
            _ => false,
        }
    }
}
