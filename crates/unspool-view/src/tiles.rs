//! A page of the grid. Only the fields that a tile shows are read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Json, json};
use unspool::{DType, Dataset, Field, Value};

use crate::cell::Cell;
use crate::conditions::{asked, searched_as};
use crate::declared::{is_image, is_marks, is_mask};
use crate::figure::Figure;
use crate::heat::HeatMap;
use crate::http::{Answer, Problem, Request};
use crate::look::Look;
use crate::marks::Target;
use crate::numbers::{is_float, is_real};
use crate::pixels::Picture;
use crate::source::{LoadedRecord, Source};
use crate::text::{json_of, text_of};
use crate::{audio, chat, lines, marks, names, search};

const MOST_TILES: usize = 200;
const SIDE: usize = 480;
const FRAME_SIDE: usize = 128;
const FRAMES: usize = 4;
/// No more than the pixels of the smallest tile, so that no cell is lost.
const HEAT_SIZE: [usize; 2] = [150, 56];
/// The characters of a value beside a figure, and of a text where there is none.
const ROOM: usize = 120;
const TEXT_ROOM: usize = 480;
const MESSAGES: usize = 4;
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
fn cover<'a>(dataset: &'a Dataset, request: &Request) -> Vec<&'a Field> {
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

fn captions<'a>(dataset: &'a Dataset, cover: Option<&str>, searched: &[&'a str]) -> Vec<&'a str> {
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

/// `nth` lists positions, or with a search the numbers of its matches.
pub fn page(source: &Source, request: &Request) -> Answer {
    let mut wanted = (request.get::<String>("nth")?.split_terminator(',').map(str::parse))
        .collect::<Result<Vec<u64>, _>>()
        .ok()
        .filter(|wanted| wanted.len() <= MOST_TILES)
        .ok_or_else(|| Problem::bad(format!("nth is up to {MOST_TILES} numbers")))?;
    wanted.sort_unstable();
    wanted.dedup();
    let positions = search::positions(source, request, wanted)?;
    let (dataset, side) = (source.dataset(), request.optional("side")?.unwrap_or(SIDE).clamp(16, SIDE));
    let (covers, searched) = (cover(dataset, request), asked(request).map(|it| it[0]).collect::<Vec<_>>());
    let captions = captions(dataset, covers.first().map(|it| it.name()), &searched);
    let names = read_for(dataset, &covers, &captions);
    let look = Look::asked(request)?;
    let tiles = source.each(&names, &positions, |position, record| match record {
        Ok(record) => tile(&record, dataset, &covers, &captions, side, look.as_ref()),
        Err(fault) => json!({"position": position, "lines": [], "error": fault.to_string()}),
    })?;
    Ok(json!({"tiles": tiles}).into())
}

fn read_for<'a>(dataset: &'a Dataset, covers: &[&'a Field], captions: &[&'a str]) -> Vec<&'a str> {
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

fn tile(
    record: &LoadedRecord,
    dataset: &Dataset,
    covers: &[&Field],
    captions: &[&str],
    side: usize,
    look: Option<&Look>,
) -> Json {
    let (mut tile, mut lines, mut texts) = (json!({"position": record.position}), Vec::new(), Vec::new());
    for cell in captions.iter().filter_map(|name| record.cell(name)) {
        let name = cell.field.name();
        if covers.is_empty()
            && tile.get("chat").is_none()
            && let Some(chat) = chat::conversation(record, &cell, MESSAGES, TEXT_ROOM / 2)
        {
            tile["chat"] = chat;
            continue;
        }
        let is_text = covers.is_empty() && (text_of(&cell.value).is_some() || json_of(&cell.value).is_some());
        let room = if is_text { TEXT_ROOM } else { ROOM };
        lines.push(json!([name, (cell.value != Value::Missing).then(|| cell.summary(room))]));
        texts.extend(is_text.then_some(name));
    }
    (tile["lines"], tile["texts"]) = (lines.into(), texts.into());
    let cells = || covers.iter().filter_map(|field| record.cell(field.name()));
    let Some(cell) = cells().find(|cell| cell.value != Value::Missing).or_else(|| cells().next()) else {
        return tile;
    };
    tile["cover"] = cell.field.name().into();
    match figure(record, &cell, side, look) {
        Ok(figure) => tile["figure"] = figure,
        Err(problem) => tile["error"] = problem.message().into(),
    }
    let target =
        marks::size(&tile["figure"]).map(|size| Target { field: cell.field, size, frame: 0, is_main: true });
    let mut marks = marks::find(record, dataset, target);
    for layer in marks.get_mut("layers").and_then(Json::as_array_mut).into_iter().flatten() {
        let mask = layer["field"].as_str().and_then(|name| record.cell(name));
        let painted =
            mask.zip(layer["item"].as_u64()).map(|(mask, item)| frames(&mask, &[item as usize], side, None));
        layer["src"] = painted.and_then(Result::ok).map(|mut it| it[0]["src"].take()).into();
    }
    tile["marks"] = marks;
    tile
}

/// Pictures travel within the answer, since fetching each would mean reading its record again.
fn with_picture(mut facts: Json, picture: Picture) -> Json {
    facts["src"] = format!("data:{};base64,{}", picture.kind, BASE64_STANDARD.encode(picture.bytes)).into();
    facts
}

/// With one look, which is their own unless one is given. Those after the first are small.
fn frames(cell: &Cell<'_>, items: &[usize], side: usize, look: Option<&Look>) -> Answer<Vec<Json>> {
    let frames = items.iter().map(|&item| cell.frame(item)).collect::<Answer<Vec<_>>>()?;
    let (own, sides) =
        (cell.look(frames.len(), frames.iter()), [side].into_iter().chain(std::iter::repeat(FRAME_SIDE)));
    frames
        .iter()
        .zip(sides)
        .map(|(frame, side)| Ok(with_picture(frame.facts()?, frame.paint(look.unwrap_or(&own), side)?)))
        .collect()
}

fn figure(record: &LoadedRecord, cell: &Cell<'_>, side: usize, look: Option<&Look>) -> Answer<Json> {
    Ok(match (cell.figure(), &cell.value) {
        (Some(Figure::Picture), _) => {
            let mut picture = frames(cell, &[0], side, look)?.remove(0);
            picture["kind"] = "picture".into();
            picture
        }
        (Some(Figure::Frames(count)), _) => {
            let shown = FRAMES.min(count - 1);
            let items: Vec<usize> = (0..=shown).map(|nth| nth * (count - 1) / shown.max(1)).collect();
            let mut later = frames(cell, &items, side, look)?;
            let mut first = later.remove(0);
            (first["kind"], first["later"], first["count"]) = ("frames".into(), later.into(), count.into());
            first
        }
        (Some(Figure::HeatMap), value) => {
            let heat = HeatMap::new(value.clone(), HEAT_SIZE)?;
            with_picture(heat.facts(), heat.paint()?)
        }
        (Some(Figure::Lines), Value::Array(array)) => lines::facts(array, 120),
        (Some(Figure::Audio), _) => audio::facts(record, cell, 240)?,
        _ => json!({"kind": "text", "text": cell.summary(160)}),
    })
}
