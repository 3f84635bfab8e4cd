//! What a file's footer says, which all readers of that file share.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use arrow_array::new_empty_array;
use arrow_schema::DataType;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::{FieldLevels, ProjectionMask, parquet_to_arrow_field_levels};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};

use super::MAGIC;
use super::fetch::ChunkFile;
use super::page::{Layout, PageReader, PageStart};
use crate::error::{Error, Result};
use crate::io::Seekable;
use crate::limits::Limits;
use crate::payload::arrow::{Decoded, Fields};

const USUAL_FOOTER: u64 = 32 << 10;

pub(super) struct Footer {
    pub metadata: ArrowReaderMetadata,
    pub fields: Fields,
    /// For each root, the columns that store it, and how our own decoder reads them if it can.
    pub leaves: Vec<Range<usize>>,
    layouts: Vec<OnceLock<Option<Layout>>>,
    levels: Vec<OnceLock<FieldLevels>>,
    /// The sum of [`Self::least_row_size`] over the roots.
    pub least_size: u64,
    /// The records before each row group, and in all.
    pub starts: Vec<u64>,
    /// By row group and root. Never waited for, since after a `fork` the lock may belong to no thread.
    pages: Mutex<HashMap<(usize, usize), PageStarts>>,
}

pub(super) type PageStarts = Arc<[PageStart]>;

impl Footer {
    pub fn read(file: &Seekable, limits: &Limits) -> Result<Self> {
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
                    "the file is truncated, or other bytes follow it: it does not end in a footer",
                ));
            }
        }
        let file = ChunkFile::new(file.clone(), *limits, &[]);
        let parse = || {
            let stored = repaired(ParquetMetaDataReader::new().parse_and_finish(&file)?)?;
            ArrowReaderMetadata::try_new(Arc::new(stored), ArrowReaderOptions::new())
                .and_then(super::logical::with_arrow_types)
        };
        let metadata = file.guarded("the footer", parse).map_err(explain_dremio_footer)?;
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
        let (layouts, mut starts) = (vec![OnceLock::new(); fields.roots.len()], vec![0]);
        stored
            .row_groups()
            .iter()
            .for_each(|it| starts.push(starts[starts.len() - 1] + it.num_rows() as u64));
        let levels = vec![OnceLock::new(); layouts.len()];
        let sizes = fields.roots.iter().map(|root| fixed_size(root.arrow.data_type()));
        let least_size = sizes.fold(0, u64::saturating_add);
        Ok(Self { metadata, fields, leaves, layouts, levels, least_size, starts, pages: Mutex::default() })
    }

    pub fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }

    pub fn chunks(&self, group: usize, root: usize) -> &[ColumnChunkMetaData] {
        &self.groups()[group].columns()[self.leaves[root].clone()]
    }

    /// The bytes that a row of a root takes in memory even if it is null. No stored size accounts for them.
    pub fn least_row_size(&self, root: usize) -> u64 {
        fixed_size(self.fields.roots[root].arrow.data_type())
    }

    pub fn records(&self) -> u64 {
        self.starts[self.starts.len() - 1]
    }

    /// The row group that has a record, unless that is past the last.
    pub fn group_of(&self, record: u64) -> Option<usize> {
        (record < self.records()).then(|| self.starts.partition_point(|&start| start <= record) - 1)
    }

    pub fn layout(&self, root: usize) -> Option<&Layout> {
        let find = || {
            let (leaves, root) = (&self.leaves[root], &self.fields.roots[root]);
            let empty = Decoded::new(&root.arrow, &*new_empty_array(root.arrow.data_type()), 0).ok()?;
            let ([empty], 1) = (&empty.columns[..], leaves.len()) else { return None };
            Layout::of(root, empty, self.metadata.parquet_schema(), leaves.start)
        };
        self.layouts[root].get_or_init(find).as_ref()
    }

    /// How the library reads a root. It is kept, since finding it walks the whole schema.
    pub fn levels(&self, root: usize) -> Result<&FieldLevels, ParquetError> {
        if let Some(known) = self.levels[root].get() {
            return Ok(known);
        }
        let (stored, types) = (self.metadata.parquet_schema(), self.metadata.schema().fields());
        let mask = ProjectionMask::leaves(stored, self.leaves[root].clone());
        let found = parquet_to_arrow_field_levels(stored, mask, Some(types))?;
        Ok(self.levels[root].get_or_init(|| found))
    }

    /// Where the rows of a root's one chunk lie, if that can be told.
    pub fn page_starts(&self, group: usize, root: usize, reader: PageReader) -> Result<PageStarts> {
        if let Some(known) = self.pages.try_lock().ok().and_then(|it| it.get(&(group, root)).cloned()) {
            return Ok(known);
        }
        let rows = self.groups()[group].num_rows() as usize;
        let starts: PageStarts = reader.starts(&self.chunks(group, root)[0], rows)?.into();
        if let Ok(mut pages) = self.pages.try_lock() {
            pages.insert((group, root), starts.clone());
        }
        Ok(starts)
    }
}

fn fixed_size(kind: &DataType) -> u64 {
    match kind {
        DataType::FixedSizeList(item, len) => fixed_size(item.data_type()).saturating_mul(*len as u64),
        DataType::FixedSizeBinary(size) => *size as u64,
        DataType::Struct(members) => {
            members.iter().map(|it| fixed_size(it.data_type())).fold(0, u64::saturating_add)
        }
        // As `decoded_size` counts a value.
        _ => 4,
    }
}

/// Dremio had a list of its own under a number that Parquet later gave to an integer, and the library misreads it.
fn explain_dremio_footer(error: Error) -> Error {
    if !error.cause().contains("list element type of I64 but got I16") {
        return error;
    }
    Error::format("the footer has a field of another type than Parquet defines, as older files of Dremio do")
        .remedy("Read it with pyarrow, and write it again")
}

/// Early writers put 0 for the file's number of rows, and for the place of a dictionary that is not there.
fn repaired(metadata: ParquetMetaData) -> Result<ParquetMetaData, ParquetError> {
    let mut file = metadata.file_metadata().clone();
    let mut groups = metadata.into_builder().take_row_groups();
    for chunk in groups.iter_mut().flat_map(RowGroupMetaData::columns_mut) {
        if chunk.dictionary_page_offset() == Some(0) {
            *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
    }
    if file.num_rows() == 0 {
        file = FileMetaData::new(
            file.version(),
            groups.iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add),
            file.created_by().map(str::to_owned),
            file.key_value_metadata().cloned(),
            file.schema_descr_ptr(),
            file.column_orders().cloned(),
        );
    }
    Ok(ParquetMetaData::new(file, groups))
}

/// About the bytes that their values take in memory, where a dictionary's strings count once.
///
/// It decides the blocks of a shuffle, so another rule needs a new version of the loader's state.
pub(super) fn decoded_size(chunks: &[ColumnChunkMetaData]) -> u64 {
    let size = |chunk: &ColumnChunkMetaData| {
        let strings = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
        chunk.uncompressed_size().max(strings).max(chunk.num_values().saturating_mul(4)) as u64
    };
    chunks.iter().map(size).fold(0, u64::saturating_add)
}
