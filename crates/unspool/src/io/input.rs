//! One open file as a stream of bytes, whatever wraps it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;

use super::Seekable;
use super::compression::{Compression, Decompressor};
use super::inflate::{Checkpoint, CheckpointLog, Inflater};
use super::no_magic::NoMagic;
use crate::buffer::Buffer;
use crate::error::{Error, Result};

/// Enough to tell every format apart.
pub(crate) const HEAD: usize = 512;
const MOST_PEEKED: u64 = 64 << 20;

enum Reader {
    File(Seekable),
    Stream(Box<dyn Read + Send>),
    Inflated(Box<Inflater>),
    Compressed(Box<Decompressor>),
    NoMagic(Box<NoMagic>),
}

impl Reader {
    /// For the compressions that have no checkpoints. `stored` is at the start of a frame.
    fn of_frames(stored: Input, compression: Compression, log: Option<CheckpointLog>) -> Result<Self> {
        Ok(match compression {
            Compression::Brotli | Compression::Snappy => {
                Self::NoMagic(Box::new(NoMagic::new(stored, compression)?))
            }
            _ => Self::Compressed(Box::new(Decompressor::new(stored, compression, log)?)),
        })
    }
}

/// Bytes in order. An error is held back until all bytes before it have been delivered.
pub(crate) struct Input {
    reader: Reader,
    /// Bytes that `reader` has given.
    read: u64,
    /// The last of those, when they were only looked at.
    ahead: Vec<u8>,
    /// How many of those have been delivered. Removing them at each read would take quadratic time.
    taken: usize,
    end: Option<Result<()>>,
}

impl Input {
    fn new(reader: Reader) -> Self {
        let mut input = Self { reader, read: 0, ahead: Vec::new(), taken: 0, end: None };
        let mut head = vec![0; HEAD];
        let count = input.fill(&mut head);
        head.truncate(count);
        input.ahead = head;
        input
    }

    pub fn of_file(file: Arc<File>) -> Result<Self> {
        let size = file.metadata()?.len();
        Ok(Self::of_seekable(Seekable::new(file, size)))
    }

    pub fn of_seekable(file: Seekable) -> Self {
        Self::new(Reader::File(file.for_new_reader()))
    }

    /// From an offset on, with no [`head`](Self::head).
    pub fn starting_at(file: Seekable, offset: u64) -> Self {
        Self {
            reader: Reader::File(file.for_new_reader()),
            read: offset,
            ahead: Vec::new(),
            taken: 0,
            end: None,
        }
    }

    /// Decompresses a whole file, and notes in `log` where that can resume.
    pub fn recording(file: Seekable, compression: Compression, log: CheckpointLog) -> Result<Self> {
        Ok(Self::new(match compression.has_checkpoints() {
            true => Reader::Inflated(Box::new(Inflater::recording(file, compression, log))),
            false => Reader::of_frames(Self::starting_at(file, 0), compression, Some(log))?,
        }))
    }

    /// Decompresses from a checkpoint on, or from the start. `sums` are those of the log.
    pub fn resuming(
        file: Seekable,
        compression: Compression,
        checkpoint: Option<&Checkpoint>,
        sums: Arc<[u32]>,
    ) -> Result<Self> {
        let reader = if compression.has_checkpoints() {
            Reader::Inflated(Box::new(Inflater::resuming(file, compression, checkpoint, sums)?))
        } else {
            let stored = Self::starting_at(file, checkpoint.map_or(0, |it| it.bit / 8));
            Reader::of_frames(stored, compression, None)?
        };
        Ok(Self {
            reader,
            read: checkpoint.map_or(0, |it| it.offset),
            ahead: Vec::new(),
            taken: 0,
            end: None,
        })
    }

    pub fn of_stream(stream: Box<dyn Read + Send>) -> Self {
        Self::new(Reader::Stream(stream))
    }

    pub fn decompressed(self, compression: Compression) -> Result<Self> {
        Ok(Self::new(match compression {
            Compression::Gzip | Compression::Zlib => {
                Reader::Inflated(Box::new(Inflater::new(self, compression)))
            }
            _ => Reader::of_frames(self, compression, None)?,
        }))
    }

    /// The first bytes, as long as none has been read.
    pub fn head(&self) -> &[u8] {
        &self.ahead[self.taken..]
    }

    pub fn compression(&self) -> Option<Compression> {
        match &self.reader {
            Reader::Inflated(inflater) => Some(inflater.compression),
            Reader::Compressed(decompressor) => Some(decompressor.compression),
            Reader::NoMagic(decoder) => Some(decoder.compression),
            _ => None,
        }
    }

    pub fn seekable(&self) -> Option<&Seekable> {
        match &self.reader {
            Reader::File(file) => Some(file),
            _ => None,
        }
    }

    /// Moves a [seekable](Self::seekable) input.
    pub fn seek(&mut self, offset: u64) {
        (self.read, self.taken, self.end) = (offset, 0, None);
        self.ahead.clear();
    }

    /// Puts bytes back, to be read again.
    pub fn unread(&mut self, bytes: &[u8]) {
        self.ahead.splice(..std::mem::take(&mut self.taken), bytes.iter().copied());
    }

    /// Up to `count` bytes from `distance` ahead. A stream is not looked at far ahead.
    pub fn peek(&mut self, distance: u64, count: usize) -> Vec<u8> {
        if let Some(file) = self.seekable() {
            let start = self.position().saturating_add(distance);
            let mut bytes = vec![0; count.min(file.size.saturating_sub(start) as usize)];
            return file.read_at(&mut bytes, start).map_or(Vec::new(), |()| bytes);
        }
        if distance > MOST_PEEKED {
            return Vec::new();
        }
        if self.taken > self.ahead.len() / 2 {
            self.ahead.drain(..std::mem::take(&mut self.taken));
        }
        let (mut bytes, taken) = (std::mem::take(&mut self.ahead), std::mem::take(&mut self.taken));
        let (known, start) = (bytes.len(), taken + distance as usize);
        bytes.resize(known.max(start + count), 0);
        let filled = self.fill(&mut bytes[known..]);
        bytes.truncate(known + filled);
        (self.ahead, self.taken) = (bytes, taken);
        self.ahead.iter().skip(start).take(count).copied().collect()
    }

    /// Steps over `count` bytes, or as many as there are.
    pub fn skip(&mut self, count: u64) -> u64 {
        if let Some(file) = self.seekable() {
            let count = count.min(file.size - self.position());
            self.seek(self.position() + count);
            return count;
        }
        let (mut dropped, mut left) = (Buffer::default(), count);
        while let filled @ 1.. = self.fill(dropped.spare(left.min(256 << 10) as usize)) {
            left -= filled as u64;
        }
        count - left
    }

    pub fn position(&self) -> u64 {
        self.read - (self.ahead.len() - self.taken) as u64
    }

    /// For formats that start at their end. What cannot seek is copied to a temporary file.
    pub fn into_seekable(mut self) -> Result<Seekable> {
        if let Some(file) = self.seekable() {
            return Ok(file.clone());
        }
        let (mut file, mut bytes, mut size) = (tempfile::tempfile()?, vec![0; 256 << 10], 0);
        while let filled @ 1.. = self.fill(&mut bytes) {
            file.write_all(&bytes[..filled])?;
            size += filled as u64;
        }
        self.end().map(|()| Seekable::new(Arc::new(file), size))
    }

    /// Stored bytes for each delivered byte so far.
    pub fn density(&self) -> f64 {
        match &self.reader {
            Reader::Inflated(inflater) => inflater.consumed() as f64 / self.read.max(1) as f64,
            Reader::Compressed(decompressor) => decompressor.consumed as f64 / self.read.max(1) as f64,
            _ => 1.0,
        }
    }

    /// Fills `out` unless the input ends first; then [`end`](Self::end) says how.
    pub fn fill(&mut self, out: &mut [u8]) -> usize {
        let mut filled = (self.ahead.len() - self.taken).min(out.len());
        out[..filled].copy_from_slice(&self.ahead[self.taken..][..filled]);
        self.taken += filled;
        while filled < out.len() && self.end.is_none() {
            match self.read_some(&mut out[filled..]) {
                Ok(0) => self.end = Some(Ok(())),
                Ok(count) => {
                    filled += count;
                    self.read += count as u64;
                }
                Err(error) => self.end = Some(Err(error)),
            }
        }
        filled
    }

    /// The error that ended the input early, if one did.
    pub fn end(&self) -> Result<()> {
        self.end.clone().unwrap_or(Ok(()))
    }

    /// That it ends here, after `size` bytes. Only then has a compressed stream shown its checksum.
    pub fn check_end(&mut self, size: u64) -> Result<()> {
        let is_whole = self.fill(&mut [0]) == 0 && self.position() == size;
        self.end()?;
        let other =
            || Error::damaged(format!("the file does not have the {size} bytes that are listed for it"));
        is_whole.then_some(()).ok_or_else(other)
    }

    fn read_some(&mut self, out: &mut [u8]) -> Result<usize> {
        loop {
            let outcome = match &mut self.reader {
                Reader::Inflated(inflater) => return inflater.read(out),
                Reader::Compressed(decompressor) => return decompressor.read(out),
                Reader::NoMagic(decoder) => return decoder.read(out),
                Reader::Stream(stream) => stream.read(out),
                Reader::File(file) => {
                    let left = file.size.saturating_sub(self.read).min(out.len() as u64) as usize;
                    return if left == 0 { Ok(0) } else { file.read_on(&mut out[..left], self.read) };
                }
            };
            if !matches!(&outcome, Err(error) if error.kind() == io::ErrorKind::Interrupted) {
                return Ok(outcome?);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peeking_and_putting_back_keep_the_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let all: Vec<u8> = (0..100_000).map(|_| random.u8(..)).collect();
        let (mut input, mut at) = (Input::of_stream(Box::new(io::Cursor::new(all.clone()))), 0);
        while at + 5000 < all.len() {
            let distance = random.usize(..4000);
            assert_eq!(input.peek(distance as u64, 9), all[at + distance..][..9]);
            let mut bytes = vec![0; random.usize(1..3000)];
            assert_eq!(input.fill(&mut bytes), bytes.len());
            assert_eq!(bytes, all[at..][..bytes.len()]);
            let used = if random.bool() { bytes.len() } else { bytes.len() / 2 };
            if used < bytes.len() {
                input.unread(&bytes[used..]);
            }
            at += used;
            assert_eq!(input.position(), at as u64);
        }
    }
}
