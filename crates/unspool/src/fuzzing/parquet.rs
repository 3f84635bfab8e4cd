//! Parquet's pages.

use std::sync::Arc;

use super::limits;
use crate::buffer::Buffer;
use crate::format::parquet::each_column;
use crate::io::Seekable;
use crate::limits::Limits;

/// A whole file. Where both decoders give a row, it is the same.
pub fn parquet(input: &[u8]) {
    let file = Seekable::new(Arc::new(Buffer::copy_of(input)), input.len() as u64);
    each_column(&file, Limits { record_size: 1 << 20, ..limits() }, |ours, theirs| {
        for row in 0..ours.len().min(theirs.len()) {
            assert_eq!(ours.value(row), theirs.value(row), "the library gives another row {row}");
        }
    });
}
