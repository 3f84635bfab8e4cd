//! Reading a recipe outside a loader, as a dataset is read: epoch 0, with its sources in stored order.

use super::Recipe;
use crate::access::{BatchReader, Listed};
use crate::batch::{Batch, Batches, Cut};
use crate::dataset::{Dataset, pinned_salt};
use crate::error::{Error, Result};
use crate::scan::Pacing;
use crate::schema::Schema;

#[expect(missing_docs, reason = "they are those of a `Dataset` or an `Indexed`")]
impl Recipe {
    pub fn len(&self) -> u64 {
        self.source().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn schema(&self) -> &Schema {
        self.source().schema()
    }

    pub fn batch_reader(&self) -> &BatchReader {
        &self.access
    }

    /// Those that it reads, each as often as it was given.
    pub fn datasets(&self) -> &[Dataset] {
        &self.datasets
    }

    /// What reading it has passed over. What its own pass did is in the list of its source.
    pub fn skipped(&self) -> Vec<Error> {
        self.access.skipped.list()
    }

    #[must_use]
    pub fn with_seed(self, seed: u64) -> Self {
        Self { pinned: Some(pinned_salt(seed)), ..self }
    }

    #[must_use]
    pub fn seeded(&self, seed: u64) -> Self {
        let mut seeded = self.clone();
        seeded.datasets[0] = self.datasets[0].seeded(seed);
        seeded
    }

    #[must_use]
    pub fn aside(&self) -> Self {
        let mut aside = self.clone();
        aside.datasets[0] = self.datasets[0].aside();
        aside
    }

    pub fn next_pass(&self) -> u64 {
        if self.datasets.iter().any(|it| it.plan.is_random()) {
            self.datasets[0].draws.next_pass()
        } else {
            0
        }
    }

    pub fn batch_heeding(&self, positions: &[u64], seed: u64, go_on: &dyn Fn() -> bool) -> Result<Batch> {
        let next = || self.datasets[0].draws.next_reads(positions.len(), seed);
        self.access.batch(Listed::new(positions, self.source(), self.pinned, next)?, positions.len(), go_on)
    }

    fn read(&self, pacing: Pacing, cut: Cut) -> Result<Batches> {
        self.access.in_order(pacing, cut, self.next_pass())
    }

    pub fn chunks(&self) -> Result<Batches> {
        self.read(self.access.pacing, Cut::AsDelivered)
    }

    pub fn batches(&self, size: usize) -> Result<Batches> {
        self.read(Pacing { batch_size: Some(size), ..self.access.pacing }, Cut::Every(size))
    }

    pub fn groups(&self, keys: &[&str]) -> Result<Batches> {
        self.read(self.access.pacing, crate::dataset::between(self.schema(), keys)?)
    }
}
