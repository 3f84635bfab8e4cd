//! Writing a dataset, an Arrow stream or single records in any format.

mod arrow;
mod audio;
mod copying;
mod images;
mod options;
mod pipeline;
mod prepare;
mod rows;
mod shards;
mod staging;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use arrow_array::{RecordBatch, RecordBatchReader};

pub use options::WriteOptions;
pub use rows::Rows;

use self::arrow::ArrowImport;
use crate::batch::{Batches, Cut};
use crate::column::{Column, next_slice};
use crate::dataset::Dataset;
use crate::error::{Error, ErrorKind, Result};
use crate::io::Client;
use crate::io::sink::Target;
use crate::loader::{Epoch, Loader};
use crate::recipe::Recipe;
use crate::record::writing::{Records, Writable};
use crate::scan::SkipLog;
use crate::schema::Schema;
use copying::CopyPlan;
use pipeline::Pipeline;
use prepare::check_names;
use shards::Destination;

/// How long a wait may go on without a call to the [`Watch`].
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Bytes of an Arrow batch that are copied at a time.
const SLICE_SIZE: usize = 2 << 20;

/// Is told how many records have been taken in, and what was skipped. It stops the write with `false`.
pub type Watch<'a> = &'a mut dyn FnMut(u64, Vec<Error>) -> bool;

/// What was written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    /// The shards, in order.
    pub files: Vec<PathBuf>,
    /// The number of records.
    pub records: u64,
}

impl WriteOptions {
    /// Writes a dataset. Stored bytes, such as JPEGs, are copied where they need no decoding.
    ///
    /// If a record does not fit a sampled schema, the write starts over with a schema from all records.
    pub fn write(&self, target: impl AsRef<Path>, dataset: &Dataset) -> Result<Written> {
        self.dataset_watching(target.as_ref(), dataset, u64::MAX, &mut |_, _| true)
    }

    /// Writes a recipe, unshuffled.
    pub fn write_recipe(&self, target: impl AsRef<Path>, recipe: &Recipe) -> Result<Written> {
        self.recipe_watching(target.as_ref(), recipe, None, u64::MAX, &mut |_, _| true)
    }

    /// Writes all records of a loader's current epoch in its order, and moves the loader to the next epoch.
    pub fn write_epoch(&self, target: impl AsRef<Path>, loader: &mut Loader) -> Result<Written> {
        self.epoch_watching(target.as_ref(), loader, u64::MAX, &mut |_, _| true)
    }

    /// Writes the rows of Arrow record batches.
    pub fn write_arrow(&self, target: impl AsRef<Path>, batches: impl RecordBatchReader) -> Result<Written> {
        self.arrow_watching(target.as_ref(), batches, &mut |_, _| true)
    }

    /// Writes the first `limit` records of an epoch.
    #[doc(hidden)]
    pub fn epoch_watching(
        &self,
        target: &Path,
        loader: &mut Loader,
        limit: u64,
        watch: Watch<'_>,
    ) -> Result<Written> {
        loader
            .with_whole_epoch(|recipe, epoch| self.recipe_watching(target, recipe, Some(epoch), limit, watch))
    }

    /// Writes the first `limit` records of a dataset.
    #[doc(hidden)]
    pub fn dataset_watching(
        &self,
        target: &Path,
        dataset: &Dataset,
        limit: u64,
        watch: Watch<'_>,
    ) -> Result<Written> {
        let read = |format: &Writable| {
            CopyPlan::new(dataset, format, self).map(|(plan, read)| (plan, read.chunks()))
        };
        match self.copy(target, dataset.schema(), &dataset.skipped, limit, read, watch) {
            Err(error) if error.outgrew_sample() && dataset.can_reinfer() => {
                self.dataset_watching(target, &reinferred(dataset, watch)?, limit, watch)
            }
            outcome => outcome,
        }
    }

    /// Writes the first `limit` records of a recipe, without padding and replacements: as it is iterated, or else in the
    /// order of a loader's epoch.
    #[doc(hidden)]
    pub fn recipe_watching(
        &self,
        target: &Path,
        recipe: &Recipe,
        epoch: Option<Epoch>,
        limit: u64,
        watch: Watch<'_>,
    ) -> Result<Written> {
        let read = |format: &Writable| {
            let (plan, read) = CopyPlan::of_recipe(recipe, format, self)?;
            let in_order = || read.in_order(read.pacing, Cut::AsDelivered, recipe.next_pass());
            Ok((plan, epoch.map_or_else(in_order, |epoch| epoch.batches(&read))?))
        };
        self.copy(target, recipe.schema(), &recipe.reader.skipped, limit, read, watch)
    }

    /// `read` gives batches in which stored bytes stay as they are.
    fn copy(
        &self,
        target: &Path,
        schema: &Schema,
        skipped: &SkipLog,
        limit: u64,
        read: impl FnOnce(&Writable) -> Result<(CopyPlan, Batches)>,
        watch: Watch<'_>,
    ) -> Result<Written> {
        let destination = Destination::new(Target::new(target)?, self)?;
        let names: Vec<String> = schema.fields().iter().map(|it| it.name.clone()).collect();
        check_names(self.fields.as_ref(), &names, true)?;
        let (mut plan, mut batches) = read(destination.format)?;
        let mut pipeline = Pipeline::new(destination, self, std::mem::take(&mut plan.sources))?;
        if let Some(note) = plan.note.take() {
            pipeline.shards.writing.keep_note(note);
        }
        pipeline.push(plan.records(plan.empty.clone(), 0)?, watch)?;
        while pipeline.taken < limit {
            let polled = batches.poll(POLL_INTERVAL);
            check_interrupt(watch, pipeline.taken, batches.newly_skipped())?;
            match polled {
                Poll::Pending => {}
                Poll::Ready(None) => break,
                Poll::Ready(Some(batch)) => {
                    let mut records = plan.records(batch?, pipeline.taken)?;
                    records.len = (limit - pipeline.taken).min(records.len as u64) as usize;
                    pipeline.push(records, watch)?;
                }
            }
        }
        // An empty result must not replace what an earlier run saved.
        if pipeline.taken == 0 && limit > 0 && !skipped.list().is_empty() {
            let nothing = Error::new(ErrorKind::Corrupt, "skipping the damage left no record to write");
            return Err(nothing.remedy("List the errors with `unspool verify`").in_file(target));
        }
        pipeline.finish(watch)
    }

    /// Writes all batches of a stream.
    #[doc(hidden)]
    pub fn arrow_watching(
        &self,
        target: &Path,
        stream: impl RecordBatchReader,
        watch: Watch<'_>,
    ) -> Result<Written> {
        let mut pipeline = Pipeline::new(Destination::new(Target::new(target)?, self)?, self, Vec::new())?;
        let schema = stream.schema();
        let names: Vec<String> = schema.fields().iter().map(|it| it.name().clone()).collect();
        check_names(self.fields.as_ref(), &names, true)?;
        let mut stream = stream.peekable();
        let first = stream.peek().and_then(|it| it.as_ref().ok());
        let import = ArrowImport::new(&schema, first, pipeline.format(), self)?;
        let columns = import.columns(&RecordBatch::new_empty(schema), 0)?;
        let (fields, mut rows) = (&import.fields, 1);
        pipeline.push(Records { first: 0, len: 0, fields: fields.clone(), columns }, watch)?;
        for batch in stream {
            let batch = batch
                .map_err(|error| Error::new(ErrorKind::Io, format!("the Arrow stream failed: {error}")))?;
            let mut start = 0;
            while start < batch.num_rows() {
                let len = rows.min(batch.num_rows() - start);
                let columns = import.columns(&batch.slice(start, len), pipeline.taken)?;
                if len == rows {
                    rows = next_slice(len, columns.iter().map(Column::size).sum(), SLICE_SIZE);
                }
                pipeline
                    .push(Records { first: pipeline.taken, len, fields: fields.clone(), columns }, watch)?;
                start += len;
            }
            check_interrupt(watch, pipeline.taken, Vec::new())?;
        }
        pipeline.finish(watch)
    }

    /// Whether it says more of a field of the data than its name.
    fn changes(&self, name: &str) -> bool {
        let declared = self.fields.iter().flat_map(|fields| &fields.0);
        let mut uses = declared.filter(|(own, it)| own == name || it.source.as_deref() == Some(name));
        self.text.iter().any(|it| it == name)
            || uses.any(|(own, it)| !it.is_bare() || self.text.contains(own))
    }

    fn client(&self) -> Result<Client> {
        Client::new(&self.storage.clone().with("cache_size", "0"), None)
    }

    /// Starts on records that come one at a time.
    #[doc(hidden)]
    pub fn rows(&self, target: &Path) -> Result<Rows> {
        Ok(Rows::new(
            Pipeline::new(Destination::new(Target::new(target)?, self)?, self, Vec::new())?,
            self.fields.clone(),
        ))
    }
}

/// On another thread, since it reads all records and `watch` must be able to stop it.
fn reinferred(dataset: &Dataset, watch: Watch<'_>) -> Result<Dataset> {
    let cancelled = Arc::new(AtomicBool::new(false));
    thread::scope(|scope| {
        let inference = scope.spawn(|| dataset.reinferred(cancelled.clone()));
        while !inference.is_finished() {
            check_interrupt(watch, 0, Vec::new())
                .inspect_err(|_| cancelled.store(true, Ordering::Relaxed))?;
            thread::sleep(POLL_INTERVAL);
        }
        inference.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn check_interrupt(watch: Watch<'_>, records: u64, skipped: Vec<Error>) -> Result<()> {
    if watch(records, skipped) { Ok(()) } else { Err(Error::new(ErrorKind::Io, "interrupted")) }
}
