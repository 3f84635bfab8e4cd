//! What a loader hands down to a source that orders its own records, and what it gets back.

use super::{Found, Lookup};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::hash;
use crate::scan::SkipLog;

/// All that decides the order of an epoch. Stored states pin the orders.
#[derive(Clone, Copy)]
pub(crate) struct Shuffle {
    pub mode: ShuffleMode,
    pub seed: u64,
    pub epoch: u64,
    /// The bytes of a window. A mix divides them among its sources.
    pub window: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ShuffleMode {
    None,
    Full,
    Block { lanes: u64 },
}

impl Shuffle {
    pub const NONE: Self = Self::new(ShuffleMode::None, 0, 0);

    /// Without a shuffle there is only epoch 0.
    pub const fn new(mode: ShuffleMode, seed: u64, epoch: u64) -> Self {
        // Half the usual size: no reader of an `Order` waits, so a lane briefly holds two.
        let window = 24 << 20;
        match mode {
            ShuffleMode::None => Self { mode, seed: 0, epoch: 0, window },
            _ => Self { mode, seed, epoch, window },
        }
    }

    pub fn is_random(&self) -> bool {
        matches!(self.mode, ShuffleMode::Full | ShuffleMode::Block { .. })
    }

    pub fn key(&self) -> u64 {
        hash::seed(&[self.seed, self.epoch])
    }

    /// Position `p` lies in lane `p % lanes`.
    pub fn lanes(&self) -> u64 {
        if let ShuffleMode::Block { lanes } = self.mode { lanes } else { 1 }
    }
}

/// The records of one epoch by their position in its order, with the blocks that are held for them.
pub(crate) trait Order: Send + Sync {
    /// As [`RecordSource::read`](super::RecordSource::read). The lookups have no blocks, and come roughly in order.
    fn read(&self, lookups: &[Lookup<'_>], skip_log: Option<&SkipLog>, scratch: &mut Buffer)
    -> Result<Found>;

    /// Promises that no earlier position will be read again.
    fn release(&self, before: u64);

    /// The first position from `candidate` on, in its lane, whose record can stand in for that at `damaged`.
    fn replacement(&self, _damaged: u64, candidate: u64) -> Option<u64> {
        Some(candidate)
    }
}
