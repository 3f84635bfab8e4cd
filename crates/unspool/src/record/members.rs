//! Records whose fields are files of their own, and the note that leads from those back to what was written.

use std::collections::{HashMap, HashSet};

use crate::codec::AudioFormat;
use crate::schema::{Dim, Encoding, StoredField};

/// The name that a record's members share.
pub(crate) const KEY_FIELD: &str = "__key__";
/// The one member of a record whose fields are all missing.
pub(crate) const PLACEHOLDER: &str = "__empty__";

/// A member's extension, and the field that it stands for.
#[derive(Clone)]
pub(crate) struct MemberField {
    pub extension: String,
    /// What its values are made into bytes with, unless they are bytes.
    pub encoding: Option<Encoding>,
    pub field: StoredField,
}

impl MemberField {
    /// What its extension starts with.
    pub fn stem_of(field: &StoredField) -> String {
        field.name.to_lowercase().replace(|c: char| matches!(c, '/' | '\\') || c.is_control(), "_")
    }

    /// For a field that is named as audio files of one format: the extension of those of another.
    pub fn extension_for(&self, format: AudioFormat) -> Option<String> {
        let ending = self.extension.rsplit('.').next()?;
        (AudioFormat::of_extension(ending).is_some() && !format.extensions().contains(&ending))
            .then(|| format!("{}.{}", Self::stem_of(&self.field), format.extensions()[0]))
    }
}

/// What our writer says of the members of a shard.
pub(crate) struct MemberNote {
    /// Whether the keys are only the records' numbers.
    pub is_numbered: bool,
    /// By extension.
    pub members: HashMap<String, MemberField>,
    /// Members that shards say different things of.
    disputed: HashSet<String>,
}

impl MemberNote {
    pub fn new(members: impl Iterator<Item = MemberField>, is_numbered: bool) -> Self {
        let members = members.map(|member| (member.extension.clone(), member)).collect();
        Self { is_numbered, members, disputed: HashSet::new() }
    }

    pub fn member(&self, extension: &str) -> Option<&MemberField> {
        self.members.get(extension).or_else(|| self.main_of(extension))
    }

    /// The one whose audio files of another format got this extension.
    pub fn main_of(&self, extension: &str) -> Option<&MemberField> {
        if self.members.contains_key(extension) || self.disputed.contains(extension) {
            return None;
        }
        let format = AudioFormat::of_extension(extension.rsplit('.').next()?)?;
        self.members.values().find(|it| it.extension_for(format).as_deref() == Some(extension))
    }

    /// What both agree on.
    pub fn merged(mut self, later: Self) -> Self {
        self.is_numbered &= later.is_numbered;
        let kind = |MemberField { encoding, field, .. }: &MemberField| {
            (
                *encoding,
                StoredField { dims: vec![Dim::Any; field.dims.len()], decoded_as: None, ..field.clone() },
            )
        };
        for (extension, member) in later.members {
            let known = self.members.entry(extension.clone()).or_insert_with(|| member.clone());
            if kind(known) != kind(&member) {
                self.disputed.insert(extension.clone());
            }
            known.field.merge(&member.field);
        }
        let mut names = HashMap::new();
        for (extension, member) in &self.members {
            if let Some(other) = names.insert(&member.field.name, extension) {
                self.disputed.extend([other.clone(), extension.clone()]);
            }
        }
        self.members.retain(|extension, _| !self.disputed.contains(extension));
        self
    }
}
