//! The messages of a stream one after another, or those that a file's footer lists.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow_ipc::{MessageHeader, MetadataVersion};

use super::buffers::Body;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::io::{Input, Seekable};
use crate::limits::check_size;

/// Before the size of each message, since Arrow 0.15.
pub(super) const CONTINUATION: [u8; 4] = [0xff; 4];
pub(super) const MOST_METADATA: u64 = 256 << 20;
/// A larger body stays in its file, or goes from a pipe to a temporary one.
pub(super) const MOST_LOADED: u64 = 16 << 20;
/// Has most messages' metadata in one read.
const FIRST_READ: u64 = 1024;

pub(super) enum Kind {
    Schema,
    Dictionary { id: i64, is_delta: bool },
    Batch { len: u64 },
}

pub(super) struct Message {
    pub kind: Kind,
    /// For [`Messages::seek`].
    pub place: u64,
    pub offset: u64,
    pub body: Range<u64>,
    metadata: Vec<u8>,
}

impl Message {
    pub fn metadata(&self) -> Result<arrow_ipc::Message<'_>> {
        verified(&self.metadata)
    }
}

fn verified(metadata: &[u8]) -> Result<arrow_ipc::Message<'_>> {
    arrow_ipc::root_as_message(metadata).map_err(|_| Error::damaged("a message's metadata cannot be read"))
}

/// Whether these bytes start with the size and the table of a schema's message. The rest may lie beyond them.
pub(super) fn starts_schema(bytes: &[u8]) -> bool {
    let check = || {
        let (size, table) = bytes.split_first_chunk::<4>()?;
        let word = |at: usize| Some(i32::from_le_bytes(*table.get(at..)?.first_chunk()?));
        let half = |at: usize| Some(usize::from(u16::from_le_bytes(*table.get(at..)?.first_chunk()?)));
        let (size, root) = (u32::from_le_bytes(*size), word(0).filter(|root| (4..256).contains(root))?);
        let vtable = usize::try_from(root.checked_sub(word(root as usize)?)?).ok()?;
        let member = |nth: usize| Some(root as usize + half(vtable + 4 + 2 * nth).filter(|&at| at >= 4)?);
        Some(
            size.is_multiple_of(4)
                && (32..=MOST_METADATA).contains(&size.into())
                && (10..=32).contains(&half(vtable)?)
                && half(member(0)?)? <= MetadataVersion::ENUM_MAX as usize
                && *table.get(member(1)?)? == MessageHeader::Schema.0,
        )
    };
    check() == Some(true)
}

enum Source {
    File(Arc<Seekable>),
    Pipe(Input),
}

pub(super) struct Messages {
    source: Source,
    /// The offsets in a file's footer.
    pub listed: Option<Arc<[u64]>>,
    /// Of the next message: its number in that list, or else its offset.
    place: u64,
    /// Of the message that was last begun.
    pub offset: u64,
}

fn cut_short(what: &str) -> Error {
    Error::damaged(format!("the stream is truncated: {what}"))
}

fn joined() -> Error {
    Error::corrupt("another stream or other bytes follow the stream")
        .remedy("Arrow streams cannot be joined end to end: keep each in a file of its own")
}

impl Messages {
    pub fn of_file(file: Arc<Seekable>) -> Self {
        Self { source: Source::File(file), listed: None, place: 0, offset: 0 }
    }

    pub fn of_pipe(input: Input) -> Self {
        Self { source: Source::Pipe(input), listed: None, place: 0, offset: 0 }
    }

    pub fn file(&self) -> Option<&Arc<Seekable>> {
        if let Source::File(file) = &self.source { Some(file) } else { None }
    }

    pub fn place(&self) -> u64 {
        self.place
    }

    /// A pipe goes only forward.
    pub fn seek(&mut self, place: u64) {
        self.place = place;
    }

    /// These bytes, or as many as there are.
    fn read(&mut self, offset: u64, count: u64) -> Result<Vec<u8>> {
        match &mut self.source {
            Source::File(file) => {
                let mut bytes = vec![0; count.min(file.size.saturating_sub(offset)) as usize];
                file.read_at(&mut bytes, offset).map(|()| bytes)
            }
            Source::Pipe(input) => {
                input.skip(offset - input.position());
                let mut bytes = vec![0; count as usize];
                let filled = input.fill(&mut bytes);
                bytes.truncate(filled);
                if filled < count as usize { input.end().map(|()| bytes) } else { Ok(bytes) }
            }
        }
    }

    /// `None` at the end.
    pub fn next(&mut self) -> Result<Option<Message>> {
        let place = self.place;
        let Some(offset) = self.listed.as_ref().map_or(Some(place), |all| all.get(place as usize).copied())
        else {
            return Ok(None);
        };
        self.offset = offset;
        let mut bytes = if self.file().is_some() { self.read(offset, FIRST_READ)? } else { Vec::new() };
        let mut has = |bytes: &mut Vec<u8>, count: usize| {
            if bytes.len() < count {
                bytes.extend(self.read(offset + bytes.len() as u64, (count - bytes.len()) as u64)?);
            }
            Ok::<_, Error>(bytes.len() >= count)
        };
        let prefix = if has(&mut bytes, 4)? && bytes[..4] == CONTINUATION { 8 } else { 4 };
        if !has(&mut bytes, prefix)? {
            return Err(cut_short("it has no end mark"));
        }
        let size = bytemuck::pod_read_unaligned::<u32>(&bytes[prefix - 4..prefix]) as usize;
        if size == 0 {
            let goes_on = has(&mut bytes, prefix + 1)?;
            if self.listed.is_some() {
                return Err(Error::damaged("the footer lists a message that is not there"));
            }
            self.offset += prefix as u64;
            return if goes_on { Err(joined()) } else { Ok(None) };
        }
        if size as u64 > MOST_METADATA || !has(&mut bytes, prefix + size)? {
            return Err(cut_short(&format!("a message claims {size} bytes of metadata")));
        }
        bytes.truncate(prefix + size);
        bytes.drain(..prefix);
        let metadata = verified(&bytes)?;
        let start = offset + (prefix + size) as u64;
        let end = u64::try_from(metadata.bodyLength()).ok().and_then(|size| start.checked_add(size));
        let Some(end) = end.filter(|&end| self.file().is_none_or(|file| end <= file.size)) else {
            return Err(cut_short(&format!("a message claims a body of {} bytes", metadata.bodyLength())));
        };
        let kind = kind(&metadata)?;
        if matches!(kind, Kind::Schema) && offset > 0 {
            return Err(joined());
        }
        self.place = if self.listed.is_some() { place + 1 } else { end };
        Ok(Some(Message { kind, place, offset, body: start..end, metadata: bytes }))
    }

    /// That of the last message. It is brought into memory if it has at most `most` bytes, or comes from a pipe.
    pub fn body(&mut self, message: &Message, most: u64) -> Result<Body> {
        let (start, size) = (message.body.start, message.body.end - message.body.start);
        let cut = || Err(cut_short(&format!("a message claims a body of {size} bytes")));
        let mut bytes = Buffer::default();
        match &mut self.source {
            Source::File(file) if size > most => return Ok(Body { file: file.clone(), start }),
            Source::File(file) => {
                bytes.grow_to(size as usize);
                file.read_at(bytes.append(size as usize), start)?;
            }
            Source::Pipe(input) if size <= MOST_LOADED => {
                bytes.grow_to(size as usize);
                if input.fill(bytes.append(size as usize)) < size as usize {
                    return input.end().and_then(|()| cut());
                }
            }
            Source::Pipe(input) => {
                let (mut file, mut left) = (tempfile::tempfile()?, size);
                while left > 0 {
                    let part = bytes.spare(left.min(256 << 10) as usize);
                    if input.fill(part) < part.len() {
                        return input.end().and_then(|()| cut());
                    }
                    file.write_all(part)?;
                    left -= part.len() as u64;
                }
                return Ok(Body { file: Arc::new(Seekable::new(Arc::new(file), size)), start: 0 });
            }
        }
        Ok(Body { file: Arc::new(Seekable::new(Arc::new(bytes), size)), start: 0 })
    }
}

fn kind(metadata: &arrow_ipc::Message<'_>) -> Result<Kind> {
    if metadata.version() < MetadataVersion::V4 {
        return Err(Error::format("the data is from before Arrow 0.8, which is not supported"));
    }
    if let Some(batch) = metadata.header_as_record_batch() {
        let len =
            batch.length().try_into().map_err(|_| Error::damaged("a record batch has a negative length"))?;
        return check_size(len, 1 << 40, "rows in a record batch").map(|()| Kind::Batch { len });
    }
    match (metadata.header_as_dictionary_batch(), metadata.header_type()) {
        (Some(it), _) => Ok(Kind::Dictionary { id: it.id(), is_delta: it.isDelta() }),
        (_, MessageHeader::Schema) => Ok(Kind::Schema),
        (_, other) => Err(Error::damaged(format!("a message is of the kind {other:?}, which no table has"))),
    }
}
