//! Ordered dictionaries of strings, whose order is that of the dictionary page.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{AnyDictionaryArray, Array};
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageReader, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::chunks::{Chunk, DataPage};
use super::fetch::ChunkFile;
use super::groups::RowGroup;
use crate::column::categories;
use crate::payload::arrow::HasCategories;
use crate::protobuf::varint;

const PAGE_ROWS: usize = 20_000;

impl HasCategories for RowGroup {
    fn categories(&self, root: usize) -> Option<Vec<String>> {
        let chunks = self.footer.chunks(self.index, root);
        let file = ChunkFile::new(self.file.clone().for_new_reader(), self.limits, chunks);
        let (chunk, shared) = (chunks.first()?, Arc::new(file.clone()));
        let first = || SerializedPageReader::new(shared, chunk, self.len, None)?.get_next_page();
        let Page::DictionaryPage { buf, num_values, .. } = file.guarded("a dictionary", first).ok()?? else {
            return None;
        };
        let mut rest = &buf[..];
        let string = |_| {
            let len = u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?);
            String::from_utf8(rest.split_off(..len as usize)?.to_vec()).ok()
        };
        (0..num_values).map(string).collect()
    }
}

/// In place of the library's chunk, whose dictionary has the values in the order in which they occur.
pub(super) fn chunk(array: &dyn Array, mut close: ColumnCloseResult) -> Result<Chunk> {
    let refused = || ParquetError::General("an ordered dictionary has other values than strings".to_owned());
    let array = array.as_any_dictionary_opt().ok_or_else(refused)?;
    let (names, mut plain) = (categories(array.values()).ok_or_else(refused)?, Vec::new());
    for name in &names {
        plain.extend(u32::try_from(name.len())?.to_le_bytes());
        plain.extend(name.as_bytes());
    }
    let num_values = names.len().try_into()?;
    let dictionary = stored(&plain, |buf| Page::DictionaryPage {
        buf,
        num_values,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    })?;
    let is_optional = close.metadata.column_descr().max_def_level() > 0;
    let one = |start: usize| {
        let rows = PAGE_ROWS.min(array.len() - start);
        let encoded = encoded(array.slice(start, rows).as_any_dictionary(), is_optional);
        let bytes = stored(&encoded, |buf| Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        Ok((bytes, rows as i64))
    };
    let pages: Vec<_> = (0..array.len()).step_by(PAGE_ROWS).map(one).collect::<Result<_>>()?;
    let pages = pages.iter().map(|(bytes, rows)| DataPage { bytes, rows: *rows, string_bytes: None });
    let encodings = vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY];
    close.metadata =
        close.metadata.into_builder().set_encodings(encodings).clear_page_encoding_stats().build()?;
    close.column_index = None;
    Chunk::of_pages(&dictionary, &pages.collect::<Vec<_>>(), close)
}

/// The levels and the keys, each as one run of packed bits. A key has whole bytes, which compress well.
fn encoded(array: &dyn AnyDictionaryArray, is_optional: bool) -> Vec<u8> {
    let start_run = |out: &mut Vec<u8>, count: usize| varint::push(out, (count.div_ceil(8) << 1 | 1) as u64);
    let (present, mut out) = ((0..array.len()).filter(|&row| array.is_valid(row)), Vec::new());
    if is_optional {
        let mut levels = Vec::new();
        start_run(&mut levels, array.len());
        let first = levels.len();
        levels.resize(first + array.len().div_ceil(8), 0);
        present.clone().for_each(|row| levels[first + row / 8] |= 1 << (row % 8));
        out.extend((levels.len() as u32).to_le_bytes().into_iter().chain(levels));
    }
    let (values, count) = (array.values().len(), present.clone().count());
    let width = values.max(1).ilog2() as usize / 8 + 1;
    out.push(8 * width as u8);
    start_run(&mut out, count);
    let end = out.len() + count.next_multiple_of(8) * width;
    let keys = if count > 0 { array.normalized_keys() } else { Vec::new() };
    present.for_each(|row| out.extend(&keys[row].to_le_bytes()[..width]));
    out.resize(end, 0);
    out
}

/// A page with its header.
fn stored(content: &[u8], page: impl FnOnce(bytes::Bytes) -> Page) -> Result<Vec<u8>> {
    let (page, mut sink) = (page(zstd::bulk::compress(content, 1)?.into()), TrackedWrite::new(Vec::new()));
    SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page, content.len()))?;
    sink.into_inner()
}
