//! CNTK's binary format: chunks of sequences, and at the end a header that describes them.

mod framer;
mod header;
mod parser;
mod writer;

use std::sync::Arc;

pub(super) use writer::WRITABLE;

use self::framer::Sequences;
use crate::buffer::Buffer;
use crate::error::{Partial, Result};
use crate::io::Input;
use crate::limits::Limits;
use crate::record::{
    Block, Format, FormatOptions, Framer, OpenFile, ParseRequest, Parser, RandomAccess, Run, RunByRun,
    Surveyor,
};
use crate::schema::{FieldPlace, Stream, Survey};

pub(super) struct Cbf;

impl Format for Cbf {
    fn name(&self) -> &'static str {
        "cbf"
    }

    fn configure(&self, _: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(Self))
    }

    fn recognise(&self, head: &[u8]) -> bool {
        head.starts_with(header::MAGIC)
    }

    fn resembles(&self, head: &[u8]) -> bool {
        header::is_old(head)
            || head.iter().zip(header::MAGIC).filter(|(byte, magic)| byte == magic).count() >= 6
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        Box::new(framer::CbfFramer::new(input, file, limits))
    }

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor> {
        RunByRun::boxed(survey, limits)
    }

    fn random_access(&self, run: &Run) -> RandomAccess {
        RandomAccess::Framed { starts_unit: run.rows.start == 0, splits: false }
    }

    fn has_ranges(&self) -> bool {
        false
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        Box::new(parser::CbfParser::new(request))
    }

    fn holds_vectors(&self) -> bool {
        true
    }
}

fn sequences(block: &Block) -> &Sequences {
    block.details().unwrap_or_else(|| unreachable!("a dataset has one format"))
}

/// Nothing in the file is aligned.
#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[inline]
fn count(bytes: &mut &[u8]) -> Option<usize> {
    take(bytes).map(|bytes| u32::from_le_bytes(bytes) as usize)
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word))
}

fn survey(run: &Run, _: &Limits, _: &mut Buffer) -> Partial<Survey> {
    let records = run.len() as u64;
    let mut survey = Survey { records, structured: records, ..Survey::default() };
    for stream in &sequences(&run.block).header.streams {
        let observed = survey.fields.entry((stream.name.clone(), FieldPlace::Value)).or_default();
        observed.present = records;
        observed.see_stream(Stream {
            dtype: stream.dtype,
            sparse: Some(stream.sparse),
            dim: Some(stream.dim),
        });
    }
    Partial::whole(survey)
}
