//! What stands for this folder in a build without the feature. Files are still recognised, so that a folder of
//! them is an error that names the cause.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::io::Input;
use crate::limits::Limits;
use crate::record::writing::{Encode, Records, Uniformity, Writable, Writing};
use crate::record::{Format, FormatOptions, Framer, OpenFile, ParseRequest, Parser, Surveyor};

pub(crate) static PARQUET: Parquet = Parquet;

pub(super) static WRITABLE: Writable = Writable {
    format: &PARQUET,
    extensions: &["parquet", "parq", "pq"],
    compressions: &[],
    uniformity: Uniformity::Schema,
    piece_size: 1,
    value_cost: 1,
    start: || Box::new(Parquet),
};

pub(crate) struct Parquet;

impl Writing for Parquet {
    fn encoder(&mut self, _: &Records) -> Result<Encode> {
        Err(Error::lacks_feature("parquet"))
    }
}

impl Format for Parquet {
    fn name(&self) -> &'static str {
        "parquet"
    }

    fn configure(&self, _: &FormatOptions) -> Result<Arc<dyn Format>> {
        Err(Error::lacks_feature("parquet"))
    }

    fn recognise(&self, head: &[u8]) -> bool {
        head.starts_with(b"PAR1")
    }

    fn resembles(&self, _: &[u8]) -> bool {
        false
    }

    fn framer(&self, _: Input, _: Arc<OpenFile>, _: Limits) -> Box<dyn Framer> {
        unreachable!("it cannot be configured")
    }

    fn surveyor(&self, _: Limits) -> Box<dyn Surveyor> {
        unreachable!("it cannot be configured")
    }

    fn parser(&self, _: ParseRequest) -> Box<dyn Parser> {
        unreachable!("it cannot be configured")
    }
}
