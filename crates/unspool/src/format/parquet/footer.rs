//! Reading a file's footer, and then any rows of one column of any row group.

use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::new_empty_array;
use arrow_schema::FieldRef;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use serde_json::Value as Json;

use super::MAGIC;
use crate::column::{Column, import};
use crate::error::{Error, Result};
use crate::io::Seekable;
use crate::limits::Limits;
use crate::panics::contained;
use crate::protobuf::varint;
use crate::schema::{DType, Declaration, Image, StoredField};

/// Bytes and rows of one column that are decoded at a time.
const DECODED_SIZE: u64 = 1 << 20;
const MOST_DECODED_ROWS: u64 = 4096;
const USUAL_FOOTER: u64 = 32 << 10;
/// Some writers leave the sizes in the footer wrong, so a page up to this size is not held to them.
const TRUSTED_PAGE: u64 = 64 << 20;

pub(super) struct Footer {
    file: Pages,
    metadata: ArrowReaderMetadata,
    pub roots: Vec<Root>,
    /// The root that has each field, and which of its fields it is.
    pub places: HashMap<String, (usize, usize)>,
}

/// A column at the top of the schema.
pub(super) struct Root {
    pub arrow: FieldRef,
    /// Several if it has structs in it. One of a type that is not supported fails only when it is read.
    pub fields: Vec<StoredField>,
    leaves: Range<usize>,
    /// Whether its first values are bytes that show no encoding.
    pub is_plain: OnceLock<bool>,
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
        let metadata = file.guarded("the footer", || ArrowReaderMetadata::load(&file, Default::default()))?;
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
        let features =
            metadata.schema().metadata().get("huggingface").and_then(|it| serde_json::from_str(it).ok());
        let features: Json = features.unwrap_or_default();
        let owners: Vec<usize> =
            (0..schema.num_columns()).map(|leaf| schema.get_column_root_idx(leaf)).collect();
        let (mut roots, mut places) = (Vec::new(), HashMap::new());
        for (index, arrow) in metadata.schema().fields().iter().enumerate() {
            let mut fields: Vec<StoredField> = match import(arrow, &*new_empty_array(arrow.data_type())) {
                Ok(imported) => imported.into_iter().map(|(stored_field, _)| stored_field).collect(),
                Err(_) => vec![StoredField::new(arrow.name(), DType::Bytes, 0, &[])],
            };
            for (nth, field) in fields.iter_mut().enumerate() {
                let names = || {
                    serde_json::from_value(features["info"]["features"][&field.name]["names"].clone()).ok()
                };
                field.class_names = field.class_names.clone().or_else(names);
                let member = field.name.strip_prefix(arrow.name().as_str()).unwrap_or_default();
                if field.decoded_as.is_none() && is_image(&features["info"]["features"][arrow.name()], member)
                {
                    // Hugging Face applies the orientation tag, so labels were made for the upright picture.
                    field.decoded_as = Some(Declaration::image(Image::AS_STORED.upright(true)));
                }
                if places.insert(field.name.clone(), (index, nth)).is_some() {
                    return Err(Error::format("two columns have this name").in_field(&field.name));
                }
            }
            let leaves =
                owners.partition_point(|&root| root < index)..owners.partition_point(|&root| root <= index);
            roots.push(Root { arrow: arrow.clone(), fields, leaves, is_plain: OnceLock::new() });
        }
        Ok(Self { file, metadata, roots, places })
    }

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    pub fn chunks(&self, group: usize, root: usize) -> &[ColumnChunkMetaData] {
        &self.groups()[group].columns()[self.roots[root].leaves.clone()]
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
                    self.roots[root].leaves.clone(),
                ))
                .with_batch_size(batch.clamp(1, MOST_DECODED_ROWS) as usize)
                .build()
        };
        let (what, arrow) = (format!("row group {group}"), self.roots[root].arrow.clone());
        Ok(Decoder { reader: file.guarded(&what, build)?, file, what, arrow, rows })
    }
}

/// Whether a feature of Hugging Face has an `Image` at `path`, which is empty or starts with a slash.
fn is_image(feature: &Json, path: &str) -> bool {
    let items = feature.get(0).or_else(|| feature.get("feature").filter(|_| feature["_type"].is_string()));
    match (items, path.strip_prefix('/')) {
        (Some(items), _) => is_image(items, path),
        (None, None) => feature["_type"] == "Image",
        (None, Some(path)) => {
            let (name, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
            is_image(&feature[name], rest)
        }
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

/// Rows of one root: a column for each of its fields.
pub(super) struct Decoded {
    pub rows: Range<usize>,
    pub columns: Vec<Column>,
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
        let columns = import(&self.arrow, batch.column(0))?.into_iter().map(|(_, column)| column).collect();
        let rows = self.rows.start..self.rows.start + batch.num_rows();
        self.rows.start = rows.end;
        Ok(Decoded { rows, columns })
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
