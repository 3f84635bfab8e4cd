//! Records as columns, one record among them, and the iterators that give both.

mod cuts;
mod iterators;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, FieldRef, SchemaRef};

pub(crate) use cuts::Cut;
pub use iterators::{ArrowBatches, Batches, Records};

use crate::codec::for_arrow;
use crate::column::{Column, Value, arrow_field, export_root, fitted};
use crate::error::Error;
use crate::record::OpenFile;
use crate::schema::arrow_types::ArrowColumn;
use crate::schema::{Field, Schema, hugging_face};

/// Consecutive records, with a column for each field of the schema.
#[derive(Clone, Debug)]
pub struct Batch {
    pub(crate) schema: Arc<Schema>,
    pub(crate) len: usize,
    pub(crate) columns: Vec<Column>,
    /// The file, number and offset of each record, if the plan asks for them.
    pub(crate) places: Vec<(Arc<OpenFile>, u64, u64)>,
}

impl Batch {
    pub(crate) fn new(schema: &Arc<Schema>, len: usize, columns: Vec<Column>) -> Self {
        Self { schema: schema.clone(), len, columns, places: Vec::new() }
    }

    /// The file, by its number, and the record in it of each row, if they are known.
    #[doc(hidden)]
    pub fn places(&self) -> impl Iterator<Item = (usize, u64)> {
        self.places.iter().map(|(file, record, _)| (file.index, *record))
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The columns, in the order of the schema.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The fields of the columns.
    #[doc(hidden)]
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The column of a field.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.schema.fields.iter().position(|field| field.name == name).map(|index| &self.columns[index])
    }

    /// Gives up the columns.
    #[doc(hidden)]
    pub fn into_columns(self) -> Vec<Column> {
        self.columns
    }

    pub(crate) fn size(&self) -> usize {
        size_of::<Self>()
            + self.columns.iter().map(|column| size_of::<Column>() + column.size()).sum::<usize>()
    }

    /// Copies rows of batches with this schema into one.
    pub(crate) fn joined(&self, parts: &[(&Self, Range<usize>)]) -> Self {
        let column = |(index, column): (usize, &Column)| {
            column.joined(parts.iter().map(move |(batch, rows)| (&batch.columns[index], rows.clone())))
        };
        let columns = self.columns.iter().enumerate().map(column).collect();
        let places = parts
            .iter()
            .filter_map(|(batch, rows)| batch.places.get(rows.clone()))
            .flatten()
            .cloned()
            .collect();
        Self {
            schema: self.schema.clone(),
            len: parts.iter().map(|(_, rows)| rows.len()).sum(),
            columns,
            places,
        }
    }

    /// No records, and no fields.
    pub(crate) fn nothing() -> Self {
        Self {
            schema: Arc::new(Schema { fields: Vec::new() }),
            len: 0,
            columns: Vec::new(),
            places: Vec::new(),
        }
    }

    /// Of at least one batch.
    pub(crate) fn concatenated(mut parts: Vec<Self>) -> Self {
        match &parts[..] {
            [first, _, ..] => {
                first.joined(&parts.iter().map(|part| (part, 0..part.len())).collect::<Vec<_>>())
            }
            _ => parts.remove(0),
        }
    }

    /// For an empty batch, the Arrow schema of all batches like it.
    pub(crate) fn arrow_schema(&self, kept: &[Option<ArrowColumn>]) -> Result<SchemaRef, Error> {
        let one = |(nth, (field, column)): (usize, (&Field, &Column))| {
            let kept = kept.get(nth).and_then(|it| fitted(it.as_ref()?, &field.name, column));
            let plain = || arrow_field(&field.name, &for_arrow(column.clone())).map(ArrowColumn::of);
            Ok(hugging_face::with_labels(kept.map_or_else(plain, Ok).map_err(refused)?, field.class_names()))
        };
        let columns = self.schema.fields.iter().zip(&self.columns).enumerate().map(one);
        Ok(Arc::new(hugging_face::schema(columns.collect::<Result<_, Error>>()?)))
    }

    pub(crate) fn into_arrow(
        self,
        schema: SchemaRef,
        kept: &[Option<ArrowColumn>],
    ) -> Result<RecordBatch, Error> {
        let one = |(nth, (column, field)): (usize, (Column, &FieldRef))| {
            let categories = kept.get(nth).and_then(Option::as_ref).map_or(&[][..], |it| &it.categories);
            let is_json = field.extension_type_name() == Some("arrow.json");
            export_root(if is_json { for_arrow(column) } else { column }, field, false, categories)
        };
        let arrays =
            self.columns.into_iter().zip(schema.fields()).enumerate().map(one).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(self.len));
        RecordBatch::try_new_with_options(schema, arrays, &options).map_err(refused)
    }
}

fn refused(error: ArrowError) -> Error {
    Error::schema(error.to_string())
}

/// One record. It keeps the records around it in memory.
#[derive(Clone, Debug)]
pub struct Record {
    pub(crate) batch: Arc<Batch>,
    pub(crate) row: usize,
}

impl Record {
    pub(crate) fn seed(&self) -> u64 {
        self.batch
            .places
            .get(self.row)
            .map_or(0, |(file, record, _)| crate::hash::seed(&[file.index as u64, *record]))
    }

    /// The file, by its number, and the record in it, if they are known.
    #[doc(hidden)]
    pub fn place(&self) -> Option<(usize, u64)> {
        self.batch.places.get(self.row).map(|(file, record, _)| (file.index, *record))
    }

    /// Adds this record's place to an error, if it is known.
    #[doc(hidden)]
    pub fn locate(&self, error: Error) -> Error {
        match self.batch.places.get(self.row) {
            Some((file, record, offset)) => file.locate(error, *record, *offset),
            None => error,
        }
    }

    /// An error about one of this record's fields.
    #[doc(hidden)]
    pub fn error(&self, field: &str, cause: String) -> Error {
        self.locate(Error::schema(cause).in_field(field))
    }

    /// The value of a field, or `None` if the schema has no such field.
    pub fn get(&self, name: &str) -> Option<Value<'_>> {
        self.batch.column(name).map(|column| column.value(self.row))
    }

    /// Writes it as a JSON object on one line, as `unspool cat` does.
    pub fn write_json(&self, out: &mut impl std::io::Write) -> std::io::Result<()> {
        crate::display::write_json_object(out, self.iter())
    }

    /// Each field's name and value, in the order of the schema.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Value<'_>)> {
        let fields = self.batch.schema.fields.iter().zip(&self.batch.columns);
        fields.map(|(field, column)| (field.name(), column.value(self.row)))
    }
}
