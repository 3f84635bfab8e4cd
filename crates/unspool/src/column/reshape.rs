//! From a flat list in each row to a shape, without moving values where none is missing.

use super::{Column, Data, row_span, scaled};
use crate::buffer::Buffer;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::schema::Dim;
use crate::text::{counted, shape_text};

/// Gives the size of a dimension that another stored field holds, in a row.
pub(crate) type Sizes<'a> = &'a dyn Fn(&Dim, usize) -> Result<usize>;

impl Column {
    /// Gives each row of a list of scalars the shape `dims`.
    pub(crate) fn reshape(self, dims: &[Dim], sizes: Sizes<'_>) -> Partial<Self> {
        if dims == [Dim::Any] {
            return Partial::whole(self);
        }
        let fixed_count: Option<usize> = dims.iter().map(Dim::fixed).product();
        let mut shapes = Vec::new();
        let check = |column: &Self, row: usize| {
            let count = column.offsets().map_or(0, |offsets| row_span(offsets, row).len());
            if column.is_missing(row) {
                shapes.extend(dims.iter().map(|_| 0));
            } else if Some(count) != fixed_count {
                push_shape(dims, count, &|dim| sizes(dim, row), &mut shapes)?;
            }
            Ok(())
        };
        let checked = self.without_gaps().then(|column| column.checked(check));
        checked.map(|column| column.shaped(dims, shapes))
    }

    /// Lays out a list of scalars as `dims` asks. Unless all are fixed, `shapes` has each row's.
    pub(crate) fn shaped(self, dims: &[Dim], mut shapes: Vec<i64>) -> Self {
        let Self { len, missing, data: Data::List { offsets, items }, .. } = self else {
            unreachable!("only lists are shaped")
        };
        let fixed: Option<Vec<usize>> = dims.iter().map(Dim::fixed).collect();
        let inner: Option<Vec<usize>> = dims.iter().skip(1).map(Dim::fixed).collect();
        shapes.truncate(len * dims.len());
        let size = |row: usize, axis: usize| match &fixed {
            Some(_) if missing.get(row) == Some(&true) => 0,
            Some(shape) => shape[axis] as i64,
            None => shapes[row * dims.len() + axis],
        };
        // The lists at one depth: each row has as many as its outer dimensions make.
        let level = |axis: usize| {
            let lists = |row| {
                std::iter::repeat_n(
                    size(row, axis),
                    (0..axis).map(|outer| size(row, outer) as usize).product(),
                )
            };
            running_sum((0..len).flat_map(lists))
        };
        match (&fixed, inner, items.data) {
            (Some(shape), _, Data::Dense { dtype, values, .. }) => {
                let values = spread(values, &offsets, dtype.size(), super::row_size(dtype, shape));
                Self::of(len, Data::Dense { dtype, shape: shape.clone(), values })
            }
            (None, Some(shape), Data::Dense { dtype, values, .. }) => {
                let offsets = level(0);
                let items = Self::of(offsets[len] as usize, Data::Dense { dtype, shape, values });
                Self::list(offsets, items)
            }
            (_, None, Data::Dense { dtype, values, .. }) => {
                Self::of(len, Data::Tensors { dtype, rank: dims.len(), values, offsets, shapes })
            }
            (_, _, Data::Strings { text, values, offsets: ends }) if dims.is_empty() => {
                Self::strings(text, values, offsets.iter().map(|&item| ends[item as usize]).collect())
            }
            (_, _, strings) => (0..dims.len())
                .rev()
                .fold(Self::of(items.len, strings), |items, axis| Self::list(level(axis), items)),
        }
        .with_missing(missing)
    }

    /// Groups the items of each row into lists, whose lengths are that row of `lengths`.
    pub(crate) fn regroup(self, lengths: &Self) -> Partial<Self> {
        let (Some(all), Some(ends)) = (lengths.elements::<i64>(), lengths.offsets()) else {
            unreachable!("a list of integers")
        };
        let checked = self.checked(|column, row| {
            let count = column.offsets().map_or(0, |offsets| row_span(offsets, row).len());
            let sum = all[row_span(ends, row)]
                .iter()
                .try_fold(0usize, |sum, &length| sum.checked_add(length.try_into().ok()?));
            if sum == Some(count) {
                Ok(())
            } else {
                Err(Error::schema(format!("its row lengths do not add up to {}", counted(count, "item"))))
            }
        });
        checked.map(|column| {
            let Data::List { items, .. } = column.data else { unreachable!("only lists are regrouped") };
            let ends = &ends[..=column.len];
            let lists = Self::list(running_sum(all[..ends[column.len] as usize].iter().copied()), *items);
            Self::list(ends.to_vec(), lists).with_missing(lengths.missing.clone())
        })
    }
}

fn running_sum(lengths: impl Iterator<Item = i64>) -> Vec<i64> {
    let mut sum = 0;
    let ends = lengths.map(|length| {
        sum += length;
        sum
    });
    [0].into_iter().chain(ends).collect()
}

/// Works out the shape of `count` values.
fn push_shape(
    dims: &[Dim],
    count: usize,
    size_of: &dyn Fn(&Dim) -> Result<usize>,
    out: &mut Vec<i64>,
) -> Result<()> {
    let (start, mut known, mut open) = (out.len(), 1usize, None);
    for dim in dims {
        let size = match dim {
            Dim::Fixed(size) => *size,
            Dim::Any => {
                open = Some(out.len());
                1
            }
            _ => size_of(dim)?,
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
    check_extent(out[start..].iter().map(|&size| size as usize), count)
}

/// With a 0 in it, a shape is not bounded by its values. Its other dimensions must still be sane.
pub(crate) fn check_extent(shape: impl Iterator<Item = usize>, count: usize) -> Result<()> {
    const MOST_EMPTY_CELLS: usize = 1 << 24;
    if count == 0 && shape.fold(1usize, |cells, size| cells.saturating_mul(size.max(1))) > MOST_EMPTY_CELLS {
        return Err(Error::new(
            ErrorKind::Limit,
            "the value is empty, but its other dimensions multiply to more than 2^24",
        ));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::DType;

    #[test]
    fn no_rows_take_any_shape() {
        let none = Column::list(vec![0], Column::scalars(DType::Int64, Buffer::default()));
        assert_eq!(none.shaped(&[Dim::Fixed(2), Dim::Fixed(usize::MAX)], Vec::new()).len(), 0);
    }
}
