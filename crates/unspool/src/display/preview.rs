//! Values and figures, short enough for a line and safe for a terminal.

use std::fmt;

use bytesize::ByteSize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::codec::{document_json, npz_arrays};
use crate::column::{Array, Column, Document, Value};
use crate::limits::Limits;
use crate::schema::{DType, Number};
use crate::text::{counted, printable, shape_text};

/// The fewest columns in which a preview still says something.
const LEAST_ROOM: usize = 32;
const USUAL_ROOM: usize = 80;

/// One line for a person, in about as many columns as the precision says (`{value:.40}`), or else 80.
///
/// What is left out is marked. A single number is always whole, and control characters are escaped.
impl fmt::Display for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&preview(self.clone(), out.precision().unwrap_or(USUAL_ROOM)))
    }
}

/// `value` in about `room` columns. What is left out is marked, and its size given.
pub fn preview(value: Value<'_>, room: usize) -> String {
    match value {
        Value::Str(text) => quoted(text, room),
        Value::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) if reads_as_text(text) => quoted(text, room),
            _ => binary(bytes, room),
        },
        Value::Array(array) => {
            let element = |index| element_text(&array, index);
            match array.shape() {
                [] => element(0),
                [len] => sequence((0..*len).map(element), &counted(*len, "value"), room),
                shape => {
                    let elements = (0..shape.iter().product()).map(element);
                    let shape = shape_text(shape);
                    format!("{shape} {}", sequence(elements, "", room.saturating_sub(shape.len() + 1)))
                }
            }
        }
        Value::Document(Document::Npz, file) => {
            let arrays = npz_arrays(file, &Limits::NONE).unwrap_or_default();
            let shown = |(name, array): &(String, Column)| {
                format!("{}: {}", printable(name), preview(array.value(0), LEAST_ROOM))
            };
            sequence(arrays.iter().map(shown), &counted(arrays.len(), "array"), room)
        }
        Value::Document(document, bytes) => {
            let line = printable(&document_json(document, bytes)).into_owned();
            if line.width() <= room {
                line
            } else {
                format!("{line:.0$}… ({1})", room.saturating_sub(14), size_text(bytes.len() as u64))
            }
        }
        Value::Sparse(sparse) => {
            let step = |(indices, values): (&[i32], Array<'_>)| {
                let entries = indices
                    .iter()
                    .enumerate()
                    .map(|(at, index)| format!("{index}:{}", element_text(&values, at)));
                sequence(entries, "", LEAST_ROOM)
            };
            sequence(sparse.steps().map(step), &counted(sparse.steps().len(), "step"), room)
        }
        Value::List(items) => {
            let (total, each) =
                (counted(items.len(), "item"), room.saturating_sub(if items.len() > 1 { 18 } else { 2 }));
            sequence(items.map(|item| preview(item, each)), &total, room)
        }
        Value::Missing => "missing".to_owned(),
    }
}

/// Arrays of small numbers are often valid UTF-8, but mostly control characters.
pub fn reads_as_text(text: &str) -> bool {
    let start = &text.as_bytes()[..text.len().min(256)];
    4 * start.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count()
        <= start.len()
}

fn quoted(text: &str, room: usize) -> String {
    let ending = format!("…\" ({})", size_text(text.len() as u64));
    let (mut out, mut width, mut cut_at) = (String::from('"'), 1, 1);
    for c in text.chars() {
        let shown = if matches!(c, '"' | '\\') {
            format!("\\{c}")
        } else {
            printable(c.encode_utf8(&mut [0; 4])).into_owned()
        };
        width += shown.chars().map(|c| c.width().unwrap_or(0).max(1)).sum::<usize>();
        if width >= room.max(LEAST_ROOM / 2) {
            out.truncate(cut_at);
            return out + &ending;
        }
        out += &shown;
        if width + ending.width() <= room.max(ending.width() + 6) {
            cut_at = out.len();
        }
    }
    out + "\""
}

fn binary(bytes: &[u8], room: usize) -> String {
    let total = size_text(bytes.len() as u64);
    let shown = bytes.len().min(8).min(room.saturating_sub(total.len() + 5) / 3);
    let start: String = bytes[..shown].iter().map(|byte| format!(" {byte:02x}")).collect();
    format!("<{total}:{start}{}>", if shown < bytes.len() { " …" } else { "" })
}

/// At least the first item, and as many more as fit.
fn sequence(items: impl Iterator<Item = String>, total: &str, room: usize) -> String {
    let ending = if total.is_empty() { ", …]".to_owned() } else { format!(", …] ({total})") };
    let (mut out, mut width, mut cut_at) = (String::from('['), 1, 1);
    for (index, item) in items.enumerate() {
        let comma = if index == 0 { "" } else { ", " };
        out.extend([comma, &item]);
        width += comma.len() + item.width();
        if index == 0 || width + ending.width() <= room {
            cut_at = out.len();
        } else if width >= room {
            out.truncate(cut_at);
            return out + &ending;
        }
    }
    out + "]"
}

/// One element, real or complex.
pub fn element_text(array: &Array<'_>, index: usize) -> String {
    let text = |dtype: DType, index| {
        dtype.number(array.bytes(), index).map_or_else(String::new, |it| number_text(it, dtype))
    };
    match array.dtype().complex_part() {
        Some(part) => format!("{}+{}j", text(part, 2 * index), text(part, 2 * index + 1)).replace("+-", "-"),
        None => text(array.dtype(), index),
    }
}

/// The shortest text that reads back as this element of `dtype`.
pub fn number_text(number: Number, dtype: DType) -> String {
    match number {
        Number::Int(value) if dtype == DType::Bool => (value != 0).to_string(),
        Number::Float(value) if dtype != DType::Float64 => format!("{:?}", value as f32),
        _ => number.to_string(),
    }
}

/// "12 bytes", "3.4 MB".
pub fn size_text(bytes: u64) -> String {
    if bytes < 1000 { counted(bytes as usize, "byte") } else { ByteSize(bytes).display().si().to_string() }
}
