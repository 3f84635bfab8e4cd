//! Comparing typed text with a value. What the page does not show is ignored, since nobody can type it.

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;
use serde_json::Value as Json;
use unspool::Value;

use crate::text::{json_of, readable, text_of, with_strings};

/// A byte order mark, a soft hyphen, and spaces and marks of direction that have no width.
const UNSEEN: [char; 6] = ['\u{feff}', '\u{ad}', '\u{200b}', '\u{2060}', '\u{200e}', '\u{200f}'];
const SIGNS: [char; 6] = ['{', '}', '[', ']', ',', ':'];

fn seen(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    ComposingNormalizerBorrowed::new_nfc().normalize(text).replace(UNSEEN, "").into()
}

/// Without the white space that is only layout, in prose or in JSON.
fn squeezed(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for word in text.split_whitespace() {
        if !(out.is_empty() || out.ends_with(SIGNS) || word.starts_with(SIGNS)) {
            out.push(' ');
        }
        out += word;
    }
    out
}

/// Also case-folded. Final sigma, sharp s and dotted I need more than `to_lowercase`.
fn folded(text: &str) -> String {
    let lower = squeezed(&seen(text).to_lowercase());
    if lower.is_ascii() {
        lower
    } else {
        lower.replace('ς', "σ").replace('ß', "ss").replace("i\u{307}", "i")
    }
}

pub struct SearchText {
    text: String,
    folded: String,
}

impl SearchText {
    pub fn new(text: &str) -> Self {
        Self { text: seen(text).into_owned(), folded: folded(text) }
    }

    /// The page puts the texts of a list in quotes. Without one, the search is for what is in an item.
    fn json(&self, value: &Value<'_>) -> Option<String> {
        match value {
            Value::List(items) => (self.text.contains('"') || self.text == "[]")
                .then(|| items.clone().map(|item| text_of(&item)).collect::<Json>().to_string()),
            value => json_of(value),
        }
    }

    /// Whether the page shows the value like this.
    pub fn is(&self, value: &Value<'_>) -> bool {
        let is_text = |text: &str| {
            seen(text).split_whitespace().eq(self.text.split_whitespace())
                || (text.is_empty() && self.text == "\"\"")
        };
        let is_json = |json: String| squeezed(&seen(&readable(&json))) == squeezed(&self.text);
        text_of(value).is_some_and(is_text)
            || (self.folded.starts_with(['{', '[']) && self.json(value).is_some_and(is_json))
    }

    /// Whether it is a part of the value as that is stored, or in any way that the page shows it.
    pub fn is_in(&self, value: &Value<'_>) -> bool {
        let has = |text: &str| folded(text).contains(&self.folded);
        let text = match *value {
            Value::Str(text) => Cow::from(text),
            Value::Bytes(bytes) => String::from_utf8_lossy(bytes),
            _ => match self.json(value) {
                Some(json) => json.into(),
                None => return false,
            },
        };
        let has_unescaped = |json: String| has(&readable(&json)) || has(&with_strings(&json, |it| it));
        has(&text) || (text.contains('\\') && json_of(value).is_some_and(has_unescaped))
    }
}
