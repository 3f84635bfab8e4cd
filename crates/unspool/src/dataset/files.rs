//! The files of a dataset, and how each becomes a stream of records.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::format::{self, Format, Framer, Opened};
use crate::limits::Limits;
use crate::source::{Input, Reading, Source};

/// Files looked at for the format, so that many bad ones fail quickly.
const MOST_REFUSED: usize = 16;

pub(super) struct Files {
    pub sources: Vec<Source>,
    pub format: &'static dyn Format,
    /// Whether the user named the format, or some file was seen to be in it.
    is_known: bool,
    pub limits: Limits,
}

impl Files {
    /// The format is that of the first file that has one. A bad file is reported when its turn comes.
    pub fn new(sources: Vec<Source>, named: Option<&'static dyn Format>, limits: Limits) -> Self {
        let detect = |source: &Source| {
            Some(open(source, None, Reading::Sample).map(|(_, format)| format).transpose()?.ok())
        };
        let found = named.or_else(|| sources.iter().filter_map(detect).take(MOST_REFUSED).flatten().next());
        Self { sources, format: found.unwrap_or(format::FORMATS[0]), is_known: found.is_some(), limits }
    }

    /// `None` for an empty file.
    pub fn framer(&self, index: usize, reading: Reading) -> Result<Option<Box<dyn Framer>>> {
        let source = &self.sources[index];
        let (input, format) = open(source, self.is_known.then_some(self.format), reading)?;
        let file = Arc::new(Opened { index, path: source.path.clone(), compression: input.compression() });
        Ok(format.map(|_| self.format.framer(input, file, self.limits)))
    }
}

fn open(
    source: &Source,
    expected: Option<&'static dyn Format>,
    reading: Reading,
) -> Result<(Input, Option<&'static dyn Format>)> {
    let in_file = |error: Error| error.in_file(&source.path);
    format::detect(source.open(reading).map_err(in_file)?, expected)
        .map_err(|error| in_file(error).at(0, 0, false))
}
