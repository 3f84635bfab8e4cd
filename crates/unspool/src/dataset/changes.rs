//! Local files that change. A pass reads them as they were when it began, or else ends in an error.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::{Dataset, Infer};
use crate::catalog::Files;
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Source, Version, is_url};
use crate::record::{Framed, Framer, FramerAdapter, Reader};

/// One for each file; `None` unless it is local.
type Versions = Vec<Option<Version>>;

/// The files as one pass first saw them.
pub(crate) struct Snapshot {
    files: Arc<Files>,
    /// Without it, the pass began when the files were listed.
    dataset: Option<Dataset>,
    /// Taken by the pass's own threads, since looking at many files can take long.
    versions: OnceLock<Result<Versions>>,
}

impl Snapshot {
    pub fn of_dataset(dataset: &Dataset) -> Self {
        Self { dataset: Some(dataset.clone()), ..Self::as_listed(&dataset.files) }
    }

    pub fn as_listed(files: &Arc<Files>) -> Self {
        Self { files: files.clone(), dataset: None, versions: OnceLock::new() }
    }

    fn version(&self, file: usize) -> Result<Option<Version>> {
        let listed = || Ok(self.files.sources.iter().map(|source| source.version).collect());
        let versions =
            self.versions.get_or_init(|| self.dataset.as_ref().map_or_else(listed, Dataset::versions));
        versions.as_ref().map(|versions| versions[file]).map_err(Error::clone)
    }

    /// The framer that `open` gives. That is told how the file was first seen, and must check it.
    pub fn watch(
        self: &Arc<Self>,
        file: usize,
        open: impl FnOnce(Option<Version>) -> Result<Option<Box<dyn Framer>>>,
    ) -> Result<Option<Box<dyn Framer>>> {
        let seen = self.version(file)?;
        // A file that is written over while it is opened can seem damaged.
        let inner = open(seen).or_else(|error| self.files.sources[file].check(seen).and(Err(error)))?;
        Ok(inner.map(|inner| ChangeCheck { file, snapshot: self.clone() }.around(inner)))
    }

    /// After bytes were read from it.
    pub fn confirm(&self, file: usize) -> Result<()> {
        self.files.sources[file].check_open(self.version(file)?)
    }
}

/// A file that is written over can seem damaged, or seem to end, where no record is left to be confirmed.
struct ChangeCheck {
    file: usize,
    snapshot: Arc<Snapshot>,
}

impl FramerAdapter for ChangeCheck {
    fn next(&mut self, inner: &mut dyn Framer, reader: Reader) -> Framed {
        let framed = inner.next(reader);
        let is_unconfirmed = framed.end.as_ref().is_some_and(|end| end.is_err() || framed.block.is_none());
        match is_unconfirmed.then(|| self.snapshot.confirm(self.file)) {
            Some(Err(error)) => Framed { block: None, end: Some(Err(error)) },
            _ => framed,
        }
    }
}

impl Dataset {
    /// Of the files as they are now. One that is gone keeps its own, and is reported when its turn comes.
    fn versions(&self) -> Result<Versions> {
        let sources = &self.files.sources;
        let now = Source::versions_now(sources, self.pacing.threads);
        let Some((changed, _)) = sources.iter().zip(&now).find(|(source, now)| has_changed(source, **now))
        else {
            return Ok(now);
        };
        let (cause, remedy) = match &self.trims {
            // Partitions are one pass between them.
            Some(_) => (
                "the file has changed since the dataset was cut into partitions or slices",
                "Open the dataset again. A copy on another machine must keep the file's time (cp -p, rsync -t)",
            ),
            None if self.reopens_the_same() => return Ok(now),
            None => (
                "the file has changed since the dataset was opened, and so has the list of files or their metadata",
                "Open the dataset again",
            ),
        };
        Err(Error::new(ErrorKind::Io, cause).remedy(remedy).in_file(&changed.path))
    }

    /// Whether the names that it was opened by still give these files, with the same metadata. A dataset that
    /// was written again may have more shards.
    fn reopens_the_same(&self) -> bool {
        // A pipe cannot be opened twice.
        if self.files.sources.iter().any(Source::is_pipe) {
            return true;
        }
        let has_moved = std::env::current_dir().is_ok_and(|folder| folder != self.files.base);
        let rooted = |name: &PathBuf| {
            if has_moved && !is_url(name) { self.files.base.join(name) } else { name.clone() }
        };
        let options = (*self.options).clone().infer(Infer::Sample).on_error(crate::scan::OnError::Skip);
        let Ok(now) = options.open_all(self.options.names.iter().map(rooted)) else { return false };
        let schema = |files: &Files| {
            let resolved = self.options.resolver(files, &self.sample).schema(self.options.fields.as_ref());
            resolved.ok().map(|(schema, _)| schema.to_json())
        };
        listed(&now.files).eq(listed(&self.files)) && schema(&now.files) == schema(&self.files)
    }

    /// With the files as they are now, for work that goes over them more than once.
    pub(crate) fn refreshed(&self) -> Result<Cow<'_, Self>> {
        let now = self.versions()?;
        if !self.files.sources.iter().zip(&now).any(|(source, now)| has_changed(source, *now)) {
            return Ok(Cow::Borrowed(self));
        }
        let mut files = self.files.slice(0..now.len());
        for (source, version) in files.sources.iter_mut().zip(now) {
            version.into_iter().for_each(|version| source.set_version(version));
        }
        Ok(Cow::Owned(Self { files: Arc::new(files), ..self.clone() }))
    }

    /// Whether all files are still as they were opened or [`refreshed`](Self::refreshed).
    pub(crate) fn check_unchanged(&self) -> Result<()> {
        self.files.sources.iter().try_for_each(|source| source.check(source.version))
    }
}

fn has_changed(source: &Source, now: Option<Version>) -> bool {
    source.version.zip(now).is_some_and(|(seen, now)| seen.differs_from(&now))
}

fn listed(files: &Files) -> impl Iterator<Item = (Option<&Path>, Option<u64>)> {
    files.sources.iter().map(|source| (source.address(), source.records))
}
