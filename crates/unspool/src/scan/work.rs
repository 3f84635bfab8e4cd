//! What a scan is asked to do, and within which bounds.

use super::Feed;
use crate::buffer::Buffer;
use crate::error::{Partial, Result};

pub(super) type RowsOf<W> = <<W as Work>::Feed as Feed>::RowRange;

/// What a scan does with its rows.
pub(crate) trait Work: Send + Sync + 'static {
    type Feed: Feed;
    type Output: Send;

    /// `None` for an empty file.
    fn open(&self, file: usize) -> Result<Option<Self::Feed>>;

    fn run(&self, runs: &[RowsOf<Self>], scratch: &mut Buffer) -> Partial<Self::Output>;

    /// For the records right after those of `earlier`, from which it may take work over.
    fn run_after(
        &self,
        _earlier: &mut Self::Output,
        runs: &[RowsOf<Self>],
        scratch: &mut Buffer,
    ) -> Partial<Self::Output> {
        self.run(runs, scratch)
    }

    /// Whether it decodes values. Then it can be stopped for lack of memory, and be run on the same records again.
    fn decodes(&self) -> bool {
        false
    }

    /// After each job, for each file that it had records of: whether they were read from an unchanged file.
    fn confirm(&self, _file: usize) -> Result<()> {
        Ok(())
    }

    fn size(output: &Self::Output) -> usize;
}

#[derive(Clone, Copy)]
pub(crate) struct Pacing {
    pub threads: usize,
    /// Extra threads, which open later files while others wait for the network.
    pub waiting_threads: usize,
    /// Bytes in flight.
    pub memory: usize,
    /// A record that takes more to decode is an error.
    pub largest_record: usize,
    pub batch_size: Option<usize>,
    /// The size at which a piece is worth a hand-over between threads.
    pub piece_size: usize,
    /// Bytes of output for each record, however small it is stored.
    pub row_size: usize,
    /// Bytes of output for each stored byte, until some have been seen.
    pub growth: f64,
}
