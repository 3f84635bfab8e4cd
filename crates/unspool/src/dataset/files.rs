//! The files of a dataset, and how each becomes a stream of records.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::format::{self, Format, Framer, Opened, Origins};
use crate::limits::Limits;
use crate::schema::Described;
use crate::source::{Input, Listing, Reading, Source};

/// Files looked at for the format, so that many bad ones fail quickly.
const MOST_REFUSED: usize = 16;

pub(super) struct Files {
    pub sources: Vec<Source>,
    pub format: &'static dyn Format,
    /// Whether the user named the format, or some file was seen to be in it.
    is_known: bool,
    pub limits: Limits,
    pub described: Described,
    /// What another process needs to find the same files: the current folder, and that of the metadata.
    pub base: PathBuf,
    pub metadata: Option<PathBuf>,
    pub passed_over: Vec<PathBuf>,
}

impl Files {
    /// The format is that of the first file that has one. A bad file is reported when its turn comes.
    pub fn new(
        listing: Listing,
        base: PathBuf,
        spool: bool,
        named: Option<&'static dyn Format>,
        limits: Limits,
    ) -> Result<Self> {
        let sources = listing
            .files
            .into_iter()
            .map(|path| Source::new(path, &base, spool))
            .collect::<Result<Vec<_>>>()?;
        let metadata =
            listing.catalogued.into_iter().next().or_else(|| common_folder(&sources).map(Path::to_owned));
        let described = metadata
            .as_ref()
            .map(|folder| format::tfds::describe(&base.join(folder)))
            .transpose()?
            .unwrap_or_default();
        let detect = |source: &Source| {
            // An empty archive and a file that was never filled in start alike, so they only count last.
            let seen = open(source, None, Reading::Sample)
                .map(|(input, format)| Some((format?, input.head().iter().any(|&byte| byte != 0))));
            Some(seen.transpose()?.ok())
        };
        let seen = || sources.iter().filter_map(detect).take(MOST_REFUSED).flatten();
        let found = named.or_else(|| Some(seen().find(|(_, is_sure)| *is_sure).or_else(|| seen().next())?.0));
        let (format, passed_over) = (found.unwrap_or(format::FORMATS[0]), listing.passed_over);
        Ok(Self {
            sources,
            format,
            is_known: found.is_some(),
            limits,
            described,
            base,
            metadata,
            passed_over,
        })
    }

    /// What the first file's note says its members stand for, if we wrote it.
    pub fn origins(&self) -> Option<Origins> {
        Origins::read(open(self.sources.first()?, None, Reading::Sample).ok()?.0)
    }

    /// `None` for an empty file.
    pub fn framer(&self, index: usize, reading: Reading) -> Result<Option<Box<dyn Framer>>> {
        let source = &self.sources[index];
        let (input, format) = open(source, self.is_known.then_some(self.format), reading)?;
        let file = Arc::new(Opened { index, path: source.path.clone(), compression: input.compression() });
        Ok(format.map(|_| self.format.framer(input, file, self.limits)))
    }
}

fn common_folder(sources: &[Source]) -> Option<&Path> {
    let folder = sources.first()?.path.parent();
    folder.filter(|_| sources.iter().all(|source| source.path.parent() == folder && !source.is_pipe()))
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
