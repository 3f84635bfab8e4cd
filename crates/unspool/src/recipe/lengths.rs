//! The length of each record, in the same order as the records, without reading them.

use std::ops::Range;
use std::sync::Arc;

use crate::access::{AnySource, BatchReader, Costs, Cutting, Found, LoadedBlock, Lookup, RecordSource, Span};
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::column::{Column, Value};
use crate::error::{Error, Result};
use crate::index::Progress;
use crate::pass_cache::Numbers;
use crate::scan::SkipLog;
use crate::schema::{DType, Field, Schema};

/// A source with the orders of `reader`'s, and one column of float64: the first dimension of a field, or the number
/// that it is. That is 0 for a missing value or a damaged record. It takes one pass, which is kept.
///
/// A record that is longer than `budget` is an error now, and not when an epoch comes to it.
pub(crate) fn lengths_of(
    reader: &BatchReader,
    name: &str,
    budget: f64,
    watch: Progress<'_>,
) -> Result<AnySource> {
    let mut each = |source: &AnySource| lengths_of(&reader.of(source.clone()), name, budget, watch);
    if let Some(drawing) = reader.source.with_sources(&mut each)? {
        return Ok(drawing);
    }
    let (source, field) = (reader.source.clone(), reader.source.field(name)?);
    let is_number = field.shape().is_empty() && (field.dtype.is_integer() || field.dtype.is_float());
    if !is_number && field.shape().first() != Some(&None) {
        let cause = format!("it is {} of shape {}, so it tells no length", field.dtype, field.shape_text());
        let remedy = "Name a field whose first dimension varies, or a number";
        return Err(Error::schema(cause).remedy(remedy).in_field(name));
    }
    let fields = [field.undecoded().filter(|it| it.steps > 0).unwrap_or(field)];
    let kept = reader.cached_pass("lengths", &fields, 2, watch, |writer, selected, watch| {
        let (origins, name) = (source.clone(), name.to_owned());
        let digest = move |positions: &[u64], batch: Batch| {
            let column = &batch.columns[0];
            let length = |(row, &position): (usize, &u64)| {
                let length = match column.value(row) {
                    Value::Array(it) if is_number => {
                        it.dtype().number(it.bytes(), 0).map_or(0.0, |it| it.to_f64())
                    }
                    _ => column.first_dimension(row) as f64,
                };
                let wrong = || Error::schema(format!("{length} is no length")).in_field(&name);
                let is_length = (0.0..f64::INFINITY).contains(&length);
                is_length
                    .then_some((position, packed(length)))
                    .ok_or_else(|| origins.locate(position, wrong()))
            };
            positions.iter().enumerate().map(length).collect()
        };
        let mut longest = (0, 0);
        let is_whole = selected.pass(watch, digest, |(position, length)| {
            if unpacked(length) > unpacked(longest.1) {
                longest = (position, length);
            }
            writer.put(0, position, length)
        })?;
        writer.push(1, longest.0).and_then(|()| writer.push(1, longest.1))?;
        writer.fill_to(0, source.len()).map(|()| is_whole)
    })?;
    let (position, longest) = (kept.columns[1].get(0)?, unpacked(kept.columns[1].get(1)?));
    if longest > budget {
        let error = Error::schema(format!("its length of {longest} is over the budget of {budget}"));
        let error = error.remedy("It is the longest. Raise the budget, or filter such records out");
        return Err(source.locate(position, error.in_field(name)));
    }
    let schema = Arc::new(Schema { fields: vec![Field::plain(name, DType::Float64, &[])] });
    Ok(Arc::new(RecordLengths { source, lengths: kept.columns[0].clone(), schema }))
}

/// Whole numbers stay small, so that their pages are. The sign bit marks the others.
fn packed(length: f64) -> u64 {
    if length == f64::from(length as u32) { length as u64 } else { (-length).to_bits() }
}

fn unpacked(bits: u64) -> f64 {
    u32::try_from(bits).map_or_else(|_| -f64::from_bits(bits), f64::from)
}

struct RecordLengths {
    source: AnySource,
    lengths: Arc<Numbers>,
    schema: Arc<Schema>,
}

impl RecordSource for RecordLengths {
    fn len(&self) -> u64 {
        self.source.len()
    }

    fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    fn fingerprint(&self) -> u64 {
        self.lengths.fingerprint()
    }

    fn version(&self) -> u64 {
        self.fingerprint()
    }

    fn costs(&self) -> Costs {
        self.source.costs()
    }

    fn blocks(&self, cutting: Cutting) -> Result<Vec<Span>> {
        self.source.blocks(cutting)
    }

    fn prefetch(&self, _: Range<u64>) {}

    fn load(&self, _: Range<u64>) -> LoadedBlock {
        Box::new(())
    }

    fn read(&self, lookups: &[Lookup<'_>], _: Option<&SkipLog>, _: &mut Buffer) -> Result<Found> {
        let lengths = lookups.iter().map(|it| self.lengths.get(it.position).map(unpacked));
        let column = Column::scalars(DType::Float64, Buffer::copy_of(&lengths.collect::<Result<Vec<_>>>()?));
        Ok(Found {
            batch: Batch::new(&self.schema, lookups.len(), vec![column]),
            is_good: vec![true; lookups.len()],
        })
    }

    fn select(&self, _: &[Field]) -> Result<AnySource> {
        unreachable!("lengths are only read")
    }
}
