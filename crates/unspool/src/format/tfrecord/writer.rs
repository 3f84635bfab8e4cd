//! Payloads into frames.

use super::checksum::masked_crc;
use super::framer::FRAMING;
use crate::error::Result;
use crate::io::Compression;
use crate::payload::FrameWriter;
use crate::payload::example::ExampleWriting;
use crate::record::writing::{Piece, Uniformity, Writable};

pub(in crate::format) static WRITABLE: Writable = Writable {
    format: &super::TfRecord::LISTED,
    extensions: &["tfrecord", "tfrecords", "tfrec", "tfr", "record", "records"],
    compressions: &[Compression::Gzip, Compression::Zlib, Compression::Zstd],
    uniformity: Uniformity::InnerDims,
    piece_size: 1 << 20,
    value_cost: 16,
    start: || Box::<ExampleWriting<FrameBuffer>>::default(),
};

#[derive(Default)]
struct FrameBuffer(Vec<u8>);

impl FrameWriter for FrameBuffer {
    fn with_capacity(records: usize, bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes + records * FRAMING as usize))
    }

    #[inline]
    fn push(&mut self, size: usize, append: impl FnOnce(&mut Vec<u8>)) {
        let (out, length) = (&mut self.0, (size as u64).to_le_bytes());
        out.extend_from_slice(&length);
        out.extend_from_slice(&masked_crc(&length));
        let start = out.len();
        append(out);
        debug_assert_eq!(out.len() - start, size);
        let crc = masked_crc(&out[start..]);
        out.extend_from_slice(&crc);
    }

    fn finish(self) -> Result<Piece> {
        Ok(Piece::of(self.0))
    }
}
