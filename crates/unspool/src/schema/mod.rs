//! What is said of a field, and by whom, and how that becomes a schema.
//!
//! | Whose description | Type |
//! |---|---|
//! | The user's, which may leave anything out | `Declaration` |
//! | A folder's metadata, such as that of TFDS | `MetadataFields`: complete declarations |
//! | The file's own, as in Parquet; also what a writer will store | `StoredField` |
//! | The sampled records' | `FieldSurvey`, with a `ContentGuess` at what their bytes hold |
//! | The result, which `Resolver` takes from these in this order | `Field` |

mod annotation;
pub(crate) mod arrow_types;
mod audio;
mod content;
mod conventions;
mod declaration;
mod documents;
mod dtype;
mod encoding;
pub(crate) mod hugging_face;
mod image;
mod json;
mod json_types;
mod note;
mod origin;
mod resolve;
mod saved;
mod stored_field;
mod survey;

use std::fmt;
use std::sync::Arc;

pub(crate) use annotation::{Annotation, Derived};
pub use annotation::{BoxOrder, Boxes, Keypoints};
pub use audio::Audio;
pub(crate) use content::ContentGuess;
pub use conventions::{BoxFormat, Conventions, Coordinates, SIDES, VISIBILITY};
pub use declaration::{Declaration, Dim, Fields};
pub(crate) use declaration::{RAGGED_VALUES, differing_class};
pub(crate) use documents::{DocumentSurvey, DocumentSurveys, ValueKind};
pub use dtype::{DType, Element, Number};
pub(crate) use dtype::{nearest_f16, with_number_type};
pub(crate) use encoding::{Encoding, Raw};
pub(crate) use image::Normalization;
pub use image::{Channels, Fit, Image, Interpolation, Layout};
pub(crate) use json::{NON_FINITE, bytes_of_json, non_finite_name, number_of_json};
pub(crate) use json_types::{JsonColumn, JsonType};
pub use note::NOTE_VERSION;
pub(crate) use note::Note;
pub(crate) use origin::{Alternative, Member, OR, Origin, subtree_prefix};
pub(crate) use resolve::{
    Documents, LIST_PREFIX, MetadataFields, RECORD_FIELD, Resolver, check_left_behind, fit_masks, follows,
    suggestion,
};
pub(crate) use stored_field::StoredField;
pub(crate) use survey::{FieldPlace, FieldSurvey, Stream, Survey};

use crate::error::{Error, Result};
use crate::limits::MOST_DIMS;
use crate::text::{printable, shape_text};

/// The name, dtype and shape of one value in every record.
#[derive(Clone, Debug)]
pub struct Field {
    pub(crate) name: String,
    pub(crate) source: String,
    /// What is read for a source that is no stored name.
    pub(crate) origin: Option<Arc<Origin>>,
    pub(crate) place: FieldPlace,
    pub(crate) dtype: DType,
    /// Of one step, where there are steps.
    pub(crate) dims: Vec<Dim>,
    pub(crate) steps: usize,
    pub(crate) stored_dtype: Option<DType>,
    pub(crate) class_names: Option<Vec<String>>,
    pub(crate) encoding: Option<Encoding>,
    pub(crate) normalization: Option<Arc<Normalization>>,
    pub(crate) derived: Option<Arc<Derived>>,
    /// Images that it takes its placement from: the first of them that a record has.
    pub(crate) follows: Vec<Arc<Field>>,
    /// `None`: there is no default. JSON null: an absent value stays missing.
    pub(crate) default: Option<serde_json::Value>,
    /// Whether inference chose the dtype, and the shape.
    pub(crate) guessed_dtype: bool,
    pub(crate) guessed_shape: bool,
    /// Whether only the values told the encoding, so that nobody asked for its options.
    pub(crate) sniffed: bool,
    /// Whether it gives the bytes that its encoding would decode.
    pub(crate) is_undecoded: bool,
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
        std::iter::repeat_n(None, self.steps).chain(self.dims.iter().map(Dim::fixed)).collect()
    }

    /// Whether the first dimension counts the steps of a sequence.
    pub fn has_steps(&self) -> bool {
        self.steps > 0
    }

    /// What each value of a label stands for, if metadata says.
    pub fn class_names(&self) -> Option<&[String]> {
        self.class_names.as_deref()
    }

    /// The frames in a second of audio.
    pub fn rate(&self) -> Option<u32> {
        self.audio()?.rate
    }

    /// How the value is decoded from stored bytes, if it is.
    pub fn encoding(&self) -> Option<&str> {
        self.encoding.as_ref().map(Encoding::name).or(self.annotation().map(Annotation::name))
    }

    /// The declaration that reads this field the same way from any dataset.
    pub fn declaration(&self) -> Declaration {
        Declaration {
            source: Some(self.source.clone()),
            dtype: Some(self.dtype),
            dims: Some(self.dims.clone()),
            steps: self.steps,
            stored_dtype: self.stored_dtype,
            class_names: self.class_names.clone(),
            encoding: self.encoding,
            normalization: self.normalization.clone(),
            annotation: self.annotation().cloned().map(Arc::new),
            stored_as: self.derived.as_ref().and_then(|it| it.stored_as.clone()),
            default: self.default.clone(),
        }
    }

    /// One that the engine adds to each record.
    pub(crate) fn plain(name: &str, dtype: DType, shape: &[usize]) -> Self {
        let guess = ContentGuess {
            encoding: Encoding::Text,
            dtype,
            dims: shape.iter().copied().map(Dim::Fixed).collect(),
            siblings: Vec::new(),
            is_photo: false,
            exceeds_rgb: false,
        };
        Self { name: name.to_owned(), source: name.to_owned(), encoding: None, ..Self::of_guess(guess) }
    }

    /// Whether reading `other` gives the values that reading this one gave.
    pub(crate) fn is_read_as(&self, other: &Self) -> bool {
        // Where this one found no value missing, it does not matter that the other would let one stay so.
        let default = other.default.clone().filter(|it| !it.is_null() || self.default.is_some());
        format!("{self:?}") == format!("{:?}", Self { default, ..other.clone() })
    }

    /// The stored bytes of each value or step, if they can be decoded later with nothing else at hand.
    pub(crate) fn undecoded(&self) -> Option<Self> {
        let encoding = match self.encoding? {
            _ if self.derived.is_some() || self.dims.iter().any(|dim| dim.source().is_some()) => return None,
            Encoding::Image(_) => Encoding::Image(Image::AS_STORED),
            Encoding::Audio(_) => Encoding::Audio(Audio::AS_STORED),
            encoding @ (Encoding::Zlib(_) | Encoding::TensorProto) => encoding,
            _ => return None,
        };
        let (dtype, encoding, default) = (DType::Bytes, Some(encoding), Some(serde_json::Value::Null));
        let (dims, follows, normalization, stored_dtype) = Default::default();
        let plain =
            Self { dtype, dims, encoding, default, follows, normalization, stored_dtype, ..self.clone() };
        Some(Self { is_undecoded: true, ..plain })
    }

    /// One that takes just what was guessed.
    pub(crate) fn of_guess(ContentGuess { encoding, dtype, dims, .. }: ContentGuess) -> Self {
        let (name, source, stored_dtype, class_names, default) = Default::default();
        let (place, encoding) = (FieldPlace::Value, Some(encoding));
        Self {
            name,
            source,
            origin: None,
            place,
            dtype,
            dims,
            steps: 0,
            stored_dtype,
            class_names,
            encoding,
            normalization: None,
            derived: None,
            follows: Vec::new(),
            default,
            guessed_dtype: true,
            guessed_shape: true,
            sniffed: false,
            is_undecoded: false,
        }
    }

    pub(crate) fn image(&self) -> Option<&Image> {
        self.encoding.as_ref()?.as_image()
    }

    pub(crate) fn audio(&self) -> Option<&Audio> {
        match &self.encoding {
            Some(Encoding::Audio(audio)) => Some(audio),
            _ => None,
        }
    }

    /// Whether it is an image or audio.
    pub(crate) fn is_media(&self) -> bool {
        matches!(self.encoding, Some(Encoding::Image(_) | Encoding::Audio(_)))
    }

    /// Whether it draws a crop or a flip.
    pub(crate) fn is_random(&self) -> bool {
        self.image().is_some_and(Image::is_random) || self.audio().is_some_and(Audio::is_random)
    }

    pub(crate) fn annotation(&self) -> Option<&Annotation> {
        self.derived.as_ref()?.annotation.as_ref()
    }

    /// Whether it is an image whose values no image file holds as they are: in planes, scaled or normalised.
    pub(crate) fn is_model_input(&self) -> bool {
        let changes = |it: &Image| it.layout == Layout::Chw || it.is_scaled(self.dtype, self.stored_dtype);
        self.image().is_some_and(changes) || self.normalization.is_some()
    }

    /// Whether it is an image that is asked for as something else than its file shows.
    pub(crate) fn transforms_image(&self) -> bool {
        self.image().is_some_and(Image::transforms) || self.is_model_input()
    }

    pub(crate) fn row_lengths(&self) -> impl Iterator<Item = String> {
        declaration::row_lengths(&self.source, self.steps)
    }

    /// Whether the parts of the declaration go together.
    fn check(&self) -> Result<()> {
        let open = self.dims.iter().filter(|dim| **dim == Dim::Any).count();
        // Steps that the format does not keep apart, but that lie in one list.
        let flat_steps = self.steps - usize::from(self.place == FieldPlace::Steps);
        let is_fixed = self.dims.iter().all(|dim| dim.fixed().is_some());
        let problem = match self.encoding {
            _ if self.steps + self.dims.len() > MOST_DIMS => "a value has at most 30 dimensions",
            _ if flat_steps > 1 + self.row_lengths().count()
                || (self.place == FieldPlace::Steps && self.steps > 2) =>
            {
                return Err(Error::schema("the stored field has fewer levels of steps"));
            }
            Some(Encoding::Image(image)) => return self.check_image(&image),
            _ if self.normalization.is_some() => "mean and std belong to an image",
            Some(Encoding::Audio(audio)) => return self.check_audio(&audio),
            Some(Encoding::Duration) if !self.dtype.is_float() || !self.dims.is_empty() => {
                "a duration is one float"
            }
            Some(encoding)
                if encoding.is_document() && (self.dtype != DType::Bytes || !self.dims.is_empty()) =>
            {
                "a document has the dtype bytes and the shape ()"
            }
            Some(Encoding::Sparse) => match self.dims[..] {
                _ if self.dtype.is_string() || self.dtype.complex_part().is_some() => {
                    "sparse values are real numbers"
                }
                _ if self.default.as_ref().is_some_and(|it| !it.is_null()) => "a sparse field has no default",
                [Dim::Any | Dim::Fixed(..=0x7fff_ffff)] if self.steps == 1 => return Ok(()),
                _ => "a sparse field has the shape (None, dim), with dim below 2^31",
            },
            Some(encoding) if encoding.describes_itself() => return Ok(()),
            _ if open > 1 => "only one dimension can be None, unless stored fields give the others",
            Some(_) if self.dtype.is_string() => "raw bytes need a numeric dtype",
            None if self.dtype.complex_part().is_some() => {
                "complex numbers are read only from raw bytes or serialized tensors"
            }
            None if flat_steps > 0 && !is_fixed => {
                return Err(Error::schema("it is stored as one list, whose steps need a fixed shape"));
            }
            _ => return Ok(()),
        };
        Err(Error::argument(problem))
    }

    fn check_image(&self, image: &Image) -> Result<()> {
        let problem = match image.problem() {
            None if self.dims.len() != 3 || self.dtype.is_string() => {
                Some("an image is numbers of height x width x channels".to_owned())
            }
            None => {
                let channels = self.dims[if image.layout == Layout::Chw { 0 } else { 2 }].fixed();
                self.normalization.as_ref().and_then(|it| it.problem(self.dtype, channels))
            }
            problem => problem.map(str::to_owned),
        };
        problem.map_or(Ok(()), |problem| Err(Error::argument(problem)))
    }

    pub(crate) fn check_audio(&self, audio: &Audio) -> Result<()> {
        let fits = self.dtype.is_float()
            && self.dims.len() == audio.dims().len()
            && self.dims.iter().all(|dim| dim.source().is_none());
        let unfit =
            "audio is floats of the shape (frames,) with channels=1, and otherwise (frames, channels)";
        audio.problem().or((!fits).then_some(unfit)).map_or(Ok(()), |problem| Err(Error::argument(problem)))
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

    pub(crate) fn named(&self, name: &str) -> Result<&Field> {
        self.field(name).ok_or_else(|| {
            let names: Vec<String> = self.fields.iter().map(|field| field.name.clone()).collect();
            Error::schema(format!("the schema has no field named {name:?}")).remedy(suggestion(name, &names))
        })
    }

    /// Whether `field` loses rows together with boxes.
    pub(crate) fn is_along(&self, field: &Field) -> bool {
        self.fields.iter().filter_map(Field::annotation).any(|it| it.along().contains(&field.name))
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
