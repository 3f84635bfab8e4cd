//! MessagePack. The library reads single values, since it would build all of an array or a map.

use rmpv::ValueRef;

use super::{Cursor, Depth, Items, Token};
use crate::error::{Error, Result};
use crate::schema::Number;

#[derive(Clone, Copy)]
pub(super) struct MessagePack<'a>(&'a [u8]);

impl<'a> Cursor<'a> for MessagePack<'a> {
    fn new(document: &'a [u8]) -> Self {
        Self(document)
    }

    fn rest(&self) -> &'a [u8] {
        self.0
    }

    fn token(&mut self) -> Result<Token<'a>> {
        let (is_map, count, rest) = match *self.0 {
            [marker @ 0x80..=0x9f, ref rest @ ..] => (marker < 0x90, u32::from(marker & 15), rest),
            [marker @ (0xdc | 0xde), a, b, ref rest @ ..] => {
                (marker == 0xde, u16::from_be_bytes([a, b]).into(), rest)
            }
            [marker @ (0xdd | 0xdf), a, b, c, d, ref rest @ ..] => {
                (marker == 0xdf, u32::from_be_bytes([a, b, c, d]), rest)
            }
            _ => return scalar(&mut self.0),
        };
        self.0 = rest;
        let items = Items { read: 0, end: count as usize };
        Ok(if is_map { Token::Object(items) } else { Token::List(items) })
    }

    fn more(&mut self, items: &mut Items) -> Result<bool> {
        let has_more = items.read < items.end;
        items.read += usize::from(has_more);
        Ok(has_more)
    }

    fn key(&mut self, depth: Depth<'_>) -> Result<Token<'a>> {
        self.skip(depth)
    }

    fn finish(self) -> Result<()> {
        match self.0 {
            [] => Ok(()),
            _ => Err(Error::corrupt("the MessagePack value is followed by other bytes")),
        }
    }
}

fn scalar<'a>(bytes: &mut &'a [u8]) -> Result<Token<'a>> {
    let start = *bytes;
    let value = rmpv::decode::read_value_ref(bytes)
        .map_err(|error| Error::corrupt(format!("the value is not MessagePack: {error}")))?;
    Ok(match value {
        ValueRef::Nil => Token::Null,
        ValueRef::Boolean(value) => Token::Bool(value),
        ValueRef::Integer(value) => {
            let unsigned = || value.as_u64().unwrap_or_default().into();
            Token::Number(Number::Int(value.as_i64().map_or_else(unsigned, i128::from)))
        }
        ValueRef::F32(value) => Token::Number(Number::Float(value.into())),
        ValueRef::F64(value) => Token::Number(Number::Float(value)),
        ValueRef::String(text) => {
            let end = start.len() - bytes.len();
            let content = &start[end - text.as_bytes().len()..end];
            if text.is_str() { Token::Text(content) } else { Token::Binary(content) }
        }
        ValueRef::Binary(content) => Token::Binary(content),
        ValueRef::Ext(..) | ValueRef::Array(_) | ValueRef::Map(_) => Token::Extension,
    })
}
