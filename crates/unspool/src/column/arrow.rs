//! Columns as Arrow arrays that take over their buffers.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::types::{Float16Type, Float32Type, Float64Type};
use arrow_array::types::{Int8Type, Int16Type, Int32Type, Int64Type};
use arrow_array::types::{UInt8Type, UInt16Type, UInt32Type, UInt64Type};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, FixedSizeListArray, GenericBinaryArray, GenericStringArray,
    Int32Array, LargeListArray, ListArray, OffsetSizeTrait, PrimitiveArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, Field, FieldRef};

use super::{Column, Data, Document};
use crate::buffer::Buffer;
use crate::schema::DType;
use crate::schema::arrow_types::TENSOR_EXTENSION;

type Result<T> = std::result::Result<T, ArrowError>;

/// The Arrow field for columns laid out as this one, which should have no rows.
pub(crate) fn arrow_field(name: &str, column: &Column) -> Result<Field> {
    let array = arrow_array(column.clone())?;
    Ok(Field::new(name, array.data_type().clone(), true).with_metadata(extension(column)))
}

/// Written here because pyarrow rejects the JSON that arrow-schema writes for these types.
fn extension(column: &Column) -> HashMap<String, String> {
    let (name, metadata) = match &column.data {
        _ if column.document == Some(Document::Json) => ("arrow.json", String::new()),
        Data::Tensors { .. } => (TENSOR_EXTENSION, "{}".to_owned()),
        _ => return HashMap::new(),
    };
    HashMap::from([
        ("ARROW:extension:name".into(), name.into()),
        ("ARROW:extension:metadata".into(), metadata),
    ])
}

/// Each fixed dimension is a level of lists of fixed size, since `datasets` loads no `arrow.fixed_shape_tensor`.
pub(crate) fn arrow_array(column: Column) -> Result<ArrayRef> {
    let (len, missing, data) = column.into_parts();
    let nulls = missing.map(|missing| missing.iter().map(|missing| !missing).collect::<NullBuffer>());
    Ok(match data {
        Data::Dense { dtype, shape, values } if shape.is_empty() => numbers(dtype, values, nulls)?,
        Data::Dense { dtype, shape: levels, values } => {
            let mut array = numbers(dtype, values, None)?;
            for depth in (0..levels.len()).rev() {
                let len = len * levels[..depth].iter().product::<usize>();
                array = fixed_list(array, levels[depth], len, nulls.clone().filter(|_| depth == 0))?;
            }
            array
        }
        Data::Strings { text: true, values, offsets } => Arc::new(text_array::<i64>(values, offsets, nulls)?),
        Data::Strings { text: false, values, offsets } => {
            Arc::new(binary_array::<i64>(values, offsets, nulls)?)
        }
        Data::List { offsets, items } => {
            let metadata =
                if matches!(items.data, Data::Tensors { .. }) { extension(&items) } else { HashMap::new() };
            let items = arrow_array(*items)?;
            let field = Field::new_list_field(items.data_type().clone(), true).with_metadata(metadata);
            Arc::new(LargeListArray::try_new(
                Arc::new(field),
                OffsetBuffer::new(offsets.into()),
                items,
                nulls,
            )?)
        }
        Data::Sparse { dtype, values, indices, offsets, .. } => {
            let offsets = OffsetBuffer::new(offsets.into());
            let list = |dtype, values| -> Result<ArrayRef> {
                let values = numbers(dtype, values, None)?;
                Ok(Arc::new(LargeListArray::try_new(item(&values), offsets.clone(), values, None)?))
            };
            pair(["indices", "values"], [list(DType::Int32, indices)?, list(dtype, values)?], nulls)?
        }
        Data::Tensors { dtype, rank, values, offsets, shapes } => {
            let narrow = |wide: Vec<i64>| wide.into_iter().map(narrow).collect::<Result<Vec<i32>>>();
            let values = numbers(dtype, values, None)?;
            let data =
                ListArray::try_new(item(&values), OffsetBuffer::new(narrow(offsets)?.into()), values, None)?;
            let shape = fixed_list(Arc::new(Int32Array::from(narrow(shapes)?)), rank, len, None)?;
            pair(["data", "shape"], [Arc::new(data), shape], nulls)?
        }
    })
}

fn pair(names: [&str; 2], arrays: [ArrayRef; 2], nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let field = |(name, array): (&str, &ArrayRef)| Field::new(name, array.data_type().clone(), true);
    let fields = names.into_iter().zip(&arrays).map(field).collect();
    Ok(Arc::new(StructArray::try_new(fields, arrays.into(), nulls)?))
}

fn narrow(size: impl TryInto<i32>) -> Result<i32> {
    size.try_into()
        .map_err(|_| ArrowError::InvalidArgumentError("a tensor has more elements than Arrow's 2^31".into()))
}

fn item(values: &ArrayRef) -> FieldRef {
    Arc::new(Field::new_list_field(values.data_type().clone(), true))
}

/// Arrow's own check for UTF-8 is ten times slower wherever text is not all ASCII.
#[expect(unsafe_code)]
pub(super) fn text_array<O: OffsetSizeTrait>(
    values: Buffer,
    offsets: Vec<i64>,
    nulls: Option<NullBuffer>,
) -> Result<GenericStringArray<O>> {
    let is_text = super::is_text(&values, &offsets);
    let bytes = binary_array(values, offsets, nulls)?;
    if !is_text {
        return GenericStringArray::try_from_binary(bytes);
    }
    let (offsets, values, nulls) = bytes.into_parts();
    // SAFETY: the parts make a sound array of bytes, and each of its values is UTF-8.
    Ok(unsafe { GenericStringArray::new_unchecked(offsets, values, nulls) })
}

pub(super) fn binary_array<O: OffsetSizeTrait>(
    values: Buffer,
    offsets: Vec<i64>,
    nulls: Option<NullBuffer>,
) -> Result<GenericBinaryArray<O>> {
    O::from_usize(values.len()).ok_or(ArrowError::OffsetOverflowError(values.len()))?;
    let offsets: Vec<O> = offsets.into_iter().map(|end| O::usize_as(end as usize)).collect();
    GenericBinaryArray::try_new(OffsetBuffer::new(offsets.into()), shared(values), nulls)
}

fn fixed_list(values: ArrayRef, size: usize, len: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    Ok(Arc::new(FixedSizeListArray::try_new_with_length(item(&values), narrow(size)?, values, nulls, len)?))
}

fn numbers(dtype: DType, values: Buffer, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    fn primitive<T: ArrowPrimitiveType>(values: Buffer, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        Ok(Arc::new(PrimitiveArray::<T>::try_new(shared(values).into(), nulls)?))
    }
    let len = values.len() / dtype.size();
    match dtype {
        DType::Bool => Ok(Arc::new(BooleanArray::new(values.iter().map(|&byte| byte != 0).collect(), nulls))),
        DType::Int8 => primitive::<Int8Type>(values, nulls),
        DType::Int16 => primitive::<Int16Type>(values, nulls),
        DType::Int32 => primitive::<Int32Type>(values, nulls),
        DType::Int64 => primitive::<Int64Type>(values, nulls),
        DType::UInt8 => primitive::<UInt8Type>(values, nulls),
        DType::UInt16 => primitive::<UInt16Type>(values, nulls),
        DType::UInt32 => primitive::<UInt32Type>(values, nulls),
        DType::UInt64 => primitive::<UInt64Type>(values, nulls),
        DType::Float16 => primitive::<Float16Type>(values, nulls),
        DType::Float32 => primitive::<Float32Type>(values, nulls),
        DType::Float64 => primitive::<Float64Type>(values, nulls),
        DType::Complex64 => fixed_list(primitive::<Float32Type>(values, None)?, 2, len, nulls),
        DType::Complex128 => fixed_list(primitive::<Float64Type>(values, None)?, 2, len, nulls),
        DType::Bytes | DType::Str => unreachable!("strings have a layout of their own"),
    }
}

#[expect(unsafe_code)]
fn shared(values: Buffer) -> arrow_buffer::Buffer {
    let owner = Arc::new(AssertUnwindSafe(values));
    let (start, len) = (NonNull::from(&owner[..]).cast(), owner.len());
    // SAFETY: `owner` keeps these `len` bytes alive and in place, and nothing can write through it.
    unsafe { arrow_buffer::Buffer::from_custom_allocation(start, len, owner) }
}
