//! Sources that name several fields, such as `jpg;png`, of which a record gives the first that it has.

use std::sync::Arc;

use super::{Resolver, may_be_absent};
use crate::error::{Error, Result};
use crate::schema::{
    Alternative, Declaration, Dim, Encoding, Field, FieldPlace, FieldSurvey, OR, Origin, differing_class,
};

impl Resolver<'_> {
    /// Just `source` if that is stored.
    pub(super) fn alternative_names<'s>(&self, source: &'s str) -> Vec<&'s str> {
        let is_stored = |name: &str| self.locate(name, false).is_some();
        if !source.contains(OR) || is_stored(source) {
            return vec![source];
        }
        let names = source.split(OR).map(|name| if is_stored(name) { name } else { name.trim() });
        names.filter(|name| !name.is_empty()).collect()
    }

    /// Whether inference or metadata knows this one name.
    pub(super) fn is_seen(&self, name: &str) -> bool {
        self.locate(name, false).is_some() || self.locate_member(name).is_some_and(|it| it.seen().is_some())
    }

    pub(super) fn alternatives(&self, name: &str, source: &str, declaration: &Declaration) -> Result<Field> {
        let mut names = self.alternative_names(source);
        let resolve = |it: &&str| self.plain_field(name, &declaration.clone().source(*it));
        let seen = names.iter().filter(|it| self.is_seen(it)).map(resolve).collect::<Result<Vec<_>>>()?;
        let mut observed = FieldSurvey::default();
        seen.iter().filter_map(|it| self.survey.of(it)).for_each(|it| observed.merge(it));
        observed.present = observed.present.min(self.survey.records);
        let field = match &seen[..] {
            [first, later @ ..] => {
                let field = later.iter().try_fold(first.clone(), |all, it| self.widened(all, it))?;
                self.check_alternatives(&field, &seen)?;
                match field.encoding {
                    // As a field that has both JPEGs and PNGs is read.
                    Some(Encoding::Image(_)) if names.iter().all(|it| self.description(it).is_none()) => {
                        let declaration = &declaration.clone().source(source);
                        let all = self.observed_field(name, declaration, (source, field.place), &observed)?;
                        if all.image().is_some() { all } else { field }
                    }
                    _ => field,
                }
            }
            [] if self.survey.records == 0 || (may_be_absent(declaration) && !self.survey.is_opaque()) => {
                // Other records may yet store the whole name.
                names.insert(0, source);
                let place = if declaration.steps > 0 { FieldPlace::Steps } else { FieldPlace::Value };
                self.observed_field(name, declaration, (source, place), &observed)?
            }
            [] => return Err(self.unknown(source)),
        };
        let alternative = |name: &&str| match self.locate_member(name) {
            Some(located) if field.encoding != Some(Encoding::Sparse) => located.alternative(&field),
            _ => {
                let stored = self.locate(name, declaration.steps > 0).map_or(*name, |(stored, _)| stored);
                Alternative { stored: stored.to_owned(), member: None }
            }
        };
        let origin = Origin { alternatives: names.iter().map(alternative).collect(), observed };
        Ok(Field { source: source.to_owned(), origin: Some(Arc::new(origin)), ..field })
    }

    /// What reads the values of both. It keeps the source of the first.
    fn widened(&self, known: Field, other: &Field) -> Result<Field> {
        let stated = |field: &Field| self.survey.of(field)?.stored_field.clone();
        let (known_type, other_type) = (stated(&known), stated(other));
        let is_image = known.image().is_some() && other.image().is_some();
        let dims = match (&known.dims[..], &other.dims[..]) {
            (dims, others) if dims.len() == others.len() => {
                let dim = |(dim, other): (&Dim, &Dim)| match dim.source().or(other.source()) {
                    _ if dim == other => Some(dim.clone()),
                    Some(_) => None,
                    None => Some(Dim::Any),
                };
                dims.iter().zip(others).map(dim).collect()
            }
            // A flat list does not tell a single value from a list of one.
            ([], [_]) | ([_], [])
                if known.encoding.is_none() && known_type.is_none() && other_type.is_none() =>
            {
                Some(vec![Dim::Any])
            }
            _ => None,
        };
        let dtype =
            if is_image { Some(known.dtype.holding(other.dtype)) } else { known.dtype.common(other.dtype) };
        let is_alike = (known.place, known.steps) == (other.place, other.steps)
            && (is_image || (known.encoding, known.stored_dtype) == (other.encoding, other.stored_dtype))
            && (known.dtype == other.dtype
                || !matches!(known.encoding, Some(Encoding::Raw(_) | Encoding::Zlib(_))));
        let refuse = |cause: String| Error::schema(cause).remedy("Read them as separate fields");
        let Some((dtype, dims)) = dtype.zip(dims).filter(|_| is_alike) else {
            let cause = format!("no one field holds both {} and {}", outline(&known), outline(other));
            return Err(refuse(cause));
        };
        if known_type.zip(other_type).is_some_and(|(known, other)| known.conflict(&other).is_some())
            || differing_class(known.class_names.as_deref(), other.class_names.as_deref()).is_some()
        {
            let (known, other) = (&known.source, &other.source);
            return Err(refuse(format!("the numbers of {known:?} and {other:?} stand for different things")));
        }
        let class_names =
            [&known, other].into_iter().filter_map(|it| it.class_names.clone()).max_by_key(Vec::len);
        Ok(Field {
            // A decoder converts only to a dtype that was asked for.
            guessed_dtype: known.guessed_dtype
                && other.guessed_dtype
                && (known.encoding.is_none() || known.dtype == other.dtype),
            guessed_shape: known.guessed_shape && other.guessed_shape,
            dtype,
            dims,
            class_names,
            ..known
        })
    }

    fn check_alternatives(&self, field: &Field, seen: &[Field]) -> Result<()> {
        let is_plain = |it: &&Field| {
            matches!(it.place, FieldPlace::Value | FieldPlace::Steps) && it.row_lengths().next().is_none()
        };
        if let Some(other) = seen.iter().find(|it| !is_plain(it)) {
            let cause =
                format!("{:?} is no single stored field, so it cannot be an alternative", other.source);
            return Err(Error::schema(cause).remedy("Read it as a separate field"));
        }
        // Only a typed file keeps the shape of each value.
        let is_typed = |it: &Field| self.survey.of(it).is_some_and(|it| it.stored_field.is_some());
        if seen.iter().all(is_typed) { Ok(()) } else { field.check() }
    }
}

fn outline(field: &Field) -> String {
    let encoding = field.encoding().map(|it| format!(" as {it}")).unwrap_or_default();
    let steps = if field.steps > 0 { " in steps" } else { "" };
    format!("{:?} ({} {}{steps}{encoding})", field.source, field.dtype, field.shape_text())
}
