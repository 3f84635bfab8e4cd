//! ArrayRecord's chunks, and the file around them.

use super::datasets::check;
use super::{pieces, seekable, with_mode};
use crate::format::ArrayRecord;
use crate::format::arrayrecord::file_of_chunks;
use crate::record::OwnIndex;

/// The first piece is damage, as pairs of an offset and a mask. Each other is a chunk: a byte each for its type, its
/// records and their size, and its data.
pub fn arrayrecord(input: &[u8]) {
    let (mode, input) = with_mode(input);
    let chunks = pieces(input).skip(1).filter_map(|piece| {
        let (&[kind, records, size], data) = piece.split_first_chunk()?;
        Some((kind, records.into(), size.into(), data))
    });
    let mut bytes = file_of_chunks(chunks);
    for &[at, mask] in pieces(input).next().unwrap_or_default().as_chunks().0 {
        let last_block = if mode & 0x40 == 0 { 0 } else { bytes.len() - (64 << 10) };
        bytes[last_block + usize::from(at)] ^= mask;
    }
    let _may_be_damaged = ArrayRecord::LISTED.list(&seekable(&bytes), &mut |bounds, _| {
        assert!(bounds.is_sorted(), "the footer gives bounds out of order");
        Ok(())
    });
    check("arrayrecord", &bytes, mode);
}
