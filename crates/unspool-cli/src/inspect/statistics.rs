//! What the values of one field show.

use std::collections::BTreeMap;

use unspool::{Column, Field, Number, Value};

#[derive(Clone, Default)]
pub struct FieldStatistics {
    pub present: u64,
    pub example: Option<String>,
    /// An example with nothing in it stands only until a better one comes.
    pub example_is_full: bool,
    pub range: Option<(Number, Number)>,
    /// The records of each length. There are few: n distinct lengths take about n² / 2 values.
    pub lengths: BTreeMap<usize, u64>,
}

/// Percentiles by nearest rank, so that each is the length of some record.
pub const PERCENTILES: [(&str, u64); 5] =
    [("min", 0), ("median", 50), ("p90", 90), ("p99", 99), ("max", 100)];

impl FieldStatistics {
    /// Without `all`, it only counts and looks for an example.
    pub fn see(&mut self, field: &Field, column: &Column, rows: usize, room: usize, all: bool) {
        let varies = field.shape().first().is_none_or(Option::is_none);
        self.present += (0..rows).filter(|&row| !column.is_missing(row)).count() as u64;
        for value in (0..rows).map(|row| column.value(row)).filter(|value| *value != Value::Missing) {
            if self.example.is_none() || (!self.example_is_full && is_full(&value)) {
                self.example_is_full = is_full(&value);
                self.example = Some(format!("{value:.room$}"));
            }
            if all {
                if let Some(length) = varies.then(|| length(&value)).flatten() {
                    *self.lengths.entry(length).or_default() += 1;
                }
                widen(&mut self.range, value);
            } else if self.example_is_full {
                break;
            }
        }
    }

    /// The lengths at the [`PERCENTILES`].
    pub fn spread(&self) -> Option<Vec<usize>> {
        let count: u64 = self.lengths.values().sum();
        let at = |(_, percent): (&str, u64)| {
            let (rank, mut seen) = ((count * percent).div_ceil(100), 0);
            let reaches = |(&length, records): (&usize, &u64)| {
                seen += records;
                (seen >= rank).then_some(length)
            };
            self.lengths.iter().find_map(reaches)
        };
        PERCENTILES.into_iter().map(at).collect()
    }
}

/// The first dimension, the characters of text, or the bytes of bytes.
fn length(value: &Value<'_>) -> Option<usize> {
    match value {
        Value::Bytes(bytes) => Some(bytes.len()),
        Value::Str(text) => Some(text.chars().count()),
        Value::Array(array) => array.shape().first().copied(),
        Value::List(items) => Some(items.len()),
        Value::Sparse(sparse) => Some(sparse.steps().len()),
        _ => None,
    }
}

fn is_full(value: &Value<'_>) -> bool {
    match value {
        Value::Bytes(bytes) | Value::Document(_, bytes) => !bytes.is_empty(),
        Value::Str(text) => !text.is_empty(),
        Value::Array(array) => !array.bytes().is_empty(),
        Value::List(items) => items.len() > 0,
        Value::Sparse(sparse) => !sparse.joined().0.is_empty(),
        _ => false,
    }
}

/// NaN has no place in a range.
fn widen(range: &mut Option<(Number, Number)>, value: Value<'_>) {
    match value {
        Value::Sparse(sparse) => widen(range, Value::Array(sparse.joined().1)),
        Value::List(items) => items.for_each(|item| widen(range, item)),
        Value::Array(array) => {
            let numbers = (0..).map_while(|index| array.number(index));
            for number in numbers.filter(|number| !matches!(number, Number::Float(value) if value.is_nan())) {
                let (low, high) = range.get_or_insert((number, number));
                if number < *low {
                    *low = number;
                } else if number > *high {
                    *high = number;
                }
            }
        }
        _ => {}
    }
}
