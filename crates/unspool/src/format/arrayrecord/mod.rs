//! ArrayRecord: Riegeli's hashed chunks of records, and a footer that lists them. Payloads are as in TFRecord.
//!
//! With a record to a chunk, as most files have, a record's bounds are those of its chunk, and any one is read
//! alone. Larger groups are reached through the framer, and decoded once for all their records.

mod chunk;
mod footer;
mod framer;
mod layout;
mod records;
mod transposed;
mod writer;

use std::sync::Arc;

pub(super) use writer::WRITABLE;
#[cfg(feature = "fuzzing")]
pub(crate) use writer::file_of_chunks;

use crate::error::Result;
use crate::io::Input;
use crate::limits::Limits;
use crate::payload::Payload;
use crate::record::{
    FieldStorage, Format, FormatOptions, Framer, OpenFile, OwnIndex, ParseRequest, Parser, RandomAccess, Run,
    Surveyor,
};

pub(crate) struct ArrayRecord(Payload);

impl ArrayRecord {
    pub const LISTED: Self = Self(Payload::Examples);
}

impl Format for ArrayRecord {
    fn name(&self) -> &'static str {
        "arrayrecord"
    }

    fn option_keys(&self) -> &'static [&'static str] {
        Payload::OPTION_KEYS
    }

    fn configure(&self, options: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(Self(Payload::new(options)?)))
    }

    fn portable_options(&self) -> Option<FormatOptions> {
        self.0.portable_options()
    }

    fn recognise(&self, head: &[u8]) -> bool {
        head.starts_with(&layout::signature()[..8])
    }

    /// By the hashes of the signature, since the rest of it is mostly zeros.
    fn resembles(&self, head: &[u8]) -> bool {
        head.iter().zip(layout::signature()).filter(|&(&own, &usual)| usual != 0 && own == usual).count()
            >= 12
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        Box::new(framer::ArrayRecordFramer::new(input, file, limits))
    }

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor> {
        self.0.surveyor::<Self>(limits)
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        self.0.parser::<Self>(request)
    }

    fn frames_check_all(&self) -> bool {
        true
    }

    fn own_index(&self) -> Option<&dyn OwnIndex> {
        Some(self)
    }

    fn random_access(&self, run: &Run) -> RandomAccess {
        match run.block.details::<records::GroupedChunks>() {
            Some(_) => RandomAccess::Framed { starts_unit: run.rows.start == 0, splits: false },
            None => RandomAccess::Bytes,
        }
    }

    fn has_plain_records(&self) -> bool {
        true
    }

    fn storage(&self, _: &str) -> FieldStorage {
        self.0.storage()
    }

    fn holds_examples(&self) -> bool {
        self.0.holds_examples()
    }
}
