//! JSON Lines, and files that are one JSON array of objects.

mod builder;
mod cursor;
mod framer;
mod parser;
mod record;
mod routes;
mod survey;
mod writer;

use std::sync::Arc;

pub(super) use writer::WRITABLE;

use crate::error::Result;
use crate::io::{HEAD, Input};
use crate::limits::Limits;
use crate::record::{
    FieldStorage, Format, FormatOptions, Framer, OpenFile, ParseRequest, Parser, RunByRun, Surveyor,
};

/// Bytes within which a second record must start, for a file to be more than one document.
const MOST_SNIFFED: usize = 4 << 20;

pub(crate) struct JsonLines;

impl JsonLines {
    /// Whether it has records, and not just one object such as settings or statistics.
    pub fn has_records(mut input: Input) -> bool {
        let head = record::trim_start(input.head());
        if head.starts_with(b"[") {
            return record::trim_start(&head[1..]).starts_with(b"{");
        }
        // An object that is spread over lines indents those within it.
        [4 << 10, 128 << 10, MOST_SNIFFED]
            .into_iter()
            .any(|count| memchr::memmem::find(record::trim_start(&input.peek(0, count)), b"\n{").is_some())
    }
}

impl Format for JsonLines {
    fn name(&self) -> &'static str {
        "jsonl"
    }

    fn configure(&self, _: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(Self))
    }

    fn recognise(&self, head: &[u8]) -> bool {
        let is_cut = head.len() >= HEAD;
        match record::trim_start(head) {
            [b'[', rest @ ..] => match record::trim_start(rest) {
                [b']', rest @ ..] => rest.trim_ascii().is_empty(),
                rest => record::starts_object(rest, true),
            },
            rest => match memchr::memchr(b'\n', rest) {
                Some(end) => record::starts_object(&rest[..end], false),
                None => record::starts_object(rest, is_cut),
            },
        }
    }

    /// The first line may be the only bad one.
    fn resembles(&self, head: &[u8]) -> bool {
        let is_object = |line| record::trim_start(line).starts_with(b"{");
        crate::text::is_text(head) && head.split(|&byte| byte == b'\n').any(is_object)
    }

    fn is_text(&self) -> bool {
        true
    }

    fn holds_json(&self) -> bool {
        true
    }

    fn has_plain_records(&self) -> bool {
        true
    }

    fn storage(&self, _: &str) -> FieldStorage {
        FieldStorage::Typed
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        Box::new(framer::JsonFramer::new(input, file, limits))
    }

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor> {
        RunByRun::boxed(survey::survey, limits)
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        Box::new(parser::JsonParser::new(request))
    }
}
