//! Any rows of one root of one row group, decoded by the `parquet` crate.

use std::ops::Range;

use arrow_schema::FieldRef;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowSelector};
use parquet::basic::Type;

use super::checked::CheckedGroup;
use super::fetch::ChunkFile;
use super::footer::{Footer, decoded_size};
use super::page::mean_entry;
use super::part::{DecodedPart, StringInterner};
use crate::error::{Error, Result};
use crate::payload::arrow::Decoded;

/// Bytes and rows that are decoded at a time.
const DECODED_SIZE: u64 = 1 << 20;
const MOST_DECODED_ROWS: u64 = 4096;

pub(super) struct Decoder {
    reader: ParquetRecordBatchReader,
    file: ChunkFile,
    what: String,
    arrow: FieldRef,
    /// The bytes that the footer lets one expect of a row.
    row_size: usize,
    seen: StringInterner,
    /// Those that are left.
    rows: Range<usize>,
}

impl Decoder {
    /// No other column is touched.
    pub fn new(
        footer: &Footer,
        group: usize,
        root: usize,
        rows: Range<usize>,
        file: ChunkFile,
    ) -> Result<Self> {
        let (all, chunks) = (footer.groups()[group].num_rows() as u64, footer.chunks(group, root));
        let stated = decoded_size(chunks).max(footer.least_row_size(root).saturating_mul(all));
        // A few stored bytes can stand for a list of any length, which the library decodes whole.
        file.limits.check_record(stated / all.max(1))?;
        let mut size = stated;
        for chunk in chunks {
            if chunk.column_type() == Type::BYTE_ARRAY && chunk.unencoded_byte_array_data_bytes().is_none() {
                size = size.max(mean_entry(&file, chunk)?.saturating_mul(chunk.num_values() as u64));
            }
        }
        let batch = DECODED_SIZE.saturating_mul(all) / size.max(1);
        let build = || {
            let selection = (rows.len() as u64 != all)
                .then(|| vec![RowSelector::skip(rows.start), RowSelector::select(rows.len())].into());
            let pages = CheckedGroup { metadata: footer.metadata.metadata(), group, file: &file };
            let batch = batch.clamp(1, MOST_DECODED_ROWS).min(all.max(1)) as usize;
            ParquetRecordBatchReader::try_new_with_row_groups(footer.levels(root)?, &pages, batch, selection)
        };
        let (what, arrow) = (format!("row group {group}"), footer.fields.roots[root].arrow.clone());
        let row_size = (stated / all.max(1)) as usize;
        Ok(Self {
            reader: file.guarded(&what, build)?,
            file,
            what,
            arrow,
            row_size,
            seen: StringInterner::default(),
            rows,
        })
    }

    /// The next rows, of which some must be left.
    pub fn next(&mut self) -> Result<Decoded> {
        let batch = self.file.guarded(&self.what, || self.reader.next().transpose())?;
        let Some(batch) = batch.filter(|batch| (1..=self.rows.len()).contains(&batch.num_rows())) else {
            return Err(Error::damaged(format!(
                "{} has another number of rows than the footer says",
                self.what
            )));
        };
        let decoded = Decoded::new(&self.arrow, batch.column(0), self.rows.start)?;
        self.rows.start = decoded.rows.end;
        Ok(decoded)
    }

    /// The same, in about the memory that the footer lets one expect. Strings that take much more are a dictionary's.
    pub fn next_part(&mut self) -> Result<DecodedPart> {
        let mut part = DecodedPart::of(self.next()?);
        if part.size() / part.rows.len() / 4 > self.row_size + 16 {
            part.deduplicate(&mut self.seen);
        }
        Ok(part)
    }
}
