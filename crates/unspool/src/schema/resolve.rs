//! From declarations and a survey to a schema.

use std::collections::HashSet;

use super::{DType, Declaration, Dim, Field, Fields, Observed, Place, Schema, Survey};
use crate::error::{Error, Result};
use crate::text::{nearest, quoted};

const FILE_FIELD: &str = "__file__";
const RECORD_FIELD: &str = "record";
/// Tells a feature list from a context feature of the same name.
const LIST_PREFIX: &str = "feature_lists/";
/// NumPy's own limit, less one for the batch and one for steps.
const MOST_DIMS: usize = 30;

pub(crate) struct Resolver<'a> {
    pub survey: &'a Survey,
    /// Whether the survey covers every record.
    pub complete: bool,
    pub widen: bool,
}

impl Resolver<'_> {
    /// The schema, and warnings about declared names that no record had.
    pub fn schema(&self, fields: Option<&Fields>) -> Result<(Schema, Vec<String>)> {
        let all;
        let fields = match fields {
            Some(fields) => fields,
            None => {
                all = self.stored_names().iter().fold(Fields::new(), |all, name| all.select(name));
                &all
            }
        };
        let (mut schema, mut warnings, mut names) = (Schema::default(), Vec::new(), HashSet::new());
        for (name, declaration) in &fields.0 {
            if !names.insert(name) {
                return Err(Error::argument("this name is asked for twice").in_field(name));
            }
            schema.fields.push(self.field(name, declaration).map_err(|error| error.in_field(name))?);
            warnings.extend(self.warning(name, declaration, fields));
        }
        Ok((schema, warnings))
    }

    /// Whether reading more records could not change the schema of these fields.
    pub fn settles(&self, fields: &Fields) -> bool {
        fields.0.iter().all(|(name, declaration)| {
            let source = declaration.source.as_deref().unwrap_or(name);
            let dims = declaration.dims.iter().flatten();
            let seen =
                |name, steps| self.locate(name, steps).is_some_and(|(_, place)| place != Place::Record);
            source == FILE_FIELD
                || (declaration.dtype.is_some()
                    && declaration.dims.is_some()
                    && seen(source, declaration.steps)
                    && dims.into_iter().all(|dim| !matches!(dim, Dim::Field(name) if !seen(name, false))))
        })
    }

    /// Sorted, because the order of keys changes from record to record.
    fn stored_names(&self) -> Vec<String> {
        if self.survey.is_opaque() {
            return vec![RECORD_FIELD.to_owned()];
        }
        let name = |(name, place): &(String, Place)| match place {
            Place::Steps if self.survey.get(name, Place::Value).is_some() => format!("{LIST_PREFIX}{name}"),
            _ => name.clone(),
        };
        let mut names: Vec<String> = self.survey.fields.keys().map(name).collect();
        names.sort();
        names
    }

    fn locate<'n>(&self, source: &'n str, steps: bool) -> Option<(&'n str, Place)> {
        let order = if steps { [Place::Steps, Place::Value] } else { [Place::Value, Place::Steps] };
        let list = source.strip_prefix(LIST_PREFIX).map(|name| (name, Place::Steps));
        let stored = order.map(|place| (source, place)).into_iter().chain(list);
        stored.into_iter().find(|&(name, place)| self.survey.get(name, place).is_some()).or(match source {
            RECORD_FIELD => Some((source, Place::Record)),
            FILE_FIELD => Some((source, Place::File)),
            _ => None,
        })
    }

    fn field(&self, name: &str, declaration: &Declaration) -> Result<Field> {
        let wanted = declaration.source.as_deref().unwrap_or(name);
        let unseen = (wanted, if declaration.steps { Place::Steps } else { Place::Value });
        let (source, place) = match self.locate(wanted, declaration.steps) {
            Some(found) => found,
            None if self.survey.records == 0 || (may_be_absent(declaration) && !self.survey.is_opaque()) => {
                unseen
            }
            None => return Err(self.unknown(wanted)),
        };
        let nothing = Observed::default();
        let observed = self.survey.get(source, place).unwrap_or(&nothing);
        let stored_dtype = if place == Place::File { DType::Str } else { observed.dtype(self.widen) };
        let mut field = Field {
            name: name.to_owned(),
            source: source.to_owned(),
            place,
            dtype: declaration.dtype.unwrap_or(stored_dtype),
            dims: Vec::new(),
            steps: declaration.steps || place == Place::Steps,
            encoding: declaration.encoding.clone(),
            default: declaration.default.clone(),
            guessed_dtype: declaration.dtype.is_none(),
            guessed_shape: declaration.dims.is_none(),
        };
        let adds_steps = field.steps && !declaration.steps;
        field.dims = match (declaration.dims.as_deref(), &field.encoding) {
            (_, Some(_)) if field.guessed_dtype => return Err(Error::argument("raw bytes need a dtype")),
            (Some([Dim::Any, step @ ..]), None) if adds_steps => step.to_vec(),
            (Some(_), _) if adds_steps => {
                return Err(Error::schema("it is a feature list, with a value for each step")
                    .remedy("Wrap the declaration in steps(...)"));
            }
            (Some(dims), _) => dims.to_vec(),
            (None, Some(_)) => vec![Dim::Any],
            (None, None) if field.steps && place == Place::Value => Vec::new(),
            (None, None) => match observed.count() {
                _ if place == Place::Value && source.contains("/object/") => vec![Dim::Any],
                Some(1) => Vec::new(),
                count => vec![count.map_or(Dim::Any, Dim::Fixed)],
            },
        };
        self.check(&field)?;
        Ok(field)
    }

    fn check(&self, field: &Field) -> Result<()> {
        let varies = |dims: &[Dim]| dims.iter().any(|dim| dim.fixed().is_none());
        let cause = if field.dims.len() > MOST_DIMS {
            "a shape has at most 30 dimensions"
        } else if field.dims.iter().filter(|dim| **dim == Dim::Any).count() > 1 {
            "only one dimension can be None, since it follows from the number of values"
        } else if field.encoding.is_some() && field.dtype.is_string() {
            "raw bytes need a numeric dtype"
        } else if field.encoding.is_none() && field.dtype.complex_part().is_some() {
            "complex numbers are stored as bytes: declare them with raw(...)"
        } else if field.dtype.is_string() && varies(field.dims.get(1..).unwrap_or_default()) {
            "only the first dimension of bytes or text can vary"
        } else if field.steps
            && field.place != Place::Steps
            && field.encoding.is_none()
            && varies(&field.dims)
        {
            "it is stored as one flat list, so its steps need a fixed shape"
        } else {
            let unknown =
                |name: &str| self.survey.records > 0 && self.survey.get(name, Place::Value).is_none();
            return field.dims.iter().try_for_each(|dim| match dim {
                Dim::Field(name) if unknown(name) => Err(self.unknown(name)),
                _ => Ok(()),
            });
        };
        Err(Error::argument(cause))
    }

    fn records_seen(&self) -> &'static str {
        if self.complete { "no record" } else { "no sampled record" }
    }

    fn unknown(&self, source: &str) -> Error {
        let names = self.stored_names();
        let near = nearest(source, names.iter().map(String::as_str));
        let mut remedy = if near.is_empty() {
            let more = if names.len() > 12 { ", ..." } else { "" };
            format!("The fields are [{}{more}].", quoted(names.iter().take(12).map(String::as_str)))
        } else {
            format!("Did you mean {}?", quoted(near))
        };
        if !self.complete {
            remedy += " If it is rare, open with infer=\"all\" (--infer all), or declare its dtype, shape and default";
        }
        Error::schema(format!("{} has a field named {source:?}", self.records_seen())).remedy(remedy)
    }

    /// A name that may be absent everywhere is allowed, but may well be a slip.
    fn warning(&self, name: &str, declaration: &Declaration, fields: &Fields) -> Option<String> {
        let source = declaration.source.as_deref().unwrap_or(name);
        if self.survey.records == 0 || self.locate(source, declaration.steps).is_some() {
            return None;
        }
        let taken: HashSet<&str> =
            fields.0.iter().map(|(name, it)| it.source.as_deref().unwrap_or(name)).collect();
        let names = self.stored_names();
        let near = nearest(source, names.iter().map(String::as_str).filter(|name| !taken.contains(name)));
        let text = format!("{} has a field named {source:?}", self.records_seen());
        if near.is_empty() {
            declaration
                .default
                .is_none()
                .then(|| format!("{text}, so it is empty. Give it a default if that is expected"))
        } else {
            Some(format!("{text}. Did you mean {}?", quoted(near)))
        }
    }
}

/// Whether the declaration says all that is needed to read records without the field.
fn may_be_absent(declaration: &Declaration) -> bool {
    let Some(dims) = declaration.dims.as_ref().filter(|_| declaration.dtype.is_some()) else { return false };
    declaration.default.is_some() || declaration.steps || dims.first() == Some(&Dim::Any)
}
