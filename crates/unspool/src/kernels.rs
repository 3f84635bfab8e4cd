//! The private decoders that `benches/kernels.rs` measures.

use std::io::Read;

use crate::buffer::Buffer;
pub use crate::codec::image_kernels::{jpeg_decoders, resizers};
use crate::error::Result;
pub use crate::format::parquet::decompress_snappy;
use crate::io::{Compression, Input};
use crate::protobuf::varint;

/// Inflates a gzip stream through `chunk`, and gives `take` each filling of it.
pub fn inflate(stream: Box<dyn Read + Send>, chunk: &mut [u8], take: &mut dyn FnMut(&[u8])) -> Result<()> {
    let mut input = Input::of_stream(stream).decompressed(Compression::Gzip)?;
    while let count @ 1.. = input.fill(chunk) {
        take(&chunk[..count]);
    }
    input.end()
}

/// The values of packed lists, one after another. `out` is reused.
pub fn varints<'a>(lists: &[Vec<u8>], out: &'a mut Buffer) -> Option<&'a [i64]> {
    out.truncate(0);
    lists.iter().try_for_each(|list| varint::decode(list, out))?;
    Some(out.typed())
}
