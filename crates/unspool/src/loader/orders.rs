//! The orders of the epochs that a loop runs through, with the blocks that are held for them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::stepper::Place;
use crate::access::{AnySource, Found, Lookup, Order, Shuffle, ShuffleMode};
use crate::batch::Batch;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::hash;
use crate::order;
use crate::panics::lock;
use crate::scan::SkipLog;

pub(super) struct Orders {
    source: AnySource,
    mode: ShuffleMode,
    seed: u64,
    held: Mutex<BTreeMap<u64, Arc<dyn Order>>>,
}

impl Orders {
    pub fn new(source: AnySource, mode: ShuffleMode, seed: u64) -> Arc<Self> {
        Arc::new(Self { source, mode, seed, held: Mutex::default() })
    }

    /// These, or the same of another form of their source.
    pub fn of(self: &Arc<Self>, source: &AnySource) -> Arc<Self> {
        if Arc::ptr_eq(&self.source, source) {
            self.clone()
        } else {
            Self::new(source.clone(), self.mode, self.seed)
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<u64, Arc<dyn Order>>> {
        lock(&self.held)
    }

    fn epoch(&self, epoch: u64) -> Result<Arc<dyn Order>> {
        let mut held = self.lock();
        if let Some(order) = held.get(&epoch) {
            return Ok(order.clone());
        }
        let order = order::of(&self.source, Shuffle::new(self.mode, self.seed, epoch))?;
        held.insert(epoch, order.clone());
        Ok(order)
    }

    /// Promises that no record before this one will be read again.
    pub fn release(&self, before: Place) {
        let mut held = self.lock();
        held.retain(|&epoch, _| epoch >= before.epoch);
        held.get(&before.epoch).inspect(|order| order.release(before.position));
    }
}

/// The epochs from `first` on, as one order.
pub(super) struct Chain {
    pub orders: Arc<Orders>,
    pub first: u64,
}

impl Chain {
    fn place(&self, position: u64) -> Place {
        let len = self.orders.source.len();
        Place { epoch: self.first + position / len, position: position % len }
    }
}

impl Order for Chain {
    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        let places: Vec<_> = lookups.iter().map(|it| self.place(it.position)).collect();
        let (mut parts, mut is_good) = (Vec::new(), Vec::new());
        for run in places.chunk_by(|a, b| a.epoch == b.epoch) {
            let salt = hash::seed(&[self.orders.seed, run[0].epoch]);
            let lookups: Vec<_> = run.iter().map(|it| Lookup::new(it.position, salt)).collect();
            let found = self.orders.epoch(run[0].epoch)?.read(&lookups, skip_log, scratch)?;
            parts.push(found.batch);
            is_good.extend(found.is_good);
        }
        if parts.is_empty() {
            return self.orders.source.read(&[], skip_log, scratch);
        }
        Ok(Found { batch: Batch::concatenated(parts), is_good })
    }

    fn release(&self, before: u64) {
        self.orders.release(self.place(before));
    }

    /// Both lie in one epoch.
    fn replacement(&self, damaged: u64, candidate: u64) -> Option<u64> {
        let Place { epoch, position } = self.place(damaged);
        let start = damaged - position;
        Some(start + self.orders.epoch(epoch).ok()?.replacement(position, candidate - start)?)
    }
}
