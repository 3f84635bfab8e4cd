//! From a schema to the steps that make its batches: parse, cast or decode, shape, fill in.

use std::sync::Arc;

use super::Batch;
use super::files::Files;
use super::infer::Sample;
use crate::buffer::Buffer;
use crate::codec;
use crate::column::{Absent, Column, Sizes, Value};
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::format::{Parser, Request, Run, Table, Want};
use crate::limits::Limits;
use crate::schema::{DType, Dim, Field, Place, Schema};

pub(super) struct Plan {
    pub schema: Arc<Schema>,
    parser: Box<dyn Parser>,
    /// For each field: what becomes of an absent value, and of an absent step.
    absent: Vec<(Absent, Absent)>,
    /// Stored fields that give dimensions. Their columns follow those of the fields.
    sizes: Vec<String>,
    limits: Limits,
    from_sample: bool,
    /// Bytes that every record takes in a batch.
    pub row_size: usize,
}

impl Plan {
    /// `all` says that the schema stands for every stored field.
    pub fn new(schema: Schema, files: &Files, sample: &Sample, all: bool) -> Result<Self> {
        let (mut absent, mut row_size) = (Vec::new(), 0usize);
        for field in &schema.fields {
            let in_field = |error: Error| error.in_field(&field.name);
            let size = field
                .dims
                .iter()
                .filter_map(Dim::fixed)
                .fold(field.dtype.size().max(1), |size, dim| size.saturating_mul(dim.max(1)));
            files.limits.check_value(size as u64).map_err(in_field)?;
            let is_fixed = field.shape().iter().all(Option::is_some);
            row_size = row_size.saturating_add(if is_fixed { size } else { 8 });
            let value = Absent::new(field.default.as_ref(), field.dtype, &field.dims).map_err(in_field)?;
            absent.push(match value {
                Absent::Missing if field.steps => (Absent::Missing, value),
                _ if field.steps => (Absent::Blank, value),
                _ => (value, Absent::Missing),
            });
        }
        let mut wants: Vec<Want> =
            schema.fields.iter().filter(|field| field.place != Place::File).map(want).collect();
        let mut sizes = Vec::new();
        for (field, dim) in
            schema.fields.iter().flat_map(|field| field.dims.iter().map(move |dim| (field, dim)))
        {
            if let Dim::Field(name) = dim
                && !sizes.contains(name)
            {
                sizes.push(name.clone());
                let (label, name) = (field.name.clone(), name.clone());
                wants.push(Want {
                    label,
                    name,
                    place: Place::Value,
                    dtype: DType::Int64,
                    scalar: true,
                    guessed: false,
                });
            }
        }
        let is_twin = |name: &&String| {
            [Place::Value, Place::Steps].iter().all(|&place| sample.survey.get(name, place).is_some())
        };
        let twins = wants.iter().map(|want| &want.name).filter(is_twin).cloned().collect();
        let request = Request { wants, all: all && !sample.survey.is_opaque(), twins, limits: files.limits };
        Ok(Self {
            schema: Arc::new(schema),
            parser: files.format.parser(request),
            absent,
            sizes,
            limits: files.limits,
            from_sample: !sample.complete && sample.fault.is_none(),
            row_size,
        })
    }

    pub fn batch(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Batch> {
        let Partial { good: Table { mut len, mut columns }, mut fault } = self.parser.parse(runs, scratch);
        let size_columns = columns.split_off(columns.len() - self.sizes.len());
        let size_of = |name: &str, row: usize| {
            let column = self.sizes.iter().zip(&size_columns).find(|(known, _)| *known == name);
            let size = match column.map(|(_, column)| column.value(row)) {
                Some(Value::Array(size)) => size.elements::<i64>().and_then(|size| size[0].try_into().ok()),
                _ => None,
            };
            size.ok_or_else(|| {
                Error::schema(format!("{name:?}, which gives one of its dimensions, is missing or negative"))
            })
        };
        let mut stored = columns.into_iter();
        let mut columns = Vec::with_capacity(self.absent.len());
        for (field, absent) in self.schema.fields.iter().zip(&self.absent) {
            let stored = if field.place == Place::File { None } else { stored.next() };
            let mut column = stored.unwrap_or_else(|| paths(runs, want(field).scalar));
            column.truncate(len);
            let finished = self.finish(field, absent, column, &size_of);
            if let Some(earlier) = finished.fault {
                (len, fault) = (finished.good.len(), Some(earlier.in_field(&field.name)));
            }
            columns.push(finished.good);
        }
        if fault.is_some() {
            columns.iter_mut().for_each(|column| column.truncate(len));
        }
        let fault = fault.map(|fault| Run::locate(runs, len, self.advise(fault)));
        Partial { good: Batch { schema: self.schema.clone(), len, columns }, fault }
    }

    fn finish(
        &self,
        field: &Field,
        (absent, absent_step): &(Absent, Absent),
        stored: Column,
        sizes: Sizes<'_>,
    ) -> Partial<Column> {
        let value = |stored: Column, sizes: Sizes<'_>| match &field.encoding {
            Some(encoding) => codec::decode(encoding, field, stored, sizes, &self.limits),
            None if field.dims.is_empty() => stored.cast(field.dtype),
            None => stored.cast(field.dtype).then(|flat| flat.reshape(&field.dims, sizes)),
        };
        let shaped = if !field.steps {
            value(stored, sizes)
        } else if field.place == Place::Steps || field.encoding.is_some() {
            stored.map_items(|steps, offsets| {
                let row_of = |step: usize| offsets[1..].partition_point(|&end| end as usize <= step);
                value(steps, &|name, step| sizes(name, row_of(step))).then(|steps| absent_step.apply(steps))
            })
        } else {
            stored
                .cast(field.dtype)
                .then(|flat| flat.reshape(&[&[Dim::Any], &field.dims[..]].concat(), sizes))
        };
        shaped.then(|column| absent.apply(column))
    }

    /// Says what mends a record that does not fit its field.
    fn advise(&self, fault: Error) -> Error {
        match fault
            .field()
            .and_then(|name| self.schema.field(name))
            .filter(|_| fault.kind() == ErrorKind::Schema)
        {
            Some(field) if (field.guessed_dtype || field.guessed_shape) && self.from_sample => {
                fault.beyond_sample()
            }
            Some(field) if field.guessed_dtype && field.guessed_shape => {
                fault.remedy("Other records differ: declare the field, or select the others")
            }
            Some(_) => fault.remedy("Check its declaration against `unspool inspect`"),
            None => fault,
        }
    }
}

fn want(field: &Field) -> Want {
    let flat_steps = field.steps && field.place != Place::Steps;
    Want {
        label: field.name.clone(),
        name: field.source.clone(),
        place: field.place,
        dtype: if field.encoding.is_some() { DType::Bytes } else { field.dtype },
        scalar: field.encoding.is_none() && field.dims.is_empty() && !flat_steps,
        guessed: field.guessed_dtype,
    }
}

/// The column of `__file__`.
fn paths(runs: &[Run], scalar: bool) -> Column {
    let paths =
        runs.iter().flat_map(|run| std::iter::repeat_n(run.block.file.path.to_string_lossy(), run.len()));
    let column = Column::of_strings(true, paths.map(|path| path.into_owned()));
    if scalar { column } else { Column::list((0..=column.len() as i64).collect(), column) }
}
