//! WebDataset: tar archives in which the members with one key are a sample.

mod fetching;
mod framer;
mod members;
mod naming;
mod parser;
mod sample;
mod survey;
mod writer;

use std::sync::Arc;

pub(super) use writer::WRITABLE;

use crate::error::Result;
use crate::io::{Input, tar};
use crate::limits::Limits;
use crate::record::{
    Block, FieldStorage, FileIndex, Format, FormatOptions, Framer, MemberNote, OpenFile, ParseRequest,
    Parser, RandomAccess, RecordFile, Run, RunByRun, Surveyor,
};

pub(super) struct WebDataset;

impl Format for WebDataset {
    fn name(&self) -> &'static str {
        "webdataset"
    }

    fn configure(&self, _: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(Self))
    }

    fn recognise(&self, head: &[u8]) -> bool {
        tar::is_header(head) || head == [0; 512]
    }

    fn resembles(&self, head: &[u8]) -> bool {
        head.iter().skip(257).zip(b"ustar").filter(|(byte, magic)| byte == magic).count() >= 4
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        Box::new(framer::TarFramer::new(input, file, limits))
    }

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor> {
        RunByRun::boxed(survey::survey, limits)
    }

    fn frames_check_all(&self) -> bool {
        true
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        Box::new(parser::TarParser::new(request))
    }

    fn random_access(&self, run: &Run) -> RandomAccess {
        if framer::lie_within_bounds(run) { RandomAccess::Bytes } else { RandomAccess::FileStart }
    }

    fn lay_out(&self, block: Block, limits: &Limits, index: &dyn FileIndex) -> Block {
        framer::lay_out(block, limits, index)
    }

    fn storage(&self, name: &str) -> FieldStorage {
        if members::compression_of(&name.to_lowercase()).is_some() {
            FieldStorage::Packed
        } else {
            FieldStorage::Apart
        }
    }

    fn has_members(&self) -> bool {
        true
    }

    fn member_note(&self, input: Input) -> Option<MemberNote> {
        naming::read_note(input)
    }

    fn record_file(&self) -> Option<RecordFile> {
        Some(RecordFile { extension: "tar", trailer: &[0; 2 * writer::BLOCK] })
    }
}
