//! TFRecord: checksummed frames, whose payloads are `Example`s, `SequenceExample`s or anything else.

mod checksum;
mod frames;
mod resync;
mod writer;

use std::sync::Arc;

pub(super) use writer::WRITABLE;

use crate::error::Result;
use crate::io::Input;
use crate::limits::Limits;
use crate::payload::example::{ExampleParser, ExampleSurveyor};
use crate::record::{Format, FormatOptions, Framer, OpenFile, ParseRequest, Parser, RecordFile, Surveyor};

pub(crate) struct TfRecord;

impl Format for TfRecord {
    fn name(&self) -> &'static str {
        "tfrecord"
    }

    fn configure(&self, _: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(Self))
    }

    fn recognise(&self, head: &[u8]) -> bool {
        head.first_chunk().is_some_and(|header| frames::payload_size(header).is_some())
    }

    fn may_be_empty(&self) -> bool {
        true
    }

    /// The upper half of a real length is zero.
    fn resembles(&self, head: &[u8]) -> bool {
        head.iter().skip(4).take(4).filter(|&&byte| byte != 0).count() <= 1
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        Box::new(frames::Frames::new(input, file, limits))
    }

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor> {
        Box::new(ExampleSurveyor::<Self>::new(limits))
    }

    fn has_plain_records(&self) -> bool {
        true
    }

    fn frames_check_all(&self) -> bool {
        true
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        Box::new(ExampleParser::<Self>::new(request))
    }

    fn holds_examples(&self) -> bool {
        true
    }

    fn record_file(&self) -> Option<RecordFile> {
        Some(RecordFile { extension: "tfrecord", trailer: &[] })
    }
}
