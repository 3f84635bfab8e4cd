//! One record in full: its fields, their values, pictures and sound, its episode, and its stored bytes.

use serde_json::{Value as Json, json};
use unspool::internal::{
    ImageFormat, document_json, element_text, encode_npy, npz_arrays, preview, write_json,
};
use unspool::{Document, Limits, Value};

use crate::cell::{Cell, Figure, shortened, text_of};
use crate::http::{Answer, Problem, Reply, Request};
use crate::source::{LoadedRecord, Source};
use crate::{audio, marks, tiles};

/// Values in one answer.
const PORTION: usize = 512;
const TEXT_PORTION: usize = 32 << 10;
const FULL_SIDE: usize = 4096;
const EPISODE: &str = "episode_id";
/// Steps each way that an episode is followed.
const REACH: u64 = 64;
const ASSUMED_RATE: u32 = 16_000;

pub fn route(source: &Source, request: &Request) -> Answer {
    let with_cell = |job: &dyn Fn(&LoadedRecord, &Cell<'_>) -> Answer| {
        let (record, name) = (source.whole(request.get("at")?)?, request.get::<String>("field")?);
        let cell =
            record.cell(&name).ok_or_else(|| Problem::absent(format!("there is no field named {name:?}")))?;
        job(&record, &cell)
    };
    match request.path() {
        "/api/record" => describe(source, request),
        "/api/episode" => episode(source, request.get("at")?),
        "/api/stored" => stored(source, request),
        "/api/values" => {
            with_cell(&|_, cell| Ok(values(cell, request.optional("from")?.unwrap_or(0))?.into()))
        }
        "/api/picture" => with_cell(&|_, cell| {
            let side = request.optional("side")?.unwrap_or(FULL_SIDE).clamp(16, FULL_SIDE);
            let (picture, _) = cell.picture(request.optional("item")?.unwrap_or(0), side)?;
            Ok(Reply::new(picture.kind, picture.bytes))
        }),
        "/api/audio" => with_cell(&|record, cell| match &cell.value {
            Value::Bytes(bytes) if let Some((kind, _)) = audio::format(bytes, cell.field.name()) => {
                Ok(Reply::new(kind, bytes.to_vec()))
            }
            Value::Array(samples) if cell.figure() == Some(Figure::Audio) => {
                Ok(Reply::new("audio/wav", audio::wav(samples, rate(record).unwrap_or(ASSUMED_RATE))))
            }
            _ => Err(Problem::absent("this value is no sound")),
        }),
        _ => Err(Problem::absent("there is nothing at this address")),
    }
}

fn rate(record: &LoadedRecord) -> Option<u32> {
    let is_rate =
        |cell: &Cell<'_>| ["sample_rate", "sampling_rate"].iter().any(|it| cell.field.name().ends_with(it));
    let rate: f64 = record.cells().find(is_rate)?.texts().first()?.parse().ok()?;
    (1e3..=1e6).contains(&rate).then_some(rate as u32)
}

fn describe(source: &Source, request: &Request) -> Answer {
    let (position, dataset) = (request.get("at")?, source.dataset());
    let mut json = json!({"position": position, "fields": []});
    let place = match source.whole(position) {
        Ok(record) => {
            let cover = tiles::covers(dataset).first().map(|field| field.name());
            let mut fields: Vec<Json> = record.cells().map(|cell| describe_cell(&record, &cell)).collect();
            let facts =
                fields.iter().find(|field| field["name"].as_str() == cover).map(|field| &field["figure"]);
            json["marks"] = marks::find(&record, dataset.conventions(), facts.unwrap_or_default());
            fields
                .extend(record.faults.iter().map(|it| json!({"name": it.field(), "error": it.to_string()})));
            json["fields"] = fields.into();
            json["has_episode"] = record.cell(EPISODE).is_some_and(|it| it.field.shape().is_empty()).into();
            record.place()
        }
        Err(Problem::Data(fault)) => {
            json["error"] = fault.to_string().into();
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

fn describe_cell(record: &LoadedRecord, cell: &Cell<'_>) -> Json {
    const ROOM: usize = 200;
    let (field, summary) = (cell.field, cell.summary(ROOM));
    let is_whole = match &cell.value {
        Value::Array(array) => {
            array.shape().len() <= 1 && !summary.contains('…') && field.class_names().is_none()
        }
        Value::Missing => true,
        value => text_of(value).is_some_and(|text| text == summary || text.is_empty()),
    };
    let mut json = json!({
        "name": field.name(),
        "dtype": field.dtype().to_string(),
        "shape": cell.shape(),
        "encoding": field.encoding(),
        "summary": (cell.value != Value::Missing).then_some(summary),
        "has_more": !is_whole,
    });
    let with_kind = |kind: &str, mut facts: Json| {
        facts["kind"] = kind.into();
        facts
    };
    let figure = match cell.figure() {
        Some(Figure::Picture) => cell.facts(0).map(|facts| with_kind("picture", facts)),
        Some(Figure::HeatMap) => cell.facts(0).map(|facts| with_kind("heat", facts)),
        // One bad frame does not hide the others.
        Some(Figure::Frames(count)) => (0..count.min(8))
            .find_map(|item| cell.facts(item).ok())
            .map_or_else(|| cell.facts(0), Ok)
            .map(|mut facts| {
                facts["count"] = count.into();
                with_kind("frames", facts)
            }),
        Some(Figure::Lines) => Ok(json!({"kind": "lines", "plot": cell.lines(1000)})),
        Some(Figure::Audio) => {
            let assumed = rate(record).is_none() && matches!(cell.value, Value::Array(_));
            Ok(
                json!({"kind": "audio", "plot": cell.lines(1000), "assumed_rate": assumed.then_some(ASSUMED_RATE)}),
            )
        }
        None => Ok(Json::Null),
    };
    match figure {
        Ok(figure) => json["figure"] = figure,
        Err(problem) => json["error"] = problem.message().into(),
    }
    if let (true, Some(height), Some(width)) =
        (cell.is_stored_image(), json["figure"]["height"].as_u64(), json["figure"]["width"].as_u64())
    {
        json["shape"] = cell.shape().replacen("None, None", &format!("{height}, {width}"), 1).into();
    }
    json
}

/// A portion of a value: `text`, or `items` that make rows of `columns`. `next` is where the rest starts.
fn values(cell: &Cell<'_>, from: usize) -> Answer<Json> {
    if matches!(cell.value, Value::Bytes(_)) && cell.figure() == Some(Figure::Picture) {
        return cell.with_pixels(0, |pixels, _| Ok(portion(cell, &Value::Array(pixels.array.clone()), from)));
    }
    Ok(portion(cell, &cell.value, from))
}

fn portion(cell: &Cell<'_>, value: &Value<'_>, from: usize) -> Json {
    let items = |total: usize, shape: &[usize], item: &dyn Fn(usize) -> String| {
        let columns = if let [_, .., last @ 1..=PORTION] = shape { *last } else { 1 };
        let end = total.min(from.saturating_add(PORTION / columns * columns));
        let items: Vec<String> = (from..end).map(item).collect();
        json!({"items": items, "shape": shape, "total": total, "next": (end < total).then_some(end)})
    };
    let text = |text: &str| {
        let [start, end] = [from, from.saturating_add(TEXT_PORTION)].map(|at| text.floor_char_boundary(at));
        json!({"text": text[start..end], "total": text.len(), "next": (end < text.len()).then_some(end)})
    };
    let line =
        |value: Value<'_>| text_of(&value).map_or_else(|| preview(value, 2000), |it| shortened(it, 2000));
    match value {
        Value::Array(array) => items(array.shape().iter().product(), array.shape(), &|at| {
            let number = element_text(array, at);
            cell.class_name(array, at).map_or_else(|| number.clone(), |name| format!("{name} ({number})"))
        }),
        Value::List(list) => {
            items(list.len(), &[list.len(), 1], &|at| list.clone().nth(at).map(line).unwrap_or_default())
        }
        Value::Sparse(sparse) => {
            let steps: Vec<_> = sparse.steps().collect();
            items(steps.len(), &[steps.len(), 1], &|at| {
                let (indices, values) = &steps[at];
                let entries = indices
                    .iter()
                    .enumerate()
                    .map(|(at, index)| format!("{index}:{}", element_text(values, at)));
                entries.collect::<Vec<_>>().join("  ")
            })
        }
        Value::Document(Document::Npz, file) => {
            let arrays = npz_arrays(file, &Limits::NONE).unwrap_or_default();
            items(arrays.len(), &[arrays.len(), 1], &|at| {
                format!("{}: {}", arrays[at].0, line(arrays[at].1.value(0)))
            })
        }
        Value::Document(document, bytes) => {
            let mut json = text(&document_json(*document, bytes));
            json["is_json"] = true.into();
            json
        }
        value if let Some(whole) = text_of(value) => text(whole),
        Value::Bytes(bytes) => items(bytes.len(), &[bytes.len()], &|at| format!("{:02x}", bytes[at])),
        _ => text(""),
    }
}

/// The first and the last of the neighbours with this record's `episode_id`.
fn episode(source: &Source, position: u64) -> Answer {
    let ids = |positions: Vec<u64>| {
        source.each(&[EPISODE], &positions, |_, record| {
            Some(record.ok()?.cell(EPISODE)?.summary(usize::MAX / 2))
        })
    };
    let own = ids(vec![position])?.pop().flatten();
    let (mut first, mut last) = (position, position);
    // In short stretches, since each step may be a screenshot to decompress.
    for _ in 0..REACH / 8 {
        let same = ids((first.saturating_sub(8)..first).collect())?
            .iter()
            .rev()
            .take_while(|id| **id == own)
            .count();
        first -= same as u64;
        if same < 8 {
            break;
        }
    }
    for _ in 0..REACH / 8 {
        let same = ids((1..=8).map(|step| last.saturating_add(step)).collect())?
            .iter()
            .take_while(|id| **id == own)
            .count();
        last += same as u64;
        if same < 8 {
            break;
        }
    }
    Ok(json!({"id": own, "first": first, "last": last}).into())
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
            write_json(&mut text, value).map_err(unspool::Error::from)?;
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
