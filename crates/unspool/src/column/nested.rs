//! Arrow's structs and maps as a MessagePack document for each row, and back.
//!
//! So a nested value goes wherever bytes do. Its leaves are what flat fields have: times are integers, decimals text.
//! A container of JSON gives its own text instead.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray, new_empty_array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field};
use jiter::{Jiter, Peek};
use rmp::encode::{self, ByteBuf};
use rmpv::ValueRef;

use super::export::{export, list_array, mismatch, nulls_of};
use super::import::{list_parts, scalars, undictionaried};
use super::{Column, Data, json, mark, push_number, row_span};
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
        if is_json(document) {
            if !json::push_member(document, path, &mut values)? {
                mark(&mut missing, row);
            }
            offsets.push(values.len() as i64);
            return Ok(());
        }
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
    Partial { good, error: outcome.err() }
}

/// In MessagePack these bytes are numbers, which no nested value is.
pub(crate) fn is_json(packed: &[u8]) -> bool {
    matches!(packed.first(), Some(b'{' | b'['))
}

pub(super) fn unpack(column: &Column, field: &Field) -> Result<ArrayRef> {
    let mut root = Node::of(&*new_empty_array(field.data_type()))?;
    for (row, mut document) in column.each_string().enumerate() {
        if column.is_missing(row) {
            root.push_missing();
        } else if is_json(document) {
            let mut json = json::parser(document);
            let read = json.peek().ok().and_then(|next| root.read_json(&mut json, next, field));
            read.ok_or_else(|| mismatch(field))?;
        } else {
            root.read(&mut document).ok_or_else(|| mismatch(field))?;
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

    /// The same from JSON, for a type that was inferred from such.
    fn read_json(&mut self, json: &mut Jiter<'_>, next: Peek, field: &Field) -> Option<()> {
        if next == Peek::Null {
            self.push_missing();
            return json.known_null().ok();
        }
        self.len += 1;
        match (&mut self.content, field.data_type(), next) {
            (Content::List { offsets, size: None, items: node }, list, Peek::Array) => {
                let (item, mut next) = (items(list)?, json.known_array().ok()?);
                while let Some(start) = next {
                    node.read_json(json, start, item)?;
                    next = json.array_step().ok()?;
                }
                offsets.push(node.len as i64);
            }
            (Content::Struct(members), DataType::Struct(fields), Peek::Object) => {
                let (mut key, mut usual) = (json.known_object().ok()?, 0);
                while let Some(name) = key {
                    let is_it = |at: &usize| members.get(*at).is_some_and(|it| it.0 == name);
                    match [usual].into_iter().chain(0..members.len()).find(is_it) {
                        Some(at) if members[at].1.len < self.len => {
                            let next = json.peek().ok()?;
                            members[at].1.read_json(json, next, &fields[at])?;
                            usual = at + 1;
                        }
                        Some(_) => return None,
                        None => json.next_null().ok()?,
                    }
                    key = json.next_key().ok()?;
                }
                let lacking = members.iter_mut().filter(|(_, member)| member.len < self.len);
                lacking.for_each(|(_, member)| member.push_missing());
            }
            (Content::Leaf(Column { data: Data::Strings { values, offsets, .. }, .. }), ..) => {
                if field.metadata().is_empty() || field.extension_type_name() != Some("arrow.json") {
                    values.extend(json.next_str().ok()?.as_bytes());
                } else {
                    values.extend(json::text_of(json, next).ok()?);
                }
                offsets.push(values.len() as i64);
            }
            (Content::Leaf(Column { data: Data::Dense { dtype, values, .. }, .. }), ..) => {
                json::Scalar::read(json, next).ok()?.push(values, *dtype, true).ok()?;
            }
            _ => return None,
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
                Ok(std::sync::Arc::new(array.map_err(|_| mismatch(field))?))
            }
            _ => Err(mismatch(field)),
        }
    }
}
