//! Fields, declarations, and what inference has seen.

mod declaration;
mod dtype;
mod json;
mod resolve;
mod survey;

use std::fmt;

pub use declaration::{Declaration, Dim, Fields};
pub(crate) use declaration::{Encoding, Raw};
pub(crate) use dtype::with_number_type;
pub use dtype::{DType, Element, Number};
pub(crate) use json::{bytes_of_json, number_of_json};
pub(crate) use resolve::Resolver;
pub(crate) use survey::{Observed, Place, Survey};

use crate::text::{printable, shape_text};

/// The name, dtype and shape of one value in every record.
#[derive(Clone, Debug)]
pub struct Field {
    pub(crate) name: String,
    pub(crate) source: String,
    pub(crate) place: Place,
    pub(crate) dtype: DType,
    /// Of one step, where there are steps.
    pub(crate) dims: Vec<Dim>,
    pub(crate) steps: bool,
    pub(crate) encoding: Option<Encoding>,
    /// `None`: there is no default. JSON null: an absent value stays missing.
    pub(crate) default: Option<serde_json::Value>,
    /// Whether inference chose the dtype, and the shape.
    pub(crate) guessed_dtype: bool,
    pub(crate) guessed_shape: bool,
}

impl Field {
    /// The name in records and batches.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name in the files.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape of one record's value, with `None` where a dimension varies.
    pub fn shape(&self) -> Vec<Option<usize>> {
        self.steps.then_some(None).into_iter().chain(self.dims.iter().map(Dim::fixed)).collect()
    }

    /// Whether the first dimension counts the steps of a sequence.
    pub fn has_steps(&self) -> bool {
        self.steps
    }

    /// How the value is decoded from stored bytes, if it is.
    pub fn encoding(&self) -> Option<&str> {
        self.encoding.as_ref().map(Encoding::name)
    }

    /// The declaration that reads this field the same way from any dataset.
    pub fn declaration(&self) -> Declaration {
        Declaration {
            source: Some(self.source.clone()),
            dtype: Some(self.dtype),
            dims: Some(self.dims.clone()),
            steps: self.steps,
            encoding: self.encoding.clone(),
            default: self.default.clone(),
        }
    }

    /// The shape as Python prints it.
    #[doc(hidden)]
    pub fn shape_text(&self) -> String {
        shape_text(self.shape().into_iter().map(|dim| dim.map_or(Dim::Any, Dim::Fixed)))
    }
}

/// The fields of a dataset, in output order. It prints as a table.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub(crate) fields: Vec<Field>,
}

impl Schema {
    /// All fields.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The field with this output name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![["field", "dtype", "shape", "encoding"].map(String::from).to_vec()];
        rows.extend(self.fields.iter().map(|field| {
            let encoding = field.encoding().unwrap_or_default().to_owned();
            vec![printable(&field.name).into_owned(), field.dtype.to_string(), field.shape_text(), encoding]
        }));
        out.write_str(&crate::text::table(&rows))
    }
}
