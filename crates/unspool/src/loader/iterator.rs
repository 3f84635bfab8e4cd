//! A loader, as a Rust program iterates over it.

use std::fmt;

use serde_json::Value as Json;

use super::{Cursor, Epoch, Loop, Ranks};
use crate::batch::{Batch, Batches};
use crate::error::{Error, Result};
use crate::recipe::Recipe;

/// One rank's batches of each epoch, which can be resumed at any step.
///
/// Its order and its state are those of the Python loader with the same arguments.
///
/// ```
/// # std::env::set_current_dir("../..").unwrap();
/// let reviews = unspool::open("samples/reviews.tfrecord")?.recipe()?;
/// let options = unspool::LoaderOptions::new().batch_size(2).seed(7);
///
/// let mut loader = options.open(&reviews)?;
/// let mut batches = loader.batches()?;
/// batches.next().transpose()?;
/// let checkpoint = batches.state()?.to_string();
/// let left = batches.count();
///
/// let mut resumed = options.open(&reviews)?;
/// resumed.load_state(&serde_json::from_str(&checkpoint)?)?;
/// assert_eq!(resumed.batches()?.count(), left);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Loader {
    pub(super) cursor: Cursor,
    pub(super) ranks: Ranks,
    pub(super) records: Recipe,
}

impl Loader {
    /// The rest of the current epoch. With its last batch, the loader moves to the next epoch.
    ///
    /// An unshuffled loader starts its epoch again, unless a state was just loaded.
    pub fn batches(&mut self) -> Result<LoaderBatches<'_>> {
        let Some(current) = self.cursor.begin(self.ranks, 0)? else {
            return Ok(LoaderBatches { loader: self, running: None });
        };
        let batches = current.epoch().batches(&self.records.reader)?;
        Ok(LoaderBatches { loader: self, running: Some((current, batches)) })
    }

    /// What may be unintended, such as an epoch that is too small for one step.
    pub fn warnings(&mut self) -> Result<Vec<String>> {
        self.cursor.warnings(self.ranks)
    }

    /// This rank's steps in a whole loop. With a budget, they are known only if they were given.
    pub fn steps(&self) -> Option<u64> {
        self.cursor.steps(self.ranks)
    }

    /// Goes to the start of another epoch. For the current epoch, the position stays.
    pub fn set_epoch(&mut self, epoch: u64) -> Result<()> {
        self.cursor.set_epoch(&epoch.into(), self.ranks)
    }

    /// What has been delivered, for a checkpoint.
    pub fn state(&mut self) -> Result<Json> {
        self.cursor.state(self.ranks)
    }

    /// Continues after that state, with its seed, shuffle and lanes. The number of ranks may differ.
    ///
    /// A state of other data is an error, and changes nothing.
    pub fn load_state(&mut self, state: &Json) -> Result<()> {
        self.cursor.load_state(state, self.ranks)
    }

    /// The damage that was skipped so far, as [`Recipe::skipped`] lists it.
    pub fn skipped(&self) -> Vec<Error> {
        self.records.skipped()
    }

    /// Gives `job` all records of the current epoch, and moves to the next if it succeeds.
    pub(crate) fn with_whole_epoch<T>(&mut self, job: impl FnOnce(&Recipe, Epoch) -> Result<T>) -> Result<T> {
        let mut whole = self.cursor.whole_epoch(self.ranks)?;
        let outcome = job(&self.records, whole.epoch())?;
        self.cursor.end(&mut whole).map(|()| outcome)
    }
}

impl fmt::Debug for Loader {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Loader").field("records", &self.records).finish_non_exhaustive()
    }
}

/// One loop over a [`Loader`]. An error is the last item, and leaves the loader before the batch that failed.
#[must_use]
pub struct LoaderBatches<'a> {
    loader: &'a mut Loader,
    /// `None` once it has ended.
    running: Option<(Loop, Batches)>,
}

impl LoaderBatches<'_> {
    /// The loader's [state](Loader::state), after the latest batch.
    pub fn state(&mut self) -> Result<Json> {
        self.loader.state()
    }

    fn step(&mut self) -> Result<Option<Batch>> {
        let Some((mut current, mut batches)) = self.running.take() else { return Ok(None) };
        let Some(batch) = batches.next().transpose()? else {
            return self.loader.cursor.end(&mut current).map(|()| None);
        };
        self.loader.cursor.deliver(&mut current)?;
        self.running = Some((current, batches));
        Ok(Some(batch))
    }
}

impl Iterator for LoaderBatches<'_> {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step().transpose()
    }
}
