//! JSON as Python reads it. `serde_json` cannot step over `NaN`, which img2dataset and pandas write.

use super::{Cursor, Depth, Items, Token};
use crate::error::{Error, Result};
use crate::schema::{NON_FINITE, Number};

#[derive(Clone, Copy)]
pub(super) struct Json<'a> {
    text: &'a [u8],
    /// Never at white space where a value starts.
    at: usize,
}

impl<'a> Json<'a> {
    #[cold]
    fn expected(&self, what: &str) -> Error {
        let place = if self.at < self.text.len() { "at" } else { "before its end at" };
        Error::corrupt(format!("the value is not JSON: expected {what} {place} byte {}", self.at))
    }

    #[inline]
    fn peek(&self) -> Option<u8> {
        self.text.get(self.at).copied()
    }

    #[inline]
    fn take(&mut self, is_wanted: impl Fn(u8) -> bool) -> bool {
        let is_next = self.peek().is_some_and(is_wanted);
        self.at += usize::from(is_next);
        is_next
    }

    #[inline]
    fn skip_space(&mut self) {
        while self.take(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')) {}
    }

    #[inline]
    fn separator(&mut self, mark: u8, what: &str) -> Result<()> {
        if !self.take(|byte| byte == mark) {
            return Err(self.expected(what));
        }
        self.skip_space();
        Ok(())
    }

    #[inline]
    fn string(&mut self) -> Result<Token<'a>> {
        let (start, mut has_escapes) = (self.at, false);
        self.at += 1;
        loop {
            let rest = self.text.get(self.at..).unwrap_or_default();
            let Some(found) = memchr::memchr2(b'"', b'\\', rest) else {
                self.at = self.text.len();
                return Err(self.expected("a closing quote"));
            };
            self.at += found + 1;
            match rest[found] {
                b'"' if has_escapes => return Ok(Token::Escaped(&self.text[start..self.at])),
                b'"' => return Ok(Token::Text(&self.text[start + 1..self.at - 1])),
                _ => (self.at, has_escapes) = (self.at + 1, true),
            }
        }
    }

    #[inline]
    fn digits(&mut self) -> Result<()> {
        let start = self.at;
        while self.take(|byte| byte.is_ascii_digit()) {}
        if self.at > start { Ok(()) } else { Err(self.expected("a digit")) }
    }

    #[inline]
    fn number(&mut self) -> Result<Token<'a>> {
        let start = self.at;
        self.take(|byte| byte == b'-');
        if !self.take(|byte| byte == b'0') {
            self.digits()?;
        }
        let whole = self.at;
        if self.take(|byte| byte == b'.') {
            self.digits()?;
        }
        if self.take(|byte| matches!(byte, b'e' | b'E')) {
            self.take(|byte| matches!(byte, b'+' | b'-'));
            self.digits()?;
        }
        Ok(Token::Digits { text: &self.text[start..self.at], is_integer: self.at == whole })
    }

    fn word(&mut self) -> Result<Token<'a>> {
        let standard = [("null", Token::Null), ("true", Token::Bool(true)), ("false", Token::Bool(false))];
        let floats = NON_FINITE.iter().map(|&(name, value)| (name, Token::Number(Number::Float(value))));
        let found = standard.into_iter().chain(floats).find(|it| self.rest().starts_with(it.0.as_bytes()));
        let (word, token) = found.ok_or_else(|| self.expected("a value"))?;
        self.at += word.len();
        Ok(token)
    }

    fn open(&mut self, end: u8) -> Items {
        self.at += 1;
        Items { read: 0, end: end.into() }
    }
}

impl<'a> Cursor<'a> for Json<'a> {
    fn new(text: &'a [u8]) -> Self {
        const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
        let mut start =
            Self { text, at: usize::from(text.starts_with(BYTE_ORDER_MARK)) * BYTE_ORDER_MARK.len() };
        start.skip_space();
        start
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    #[inline]
    fn token(&mut self) -> Result<Token<'a>> {
        match self.rest() {
            [b'"', ..] => self.string(),
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => self.number(),
            [b'[', ..] => Ok(Token::List(self.open(b']'))),
            [b'{', ..] => Ok(Token::Object(self.open(b'}'))),
            _ => self.word(),
        }
    }

    #[inline]
    fn more(&mut self, items: &mut Items) -> Result<bool> {
        self.skip_space();
        if self.take(|byte| usize::from(byte) == items.end) {
            return Ok(false);
        }
        if items.read > 0 {
            self.separator(b',', "a comma or a closing bracket")?;
        }
        items.read += 1;
        Ok(true)
    }

    #[inline]
    fn key(&mut self, _: Depth<'_>) -> Result<Token<'a>> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key"));
        }
        let key = self.string()?;
        self.skip_space();
        self.separator(b':', "a colon").map(|()| key)
    }

    fn finish(mut self) -> Result<()> {
        self.skip_space();
        self.peek().map_or(Ok(()), |_| Err(self.expected("nothing more")))
    }
}
