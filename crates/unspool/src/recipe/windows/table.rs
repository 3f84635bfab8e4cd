//! Records that were read whole, for steps to be picked from.

use std::ops::Range;

use super::projection::StepPosition;
use crate::access::{Lookup, RecordSource};
use crate::buffer::Buffer;
use crate::column::{Column, Data, row_span};
use crate::error::Result;
use crate::scan::SkipLog;

pub(super) struct Table {
    /// Of the good records, ascending.
    positions: Vec<u64>,
    /// One whose steps lie in a record is a list of them.
    pub columns: Vec<Column>,
}

impl Table {
    /// Each record once, however many lookups it has. `has_steps` is for each column.
    pub fn read(
        source: &dyn RecordSource,
        mut lookups: Vec<Lookup<'_>>,
        has_steps: impl Iterator<Item = bool>,
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Self> {
        lookups.sort_unstable_by_key(|it| it.position);
        lookups.dedup_by_key(|it| it.position);
        let found = source.read(&lookups, skip_log, scratch)?;
        let positions = lookups.iter().zip(found.is_good).filter(|it| it.1).map(|it| it.0.position).collect();
        Ok(Self { positions, columns: as_lists(found.batch.columns, has_steps) })
    }

    pub fn row(&self, position: u64) -> Option<usize> {
        self.positions.binary_search(&position).ok()
    }

    /// Appends the values of these records, or says that one is not here.
    pub fn pick_records(&self, column: usize, positions: &[u64], out: &mut Column) -> Option<()> {
        for run in positions.chunk_by(|one, next| one + 1 == *next) {
            let (first, last) = (self.row(run[0])?, self.row(run[run.len() - 1])?);
            (last - first + 1 == run.len()).then(|| out.append(&self.columns[column], first..last + 1))?;
        }
        Some(())
    }

    /// Appends these steps of one episode. They are missing if it has none in this field.
    pub fn pick_steps(
        &self,
        column: usize,
        place: &StepPosition,
        steps: &[u64],
        out: &mut Column,
    ) -> Option<()> {
        let (items, own) = steps_of(&self.columns[column], self.row(place.episode)?);
        for run in steps.chunk_by(|one, next| one + 1 == *next) {
            match own.start + (run[0] - place.steps.start) as usize {
                first if first + run.len() <= own.end => out.append(items, first..first + run.len()),
                _ => run.iter().for_each(|_| out.append(&items.missing_row(), 0..1)),
            }
        }
        Some(())
    }
}

pub(super) fn as_lists(columns: Vec<Column>, has_steps: impl Iterator<Item = bool>) -> Vec<Column> {
    columns
        .into_iter()
        .zip(has_steps)
        .map(|(column, has_steps)| if has_steps { column.into_list() } else { column })
        .collect()
}

/// The items of a list, and those of them that are in one row.
pub(super) fn steps_of(list: &Column, row: usize) -> (&Column, Range<usize>) {
    let Data::List { offsets, items } = &list.data else { unreachable!("steps were made a list") };
    (items, if list.is_missing(row) { 0..0 } else { row_span(offsets, row) })
}
