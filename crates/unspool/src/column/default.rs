//! What becomes of a value that a record lacks.

use serde_json::Value as Json;

use super::cast::cast_number;
use super::{Column, Data};
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::schema::{DType, Dim, Number, bytes_of_json, number_of_json, with_number_type};
use crate::text::shape_text;

/// What a missing row becomes.
#[derive(Clone)]
pub(crate) enum OnMissing {
    Missing,
    /// What a missing row already holds: no items, or zeros.
    Blank,
    Refused,
    /// The one row of this column.
    Filled(Column),
}

impl OnMissing {
    pub fn new(default: Option<&Json>, dtype: DType, dims: &[Dim]) -> Result<Self> {
        Ok(match default {
            None if dims.first() == Some(&Dim::Any) && dims[1..].iter().all(|dim| dim.fixed().is_some()) => {
                Self::Blank
            }
            None if dims.first() == Some(&Dim::Any) && !dims[1..].contains(&Dim::Any) => {
                Self::Filled(default_row(&Json::Array(Vec::new()), dtype, dims)?)
            }
            None => Self::Refused,
            Some(Json::Null) => Self::Missing,
            Some(default) => {
                let row = default_row(default, dtype, dims)?;
                let blank = match &row.data {
                    Data::Dense { values, .. } => values.iter().all(|&byte| byte == 0),
                    Data::Tensors { .. } => false,
                    _ => row.offsets() == Some(&[0, 0]),
                };
                if blank { Self::Blank } else { Self::Filled(row) }
            }
        })
    }

    pub fn apply(&self, mut column: Column) -> Partial<Column> {
        if !column.any_missing() {
            return Partial::whole(column);
        }
        match (self, &mut column.data) {
            (Self::Missing, _) => return Partial::whole(column),
            (Self::Blank, _) => {}
            (Self::Refused, _) => {
                let absent = || {
                    Error::schema("the value is missing")
                        .remedy("Declare a default; default=None keeps it missing")
                };
                return column
                    .checked(|column, row| if column.is_missing(row) { Err(absent()) } else { Ok(()) });
            }
            (
                Self::Filled(Column { data: Data::Dense { values: default, .. }, .. }),
                Data::Dense { values, .. },
            ) => {
                for (row, _) in values
                    .chunks_exact_mut(default.len())
                    .zip(&column.missing)
                    .filter(|(_, missing)| **missing)
                {
                    row.copy_from_slice(default);
                }
            }
            (Self::Filled(default), _) => {
                let part =
                    |row| if column.is_missing(row) { (default, 0..1) } else { (&column, row..row + 1) };
                return Partial::whole(column.joined((0..column.len).map(part)));
            }
        }
        column.missing = Vec::new();
        Partial::whole(column)
    }
}

/// A scalar fills the fixed dimensions; an array must have the number of values that the shape takes.
fn default_row(default: &Json, dtype: DType, dims: &[Dim]) -> Result<Column> {
    let refuse = || {
        let shown = if default.is_object() { "of bytes".to_owned() } else { default.to_string() };
        Error::argument(format!("the default {shown:.60} does not fit {dtype} of shape {}", shape_text(dims)))
    };
    let mut leaves = Vec::new();
    flatten(default, &mut leaves);
    if !default.is_array() {
        leaves = vec![default; dims.iter().filter_map(Dim::fixed).product()];
    }
    let flat = if dtype.is_string() {
        let strings: Option<Vec<_>> = leaves.into_iter().map(bytes_of_json).collect();
        Column::of_strings(false, strings.ok_or_else(refuse)?)
            .cast(dtype)
            .into_result()
            .map_err(|_| refuse())?
    } else {
        let mut values = Buffer::default();
        for leaf in leaves {
            push_number(&mut values, number_of_json(leaf).ok_or_else(refuse)?, dtype).ok_or_else(refuse)?;
        }
        Column::scalars(dtype, values)
    };
    // A dimension that another field gives is as the default's own nesting has it.
    let own: Vec<&Vec<Json>> =
        std::iter::successors(default.as_array(), |items| items.first()?.as_array()).collect();
    let nests_alike = own.len() == dims.len()
        && dims.iter().zip(&own).all(|(dim, items)| dim.fixed().is_none_or(|size| size == items.len()));
    if own.len() > 1 && !(nests_alike && own.iter().map(|items| items.len()).product::<usize>() == flat.len) {
        return Err(refuse());
    }
    // Several open dimensions, too, are as the default nests.
    let several = dims.iter().filter(|dim| **dim == Dim::Any).count() > 1;
    let stated: Vec<Dim> = dims
        .iter()
        .map(|dim| if several && *dim == Dim::Any { Dim::from("") } else { dim.clone() })
        .collect();
    let dims = &stated;
    let own_size = |wanted: &Dim, _| {
        let depth = dims.iter().position(|dim| std::ptr::eq(dim, wanted)).unwrap_or(0);
        Ok(own.get(depth).map_or(usize::from(own.is_empty()), |items| items.len()))
    };
    Column::list(vec![0, flat.len as i64], flat).reshape(dims, &own_size).into_result().map_err(|_| refuse())
}

/// One row, if `value` is a scalar of this dtype.
pub(crate) fn scalar_of_json(value: &Json, dtype: DType) -> Option<Column> {
    default_row(value, dtype, &[]).ok().filter(|_| !value.is_array())
}

fn flatten<'a>(value: &'a Json, leaves: &mut Vec<&'a Json>) {
    match value {
        Json::Array(items) => items.iter().for_each(|item| flatten(item, leaves)),
        leaf => leaves.push(leaf),
    }
}

pub(crate) fn push_number(values: &mut Buffer, number: Number, dtype: DType) -> Option<()> {
    with_number_type!(dtype, T => values.push(cast_number::<T>(number, dtype)?), _ => {
        let part = dtype.complex_part()?;
        push_number(values, number, part)?;
        values.push_zeros(part.size());
    });
    Some(())
}
