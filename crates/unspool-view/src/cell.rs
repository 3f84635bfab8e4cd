//! One value of one record, and the figure that suits it.

use serde_json::{Value as Json, json};
use unspool::internal::{
    Deferred, ImageFormat, Number, counted, element_text, preview, reads_as_text, shape_text, size_text,
};
use unspool::{Array, DType, Dataset, Field, Record, Value};

use crate::audio;
use crate::histogram::{is_float, is_real};
use crate::http::{Answer, Problem};
use crate::paint::{Colouring, HeatMap, Picture, Pixels, element, layout, names_depth, names_mask};

/// A side below this makes a table of numbers, and no picture.
const LEAST_SIDE: usize = 8;
const MOST_LINES: usize = 16;
/// A stored JPEG of up to this many bytes for each pixel of the side asked for is sent as it is.
const BYTES_FOR_SIDE: usize = 320;

#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    Picture,
    Frames(usize),
    Lines,
    HeatMap,
    Audio,
}

pub struct Cell<'a> {
    pub field: &'a Field,
    /// Of images, the files.
    pub value: Value<'a>,
    deferred: Option<&'a Deferred>,
    record: &'a Record,
    dataset: &'a Dataset,
}

/// The items of a list of any depth, or the value itself.
pub fn each_leaf<'a>(value: Value<'a>, visit: &mut impl FnMut(Value<'a>)) {
    match value {
        Value::List(items) => items.for_each(|item| each_leaf(item, visit)),
        value => visit(value),
    }
}

/// Text as it is, if it is text.
pub fn text_of<'a>(value: &Value<'a>) -> Option<&'a str> {
    match *value {
        Value::Str(text) => Some(text),
        Value::Bytes(bytes) => str::from_utf8(bytes).ok().filter(|text| reads_as_text(text)),
        _ => None,
    }
}

/// At most `most` characters, with a mark if that is not all.
pub fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

impl<'a> Cell<'a> {
    pub fn new(
        field: &'a Field,
        value: Value<'a>,
        deferred: Option<&'a Deferred>,
        record: &'a Record,
        dataset: &'a Dataset,
    ) -> Self {
        let value = deferred.and_then(|it| it.stored(value.clone(), record).ok()).unwrap_or(value);
        Self { field, value, deferred, record, dataset }
    }

    pub fn is_stored_image(&self) -> bool {
        self.deferred.is_some()
    }

    /// The name of the class that a number stands for.
    pub fn class_name(&self, array: &Array<'_>, index: usize) -> Option<&'a str> {
        let Number::Int(number) = array.dtype().number(array.bytes(), index)? else { return None };
        self.field.class_names()?.get(usize::try_from(number).ok()?).map(String::as_str)
    }

    /// Each element as text, a class by its name.
    pub fn texts(&self) -> Vec<String> {
        let mut texts = Vec::new();
        each_leaf(self.value.clone(), &mut |leaf| match leaf {
            Value::Array(array) => texts.extend((0..array.shape().iter().product()).map(|at| {
                self.class_name(&array, at).map_or_else(|| element_text(&array, at), str::to_owned)
            })),
            Value::Missing => {}
            leaf => texts.push(text_of(&leaf).map_or_else(|| preview(leaf, 40), |it| shortened(it, 80))),
        });
        texts
    }

    /// The value in a line.
    pub fn summary(&self, room: usize) -> String {
        let one_of_equals = |items: &unspool::Items<'a>| {
            let first = items.clone().next().filter(|_| items.len() > 1)?;
            text_of(&first).filter(|_| items.clone().all(|item| item == first))
        };
        match (&self.value, self.figure()) {
            (Value::Bytes(bytes), Some(Figure::Picture)) if let Some(format) = ImageFormat::of(bytes) => {
                format!("{}, {}", format.name(), size_text(bytes.len() as u64))
            }
            (Value::Bytes(bytes), Some(Figure::Audio)) => format!("audio, {}", size_text(bytes.len() as u64)),
            (_, Some(Figure::Frames(count))) => counted(count, "image"),
            (Value::Array(array), _)
                if array.shape().is_empty()
                    && let Some(name) = self.class_name(array, 0) =>
            {
                format!("{name} ({})", element_text(array, 0))
            }
            (Value::List(items), _) if let Some(text) = one_of_equals(items).filter(|it| !it.is_empty()) => {
                format!("{} (×{})", shortened(text, room), items.len())
            }
            (value, _) => match text_of(value).filter(|text| !text.is_empty()) {
                Some(text) => shortened(text, room),
                None => preview(value.clone(), room),
            },
        }
    }

    /// Of this record's value, as far as it is known without decoding.
    pub fn shape(&self) -> String {
        match &self.value {
            Value::Array(array) => shape_text(array.shape()),
            Value::Sparse(sparse) => {
                self.field.shape_text().replacen("None", &sparse.steps().len().to_string(), 1)
            }
            Value::List(items) if self.field.shape().first() == Some(&None) => {
                self.field.shape_text().replacen("None", &items.len().to_string(), 1)
            }
            _ => self.field.shape_text(),
        }
    }

    pub fn figure(&self) -> Option<Figure> {
        let name = self.field.name();
        match &self.value {
            Value::Bytes(bytes) if audio::format(bytes, name).is_some() => Some(Figure::Audio),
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
        let is_of_objects = ["object", "bbox", "ui_annotations"].iter().any(|word| name.contains(word));
        Some(match rest.len() {
            _ if of_vectors => Figure::HeatMap,
            _ if !steps && self.is_picture(&Value::Array(array.clone())) => Figure::Picture,
            _ if array.item(0).is_some_and(|it| self.is_picture(&Value::Array(it))) => Figure::Frames(len),
            _ if is_of_objects || len < 2 => return None,
            0 if len >= 1000 && audio::names_audio(name) => Figure::Audio,
            _ if steps && dim <= MOST_LINES => Figure::Lines,
            0 if len >= 2 * MOST_LINES && is_float(array.dtype()) => Figure::Lines,
            1.. if steps || len.min(dim) >= LEAST_SIDE => Figure::HeatMap,
            1 if len >= 2 * MOST_LINES => Figure::Lines,
            _ => return None,
        })
    }

    fn is_picture(&self, value: &Value<'_>) -> bool {
        let name = self.field.name();
        match value {
            Value::Bytes(bytes) => {
                (self.deferred.is_some() && !bytes.is_empty()) || ImageFormat::of(bytes).is_some()
            }
            Value::Array(array) if is_real(array.dtype()) => {
                layout(array.shape()).is_some_and(|(height, width, ..)| {
                    let has_channels = array.shape().len() == 3;
                    let is_named = names_depth(name) || names_mask(name) || name.contains("image");
                    let is_likely = has_channels
                        || is_named
                        || (array.dtype() == DType::UInt8 && !self.field.has_steps());
                    (has_channels && self.field.encoding() == Some("image"))
                        || (is_likely && height.min(width) >= LEAST_SIDE)
                })
            }
            _ => false,
        }
    }

    /// Decodes the picture, or one of the frames, for `job`, which also gets the file.
    pub fn with_pixels<T>(
        &self,
        item: usize,
        job: impl FnOnce(&Pixels<'_>, Option<&[u8]>) -> Answer<T>,
    ) -> Answer<T> {
        let none = || Problem::absent(format!("{:?} has no picture here", self.field.name()));
        let (mut chosen, mut at) = (None, 0);
        match &self.value {
            Value::Array(array) if self.figure() != Some(Figure::Picture) => {
                chosen = array.item(item).map(Value::Array)
            }
            value => each_leaf(value.clone(), &mut |leaf| {
                chosen = if at == item { Some(leaf) } else { chosen.take() };
                at += 1;
            }),
        }
        let (decoded, sniffed);
        let (value, file) = match chosen.ok_or_else(none)? {
            Value::Bytes(bytes) => {
                sniffed = self.deferred.is_none().then(|| self.dataset.image_decoder(bytes)).flatten();
                let damaged =
                    || self.record.error(self.field.name(), "the image's header is cut or damaged".into());
                let deferred = self.deferred.or(sniffed.as_ref()).ok_or_else(damaged)?;
                decoded = deferred.decode(bytes, self.record)?;
                (decoded.value(0), Some(bytes).filter(|_| !deferred.transforms() && !deferred.turns(bytes)))
            }
            value => (value, None),
        };
        let Value::Array(array) = value else { return Err(none()) };
        let mut pixels = Pixels::new(array, self.field.name()).ok_or_else(none)?;
        if pixels.colouring == Colouring::Mask(None) && self.field.name().ends_with("object/mask") {
            pixels.colouring = Colouring::Mask(Some(item));
        }
        job(&pixels, file)
    }

    pub fn facts(&self, item: usize) -> Answer<Json> {
        match self.heat() {
            Some(heat) => Ok(heat.facts()),
            None => self.with_pixels(item, |pixels, _| Ok(pixels.facts(true))),
        }
    }

    /// With the size of the whole. A JPEG is decoded even where it is sent as it is, so that damage shows.
    pub fn picture(&self, item: usize, side: usize) -> Answer<(Picture, Json)> {
        if let Some(heat) = self.heat() {
            return Ok((heat.paint(side)?, heat.facts()));
        }
        self.with_pixels(item, |pixels, file| {
            let will_do = |file: &&[u8]| {
                ImageFormat::of(file) == Some(ImageFormat::Jpeg)
                    && pixels.colouring == Colouring::Photo
                    && (file.len() <= side * BYTES_FOR_SIDE || pixels.height.max(pixels.width) <= side)
            };
            let stored =
                file.filter(will_do).map(|file| Picture { kind: "image/jpeg", bytes: file.to_vec() });
            Ok((stored.map_or_else(|| pixels.paint(side), Ok)?, pixels.facts(false)))
        })
    }

    fn heat(&self) -> Option<HeatMap<'a>> {
        (self.figure() == Some(Figure::HeatMap)).then(|| HeatMap::new(self.value.clone()))?
    }

    /// A line for each entry of a step, as about `most` points. Peaks survive the thinning.
    pub fn lines(&self, most: usize) -> Json {
        let Value::Array(array) = &self.value else { return Json::Null };
        let Some((&steps, rest)) = array.shape().split_first() else { return Json::Null };
        let (dim, stride) =
            (rest.iter().product::<usize>(), if steps <= most { 1 } else { 2 * steps / most });
        let line = |entry: usize| {
            let value = |step: usize| element(array, step * dim + entry);
            let mut points = Vec::new();
            for start in (0..steps).step_by(stride) {
                let (span, by) = (start..steps.min(start + stride), |a: &usize, b: &usize| {
                    value(*a).total_cmp(&value(*b))
                });
                let ends = [span.clone().min_by(by), span.max_by(by)].map(|end| end.unwrap_or(start));
                points.extend([ends[0].min(ends[1]), ends[0].max(ends[1])]);
            }
            points.dedup();
            points.into_iter().map(|step| json!([step, value(step)])).collect::<Json>()
        };
        json!({"steps": steps, "lines": (0..dim).map(line).collect::<Json>()})
    }
}
