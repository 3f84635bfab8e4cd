//! The fields that an Arrow schema states, with our notes and Hugging Face's features.

use std::collections::HashMap;
use std::sync::OnceLock;

use arrow_array::new_empty_array;
use arrow_schema::{FieldRef, Schema};
use serde_json::Value as Json;
use twox_hash::XxHash3_128;

use crate::column::import;
use crate::error::{Error, Result};
use crate::schema::{DType, Declaration, Image, StoredField};

pub(crate) struct Fields {
    pub roots: Vec<Root>,
    /// The root that has each field, and which of its fields it is.
    pub places: HashMap<String, (usize, usize)>,
    digest: OnceLock<u128>,
}

/// A column at the top of the schema.
pub(crate) struct Root {
    pub arrow: FieldRef,
    /// Several if it has structs in it. One of a type that is not supported fails only when it is read.
    pub fields: Vec<StoredField>,
    /// Whether its first values are bytes that show no encoding.
    pub is_plain: OnceLock<bool>,
}

impl Fields {
    pub fn of(schema: &Schema) -> Result<Self> {
        let features = schema.metadata().get("huggingface").and_then(|it| serde_json::from_str(it).ok());
        let features: Json = features.unwrap_or_default();
        let (mut roots, mut places) = (Vec::new(), HashMap::new());
        for (index, arrow) in schema.fields().iter().enumerate() {
            let mut fields: Vec<StoredField> = match import(arrow, &*new_empty_array(arrow.data_type())) {
                Ok(imported) => imported.into_iter().map(|(stored_field, _)| stored_field).collect(),
                Err(_) => vec![StoredField::new(arrow.name(), DType::Bytes, 0, &[])],
            };
            for (nth, field) in fields.iter_mut().enumerate() {
                let names = || {
                    serde_json::from_value(features["info"]["features"][&field.name]["names"].clone()).ok()
                };
                field.class_names = field.class_names.clone().or_else(names);
                let member = field.name.strip_prefix(arrow.name().as_str()).unwrap_or_default();
                if field.decoded_as.is_none() && is_image(&features["info"]["features"][arrow.name()], member)
                {
                    // Hugging Face applies the orientation tag, so labels were made for the upright picture.
                    field.decoded_as = Some(Declaration::image(Image::AS_STORED.upright(true)));
                }
                if places.insert(field.name.clone(), (index, nth)).is_some() {
                    return Err(Error::format("two columns have this name").in_field(&field.name));
                }
            }
            roots.push(Root { arrow: arrow.clone(), fields, is_plain: OnceLock::new() });
        }
        Ok(Self { roots, places, digest: OnceLock::new() })
    }

    /// Whether rows of both files can be read as if they were of one. A shuffle asks this for each row.
    #[inline]
    pub fn is_like(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.digest() == other.digest()
    }

    fn digest(&self) -> u128 {
        *self.digest.get_or_init(|| {
            let roots: Vec<_> =
                self.roots.iter().map(|root| (root.arrow.data_type(), &root.fields)).collect();
            XxHash3_128::oneshot(format!("{roots:?}").as_bytes())
        })
    }
}

/// Whether a feature of Hugging Face has an `Image` at `path`, which is empty or starts with a slash.
fn is_image(feature: &Json, path: &str) -> bool {
    let items = feature.get(0).or_else(|| feature.get("feature").filter(|_| feature["_type"].is_string()));
    match (items, path.strip_prefix('/')) {
        (Some(items), _) => is_image(items, path),
        (None, None) => feature["_type"] == "Image",
        (None, Some(path)) => {
            let (name, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
            is_image(&feature[name], rest)
        }
    }
}
