//! What `inspect` shows of a dataset.

use std::path::PathBuf;
use std::sync::Arc;

use crate::batch::{Batches, Cut};
use crate::dataset::{Dataset, Infer, Inference, Selection};
use crate::error::{Error, Result};
use crate::io::Compression;
use crate::scan::Pacing;
use crate::schema::{Field, FieldPlace};

/// A record is not decoded just to be shown if that takes more bytes.
const LARGEST_EXAMPLE: usize = 256 << 20;

/// What [`Dataset::summary`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The compressions of the surveyed files, with `"none"` for plain ones.
    pub compressions: Vec<&'static str>,
    /// Files in its folders that are not data.
    pub ignored_files: Vec<PathBuf>,
    /// Stored bytes, unless a pipe hides them.
    pub size: Option<u64>,
    /// The records that were looked at.
    pub surveyed: u64,
    /// Whether those are all.
    pub exact: bool,
    /// Records before any filter, estimated from the size unless `exact`.
    pub records: Option<u64>,
    /// For each field, the surveyed records that lack it.
    pub missing: Vec<u64>,
    /// Damage that ended the survey.
    pub error: Option<Error>,
}

impl Dataset {
    /// Sizes and counts, as `unspool inspect` shows them. It reads no more than inference does.
    pub fn summary(&self) -> Result<Summary> {
        let whole = self.full_sample()?;
        // What indexes tell of all records cannot be set against what a filter keeps of a sample.
        let outruns_filter =
            whole.is_exact && self.options.infer == Infer::Sample && !self.plan.query.conditions.is_empty();
        let sample =
            if self.is_part() || outruns_filter { Arc::new(self.survey_again()?) } else { whole.clone() };
        let (size, surveyed) =
            (self.files.sources.iter().map(|source| source.size).sum::<Option<u64>>(), sample.survey.records);
        let estimate = |size: u64| (whole.survey.records as f64 * size as f64 / whole.stored.max(1.0)) as u64;
        let records = match () {
            () if sample.complete => Some(surveyed),
            () if self.files.format.links_files() => self.indexed_count().or(size.map(estimate)),
            () if self.is_part() => self.listed_count(|file| self.files.sources[file].size.map(estimate))?,
            () => size.map(estimate),
        };
        let missing = |field: &Field| match field.place {
            FieldPlace::File => 0,
            _ => {
                let part = || sample.survey.of(field.derived.as_ref()?.parts.first()?);
                surveyed.saturating_sub(sample.survey.of(field).or_else(part).map_or(0, |it| it.present))
            }
        };
        Ok(Summary {
            compressions: sample.compressions.iter().map(|it| it.map_or("none", Compression::name)).collect(),
            ignored_files: self.files.catalog.ignored.clone(),
            size,
            surveyed,
            exact: sample.complete,
            records,
            missing: self.schema().fields.iter().map(missing).collect(),
            error: sample.error.clone(),
        })
    }

    fn survey_again(&self) -> Result<Inference> {
        let selection = self.trimmed(self.options.inferred_from(&self.files)).on_error(self.options.on_error);
        Inference::take(&self.files, selection, self.pacing, &self.options.cancelled)
    }

    /// The records that a sample covers. A very large one is an error that [outgrew its allowance](Error::outgrew_allowance).
    #[doc(hidden)]
    pub fn sampled(&self) -> Batches {
        let pacing = Pacing { largest_record: LARGEST_EXAMPLE, ..self.pacing };
        self.read(self.trimmed(Selection::sample(&self.files)), pacing, Cut::AsDelivered)
    }
}
