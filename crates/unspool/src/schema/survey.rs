//! What inference has seen of the stored fields. Surveys of parts merge into one of the whole.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_schema::SchemaRef;
use serde::{Deserialize, Serialize};

use super::arrow_types;
use super::content::ContentSurvey;
use super::saved::SavedSurvey;
use super::{DType, Declaration, Dim, Encoding, Field, JsonType, StoredField};
use crate::error::{Error, Result};

/// Where in a record a stored field lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FieldPlace {
    /// One list of values.
    Value,
    /// A list of values for each step.
    Steps,
    /// The record itself, as bytes.
    Record,
    /// Not stored: the path of the record's file.
    File,
}

/// A field that is a vector for each step, which CNTK calls a stream.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(crate) struct Stream {
    pub dtype: DType,
    /// `None` while no step has shown which it is.
    pub sparse: Option<bool>,
    pub dim: Option<usize>,
}

impl Stream {
    /// What holds the steps of both.
    pub fn widened(self, later: Self) -> Self {
        let dtype = if later.dtype == DType::Float64 { later.dtype } else { self.dtype };
        match self.sparse {
            None => Self { dtype, ..later },
            kind if kind == later.sparse => Self { dtype, dim: self.dim.max(later.dim), ..self },
            _ => self,
        }
    }

    pub fn declaration(self) -> Declaration {
        let vectors = Declaration::tensor().dtype(self.dtype).shape([self.dim.map_or(Dim::Any, Dim::Fixed)]);
        Declaration { encoding: (self.sparse != Some(false)).then_some(Encoding::Sparse), ..vectors.steps() }
    }
}

/// What the surveyed records show of one stored field.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FieldSurvey {
    /// Records in which the field is not missing.
    pub present: u64,
    dtypes: FirstDTypes,
    numbers: NumberKinds,
    /// The fewest and the most values in a list.
    counts: Option<(usize, usize)>,
    pub stream: Option<Stream>,
    /// What the container states of it.
    #[serde(rename = "typed")]
    pub stored_field: Option<Box<StoredField>>,
    /// Whether that is only nulls, perhaps in lists, which says nothing against the type in other files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_untyped: bool,
    /// Whether it is not stored, but in the names of folders.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partition_key: bool,
    /// The values of an ordered dictionary, least first. Empty if two dictionaries do not tell one order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub categories: Option<Vec<String>>,
    #[serde(flatten)]
    pub content: ContentSurvey,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(super) struct FirstDTypes {
    /// Of the first list that had values.
    pub with_values: Option<DType>,
    /// Of the first list, which counts only if none ever has values.
    pub of_any: Option<DType>,
}

/// Which of them any list has had.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(super) struct NumberKinds {
    pub integers: bool,
    pub floats: bool,
}

impl FieldSurvey {
    /// Notes one list: a record's values, or a step's.
    #[inline]
    pub fn see(&mut self, dtype: Option<DType>, count: usize) {
        self.dtypes.of_any = self.dtypes.of_any.or(dtype);
        if count > 0 {
            self.dtypes.with_values = self.dtypes.with_values.or(dtype);
            self.numbers.integers |= dtype == Some(DType::Int64);
            self.numbers.floats |= dtype == Some(DType::Float32);
        }
        self.see_counts((count, count));
    }

    #[inline]
    fn see_counts(&mut self, (fewest, most): (usize, usize)) {
        self.counts =
            Some(self.counts.map_or((fewest, most), |known| (known.0.min(fewest), known.1.max(most))));
    }

    pub fn see_stream(&mut self, stream: Stream) {
        self.dtypes.with_values = Some(stream.dtype);
        self.stream = Some(self.stream.map_or(stream, |known| known.widened(stream)));
    }

    pub fn merge(&mut self, later: &Self) {
        later.stream.into_iter().for_each(|stream| self.see_stream(stream));
        let is_typed = |it: &Self| !it.is_untyped && (it.stored_field.is_some() || it.counts.is_some());
        if self.is_untyped && is_typed(later) {
            self.stored_field = None;
        }
        self.is_untyped = (self.is_untyped || later.is_untyped) && !is_typed(self) && !is_typed(later);
        if let Some(later) = later.stored_field.as_ref().filter(|_| self.is_untyped || !later.is_untyped) {
            self.stored_field.get_or_insert_with(|| later.clone()).merge(later);
        }
        if let Some(later) = &later.categories {
            self.categories =
                Some(self.categories.take().map_or_else(|| later.clone(), |it| one_order(it, later)));
        }
        self.present += later.present;
        self.content.merge(&later.content);
        self.dtypes.with_values = self.dtypes.with_values.or(later.dtypes.with_values);
        self.dtypes.of_any = self.dtypes.of_any.or(later.dtypes.of_any);
        self.numbers.integers |= later.numbers.integers;
        self.numbers.floats |= later.numbers.floats;
        if let Some(counts) = later.counts {
            self.see_counts(counts);
        }
    }

    /// With `widen`, a mix of integers and floats gets the type that holds both.
    pub fn dtype(&self, widen: bool) -> DType {
        match self.dtypes.with_values.or(self.dtypes.of_any) {
            Some(DType::Int64 | DType::Float32) if widen && self.numbers.integers && self.numbers.floats => {
                DType::Float64
            }
            found => found.unwrap_or(DType::Bytes),
        }
    }

    /// Whether no list had a value, so that its dtype says little.
    pub fn is_empty(&self) -> bool {
        self.dtypes.with_values.is_none()
    }

    pub fn has_at_most_one(&self) -> bool {
        self.counts.is_none_or(|(_, most)| most <= 1)
    }

    /// The length that all lists share. With no list at all the field is a missing scalar.
    pub fn count(&self) -> Option<usize> {
        match self.counts {
            None => Some(1),
            Some((fewest, most)) => (fewest == most && most > 0).then_some(most),
        }
    }
}

/// The longer, if it has all values of the other in the same order.
fn one_order(known: Vec<String>, later: &[String]) -> Vec<String> {
    let covers = |all: &[String], some: &[String]| {
        let mut all = all.iter();
        !some.is_empty() && some.iter().all(|one| all.any(|it| it == one))
    };
    match (covers(&known, later), covers(later, &known)) {
        (true, _) => known,
        (_, true) => later.to_vec(),
        _ => Vec::new(),
    }
}

/// What some records show of all their fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "SavedSurvey", from = "SavedSurvey")]
pub(crate) struct Survey {
    pub records: u64,
    pub fields: BTreeMap<(String, FieldPlace), FieldSurvey>,
    /// Records that surely have fields, that surely are something else, and that seem to be.
    pub structured: u64,
    pub opaque: u64,
    pub maybe_opaque: u64,
    /// Whether names are stored in lower case, and match in any.
    pub folds_case: bool,
    /// The records themselves, as bytes.
    pub whole: FieldSurvey,
    /// What holds the rows of all files, in a container of Arrow's types.
    pub arrow: Option<SchemaRef>,
    /// For records that are JSON objects. The fields and Arrow's types follow from it.
    pub json: Option<Arc<JsonType>>,
}

impl Survey {
    pub fn merge(&mut self, later: Self) {
        self.records += later.records;
        self.folds_case |= later.folds_case;
        self.structured += later.structured;
        self.opaque += later.opaque;
        self.maybe_opaque += later.maybe_opaque;
        self.whole.merge(&later.whole);
        if let Some(later) = later.json {
            Arc::make_mut(self.json.get_or_insert_default()).merge(&later);
            return self.describe_json();
        }
        for (key, observed) in later.fields {
            self.fields.entry(key).or_default().merge(&observed);
        }
        match (&self.arrow, later.arrow) {
            (Some(known), Some(later)) if !Arc::ptr_eq(known, &later) && known.fields() != later.fields() => {
                let merged = arrow_types::merged(known, &later);
                // Nulls of one file are no field beside what another has in their place: a struct, or lists of lists.
                let stays = |name: &str| {
                    arrow_types::locate(merged.fields(), name)
                        .is_none_or(|(_, part, _)| arrow_types::innermost(part).0.data_type().is_null())
                };
                self.fields.retain(|(name, _), it| !it.is_untyped || stays(name));
                self.arrow = Some(Arc::new(merged));
            }
            (None, later) => self.arrow = later,
            _ => {}
        }
    }

    /// Closes the survey of one file. Where most records are something else, the few that
    /// parsed did so by chance; otherwise the others are damage, which reading will report.
    pub fn close_file(&mut self) {
        if self.opaque > self.structured {
            self.structured = 0;
            self.fields.clear();
        }
    }

    /// Whether the records have no fields that can be read, only their bytes.
    pub fn is_opaque(&self) -> bool {
        self.structured == 0 && self.opaque + self.maybe_opaque > 0
    }

    /// Whether a record's own bytes can be read as a field.
    pub fn has_payloads(&self) -> bool {
        self.whole.present > 0 || (!self.folds_case && !self.has_typed_fields())
    }

    /// Refuses records that are of another type than the one that was stated, since they would read as its defaults.
    pub fn check_stated_type(&self) -> Result<()> {
        if self.arrow.is_none() || 2 * self.opaque <= self.records {
            return Ok(());
        }
        let (opaque, records) = (self.opaque, self.records);
        Err(Error::schema(format!(
            "{opaque} of {records} records have fields of another type than the message declares"
        ))
        .remedy("Check the options \"message\" and \"proto\""))
    }

    /// A warning about records that seem to be of another type than the one that was stated.
    pub fn unknown_fields(&self) -> Option<String> {
        (self.arrow.is_some() && self.maybe_opaque > 0).then(|| {
            format!(
                "{} of {} records have fields that the message does not declare, which are left out. Check the options \"message\" and \"proto\"",
                self.maybe_opaque, self.records
            )
        })
    }

    fn has_typed_fields(&self) -> bool {
        self.fields.values().any(|observed| observed.stream.is_some() || observed.stored_field.is_some())
    }

    pub fn streams(&self) -> HashMap<String, Stream> {
        let stream =
            |((name, _), it): (&(String, FieldPlace), &FieldSurvey)| it.stream.map(|it| (name.clone(), it));
        self.fields.iter().filter_map(stream).collect()
    }

    /// The stored fields within those of `names` that stand for a whole struct.
    pub fn members<'a>(&self, names: impl Iterator<Item = &'a str>) -> HashMap<String, StoredField> {
        let within = |root: &'a str| {
            let later = self.fields.range((root.to_owned(), FieldPlace::Value)..);
            later.take_while(move |((name, _), _)| name.starts_with(root))
        };
        let all = names.filter_map(|name| name.strip_prefix(arrow_types::WHOLE)).flat_map(within);
        all.filter_map(|((name, _), it)| Some((name.clone(), *it.stored_field.clone()?))).collect()
    }

    /// Whether a key has a value for each object in a picture, by the conventions of detection records.
    pub fn is_per_object(&self, name: &str) -> bool {
        let Some((parent, last)) = name.split_once("/object/") else { return false };
        let boxes = format!("{parent}/object/bbox/");
        let next = self.fields.range((boxes.clone(), FieldPlace::Value)..).next();
        last != "count"
            && (parent.ends_with("image") || next.is_some_and(|((it, _), _)| it.starts_with(&boxes)))
    }

    /// What was seen of the values that a field is read from.
    pub fn of<'a>(&'a self, field: &'a Field) -> Option<&'a FieldSurvey> {
        field.origin.as_ref().map(|it| &it.observed).or_else(|| self.get(&field.source, field.place))
    }

    pub fn get(&self, name: &str, place: FieldPlace) -> Option<&FieldSurvey> {
        match place {
            FieldPlace::Record => Some(&self.whole),
            _ if self.is_opaque() => None,
            _ if self.folds_case => self.fields.get(&(name.to_lowercase(), place)),
            _ => self.fields.get(&(name.to_owned(), place)),
        }
    }
}
