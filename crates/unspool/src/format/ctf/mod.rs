//! CNTK's text format: lines of `id |stream values |stream index:value`.

mod framer;
mod line;
mod parser;
mod survey;
mod writer;

use std::sync::Arc;

pub(super) use writer::WRITABLE;

use crate::error::Result;
use crate::io::Input;
use crate::limits::Limits;
use crate::record::{
    Format, FormatOptions, Framer, OpenFile, ParseRequest, Parser, RecordFile, RunByRun, Surveyor,
};

pub(super) struct Ctf;

impl Format for Ctf {
    fn name(&self) -> &'static str {
        "ctf"
    }

    fn configure(&self, _: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(Self))
    }

    /// Tables in Markdown and pipe-separated values have bars too, but no name and numbers after one.
    fn recognise(&self, head: &[u8]) -> bool {
        let is_whole = head.len() < crate::io::HEAD;
        let mut lines = line::split(head).filter(|line| !line.is_blank()).peekable();
        let Some(first) = lines.next() else {
            return !is_whole && line::split(head).any(|line| line.fields.starts_with(b"|#"));
        };
        let mut numbers = 0;
        let is_sound = |(name, values): (&[u8], &[u8])| {
            numbers += line::tokens(values).count();
            let is_numeric = |token: &[u8]| line::number::<f32>(token).is_some();
            line::check_name(name).is_ok()
                && line::tokens(values)
                    .next()
                    .is_none_or(|token| is_numeric(token) || token.len() < 3 && !is_whole)
        };
        let is_spaced = head.starts_with(b"|") || head.windows(2).any(|pair| matches!(pair, b" |" | b"\t|"));
        first.id().is_ok()
            && !first.fields.is_empty()
            && !(first.is_ended && first.fields.trim_ascii_end().ends_with(b"|"))
            && first.samples().take(2).all(is_sound)
            && (numbers > 0
                || is_spaced
                || lines.any(|line| line.samples().any(|(_, values)| line::tokens(values).next().is_some())))
    }

    fn resembles(&self, head: &[u8]) -> bool {
        let has_stream = |line: line::Line<'_>| {
            line.samples().any(|(name, values)| {
                line::check_name(name).is_ok()
                    && line::tokens(values).any(|token| line::number::<f32>(token).is_some())
            })
        };
        crate::text::is_text(head) && line::split(head).any(has_stream)
    }

    fn is_text(&self) -> bool {
        true
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        Box::new(framer::CtfFramer::new(input, file, limits))
    }

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor> {
        RunByRun::boxed(survey::survey, limits)
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        Box::new(parser::CtfParser::new(request))
    }

    fn holds_vectors(&self) -> bool {
        true
    }

    fn record_file(&self) -> Option<RecordFile> {
        Some(RecordFile { extension: "ctf", trailer: &[] })
    }
}
