//! The conditions of a search. The engine compares, except for text, which is compared as the page shows it.

use unspool::internal::ItemTest;
use unspool::{Column, DType, Dataset, Field, Value};

use crate::cell::each_leaf;
use crate::http::{Answer, Problem, Request};
use crate::numbers::is_real;
use crate::search_text::SearchText;

/// What a field is searched as, if it can be.
pub fn searched_as(field: &Field) -> Option<&'static str> {
    match (field.encoding(), field.dtype()) {
        (Some("npz" | "audio" | "sparse"), _) => None,
        (Some("json" | "msgpack"), _) => Some("document"),
        (_, DType::Bytes | DType::Str) => Some("text"),
        (_, dtype) => (is_real(dtype) && field.shape().len() <= 1).then_some("number"),
    }
}

enum Test {
    Engine(ItemTest),
    Contains(SearchText),
    /// Ignores white space, since nobody can type the newline that ends a caption.
    ShownAs {
        text: SearchText,
        is_negated: bool,
    },
}

impl Test {
    /// `==` and `!==` are exact for text too.
    fn new(field: &Field, operator: &str, text: &str) -> Answer<Self> {
        let refused = |why: &str| Err(Problem::bad(format!("{:?} {why}", field.name())));
        Ok(match (searched_as(field), operator) {
            (None, _) => return refused("has no single values or lists to search"),
            (Some("number"), "contains") => return refused("holds numbers, and no text"),
            (_, "contains") | (Some("document"), "=") => Self::Contains(SearchText::new(text)),
            (Some("document"), _) => return refused("holds documents. Compare one of their members"),
            (Some("text"), "=" | "!=") => {
                Self::ShownAs { text: SearchText::new(text), is_negated: operator == "!=" }
            }
            _ => Self::Engine(ItemTest::new(field, operator.replace("!==", "!=").parse()?, text)?),
        })
    }

    fn passes(&self, column: &Column) -> Vec<bool> {
        let any_item = |is_wanted: &dyn Fn(&Value<'_>) -> bool, is_negated: bool| {
            let passes = |value: Value<'_>| {
                let (is_there, mut found) =
                    (value != Value::Missing, matches!(value, Value::List(_)) && is_wanted(&value));
                each_leaf(value, &mut |leaf| found = found || is_wanted(&leaf));
                is_there && found != is_negated
            };
            (0..column.len()).map(|row| passes(column.value(row))).collect()
        };
        match self {
            Self::Engine(test) => test.passes(column),
            Self::Contains(part) => any_item(&|item| part.is_in(item), false),
            Self::ShownAs { text, is_negated } => any_item(&|item| text.is(item), *is_negated),
        }
    }
}

/// Tests of one field, of which any may hold.
struct Choice {
    column: usize,
    is_equality: bool,
    tests: Vec<Test>,
}

/// All must hold, but each `=` on a field allows one more value, as in `--where`.
#[derive(Default)]
pub struct Conditions {
    pub names: Vec<String>,
    choices: Vec<Choice>,
}

/// The field, the operator and the value of each. An operator that the address leaves out is `=`.
pub fn asked(request: &Request) -> impl Iterator<Item = [&str; 3]> {
    let operators = request.all("op").chain(std::iter::repeat("="));
    request
        .all("field")
        .zip(operators)
        .zip(request.all("is"))
        .map(|((name, operator), text)| [name, operator, text])
}

impl Conditions {
    pub fn new(dataset: &Dataset, request: &Request) -> Answer<Self> {
        let mut all = Self::default();
        for [name, operator, text] in asked(request) {
            let test =
                dataset.any_field(name).map_err(Problem::from).and_then(|it| Test::new(&it, operator, text));
            let test = test.map_err(|problem| Problem::bad(problem.message()))?;
            let column = all.names.iter().position(|known| known == name).unwrap_or(all.names.len());
            all.names.extend((column == all.names.len()).then(|| name.to_owned()));
            let is_equality = ["=", "=="].contains(&operator);
            match all.choices.iter_mut().find(|it| is_equality && it.is_equality && it.column == column) {
                Some(choice) => choice.tests.push(test),
                None => all.choices.push(Choice { column, is_equality, tests: vec![test] }),
            }
        }
        Ok(all)
    }

    /// A flag for each of `len` rows, given a column for each name.
    pub fn passing(&self, columns: &[Column], len: usize) -> Vec<bool> {
        let mut all = vec![true; len];
        for choice in &self.choices {
            let passed: Vec<_> =
                choice.tests.iter().map(|test| test.passes(&columns[choice.column])).collect();
            all.iter_mut().enumerate().for_each(|(row, flag)| *flag &= passed.iter().any(|it| it[row]));
        }
        all
    }
}
