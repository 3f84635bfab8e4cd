//! Filters from text and JSON, whose values have no type until their field is known.

use std::sync::Arc;

use serde_json::Value as Json;

use super::comparison::OPERATORS;
use super::{Comparison, Filter, Operator, Scalar, Values, check_key};
use crate::error::{Error, Result};
use crate::schema::{Field, Number, bytes_of_json, number_of_json};

impl Filter {
    /// From words such as `score>=0.5`. All must hold, except that each `=` on a field allows one more value.
    pub(crate) fn of_words(words: &[String], field: &dyn Fn(&str) -> Result<Field>) -> Result<Self> {
        let mut groups: Vec<(&str, Operator, Vec<&str>)> = Vec::new();
        for word in words {
            let (name, operator, text) = split(word)?;
            let is_set = matches!(operator, Operator::In | Operator::NotIn);
            match groups.iter_mut().find(|group| is_set && (group.0, group.1) == (name, operator)) {
                Some(group) => group.2.push(text),
                None => groups.push((name, operator, vec![text])),
            }
        }
        let comparison = |(name, operator, texts): (&str, Operator, Vec<&str>)| {
            let field = field(name)?;
            Ok(Comparison {
                names: vec![name.to_owned()],
                operator,
                values: Arc::new(texts.into_iter().map(|text| scalar_of_text(text, &field)).collect()),
                is_strict: operator == Operator::In,
                as_bounds: None,
            })
        };
        Ok(Self::all_of(groups.into_iter().map(comparison).collect::<Result<_>>()?))
    }

    /// The fields have one of these combinations of values.
    pub(crate) fn of_json(
        names: &[&str],
        allowed: &[Vec<Json>],
        field: &dyn Fn(&str) -> Result<Field>,
    ) -> Result<Self> {
        let fields = names.iter().map(|name| field(name)).collect::<Result<Vec<_>>>()?;
        let mut values = Values::default();
        for tuple in allowed {
            if tuple.len() != fields.len() {
                let cause = format!("a filter on {} fields takes that many values at a time", fields.len());
                return Err(Error::argument(cause));
            }
            for (field, value) in fields.iter().zip(tuple) {
                let number = number_of_json(value).filter(|_| !value.is_string() || field.dtype.is_float());
                match (number, bytes_of_json(value)) {
                    _ if value.is_null() => values.push(Scalar::Missing),
                    (Some(number), _) => values.push(Scalar::Number(number)),
                    (None, Some(bytes)) => values.push(Scalar::String(&bytes)),
                    (None, None) => {
                        let cause =
                            format!("the filter value {:.60} is not {}", value.to_string(), field.dtype);
                        return Err(Error::schema(cause).in_field(&field.name));
                    }
                }
            }
        }
        Ok(Self::all_of(vec![Comparison::one_of(names.iter().map(|&name| name.into()).collect(), values)]))
    }
}

/// Cuts at the first operator.
fn split(word: &str) -> Result<(&str, Operator, &str)> {
    let signs = || OPERATORS.iter().filter(|entry| !entry.0.ends_with("in"));
    let cut = |at: usize| signs().find_map(|it| Some((&word[..at], it.1, word[at..].strip_prefix(it.0)?)));
    let (name, operator, text) = word.char_indices().find_map(|(at, _)| cut(at)).ok_or_else(|| {
        Error::argument(format!("{word:?} is not a comparison"))
            .remedy("Write a field, one of = != < <= > >=, and a value, in quotes: 'score>=0.5'")
    })?;
    let operator = match operator {
        Operator::Equal => Operator::In,
        Operator::NotEqual => Operator::NotIn,
        other => other,
    };
    // Spaces on both sides are layout. Otherwise text is taken as it is.
    Ok((name.trim(), operator, if name.ends_with(' ') { text.trim_start() } else { text }))
}

pub(super) fn scalar_of_text<'a>(text: &'a str, field: &Field) -> Scalar<'a> {
    let string = Scalar::String(text.as_bytes());
    let is_class = || field.class_names().is_some_and(|names| names.iter().any(|name| name == text));
    match text.trim() {
        _ if field.dtype.is_string() && check_key(field).is_ok() => string,
        word if let Ok(int) = word.parse() => Scalar::Number(Number::Int(int)),
        _ if is_class() => string,
        "null" | "None" => Scalar::Missing,
        "true" | "True" => Scalar::Number(Number::Int(1)),
        "false" | "False" => Scalar::Number(Number::Int(0)),
        word => match word.parse() {
            Ok(float) if field.dtype.is_float() || !is_rounded(word, float) => {
                Scalar::Number(Number::Float(float))
            }
            _ => string,
        },
    }
}

/// Whether parsing may have moved a number past a 64-bit integer, so that it would select other records.
fn is_rounded(word: &str, float: f64) -> bool {
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
        mantissa.replace(['+', '-', '.'], "").trim_matches('0').to_owned()
    };
    float.fract() == 0.0 && float.abs() <= u64::MAX as f64 && digits(word) != digits(&format!("{float:.0}"))
}
