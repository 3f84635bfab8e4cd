//! What inference has seen of the members of documents.
//!
//! This is no part of a [`Survey`](super::Survey), and so of no index: documents are read only once a member is asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

use super::{DType, Declaration, Dim, Encoding, FieldSurvey, Number, StoredField};
use crate::limits::MOST_DIMS;
use crate::panics::lock;

/// Keys can be data, such as ids. Beyond this many, only the members that were asked for are noted.
pub(crate) const MOST_MEMBERS: usize = 4096;

/// The surveys that a dataset has taken so far, by the stored name of the documents.
#[derive(Default, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, DocumentSurvey>", into = "BTreeMap<String, DocumentSurvey>")]
pub(crate) struct DocumentSurveys(Mutex<BTreeMap<String, Arc<DocumentSurvey>>>);

impl DocumentSurveys {
    #[cfg(test)]
    pub const fn none() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<String, Arc<DocumentSurvey>>> {
        lock(&self.0)
    }

    pub fn get(&self, name: &str) -> Option<Arc<DocumentSurvey>> {
        self.all().get(name).cloned()
    }

    pub fn insert(&self, name: String, survey: DocumentSurvey) {
        self.all().insert(name, Arc::new(survey));
    }
}

impl Clone for DocumentSurveys {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.all().clone()))
    }
}

impl From<BTreeMap<String, DocumentSurvey>> for DocumentSurveys {
    fn from(all: BTreeMap<String, DocumentSurvey>) -> Self {
        Self(Mutex::new(all.into_iter().map(|(name, it)| (name, Arc::new(it))).collect()))
    }
}

impl From<DocumentSurveys> for BTreeMap<String, DocumentSurvey> {
    fn from(surveys: DocumentSurveys) -> Self {
        surveys.all().iter().map(|(name, it)| (name.clone(), DocumentSurvey::clone(it))).collect()
    }
}

/// What the documents of one stored field show.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct DocumentSurvey {
    /// Values that are objects or lists, and those that are anything else.
    pub sound: u64,
    pub others: u64,
    /// By path.
    pub members: BTreeMap<String, MemberSurvey>,
    /// The paths that were asked for.
    pub asked: BTreeSet<String>,
    /// Whether it has left out others.
    pub is_cut: bool,
    /// Whether it covers every record.
    pub complete: bool,
}

/// A value at some path, or in the lists there.
#[derive(Clone, Copy)]
pub(crate) enum ValueKind {
    Null,
    Bool,
    Number(Number),
    Text,
    Bytes,
    /// With its length.
    List(usize),
    Object,
    Other,
}

impl DocumentSurvey {
    pub fn asking(asked: BTreeSet<String>) -> Self {
        Self { asked, ..Self::default() }
    }

    /// Ends a value of the field.
    pub fn count(&mut self, is_sound: bool) {
        *if is_sound { &mut self.sound } else { &mut self.others } += 1;
    }

    /// `lists` are around the value, and `outer` of those around its key too.
    pub fn see(&mut self, path: &str, outer: usize, lists: usize, kind: ValueKind) {
        let document = self.sound + 1;
        match self.members.get_mut(path) {
            Some(member) => member.see(document, outer, lists, kind),
            None => self.add(path).into_iter().for_each(|member| member.see(document, outer, lists, kind)),
        }
    }

    fn add(&mut self, path: &str) -> Option<&mut MemberSurvey> {
        // One that was asked for may be the prefix of others, as that of boxes is.
        let is_asked = || self.asked.iter().any(|it| path.starts_with(it.as_str()));
        let has_room = self.members.len() < MOST_MEMBERS
            || self.asked.contains(path)
            || (self.members.len() < 2 * MOST_MEMBERS && is_asked());
        self.is_cut |= !has_room;
        has_room.then(|| self.members.entry(path.to_owned()).or_default())
    }

    pub fn merge(&mut self, later: Self) {
        (self.sound, self.others) = (self.sound + later.sound, self.others + later.others);
        self.is_cut |= later.is_cut;
        for (path, seen) in later.members {
            match self.members.get_mut(&path) {
                Some(member) => member.merge(&seen),
                None => self.add(&path).into_iter().for_each(|member| member.merge(&seen)),
            }
        }
    }

    /// Whether it has all that the sampled documents show of this path.
    pub fn covers(&self, path: &str) -> bool {
        !self.is_cut || self.asked.contains(path)
    }
}

const BOOL: u16 = 1;
const INTEGER: u16 = 1 << 1;
const FLOAT: u16 = 1 << 2;
const TEXT: u16 = 1 << 3;
const BYTES: u16 = 1 << 4;
const OBJECT: u16 = 1 << 5;
const OTHER: u16 = 1 << 6;
/// Some integer does not fit this type.
const NO_INT64: u16 = 1 << 7;
const NO_UINT64: u16 = 1 << 8;
const NO_FLOAT64: u16 = 1 << 9;

/// The kinds of some values, apart from nulls and lists.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Kinds(u16);

impl Kinds {
    #[inline]
    pub fn see(&mut self, kind: ValueKind) {
        let unless = |fits: bool, flag: u16| if fits { 0 } else { flag };
        self.0 |= match kind {
            ValueKind::Null | ValueKind::List(_) => 0,
            ValueKind::Bool => BOOL,
            ValueKind::Number(Number::Float(_)) => FLOAT,
            ValueKind::Number(number @ Number::Int(value)) => {
                INTEGER
                    | unless(i64::try_from(value).is_ok(), NO_INT64)
                    | unless(u64::try_from(value).is_ok(), NO_UINT64)
                    | unless(value.unsigned_abs() < 1 << 53 || number.is_exact_as_f64(), NO_FLOAT64)
            }
            ValueKind::Text => TEXT,
            ValueKind::Bytes => BYTES,
            ValueKind::Object => OBJECT,
            ValueKind::Other => OTHER,
        };
    }

    pub fn merge(&mut self, later: Self) {
        self.0 |= later.0;
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn are_objects(self) -> bool {
        self.0 == OBJECT
    }

    pub fn has_other(self) -> bool {
        self.0 & OTHER != 0
    }

    /// The one that holds every value exactly.
    pub fn dtype(self) -> Option<DType> {
        const NUMBERS: u16 = INTEGER | FLOAT;
        const STRINGS: u16 = TEXT | BYTES;
        let lacks = |flag: u16| self.0 & flag == 0;
        Some(match self.0 & !(NO_INT64 | NO_UINT64 | NO_FLOAT64) {
            BOOL => DType::Bool,
            INTEGER if lacks(NO_INT64) => DType::Int64,
            INTEGER if lacks(NO_UINT64) => DType::UInt64,
            FLOAT | NUMBERS if lacks(NO_FLOAT64) => DType::Float64,
            TEXT => DType::Str,
            BYTES | STRINGS => DType::Bytes,
            _ => return None,
        })
    }
}

/// What the values at one path have in common.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct MemberSurvey {
    /// Documents in which it is not null, and the number of the last.
    present: u64,
    #[serde(skip)]
    last: u64,
    kinds: Kinds,
    /// The most lists that the path leads through, and that are around a null.
    outer: usize,
    around_null: usize,
    /// The fewest and the most lists around a value that is no list.
    ranks: Option<(usize, usize)>,
    /// For each level of lists, their least and greatest length.
    lengths: Vec<Option<(usize, usize)>>,
}

fn widen(range: &mut Option<(usize, usize)>, other: Option<(usize, usize)>) {
    *range = range.zip(other).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))).or(*range).or(other);
}

impl MemberSurvey {
    fn see(&mut self, document: u64, outer: usize, lists: usize, kind: ValueKind) {
        self.outer = self.outer.max(outer);
        self.kinds.see(kind);
        match kind {
            ValueKind::Null => return self.around_null = self.around_null.max(lists),
            ValueKind::List(len) => widen(self.level(lists), Some((len, len))),
            _ => widen(&mut self.ranks, Some((lists, lists))),
        }
        self.present += u64::from(std::mem::replace(&mut self.last, document) != document);
    }

    fn level(&mut self, level: usize) -> &mut Option<(usize, usize)> {
        self.lengths.resize(self.lengths.len().max(level + 1), None);
        &mut self.lengths[level]
    }

    fn merge(&mut self, later: &Self) {
        self.present += later.present;
        self.kinds.merge(later.kinds);
        self.outer = self.outer.max(later.outer);
        self.around_null = self.around_null.max(later.around_null);
        widen(&mut self.ranks, later.ranks);
        later.lengths.iter().enumerate().for_each(|(level, lengths)| widen(self.level(level), *lengths));
    }

    /// Whether it holds objects and nothing else, so that its members have all its values.
    pub fn is_parent(&self) -> bool {
        self.kinds.are_objects()
    }

    pub fn has_objects(&self) -> bool {
        self.kinds.0 & OBJECT != 0
    }

    fn dtype(&self) -> Option<DType> {
        let unseen = if self.lengths.is_empty() { DType::Str } else { DType::Float64 };
        if self.kinds.is_empty() { Some(unseen) } else { self.kinds.dtype() }
    }

    /// As a typed file would state it. One that no array holds stays a document in `encoding`.
    pub fn observed(&self, encoding: Encoding) -> FieldSurvey {
        let rank = self.lengths.len().max(self.outer).max(self.ranks.map_or(0, |it| it.1));
        let is_array = rank <= MOST_DIMS && self.ranks.is_none_or(|(least, _)| least == rank);
        let field = match self.dtype().filter(|_| is_array) {
            Some(dtype) => {
                let dim = |level: usize| match self.lengths.get(level) {
                    Some(&Some((least, most))) if least == most && most > 0 => Dim::Fixed(most),
                    _ => Dim::Any,
                };
                // Within an array, lists have one length and no gaps.
                let varying = (0..rank).rfind(|&level| dim(level) == Dim::Any).unwrap_or(0);
                let steps = varying.max(self.outer).max(self.around_null);
                StoredField::new("", dtype, steps, &(steps..rank).map(dim).collect::<Vec<_>>())
            }
            None => StoredField {
                decoded_as: Some(Declaration { steps: self.outer, ..Declaration::encoded(encoding) }),
                ..StoredField::new("", DType::Bytes, self.outer, &[])
            },
        };
        let mut observed = FieldSurvey::default();
        observed.see(Some(field.dtype), usize::from(!self.kinds.is_empty()));
        (observed.present, observed.stored_field) = (self.present, Some(Box::new(field)));
        observed
    }
}
