//! A column in the cache, for values that are slow to read one at a time from where they are stored.
//!
//! A large value that lies in a plain file as it is, such as a frame of an episode, stays there. The cache has its place
//! and a checksum, since that of its record would need the whole record.

use std::sync::Arc;

use super::staged::Staged;
use crate::access::Origin;
use crate::buffer::Buffer;
use crate::column::{Column, take_word};
use crate::error::{Error, Result};
use crate::pass_cache::{CachedPass, Numbers, PassFile, PassWriter, checksum};
use crate::schema::Field;

/// The size from which a value is worth a read of its own.
const LEFT_FROM: usize = 512;
/// Marks the size of a value that was left in its file.
const LEFT: u64 = 1 << 63;
/// The most bytes of framing between the values of a list.
const MOST_FRAMING: usize = 24;
/// Bytes between two rows that are cheaper to read than to step over.
const MOST_GAP: u64 = 4 << 10;

/// The kept columns of each: the offset and the size of its rows.
pub(super) const NUMBERS: usize = 2;

/// Makes the cache's rows from values of one field and one record.
pub(super) struct Encoder<'a> {
    /// The stored record and its offset, as long as values are found in it.
    record: Option<(&'a [u8], u64)>,
    /// Where the last one ended.
    next: usize,
}

impl<'a> Encoder<'a> {
    pub fn new(record: Option<(&'a [u8], u64)>) -> Self {
        Self { record, next: 0 }
    }

    /// Equal bytes will do wherever they are, so no format is asked.
    fn find(&mut self, values: &[u8]) -> Option<u64> {
        let (record, offset) = self.record.take_if(|_| values.len() >= LEFT_FROM)?;
        let near = (self.next..=record.len()).take(MOST_FRAMING).find(|&at| record[at..].starts_with(values));
        let later = || Some(self.next + memchr::memmem::find(&record[self.next..], values)?);
        let at = near.or_else(later)?;
        (self.record, self.next) = (Some((record, offset)), at + values.len());
        Some(offset + at as u64)
    }

    pub fn row(&mut self, column: &Column, row: usize) -> Vec<u8> {
        let mut out = Vec::new();
        column.write_row(row, &mut out, &mut |values, out| match self.find(values) {
            Some(offset) => {
                out.extend(
                    [values.len() as u64 | LEFT, offset, checksum(values).into()]
                        .map(u64::to_le_bytes)
                        .concat(),
                );
            }
            None => {
                out.extend((values.len() as u64).to_le_bytes());
                out.extend(values);
            }
        });
        out.extend(checksum(&out).to_le_bytes());
        out
    }
}

/// Stores one row. A row that is left out has size 0, and must never be read.
pub(super) fn keep(writer: &mut PassWriter, first_column: usize, row: u64, bytes: &[u8]) -> Result<()> {
    let offset = writer.write(bytes)?;
    writer.put(first_column, row, offset).and_then(|()| writer.put(first_column + 1, row, bytes.len() as u64))
}

/// By the fields that they were read as.
#[derive(Clone, Default)]
pub(super) struct Columns(Arc<[(Field, Cached)]>);

impl Columns {
    pub fn new(pass: &CachedPass, first_column: usize, fields: Vec<Field>) -> Self {
        let cached = pass.columns[first_column..].as_chunks::<NUMBERS>().0.iter().cloned();
        Self(
            fields
                .into_iter()
                .zip(cached.map(|[offsets, sizes]| Cached { offsets, sizes, file: pass.file.clone() }))
                .collect(),
        )
    }

    /// One for each early field, if there are some and none is lacking.
    pub fn find(&self, staged: &Staged) -> Option<Vec<Cached>> {
        let find =
            |(field, _): &(Field, usize)| Some(self.0.iter().find(|it| it.0.is_read_as(field))?.1.clone());
        staged.early.iter().map(find).collect::<Option<_>>().filter(|_| !self.0.is_empty())
    }
}

#[derive(Clone)]
pub(super) struct Cached {
    offsets: Arc<Numbers>,
    sizes: Arc<Numbers>,
    file: Arc<PassFile>,
}

impl Cached {
    pub fn has(&self, row: u64) -> Result<bool> {
        Ok(row < self.sizes.len() && self.sizes.get(row)? > 0)
    }

    /// Appends rows, which are all of the record at `origin` if any has values there.
    pub fn read(&self, rows: &[u64], origin: Option<Origin<'_>>, out: &mut Column) -> Result<()> {
        let mut get = |input: &mut &[u8], values: &mut Buffer| {
            let size = take_word(input);
            let Some(origin) = origin.filter(|_| size & LEFT != 0) else {
                values.extend(input.split_off(..size as usize).unwrap_or_default());
                return Ok(());
            };
            let (offset, expected) = (take_word(input), take_word(input));
            let room = values.try_reserve((size ^ LEFT) as usize)?.append((size ^ LEFT) as usize);
            origin.reader.read_part(origin.file, offset, room)?;
            let is_sound = u64::from(checksum(room)) == expected;
            is_sound.then_some(()).ok_or_else(|| Error::damaged("a value's checksum is not what it was"))
        };
        for near in rows.chunk_by(|&one, &next| (one..=one + 1).contains(&next)) {
            let (first, end) = (near[0], near[near.len() - 1] + 1);
            let (offsets, sizes) = (self.offsets.range(first..end)?, self.sizes.range(first..end)?);
            let place = |row: u64| {
                offsets[(row - first) as usize]
                    ..offsets[(row - first) as usize] + sizes[(row - first) as usize]
            };
            for together in near.chunk_by(|&one, &next| place(next).start <= place(one).end + MOST_GAP) {
                let start = place(together[0]).start;
                let bytes =
                    self.file.read(start, (place(together[together.len() - 1]).end - start) as usize)?;
                for &row in together {
                    let whole =
                        &bytes[(place(row).start - start) as usize..(place(row).end - start) as usize];
                    let sound =
                        whole.split_last_chunk().filter(|(row, sum)| checksum(row).to_le_bytes() == **sum);
                    out.read_row(&mut sound.ok_or_else(|| self.file.damaged())?.0, &mut get)?;
                }
            }
        }
        Ok(())
    }
}
