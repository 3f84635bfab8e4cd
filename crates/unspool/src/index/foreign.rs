//! Index files that other tools left beside remote data. They spare the download that a pass would take.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Index, Indexer};
use crate::io::{Input, Naming, interruptible};
use crate::record::IndexFiles;
use crate::scan::OnError;

/// Some servers answer for a missing file with an error that is retried for minutes.
const LONGEST_SEARCH: Duration = Duration::from_secs(5);

impl Indexer {
    /// `None` where it takes a pass: to save an index, or to list the records that are lost.
    fn index_files(&self) -> Option<&dyn IndexFiles> {
        self.files.format.index_files().filter(|_| !self.checks && self.on_error == OnError::Raise)
    }

    /// That of the first remote file, so that data without index files costs a few requests in all.
    pub(super) fn naming(&self) -> Option<Naming> {
        let (endings, sources) = (self.index_files()?.endings(), &self.files.sources);
        let search = || {
            let first = sources.iter().position(|it| it.is_remote())?;
            let both =
                |&ending| [false, true].map(|replaces_extension| Naming { ending, replaces_extension });
            let (mut all, end) = (endings.iter().flat_map(both), Instant::now() + LONGEST_SEARCH);
            let is_in_time = move || Instant::now() < end;
            let exists = |naming: &Naming| is_in_time() && naming.find(&sources[first]).is_some();
            let found = interruptible(Rc::new(is_in_time), || all.find(exists));
            found.filter(|&naming| self.named(first, naming).is_some())
        };
        *self.files.index_naming.get_or_init(search)
    }

    /// `None` unless the file has one that fits it. The pass then reports any error that the data has.
    pub(super) fn foreign(&self, file: usize) -> Option<Index> {
        self.files.sources[file].is_remote().then(|| self.named(file, self.naming()?))?
    }

    fn named(&self, file: usize, naming: Naming) -> Option<Index> {
        let (files, source) = (self.index_files()?, &self.files.sources[file]);
        let (_, text) = naming.find(source)?.pin().ok()?;
        let index = self.list(file, |data, add| files.list(Input::of_seekable(text), data, add)).ok()??;
        source.records.is_none_or(|listed| listed == index.records).then_some(index)
    }
}
