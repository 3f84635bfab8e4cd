//! One record's value, borrowed from its column.

use std::ops::Range;

use super::{Column, Data, Document, row_size, row_span, scaled, span};
use crate::schema::{DType, Element, Number};

/// What one record has in one field.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Nothing, which differs from an empty value.
    Missing,
    /// Bytes.
    Bytes(&'a [u8]),
    /// Text.
    Str(&'a str),
    /// The stored bytes of a structure, which have been checked.
    Document(Document, &'a [u8]),
    /// Numbers; a scalar has no dimensions.
    Array(Array<'a>),
    /// Several bytes or texts, or steps that do not make one array.
    List(Items<'a>),
    /// A sequence of sparse vectors.
    Sparse(Sparse<'a>),
}

/// A matrix of which each row, a step, stores only some entries.
#[derive(Clone, Debug)]
pub struct Sparse<'a> {
    dtype: DType,
    dim: Option<usize>,
    /// Of the whole column, of which `offsets` covers a part.
    values: &'a [u8],
    indices: &'a [i32],
    offsets: &'a [i64],
}

impl<'a> Sparse<'a> {
    /// The length of each step's vector, if it is known.
    pub fn dim(&self) -> Option<usize> {
        self.dim
    }

    /// The indices and values of each step.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = (&'a [i32], Array<'a>)> + '_ {
        (0..self.offsets.len() - 1).map(|step| self.entries(step..step + 1))
    }

    /// The indices and values of all steps, joined.
    pub fn joined(&self) -> (&'a [i32], Array<'a>) {
        self.entries(0..self.offsets.len() - 1)
    }

    fn entries(&self, steps: Range<usize>) -> (&'a [i32], Array<'a>) {
        let (dtype, entries) = (self.dtype, span(self.offsets, steps));
        let bytes = &self.values[scaled(entries.clone(), dtype.size())];
        (&self.indices[entries.clone()], Array { dtype, shape: vec![entries.len()], bytes })
    }
}

impl PartialEq for Sparse<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.dim == other.dim && self.steps().eq(other.steps())
    }
}

/// Numbers in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Array<'a> {
    dtype: DType,
    shape: Vec<usize>,
    bytes: &'a [u8],
}

impl<'a> Array<'a> {
    /// Of uint8. `None` unless the bytes fill the shape.
    #[doc(hidden)]
    pub fn of_bytes(shape: Vec<usize>, bytes: &'a [u8]) -> Option<Self> {
        (row_size(DType::UInt8, &shape) == bytes.len()).then_some(Self { dtype: DType::UInt8, shape, bytes })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, if they are of type `T`. Bools are `u8`.
    pub fn elements<T: Element>(&self) -> Option<&'a [T]> {
        elements(self.dtype, self.bytes)
    }

    /// The element at `index` in row-major order, whatever its type. `None` past the end, and for complex numbers.
    #[inline]
    pub fn number(&self, index: usize) -> Option<Number> {
        self.dtype.number(self.bytes, index)
    }

    /// The part at `index` of the first dimension.
    pub fn item(&self, index: usize) -> Option<Self> {
        let (_, shape) = self.shape.split_first().filter(|(len, _)| index < **len)?;
        let bytes = &self.bytes[scaled(index..index + 1, row_size(self.dtype, shape))];
        Some(Self { dtype: self.dtype, shape: shape.to_vec(), bytes })
    }

    /// The elements as they lie in memory.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

pub(super) fn elements<T: Element>(dtype: DType, bytes: &[u8]) -> Option<&[T]> {
    (dtype == T::DTYPE || (dtype, T::DTYPE) == (DType::Bool, DType::UInt8))
        .then(|| bytemuck::cast_slice(bytes))
}

/// An iterator over the items of a [`Value::List`].
#[derive(Clone, Debug)]
pub struct Items<'a> {
    column: &'a Column,
    rows: Range<usize>,
}

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        self.rows.next().map(|row| self.column.value(row))
    }

    fn nth(&mut self, skipped: usize) -> Option<Value<'a>> {
        self.rows.nth(skipped).map(|row| self.column.value(row))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.rows.size_hint()
    }
}

impl ExactSizeIterator for Items<'_> {}

impl PartialEq for Items<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.clone().eq(other.clone())
    }
}

impl Column {
    /// The value in this row.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    pub fn value(&self, row: usize) -> Value<'_> {
        assert!(row < self.len, "row {row} of {}", self.len);
        if self.is_missing(row) {
            return Value::Missing;
        }
        let array = |dtype: &DType, shape, bytes| Value::Array(Array { dtype: *dtype, shape, bytes });
        match &self.data {
            Data::Dense { dtype, shape, values } => {
                array(dtype, shape.clone(), &values[scaled(row..row + 1, row_size(*dtype, shape))])
            }
            Data::Strings { text, values, offsets } => {
                let bytes = &values[row_span(offsets, row)];
                if let Some(document) = self.document {
                    return Value::Document(document, bytes);
                }
                text.then(|| simdutf8::basic::from_utf8(bytes).ok())
                    .flatten()
                    .map_or(Value::Bytes(bytes), Value::Str)
            }
            Data::Tensors { dtype, rank, values, offsets, shapes } => {
                let shape = shapes[scaled(row..row + 1, *rank)].iter().map(|&size| size as usize).collect();
                array(dtype, shape, &values[scaled(row_span(offsets, row), dtype.size())])
            }
            Data::Sparse { .. } => unreachable!("sparse vectors are the items of a list"),
            Data::List { offsets, items } => {
                let rows = row_span(offsets, row);
                match &items.data {
                    Data::Dense { dtype, shape, values }
                        if items.missing.is_empty() || !rows.clone().any(|item| items.is_missing(item)) =>
                    {
                        let whole = [&[rows.len()], &shape[..]].concat();
                        array(dtype, whole, &values[scaled(rows, row_size(*dtype, shape))])
                    }
                    &Data::Sparse { dtype, dim, ref values, ref indices, ref offsets } => {
                        Value::Sparse(Sparse {
                            dtype,
                            dim,
                            values,
                            indices: indices.typed(),
                            offsets: &offsets[rows.start..=rows.end],
                        })
                    }
                    _ => Value::List(Items { column: items, rows }),
                }
            }
        }
    }
}
