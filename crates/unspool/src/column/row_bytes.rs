//! Single rows as bytes, for a cache that only this release reads. A checksum guards them, so they are trusted.

use super::{Column, Data, mark, row_size, row_span, scaled};
use crate::buffer::Buffer;
use crate::error::Result;

/// Writes the bytes of values, or where they can be found.
pub(crate) type PutValues<'a> = &'a mut dyn FnMut(&[u8], &mut Vec<u8>);
/// Takes that off the input, and appends the values.
pub(crate) type GetValues<'a> = &'a mut dyn FnMut(&mut &[u8], &mut Buffer) -> Result<()>;

const MISSING: u8 = 1;
/// A list of dense items with none missing, whose values are put at once.
const FLAT: u8 = 2;

pub(crate) fn take_word(input: &mut &[u8]) -> u64 {
    let Some((word, rest)) = input.split_first_chunk() else { unreachable!("it was written whole") };
    *input = rest;
    u64::from_le_bytes(*word)
}

impl Column {
    pub(crate) fn write_row(&self, row: usize, out: &mut Vec<u8>, put: PutValues<'_>) {
        let flags = out.len();
        out.push(if self.is_missing(row) { MISSING } else { 0 });
        match &self.data {
            Data::Dense { dtype, shape, values } => {
                put(&values[scaled(row..row + 1, row_size(*dtype, shape))], out)
            }
            Data::Strings { values, offsets, .. } => put(&values[row_span(offsets, row)], out),
            Data::List { offsets, items } => {
                let rows = row_span(offsets, row);
                out.extend((rows.len() as u64).to_le_bytes());
                match &items.data {
                    Data::Dense { dtype, shape, values }
                        if !rows.clone().any(|item| items.is_missing(item)) =>
                    {
                        out[flags] |= FLAT;
                        put(&values[scaled(rows, row_size(*dtype, shape))], out);
                    }
                    _ => rows.for_each(|item| items.write_row(item, out, put)),
                }
            }
            Data::Tensors { dtype, rank, values, offsets, shapes } => {
                out.extend(shapes[scaled(row..row + 1, *rank)].iter().flat_map(|size| size.to_le_bytes()));
                put(&values[scaled(row_span(offsets, row), dtype.size())], out);
            }
            Data::Sparse { dtype, values, indices, offsets, .. } => {
                put(&values[scaled(row_span(offsets, row), dtype.size())], out);
                put(&indices[scaled(row_span(offsets, row), 4)], out);
            }
        }
    }

    /// Appends what a column of this layout wrote. After an error it must be truncated.
    pub(crate) fn read_row(&mut self, input: &mut &[u8], get: GetValues<'_>) -> Result<()> {
        let flags = input.split_off_first().copied().unwrap_or_default();
        match &mut self.data {
            Data::Dense { values, .. } => get(input, values)?,
            Data::Strings { values, offsets, .. } => {
                get(input, values)?;
                offsets.push(values.len() as i64);
            }
            Data::List { offsets, items } => {
                let count = take_word(input) as usize;
                match &mut items.data {
                    Data::Dense { values, .. } if flags & FLAT != 0 => {
                        get(input, values)?;
                        items.len += count;
                    }
                    _ => (0..count).try_for_each(|_| items.read_row(input, get))?,
                }
                offsets.push(items.len as i64);
            }
            Data::Tensors { dtype, rank, values, offsets, shapes } => {
                shapes.extend((0..*rank).map(|_| take_word(input) as i64));
                get(input, values)?;
                offsets.push((values.len() / dtype.size()) as i64);
            }
            Data::Sparse { values, indices, offsets, .. } => {
                get(input, values).and_then(|()| get(input, indices))?;
                offsets.push((indices.len() / 4) as i64);
            }
        }
        if flags & MISSING != 0 {
            mark(&mut self.missing, self.len);
        }
        self.len += 1;
        Ok(())
    }
}
