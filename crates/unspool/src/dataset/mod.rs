//! Many records that share a schema, over many files.

mod arrow;
mod changes;
mod clips;
mod deferring;
mod documents;
mod draws;
mod filters;
#[cfg(test)]
mod format_tests;
mod indexed;
mod infer;
#[cfg(feature = "fuzzing")]
pub(crate) mod inline;
mod options;
mod partitions;
mod pass;
mod selection;
mod serialize;
mod slices;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub(crate) use self::arrow::ForArrow;
pub(crate) use changes::Snapshot;
pub(crate) use draws::pinned_salt;
pub use indexed::{Indexed, SavedIndex};
pub(crate) use infer::Inference;
pub use options::{Infer, Options};
pub(crate) use options::{checked_threads, cores};
pub(crate) use pass::Pass;
pub(crate) use selection::Selection;
pub use serialize::Serialized;

use crate::batch::{Batches, Cut, Records};
use crate::catalog::Files;
use crate::decode::{Plan, Query, check_key};
use crate::error::{Error, Result};
use crate::scan::{Pacing, SkipLog};
use crate::schema::{Conventions, Declaration, Field, Schema};

/// Large enough that Arrow consumers spend their time on values, not on batches.
pub(crate) const ARROW_PIECE_SIZE: usize = 4 << 20;

/// An open dataset. It holds no file open, and can be read any number of times, also at once.
#[derive(Clone)]
pub struct Dataset {
    pub(crate) files: Arc<Files>,
    pub(crate) plan: Arc<Plan>,
    pub(crate) pacing: Pacing,
    pub(crate) options: Arc<Options>,
    pub(crate) sample: Arc<Inference>,
    /// Whether only the first block was surveyed, since the declarations needed no more.
    is_first_block_only: bool,
    pub(crate) skipped: SkipLog,
    warnings: Vec<String>,
    /// Only a partition or a slice has these.
    trims: Option<Arc<partitions::Trims>>,
    filters: Vec<filters::MakeFilter>,
    pub(crate) draws: draws::Draws,
}

impl Dataset {
    /// The fields of every record.
    pub fn schema(&self) -> &Schema {
        &self.plan.schema
    }

    /// The files, in reading order.
    pub fn files(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.files.sources.iter().map(|source| source.path.as_path())
    }

    /// The name of the container format.
    pub fn format(&self) -> &str {
        self.files.format.name()
    }

    /// Whether the format has only sequences of vectors.
    #[doc(hidden)]
    pub fn holds_vectors(&self) -> bool {
        self.files.format.holds_vectors()
    }

    /// How the stored bytes of a record make a file of their own, if the format allows it.
    #[doc(hidden)]
    pub fn record_file(&self) -> Option<crate::record::RecordFile> {
        self.files.format.record_file()
    }

    /// What opening found that the user should hear of, such as a declared name that no record had.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Reads the records one by one.
    pub fn records(&self) -> Records {
        Records { batches: self.chunks(), next: None }
    }

    /// Reads batches of `size` records. They run on across files, so only the last is shorter.
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    pub fn batches(&self, size: usize) -> Batches {
        assert!(size > 0, "a batch has at least one record");
        let batch_size = self.plan.query.conditions.is_empty().then_some(size);
        self.read(self.everything(), Pacing { batch_size, ..self.pacing }, Cut::Every(size))
    }

    /// Reads a batch for each run of records that are equal in these scalar fields, across files too.
    pub fn groups(&self, keys: &[&str]) -> Result<Batches> {
        Ok(self.read(self.everything(), self.pacing, between(self.schema(), keys)?))
    }

    /// What [`OnError::Skip`](crate::OnError::Skip) has skipped so far, in file order and each once.
    pub fn skipped(&self) -> Vec<Error> {
        self.skipped.list()
    }

    /// Counts the records. Unless saved indexes tell, it checks every checksum, and parses what a filter needs.
    pub fn count(&self) -> Result<u64> {
        self.indexed_count().map_or_else(|| self.counting()?.map(|batch| Ok(batch?.len() as u64)).sum(), Ok)
    }

    /// Batches of whatever size the scan makes.
    #[doc(hidden)]
    pub fn chunks(&self) -> Batches {
        self.read(self.everything(), self.pacing, Cut::AsDelivered)
    }

    /// Batches with no columns.
    #[doc(hidden)]
    pub fn counting(&self) -> Result<Batches> {
        Ok(self
            .asking(Query { conditions: self.plan.query.conditions.clone(), ..Query::default() })?
            .chunks())
    }

    /// A field of the schema, or else what a source of this name gives.
    #[doc(hidden)]
    pub fn any_field(&self, name: &str) -> Result<Field> {
        if let Some(field) = self.schema().field(name) {
            return Ok(field.clone());
        }
        self.surveyed()?.unselected_field(name)
    }

    /// With a full sample, to which what its documents show can be added.
    fn surveyed(&self) -> Result<Self> {
        let mut sample = self.full_sample()?;
        // The other parts share it, and have other documents.
        if self.trims.is_some() {
            Arc::make_mut(&mut sample);
        }
        Ok(Self { sample, is_first_block_only: false, ..self.clone() })
    }

    /// For one that is [`surveyed`](Self::surveyed).
    fn unselected_field(&self, name: &str) -> Result<Field> {
        self.files.catalog.fields.check_one(name)?;
        let resolver = self.options.resolver(&self.files, &self.sample);
        self.options.survey_documents(&self.files, &resolver, [name].into_iter())?;
        resolver.field(name, &Declaration::stored(name))
    }

    /// Which stored names hold boxes and keypoints.
    #[doc(hidden)]
    pub fn conventions(&self) -> &Conventions {
        &self.files.catalog.fields.conventions
    }

    pub(crate) fn full_sample(&self) -> Result<Arc<Inference>> {
        Ok(if self.is_first_block_only {
            Arc::new(self.options.sample(&self.files, self.pacing)?)
        } else {
            self.sample.clone()
        })
    }

    pub(crate) fn asking(&self, query: Query) -> Result<Self> {
        Ok(Self { plan: Arc::new(self.sample.plan(query, &self.files)?), ..self.clone() })
    }

    /// With a schema from another sample, and the same filters.
    fn with_sample(&self, sample: Inference) -> Result<Self> {
        let (documents, clips) = (self.sample.documents.clone(), self.sample.clips.clone());
        let sample = Inference { documents, clips, ..sample };
        let dataset = self.options.dataset(self.files.clone(), sample, false)?;
        let query = Query { conditions: self.plan.query.conditions.clone(), ..dataset.plan.query.clone() };
        let (skipped, draws, filters) = (self.skipped.clone(), self.draws.clone(), self.filters.clone());
        Self { skipped, draws, filters, ..dataset }.asking(query)
    }

    /// Whether the schema is from a sample, and the files can be read again for a better one.
    pub(crate) fn can_reinfer(&self) -> bool {
        self.options.infer == Infer::Sample
            && self.files.sources.iter().all(|source| !source.is_pipe() || source.size.is_some())
    }

    /// The same records, with a schema from all of them. It gives up once `cancelled` is set.
    pub(crate) fn reinferred(&self, cancelled: Arc<AtomicBool>) -> Result<Self> {
        let whole = (*self.options).clone().infer(Infer::All).cancel_on(cancelled).reopen(self)?;
        let filtered = self.filters.iter().try_fold(whole, |it, filter| it.filtered_by(filter.clone()))?;
        Ok(Self { skipped: self.skipped.clone(), ..filtered })
    }

    pub(crate) fn paced(&self, pacing: Pacing) -> Pacing {
        Pacing { row_size: self.plan.row_size(), growth: self.plan.growth(), ..pacing }
    }

    pub(crate) fn read(&self, selection: Selection, pacing: Pacing, cut: Cut) -> Batches {
        let selection = selection.on_error(self.options.on_error).checked_against(Snapshot::of_dataset(self));
        let (parts, skip_log) = (selection.len(), selection.skip_log.clone());
        let salt = self.next_pass();
        let pass = Pass { files: self.files.clone(), selection, plan: self.plan.clone(), salt };
        Batches::new(pass, parts, self.paced(pacing), cut, skip_log, self.skipped.clone(), self.files.limits)
    }
}

/// Where these scalar fields change.
pub(crate) fn between(schema: &Schema, keys: &[&str]) -> Result<Cut> {
    if keys.is_empty() {
        return Err(Error::argument("groups need at least one field"));
    }
    keys.iter().try_for_each(|name| check_key(schema.named(name)?))?;
    let column = |name: &&str| schema.fields.iter().position(|field| field.name == *name);
    Ok(Cut::Between(keys.iter().filter_map(column).collect()))
}

impl fmt::Debug for Dataset {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = out.debug_struct("Dataset");
        out.field("format", &self.format())
            .field("files", &self.files().len())
            .field("schema", self.schema())
            .finish()
    }
}
