//! Where indexes are kept, and who builds one.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use crc_fast::CrcAlgorithm::Crc64Nvme;

use super::{Backing, Index, Stamp};
use crate::buffer::Buffer;
use crate::io::Source;
use crate::io::sink::write_whole;

/// Where the index of one file may lie: beside it, or in the cache.
pub(crate) struct IndexPaths {
    pub beside: Option<PathBuf>,
    cached: Option<PathBuf>,
}

/// The right to build an index, or another file of the cache. The system takes it back when its process ends.
pub(crate) struct Lock(Option<(File, PathBuf)>);

impl IndexPaths {
    pub fn of(source: &Source, cache: Option<&Path>) -> Self {
        let address = source.address();
        let beside = address.filter(|path| path.is_absolute()).and_then(|path| {
            Some(path.with_file_name(OsString::from_iter([
                ".".as_ref(),
                path.file_name()?,
                ".uidx".as_ref(),
            ])))
        });
        let cached = address.zip(cache).map(|(path, cache)| {
            let name = crc_fast::checksum(Crc64Nvme, path.as_os_str().as_encoded_bytes());
            cache.join("indexes").join(format!("{name:016x}.uidx"))
        });
        Self { beside, cached }
    }

    /// The first that is of the file as it is now, and that `accept` takes.
    pub fn find(&self, source: &Source, accept: impl Fn(&Index) -> bool) -> Option<Index> {
        let mut stamp = None;
        let mut saved = self
            .beside
            .iter()
            .chain(&self.cached)
            .filter_map(|path| Index::open(Backing::File(path.clone())));
        saved.find(|index| {
            let take = || Stamp::take(source).ok().map(|(stamp, _)| stamp);
            (index.stamp.is_vouched_for(source)
                || stamp.get_or_insert_with(take).as_ref() == Some(&index.stamp))
                && index.is_possible()
                && accept(index)
        })
    }

    pub fn lock(&self) -> Option<Lock> {
        Lock::of(self.cached.as_deref())
    }

    /// Saves it if it can, and otherwise keeps it in memory.
    pub(super) fn keep(&self, bytes: Buffer, beside: bool) -> Option<Index> {
        let paths = self.beside.iter().filter(|_| beside).chain(&self.cached);
        let mut written = paths.filter(|path| write_whole(path, &bytes, true).is_ok());
        let saved = written.find_map(|path| Index::open(Backing::File(path.clone())));
        let is_ours = |index: &Index| bytes.ends_with(&index.trailer);
        saved.filter(is_ours).or_else(|| Index::in_memory(bytes))
    }
}

impl Lock {
    /// For the file at this path. `None` while another has it. Where there are no locks, each process does the work.
    pub fn of(path: Option<&Path>) -> Option<Self> {
        let opened = path.and_then(|path| {
            let path = path.with_extension("lock");
            fs::create_dir_all(path.parent()?).ok()?;
            Some((File::options().append(true).create(true).open(&path).ok()?, path))
        });
        match opened.as_ref().map(|(file, _)| file.try_lock()) {
            Some(Err(TryLockError::WouldBlock)) => None,
            _ => Some(Self(opened)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Whoever locks the removed file next looks for the index first, and at worst builds it again.
        if let Some((file, path)) = &self.0 {
            let _harmless = (fs::remove_file(path), file.unlock());
        }
    }
}
