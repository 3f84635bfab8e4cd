//! Keys as hashes that are the same for equal values, whatever dtype or format they are stored in.
//!
//! They decide which side of a split a record is on, so no release may change them.

use super::Recipe;
use crate::batch::Batch;
use crate::column::Value;
use crate::decode::check_key;
use crate::error::{Error, Result};
use crate::hash;
use crate::schema::{Field, Number};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Key {
    pub hash: u128,
    /// Whether none of its values is missing.
    pub is_whole: bool,
}

impl Recipe {
    pub(super) fn key_fields(&self, names: &[String]) -> Result<Vec<Field>> {
        if names.is_empty() {
            return Err(Error::argument("a key has at least one field"));
        }
        let fields = names.iter().map(|name| self.source().compared(name)).collect::<Result<Vec<_>>>()?;
        fields.iter().try_for_each(check_key).map(|()| fields)
    }
}

/// For each row, of all columns together.
pub(super) fn keys(batch: &Batch) -> impl Iterator<Item = Key> {
    let mut bytes = Vec::new();
    (0..batch.len).map(move |row| {
        bytes.clear();
        let is_whole =
            batch.columns.iter().fold(true, |all, column| all & push(&mut bytes, &column.value(row)));
        Key { hash: hash::wide(&bytes), is_whole }
    })
}

/// Says whether there was a value.
fn push(out: &mut Vec<u8>, value: &Value<'_>) -> bool {
    let mut tagged = |tag: u8, bytes: &[u8]| {
        out.push(tag);
        out.extend((bytes.len() as u64).to_le_bytes());
        out.extend(bytes);
        tag != b'-'
    };
    match value {
        Value::Bytes(bytes) => tagged(b's', bytes),
        Value::Str(text) => tagged(b's', text.as_bytes()),
        Value::Array(array) => match array.dtype().number(array.bytes(), 0) {
            Some(Number::Int(number)) => tagged(b'i', &number.to_le_bytes()),
            Some(Number::Float(number)) if number.is_nan() => tagged(b'-', &[]),
            Some(Number::Float(number)) if number as i128 as f64 == number => {
                tagged(b'i', &(number as i128).to_le_bytes())
            }
            Some(Number::Float(number)) => tagged(b'f', &number.to_le_bytes()),
            None => tagged(b'c', array.bytes()),
        },
        _ => tagged(b'-', &[]),
    }
}
