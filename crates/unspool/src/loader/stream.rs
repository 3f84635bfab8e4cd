//! Batches of one size that run on through the epochs. Record `n` of the stream goes to rank `n % world_size`.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::orders::{Chain, Orders};
use super::share::Share;
use super::stepper::Place;
use crate::access::{BatchReader, Found, Indices, Lookup, Order, Read};
use crate::batch::Batches;
use crate::error::{Error, Result};
use crate::order::DoneRows;
use crate::panics::lock;

/// Those of `steps` steps from `start`, for the rank and the batch size of `share`.
pub(super) fn batches(
    reader: &BatchReader,
    orders: Arc<Orders>,
    share: Share,
    start: Place,
    steps: u64,
) -> Result<Batches> {
    if steps.checked_mul(share.step()).is_none_or(|records| records > 1 << 62) {
        return Err(Error::argument(format!(
            "{steps} steps of {} records are too many for one loop",
            share.step()
        )));
    }
    let Share { len, rank, world_size, .. } = share;
    let turn = ((start.epoch % world_size) * (len % world_size) + start.position) % world_size;
    let first = start.position + (rank + world_size - turn) % world_size;
    let rows =
        StreamRows { chain: Chain { orders, first: start.epoch }, share, first, done: Mutex::default() };
    reader.batches(rows, steps * share.batch_size, share.batch_size as usize, false)
}

struct StreamRows {
    chain: Chain,
    share: Share,
    /// The position of row 0.
    first: u64,
    done: Mutex<DoneRows>,
}

impl StreamRows {
    fn position(&self, row: u64) -> u64 {
        self.first + row * self.share.world_size
    }
}

impl Indices for StreamRows {
    fn read(&self, rows: Range<u64>, read: Read<'_>) -> Result<Found> {
        read(&rows.map(|row| Lookup::new(self.position(row), 0)).collect::<Vec<_>>())
    }

    fn release(&self, rows: Range<u64>) {
        let row = lock(&self.done).add(rows);
        self.chain.release(self.position(row));
    }

    fn order(&self) -> Option<&dyn Order> {
        Some(&self.chain)
    }

    fn distances(&self) -> u64 {
        self.share.len.div_ceil(self.share.step()) - 1
    }

    /// What the same row of another step of its epoch has.
    fn replacements(&self, rows: &[u64], distance: u64) -> Vec<Option<u64>> {
        let (len, step) = (self.share.len, self.share.step());
        let replacement = |&row: &u64| {
            let damaged = self.position(row);
            let later = (damaged % len + distance * step) % len.next_multiple_of(step);
            (later < len).then(|| self.chain.replacement(damaged, damaged - damaged % len + later))?
        };
        rows.iter().map(replacement).collect()
    }
}
