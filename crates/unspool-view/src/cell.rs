//! One value of one record.

use std::cell::OnceCell;

use unspool::internal::{Deferred, ImageFormat, counted, element_text, preview, shape_text, size_text};
use unspool::{Array, Dataset, Field, Number, Record, Value};

use crate::figure::Figure;
use crate::text::{json_of, readable, shortened, text_of};

#[derive(Clone)]
pub struct Cell<'a> {
    pub field: &'a Field,
    /// An image is its stored file, not yet decoded.
    pub value: Value<'a>,
    pub deferred: Option<&'a Deferred>,
    pub record: &'a Record,
    pub dataset: &'a Dataset,
    /// Caches [`has_frames_last`](Self::has_frames_last), which reads all values and is asked for each frame.
    pub frames_last: OnceCell<bool>,
}

/// The items of a list of any depth, or the value itself.
pub fn each_leaf<'a>(value: Value<'a>, visit: &mut impl FnMut(Value<'a>)) {
    match value {
        Value::List(items) => items.for_each(|item| each_leaf(item, visit)),
        value => visit(value),
    }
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
        Self { field, value, deferred, record, dataset, frames_last: OnceCell::new() }
    }

    fn with(&self, value: Value<'a>) -> Self {
        Self { value, frames_last: OnceCell::new(), ..*self }
    }

    pub fn is_stored_image(&self) -> bool {
        self.deferred.is_some()
    }

    /// The value at one step, if the field has steps.
    pub fn at_step(&self, step: usize) -> Self {
        let value = match &self.value {
            Value::Array(array) if self.field.has_steps() => array.item(step).map(Value::Array),
            Value::List(items) if self.field.has_steps() => items.clone().nth(step),
            value => Some(value.clone()),
        };
        self.with(value.unwrap_or(Value::Missing))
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

    /// A list of classes by their names, in about `room` characters.
    pub fn classes(&self, value: &Value<'a>, room: usize) -> Option<String> {
        let is_list = match value {
            Value::Array(array) => !array.shape().is_empty(),
            value => matches!(value, Value::List(_)),
        };
        self.field.class_names().filter(|_| is_list)?;
        let names = self.with(value.clone()).texts();
        let (all, count) = (names.join(", "), counted(names.len(), "value"));
        Some(match shortened(&all, room) {
            start if start == all => format!("[{all}]"),
            start => format!("[{start}] ({count})"),
        })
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
            (value, _) if let Some(classes) = self.classes(value, room) => classes,
            (value, _) if let Some(json) = json_of(value) => shortened(&readable(&json), room),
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
}
