//! Sources that name a member of a stored document, such as `json/similarity`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Resolver, may_be_absent, suggestion};
use crate::error::{Error, Result};
use crate::schema::documents::{DocumentSurvey, MemberSurvey};
use crate::schema::{Alternative, Declaration, Encoding, Field, FieldPlace, Member, Origin};

/// A stored field that may hold documents.
pub(crate) struct Documents {
    pub name: String,
    pub encoding: Encoding,
    /// Whether its name or its file says so. Otherwise it is strings, which may turn out to be JSON.
    pub is_stated: bool,
}

/// A path in documents that have been surveyed.
pub(super) struct Located<'s> {
    documents: Documents,
    pub path: &'s str,
    pub survey: Arc<DocumentSurvey>,
}

impl Located<'_> {
    pub fn seen(&self) -> Option<&MemberSurvey> {
        self.survey.members.get(self.path)
    }

    /// What reads it for `field`.
    pub fn alternative(&self, field: &Field) -> Alternative {
        let Documents { name, encoding, is_stated } = &self.documents;
        let member = Member {
            encoding: *encoding,
            path: self.path.to_owned(),
            whole_within: (field.encoding == Some(*encoding)).then_some(field.steps),
            may_be_empty: !is_stated,
            is_sampled: !self.survey.complete,
        };
        Alternative { stored: name.clone(), member: Some(member) }
    }

    pub fn unknown(&self) -> Error {
        let Self { documents: Documents { name, .. }, path, survey } = self;
        let paths: Vec<String> = survey.members.keys().cloned().collect();
        let mut remedy = suggestion(path, &paths);
        if !survey.complete {
            remedy += " If it is rare, open with infer=\"all\" (--infer all), or declare its dtype, shape and default";
        }
        let records = if survey.complete { "no record" } else { "no sampled record" };
        Error::schema(format!("{records} has a member {path:?} in {name:?}")).remedy(remedy)
    }
}

impl Resolver<'_> {
    /// The documents that must be surveyed before these sources are resolved, each with the paths that are asked for.
    pub fn unsurveyed<'s>(
        &self,
        sources: impl Iterator<Item = &'s str>,
    ) -> Vec<(Documents, BTreeSet<String>)> {
        let mut needed: BTreeMap<String, (Documents, BTreeSet<String>)> = BTreeMap::new();
        for name in sources.flat_map(|source| self.alternative_names(source)) {
            let Some((documents, path)) = self.documents_of(name) else { continue };
            let known = self.documents.get(&documents.name);
            if known.as_ref().is_none_or(|it| !it.covers(path)) {
                let asked = known.map(|it| it.asked.clone()).unwrap_or_default();
                needed.entry(documents.name.clone()).or_insert((documents, asked)).1.insert(path.to_owned());
            }
        }
        needed.into_values().collect()
    }

    /// The longest stored name that `source` goes on from, if that is of single strings, and the rest.
    fn documents_of<'s>(&self, source: &'s str) -> Option<(Documents, &'s str)> {
        if self.locate(source, false).is_some() {
            return None;
        }
        let mut splits = source.rmatch_indices('/').map(|(at, _)| (&source[..at], &source[at + 1..]));
        let (parent, path) = splits.find(|(parent, _)| self.locate(parent, false).is_some())?;
        let field =
            Resolver { decode: true, ..*self }.plain_field(parent, &Declaration::stored(parent)).ok()?;
        let encoding = field.encoding.unwrap_or(Encoding::Json);
        let is_fit = matches!(encoding, Encoding::Json | Encoding::MessagePack)
            && matches!(field.place, FieldPlace::Value)
            && field.dtype.is_string()
            && field.shape().is_empty();
        let name = if self.survey.folds_case { field.source.to_lowercase() } else { field.source };
        is_fit.then_some((Documents { name, encoding, is_stated: field.encoding.is_some() }, path))
    }

    /// `None` unless `source` leads into documents, whether or not any has that member.
    pub(super) fn locate_member<'s>(&self, source: &'s str) -> Option<Located<'s>> {
        let (documents, path) = self.documents_of(source)?;
        let survey = self.documents.get(&documents.name)?;
        (documents.is_stated || survey.sound >= survey.others.max(1)).then_some(Located {
            documents,
            path,
            survey,
        })
    }

    pub(super) fn member(
        &self,
        name: &str,
        source: &str,
        declaration: &Declaration,
        located: &Located<'_>,
    ) -> Result<Field> {
        if declaration.encoding == Some(Encoding::Sparse) {
            return Err(Error::schema("it is not stored sparse").remedy("Declare it with tensor(...)"));
        }
        let observed = match located.seen() {
            Some(seen) => seen.observed(located.documents.encoding),
            None if may_be_absent(declaration) => {
                MemberSurvey::default().observed(located.documents.encoding)
            }
            None => return Err(located.unknown()),
        };
        // It has no stored bytes of its own to be left as.
        let resolver = Resolver { decode: true, ..*self };
        let field = resolver.observed_field(name, declaration, (source, FieldPlace::Value), &observed)?;
        let origin = Origin { alternatives: vec![located.alternative(&field)], observed };
        Ok(Field { origin: Some(Arc::new(origin)), ..field })
    }
}
