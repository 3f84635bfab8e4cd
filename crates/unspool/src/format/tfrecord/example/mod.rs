//! `Example` and `SequenceExample` payloads.

mod builder;
mod encoder;
mod keys;
mod message;
mod parser;
mod pixels;
mod repeats;
mod survey;

pub(super) use encoder::ExampleEncoder;
pub(super) use parser::ExampleParser;
pub(super) use survey::ExampleSurveyor;
