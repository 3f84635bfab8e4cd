//! What all formats share: blocks of records, and the traits by which they are found, parsed and written.
//!
//! Nothing here names a format, or knows of threads or of where bytes come from.

mod block;
mod extremes;
mod format;
mod framer;
mod members;
mod parser;
mod surveyor;
mod table;
pub(crate) mod writing;

pub(crate) use block::{
    BLOCK_SIZE, Block, Bytes, GATHERED_BELOW, GROUP_SIZE, Group, OpenFile, RecordDetails, RecordLayout, Run,
};
pub(crate) use extremes::{Extremes, ValueRange};
pub(crate) use format::{
    AddRecords, Claim, FileIndex, Format, FormatOptions, IndexFiles, OwnIndex, RandomAccess, Recheck,
    RecordFile, StatedCount,
};
pub(crate) use framer::{Framed, Framer, FramerAdapter, Reader};
pub(crate) use members::{KEY_FIELD, MemberField, MemberNote, PLACEHOLDER};
pub(crate) use parser::{FieldStorage, ParseRequest, Parser, Table, ValuePart, WantedField, unknown_field};
pub(crate) use surveyor::{RunByRun, Surveyor};
pub(crate) use table::{FileDigest, RecordTable, TableFramer, failing_framer, valid_bounds};
