//! JSON values on their way into columns, and text and numbers on their way out.

use std::io::{self, Write};

use jiter::{
    Jiter, JiterError, JiterErrorType, JiterResult, JsonErrorType, JsonValue, NumberAny, NumberInt, Peek,
};
use rmpv::ValueRef;

use super::{Column, Document, push_number};
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::schema::{DType, Element, Number, non_finite_name, with_number_type};

/// As Python's, it takes `NaN` and `Infinity`.
#[inline]
pub(crate) fn parser(text: &[u8]) -> Jiter<'_> {
    Jiter::new(text).with_allow_inf_nan()
}

/// The same bytes as `serde_json` writes, which looks at each by itself.
pub fn write_text(out: &mut impl Write, text: &str) -> io::Result<()> {
    let is_escaped = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    let mut rest = text.as_bytes();
    out.write_all(b"\"")?;
    loop {
        // Unlike a search, this vectorises.
        let is_plain = |chunk: &&[u8; 32]| !chunk.iter().fold(false, |any, byte| any | is_escaped(byte));
        let skipped = 32 * rest.as_chunks().0.iter().take_while(is_plain).count();
        let Some(at) = rest[skipped..].iter().position(is_escaped).map(|at| skipped + at) else { break };
        out.write_all(&rest[..at])?;
        match b"\n\"\\\t\r\x08\x0c".iter().position(|&it| it == rest[at]) {
            Some(nth) => out.write_all(&[b'\\', b"n\"\\trbf"[nth]])?,
            None => write!(out, "\\u{:04x}", rest[at])?,
        }
        rest = &rest[at + 1..];
    }
    out.write_all(rest)?;
    out.write_all(b"\"")
}

/// Real numbers as nested lists, with the shortest digits that give the same values. `quote` goes around `NaN` and `Infinity`.
pub(crate) fn write_numbers(
    out: &mut impl Write,
    dtype: DType,
    elements: &[u8],
    shape: &[usize],
    quote: &str,
) -> io::Result<()> {
    out.write_all(if shape.is_empty() { b"" } else { b"[" })?;
    if let [len, inner @ ..] = shape
        && !inner.is_empty()
    {
        for nth in 0..*len {
            let size = elements.len() / len;
            out.write_all(if nth == 0 { b"" } else { b"," })?;
            write_numbers(out, dtype, &elements[nth * size..][..size], inner, quote)?;
        }
    } else if !elements.is_empty() {
        with_number_type!(dtype, T => write_flat::<T>(out, dtype, bytemuck::cast_slice(elements), quote)?, _ => unreachable!("they are real"));
    }
    out.write_all(if shape.is_empty() { b"" } else { b"]" })
}

fn write_flat<T: Element>(out: &mut impl Write, dtype: DType, values: &[T], quote: &str) -> io::Result<()> {
    for (nth, value) in values.iter().enumerate() {
        if nth > 0 {
            out.write_all(b",")?;
        }
        match value.number() {
            Number::Int(value) if dtype == DType::Bool => serde_json::to_writer(&mut *out, &(value != 0))?,
            // Printing 128 bits takes longer.
            Number::Int(value) if T::DTYPE == DType::UInt64 => {
                serde_json::to_writer(&mut *out, &(value as u64))?
            }
            Number::Int(value) => serde_json::to_writer(&mut *out, &(value as i64))?,
            Number::Float(value) if let Some(name) = non_finite_name(value) => {
                write!(out, "{quote}{name}{quote}")?
            }
            Number::Float(value) if T::DTYPE == DType::Float64 => serde_json::to_writer(&mut *out, &value)?,
            Number::Float(value) => serde_json::to_writer(&mut *out, &(value as f32))?,
        }
    }
    Ok(())
}

/// Steps over a value, and gives it as it is written.
pub(super) fn text_of<'a>(json: &mut Jiter<'a>, next: Peek) -> JiterResult<&'a [u8]> {
    let start = json.current_index();
    json.known_skip(next).map(|()| json.slice_to_current(start))
}

#[doc(hidden)]
impl From<JiterError> for Error {
    #[cold]
    fn from(error: JiterError) -> Self {
        let cause = match error.error_type {
            JiterErrorType::JsonError(
                JsonErrorType::EofWhileParsingList
                | JsonErrorType::EofWhileParsingObject
                | JsonErrorType::EofWhileParsingString
                | JsonErrorType::EofWhileParsingValue,
            ) => "it ends before its object does".to_owned(),
            JiterErrorType::JsonError(
                JsonErrorType::UnexpectedEndOfHexEscape | JsonErrorType::LoneLeadingSurrogateInHexEscape,
            ) => format!("the escape before byte {} is half of a surrogate pair", error.index + 1),
            JiterErrorType::JsonError(cause) => format!("{cause} at byte {}", error.index + 1),
            JiterErrorType::WrongType { .. } => format!("expected value at byte {}", error.index + 1),
        };
        Self::corrupt(format!("this is not JSON: {cause}"))
    }
}

/// A value that is neither null nor text, and has no others in it.
#[derive(Clone, Copy)]
pub(crate) enum Scalar {
    Bool(bool),
    Int(i64),
    Float(f64),
    Wide(i128),
    /// An integer beyond those, rounded.
    Huge(f64),
}

impl Scalar {
    #[inline]
    pub fn read(json: &mut Jiter<'_>, next: Peek) -> JiterResult<Self> {
        if let Peek::True | Peek::False = next {
            return json.known_bool(next).map(Self::Bool);
        }
        match json.known_number(next) {
            Ok(NumberAny::Int(NumberInt::Int(value))) => Ok(Self::Int(value)),
            Ok(NumberAny::Float(value)) => Ok(Self::Float(value)),
            Err(_) => Self::read_wide(json, next),
        }
    }

    #[cold]
    fn read_wide(json: &mut Jiter<'_>, next: Peek) -> JiterResult<Self> {
        let digits = String::from_utf8_lossy(json.known_number_bytes(next)?);
        Ok(digits.parse().map_or_else(|_| Self::Huge(digits.parse().unwrap_or(f64::NAN)), Self::Wide))
    }

    #[inline]
    pub fn number(self) -> Number {
        match self {
            Self::Bool(value) => Number::Int(value.into()),
            Self::Int(value) => Number::Int(value.into()),
            Self::Wide(value) => Number::Int(value),
            Self::Float(value) | Self::Huge(value) => Number::Float(value),
        }
    }

    pub fn description(self) -> &'static str {
        if let Self::Bool(_) = self { "a bool" } else { "a number" }
    }

    /// With `exactly`, no integer is rounded, and bools and numbers do not pass for each other.
    #[inline]
    pub fn push(self, values: &mut Buffer, dtype: DType, exactly: bool) -> Result<()> {
        match (self, dtype) {
            (Self::Int(value), DType::Int64) => values.push(value),
            (Self::Float(value), DType::Float64) => values.push(value),
            (Self::Bool(value), DType::Bool) => values.push(u8::from(value)),
            _ => return self.push_converted(values, dtype, exactly),
        }
        Ok(())
    }

    fn push_converted(self, values: &mut Buffer, dtype: DType, exactly: bool) -> Result<()> {
        if dtype.is_string() || (exactly && matches!(self, Self::Bool(_)) != (dtype == DType::Bool)) {
            return Err(unexpected(self.description(), dtype));
        }
        let number = self.number();
        let is_rounded = matches!(self, Self::Huge(_)) || (dtype.is_float() && !number.is_exact_as_f64());
        let pushed = if exactly && is_rounded { None } else { push_number(values, number, dtype) };
        pushed.ok_or_else(|| Error::schema(format!("{number} does not fit {dtype}")))
    }
}

#[cold]
pub(crate) fn unexpected(found: &str, expected: impl std::fmt::Display) -> Error {
    Error::schema(format!("the record has {found} where {expected} is expected"))
}

/// Appends the member at `path`, within the lists that this leads through. Says whether there is one.
pub(super) fn push_member(document: &[u8], path: &str, out: &mut Vec<u8>) -> Result<bool> {
    let (mut json, mut found) = (parser(document), None);
    match json.peek()? {
        Peek::Array => {
            let (start, mut next) = (out.len(), json.known_array()?);
            out.push(b'[');
            while let Some(item) = next {
                out.extend((out.len() > start + 1).then_some(b','));
                if !push_member(text_of(&mut json, item)?, path, out)? {
                    out.extend(b"null");
                }
                next = json.array_step()?;
            }
            out.push(b']');
            return Ok(true);
        }
        Peek::Object => {
            let mut key = json.known_object()?;
            while let Some(name) = key {
                let rest = path.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with('/'));
                let next = json.peek()?;
                let value = text_of(&mut json, next)?;
                found = rest.filter(|_| next != Peek::Null).map(|rest| (value, rest)).or(found);
                key = json.next_key()?;
            }
        }
        _ => {}
    }
    match found {
        Some((value, "")) => out.extend(value),
        Some((value, rest)) => return push_member(value, &rest[1..], out),
        None => {}
    }
    Ok(found.is_some())
}

/// A column of JSON documents as MessagePack, up to an integer that int64 does not hold.
pub(crate) fn as_messages(documents: &Column) -> Partial<Column> {
    fn message<'a>(value: &'a JsonValue<'_>) -> ValueRef<'a> {
        match value {
            JsonValue::Null => ValueRef::Nil,
            JsonValue::Bool(value) => ValueRef::Boolean(*value),
            JsonValue::Int(value) => (*value).into(),
            JsonValue::Float(value) => (*value).into(),
            JsonValue::Str(text) => ValueRef::from(&**text),
            JsonValue::Array(items) => ValueRef::Array(items.iter().map(message).collect()),
            JsonValue::Object(pairs) => ValueRef::Map(
                pairs.iter().map(|(key, value)| (ValueRef::from(&**key), message(value))).collect(),
            ),
        }
    }
    let (texts, mut packed): (Vec<&[u8]>, _) = (documents.each_string().collect(), Vec::new());
    let messages = documents.map_to_bytes(|row, out| {
        let value = parser(texts[row]).next_value().map_err(|error| {
            Error::schema(format!("the document cannot join those of another format: {}", error.error_type))
        })?;
        packed.clear();
        rmpv::encode::write_value_ref(&mut packed, &message(&value)).map_err(io::Error::from)?;
        out.extend(&packed);
        Ok(())
    });
    messages.map(|column| Column { document: Some(Document::MessagePack), ..column })
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_is_escaped_as_the_library_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let rarity = random.u8(1..80);
            let letter = |_| if random.u8(..rarity) == 0 { random.char('\0'..='\u{100}') } else { 'a' };
            let (text, mut out): (String, _) =
                ((0..usize::from(rarity) * 3).map(letter).collect(), Vec::new());
            super::write_text(&mut out, &text).expect("a vector takes all");
            assert_eq!(Some(out), serde_json::to_vec(&text).ok());
        }
    }
}
