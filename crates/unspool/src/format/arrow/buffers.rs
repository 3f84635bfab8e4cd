//! Any bytes of the buffers in the body of a message, compressed or not.

use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{Buffer, MutableBuffer};

use crate::error::{Error, Result};
use crate::io::Seekable;
use crate::limits::MOST_COMPRESSION;

/// Before the bytes of a compressed buffer: their size after decompression, or -1 if they are as they were.
const PREFIX: u64 = 8;
/// The most that is allocated on the word of that size.
const TRUSTED: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub(super) enum Codec {
    Lz4,
    Zstd,
}

/// One buffer.
#[derive(Clone, Copy)]
pub(super) struct Span {
    /// From the start of the body.
    pub start: u64,
    pub stored: u64,
    pub size: u64,
    pub codec: Option<Codec>,
}

#[derive(Clone)]
pub(super) struct Body {
    pub file: Arc<Seekable>,
    pub start: u64,
}

impl Body {
    /// Reads the prefixes of compressed buffers, and takes them off.
    pub fn read_sizes(&self, spans: &mut [Span]) -> Result<()> {
        let file = (*self.file).clone().for_new_reader();
        if let Some(view) = file.remote() {
            let starts = spans.iter().filter(|it| it.stored > 0).map(|it| self.start + it.start);
            starts.for_each(|start| view.hold(start..start + PREFIX));
        }
        for span in spans {
            if span.stored == 0 {
                span.codec = None;
                continue;
            }
            let stored = span.stored.checked_sub(PREFIX);
            let stored =
                stored.ok_or_else(|| Error::damaged("a compressed buffer does not state its size"))?;
            let mut size = [0; PREFIX as usize];
            file.read_at(&mut size, self.start + span.start)?;
            let (size, codec) = match i64::from_le_bytes(size) {
                -1 => (stored, None),
                size @ 0.. if size as u64 / MOST_COMPRESSION <= stored => (size as u64, span.codec),
                size => return Err(Error::damaged(format!("a compressed buffer claims {size} bytes"))),
            };
            *span = Span { start: span.start + PREFIX, stored, size, codec };
        }
        Ok(())
    }

    pub fn read(&self, span: &Span, range: Range<u64>, decompressors: &mut Decompressors) -> Result<Buffer> {
        if range.start > range.end || range.end > span.size {
            let Range { start, end } = range;
            return Err(Error::damaged(format!(
                "values claim bytes {start} to {end} of a buffer of {}",
                span.size
            )));
        }
        match span.codec.filter(|_| !range.is_empty()) {
            Some(codec) => decompressors.read(self, span, codec, range),
            None => {
                let mut bytes = MutableBuffer::from_len_zeroed((range.end - range.start) as usize);
                self.file.read_at(&mut bytes, self.start + span.start + range.start)?;
                Ok(bytes.into())
            }
        }
    }
}

/// How far compressed buffers have been read, by their start.
#[derive(Default)]
pub(super) struct Decompressors(HashMap<u64, Decompressed>);

enum Decompressed {
    InPart(Decompressor),
    /// Of one that was read out of order, as views may be.
    Whole(Buffer),
}

impl Decompressors {
    fn read(&mut self, body: &Body, span: &Span, codec: Codec, range: Range<u64>) -> Result<Buffer> {
        let (bytes, state) = match self.0.remove(&span.start) {
            Some(Decompressed::InPart(mut it)) if it.at - it.last.len() as u64 <= range.start => {
                (it.read(range)?, Decompressed::InPart(it))
            }
            None => {
                let mut it = Decompressor::new(body, span, codec)?;
                (it.read(range)?, Decompressed::InPart(it))
            }
            Some(earlier) => {
                let whole = match earlier {
                    Decompressed::Whole(whole) if whole.len() as u64 == span.size => whole,
                    _ => Decompressor::new(body, span, codec)?.read(0..span.size)?,
                };
                let part = whole.slice_with_length(range.start as usize, (range.end - range.start) as usize);
                (part, Decompressed::Whole(whole))
            }
        };
        self.0.insert(span.start, state);
        Ok(bytes)
    }

    /// Checks that each buffer ends where it claims to.
    pub fn finish(self) -> Result<()> {
        self.0.into_values().try_for_each(|state| match state {
            Decompressed::InPart(mut it) => it.read(it.size..it.size).map(drop),
            Decompressed::Whole(_) => Ok(()),
        })
    }
}

struct Decompressor {
    /// Until it has given all.
    reader: Option<Box<dyn Read + Send>>,
    at: u64,
    size: u64,
    /// The bytes just before `at`, since the next rows start at the last offset, or within the last byte of bits.
    last: Vec<u8>,
}

impl Decompressor {
    fn new(body: &Body, span: &Span, codec: Codec) -> Result<Self> {
        let at = body.start + span.start;
        let stored = Stored { file: body.file.up_to(at + span.stored).for_new_reader(), at };
        let stored = BufReader::with_capacity(span.stored.min(64 << 10) as usize, stored);
        let reader: Box<dyn Read + Send> = match codec {
            Codec::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(stored)),
            Codec::Zstd => Box::new(zstd::Decoder::with_buffer(stored)?),
        };
        Ok(Self { reader: Some(reader), at: 0, size: span.size, last: Vec::new() })
    }

    fn read(&mut self, range: Range<u64>) -> Result<Buffer> {
        let mut bytes = Vec::with_capacity((range.end - range.start).min(TRUSTED) as usize);
        let known = self.at - self.last.len() as u64;
        bytes.extend(
            &self.last
                [(range.start.min(self.at) - known) as usize..(range.end.min(self.at) - known) as usize],
        );
        if let Some(reader) = self.reader.as_mut().filter(|_| range.end > self.at) {
            let (skip, mut at) = (range.start.saturating_sub(self.at), self.at);
            at += io::copy(&mut reader.take(skip), &mut io::sink()).map_err(undecodable)?;
            at +=
                reader.take(range.end - self.at - skip).read_to_end(&mut bytes).map_err(undecodable)? as u64;
            if at < range.end || (at == self.size && reader.read(&mut [0]).map_err(undecodable)? > 0) {
                return Err(Error::damaged(format!(
                    "a compressed buffer does not have the {} bytes that it claims",
                    self.size
                )));
            }
            (self.at, self.last) = (at, bytes[bytes.len().saturating_sub(8)..].to_vec());
            self.reader.take_if(|_| at == self.size);
        }
        Ok(Buffer::from_vec(bytes))
    }
}

fn undecodable(error: io::Error) -> Error {
    error
        .downcast()
        .unwrap_or_else(|error| Error::damaged(format!("a buffer cannot be decompressed: {error}")))
}

/// The bytes of a file from an offset on.
struct Stored {
    file: Seekable,
    at: u64,
}

impl Read for Stored {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = (self.file.size - self.at).min(out.len() as u64) as usize;
        self.file.read_all_on(&mut out[..count], self.at).map_err(io::Error::other)?;
        self.at += count as u64;
        Ok(count)
    }
}
