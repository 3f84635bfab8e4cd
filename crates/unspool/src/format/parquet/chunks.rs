//! Column chunks as they are written. The library encodes them, but gives their pages no checksum.

use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::OffsetIndexBuilder;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::SchemaDescPtr;

use crate::protobuf::varint;

/// In Thrift's compact protocol: an `i32` whose number is one more than that of the field before it.
const NEXT_INTEGER: u8 = 0x15;

/// The offsets in its description count from its first byte.
pub(super) struct Chunk {
    pub bytes: Bytes,
    pub close: ColumnCloseResult,
}

/// A page of values, with its header.
pub(super) struct DataPage<'a> {
    pub bytes: &'a [u8],
    pub rows: i64,
    /// Of its strings, once they are decoded.
    pub string_bytes: Option<i64>,
}

impl Chunk {
    /// One for each column of `schema`. The library gives their bytes only to a row group.
    pub fn each_of(
        encoded: Vec<ArrowColumnChunk>,
        schema: &SchemaDescPtr,
        properties: &WriterPropertiesPtr,
    ) -> Result<Vec<Self>> {
        let closes: Vec<_> = encoded.iter().map(|it| it.close().clone()).collect();
        let size = |close: &ColumnCloseResult| close.metadata.compressed_size() as usize;
        let mut sink = TrackedWrite::new(Vec::with_capacity(closes.iter().map(size).sum()));
        let mut group =
            SerializedRowGroupWriter::new(schema.clone(), Arc::clone(properties), &mut sink, 0, None);
        encoded.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close()?;
        let all = sink.into_inner()?;
        let mut rest = &all[..];
        let one = |close: ColumnCloseResult| {
            let mut bytes = rest.split_off(..size(&close)).ok_or_else(unexpected)?;
            let (index, mut end) =
                (close.offset_index.as_ref().ok_or_else(unexpected)?, close.rows_written as i64);
            let mut pages = Vec::new();
            for (nth, place) in index.page_locations().iter().enumerate().rev() {
                let start = bytes.len().saturating_sub(place.compressed_page_size as usize);
                pages.push(DataPage {
                    bytes: bytes.split_off(start..).ok_or_else(unexpected)?,
                    rows: std::mem::replace(&mut end, place.first_row_index) - place.first_row_index,
                    string_bytes: index.unencoded_byte_array_data_bytes().map(|sizes| sizes[nth]),
                });
            }
            pages.reverse();
            Self::of_pages(bytes, &pages, close)
        };
        closes.into_iter().map(one).collect()
    }

    /// Adds the checksums, and says in `close` where the pages lie. `dictionary` is a page, or empty.
    pub fn of_pages(dictionary: &[u8], pages: &[DataPage<'_>], mut close: ColumnCloseResult) -> Result<Self> {
        let size = pages.iter().map(|it| it.bytes).chain([dictionary]).map(|it| it.len() + 6).sum();
        let (mut bytes, mut index, mut decompressed) =
            (Vec::with_capacity(size), OffsetIndexBuilder::new(), 0);
        if !dictionary.is_empty() {
            decompressed += add_with_checksum(dictionary, &mut bytes).ok_or_else(unexpected)?;
        }
        let first = bytes.len() as i64;
        for page in pages {
            let start = bytes.len();
            decompressed += add_with_checksum(page.bytes, &mut bytes).ok_or_else(unexpected)?;
            index.append_offset_and_size(start as i64, (bytes.len() - start).try_into()?);
            index.append_row_count(page.rows);
            index.append_unencoded_byte_array_data_bytes(page.string_bytes);
        }
        close.metadata = (close.metadata.into_builder())
            .set_dictionary_page_offset((first > 0).then_some(0))
            .set_data_page_offset(first)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(decompressed as i64)
            .build()?;
        (close.bytes_written, close.offset_index) = (bytes.len() as u64, Some(index.build()));
        Ok(Self { bytes: bytes.into(), close })
    }
}

fn unexpected() -> ParquetError {
    ParquetError::General("a page is not as it was encoded, which is a bug".to_owned())
}

/// Gives the size of the page when it is decompressed. A header starts with the page's type and its two sizes,
/// and the checksum is the fourth field.
fn add_with_checksum(page: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let mut rest = page;
    let mut integer = || {
        let zigzag;
        (zigzag, rest) = varint::read(rest.strip_prefix(&[NEXT_INTEGER])?)?;
        Some((zigzag >> 1) as usize)
    };
    let (_, size, stored) = (integer()?, integer()?, integer()?);
    let (start, sum) = (out.len(), crc32fast::hash(&rest[rest.len().checked_sub(stored)?..]) as i32);
    out.extend(&page[..page.len() - rest.len()]);
    out.push(NEXT_INTEGER);
    varint::push(out, u64::from(((sum << 1) ^ (sum >> 31)) as u32));
    // The upper half of a tag is the distance from the field before.
    let (tag, rest) = rest.split_first().filter(|(tag, _)| **tag >= 0x20)?;
    out.push(tag - 0x10);
    out.extend(rest);
    Some(out.len() - start - stored + size)
}
