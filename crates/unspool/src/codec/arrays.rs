//! A column built from values that each carry their own dtype and shape.

use std::borrow::Cow;

use super::Context;
use crate::allowance;
use crate::buffer::Buffer;
use crate::column::{Column, append_cast, check_extent, mark};
use crate::error::{Error, Partial, Result};
use crate::schema::{DType, Dim, Encoding, Field};
use crate::text::shape_text;

pub(super) struct Arrays<'a> {
    field: &'a Field,
    pub context: Context<'a>,
    values: Buffer,
    /// In bytes, where the elements are strings.
    string_ends: Vec<i64>,
    /// In elements.
    row_ends: Vec<i64>,
    shapes: Vec<i64>,
    /// Holds a value of another dtype until it is converted.
    staging: Buffer,
}

/// Lets `decode` push one array for each value. An empty image or tensor stands for a missing one.
pub(super) fn decode_each(
    stored: &Column,
    field: &Field,
    context: Context<'_>,
    capacity: usize,
    decode: impl FnMut(&[u8], &mut Arrays<'_>) -> Result<()>,
) -> Partial<Column> {
    let needs_bytes = matches!(field.encoding, Some(Encoding::Npy | Encoding::Integer));
    let values = (stored.each_string().enumerate())
        .map(|(row, bytes)| (!bytes.is_empty() || (needs_bytes && !stored.is_missing(row))).then_some(bytes));
    push_each(values, field, context, capacity, decode)
}

/// Lets `push` add one array for each of the rows that is not missing.
pub(super) fn push_each<T>(
    rows: impl Iterator<Item = Option<T>>,
    field: &Field,
    context: Context<'_>,
    capacity: usize,
    mut push: impl FnMut(T, &mut Arrays<'_>) -> Result<()>,
) -> Partial<Column> {
    let (values, staging) = (Buffer::try_with_capacity(capacity).unwrap_or_default(), Buffer::default());
    let mut arrays = Arrays {
        field,
        context,
        values,
        string_ends: vec![0],
        row_ends: vec![0],
        shapes: Vec::new(),
        staging,
    };
    let mut missing = Vec::new();
    let outcome = rows.enumerate().try_for_each(|(row, value)| {
        let Some(value) = value else {
            mark(&mut missing, row);
            arrays.end_row(&vec![0; field.dims.len()], 0);
            return Ok(());
        };
        push(value, &mut arrays)
    });
    let Arrays { values, string_ends, row_ends, shapes, .. } = arrays;
    let rows = row_ends.len() - 1;
    let flat = if field.dtype.is_string() {
        Column::strings(false, values, string_ends)
    } else {
        Column::scalars(field.dtype, values)
    };
    let mut list = Column::list(row_ends, flat).with_missing(missing);
    list.truncate(rows);
    Partial { good: list, error: outcome.err() }
        .then(|list| list.cast(field.dtype))
        .map(|list| list.shaped(&field.dims, shapes))
}

impl Arrays<'_> {
    /// The row that comes next.
    pub fn row(&self) -> usize {
        self.row_ends.len() - 1
    }

    /// Adds an array of numbers, all of whose bytes `write` must set.
    pub fn push(
        &mut self,
        dtype: DType,
        shape: &[usize],
        write: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (shape, count) = self.admit(dtype, shape)?;
        self.values.try_reserve(count * self.field.dtype.size())?;
        if dtype == self.field.dtype {
            write(self.values.append(count * dtype.size()))?;
        } else {
            self.staging.truncate(0);
            write(self.staging.try_reserve(count * dtype.size())?.append(count * dtype.size()))?;
            append_cast(&self.staging, dtype, self.field.dtype, &mut self.values)
                .map_err(|(_, error)| error)?;
        }
        self.end_row(&shape, count);
        Ok(())
    }

    /// Counts an array whose elements already lie in place.
    pub fn push_placed(&mut self, dtype: DType, shape: &[usize]) -> Result<()> {
        self.admit(dtype, shape).map(|(shape, count)| self.end_row(&shape, count))
    }

    /// Gives it the elements of all arrays, back to back.
    pub fn place(&mut self, values: Buffer) {
        self.values = values;
    }

    /// Adds an array of strings, of which `string` gives each by its index.
    pub fn push_strings<T: AsRef<[u8]>>(
        &mut self,
        dtype: DType,
        shape: &[usize],
        mut string: impl FnMut(usize) -> Result<T>,
    ) -> Result<()> {
        let ((shape, count), start) = (self.admit(dtype, shape)?, self.values.len());
        for index in 0..count {
            let string = string(index)?;
            allowance::take(string.as_ref().len())?;
            self.values.try_reserve(string.as_ref().len())?.extend(string.as_ref());
            self.context.limits.check_value((self.values.len() - start) as u64)?;
            self.string_ends.push(self.values.len() as i64);
        }
        self.end_row(&shape, count);
        Ok(())
    }

    /// Its shape in the field and its number of elements, if the field takes such an array. An empty one
    /// has any dtype, and one with no rows any further dimensions.
    fn admit<'s>(&self, dtype: DType, shape: &'s [usize]) -> Result<(Cow<'s, [usize]>, usize)> {
        let Field { dims, dtype: wanted, guessed_dtype, stored_dtype, .. } = self.field;
        let count = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        let element = if dtype.is_string() { 8 } else { dtype.size().max(wanted.size()) };
        self.context.limits.check_value(count.saturating_mul(element) as u64)?;
        check_extent(shape.iter().copied(), count)?;
        if count > 0
            && (dtype.is_string() != wanted.is_string()
                || (*guessed_dtype && dtype != stored_dtype.unwrap_or(*wanted)))
        {
            return Err(Error::schema(format!("the record has {dtype} where {wanted} is expected")));
        }
        let mut fits = dims.len() == shape.len();
        for (dim, &size) in dims.iter().zip(shape) {
            fits &= match dim {
                Dim::Any => true,
                Dim::Fixed(fixed) => *fixed == size,
                _ => (self.context.sizes)(dim, self.row())? == size,
            };
        }
        if fits {
            return allowance::take(count * element).map(|()| (Cow::Borrowed(shape), count));
        }
        if shape.first() == Some(&0) {
            let size = |dim: &Dim| match dim {
                Dim::Any => Ok(0),
                Dim::Fixed(fixed) => Ok(*fixed),
                _ => (self.context.sizes)(dim, self.row()),
            };
            let sizes = dims.iter().map(size).collect::<Result<Vec<_>>>()?;
            if sizes.contains(&0) {
                return check_extent(sizes.iter().copied(), 0).map(|()| (Cow::Owned(sizes), 0));
            }
        }
        Err(Error::schema(format!(
            "the record has the shape {} where {} is expected",
            shape_text(shape),
            shape_text(dims)
        )))
    }

    fn end_row(&mut self, shape: &[usize], count: usize) {
        self.row_ends.push(self.row_ends[self.row()] + count as i64);
        self.shapes.extend(shape.iter().map(|&size| size as i64));
    }
}
