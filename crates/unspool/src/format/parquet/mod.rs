//! Parquet: typed columns in row groups, described by a footer. The `parquet` crate does the pages.

mod footer;
mod groups;
mod logical;
mod writer;

use std::sync::Arc;

pub(super) use writer::WRITABLE;

use self::groups::RowGroup;
use crate::error::Result;
use crate::io::Input;
use crate::limits::Limits;
use crate::payload::arrow::{self, ColumnParser, Columnar};
use crate::record::{
    FieldStorage, Format, FormatOptions, Framer, OpenFile, ParseRequest, Parser, RandomAccess, Run,
    StatedCount, Surveyor,
};

const MAGIC: &[u8] = b"PAR1";

pub(crate) struct Parquet;

impl Format for Parquet {
    fn name(&self) -> &'static str {
        "parquet"
    }

    fn configure(&self, _: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(Self))
    }

    fn recognise(&self, head: &[u8]) -> bool {
        head.starts_with(MAGIC)
    }

    /// As an encrypted one does. The header of the first page follows.
    fn resembles(&self, head: &[u8]) -> bool {
        head.starts_with(b"PARE")
            || (head.get(4) == Some(&0x15)
                && head.iter().zip(MAGIC).filter(|(byte, magic)| byte == magic).count() == 3)
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        Box::new(groups::Groups::new(input, file, limits))
    }

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor> {
        arrow::surveyor::<RowGroup>(limits)
    }

    fn stated_count(&self) -> Option<StatedCount> {
        Some(|input, limits| {
            let footer = footer::Footer::read(input.into_seekable()?, limits)?;
            Ok(footer.groups().iter().map(|group| group.num_rows() as u64).sum())
        })
    }

    fn random_access(&self, run: &Run) -> RandomAccess {
        RandomAccess::Framed { starts_unit: RowGroup::of(run).1.start == 0, splits: self.splits_units() }
    }

    fn splits_units(&self) -> bool {
        true
    }

    fn has_ranges(&self) -> bool {
        false
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        Box::new(ColumnParser::<RowGroup>::new(request))
    }

    fn storage(&self, _: &str) -> FieldStorage {
        FieldStorage::Typed
    }
}
