//! What Parquet and tar files keep beside a field, so that it is read back as it was written.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{Declaration, Dim, Encoding, StoredField};

/// A note of another version is ignored, as other readers do.
pub const NOTE_VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Note {
    pub(super) stored: Declaration,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) feature_list: bool,
    /// A declaration too, but one that this release does not understand must not void the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) decoded: Option<Json>,
}

/// In the metadata of an Arrow field, each note has a version of its own.
#[derive(Serialize, Deserialize)]
struct ArrowNote {
    #[serde(flatten)]
    note: Note,
    version: u64,
}

impl StoredField {
    /// `others` are the fields written with it.
    pub fn to_note(&self, others: &[Self]) -> Note {
        let is_there = |name: &str| others.iter().any(|other| other.name == name);
        let is_whole = |it: &&Declaration| it.dims.iter().flatten().filter_map(Dim::source).all(is_there);
        let decoded = self.decoded_as.as_ref().filter(is_whole).map(|it| json!(it));
        Note { stored: self.declaration(), feature_list: self.is_feature_list, decoded }
    }

    /// `None` for a note with no dtype or no shape.
    pub fn of_note(name: &str, Note { stored, feature_list, decoded }: Note) -> Option<Self> {
        let decoded = decoded.and_then(|it| Declaration::deserialize(it).ok());
        Some(Self {
            is_feature_list: feature_list && stored.steps > 0,
            decoded_as: decoded.filter(|it| it.encoding.is_some()),
            is_sparse: stored.encoding == Some(Encoding::Sparse),
            class_names: stored.class_names,
            ..Self::new(name, stored.dtype?, stored.steps, &stored.dims?)
        })
    }

    pub fn to_arrow_note(&self, others: &[Self]) -> String {
        json!(ArrowNote { note: self.to_note(others), version: NOTE_VERSION }).to_string()
    }

    /// `None` for a note that this release does not understand, which is then ignored.
    pub fn of_arrow_note(name: &str, text: &str) -> Option<Self> {
        let ArrowNote { note, version } = serde_json::from_str(text).ok()?;
        Self::of_note(name, note).filter(|_| version == NOTE_VERSION)
    }
}
