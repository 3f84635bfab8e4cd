//! Flat arrays of tokens: llm.c's, datatrove's, and those with no header at all.

mod framer;
mod layout;
mod tables;

use std::sync::Arc;

use layout::Layout;

use crate::error::{Error, Result};
use crate::io::{Compression, Input, Reading, Source};
use crate::limits::Limits;
use crate::payload::tokens::{DTypeOf, TokenParser, TokenSurveyor};
use crate::record::{
    Claim, FieldStorage, Format, FormatOptions, Framer, OpenFile, ParseRequest, Parser, RecordTable,
    Surveyor, TableFramer, failing_framer,
};
use crate::schema::{DType, Survey};

const LENGTH: u64 = 65_536;

/// The options.
#[derive(Clone, Copy)]
pub(crate) struct Tokens {
    dtype: Option<DType>,
    separator: Option<i64>,
    length: Option<u64>,
}

impl Tokens {
    pub const LISTED: Self = Self { dtype: None, separator: None, length: None };
    /// Of the files that usually hold them.
    pub const ENDINGS: [&str; 3] = [".bin", ".ds", ".npy"];
    /// What datatrove adds to the name of a `.ds` for the files that describe it.
    pub const COMPANIONS: [&str; 3] = [layout::INDEX, layout::METADATA, ".loss"];

    fn open(&self, source: &Source) -> Result<(Input, Layout)> {
        let mut input = decompress(source.open(Reading::Sample)?, source)?;
        Layout::read(&mut input, source, self.dtype).map(|layout| (input, layout))
    }

    fn dtype_of(&self, file: &OpenFile) -> Result<DType> {
        file.header(|source| Ok(self.open(source)?.1.dtype)).copied()
    }

    fn dtypes(self) -> DTypeOf {
        Arc::new(move |file| self.dtype_of(file))
    }

    /// `None` if the records can only be found by reading the tokens.
    fn listing(&self, input: &Input, layout: &mut Layout) -> Option<Arc<dyn RecordTable>> {
        let width = layout.dtype.size() as u64;
        let size =
            layout.tokens.or_else(|| Some(input.seekable()?.size.checked_sub(layout.start)?.div_ceil(width)));
        match (self.separator, self.length, layout.ends.take()) {
            (Some(_), ..) => None,
            (None, None, Some(ends)) => Some(Arc::new(tables::Documents { ends, width, tokens: size? })),
            (None, length, _) => {
                let (start, length) = (layout.start, length.unwrap_or(LENGTH));
                Some(Arc::new(tables::Windows { start, width, length, tokens: size? }))
            }
        }
    }

    fn frame(&self, mut input: Input, file: Arc<OpenFile>, limits: Limits) -> Result<Box<dyn Framer>> {
        let mut layout = Layout::read(&mut input, file.source()?, self.dtype)?;
        file.set_header(layout.dtype);
        if let Some(table) = self.listing(&input, &mut layout) {
            return Ok(TableFramer::boxed(input, file, limits, table, None));
        }
        let cut = match self.separator {
            Some(token) => framer::Cut::after(token, layout.dtype)?,
            None => framer::Cut::Every(self.length.unwrap_or(LENGTH) as usize * layout.dtype.size()),
        };
        Ok(Box::new(framer::TokenFramer::new(input, file, limits, layout, cut)))
    }
}

/// By the name alone, since tokens can spell any magic number.
fn decompress(input: Input, source: &Source) -> Result<Input> {
    let is_packed = [".gz", ".zst", ".zstd", ".bz2", ".xz"].iter().any(|ending| source.has_ending(ending));
    match Compression::of(input.head()).filter(|_| is_packed) {
        Some(compression) => input.decompressed(compression),
        None if is_packed => Err(Error::damaged("the file is not compressed as its name says")),
        None => Ok(input),
    }
}

impl Format for Tokens {
    fn name(&self) -> &'static str {
        "tokens"
    }

    fn option_keys(&self) -> &'static [&'static str] {
        &["dtype", "length", "separator"]
    }

    fn configure(&self, options: &FormatOptions) -> Result<Arc<dyn Format>> {
        fn option<T: std::str::FromStr>(
            options: &FormatOptions,
            key: &str,
            what: &str,
            is_valid: fn(&T) -> bool,
        ) -> Result<Option<T>> {
            let parse = |text: &String| {
                let wrong = || Error::argument(format!("the option {key} is {what}, not {text:?}"));
                text.trim().parse().ok().filter(is_valid).ok_or_else(wrong)
            };
            options.get(key).map(parse).transpose()
        }
        let dtype = option(options, "dtype", "an integer type such as uint16", |it: &DType| it.is_integer())?;
        let separator = option(options, "separator", "the number of a token", |_| true)?;
        let length =
            option(options, "length", "a number from 1 to 2^31 - 1", |it| (1..1 << 31).contains(it))?;
        if separator.is_some() && length.is_some() {
            return Err(Error::argument("records end at a separator or at a length, not both")
                .remedy("For rows of one length from documents, give separator and use pack_sequences"));
        }
        Ok(Arc::new(Self { dtype, separator, length }))
    }

    fn recognise(&self, head: &[u8]) -> bool {
        layout::is_of_llm_c(head)
    }

    fn resembles(&self, _: &[u8]) -> bool {
        false
    }

    fn claims(&self, source: &Source) -> Claim {
        let has = |ending| source.companion("", ending).is_ok_and(|it| it.is_some());
        match Self::ENDINGS.iter().find(|ending| source.has_ending(ending)) {
            Some(&layout::DATATROVE) if has(layout::INDEX) || has(layout::METADATA) => Claim::Sure,
            Some(_) => Claim::Likely,
            None => Claim::None,
        }
    }

    fn content(&self, input: Input, source: &Source) -> Result<Result<Input, Input>> {
        decompress(input, source).map(Ok)
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        self.frame(input, file.clone(), limits).unwrap_or_else(|error| failing_framer(&file, error))
    }

    fn surveyor(&self, _: Limits) -> Box<dyn Surveyor> {
        Box::new(TokenSurveyor { dtype_of: self.dtypes(), survey: Survey::default() })
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        Box::new(TokenParser { dtype_of: self.dtypes(), request })
    }

    fn table(&self, source: &Source) -> Result<Option<Arc<dyn RecordTable>>> {
        if self.separator.is_some() || source.is_pipe() {
            return Ok(None);
        }
        let (input, mut layout) = self.open(source)?;
        Ok(self.listing(&input, &mut layout).filter(|_| input.compression().is_none()))
    }

    fn has_tables(&self) -> bool {
        self.separator.is_none()
    }

    fn element_size(&self, file: &OpenFile) -> Option<u64> {
        Some(self.dtype_of(file).ok()?.size() as u64)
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
