//! TFRecord: checksummed frames, whose payloads are `Example`s, `SequenceExample`s or anything else.

mod checksum;
mod framer;
pub(crate) mod index_file;
mod resync;
mod writer;

use std::sync::Arc;

pub(super) use writer::WRITABLE;

use crate::error::Result;
use crate::io::Input;
use crate::limits::Limits;
use crate::payload::Payload;
use crate::record::{
    FieldStorage, Format, FormatOptions, Framer, IndexFiles, OpenFile, ParseRequest, Parser, RecordFile,
    Surveyor,
};

pub(crate) struct TfRecord(Payload);

impl TfRecord {
    pub const LISTED: Self = Self(Payload::Examples);
}

impl Format for TfRecord {
    fn name(&self) -> &'static str {
        "tfrecord"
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
        head.first_chunk().is_some_and(|header| framer::payload_size(header).is_some())
    }

    fn may_be_empty(&self) -> bool {
        true
    }

    /// The upper half of a real length is zero.
    fn resembles(&self, head: &[u8]) -> bool {
        head.iter().skip(4).take(4).filter(|&&byte| byte != 0).count() <= 1
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        Box::new(framer::TfRecordFramer::new(input, file, limits))
    }

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor> {
        self.0.surveyor::<Self>(limits)
    }

    fn index_files(&self) -> Option<&dyn IndexFiles> {
        Some(&index_file::Tfrecord2idx)
    }

    fn has_plain_records(&self) -> bool {
        true
    }

    fn frames_check_all(&self) -> bool {
        true
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        self.0.parser::<Self>(request)
    }

    fn storage(&self, _: &str) -> FieldStorage {
        self.0.storage()
    }

    fn holds_examples(&self) -> bool {
        self.0.holds_examples()
    }

    fn record_file(&self) -> Option<RecordFile> {
        Some(RecordFile { extension: "tfrecord", trailer: &[] })
    }
}
