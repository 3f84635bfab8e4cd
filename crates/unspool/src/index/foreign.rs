//! Index files that other tools left beside remote data. They spare the download that a pass would take.

use super::{Index, Indexer};
use crate::io::{Input, Source};

/// How an index file is named after its data file.
#[derive(Clone, Copy)]
pub(crate) struct Naming {
    ending: &'static str,
    replaces_extension: bool,
}

impl Naming {
    /// A store may answer for a missing file with any error.
    fn find(self, data: &Source) -> Option<Source> {
        let old = if self.replaces_extension { data.extension()? } else { "" };
        data.companion(old, self.ending).ok()?
    }
}

impl Indexer {
    /// That of the first file, so that data without index files costs a few requests and not a few for each file.
    pub(super) fn naming(&self) -> Option<Naming> {
        // Only a pass makes an index that is saved.
        let files = self.files.format.index_files().filter(|_| !self.checks)?;
        let first = self.files.sources.first().filter(|it| it.is_remote())?;
        let both = |&ending| [false, true].map(|replaces_extension| Naming { ending, replaces_extension });
        *self.naming.get_or_init(|| files.endings().iter().flat_map(both).find(|it| it.find(first).is_some()))
    }

    /// `None` unless the file has one that fits it. The pass then reports any error that the data has.
    pub(super) fn foreign(&self, file: usize) -> Option<Index> {
        let (files, source) = (self.files.format.index_files()?, &self.files.sources[file]);
        let (_, text) = self.naming().filter(|_| source.is_remote())?.find(source)?.pin().ok()?;
        let index = self.list(file, |data, add| files.list(Input::of_seekable(text), data, add)).ok()??;
        source.records.is_none_or(|listed| listed == index.records).then_some(index)
    }
}
