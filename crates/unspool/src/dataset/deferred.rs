//! Decoding that the consumer does, for just the values that it turns out to need.

use super::plan::Query;
use super::{Dataset, Record};
use crate::codec::{self, Context};
use crate::column::{Column, Value};
use crate::error::{Error, Result};
use crate::format::Storage;
use crate::limits::Limits;
use crate::schema::{DType, Dim, Encoding, Field};

/// Decodes the stored values of one field.
pub struct Deferred {
    field: Field,
    encoding: Encoding,
    limits: Limits,
}

impl Deferred {
    /// For one image file, in a field that is not known to hold images.
    pub fn of_image(bytes: &[u8], dataset: &Dataset) -> Option<Self> {
        let limits = dataset.files.limits;
        let guess =
            codec::sniff(bytes, &limits).filter(|guess| matches!(guess.encoding, Encoding::Image(_)))?;
        Some(Self { encoding: guess.encoding, field: Field::of_guess(guess), limits })
    }

    /// The stored bytes, or a list of them for steps, from the value that the dataset gave.
    pub fn stored<'a>(&self, value: Value<'a>, record: &Record) -> Result<Value<'a>> {
        match value {
            Value::List(mut items) if self.field.steps == 0 => match items.len() {
                0 | 1 => Ok(items.next().unwrap_or(Value::Missing)),
                count => Err(record
                    .error(&self.field.name, format!("it has {count} values, not one"))
                    .beyond_sample()),
            },
            value => Ok(value),
        }
    }

    /// One value, or one step, as a column of one row.
    pub fn decode(&self, stored: &[u8], record: &Record) -> Result<Column> {
        let sizes = |_: &_, _| Err(Error::schema("its shape depends on other fields"));
        let context = Context { limits: &self.limits, sizes: &sizes, seed: &|_| record.seed() };
        let decoded =
            codec::decode(&self.encoding, &self.field, Column::of_strings(false, [stored]), context);
        decoded.into_result().map_err(|error| record.locate(error.in_field(&self.field.name)))
    }

    /// As [`Field::encoding`] names it.
    pub fn encoding(&self) -> &str {
        self.encoding.name()
    }

    /// Whether the declaration asks for something else than what is stored.
    pub fn transforms(&self) -> bool {
        matches!(self.encoding, Encoding::Image(image)
            if image.transforms())
    }
}

impl Dataset {
    /// Reads only the named fields. The first is left as stored if decoding it is real work.
    #[doc(hidden)]
    pub fn narrowed(&self, names: &[&str]) -> Result<(Self, Option<Deferred>)> {
        let (dataset, deferred) = self.deferring(names, |nth, _| nth == 0)?;
        Ok((dataset, deferred.into_iter().next().flatten()))
    }

    /// Reads only the named fields. Those that `leaves` picks are left as stored if decoding is real work.
    #[doc(hidden)]
    pub fn deferring(
        &self,
        names: &[&str],
        leaves: impl Fn(usize, &Field) -> bool,
    ) -> Result<(Self, Vec<Option<Deferred>>)> {
        let mut fields = names.iter().map(|name| self.any_field(name)).collect::<Result<Vec<_>>>()?;
        let defer = |(nth, field): (usize, &mut Field)| leaves(nth, field).then(|| self.defer(field))?;
        let deferred = fields.iter_mut().enumerate().map(defer).collect();
        let query =
            Query { fields, all: false, locates: true, conditions: self.plan.query.conditions.clone() };
        Ok((self.asking(query)?, deferred))
    }

    fn defer(&self, field: &mut Field) -> Option<Deferred> {
        let is_free = field.dims.iter().all(|dim| dim.source().is_none())
            && self.files.format.storage(&field.source) != Storage::Packed;
        let encoding = field.encoding.filter(|encoding| is_free && encoding.describes_itself())?;
        let default = field.default.as_ref().map(|_| serde_json::Value::Null);
        // Read as a list, since an empty one stands for a missing value.
        let dims = (field.steps == 0).then_some(Dim::Any).into_iter().collect();
        let stored = Field {
            dtype: DType::Bytes,
            stored_dtype: None,
            dims,
            guessed_shape: false,
            encoding: None,
            default,
            ..field.clone()
        };
        let mut field = std::mem::replace(field, stored);
        // One value at a time, it need not be like the others.
        if field.guessed_shape {
            field.dims.fill(Dim::Any);
        }
        Some(Deferred { field, encoding, limits: self.files.limits })
    }
}
