//! The pass over records that are episodes. It counts their steps and, for plain files, notes where each step lies.

use std::sync::Arc;

use super::projection::Projection;
use super::table::{Table, as_lists, steps_of};
use crate::access::{AnySource, BatchReader, Lookup, RecordSource};
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::{Error, Result};
use crate::index::Progress;
use crate::pass_cache::Numbers;
use crate::recipe::cached::{self, Columns, Encoder};
use crate::recipe::staged::absorb;
use crate::scan::SkipLog;

/// The episodes that are looked at before the pass.
const SAMPLE: u64 = 8;
/// Up to this size, the cache may have most of the data.
const SMALL_CACHE: f64 = (64 << 20) as f64;

/// The kept column with the steps of each episode. Those of the cache follow it.
const COUNTS: usize = 0;

fn sample(source: &dyn RecordSource, has_steps: impl Iterator<Item = bool>) -> Option<Table> {
    let lookups = (0..source.len().min(SAMPLE)).map(|position| Lookup::new(position, 0)).collect();
    // The pass will meet any error again.
    Table::read(source, lookups, has_steps, Some(&SkipLog::default()), &mut Buffer::default()).ok()
}

/// For each early field, the cache's rows of one episode.
type Rows = Vec<Vec<Vec<u8>>>;

struct StepCounter {
    source: AnySource,
    has_steps: Vec<bool>,
}

impl StepCounter {
    /// A field with no step at all is absent from the episode.
    fn count(&self, columns: &[Column], row: usize) -> Result<usize> {
        let fields = self.source.schema().fields.iter().zip(columns).zip(&self.has_steps).filter(|it| *it.1);
        let mut counts = fields
            .map(|((field, column), _)| (&field.name, column.first_dimension(row)))
            .filter(|it| it.1 > 0);
        let Some((first, count)) = counts.next() else { return Ok(0) };
        let Some((name, other)) = counts.find(|it| it.1 != count) else { return Ok(count) };
        let error = Error::schema(format!("it has {other} steps where {first:?} has {count}")).in_field(name);
        Err(error.remedy(
            "Declare the shape of one step with steps(...), or give the field None in place of offsets",
        ))
    }

    fn rows(&self, position: u64, columns: &[Column], row: usize, count: usize) -> Result<Rows> {
        let origin = self.source.origin(position, None).filter(|it| it.reader.index(it.file).has_ranges);
        let record = origin.map(|it| it.reader.stored_at(it.file, it.record)).transpose()?;
        let of_field = |(column, has_steps): (&Column, &bool)| {
            let mut encoder = Encoder::new(record.as_ref().map(|(bytes, offset)| (&bytes[..], *offset)));
            if !has_steps {
                return vec![encoder.row(column, row)];
            }
            match steps_of(column, row) {
                (items, own) if own.is_empty() => vec![encoder.row(&items.missing_row(), 0); count],
                (items, own) => own.map(|item| encoder.row(items, item)).collect(),
            }
        };
        Ok(columns.iter().zip(&self.has_steps).map(of_field).collect())
    }

    /// Not if the cache would be a copy of most of a large dataset.
    fn is_worth_a_cache(&self) -> bool {
        let (costs, mut size) = (self.source.costs(), 0);
        let Some(table) =
            (!costs.prefers_blocks).then(|| sample(&*self.source, self.has_steps.iter().copied())).flatten()
        else {
            return false;
        };
        let sampled = self.source.len().min(SAMPLE);
        for (position, row) in (0..sampled).filter_map(|position| Some((position, table.row(position)?))) {
            let rows = self
                .count(&table.columns, row)
                .and_then(|count| self.rows(position, &table.columns, row, count));
            size += rows.iter().flatten().flatten().map(Vec::len).sum::<usize>();
        }
        size as f64 / sampled.max(1) as f64 * self.source.len() as f64
            <= SMALL_CACHE.max(costs.extent as f64 / 2.0)
    }
}

/// The steps of each episode, and the cached columns by their early fields.
pub(super) fn pass(
    reader: &BatchReader,
    projection: &Projection,
    watch: Progress<'_>,
) -> Result<(Arc<Numbers>, Columns)> {
    let (early, has_steps) = (
        projection.staged.early_fields(),
        projection.early_inputs().map(|it| it.has_steps).collect::<Vec<_>>(),
    );
    let (what, columns) = (format!("steps {has_steps:?}"), 1 + early.len() * cached::NUMBERS);
    let kept = reader.cached_pass(&what, &early, columns, watch, |writer, reader, watch| {
        let counter = StepCounter { source: reader.source.clone(), has_steps: has_steps.clone() };
        let caches = counter.is_worth_a_cache();
        let uneven = reader.on_error.skip_log();
        let skip_log = uneven.clone();
        let digest = move |positions: &[u64], batch: Batch| {
            let columns = as_lists(batch.columns, counter.has_steps.iter().copied());
            let episode = |(row, &position): (usize, &u64)| {
                let count = match counter.count(&columns, row) {
                    Ok(count) => count,
                    Err(error) => {
                        return absorb(&*counter.source, position, error, skip_log.as_ref()).map(|()| None);
                    }
                };
                let rows = if caches { counter.rows(position, &columns, row, count)? } else { Vec::new() };
                Ok(Some((position, count as u64, rows)))
            };
            positions.iter().enumerate().map(episode).filter_map(Result::transpose).collect()
        };
        let mut steps = 0;
        let is_whole = reader.pass(watch, digest, |(position, count, rows): (u64, u64, Rows)| {
            for (nth, (rows, &has_steps)) in rows.iter().zip(&has_steps).enumerate() {
                let mut numbered = (if has_steps { steps } else { position }..).zip(rows);
                numbered.try_for_each(|(row, bytes)| {
                    cached::keep(writer, 1 + nth * cached::NUMBERS, row, bytes)
                })?;
            }
            steps += count;
            writer.put(COUNTS, position, count)
        })?;
        let are_even = uneven.as_ref().is_none_or(|it| it.list().is_empty());
        uneven.iter().for_each(|it| drop(it.hand_to(&reader.skipped)));
        writer.fill_to(COUNTS, reader.source.len()).map(|()| is_whole && are_even)
    })?;
    let has_cache = kept.columns[1..].iter().any(|column| column.len() > 0);
    Ok((
        kept.columns[COUNTS].clone(),
        if has_cache { Columns::new(&kept, 1, early) } else { Columns::default() },
    ))
}
