//! Turning records into columns of what they store.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::Run;
use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::{Error, Partial};
use crate::limits::Limits;
use crate::schema::{DType, Dim, FieldPlace, JsonType, Origin, StoredField, Stream};
use crate::text::shape_text;

/// Turns records into a column for each [`WantedField`]. All threads do this at once.
pub(crate) trait Parser: Send + Sync {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table>;

    /// Whether the file of a run has a column of this name, if the format states its columns.
    fn has_column(&self, _run: &Run, _name: &str) -> Option<bool> {
        None
    }
}

/// Columns of equal length, of which there may be none.
pub(crate) struct Table {
    pub len: usize,
    pub columns: Vec<Column>,
}

pub(crate) struct ParseRequest {
    pub wants: Vec<WantedField>,
    /// For each want, what the sampled files state of it.
    pub stated: Vec<Option<Box<StoredField>>>,
    /// The same for the members of the structs that are wanted whole, by name.
    pub members: HashMap<String, StoredField>,
    /// Wanted names of which the sampled files have only nulls, so that their dtype is a placeholder.
    pub untyped: HashSet<String>,
    /// Whether all fields were asked for, so that another one must not be skipped.
    pub all: bool,
    /// Wanted names that inference also saw in the other place, as a separate field.
    pub in_both_places: HashSet<String>,
    /// What inference saw of CNTK's streams, wanted or not.
    pub streams: HashMap<String, Stream>,
    /// What it saw of records that are JSON objects.
    pub json: Option<Arc<JsonType>>,
    pub limits: Limits,
    /// Where relative names start, and the folders that were opened: a record may name files in those.
    pub base: PathBuf,
    pub folders: Arc<[PathBuf]>,
}

/// A stored field to be read: as a scalar or a flat list, within a list of steps for [`FieldPlace::Steps`].
#[derive(Clone)]
pub(crate) struct WantedField {
    /// The output name, for errors.
    pub label: String,
    pub name: String,
    /// What stands in for `name`. A format is never given one.
    pub origin: Option<Arc<Origin>>,
    pub place: FieldPlace,
    /// The format gives this dtype, or the nearest that it stores.
    pub dtype: DType,
    pub scalar: bool,
    pub part: ValuePart,
    /// Whether the dtype was inferred, so that a value of another kind must not be converted.
    pub guessed: bool,
    /// The same for its shape.
    pub guessed_shape: bool,
    /// Whether it is wanted as a list of sparse vectors.
    pub sparse: bool,
    /// The values in each step, if the shape says.
    pub width: Option<usize>,
    /// The layout that [`FieldStorage::Typed`] gives it in, where nothing is left to decode or to shape.
    pub finished: Option<StoredField>,
}

impl WantedField {
    /// The unpacked bytes of a field of documents, as a list so that an empty one can be absent.
    pub fn documents(name: &str, label: &str) -> Self {
        Self {
            label: label.to_owned(),
            name: name.to_owned(),
            origin: None,
            place: FieldPlace::Value,
            dtype: DType::Bytes,
            scalar: false,
            part: ValuePart::Content,
            guessed: false,
            guessed_shape: false,
            sparse: false,
            width: None,
            finished: None,
        }
    }

    /// Typed values in its [`layout`](Self::layout). What was only inferred does not reshape them.
    pub fn fitted(&self, stored: Column) -> Partial<Column> {
        let (layout, shape) = (self.layout(), stored.shape());
        if self.guessed_shape && self.finished.is_some() && layout.rank() != shape.len() {
            let (found, expected) = (shape_text(&shape), shape_text(layout.shape()));
            let error =
                Error::schema(format!("the record has the shape {found} where {expected} is expected"));
            return Partial {
                good: Column::absent(0, &layout),
                error: (!stored.is_empty()).then_some(error),
            };
        }
        stored.convert(&layout, self.guessed)
    }

    /// One column of those that were [`fitted`](Self::fitted). With none, it has `len` missing rows.
    pub fn joined(&self, mut parts: Vec<Column>, len: usize) -> Column {
        match parts.len() {
            0 => Column::absent(len, &self.layout()),
            1 => parts.remove(0),
            _ => Column::absent(0, &self.layout()).joined(parts.iter().map(|part| (part, 0..part.len()))),
        }
    }

    /// The layout of its column, for [`FieldStorage::Typed`].
    pub fn layout(&self) -> StoredField {
        let dims: &[Dim] = if self.scalar { &[] } else { &[Dim::Any] };
        let flat =
            || StoredField::new(&self.label, self.dtype, usize::from(self.place == FieldPlace::Steps), dims);
        self.finished.clone().unwrap_or_else(flat)
    }
}

/// For a stored field that inference did not see, when [`ParseRequest::all`] is set.
pub(crate) fn unknown_field(name: &str) -> Error {
    Error::schema("the schema has no such field").in_field(name).beyond_sample()
}

/// How the values of a field lie in their records.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FieldStorage {
    Inline,
    /// Each by itself, so that any [`ValuePart`] of it can be read.
    Apart,
    /// Each compressed by itself.
    Packed,
    /// As columns with a dtype and a shape of their own.
    Typed,
}

/// Which bytes of a value are wanted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ValuePart {
    Stored,
    /// Unpacked, if it is [`FieldStorage::Packed`].
    Content,
    /// The two parts of an `.npy` file. Without their headers, the elements are the finished column.
    Header,
    Elements,
    /// Of an audio file: a summary if its start gives one, or else its content.
    Duration,
}
