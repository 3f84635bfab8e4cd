//! One comparison as a loop over columns.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use twox_hash::XxHash3_64;

use super::set::{KeySet, NumberSet};
use super::values::{Scalar, Values};
use crate::column::{Column, Data, row_span};
use crate::hash::seed;
use crate::schema::{Element, Number, with_number_type};

pub(super) enum Test {
    Never,
    /// Within the range of the field's dtype.
    Integers(RangeInclusive<i128>),
    Floats(RangeInclusive<f64>),
    /// How a string may compare with this one: either of two ways.
    Order(Vec<u8>, [Ordering; 2]),
    Numbers(NumberSet),
    /// It decides about missing values too.
    Keys(KeySet),
}

pub(super) struct Predicate {
    pub test: Test,
    pub is_negated: bool,
    /// Whether a missing value passes.
    pub takes_missing: bool,
}

impl Predicate {
    /// Clears the flag of each row that fails.
    pub fn narrow(&self, columns: &[&Column], passes: &mut [bool]) {
        let mut found = vec![false; passes.len()];
        self.test.run(columns, &mut found);
        found.iter_mut().for_each(|found| *found ^= self.is_negated);
        if self.is_negated || !matches!(self.test, Test::Keys(_)) {
            for column in columns {
                for (found, &is_missing) in found.iter_mut().zip(&column.missing) {
                    *found = if is_missing { self.takes_missing } else { *found };
                }
            }
        }
        passes.iter_mut().zip(found).for_each(|(passes, found)| *passes &= found);
    }

    pub fn digest(&self) -> u64 {
        let test = match &self.test {
            Test::Never => [0; 3],
            Test::Integers(range) => [1, *range.start() as u64, *range.end() as u64],
            Test::Floats(range) => [2, range.start().to_bits(), range.end().to_bits()],
            Test::Order(string, ways) => [3, XxHash3_64::oneshot(string), seed(&ways.map(|it| it as u64))],
            Test::Numbers(set) => [4, set.digest(), 0],
            Test::Keys(set) => [5, set.digest(), 0],
        };
        seed(&[seed(&test), self.is_negated.into(), self.takes_missing.into()])
    }
}

impl Test {
    fn run(&self, columns: &[&Column], found: &mut [bool]) {
        match (self, &columns[0].data) {
            (Self::Never, _) => {}
            (Self::Keys(set), _) => {
                let mut key = Values::default();
                for (row, found) in found.iter_mut().enumerate() {
                    key.0.clear();
                    let mut scalars = columns.iter().map(|column| key_at(column, row));
                    *found = scalars.all(|it| it.map(|it| key.push(it)).is_some()) && set.contains(&key);
                }
            }
            (Self::Order(other, ways), _) => {
                fill(found, columns[0].each_string(), |string| ways.contains(&string.cmp(other)))
            }
            (_, Data::Dense { dtype, values, .. }) => {
                with_number_type!(dtype, T => self.run_on::<T>(values.typed(), found), _ => {})
            }
            _ => unreachable!("single numbers are dense"),
        }
    }

    fn run_on<T: Element + PartialOrd>(&self, numbers: &[T], found: &mut [bool]) {
        let numbers = numbers.iter().copied();
        match self {
            Self::Integers(range) => {
                let ends = [range.start(), range.end()].map(|&end| T::from_number(Number::Int(end)));
                if let [Some(least), Some(most)] = ends {
                    fill(found, numbers, |number| (least <= number) & (number <= most));
                }
            }
            Self::Floats(range) => {
                let (least, most) = (*range.start(), *range.end());
                fill(found, numbers.map(|it| it.number().to_f64()), |it| (least <= it) & (it <= most));
            }
            Self::Numbers(set) => fill(found, numbers, |number| set.contains(bits(number.number()))),
            _ => unreachable!("the other tests are not of numbers"),
        }
    }
}

/// With no branch and no early exit, so that the loop vectorises.
#[inline]
fn fill<T>(found: &mut [bool], values: impl Iterator<Item = T>, test: impl Fn(T) -> bool) {
    found.iter_mut().zip(values).for_each(|(found, value)| *found = test(value));
}

/// Equal just when two numbers of one dtype are, or both are NaN.
#[inline]
pub(super) fn bits(number: Number) -> u64 {
    match number {
        Number::Int(int) => int as u64,
        Number::Float(float) if float.is_nan() => u64::MAX,
        Number::Float(float) => (float + 0.0).to_bits(),
    }
}

/// What stands for a number in a `KeySet`.
pub(super) fn number_key(number: Number) -> Scalar<'static> {
    Scalar::Number(Number::Int(bits(number).into()))
}

/// `None` for a complex number that no real one equals.
#[inline]
fn key_at(column: &Column, row: usize) -> Option<Scalar<'_>> {
    match &column.data {
        _ if column.is_missing(row) => Some(Scalar::Missing),
        Data::Strings { values, offsets, .. } => Some(Scalar::String(&values[row_span(offsets, row)])),
        Data::Dense { dtype, values, .. } => match dtype.complex_part() {
            None => dtype.number(values, row),
            Some(part) if part.number(values, 2 * row + 1)?.to_f64() == 0.0 => part.number(values, 2 * row),
            Some(_) => None,
        }
        .map(number_key),
        _ => unreachable!("single values are dense or strings"),
    }
}
