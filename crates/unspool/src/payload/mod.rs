//! What records hold, whichever container they lie in.
//!
//! A container hands over payloads by a [`FrameReader`], and takes them by a [`FrameWriter`]. Both are
//! type parameters, so that its checks are inlined into the loops over records.

pub(crate) mod arrow;
pub(crate) mod example;
mod message;
pub(crate) mod streams;
pub(crate) mod tokens;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use self::example::{ExampleParser, ExampleSurveyor};
use self::message::{MessageParser, MessageSurveyor, MessageType};
use crate::buffer::Buffer;
use crate::error::{Partial, Result};
use crate::limits::Limits;
use crate::record::writing::Piece;
use crate::record::{FieldStorage, FormatOptions, Group, ParseRequest, Parser, Run, Surveyor};

/// What the opaque records of a container are read as.
pub(crate) enum Payload {
    /// Or as bytes, where they prove to be something else.
    Examples,
    Messages(Arc<MessageType>),
}

impl Payload {
    pub const OPTION_KEYS: &[&str] = message::OPTION_KEYS;

    pub fn new(options: &FormatOptions) -> Result<Self> {
        Ok(if options.is_empty() {
            Self::Examples
        } else {
            Self::Messages(Arc::new(MessageType::new(options)?))
        })
    }

    pub fn portable_options(&self) -> Option<FormatOptions> {
        if let Self::Messages(message) = self { Some(message.portable_options()) } else { None }
    }

    pub fn surveyor<F: FrameReader>(&self, limits: Limits) -> Box<dyn Surveyor> {
        match self {
            Self::Examples => Box::new(ExampleSurveyor::<F>::new(limits)),
            Self::Messages(message) => Box::new(MessageSurveyor::<F>::new(message.clone(), limits)),
        }
    }

    pub fn parser<F: FrameReader>(&self, request: ParseRequest) -> Box<dyn Parser> {
        match self {
            Self::Examples => Box::new(ExampleParser::<F>::new(request)),
            Self::Messages(message) => Box::new(MessageParser::<F>::new(message.clone(), request)),
        }
    }

    pub fn storage(&self) -> FieldStorage {
        if self.holds_examples() { FieldStorage::Inline } else { FieldStorage::Typed }
    }

    pub fn holds_examples(&self) -> bool {
        matches!(self, Self::Examples)
    }
}

/// A field's bytes of values for each stored byte in the last piece, as `f32` bits. It sizes the next buffer.
#[derive(Default)]
struct SizeRatio(AtomicU32);

impl SizeRatio {
    /// No allowance covers that buffer, and compressed records can have grown by any factor.
    const MOST: f32 = 32.0;

    fn expected(&self, stored: usize) -> usize {
        (f32::from_bits(self.0.load(Ordering::Relaxed)) * stored as f32) as usize
    }

    fn note(&self, values: usize, stored: usize) {
        self.0.store((values as f32 / stored.max(1) as f32).min(Self::MOST).to_bits(), Ordering::Relaxed);
    }
}

/// How a container's records give up their payloads.
pub(crate) trait FrameReader: Send + Sync + 'static {
    /// Brings records into memory, as [`Run::each_group`] does for those that are stored uncompressed.
    fn each_group(
        runs: &[Run],
        most: usize,
        limits: &Limits,
        scratch: &mut Buffer,
        visit: impl FnMut(Group<'_>) -> Partial<usize>,
    ) -> Partial<usize>;

    /// The part of a group's record that is its payload, unless the record is damaged.
    fn payload(record: &[u8]) -> Result<&[u8]>;

    /// The same for a record that has been checked.
    fn unchecked_payload(record: &[u8]) -> &[u8];
}

/// How payloads become a container's records.
pub(crate) trait FrameWriter: 'static {
    /// With room for this many payloads, of these bytes in all.
    fn with_capacity(records: usize, bytes: usize) -> Self;

    /// `append` adds a payload of `size` bytes to the end of a vector.
    fn push(&mut self, size: usize, append: impl FnOnce(&mut Vec<u8>));

    fn finish(self) -> Result<Piece>;
}
