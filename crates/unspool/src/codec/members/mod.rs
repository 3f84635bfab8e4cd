//! Members of JSON and MessagePack documents, read in place. All else is stepped over, and nothing is built of it.
//!
//! A path is the keys from the top, joined by `/`. One that leads through a list gives a list.

mod column;
mod json;
mod msgpack;
mod survey;

use std::borrow::Cow;

pub(crate) use column::{WantedMember, member_columns};
pub(crate) use survey::survey_members;

use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;
use crate::schema::Number;

/// Values are walked by recursion.
const MOST_NESTING: usize = 250;

/// The start of a value, which is all of it unless it is a list or an object. JSON is converted only on request.
#[derive(Clone, Copy)]
enum Token<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Digits {
        text: &'a [u8],
        is_integer: bool,
    },
    Text(&'a [u8]),
    /// A JSON string with escapes, in its quotes.
    Escaped(&'a [u8]),
    Binary(&'a [u8]),
    List(Items),
    Object(Items),
    /// An extension type of MessagePack.
    Extension,
}

/// How far a list or an object has been read.
#[derive(Clone, Copy)]
struct Items {
    read: usize,
    /// Their number in MessagePack, and the closing bracket in JSON.
    end: usize,
}

impl<'a> Token<'a> {
    /// `None` also for an integer beyond 128 bits.
    fn number(self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(number),
            Self::Digits { text, is_integer: true } => {
                str::from_utf8(text).ok()?.parse().ok().map(Number::Int)
            }
            Self::Digits { text, .. } => fast_float2::parse(text).ok().map(Number::Float),
            _ => None,
        }
    }

    /// `None` also for text that UTF-8 cannot hold.
    #[inline]
    fn string(self) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::Text(bytes) | Self::Binary(bytes) => Some(Cow::Borrowed(bytes)),
            Self::Escaped(quoted) => Some(Cow::Owned(serde_json::from_slice::<String>(quoted).ok()?.into())),
            _ => None,
        }
    }

    /// As a part of a path.
    #[inline]
    fn key(self) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::Number(Number::Int(key)) => Some(Cow::Owned(key.to_string().into())),
            _ => self.string(),
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a bool",
            Self::Number(_) | Self::Digits { .. } => "a number",
            Self::Text(_) | Self::Escaped(_) => "text",
            Self::Binary(_) => "bytes",
            Self::List(_) => "a list",
            Self::Object(_) => "an object",
            Self::Extension => "an extension type",
        }
    }
}

/// The lists and objects around a value.
#[derive(Clone, Copy)]
struct Depth<'l>(usize, &'l Limits);

impl Depth<'_> {
    #[inline]
    fn deeper(self) -> Result<Self> {
        self.1.check_nesting(self.0 + 1)?;
        if self.0 == MOST_NESTING {
            let cause = format!("members are taken from at most {MOST_NESTING} levels of nesting");
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        Ok(Self(self.0 + 1, self.1))
    }
}

/// A place in a document.
trait Cursor<'a>: Copy {
    fn new(document: &'a [u8]) -> Self;

    /// The bytes from here on.
    fn rest(&self) -> &'a [u8];

    fn token(&mut self) -> Result<Token<'a>>;

    /// Moves to the next item or key, or else past the end.
    fn more(&mut self, items: &mut Items) -> Result<bool>;

    /// Reads a key, and moves to its value.
    fn key(&mut self, depth: Depth<'_>) -> Result<Token<'a>>;

    /// After the document's one value.
    fn finish(self) -> Result<()>;

    /// Steps over a value, and gives its start.
    #[inline]
    fn skip(&mut self, depth: Depth<'_>) -> Result<Token<'a>> {
        let token = self.token()?;
        match token {
            Token::List(items) => self.skip_items(items, depth)?,
            Token::Object(items) => self.each_member(items, depth, |_, _| {})?,
            _ => {}
        }
        Ok(token)
    }

    fn skip_items(&mut self, mut items: Items, depth: Depth<'_>) -> Result<()> {
        let depth = depth.deeper()?;
        while self.more(&mut items)? {
            self.skip(depth)?;
        }
        Ok(())
    }

    /// Steps over an object, and shows each key with the place of its value.
    fn each_member(
        &mut self,
        mut items: Items,
        depth: Depth<'_>,
        mut visit: impl FnMut(Token<'a>, Self),
    ) -> Result<()> {
        let depth = depth.deeper()?;
        while self.more(&mut items)? {
            let key = self.key(depth)?;
            visit(key, *self);
            self.skip(depth)?;
        }
        Ok(())
    }
}
