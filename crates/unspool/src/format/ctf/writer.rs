//! Records to the text that CNTK and `ctf2bin` read alike: line k has vector k of every stream.

use std::io::Write;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::io::Compression;
use crate::payload::streams::vectors::{Vectors, dim_of, flat};
use crate::record::writing::{Encode, Piece, Records, Uniformity, Writable, Writing, whole};
use crate::schema::{DType, Number, StoredField};

pub(in crate::format) static WRITABLE: Writable = Writable {
    format: &super::Ctf,
    extensions: &["ctf"],
    compressions: &[Compression::Gzip, Compression::Zstd],
    uniformity: Uniformity::Streams,
    piece_size: 512 << 10,
    value_cost: 16,
    start: || Box::new(CtfWriting),
};

struct CtfWriting;

impl Writing for CtfWriting {
    fn encoder(&mut self, sample: &Records) -> Result<Encode> {
        let dim = |field: &StoredField| {
            let name = &field.name;
            if name.is_empty()
                || name.starts_with('#')
                || name.contains(|c: char| c == '|' || c.is_whitespace() || c.is_control())
            {
                let cause = "the name of a stream has no space or |, and does not start with #";
                return Err(Error::schema(cause).remedy("Rename it").in_field(name));
            }
            dim_of(field)
        };
        let dims = sample.fields.iter().map(dim).collect::<Result<Vec<_>>>()?;
        Ok(Arc::new(move |records| lines(records, &dims)))
    }
}

fn lines(Records { first, len, fields, columns }: Records, dims: &[Option<usize>]) -> Result<Piece> {
    let columns = fields.iter().zip(columns).map(|(field, column)| whole(flat(column), first, &field.name));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let all: Vec<Vectors<'_>> =
        columns.iter().zip(dims).map(|(column, dim)| Vectors::new(column, *dim)).collect();
    let mut out = Vec::new();
    for (row, id) in (0..len).zip(first..) {
        let Some(length @ 1..) = all.iter().map(|vectors| vectors.of_row(row).len()).max() else {
            let error = Error::schema("no field has a value, and CTF cannot show such a record");
            return Err(error.remedy("Leave it out, or write CBF").in_record(id));
        };
        for line in 0..length {
            write!(out, "{id}")?;
            for (field, vectors) in fields.iter().zip(&all) {
                if let Some(vector) = vectors.of_row(row).nth(line) {
                    out.extend([b" |", field.name.as_bytes()].into_iter().flatten());
                    push_vector(&mut out, vectors, vector)
                        .map_err(|error| error.in_record(id).in_field(&field.name))?;
                }
            }
            out.push(b'\n');
        }
    }
    Ok(Piece::of(out))
}

/// The shortest digits with no exponent, which alone CNTK's parser reads back exactly.
fn push_vector(out: &mut Vec<u8>, vectors: &Vectors<'_>, vector: usize) -> Result<()> {
    for at in vectors.elements(vector..vector + 1) {
        out.push(b' ');
        if let Some((_, indices)) = vectors.sparse {
            write!(out, "{}:", indices[at])?;
        }
        match vectors.dtype.number(vectors.values, at) {
            Some(Number::Int(value)) => write!(out, "{value}")?,
            Some(Number::Float(value)) if !value.is_finite() => {
                return Err(Error::schema(format!("CTF has no {value}")).remedy("Write CBF, which has"));
            }
            Some(Number::Float(value)) if vectors.dtype == DType::Float64 => write!(out, "{value}")?,
            // The shortest digits of a large one would spell an integer that float32 does not have.
            Some(Number::Float(value)) if value.fract() == 0.0 => write!(out, "{value:.0}")?,
            Some(Number::Float(value)) => write!(out, "{}", value as f32)?,
            None => unreachable!("streams hold real numbers"),
        }
    }
    Ok(())
}
