//! Fields of another dataset, by key. A pass finds each record's partner; the left side keeps its order and blocks.

use std::ops::Range;
use std::sync::Arc;

use super::cached::{self, Cached, Columns, Encoder};
use super::keys::keys;
use super::selected::Selected;
use super::shared_views::SharedViews;
use super::staged::Staged;
use super::{Recipe, row_size, schema_of};
use crate::access::{
    AnySource, BatchReader, Costs, Cutting, Flags, Found, LoadedBlock, Lookup, Origin, RecordSource, Span,
};
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::column::{Column, OnMissing};
use crate::display::preview;
use crate::error::{Error, Result};
use crate::hash;
use crate::index::Progress;
use crate::limits::Limits;
use crate::pass_cache::Numbers;
use crate::scan::SkipLog;
use crate::schema::{Field, Schema};

// The kept columns: 1 more than each partner's position, or 0; and the flags of the records that stay.
const PARTNERS: usize = 0;
const FLAGS: usize = 1;

impl Recipe {
    /// `on` pairs a field of each side. With `keeps_all`, a record that has no partner stays, and lacks those fields.
    #[doc(hidden)]
    pub fn join_watching(
        &self,
        right: &Self,
        on: &[(String, String)],
        keeps_all: bool,
        watch: Progress<'_>,
    ) -> Result<Self> {
        self.check_not_drawn("join").and_then(|()| right.check_not_drawn("join"))?;
        let (own, theirs): (Vec<String>, Vec<String>) = on.iter().cloned().unzip();
        let (own, theirs) = (self.key_fields(&own)?, right.key_fields(&theirs)?);
        if let Some((own, theirs)) =
            own.iter().zip(&theirs).find(|it| it.0.dtype.is_string() != it.1.dtype.is_string())
        {
            let cause = format!(
                "it is {}, so it never equals {:?}, which is {}",
                own.dtype, theirs.name, theirs.dtype
            );
            return Err(Error::schema(cause).remedy("Join on keys of one kind").in_field(&own.name));
        }
        let is_shared =
            |name: &String| on.contains(&(name.clone(), name.clone())) && self.schema().field(name).is_some();
        let added: Vec<Field> =
            right.schema().fields.iter().filter(|it| !is_shared(&it.name)).cloned().collect();
        let remedy = "Open one side with that field under another name, or without it";
        let schema = schema_of([&self.schema().fields[..], &added].concat(), remedy)?;

        let what = format!("join {keeps_all} {:x} {theirs:?}", right.source().version());
        let kept = self.reader.cached_pass(&what, &own, FLAGS + 1, watch, |writer, reader, watch| {
            let (partners, is_whole) = sorted_keys(&right.reader.of(right.source().select(&theirs)?), watch)?;
            let digest = move |positions: &[u64], batch: Batch| {
                let find = |key: u128| partners.binary_search_by_key(&halves(key), |it| it.0).ok();
                let partner = keys(&batch).map(|key| find(key.hash).map_or(0, |at| partners[at].1 + 1));
                Ok(positions.iter().copied().zip(partner).filter(|it| keeps_all || it.1 > 0).collect())
            };
            let mut words = Flags::clear(self.len());
            let is_also_whole = reader.pass(watch, digest, |(position, partner)| {
                Flags::set(&mut words, position);
                writer.push(PARTNERS, partner)
            })?;
            writer.extend(FLAGS, &words).map(|()| is_whole && is_also_whole)
        })?;
        let left = Arc::new(Selected::new(self.source(), Flags::new(kept.columns[FLAGS].all()?)));
        let (partners, right_side) = (kept.columns[PARTNERS].clone(), Right::new(right, &added, watch)?);
        let sides = (0..schema.fields.len()).map(|nth| nth >= self.schema().fields.len()).collect();
        let names: Vec<_> = on.iter().map(|(own, theirs)| format!("{own}={theirs}")).collect();
        let arguments = format!("{}, {}", names.join(", "), if keeps_all { "left" } else { "inner" });
        let (fingerprint, added) = (partners.fingerprint(), Arc::new(Schema { fields: added }));
        let join = Join { left, right: right_side, added, partners, fingerprint, schema, sides };
        let joined = Self::of(&[self, right], "join", arguments, join);
        Ok(match SharedViews::of(&joined.reader, self.schema().fields.len())? {
            Some(shared) => Self { reader: joined.reader.of(Arc::new(shared)), ..joined },
            None => joined,
        })
    }
}

/// A key's hash. Beside a position, it takes a quarter less memory than a `u128`, whose alignment is 16.
type Halves = [u64; 2];

fn halves(key: u128) -> Halves {
    [(key >> 64) as u64, key as u64]
}

/// Each key with its position, and whether all records were good. A key with a missing value matches nothing.
fn sorted_keys(reader: &BatchReader, watch: Progress<'_>) -> Result<(Vec<(Halves, u64)>, bool)> {
    let digest = |positions: &[u64], batch: Batch| {
        let whole = keys(&batch).zip(positions).filter(|it| it.0.is_whole);
        Ok(whole.map(|(key, &position)| (halves(key.hash), position)).collect())
    };
    let mut all = Vec::with_capacity(reader.source.len() as usize);
    let is_whole = reader.pass(watch, digest, |key| {
        all.push(key);
        Ok(())
    })?;
    all.sort_unstable();
    let repeats = all.windows(2).filter(|pair| pair[0].0 == pair[1].0);
    let Some((later, first)) = repeats.map(|pair| (pair[1].1, pair[0].1)).min() else {
        return Ok((all, is_whole));
    };
    let batch = reader.source.read(&[Lookup::new(later, 0)], None, &mut Buffer::default())?.batch;
    let key: Vec<String> = batch.columns.iter().map(|column| preview(column.value(0), 60)).collect();
    let error = Error::schema(format!(
        "the right side of the join has the key {} twice, at positions {first} and {later}",
        key.join(", ")
    ));
    Err(reader.source.locate(later, error.remedy("Filter it to one record for each key, or swap the sides")))
}

/// The fields that the right side adds.
#[derive(Clone)]
struct Right {
    /// With all its fields, and with those that are read.
    all: AnySource,
    source: AnySource,
    /// Used if a record is slow to read alone.
    cached: Columns,
    /// If the cache has the fields that are read: how they are staged, their columns there, and a batch of no rows.
    staged: Option<Arc<(Staged, Vec<Cached>, Batch)>>,
    limits: Limits,
}

impl Right {
    fn new(recipe: &Recipe, fields: &[Field], watch: Progress<'_>) -> Result<Self> {
        let (all, limits) = (recipe.source().clone(), recipe.reader.limits);
        let (staged, mut cached) =
            (Staged::of_records(fields, &|name| all.field(name), limits)?, Columns::default());
        let can_be_kept = !staged.early.is_empty()
            && staged.drawn_early().is_none()
            && !recipe.reader.operations.has("windows");
        if all.costs().prefers_blocks && can_be_kept {
            let early = staged.early_fields();
            let kept = recipe.reader.cached_pass(
                "columns",
                &early,
                early.len() * cached::NUMBERS,
                watch,
                |writer, reader, watch| {
                    let digest = |positions: &[u64], batch: Batch| {
                        let row = |row| {
                            batch.columns.iter().map(|it| Encoder::new(None).row(it, row)).collect::<Vec<_>>()
                        };
                        Ok(positions.iter().copied().zip((0..).map(row)).collect())
                    };
                    reader.pass(watch, digest, |(position, values): (u64, Vec<Vec<u8>>)| {
                        let keep = |(nth, bytes): (usize, &Vec<u8>)| {
                            cached::keep(writer, nth * cached::NUMBERS, position, bytes)
                        };
                        values.iter().enumerate().try_for_each(keep)
                    })
                },
            )?;
            cached = Columns::new(&kept, 0, early);
        }
        Self { source: all.clone(), all, cached, staged: None, limits }.select(fields)
    }

    fn select(&self, fields: &[Field]) -> Result<Self> {
        let staged = Staged::of_records(fields, &|name| self.all.field(name), self.limits)?;
        let cached = self.cached.find(&staged);
        let with_layout = |cached| {
            let empty =
                self.all.select(&staged.early_fields())?.read(&[], None, &mut Buffer::default())?.batch;
            Ok::<_, Error>(Arc::new((staged, cached, empty)))
        };
        Ok(Self {
            source: self.all.select(fields)?,
            staged: cached.map(with_layout).transpose()?,
            ..self.clone()
        })
    }

    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        let schema = self.source.schema();
        if schema.fields.is_empty() {
            return Ok(Found {
                batch: Batch::new(schema, lookups.len(), Vec::new()),
                is_good: vec![true; lookups.len()],
            });
        }
        let Some((staged, cached, empty)) = self.staged.as_deref() else {
            return self.source.read(lookups, skip_log, scratch);
        };
        // The pass that filled the cache has reported what it lacks.
        let mut is_good = lookups.iter().map(|it| cached[0].has(it.position)).collect::<Result<Vec<_>>>()?;
        let good: Vec<usize> = (0..lookups.len()).filter(|&nth| is_good[nth]).collect();
        let (positions, rows): (Vec<u64>, Vec<_>) =
            good.iter().map(|&nth| (lookups[nth].position, (lookups[nth], 0))).unzip();
        let mut columns = empty.columns.clone();
        cached
            .iter()
            .zip(&mut columns)
            .try_for_each(|(cached, column)| cached.read(&positions, None, column))?;
        let mut columns =
            staged.finish(columns, &rows, &*self.all, skip_log, |row| is_good[good[row]] = false)?;
        columns.truncate(schema.fields.len());
        Ok(Found { batch: Batch::new(schema, columns[0].len(), columns), is_good })
    }
}

#[derive(Clone)]
struct Join {
    /// Only the records that stay.
    left: AnySource,
    right: Right,
    /// All that the right side can add.
    added: Arc<Schema>,
    partners: Arc<Numbers>,
    /// Of the partners.
    fingerprint: u64,
    schema: Arc<Schema>,
    /// For each field, whether it is the right side's.
    sides: Vec<bool>,
}

impl RecordSource for Join {
    fn len(&self) -> u64 {
        self.left.len()
    }

    fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    fn fingerprint(&self) -> u64 {
        hash::seed(&[self.left.fingerprint(), self.right.all.fingerprint(), self.fingerprint])
    }

    fn version(&self) -> u64 {
        // Both sides may store a field of one name, which then looks the same whichever gives it.
        let added: Vec<&str> = self.added.fields.iter().map(Field::name).collect();
        let added = hash::text(&format!("{added:?}"));
        hash::seed(&[self.left.version(), self.right.all.version(), self.fingerprint, added])
    }

    fn costs(&self) -> Costs {
        let (left, right) = (self.left.costs(), self.right.source.costs());
        let (mean_size, growth) = (left.mean_size + right.mean_size, left.growth.max(right.growth));
        Costs { mean_size, growth, row_size: row_size(&self.schema), ..left }
    }

    fn blocks(&self, cutting: Cutting) -> Result<Vec<Span>> {
        self.left.blocks(cutting)
    }

    fn prefetch(&self, positions: Range<u64>) {
        self.left.prefetch(positions);
    }

    fn load(&self, positions: Range<u64>) -> LoadedBlock {
        self.left.load(positions)
    }

    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        // Not 0, which would give the right sides of a chain of joins one number.
        let left_skip_log = skip_log.map(|it| it.of_source(2));
        let Found { batch: left, mut is_good } = self.left.read(lookups, left_skip_log.as_ref(), scratch)?;
        let mut partners = Vec::with_capacity(left.len);
        for (lookup, _) in lookups.iter().zip(&is_good).filter(|it| *it.1) {
            // Records that share a partner have their own draws of it.
            let salt = hash::seed(&[lookup.salt, lookup.position]);
            partners.push(self.partners.get(lookup.position)?.checked_sub(1).map(|it| Lookup::new(it, salt)));
        }
        let wanted: Vec<_> = partners.iter().flatten().copied().collect();
        let right = self.right.read(&wanted, skip_log.map(|it| it.of_source(1)).as_ref(), scratch)?;

        // The rows of both sides for each record that is good.
        let (mut rows, mut is_found, mut next) = (Vec::new(), right.is_good.iter(), 0..);
        for (row, (is_good, partner)) in is_good.iter_mut().filter(|it| **it).zip(&partners).enumerate() {
            *is_good = partner.is_none() || is_found.next() == Some(&true);
            rows.extend(is_good.then(|| (row, partner.and_then(|_| next.next()))));
        }
        let left = match rows.len() == left.len {
            true => left,
            false => left.joined(&rows.iter().map(|&(row, _)| (&left, row..row + 1)).collect::<Vec<_>>()),
        };
        let spread = |(column, field): (Column, &Field)| {
            if rows.iter().all(|it| it.1.is_some()) {
                return Ok(column);
            }
            let missing = column.missing_row();
            let all = column
                .joined(rows.iter().map(|it| it.1.map_or((&missing, 0..1), |row| (&column, row..row + 1))));
            match field.default.as_ref().filter(|_| field.steps == 0) {
                Some(default) => {
                    OnMissing::new(Some(default), field.dtype, &field.dims)?.apply(all).into_result()
                }
                None => Ok(all),
            }
        };
        let right = right.batch.columns.into_iter().zip(&right.batch.schema.fields).map(spread);
        let mut sides = [left.columns.into_iter(), right.collect::<Result<Vec<_>>>()?.into_iter()];
        let columns = self.sides.iter().filter_map(|&side| sides[usize::from(side)].next()).collect();
        Ok(Found { batch: Batch::new(&self.schema, rows.len(), columns), is_good })
    }

    fn field(&self, name: &str) -> Result<Field> {
        self.added.field(name).map_or_else(|| self.left.field(name), |field| Ok(field.clone()))
    }

    fn compared(&self, name: &str) -> Result<Field> {
        self.added.field(name).map_or_else(|| self.left.compared(name), |field| Ok(field.clone()))
    }

    fn select(&self, fields: &[Field]) -> Result<AnySource> {
        let is_right = |field: &Field| self.added.field(&field.name).is_some();
        let (right, left): (Vec<Field>, Vec<Field>) = fields.iter().cloned().partition(is_right);
        let (left, right) = (self.left.select(&left)?, self.right.select(&right)?);
        let sides: Vec<bool> = fields.iter().map(is_right).collect();
        let mut found = [left.schema(), right.source.schema()].map(|schema| schema.fields.iter());
        let fields = sides.iter().filter_map(|&side| found[usize::from(side)].next().cloned()).collect();
        Ok(Arc::new(Self { schema: Arc::new(Schema { fields }), left, right, sides, ..self.clone() }))
    }

    fn origin(&self, position: u64, field: Option<&str>) -> Option<Origin<'_>> {
        if field.and_then(|name| self.added.field(name)).is_none() {
            return self.left.origin(position, field).map(|it| Origin { side: 2 * it.side, ..it });
        }
        let partner = self.partners.get(position).ok()?.checked_sub(1)?;
        self.right.all.origin(partner, field).map(|it| Origin { side: 2 * it.side + 1, ..it })
    }

    fn is_after_gap(&self, position: u64) -> bool {
        self.left.is_after_gap(position)
    }

    fn episode(&self, position: u64) -> Result<Option<u64>> {
        self.left.episode(position)
    }
}
