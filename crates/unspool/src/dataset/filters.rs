//! A dataset with fewer records, chosen by their values.

use std::cell::OnceCell;
use std::sync::Arc;

use serde_json::Value as Json;

use super::Dataset;
use crate::decode::Filter;
use crate::error::{Error, Result};
use crate::scan::SkipLog;
use crate::schema::Field;

/// Makes a filter, given the field of each name. It is kept, since another schema can give other fields.
pub(super) type MakeFilter = Arc<dyn Fn(&dyn Fn(&str) -> Result<Field>) -> Result<Filter> + Send + Sync>;

impl Dataset {
    /// Keeps the records whose scalar field has one of these values. The others are never decoded.
    ///
    /// `()` stands for a missing value, and a class can be named. The field need not be in the schema.
    pub fn filter(&self, name: &str, values: impl IntoIterator<Item = impl Into<Json>>) -> Result<Self> {
        self.filter_together(&[name], &values.into_iter().map(|value| vec![value.into()]).collect::<Vec<_>>())
    }

    /// Keeps the records in which these fields have one of these combinations of values.
    pub fn filter_together(&self, names: &[&str], allowed: &[Vec<Json>]) -> Result<Self> {
        let names: Vec<String> = names.iter().map(|&name| name.to_owned()).collect();
        let allowed = allowed.to_vec();
        self.filtered_by(Arc::new(move |field| {
            Filter::of_json(&names.iter().map(String::as_str).collect::<Vec<_>>(), &allowed, field)
        }))
    }

    /// Keeps the records that meet comparisons such as `score>=0.5`, with one of `= != < <= > >=`.
    ///
    /// All must hold, but each `=` on a field allows one more value.
    pub fn filter_where(&self, comparisons: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let words: Vec<String> = comparisons.into_iter().map(Into::into).collect();
        self.filtered_by(Arc::new(move |field| Filter::of_words(&words, field)))
    }

    /// Keeps the records that pass. The fields need not be in the schema.
    #[doc(hidden)]
    pub fn filtered(&self, filter: &Filter) -> Result<Self> {
        let filter = filter.clone();
        self.filtered_by(Arc::new(move |_| Ok(filter.clone())))
    }

    pub(super) fn filtered_by(&self, make: MakeFilter) -> Result<Self> {
        // The sample that finds a field is kept, so that a part in another process finds the same one.
        let surveyed = OnceCell::new();
        let field = |name: &str| match self.schema().field(name) {
            Some(field) => Ok(field.clone()),
            None => surveyed
                .get_or_init(|| self.surveyed())
                .as_ref()
                .map_err(Error::clone)?
                .unselected_field(name),
        };
        let mut query = self.plan.query.clone();
        query.conditions.extend(make(&field)?.resolve(&field)?);
        let dataset = surveyed.into_inner().unwrap_or_else(|| Ok(self.clone()))?;
        let filters = self.filters.iter().cloned().chain([make]).collect();
        Self { skipped: SkipLog::default(), filters, ..dataset.asking(query)? }.without_failing_files()
    }

    /// Leaves out the files that fail the filter by their folders, so that they are neither read nor indexed.
    fn without_failing_files(self) -> Result<Self> {
        let (catalog, count) = (&self.files.catalog, self.files.sources.len());
        if catalog.partition_keys.is_empty() {
            return Ok(self);
        }
        let values = |field: &Field| {
            let is_plain = field.origin.is_none()
                && field.derived.is_none()
                && (field.encoding.is_none()
                    && field.stored_dtype.is_none()
                    && field.normalization.is_none())
                && field.shape().is_empty()
                && field.default.as_ref().is_none_or(Json::is_null);
            let values = catalog.partition_values(&field.source, &self.sample.survey).filter(|_| is_plain)?;
            values.cast_exactly(field.dtype).into_result().ok()
        };
        let mut passed = vec![0; count];
        for condition in &self.plan.query.conditions {
            let columns: Vec<_> = condition.fields.iter().map(values).collect();
            let columns: Vec<_> = columns.iter().map(Option::as_ref).collect();
            condition.may_match_rows(&columns, count).for_each(|file| passed[file] += 1);
        }
        let mut kept: Vec<usize> =
            (0..count).filter(|&file| passed[file] == self.plan.query.conditions.len()).collect();
        // A dataset has a file, even if no record of it passes.
        kept.extend(kept.is_empty().then_some(0));
        if kept.len() >= count {
            return Ok(self);
        }
        let trim = |(nth, file)| Some((nth, self.trims.as_ref()?.get(file)?.clone()));
        self.with_files(
            self.files.picked(kept.iter().copied()),
            kept.iter().enumerate().filter_map(trim).collect(),
        )
    }
}
