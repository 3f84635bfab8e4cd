//! Records by position, whatever they come from.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::{Order, RecordReader, Shuffle};
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::scan::{OnError, SkipLog};
use crate::schema::{Field, Schema};

pub(crate) type AnySource = Arc<dyn RecordSource>;

/// Makes one source of another.
pub(crate) type Change<'a> = &'a mut dyn FnMut(&AnySource) -> Result<AnySource>;

/// Indexed files are one, and a recipe is one over others.
pub(crate) trait RecordSource: Any + Send + Sync {
    fn len(&self) -> u64;

    fn schema(&self) -> &Arc<Schema>;

    /// Of the records and their order, wherever they lie.
    fn fingerprint(&self) -> u64;

    /// Unlike the fingerprint, it changes whenever a file is written. It names what a pass keeps.
    fn version(&self) -> u64;

    fn costs(&self) -> Costs;

    /// All positions, in ranges that are cheap to read together.
    fn blocks(&self, cutting: Cutting) -> Result<Vec<Span>>;

    /// A hint that these records will be loaded soon.
    fn prefetch(&self, positions: Range<u64>);

    /// Reads a block, a part of one, or a few neighbours into memory. An error is reported by [`read`](Self::read), for its own records.
    fn load(&self, positions: Range<u64>) -> LoadedBlock;

    /// The records in this order. With `skip_log`, damaged ones are noted there and left out.
    fn read(&self, lookups: &[Lookup<'_>], skip_log: Option<&SkipLog>, scratch: &mut Buffer)
    -> Result<Found>;

    /// A field of the schema, or else one that can be selected.
    fn field(&self, name: &str) -> Result<Field> {
        self.schema().named(name).cloned()
    }

    /// The same, for comparing records. The key of an episode is then one value, not one for each step.
    fn compared(&self, name: &str) -> Result<Field> {
        self.field(name)
    }

    /// The same records with fields that [`field`](Self::field) gave, or their [undecoded](Field::undecoded) forms.
    fn select(&self, fields: &[Field]) -> Result<AnySource>;

    /// The stored record that this one is, or starts with; or else the one that a join took `field` from.
    fn origin(&self, _position: u64, _field: Option<&str>) -> Option<Origin<'_>> {
        None
    }

    /// Adds a record's place to an error.
    fn locate(&self, position: u64, error: Error) -> Error {
        match self.origin(position, error.field()) {
            Some(Origin { reader, file, record, .. }) => reader.locate(error, file, record),
            None => error,
        }
    }

    /// The length of a field at these positions, if the indexes tell it without reading the records.
    fn listed_lengths(&self, _field: &Field, _positions: &[u64]) -> Result<Option<Vec<u64>>> {
        Ok(None)
    }

    /// Whether records were left out between this position and the one before, so that a run of steps ends.
    fn is_after_gap(&self, _position: u64) -> bool {
        false
    }

    /// If its records are windows: the episode of this one.
    fn episode(&self, _position: u64) -> Result<Option<u64>> {
        Ok(None)
    }

    /// As [`Order::replacement`], for the positions that [`read`](Self::read) takes.
    fn replacement(&self, _damaged: u64, candidate: u64) -> Option<u64> {
        Some(candidate)
    }

    /// Its own order of an epoch, if a shuffle of its positions will not do. [`read`](Self::read) gives epoch 0.
    fn draw(&self, _shuffle: Shuffle) -> Result<Option<Arc<dyn Order>>> {
        Ok(None)
    }

    /// If it only picks the records of others again in each epoch: the same picks of their changed forms.
    fn with_sources(&self, _change: Change<'_>) -> Result<Option<AnySource>> {
        Ok(None)
    }
}

/// A record of a file.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub reader: &'a RecordReader,
    pub file: usize,
    pub record: u64,
    /// What its own dataset was opened with.
    pub on_error: OnError,
    /// Sets apart the files of the sides of joins.
    pub side: usize,
}

/// What reading takes, for choosing an order and for pacing a scan.
#[derive(Clone, Copy)]
pub(crate) struct Costs {
    /// The bytes of all stored records after decompression, and of one on average.
    pub extent: u64,
    pub mean_size: u64,
    /// Bytes of output for each record however small it is stored, and for each stored byte.
    pub row_size: usize,
    pub growth: f64,
    /// Whether a record is much slower to read alone than among its neighbours.
    pub prefers_blocks: bool,
    /// Whether it is small enough that blocks stay in memory, once several of their records were read alone.
    pub is_cached: bool,
    /// Whether some large file is decompressed from its start for every read.
    pub rereads: bool,
    pub is_remote: bool,
    /// The sources that hold windows at the same time.
    pub sources: u64,
}

/// What blocks are wanted for.
#[derive(Clone, Copy)]
pub(crate) struct Cutting {
    /// About the bytes of one, where any range is cheap to read.
    pub size: u64,
    /// Whether they are read in any order, so that each should start where a decompressor can.
    pub at_frames: bool,
}

impl Cutting {
    pub const fn in_order(size: u64) -> Self {
        Self { size, at_frames: false }
    }

    pub const fn shuffled(size: u64) -> Self {
        Self { size, at_frames: true }
    }
}

/// Consecutive positions that are stored together.
#[derive(Clone)]
pub(crate) struct Span {
    pub positions: Range<u64>,
    /// The memory that they take once they are loaded.
    pub size: u64,
    /// Whether a part of it takes only that part of the time and memory.
    pub splits: bool,
}

impl Span {
    pub fn len(&self) -> u64 {
        self.positions.end - self.positions.start
    }

    /// The first `count` positions and the rest, each with its share of the size. Either may be empty.
    pub fn split_at(&self, count: u64) -> (Self, Self) {
        let (Range { start, end }, count) = (self.positions.clone(), count.min(self.len()));
        let size = (u128::from(self.size) * u128::from(count) / u128::from(self.len())) as u64;
        let part = |positions, size| Self { positions, size, splits: self.splits };
        (part(start..start + count, size), part(start + count..end, self.size - size))
    }
}

/// Only the source that loaded it looks inside.
pub(crate) type LoadedBlock = Box<dyn Any + Send + Sync>;

/// One record to read.
#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub position: u64,
    /// Its block, if the caller holds that.
    pub block: Option<&'a LoadedBlock>,
    /// For random choices.
    pub salt: u64,
}

impl Lookup<'_> {
    /// For the source below.
    pub fn at(&self, position: u64) -> Self {
        Self { position, ..*self }
    }

    pub fn new(position: u64, salt: u64) -> Self {
        Self { position, block: None, salt }
    }
}

pub(crate) struct Found {
    pub batch: Batch,
    /// For each lookup, whether its record is in the batch.
    pub is_good: Vec<bool>,
}
