//! The values of one field in many records, with no object per record.

mod arrow;
mod cast;
mod conform;
mod default;
mod export;
mod gather;
mod import;
pub(crate) mod json;
mod nested;
mod reshape;
mod row_bytes;
mod sparse;
mod unnest;
mod value;

use std::ops::Range;

pub(crate) use arrow::{arrow_array, arrow_field};
pub(crate) use cast::append_cast;
pub(crate) use default::{OnMissing, push_number, scalar_of_json};
pub(crate) use export::{export_root, fitted};
pub(crate) use gather::Gathered;
pub use gather::Gatherer;
pub use import::{NOTE, imported_names};
pub(crate) use import::{categories, import, next_slice};
pub(crate) use nested::{is_json, member_of, pack};
pub(crate) use reshape::{Sizes, check_extent};
pub(crate) use row_bytes::take_word;
pub(crate) use sparse::SPARSE_PARTS;
pub use value::{Array, Items, Sparse, Value};

use crate::buffer::Buffer;
use crate::error::{Error, Partial};
use crate::schema::{DType, Element};

/// One field of a batch.
#[derive(Clone, Debug)]
pub struct Column {
    pub(crate) len: usize,
    /// Rows past the end of this are present, so it is empty where none is missing.
    pub(crate) missing: Vec<bool>,
    pub(crate) data: Data,
    /// What its strings are, once they have been checked to be that.
    pub(crate) document: Option<Document>,
}

/// A value that is a structure and no tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Document {
    /// JSON in UTF-8. As in Python, `NaN` and `Infinity` may stand in it.
    Json,
    /// MessagePack.
    MessagePack,
    /// A NumPy `.npz` file.
    Npz,
}

/// The layouts. `offsets` has one more entry than there are rows, and starts at 0.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the variants describe their fields")]
pub enum Data {
    /// Numbers of one shape. A missing row is zeros.
    Dense { dtype: DType, shape: Vec<usize>, values: Buffer },
    /// Bytes, or valid UTF-8 if `text`.
    Strings { text: bool, values: Buffer, offsets: Vec<i64> },
    /// Any number of items in each row.
    List { offsets: Vec<i64>, items: Box<Column> },
    /// Numbers whose shape varies: `rank` entries of `shapes` a row, and `offsets` in elements.
    Tensors { dtype: DType, rank: usize, values: Buffer, offsets: Vec<i64>, shapes: Vec<i64> },
    /// A vector in each row, as values and their `i32` indices. Only ever the items of a list.
    Sparse { dtype: DType, dim: Option<usize>, values: Buffer, indices: Buffer, offsets: Vec<i64> },
}

/// What the rows `rows` cover of the values or items.
#[inline]
pub(crate) fn span(offsets: &[i64], rows: Range<usize>) -> Range<usize> {
    offsets[rows.start] as usize..offsets[rows.end] as usize
}

#[inline]
pub(crate) fn row_span(offsets: &[i64], row: usize) -> Range<usize> {
    span(offsets, row..row + 1)
}

/// Whether each string is UTF-8: all are together, and none starts within a character.
pub(crate) fn is_text(values: &[u8], offsets: &[i64]) -> bool {
    simdutf8::basic::from_utf8(values)
        .is_ok_and(|text| offsets.iter().all(|&at| text.is_char_boundary(at as usize)))
}

fn scaled(range: Range<usize>, by: usize) -> Range<usize> {
    range.start * by..range.end * by
}

fn row_size(dtype: DType, shape: &[usize]) -> usize {
    // A column with no rows has the shape that its first value claimed, however large.
    shape.iter().fold(dtype.size(), |size, &dim| size.saturating_mul(dim))
}

/// Marks a row in flags that may be shorter than the column.
#[inline]
pub(crate) fn mark(missing: &mut Vec<bool>, row: usize) {
    if missing.len() <= row {
        missing.resize(row + 1, false);
    }
    missing[row] = true;
}

impl Column {
    pub(crate) fn scalars(dtype: DType, values: Buffer) -> Self {
        Self::of(values.len() / dtype.size(), Data::Dense { dtype, shape: Vec::new(), values })
    }

    pub(crate) fn strings(text: bool, values: Buffer, offsets: Vec<i64>) -> Self {
        Self::of(offsets.len() - 1, Data::Strings { text, values, offsets })
    }

    pub(crate) fn of_strings<T: AsRef<[u8]>>(text: bool, strings: impl IntoIterator<Item = T>) -> Self {
        let (mut values, mut offsets) = (Buffer::default(), vec![0]);
        for string in strings {
            values.extend(string.as_ref());
            offsets.push(values.len() as i64);
        }
        Self::strings(text, values, offsets)
    }

    pub(crate) fn list(offsets: Vec<i64>, items: Self) -> Self {
        Self::of(offsets.len() - 1, Data::List { offsets, items: Box::new(items) })
    }

    pub(crate) fn of(len: usize, data: Data) -> Self {
        Self { len, missing: Vec::new(), data, document: None }
    }

    pub(crate) fn with_missing(mut self, missing: Vec<bool>) -> Self {
        self.missing = missing;
        self.missing.truncate(self.len);
        self
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether this row has no value.
    #[inline]
    pub fn is_missing(&self, row: usize) -> bool {
        self.missing.get(row) == Some(&true)
    }

    pub(crate) fn any_missing(&self) -> bool {
        // Unlike a search, this vectorises.
        self.missing.iter().fold(false, |any, missing| any | missing)
    }

    /// The elements of all rows, flat, if they are of type `T`. Bools, bytes and text are `u8`.
    ///
    /// A missing row of a fixed shape is zeros.
    pub fn elements<T: Element>(&self) -> Option<&[T]> {
        match &self.data {
            Data::Dense { dtype, values, .. }
            | Data::Tensors { dtype, values, .. }
            | Data::Sparse { dtype, values, .. } => value::elements(*dtype, values),
            Data::Strings { values, .. } => value::elements(DType::UInt8, values),
            Data::List { items, .. } => items.elements(),
        }
    }

    /// Where each row starts and the last one ends, unless all have one shape.
    ///
    /// It counts along the first dimension, or in elements where other dimensions vary too.
    pub fn offsets(&self) -> Option<&[i64]> {
        match &self.data {
            Data::Dense { .. } => None,
            Data::Strings { offsets, .. }
            | Data::List { offsets, .. }
            | Data::Tensors { offsets, .. }
            | Data::Sparse { offsets, .. } => Some(offsets),
        }
    }

    /// The length of a row along its first dimension; 0 if it is missing.
    pub(crate) fn first_dimension(&self, row: usize) -> usize {
        match &self.data {
            _ if self.is_missing(row) => 0,
            Data::Dense { shape, .. } => shape.first().copied().unwrap_or(1),
            Data::List { offsets, .. } => row_span(offsets, row).len(),
            Data::Tensors { rank, shapes, .. } => shapes[row * rank] as usize,
            Data::Strings { .. } | Data::Sparse { .. } => 1,
        }
    }

    /// What its bytes are, if they are documents.
    #[doc(hidden)]
    pub fn document(&self) -> Option<Document> {
        self.document
    }

    /// The number of rows, a flag for each if any is missing, and the buffers.
    #[doc(hidden)]
    pub fn into_parts(mut self) -> (usize, Option<Vec<bool>>, Data) {
        let missing = self.any_missing().then(|| {
            self.missing.resize(self.len, false);
            self.missing
        });
        (self.len, missing, self.data)
    }

    /// Bytes of memory in use.
    pub(crate) fn size(&self) -> usize {
        match &self.data {
            Data::Dense { values, .. } => values.len(),
            Data::Sparse { values, indices, offsets, .. } => values.len() + indices.len() + 8 * offsets.len(),
            Data::Strings { values, offsets, .. } => values.len() + 8 * offsets.len(),
            Data::List { offsets, items } => items.size() + 8 * offsets.len(),
            Data::Tensors { values, offsets, shapes, .. } => {
                values.len() + 8 * (offsets.len() + shapes.len())
            }
        }
    }

    /// Keeps the first `rows`, and drops whatever a half-read row has left behind them.
    pub(crate) fn truncate(&mut self, rows: usize) {
        let rows = rows.min(self.len);
        self.len = rows;
        self.missing.truncate(rows);
        let cut = |offsets: &mut Vec<i64>| {
            offsets.truncate(rows + 1);
            offsets[rows] as usize
        };
        match &mut self.data {
            Data::Dense { dtype, shape, values } => values.truncate(rows * row_size(*dtype, shape)),
            Data::Strings { values, offsets, .. } => values.truncate(cut(offsets)),
            Data::List { offsets, items } => items.truncate(cut(offsets)),
            Data::Sparse { dtype, values, indices, offsets, .. } => {
                values.truncate(cut(offsets) * dtype.size());
                indices.truncate(cut(offsets) * 4);
            }
            Data::Tensors { dtype, rank, values, offsets, shapes } => {
                values.truncate(cut(offsets) * dtype.size());
                shapes.truncate(rows * *rank);
            }
        }
    }

    /// Keeps the rows before the first that `check` refuses.
    pub(crate) fn checked(
        mut self,
        mut check: impl FnMut(&Self, usize) -> Result<(), Error>,
    ) -> Partial<Self> {
        let found = (0..self.len).find_map(|row| Some((row, check(&self, row).err()?)));
        let error = found.map(|(row, error)| {
            self.truncate(row);
            error
        });
        Partial { good: self, error }
    }

    /// The rows of a column of bytes or text. A missing one is empty.
    pub(crate) fn each_string(&self) -> impl Iterator<Item = &[u8]> {
        let Data::Strings { values, offsets, .. } = &self.data else { unreachable!("codecs read bytes") };
        (0..self.len).map(|row| &values[row_span(offsets, row)])
    }

    /// Bytes as a format hands them over: scalars or lists of one. For numbers, all must be missing.
    pub(crate) fn into_wanted(self, dtype: DType, scalar: bool) -> Self {
        let present: Vec<usize> = (0..self.len).filter(|&row| !self.is_missing(row)).collect();
        let Data::Strings { values, offsets, .. } = self.data else { unreachable!("members are bytes") };
        let items = match (dtype.is_string(), scalar) {
            (true, true) => return Self::strings(false, values, offsets).with_missing(self.missing),
            (true, false) => Self::strings(
                false,
                values,
                [0].into_iter().chain(present.iter().map(|row| offsets[row + 1])).collect(),
            ),
            (false, _) => Self::scalars(dtype, Buffer::default()),
        };
        let ends = (0..=self.len).map(|row| present.partition_point(|&earlier| earlier < row) as i64);
        let list = Self::list(ends.collect(), items).with_missing(self.missing);
        if scalar { list.shaped(&[], Vec::new()) } else { list }
    }

    /// From lists of bytes to their only item. An empty list is missing, and so is a list of one null.
    pub(crate) fn at_most_one(mut self) -> Partial<Self> {
        let Data::List { offsets, items } = &self.data else { return Partial::whole(self) };
        let is_absent =
            |span: Range<usize>| span.is_empty() || (span.len() == 1 && items.is_missing(span.start));
        (0..self.len)
            .filter(|&row| is_absent(row_span(offsets, row)))
            .for_each(|row| mark(&mut self.missing, row));
        self.reshape(&[], &|_, _| Ok(0))
    }

    /// Changes the items of a list one for one.
    pub(crate) fn map_items(self, change: impl FnOnce(Self, &[i64]) -> Partial<Self>) -> Partial<Self> {
        let Data::List { offsets, items } = self.data else { unreachable!("only lists have items") };
        change(*items, &offsets).map(|items| {
            let whole_rows = offsets[1..].partition_point(|&end| end as usize <= items.len);
            let mut column = Self::list(offsets, items).with_missing(self.missing);
            column.truncate(whole_rows);
            column
        })
    }

    /// No rows, in this layout, with room for `bytes` of values.
    fn empty_like(&self, bytes: usize) -> Self {
        let room = || Buffer::with_capacity(bytes);
        match &self.data {
            Data::Dense { dtype, shape, .. } => {
                Self::of(0, Data::Dense { dtype: *dtype, shape: shape.clone(), values: room() })
            }
            Data::Strings { text, .. } => {
                Self { document: self.document, ..Self::strings(*text, room(), vec![0]) }
            }
            Data::List { items, .. } => Self::list(vec![0], items.empty_like(bytes)),
            &Data::Sparse { dtype, dim, .. } => {
                Self::of(0, Data::Sparse { dtype, dim, values: room(), indices: room(), offsets: vec![0] })
            }
            &Data::Tensors { dtype, rank, .. } => Self::of(
                0,
                Data::Tensors { dtype, rank, values: room(), offsets: vec![0], shapes: Vec::new() },
            ),
        }
    }

    /// Bytes of values in these rows.
    pub(crate) fn value_bytes(&self, rows: Range<usize>) -> usize {
        match &self.data {
            Data::Dense { dtype, shape, .. } => rows.len() * row_size(*dtype, shape),
            Data::Strings { offsets, .. } => span(offsets, rows).len(),
            Data::List { offsets, items } => items.value_bytes(span(offsets, rows)),
            Data::Tensors { dtype, offsets, .. } | Data::Sparse { dtype, offsets, .. } => {
                span(offsets, rows).len() * dtype.size()
            }
        }
    }

    /// Copies rows of columns of this layout into one.
    pub(crate) fn joined<'a>(&self, parts: impl Iterator<Item = (&'a Self, Range<usize>)> + Clone) -> Self {
        let mut out = self.empty_like(parts.clone().map(|(column, rows)| column.value_bytes(rows)).sum());
        parts.for_each(|(column, rows)| out.append(column, rows));
        out
    }

    pub(crate) fn append(&mut self, other: &Self, rows: Range<usize>) {
        let flags = other.missing.get(rows.start..rows.end.min(other.missing.len())).unwrap_or_default();
        if flags.contains(&true) {
            self.missing.resize(self.len, false);
            self.missing.extend(flags);
        }
        self.len += rows.len();
        let follow = |offsets: &mut Vec<i64>, theirs: &[i64]| {
            let shift = offsets[offsets.len() - 1] - theirs[rows.start];
            offsets.extend(theirs[rows.start + 1..=rows.end].iter().map(|end| end + shift));
            span(theirs, rows.clone())
        };
        match (&mut self.data, &other.data) {
            (Data::Dense { dtype, shape, values }, Data::Dense { values: theirs, .. }) => {
                values.extend(&theirs[scaled(rows, row_size(*dtype, shape))]);
            }
            (Data::Strings { values, offsets, .. }, Data::Strings { values: theirs, offsets: ends, .. }) => {
                values.extend(&theirs[follow(offsets, ends)]);
            }
            (Data::List { offsets, items }, Data::List { offsets: ends, items: theirs }) => {
                items.append(theirs, follow(offsets, ends));
            }
            (
                Data::Tensors { dtype, rank, values, offsets, shapes },
                Data::Tensors { values: theirs, offsets: ends, shapes: their_shapes, .. },
            ) => {
                values.extend(&theirs[scaled(follow(offsets, ends), dtype.size())]);
                shapes.extend(&their_shapes[scaled(rows, *rank)]);
            }
            (
                Data::Sparse { dtype, values, indices, offsets, .. },
                Data::Sparse { values: theirs, indices: their_indices, offsets: ends, .. },
            ) => {
                let entries = follow(offsets, ends);
                values.extend(&theirs[scaled(entries.clone(), dtype.size())]);
                indices.extend(&their_indices[scaled(entries, 4)]);
            }
            _ => unreachable!("a field has one layout"),
        }
    }
}
