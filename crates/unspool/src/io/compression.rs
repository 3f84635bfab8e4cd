//! Whole-file compression.
//!
//! The libraries' readers drop what they decoded in a call that fails, and some end in silence
//! at a cut. Driving the decoders directly keeps every good byte and notices every cut.

use std::io;

use liblzma::stream as xz;
use zstd::stream::raw::{self, InBuffer, Operation, OutBuffer};

use super::{Checkpoint, CheckpointLog, Input};
use crate::buffer::Buffer;
use crate::error::{Error, Result};

/// Small, since up to so much is read past the frames that are wanted.
const CHUNK: usize = 32 << 10;
/// The least output between the frames that are noted. It is part of the index format.
const FRAME_SPACING: u64 = 512 << 10;
/// Admits files made with `zstd --long=31`. The window is touched only as it fills.
const ZSTD_WINDOW_LOG: u32 = 31;
/// Admits the largest dictionary that `xz` makes.
const XZ_MEMORY: u64 = 2 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Compression {
    Gzip,
    Zlib,
    Zstd,
    Bzip2,
    Xz,
    Brotli,
    /// One raw block.
    Snappy,
}

impl Compression {
    /// Plain data can start with the same bytes, so ask the formats first.
    pub fn of(head: &[u8]) -> Option<Self> {
        match *head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, ..]
            | [b'B', b'Z', b'h', _, 0x17, 0x72, 0x45, ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [a, b, ..] if a & 0x8f == 8 && u16::from_be_bytes([a, b]).is_multiple_of(31) => Some(Self::Zlib),
            _ => None,
        }
    }

    pub const ALL: [Self; 7] =
        [Self::Gzip, Self::Zlib, Self::Zstd, Self::Bzip2, Self::Xz, Self::Brotli, Self::Snappy];

    /// Whether decompressing can resume anywhere. The others can only where a frame or a stream starts.
    pub fn has_checkpoints(self) -> bool {
        matches!(self, Self::Gzip | Self::Zlib)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Zstd => "zstd",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
            Self::Brotli => "brotli",
            Self::Snappy => "snappy",
        }
    }
}

enum Decoder {
    Bzip2(bzip2::Decompress),
    Xz(xz::Stream),
    Zstd(raw::Decoder<'static>),
}

struct Step {
    consumed: usize,
    produced: usize,
    /// Whether a member ended here, or why decoding cannot go on.
    outcome: io::Result<bool>,
}

impl Step {
    fn between(before: (u64, u64), after: (u64, u64), outcome: Result<bool, impl Into<io::Error>>) -> Self {
        let (consumed, produced) = ((after.0 - before.0) as usize, (after.1 - before.1) as usize);
        Self { consumed, produced, outcome: outcome.map_err(Into::into) }
    }
}

impl Decoder {
    fn new(compression: Compression) -> Result<Self> {
        Ok(match compression {
            Compression::Bzip2 => Self::Bzip2(bzip2::Decompress::new(false)),
            Compression::Xz => {
                Self::Xz(xz::Stream::new_stream_decoder(XZ_MEMORY, 0).map_err(io::Error::from)?)
            }
            _ => {
                let mut decoder = raw::Decoder::new()?;
                decoder.set_parameter(raw::DParameter::WindowLogMax(ZSTD_WINDOW_LOG))?;
                Self::Zstd(decoder)
            }
        })
    }

    fn step(&mut self, input: &[u8], out: &mut [u8]) -> Step {
        match self {
            Self::Bzip2(state) => {
                let before = (state.total_in(), state.total_out());
                let status = state.decompress(input, out).map(|status| status == bzip2::Status::StreamEnd);
                Step::between(before, (state.total_in(), state.total_out()), status)
            }
            Self::Xz(state) => {
                let before = (state.total_in(), state.total_out());
                let status =
                    state.process(input, out, xz::Action::Run).map(|status| status == xz::Status::StreamEnd);
                let status = status.map_err(|error| match error {
                    xz::Error::Mem => io::ErrorKind::OutOfMemory.into(),
                    _ => io::Error::from(error),
                });
                Step::between(before, (state.total_in(), state.total_out()), status)
            }
            Self::Zstd(state) => {
                // zstd reports no progress from a call that fails. So first drain what it holds,
                // then feed it with no room for output, which stops it after one block.
                let (mut input, mut out) = (InBuffer::around(input), OutBuffer::around(out));
                let mut left = state.run(&mut InBuffer::around(&[]), &mut out);
                if out.pos() == 0 && left.is_ok() {
                    left = state.run(&mut input, &mut OutBuffer::around(&mut [0u8; 0][..]));
                    // It leaves a frame's last byte in the input until it is drained, and that may be all it took.
                    if input.pos() == 0 && left.as_ref().is_ok_and(|&left| left > 0) {
                        left = state.run(&mut InBuffer::around(&[]), &mut out);
                    }
                }
                Step { consumed: input.pos(), produced: out.pos(), outcome: left.map(|left| left == 0) }
            }
        }
    }
}

pub(super) struct Decompressor {
    pub compression: Compression,
    /// Stored bytes decoded so far.
    pub consumed: u64,
    input: Input,
    chunk: Buffer,
    position: usize,
    decoder: Decoder,
    between_members: bool,
    error: Option<Error>,
    produced: u64,
    /// Where frames are noted, and the offset at which the next is due.
    log: Option<(CheckpointLog, u64)>,
}

impl Decompressor {
    /// `input` is at the start of a frame.
    pub fn new(input: Input, compression: Compression, log: Option<CheckpointLog>) -> Result<Self> {
        Ok(Self {
            compression,
            consumed: input.position(),
            produced: 0,
            log: log.map(|log| (log, FRAME_SPACING)),
            input,
            chunk: Buffer::with_capacity(CHUNK),
            position: 0,
            decoder: Decoder::new(compression)?,
            between_members: false,
            error: None,
        })
    }

    /// Gives 0 only at a clean end.
    pub fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        let name = self.compression.name();
        loop {
            if let Some(error) = &self.error {
                return Err(error.clone());
            }
            if self.position == self.chunk.len() {
                self.chunk.truncate(0);
                let count = self.input.fill(self.chunk.spare(CHUNK));
                self.chunk.advance::<u8>(count);
                self.position = 0;
            }
            if self.between_members {
                if self.chunk.is_empty() {
                    return self.input.end().map(|()| 0);
                }
                if self.compression == Compression::Xz && self.chunk[self.position] == 0 {
                    // Padding between streams.
                    (self.position, self.consumed) = (self.position + 1, self.consumed + 1);
                    continue;
                }
                if let Some((log, due)) = self.log.as_mut().filter(|(_, due)| self.produced >= *due) {
                    log.note(Checkpoint {
                        offset: self.produced,
                        bit: 8 * self.consumed,
                        window: Vec::new(),
                    });
                    *due = self.produced + FRAME_SPACING;
                }
                if self.compression != Compression::Zstd {
                    self.decoder = Decoder::new(self.compression)?;
                }
            }
            let step = self.decoder.step(&self.chunk[self.position..], out);
            self.position += step.consumed;
            self.consumed += step.consumed as u64;
            self.produced += step.produced as u64;
            let at = self.consumed;
            match step.outcome {
                Ok(false) if step.consumed == 0 && step.produced == 0 => {
                    self.input.end()?;
                    return Err(Error::damaged(format!(
                        "the {name} stream is truncated after {at} stored bytes"
                    )));
                }
                Ok(ended) => self.between_members = ended,
                Err(cause) if cause.kind() == io::ErrorKind::OutOfMemory => {
                    self.error = Some(Error::out_of_memory(format!("the window of the {name} stream")));
                }
                Err(cause) => {
                    let what = if self.between_members { "is followed by other bytes" } else { "is damaged" };
                    let error =
                        Error::damaged(format!("the {name} stream {what} near stored byte {at} ({cause})"));
                    self.error =
                        Some(if self.between_members { error } else { error.mark_earlier_unchecked() });
                }
            }
            if step.produced > 0 {
                return Ok(step.produced);
            }
        }
    }
}
