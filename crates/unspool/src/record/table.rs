//! Files whose records are listed in a table that can be read in parts.

use std::ops::Range;
use std::sync::Arc;

use super::{BLOCK_SIZE, Block, Bytes, Framed, Framer, OpenFile, Reader, RecordLayout};
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::io::{Compression, Input};
use crate::limits::Limits;

/// Records whose bounds a scan looks up at a time.
const STRETCH: u64 = 16 << 10;
/// A block that is left in its file keeps it open, so small files are always read through.
const LEFT_FROM: u64 = 8 << 20;
const LEFT_BLOCK_SIZE: u64 = 2 << 20;

/// Where the records of a file lie. It holds no file open.
pub(crate) trait RecordTable: Send + Sync {
    fn records(&self) -> u64;

    /// Where the last record ends, which is the size of a sound file after decompression.
    fn extent(&self) -> u64;

    /// Where each of these records starts and the last one ends, as far as the table is sound. There is at least one.
    fn bounds(&self, records: Range<u64>) -> Partial<Vec<u64>>;

    fn compression(&self) -> Option<Compression> {
        None
    }

    /// If the table is a file of its own: a word that changes when that does.
    fn version(&self) -> &str {
        ""
    }

    /// Whether damage to any record shows only once the whole file is read, as by a hash of all of it.
    fn is_checked_whole(&self) -> bool {
        false
    }

    /// Does that check. `loaded` spares it reading the records, if it has all of them.
    fn check(&self, _loaded: Option<&[u8]>) -> Result<()> {
        Ok(())
    }
}

/// Cuts `bounds` at the first record that `check` rejects. That gets each record's row, start and end.
pub(crate) fn valid_bounds(
    mut bounds: Vec<u64>,
    check: impl Fn(usize, u64, u64) -> Option<Error>,
) -> Partial<Vec<u64>> {
    let found =
        bounds.windows(2).enumerate().find_map(|(row, pair)| Some((row, check(row, pair[0], pair[1])?)));
    let error = found.map(|(row, error)| {
        bounds.truncate(row + 1);
        error
    });
    Partial { good: bounds, error }
}

/// A checksum of a whole file.
pub(crate) trait FileDigest: Send {
    fn update(&mut self, bytes: &[u8]);

    fn finish(self: Box<Self>) -> Result<()>;
}

/// Frames the records that a table lists, and checks that the file has those and no more.
pub(crate) struct TableFramer {
    /// At the first record.
    input: Input,
    file: Arc<OpenFile>,
    limits: Limits,
    table: Arc<dyn RecordTable>,
    /// It has seen all before the first record.
    digest: Option<Box<dyn FileDigest>>,
    record: u64,
    /// A stretch of bounds, of which `taken` lie before `record`.
    listed: Partial<Vec<u64>>,
    taken: usize,
}

impl TableFramer {
    pub fn boxed(
        input: Input,
        file: Arc<OpenFile>,
        limits: Limits,
        table: Arc<dyn RecordTable>,
        digest: Option<Box<dyn FileDigest>>,
    ) -> Box<dyn Framer> {
        let listed = Partial::whole(Vec::new());
        Box::new(Self { input, file, limits, table, digest, record: 0, listed, taken: 0 })
    }

    /// The bounds of the next records, unless the first of them is invalid.
    fn next_bounds(&mut self, block_size: u64) -> Result<Vec<u64>> {
        while self.taken + 1 >= self.listed.good.len() {
            self.listed.error.take().map_or(Ok(()), Err)?;
            let end = self.table.records().min(self.record + STRETCH);
            (self.listed, self.taken) = (self.table.bounds(self.record..end), 0);
        }
        let (left, start) = (&self.listed.good[self.taken..], self.input.position());
        if left[0] != start {
            return Err(Error::damaged(format!("its index has the record at byte {}", left[0])));
        }
        let size = self.input.seekable().map_or(u64::MAX, |file| file.size);
        let error = |_, start, end| match end > size {
            true => Some(cut(size - start, end - start)),
            false => self.limits.check_record(end - start).err(),
        };
        let count = left.partition_point(|end| end - start <= block_size).max(2);
        match valid_bounds(left[..count].to_vec(), error) {
            Partial { good, error: Some(error) } if good.len() == 1 => Err(error),
            sound => Ok(sound.good),
        }
    }

    /// Shortens `bounds` to the records that are there.
    fn read_through(&mut self, bounds: &mut Vec<u64>) -> Partial<Buffer> {
        let (start, mut bytes) = (bounds[0], Buffer::default());
        let size = (bounds[bounds.len() - 1] - start) as usize;
        // The table alone must not decide what is allocated.
        while bytes.len() < size {
            let wanted = (size - bytes.len()).min(bytes.len().max(16 * BLOCK_SIZE));
            let count = self.input.fill(bytes.spare(wanted));
            bytes.advance::<u8>(count);
            if count < wanted {
                let end = start + bytes.len() as u64;
                let whole = bounds.partition_point(|&bound| bound <= end);
                let error = cut(end - bounds[whole - 1], bounds[whole] - bounds[whole - 1]);
                bounds.truncate(whole);
                return Partial { good: bytes, error: Some(self.input.end().err().unwrap_or(error)) };
            }
        }
        self.digest.iter_mut().for_each(|digest| digest.update(&bytes));
        Partial::whole(bytes)
    }

    fn block(&mut self, reader: Reader) -> Result<Partial<Block>> {
        let is_left = reader == Reader::Other && self.digest.is_none();
        let data = self
            .input
            .seekable()
            .filter(|it| is_left && it.size >= LEFT_FROM && it.remote().is_none())
            .cloned();
        let mut bounds =
            self.next_bounds(if data.is_some() { LEFT_BLOCK_SIZE } else { BLOCK_SIZE as u64 })?;
        let bytes = match data {
            Some(data) => {
                self.input.seek(bounds[bounds.len() - 1]);
                Partial::whole(Bytes::InFile(data))
            }
            None => self.read_through(&mut bounds).map(Bytes::Loaded),
        };
        let (file, first_record, density) = (self.file.clone(), self.record, self.input.density());
        self.taken += bounds.len() - 1;
        self.record += bounds.len() as u64 - 1;
        Ok(bytes.map(|bytes| Block {
            file,
            first_record,
            bounds,
            bytes,
            density,
            layout: RecordLayout::Plain,
        }))
    }

    fn finish(&mut self) -> Result<()> {
        if self.input.fill(&mut [0]) > 0 {
            return Err(Error::damaged(
                "the file goes on after the last record that its index or its header lists",
            ));
        }
        self.input.end()?;
        self.digest.take().map_or(Ok(()), |digest| digest.finish())
    }
}

impl Framer for TableFramer {
    fn next(&mut self, reader: Reader) -> Framed {
        let mut offset = self.input.position();
        let (block, error) = match (self.record < self.table.records()).then(|| self.block(reader)) {
            Some(Ok(Partial { good, error })) => (Some(good), error),
            other => (None, other.and_then(Result::err)),
        };
        offset = block.as_ref().map_or(offset, |block| block.bounds[block.bounds.len() - 1]);
        let end = error.map(Err).or_else(|| (self.record == self.table.records()).then(|| self.finish()));
        let locate = |error: Error| self.file.locate(error.note_if_earlier_unchecked(), self.record, offset);
        Framed { block: block.filter(|it| it.bounds.len() > 1), end: end.map(|end| end.map_err(locate)) }
    }

    fn is_slow(&self) -> bool {
        self.file.compression.is_some() || self.digest.is_some()
    }
}

fn cut(present: u64, size: u64) -> Error {
    Error::damaged(format!("the file is truncated: it ends {present} bytes into a record of {size}"))
}

/// For a file whose header cannot be read.
pub(crate) fn failing_framer(file: &OpenFile, error: Error) -> Box<dyn Framer> {
    Box::new(FailingFramer(if error.path().is_some() { error } else { file.locate(error, 0, 0) }))
}

struct FailingFramer(Error);

impl Framer for FailingFramer {
    fn next(&mut self, _: Reader) -> Framed {
        Framed { block: None, end: Some(Err(self.0.clone())) }
    }

    fn is_slow(&self) -> bool {
        false
    }
}
