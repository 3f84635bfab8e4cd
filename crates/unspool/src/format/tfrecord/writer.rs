//! Columns to framed `Example`s or `SequenceExample`s.
//!
//! Every length on the wire comes before its content, so sizes are summed first, a column at a time.

use std::sync::Arc;

use super::checksum::masked_crc;
use crate::column::{Column, Data, row_span};
use crate::error::{Error, ErrorKind, Result};
use crate::format::writing::{Encode, Piece, Records, Rigidity, Writable, Writing, misfit, whole};
use crate::protobuf::{field_size, push_head, varint};
use crate::schema::{DType, Dim, LIST_PREFIX, RECORD_FIELD, Typed};

pub(in crate::format) static WRITABLE: Writable = Writable {
    name: "tfrecord",
    extensions: &["tfrecord", "tfrecords", "tfrec", "tfr", "record", "records"],
    is_stream: true,
    rigidity: Rigidity::InnerDims,
    piece_size: 1 << 20,
    value_cost: 16,
    start: || Box::new(Examples),
};

/// Protobuf's own bound.
const MOST_MESSAGE: usize = i32::MAX as usize;
// The tags of the fields 1, 2 and 3.
const FIRST: u8 = 0x0a;
const SECOND: u8 = 0x12;
const THIRD: u8 = 0x1a;

struct Examples;

impl Writing for Examples {
    fn encoder(&mut self, sample: &Records) -> Result<Encode> {
        if let [field] = &sample.fields[..]
            && (field.name.as_str(), field.dtype, field.rank()) == (RECORD_FIELD, DType::Bytes, 0)
        {
            return Ok(Arc::new(payloads));
        }
        sample.fields.iter().try_for_each(check)?;
        Ok(Arc::new(examples))
    }
}

fn check(field: &Typed) -> Result<()> {
    let dtype = field.dtype;
    let shape = &field.shape()[usize::from(field.is_feature_list)..];
    let exact = "tensor(encoding=\"tensor_proto\") to keep it exactly";
    Err(match dtype {
        _ if shape.iter().filter(|dim| **dim == Dim::Any).count() > 1 => {
            let remedy = match (field.steps, field.is_feature_list) {
                (0, _) => format!("{exact}, or as image()"),
                (1, false) => "steps(tensor()), which makes a feature list".to_owned(),
                _ => "tensor(encoding=\"msgpack\")".to_owned(),
            };
            misfit(
                field,
                "an Example has flat lists, in which only one dimension can vary".to_owned(),
                &remedy,
            )
        }
        DType::Float64 => misfit(
            field,
            format!("an Example has no {dtype}"),
            &format!("tensor(dtype=\"float32\") to round it, or as {exact}"),
        ),
        DType::Complex64 | DType::Complex128 => misfit(field, format!("an Example has no {dtype}"), exact),
        _ => return Ok(()),
    })
}

fn frame(out: &mut Vec<u8>, size: usize, fill: impl FnOnce(&mut Vec<u8>)) {
    let length = (size as u64).to_le_bytes();
    out.extend_from_slice(&length);
    out.extend_from_slice(&masked_crc(&length));
    let start = out.len();
    fill(out);
    debug_assert_eq!(out.len() - start, size);
    let crc = masked_crc(&out[start..]);
    out.extend_from_slice(&crc);
}

fn payloads(records: Records) -> Result<Piece> {
    let column = &records.columns[0];
    let mut out = Vec::with_capacity(column.size() + 8 * records.len);
    for (row, payload) in column.each_string().enumerate() {
        if column.is_missing(row) {
            let error = Error::schema("the payload is missing").in_field(RECORD_FIELD);
            return Err(error.in_record(records.first + row as u64));
        }
        frame(&mut out, payload.len(), |out| out.extend_from_slice(payload));
    }
    Ok(Piece::of(out))
}

fn examples(Records { first, len, fields, columns }: Records) -> Result<Piece> {
    let flat = |(field, column): (&Typed, Column)| {
        let dtype = match field.dtype {
            DType::Bytes | DType::Str => DType::Bytes,
            DType::Float16 | DType::Float32 => DType::Float32,
            _ => DType::Int64,
        };
        let column = if field.is_feature_list { column.into_list().cleared() } else { column };
        let mut cast = column.cast(dtype);
        cast.fault = cast.fault.map(|it| it.remedy("Declare it as tensor(encoding=\"tensor_proto\")"));
        whole(
            cast.then(|it| it.within(field.is_feature_list.into(), &mut Column::flattened)),
            first,
            &field.name,
        )
    };
    let columns = fields.iter().zip(columns).map(flat).collect::<Result<Vec<_>>>()?;
    let (mut context, mut lists) = (Vec::new(), Vec::new());
    for (field, column) in fields.iter().zip(&columns) {
        match &column.data {
            Data::List { offsets, items } if field.is_feature_list => {
                let is_twin = |name: &&str| fields.iter().any(|it| it.name == *name && !it.is_feature_list);
                let name = field.name.strip_prefix(LIST_PREFIX).filter(is_twin).unwrap_or(&field.name);
                lists.push(FeatureLists { rows: column, offsets, steps: Features::new(name, items) });
            }
            _ => context.push(Features::new(&field.name, column)),
        }
    }

    let (mut context_sizes, mut list_sizes) = (vec![0; len], vec![0; len]);
    for features in &context {
        for (row, size) in context_sizes.iter_mut().enumerate() {
            *size += usize::from(!features.column.is_missing(row))
                * field_size(features.entry_size(features.size(row)));
        }
    }
    for list in &lists {
        for (row, size) in list_sizes.iter_mut().enumerate().filter(|(row, _)| !list.rows.is_missing(*row)) {
            *size += field_size(list.steps.entry_size(list.size(row)));
        }
    }
    let size = |row: usize| {
        field_size(context_sizes[row]) + if lists.is_empty() { 0 } else { field_size(list_sizes[row]) }
    };
    if let Some(row) = (0..len).find(|&row| size(row) > MOST_MESSAGE) {
        return Err(
            Error::new(ErrorKind::Limit, "an Example holds less than 2 GiB").in_record(first + row as u64)
        );
    }

    let mut out = Vec::with_capacity((0..len).map(|row| size(row) + 16).sum::<usize>() + 32);
    for row in 0..len {
        frame(&mut out, size(row), |out| {
            push_head(out, FIRST, context_sizes[row]);
            for features in context.iter().filter(|it| !it.column.is_missing(row)) {
                features.push_key(out, features.size(row));
                features.push(out, row);
            }
            if !lists.is_empty() {
                push_head(out, SECOND, list_sizes[row]);
            }
            for list in lists.iter().filter(|it| !it.rows.is_missing(row)) {
                list.push(out, row);
            }
        });
    }
    Ok(Piece::of(out))
}

#[derive(Clone, Copy)]
enum Elements<'a> {
    Bytes { values: &'a [u8], ends: &'a [i64] },
    Floats(&'a [f32]),
    Integers(&'a [i64]),
}

/// A `Feature` for each row of a flat list.
struct Features<'a> {
    /// The key's field, whole.
    key: Vec<u8>,
    column: &'a Column,
    offsets: &'a [i64],
    elements: Elements<'a>,
    /// For each row, the bytes of its packed numbers or of its strings' fields.
    runs: Vec<usize>,
}

impl<'a> Features<'a> {
    fn new(name: &str, column: &'a Column) -> Self {
        let mut key = Vec::new();
        push_head(&mut key, FIRST, name.len());
        key.extend(name.as_bytes());
        let offsets = column.offsets().unwrap_or_default();
        let elements = match &column.leaf().data {
            Data::Strings { values, offsets, .. } => Elements::Bytes { values, ends: offsets },
            _ => column
                .elements()
                .map_or_else(|| Elements::Integers(column.elements().unwrap_or_default()), Elements::Floats),
        };
        let rows = (0..column.len()).map(|row| row_span(offsets, row));
        let runs = match elements {
            Elements::Bytes { ends, .. } => {
                rows.map(|items| items.map(|item| field_size(row_span(ends, item).len())).sum()).collect()
            }
            Elements::Floats(_) => rows.map(|items| 4 * items.len()).collect(),
            Elements::Integers(all) => {
                rows.map(|items| all[items].iter().map(|&it| varint::size(it as u64)).sum()).collect()
            }
        };
        Self { key, column, offsets, elements, runs }
    }

    #[inline(always)]
    fn list_size(&self, row: usize) -> usize {
        let run = self.runs[row];
        if run == 0 || matches!(self.elements, Elements::Bytes { .. }) { run } else { field_size(run) }
    }

    /// Of the `Feature`, if it has a kind.
    #[inline(always)]
    fn size(&self, row: usize) -> usize {
        field_size(self.list_size(row))
    }

    #[inline(always)]
    fn entry_size(&self, value_size: usize) -> usize {
        self.key.len() + field_size(value_size)
    }

    /// A map entry up to its value.
    #[inline(always)]
    fn push_key(&self, out: &mut Vec<u8>, value_size: usize) {
        push_head(out, FIRST, self.entry_size(value_size));
        out.extend_from_slice(&self.key);
        push_head(out, SECOND, value_size);
    }

    #[inline(always)]
    fn push(&self, out: &mut Vec<u8>, row: usize) {
        let (items, run) = (row_span(self.offsets, row), self.runs[row]);
        let mut push_packed = |kind| {
            push_head(out, kind, self.list_size(row));
            if run > 0 {
                push_head(out, FIRST, run);
            }
        };
        match self.elements {
            Elements::Bytes { values, ends } => {
                push_head(out, FIRST, run);
                for string in items.map(|item| &values[row_span(ends, item)]) {
                    push_head(out, FIRST, string.len());
                    out.extend_from_slice(string);
                }
            }
            Elements::Floats(all) => {
                push_packed(SECOND);
                out.extend(all[items].iter().flat_map(|float| float.to_le_bytes()));
            }
            Elements::Integers(all) => {
                push_packed(THIRD);
                all[items].iter().for_each(|&integer| varint::push(out, integer as u64));
            }
        }
    }
}

/// A `FeatureList` for each row. A missing step is a `Feature` with no kind.
struct FeatureLists<'a> {
    rows: &'a Column,
    offsets: &'a [i64],
    steps: Features<'a>,
}

impl FeatureLists<'_> {
    fn step_size(&self, step: usize) -> usize {
        if self.steps.column.is_missing(step) { 0 } else { self.steps.size(step) }
    }

    fn size(&self, row: usize) -> usize {
        row_span(self.offsets, row).map(|step| field_size(self.step_size(step))).sum()
    }

    fn push(&self, out: &mut Vec<u8>, row: usize) {
        self.steps.push_key(out, self.size(row));
        for step in row_span(self.offsets, row) {
            push_head(out, FIRST, self.step_size(step));
            if !self.steps.column.is_missing(step) {
                self.steps.push(out, step);
            }
        }
    }
}
