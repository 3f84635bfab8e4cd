//! Rows of one length from documents of any. One pass finds the lengths, and all else is computed from those.

mod cut;
mod packing;
mod rows;
mod stream;
mod whole;

use std::sync::Arc;

pub use packing::Packing;
use rows::{Packed, Packer};
use serde_json::Value as Json;

use super::{Recipe, row_size, schema_of};
use crate::access::{AnySource, Costs};
use crate::batch::Batch;
use crate::column::{Data, row_span, scalar_of_json};
use crate::error::{Error, Result};
use crate::hash;
use crate::index::{Progress, report};
use crate::pass_cache::Numbers;
use crate::schema::{DType, Dim, Encoding, Field};

/// Documents whose lengths are asked of the indexes at a time.
const LISTED_TOGETHER: u64 = 64 << 10;

/// What both kinds of packing have.
#[derive(Clone)]
struct Documents {
    /// With only the packed fields.
    source: AnySource,
    /// With their separators. A missing or damaged one has 0.
    lengths: Arc<Numbers>,
    packer: Arc<Packer>,
    /// Of the arguments and the lengths.
    fingerprint: u64,
}

impl Documents {
    fn costs(&self, rows: u64) -> Costs {
        let costs = self.source.costs();
        let mean_size = u128::from(costs.mean_size) * u128::from(self.source.len()) / u128::from(rows.max(1));
        Costs { mean_size: mean_size as u64 + 1, row_size: row_size(&self.packer.schema), ..costs }
    }
}

impl Recipe {
    /// Other fields are left out.
    #[doc(hidden)]
    pub fn pack_sequences_watching(&self, packing: &Packing, watch: Progress<'_>) -> Result<Self> {
        self.check_not_drawn("pack_sequences")?;
        let &Packing { length, cut, truncate, .. } = packing;
        if packing.fields.is_empty() || !(1..1 << 31).contains(&length) {
            return Err(Error::argument("packing takes at least one field, and a length from 1 to 2^31 - 1"));
        }
        if cut && truncate {
            return Err(Error::argument("truncate is for cut=False, since cut=True loses no token"));
        }
        if packing.separator.iter().chain([&packing.pad]).any(|it| it.len() != packing.fields.len()) {
            return Err(Error::argument("separators and pads have one value for each packed field"));
        }
        let fields = self.fields(&packing.fields)?;
        let packer = packer(&fields, packing)?;
        self.reader.limits.check_value(row_size(&packer.schema) as u64)?;
        let stored = self.in_stored_order();
        let lengths = stored.lengths(&fields, packing.separator.is_some(), watch)?;
        let separator = packing
            .separator
            .as_ref()
            .map_or(String::new(), |it| format!(", separator={}", Json::from(it.clone())));
        let arguments = format!("{length}, cut={}{separator}", if cut { "True" } else { "False" });
        let fingerprint = hash::seed(&[lengths.fingerprint(), hash::text(&arguments)]);
        let documents = Documents {
            source: stored.source().select(&fields)?,
            lengths,
            packer: Arc::new(packer),
            fingerprint,
        };
        Ok(match cut {
            true => self.then("pack_sequences", arguments, self.cut(documents, &fields, watch)?),
            false => self.then(
                "pack_sequences",
                arguments,
                whole::WholePacking::new(documents, truncate, &stored.reader, watch)?,
            ),
        })
    }

    /// Without a shuffle, documents are joined in the order that they were taken in.
    fn cut(&self, stored: Documents, fields: &[Field], watch: Progress<'_>) -> Result<cut::CutPacking> {
        let Some(ranks) = self.ranks() else { return Ok(cut::CutPacking::new(stored.clone(), stored)) };
        let what = format!("reordered documents {:x}", stored.fingerprint);
        let kept = self.reader.cached_pass(&what, fields, 1, watch, |writer, _, _| {
            let lengths = stored.lengths.all()?;
            ranks.iter().try_for_each(|&rank| writer.push(0, lengths[rank as usize])).map(|()| true)
        })?;
        let (source, lengths) = (self.source().select(fields)?, kept.columns[0].clone());
        Ok(cut::CutPacking::new(Documents { source, lengths, ..stored.clone() }, stored))
    }

    fn lengths(&self, fields: &[Field], separates: bool, watch: Progress<'_>) -> Result<Arc<Numbers>> {
        let kept = self.reader.cached_pass(
            &format!("documents {separates}"),
            fields,
            1,
            watch,
            |writer, reader, watch| {
                let source = reader.source.clone();
                let mut start = 0;
                while let ([field], true) = (fields, start < source.len()) {
                    let positions: Vec<u64> = (start..source.len().min(start + LISTED_TOGETHER)).collect();
                    let Some(lengths) = source.listed_lengths(field, &positions)? else { break };
                    lengths
                        .into_iter()
                        .try_for_each(|length| writer.push(0, length + u64::from(separates)))?;
                    start += positions.len() as u64;
                    report(watch, start)?;
                }
                if start == source.len() {
                    return Ok(true);
                }
                let digest = move |positions: &[u64], batch: Batch| {
                    let length = |(row, &position): (usize, &u64)| {
                        let length =
                            agreed_length(&batch, row).map_err(|error| source.locate(position, error))?;
                        Ok((position, length + u64::from(separates && !batch.columns[0].is_missing(row))))
                    };
                    positions.iter().enumerate().map(length).collect()
                };
                let is_whole = reader.pass(watch, digest, |(position, length)| {
                    if position < start { Ok(()) } else { writer.put(0, position, length) }
                })?;
                writer.fill_to(0, self.len()).map(|()| is_whole)
            },
        )?;
        Ok(kept.columns[0].clone())
    }
}

fn agreed_length(batch: &Batch, row: usize) -> Result<u64> {
    let length = batch.columns[0].first_dimension(row);
    for (column, field) in batch.columns.iter().zip(&batch.schema.fields) {
        if column.first_dimension(row) != length {
            let (own, first) = (column.first_dimension(row), &batch.schema.fields[0].name);
            let cause = format!(
                "it has the length {own} where {first:?} has {length}, so they cannot be packed in step"
            );
            return Err(Error::schema(cause).in_field(&field.name));
        }
        if let Data::List { offsets, items } = &column.data
            && !items.missing.is_empty()
            && row_span(offsets, row).any(|item| items.is_missing(item))
        {
            let error = Error::schema("an item is missing, which a packed row cannot show");
            return Err(error.remedy("Declare a default for its steps").in_field(&field.name));
        }
    }
    Ok(length as u64)
}

fn packer(fields: &[Field], packing: &Packing) -> Result<Packer> {
    let (length, mut all, mut outputs) = (packing.length as usize, Vec::new(), Vec::new());
    for (nth, field) in fields.iter().enumerate() {
        let shape = field
            .shape()
            .split_first()
            .and_then(|(_, inner)| inner.iter().copied().collect::<Option<Vec<_>>>());
        let is_numbers = !field.dtype.is_string() && field.encoding != Some(Encoding::Sparse);
        let Some(shape) = shape.filter(|_| is_numbers) else {
            let cause = format!(
                "only lists of numbers are packed, and this is {} of shape {}",
                field.dtype,
                field.shape_text()
            );
            return Err(Error::schema(cause).in_field(&field.name));
        };
        let token = |name: &str, values: &[Json]| {
            let value = &values[nth];
            let bytes = scalar_of_json(value, field.dtype)
                .and_then(|it| Some(it.values()?.repeat(shape.iter().product())));
            let mismatch = Error::argument(format!("the {name} {value} does not fit {}", field.dtype));
            bytes.ok_or_else(|| mismatch.remedy("Declare the field with another dtype").in_field(&field.name))
        };
        let separator = packing.separator.as_ref().map(|values| token("separator", values)).transpose()?;
        let pad = token("pad", &packing.pad)?;
        let dims = [length].iter().chain(&shape).copied().map(Dim::Fixed).collect();
        outputs.push(Field {
            dims,
            class_names: field.class_names.clone(),
            ..Field::plain(&field.name, field.dtype, &[])
        });
        all.push(Packed { dtype: field.dtype, shape, pad, separator });
    }
    outputs.extend(["__segment__", "__position__"].map(|name| Field::plain(name, DType::Int32, &[length])));
    Ok(Packer { schema: schema_of(outputs, "Pack each field once")?, fields: all, length: packing.length })
}
