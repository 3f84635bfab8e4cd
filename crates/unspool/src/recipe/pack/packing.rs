//! The arguments of a packing.

use serde_json::Value as Json;

/// The arguments of [`Recipe::pack_sequences`](crate::Recipe::pack_sequences).
#[derive(Clone, Debug)]
#[must_use]
pub struct Packing {
    pub(super) fields: Vec<String>,
    pub(super) length: u64,
    pub(super) cut: bool,
    pub(super) truncate: bool,
    pub(super) separator: Option<Vec<Json>>,
    pub(super) pad: Vec<Json>,
}

impl Packing {
    /// Concatenates the documents of these fields, in step, and cuts them into rows of `length` tokens.
    pub fn cut(fields: impl IntoIterator<Item = impl Into<String>>, length: u64) -> Self {
        let fields: Vec<String> = fields.into_iter().map(Into::into).collect();
        Self {
            pad: vec![0.into(); fields.len()],
            fields,
            length,
            cut: true,
            truncate: false,
            separator: None,
        }
    }

    /// Fills rows of `length` tokens with the documents of these fields, in step. Each stays whole in one row.
    pub fn whole(fields: impl IntoIterator<Item = impl Into<String>>, length: u64) -> Self {
        Self { cut: false, ..Self::cut(fields, length) }
    }

    /// Whether a [`whole`](Self::whole) document that is longer than a row loses its end. By default that is an error.
    pub fn truncate(self, truncate: bool) -> Self {
        Self { truncate, ..self }
    }

    /// For each field, the token that follows every document.
    pub fn separators(self, tokens: impl IntoIterator<Item = impl Into<Json>>) -> Self {
        Self { separator: Some(tokens.into_iter().map(Into::into).collect()), ..self }
    }

    /// For each field, the token that fills a row: 0 by default.
    pub fn pads(self, tokens: impl IntoIterator<Item = impl Into<Json>>) -> Self {
        Self { pad: tokens.into_iter().map(Into::into).collect(), ..self }
    }
}
