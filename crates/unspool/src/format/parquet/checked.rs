//! The pages of one row group, checked before the library gets them. It believes what they claim: it makes
//! room for as many values as a page says it has, and aborts if it cannot.

use std::sync::Arc;

use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::fetch::ChunkFile;
use crate::error::Error;
use crate::protobuf::varint;

pub(super) struct CheckedGroup<'a> {
    pub metadata: &'a ParquetMetaData,
    pub group: usize,
    pub file: &'a ChunkFile,
}

impl RowGroups for CheckedGroup<'_> {
    fn num_rows(&self) -> usize {
        self.metadata.row_group(self.group).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let (chunk, file) = (self.metadata.row_group(self.group).column(leaf), self.file.clone());
        let pages = SerializedPageReader::new(Arc::new(file.clone()), chunk, self.num_rows(), None)?;
        let most_levels = [chunk.column_descr().max_rep_level(), chunk.column_descr().max_def_level()];
        let writer = self.metadata.file_metadata().created_by().unwrap_or_default();
        let may_split_rows = most_levels[0] > 0 && !keeps_rows_whole(writer);
        Ok(Box::new(OneChunk(Some(CheckedPages { pages, file, most_levels, may_split_rows }))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata.row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

/// Whether this writer is known to start each page of version 2 with a row, as the format demands.
fn keeps_rows_whole(writer: &str) -> bool {
    let since = |name: &str, first: u32| {
        let version = writer.strip_prefix(name).and_then(|rest| rest.strip_prefix(" version "));
        version.and_then(|it| it.split('.').next()?.parse::<u32>().ok()).is_some_and(|major| major >= first)
    };
    since("parquet-cpp-arrow", 13) || since("parquet-mr", 1)
}

struct OneChunk(Option<CheckedPages>);

impl PageIterator for OneChunk {}

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

struct CheckedPages {
    pages: SerializedPageReader<ChunkFile>,
    file: ChunkFile,
    /// Of repetition and of definition.
    most_levels: [i16; 2],
    may_split_rows: bool,
}

impl CheckedPages {
    fn checked(&self, page: Option<Page>) -> Result<Option<Page>> {
        page.iter().try_for_each(|page| self.check(page)).map_err(|error| self.file.keep(error))?;
        Ok(page)
    }

    fn check(&self, page: &Page) -> crate::error::Result<()> {
        let (values, size) = (u64::from(page.num_values()), page.buffer().len() as u64);
        let lists = match page.encoding() {
            // Its values are distinct, so each takes a byte unless they are booleans.
            _ if page.is_dictionary_page() && values > size.max(2) => {
                return Err(Error::damaged(format!("a dictionary claims {values} values in {size} bytes")));
            }
            Encoding::DELTA_LENGTH_BYTE_ARRAY => 1,
            Encoding::DELTA_BYTE_ARRAY => 2,
            _ => return Ok(()),
        };
        let mut rest = self.after_levels(page).unwrap_or_default();
        for _ in 0..lists {
            // The library reports lengths that are cut.
            let Some(lengths) = Deltas::read(&mut rest) else { break };
            if lengths.count > values {
                return Err(Error::damaged(format!(
                    "a page claims {} lengths for {values} values",
                    lengths.count
                )));
            }
            self.file.limits.check_record(lengths.count * size_of::<i32>() as u64)?;
            rest = lengths.skip(rest).unwrap_or_default();
        }
        Ok(())
    }

    fn after_levels<'a>(&self, page: &'a Page) -> Option<&'a [u8]> {
        match page {
            Page::DataPage { buf, num_values, rep_level_encoding, def_level_encoding, .. } => {
                let levels = self.most_levels.into_iter().zip([rep_level_encoding, def_level_encoding]);
                levels.filter(|it| it.0 > 0).try_fold(&buf[..], |rest, (most, encoding)| match encoding {
                    Encoding::RLE => rest.get(4 + u32::from_le_bytes(*rest.first_chunk()?) as usize..),
                    _ => rest.get((*num_values as usize * (most.ilog2() as usize + 1)).div_ceil(8)..),
                })
            }
            Page::DataPageV2 { buf, rep_levels_byte_len, def_levels_byte_len, .. } => {
                buf.get(*rep_levels_byte_len as usize + *def_levels_byte_len as usize..)
            }
            Page::DictionaryPage { .. } => None,
        }
    }
}

/// The header of integers in `DELTA_BINARY_PACKED`.
struct Deltas {
    block_len: u64,
    miniblocks: u64,
    count: u64,
}

impl Deltas {
    fn read(rest: &mut &[u8]) -> Option<Self> {
        let mut next = || {
            let number;
            (number, *rest) = varint::read(rest)?;
            Some(number)
        };
        Some(Self { block_len: next()?, miniblocks: next()?, count: next()? })
    }

    /// What follows the first value and the blocks.
    fn skip<'a>(&self, rest: &'a [u8]) -> Option<&'a [u8]> {
        let (each, mut left) = (self.block_len.checked_div(self.miniblocks)?, self.count.saturating_sub(1));
        let mut rest = varint::read(rest)?.1;
        while left > 0 {
            let widths;
            (widths, rest) = varint::read(rest)?.1.split_at_checked(self.miniblocks as usize)?;
            for &width in widths {
                let bits = if left > 0 { each.checked_mul(width.into())? } else { 0 };
                (rest, left) = (rest.get(bits as usize / 8..)?, left.saturating_sub(each));
            }
        }
        Some(rest)
    }
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.pages.get_next_page().and_then(|page| self.checked(page))
    }

    fn take_deferred_dictionary(&mut self) -> Result<Option<Page>> {
        self.pages.take_deferred_dictionary().and_then(|page| self.checked(page))
    }

    fn supports_deferred_dictionary(&self) -> bool {
        self.pages.supports_deferred_dictionary()
    }

    /// With a count of rows, the library would take a page to start with a row.
    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        let page = self.pages.peek_next_page()?;
        Ok(page.map(|page| PageMetadata { num_rows: page.num_rows.filter(|_| !self.may_split_rows), ..page }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }
}
