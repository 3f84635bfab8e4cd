//! Slices and sums of splits, as TFDS writes and rounds them: `train[:95%]`, `train[100:]+test`.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::text::counted;

/// One operand of `+`.
pub(crate) struct SplitPart<'a> {
    /// `None` where no split was chosen.
    pub name: Option<&'a str>,
    pub slice: Option<Slice>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SliceUnit {
    Records,
    Percent,
    Shards,
}

/// A negative bound counts from the end.
#[derive(Clone, Copy)]
pub(crate) struct Slice {
    pub unit: SliceUnit,
    from: Option<f64>,
    to: Option<f64>,
}

impl<'a> SplitPart<'a> {
    /// At least one.
    pub fn parse(split: Option<&'a str>) -> Result<Vec<Self>> {
        let Some(split) = split else { return Ok(vec![Self { name: None, slice: None }]) };
        let part = |text: &'a str| {
            let (name, slice) = match text.trim().split_once('[') {
                Some((name, rest)) => (name, Some(Slice::parse(rest.strip_suffix(']')?)?)),
                None => (text.trim(), None),
            };
            (!name.is_empty()).then_some(Self { name: Some(name), slice })
        };
        split.split('+').map(part).collect::<Option<_>>().ok_or_else(|| {
            Error::argument(format!("{split:?} is neither a split nor a slice of one")).remedy(
                "Write one as train, train[100:], train[:-5%], train[:2shard] or train+test, \
                 with percentages from -100 to 100",
            )
        })
    }
}

impl Slice {
    fn parse(text: &str) -> Option<Self> {
        let named = [("%", SliceUnit::Percent), ("shard", SliceUnit::Shards)];
        // The unit of one bound is that of both.
        let (suffix, unit) =
            named.into_iter().find(|it| text.contains(it.0)).unwrap_or(("", SliceUnit::Records));
        let bound = |text: &str| {
            let number = text.trim().strip_suffix(suffix).unwrap_or(text.trim()).replace('_', "");
            match unit {
                _ if text.trim().is_empty() => Some(None),
                SliceUnit::Percent => number.parse().ok().filter(|it: &f64| it.abs() <= 100.0).map(Some),
                _ => number.parse().ok().map(|it: i64| Some(it as f64)),
            }
        };
        let (from, to) = match text.split_once(':') {
            Some((from, to)) => (bound(from)?, bound(to)?),
            None if unit == SliceUnit::Shards => {
                let only = bound(text)??;
                (Some(only), Some(only + 1.0).filter(|&end| end != 0.0))
            }
            None => return None,
        };
        Some(Self { unit, from, to })
    }

    /// How many records must be counted to place it, unless that takes all.
    pub fn reach(&self) -> Option<u64> {
        let is_from_start = [self.from, self.to].into_iter().flatten().all(|bound| bound >= 0.0);
        (self.unit == SliceUnit::Records && is_from_start)
            .then(|| self.to.unwrap_or(0.0).max(self.from.unwrap_or(0.0) + 1.0) as u64)
    }

    /// Whether it runs to the end, however far that is.
    pub fn is_open(&self) -> bool {
        self.to.is_none()
    }

    /// Among `total` records, or shards. It may be empty, or end before it starts.
    pub fn range(&self, total: u64) -> Result<Range<u64>> {
        let all = total as f64;
        let place = |bound: f64| {
            let at = match self.unit {
                SliceUnit::Records if bound.abs() > all => {
                    let among = counted(total as usize, "record");
                    return Err(Error::argument(format!(
                        "the slice's bound {bound} lies beyond its {among}"
                    )));
                }
                SliceUnit::Percent => (bound * all / 100.0).round_ties_even(),
                _ => bound.clamp(-all, all),
            };
            Ok(if at < 0.0 { all + at } else { at } as u64)
        };
        Ok(self.from.map_or(Ok(0), place)?..self.to.map_or(Ok(total), place)?)
    }
}
