//! Fetched bytes on disk, shared by processes.
//!
//! Each 16 MiB of an object is a sparse file: a page of checksums, then blocks. A block counts only
//! if its checksum holds, so a crash or another writer at worst costs a request, and reading takes
//! no lock. Writers count the bytes under one. Nothing used since the dataset was opened is evicted:
//! epochs over more data than fits would otherwise never find a byte.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use crate::buffer::Buffer;
use crate::error::{Error, Result};

pub(super) const BLOCK: u64 = 64 << 10;
const SEGMENT: u64 = 16 << 20;
const PAGE: u64 = 4096;
const EXTENSION: &str = "blocks";
/// A process that was stopped while it held the lock must not stop the others.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct CacheEntry {
    /// Stands for the address, the version and the size.
    pub name: Arc<str>,
    pub size: u64,
}

pub(super) struct Cache {
    folder: PathBuf,
    limit: u64,
    opened: SystemTime,
    is_full: AtomicBool,
}

impl Cache {
    pub fn open(caches: Option<&Path>, limit: u64) -> Result<Self> {
        let homeless = || Error::argument("there is no folder for the cache").remedy("Set UNSPOOL_CACHE");
        let folder = caches.ok_or_else(homeless)?.join("remote");
        let cache = Self { folder, limit, opened: SystemTime::now(), is_full: AtomicBool::new(false) };
        cache
            .usage()
            .map_err(|error| Error::from(error).remedy("Choose another cache_dir").in_file(&cache.folder))?;
        Ok(cache)
    }

    /// The file that is locked, and that holds the number of bytes in use.
    fn usage(&self) -> io::Result<File> {
        // What took credentials to read is no one else's to see.
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        writable(&self.folder.join("usage"))
    }

    fn segment(&self, entry: &CacheEntry, offset: u64) -> PathBuf {
        self.folder.join(format!("{}-{}.{EXTENSION}", entry.name, offset / SEGMENT))
    }

    /// Adds whole blocks to `out`, up to the first that is missing.
    pub fn read(&self, entry: &CacheEntry, range: Range<u64>, out: &mut Buffer) {
        let _a_miss = segments(range).try_for_each(|range| {
            let file = File::open(self.segment(entry, range.start)).ok()?;
            let _only_for_eviction = file.set_modified(SystemTime::now());
            let mut sums = [0; PAGE as usize];
            file.read_exact_at(&mut sums, 0).ok()?;
            range.clone().step_by(BLOCK as usize).try_for_each(|start| {
                let stored = sums[slot(start) as usize..].first_chunk().filter(|sum| **sum != [0; 8])?;
                let block = out.spare::<u8>(BLOCK.min(range.end - start) as usize);
                file.read_exact_at(block, PAGE + start % SEGMENT).ok()?;
                let size = (checksum(block) == *stored).then_some(block.len())?;
                out.advance::<u8>(size);
                Some(())
            })
        });
    }

    /// `start` is that of a block. Reading goes on without a cache that cannot be written.
    pub fn write(&self, entry: &CacheEntry, start: u64, bytes: &[u8]) {
        let end = start + bytes.len() as u64;
        let end = if end == entry.size { end } else { end / BLOCK * BLOCK };
        if !self.is_full.load(Ordering::Relaxed) {
            let _fetched_again_next_time = self.locked(|usage| {
                segments(start..end).try_for_each(|range| {
                    let bytes = &bytes[(range.start - start) as usize..(range.end - start) as usize];
                    self.store(usage, &self.segment(entry, range.start), range.start, bytes)
                })
            });
        }
    }

    fn locked(&self, work: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        let (usage, deadline) = (self.usage()?, Instant::now() + LOCK_TIMEOUT);
        // Some file systems have no locks.
        while let Err(TryLockError::WouldBlock) = usage.try_lock() {
            if Instant::now() > deadline {
                self.is_full.store(true, Ordering::Relaxed);
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        // Closing would not free the lock if a child had inherited the file meanwhile.
        work(&usage).and(usage.unlock())
    }

    fn store(&self, usage: &File, path: &Path, start: u64, bytes: &[u8]) -> io::Result<()> {
        let (more, mut count) = ((bytes.len() as u64).next_multiple_of(PAGE) + PAGE, [0; 8]);
        let counted = usage.read_exact_at(&mut count, 0).map(|()| u64::from_le_bytes(count));
        let used = match counted {
            Ok(used) if used.saturating_add(more) <= self.limit => used,
            _ => self.evict(more)?,
        };
        if used + more > self.limit {
            self.is_full.store(true, Ordering::Relaxed);
            return usage.write_all_at(&used.to_le_bytes(), 0);
        }
        // Counted first, so that a crash leaves the count too high, which the next eviction mends.
        usage.write_all_at(&(used + more).to_le_bytes(), 0)?;
        let file = writable(path)?;
        file.write_all_at(bytes, PAGE + start % SEGMENT)?;
        file.write_all_at(
            &bytes.chunks(BLOCK as usize).flat_map(checksum).collect::<Vec<u8>>(),
            slot(start),
        )?;
        file.set_modified(SystemTime::now())
    }

    /// Makes room for `more` bytes and a margin, the least recently used going first. Gives what is in use.
    fn evict(&self, more: u64) -> io::Result<u64> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|it| it == EXTENSION)
                && let Ok(found) = path.metadata()
            {
                files.push((found.modified()?, found.blocks() * 512, path));
            }
        }
        files.sort();
        let mut used: u64 = files.iter().map(|file| file.1).sum();
        let goal = if used + more > self.limit { self.limit / 16 * 15 } else { self.limit };
        for (last_used, size, path) in files {
            if used + more > goal && last_used < self.opened && fs::remove_file(path).is_ok() {
                used -= size;
            }
        }
        Ok(used)
    }
}

fn writable(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

fn segments(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let part = move |number: u64| range.start.max(number * SEGMENT)..range.end.min((number + 1) * SEGMENT);
    (range.start / SEGMENT..range.end.div_ceil(SEGMENT)).map(part).filter(|part| !part.is_empty())
}

/// Where the checksum of the block at `offset` lies in its file.
fn slot(offset: u64) -> u64 {
    offset % SEGMENT / BLOCK * 8
}

/// With the length, so that it is never zero, as in a hole.
fn checksum(block: &[u8]) -> [u8; 8] {
    ((block.len() as u64) << 32 | u64::from(crc_fast::crc32_iscsi(block))).to_le_bytes()
}
