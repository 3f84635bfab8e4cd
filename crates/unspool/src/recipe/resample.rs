//! Records drawn by weight, again in each epoch.
//!
//! The weights lie end to end and are cut into as many equal strata as there are draws, each of which gives one.
//! So a record comes its expected number of times to within two, and an epoch's draws are a selection in stored order,
//! which can be shuffled by blocks like any other.

use std::ops::Range;
use std::sync::Arc;

use super::Recipe;
use super::selected::{Selected, SortedPositions};
use crate::access::{
    AnySource, Change, Costs, Cutting, Found, LoadedBlock, Lookup, Order, RecordSource, Shuffle, Span,
    prefix_sums,
};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::hash;
use crate::order;
use crate::scan::SkipLog;
use crate::schema::{Field, Schema};

/// Of records in an epoch, so that strata and shares stay exact.
const MOST_LENGTH: u64 = 1 << 44;

/// Whole numbers in the same proportions, which add up to about 2^60.
pub(super) fn proportions(weights: &[f64]) -> Result<impl Iterator<Item = u64>> {
    if let Some((nth, weight)) =
        weights.iter().enumerate().find(|(_, it)| !(0.0..f64::INFINITY).contains(*it))
    {
        return Err(Error::argument(format!(
            "weights are finite and not negative, but number {nth} is {weight}"
        )));
    }
    let largest = weights.iter().copied().fold(0.0, f64::max);
    if largest == 0.0 {
        return Err(Error::argument("no weight is above 0"));
    }
    let scale = (1u64 << 60) as f64 / weights.iter().map(|weight| weight / largest).sum::<f64>();
    Ok(weights.iter().map(move |weight| (weight / largest * scale) as u64))
}

pub(super) fn check_length(length: u64) -> Result<u64> {
    let wrong = || Error::argument(format!("length is from 1 to {MOST_LENGTH}, not {length}"));
    Some(length).filter(|it| (1..=MOST_LENGTH).contains(it)).ok_or_else(wrong)
}

impl Recipe {
    /// Draws records in proportion to their weights, one for each. An epoch has `length` records: by default as many as there are.
    pub fn resample(&self, weights: &[f64], length: Option<u64>) -> Result<Self> {
        self.check_not_drawn("resample")?;
        if weights.len() as u64 != self.len() {
            return Err(Error::argument(format!(
                "there are {} weights for {} records",
                weights.len(),
                self.len()
            )));
        }
        let starts: Arc<[u64]> = match (proportions(weights)?, self.ranks()) {
            (shares, None) => prefix_sums(shares).into(),
            (shares, Some(ranks)) => {
                let mut stored = vec![0; ranks.len()];
                shares.zip(ranks).for_each(|(share, &rank)| stored[rank as usize] = share);
                prefix_sums(stored.into_iter()).into()
            }
        };
        let (len, weights) = (check_length(length.unwrap_or(self.len()))?, hash::seed(&starts));
        let draws = Draws { width: starts[starts.len() - 1] / len, starts, len, weights, key: 0 };
        let arguments = format!("weights {:04x}, length={len}", weights as u16);
        Ok(self.then("resample", arguments, Resampled::new(self.in_stored_order().source().clone(), draws)))
    }
}

#[derive(Clone)]
struct Draws {
    /// The weight before each record, and of all.
    starts: Arc<[u64]>,
    /// Their fingerprint.
    weights: u64,
    len: u64,
    /// Of a stratum.
    width: u64,
    key: u64,
}

impl Draws {
    fn point(&self, nth: u64) -> u64 {
        nth * self.width + hash::seed(&[self.key, nth]) % self.width
    }
}

impl SortedPositions for Draws {
    fn len(&self) -> u64 {
        self.len
    }

    fn nth(&self, nth: u64) -> u64 {
        let point = self.point(nth);
        self.starts.partition_point(|&start| start <= point) as u64 - 1
    }

    fn before(&self, position: u64) -> u64 {
        let start = self.starts[position as usize];
        let stratum = start / self.width;
        (stratum + u64::from(self.point(stratum) < start)).min(self.len)
    }

    fn fingerprint(&self) -> u64 {
        hash::seed(&[hash::text("draws"), self.weights, self.len])
    }

    fn may_repeat(&self) -> bool {
        true
    }
}

struct Resampled {
    source: AnySource,
    draws: Draws,
    /// Without a shuffle.
    first: AnySource,
}

impl Resampled {
    fn new(source: AnySource, draws: Draws) -> Self {
        Self { first: Arc::new(Selected::new(&source, draws.clone())), source, draws }
    }
}

impl RecordSource for Resampled {
    fn len(&self) -> u64 {
        self.draws.len
    }

    fn schema(&self) -> &Arc<Schema> {
        self.source.schema()
    }

    fn fingerprint(&self) -> u64 {
        self.first.fingerprint()
    }

    fn version(&self) -> u64 {
        self.first.version()
    }

    fn costs(&self) -> Costs {
        self.first.costs()
    }

    fn blocks(&self, cutting: Cutting) -> Result<Vec<Span>> {
        self.first.blocks(cutting)
    }

    fn prefetch(&self, positions: Range<u64>) {
        self.first.prefetch(positions);
    }

    fn load(&self, positions: Range<u64>) -> LoadedBlock {
        self.first.load(positions)
    }

    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        self.first.read(lookups, skip_log, scratch)
    }

    fn select(&self, fields: &[Field]) -> Result<AnySource> {
        Ok(Arc::new(Self::new(self.source.select(fields)?, self.draws.clone())))
    }

    fn draw(&self, shuffle: Shuffle) -> Result<Option<Arc<dyn Order>>> {
        let draws = Draws { key: hash::seed(&[shuffle.key(), 1]), ..self.draws.clone() };
        let epoch: AnySource = Arc::new(Selected::new(&self.source, draws));
        shuffle.is_random().then(|| order::of(&epoch, shuffle)).transpose()
    }

    fn with_sources(&self, change: Change<'_>) -> Result<Option<AnySource>> {
        Ok(Some(Arc::new(Self::new(change(&self.source)?, self.draws.clone()))))
    }
}
