//! What a format does to be written. It knows nothing of threads, shards or files.

use std::any::Any;
use std::sync::Arc;

use super::{Format, MemberNote};
use crate::column::Column;
use crate::error::{Error, Partial, Result};
use crate::io::Compression;
use crate::schema::StoredField;

pub(crate) struct Writable {
    pub format: &'static dyn Format,
    /// The usual one comes first.
    pub extensions: &'static [&'static str],
    /// Those that a whole file can be written with.
    pub compressions: &'static [Compression],
    pub uniformity: Uniformity,
    /// Bytes of values in a [`Piece`], and what each value counts for beyond its own.
    pub piece_size: usize,
    pub value_cost: usize,
    pub start: fn() -> Box<dyn Writing>,
}

impl Writable {
    /// Whether its columns have Arrow's types, or nest as those do.
    pub fn holds_arrow(&self) -> bool {
        self.uniformity == Uniformity::Schema || self.format.holds_json()
    }
}

/// What the records of a file must have in common.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Uniformity {
    /// Each value keeps its own shape.
    Nothing,
    /// Values are flat lists, so only their first dimension can vary.
    InnerDims,
    /// The fields and their shapes are stated once.
    Schema,
    /// As `Schema`, and each value is some vectors of one length.
    Streams,
}

/// Consecutive records that are being written.
pub(crate) struct Records {
    /// The number of records before them.
    pub first: u64,
    pub len: usize,
    pub fields: Arc<[StoredField]>,
    pub columns: Vec<Column>,
}

/// The column, or its error with the place. `first` is the number of its first record.
pub(crate) fn whole(column: Partial<Column>, first: u64, name: &str) -> Result<Column> {
    let record = first + column.good.len() as u64;
    column.into_result().map_err(|error| error.in_record(record).in_field(name))
}

/// For a field that a format cannot hold.
pub(crate) fn mismatch(field: &StoredField, cause: String, declaration: &str) -> Error {
    Error::schema(cause)
        .remedy(format!("Declare it in fields= (--schema) as {declaration}"))
        .in_field(&field.name)
}

/// Encoded records, which can follow any others in a file.
pub(crate) struct Piece {
    pub bytes: Vec<u8>,
    /// What else they add to the file, in its headers or its footer.
    pub overhead: usize,
    /// For [`Writing::admit`].
    pub notes: Box<dyn Any + Send>,
}

impl Piece {
    pub fn of(bytes: Vec<u8>) -> Self {
        Self { bytes, overhead: 0, notes: Box::new(()) }
    }
}

/// All threads call this at once.
pub(crate) type Encode = Arc<dyn Fn(Records) -> Result<Piece> + Send + Sync>;

/// The state of one writer. It sees everything in order.
pub(crate) trait Writing: Send {
    /// Before any record: what the source says of the members that are copied as they are.
    fn keep_note(&mut self, _note: MemberNote) {}

    /// For all records with the fields of these, which are the first.
    fn encoder(&mut self, sample: &Records) -> Result<Encode>;

    /// Takes a piece into the current file, and gives what comes before its bytes.
    fn admit(&mut self, _notes: Box<dyn Any + Send>) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// The last bytes of the current file. The next piece starts another.
    fn end(&mut self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// If each file has a companion: the endings of the two names.
    fn paired_endings(&self) -> Option<[&'static str; 2]> {
        None
    }

    /// After [`end`](Self::end): the whole companion of that file, in any number of parts.
    fn write_companion(&mut self, _append: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        Ok(())
    }

    /// At least the size of what [`end`](Self::end) would give now.
    fn end_size(&self) -> usize {
        0
    }
}

pub(crate) fn notes<T: 'static>(notes: Box<dyn Any + Send>) -> T {
    *notes.downcast().unwrap_or_else(|_| unreachable!("a format gets its own notes"))
}
