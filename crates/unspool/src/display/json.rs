//! JSON from which every value can be had back exactly.

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::codec::{document_json, npz_arrays};
use crate::column::json::{write_numbers, write_text};
use crate::column::{Array, Document, Value};
use crate::limits::Limits;

impl Value<'_> {
    /// Writes it as one line of JSON, as `unspool cat` does. Bytes that are not UTF-8 become `{"base64": ...}`.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        write_json(out, self.clone())
    }
}

/// Named values, such as those of a record.
pub(crate) fn write_json_object<'a>(
    out: &mut impl Write,
    members: impl Iterator<Item = (&'a str, Value<'a>)>,
) -> io::Result<()> {
    write_each(out, b"{}", members, |out, (name, value)| {
        write_text(out, name)?;
        out.write_all(b":")?;
        write_json(out, value)
    })
}

fn write_each<W: Write, T>(
    out: &mut W,
    brackets: &[u8; 2],
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut W, T) -> io::Result<()>,
) -> io::Result<()> {
    out.write_all(&brackets[..1])?;
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        write(out, item)?;
    }
    out.write_all(&brackets[1..])
}

fn write_json(out: &mut impl Write, value: Value<'_>) -> io::Result<()> {
    match value {
        Value::Str(text) => write_text(out, text),
        Value::Bytes(bytes) => match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => write_text(out, text),
            Err(_) => write!(out, "{{\"base64\":\"{}\"}}", BASE64_STANDARD.encode(bytes)),
        },
        Value::Array(array) => write_array(out, &array),
        Value::Document(Document::Npz, file) => {
            let arrays = npz_arrays(file, &Limits::NONE).map_err(io::Error::other)?;
            write_json_object(out, arrays.iter().map(|(name, array)| (&**name, array.value(0))))
        }
        Value::Document(document, bytes) => out.write_all(document_json(document, bytes).as_bytes()),
        Value::Sparse(sparse) => write_each(out, b"[]", sparse.steps(), |out, (indices, values)| {
            out.write_all(b"{\"indices\":")?;
            serde_json::to_writer(&mut *out, indices)?;
            out.write_all(b",\"values\":")?;
            write_array(out, &values)?;
            out.write_all(b"}")
        }),
        Value::List(items) => write_each(out, b"[]", items, write_json),
        Value::Missing => out.write_all(b"null"),
    }
}

fn write_array(out: &mut impl Write, array: &Array<'_>) -> io::Result<()> {
    match array.dtype().complex_part() {
        Some(part) => write_numbers(out, part, array.bytes(), &[array.shape(), &[2]].concat(), "\""),
        None => write_numbers(out, array.dtype(), array.bytes(), array.shape(), "\""),
    }
}
