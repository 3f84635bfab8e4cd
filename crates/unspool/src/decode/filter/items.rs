//! A comparison that looks into lists, for the viewer's search.

use std::sync::Arc;

use super::parse::scalar_of_text;
use super::predicate::Predicate;
use super::{Comparison, Operator};
use crate::column::{Column, Data, row_span};
use crate::error::Result;
use crate::schema::Field;

/// A value passes if any of its items does, and under `!=` if all do. A single value passes as in a filter.
pub struct ItemTest(Predicate);

impl ItemTest {
    /// `text` is read as in `--where`.
    pub fn new(field: &Field, operator: Operator, text: &str) -> Result<Self> {
        let item = Field { dims: Vec::new(), steps: 0, ..field.clone() };
        let operator = match operator {
            Operator::Equal => Operator::In,
            Operator::NotEqual => Operator::NotIn,
            other => other,
        };
        let comparison = Comparison {
            names: vec![item.name.clone()],
            operator,
            values: Arc::new([scalar_of_text(text, &item)].into_iter().collect()),
            is_strict: operator == Operator::In,
            as_bounds: None,
        };
        comparison.predicate(&[&item]).map(Self)
    }

    /// A flag for each row.
    pub fn passes(&self, column: &Column) -> Vec<bool> {
        let (items, span): (_, &dyn Fn(usize) -> _) = match &column.data {
            Data::List { offsets, items } => (self.passes(items), &|row| row_span(offsets, row)),
            Data::Tensors { dtype, values, offsets, .. } => {
                (self.passes(&Column::scalars(*dtype, values.clone())), &|row| row_span(offsets, row))
            }
            Data::Dense { dtype, shape, values } if !shape.is_empty() => {
                let count: usize = shape.iter().product();
                (self.passes(&Column::scalars(*dtype, values.clone())), &move |row| {
                    row * count..(row + 1) * count
                })
            }
            Data::Sparse { .. } => return vec![false; column.len],
            Data::Dense { .. } | Data::Strings { .. } => {
                let mut passes = vec![true; column.len];
                self.0.narrow(&[column], &mut passes);
                return passes;
            }
        };
        let passes = |row: usize| match &items[span(row)] {
            _ if column.is_missing(row) => self.0.takes_missing,
            items if self.0.is_negated => !items.contains(&false),
            items => items.contains(&true),
        };
        (0..column.len).map(passes).collect()
    }
}
