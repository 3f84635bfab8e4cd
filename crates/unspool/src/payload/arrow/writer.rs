//! Records as Arrow's record batches, under a schema that has our notes.

use std::fmt::Display;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, make_array};
use arrow_schema::{ArrowError, FieldRef, Schema, SchemaRef};

use crate::column::{Column, NOTE, arrow_array, arrow_field};
use crate::error::{Error, Result};
use crate::record::writing::Records;
use crate::schema::Dim;

/// `refused` makes the container's error from the reason why it cannot hold them.
pub(crate) fn schema(sample: &Records, refused: fn(&dyn Display) -> Error) -> Result<SchemaRef> {
    if sample.fields.is_empty() && sample.len > 0 {
        return Err(refused(&"records without any field"));
    }
    let mut fields = Vec::new();
    for (stored_field, column) in sample.fields.iter().zip(&sample.columns) {
        if column.shape().contains(&Dim::Fixed(0)) {
            return Err(refused(&"a dimension that is always 0")
                .remedy("Declare it as None")
                .in_field(&stored_field.name));
        }
        let mut field = arrow_field(&stored_field.name, &column.joined(std::iter::empty()))
            .map_err(|error| refused(&error))?;
        stored_field.time_type.iter().for_each(|time_type| field.set_data_type(time_type.clone()));
        field.metadata_mut().insert(NOTE.to_owned(), stored_field.to_arrow_note(&sample.fields));
        fields.push(field);
    }
    Ok(Arc::new(Schema::new(fields)))
}

pub(crate) fn batch(records: Records, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let array = |(field, column): (&FieldRef, Column)| -> Result<ArrayRef, ArrowError> {
        let array = arrow_array(column)?;
        if !field.data_type().is_temporal() {
            return Ok(array);
        }
        Ok(make_array(array.to_data().into_builder().data_type(field.data_type().clone()).build()?))
    };
    let options = RecordBatchOptions::new().with_row_count(Some(records.len));
    let arrays = schema.fields().iter().zip(records.columns).map(array).collect::<Result<_, _>>()?;
    RecordBatch::try_new_with_options(schema.clone(), arrays, &options)
}
