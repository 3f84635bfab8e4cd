//! JSON, MessagePack and `.npz`: checked on all cores, and taken apart only when someone looks.

use std::io::{Cursor, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmpv::ValueRef;
use serde::de::IgnoredAny;
use serde_json::{Value as Json, json};

use super::{Context, npy};
use crate::allowance;
use crate::column::{Column, Data, Document, row_span};
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::limits::Limits;
use crate::schema::{Encoding, Field, NON_FINITE, non_finite_name};

const MSGPACK_NESTING: usize = 250;
/// JSON's, which lacks the form feed.
const SPACE: [char; 4] = [' ', '\t', '\n', '\r'];

pub(crate) fn check(stored: Column, document: Document, limits: &Limits) -> Partial<Column> {
    let checked = stored.checked(|column, row| {
        let Data::Strings { values, offsets, .. } = &column.data else { unreachable!("codecs read bytes") };
        let bytes = &values[row_span(offsets, row)];
        match document {
            _ if column.is_missing(row) => Ok(()),
            Document::Json => check_json(bytes, limits),
            Document::MessagePack => {
                let depth = depth(&parse_msgpack(bytes)?);
                limits
                    .check_nesting(depth)
                    .and_then(|()| if depth > MSGPACK_NESTING { Err(too_deep()) } else { Ok(()) })
            }
            Document::Npz => npz_arrays(bytes, limits).map(drop),
        }
    });
    checked.map(|column| Column { document: Some(document), ..column })
}

pub(crate) fn check_json(bytes: &[u8], limits: &Limits) -> Result<()> {
    let not_json = |cause: &dyn std::fmt::Display| Error::corrupt(format!("the value is not JSON: {cause}"));
    let text = str::from_utf8(bytes).map_err(|error| not_json(&error))?;
    let may_be_deep = bytes.iter().filter(|byte| matches!(byte, b'[' | b'{')).count() as u64 > limits.nesting;
    if !may_be_deep && serde_json::from_str::<IgnoredAny>(text).is_ok() {
        return Ok(());
    }
    let (line, depth) = one_line(text);
    limits.check_nesting(depth)?;
    serde_json::from_str::<IgnoredAny>(&line).map(drop).map_err(|error| not_json(&error))
}

/// Standard JSON on one line, with Python's `NaN` and `Infinity` in quotes; and how deep it nests.
fn one_line(text: &str) -> (String, usize) {
    let (mut out, mut rest) =
        (String::new(), text.strip_prefix('\u{feff}').unwrap_or(text).trim_matches(SPACE));
    let (mut depth, mut deepest) = (0usize, 0);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        match first {
            '"' => {
                let mut escaped = false;
                let closes = |byte: u8| {
                    let closes = !escaped && byte == b'"';
                    escaped = !escaped && byte == b'\\';
                    closes
                };
                length = rest[1..].bytes().position(closes).map_or(rest.len(), |end| end + 2);
            }
            '[' | '{' => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        let is_value = |word: &&str| {
            rest.strip_prefix(word).is_some_and(|it| !it.trim_start_matches(SPACE).starts_with(':'))
        };
        if let Some(word) = NON_FINITE.iter().map(|it| it.0).find(is_value) {
            out.extend(["\"", word, "\""]);
            length = word.len();
        } else if SPACE.contains(&first) {
            out.extend(Some(' ').filter(|_| !out.ends_with([' ', '[', '{'])));
        } else {
            out += &rest[..length];
        }
        rest = &rest[length..];
    }
    (out, deepest)
}

fn too_deep() -> Error {
    Error::new(
        ErrorKind::Limit,
        format!("the MessagePack value has more than {MSGPACK_NESTING} levels of nesting"),
    )
}

pub(super) fn parse_msgpack(mut bytes: &[u8]) -> Result<ValueRef<'_>> {
    // The library counts two for each level and some for a leaf, and recurses.
    let read = rmpv::decode::read_value_ref_with_max_depth(&mut bytes, 2 * MSGPACK_NESTING + 12);
    let value = read.map_err(|error| match error {
        rmpv::decode::Error::DepthLimitExceeded => too_deep(),
        error => Error::corrupt(format!("the value is not MessagePack: {error}")),
    })?;
    if bytes.is_empty() {
        Ok(value)
    } else {
        Err(Error::corrupt("the MessagePack value is followed by other bytes"))
    }
}

pub(crate) fn is_msgpack(bytes: &[u8]) -> bool {
    parse_msgpack(bytes).is_ok()
}

fn depth(value: &ValueRef<'_>) -> usize {
    match value {
        ValueRef::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        ValueRef::Map(pairs) => {
            1 + pairs.iter().map(|(key, value)| depth(key).max(depth(value))).max().unwrap_or(0)
        }
        _ => 0,
    }
}

fn msgpack_json(value: &ValueRef<'_>) -> Json {
    let binary = |bytes: &[u8]| json!({"base64": BASE64_STANDARD.encode(bytes)});
    let float = |value: f64| non_finite_name(value).map_or(value.into(), Json::from);
    match value {
        ValueRef::Nil => Json::Null,
        ValueRef::Boolean(value) => json!(value),
        ValueRef::Integer(value) => value.as_i64().map_or(json!(value.as_u64()), Json::from),
        ValueRef::F32(value) => float((*value).into()),
        ValueRef::F64(value) => float(*value),
        ValueRef::String(text) => text.as_str().map_or_else(|| binary(text.as_bytes()), Json::from),
        ValueRef::Binary(bytes) => binary(bytes),
        ValueRef::Ext(code, bytes) => json!([code, binary(bytes)]),
        ValueRef::Array(items) => items.iter().map(msgpack_json).collect(),
        ValueRef::Map(pairs) => {
            let name = |key: Json| key.as_str().map_or_else(|| key.to_string(), str::to_owned);
            pairs.iter().map(|(key, value)| (name(msgpack_json(key)), msgpack_json(value))).collect()
        }
    }
}

/// Checked JSON or MessagePack as one line of JSON.
pub fn document_json(document: Document, bytes: &[u8]) -> String {
    match document {
        Document::Json => one_line(&String::from_utf8_lossy(bytes)).0,
        _ => parse_msgpack(bytes).map_or(Json::Null, |value| msgpack_json(&value)).to_string(),
    }
}

/// Arrow has a type for standard JSON only.
pub(crate) fn for_arrow(column: Column) -> Column {
    let Some(document @ (Document::Json | Document::MessagePack)) = column.document else { return column };
    let texts = Column::of_strings(true, column.each_string().map(|bytes| document_json(document, bytes)));
    Column { document: Some(Document::Json), ..texts.with_missing(column.missing) }
}

/// Each array by its name, as a column of one row. One that is no tensor stays bytes.
pub fn npz_arrays(file: &[u8], limits: &Limits) -> Result<Vec<(String, Column)>> {
    let damaged =
        |cause: &dyn std::fmt::Display| Error::corrupt(format!("the .npz file is damaged: {cause}"));
    let mut archive = zip::ZipArchive::new(Cursor::new(file)).map_err(|error| damaged(&error))?;
    let (count, mut total) = (archive.len(), 0u64);
    let array = |index| {
        let mut member = archive.by_index(index).map_err(|error| damaged(&error))?;
        let (mut bytes, room) = (Vec::new(), limits.value_size - total);
        allowance::expect(member.size().min(room) as usize)?;
        (&mut member)
            .take(room.saturating_add(1))
            .read_to_end(&mut bytes)
            .map_err(|error| damaged(&error))?;
        total += bytes.len() as u64;
        limits.check_value(total)?;
        let name = String::from_utf8_lossy(member.name_raw());
        let stored = Column::of_strings(false, [&bytes]);
        let Some(stem) = name.strip_suffix(".npy") else { return Ok((name.into_owned(), stored)) };
        let Some(guess) = npy::guess(&bytes)? else { return Ok((stem.to_owned(), stored)) };
        let context = Context { limits, sizes: &|_, _| Ok(0), seed: &|_| 0, view: None };
        Ok((
            stem.to_owned(),
            super::decode(&Encoding::Npy, &Field::of_guess(guess), stored, context).into_result()?,
        ))
    };
    (0..count).map(array).collect()
}
