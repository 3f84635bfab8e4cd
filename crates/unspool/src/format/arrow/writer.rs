//! Records to record batches. They are not compressed, so that any row can be read where it lies.

use std::any::Any;
use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use arrow_data::ArrayData;
use arrow_ipc::MetadataVersion;
use arrow_ipc::writer::{DictionaryHandling, FileWriter, IpcWriteOptions, StreamWriter};
use arrow_schema::{ArrowError, DataType, SchemaRef};

use super::deltas::FileDictionaries;
use crate::error::{Error, Result};
use crate::payload::arrow::writer;
use crate::record::writing::{Encode, Piece, Records, Uniformity, Writable, Writing, notes};

pub(in crate::format) const FILE: Writable = Writable {
    format: &super::Arrow::LISTED,
    extensions: &["arrow", "feather", "ipc"],
    compressions: &[],
    uniformity: Uniformity::Schema,
    piece_size: 4 << 20,
    value_cost: 8,
    start: || Box::new(ArrowWriting::default()),
};

pub(in crate::format) const STREAM: Writable = Writable {
    extensions: &["arrows"],
    start: || Box::new(ArrowWriting { is_stream: true, ..ArrowWriting::default() }),
    ..FILE
};

/// The most that a message takes besides its arrays, and what it takes in the footer.
const MESSAGE: usize = 192;
const FOOTER_ENTRY: usize = 24;
/// For the metadata of an array or of a buffer, and padding.
const ENTRY: usize = 24;

enum IpcWriter {
    File(FileWriter<Vec<u8>>, FileDictionaries),
    Stream(StreamWriter<Vec<u8>>),
}

impl IpcWriter {
    fn write(&mut self, batch: RecordBatch) -> Result<Vec<u8>, ArrowError> {
        match self {
            _ if batch.num_rows() == 0 => {}
            Self::File(file, dictionaries) => file.write(&dictionaries.unify(batch)?)?,
            Self::Stream(stream) => stream.write(&batch)?,
        }
        Ok(std::mem::take(match self {
            Self::File(file, _) => file.get_mut(),
            Self::Stream(stream) => stream.get_mut(),
        }))
    }

    fn end(self) -> Result<Vec<u8>, ArrowError> {
        match self {
            Self::File(file, _) => file.into_inner(),
            Self::Stream(stream) => stream.into_inner(),
        }
    }
}

#[derive(Default)]
struct ArrowWriting {
    is_stream: bool,
    schema: Option<SchemaRef>,
    shard: Option<IpcWriter>,
    /// Bytes in a file with no rows, and what the batches of the current one add to its footer.
    bare_size: usize,
    entries: usize,
}

fn refused(error: impl std::fmt::Display) -> Error {
    Error::schema(format!("Arrow cannot hold this: {error}"))
}

impl ArrowWriting {
    fn start(&self) -> Result<IpcWriter, ArrowError> {
        let Some(schema) = &self.schema else { unreachable!("an encoder was made") };
        let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
        if self.is_stream {
            StreamWriter::try_new_with_options(Vec::new(), schema, options).map(IpcWriter::Stream)
        } else {
            let options = options.with_dictionary_handling(DictionaryHandling::Delta);
            Ok(IpcWriter::File(
                FileWriter::try_new_with_options(Vec::new(), schema, options)?,
                FileDictionaries::default(),
            ))
        }
    }
}

impl Writing for ArrowWriting {
    fn encoder(&mut self, sample: &Records) -> Result<Encode> {
        let chosen = self.schema.take().map_or_else(|| writer::schema(sample, |why| refused(why)), Ok)?;
        let schema = self.schema.insert(chosen).clone();
        self.bare_size = self.start().and_then(IpcWriter::end).map_err(refused)?.len();
        Ok(Arc::new(move |records| {
            let batch = match records.len {
                0 => RecordBatch::new_empty(schema.clone()),
                _ => writer::batch(records, &schema)?,
            };
            let size: usize = batch.columns().iter().map(|it| stored_size(&it.to_data())).sum();
            Ok(Piece { bytes: Vec::new(), overhead: size + MESSAGE + FOOTER_ENTRY, notes: Box::new(batch) })
        }))
    }

    fn admit(&mut self, piece: Box<dyn Any + Send>) -> Result<Vec<u8>> {
        let shard = self.shard.take().map_or_else(|| self.start(), Ok).map_err(refused)?;
        let bytes = self.shard.insert(shard).write(notes(piece)).map_err(refused)?;
        if let Some(IpcWriter::File(_, dictionaries)) = &self.shard {
            self.entries += FOOTER_ENTRY * (1 + dictionaries.len());
        }
        Ok(bytes)
    }

    fn end(&mut self) -> Result<Vec<u8>> {
        self.entries = 0;
        self.shard.take().map_or(Ok(Vec::new()), IpcWriter::end).map_err(refused)
    }

    fn end_size(&self) -> usize {
        self.bare_size + self.entries
    }
}

/// At least the bytes that an array adds to its message.
fn stored_size(array: &ArrayData) -> usize {
    let buffers = array.buffers().iter().map(|buffer| buffer.len() + ENTRY);
    let dictionary =
        if matches!(array.data_type(), DataType::Dictionary(..)) { MESSAGE + FOOTER_ENTRY } else { 0 };
    dictionary
        + array.len().div_ceil(8)
        + 2 * ENTRY
        + buffers.chain(array.child_data().iter().map(stored_size)).sum::<usize>()
}
