//! Parquet's pages.

use super::{limits, seekable};
use crate::format::parquet::each_column;
use crate::limits::Limits;

/// A whole file. Where both decoders give a row, it is the same.
pub fn parquet(input: &[u8]) {
    each_column(&seekable(input), Limits { record_size: 1 << 20, ..limits() }, |ours, theirs| {
        for row in 0..ours.len().min(theirs.len()) {
            assert_eq!(ours.value(row), theirs.value(row), "the library gives another row {row}");
        }
    });
}
