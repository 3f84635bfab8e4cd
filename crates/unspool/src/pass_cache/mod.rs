//! What a pass over the data found, kept in the cache as indexes are, so that ranks and later runs share it.
//!
//! A file is pages of [`Numbers`] and other bytes in any order, then a directory, its place and its checksum. Its name
//! covers all that it depends on, this release included, so it is never read by other code than wrote it.

mod numbers;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crc_fast::CrcAlgorithm::Crc32Iscsi;
pub(crate) use numbers::{Numbers, PAGE};
use numbers::{Page, Pages};

use crate::error::{Error, ErrorKind, Result};
use crate::hash;
use crate::index::{Lock, Progress, report};
use crate::io::sink::Draft;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Where the directory starts, and its checksum.
const TRAILER: u64 = 16;

pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::checksum(Crc32Iscsi, bytes) as u32
}

/// Columns of numbers, and the bytes that they may point to.
pub(crate) struct CachedPass {
    pub columns: Vec<Arc<Numbers>>,
    pub file: Arc<PassFile>,
}

pub(crate) struct PassFile {
    file: File,
    /// `None` if it lives only as long as this process.
    path: Option<PathBuf>,
}

impl PassFile {
    pub fn read(&self, offset: u64, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        self.file.read_exact_at(&mut bytes, offset).map_err(|_| self.damaged())?;
        Ok(bytes)
    }

    /// Not of the kind `Corrupt`, so it is never skipped. The next run makes the file again.
    pub fn damaged(&self) -> Error {
        let error = Error::new(ErrorKind::Io, "the kept result of a pass was damaged, and has been removed");
        let removed = self.path.iter().inspect(|path| drop(fs::remove_file(path)));
        removed.fold(error.remedy("Run it again"), |error, path| error.in_file(path))
    }
}

impl CachedPass {
    /// Finds what is kept under `key`, or has `fill` make it while other processes wait.
    ///
    /// `fill` says whether it met no damage. If it did, nothing is saved, so that every run reports it.
    pub fn obtain(
        cache: Option<&Path>,
        key: &str,
        columns: usize,
        watch: Progress<'_>,
        fill: impl FnOnce(&mut PassWriter, Progress<'_>) -> Result<bool>,
    ) -> Result<Self> {
        let name = hash::wide(format!("{} {key}", env!("CARGO_PKG_VERSION")).as_bytes());
        let path = cache.map(|cache| cache.join("passes").join(format!("{name:032x}.pass")));
        let saved = || Self::open(File::open(path.as_ref()?).ok()?, path.clone());
        let mut has_waited = false;
        let lock = loop {
            if let Some(cached) = saved() {
                return Ok(cached);
            }
            if let Some(lock) = Lock::of(path.as_deref()) {
                break lock;
            }
            has_waited = true;
            report(watch, 0)?;
            std::thread::sleep(POLL_INTERVAL);
        };
        if let Some(cached) = saved() {
            return Ok(cached);
        }
        // The other met damage or was stopped. All that wait would otherwise make the pass one after another.
        let _lock = (!has_waited).then_some(lock);
        let folder = path.as_ref().and_then(|path| path.parent());
        let draft = folder.and_then(|folder| Draft::unnamed(folder).or_else(|_| Draft::hidden(folder)).ok());
        let file =
            draft.as_ref().map_or_else(tempfile::tempfile, |it| it.file.try_clone()).map_err(unwritable)?;
        let out = BufWriter::with_capacity(1 << 18, &file);
        let mut writer =
            PassWriter { out, size: 0, columns: (0..columns).map(|_| Pages::default()).collect() };
        let is_whole = fill(&mut writer, watch)?;
        writer.finish()?;
        let publish = |path: &PathBuf, mut draft: Draft| {
            // What is there is damaged, or else just the same.
            let _usually_absent = fs::remove_file(path);
            draft.publish(path, false).is_ok()
        };
        let path = path.filter(|path| is_whole && draft.is_some_and(|draft| publish(path, draft)));
        Self::open(file, path).ok_or_else(|| unwritable(std::io::ErrorKind::InvalidData.into()))
    }

    /// `None` unless its directory is whole.
    fn open(file: File, path: Option<PathBuf>) -> Option<Self> {
        let end = file.metadata().ok()?.len().checked_sub(TRAILER)?;
        let mut trailer = [0u64; 2];
        file.read_exact_at(bytemuck::cast_slice_mut(&mut trailer), end).ok()?;
        let mut directory = vec![0u64; (end.checked_sub(trailer[0])? / 8) as usize];
        file.read_exact_at(bytemuck::cast_slice_mut(&mut directory), trailer[0]).ok()?;
        if u64::from(checksum(bytemuck::cast_slice(&directory))) != trailer[1] || directory.is_empty() {
            return None;
        }
        let (file, mut left, mut columns) = (Arc::new(PassFile { file, path }), &directory[..], Vec::new());
        while let Some((&len, rest)) = left.split_first() {
            let (pages, rest) = rest.split_at_checked(len.div_ceil(PAGE) as usize * size_of::<Page>() / 8)?;
            columns.push(Arc::new(Numbers::new(file.clone(), len, bytemuck::cast_slice(pages).to_vec())));
            left = rest;
        }
        Some(Self { columns, file })
    }
}

fn unwritable(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("the result of a pass cannot be kept: {error}"))
        .remedy("Free some space, or give another cache_dir")
}

/// Takes what a pass finds, and holds only a page of it at a time.
pub(crate) struct PassWriter<'a> {
    out: BufWriter<&'a File>,
    size: u64,
    columns: Vec<Pages>,
}

impl PassWriter<'_> {
    pub fn len(&self, column: usize) -> u64 {
        self.columns[column].len()
    }

    pub fn push(&mut self, column: usize, value: u64) -> Result<()> {
        if self.columns[column].push(value) { self.end_page(column) } else { Ok(()) }
    }

    pub fn extend(&mut self, column: usize, values: &[u64]) -> Result<()> {
        values.iter().try_for_each(|&value| self.push(column, value))
    }

    /// Puts `value` in a row, after zeros in those that were skipped.
    pub fn put(&mut self, column: usize, row: u64, value: u64) -> Result<()> {
        self.fill_to(column, row).and_then(|()| self.push(column, value))
    }

    /// Adds zeros until the column has this length.
    pub fn fill_to(&mut self, column: usize, len: u64) -> Result<()> {
        (self.len(column)..len).try_for_each(|_| self.push(column, 0))
    }

    /// Gives their offset in the file.
    pub fn write(&mut self, bytes: &[u8]) -> Result<u64> {
        self.out.write_all(bytes).map_err(unwritable)?;
        self.size += bytes.len() as u64;
        Ok(self.size - bytes.len() as u64)
    }

    fn end_page(&mut self, column: usize) -> Result<()> {
        let bytes = self.columns[column].end_page(self.size);
        self.write(&bytes).map(drop)
    }

    fn finish(mut self) -> Result<()> {
        let mut directory: Vec<u64> = Vec::new();
        for column in 0..self.columns.len() {
            directory.push(self.len(column));
            self.end_page(column)?;
            directory.extend(bytemuck::cast_slice(&self.columns[column].done));
        }
        let bytes = bytemuck::cast_slice(&directory);
        let trailer = [self.write(bytes)?, checksum(bytes).into()];
        self.write(bytemuck::cast_slice(&trailer))?;
        self.out.flush().map_err(unwritable)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn numbers_come_back_with_their_sums_and_are_made_once() {
        let (cache, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        for len in [0, 1, 255, 256, 257, 3000] {
            let values: Vec<u64> = (0..len).map(|row| random.u64(..3) << (row / 300 * 5)).collect();
            let obtain = |is_first: bool| {
                let fill = |writer: &mut PassWriter, _: Progress<'_>| {
                    assert!(is_first);
                    writer.extend(1, &values).map(|()| true)
                };
                CachedPass::obtain(Some(cache.path()), &len.to_string(), 2, &mut |_| true, fill).unwrap()
            };
            for cached in [obtain(true), obtain(false)] {
                let (numbers, mut sum) = (&cached.columns[1], 0);
                assert_eq!(numbers.all().unwrap(), values);
                for (row, &value) in (0..).zip(&values) {
                    assert_eq!((numbers.get(row).unwrap(), numbers.sum_before(row).unwrap()), (value, sum));
                    assert!(value == 0 || numbers.find(sum + value - 1).unwrap() == (row, sum..sum + value));
                    sum += value;
                }
                assert_eq!((numbers.total(), numbers.sum_before(len).unwrap()), (sum, sum));
            }
        }
    }

    #[test]
    fn those_that_waited_in_vain_work_side_by_side() {
        let (cache, waiting, working) = (tempfile::tempdir().unwrap(), Barrier::new(3), Barrier::new(2));
        let obtain = |watch: Progress<'_>, work: &dyn Fn()| {
            let fill = |_: &mut PassWriter, _: Progress<'_>| {
                work();
                Ok(false)
            };
            CachedPass::obtain(Some(cache.path()), "damaged", 1, watch, fill).map(drop).unwrap()
        };
        let follow = || {
            let mut first = Some(&waiting);
            let mut watch = |_| {
                first.take().map(Barrier::wait);
                true
            };
            obtain(&mut watch, &|| _ = working.wait());
        };
        std::thread::scope(|scope| {
            obtain(&mut |_| true, &|| {
                let _threads = [(); 2].map(|()| scope.spawn(follow));
                waiting.wait();
            });
        });
    }
}
