//! The operations as a Rust program calls them. Each is defined in its own file, where it also reports progress.

use std::ops::Range;

use super::{Offsets, Packing, Recipe, Taken};
use crate::decode::Filter;
use crate::error::Result;

/// The arguments of [`Recipe::windows`]. A field that is not named gives the step's own value.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WindowOptions {
    offsets: Vec<Offsets>,
    by: Vec<String>,
}

impl WindowOptions {
    /// For records that are whole episodes.
    pub fn new() -> Self {
        Self::default()
    }

    /// This field gives these steps, counted from the window's own.
    pub fn offsets(self, field: impl Into<String>, offsets: impl IntoIterator<Item = i64>) -> Self {
        self.with(field.into(), Some(offsets.into_iter().collect()))
    }

    /// This field gives its whole episode.
    pub fn whole(self, field: impl Into<String>) -> Self {
        self.with(field.into(), None)
    }

    fn with(mut self, field: String, offsets: Option<Vec<i64>>) -> Self {
        self.offsets.retain(|named| named.0 != field);
        self.offsets.push((field, offsets));
        self
    }

    /// For records that are steps: an episode is a run of records that are equal in these fields.
    pub fn by(self, keys: &[&str]) -> Self {
        Self { by: owned(keys), ..self }
    }
}

impl Recipe {
    /// Keeps the records that meet comparisons, as [`Dataset::filter_where`](crate::Dataset::filter_where) does.
    pub fn filter_where(&self, comparisons: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let words: Vec<String> = comparisons.into_iter().map(Into::into).collect();
        self.filter_watching(&Filter::of_words(&words, &|name| self.source().compared(name))?, &mut |_| true)
    }

    /// The records in this range, or as many of them as there are. For a dataset, [`Dataset::take`](crate::Dataset::take)
    /// indexes less, and is what Python calls `take`.
    pub fn take(&self, positions: Range<u64>) -> Result<Self> {
        self.taking(Taken::Range(positions))
    }

    /// The records at these positions, in this order. A position may repeat.
    pub fn take_positions(&self, positions: impl IntoIterator<Item = u64>) -> Result<Self> {
        self.taking(Taken::Positions(positions.into_iter().collect()))
    }

    /// Splits the records at random, by fractions that add up to 1.
    ///
    /// Records that are equal in the fields `by`, if any are named, stay together.
    pub fn split(&self, fractions: &[f64], seed: u64, by: &[&str]) -> Result<Vec<Self>> {
        self.split_watching(fractions, seed, &owned(by), &mut |_| true)
    }

    /// Adds the fields of the record of `right` that has the same key. A record with no match is left out.
    ///
    /// `on` pairs a field of this side with one of `right`.
    pub fn inner_join(&self, right: &Self, on: &[(&str, &str)]) -> Result<Self> {
        self.join_watching(right, &pairs(on), false, &mut |_| true)
    }

    /// As [`inner_join`](Self::inner_join), but a record with no match stays, and those fields are missing.
    pub fn left_join(&self, right: &Self, on: &[(&str, &str)]) -> Result<Self> {
        self.join_watching(right, &pairs(on), true, &mut |_| true)
    }

    /// A record for each run of records that are equal in these fields. Each field gains a first dimension of steps.
    pub fn episodes(&self, by: &[&str]) -> Result<Self> {
        self.episodes_watching(&owned(by), &mut |_| true)
    }

    /// A record for each step of each episode, with the steps around it.
    pub fn windows(&self, options: &WindowOptions) -> Result<Self> {
        self.windows_watching(&options.offsets, &options.by, &mut |_| true)
    }

    /// Rows of tokens of one length, with the fields `__segment__` and `__position__`. Other fields are left out.
    pub fn pack_sequences(&self, packing: &Packing) -> Result<Self> {
        self.pack_sequences_watching(packing, &mut |_| true)
    }

    /// Records of several sources, in proportion to their weights. The field `__source__` has the source's number.
    ///
    /// An epoch has `length` records: by default the sum of the sizes.
    pub fn mix<'a>(sources: impl IntoIterator<Item = (&'a Self, f64)>, length: Option<u64>) -> Result<Self> {
        let named = |(nth, (source, weight)): (usize, (&Self, f64))| {
            ((format!("source {nth}"), source.clone()), weight)
        };
        let (sources, weights): (Vec<_>, Vec<_>) = sources.into_iter().enumerate().map(named).unzip();
        Self::mix_named(&sources, Some(&weights), length)
    }
}

fn owned(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

fn pairs(names: &[(&str, &str)]) -> Vec<(String, String)> {
    names.iter().map(|&(left, right)| (left.to_owned(), right.to_owned())).collect()
}
