//! The types that Arrow's containers state, which say more than a dtype and a shape.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_ipc::convert::{IpcSchemaEncoder, try_fb_to_schema};
use arrow_ipc::writer::DictionaryTracker;
use arrow_schema::{DataType, Field, FieldRef, Fields, Metadata, Schema, SchemaRef};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;

/// Before the name of a column, it makes the stored name of all its members together: as MessagePack, or
/// as the JSON that they are stored in.
pub(crate) const WHOLE: char = '\0';

/// What a field was in Arrow, and is there again unless a declaration changes it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ArrowColumn {
    pub field: FieldRef,
    /// How Hugging Face describes it.
    pub feature: Option<Json>,
    /// That of its schema, if the other columns come with it.
    pub metadata: Option<Metadata>,
    /// The values of an ordered dictionary, least first. Without them it is no longer ordered.
    pub categories: Arc<[String]>,
}

impl ArrowColumn {
    pub fn of(field: Field) -> Self {
        Self { field: Arc::new(field), feature: None, metadata: None, categories: Arc::default() }
    }
}

/// Of any kind of list. A map is a list of keys and values.
pub(crate) fn items(kind: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match kind {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => Some(item),
        FixedSizeList(item, _) | Map(item, _) => Some(item),
        _ => None,
    }
}

fn with_items(list: &DataType, item: Field) -> DataType {
    use DataType::*;
    let item = Arc::new(item);
    match list {
        List(_) => List(item),
        ListView(_) => ListView(item),
        LargeListView(_) => LargeListView(item),
        FixedSizeList(_, size) => FixedSizeList(item, *size),
        Map(_, is_sorted) => Map(item, *is_sorted),
        _ => LargeList(item),
    }
}

/// What lies in all its lists, and how many those are.
pub(crate) fn innermost(field: &Field) -> (&Field, usize) {
    items(field.data_type()).map_or((field, 0), |item| {
        let (field, lists) = innermost(item);
        (field, lists + 1)
    })
}

pub(crate) fn members(field: &Field) -> Option<&Fields> {
    match innermost(field).0.data_type() {
        DataType::Struct(members) => Some(members),
        _ => None,
    }
}

/// Hugging Face keeps a file as its `bytes` and its `path`.
pub(crate) fn is_file(members: &Fields) -> bool {
    members.len() == 2 && ["bytes", "path"].iter().all(|name| members.find(name).is_some())
}

/// The one of `fields` that has what a field's name stands for, that part of it, and the lists around the part.
pub(crate) fn locate<'a>(fields: &'a Fields, name: &str) -> Option<(&'a Field, &'a Field, usize)> {
    fields.iter().find_map(|field| match name.strip_prefix(field.name().as_str())? {
        "" => Some((&**field, &**field, 0)),
        rest => {
            let (_, part, lists) = locate(members(field)?, rest.strip_prefix('/')?)?;
            Some((&**field, part, lists + innermost(field).1))
        }
    })
}

/// Changes whatever is neither a list nor a struct, in stored order.
pub(crate) fn map_leaves(field: &Field, change: &mut dyn FnMut(&Field) -> Field) -> Field {
    let kind = match field.data_type() {
        DataType::Struct(members) => members.iter().map(|it| map_leaves(it, change)).collect(),
        list if let Some(item) = items(list) => {
            return field.clone().with_data_type(with_items(list, map_leaves(item, change)));
        }
        _ => return change(field),
    };
    field.clone().with_data_type(DataType::Struct(kind))
}

pub(crate) fn with_extension(field: &Field, name: &str) -> Field {
    let metadata = field.metadata().clone().with("ARROW:extension:name", name);
    field.clone().with_metadata(metadata.with("ARROW:extension:metadata", ""))
}

/// Whether it is an ordered dictionary of strings, as pandas' ordered `Categorical` and Polars' `Enum` are.
pub(crate) fn is_ordered_text(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Dictionary(_, values) if values.is_string())
        && field.dict_is_ordered() == Some(true)
}

/// Marks the `data` and `shape` of tensors in our files. `datasets` refuses Arrow's own extension type for them.
pub(crate) const TENSORS: &str = "unspool:variable_shape_tensor";
pub(crate) const TENSOR_EXTENSION: &str = "arrow.variable_shape_tensor";

/// With that mark in place of that extension type.
pub(crate) fn with_marked_tensors(field: &Field) -> Field {
    match items(field.data_type()) {
        Some(item) => field.clone().with_data_type(with_items(field.data_type(), with_marked_tensors(item))),
        None if field.extension_type_name() == Some(TENSOR_EXTENSION) => {
            field.clone().with_metadata(Metadata::default().with(TENSORS, ""))
        }
        None => field.clone(),
    }
}

/// The digits of a decimal, and how many of them follow the point.
pub(crate) fn decimal(kind: &DataType) -> Option<(u8, i8)> {
    use DataType::*;
    match *kind {
        Decimal32(digits, scale) | Decimal64(digits, scale) => Some((digits, scale)),
        Decimal128(digits, scale) | Decimal256(digits, scale) => Some((digits, scale)),
        _ => None,
    }
}

/// What holds the rows of both, as far as any schema can.
pub(super) fn merged(known: &Schema, later: &Schema) -> Schema {
    Schema::new_with_metadata(merged_fields(known.fields(), later.fields()), known.metadata().clone())
}

fn merged_fields(known: &Fields, later: &Fields) -> Fields {
    let mut others: HashMap<&String, &FieldRef> = later.iter().map(|it| (it.name(), it)).collect();
    let optional = |field: &Field| field.clone().with_nullable(true);
    let both =
        |own: &FieldRef| others.remove(own.name()).map_or_else(|| optional(own), |it| merged_field(own, it));
    let mut all: Vec<Field> = known.iter().map(both).collect();
    all.extend(later.iter().filter(|it| others.contains_key(it.name())).map(|it| optional(it)));
    all.into()
}

fn merged_field(known: &Field, later: &Field) -> Field {
    use DataType::*;
    let is_nullable = known.is_nullable() || later.is_nullable();
    let is_text = |kind: &DataType| matches!(kind, Utf8 | LargeUtf8 | Utf8View);
    let is_string =
        |kind| is_text(kind) || matches!(kind, Binary | LargeBinary | BinaryView | FixedSizeBinary(_));
    let is_number = |kind: &DataType| kind.is_integer() || kind.is_floating() || *kind == Boolean;
    let plain = |field: &Field, values: &DataType| field.clone().with_data_type(values.clone());
    let kind = match (known.data_type(), later.data_type()) {
        (one, other) if one == other || other.is_null() => one.clone(),
        (Null, _) => return later.clone().with_nullable(true),
        (Struct(one), Struct(other)) => Struct(merged_fields(one, other)),
        (Dictionary(_, values), _) => return merged_field(&plain(known, values), later),
        (_, Dictionary(_, values)) => return merged_field(known, &plain(later, values)),
        (one, other) if let Some((own, theirs)) = items(one).zip(items(other)) => {
            let item = merged_field(own, theirs);
            if with_items(one, item.clone()) != with_items(other, item.clone()) {
                // An extension type would not go with another kind of list.
                return Field::new(known.name(), LargeList(Arc::new(item)), is_nullable);
            }
            with_items(one, item)
        }
        (one, other) if let Some((own, theirs)) = decimal(one).zip(decimal(other)) => {
            let whole = |(digits, scale): (u8, i8)| i16::from(digits) - i16::from(scale);
            let scale = own.1.max(theirs.1);
            match (whole(own).max(whole(theirs)) + i16::from(scale)).min(76) as u8 {
                digits @ ..=38 => Decimal128(digits, scale),
                digits => Decimal256(digits, scale),
            }
        }
        (one, other) if is_text(one) && is_text(other) => LargeUtf8,
        (one, other) if is_string(one) && is_string(other) => LargeBinary,
        (one, other) if is_number(one) && is_number(other) => match (one, other) {
            _ if one.is_floating() || other.is_floating() => Float64,
            (UInt64, _) | (_, UInt64) => UInt64,
            _ => Int64,
        },
        (one, _) => one.clone(),
    };
    known.clone().with_data_type(kind).with_nullable(is_nullable)
}

/// In Arrow's own encoding, as text.
pub(super) fn save(schema: &Schema) -> String {
    let mut tracker = DictionaryTracker::new(false);
    let encoded = IpcSchemaEncoder::new().with_dictionary_tracker(&mut tracker).schema_to_fb(schema);
    BASE64_STANDARD.encode(encoded.finished_data())
}

pub(super) fn load(text: &str) -> Option<SchemaRef> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    try_fb_to_schema(arrow_ipc::root_as_schema(&bytes).ok()?).ok().map(Arc::new)
}
