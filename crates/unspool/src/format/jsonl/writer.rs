//! Records as lines that Python's `json` reads back exactly.

use std::sync::Arc;

use arrow_schema::Field;
use rmpv::ValueRef;
use serde::Serialize;

use super::record::trim_start;
use crate::column::json::{write_numbers, write_text};
use crate::column::{Value, is_json};
use crate::error::{Error, Result};
use crate::io::Compression;
use crate::record::writing::{Encode, Piece, Records, Uniformity, Writable, Writing};
use crate::schema::arrow_types::{innermost, members};
use crate::schema::{DType, Encoding, StoredField};

pub(in crate::format) static WRITABLE: Writable = Writable {
    format: &super::JsonLines,
    extensions: &["jsonl", "ndjson"],
    compressions: &[Compression::Gzip, Compression::Zstd],
    uniformity: Uniformity::Nothing,
    piece_size: 1 << 20,
    value_cost: 16,
    start: || Box::new(JsonWriting),
};

struct JsonWriting;

impl Writing for JsonWriting {
    fn encoder(&mut self, _: &Records) -> Result<Encode> {
        Ok(Arc::new(lines))
    }
}

/// What the strings of a field are.
#[derive(Clone, Copy)]
enum Content<'a> {
    Text,
    Json,
    /// MessagePack, or a nested value with its Arrow type.
    Packed(Option<&'a Field>),
}

impl<'a> Content<'a> {
    fn of(field: &'a StoredField) -> Self {
        match (field.arrow.as_ref().map(|it| &*it.field), field.encoding()) {
            (Some(arrow), _) if members(arrow).is_some() => Self::Packed(Some(arrow)),
            (Some(arrow), _) if holds_json(arrow) => Self::Json,
            (_, Some(Encoding::Json)) => Self::Json,
            (_, Some(Encoding::MessagePack)) => Self::Packed(None),
            _ => Self::Text,
        }
    }
}

fn holds_json(arrow: &Field) -> bool {
    innermost(arrow).0.extension_type_name() == Some("arrow.json")
}

fn lines(Records { first, len, fields, columns }: Records) -> Result<Piece> {
    let key = |field: &StoredField| format!("{}:", serde_json::Value::from(field.name.as_str()));
    let keys: Vec<_> = fields.iter().map(|field| (key(field), Content::of(field))).collect();
    let mut out = Vec::with_capacity(2 * WRITABLE.piece_size);
    for row in 0..len {
        push_each(&mut out, b"{}", keys.iter().zip(&columns).enumerate(), |out, (nth, (key, column))| {
            out.extend(key.0.as_bytes());
            push_value(out, column.value(row), key.1)
                .map_err(|error| error.in_record(first + row as u64).in_field(&fields[nth].name))
        })?;
        out.push(b'\n');
    }
    Ok(Piece::of(out))
}

fn push_each<T>(
    out: &mut Vec<u8>,
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    mut push: impl FnMut(&mut Vec<u8>, T) -> Result<()>,
) -> Result<()> {
    out.push(brackets[0]);
    for (nth, item) in items.into_iter().enumerate() {
        out.extend((nth > 0).then_some(b','));
        push(out, item)?;
    }
    out.push(brackets[1]);
    Ok(())
}

fn push(out: &mut Vec<u8>, value: impl Serialize) -> Result<()> {
    Ok(serde_json::to_writer(out, &value).map_err(std::io::Error::from)?)
}

fn push_value(out: &mut Vec<u8>, value: Value<'_>, content: Content<'_>) -> Result<()> {
    match value {
        Value::Str(text) if matches!(content, Content::Text) => Ok(write_text(out, text)?),
        Value::Str(text) => push_string(out, text.as_bytes(), content),
        Value::Bytes(bytes) | Value::Document(_, bytes) => push_string(out, bytes, content),
        Value::Array(array) if array.dtype().complex_part().is_some() => {
            Err(Error::schema("JSON has no complex numbers").remedy("Leave the field out, or write Parquet"))
        }
        Value::Array(array) => Ok(write_numbers(out, array.dtype(), array.bytes(), array.shape(), "")?),
        Value::List(items) => push_each(out, b"[]", items, |out, item| push_value(out, item, content)),
        Value::Sparse(_) => unreachable!("a sparse field is written as its parts"),
        Value::Missing => push(out, ()),
    }
}

fn no_bytes() -> Error {
    Error::schema("JSON cannot hold bytes that are not text")
        .remedy("Leave the field out with fields=, or write Parquet")
}

fn push_string(out: &mut Vec<u8>, mut bytes: &[u8], content: Content<'_>) -> Result<()> {
    match content {
        Content::Text => Ok(write_text(out, simdutf8::basic::from_utf8(bytes).map_err(|_| no_bytes())?)?),
        Content::Packed(arrow) if arrow.is_none() || !is_json(bytes) => {
            let value = rmpv::decode::read_value_ref(&mut bytes);
            push_packed(out, &value.map_err(|error| Error::corrupt(error.to_string()))?, arrow)
        }
        _ => {
            // Text that merely claims to be JSON must not spoil the line.
            let mut json = crate::column::json::parser(trim_start(bytes));
            json.next_skip().and_then(|()| json.finish())?;
            // JSON has line breaks only as white space.
            let on_one_line = |&byte: &u8| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte };
            out.extend(trim_start(bytes).trim_ascii_end().iter().map(on_one_line));
            Ok(())
        }
    }
}

fn push_packed(out: &mut Vec<u8>, value: &ValueRef<'_>, arrow: Option<&Field>) -> Result<()> {
    let content = || if arrow.is_some_and(holds_json) { Content::Json } else { Content::Text };
    match value {
        ValueRef::Nil => push(out, ()),
        ValueRef::Boolean(value) => push(out, value),
        ValueRef::Integer(value) => {
            push(out, value.as_i64().map(i128::from).or(value.as_u64().map(i128::from)))
        }
        ValueRef::F32(value) => Ok(write_numbers(out, DType::Float32, bytemuck::bytes_of(value), &[], "")?),
        ValueRef::F64(value) => Ok(write_numbers(out, DType::Float64, bytemuck::bytes_of(value), &[], "")?),
        ValueRef::String(text) => push_string(out, text.as_bytes(), content()),
        ValueRef::Binary(bytes) => push_string(out, bytes, content()),
        ValueRef::Ext(..) => Err(no_bytes()),
        ValueRef::Array(items) => push_each(out, b"[]", items, |out, item| push_packed(out, item, arrow)),
        ValueRef::Map(pairs) => {
            push_each(out, b"{}", pairs.iter().enumerate(), |out, (nth, (key, value))| {
                match key {
                    ValueRef::String(key) => push_string(out, key.as_bytes(), Content::Text)?,
                    ValueRef::Integer(key) => push(out, key.to_string())?,
                    _ => return Err(Error::schema("the keys of a JSON object are text")),
                }
                out.push(b':');
                let is_it = |it: &&Arc<Field>| matches!(key, ValueRef::String(key) if key.as_str() == Some(it.name()));
                let member =
                    arrow.and_then(members).and_then(|all| all.get(nth).into_iter().chain(all).find(is_it));
                push_packed(out, value, member.map(|it| &**it))
            })
        }
    }
}
