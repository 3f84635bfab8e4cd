//! Records as Arrow's record batches: stored columns as they were, and other fields with our notes.

use std::fmt::Display;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, SchemaRef};

use super::Fields;
use crate::codec::ImageFormat;
use crate::column::{Column, Data, NOTE, arrow_field, export_root, fitted};
use crate::error::{Error, Result};
use crate::record::writing::Records;
use crate::schema::arrow_types::{
    ArrowColumn, is_file, map_leaves, members, with_extension, with_marked_tensors,
};
use crate::schema::{DType, Dim, Encoding, StoredField, hugging_face};

/// `refused` makes the container's error from the reason why it cannot hold them.
pub(crate) fn schema(sample: &Records, refused: fn(&dyn Display) -> Error) -> Result<SchemaRef> {
    if sample.fields.is_empty() && sample.len > 0 {
        return Err(refused(&"records without any field"));
    }
    let mut columns = Vec::new();
    for (field, column) in sample.fields.iter().zip(&sample.columns) {
        if column.shape().contains(&Dim::Fixed(0)) {
            return Err(refused(&"a dimension that is always 0")
                .remedy("Declare it as None")
                .in_field(&field.name));
        }
        let kept =
            field.arrow.as_ref().and_then(|it| fitted(it, &field.name, &column.joined(std::iter::empty())));
        let own = kept.map_or_else(|| noted(field, column, &sample.fields), Ok).map_err(|it| refused(&it))?;
        columns.push(hugging_face::with_labels(own, field.class_names.as_deref()));
    }
    let schema = Arc::new(hugging_face::schema(columns));
    // A member beside its own struct could not be read back.
    Fields::of(&schema).map_err(|error| {
        let name = error.field().unwrap_or_default();
        refused(&"a member of a struct has this name too").remedy("Rename one of them").in_field(name)
    })?;
    Ok(schema)
}

/// In types that `datasets` knows, where there are any.
fn noted(field: &StoredField, sample: &Column, all: &[StoredField]) -> Result<ArrowColumn, ArrowError> {
    let mut own = with_marked_tensors(&arrow_field(&field.name, &sample.joined(std::iter::empty()))?);
    let has_images = has_images(field, sample);
    if has_images {
        let file =
            vec![Field::new("bytes", DataType::Binary, true), Field::new("path", DataType::Utf8, true)];
        own =
            map_leaves(&own, &mut |leaf| leaf.clone().with_data_type(DataType::Struct(file.clone().into())));
    } else if field.encoding() == Some(Encoding::Json) && field.rank() == 0 {
        own = with_extension(&own.with_data_type(DataType::Utf8), "arrow.json");
    } else if let Some(time_type) = field.time_type.as_ref().filter(|_| members(&own).is_none()) {
        own = map_leaves(&own, &mut |leaf| leaf.clone().with_data_type(time_type.clone()));
    }
    own.metadata_mut().insert(NOTE, field.to_arrow_note(all));
    Ok(ArrowColumn { feature: has_images.then(|| hugging_face::images(&own)), ..ArrowColumn::of(own) })
}

fn has_images(field: &StoredField, sample: &Column) -> bool {
    let leaf = sample.leaf();
    if field.dtype != DType::Bytes || !matches!(leaf.data, Data::Strings { .. }) {
        return false;
    }
    let mut files = leaf.each_string().filter(|it| !it.is_empty()).peekable();
    match field.encoding() {
        Some(encoding) => encoding.as_image().is_some(),
        None => files.peek().is_some() && files.all(|it| ImageFormat::of(it).is_some()),
    }
}

pub(crate) fn batch(records: Records, schema: &SchemaRef) -> Result<RecordBatch> {
    let array = |((arrow, field), column): ((&FieldRef, &StoredField), Column)| {
        let categories = field.arrow.as_ref().map_or(&[][..], |it| &it.categories);
        export_root(column, arrow, field.arrow.is_none() && members(arrow).is_some_and(is_file), categories)
    };
    let options = RecordBatchOptions::new().with_row_count(Some(records.len));
    let arrays = schema.fields().iter().zip(records.fields.iter()).zip(records.columns).map(array);
    RecordBatch::try_new_with_options(schema.clone(), arrays.collect::<Result<_>>()?, &options)
        .map_err(|error| Error::schema(error.to_string()))
}
