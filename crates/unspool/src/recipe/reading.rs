//! Reading a recipe outside a loader, as a dataset is read: epoch 0, with its sources in stored order.

use std::collections::HashSet;

use super::Recipe;
use crate::access::{BatchReader, Listed};
use crate::batch::{Batch, Batches, Cut};
use crate::dataset::{Dataset, pinned_salt};
use crate::error::{Error, Result};
use crate::scan::{Pacing, SkipLog};
use crate::schema::Schema;

impl Recipe {
    /// The records in an epoch.
    pub fn len(&self) -> u64 {
        self.source().len()
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The fields.
    pub fn schema(&self) -> &Schema {
        self.source().schema()
    }

    #[doc(hidden)]
    pub fn batch_reader(&self) -> &BatchReader {
        &self.reader
    }

    /// Those that it reads, each as often as it was given.
    #[doc(hidden)]
    pub fn datasets(&self) -> &[Dataset] {
        &self.datasets
    }

    /// The damage that was skipped so far, each once: by indexing, by the operations, and by reading.
    pub fn skipped(&self) -> Vec<Error> {
        self.skipped_after(&mut Vec::new())
    }

    /// Without what earlier calls with this `known` gave. It starts empty, and counts the errors of each source.
    #[doc(hidden)]
    pub fn skipped_after(&self, known: &mut Vec<usize>) -> Vec<Error> {
        known.resize(self.skip_logs().count(), 0);
        let new = |(skip_log, known): (&SkipLog, &mut usize)| {
            let new = skip_log.list_after(*known);
            *known += new.len();
            new
        };
        let mut seen = HashSet::new();
        self.skip_logs().zip(known).flat_map(new).filter(|error| seen.insert(error.to_string())).collect()
    }

    /// Pins the random crops and flips of [`batch`](Self::batch), as [`Indexed::with_seed`](crate::Indexed::with_seed) does.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { pinned: Some(pinned_salt(seed)), ..self }
    }

    #[must_use]
    #[doc(hidden)]
    pub fn seeded(&self, seed: u64) -> Self {
        let mut seeded = self.clone();
        seeded.datasets[0] = self.datasets[0].seeded(seed);
        seeded
    }

    #[must_use]
    #[doc(hidden)]
    pub fn with_own_draws(&self) -> Self {
        let mut copy = self.clone();
        copy.datasets[0] = self.datasets[0].with_own_draws();
        copy
    }

    #[doc(hidden)]
    pub fn next_pass(&self) -> u64 {
        if self.datasets.iter().any(|it| it.plan.is_random()) {
            self.datasets[0].draws.next_pass()
        } else {
            0
        }
    }

    /// The records at these positions, in this order.
    pub fn batch(&self, positions: &[u64]) -> Result<Batch> {
        self.batch_interruptible(positions, 0, &|| true)
    }

    #[doc(hidden)]
    pub fn batch_interruptible(
        &self,
        positions: &[u64],
        seed: u64,
        should_continue: &dyn Fn() -> bool,
    ) -> Result<Batch> {
        let next = || self.datasets[0].draws.next_reads(positions.len(), seed);
        self.reader.batch(
            Listed::new(positions, self.source(), self.pinned, next)?,
            positions.len(),
            should_continue,
        )
    }

    fn read(&self, pacing: Pacing, cut: Cut) -> Result<Batches> {
        self.reader.in_order(pacing, cut, self.next_pass())
    }

    #[doc(hidden)]
    pub fn chunks(&self) -> Result<Batches> {
        self.read(self.reader.pacing, Cut::AsDelivered)
    }

    /// Reads batches of `size` records, unshuffled. Only the last is shorter.
    pub fn batches(&self, size: usize) -> Result<Batches> {
        if size == 0 {
            return Err(Error::argument("a batch has at least one record"));
        }
        self.read(Pacing { batch_size: Some(size), ..self.reader.pacing }, Cut::Every(size))
    }

    /// Reads a batch for each run of records that are equal in these scalar fields.
    pub fn groups(&self, keys: &[&str]) -> Result<Batches> {
        self.read(self.reader.pacing, crate::dataset::between(self.schema(), keys)?)
    }
}
