//! A join whose sides both have images of one view. They are decoded after it, so that they share a crop and flip.

use std::ops::Range;
use std::sync::Arc;

use super::row_size;
use super::staged::Staged;
use crate::access::{
    AnySource, BatchReader, Costs, Cutting, Found, LoadedBlock, Lookup, Origin, RecordSource, Span,
};
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::scan::SkipLog;
use crate::schema::{Field, Schema, follows};

pub(super) struct SharedViews {
    join: AnySource,
    /// The join's fields, of which the right side's follow the left side's.
    all: Arc<Schema>,
    schema: Arc<Schema>,
    staged: Staged,
    early: AnySource,
    limits: Limits,
}

impl SharedViews {
    /// `None` if the first `left` fields and the others have no random view in common.
    pub fn of(join: &BatchReader, left: usize) -> Result<Option<Self>> {
        let mut fields = join.schema().fields.clone();
        let (own, theirs) = fields.split_at_mut(left);
        // All clips of a record share one draw.
        let view = |field: &Field| field.is_random().then(|| field.image().map(|it| it.view));
        let is_shared =
            |field: &&Field| view(field).is_some() && own.iter().any(|it| view(it) == view(field));
        let Some(shared) = theirs.iter().find(is_shared).map(|it| it.name.clone()) else { return Ok(None) };
        if join.operations.has("windows") {
            let error =
                Error::schema("after windows, it cannot share a crop or flip with the other side's images");
            return Err(error.remedy("Join first, or give it another view=").in_field(&shared));
        }
        for field in theirs.iter_mut() {
            if field.is_media() {
                // A record with no partner lacks it.
                field.default.get_or_insert(serde_json::Value::Null);
            }
            let Some(&image) = field.image() else { continue };
            let leads =
                own.iter().filter(|it| it.image().is_some_and(|it| follows(("right", &image), ("left", it))));
            field.follows.splice(..0, leads.cloned().map(Arc::new));
        }
        let images = Schema { fields: theirs.to_vec() };
        for lead in theirs.iter_mut().flat_map(|it| &mut it.follows) {
            *lead = images.field(&lead.name).cloned().map_or_else(|| lead.clone(), Arc::new);
        }
        let all = Arc::new(Schema { fields });
        Self::new(&join.source, &all, &all.fields, join.limits).map(Some)
    }

    fn new(join: &AnySource, all: &Arc<Schema>, fields: &[Field], limits: Limits) -> Result<Self> {
        let staged = Staged::of_records(fields, &|name| all.named(name).cloned(), limits)?;
        let (early, schema) =
            (join.select(&staged.early_fields())?, Arc::new(Schema { fields: fields.to_vec() }));
        Ok(Self { join: join.clone(), all: all.clone(), schema, staged, early, limits })
    }
}

impl RecordSource for SharedViews {
    fn len(&self) -> u64 {
        self.join.len()
    }

    fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    fn fingerprint(&self) -> u64 {
        self.join.fingerprint()
    }

    fn version(&self) -> u64 {
        self.join.version()
    }

    fn costs(&self) -> Costs {
        Costs { row_size: row_size(&self.schema), ..self.join.costs() }
    }

    fn blocks(&self, cutting: Cutting) -> Result<Vec<Span>> {
        self.early.blocks(cutting)
    }

    fn prefetch(&self, positions: Range<u64>) {
        self.early.prefetch(positions);
    }

    fn load(&self, positions: Range<u64>) -> LoadedBlock {
        self.early.load(positions)
    }

    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        let Found { batch, mut is_good } = self.early.read(lookups, skip_log, scratch)?;
        let good: Vec<usize> = (0..lookups.len()).filter(|&nth| is_good[nth]).collect();
        let rows: Vec<_> = good.iter().map(|&nth| (lookups[nth], 0)).collect();
        let mut columns = self
            .staged
            .finish(batch.columns, &rows, &*self.join, skip_log, |row| is_good[good[row]] = false)?;
        columns.truncate(self.schema.fields.len());
        let len = is_good.iter().filter(|it| **it).count();
        Ok(Found { batch: Batch::new(&self.schema, len, columns), is_good })
    }

    fn field(&self, name: &str) -> Result<Field> {
        self.all.field(name).map_or_else(|| self.join.field(name), |field| Ok(field.clone()))
    }

    fn compared(&self, name: &str) -> Result<Field> {
        let own = self.join.compared(name)?;
        if own.is_media() { self.field(name) } else { Ok(own) }
    }

    fn select(&self, fields: &[Field]) -> Result<AnySource> {
        Ok(Arc::new(Self::new(&self.join, &self.all, fields, self.limits)?))
    }

    fn origin(&self, position: u64, field: Option<&str>) -> Option<Origin<'_>> {
        self.join.origin(position, field)
    }

    fn is_after_gap(&self, position: u64) -> bool {
        self.join.is_after_gap(position)
    }
}
