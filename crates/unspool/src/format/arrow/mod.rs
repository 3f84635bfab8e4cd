//! Arrow IPC: a schema and record batches, as a stream or as a file with a footer (Feather 2).
//!
//! The `arrow-ipc` crate decodes a record batch only whole, and one can be larger than memory. So it parses the
//! metadata, and `arrays` reads just the bytes of the rows that are wanted.

mod arrays;
mod batch;
mod buffers;
mod contents;
mod deltas;
mod dictionaries;
mod framer;
mod layout;
mod messages;
mod writer;

use std::sync::Arc;

pub(super) use writer::{FILE, STREAM};

use self::batch::BatchRows;
use self::messages::{CONTINUATION, starts_schema};
use crate::error::Result;
use crate::io::Input;
use crate::limits::Limits;
use crate::payload::arrow::{ColumnParser, surveyor};
use crate::record::{
    FieldStorage, Format, FormatOptions, Framer, OpenFile, ParseRequest, Parser, RandomAccess, Run, Surveyor,
};

const MAGIC: &[u8] = b"ARROW1";
const FEATHER_1: &[u8] = b"FEA1";

pub(crate) struct Arrow {
    /// Of one dataset's files.
    cache: Option<Arc<contents::Cache>>,
}

impl Arrow {
    pub const LISTED: Self = Self { cache: None };
}

impl Format for Arrow {
    fn name(&self) -> &'static str {
        "arrow"
    }

    fn configure(&self, _: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(Self { cache: Some(Arc::default()) }))
    }

    fn recognise(&self, head: &[u8]) -> bool {
        head.strip_prefix(MAGIC).is_some_and(|rest| rest.starts_with(&[0; 2]))
            || starts_schema(head.strip_prefix(&CONTINUATION).unwrap_or(head))
    }

    fn resembles(&self, head: &[u8]) -> bool {
        head.starts_with(MAGIC)
            || head.starts_with(FEATHER_1)
            || (head.starts_with(&CONTINUATION) && head.get(7) == Some(&0))
            || [4, 12].iter().any(|&start| head.get(start..).is_some_and(starts_schema))
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        Box::new(framer::ArrowFramer::new(input, file, limits, self.cache.clone().unwrap_or_default()))
    }

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor> {
        surveyor::<BatchRows>(limits)
    }

    fn random_access(&self, run: &Run) -> RandomAccess {
        BatchRows::random_access(run)
    }

    fn splits_units(&self) -> bool {
        true
    }

    fn has_ranges(&self) -> bool {
        false
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        Box::new(ColumnParser::<BatchRows>::new(request))
    }

    fn storage(&self, _: &str) -> FieldStorage {
        FieldStorage::Typed
    }
}
