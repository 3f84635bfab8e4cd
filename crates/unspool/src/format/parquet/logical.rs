//! Parquet's types where the library does not map them as pyarrow does: JSON, UUIDs and some times.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Date32Type, Date64Type, Time32MillisecondType, Time32SecondType};
use arrow_array::types::{TimestampMillisecondType, TimestampSecondType};
use arrow_array::{Array, ArrayRef, make_array};
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowSchemaConverter};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use crate::schema::arrow_types::{items, map_leaves, with_extension};

const JSON: &str = "arrow.json";
const UUID: &str = "arrow.uuid";

/// With the Arrow types that a file stands for, if it does not state its own.
pub(super) fn with_arrow_types(metadata: ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    let extension = |column: &ColumnDescPtr| match column.logical_type_ref() {
        Some(LogicalType::Uuid) => Some(UUID),
        _ => (column.converted_type() == ConvertedType::JSON).then_some(JSON),
    };
    let is_int96 = |column: &ColumnDescPtr| column.physical_type() == Physical::INT96;
    let columns = metadata.parquet_schema().columns();
    let mut pairs = metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    if pairs.any(|it| it.key == ARROW_SCHEMA_META_KEY)
        || !columns.iter().any(|it| is_int96(it) || extension(it).is_some())
    {
        return Ok(metadata);
    }
    let mut columns = columns.iter();
    let restate = &mut |leaf: &Field| match columns.next() {
        // Nanoseconds reach only the years 1678 to 2261. Spark, which writes this type, has microseconds.
        Some(column) if is_int96(column) && leaf.data_type().is_temporal() => {
            leaf.clone().with_data_type(DataType::Timestamp(TimeUnit::Microsecond, None))
        }
        Some(column) if let Some(name) = extension(column) => with_extension(leaf, name),
        _ => leaf.clone(),
    };
    let fields: Vec<Field> = metadata.schema().fields().iter().map(|it| map_leaves(it, restate)).collect();
    let schema = Arc::new(Schema::new_with_metadata(fields, metadata.schema().metadata().clone()));
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), ArrowReaderOptions::new().with_schema(schema))
}

/// Parquet's form of a schema that is [`storable`].
pub(super) fn parquet_schema(schema: &Schema) -> Result<SchemaDescriptor> {
    let mut logical = Vec::new();
    for field in schema.fields() {
        map_leaves(field, &mut |leaf| {
            logical.push(match leaf.extension_type_name() {
                Some(JSON) => Some(LogicalType::Json),
                Some(UUID) => Some(LogicalType::Uuid),
                _ => None,
            });
            leaf.clone()
        });
    }
    let plain = ArrowSchemaConverter::new().convert(schema)?;
    Ok(SchemaDescriptor::new(annotated(&plain.root_schema_ptr(), &mut logical.into_iter())?))
}

fn annotated(node: &TypePtr, leaves: &mut impl Iterator<Item = Option<LogicalType>>) -> Result<TypePtr> {
    match &**node {
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(|field| annotated(field, leaves)).collect::<Result<_>>()?;
            Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }))
        }
        Type::PrimitiveType { basic_info, physical_type, type_length, .. } => match leaves.next().flatten() {
            None => Ok(node.clone()),
            logical => Type::primitive_type_builder(basic_info.name(), *physical_type)
                .with_repetition(basic_info.repetition())
                .with_id(basic_info.has_id().then(|| basic_info.id()))
                .with_length(*type_length)
                .with_logical_type(logical)
                .build()
                .map(Arc::new),
        },
    }
}

/// Parquet has no seconds and no dates in milliseconds. The library would write them as bare integers.
pub(super) fn storable(field: &Field) -> Field {
    map_leaves(field, &mut |leaf| leaf.clone().with_data_type(storable_leaf(leaf.data_type())))
}

fn storable_leaf(kind: &DataType) -> DataType {
    match kind {
        DataType::Timestamp(TimeUnit::Second, zone) => {
            DataType::Timestamp(TimeUnit::Millisecond, zone.clone())
        }
        DataType::Time32(TimeUnit::Second) => DataType::Time32(TimeUnit::Millisecond),
        DataType::Date64 => DataType::Date32,
        DataType::Dictionary(keys, values) => {
            DataType::Dictionary(keys.clone(), Box::new(storable_leaf(values)))
        }
        other => other.clone(),
    }
}

/// The same values in `kind`, which is what [`storable`] makes of their type.
pub(super) fn stored(array: ArrayRef, kind: &DataType) -> Result<ArrayRef> {
    const DAY: i64 = 86_400_000;
    let mismatch = || ParquetError::General(format!("a value of {} is no {kind}", array.data_type()));
    Ok(match array.data_type() {
        own if own == kind => array,
        DataType::Timestamp(..) => {
            let finer = |seconds: i64| seconds.checked_mul(1000).ok_or_else(mismatch);
            let times = array
                .as_primitive::<TimestampSecondType>()
                .try_unary::<_, TimestampMillisecondType, _>(finer)?;
            Arc::new(times.with_data_type(kind.clone()))
        }
        DataType::Time32(_) => {
            let finer = |seconds: i32| seconds.checked_mul(1000).ok_or_else(mismatch);
            Arc::new(
                array.as_primitive::<Time32SecondType>().try_unary::<_, Time32MillisecondType, _>(finer)?,
            )
        }
        DataType::Date64 => {
            let days =
                |time: i64| i32::try_from(time / DAY).ok().filter(|_| time % DAY == 0).ok_or_else(mismatch);
            Arc::new(array.as_primitive::<Date64Type>().try_unary::<_, Date32Type, _>(days)?)
        }
        DataType::Dictionary(_, values) => {
            let dictionary = array.as_any_dictionary();
            dictionary.with_values(stored(dictionary.values().clone(), &storable_leaf(values))?)
        }
        _ => {
            let data = array.to_data();
            let members = if let DataType::Struct(members) = kind { &members[..] } else { &[] };
            let children = data.child_data().iter().zip(members.iter().chain(items(kind)));
            let children = children
                .map(|(child, field)| Ok(stored(make_array(child.clone()), field.data_type())?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().data_type(kind.clone()).child_data(children).build()?)
        }
    })
}
