//! The fields that a tile shows: one as its figure, and a few as its caption.

use unspool::{DType, Dataset, Field};

use crate::conditions::searched_as;
use crate::declared::{is_image, is_marks, is_mask};
use crate::http::Request;
use crate::numbers::{is_float, is_real};
use crate::{chat, marks, names};

/// What says most about a record, by the end of a field's name, and then what identifies it.
const CAPTIONS: [&[&str]; 2] = [
    &["instruction", "goal_info", "caption", "text", "txt", "label", "labels", "cls", "class", "_str"],
    &["episode_id", "step_id", "__key__", "filename", "file_name", "file_path", "id"],
];

/// The fields that make a figure, the likeliest first.
pub fn covers(dataset: &Dataset) -> Vec<&Field> {
    let chat = listed_chat(dataset).map(|it| it.1);
    let rank = |field: &Field| {
        let (name, shape, dtype) = (field.name().to_lowercase(), field.shape(), field.dtype());
        let is_large = |dims: &[Option<usize>]| dims.iter().all(|dim| dim.is_none_or(|dim| dim >= 8));
        let is_derived = names::depth(&name) || is_mask(field);
        let has_pixels = is_image(field)
            || (is_real(dtype) && shape.len() >= 3 && shape.windows(2).any(is_large))
            || (is_real(dtype) && shape.len() == 2 && is_large(&shape) && is_derived && !field.has_steps());
        Some(match () {
            // Such as the numbers in the call of a tool.
            () if !is_image(field) && chat.is_some_and(|it| field.name().starts_with(it)) => return None,
            () if has_pixels && !is_marks(field) => {
                2 * u8::from(is_derived) + u8::from(name.contains("wrist"))
            }
            () if dtype == DType::Bytes
                && (names::image_file(&name)
                    || ["encoded", "image"].contains(&&*names::last_part(&name))) =>
            {
                4
            }
            () if field.rate().is_some() => 5,
            () if names::audio(&name)
                && dtype != DType::Str
                && (dtype == DType::Bytes || !shape.is_empty()) =>
            {
                5
            }
            () if !is_real(dtype) || name.contains("object") || is_marks(field) => return None,
            () if shape.len() >= 2 && (field.has_steps() || is_large(&shape)) => 6,
            () if field.has_steps() => 7,
            () if names::series(&name) && matches!(shape[..], [None | Some(17..)] | [_, _]) => 7,
            () if is_float(dtype) && matches!(shape[..], [Some(32..)]) => 8,
            () => return None,
        })
    };
    let mut ranked: Vec<_> =
        dataset.schema().fields().iter().filter_map(|field| Some((rank(field)?, field))).collect();
    ranked.sort_by_key(|entry| entry.0);
    ranked.into_iter().map(|entry| entry.1).collect()
}

/// The field that was asked for, and none for an empty name. Otherwise the likeliest, and those that a record may
/// have in its place.
pub fn cover<'a>(dataset: &'a Dataset, request: &Request) -> Vec<&'a Field> {
    if let Some(name) = request.all("show").next() {
        return dataset.schema().field(name).into_iter().collect();
    }
    let all = covers(dataset);
    let is_like_first =
        |it: &&Field| it.name() == all[0].name() || names::alternatives(it.name(), all[0].name());
    all.iter().copied().filter(is_like_first).collect()
}

/// The texts of the first conversation that is stored as lists, and what the names of its members start with.
fn listed_chat(dataset: &Dataset) -> Option<(&str, &str)> {
    let schema = dataset.schema();
    schema.fields().iter().find_map(|field| Some((field.name(), chat::prefix(schema, field.name())?)))
}

pub fn captions<'a>(dataset: &'a Dataset, cover: Option<&str>, searched: &[&'a str]) -> Vec<&'a str> {
    let figures = covers(dataset);
    let is_other = |field: &&Field| Some(field.name()) != cover && !is_image(field);
    let (chat, prefix) = listed_chat(dataset).unzip();
    let is_small = |field: &&Field| {
        field.shape().len() <= 1 && (cover.is_none() || !figures.iter().any(|it| it.name() == field.name()))
    };
    let is_of_chat = |field: &&Field| prefix.is_some_and(|prefix| field.name().starts_with(prefix));
    let others = || dataset.schema().fields().iter().filter(is_other).filter(|it| !is_of_chat(it));
    let small: Vec<&str> = others().filter(is_small).map(Field::name).collect();
    let by_endings = |endings: &'static [&str]| {
        let ending_in =
            |ending| small.iter().filter(move |it| it.ends_with(ending) && !it.contains("object"));
        endings.iter().flat_map(ending_in).filter(|name| !name.contains("ui_annotations")).copied()
    };
    let mut names = Vec::new();
    let wanted = searched.iter().copied().filter(|&name| Some(name) != cover).chain(chat);
    let telling = by_endings(CAPTIONS[0]).take(1).chain(by_endings(CAPTIONS[1]).take(2));
    let sequences =
        others().filter(|field| field.has_steps() && !field.name().contains("object")).map(Field::name);
    let rest = small.iter().copied().filter(|name| !name.contains("object")).chain(sequences);
    // On a picture, objects are drawn.
    let objects = small.iter().copied().filter(|_| cover.is_none());
    for name in wanted.chain(telling).chain(rest).chain(objects) {
        if !names.contains(&name) && names.len() < if cover.is_some() { 3 } else { 8 } {
            names.push(name);
        }
    }
    names
}

pub fn read_for<'a>(dataset: &'a Dataset, covers: &[&'a Field], captions: &[&'a str]) -> Vec<&'a str> {
    let (fields, cover) = (dataset.schema().fields(), covers.first().copied());
    let (prefix, of_marks) = (listed_chat(dataset).map(|it| it.1), marks::needed(dataset, cover));
    let lacks_rate =
        cover.is_some_and(|it| names::audio(it.name()) && is_real(it.dtype()) && it.rate().is_none());
    let is_read = |field: &&Field| {
        let name = field.name();
        covers.iter().any(|it| it.name() == name)
            || captions.contains(&name)
            || of_marks.contains(&name)
            || (prefix.is_some_and(|prefix| name.starts_with(prefix)) && !is_image(field))
            || (lacks_rate && (names::rate(name) || searched_as(field).is_some_and(|it| it != "number")))
    };
    let members = captions.iter().copied().filter(|name| dataset.schema().field(name).is_none());
    fields.iter().filter(is_read).map(Field::name).chain(members).collect()
}
