//! Columns of CNTK's streams, for its binary and its text form: a vector for each step.

pub(crate) mod vectors;

use crate::buffer::Buffer;
use crate::column::{Column, Data, mark};
use crate::error::{Error, Partial, Result};
use crate::record::{Table, WantedField};
use crate::schema::DType;

pub(crate) struct Steps<'a> {
    pub want: &'a WantedField,
    /// Of `values`: the wanted dtype if it is a float that streams have, and otherwise the widest.
    pub dtype: DType,
    pub values: Buffer,
    pub indices: Buffer,
    /// For a sparse stream, in entries.
    pub step_ends: Vec<i64>,
    row_ends: Vec<i64>,
    missing: Vec<bool>,
}

impl<'a> Steps<'a> {
    pub fn new(want: &'a WantedField) -> Self {
        let dtype = if want.dtype == DType::Float32 { DType::Float32 } else { DType::Float64 };
        let (values, indices, missing) = Default::default();
        Self { want, dtype, values, indices, step_ends: vec![0], row_ends: vec![0], missing }
    }

    /// Whether a stored stream of this kind can be read as wanted.
    pub fn admit(&self, sparse: bool) -> Result<()> {
        let kind = |sparse| if sparse { "sparse" } else { "dense" };
        let expected = match self.want.sparse {
            _ if self.want.dtype.is_string() => self.want.dtype.name(),
            wanted if wanted != sparse => kind(wanted),
            _ => return Ok(()),
        };
        Err(Error::schema(format!("the stream is {} where {expected} is expected", kind(sparse))))
    }

    /// The values of a dense stream since the last row ended.
    pub fn open_values(&self) -> usize {
        self.values.len() / self.dtype.size() - self.row_ends[self.row_ends.len() - 1] as usize
    }

    pub fn end_row(&mut self, is_missing: bool) {
        if is_missing {
            mark(&mut self.missing, self.row_ends.len() - 1);
        }
        let end =
            if self.want.sparse { self.step_ends.len() - 1 } else { self.values.len() / self.dtype.size() };
        self.row_ends.push(end as i64);
    }

    fn finish(self, rows: usize) -> Partial<Column> {
        let Self { want, dtype, values, indices, step_ends: offsets, .. } = self;
        let items = if want.sparse {
            Column::of(offsets.len() - 1, Data::Sparse { dtype, dim: want.width, values, indices, offsets })
        } else if want.dtype.is_string() {
            Column::of_strings(false, [b""; 0])
        } else {
            Column::scalars(dtype, values)
        };
        let mut list = Column::list(self.row_ends, items).with_missing(self.missing);
        list.truncate(rows);
        if want.scalar { list.reshape(&[], &|_, _| Ok(0)) } else { Partial::whole(list) }
    }
}

/// The columns of the rows that were read without an error.
pub(crate) fn table(streams: Vec<Steps<'_>>, mut rows: Partial<usize>) -> Partial<Table> {
    let mut columns = Vec::new();
    for steps in streams {
        let want = steps.want;
        let Partial { good, error } = steps.finish(rows.good);
        if let Some(error) = error {
            rows = Partial { good: good.len(), error: Some(error.in_field(&want.label)) };
        }
        columns.push(good);
    }
    columns.iter_mut().for_each(|column| column.truncate(rows.good));
    rows.map(|len| Table { len, columns })
}

pub(crate) fn unexpected(name: &str) -> Error {
    Error::schema("the schema has no such stream").in_field(name).beyond_sample()
}
