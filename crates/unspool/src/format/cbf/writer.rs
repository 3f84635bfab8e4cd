//! Records to chunks, laid out as CNTK's `ctf2bin` does.

use std::any::Any;
use std::sync::Arc;

use super::header::{MAGIC, Stream, TABLE_ROW, VERSION};
use crate::column::Column;
use crate::error::{Error, ErrorKind, Result};
use crate::payload::streams::vectors::{Vectors, dim_of, flat};
use crate::record::writing::{Encode, Piece, Records, Uniformity, Writable, Writing, mismatch, notes, whole};
use crate::schema::{DType, StoredField};

pub(in crate::format) static WRITABLE: Writable = Writable {
    format: &super::Cbf,
    extensions: &["cbf", "bin"],
    compressions: &[],
    uniformity: Uniformity::Streams,
    piece_size: 32 << 20,
    value_cost: 8,
    start: || Box::<CbfWriting>::default(),
};

#[derive(Default)]
struct CbfWriting {
    streams: Arc<[Stream]>,
    /// Of the current file.
    size: u64,
    table: Vec<u8>,
    count: u32,
}

struct Notes {
    size: usize,
    sequences: usize,
    samples: usize,
}

fn as_count(count: usize) -> Result<i32> {
    count
        .try_into()
        .map_err(|_| Error::new(ErrorKind::Limit, "CBF counts samples and entries up to 2^31 - 1"))
}

fn push_count(out: &mut Vec<u8>, count: usize) -> Result<()> {
    out.extend_from_slice(&as_count(count)?.to_le_bytes());
    Ok(())
}

impl Writing for CbfWriting {
    fn encoder(&mut self, sample: &Records) -> Result<Encode> {
        // CNTK opens only files of one precision, so integers take that of the floats.
        let is_wide = sample.fields.iter().any(|field| field.dtype == DType::Float64);
        let stream = |field: &StoredField| {
            let unknown = || {
                mismatch(field, "CBF states the dimension of a sparse stream".to_owned(), "sparse(dim=...)")
            };
            let dtype =
                if is_wide && field.dtype != DType::Float32 { DType::Float64 } else { DType::Float32 };
            Ok(Stream {
                name: field.name.clone(),
                sparse: field.is_sparse,
                dtype,
                dim: dim_of(field)?.ok_or_else(unknown)?,
            })
        };
        self.streams = sample.fields.iter().map(stream).collect::<Result<_>>()?;
        let streams = self.streams.clone();
        Ok(Arc::new(move |records| chunk(records, &streams)))
    }

    fn admit(&mut self, piece: Box<dyn Any + Send>) -> Result<Vec<u8>> {
        let Notes { size, sequences, samples } = notes(piece);
        let prefix = if self.size == 0 { [&MAGIC[..], &VERSION.to_le_bytes()].concat() } else { Vec::new() };
        self.size += prefix.len() as u64;
        // CNTK misreads a file with an empty chunk.
        if sequences > 0 {
            self.table.extend(self.size.to_le_bytes());
            push_count(&mut self.table, sequences)?;
            push_count(&mut self.table, samples)?;
            self.count += 1;
        }
        self.size += size as u64;
        Ok(prefix)
    }

    fn end(&mut self) -> Result<Vec<u8>> {
        let mut out = [&MAGIC[..], &std::mem::take(&mut self.count).to_le_bytes()].concat();
        push_count(&mut out, self.streams.len())?;
        for stream in self.streams.iter() {
            out.push(stream.sparse.into());
            push_count(&mut out, stream.name.len())?;
            out.extend(stream.name.as_bytes());
            out.push((stream.dtype == DType::Float64).into());
            push_count(&mut out, stream.dim)?;
        }
        out.append(&mut self.table);
        out.extend(std::mem::take(&mut self.size).to_le_bytes());
        Ok(out)
    }

    fn end_size(&self) -> usize {
        24 + self.streams.iter().map(|stream| 10 + stream.name.len()).sum::<usize>() + self.table.len()
    }
}

fn chunk(Records { first, len, columns, .. }: Records, streams: &[Stream]) -> Result<Piece> {
    let stored = |(stream, column): (&Stream, Column)| {
        let missing = || {
            Error::schema("the value is missing, which CBF cannot show")
                .remedy("Declare a default, or a shape that starts with None for an empty one")
        };
        let present =
            column.checked(|column, row| if column.is_missing(row) { Err(missing()) } else { Ok(()) });
        // Before the cast, which can take eight times the memory.
        let countable = |column: &Column, row| {
            as_count(Vectors::new(column, Some(stream.dim)).of_row(row).len()).map(drop)
        };
        let column = present.then(flat).then(|it| it.checked(countable)).then(|it| {
            let mut cast = it.cast_exactly(stream.dtype);
            cast.error = cast.error.map(|it| {
                it.remedy("Declare its dtype: \"float64\" to widen it, or \"float32\" to round it")
            });
            cast
        });
        whole(column, first, &stream.name)
    };
    let columns = streams.iter().zip(columns).map(stored).collect::<Result<Vec<_>>>()?;
    let all: Vec<Vectors<'_>> =
        streams.iter().zip(&columns).map(|(it, column)| Vectors::new(column, Some(it.dim))).collect();
    let mut out = Vec::with_capacity(columns.iter().map(Column::size).sum::<usize>() + 4 * len);
    let mut samples = 0;
    for row in 0..len {
        let length = all.iter().map(|vectors| vectors.of_row(row).len()).max().unwrap_or(0);
        push_count(&mut out, length)?;
        samples += length;
    }
    for vectors in &all {
        for own in (0..len).map(|row| vectors.of_row(row)) {
            let (elements, size) = (vectors.elements(own.clone()), vectors.dtype.size());
            push_count(&mut out, own.len())?;
            if vectors.sparse.is_some() {
                push_count(&mut out, elements.len())?;
            }
            out.extend_from_slice(&vectors.values[elements.start * size..elements.end * size]);
            if let Some((_, indices)) = vectors.sparse {
                out.extend_from_slice(bytemuck::cast_slice(&indices[elements]));
                own.into_iter()
                    .try_for_each(|at| push_count(&mut out, vectors.elements(at..at + 1).len()))?;
            }
        }
    }

    Ok(Piece {
        notes: Box::new(Notes { size: out.len(), sequences: len, samples }),
        bytes: out,
        overhead: TABLE_ROW,
    })
}
