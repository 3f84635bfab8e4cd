//! Text and JSON as the page shows them.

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
pub fn with_strings(json: &str, write: impl Fn(String) -> String) -> String {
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
