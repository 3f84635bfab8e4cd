//! Reading a field whose shape differs from folder to folder, such as the actions of two robots.

use crate::buffer::Buffer;
use crate::catalog::Catalog;
use crate::column::Column;
use crate::error::{Error, Partial};
use crate::record::{FieldStorage, Format, ParseRequest, Parser, Run, Table};
use crate::schema::{Declaration, Dim, FieldPlace, StoredField};

impl Catalog {
    /// As [`Format::storage`], but a field that [`Self::parser`] shapes arrives as from a typed format.
    pub fn storage(&self, format: &dyn Format, name: &str) -> FieldStorage {
        if self.fields.shapes.contains_key(name) { FieldStorage::Typed } else { format.storage(name) }
    }

    /// The format's parser, followed by shaping where the folders differ.
    pub fn parser(&self, format: &dyn Format, mut request: ParseRequest) -> Box<dyn Parser> {
        let mut fields = Vec::new();
        for (column, want) in
            request.wants.iter_mut().enumerate().filter(|(_, it)| it.place == FieldPlace::Value)
        {
            let Some(dims) = self.fields.shapes.get(&want.name) else { continue };
            let Some(finished) = want.finished.take() else { continue };
            (want.scalar, want.width) = (false, None);
            let shapes = self.shards.iter().map(|shard| {
                shard
                    .metadata
                    .as_ref()?
                    .features
                    .as_ref()?
                    .get(&want.name)?
                    .declaration
                    .as_ref()
                    .map(Declaration::record_shape)
            });
            fields.push(Reshaped { column, dims: dims.clone(), shapes: shapes.collect(), finished });
        }
        let inner = format.parser(request);
        if fields.is_empty() { inner } else { Box::new(Reshaping { inner, fields }) }
    }
}

struct Reshaping {
    inner: Box<dyn Parser>,
    fields: Vec<Reshaped>,
}

struct Reshaped {
    column: usize,
    dims: Vec<Dim>,
    /// For each shard, the shape that its folder gives.
    shapes: Vec<Option<Vec<Dim>>>,
    finished: StoredField,
}

impl Parser for Reshaping {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        let Partial { good: Table { mut len, mut columns }, mut error } = self.inner.parse(runs, scratch);
        let shards = runs.iter().flat_map(|run| run.rows.clone().map(|row| run.block.place(row).0.index));
        let shards: Vec<usize> = shards.collect();
        for field in &self.fields {
            let size = |dim: &Dim, row: usize| {
                let size = match (dim, &field.shapes[shards[row]]) {
                    (Dim::Listed { axis, .. }, Some(shape)) => shape[*axis].fixed(),
                    _ => None,
                };
                size.ok_or_else(|| Error::schema("the features.json of this file's folder gives it no shape"))
            };
            let flat = std::mem::replace(&mut columns[field.column], Column::absent(0, &field.finished));
            let shaped = flat.reshape(&field.dims, &size).then(|it| it.convert(&field.finished, false));
            if shaped.good.len() < len {
                (len, error) = (shaped.good.len(), shaped.error.map(|it| it.in_field(&field.finished.name)));
            }
            columns[field.column] = shaped.good;
        }
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: Table { len, columns }, error }
    }
}
