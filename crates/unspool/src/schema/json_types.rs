//! The types of JSON records, which no file states, and the columns that hold them.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::arrow_types::with_extension;
use super::documents::Kinds;
use super::{DType, Declaration, Dim, Encoding, FieldPlace, FieldSurvey, StoredField, Survey, ValueKind};

/// Keys can be data, such as ids or words. An object with more of them is a document.
const MOST_MEMBERS: usize = 1024;
/// So is one in more lists, since a document can be no more steps deep.
const MOST_LISTS: usize = 2;

/// What the values at one place in the records have been.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct JsonType {
    /// Those that were not null.
    present: u64,
    kinds: Kinds,
    /// Of the lists among them.
    items: Option<Box<Self>>,
    /// Of the objects, in the order in which they first came.
    #[serde(serialize_with = "save_members", deserialize_with = "load_members")]
    members: IndexMap<String, Self>,
}

fn save_members<S: Serializer>(members: &IndexMap<String, JsonType>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(members)
}

fn load_members<'a, D: Deserializer<'a>>(saved: D) -> Result<IndexMap<String, JsonType>, D::Error> {
    Vec::<(String, JsonType)>::deserialize(saved).map(IndexMap::from_iter)
}

/// What a member is within its lists.
#[derive(Clone, Copy)]
pub(crate) enum JsonColumn<'a> {
    /// Only nulls or empty lists so far, which read as text.
    Unknown,
    Values(DType),
    Struct(&'a JsonType),
    /// No column holds all its values, so each stays JSON, with any lists of its own.
    Document,
}

/// A member of the objects of a [`JsonType`].
pub(crate) struct JsonMember<'a> {
    pub key: &'a str,
    pub column: JsonColumn<'a>,
    /// Those around its column, from the record on.
    pub lists: usize,
    present: u64,
}

impl JsonType {
    /// Whatever nests deeper is a document.
    pub const MOST_DEPTH: usize = 24;

    #[inline]
    pub fn see(&mut self, kind: ValueKind) {
        self.present += 1;
        self.kinds.see(kind);
    }

    /// Notes a list, and gives the type of its items.
    #[inline]
    pub fn see_list(&mut self) -> &mut Self {
        self.present += 1;
        self.items.get_or_insert_default()
    }

    /// `usual` is the number of the member that is expected, and becomes that of the next.
    #[inline]
    pub fn member(&mut self, key: &str, usual: &mut usize) -> &mut Self {
        if self.members.get_index(*usual).is_none_or(|(known, _)| known != key) {
            let known = self.members.get_index_of(key);
            *usual = known.unwrap_or_else(|| self.members.insert_full(key.to_owned(), Self::default()).0);
        }
        *usual += 1;
        &mut self.members[*usual - 1]
    }

    /// Whether it is a document whatever comes, so that nothing within need be noted.
    #[inline]
    pub fn is_settled(&mut self) -> bool {
        if self.members.len() > MOST_MEMBERS {
            self.kinds.see(ValueKind::Other);
            self.members = IndexMap::new();
        }
        self.kinds.has_other()
    }

    pub fn merge(&mut self, later: &Self) {
        self.present += later.present;
        self.kinds.merge(later.kinds);
        let merge = |own: &mut Self, later: &Self| {
            own.merge(later);
            if own.is_settled() {
                (own.items, own.members) = (None, IndexMap::new());
            }
        };
        later.items.iter().for_each(|items| merge(self.items.get_or_insert_default(), items));
        let mut usual = 0;
        later.members.iter().for_each(|(key, member)| merge(self.member(key, &mut usual), member));
    }

    /// For objects that lie in `lists`.
    pub fn members(&self, lists: usize) -> impl Iterator<Item = JsonMember<'_>> {
        // The members of `a` could have the name of a key `a/b`.
        let prefixes: HashSet<&str> =
            self.members.keys().flat_map(|key| key.match_indices('/').map(|(at, _)| &key[..at])).collect();
        self.members.iter().map(move |(key, member)| {
            let (column, lists) = match member.column(lists) {
                (JsonColumn::Struct(_), _) if prefixes.contains(key.as_str()) => {
                    (JsonColumn::Document, lists)
                }
                (JsonColumn::Document, _) => (JsonColumn::Document, lists),
                found => found,
            };
            JsonMember { key, column, lists, present: member.present }
        })
    }

    fn column(&self, lists: usize) -> (JsonColumn<'_>, usize) {
        let column = match &self.items {
            Some(items) if self.kinds.is_empty() => return items.column(lists + 1),
            Some(_) => JsonColumn::Document,
            None if self.kinds.is_empty() => JsonColumn::Unknown,
            None if self.kinds.are_objects()
                && (1..=MOST_MEMBERS).contains(&self.members.len())
                && lists <= MOST_LISTS =>
            {
                JsonColumn::Struct(self)
            }
            None => self.kinds.dtype().map_or(JsonColumn::Document, JsonColumn::Values),
        };
        (column, lists)
    }
}

impl Survey {
    pub fn of_json(records: u64, json: JsonType) -> Self {
        let mut survey = Self { records, structured: records, json: Some(Arc::new(json)), ..Self::default() };
        survey.describe_json();
        survey
    }

    /// Gives it the fields and the types that a Parquet file of these records would state.
    pub(super) fn describe_json(&mut self) {
        let Some(json) = self.json.clone() else { return };
        self.fields.clear();
        let columns = self.add_members(&json, "", 0, 0);
        self.arrow = Some(Arc::new(Schema::new(columns)));
    }

    /// If the objects lie in `outer` lists, `with_list` records have the outermost.
    fn add_members(&mut self, objects: &JsonType, prefix: &str, outer: usize, with_list: u64) -> Vec<Field> {
        let add = |JsonMember { key, column, lists, present }: JsonMember<'_>| {
            let (name, present) = (format!("{prefix}{key}"), if outer > 0 { with_list } else { present });
            let own = if lists > outer { "element" } else { key };
            let leaf = match column {
                JsonColumn::Struct(members) => Field::new_struct(
                    own,
                    self.add_members(members, &format!("{name}/"), lists, present),
                    true,
                ),
                _ => self.add_leaf(name, column, lists, present).with_name(own),
            };
            let around =
                |item, level| Field::new_list(if level > outer { "element" } else { key }, item, true);
            (outer..lists).rev().fold(leaf, around)
        };
        objects.members(outer).map(add).collect()
    }

    fn add_leaf(&mut self, name: String, column: JsonColumn<'_>, lists: usize, present: u64) -> Field {
        let dtype = if let JsonColumn::Values(dtype) = column { dtype } else { DType::Str };
        let arrow = match dtype {
            DType::Bool => DataType::Boolean,
            DType::Int64 => DataType::Int64,
            DType::UInt64 => DataType::UInt64,
            DType::Float64 => DataType::Float64,
            _ => DataType::Utf8,
        };
        let (mut arrow, mut stored) =
            (Field::new("", arrow, true), StoredField::new(&name, dtype, lists, &[]));
        if let JsonColumn::Document = column {
            stored.decoded_as = Some(Declaration { steps: lists, ..Declaration::encoded(Encoding::Json) });
            arrow = with_extension(&arrow, "arrow.json");
        } else if lists > 0 {
            (stored.steps, stored.dims) = (lists - 1, vec![Dim::Any]);
        }
        stored.is_feature_list = stored.steps > 0;
        let place = if stored.is_feature_list { FieldPlace::Steps } else { FieldPlace::Value };
        let mut observed = FieldSurvey::default();
        observed.see(Some(if dtype.is_string() { DType::Bytes } else { dtype }), 1);
        (observed.present, observed.stored_field) = (present.min(self.records), Some(Box::new(stored)));
        self.fields.insert((name, place), observed);
        arrow
    }
}
