//! Local files, of which only so many can be open.
//!
//! Records that are left in their files keep those open, and a batch can span thousands.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use rustix::process::{Resource, getrlimit};

use super::seekable::{ReadAt, Seekable};
use crate::error::{Error, ErrorKind, Result};

/// With the time of its birth, since a new file can get the number of one that nobody holds open.
type Identity = (u64, u64, Option<SystemTime>);

static OPEN: AtomicUsize = AtomicUsize::new(0);

/// How many files we hold open. The other half of the process's limit is the program's.
pub(crate) fn most_open_files() -> usize {
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| (limit / 2) as usize)
}

pub(super) fn open(path: &Path) -> Result<(Seekable, Metadata)> {
    let file = File::open(path)?;
    let (metadata, most) = (file.metadata()?, most_open_files());
    let store: Arc<dyn ReadAt> =
        match OPEN.fetch_update(Relaxed, Relaxed, |count| (count < most).then_some(count + 1)) {
            Ok(_) => Arc::new(KeptOpen(file)),
            Err(_) => Arc::new(Reopened { path: path.to_owned(), identity: identity(&metadata) }),
        };
    Ok((Seekable::new(store, metadata.len()), metadata))
}

fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino(), metadata.created().ok())
}

struct KeptOpen(File);

impl ReadAt for KeptOpen {
    fn read_some(&self, out: &mut [u8], offset: u64) -> Result<usize> {
        self.0.read_some(out, offset)
    }

    fn will_need(&self, offset: u64, len: u64) {
        self.0.will_need(offset, len);
    }

    fn modified(&self) -> Option<SystemTime> {
        self.0.modified()
    }
}

impl Drop for KeptOpen {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Relaxed);
    }
}

/// Is opened for each read.
struct Reopened {
    path: PathBuf,
    identity: Identity,
}

impl ReadAt for Reopened {
    fn read_some(&self, out: &mut [u8], offset: u64) -> Result<usize> {
        let file = File::open(&self.path)?;
        if identity(&file.metadata()?) != self.identity {
            return Err(Error::new(
                ErrorKind::Io,
                "the file changed while it was being read: it was replaced",
            )
            .remedy("Open the dataset again"));
        }
        file.read_some(out, offset)
    }

    fn modified(&self) -> Option<SystemTime> {
        fs::metadata(&self.path).and_then(|metadata| metadata.modified()).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closed_file_is_read_until_another_takes_its_name() {
        let folder = tempfile::tempdir().unwrap();
        let (path, other) = (folder.path().join("a"), folder.path().join("b"));
        fs::write(&path, b"first").unwrap();
        fs::write(&other, b"other").unwrap();
        let closed = Reopened { identity: identity(&path.metadata().unwrap()), path: path.clone() };
        let mut bytes = [0; 4];
        assert_eq!((closed.read_some(&mut bytes, 1).unwrap(), &bytes), (4, b"irst"));
        fs::rename(other, path).unwrap();
        assert!(closed.read_some(&mut bytes, 1).unwrap_err().to_string().contains("replaced"));
    }
}
