//! Records to row groups. Any thread encodes one, and the file takes it as it is.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, make_array};
use arrow_data::transform::MutableArrayData;
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use parquet::arrow::arrow_writer::{
    ArrowRowGroupWriterFactory, ArrowWriter, ArrowWriterOptions, compute_leaves,
};
use parquet::basic::{Compression, Type, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{self, SchemaDescPtr, SchemaDescriptor, TypePtr};

use super::chunks::Chunk;
use super::{categories, logical};
use crate::codec::ImageFormat;
use crate::column::{Column, Data};
use crate::error::{Error, Result};
use crate::payload::arrow::writer;
use crate::record::writing::{Encode, Piece, Records, Uniformity, Writable, Writing, notes};
use crate::schema::arrow_types::{innermost, is_file, members};
use crate::schema::hugging_face;

pub(in crate::format) static WRITABLE: Writable = Writable {
    format: &super::PARQUET,
    extensions: &["parquet", "parq", "pq"],
    compressions: &[],
    uniformity: Uniformity::Schema,
    piece_size: 32 << 20,
    value_cost: 8,
    start: || Box::<ParquetWriting>::default(),
};

/// The most that the footer and the page index say of a column chunk and of a page, besides values.
const CHUNK_ENTRY: usize = 192;
const PAGE_ENTRY: usize = 64;

/// The values that show whether a dictionary is worth trying.
const SAMPLED: usize = 8192;
/// Of lists that are encoded at once. The library takes over 12 bytes more for each item, which should stay in the cache.
const LIST_BYTES: usize = 256 << 10;

type File = SerializedFileWriter<Vec<u8>>;

#[derive(Default)]
struct ParquetWriting {
    settings: Option<Settings>,
    file: Option<File>,
    /// Bytes in a footer with no row groups, and what those of the current file add.
    bare_footer: usize,
    entries: usize,
}

fn refused(error: impl std::fmt::Display) -> Error {
    Error::schema(format!("Parquet cannot hold this: {error}"))
}

struct Settings {
    /// Of the records, and of what is stored of them.
    given: SchemaRef,
    stored: SchemaRef,
    parquet: SchemaDescriptor,
    properties: Arc<WriterProperties>,
}

/// Encodes one column. The library would make the encoders of all at once, each with tables of its own.
struct ColumnEncoder {
    field: Arc<Field>,
    schema: SchemaDescPtr,
    properties: Arc<WriterProperties>,
    factory: ArrowRowGroupWriterFactory,
}

impl ParquetWriting {
    fn start(&self) -> Result<File> {
        let Some(Settings { stored, parquet, properties, .. }) = &self.settings else {
            unreachable!("an encoder was made")
        };
        let options = ArrowWriterOptions::new()
            .with_properties((**properties).clone())
            .with_parquet_schema(parquet.clone());
        let writer = ArrowWriter::try_new_with_options(Vec::new(), stored.clone(), options);
        Ok(writer.and_then(ArrowWriter::into_serialized_writer).map_err(refused)?.0)
    }
}

impl Writing for ParquetWriting {
    fn encoder(&mut self, sample: &Records) -> Result<Encode> {
        let chosen = self.settings.take().map_or_else(|| settings(sample), Ok)?;
        let Settings { given, stored, parquet, properties } = self.settings.insert(chosen);
        let columns = stored.fields().iter().zip(parquet.root_schema().get_fields());
        let encoders = columns.map(|(field, column)| ColumnEncoder::new(field, column, properties));
        let (encoders, schema) = (encoders.collect::<Result<Vec<_>, _>>().map_err(refused)?, given.clone());
        self.bare_footer = self.start()?.into_inner().map_err(refused)?.len();
        Ok(Arc::new(move |records| row_group(records, &schema, &encoders)))
    }

    fn admit(&mut self, piece: Box<dyn Any + Send>) -> Result<Vec<u8>> {
        let mut file = self.file.take().map_or_else(|| self.start(), Ok)?;
        let chunks: Vec<Chunk> = notes(piece);
        self.entries += chunks.iter().map(entry_size).sum::<usize>();
        if !chunks.is_empty() {
            let mut group = file.next_row_group().map_err(refused)?;
            chunks
                .into_iter()
                .try_for_each(|chunk| group.append_column(&chunk.bytes, chunk.close))
                .map_err(refused)?;
            group.close().map_err(refused)?;
        }
        file.flush()?;
        Ok(std::mem::take(self.file.insert(file).inner_mut()))
    }

    fn end(&mut self) -> Result<Vec<u8>> {
        self.entries = 0;
        self.file.take().map_or(Ok(Vec::new()), File::into_inner).map_err(refused)
    }

    fn end_size(&self) -> usize {
        self.bare_footer + self.entries
    }
}

fn entry_size(chunk: &Chunk) -> usize {
    let (closed, metadata) = (&chunk.close, &chunk.close.metadata);
    let pages = closed.offset_index.as_ref().map_or(0, |index| index.page_locations().len());
    // The least and the greatest value are stated twice for the chunk, and once for each page.
    let extremes = match metadata.statistics() {
        Some(_) if metadata.column_type() == Type::BYTE_ARRAY => 2 * 64,
        _ => 2 * 8,
    };
    CHUNK_ENTRY + metadata.column_path().string().len() + pages * PAGE_ENTRY + (pages + 2) * extremes
}

fn settings(sample: &Records) -> Result<Settings> {
    let given = writer::schema(sample, |why| refused(why))?;
    let fields: Vec<Field> = given.fields().iter().map(|field| logical::storable(field)).collect();
    let stored = Arc::new(Schema::new_with_metadata(fields, given.metadata().clone()));
    let parquet = logical::parquet_schema(&stored).map_err(refused)?;
    // Readers that know nothing of Arrow look for it here.
    let pairs = given.metadata().iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_key_value_metadata(Some(pairs.collect::<Vec<_>>()).filter(|pairs| !pairs.is_empty()));
    for (index, column) in parquet.columns().iter().enumerate() {
        let root = parquet.get_column_root_idx(index);
        let (field, leaf) = (&sample.fields[root], sample.columns[root].leaf());
        let is_content = match members(stored.field(root)) {
            Some(members) if is_file(members) && column.name() == "bytes" => true,
            Some(_) => continue,
            None => false,
        };
        // Neither statistics nor a dictionary helps with files, and an image is compressed already.
        let feature = field.arrow.as_ref().and_then(|it| it.feature.as_ref());
        let is_image = feature.is_some_and(|it| hugging_face::leaf(it, "")["_type"] == "Image")
            || matches!(leaf.data, Data::Strings { .. })
                && leaf.each_string().any(|it| ImageFormat::of(it).is_some());
        if is_image || is_content || field.decoded_as.is_some() {
            properties = properties
                .set_column_dictionary_enabled(column.path().clone(), false)
                .set_column_statistics_enabled(column.path().clone(), EnabledStatistics::None);
        }
        let is_categorical = matches!(innermost(stored.field(root)).0.data_type(), DataType::Dictionary(..));
        if !is_categorical && is_nearly_distinct(leaf) {
            properties = properties.set_column_dictionary_enabled(column.path().clone(), false);
        }
        if is_image {
            properties = properties.set_column_compression(column.path().clone(), Compression::UNCOMPRESSED);
        }
    }
    Ok(Settings { given, stored, parquet, properties: Arc::new(properties.build()) })
}

/// Then a dictionary saves nothing, or outgrows its page and is given up.
fn is_nearly_distinct(leaf: &Column) -> bool {
    let sample: Vec<&[u8]> = match &leaf.data {
        Data::Dense { dtype, values, .. } | Data::Tensors { dtype, values, .. } => {
            let all = values.chunks_exact(dtype.size());
            all.clone().step_by(all.len().div_ceil(SAMPLED).max(1)).collect()
        }
        Data::Strings { .. } => {
            let spread = leaf.each_string().step_by(leaf.len().div_ceil(SAMPLED).max(1));
            spread.map(|text| &text[..text.len().min(256)]).collect()
        }
        _ => Vec::new(),
    };
    100 * sample.iter().collect::<HashSet<_>>().len() > 99 * sample.len().max(100)
}

/// A long column of lists in short parts. They are copies, since the library converts all the items of a slice.
fn parts(array: ArrayRef) -> impl Iterator<Item = Result<ArrayRef, ArrowError>> {
    let is_list = matches!(
        array.data_type(),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)
            if item.data_type().is_primitive()
    );
    let (data, len) = (array.to_data(), array.len());
    let step =
        if is_list { len.div_ceil(array.get_buffer_memory_size().div_ceil(LIST_BYTES).max(1)) } else { len };
    (0..len).step_by(step.max(1)).map(move |start| {
        if step == len {
            return Ok(array.clone());
        }
        let mut part = MutableArrayData::new(vec![&data], false, step);
        part.try_extend(0, start, len.min(start + step))?;
        Ok(make_array(part.freeze()))
    })
}

impl ColumnEncoder {
    fn new(
        field: &Arc<Field>,
        column: &TypePtr,
        properties: &Arc<WriterProperties>,
    ) -> Result<Self, ParquetError> {
        let alone = types::Type::group_type_builder("").with_fields(vec![column.clone()]).build()?;
        let file = SerializedFileWriter::new(std::io::sink(), Arc::new(alone), properties.clone())?;
        let factory = ArrowRowGroupWriterFactory::try_new(&file, Arc::new(Schema::new([field.clone()])))?;
        let schema = Arc::new(file.schema_descr().clone());
        Ok(Self { field: field.clone(), schema, properties: properties.clone(), factory })
    }

    fn encode(&self, array: ArrayRef, chunks: &mut Vec<Chunk>) -> Result<(), ParquetError> {
        let mut writers = self.factory.create_column_writers(0)?;
        for part in parts(logical::stored(array.clone(), self.field.data_type())?) {
            for (leaf, writer) in compute_leaves(&self.field, &part?)?.iter().zip(&mut writers) {
                writer.write(leaf)?;
            }
        }
        let encoded = writers.into_iter().map(|writer| writer.close()).collect::<Result<Vec<_>, _>>()?;
        match &encoded[..] {
            [own] if self.field.dict_is_ordered() == Some(true) => {
                chunks.push(categories::chunk(&array, own.close().clone())?)
            }
            _ => chunks.extend(Chunk::each_of(encoded, &self.schema, &self.properties)?),
        }
        Ok(())
    }
}

fn row_group(records: Records, schema: &SchemaRef, encoders: &[ColumnEncoder]) -> Result<Piece> {
    let mut chunks = Vec::new();
    if records.len > 0 {
        let (_, arrays, _) = writer::batch(records, schema)?.into_parts();
        for (encoder, array) in encoders.iter().zip(arrays) {
            encoder
                .encode(array, &mut chunks)
                .map_err(|error| refused(error).in_field(encoder.field.name()))?;
        }
    }
    let overhead = chunks.iter().map(|chunk| chunk.bytes.len() + entry_size(chunk)).sum();
    Ok(Piece { bytes: Vec::new(), overhead, notes: Box::new(chunks) })
}
