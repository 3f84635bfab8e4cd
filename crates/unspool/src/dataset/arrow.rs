//! A dataset in Arrow, where a column that no declaration changes has the type that it is stored in.

use std::collections::{HashMap, HashSet};

use super::{ARROW_PIECE_SIZE, Dataset};
use crate::batch::{ArrowBatches, Cut};
use crate::decode::Query;
use crate::error::Result;
use crate::payload::arrow::Fields;
use crate::scan::Pacing;
use crate::schema::arrow_types::ArrowColumn;
use crate::schema::{DType, Declaration, Field, MetadataFields, Resolver};

/// A field to read, and the column that it makes if that is a stored one.
pub(crate) type ForArrow = (Field, Option<ArrowColumn>);

impl Dataset {
    /// Reads Arrow record batches.
    pub fn arrow(&self) -> Result<ArrowBatches> {
        let (fields, kept): (Vec<_>, Vec<_>) = self.all_for_arrow(&|_| false)?.into_iter().unzip();
        if kept.iter().all(Option::is_none) {
            return self.arrow_of_fields();
        }
        self.asking(Query { fields, ..self.plan.query.clone() })?.arrow_batches(&kept)
    }

    /// The same with a column for each field of the schema, whose type shows only its dtype and shape.
    fn arrow_of_fields(&self) -> Result<ArrowBatches> {
        self.arrow_batches(&[])
    }

    /// The same for some fields. The others are not read.
    #[doc(hidden)]
    pub fn arrow_of_some_fields(&self, names: &[String]) -> Result<ArrowBatches> {
        let fields: Vec<_> =
            names.iter().map(|name| self.schema().named(name).cloned()).collect::<Result<_>>()?;
        // Boxes and keypoints follow their images, so those are read together.
        if fields.len() == self.schema().fields.len() || self.plan.has_dependencies() {
            return self.arrow_of_fields();
        }
        self.asking(Query { fields, all: false, ..self.plan.query.clone() })?.arrow_of_fields()
    }

    fn arrow_batches(&self, kept: &[Option<ArrowColumn>]) -> Result<ArrowBatches> {
        let pacing = Pacing { piece_size: ARROW_PIECE_SIZE, ..self.pacing };
        ArrowBatches::new(self.read(self.everything(), pacing, Cut::AsDelivered), &self.plan.empty(), kept)
    }

    /// Whether the user said more of it than its name.
    pub(crate) fn is_declared(&self, field: &Field) -> bool {
        self.options.fields.as_ref().and_then(|it| it.get(&field.name)).is_some_and(|it| !it.is_bare())
    }

    /// For the schema. Without a selection, members make their structs again, and columns have their stored order.
    pub(crate) fn all_for_arrow(&self, is_changed: &dyn Fn(&str) -> bool) -> Result<Vec<ForArrow>> {
        self.for_arrow(&self.schema().fields, self.options.fields.is_none(), is_changed)
    }

    /// `is_changed` tells the fields that a writer changes, by name.
    pub(crate) fn for_arrow(
        &self,
        fields: &[Field],
        is_all: bool,
        is_changed: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<ForArrow>> {
        let Some(schema) = &self.sample.survey.arrow else {
            return Ok(fields.iter().map(|field| (field.clone(), None)).collect());
        };
        let stored = Fields::of(schema)?;
        let resolver = self.options.resolver(&self.files, &self.sample);
        let undecoded = Resolver { described: &MetadataFields::new(), decode: false, ..resolver };
        let is_untouched = |field: &Field| {
            !(self.is_declared(field) || is_changed(&field.name) || self.schema().is_along(field))
                && (field.origin.is_none() && field.derived.is_none() && field.follows.is_empty())
                && !self.files.catalog.fields.described.contains_key(&field.source)
        };
        let untouched: HashSet<&str> = fields.iter().filter(|it| is_untouched(it)).map(Field::name).collect();
        let names: HashSet<&str> = fields.iter().map(Field::name).collect();
        // By the number of their stored column.
        let (mut all, mut is_whole) = (Vec::new(), HashMap::new());
        for field in fields {
            let place = stored.places.get(&field.source).map(|place| place.0);
            let Some(index) = place.filter(|_| untouched.contains(field.name())) else {
                let kept =
                    (field.is_parent() && !is_changed(&field.name)).then(|| stored.part(&field.source));
                all.push((place.unwrap_or(usize::MAX), (field.clone(), kept.flatten())));
                continue;
            };
            let (root, bare) = (&stored.roots[index], Declaration::stored(&field.source));
            let source = root.arrow.name();
            let has_all = || root.fields.iter().all(|it| untouched.contains(it.name.as_str()));
            let is_first = !is_whole.contains_key(&index);
            let takes_whole = match is_all {
                true => *is_whole.entry(index).or_insert_with(|| root.is_nested() && has_all()),
                // A file is named as its struct is, whose path must then not come beside it too.
                false => {
                    root.is_nested()
                        && field.source == *source
                        && !names.contains(&*format!("{}/path", field.name))
                }
            };
            if !takes_whole {
                let categories = self.sample.survey.of(field).and_then(|it| it.categories.as_deref());
                let kept = stored
                    .leaf(&field.source)
                    .map(|it| ArrowColumn { categories: categories.unwrap_or_default().into(), ..it });
                let read = match (field.encoding.is_some() || !resolver.decode) && kept.is_some() {
                    true => undecoded.field(&field.name, &bare)?,
                    false => field.clone(),
                };
                all.push((index, (read, kept)));
            } else if is_first {
                let name = if is_all { source } else { &field.name };
                // As bytes, since nothing needs to check documents that were just made.
                let bytes = Declaration::stored(source).dtype(DType::Bytes);
                all.push((
                    index,
                    (undecoded.parent(name, source, &bytes, source)?, Some(stored.column(index))),
                ));
            }
        }
        if is_all {
            all.sort_by_key(|it| it.0);
        }
        let mut all: Vec<ForArrow> = all.into_iter().map(|it| it.1).collect();
        if is_all && untouched.len() == fields.len() {
            all.iter_mut()
                .filter_map(|it| it.1.as_mut())
                .for_each(|it| it.metadata = Some(schema.metadata().clone()));
        }
        Ok(all)
    }
}
