//! Arrow's structs and maps as a MessagePack document for each row, and back.
//!
//! So a nested value goes wherever bytes do. Its leaves are what flat fields have: times are integers, decimals text.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray, new_empty_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field};
use rmp::encode::{self, ByteBuf};
use rmpv::ValueRef;

use super::export::{export, list_array, misfit, nulls_of};
use super::import::{list_parts, scalars, undictionaried};
use super::{Column, Data, mark, push_number, row_span};
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::schema::arrow_types::items;
use crate::schema::{DType, Number};

/// Rows at one level of a nested type.
struct Node {
    len: usize,
    /// As in a column.
    missing: Vec<bool>,
    content: Content,
}

enum Content {
    Leaf(Column),
    List { offsets: Vec<i64>, size: Option<usize>, items: Box<Node> },
    Struct(Vec<(String, Node)>),
}

/// A column of bytes.
pub(crate) fn pack(array: &dyn Array) -> Result<Column> {
    let root = Node::of(array)?;
    let mut row = ByteBuf::new();
    let (mut values, mut offsets) = (Buffer::default(), vec![0]);
    for index in 0..root.len {
        if root.missing.get(index) != Some(&true) {
            row.as_mut_vec().clear();
            root.write(index, &mut row);
            values.try_reserve(row.as_slice().len())?.extend(row.as_slice());
        }
        offsets.push(values.len() as i64);
    }
    Ok(Column::strings(false, values, offsets).with_missing(root.missing))
}

/// Of each packed row, the member at `path`, within the lists that this leads through.
pub(crate) fn member_of(packed: &Column, path: &str) -> Partial<Column> {
    fn find<'a>(value: ValueRef<'a>, path: &str) -> ValueRef<'a> {
        let follow = |(key, value): (ValueRef<'a>, ValueRef<'a>)| {
            let ValueRef::String(key) = key else { return None };
            match path.strip_prefix(key.as_str()?)? {
                "" => Some(value),
                rest => Some(find(value, rest.strip_prefix('/')?)).filter(|it| *it != ValueRef::Nil),
            }
        };
        match value {
            ValueRef::Array(items) => ValueRef::Array(items.into_iter().map(|it| find(it, path)).collect()),
            ValueRef::Map(members) => members.into_iter().find_map(follow).unwrap_or(ValueRef::Nil),
            _ => ValueRef::Nil,
        }
    }
    let (mut values, mut offsets, mut missing) = (Vec::new(), vec![0], Vec::new());
    let outcome = packed.each_string().enumerate().try_for_each(|(row, mut document)| {
        let whole = match packed.is_missing(row) {
            true => ValueRef::Nil,
            false => {
                rmpv::decode::read_value_ref(&mut document).map_err(|it| Error::format(it.to_string()))?
            }
        };
        match find(whole, path) {
            ValueRef::Nil => mark(&mut missing, row),
            member => rmpv::encode::write_value_ref(&mut values, &member).map_err(std::io::Error::from)?,
        }
        offsets.push(values.len() as i64);
        Ok(())
    });
    let good = Column::strings(false, Buffer::copy_of(&values), offsets).with_missing(missing);
    Partial { good, fault: outcome.err() }
}

pub(super) fn unpack(column: &Column, field: &Field) -> Result<ArrayRef> {
    let mut root = Node::of(&*new_empty_array(field.data_type()))?;
    for (row, mut document) in column.each_string().enumerate() {
        if column.is_missing(row) {
            root.push_missing();
        } else {
            root.read(&mut document).ok_or_else(|| misfit(field))?;
        }
    }
    root.finish(field)
}

impl Node {
    fn of(array: &dyn Array) -> Result<Self> {
        if let Some(plain) = undictionaried(array)? {
            return Self::of(&*plain);
        }
        let content = match (array.data_type(), list_parts(array)?) {
            (kind, Some((offsets, items))) => {
                let size =
                    if let DataType::FixedSizeList(_, size) = kind { Some(*size as usize) } else { None };
                Content::List { offsets, size, items: Box::new(Self::of(&*items)?) }
            }
            (DataType::Struct(members), _) => {
                let members = members.iter().zip(array.as_struct().columns());
                let members = members.map(|(member, array)| Ok((member.name().clone(), Self::of(array)?)));
                Content::Struct(members.collect::<Result<_, Error>>()?)
            }
            _ => Content::Leaf(scalars(array)?),
        };
        let missing = array.logical_nulls().iter().flatten().map(|valid| !valid).collect();
        Ok(Self { len: array.len(), missing, content })
    }

    /// Writing to memory cannot fail.
    fn write(&self, row: usize, out: &mut ByteBuf) {
        match &self.content {
            _ if self.missing.get(row) == Some(&true) => drop(encode::write_nil(out)),
            Content::List { offsets, items, .. } => {
                _ = encode::write_array_len(out, row_span(offsets, row).len() as u32);
                row_span(offsets, row).for_each(|item| items.write(item, out));
            }
            Content::Struct(members) => {
                _ = encode::write_map_len(out, members.len() as u32);
                for (name, member) in members {
                    _ = encode::write_str(out, name);
                    member.write(row, out);
                }
            }
            Content::Leaf(Column { data: Data::Strings { text, values, offsets }, .. }) => {
                let bytes = &values[row_span(offsets, row)];
                let len = bytes.len() as u32;
                _ = if *text { encode::write_str_len(out, len) } else { encode::write_bin_len(out, len) };
                out.as_mut_vec().extend_from_slice(bytes);
            }
            Content::Leaf(Column { data: Data::Dense { dtype, values, .. }, .. }) => {
                match (*dtype, dtype.number(values, row)) {
                    (DType::Bool, _) => drop(encode::write_bool(out, values[row] != 0)),
                    (DType::UInt64, Some(Number::Int(value))) => drop(encode::write_uint(out, value as u64)),
                    (_, Some(Number::Int(value))) => drop(encode::write_sint(out, value as i64)),
                    (DType::Float64, Some(Number::Float(value))) => drop(encode::write_f64(out, value)),
                    (_, Some(Number::Float(value))) => drop(encode::write_f32(out, value as f32)),
                    (_, None) => unreachable!("Arrow has only real numbers"),
                }
            }
            Content::Leaf(_) => unreachable!("a leaf is a scalar"),
        }
    }

    fn push_missing(&mut self) {
        mark(&mut self.missing, self.len);
        self.len += 1;
        match &mut self.content {
            Content::List { offsets, size, items } => {
                (0..size.unwrap_or(0)).for_each(|_| items.push_missing());
                offsets.push(items.len as i64);
            }
            Content::Struct(members) => members.iter_mut().for_each(|(_, member)| member.push_missing()),
            Content::Leaf(Column { data: Data::Dense { dtype, values, .. }, .. }) => {
                values.push_zeros(dtype.size())
            }
            Content::Leaf(Column { data: Data::Strings { values, offsets, .. }, .. }) => {
                offsets.push(values.len() as i64)
            }
            Content::Leaf(_) => unreachable!("a leaf is a scalar"),
        }
    }

    /// Takes one value off the input. `None` if it is of another type.
    fn read(&mut self, input: &mut &[u8]) -> Option<()> {
        if let [0xc0, rest @ ..] = *input {
            *input = rest;
            self.push_missing();
            return Some(());
        }
        self.len += 1;
        match &mut self.content {
            Content::List { offsets, size, items } => {
                let len = rmp::decode::read_array_len(input).ok()? as usize;
                (0..Some(len).filter(|len| size.is_none_or(|size| size == *len))?)
                    .try_for_each(|_| items.read(input))?;
                offsets.push(items.len as i64);
            }
            Content::Struct(members) => {
                for nth in 0..rmp::decode::read_map_len(input).ok()? as usize {
                    let len = rmp::decode::read_str_len(input).ok()? as usize;
                    let name = input.split_off(..len)?;
                    // Only files that differ have the members in another order.
                    let is_it = |at: &usize| members.get(*at).is_some_and(|it| it.0.as_bytes() == name);
                    let at = [nth].into_iter().chain(0..members.len()).find(is_it)?;
                    members[at].1.read(input)?;
                }
                let lacking = members.iter_mut().filter(|(_, member)| member.len < self.len);
                lacking.for_each(|(_, member)| member.push_missing());
            }
            Content::Leaf(Column { data: Data::Strings { text, values, offsets }, .. }) => {
                let len = match input.first()? {
                    0xc4..=0xc6 if !*text => rmp::decode::read_bin_len(input).ok()?,
                    _ => rmp::decode::read_str_len(input).ok()?,
                };
                values.extend(input.split_off(..len as usize)?);
                offsets.push(values.len() as i64);
            }
            Content::Leaf(Column { data: Data::Dense { dtype, values, .. }, .. }) => {
                let number = match rmpv::decode::read_value_ref(input).ok()? {
                    ValueRef::Boolean(value) => Number::Int(value.into()),
                    ValueRef::Integer(it) => {
                        Number::Int(it.as_i64().map(i128::from).or(it.as_u64().map(i128::from))?)
                    }
                    ValueRef::F32(value) => Number::Float(value.into()),
                    ValueRef::F64(value) => Number::Float(value),
                    _ => return None,
                };
                // A type that holds the numbers of several files must round none of them.
                let is_rounded = matches!(number, Number::Int(value) if dtype.is_float() && value as f64 as i128 != value)
                    || matches!(number, Number::Float(value) if *dtype == DType::Float32 && f64::from(value as f32) != value && !value.is_nan());
                push_number(values, number, *dtype).filter(|()| !is_rounded)?;
            }
            Content::Leaf(_) => unreachable!("a leaf is a scalar"),
        }
        Some(())
    }

    fn finish(self, field: &Field) -> Result<ArrayRef> {
        let Self { len, missing, content } = self;
        let nulls: Option<NullBuffer> = nulls_of(&missing, len);
        match (content, field.data_type()) {
            (Content::Leaf(leaf), _) => export(Column { len, missing, ..leaf }, field),
            (Content::List { offsets, items: node, .. }, list) if let Some(item) = items(list) => {
                list_array(field, offsets, node.finish(item)?, nulls)
            }
            (Content::Struct(nodes), DataType::Struct(members)) => {
                let arrays = nodes.into_iter().zip(members).map(|((_, node), member)| node.finish(member));
                let arrays = arrays.collect::<Result<_>>()?;
                let array = StructArray::try_new_with_length(members.clone(), arrays, nulls, len);
                Ok(std::sync::Arc::new(array.map_err(|_| misfit(field))?))
            }
            _ => Err(misfit(field)),
        }
    }
}
