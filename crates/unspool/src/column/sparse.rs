//! Sparse vectors as two lists of lists, and back.

use super::{Column, Data, row_span, span};
use crate::error::{Error, Partial};
use crate::schema::{DType, Dim, StoredField};

/// The endings of the two fields that stand for a sparse one.
pub(crate) const SPARSE_PARTS: [&str; 2] = ["/indices", "/values"];

impl Column {
    pub(crate) fn is_sparse(&self) -> bool {
        matches!(self.leaf().data, Data::Sparse { .. })
    }

    /// The indices and the values of each step.
    pub(crate) fn into_sparse_parts(self) -> [Self; 2] {
        let Data::List { offsets: rows, items } = self.data else { unreachable!("it is sparse") };
        let Data::Sparse { dtype, values, indices, offsets, .. } = items.data else {
            unreachable!("it is sparse")
        };
        [(DType::Int32, indices), (dtype, values)].map(|(dtype, elements)| {
            let steps = Self::list(offsets.clone(), Self::scalars(dtype, elements));
            Self::list(rows.clone(), steps).with_missing(self.missing.clone())
        })
    }

    /// Stops at a row in which the two disagree.
    pub(crate) fn of_sparse_parts(indices: Self, values: Self, dim: Option<usize>) -> Partial<Self> {
        let dtype = Some(values.dtype()).filter(|it| !it.is_string() && it.complex_part().is_none());
        let lists = |part: Self, dtype| {
            let steps = part.convert(&StoredField::new("", dtype, 1, &[Dim::Any]), true);
            steps.then(|steps| steps.within(1, &mut Self::without_gaps))
        };
        let (indices, values) =
            (lists(indices, DType::Int32), lists(values, dtype.unwrap_or(DType::Float32)));
        let error =
            if indices.good.len < values.good.len { indices.error } else { values.error.or(indices.error) };
        let (mut indices, mut values) = (indices.good, values.good);
        values.truncate(indices.len);
        let agreeing = values.checked(|values, row| match lengths(values, row).eq(lengths(&indices, row)) {
            true if values.is_missing(row) == indices.is_missing(row) => Ok(()),
            _ => Err(Error::schema("its indices and its values differ in number")),
        });
        let joined = Partial { good: agreeing.good, error: agreeing.error.or(error) }.map(|values| {
            indices.truncate(values.len);
            let [(rows, offsets, dtype, elements), (.., indices)] = [values.data, indices.data].map(|part| {
                let Data::List { offsets: rows, items } = part else { unreachable!("it has steps") };
                let Data::List { offsets, items } = items.data else { unreachable!("which are lists") };
                let Data::Dense { dtype, values, .. } = items.data else { unreachable!("of numbers") };
                (rows, offsets, dtype, values)
            });
            let steps = Self::of(
                offsets.len() - 1,
                Data::Sparse { dtype, dim: None, values: elements, indices, offsets },
            );
            Self::list(rows, steps).with_missing(values.missing)
        });
        joined.then(|column| column.with_dim(dim))
    }

    /// Stops at an index outside `dim`.
    pub(super) fn with_dim(mut self, wanted: Option<usize>) -> Partial<Self> {
        if let Data::List { items, .. } = &mut self.data
            && let Data::Sparse { dim, .. } = &mut items.data
        {
            *dim = wanted;
        }
        self.checked(|column, row| {
            let (Some(rows), Data::Sparse { indices, offsets, .. }) = (column.offsets(), &column.leaf().data)
            else {
                unreachable!("it is sparse")
            };
            let is_outside = |index: &&i32| **index < 0 || wanted.is_some_and(|dim| **index as usize >= dim);
            match indices.typed::<i32>()[span(offsets, row_span(rows, row))].iter().find(is_outside) {
                Some(index) => Err(Error::schema(format!("the index {index} lies outside its dimension"))),
                None => Ok(()),
            }
        })
    }
}

/// The length of each step in a row.
fn lengths(part: &Column, row: usize) -> impl Iterator<Item = usize> {
    let Data::List { offsets, items } = &part.data else { unreachable!("it has steps") };
    row_span(offsets, row).map(|step| items.offsets().map_or(0, |ends| row_span(ends, step).len()))
}
