//! Reading records by position.

mod cache;
mod cursors;
mod files;
mod flags;
mod gather;
mod listed;
mod numbering;
mod operations;
mod order;
mod ranges;
mod reader;
mod replacements;
mod scattered;
mod source;

pub(crate) use files::{IndexedFiles, Planner};
pub(crate) use flags::Flags;
pub use gather::{BatchReader, VALID};
pub(crate) use gather::{Indices, Read};
pub(crate) use listed::Listed;
pub(crate) use numbering::{Numbering, prefix_sums};
pub(crate) use operations::Operations;
pub(crate) use order::{Order, Shuffle, ShuffleMode};
pub(crate) use reader::RecordReader;
pub(crate) use source::{
    AnySource, Change, Costs, Cutting, Found, LoadedBlock, Lookup, Origin, RecordSource, Span,
};
