//! A field as a file states it, or as a writer will store it.

use std::sync::Arc;

use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::arrow_types::ArrowColumn;
use super::declaration::record_shape;
use super::saved::SavedField;
use super::{DType, Declaration, Dim, Encoding, Field, FieldPlace, differing_class};

/// The file's description of a field. An Arrow column and a column that is to be written have one too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "SavedField", try_from = "SavedField")]
pub(crate) struct StoredField {
    pub name: String,
    pub dtype: DType,
    pub steps: usize,
    /// Of one step, where there are steps. None names another field.
    pub dims: Vec<Dim>,
    /// Whether the outer steps are a feature list, and do not just lie in one list.
    pub is_feature_list: bool,
    /// Whether its steps are sparse vectors.
    pub is_sparse: bool,
    pub class_names: Option<Vec<String>>,
    /// How its bytes are decoded, if that is known.
    pub decoded_as: Option<Declaration>,
    /// Arrow's type for the times or dates that its integers count.
    pub time_type: Option<DataType>,
    /// For a writer of Arrow's types: the column that it was read from, if nothing has changed it.
    pub arrow: Option<Arc<ArrowColumn>>,
    /// Whether it comes from a tar member of this name, whose extension is then right.
    pub is_member: bool,
    /// Whether it comes from a dataset in another format than tar, to which it may be converted back.
    pub is_from_other_format: bool,
}

impl StoredField {
    pub fn new(name: &str, dtype: DType, steps: usize, dims: &[Dim]) -> Self {
        let dims = dims.iter().map(|dim| dim.fixed().map_or(Dim::Any, Dim::Fixed)).collect();
        let (is_feature_list, is_sparse, class_names, decoded_as, time_type, is_member, is_from_other_format) =
            Default::default();
        Self {
            name: name.to_owned(),
            dtype,
            steps,
            dims,
            is_feature_list,
            is_sparse,
            class_names,
            decoded_as,
            time_type,
            arrow: None,
            is_member,
            is_from_other_format,
        }
    }

    pub fn of_field(field: &Field) -> Self {
        Self {
            is_feature_list: field.place == FieldPlace::Steps,
            is_sparse: field.encoding == Some(Encoding::Sparse),
            class_names: field.class_names.clone(),
            ..Self::new(&field.name, field.dtype, field.steps, &field.dims)
        }
    }

    /// Of a whole record.
    pub fn shape(&self) -> Vec<Dim> {
        record_shape(self.steps, &self.dims)
    }

    pub fn rank(&self) -> usize {
        self.steps + self.dims.len()
    }

    pub fn encoding(&self) -> Option<Encoding> {
        self.decoded_as.as_ref()?.encoding
    }

    /// What reads it undecoded.
    pub fn declaration(&self) -> Declaration {
        let plain = Declaration::tensor().dtype(self.dtype).shape(self.dims.clone());
        let encoding = self.is_sparse.then_some(Encoding::Sparse);
        Declaration { steps: self.steps, encoding, class_names: self.class_names.clone(), ..plain }
    }

    /// Widens it to hold the same field of another file too, as far as any one field can.
    pub fn merge(&mut self, later: &Self) {
        self.dtype = self.dtype.common(later.dtype).unwrap_or(self.dtype);
        if (self.steps, self.dims.len()) == (later.steps, later.dims.len()) {
            let differing = self.dims.iter_mut().zip(&later.dims).filter(|(dim, other)| dim != other);
            differing.for_each(|(dim, _)| *dim = Dim::Any);
        }
        self.decoded_as.take_if(|decoded_as| Some(&*decoded_as) != later.decoded_as.as_ref());
        if later.class_names.as_ref().map(Vec::len) > self.class_names.as_ref().map(Vec::len) {
            self.class_names.clone_from(&later.class_names);
        }
    }

    /// Why the numbers of `other`, the same field of some file, stand for something else.
    pub fn conflict(&self, other: &Self) -> Option<String> {
        // With a zone, whichever it is, times count from one instant. Without, they are what some clock showed.
        let unit = |it: &Self| match &it.time_type {
            Some(DataType::Timestamp(unit, zone)) => {
                let with = if zone.as_ref().is_some_and(|it| !it.is_empty()) { "with a" } else { "with no" };
                format!("{} {with} time zone", DataType::Timestamp(*unit, None))
            }
            Some(time_type) => time_type.to_string(),
            None => "no time".to_owned(),
        };
        if self.time_type != other.time_type && unit(self) != unit(other) {
            return Some(format!("this file has {} where another has {}", unit(other), unit(self)));
        }
        let (expected, found) = differing_class(self.class_names.as_deref(), other.class_names.as_deref())?;
        Some(format!("this file has the class {found:?} where another has {expected:?}"))
    }
}
