//! `Example` and `SequenceExample` payloads.

mod builder;
mod keys;
mod message;
mod parser;
mod pixels;
mod survey;

pub(super) use parser::ExampleParser;
pub(super) use survey::survey;
