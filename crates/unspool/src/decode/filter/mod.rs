//! Keeping records by the values of scalar fields.

mod comparison;
mod extremes;
mod items;
mod parse;
mod predicate;
mod set;
mod values;

use std::sync::Arc;

pub use comparison::{Comparison, Operator};
pub use items::ItemTest;
use predicate::Predicate;
use serde_json::Value as Json;
pub use values::{Scalar, Values};

use crate::column::Column;
use crate::error::{Error, Result};
use crate::hash::seed;
use crate::schema::Field;

/// Comparisons that know their fields only by name. A record passes if it meets all of any one alternative.
#[derive(Clone)]
pub struct Filter(Arc<[Vec<Comparison>]>);

impl Filter {
    /// With no alternative, no record passes.
    pub fn any_of(alternatives: Vec<Vec<Comparison>>) -> Self {
        Self(alternatives.into())
    }

    /// With no comparison, every record passes.
    pub fn all_of(comparisons: Vec<Comparison>) -> Self {
        Self::any_of(vec![comparisons])
    }

    /// What it was made of.
    pub fn alternatives(&self) -> &[Vec<Comparison>] {
        &self.0
    }

    /// The conditions that a record must all meet, given the field that each name stands for.
    pub(crate) fn resolve(&self, field: &dyn Fn(&str) -> Result<Field>) -> Result<Vec<Arc<Condition>>> {
        match self.alternatives() {
            // Apart, so that a later field is finished only for the records that are left.
            [all] => all
                .chunk_by(|one, next| one.names == next.names)
                .map(|run| Condition::new([run].into_iter(), field).map(Arc::new))
                .collect(),
            several => Ok(vec![Arc::new(Condition::new(several.iter().map(Vec::as_slice), field)?)]),
        }
    }
}

/// A filter, or a part of one, in the terms of its fields' dtypes.
pub(crate) struct Condition {
    pub fields: Vec<Field>,
    /// Each predicate with the numbers of its fields.
    alternatives: Vec<Vec<(Vec<usize>, Predicate)>>,
}

impl Condition {
    fn new<'a>(
        alternatives: impl Iterator<Item = &'a [Comparison]>,
        field: &dyn Fn(&str) -> Result<Field>,
    ) -> Result<Self> {
        let mut fields = Vec::<Field>::new();
        let mut names = Vec::<&str>::new();
        let mut resolve = |comparison: &'a Comparison| {
            let mut own = Vec::new();
            for name in &comparison.names {
                let at = names.iter().position(|known| known == name).unwrap_or(names.len());
                if at == names.len() {
                    names.push(name);
                    fields.push(field(name)?);
                }
                if !(comparison.asks_presence() && fields[at].derived.is_none()) {
                    check_key(&fields[at])?;
                }
                own.push(at);
            }
            let predicate = comparison.predicate(&own.iter().map(|&at| &fields[at]).collect::<Vec<_>>())?;
            Ok((own, predicate))
        };
        let alternatives =
            alternatives.map(|all| all.iter().map(&mut resolve).collect()).collect::<Result<_>>()?;
        let compared = |field: Field| {
            // Of an image or audio, only the presence is asked.
            let mut field = field.undecoded().filter(|_| field.is_media()).unwrap_or(field);
            // The predicate decides about a missing value, even where reading it would be an error.
            field.default.get_or_insert(Json::Null);
            field
        };
        Ok(Self { fields: fields.into_iter().map(compared).collect(), alternatives })
    }

    /// The rows that pass, given a column for each field.
    pub fn matches(&self, columns: &[Column], len: usize) -> impl Iterator<Item = usize> {
        self.may_match_rows(&columns.iter().map(Some).collect::<Vec<_>>(), len)
    }

    /// The rows that pass, or that may by the fields that have no column.
    pub fn may_match_rows(
        &self,
        columns: &[Option<&Column>],
        len: usize,
    ) -> impl Iterator<Item = usize> + use<> {
        let mut any = vec![false; len];
        for predicates in &self.alternatives {
            let mut all = vec![true; len];
            for (own, predicate) in predicates {
                if let Some(columns) = own.iter().map(|&at| columns[at]).collect::<Option<Vec<_>>>() {
                    predicate.narrow(&columns, &mut all);
                }
            }
            any.iter_mut().zip(all).for_each(|(any, all)| *any |= all);
        }
        any.into_iter().enumerate().filter_map(|(row, passes)| passes.then_some(row))
    }

    /// For the key of their kept result.
    pub fn describe(conditions: &[Arc<Self>]) -> String {
        format!("{:?}", conditions.iter().map(|it| (it.digest(), &it.fields)).collect::<Vec<_>>())
    }

    /// Equal in every process for equal operators and values. It does not cover what the fields are.
    fn digest(&self) -> u64 {
        let one = |(own, predicate): &(Vec<usize>, Predicate)| {
            seed(&own.iter().map(|&at| at as u64).chain([predicate.digest()]).collect::<Vec<_>>())
        };
        let all = |predicates: &Vec<_>| seed(&predicates.iter().map(one).collect::<Vec<_>>());
        seed(&self.alternatives.iter().map(all).collect::<Vec<_>>())
    }
}

/// Filters and groups compare one number or string.
pub(crate) fn check_key(field: &Field) -> Result<()> {
    if field.encoding.is_some_and(|it| it.is_document()) {
        return Err(Error::schema("records are compared by single values, and this field holds documents")
            .in_field(&field.name));
    }
    if field.shape().is_empty() {
        return Ok(());
    }
    let cause =
        format!("records are compared by single values, and this field has the shape {}", field.shape_text());
    Err(Error::schema(cause).in_field(&field.name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::{DType, Number};

    fn digest(dtype: DType, operator: Operator, values: &[Scalar<'_>]) -> u64 {
        let values = values.iter().copied().collect();
        let filter =
            Filter::all_of(vec![Comparison { operator, ..Comparison::one_of(vec!["x".into()], values) }]);
        filter.resolve(&|name| Ok(Field::plain(name, dtype, &[]))).unwrap()[0].digest()
    }

    #[test]
    fn digests_differ_just_when_conditions_do() {
        use Operator::*;
        let numbers = [1, 2].map(|it| Scalar::Number(Number::Int(it)));
        let strings = [Scalar::String(b"a"), Scalar::String(b"bc")];
        for (dtype, [a, b]) in [(DType::Int64, numbers), (DType::Float32, numbers), (DType::Str, strings)] {
            assert_eq!(digest(dtype, In, &[a, b]), digest(dtype, In, &[b, a, b, b, a]));
            let single = [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual];
            let sets = [&[a, b][..], &[a, b, Scalar::Missing], &[]];
            let mut all = single.map(|it| digest(dtype, it, &[a])).to_vec();
            all.extend([digest(dtype, Equal, &[b]), digest(dtype, NotIn, &[a, b])]);
            all.extend(sets.map(|set| digest(dtype, In, set)));
            assert_eq!(all.iter().collect::<std::collections::HashSet<_>>().len(), all.len());
        }
    }
}
