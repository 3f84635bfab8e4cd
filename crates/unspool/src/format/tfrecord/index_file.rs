//! The index files of DALI and of the `tfrecord` package: a line with the offset and the size of each record.

use std::ops::Range;

use super::framer::{FRAMING, HEADER, payload_size};
use crate::error::{Error, Result};
use crate::io::{Input, Seekable};
use crate::record::{AddRecords, IndexFiles, RandomAccess};

const CHUNK: usize = 256 << 10;

pub(crate) struct Tfrecord2idx;

impl IndexFiles for Tfrecord2idx {
    fn endings(&self) -> &'static [&'static str] {
        &[".idx", ".tfindex", ".index"]
    }

    fn list(&self, mut index: Input, data: &Seekable, add: AddRecords<'_>) -> Result<()> {
        let (mut text, mut end, mut middle, mut last) = (Vec::new(), 0, 0..0, 0..0);
        loop {
            let carried = text.len();
            text.resize(carried + CHUNK, 0);
            let count = index.fill(&mut text[carried..]);
            text.truncate(carried + count);
            let whole = match count {
                CHUNK => memchr::memrchr(b'\n', &text).ok_or_else(mismatch)?,
                _ => text.len(),
            };
            let mut bounds = vec![end];
            for line in text[..whole].split(|&byte| byte == b'\n').filter(|it| !it.trim_ascii().is_empty()) {
                last = frame(line).filter(|it| it.start == end).ok_or_else(mismatch)?;
                if last.contains(&(data.size / 2)) {
                    middle = last.clone();
                }
                end = last.end;
                bounds.push(end);
            }
            add(&bounds, RandomAccess::Bytes)?;
            if count < CHUNK {
                break;
            }
            text.drain(..whole);
        }
        index.end()?;
        // The index does not say which file it is of, and the same records in another order have the same size.
        let fits = end == data.size && is_frame(data, middle)? && is_frame(data, last)?;
        fits.then_some(()).ok_or_else(mismatch)
    }
}

fn frame(line: &[u8]) -> Option<Range<u64>> {
    let (offset, size) = str::from_utf8(line).ok()?.trim_ascii().split_once(' ')?;
    let (offset, size) = (offset.parse::<u64>().ok()?, size.parse().ok().filter(|&size| size >= FRAMING)?);
    Some(offset..offset.checked_add(size)?)
}

fn is_frame(data: &Seekable, range: Range<u64>) -> Result<bool> {
    let Some(length) = (range.end - range.start).checked_sub(FRAMING) else { return Ok(false) };
    let mut header = [0; HEADER];
    data.read_at(&mut header, range.start)?;
    Ok(payload_size(&header) == Some(length))
}

fn mismatch() -> Error {
    Error::damaged("the index file does not list the records of this file")
}
