//! Fields that are read in two stages: as stored, and decoded once some of their values have been picked.

use crate::access::{Lookup, RecordSource};
use crate::column::Column;
use crate::decode::LateDecoder;
use crate::error::{Error, Result};
use crate::hash;
use crate::limits::Limits;
use crate::scan::{OnError, SkipLog};
use crate::schema::Field;

pub(super) struct Staged {
    /// What is read first, each with the number of the field that it is for.
    pub early: Vec<(Field, usize)>,
    /// For each field, whether it is decoded late.
    is_late: Vec<bool>,
    late: LateDecoder,
}

impl Staged {
    /// Each field as it is read, and as it is once picked. `None` for that if its values are picked once decoded.
    pub fn new(fields: &[(&Field, Option<Field>)], limits: Limits) -> Result<Self> {
        let (mut early, mut picked) = (Vec::new(), Vec::new());
        for (nth, (field, form)) in fields.iter().enumerate() {
            let form = form.as_ref().filter(|form| LateDecoder::parts(form).is_some());
            let parts = form.and_then(|_| LateDecoder::parts(field));
            picked.push((form.unwrap_or(field).clone(), parts.is_some()));
            early.extend(parts.unwrap_or_else(|| vec![(*field).clone()]).into_iter().map(|part| (part, nth)));
        }
        Ok(Self {
            early,
            is_late: picked.iter().map(|it| it.1).collect(),
            late: LateDecoder::new(&picked, limits)?,
        })
    }

    /// For fields that are picked whole. The images that they follow are added after them, from `source`.
    pub fn of_records(
        fields: &[Field],
        source: &dyn Fn(&str) -> Result<Field>,
        limits: Limits,
    ) -> Result<Self> {
        let mut all = fields.to_vec();
        for nth in 0.. {
            let Some(field) = all.get(nth) else { break };
            for lead in field.follows.clone() {
                if !all.iter().any(|it| it.name == lead.name && !it.is_undecoded) {
                    all.push(source(&lead.name)?);
                }
            }
        }
        Self::new(&all.iter().map(|field| (field, Some(field.clone()))).collect::<Vec<_>>(), limits)
    }

    pub fn early_fields(&self) -> Vec<Field> {
        self.early.iter().map(|it| it.0.clone()).collect()
    }

    /// One that draws a crop or a flip as it is read, which a cache would give again in every epoch.
    pub fn drawn_early(&self) -> Option<&Field> {
        self.early.iter().filter(|it| !self.is_late[it.1]).map(|it| &it.0).find(|field| field.is_random())
    }

    /// A column for each field, from one for each early field. Each row is of a record of `source`, and has a number
    /// that sets its draws apart from others of that. `on_skip` is called for each row that is left out.
    pub fn finish(
        &self,
        columns: Vec<Column>,
        rows: &[(Lookup<'_>, u64)],
        source: &dyn RecordSource,
        skip_log: Option<&SkipLog>,
        mut on_skip: impl FnMut(usize),
    ) -> Result<Vec<Column>> {
        if !self.is_late.contains(&true) {
            return Ok(columns);
        }
        let mut parts = vec![Vec::new(); self.is_late.len()];
        columns.into_iter().zip(&self.early).for_each(|(column, early)| parts[early.1].push(column));
        let seed = |(lookup, number): &(Lookup<'_>, u64)| {
            let place = source
                .origin(lookup.position, None)
                .map(|it| [it.reader.files.first + it.file as u64, it.record]);
            hash::salted(hash::salted(hash::seed(&place.unwrap_or_default()), *number), lookup.salt)
        };
        let seeds: Vec<u64> = rows.iter().map(seed).collect();
        self.late.finish(parts, &seeds, skip_log.is_some(), &mut |row, error| {
            on_skip(row);
            absorb(source, rows[row].0.position, error, skip_log)
        })
    }
}

/// Notes a record's error if the dataset that it is from skips damage, and otherwise fails with it.
pub(super) fn absorb(
    source: &dyn RecordSource,
    position: u64,
    error: Error,
    skip_log: Option<&SkipLog>,
) -> Result<()> {
    let origin = source.origin(position, error.field()).filter(|it| it.on_error == OnError::Skip);
    let error = source.locate(position, error);
    match skip_log.zip(origin) {
        Some((skip_log, origin)) => skip_log.of_source(origin.side).absorb(origin.file, error),
        None => Err(error),
    }
}
