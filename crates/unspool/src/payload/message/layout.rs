//! A message type as a finite tree, whose leaves are the fields of a dataset.

use std::sync::Arc;

use arrow_schema::{DataType, Field};
use protox::prost_reflect::{EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor, Syntax, Value};

use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::schema::DType;

/// An enum with a larger number has no class names, since those are a list.
const MOST_CLASSES: i32 = 1024;

pub(super) struct Member {
    pub name: String,
    pub number: u32,
    pub cardinality: Cardinality,
    /// Which of its message's oneofs it is in. A proto3 `optional` field has one to itself.
    pub oneof: Option<usize>,
    /// Whether a tag ends it, and no length precedes it.
    pub is_group: bool,
    pub content: Content,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cardinality {
    One,
    Repeated,
    Map,
}

pub(super) enum Content {
    Scalar(Scalar),
    Message(Vec<Member>),
}

pub(super) struct Scalar {
    pub encoding: WireEncoding,
    pub dtype: DType,
    /// What an absent field reads as, in the bytes of its dtype.
    pub default: Vec<u8>,
    names: Option<EnumDescriptor>,
    /// For a proto2 enum: its numbers, sorted. A field with another counts as unknown.
    pub closed: Option<Vec<i32>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WireEncoding {
    Bool,
    Varint32,
    Varint64,
    ZigZag32,
    ZigZag64,
    Fixed32,
    Fixed64,
    Bytes,
    /// A message that stays serialized, since it has no fields or lies within one of its own type.
    Serialized,
}

pub(super) fn members(message: &MessageDescriptor) -> Result<Vec<Member>> {
    let members = Walk { path: Vec::new(), count: 0 }.members(message).map_err(|error| {
        error.at_fixed_limit().remedy("Leave fields out of the message's definition: they are then skipped")
    })?;
    if members.is_empty() {
        return Err(Error::argument(format!("the message {} has no fields", message.full_name())));
    }
    Ok(members)
}

struct Walk {
    path: Vec<MessageDescriptor>,
    count: usize,
}

impl Walk {
    fn members(&mut self, message: &MessageDescriptor) -> Result<Vec<Member>> {
        self.path.push(message.clone());
        Limits::default().check_nesting(self.path.len())?;
        let members = message.fields().map(|field| self.member(message, &field)).collect();
        self.path.pop();
        members
    }

    fn member(&mut self, parent: &MessageDescriptor, field: &FieldDescriptor) -> Result<Member> {
        self.count += 1;
        Limits::default().check_fields(self.count)?;
        let content = match field.kind() {
            Kind::Message(inner) if inner.fields().len() > 0 && !self.path.contains(&inner) => {
                Content::Message(self.members(&inner)?)
            }
            _ => Content::Scalar(Scalar::of(field)),
        };
        let is_entry = matches!(&content, Content::Message(members) if Member::are_entry(members));
        let cardinality = match () {
            () if field.is_map() && is_entry => Cardinality::Map,
            () if field.is_map() || field.is_list() => Cardinality::Repeated,
            () => Cardinality::One,
        };
        let oneof = field.containing_oneof().and_then(|own| parent.oneofs().position(|it| it == own));
        let (name, number, is_group) = (field.name().to_owned(), field.number(), field.is_group());
        Ok(Member {
            name,
            number,
            cardinality,
            oneof: oneof.filter(|_| cardinality == Cardinality::One),
            is_group,
            content,
        })
    }
}

impl Scalar {
    fn of(field: &FieldDescriptor) -> Self {
        let (encoding, dtype) = match field.kind() {
            Kind::Bool => (WireEncoding::Bool, DType::Bool),
            Kind::Int32 | Kind::Enum(_) => (WireEncoding::Varint32, DType::Int32),
            Kind::Uint32 => (WireEncoding::Varint32, DType::UInt32),
            Kind::Int64 => (WireEncoding::Varint64, DType::Int64),
            Kind::Uint64 => (WireEncoding::Varint64, DType::UInt64),
            Kind::Sint32 => (WireEncoding::ZigZag32, DType::Int32),
            Kind::Sint64 => (WireEncoding::ZigZag64, DType::Int64),
            Kind::Float => (WireEncoding::Fixed32, DType::Float32),
            Kind::Fixed32 => (WireEncoding::Fixed32, DType::UInt32),
            Kind::Sfixed32 => (WireEncoding::Fixed32, DType::Int32),
            Kind::Double => (WireEncoding::Fixed64, DType::Float64),
            Kind::Fixed64 => (WireEncoding::Fixed64, DType::UInt64),
            Kind::Sfixed64 => (WireEncoding::Fixed64, DType::Int64),
            Kind::String => (WireEncoding::Bytes, DType::Str),
            Kind::Bytes => (WireEncoding::Bytes, DType::Bytes),
            Kind::Message(_) => (WireEncoding::Serialized, DType::Bytes),
        };
        let default = match field.default_value() {
            Value::Bool(value) => vec![value.into()],
            Value::I32(value) | Value::EnumNumber(value) => value.to_ne_bytes().into(),
            Value::U32(value) => value.to_ne_bytes().into(),
            Value::I64(value) => value.to_ne_bytes().into(),
            Value::U64(value) => value.to_ne_bytes().into(),
            Value::F32(value) => value.to_ne_bytes().into(),
            Value::F64(value) => value.to_ne_bytes().into(),
            Value::String(value) => value.into(),
            Value::Bytes(value) => value.into(),
            _ => vec![0; if dtype.is_string() { 0 } else { dtype.size() }],
        };
        let names = field.kind().as_enum().cloned();
        let closed = names.as_ref().filter(|it| it.parent_file().syntax() == Syntax::Proto2).map(|names| {
            let mut numbers: Vec<i32> = names.values().map(|value| value.number()).collect();
            numbers.sort_unstable();
            numbers
        });
        Self { encoding, dtype, default, names, closed }
    }

    /// An enum's names by their numbers. A gap is named by its number.
    pub fn class_names(&self) -> Option<Vec<String>> {
        let names = self.names.as_ref()?;
        let numbers = || names.values().map(|value| value.number());
        let last = numbers().max().filter(|&last| last < MOST_CLASSES && numbers().all(|it| it >= 0))?;
        let name =
            |number: i32| names.get_value(number).map_or(number.to_string(), |it| it.name().to_owned());
        Some((0..=last).map(name).collect())
    }

    fn arrow(&self) -> DataType {
        match self.dtype {
            DType::Bool => DataType::Boolean,
            DType::Int32 => DataType::Int32,
            DType::UInt32 => DataType::UInt32,
            DType::Int64 => DataType::Int64,
            DType::UInt64 => DataType::UInt64,
            DType::Float32 => DataType::Float32,
            DType::Float64 => DataType::Float64,
            DType::Str => DataType::LargeUtf8,
            _ => DataType::LargeBinary,
        }
    }
}

impl Member {
    /// A descriptor set can call any message the entry of a map.
    fn are_entry(members: &[Self]) -> bool {
        let is_plain = |it: &Self| it.cardinality == Cardinality::One && it.oneof.is_none() && !it.is_group;
        matches!(members, [key @ Self { number: 1, content: Content::Scalar(scalar), .. }, value @ Self { number: 2, .. }]
            if is_plain(key) && is_plain(value) && scalar.encoding != WireEncoding::Serialized)
    }

    /// Those of its leaves.
    pub fn scalars(&self) -> Vec<&Scalar> {
        match &self.content {
            Content::Scalar(scalar) => vec![scalar],
            Content::Message(members) => members.iter().flat_map(Self::scalars).collect(),
        }
    }

    pub fn arrow(&self) -> Field {
        let item = match &self.content {
            Content::Scalar(scalar) => scalar.arrow(),
            Content::Message(members) => {
                let is_key = |it: &Self| self.cardinality == Cardinality::Map && it.number == 1;
                DataType::Struct(members.iter().map(|it| it.arrow().with_nullable(!is_key(it))).collect())
            }
        };
        let kind = match self.cardinality {
            Cardinality::One => item,
            Cardinality::Repeated => DataType::LargeList(Arc::new(Field::new("item", item, true))),
            Cardinality::Map => DataType::Map(Arc::new(Field::new("entries", item, false)), false),
        };
        Field::new(&self.name, kind, true)
    }
}
