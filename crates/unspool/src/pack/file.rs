//! The open file of a pack, which its tensors share.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::detect::unwrapped;
use crate::error::{Error, Result};
use crate::io::{Compression, Input, Reading, Seekable, Source};

/// Enough for the headers of a zip member and its array.
const READ_AHEAD: u64 = 4 << 10;
const STREAMED_FROM: u64 = 128 << 10;

#[derive(Clone)]
pub(super) struct PackFile {
    pub path: Arc<Path>,
    bytes: Seekable,
    modified: Option<SystemTime>,
}

impl PackFile {
    /// With the name of its compression. What cannot be read at any offset goes to a temporary file first.
    pub fn open(source: &Source) -> Result<(Self, Option<&'static str>)> {
        let mut input = unwrapped(source, Reading::Whole)?;
        let compression = input.compression().map(Compression::name);
        loop {
            if let Some(bytes) = input.seekable().cloned() {
                return Ok((
                    Self { path: source.path.as_path().into(), modified: bytes.modified(), bytes },
                    compression,
                ));
            }
            let (mut copy, mut part) = (tempfile::tempfile()?, vec![0; 1 << 20]);
            while let count @ 1.. = input.fill(&mut part) {
                copy.write_all(&part[..count])?;
            }
            input.end()?;
            input = Input::of_file(Arc::new(copy))?;
        }
    }

    pub fn size(&self) -> u64 {
        self.bytes.size
    }

    pub fn input(&self) -> Input {
        Input::of_seekable(self.bytes.clone())
    }

    pub fn read_at(&self, out: &mut [u8], offset: u64) -> Result<()> {
        self.bytes.read_at(out, offset)
    }

    /// For one reader, who will go on in order to `end`.
    pub fn stream(&self, end: u64) -> Seekable {
        self.bytes.up_to(end).for_new_reader()
    }

    /// As much of `range` as the file has. The caller bounds its size.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; range.end.min(self.size()).saturating_sub(range.start) as usize];
        self.read_at(&mut bytes, range.start).map(|()| bytes)
    }

    /// `numpy.save` writes over a file in place, after which the old offsets would give other numbers.
    pub fn check_unchanged(&self) -> Result<()> {
        if self.bytes.modified() == self.modified {
            return Ok(());
        }
        Err(Error::corrupt("the file has changed since it was opened").remedy("Open it again"))
    }

    pub fn cursor(&self) -> Cursor {
        Cursor { file: self.clone(), position: 0, ahead: (0, Vec::new()), in_order: 0, stream: None }
    }
}

/// For libraries that want `Read + Seek`. Unlike a `BufReader` it can be cloned, so threads share no lock.
#[derive(Clone)]
pub(super) struct Cursor {
    file: PackFile,
    position: u64,
    ahead: (u64, Vec<u8>),
    /// Bytes since the last seek. After enough of them, a remote file is fetched ahead.
    in_order: u64,
    stream: Option<Seekable>,
}

impl Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (at, (start, bytes)) = (self.position, &mut self.ahead);
        let count = self.file.size().saturating_sub(at).min(out.len() as u64);
        let out = &mut out[..count as usize];
        if count >= READ_AHEAD && self.in_order >= STREAMED_FROM {
            let stream = self.stream.get_or_insert_with(|| self.file.stream(u64::MAX));
            stream.read_all_on(out, at).map_err(io::Error::other)?;
        } else if count >= READ_AHEAD {
            self.file.read_at(out, at).map_err(io::Error::other)?;
        } else if count > 0 {
            if at < *start || at + count > *start + bytes.len() as u64 {
                (*start, *bytes) = (at, self.file.read(at..at + READ_AHEAD).map_err(io::Error::other)?);
            }
            out.copy_from_slice(&bytes[(at - *start) as usize..][..count as usize]);
        }
        self.position += count;
        self.in_order += count;
        Ok(count as usize)
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.file.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        (self.in_order, self.stream) = (0, None);
        Ok(self.position)
    }
}
