//! A survey as JSON, for indexes and for other processes: the parts whose stored form is not their own.
//!
//! The members and their order are those of the index's version 1, here and in the types that derive theirs.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::arrow_types;
use super::content::{ContentGuess, GuessCount};
use super::note::Note;
use super::survey::{FirstDTypes, NumberKinds};
use super::{Declaration, Encoding, FieldPlace, FieldSurvey, JsonType, StoredField, Stream, Survey};

/// Writes a struct as the list of its members, which the derived `Deserialize` reads too.
macro_rules! saved_as_list {
    ($type:ty, $($member:ident),*) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                ($(&self.$member),*).serialize(out)
            }
        }
    };
}

saved_as_list!(FirstDTypes, with_values, of_any);
saved_as_list!(NumberKinds, integers, floats);
saved_as_list!(Stream, dtype, sparse, dim);
saved_as_list!(GuessCount, guess, count, agree);

impl Survey {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("all keys are text")
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedSurvey {
    records: [u64; 4],
    folds_case: bool,
    whole: FieldSurvey,
    /// Each with its name, and whether it has steps.
    fields: Vec<(String, bool, FieldSurvey)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    arrow: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    json: Option<JsonType>,
}

impl From<Survey> for SavedSurvey {
    fn from(survey: Survey) -> Self {
        let Survey { records, fields, structured, opaque, maybe_opaque, folds_case, whole, arrow, json } =
            survey;
        let json = json.map(Arc::unwrap_or_clone);
        let arrow = arrow.as_deref().map(arrow_types::save);
        let fields =
            fields.into_iter().map(|((name, place), it)| (name, place == FieldPlace::Steps, it)).collect();
        Self { records: [records, structured, opaque, maybe_opaque], folds_case, whole, fields, arrow, json }
    }
}

impl From<SavedSurvey> for Survey {
    fn from(SavedSurvey { records, folds_case, whole, fields, arrow, json }: SavedSurvey) -> Self {
        let [records, structured, opaque, maybe_opaque] = records;
        let place = |has_steps| if has_steps { FieldPlace::Steps } else { FieldPlace::Value };
        let fields = fields.into_iter().map(|(name, has_steps, it)| ((name, place(has_steps)), it)).collect();
        let arrow = arrow.as_deref().and_then(arrow_types::load);
        Self {
            records,
            fields,
            structured,
            opaque,
            maybe_opaque,
            folds_case,
            whole,
            arrow,
            json: json.map(Arc::new),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedGuess {
    value: Declaration,
    siblings: Vec<String>,
    photo: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    exceeds_rgb: bool,
}

impl From<ContentGuess> for SavedGuess {
    fn from(guess: ContentGuess) -> Self {
        Self {
            value: guess.declaration(guess.dims.clone()),
            siblings: guess.siblings,
            photo: guess.is_photo,
            exceeds_rgb: guess.exceeds_rgb,
        }
    }
}

impl TryFrom<SavedGuess> for ContentGuess {
    type Error = &'static str;

    fn try_from(SavedGuess { value, siblings, photo, exceeds_rgb }: SavedGuess) -> Result<Self, Self::Error> {
        let (dtype, dims) = value.dtype.zip(value.dims).ok_or("no dtype or no shape")?;
        Ok(Self {
            encoding: value.encoding.unwrap_or(Encoding::Text),
            dtype,
            dims,
            siblings,
            is_photo: photo,
            exceeds_rgb,
        })
    }
}

/// The name, the note, and Arrow's name for its type of times.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedField(String, Note, Option<String>);

impl From<StoredField> for SavedField {
    fn from(field: StoredField) -> Self {
        // A survey keeps all that a note may leave out.
        let note = Note { decoded: Some(serde_json::json!(field.decoded_as)), ..field.to_note(&[]) };
        Self(field.name, note, field.time_type.map(|it| it.to_string()))
    }
}

impl TryFrom<SavedField> for StoredField {
    type Error = &'static str;

    fn try_from(SavedField(name, note, time_type): SavedField) -> Result<Self, Self::Error> {
        let time_type = time_type.map(|it| it.parse()).transpose().map_err(|_| "an unknown type of times")?;
        Ok(Self { time_type, ..Self::of_note(&name, note).ok_or("no dtype or no shape")? })
    }
}
