//! Payloads of any protobuf type, by its descriptor: a field for each leaf, nested as in Arrow.

mod alike;
mod builder;
mod columns;
mod descriptors;
mod layout;
mod parser;
mod survey;

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use protox::prost_reflect::DescriptorPool;

use self::layout::Member;
pub(super) use self::parser::MessageParser;
pub(super) use self::survey::MessageSurveyor;
use super::arrow::Fields;
use crate::error::{Error, Result};
use crate::record::FormatOptions;
use crate::schema::StoredField;
use crate::text::{nearest, quoted};

const MESSAGE: &str = "message";
const PROTO: &str = "proto";
const INCLUDE: &str = "include";
pub(super) const OPTION_KEYS: &[&str] = &[MESSAGE, PROTO, INCLUDE];

/// The type of a dataset's records.
pub(crate) struct MessageType {
    name: String,
    members: Vec<Member>,
    schema: arrow_schema::SchemaRef,
    /// In the order of a walk over `members`.
    leaves: Vec<StoredField>,
    /// The descriptor set that defines it.
    descriptors: Vec<u8>,
}

impl MessageType {
    /// There is at least one option.
    pub(super) fn new(options: &FormatOptions) -> Result<Self> {
        let proto = options.get(PROTO).ok_or_else(|| {
            Error::argument("the option \"proto\" is missing")
                .remedy("Give the .proto file or the descriptor set that defines the message")
        })?;
        let pool = descriptors::load(proto, options.get(INCLUDE).map(String::as_str))?;
        let name = options.get(MESSAGE).map(|name| name.trim_start_matches('.'));
        let descriptor =
            name.and_then(|name| pool.get_message_by_name(name)).ok_or_else(|| unknown(name, &pool))?;
        let members = layout::members(&descriptor)?;
        let schema =
            Arc::new(arrow_schema::Schema::new(members.iter().map(Member::arrow).collect::<Vec<_>>()));
        let mut leaves: Vec<StoredField> =
            Fields::of(&schema)?.columns().iter().flat_map(|root| root.fields.clone()).collect();
        for (field, scalar) in leaves.iter_mut().zip(members.iter().flat_map(Member::scalars)) {
            field.class_names = scalar.class_names();
        }
        let name = descriptor.full_name().to_owned();
        Ok(Self { name, members, schema, leaves, descriptors: pool.encode_to_vec() })
    }

    pub(super) fn portable_options(&self) -> FormatOptions {
        let proto = format!("{}{}", descriptors::INLINE, BASE64_STANDARD.encode(&self.descriptors));
        [(MESSAGE.to_owned(), self.name.clone()), (PROTO.to_owned(), proto)].into()
    }
}

fn unknown(name: Option<&str>, pool: &DescriptorPool) -> Error {
    // The file that was named comes after those that it imports.
    let files: Vec<_> = pool.files().collect();
    let all: Vec<String> =
        files.iter().rev().flat_map(|file| file.messages()).map(|it| it.full_name().to_owned()).collect();
    if all.is_empty() {
        return Error::argument("the proto file defines no messages")
            .remedy("Give the file that defines the records' type");
    }
    let all = || all.iter().map(String::as_str);
    let Some(name) = name else {
        return Error::argument("the option \"message\" is missing")
            .remedy(format!("Give the full name of the records' type, such as {}", quoted(all().take(8))));
    };
    let mut near: Vec<&str> =
        all().filter(|it| it.strip_suffix(name).is_some_and(|it| it.ends_with('.'))).collect();
    near = if near.is_empty() { nearest(name, all()) } else { near };
    Error::argument(format!("the proto file defines no message {name:?}")).remedy(match near.is_empty() {
        true => format!("Give a full name, such as {}", quoted(all().take(8))),
        false => format!("Did you mean {}?", quoted(near)),
    })
}
