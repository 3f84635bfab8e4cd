//! Where the values of a field come from, if its source is no stored name.

use super::{Encoding, FieldSurvey};

/// Parts the alternatives in a source.
pub(crate) const OR: char = ';';

#[derive(Debug)]
pub(crate) struct Origin {
    /// The first that a record has gives its value.
    pub alternatives: Vec<Alternative>,
    /// What inference saw of them all.
    pub observed: FieldSurvey,
}

/// A stored field, or a member of the documents in it.
#[derive(Clone, Debug)]
pub(crate) struct Alternative {
    pub stored: String,
    pub member: Option<Member>,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    /// That of the documents.
    pub encoding: Encoding,
    pub path: String,
    /// For one that stays a document: the lists around each value that is taken as it is stored.
    pub whole_within: Option<usize>,
    /// Whether an empty string stands for a missing document, as it does where nothing states the encoding.
    pub may_be_empty: bool,
    /// Whether there are documents that inference has not seen.
    pub is_sampled: bool,
}

/// What the names in a subtree start with, if `source` asks for one.
pub(crate) fn subtree_prefix(source: &str) -> Option<&str> {
    source.strip_suffix('*').filter(|prefix| prefix.is_empty() || prefix.ends_with('/'))
}
