//! Records as rows of Arrow arrays, whichever container stores those.

mod fields;
mod linked;
mod parser;
mod survey;
pub(crate) mod writer;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::Array;
use arrow_schema::Field;

pub(crate) use self::fields::{Fields, Kind, Root};
pub(crate) use self::parser::ColumnParser;
pub(crate) use self::survey::{HasCategories, surveyor};
use crate::column::{Column, import, pack};
use crate::error::{Error, Partial, Result};
use crate::record::Run;
use crate::schema::arrow_types::WHOLE;

/// Rows that are stored together, column by column: a row group or a record batch.
pub(crate) trait Columnar: 'static {
    /// The one that has a run, and the run's rows in it.
    fn of(run: &Run) -> (&Self, Range<usize>);

    /// Those of its file.
    fn fields(&self) -> &Fields;

    /// The rows of one root, or those before an error.
    fn take(&self, root: usize, rows: Range<usize>) -> Partial<DecodedRanges>;

    /// Why a row cannot be decoded, if that is known already.
    fn error_at(&self, root: usize, row: usize) -> Option<Error>;

    /// A column for each of these [places](Fields::places), with the rows of runs whose files have equal fields.
    ///
    /// One that has an error has the rows before it, or is `None`.
    fn gather(runs: &[Run], places: &[(usize, usize)]) -> Vec<Partial<Option<Column>>>;

    /// These rows' share of the nulls, if it is known without decoding them.
    fn missing(&self, root: usize, rows: &Range<usize>) -> Option<u64>;

    /// At most this many rows from the start of its file, unless that has none.
    fn first_rows(&self, root: usize, most: usize) -> Option<Result<Decoded>>;
}

/// Rows of one root: a column for each of its fields.
pub(crate) struct Decoded {
    pub rows: Range<usize>,
    pub columns: Vec<Column>,
}

pub(crate) type DecodedRanges = Vec<(Arc<Decoded>, Range<usize>)>;

impl Decoded {
    /// `array` has the rows from `first` on.
    pub fn new(root: &Field, array: &dyn Array, first: usize) -> Result<Self> {
        let columns = match root.name().starts_with(WHOLE) {
            true => vec![pack(array)?],
            false => import(root, array)?.into_iter().map(|(_, column)| column).collect(),
        };
        Ok(Self { rows: first..first + array.len(), columns })
    }
}
