//! One record in full: its fields with their figures, and its stored bytes.

use serde_json::{Value as Json, json};
use unspool::internal::{ImageFormat, encode_npy};
use unspool::{Dataset, Value};

use crate::cell::Cell;
use crate::colour_map::ColourMap;
use crate::covers::covers;
use crate::declared::is_image;
use crate::figure::Figure;
use crate::heat::HeatMap;
use crate::http::{Answer, Problem, Reply, Request};
use crate::marks::Target;
use crate::source::{LoadedRecord, Source};
use crate::text::{json_of, text_of};
use crate::{audio, chat, episode, lines, marks, values};

const FULL_SIDE: usize = 4096;
/// No more than the pixels that a heat map is high on the page.
const HEAT_ROWS: usize = 128;
const POINTS: usize = 1000;
/// The characters of a value in a line.
const ROOM: usize = 200;
const MESSAGES: usize = 1000;
const MESSAGE_ROOM: usize = 32 << 10;

pub fn route(source: &Source, request: &Request) -> Answer {
    match request.path() {
        "/api/record" => describe(source, request),
        "/api/episode" => episode::bounds(source, request),
        "/api/scale" => episode::scale(source, request),
        "/api/stored" => stored(source, request),
        "/api/values" | "/api/picture" | "/api/audio" | "/api/readout" => {
            let (record, name) = (source.whole(request.get("at")?)?, request.get::<String>("field")?);
            let unknown = || Problem::no_field(&name);
            of_cell(&record, &record.cell(&name).ok_or_else(unknown)?, request)
        }
        _ => Err(Problem::absent("there is nothing at this address")),
    }
}

fn of_cell(record: &LoadedRecord, cell: &Cell<'_>, request: &Request) -> Answer {
    let side = request.optional("side")?.unwrap_or(FULL_SIDE).clamp(16, FULL_SIDE);
    let heat = || HeatMap::new(cell.value.clone(), [side, HEAT_ROWS]);
    let picture = match (request.path(), cell.figure(), &cell.value) {
        ("/api/values", ..) => {
            return Ok(values::portion(cell, request.optional("from")?.unwrap_or(0))?.into());
        }
        ("/api/audio", Some(Figure::Audio), _) => return audio::file(record, cell),
        ("/api/readout", Some(Figure::HeatMap), _) => {
            return Ok(heat()?.cell(request.get("column")?, request.get("row")?).into());
        }
        ("/api/readout", Some(Figure::Lines), Value::Array(array)) => {
            let entries = lines::step(array, request.get("step")?);
            return Ok(entries.ok_or_else(|| Problem::absent("there is no such step"))?.into());
        }
        ("/api/picture", Some(Figure::HeatMap), _) => heat()?.paint()?,
        ("/api/picture", ..) => {
            let frame = cell.frame(request.optional("item")?.unwrap_or(0))?;
            match ColourMap::asked(request)? {
                Some(colour_map) => frame.paint(&colour_map, side)?,
                None => frame.paint(&record.colour_map(cell, || cell.whole_colour_map()), side)?,
            }
        }
        _ => return Err(Problem::absent("this value has no such figure")),
    };
    Ok(Reply::new(picture.kind, picture.bytes))
}

fn describe(source: &Source, request: &Request) -> Answer {
    let (position, dataset) = (request.get("at")?, source.dataset());
    let mut json = json!({"position": position, "fields": []});
    let place = match source.whole(position) {
        Ok(record) => {
            let mut fields: Vec<Json> = record.cells().map(|cell| describe_cell(&record, &cell)).collect();
            json["marks"] = add_marks(&record, dataset, &mut fields);
            fields.extend(record.errors.iter().map(|error| {
                let is_picture =
                    error.field().and_then(|name| dataset.schema().field(name)).is_some_and(is_image);
                json!({"name": error.field(), "error": error.to_string(), "is_picture": is_picture})
            }));
            json["fields"] = fields.into();
            json["episode"] = episode::id(&record).into();
            record.place()
        }
        Err(Problem::Data(error)) => {
            json["error"] = error.to_string().into();
            source.index().ok().map(|index| index.place(position))
        }
        Err(problem) => return Err(problem),
    };
    if let Some((file, number)) = place {
        json["file"] = json!(dataset.files().nth(file).map(|path| path.to_string_lossy()));
        json["number"] = number.into();
    }
    Ok(json.into())
}

/// Gives each picture its marks, or a list of those of its frames. Returns the marks that there are without one.
fn add_marks(record: &LoadedRecord, dataset: &Dataset, fields: &mut [Json]) -> Json {
    let size_of = |name: &str| marks::size(&fields.iter().find(|it| it["name"] == name)?["figure"]);
    let main = covers(dataset).iter().find_map(|field| size_of(field.name()));
    let by_frame = marks::move_with_frames(dataset);
    for (cell, field) in record.cells().zip(fields) {
        let figure = &mut field["figure"];
        let Some(size) = marks::size(figure) else { continue };
        // Marks by convention belong to the main picture, and to others of its size such as its depth.
        let is_main = main.is_none_or(|main| main == size);
        let of_frame =
            |frame| marks::find(record, dataset, Some(Target { field: cell.field, size, frame, is_main }));
        let frames = figure["count"].as_u64().filter(|_| by_frame).unwrap_or(1);
        figure["marks"] = (0..frames as usize).map(of_frame).collect();
    }
    marks::find(record, dataset, None)
}

fn describe_cell(record: &LoadedRecord, cell: &Cell<'_>) -> Json {
    let (field, summary) = (cell.field, cell.summary(ROOM));
    let text = text_of(&cell.value).filter(|_| json_of(&cell.value).is_none());
    let is_whole = match &cell.value {
        Value::Array(array) => {
            array.shape().len() <= 1 && !summary.contains('…') && field.class_names().is_none()
        }
        Value::Missing => true,
        _ => text.is_some_and(|text| text == summary || text.is_empty()),
    };
    let mut json = json!({
        "name": field.name(),
        "dtype": field.dtype().to_string(),
        "shape": cell.shape(),
        "encoding": field.encoding(),
        "summary": (cell.value != Value::Missing).then_some(summary),
        "has_more": !is_whole,
        "is_picture": matches!(cell.figure(), Some(Figure::Picture | Figure::Frames(_))),
    });
    let figure = match (cell.figure(), &cell.value) {
        (Some(Figure::Picture), _) => picture(record, cell, None),
        (Some(Figure::Frames(count)), _) => picture(record, cell, Some(count)),
        (Some(Figure::HeatMap), value) => HeatMap::new(value.clone(), [1, 1]).map(|heat| heat.facts()),
        (Some(Figure::Lines), Value::Array(array)) => Ok(lines::facts(array, POINTS)),
        (Some(Figure::Audio), _) => audio::facts(record, cell, POINTS),
        _ if let Some(text) = text.filter(|_| !is_whole) => {
            Ok(json!({"kind": "prose", "length": text.chars().count()}))
        }
        _ => Ok(chat::conversation(record, cell, MESSAGES, MESSAGE_ROOM).into()),
    };
    match figure {
        Ok(figure) => json["figure"] = figure,
        Err(problem) => json["error"] = problem.message().into(),
    }
    if let Some([width, height]) =
        marks::size(&json["figure"]).filter(|_| cell.is_stored_image() && json["figure"]["kind"] == "picture")
    {
        json["shape"] = cell.shape().replacen("None, None", &format!("{height}, {width}"), 1).into();
    }
    json
}

/// One bad frame does not hide the others.
fn picture(record: &LoadedRecord, cell: &Cell<'_>, count: Option<usize>) -> Answer<Json> {
    let mut frames = (0..count.unwrap_or(1)).filter_map(|item| cell.frame(item).ok()).peekable();
    let mut facts = frames.peek().map_or_else(|| cell.frame(0)?.facts(), |frame| frame.facts())?;
    facts["legend"] = record.colour_map(cell, || cell.colour_map(count.unwrap_or(1), frames)).legend();
    facts["kind"] = count.map_or("picture", |_| "frames").into();
    facts["count"] = count.into();
    Ok(facts)
}

/// One field, or without a name the record as a file of its own format.
fn stored(source: &Source, request: &Request) -> Answer {
    let position: u64 = request.get("at")?;
    let Some(name) = request.optional::<String>("field")? else {
        let index = source.index()?;
        source
            .count()
            .filter(|&count| position < count)
            .ok_or_else(|| Problem::absent("there is no such record"))?;
        let apart =
            || Problem::absent("this record does not lie in one piece in its file. Download its fields");
        let (mut bytes, file) =
            index.stored(position)?.zip(source.dataset().record_file()).ok_or_else(apart)?;
        bytes.extend(file.trailer);
        return Ok(Reply::download(&format!("record-{position}.{}", file.extension), bytes));
    };
    let record = source.undecoded(&name, position)?;
    let (bytes, extension) = match record.cell(&name).map_or(Value::Missing, |cell| cell.value) {
        Value::Missing => return Err(Problem::absent(format!("record {position} has no {name:?}"))),
        Value::Str(text) => (text.as_bytes().to_vec(), "txt".to_owned()),
        Value::Bytes(bytes) | Value::Document(_, bytes) => (bytes.to_vec(), extension_of(bytes, &name)),
        Value::Array(array) => (encode_npy(&array), "npy".to_owned()),
        value => {
            let mut text = Vec::new();
            value.write_json(&mut text).map_err(unspool::Error::from)?;
            (text, "json".to_owned())
        }
    };
    let stem = name.strip_suffix(&extension).map_or(&*name, |stem| stem.trim_end_matches('.'));
    let dash = if stem.is_empty() { "" } else { "-" };
    Ok(Reply::download(&format!("record-{position}{dash}{stem}.{extension}"), bytes))
}

/// Never one that a browser would run, such as a member's own `html` or `svg`.
fn extension_of(bytes: &[u8], name: &str) -> String {
    let image = ImageFormat::of(bytes).map(|format| format.name().to_lowercase().replace("jpeg", "jpg"));
    let own =
        ["npy", "npz", "json", "txt", "mp4"].into_iter().find(|&it| name.rsplit('.').next() == Some(it));
    image.unwrap_or_else(|| audio::format(bytes, name).map(|it| it.1).or(own).unwrap_or("bin").to_owned())
}
