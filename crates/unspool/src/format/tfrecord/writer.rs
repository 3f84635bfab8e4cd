//! Columns to framed `Example`s or `SequenceExample`s.

use std::sync::Arc;

use super::checksum::masked_crc;
use super::example::ExampleEncoder;
use super::frames::FRAMING;
use crate::column::Column;
use crate::error::{Error, ErrorKind, Result};
use crate::format::writing::{Encode, Piece, Records, Rigidity, Writable, Writing, misfit, whole};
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
    let mut encoder = ExampleEncoder::new(len);
    for (field, column) in fields.iter().zip(&columns) {
        if field.is_feature_list {
            let is_twin = |name: &&str| fields.iter().any(|it| it.name == *name && !it.is_feature_list);
            let name = field.name.strip_prefix(LIST_PREFIX).filter(is_twin).unwrap_or(&field.name);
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
    let size: usize = (0..len).map(|row| encoder.size(row) + FRAMING as usize).sum();
    let mut out = Vec::with_capacity(size + ExampleEncoder::OVERSHOOT);
    (0..len).for_each(|row| frame(&mut out, encoder.size(row), |out| encoder.push(out, row)));
    Ok(Piece::of(out))
}
