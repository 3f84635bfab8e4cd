//! The parser, with our own reading of string values.
//!
//! jiter checks the UTF-8 of each string again without vectors, and branches on each digit of an escape. With
//! that, prose and `json.dumps` of other scripts read more slowly than in Polars (`jsonl-text` and `jsonl-escaped`
//! in the benchmark). It still words the error in a string that we refuse.

use std::ops::{Deref, DerefMut};

use jiter::Jiter;
use memchr::memchr2;

use crate::column::json;
use crate::error::{Error, Result};

/// The value of each hexadecimal digit. Any other byte has all bits set.
const DIGITS: [i8; 256] = {
    let (mut all, mut byte) = ([-1; 256], 0);
    while byte < 128u8 {
        if let Some(value) = (byte as char).to_digit(16) {
            all[byte as usize] = value as i8;
        }
        byte += 1;
    }
    all
};

/// A place in one record, whose UTF-8 has been checked.
pub(super) struct JsonCursor<'a> {
    text: &'a [u8],
    /// Of the text from `start` on.
    json: Jiter<'a>,
    start: usize,
    /// Whether jiter steps over strings too, so that its errors have the right place.
    is_validating: bool,
}

impl<'a> JsonCursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, json: json::parser(text), start: 0, is_validating: false }
    }

    pub fn validating(text: &'a [u8]) -> Self {
        Self { is_validating: true, ..Self::new(text) }
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.start + self.json.current_index()
    }

    pub fn since(&self, position: usize) -> &'a [u8] {
        &self.text[position..self.position()]
    }

    /// Hands over the text of the string whose quote is at `position`, in parts, and goes on after it.
    #[inline]
    pub fn read_string(&mut self, position: usize, take: impl FnMut(&[u8])) -> Result<()> {
        let rest = unescape(&self.text[position + 1..], take);
        let rest = rest.ok_or_else(|| Error::corrupt("this is not JSON: it has a bad string"))?;
        (self.json, self.start) = (json::parser(rest), self.text.len() - rest.len());
        Ok(())
    }

    #[inline]
    pub fn skip_string(&mut self) -> Result<()> {
        match self.is_validating {
            true => Ok(self.json.known_bytes().map(drop)?),
            false => self.read_string(self.position(), |_| {}),
        }
    }
}

impl<'a> Deref for JsonCursor<'a> {
    type Target = Jiter<'a>;

    fn deref(&self) -> &Jiter<'a> {
        &self.json
    }
}

impl DerefMut for JsonCursor<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.json
    }
}

/// Gives what follows the closing quote.
#[inline]
fn unescape(mut rest: &[u8], mut take: impl FnMut(&[u8])) -> Option<&[u8]> {
    loop {
        let plain;
        (plain, rest) = rest.split_at(memchr2(b'"', b'\\', rest)?);
        if plain.iter().fold(u8::MAX, |least, &byte| least.min(byte)) < b' ' {
            return None;
        }
        take(plain);
        rest = match rest {
            [b'"', after @ ..] => return Some(after),
            [_, b'u', ..] => unescape_codes(rest, &mut take)?,
            [_, letter, after @ ..] => {
                take(&[b"\n\"\\/\t\r\x08\x0c"[b"n\"\\/trbf".iter().position(|it| it == letter)?]]);
                after
            }
            _ => return None,
        };
    }
}

/// Takes some `\uXXXX` from the start, each with a space that follows it.
fn unescape_codes<'a>(mut rest: &'a [u8], take: &mut impl FnMut(&[u8])) -> Option<&'a [u8]> {
    let unit = |digits: [&u8; 4]| {
        let [a, b, c, d] = digits.map(|&digit| i32::from(DIGITS[usize::from(digit)]));
        ((a << 12) | (b << 8) | (c << 4) | d) as u32
    };
    let (mut text, mut len) = ([0; 256], 0);
    while let (Some(room), [b'\\', b'u', a, b, c, d, after @ ..]) = (text.get_mut(len..len + 5), rest) {
        let width;
        (width, rest) = match (unit([a, b, c, d]), after) {
            // An arm for each usual width, which is then encoded without a test.
            (code @ 0x80..0x800, _) => (char::from_u32(code)?.encode_utf8(room).len(), after),
            (code @ 0x800..0xd800, _) => (char::from_u32(code)?.encode_utf8(room).len(), after),
            (high @ 0xd800..0xdc00, [b'\\', b'u', a, b, c, d, after @ ..]) => {
                let low = Some(unit([a, b, c, d])).filter(|low| (0xdc00..0xe000).contains(low))?;
                (
                    char::from_u32(0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff))?.encode_utf8(room).len(),
                    after,
                )
            }
            (code, _) => (char::from_u32(code)?.encode_utf8(room).len(), after),
        };
        // Without a branch, since a processor cannot predict where words end.
        let space = usize::from(rest.first() == Some(&b' '));
        room[width] = b' ';
        (len, rest) = (len + width + space, &rest[space..]);
    }
    take(&text[..len]);
    (len > 0).then_some(rest)
}
