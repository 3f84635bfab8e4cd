//! Records that are found by reading the tokens: at a separator, or in a stream of unknown size.

use std::sync::Arc;

use super::layout::Layout;
use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::{Error, Result};
use crate::io::Input;
use crate::limits::Limits;
use crate::record::{BLOCK_SIZE, Block, Bytes, Framed, Framer, OpenFile, Reader, RecordLayout};
use crate::schema::DType;

pub(super) enum Cut {
    /// After the token with these bytes.
    After(Box<memchr::memmem::Finder<'static>>),
    /// After this many bytes.
    Every(usize),
}

impl Cut {
    pub fn after(token: i64, dtype: DType) -> Result<Self> {
        let cast = Column::scalars(DType::Int64, Buffer::copy_of(&[token])).cast(dtype).into_result();
        let mismatch = || Error::argument(format!("the separator {token} does not fit {dtype}"));
        let bytes = cast.ok().and_then(|it| it.values().cloned()).ok_or_else(mismatch)?;
        Ok(Self::After(Box::new(memchr::memmem::Finder::new(&bytes[..]).into_owned())))
    }

    /// Where the record ends that starts at `start`, and has no end before `searched`.
    fn end(&self, bytes: &[u8], start: usize, mut searched: usize) -> Option<usize> {
        match self {
            Self::Every(size) => Some(start + size).filter(|&end| end <= bytes.len()),
            Self::After(token) => loop {
                let (found, width) = (searched + token.find(bytes.get(searched..)?)?, token.needle().len());
                if found.is_multiple_of(width) {
                    return Some(found + width);
                }
                searched = found.next_multiple_of(width);
            },
        }
    }
}

pub(super) struct TokenFramer {
    input: Input,
    file: Arc<OpenFile>,
    limits: Limits,
    layout: Layout,
    cut: Cut,
    record: u64,
    offset: u64,
    /// The start of the record at `offset`, read with the block before.
    carry: Vec<u8>,
}

impl TokenFramer {
    pub fn new(input: Input, file: Arc<OpenFile>, limits: Limits, layout: Layout, cut: Cut) -> Self {
        Self { input, file, limits, offset: layout.start, layout, cut, record: 0, carry: Vec::new() }
    }

    /// Reads until it has a record. Says whether the file has ended.
    fn read(&mut self, bytes: &mut Buffer, bounds: &mut Vec<u64>) -> Result<bool> {
        let (width, mut start) = (self.layout.dtype.size(), 0);
        let check = |size: usize| self.limits.check_record(size as u64);
        loop {
            let searched = bytes.len() - bytes.len() % width;
            let count = self.input.fill(bytes.spare(BLOCK_SIZE));
            bytes.advance::<u8>(count);
            while let Some(end) = self.cut.end(bytes, start, searched.max(start)) {
                check(end - start)?;
                bounds.push(self.offset + end as u64);
                start = end;
            }
            check(bytes.len() - start)?;
            if count < BLOCK_SIZE {
                self.input.end()?;
                let end = self.offset + bytes.len() as u64;
                self.check_size(end - self.layout.start)?;
                bounds.extend((start < bytes.len()).then_some(end));
                return Ok(true);
            }
            if start > 0 {
                return Ok(false);
            }
        }
    }

    fn check_size(&self, size: u64) -> Result<()> {
        let (dtype, width) = (self.layout.dtype, self.layout.dtype.size() as u64);
        match self.layout.tokens {
            Some(tokens) if tokens * width != size => Err(Error::damaged(format!(
                "the file has {size} bytes of tokens, where {tokens} of {dtype} are stated"
            ))),
            _ if !size.is_multiple_of(width) => {
                Err(Error::corrupt(format!("the file ends within a token of {dtype}"))
                    .remedy("Check the option dtype, and that the file is not truncated"))
            }
            _ => Ok(()),
        }
    }
}

impl Framer for TokenFramer {
    fn next(&mut self, _: Reader) -> Framed {
        let (mut bytes, mut bounds) =
            (Buffer::with_capacity(self.carry.len() + BLOCK_SIZE), vec![self.offset]);
        bytes.extend(&self.carry);
        let end = self.read(&mut bytes, &mut bounds).map(|ended| ended.then_some(())).transpose();
        let (first_record, count) = (self.record, bounds.len() - 1);
        let size = (bounds[count] - self.offset) as usize;
        self.carry.clear();
        self.carry.extend(&bytes[size..]);
        bytes.truncate(size);
        (self.record, self.offset) = (first_record + count as u64, bounds[count]);
        let (file, bytes, density) = (self.file.clone(), Bytes::Loaded(bytes), self.input.density());
        let block = Block { file, first_record, bounds, bytes, density, layout: RecordLayout::Plain };
        let locate =
            |error: Error| self.file.locate(error.note_if_earlier_unchecked(), self.record, self.offset);
        Framed { block: (count > 0).then_some(block), end: end.map(|end| end.map_err(locate)) }
    }

    fn is_slow(&self) -> bool {
        true
    }
}
