//! A page of the grid. Only the fields that a tile shows are read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Json, json};
use unspool::{DType, Dataset, Field, Value};

use crate::audio::names_audio;
use crate::cell::{Cell, Figure};
use crate::histogram::{is_float, is_real};
use crate::http::{Answer, Problem, Request};
use crate::paint::{names_depth, names_mask};
use crate::source::{LoadedRecord, Source};
use crate::{marks, search};

const MOST_TILES: usize = 200;
const SIDE: usize = 480;
const FRAME_SIDE: usize = 128;
const FRAMES: usize = 4;
/// What says most about a record, by the end of a field's name, and then what identifies it.
const CAPTIONS: [&[&str]; 2] = [
    &["instruction", "goal_info", "caption", "text", "txt", "label", "labels", "cls", "class", "_str"],
    &["episode_id", "step_id", "__key__", "filename", "file_name", "file_path", "id"],
];

/// The fields that make a figure, the likeliest first.
pub fn covers(dataset: &Dataset) -> Vec<&Field> {
    let rank = |field: &Field| {
        let (name, shape, dtype) = (field.name().to_lowercase(), field.shape(), field.dtype());
        let is_large = |dims: &[Option<usize>]| dims.iter().all(|dim| dim.is_none_or(|dim| dim >= 8));
        let last = name.rsplit(['/', '.']).find(|part| *part != "bytes").unwrap_or_default();
        let is_derived = names_depth(&name) || names_mask(&name);
        let has_pixels = field.encoding() == Some("image")
            || (is_real(dtype) && shape.len() >= 3 && shape.windows(2).any(is_large))
            || (is_real(dtype) && shape.len() == 2 && is_large(&shape) && is_derived && !field.has_steps());
        Some(match () {
            () if has_pixels => 2 * u8::from(is_derived) + u8::from(name.contains("wrist")),
            () if dtype == DType::Bytes
                && ["encoded", "image", "jpg", "jpeg", "png", "webp"].contains(&last) =>
            {
                4
            }
            () if names_audio(&name)
                && dtype != DType::Str
                && (dtype == DType::Bytes || !shape.is_empty()) =>
            {
                5
            }
            () if !is_real(dtype) || name.contains("object") => return None,
            () if shape.len() >= 2 && (field.has_steps() || is_large(&shape)) => 6,
            () if field.has_steps() => 7,
            () if is_float(dtype) && matches!(shape[..], [Some(32..)]) => 8,
            () => return None,
        })
    };
    let mut ranked: Vec<_> =
        dataset.schema().fields().iter().filter_map(|field| Some((rank(field)?, field))).collect();
    ranked.sort_by_key(|entry| entry.0);
    ranked.into_iter().map(|entry| entry.1).collect()
}

/// The field that was asked for, none for an empty name, and else the likeliest.
pub fn cover(dataset: &Dataset, request: &Request) -> Answer<Option<String>> {
    Ok(match request.optional::<String>("show")? {
        Some(name) => Some(name).filter(|name| !name.is_empty()),
        None => covers(dataset).first().map(|field| field.name().to_owned()),
    })
}

fn captions<'a>(dataset: &'a Dataset, cover: Option<&str>, searched: &[String]) -> Vec<&'a str> {
    let figures = covers(dataset);
    let is_other = |field: &&Field| Some(field.name()) != cover && field.encoding() != Some("image");
    let is_small = |field: &&Field| {
        field.shape().len() <= 1 && (cover.is_none() || !figures.iter().any(|it| it.name() == field.name()))
    };
    let others = || dataset.schema().fields().iter().filter(is_other);
    let small: Vec<&str> = others().filter(is_small).map(Field::name).collect();
    let by_endings = |endings: &'static [&str]| {
        let ending_in =
            |ending| small.iter().filter(move |it| it.ends_with(ending) && !it.contains("object"));
        endings.iter().flat_map(ending_in).filter(|name| !name.contains("ui_annotations")).copied()
    };
    let mut names = Vec::new();
    let wanted = small.iter().copied().filter(|name| searched.iter().any(|it| it == name));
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
    let (positions, searched) = search::positions(source, request, wanted)?;
    let (dataset, side) = (source.dataset(), request.optional("side")?.unwrap_or(SIDE).clamp(16, SIDE));
    let cover = cover(dataset, request)?;
    let captions = captions(dataset, cover.as_deref(), &searched);
    let is_shown = |name: &&str| {
        cover.as_deref() == Some(name)
            || captions.contains(name)
            || (cover.is_some() && marks::needs(dataset.conventions(), name))
    };
    let names: Vec<&str> = dataset.schema().fields().iter().map(Field::name).filter(is_shown).collect();
    let tile = |record: &LoadedRecord| {
        let line = |name: &&str| {
            record
                .cell(name)
                .map(|cell| json!([name, (cell.value != Value::Missing).then(|| cell.summary(120))]))
        };
        let mut tile =
            json!({"position": record.position, "lines": captions.iter().filter_map(line).collect::<Json>()});
        if let Some(cell) = cover.as_ref().and_then(|name| record.cell(name)) {
            match figure(&cell, side) {
                Ok(figure) => tile["figure"] = figure,
                Err(problem) => tile["error"] = problem.message().into(),
            }
            tile["marks"] = marks::find(record, dataset.conventions(), &tile["figure"]);
        }
        tile
    };
    let tiles = source.each(&names, &positions, |position, record| match record {
        Ok(record) => tile(&record),
        Err(fault) => json!({"position": position, "lines": [], "error": fault.to_string()}),
    })?;
    Ok(json!({"cover": cover, "tiles": tiles}).into())
}

/// Pictures travel within the answer, since fetching each would mean reading its record again.
fn figure(cell: &Cell<'_>, side: usize) -> Answer<Json> {
    let inline = |item, side, kind: &str| {
        let (picture, mut facts) = cell.picture(item, side)?;
        facts["src"] =
            format!("data:{};base64,{}", picture.kind, BASE64_STANDARD.encode(picture.bytes)).into();
        facts["kind"] = kind.into();
        Ok(facts)
    };
    match cell.figure() {
        Some(Figure::Picture) => inline(0, side, "picture"),
        Some(Figure::HeatMap) => inline(0, side / 2, "heat"),
        Some(Figure::Frames(count)) => {
            let (mut first, shown) = (inline(0, side, "frames")?, FRAMES.min(count - 1));
            let later = (1..=shown).map(|nth| inline(nth * (count - 1) / shown, FRAME_SIDE, "picture"));
            first["later"] = later.collect::<Answer<_>>()?;
            first["count"] = count.into();
            Ok(first)
        }
        Some(Figure::Lines) => Ok(json!({"kind": "lines", "plot": cell.lines(120)})),
        Some(Figure::Audio) => Ok(json!({"kind": "audio", "plot": cell.lines(240)})),
        None => Ok(json!({"kind": "text", "text": cell.summary(160)})),
    }
}
