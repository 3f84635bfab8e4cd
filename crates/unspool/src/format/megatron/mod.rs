//! Megatron's indexed datasets: a `.bin` of tokens with no header, and an `.idx` that describes it.

mod idx;
mod writer;

use std::sync::Arc;

use idx::Idx;
pub(super) use writer::WRITABLE;

use crate::error::Result;
use crate::io::{Input, Reading, Source};
use crate::limits::Limits;
use crate::payload::tokens::{TokenParser, TokenSurveyor};
use crate::record::{
    Claim, FieldStorage, Format, FormatOptions, Framer, OpenFile, ParseRequest, Parser, RecordTable,
    Surveyor, TableFramer, failing_framer,
};
use crate::schema::{DType, Survey};

pub(crate) struct Megatron;

impl Megatron {
    /// The endings of the two files.
    pub const DATA: &str = ".bin";
    pub const INDEX: &str = ".idx";

    /// By its content, since other indexes have that ending too.
    pub fn is_index(source: &Source) -> bool {
        source.open(Reading::Sample).is_ok_and(|input| Self.recognise(input.head()))
    }
}

fn dtype_of(file: &OpenFile) -> Result<DType> {
    file.header(|source| Ok(Idx::beside(source)?.dtype)).copied()
}

impl Format for Megatron {
    fn name(&self) -> &'static str {
        "megatron"
    }

    fn configure(&self, _: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(Self))
    }

    /// The `.idx`, which a folder's manifest replaces by its `.bin`.
    fn recognise(&self, head: &[u8]) -> bool {
        head.starts_with(idx::MAGIC) || head.starts_with(idx::OLD_MAGIC)
    }

    fn resembles(&self, _: &[u8]) -> bool {
        false
    }

    fn claims(&self, source: &Source) -> Claim {
        let index =
            source.has_ending(Self::DATA).then(|| source.companion(Self::DATA, Self::INDEX).ok()?).flatten();
        index.map_or(Claim::None, |index| if Self::is_index(&index) { Claim::Sure } else { Claim::Likely })
    }

    fn content(&self, input: Input, _: &Source) -> Result<Result<Input, Input>> {
        Ok(Ok(input))
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        match file.source().and_then(Idx::beside) {
            Ok(idx) => {
                file.set_header(idx.dtype);
                TableFramer::boxed(input, file, limits, Arc::new(idx), None)
            }
            Err(error) => failing_framer(&file, error),
        }
    }

    fn surveyor(&self, _: Limits) -> Box<dyn Surveyor> {
        Box::new(TokenSurveyor { dtype_of: Arc::new(dtype_of), survey: Survey::default() })
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        Box::new(TokenParser { dtype_of: Arc::new(dtype_of), request })
    }

    fn table(&self, source: &Source) -> Result<Option<Arc<dyn RecordTable>>> {
        Ok(Some(Arc::new(Idx::beside(source)?)))
    }

    fn has_tables(&self) -> bool {
        true
    }

    fn element_size(&self, file: &OpenFile) -> Option<u64> {
        Some(dtype_of(file).ok()?.size() as u64)
    }

    fn frames_check_all(&self) -> bool {
        true
    }

    fn has_plain_records(&self) -> bool {
        true
    }

    fn storage(&self, _: &str) -> FieldStorage {
        FieldStorage::Typed
    }
}
