//! Reading windows: from the cache of plain episodes, from a loaded block, or else from whole records.

use std::ops::Range;
use std::sync::Arc;

use super::projection::{Pick, Projection, StepPosition};
use super::table::{Table, as_lists, steps_of};
use super::{Episodes, Kind, Picking};
use crate::access::{AnySource, Costs, Cutting, Found, LoadedBlock, Lookup, Origin, RecordSource, Span};
use crate::allowance;
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::Result;
use crate::hash;
use crate::recipe::cached::Cached;
use crate::recipe::row_size;
use crate::recipe::staged::absorb;
use crate::scan::SkipLog;
use crate::schema::{Field, Schema};

/// The fewest steps in a block for each that the next block reads too.
const STEPS_PER_OVERLAP: u64 = 6;

pub(super) struct Windows {
    pub episodes: Arc<Episodes>,
    projection: Projection,
    /// With the early fields.
    early: AnySource,
    /// For each early field: no values of a step, and the cache if that has all of these.
    layouts: Vec<Column>,
    cached: Option<Vec<Cached>>,
}

impl Windows {
    pub fn new(episodes: Arc<Episodes>, projection: Projection) -> Result<Self> {
        let early = episodes.picking.source.select(&projection.staged.early_fields())?;
        let empty = early.read(&[], None, &mut Buffer::default())?.batch.columns;
        let lists = as_lists(empty, projection.early_inputs().map(|it| it.has_steps));
        let layout = |(column, has_steps): (Column, bool)| {
            if has_steps { steps_of(&column.missing_row(), 0).0.clone() } else { column }
        };
        let layouts =
            lists.into_iter().zip(projection.early_inputs().map(|it| it.has_steps)).map(layout).collect();
        Ok(Self { cached: episodes.cached.find(&projection.staged), episodes, projection, early, layouts })
    }

    fn kind(&self) -> Kind {
        self.episodes.picking.kind
    }

    fn place(&self, position: u64) -> Result<StepPosition> {
        let counts = &self.episodes.counts;
        if self.kind() == Kind::EpisodesOfRuns {
            return counts.bounds(position).map(|steps| StepPosition {
                episode: position,
                step: steps.start,
                steps,
            });
        }
        counts.find(position).map(|(episode, steps)| StepPosition { episode, steps, step: position })
    }

    /// The source's position of its record.
    fn record(&self, place: &StepPosition) -> u64 {
        if self.kind() == Kind::WindowsOfEpisodes { place.episode } else { place.step }
    }

    /// The source's records that these need.
    fn covered(&self, positions: Range<u64>) -> Result<Range<u64>> {
        let (first, last) = (self.place(positions.start)?, self.place(positions.end - 1)?);
        if self.kind() == Kind::WindowsOfEpisodes {
            return Ok(first.episode..last.episode + 1);
        }
        let (back, ahead) = self.reach();
        Ok(first.step.saturating_sub(back).max(first.steps.start)
            ..last.step.saturating_add(ahead).min(last.steps.end - 1) + 1)
    }

    /// How many steps a record takes before its own, and after it.
    fn reach(&self) -> (u64, u64) {
        let own = |pick: &Pick| match pick {
            Pick::Offsets(offsets) => offsets.iter().fold((0, 0), |(back, ahead), &offset| {
                (offset.min(0).unsigned_abs().max(back), offset.max(0).unsigned_abs().max(ahead))
            }),
            Pick::All => (u64::MAX, u64::MAX),
            Pick::Own | Pick::Episode => (0, 0),
        };
        self.projection
            .inputs
            .iter()
            .map(|it| own(&it.pick))
            .fold((0, 0), |all, own| (all.0.max(own.0), all.1.max(own.1)))
    }

    /// Where a block from `start` ends, near the `edge` of a stored one. `None` if it is too short to end there.
    fn end_among_steps(&self, start: u64, edge: u64, (back, ahead): (u64, u64)) -> Result<Option<u64>> {
        if edge <= start {
            return Ok(Some(start));
        }
        // The next one's first window then reaches back just to the edge, where inflating can begin.
        let steps = self.place(edge - 1)?.steps;
        let end = edge.saturating_add(back).min(steps.end);
        let read_twice = if end < steps.end { back + ahead.min(steps.end - end) } else { 0 };
        Ok((end - start >= STEPS_PER_OVERLAP * read_twice).then_some(end))
    }

    fn table(
        &self,
        lookups: Vec<Lookup<'_>>,
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Table> {
        Table::read(
            &*self.early,
            lookups,
            self.projection.early_inputs().map(|it| it.has_steps),
            skip_log,
            scratch,
        )
    }

    /// The loaded episodes of a lookup, if its own is among them.
    fn loaded<'a>(lookup: &Lookup<'a>, place: &StepPosition) -> Option<&'a Table> {
        lookup.block?.downcast_ref::<Table>().filter(|table| table.row(place.episode).is_some())
    }

    /// The records that neither the cache nor a loaded table has.
    fn unread<'a>(&self, lookups: &[Lookup<'a>], places: &[StepPosition]) -> Vec<Lookup<'a>> {
        let (mut unread, mut rows) = (Vec::new(), Vec::new());
        for (lookup, place) in lookups.iter().zip(places).filter(|_| self.cached.is_none()) {
            if self.kind() == Kind::WindowsOfEpisodes {
                unread.extend(Self::loaded(lookup, place).is_none().then(|| Lookup::new(place.episode, 0)));
                continue;
            }
            let block = lookup.block.and_then(|it| it.downcast_ref::<Option<LoadedBlock>>()?.as_ref());
            for input in self.projection.early_inputs() {
                input.pick.rows(place, &mut rows);
                unread.extend(rows.iter().map(|&position| Lookup { position, block, salt: 0 }));
            }
        }
        unread
    }

    /// Appends a record's values to a column for each early field. False if one of them is damaged.
    fn pick(
        &self,
        place: &StepPosition,
        table: &Table,
        skip_log: Option<&SkipLog>,
        out: &mut [Column],
    ) -> Result<bool> {
        let mut rows = Vec::new();
        let origin = self.cached.as_ref().and_then(|_| self.early.origin(place.episode, None));
        for (nth, (input, out)) in self.projection.early_inputs().zip(out).enumerate() {
            input.pick.rows(place, &mut rows);
            let picked = match &self.cached {
                Some(cached) => match cached[nth].read(&rows, origin, out) {
                    Ok(()) => Some(()),
                    Err(error) => {
                        absorb(&*self.early, place.episode, error.in_field(&input.field.name), skip_log)
                            .map(|()| None)?
                    }
                },
                None if input.has_steps => table.pick_steps(nth, place, &rows, out),
                None => table.pick_records(nth, &rows, out),
            };
            if picked.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl RecordSource for Windows {
    fn len(&self) -> u64 {
        let counts = &self.episodes.counts;
        if self.kind() == Kind::EpisodesOfRuns { counts.len() } else { counts.total() }
    }

    fn schema(&self) -> &Arc<Schema> {
        &self.projection.schema
    }

    fn fingerprint(&self) -> u64 {
        hash::seed(&[self.early.fingerprint(), self.episodes.fingerprint])
    }

    fn version(&self) -> u64 {
        let named = hash::text(&format!("{:?}", self.episodes.picking.named));
        hash::seed(&[self.early.version(), self.episodes.fingerprint, named])
    }

    fn costs(&self) -> Costs {
        let costs = self.early.costs();
        let mean_size =
            u128::from(costs.mean_size) * u128::from(self.early.len()) / u128::from(self.len().max(1));
        let decodes = self.projection.inputs.iter().any(|it| it.field.encoding.is_some());
        Costs {
            mean_size: mean_size as u64 + 1,
            row_size: row_size(&self.projection.schema),
            growth: if decodes { costs.growth.max(64.0) } else { costs.growth },
            prefers_blocks: costs.prefers_blocks
                || (self.kind() == Kind::WindowsOfEpisodes && self.cached.is_none()),
            ..costs
        }
    }

    fn blocks(&self, cutting: Cutting) -> Result<Vec<Span>> {
        let (counts, mut spans, mut start) = (&self.episodes.counts, Vec::<Span>::new(), 0);
        let (reach, mut size_so_far) = (self.reach(), 0);
        // The same with a cache, so that a state gives the same order wherever the files lie.
        for block in self.early.blocks(cutting)? {
            size_so_far += block.size;
            let end = match self.kind() {
                Kind::WindowsOfEpisodes => Some(counts.sum_before(block.positions.end)?),
                Kind::WindowsOfRuns => self.end_among_steps(start, block.positions.end, reach)?,
                Kind::EpisodesOfRuns => Some(counts.count_before(block.positions.end)?),
            };
            let Some(end) = end else { continue };
            let size = std::mem::take(&mut size_so_far);
            let splits = block.splits && self.kind() != Kind::WindowsOfEpisodes;
            match spans.last_mut() {
                _ if start < end => spans.push(Span { positions: start..end, size, splits }),
                Some(last) => last.size += size,
                None => {}
            }
            start = end;
        }
        Ok(spans)
    }

    fn prefetch(&self, positions: Range<u64>) {
        let records = self.covered(positions).ok().filter(|_| self.cached.is_none());
        records.into_iter().for_each(|records| self.early.prefetch(records));
    }

    /// Episodes are parsed once. What fails here is read again when it is asked for, and reported then.
    fn load(&self, positions: Range<u64>) -> LoadedBlock {
        let records = match self.covered(positions) {
            Ok(records) if self.cached.is_none() => records,
            _ => return Box::new(()),
        };
        let block = self.early.load(records.clone());
        if self.kind() != Kind::WindowsOfEpisodes {
            return Box::new(Some(block));
        }
        let lookups = records.map(|position| Lookup { position, block: Some(&block), salt: 0 }).collect();
        match allowance::unaccounted(|| {
            self.table(lookups, Some(&SkipLog::default()), &mut Buffer::default())
        }) {
            Ok(table) => Box::new(table),
            Err(_) => Box::new(()),
        }
    }

    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        let places = lookups.iter().map(|it| self.place(it.position)).collect::<Result<Vec<_>>>()?;
        let table = self.table(self.unread(lookups, &places), skip_log, scratch)?;
        let (mut columns, mut is_good, mut good) =
            (self.layouts.clone(), vec![false; lookups.len()], Vec::new());
        for (nth, (lookup, place)) in lookups.iter().zip(&places).enumerate() {
            let before: Vec<usize> = columns.iter().map(Column::len).collect();
            is_good[nth] =
                self.pick(place, Self::loaded(lookup, place).unwrap_or(&table), skip_log, &mut columns)?;
            match is_good[nth] {
                true => good.push(nth),
                false => columns.iter_mut().zip(before).for_each(|(column, len)| column.truncate(len)),
            }
        }
        let of_good = |is_good: &[bool]| {
            places.iter().zip(is_good).filter(|it| *it.1).map(|it| it.0.clone()).collect::<Vec<_>>()
        };
        let columns = self.projection.grouped(columns, &of_good(&is_good));
        let row = |&nth: &usize| {
            (lookups[nth].at(self.record(&places[nth])), places[nth].step - places[nth].steps.start)
        };
        let rows: Vec<_> = good.iter().map(row).collect();
        let columns = self
            .projection
            .staged
            .finish(columns, &rows, &*self.early, skip_log, |row| is_good[good[row]] = false)?;
        let places = of_good(&is_good);
        Ok(Found {
            batch: Batch::new(
                &self.projection.schema,
                places.len(),
                self.projection.columns(columns, &places)?,
            ),
            is_good,
        })
    }

    fn field(&self, name: &str) -> Result<Field> {
        let picking = &self.episodes.picking;
        let stored = || Ok(picking.input(picking.source.field(name)?)?.output());
        self.projection.schema.field(name).map_or_else(stored, |field| Ok(field.clone()))
    }

    fn compared(&self, name: &str) -> Result<Field> {
        let Picking { source, by, .. } = &self.episodes.picking;
        let is_key = self.kind() == Kind::EpisodesOfRuns && by.iter().any(|it| it == name);
        if is_key { source.compared(name) } else { self.field(name) }
    }

    fn select(&self, fields: &[Field]) -> Result<AnySource> {
        Ok(Arc::new(Self::new(self.episodes.clone(), self.episodes.picking.projection(fields)?)?))
    }

    fn origin(&self, position: u64, field: Option<&str>) -> Option<Origin<'_>> {
        self.early.origin(self.record(&self.place(position).ok()?), field)
    }

    /// Asked only of episodes, and once they have been read, so their places are known.
    fn is_after_gap(&self, position: u64) -> bool {
        self.place(position).is_ok_and(|place| self.early.is_after_gap(place.step))
    }

    fn episode(&self, position: u64) -> Result<Option<u64>> {
        (self.kind() != Kind::EpisodesOfRuns).then(|| Ok(self.place(position)?.episode)).transpose()
    }
}
