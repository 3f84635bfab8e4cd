//! From a flat list in each row to the declared shape, without moving values where none is missing.

use super::{Column, Data, row_span, scaled};
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::schema::Dim;
use crate::text::{counted, shape_text};

/// Gives the value of the stored field that a dimension names, in a row.
pub(crate) type Sizes<'a> = &'a dyn Fn(&str, usize) -> Result<usize>;

impl Column {
    /// Gives each row of a list of scalars the shape `dims`.
    pub(crate) fn reshape(self, dims: &[Dim], sizes: Sizes<'_>) -> Partial<Self> {
        if dims == [Dim::Any] {
            return Partial::whole(self);
        }
        let fixed: Option<Vec<usize>> = dims.iter().map(Dim::fixed).collect();
        let inner: Option<Vec<usize>> = dims.iter().skip(1).map(Dim::fixed).collect();
        let fixed_count = fixed.as_ref().map(|shape| shape.iter().product::<usize>());
        let mut shapes = Vec::new();
        let checked = self.checked(|column, row| {
            let count = column.offsets().map_or(0, |offsets| row_span(offsets, row).len());
            if column.is_missing(row) {
                shapes.extend(dims.iter().map(|_| 0));
            } else if Some(count) != fixed_count {
                push_shape(dims, count, &|name| sizes(name, row), &mut shapes)?;
            }
            Ok(())
        });
        checked.map(|column| {
            let Column { len, missing, data: Data::List { offsets, items } } = column else {
                unreachable!("only lists are reshaped")
            };
            shapes.truncate(len * dims.len());
            match (fixed, inner, items.data) {
                (Some(shape), _, Data::Dense { dtype, values, .. }) => {
                    let size = shape.iter().product::<usize>() * dtype.size();
                    let values = spread(values, &offsets, dtype.size(), size);
                    Self::of(len, Data::Dense { dtype, shape, values })
                }
                (Some(shape), _, strings) if shape.is_empty() => {
                    let Data::Strings { text, values, offsets: ends } = strings else {
                        unreachable!("not dense")
                    };
                    Self::strings(text, values, offsets.iter().map(|&item| ends[item as usize]).collect())
                }
                (fixed, Some(inner), data) => {
                    let first = |row: usize| match &fixed {
                        Some(_) if missing.get(row) == Some(&true) => 0,
                        Some(shape) => shape[0] as i64,
                        None => shapes[row * dims.len()],
                    };
                    let mut offsets = Vec::with_capacity(len + 1);
                    offsets.push(0);
                    (0..len).for_each(|row| offsets.push(offsets[row] + first(row)));
                    let items = nest(Self::of(items.len, data), offsets[len] as usize, inner);
                    Self::list(offsets, items)
                }
                (_, None, Data::Dense { dtype, values, .. }) => {
                    Self::of(len, Data::Tensors { dtype, rank: dims.len(), values, offsets, shapes })
                }
                _ => unreachable!("only the first dimension of strings can vary"),
            }
            .with_missing(missing)
        })
    }
}

/// Works out the shape of `count` values.
fn push_shape(
    dims: &[Dim],
    count: usize,
    size_of: &dyn Fn(&str) -> Result<usize>,
    out: &mut Vec<i64>,
) -> Result<()> {
    let (start, mut known, mut open) = (out.len(), 1usize, None);
    for dim in dims {
        let size = match dim {
            Dim::Fixed(size) => *size,
            Dim::Field(name) => size_of(name)?,
            Dim::Any => {
                open = Some(out.len());
                1
            }
        };
        known = known.saturating_mul(size);
        out.push(size as i64);
    }
    match open {
        Some(at) if count.is_multiple_of(known) => out[at] = count.checked_div(known).unwrap_or(0) as i64,
        None if count == known => {}
        _ => {
            let size = |(dim, size): (&Dim, &i64)| {
                if *dim == Dim::Any { Dim::Any } else { Dim::Fixed(*size as usize) }
            };
            let shape = shape_text(dims.iter().zip(&out[start..]).map(size));
            return Err(Error::schema(format!("the shape {shape} cannot hold {}", counted(count, "value"))));
        }
    }
    Ok(())
}

/// Gives every row `size` bytes, with zeros for the missing ones.
fn spread(values: Buffer, offsets: &[i64], element: usize, size: usize) -> Buffer {
    let rows = offsets.len() - 1;
    if values.len() == rows * size {
        return values;
    }
    let mut out = Buffer::with_capacity(rows * size);
    for row in 0..rows {
        let present = &values[scaled(row_span(offsets, row), element)];
        out.extend(present);
        out.push_zeros(size - present.len());
    }
    out
}

/// Groups scalars into `len` items of one shape.
fn nest(scalars: Column, len: usize, shape: Vec<usize>) -> Column {
    match (scalars.data, shape.split_first()) {
        (Data::Dense { dtype, values, .. }, _) => Column::of(len, Data::Dense { dtype, shape, values }),
        (data, None) => Column::of(len, data),
        (data, Some((&first, rest))) => {
            let items = nest(Column::of(scalars.len, data), len * first, rest.to_vec());
            Column::list((0..=len).map(|item| (item * first) as i64).collect(), items)
        }
    }
}
