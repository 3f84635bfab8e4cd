//! Reading some fields as stored, for a consumer that decodes only the values it needs.

use super::Dataset;
use crate::decode::{Deferred, Query, follows_itself, storage};
use crate::error::Result;
use crate::record::FieldStorage;
use crate::schema::{DType, Dim, Field, Image};

impl Dataset {
    /// What decodes one image file, in a field that is not known to hold images.
    #[doc(hidden)]
    pub fn image_decoder(&self, bytes: &[u8]) -> Option<Deferred> {
        Deferred::of_image(bytes, self.files.limits)
    }

    /// What decodes one audio file as it is stored, in the field of this name.
    #[doc(hidden)]
    pub fn audio_decoder(&self, bytes: &[u8], name: &str) -> Option<Deferred> {
        Deferred::of_audio(bytes, name, self.files.limits)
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
        // A draw that other fields share, or rows that go with boxes, are known only in the plan.
        let is_shared = field.image().is_some_and(Image::is_random)
            && self.schema().fields.iter().any(|other| !other.follows.is_empty());
        let is_free = field.dims.iter().all(|dim| dim.source().is_none())
            && field.derived.is_none()
            && field.follows.is_empty()
            && !follows_itself(field)
            && !is_shared
            && !self.schema().is_along(field)
            && storage(field, &|name| self.files.format.storage(name)) != FieldStorage::Packed;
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
