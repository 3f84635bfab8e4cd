//! Skipping a block whose minimum and maximum show that no record passes. In doubt, it is read.

use std::cmp::Ordering;

use super::Condition;
use super::predicate::{Predicate, Test};
use super::values::Scalar;
use crate::record::{Block, Extremes, ValueRange};
use crate::schema::{DType, Field, FieldPlace};

/// The most values that are tried one by one.
const TRIED: usize = 64;

impl Condition {
    pub fn may_match(&self, block: &Block) -> bool {
        let may_hold = |(own, predicate): &(Vec<usize>, Predicate)| {
            let [at] = own[..] else { return true };
            stated(block, &self.fields[at]).is_none_or(|extremes| predicate.may_pass(&extremes))
        };
        self.alternatives.iter().any(|all| all.iter().all(may_hold))
    }
}

/// Only if the field's values are the stored ones.
fn stated<'a>(block: &'a Block, field: &Field) -> Option<Extremes<'a>> {
    let is_plain = field.place == FieldPlace::Value
        && field.shape().is_empty()
        && (field.origin.is_none() && field.derived.is_none())
        && (field.encoding.is_none() && field.stored_dtype.is_none() && field.normalization.is_none());
    let extremes = is_plain.then(|| block.extremes(&field.source))??;
    let (stored, read) = (extremes.dtype, field.dtype);
    let is_exact = stored == read
        || (stored.is_integer() && read.is_integer() && stored.common(read) == Some(read))
        || matches!((stored, read), (DType::Float32, DType::Float64) | (DType::Str, DType::Bytes));
    let is_filled = extremes.has_missing && field.default.as_ref().is_some_and(|default| !default.is_null());
    (is_exact && !is_filled).then_some(extremes)
}

impl Predicate {
    fn may_pass(&self, extremes: &Extremes<'_>) -> bool {
        let takes_missing = match &self.test {
            Test::Keys(set) if !self.is_negated => {
                set.few(TRIED).is_none_or(|mut it| it.any(|it| matches!(it, Scalar::Missing)))
            }
            _ => self.takes_missing,
        };
        (extremes.has_missing && takes_missing)
            || match &extremes.values {
                ValueRange::None => false,
                values if self.is_negated => !self.test.holds_for_all(values),
                values => self.test.may_hold(values),
            }
    }
}

impl Test {
    fn may_hold(&self, values: &ValueRange<'_>) -> bool {
        match (self, values) {
            (Self::Never, _) => false,
            (Self::Integers(range), &ValueRange::Integers([least, most])) => {
                least <= *range.end() && *range.start() <= most
            }
            (Self::Floats(range), &ValueRange::Floats([least, most])) => {
                least <= *range.end() && *range.start() <= most
            }
            (Self::Numbers(set), &ValueRange::Integers([least, most])) if most - least < TRIED as i128 => {
                (least..=most).any(|int| set.contains(int as u64))
            }
            (Self::Numbers(set), &ValueRange::Integers([least, most])) => {
                // Either way of reading the bits is right for values that are not negative.
                let [first, last] = set.ends[usize::from(least < 0)];
                least <= last && first <= most
            }
            (Self::Order(other, ways), ValueRange::Strings(ends)) => {
                possible(ends, other).any(|it| ways.contains(&it))
            }
            (Self::Keys(set), &ValueRange::Strings([least, most])) => {
                set.few(TRIED).is_none_or(|mut keys| {
                    keys.any(|key| matches!(key, Scalar::String(key) if least <= key && key <= most))
                })
            }
            _ => true,
        }
    }

    /// Never for floats, since any may be NaN.
    fn holds_for_all(&self, values: &ValueRange<'_>) -> bool {
        match (self, values) {
            (Self::Integers(range), ValueRange::Integers(ends)) => ends.iter().all(|end| range.contains(end)),
            (Self::Numbers(set), &ValueRange::Integers([least, most])) => {
                most - least < TRIED as i128 && (least..=most).all(|int| set.contains(int as u64))
            }
            (Self::Order(other, ways), ValueRange::Strings(ends)) => {
                possible(ends, other).all(|it| ways.contains(&it))
            }
            _ => false,
        }
    }
}

/// The ways in which a string between `ends` can compare with another.
fn possible(ends: &[&[u8]; 2], other: &[u8]) -> impl Iterator<Item = Ordering> {
    let [least, most] = ends.map(|end| end.cmp(other));
    [Ordering::Less, Ordering::Equal, Ordering::Greater]
        .into_iter()
        .filter(move |way| (least..=most).contains(way))
}
