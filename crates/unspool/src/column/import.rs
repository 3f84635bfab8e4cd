//! Arrow arrays as columns. A struct gives a field for each member, named `struct/member`.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    ByteArrayType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType,
};
use arrow_array::{
    Array, ArrayRef, GenericByteArray, GenericListViewArray, OffsetSizeTrait, UInt64Array, new_empty_array,
};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::{DataType, Field};
use serde_json::Value as Json;

use super::{Column, Data, row_span};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::schema::arrow_types::{TENSOR_EXTENSION, TENSORS, is_file, items, members};
use crate::schema::{DType, Declaration, Dim, Encoding, StoredField};

/// The key of our note in the metadata of an Arrow field.
pub const NOTE: &str = "unspool";

type Imported = Vec<(StoredField, Column)>;

/// The fields that one Arrow column holds. An array without rows gives them too.
pub(crate) fn import(field: &Field, array: &dyn Array) -> Result<Imported> {
    let mut imported =
        convert(field, field.name(), array, None).map_err(|error| error.in_field(field.name()))?;
    imported.iter_mut().for_each(|(stored_field, _)| stored_field.is_feature_list = stored_field.steps > 0);
    if let Some(noted) =
        field.metadata().get(NOTE).and_then(|note| StoredField::of_arrow_note(field.name(), note))
    {
        if noted.is_sparse
            && let [(_, indices), (_, values)] = &imported[..]
        {
            let joined = Column::of_sparse_parts(
                indices.clone(),
                values.clone(),
                noted.dims.first().and_then(Dim::fixed),
            );
            let column = joined.into_result().map_err(|error| error.in_field(field.name()))?;
            return Ok(vec![(
                StoredField { is_feature_list: true, ..column.stored_field(field.name()) },
                column,
            )]);
        }
        // The files that we write have no path, which is there only for `datasets`.
        if members(field).is_some_and(is_file) && noted.dtype == DType::Bytes {
            imported.retain(|(own, _)| own.name == *field.name());
        }
        apply_note(noted, &mut imported);
    }
    Ok(imported)
}

/// The names of the fields that a column is read as. One that cannot be read has its own, and fails when it is.
pub fn imported_names(field: &Field) -> Vec<String> {
    match import(field, &*new_empty_array(field.data_type())) {
        Ok(imported) => imported.into_iter().map(|(stored_field, _)| stored_field.name).collect(),
        Err(_) => vec![field.name().clone()],
    }
}

/// Takes what the note says beyond the type, unless another program has changed the column since.
fn apply_note(noted: StoredField, imported: &mut Imported) {
    let [(stored_field, column)] = &mut imported[..] else { return };
    if noted.dtype.complex_part() == Some(stored_field.dtype) && stored_field.rank() == noted.rank() + 1 {
        make_complex(column, noted.dtype);
    }
    let (shape, claimed) = (column.shape(), noted.shape());
    let agrees = shape.len() == claimed.len()
        && shape.iter().zip(&claimed).all(|(own, dim)| own == dim || *own == Dim::Any);
    if agrees && !noted.is_sparse && noted.dtype == column.dtype() {
        *stored_field = StoredField { time_type: stored_field.time_type.take(), ..noted };
    } else {
        stored_field.dtype = column.dtype();
        stored_field.dims = shape[stored_field.steps..].to_vec();
    }
}

/// Takes a last dimension of 2 for the parts of complex numbers.
fn make_complex(column: &mut Column, complex: DType) {
    match &mut column.data {
        Data::List { items, .. } => make_complex(items, complex),
        Data::Dense { dtype, shape, .. } if shape.last() == Some(&2) => {
            shape.pop();
            *dtype = complex;
        }
        _ => {}
    }
}

fn convert(field: &Field, name: &str, array: &dyn Array, outer: Option<&NullBuffer>) -> Result<Imported> {
    let nulls = NullBuffer::union(outer, array.logical_nulls().as_ref());
    let missing = || nulls.as_ref().map_or(Vec::new(), |nulls| nulls.iter().map(|valid| !valid).collect());
    let extension = field.extension_type_name();
    let options: Json =
        field.extension_type_metadata().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    if options["permutation"].as_array().is_some_and(|axes| !axes.is_sorted_by_key(Json::as_u64)) {
        return Err(Error::format("tensors with permuted dimensions are not supported"));
    }
    // Wraps each field of the items in one more dimension.
    let around = |items: Imported, dim: Dim, wrap: &dyn Fn(Column) -> Result<Column>| {
        let one = |(inner, items): (StoredField, Column)| {
            let column = wrap(items)?.with_missing(missing()).with_missing_emptied();
            let mut stored_field =
                StoredField { time_type: inner.time_type, ..column.stored_field(&inner.name) };
            if inner.steps == 0 && !inner.dims.contains(&Dim::Any) && inner.dtype.is_string() {
                (stored_field.steps, stored_field.dims) = match dim {
                    // As steps, any of these lists of fixed size can be missing.
                    Dim::Any if !inner.dims.is_empty() => (1, inner.dims),
                    _ => (0, [vec![dim.clone()], inner.dims].concat()),
                };
            }
            Ok((stored_field, column))
        };
        items.into_iter().map(one).collect::<Result<Imported>>()
    };
    if let Some(plain) = undictionaried(array)? {
        return convert(field, name, &*plain, outer);
    }
    let column = match array.data_type() {
        DataType::FixedSizeList(item, size) => {
            let (size, len) = (*size as usize, array.len());
            // What a missing row holds is missing too, however deep it lies.
            let gaps = nulls.as_ref().map(|nulls| nulls.expand(size));
            let items = convert(item, name, array.as_fixed_size_list().values(), gaps.as_ref())?;
            let shape = serde_json::from_value(options["shape"].clone()).ok().filter(|shape: &Vec<usize>| {
                shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size)) == Some(size)
            });
            let shape = shape.unwrap_or(vec![size]);
            return around(items, Dim::Fixed(size), &|items| fixed(items, len, &shape, nulls.as_ref()));
        }
        list if let Some((item, (offsets, values))) = items(list).zip(list_parts(array)?) => {
            let lists = around(convert(item, name, &*values, None)?, Dim::Any, &|items| {
                Ok(Column::list(offsets.clone(), items))
            })?;
            let is_array = extension.is_some_and(|it| it.starts_with("datasets.features.features.Array"));
            return if is_array { with_shape(lists, &options[0]) } else { Ok(lists) };
        }
        DataType::Struct(members) => {
            let is_file = is_file(members);
            let mut all = Vec::new();
            for (member, array) in members.iter().zip(array.as_struct().columns()) {
                let own = if is_file && member.name() == "bytes" {
                    name.to_owned()
                } else {
                    format!("{name}/{}", member.name())
                };
                all.extend(convert(member, &own, array, nulls.as_ref())?);
            }
            if extension != Some(TENSOR_EXTENSION) && !field.metadata().contains_key(TENSORS) {
                return Ok(all);
            }
            tensors(all).ok_or_else(|| Error::corrupt("a tensor's elements and its shape disagree"))?
        }
        _ => scalars(array)?,
    };
    let column = column.with_missing(missing()).with_missing_emptied();
    let mut stored_field = column.stored_field(name);
    stored_field.time_type = Some(array.data_type().clone()).filter(DataType::is_temporal);
    if extension == Some("arrow.json") {
        stored_field.decoded_as = Some(Declaration::encoded(Encoding::Json));
    }
    Ok(vec![(stored_field, column)])
}

/// Gives the lists of Hugging Face's `Array2D` to `Array5D` their shape, in which only the first size can be null.
fn with_shape(mut lists: Imported, shape: &Json) -> Result<Imported> {
    let sizes: Vec<Option<usize>> = serde_json::from_value(shape.clone()).unwrap_or_default();
    let dims: Vec<Dim> = sizes.iter().map(|size| size.map_or(Dim::Any, Dim::Fixed)).collect();
    let size = sizes.iter().flatten().try_fold(1usize, |count, &size| count.checked_mul(size));
    let is_array = |(own, _): &mut (StoredField, Column)| {
        own.rank() == dims.len()
            && !own.dtype.is_string()
            && size.is_some_and(|size| size <= i32::MAX as usize)
    };
    if lists.len() == 1
        && let Some((own, column)) = lists.pop_if(is_array)
    {
        let column = column.conform(0, &dims).into_result().map_err(|error| Error::corrupt(error.cause()))?;
        lists.push((column.stored_field(&own.name), column));
    }
    Ok(lists)
}

/// Each row's own value, if it is a dictionary.
pub(super) fn undictionaried(array: &dyn Array) -> Result<Option<ArrayRef>> {
    array.as_any_dictionary_opt().map(|it| taken(it.values(), it.keys())).transpose()
}

/// The values of a dictionary, if all are text.
pub(crate) fn categories(values: &dyn Array) -> Option<Vec<String>> {
    let column = scalars(values).ok().filter(|it| it.dtype() == DType::Str && values.null_count() == 0)?;
    column.each_string().map(|it| String::from_utf8(it.to_vec()).ok()).collect()
}

fn taken(values: &dyn Array, rows: &dyn Array) -> Result<ArrayRef> {
    arrow_select::take::take(values, rows, None).map_err(|error| Error::corrupt(error.to_string()))
}

/// Of any kind of list: offsets from 0, and just the items that they cover.
pub(super) fn list_parts(array: &dyn Array) -> Result<Option<(Vec<i64>, ArrayRef)>> {
    fn cut<O: OffsetSizeTrait>(ends: &[O], items: &dyn Array) -> (Vec<i64>, ArrayRef) {
        let (start, end) = (ends[0].as_usize(), ends[ends.len() - 1].as_usize());
        (ends.iter().map(|end| (end.as_usize() - start) as i64).collect(), items.slice(start, end - start))
    }
    fn gathered<O: OffsetSizeTrait>(views: &GenericListViewArray<O>) -> Result<(Vec<i64>, ArrayRef)> {
        let (mut offsets, mut items) = (vec![0], Vec::new());
        for (row, (start, size)) in views.value_offsets().iter().zip(views.value_sizes()).enumerate() {
            let (start, size) =
                (start.as_usize() as u64, if views.is_valid(row) { size.as_usize() } else { 0 });
            // Views may overlap, and so stand for far more than is stored.
            items.try_reserve(size).map_err(|_| Error::out_of_memory("a column of lists"))?;
            items.extend(start..start + size as u64);
            offsets.push(items.len() as i64);
        }
        if items.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
            return Ok((
                offsets,
                views.values().slice(items.first().map_or(0, |&it| it as usize), items.len()),
            ));
        }
        Ok((offsets, taken(views.values(), &UInt64Array::from(items))?))
    }
    Ok(Some(match array.data_type() {
        DataType::List(_) => cut(array.as_list::<i32>().value_offsets(), array.as_list::<i32>().values()),
        DataType::LargeList(_) => {
            cut(array.as_list::<i64>().value_offsets(), array.as_list::<i64>().values())
        }
        DataType::Map(..) => cut(array.as_map().value_offsets(), array.as_map().entries()),
        DataType::ListView(_) => gathered(array.as_list_view::<i32>())?,
        DataType::LargeListView(_) => gathered(array.as_list_view::<i64>())?,
        DataType::FixedSizeList(_, size) => {
            let offsets = (0..=array.len() as i64).map(|row| row * i64::from(*size)).collect();
            (offsets, array.as_fixed_size_list().values().clone())
        }
        _ => return Ok(None),
    }))
}

fn fixed(items: Column, len: usize, outer: &[usize], nulls: Option<&NullBuffer>) -> Result<Column> {
    let size: usize = outer.iter().product();
    let Data::Dense { dtype, shape, values } = items.data else {
        return Ok(Column::list((0..=len).map(|row| (row * size) as i64).collect(), items));
    };
    let is_gap =
        |(item, &missing): (usize, &bool)| missing && nulls.is_none_or(|nulls| nulls.is_valid(item / size));
    if items.missing.iter().enumerate().any(is_gap) {
        return Err(Error::format("a list of fixed size has a null in it, which an array cannot show")
            .remedy("Cast the column to a plain list"));
    }
    Ok(Column::of(len, Data::Dense { dtype, shape: [outer, &shape].concat(), values }))
}

/// From the members of a variable-shape tensor.
fn tensors(members: Imported) -> Option<Column> {
    let [(_, mut data), (_, shapes)] = members.try_into().ok()?;
    let complex = if data.dtype() == DType::Float32 { DType::Complex64 } else { DType::Complex128 };
    if complex.complex_part() == Some(data.dtype()) {
        make_complex(&mut data, complex);
    }
    let &[Dim::Fixed(rank)] = &shapes.shape()[..] else { return None };
    let shapes: Vec<i64> = shapes.elements::<i32>()?.iter().map(|&size| size.into()).collect();
    let fits = |row: usize| {
        let shape = shapes[row * rank..][..rank].iter().map(|&size| usize::try_from(size).ok());
        let count = shape.clone().try_fold(1usize, |count, size| count.checked_mul(size?))?;
        super::check_extent(shape.flatten(), count).ok()?;
        Some(count == row_span(data.offsets()?, row).len())
    };
    let is_valid = data.shape() == [Dim::Any]
        && !data.leaf().any_missing()
        && (0..data.len).all(|row| data.is_missing(row) || fits(row) == Some(true));
    is_valid.then(|| data.shaped(&vec![Dim::Any; rank], shapes))
}

pub(super) fn scalars(array: &dyn Array) -> Result<Column> {
    use DataType as T;
    let dtype = match array.data_type() {
        T::Null => return Ok(Column::strings(false, Buffer::default(), vec![0; array.len() + 1])),
        T::Boolean => {
            let bytes: Vec<u8> = array.as_boolean().values().iter().map(u8::from).collect();
            return Ok(Column::scalars(DType::Bool, Buffer::copy_of(&bytes)));
        }
        T::Binary => return Ok(strings(false, array.as_binary::<i32>())),
        T::LargeBinary => return Ok(strings(false, array.as_binary::<i64>())),
        T::Utf8 => return Ok(strings(true, array.as_string::<i32>())),
        T::LargeUtf8 => return Ok(strings(true, array.as_string::<i64>())),
        T::BinaryView => {
            return Ok(Column::of_strings(
                false,
                array.as_binary_view().iter().map(Option::unwrap_or_default),
            ));
        }
        T::Utf8View => {
            return Ok(Column::of_strings(
                true,
                array.as_string_view().iter().map(Option::unwrap_or_default),
            ));
        }
        T::FixedSizeBinary(_) => {
            return Ok(Column::of_strings(
                false,
                array.as_fixed_size_binary().iter().map(Option::unwrap_or_default),
            ));
        }
        T::Decimal32(..) => return Ok(digits::<Decimal32Type>(array)),
        T::Decimal64(..) => return Ok(digits::<Decimal64Type>(array)),
        T::Decimal128(..) => return Ok(digits::<Decimal128Type>(array)),
        T::Decimal256(..) => return Ok(digits::<Decimal256Type>(array)),
        T::Int8 => DType::Int8,
        T::Int16 => DType::Int16,
        T::Int32 | T::Date32 | T::Time32(_) => DType::Int32,
        T::Int64 | T::Date64 | T::Time64(_) | T::Timestamp(..) | T::Duration(_) => DType::Int64,
        T::UInt8 => DType::UInt8,
        T::UInt16 => DType::UInt16,
        T::UInt32 => DType::UInt32,
        T::UInt64 => DType::UInt64,
        T::Float16 => DType::Float16,
        T::Float32 => DType::Float32,
        T::Float64 => DType::Float64,
        other => {
            return Err(Error::format(format!("the Arrow type {other} is not supported"))
                .remedy("Select the other fields"));
        }
    };
    let data = array.to_data();
    let bytes = &data.buffers()[0][data.offset() * dtype.size()..][..data.len() * dtype.size()];
    Ok(Column::scalars(dtype, Buffer::copy_of(bytes)))
}

fn strings<T: ByteArrayType>(text: bool, array: &GenericByteArray<T>) -> Column {
    let ends = array.value_offsets();
    let (start, end) = (ends[0].as_usize(), ends[array.len()].as_usize());
    let offsets = ends.iter().map(|end| (end.as_usize() - start) as i64).collect();
    Column::strings(text, Buffer::copy_of(&array.value_data()[start..end]), offsets)
}

/// No dtype holds a decimal exactly, but text does.
fn digits<T: DecimalType>(array: &dyn Array) -> Column {
    let array = array.as_primitive::<T>();
    Column::of_strings(true, (0..array.len()).map(|row| array.value_as_string(row)))
}

/// The rows to take next for about `size` bytes, after `rows` took `taken`.
pub(crate) fn next_slice(rows: usize, taken: usize, size: usize) -> usize {
    (rows.saturating_mul(size) / taken.max(1)).clamp(1, rows.max(1) * 8)
}
