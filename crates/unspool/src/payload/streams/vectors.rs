//! Fields as CNTK's streams, for writing: in each record, some vectors of one length.

use std::ops::Range;

use crate::column::{Column, Data, row_span};
use crate::error::{Partial, Result};
use crate::record::writing::mismatch;
use crate::schema::{DType, Dim, StoredField};

/// The length of a field's vectors, which only a sparse one may leave unknown.
pub(crate) fn dim_of(field: &StoredField) -> Result<Option<usize>> {
    let refuse = |cause: String, remedy| Err(mismatch(field, cause, remedy));
    if field.dtype.is_string() || field.dtype.complex_part().is_some() {
        let remedy = "raw(dtype=..., shape=...) when opening if it holds numbers, or leave it out";
        return refuse(format!("CNTK's formats hold real numbers, not {}", field.dtype), remedy);
    }
    let shape = field.shape();
    let vector =
        if matches!(shape[..], [Dim::Fixed(_)]) { &shape[..] } else { shape.get(1..).unwrap_or_default() };
    match vector.iter().map(Dim::fixed).product() {
        dim @ Some(1..=0x7fff_ffff) => Ok(dim),
        None if field.is_sparse => Ok(None),
        _ => refuse(
            "the vectors of a stream have one length, from 1 to 2^31 - 1".to_owned(),
            "tensor(shape=(None, dim))",
        ),
    }
}

/// Sparse as it is, and otherwise a flat list in each row.
pub(crate) fn flat(column: Column) -> Partial<Column> {
    if column.is_sparse() {
        Partial::whole(column)
    } else {
        column.flattened().map(Column::with_missing_emptied)
    }
}

/// A view of what [`flat`] gives.
pub(crate) struct Vectors<'a> {
    rows: &'a [i64],
    dim: usize,
    pub dtype: DType,
    pub values: &'a [u8],
    /// If it is sparse: where each vector's entries lie, and their indices.
    pub sparse: Option<(&'a [i64], &'a [i32])>,
}

impl<'a> Vectors<'a> {
    pub fn new(column: &'a Column, dim: Option<usize>) -> Self {
        let sparse = match &column.leaf().data {
            Data::Sparse { offsets, indices, .. } => Some((&offsets[..], indices.typed())),
            _ => None,
        };
        let (rows, values) =
            (column.offsets().unwrap_or_default(), column.leaf().values().map_or(&[][..], |it| it));
        Self {
            rows,
            dim: dim.filter(|_| sparse.is_none()).unwrap_or(1),
            dtype: column.dtype(),
            values,
            sparse,
        }
    }

    /// The numbers of a record's vectors.
    pub fn of_row(&self, row: usize) -> Range<usize> {
        let items = row_span(self.rows, row);
        items.start / self.dim..items.end / self.dim
    }

    /// The elements of these vectors.
    pub fn elements(&self, vectors: Range<usize>) -> Range<usize> {
        match self.sparse {
            Some((offsets, _)) => offsets[vectors.start] as usize..offsets[vectors.end] as usize,
            None => vectors.start * self.dim..vectors.end * self.dim,
        }
    }
}
