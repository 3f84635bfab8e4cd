//! Records to row groups. Any thread encodes one, and the file takes it as it is.

use std::any::Any;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowRowGroupWriterFactory, ArrowWriter, compute_leaves,
};
use parquet::basic::{Compression, Type, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use crate::codec::ImageFormat;
use crate::column::Data;
use crate::error::{Error, Result};
use crate::payload::arrow::writer;
use crate::record::writing::{Encode, Piece, Records, Uniformity, Writable, Writing, notes};

pub(in crate::format) static WRITABLE: Writable = Writable {
    format: &super::PARQUET,
    extensions: &["parquet", "parq", "pq"],
    compressions: &[],
    uniformity: Uniformity::Schema,
    piece_size: 32 << 20,
    value_cost: 8,
    start: || Box::<RowGroups>::default(),
};

/// The most that the footer and the page index say of a column chunk and of a page, besides values.
const CHUNK_ENTRY: usize = 192;
const PAGE_ENTRY: usize = 64;

type File = SerializedFileWriter<Vec<u8>>;

#[derive(Default)]
struct RowGroups {
    settings: Option<(SchemaRef, WriterProperties)>,
    file: Option<File>,
    /// Bytes in a footer with no row groups, and what those of the current file add.
    bare_footer: usize,
    entries: usize,
}

fn refused(error: impl std::fmt::Display) -> Error {
    Error::schema(format!("Parquet cannot hold this: {error}"))
}

impl RowGroups {
    fn start(&self) -> Result<(File, ArrowRowGroupWriterFactory)> {
        let Some((schema, properties)) = self.settings.clone() else { unreachable!("an encoder was made") };
        ArrowWriter::try_new(Vec::new(), schema, Some(properties))
            .and_then(ArrowWriter::into_serialized_writer)
            .map_err(refused)
    }
}

impl Writing for RowGroups {
    fn encoder(&mut self, sample: &Records) -> Result<Encode> {
        let chosen = self.settings.take().map_or_else(|| settings(sample), Ok)?;
        let (schema, (empty, factory)) = (self.settings.insert(chosen).0.clone(), self.start()?);
        self.bare_footer = empty.into_inner().map_err(refused)?.len();
        Ok(Arc::new(move |records| row_group(records, &schema, &factory).map_err(refused)))
    }

    fn admit(&mut self, piece: Box<dyn Any + Send>) -> Result<Vec<u8>> {
        let mut file = self.file.take().map_or_else(|| self.start().map(|it| it.0), Ok)?;
        let chunks: Vec<ArrowColumnChunk> = notes(piece);
        self.entries += chunks.iter().map(entry_size).sum::<usize>();
        if !chunks.is_empty() {
            let mut group = file.next_row_group().map_err(refused)?;
            chunks
                .into_iter()
                .try_for_each(|chunk| chunk.append_to_row_group(&mut group))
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

fn entry_size(chunk: &ArrowColumnChunk) -> usize {
    let (closed, metadata) = (chunk.close(), &chunk.close().metadata);
    let pages = closed.offset_index.as_ref().map_or(0, |index| index.page_locations().len());
    // The least and the greatest value are stated twice for the chunk, and once for each page.
    let extremes = match metadata.statistics() {
        Some(_) if metadata.column_type() == Type::BYTE_ARRAY => 2 * 64,
        _ => 2 * 8,
    };
    CHUNK_ENTRY + metadata.column_path().string().len() + pages * PAGE_ENTRY + (pages + 2) * extremes
}

fn settings(sample: &Records) -> Result<(SchemaRef, WriterProperties)> {
    let schema = writer::schema(sample, |why| refused(why))?;
    let mut properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    for ((stored_field, column), field) in sample.fields.iter().zip(&sample.columns).zip(schema.fields()) {
        // Neither statistics nor a dictionary helps with files, and an image is compressed already.
        let leaf = column.leaf();
        let is_image = matches!(leaf.data, Data::Strings { .. })
            && leaf.each_string().any(|it| ImageFormat::of(it).is_some());
        if is_image || stored_field.decoded_as.is_some() {
            let alone =
                ArrowSchemaConverter::new().convert(&Schema::new(vec![field.clone()])).map_err(refused)?;
            let path = alone.column(0).path().clone();
            properties = properties
                .set_column_dictionary_enabled(path.clone(), false)
                .set_column_statistics_enabled(path.clone(), EnabledStatistics::None);
            if is_image {
                properties = properties.set_column_compression(path, Compression::UNCOMPRESSED);
            }
        }
    }
    Ok((schema, properties.build()))
}

fn row_group(
    records: Records,
    schema: &SchemaRef,
    factory: &ArrowRowGroupWriterFactory,
) -> Result<Piece, ParquetError> {
    let (mut writers, mut chunks) = (factory.create_column_writers(0)?.into_iter(), Vec::new());
    let batch = (records.len > 0).then(|| writer::batch(records, schema)).transpose()?;
    for (field, array) in schema.fields().iter().zip(batch.iter().flat_map(RecordBatch::columns)) {
        for (leaf, mut writer) in compute_leaves(field, array)?.into_iter().zip(&mut writers) {
            writer.write(&leaf)?;
            chunks.push(writer.close()?);
        }
    }
    let overhead = chunks.iter().map(|chunk| chunk.close().bytes_written as usize + entry_size(chunk)).sum();
    Ok(Piece { bytes: Vec::new(), overhead, notes: Box::new(chunks) })
}
