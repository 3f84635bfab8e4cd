//! Records by position, whatever they come from.

use std::any::Any;
use std::ops::Range;

use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::scan::Losses;
use crate::schema::Schema;

/// Indexed files are one, and a recipe is one over others.
pub(crate) trait RecordSource: Send + Sync {
    fn len(&self) -> u64;

    fn schema(&self) -> &Schema;

    /// Of the records and their order, wherever they lie.
    fn fingerprint(&self) -> u64;

    fn costs(&self) -> Costs;

    /// All positions, in ranges that are cheap to read together. Where any range is, one has about `size` bytes.
    fn blocks(&self, size: u64) -> Result<Vec<Span>>;

    /// Hears that all or part of one block will be loaded soon.
    fn prefetch(&self, positions: Range<u64>);

    /// Reads all or part of one block into memory. A fault is reported by [`read`](Self::read), for its own records.
    fn load(&self, positions: Range<u64>) -> LoadedBlock;

    /// The records in this order. With `losses`, damaged ones are noted there and left out.
    fn read(&self, lookups: &[Lookup<'_>], losses: Option<&Losses>, scratch: &mut Buffer) -> Result<Found>;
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
    /// Whether a record is much dearer to read alone than among its neighbours.
    pub prefers_blocks: bool,
    /// Whether some large file is decompressed from its start for every read.
    pub rereads: bool,
    pub is_remote: bool,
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
    pub fn new(position: u64, salt: u64) -> Self {
        Self { position, block: None, salt }
    }
}

pub(crate) struct Found {
    pub batch: Batch,
    /// For each lookup, whether its record is in the batch.
    pub is_good: Vec<bool>,
}
