//! Columns as arrays of a given Arrow type, such as the one that they were imported from.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType};
use arrow_array::{
    Array, ArrayRef, BinaryViewArray, FixedSizeBinaryArray, FixedSizeListArray, LargeListArray,
    LargeListViewArray, ListArray, ListViewArray, MapArray, NullArray, PrimitiveArray, StringViewArray,
    StructArray, make_array, new_empty_array, new_null_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{ArrowError, DataType, Field};

use super::arrow::{binary_array, text_array};
use super::import::{import, scalars};
use super::{Column, Data, arrow_array, arrow_field, nested, row_span};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::schema::arrow_types::{
    ArrowColumn, decimal, innermost, is_ordered_text, items, map_leaves, members,
};
use crate::schema::{DType, Dim};

/// `kept` for a field that is laid out as `column`, which has no rows. Where that has other dimensions, as
/// a member of a list or a window has, only what lies in them keeps its type.
pub(crate) fn fitted(kept: &ArrowColumn, name: &str, column: &Column) -> Option<ArrowColumn> {
    // A dictionary is made again. Unless its categories are known, it has its values in the order in which they come.
    let own = map_leaves(&kept.field, &mut |leaf| leaf.clone().with_dict_is_ordered(false));
    let (inner, stored) = match members(&own) {
        Some(_) => (&own, Column::of_strings::<&[u8]>(false, [])),
        None => (innermost(&own).0, import(&own, &*new_empty_array(own.data_type())).ok()?.pop()?.1),
    };
    if stored.dtype() != column.dtype() || matches!(column.leaf().data, Data::Tensors { .. }) {
        return None;
    }
    // One with nulls among its numbers is read as a plain list.
    let is_loosened = matches!(own.data_type(), DataType::FixedSizeList(..))
        && (stored.shape().len(), &column.shape()[..]) == (1, &[Dim::Any]);
    if stored.shape() == column.shape() || is_loosened {
        let own = own.with_name(name).with_dict_is_ordered(!kept.categories.is_empty());
        return Some(ArrowColumn { field: Arc::new(own), ..kept.clone() });
    }
    let renamed = &mut |leaf: &Field| inner.clone().with_name(leaf.name()).with_nullable(true);
    let field = map_leaves(&arrow_field(name, column).ok()?, renamed);
    Some(ArrowColumn { metadata: kept.metadata.clone(), ..ArrowColumn::of(field) })
}

/// The array for a column of a schema. Its bytes are files where `are_files`, and else any nested values are packed.
/// An ordered dictionary starts with `categories`.
pub(crate) fn export_root(
    column: Column,
    field: &Field,
    are_files: bool,
    categories: &[String],
) -> Result<ArrayRef> {
    let refused = |error: ArrowError| Error::schema(error.to_string());
    let array = match column {
        _ if !field.is_nullable() && column.any_missing() => Err(mismatch(field)),
        _ if are_files => files(column, field),
        _ if is_ordered_text(field) => {
            let (first, len) = (Column::of_strings(true, categories), column.len);
            let all = column.joined([(&first, 0..first.len), (&column, 0..len)].into_iter());
            export(all, field).map(|array| array.slice(first.len, len))
        }
        _ if arrow_array(column.empty_like(0)).map_err(refused)?.data_type() == field.data_type() => {
            arrow_array(column).map_err(refused)
        }
        _ => export(column, field),
    };
    array.map_err(|error| error.in_field(field.name()))
}

pub(super) fn mismatch(field: &Field) -> Error {
    let kind = if field.is_nullable() { "" } else { ", never null" };
    Error::schema(format!("a value does not fit the Arrow type of the others, {}{kind}", field.data_type()))
        .beyond_sample()
}

pub(super) fn nulls_of(missing: &[bool], len: usize) -> Option<NullBuffer> {
    missing.contains(&true).then(|| (0..len).map(|row| missing.get(row) != Some(&true)).collect())
}

/// Each as the `bytes` of a struct whose other members are null.
fn files(column: Column, field: &Field) -> Result<ArrayRef> {
    let (len, nulls) = (column.len, nulls_of(&column.missing, column.len));
    match (column.data, field.data_type()) {
        (Data::List { offsets, items: inner }, list) if let Some(item) = items(list) => {
            list_array(field, offsets, files(*inner, item)?, nulls)
        }
        (data, DataType::Struct(members)) => {
            let bytes = export(Column::of(len, data).with_missing(column.missing), &members[0])?;
            let others = members[1..].iter().map(|member| new_null_array(member.data_type(), len));
            let array =
                StructArray::try_new(members.clone(), [bytes].into_iter().chain(others).collect(), nulls);
            Ok(Arc::new(array.map_err(|_| mismatch(field))?))
        }
        _ => Err(mismatch(field)),
    }
}

pub(super) fn export(column: Column, field: &Field) -> Result<ArrayRef> {
    let (kind, len) = (field.data_type(), column.len);
    let nulls = nulls_of(&column.missing, len);
    match (&column.data, items(kind)) {
        (Data::Strings { .. }, _) if members(field).is_some() => nested::unpack(&column, field),
        (Data::Tensors { .. }, None) => arrow_array(column).map_err(|error| Error::schema(error.to_string())),
        (_, Some(item)) if let DataType::FixedSizeList(_, size) = kind => {
            let items = fixed_items(column, *size as usize).ok_or_else(|| mismatch(field))?;
            list_array(field, vec![0; len + 1], export(items, item)?, nulls)
        }
        (_, Some(item)) => {
            let Data::List { offsets, items } = column.into_list().with_missing_emptied().data else {
                unreachable!("it is a list")
            };
            list_array(field, offsets, export(*items, item)?, nulls)
        }
        _ if let DataType::Dictionary(keys, values) = kind => dictionary(column, field, keys, values),
        _ => leaf(column, kind, nulls).ok_or_else(|| mismatch(field)),
    }
}

/// `size` of them for each row, also for a missing one.
fn fixed_items(column: Column, size: usize) -> Option<Column> {
    if let Data::Dense { dtype, shape, values } = column.data {
        // The type alone says how the elements nest, so one dimension stands for all that are left.
        let shape = vec![shape.iter().product::<usize>() / size.max(1)];
        return Some(Column::of(column.len * size, Data::Dense { dtype, shape, values }));
    }
    let Data::List { offsets, items } = &column.data else { return None };
    let rows = (0..column.len).map(|row| (!column.is_missing(row)).then(|| row_span(offsets, row)));
    let blank = items.missing_row();
    let blanks = items.joined((0..size).map(|_| (&blank, 0..1)));
    let is_even = rows.clone().flatten().all(|row| row.len() == size);
    is_even.then(|| items.joined(rows.map(|row| row.map_or((&blanks, 0..size), |row| (&**items, row)))))
}

/// A list of fixed size takes only its length from `offsets`.
pub(super) fn list_array(
    field: &Field,
    offsets: Vec<i64>,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (len, wide) = (offsets.len() - 1, OffsetBuffer::new(offsets.into()));
    let short = || narrow(&wide).ok_or_else(|| ArrowError::OffsetOverflowError(values.len()));
    let build = || -> Result<ArrayRef, ArrowError> {
        let values = values.clone();
        Ok(match field.data_type().clone() {
            DataType::List(item) => Arc::new(ListArray::try_new(item, short()?, values, nulls)?),
            DataType::LargeList(item) => {
                Arc::new(LargeListArray::try_new(item, wide.clone(), values, nulls)?)
            }
            DataType::ListView(item) => {
                Arc::new(ListViewArray::from(ListArray::try_new(item, short()?, values, nulls)?))
            }
            DataType::LargeListView(item) => Arc::new(LargeListViewArray::from(LargeListArray::try_new(
                item,
                wide.clone(),
                values,
                nulls,
            )?)),
            DataType::FixedSizeList(item, size) => {
                Arc::new(FixedSizeListArray::try_new_with_length(item, size, values, nulls, len)?)
            }
            DataType::Map(item, is_sorted) => {
                Arc::new(MapArray::try_new(item, short()?, values.as_struct().clone(), nulls, is_sorted)?)
            }
            _ => unreachable!("it is a list"),
        })
    };
    build().map_err(|_| mismatch(field))
}

fn narrow(offsets: &[i64]) -> Option<OffsetBuffer<i32>> {
    i32::try_from(offsets[offsets.len() - 1]).ok()?;
    Some(OffsetBuffer::new(offsets.iter().map(|&end| end as i32).collect::<ScalarBuffer<_>>()))
}

fn dictionary(column: Column, field: &Field, keys: &DataType, values: &DataType) -> Result<ArrayRef> {
    let bytes = |row: usize| match &column.data {
        Data::Strings { values, offsets, .. } => Some(&values[row_span(offsets, row)]),
        Data::Dense { dtype, values, .. } => values.get(row * dtype.size()..(row + 1) * dtype.size()),
        _ => None,
    };
    let (mut numbers, mut firsts) = (HashMap::new(), Vec::new());
    let number = |row: usize| {
        if column.is_missing(row) {
            return Some(0);
        }
        Some(*numbers.entry(bytes(row)?).or_insert_with(|| {
            firsts.push(row);
            firsts.len() as i64 - 1
        }))
    };
    let indices: Vec<i64> =
        (0..column.len).map(number).collect::<Option<_>>().ok_or_else(|| mismatch(field))?;
    let distinct = column.joined(firsts.iter().map(|&row| (&column, row..row + 1)));
    let distinct = export(distinct, &Field::new("", values.clone(), true))?;
    let indices = Column::scalars(DType::Int64, Buffer::copy_of(&indices)).with_missing(column.missing);
    let indices = indices.cast(scalars(&*new_empty_array(keys))?.dtype()).into_result().map_err(|_| {
        Error::schema(format!("it has more values than a dictionary with {keys} indices holds"))
            .remedy("Declare its dtype, which makes it a plain column")
    })?;
    let data = arrow_array(indices).and_then(|indices| {
        let builder = indices.to_data().into_builder().data_type(field.data_type().clone());
        builder.child_data(vec![distinct.to_data()]).build()
    });
    data.map(make_array).map_err(|_| mismatch(field))
}

fn leaf(mut column: Column, kind: &DataType, nulls: Option<NullBuffer>) -> Option<ArrayRef> {
    use DataType as T;
    let len = column.len;
    let Data::Strings { values, offsets, .. } = &column.data else {
        let Data::Dense { dtype, shape, .. } = &mut column.data else { return None };
        if shape.drain(..).product::<usize>() != 1 && len > 0
            || scalars(&*new_empty_array(kind)).ok()?.dtype() != *dtype
        {
            return None;
        }
        let data = arrow_array(column).ok()?.to_data().into_builder().data_type(kind.clone());
        return data.build().ok().map(make_array);
    };
    let strings = || (0..len).map(|row| (!column.is_missing(row)).then(|| &values[row_span(offsets, row)]));
    Some(match kind {
        T::Null if strings().all(|it| it.is_none()) => Arc::new(NullArray::new(len)),
        T::Binary | T::LargeBinary | T::BinaryView | T::Utf8 | T::LargeUtf8 | T::Utf8View => {
            let Data::Strings { values, offsets, .. } = column.data else { unreachable!("they are strings") };
            match kind {
                T::Binary => Arc::new(binary_array::<i32>(values, offsets, nulls).ok()?),
                T::LargeBinary => Arc::new(binary_array::<i64>(values, offsets, nulls).ok()?),
                T::BinaryView => {
                    Arc::new(BinaryViewArray::from(&binary_array::<i64>(values, offsets, nulls).ok()?))
                }
                T::Utf8 => Arc::new(text_array::<i32>(values, offsets, nulls).ok()?),
                T::LargeUtf8 => Arc::new(text_array::<i64>(values, offsets, nulls).ok()?),
                _ => Arc::new(StringViewArray::from(&text_array::<i64>(values, offsets, nulls).ok()?)),
            }
        }
        T::FixedSizeBinary(size) if strings().flatten().all(|it| it.len() == *size as usize) => {
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(strings(), *size).ok()?)
        }
        T::Decimal32(..) => decimals::<Decimal32Type>(&column, kind, nulls)?,
        T::Decimal64(..) => decimals::<Decimal64Type>(&column, kind, nulls)?,
        T::Decimal128(..) => decimals::<Decimal128Type>(&column, kind, nulls)?,
        T::Decimal256(..) => decimals::<Decimal256Type>(&column, kind, nulls)?,
        _ => return None,
    })
}

/// From their text. `None` if one would lose a digit.
fn decimals<T: DecimalType<Native: std::str::FromStr>>(
    column: &Column,
    kind: &DataType,
    nulls: Option<NullBuffer>,
) -> Option<ArrayRef> {
    let ((precision, scale), mut digits) = (decimal(kind)?, String::new());
    let one = |text: &[u8]| {
        if text.is_empty() {
            return Some(T::Native::default());
        }
        let text = str::from_utf8(text).ok()?;
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        digits.clear();
        digits.extend([whole, fraction]);
        let zeros = isize::from(scale) - fraction.len() as isize;
        digits.extend((0..zeros).map(|_| '0'));
        (zeros..0).try_for_each(|_| digits.pop().filter(|digit| *digit == '0').map(drop))?;
        digits.parse().ok().filter(|value| T::is_valid_decimal_precision(*value, precision))
    };
    let values = column.each_string().map(one).collect::<Option<Vec<T::Native>>>()?;
    Some(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(kind.clone())))
}
