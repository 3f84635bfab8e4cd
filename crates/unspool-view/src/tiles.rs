//! A page of the grid. Only the fields that a tile shows are read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Json, json};
use unspool::{Dataset, Field, Value};

use crate::cell::Cell;
use crate::colour_map::ColourMap;
use crate::conditions::asked;
use crate::covers::{captions, cover, read_for};
use crate::figure::Figure;
use crate::heat::HeatMap;
use crate::http::{Answer, Problem, Request};
use crate::marks::Target;
use crate::pixels::Picture;
use crate::source::{LoadedRecord, Source};
use crate::text::{json_of, text_of};
use crate::{audio, chat, lines, marks, search};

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
    let colour_map = ColourMap::asked(request)?;
    let tiles = source.each(&names, &positions, |position, record| match record {
        Ok(record) => tile(&record, dataset, &covers, &captions, side, colour_map.as_ref()),
        Err(error) => json!({"position": position, "lines": [], "error": error.to_string()}),
    })?;
    Ok(json!({"tiles": tiles}).into())
}

fn tile(
    record: &LoadedRecord,
    dataset: &Dataset,
    covers: &[&Field],
    captions: &[&str],
    side: usize,
    colour_map: Option<&ColourMap>,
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
    match figure(record, &cell, side, colour_map) {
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

/// Pictures are inlined, since fetching each would mean reading its record again.
fn with_picture(mut facts: Json, picture: Picture) -> Json {
    facts["src"] = format!("data:{};base64,{}", picture.kind, BASE64_STANDARD.encode(picture.bytes)).into();
    facts
}

/// With one colour map, which is their own unless one is given. Those after the first are small.
fn frames(
    cell: &Cell<'_>,
    items: &[usize],
    side: usize,
    colour_map: Option<&ColourMap>,
) -> Answer<Vec<Json>> {
    let frames = items.iter().map(|&item| cell.frame(item)).collect::<Answer<Vec<_>>>()?;
    let (own, sides) = (
        cell.colour_map(frames.len(), frames.iter()),
        [side].into_iter().chain(std::iter::repeat(FRAME_SIDE)),
    );
    frames
        .iter()
        .zip(sides)
        .map(|(frame, side)| Ok(with_picture(frame.facts()?, frame.paint(colour_map.unwrap_or(&own), side)?)))
        .collect()
}

fn figure(
    record: &LoadedRecord,
    cell: &Cell<'_>,
    side: usize,
    colour_map: Option<&ColourMap>,
) -> Answer<Json> {
    Ok(match (cell.figure(), &cell.value) {
        (Some(Figure::Picture), _) => {
            let mut picture = frames(cell, &[0], side, colour_map)?.remove(0);
            picture["kind"] = "picture".into();
            picture
        }
        (Some(Figure::Frames(count)), _) => {
            let shown = FRAMES.min(count - 1);
            let items: Vec<usize> = (0..=shown).map(|nth| nth * (count - 1) / shown.max(1)).collect();
            let mut later = frames(cell, &items, side, colour_map)?;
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
