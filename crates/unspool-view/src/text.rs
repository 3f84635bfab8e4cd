//! Text and JSON as the page shows them, and as a search compares them.

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;
use serde_json::Value as Json;
use unspool::internal::{document_json, reads_as_text};
use unspool::{Document, Value};

/// Text as it is, if it is text.
pub fn text_of<'a>(value: &Value<'a>) -> Option<&'a str> {
    match *value {
        Value::Str(text) => Some(text),
        Value::Bytes(bytes) => str::from_utf8(bytes).ok().filter(|text| reads_as_text(text)),
        _ => None,
    }
}

/// At most `most` characters, with a mark if that is not all.
pub fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// A document, or text that is a JSON object or list, on one line.
pub fn json_of(value: &Value<'_>) -> Option<String> {
    if let Value::Document(document @ (Document::Json | Document::MessagePack), bytes) = *value {
        return Some(document_json(document, bytes));
    }
    let text = text_of(value).filter(|text| text.trim_start().starts_with(['{', '[']))?;
    Some(document_json(Document::Json, text.as_bytes())).filter(|it| serde_json::from_str::<Json>(it).is_ok())
}

/// With each string put through `write`. Parsing all of it would round large numbers.
fn with_strings(json: &str, write: impl Fn(String) -> String) -> String {
    let (mut out, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(start) = rest.find('"') {
        let mut is_escaped = false;
        let closes = |byte: u8| {
            let closes = !is_escaped && byte == b'"';
            is_escaped = !is_escaped && byte == b'\\';
            closes
        };
        let end = rest[start + 1..].bytes().position(closes).map_or(rest.len(), |len| start + len + 2);
        let string = &rest[start..end];
        out += &rest[..start];
        out += &serde_json::from_str(string).map_or_else(|_| string.to_owned(), &write);
        rest = &rest[end..];
    }
    out + rest
}

/// JSON with `ü` in place of `\u00fc`.
pub fn readable(json: &str) -> String {
    with_strings(json, |string| Json::from(string).to_string())
}

fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { ComposingNormalizerBorrowed::new_nfc().normalize(text) }
}

/// Whether a page shows them alike.
pub fn look_equal(one: &str, other: &str) -> bool {
    composed(one).split_whitespace().eq(composed(other).split_whitespace())
}

/// Without case, and without the white space that is only layout, in prose or in JSON.
fn folded(text: &str) -> String {
    const SIGNS: [char; 6] = ['{', '}', '[', ']', ',', ':'];
    let mut out = String::with_capacity(text.len());
    // A sigma's lower case depends on whether the word goes on.
    for word in composed(text).to_lowercase().replace('ς', "σ").split_whitespace() {
        if !(out.is_empty() || out.ends_with(SIGNS) || word.starts_with(SIGNS)) {
            out.push(' ');
        }
        out += word;
    }
    out
}

/// A part of a text that is searched for.
pub struct Part(String);

impl Part {
    pub fn new(text: &str) -> Self {
        Self(folded(text))
    }

    /// As the value is stored, or in any way that the page shows it.
    pub fn is_in(&self, value: &Value<'_>) -> bool {
        let has = |text: &str| folded(text).contains(&self.0);
        let text = match *value {
            Value::Str(text) => Cow::from(text),
            Value::Bytes(bytes) => String::from_utf8_lossy(bytes),
            _ => match json_of(value) {
                Some(json) => json.into(),
                None => return false,
            },
        };
        let has_unescaped = |json: String| has(&readable(&json)) || has(&with_strings(&json, |it| it));
        has(&text) || (text.contains('\\') && json_of(value).is_some_and(has_unescaped))
    }
}
