//! Columns to `Example`s or `SequenceExample`s, or to payloads as they are.

use std::marker::PhantomData;
use std::sync::Arc;

use super::encoder::ExampleEncoder;
use crate::column::Column;
use crate::error::{Error, ErrorKind, Result};
use crate::payload::FrameWriter;
use crate::record::writing::{Encode, Piece, Records, Writing, mismatch, whole};
use crate::schema::{DType, Dim, LIST_PREFIX, RECORD_FIELD, StoredField};

/// Protobuf's own bound.
const MOST_MESSAGE: usize = i32::MAX as usize;

#[derive(Default)]
pub(crate) struct ExampleWriting<F>(PhantomData<fn() -> F>);

impl<F: FrameWriter> Writing for ExampleWriting<F> {
    fn encoder(&mut self, sample: &Records) -> Result<Encode> {
        if let [field] = &sample.fields[..]
            && (field.name.as_str(), field.dtype, field.rank()) == (RECORD_FIELD, DType::Bytes, 0)
        {
            return Ok(Arc::new(payloads::<F>));
        }
        sample.fields.iter().try_for_each(check)?;
        Ok(Arc::new(examples::<F>))
    }
}

fn check(field: &StoredField) -> Result<()> {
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
            mismatch(
                field,
                "an Example has flat lists, in which only one dimension can vary".to_owned(),
                &remedy,
            )
        }
        DType::Float64 => mismatch(
            field,
            format!("an Example has no {dtype}"),
            &format!("tensor(dtype=\"float32\") to round it, or as {exact}"),
        ),
        DType::Complex64 | DType::Complex128 => mismatch(field, format!("an Example has no {dtype}"), exact),
        _ => return Ok(()),
    })
}

fn payloads<F: FrameWriter>(records: Records) -> Result<Piece> {
    let column = &records.columns[0];
    let mut out = F::with_capacity(records.len, column.size());
    for (row, payload) in column.each_string().enumerate() {
        if column.is_missing(row) {
            let error = Error::schema("the payload is missing").in_field(RECORD_FIELD);
            return Err(error.in_record(records.first + row as u64));
        }
        out.push(payload.len(), |out| out.extend_from_slice(payload));
    }
    out.finish()
}

fn examples<F: FrameWriter>(Records { first, len, fields, columns }: Records) -> Result<Piece> {
    let flat = |(field, column): (&StoredField, Column)| {
        let dtype = match field.dtype {
            DType::Bytes | DType::Str => DType::Bytes,
            DType::Float16 | DType::Float32 => DType::Float32,
            _ => DType::Int64,
        };
        let column = if field.is_feature_list { column.into_list().with_missing_emptied() } else { column };
        let mut cast = column.cast(dtype);
        cast.error = cast.error.map(|it| it.remedy("Declare it as tensor(encoding=\"tensor_proto\")"));
        whole(
            cast.then(|it| it.within(field.is_feature_list.into(), &mut Column::flattened)),
            first,
            &field.name,
        )
    };
    let columns = fields.iter().zip(columns).map(flat).collect::<Result<Vec<_>>>()?;
    let mut encoder = ExampleEncoder::new(len);
    for (field, column) in fields.iter().zip(&columns) {
        if field.is_feature_list {
            let is_in_both_places =
                |name: &&str| fields.iter().any(|it| it.name == *name && !it.is_feature_list);
            let name = field.name.strip_prefix(LIST_PREFIX).filter(is_in_both_places).unwrap_or(&field.name);
            encoder.add_feature_lists(name, column);
        } else {
            encoder.add_features(&field.name, column);
        }
    }
    if let Some(row) = (0..len).find(|&row| encoder.size(row) > MOST_MESSAGE) {
        return Err(
            Error::new(ErrorKind::Limit, "an Example holds less than 2 GiB").in_record(first + row as u64)
        );
    }
    let size: usize = (0..len).map(|row| encoder.size(row)).sum();
    let mut out = F::with_capacity(len, size + ExampleEncoder::OVERSHOOT);
    (0..len).for_each(|row| out.push(encoder.size(row), |out| encoder.push(out, row)));
    out.finish()
}
