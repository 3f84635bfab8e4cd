//! The footers that a dataset has parsed. A shuffle opens a file again for each of its blocks.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use twox_hash::XxHash3_64;

use super::footer::Footer;
use crate::error::Result;
use crate::io::Seekable;
use crate::limits::Limits;

/// Bytes of footers besides the newest: while files are read in order, and once they are read by position.
const KEPT_IN_ORDER: usize = 8 << 20;
const KEPT_BY_POSITION: usize = 256 << 20;
/// What is kept for each field besides the library's description of it.
const FIELD_SIZE: usize = 1 << 10;
const TAIL: u64 = 4096;

#[derive(Default)]
pub(super) struct FooterCache(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// The newest last.
    entries: VecDeque<Entry>,
    size: usize,
    is_by_position: bool,
}

struct Entry {
    path: PathBuf,
    version: Version,
    footer: Arc<Footer>,
    size: usize,
}

enum Version {
    /// With a digest of its last bytes, since a copy can keep a modification time.
    Local(u64, Option<SystemTime>, u64),
    Remote(Seekable),
}

impl Version {
    fn of(file: &Seekable) -> Result<Self> {
        if let Some(view) = file.remote() {
            return Ok(Self::Remote(view.for_new_reader()));
        }
        let mut tail = vec![0; file.size.min(TAIL) as usize];
        file.read_at(&mut tail, file.size.saturating_sub(TAIL))?;
        Ok(Self::Local(file.size, file.modified(), XxHash3_64::oneshot(&tail)))
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Local(a, b, c), Self::Local(x, y, z)) => (a, b, c) == (x, y, z),
            (Self::Remote(own), Self::Remote(other)) => {
                own.remote().zip(other.remote()).is_some_and(|(own, other)| own.is_of_same_file(other))
            }
            _ => false,
        }
    }
}

impl FooterCache {
    /// Never blocks: after a `fork` the lock may belong to a thread that does not exist.
    fn lock(&self) -> Option<MutexGuard<'_, Kept>> {
        (0..1000).find_map(|_| self.0.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
    }

    pub fn of(
        &self,
        path: &Path,
        file: &Seekable,
        limits: &Limits,
        is_by_position: bool,
    ) -> Result<Arc<Footer>> {
        let version = Version::of(file)?;
        let is_of_file = |entry: &Entry| entry.path.as_os_str() == path.as_os_str();
        if let Some(mut kept) = self.lock() {
            kept.is_by_position |= is_by_position;
            if let Some(entry) = kept.entries.iter().rfind(|it| is_of_file(it) && it.version.is(&version)) {
                return Ok(entry.footer.clone());
            }
        }
        let footer = Arc::new(Footer::read(file, limits)?);
        let size = footer.metadata.metadata().memory_size() + FIELD_SIZE * footer.fields.places.len();
        let mut dropped = Vec::new();
        if let Some(kept) = self.lock().as_deref_mut() {
            let most = if kept.is_by_position { KEPT_BY_POSITION } else { KEPT_IN_ORDER };
            let mut outdated = kept.entries.iter().position(is_of_file);
            while let Some(at) = outdated.take().or((kept.size > most).then_some(0))
                && let Some(entry) = kept.entries.remove(at)
            {
                kept.size -= entry.size;
                dropped.push(entry);
            }
            kept.size += size;
            kept.entries.push_back(Entry { path: path.to_owned(), version, footer: footer.clone(), size });
        }
        Ok(footer)
    }
}
