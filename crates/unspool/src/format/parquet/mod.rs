//! Parquet: typed columns in row groups, described by a footer.

mod categories;
mod checked;
mod chunks;
#[cfg(feature = "fuzzing")]
mod compare;
mod cursor;
mod fetch;
mod footer;
mod footer_cache;
mod framer;
mod gather;
mod groups;
mod library;
mod logical;
mod packed;
mod page;
mod paged;
mod part;
mod statistics;
mod writer;

use std::sync::Arc;

#[cfg(feature = "fuzzing")]
pub(crate) use compare::each_column;
pub use page::snappy::decompress as decompress_snappy;
pub(super) use writer::WRITABLE;

use self::footer_cache::FooterCache;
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

pub(crate) static PARQUET: Parquet = Parquet { footers: None };

pub(crate) struct Parquet {
    /// Those of one dataset's files.
    footers: Option<Arc<FooterCache>>,
}

impl Format for Parquet {
    fn name(&self) -> &'static str {
        "parquet"
    }

    fn configure(&self, _: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(Self { footers: Some(Arc::default()) }))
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
        Box::new(framer::ParquetFramer::new(input, file, limits, self.footers.clone().unwrap_or_default()))
    }

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor> {
        arrow::surveyor::<RowGroup>(limits)
    }

    fn stated_count(&self) -> Option<StatedCount> {
        Some(|input, limits| Ok(footer::Footer::read(&input.into_seekable()?, limits)?.records()))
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
