//! `Example` and `SequenceExample` payloads.

mod builder;
mod keys;
mod message;
mod parser;
mod pixels;
mod repeats;
mod survey;

pub(super) use parser::ExampleParser;
pub(super) use survey::ExampleSurveyor;
