//! What records hold, whichever container they lie in.
//!
//! A container hands over payloads by a [`FrameReader`], and takes them by a [`FrameWriter`]. Both are
//! type parameters, so that its checks are inlined into the loops over records.

pub(crate) mod arrow;
pub(crate) mod example;
pub(crate) mod streams;

use crate::buffer::Buffer;
use crate::error::{Partial, Result};
use crate::record::writing::Piece;
use crate::record::{Group, Run};

/// How a container's records give up their payloads.
pub(crate) trait FrameReader: Send + Sync + 'static {
    /// Brings records into memory, as [`Run::each_group`] does for those that are stored uncompressed.
    fn each_group(
        runs: &[Run],
        most: usize,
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
