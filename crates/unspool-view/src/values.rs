//! The values of a field in full, a portion at a time.

use serde_json::{Value as Json, json};
use unspool::internal::{element_text, npz_arrays, preview};
use unspool::{Document, Limits, Value};

use crate::cell::Cell;
use crate::figure::Figure;
use crate::http::Answer;
use crate::text::{json_of, readable, shortened, text_of};

const MOST_ROWS: usize = 128;
/// Values in one answer. A step that has more is broken into rows, as a vector is.
const PORTION: usize = 8192;
const COLUMNS: usize = 8;
const TEXT_PORTION: usize = 32 << 10;

/// `text`, or `items` that make rows of `columns`. `next` is where the rest starts.
pub fn portion(cell: &Cell<'_>, from: usize) -> Answer<Json> {
    if matches!(cell.value, Value::Bytes(_)) && cell.figure() == Some(Figure::Picture) {
        return Ok(of_value(cell, &Value::Array(cell.frame(0)?.pixels()?.array), from));
    }
    Ok(of_value(cell, &cell.value, from))
}

/// No row runs on into the next step.
fn items(shape: &[usize], from: usize, item: &dyn Fn(usize) -> String) -> Json {
    let (total, step) = (shape.iter().product::<usize>(), shape.last().map_or(1, |&last| last.max(1)));
    let from = from.min(total);
    let (columns, limit) = match shape.len() > 1 && step <= PORTION {
        true => (step, total),
        false => (COLUMNS, total.min((from / step + 1) * step)),
    };
    let end = limit.min(from + columns * (PORTION / columns).min(MOST_ROWS));
    let items: Vec<String> = (from..end).map(item).collect();
    json!({"items": items, "columns": columns, "shape": shape, "total": total, "next": (end < total).then_some(end)})
}

fn text(text: &str, from: usize, is_json: bool) -> Json {
    let [start, end] = [from, from.saturating_add(TEXT_PORTION)].map(|at| text.floor_char_boundary(at));
    json!({"text": text[start..end], "is_json": is_json, "total": text.len(), "next": (end < text.len()).then_some(end)})
}

fn line(value: Value<'_>) -> String {
    let whole = json_of(&value).map(|json| readable(&json)).or_else(|| text_of(&value).map(str::to_owned));
    whole.map_or_else(|| preview(value, 2000), |text| shortened(&text, TEXT_PORTION))
}

fn of_value(cell: &Cell<'_>, value: &Value<'_>, from: usize) -> Json {
    match value {
        Value::Array(array) => items(array.shape(), from, &|at| {
            let number = element_text(array, at);
            cell.class_name(array, at).map_or_else(|| number.clone(), |name| format!("{name} ({number})"))
        }),
        Value::List(list) => items(&[list.len(), 1], from, &|at| {
            let item = list.clone().nth(at).unwrap_or(Value::Missing);
            cell.classes(&item, 2000).unwrap_or_else(|| line(item))
        }),
        Value::Sparse(sparse) => {
            let steps: Vec<_> = sparse.steps().collect();
            items(&[steps.len(), 1], from, &|at| {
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
            items(&[arrays.len(), 1], from, &|at| {
                format!("{}: {}", arrays[at].0, line(arrays[at].1.value(0)))
            })
        }
        value if let Some(json) = json_of(value) => text(&readable(&json), from, true),
        value if let Some(whole) = text_of(value) => text(whole, from, false),
        Value::Bytes(bytes) => items(&[bytes.len()], from, &|at| format!("{:02x}", bytes[at])),
        _ => text("", from, false),
    }
}
