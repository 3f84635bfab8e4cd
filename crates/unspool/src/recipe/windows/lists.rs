//! Telling the lists of an episode that have a value for each step from those that belong to all of it.

use std::collections::HashSet;
use std::sync::Arc;

use super::Offsets;
use super::projection::is_geometry;
use crate::access::BatchReader;
use crate::batch::Batch;
use crate::column::Column;
use crate::error::{Error, Result};
use crate::index::Progress;
use crate::recipe::selected::Selected;
use crate::schema::{Dim, Field};

/// The episodes whose lengths decide, for a list that some of them have.
const SAMPLE: u64 = 32;

pub(super) struct Lists {
    reader: BatchReader,
    /// A field that is known to have steps.
    lead: Field,
    /// Of the schema's fields.
    with_steps: HashSet<String>,
}

/// Whether the first dimension of a field that was not declared with steps may be that.
fn may_have_steps(field: &Field) -> bool {
    !field.dims.is_empty() && !field.is_media() && field.derived.is_none()
}

/// Whether only its lengths can tell.
fn is_open(field: &Field) -> bool {
    field.steps == 0
        && may_have_steps(field)
        && (field.guessed_shape || !matches!(field.dims[0], Dim::Fixed(_)))
}

/// The length of a list and the count of steps, for each episode that has both.
struct Lengths(Vec<[u64; 2]>);

impl Lengths {
    /// A majority is enough, so that an episode with too few values is an error and does not change the schema.
    fn agree(&self) -> bool {
        2 * self.0.iter().filter(|[own, steps]| own == steps).count() > self.0.len()
    }

    /// How many of the supposed steps come on each of its values, if that is the same for lengths that vary.
    fn ratio(&self) -> Option<u64> {
        let &[first, steps] = self.0.first()?;
        let ratio = steps / first;
        let is_even = self.0.iter().all(|&[own, steps]| own * ratio == steps);
        (ratio > 1 && is_even && self.0.iter().any(|it| it[0] != first)).then_some(ratio)
    }
}

impl Lists {
    /// Fields have steps if they are declared so, have offsets, or are as long as those.
    pub fn new(reader: &BatchReader, offsets: &[Offsets], watch: Progress<'_>) -> Result<Self> {
        let schema = reader.schema();
        let given = |field: &Field| offsets.iter().find(|it| it.0 == field.name).map(|it| it.1.is_some());
        let fields = || schema.fields.iter().filter(|it| !is_geometry(it));
        let named = || fields().filter(|it| given(it) == Some(true));
        if let Some(field) = named().find(|it| it.steps == 0 && !may_have_steps(it)) {
            let error = Error::schema("it has no steps to take offsets of").in_field(&field.name);
            return Err(error.remedy("Declare it with steps(...), or give by= if each record is one step"));
        }
        let declared = fields().find(|it| it.steps > 0 && given(it) != Some(false));
        let Some(lead) = declared.or(named().next()) else {
            return Err(Error::schema("no field has steps")
                .remedy("Name one with offsets, or give by= if each record is one step"));
        };
        let may_be_flat = lead.steps == 0 && lead.guessed_shape && lead.dims.len() == 1;
        let mut lists = Self {
            reader: reader.clone(),
            lead: lead.undecoded().filter(|it| it.steps > 0).unwrap_or_else(|| lead.clone()),
            with_steps: named().map(|it| it.name.clone()).collect(),
        };
        let open: Vec<Field> = fields()
            .filter(|it| is_open(it) && given(it).is_none() && !schema.is_along(it))
            .cloned()
            .collect();
        for (field, lengths) in open.iter().zip(lists.lengths(&open, watch)?) {
            if let Some(ratio) = lengths.ratio().filter(|_| may_be_flat) {
                let cause =
                    format!("it has {ratio} values for each of {:?}, so they may not be steps", field.name);
                let remedy = format!(
                    "Declare it as steps(tensor(shape=({ratio},))), or give {:?} None in place of offsets",
                    field.name
                );
                return Err(Error::schema(cause).remedy(remedy).in_field(&lead.name));
            }
            lists.with_steps.extend(lengths.agree().then(|| field.name.clone()));
        }
        Ok(lists)
    }

    /// Also for a field that is not in the schema.
    pub fn has_steps(&self, field: &Field) -> Result<bool> {
        if self.reader.schema().field(&field.name).is_some() || !is_open(field) {
            return Ok(self.with_steps.contains(&field.name));
        }
        Ok(self.lengths(std::slice::from_ref(field), &mut |_| true)?[0].agree())
    }

    /// In the first episodes, or in all for a field that those lack.
    fn lengths(&self, fields: &[Field], watch: Progress<'_>) -> Result<Vec<Lengths>> {
        let len = self.reader.source.len();
        let mut found = self.lengths_up_to(len.min(SAMPLE), fields, watch)?;
        let unseen = fields.iter().zip(&found).filter(|it| it.1.0.is_empty() && len > SAMPLE);
        let later = self.lengths_up_to(len, &unseen.map(|it| it.0.clone()).collect::<Vec<_>>(), watch)?;
        found.iter_mut().filter(|it| it.0.is_empty()).zip(later).for_each(|(slot, later)| *slot = later);
        Ok(found)
    }

    fn lengths_up_to(&self, end: u64, fields: &[Field], watch: Progress<'_>) -> Result<Vec<Lengths>> {
        if fields.is_empty() {
            return Ok(Vec::new());
        }
        let reader = self.reader.of(Arc::new(Selected::new(&self.reader.source, 0..end)));
        let asked = [std::slice::from_ref(&self.lead), fields].concat();
        let kept = reader.cached_pass("lists", &asked, fields.len(), watch, |writer, reader, watch| {
            let digest = |_: &[u64], Batch { len, columns, .. }: Batch| {
                let lengths = |(nth, row): (usize, usize)| {
                    (nth - 1, [&columns[nth], &columns[0]].map(|it: &Column| it.first_dimension(row) as u64))
                };
                let all = (1..columns.len()).flat_map(|nth: usize| (0..len).map(move |row| (nth, row)));
                Ok(all.map(lengths).filter(|it| !it.1.contains(&0)).collect())
            };
            reader.pass(watch, digest, |(nth, pair): (usize, [u64; 2])| {
                if writer.len(nth) < 2 * SAMPLE { writer.extend(nth, &pair) } else { Ok(()) }
            })
        })?;
        kept.columns.iter().map(|it| Ok(Lengths(it.all()?.as_chunks().0.to_vec()))).collect()
    }
}
