//! Reading a file's footer, and then any rows of one column of any row group.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_schema::FieldRef;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};

use super::MAGIC;
use crate::error::{Error, Result};
use crate::io::Seekable;
use crate::limits::Limits;
use crate::panics::contained;
use crate::payload::arrow::{Decoded, Fields};
use crate::protobuf::varint;

/// Bytes and rows of one column that are decoded at a time.
const DECODED_SIZE: u64 = 1 << 20;
const MOST_DECODED_ROWS: u64 = 4096;
const USUAL_FOOTER: u64 = 32 << 10;
/// Some writers leave the sizes in the footer wrong, so a page up to this size is not held to them.
const TRUSTED_PAGE: u64 = 64 << 20;

pub(super) struct Footer {
    file: Pages,
    metadata: ArrowReaderMetadata,
    pub fields: Fields,
    /// For each root, the columns that store it.
    leaves: Vec<Range<usize>>,
}

impl Footer {
    pub fn read(file: Seekable, limits: &Limits) -> Result<Self> {
        let mut end = [0; 4];
        if let Some(view) = file.remote() {
            view.hold(file.size.saturating_sub(USUAL_FOOTER)..file.size);
        }
        file.read_at(&mut end[..file.size.min(4) as usize], file.size.saturating_sub(4))?;
        match &end[..] {
            MAGIC if file.size >= 12 => {}
            b"PARE" => return Err(Error::format("the Parquet file is encrypted, which is not supported")),
            _ => {
                return Err(Error::damaged(
                    "the file is cut short, or other bytes follow it: it does not end in a footer",
                ));
            }
        }
        let file =
            Pages { file, limits: *limits, largest: None, streams: Arc::default(), fault: Arc::default() };
        let metadata = file.guarded("the footer", || {
            ArrowReaderMetadata::load(&file, Default::default()).and_then(super::logical::with_arrow_types)
        })?;
        let (schema, stored) = (metadata.parquet_schema(), metadata.metadata());
        limits.check_fields(schema.num_columns())?;
        let is_sound = |group: &RowGroupMetaData| {
            let holds = |it: &ColumnChunkMetaData| {
                let start = it.dictionary_page_offset().unwrap_or(it.data_page_offset());
                it.num_values() >= group.num_rows()
                    && start.min(it.compressed_size()).min(it.uncompressed_size()) >= 0
            };
            group.num_rows() >= 0 && group.columns().iter().all(holds)
        };
        let rows: i128 = stored.row_groups().iter().map(|group| i128::from(group.num_rows())).sum();
        if !stored.row_groups().iter().all(is_sound) || rows != stored.file_metadata().num_rows().into() {
            return Err(Error::damaged("the counts and sizes in the footer disagree"));
        }
        let owners: Vec<usize> =
            (0..schema.num_columns()).map(|leaf| schema.get_column_root_idx(leaf)).collect();
        let fields = Fields::of(metadata.schema())?;
        let leaves = |index| {
            owners.partition_point(|&root| root < index)..owners.partition_point(|&root| root <= index)
        };
        let leaves = fields.roots.iter().map(|root| leaves(root.column)).collect();
        Ok(Self { file, metadata, fields, leaves })
    }

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    pub fn chunks(&self, group: usize, root: usize) -> &[ColumnChunkMetaData] {
        &self.groups()[group].columns()[self.leaves[root].clone()]
    }

    /// Starts fetching one of `among` columns that are read together, if the file is remote.
    pub fn pages(&self, group: usize, root: usize, among: usize) -> Pages {
        let chunks = self.chunks(group, root);
        let stream = |chunk: &ColumnChunkMetaData| {
            let start =
                u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
            let end = start.checked_add(chunk.compressed_size().try_into().ok()?)?;
            let file = self.file.file.remote()?.one_of(among * chunks.len()).up_to(end);
            file.remote()?.read_ahead(start, end);
            Some((start, file))
        };
        Pages {
            largest: chunks.iter().map(|chunk| TRUSTED_PAGE.max(chunk.uncompressed_size() as u64)).max(),
            streams: chunks.iter().filter_map(stream).collect(),
            fault: Arc::default(),
            ..self.file.clone()
        }
    }

    pub fn is_remote(&self) -> bool {
        self.file.file.remote().is_some()
    }

    /// Reads some rows of a row group. No other column is touched.
    pub fn read_group(
        &self,
        group: usize,
        root: usize,
        rows: Range<usize>,
        pages: Option<Pages>,
    ) -> Result<Decoder> {
        let file = pages.unwrap_or_else(|| self.pages(group, root, 1));
        let all = self.groups()[group].num_rows() as u64;
        let size = decoded_size(self.chunks(group, root));
        // A few stored bytes can stand for a list of any length, which the library decodes whole.
        file.limits.check_record(size / all.max(1))?;
        let batch = DECODED_SIZE.saturating_mul(all) / size.max(1);
        let build = || {
            let mut builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), self.metadata.clone());
            if rows.len() as u64 != all {
                builder = builder.with_offset(rows.start).with_limit(rows.len());
            }
            builder
                .with_row_groups(vec![group])
                .with_projection(ProjectionMask::leaves(
                    self.metadata.parquet_schema(),
                    self.leaves[root].clone(),
                ))
                .with_batch_size(batch.clamp(1, MOST_DECODED_ROWS) as usize)
                .build()
        };
        let (what, arrow) = (format!("row group {group}"), self.fields.roots[root].arrow.clone());
        Ok(Decoder { reader: file.guarded(&what, build)?, file, what, arrow, rows })
    }
}

/// About the bytes that their values take in memory.
pub(super) fn decoded_size(chunks: &[ColumnChunkMetaData]) -> u64 {
    let size = |chunk: &ColumnChunkMetaData| {
        let strings = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
        chunk.uncompressed_size().max(strings).max(chunk.num_values().saturating_mul(4)) as u64
    };
    chunks.iter().map(size).fold(0, u64::saturating_add)
}

pub(super) struct Decoder {
    reader: ParquetRecordBatchReader,
    file: Pages,
    what: String,
    arrow: FieldRef,
    /// Those that are left.
    pub rows: Range<usize>,
}

impl Decoder {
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
}

/// The file as the library reads it. That turns errors into text, so ours are kept aside.
#[derive(Clone)]
pub(super) struct Pages {
    file: Seekable,
    limits: Limits,
    /// The most that a page can decompress to. `None` for the footer.
    largest: Option<u64>,
    /// Of a remote file: the column chunks that are being fetched, each from its start on.
    streams: Arc<[(u64, Seekable)]>,
    fault: Arc<OnceLock<Error>>,
}

impl Pages {
    fn stream(&self, offset: u64) -> Option<&Seekable> {
        self.streams.iter().find(|(start, file)| (*start..file.size).contains(&offset)).map(|(_, file)| file)
    }

    fn read_at(&self, out: &mut [u8], offset: u64) -> io::Result<()> {
        match self.stream(offset) {
            Some(stream) => stream.read_all_on(out, offset),
            None => self.file.read_at(out, offset),
        }
        .map_err(|fault| self.keep(fault))
    }

    fn keep(&self, fault: Error) -> io::Error {
        io::Error::other(self.fault.get_or_init(|| fault).clone())
    }

    /// The library allocates whatever size a page's header claims. That starts with two Thrift integers: type and size.
    fn check_page(&self, header: &[u8]) -> Result<()> {
        let (Some(largest), [0x15, _, 0x15, rest @ ..]) = (self.largest, header) else { return Ok(()) };
        let size = varint::read(rest).map_or(0, |(zigzag, _)| zigzag >> 1);
        if size > largest {
            return Err(Error::damaged(format!(
                "a page claims {size} bytes, more than its whole column has"
            )));
        }
        self.limits.check_record(size)
    }

    fn guarded<T, E: ToString>(&self, what: &str, read: impl FnOnce() -> Result<T, E>) -> Result<T> {
        let cause = match contained(read) {
            Some(Ok(value)) => return Ok(value),
            Some(Err(error)) => error.to_string(),
            None => "its decoder failed".to_owned(),
        };
        let cause = cause.rsplit("Parquet error: ").next().unwrap_or_default();
        Err(match self.fault.get() {
            Some(fault) => fault.clone(),
            None if cause.ends_with(&io::ErrorKind::OutOfMemory.to_string()) => Error::out_of_memory(what),
            None if cause.contains("NYI") => Error::format(format!("{what} is not supported: {cause}")),
            None => Error::damaged(format!("{what} cannot be read: {cause}")),
        })
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.file.size
    }
}

impl ChunkReader for Pages {
    type T = BufReader<Onward>;

    /// For the header of a page.
    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, Onward { pages: self.clone(), start, at: start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.checked_add(length as u64).is_none_or(|end| end > self.file.size) {
            return Err(ParquetError::General(format!(
                "{length} bytes at offset {start} lie outside the file"
            )));
        }
        let mut bytes = vec![0; length];
        self.read_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}

pub(super) struct Onward {
    pages: Pages,
    start: u64,
    at: u64,
}

impl Read for Onward {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Self { pages, start, at } = self;
        let count = pages.stream(*at).unwrap_or(&pages.file).size.saturating_sub(*at).min(out.len() as u64);
        let out = &mut out[..count as usize];
        pages.read_at(out, *at)?;
        if at == start {
            pages.check_page(out).map_err(|fault| pages.keep(fault))?;
        }
        *at += count;
        Ok(count as usize)
    }
}
