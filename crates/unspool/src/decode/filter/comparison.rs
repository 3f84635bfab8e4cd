//! A comparison as the user wrote it, and what it means for the dtypes of its fields.

use std::cell::OnceCell;
use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use super::predicate::{Predicate, Test, bits, number_key};
use super::set::{KeySet, NumberSet};
use super::values::{Scalar, Values};
use crate::error::{Error, Result};
use crate::schema::{DType, Element, Field, Number, with_number_type};
use crate::text::{nearest, quoted};

/// How a field is compared. It parses as in pyarrow's filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
}

pub(super) const OPERATORS: [(&str, Operator); 9] = [
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<=", Operator::LessOrEqual),
    (">=", Operator::GreaterOrEqual),
    ("<", Operator::Less),
    (">", Operator::Greater),
    ("=", Operator::Equal),
    ("in", Operator::In),
    ("not in", Operator::NotIn),
];

impl Operator {
    /// As it is written.
    pub fn name(self) -> &'static str {
        OPERATORS.iter().find(|entry| entry.1 == self).map_or("", |entry| entry.0)
    }

    fn orders(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual | Self::In | Self::NotIn)
    }
}

impl FromStr for Operator {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        OPERATORS.iter().find(|entry| entry.0 == name).map(|entry| entry.1).ok_or_else(|| {
            Error::argument(format!("{name:?} is not an operator of a filter"))
                .remedy("Use ==, !=, <, <=, >, >=, in or not in")
        })
    }
}

/// Fields, an operator and values.
#[derive(Clone)]
pub struct Comparison {
    /// With several, the values are tuples, one after another.
    pub names: Vec<String>,
    #[expect(missing_docs, reason = "the name says it")]
    pub operator: Operator,
    /// One, except for `in` and `not in`.
    pub values: Arc<Values>,
    /// Whether a number that the field cannot hold is an error, where otherwise it equals nothing.
    pub is_strict: bool,
    /// If the values may have been meant as bounds: what to write for those. A float field refuses them.
    pub as_bounds: Option<String>,
}

impl Comparison {
    /// The fields have one of these values, or combinations of values.
    pub(crate) fn one_of(names: Vec<String>, values: Values) -> Self {
        Self { names, operator: Operator::In, values: Arc::new(values), is_strict: true, as_bounds: None }
    }

    /// Whether it names no value but the missing one, which suits a field of any shape.
    pub(super) fn asks_presence(&self) -> bool {
        self.names.len() == 1 && self.values.iter().eq([Scalar::Missing])
    }

    pub(super) fn predicate(&self, fields: &[&Field]) -> Result<Predicate> {
        let operands: Vec<Operand<'_>> = fields.iter().map(|field| Operand::new(field, self)).collect();
        let is_set = matches!(self.operator, Operator::In | Operator::NotIn);
        let is_negated = matches!(self.operator, Operator::NotEqual | Operator::NotIn);
        let has_missing = || self.values.iter().any(|value| value == Scalar::Missing);
        if let (Some(bounds), [field]) = (&self.as_bounds, fields)
            && field.dtype.is_float()
        {
            return Err(Error::schema("a tuple or a range lists single values, and this field holds floats")
                .in_field(&field.name)
                .remedy(format!("For an interval write filter({bounds}), and for single values a set")));
        }
        let test = match (&operands[..], self.values.iter().next()) {
            ([], _) => return Err(Error::argument("a comparison needs at least one field")),
            ([operand], Some(value)) if self.operator.orders() => operand.ordered(value)?,
            _ if self.asks_presence() => Test::Never,
            ([operand], Some(value)) if !is_set && operand.is_real() => operand.range(value)?,
            ([operand], _) if operand.is_real() => {
                let present = self.values.iter().filter(|value| *value != Scalar::Missing);
                let members = present.filter_map(|value| operand.member(value).transpose());
                Test::Numbers(NumberSet::new(members.map(|it| it.map(bits)).collect::<Result<_>>()?))
            }
            ([operand], _) if operand.field.dtype.is_string() => {
                self.values.iter().try_for_each(|value| operand.key(value).map(drop))?;
                Test::Keys(KeySet::new(self.values.clone(), 1))
            }
            _ if self.operator.orders() => {
                return Err(Error::argument(format!("{} compares one field", self.operator.name())));
            }
            _ => Test::Keys(KeySet::new(Arc::new(self.tuples(&operands)?), operands.len())),
        };
        Ok(Predicate { test, is_negated, takes_missing: !is_negated && has_missing() })
    }

    /// The keys of those tuples that the fields can hold.
    fn tuples(&self, operands: &[Operand<'_>]) -> Result<Values> {
        let (mut keys, mut values) = (Values::default(), self.values.iter().peekable());
        while values.peek().is_some() {
            let (start, mut is_possible) = (keys.0.len(), true);
            for (operand, value) in operands.iter().zip(&mut values) {
                is_possible &= operand.key(value)?.map(|key| keys.push(key)).is_some();
            }
            if !is_possible {
                keys.0.truncate(start);
            }
        }
        Ok(keys)
    }
}

/// Reads a comparison's values for one field.
struct Operand<'a> {
    field: &'a Field,
    comparison: &'a Comparison,
    /// `None` for a name that several classes have.
    classes: OnceCell<HashMap<&'a [u8], Option<usize>>>,
}

impl<'a> Operand<'a> {
    fn new(field: &'a Field, comparison: &'a Comparison) -> Self {
        Self { field, comparison, classes: OnceCell::new() }
    }

    fn is_real(&self) -> bool {
        !self.field.dtype.is_string() && self.field.dtype.complex_part().is_none()
    }

    fn error(&self, cause: String) -> Error {
        Error::schema(cause).in_field(&self.field.name)
    }

    fn wrong(&self, value: Scalar<'_>) -> Error {
        self.error(format!("the filter value {value} is not {}", self.field.dtype))
    }

    /// A number, or that of a class.
    #[inline]
    fn number(&self, value: Scalar<'_>) -> Result<Number> {
        match (value, self.field.class_names()) {
            (Scalar::Number(number), _) => Ok(number),
            (Scalar::String(name), Some(names)) => self.class(name, names),
            _ => Err(self.wrong(value)),
        }
    }

    fn class(&self, name: &[u8], names: &'a [String]) -> Result<Number> {
        let classes = self.classes.get_or_init(|| {
            let mut classes = HashMap::new();
            for (number, name) in names.iter().enumerate() {
                classes.entry(name.as_bytes()).and_modify(|it| *it = None).or_insert(Some(number));
            }
            classes
        });
        let shown = Scalar::String(name);
        match classes.get(name) {
            Some(Some(number)) if !self.comparison.operator.orders() => Ok(Number::Int(*number as i128)),
            Some(_) if self.comparison.operator.orders() => {
                Err(self.error(format!("class names such as {shown} have no order")).remedy("Use its number"))
            }
            Some(_) => {
                Err(self.error(format!("several classes are named {shown}")).remedy("Use their numbers"))
            }
            None => {
                let near = nearest(&String::from_utf8_lossy(name), names.iter().map(String::as_str));
                let remedy = match near[..] {
                    [] => {
                        format!("The names begin with {}", quoted(names.iter().take(8).map(String::as_str)))
                    }
                    _ => format!("Did you mean {}?", quoted(near)),
                };
                Err(self.error(format!("no class is named {shown}")).remedy(remedy))
            }
        }
    }

    /// The nearest value of the dtype. `None` for an overflow, or a fraction where there are only integers.
    #[inline]
    fn cast(&self, number: Number) -> Option<Number> {
        let dtype = self.field.dtype.complex_part().unwrap_or(self.field.dtype);
        with_number_type!(dtype, T => T::from_number(number).map(T::number), _ => None)
            .filter(|cast| dtype != DType::Bool || *cast <= Number::Int(1))
    }

    /// The value of the dtype that equals this one, if there is any. Only a float is rounded to it.
    #[inline]
    fn member(&self, value: Scalar<'_>) -> Result<Option<Number>> {
        let number = self.number(value)?;
        match (number, self.cast(number)) {
            (_, None) if self.comparison.is_strict => Err(self.wrong(value)),
            (Number::Int(int), Some(Number::Float(float))) if float as i128 != int => Ok(None),
            (_, cast) => Ok(cast),
        }
    }

    /// What stands for the value in a `KeySet`, if the field can hold it.
    fn key<'v>(&self, value: Scalar<'v>) -> Result<Option<Scalar<'v>>> {
        match (value, self.field.dtype.is_string()) {
            (Scalar::Missing, _) | (Scalar::String(_), true) => Ok(Some(value)),
            (Scalar::Number(_), true) => Err(self.wrong(value)),
            (_, false) => Ok(self.member(value)?.map(number_key)),
        }
    }

    fn ordered(&self, value: Scalar<'_>) -> Result<Test> {
        let operator = self.comparison.operator;
        let ways = match operator {
            Operator::Less => [Less, Less],
            Operator::LessOrEqual => [Less, Equal],
            Operator::Greater => [Greater, Greater],
            _ => [Greater, Equal],
        };
        match value {
            Scalar::Missing => Err(self
                .error(format!("no value is {} a missing one", operator.name()))
                .remedy("Compare it by == or !=")),
            _ if self.is_real() => self.range(value),
            Scalar::String(string) if self.field.dtype.is_string() => Ok(Test::Order(string.to_vec(), ways)),
            _ if self.field.dtype.is_string() => Err(self.wrong(value)),
            _ => Err(self.error("complex numbers have no order".to_owned())),
        }
    }

    /// The numbers that pass, or for `!=` those that fail.
    fn range(&self, value: Scalar<'_>) -> Result<Test> {
        let (number, dtype, operator) = (self.number(value)?, self.field.dtype, self.comparison.operator);
        if number.to_f64().is_nan() {
            return Ok(Test::Never);
        }
        // `floor` and `ceil` are the nearest on each side of the number, and are equal if it is one of them.
        if dtype.is_float() {
            let (floor, ceil) = match (number, number.to_f64()) {
                (Number::Int(int), near) if near as i128 > int => (near.next_down(), near),
                (Number::Int(int), near) if (near as i128) < int => (near, near.next_up()),
                (Number::Int(_), near) => (near, near),
                // So that the 0.3 that a user writes is the 0.3 that a float32 prints.
                _ => [self.cast(number).unwrap_or(number).to_f64(); 2].into(),
            };
            return Ok(match operator {
                Operator::Less if ceil == f64::NEG_INFINITY => Test::Never,
                Operator::Greater if floor == f64::INFINITY => Test::Never,
                Operator::Less => Test::Floats(f64::NEG_INFINITY..=ceil.next_down()),
                Operator::LessOrEqual => Test::Floats(f64::NEG_INFINITY..=floor),
                Operator::Greater => Test::Floats(floor.next_up()..=f64::INFINITY),
                Operator::GreaterOrEqual => Test::Floats(ceil..=f64::INFINITY),
                _ => Test::Floats(ceil..=floor),
            });
        }
        let (floor, ceil) = match number {
            Number::Int(int) => (int, int),
            Number::Float(float) => (float.floor() as i128, float.ceil() as i128),
        };
        let (least, most) = match operator {
            Operator::Less => (i128::MIN, ceil.saturating_sub(1)),
            Operator::LessOrEqual => (i128::MIN, floor),
            Operator::Greater => (floor.saturating_add(1), i128::MAX),
            Operator::GreaterOrEqual => (ceil, i128::MAX),
            _ => (ceil, floor),
        };
        let count = 1_i128 << (8 * dtype.size());
        let lowest = if self.cast(Number::Int(-1)).is_some() { -count / 2 } else { 0 };
        let range = least.max(lowest)..=most.min(lowest + count - 1);
        Ok(if range.is_empty() { Test::Never } else { Test::Integers(range) })
    }
}
