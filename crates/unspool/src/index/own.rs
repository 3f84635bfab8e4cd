//! The index of a file that lists its own records. It takes no pass, and is never saved.

use std::sync::Arc;

use super::{Builder, Index, Indexer, Stamp};
use crate::error::{Error, ErrorKind, Result};
use crate::io::{CheckpointLog, Seekable};
use crate::record::{AddRecords, RandomAccess};
use crate::scan::OnError;

/// Remote files whose own indexes are read at once.
const TOGETHER: usize = 32;

impl Indexer {
    /// For each of these files, the index that takes no pass: a saved one, another tool's or its own.
    pub(super) fn ready<'a>(
        &'a self,
        files: &'a [usize],
    ) -> impl Iterator<Item = Result<Option<Arc<Index>>>> + 'a {
        let one = move |file: usize| {
            let found = self.find(file).or_else(|| self.foreign(file).map(Arc::new));
            found.map_or_else(|| self.own(file), |found| Ok(Some(found)))
        };
        let waits = self.files.is_remote() && (self.has_own() || self.files.format.index_files().is_some());
        files.chunks(if waits { TOGETHER } else { 1 }).flat_map(move |files| {
            std::thread::scope(|scope| {
                let start = |&file: &usize| {
                    (file, std::thread::Builder::new().spawn_scoped(scope, move || one(file)))
                };
                let (others, mut all): (Vec<_>, _) =
                    (files[1..].iter().map(start).collect(), vec![one(files[0])]);
                for (file, started) in others {
                    all.push(started.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| one(file)));
                }
                all
            })
        })
    }

    /// `None` unless every file has a sound table or index of its own.
    pub fn of_tables(&self) -> Option<Vec<Arc<Index>>> {
        let files: Vec<usize> = self.has_own().then(|| (0..self.files.sources.len()).collect())?;
        self.ready(&files).map(|index| index.ok()?).collect()
    }

    pub(super) fn has_own(&self) -> bool {
        self.files.format.own_index().is_some() || self.files.format.has_tables()
    }

    /// `None` if the file needs a pass, as a compressed one does for its checkpoints.
    pub(super) fn own(&self, file: usize) -> Result<Option<Arc<Index>>> {
        let source = &self.files.sources[file];
        let is_damage = |error: &Error| matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Format);
        let Some(own) = self.files.format.own_index() else {
            return match self.listed(file) {
                // The pass tells where the error is, and which records are lost.
                Err(error) if is_damage(&error) => Ok(None),
                outcome => Ok(outcome.map_err(|error| error.or_in_file(&source.path))?.map(Arc::new)),
            };
        };
        match self.list(file, |data, add| own.list(data, add)) {
            // The pass tells which records are lost.
            Err(error) if self.on_error == OnError::Skip && is_damage(&error) => Ok(None),
            Ok(Some(index)) if source.records.is_some_and(|listed| index.records < listed) => Ok(None),
            outcome => Ok(outcome.map_err(|error| error.or_in_file(&source.path))?.map(Arc::new)),
        }
    }

    pub(super) fn list(
        &self,
        file: usize,
        list: impl FnOnce(&Seekable, AddRecords<'_>) -> Result<()>,
    ) -> Result<Option<Index>> {
        let (stamp, data) = Stamp::take(&self.files.sources[file])?;
        if !self.files.is_plain(file, data.clone())? {
            return Ok(None);
        }
        let mut builder = Builder::new(stamp, self.files.format_id(), None, CheckpointLog::default());
        let (mut records, mut extent) = (0, 0);
        list(&data, &mut |bounds, access| {
            let &[start, .., end] = bounds else { return Ok(()) };
            if start < extent || !bounds.is_sorted() {
                return Err(Error::damaged("the records that it lists are out of order"));
            }
            if access == RandomAccess::Bytes && end > data.size {
                return Err(Error::damaged(format!(
                    "the file is truncated: it lists records up to byte {end}"
                )));
            }
            builder.add(records, bounds, access, &[])?;
            (records, extent) = (records + bounds.len() as u64 - 1, end);
            Ok(())
        })?;
        Ok(Some(Index { survey: None, ..builder.finish(Vec::new(), Index::in_memory)? }))
    }
}
