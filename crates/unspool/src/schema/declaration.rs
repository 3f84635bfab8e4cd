//! What the user says about fields.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use super::{
    Annotation, Audio, Boxes, Channels, DType, Encoding, Image, Keypoints, Normalization, Raw, Schema,
    subtree_prefix,
};

/// TFDS keeps the values of nested sequences under this ending, and their lengths beside them.
pub(crate) const RAGGED_VALUES: &str = "/ragged_flat_values";

/// One dimension of a declared shape.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dim {
    /// The same in every record.
    Fixed(usize),
    /// Whatever the number of values makes it.
    Any,
    /// The value of this stored field in the same record.
    Field(String),
    /// One of a stored field's values, which are a shape of this rank for each step.
    #[doc(hidden)]
    Listed { source: String, axis: usize, rank: usize },
}

impl Dim {
    pub(crate) fn fixed(&self) -> Option<usize> {
        match self {
            Self::Fixed(size) => Some(*size),
            _ => None,
        }
    }

    /// The stored field that holds the size.
    pub(crate) fn source(&self) -> Option<&str> {
        match self {
            Self::Field(source) | Self::Listed { source, .. } => Some(source),
            _ => None,
        }
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Self {
        Self::Fixed(size)
    }
}

impl From<&str> for Dim {
    fn from(name: &str) -> Self {
        Self::Field(name.to_owned())
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => write!(out, "{size}"),
            Self::Any => out.write_str("None"),
            Self::Field(name) | Self::Listed { source: name, .. } => write!(out, "{name:?}"),
        }
    }
}

/// How to read one field. What it leaves unsaid is inferred.
///
/// ```
/// use unspool::{DType, Declaration, Dim};
///
/// let label = Declaration::tensor().source("image/class/label").dtype(DType::Int32).shape([]).default(-1);
/// let boxes = Declaration::tensor().shape([Dim::Any, Dim::Fixed(4)]);
/// let frames = Declaration::raw(DType::UInt8, [Dim::Fixed(1024)]).steps();
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Declaration {
    pub(crate) source: Option<String>,
    pub(crate) dtype: Option<DType>,
    /// Of one step, where there are steps.
    pub(crate) dims: Option<Vec<Dim>>,
    /// Sequences around the value.
    pub(crate) steps: usize,
    /// What the stored values are, where that is neither evident nor `dtype`.
    pub(crate) stored_dtype: Option<DType>,
    pub(crate) class_names: Option<Vec<String>>,
    pub(crate) encoding: Option<Encoding>,
    pub(crate) normalization: Option<Arc<Normalization>>,
    pub(crate) annotation: Option<Arc<Annotation>>,
    /// How the array is read that an image or an annotation is made from.
    pub(crate) stored_as: Option<Arc<Declaration>>,
    pub(crate) default: Option<serde_json::Value>,
}

impl Declaration {
    /// Stored values as an array.
    pub fn tensor() -> Self {
        Self {
            source: None,
            dtype: None,
            dims: None,
            steps: 0,
            stored_dtype: None,
            class_names: None,
            encoding: None,
            normalization: None,
            annotation: None,
            stored_as: None,
            default: None,
        }
    }

    /// Stored bytes as little-endian elements.
    pub fn raw(dtype: DType, shape: impl IntoIterator<Item = Dim>) -> Self {
        Self { encoding: Some(Encoding::Raw(Raw::PLAIN)), ..Self::tensor().dtype(dtype).shape(shape) }
    }

    /// Bytes in this encoding, with whatever dtype and shape they show.
    pub(crate) fn encoded(encoding: Encoding) -> Self {
        let declaration = Self { encoding: Some(encoding), ..Self::tensor() };
        if encoding.is_document() { declaration.dtype(DType::Bytes).shape([]) } else { declaration }
    }

    /// An image, from a file or an array of pixels. With 1 to 4 channels, a float [`dtype`](Self::dtype) scales its levels to 0 to 1.
    pub fn image(image: Image) -> Self {
        let declaration = Self { encoding: Some(Encoding::Image(image)), ..Self::tensor() };
        match image.channels {
            Channels::AsStored => declaration,
            _ => declaration.dtype(DType::UInt8).shape(image.dims(Dim::Any)),
        }
    }

    /// A WAV, FLAC, MP3, Ogg Vorbis or Ogg Opus file, as float32 from -1 to 1: frames, or frames x channels.
    ///
    /// ```
    /// # std::env::set_current_dir("../..").unwrap();
    /// use unspool::{Audio, Declaration, Fields, Fit, Options};
    ///
    /// let second = Audio::default().rate(16_000).seconds(1.0, Fit::RandomCrop);
    /// let fields = Fields::new()
    ///     .declare("audio", Declaration::audio(second).source("flac;mp3;opus"))
    ///     .declare("seconds", Declaration::duration().source("flac;mp3;opus"));
    /// for batch in Options::new().fields(fields).open("samples/speech.tar")?.batches(8) {
    ///     let batch = batch?;
    ///     assert_eq!(batch.columns()[0].elements::<f32>().unwrap().len(), 16_000 * batch.len());
    /// }
    /// # Ok::<(), unspool::Error>(())
    /// ```
    pub fn audio(audio: Audio) -> Self {
        Self::encoded(Encoding::Audio(audio)).dtype(DType::Float32).shape(audio.dims())
    }

    /// The seconds of an audio file, as float64. Nothing is decoded for it.
    pub fn duration() -> Self {
        Self::encoded(Encoding::Duration).dtype(DType::Float64).shape([])
    }

    /// Makes `(x - mean) / std` of an image, as float32 unless it has a float dtype. Each has one number, or
    /// one for each channel.
    pub fn normalize(self, mean: &[f64], std: &[f64]) -> Self {
        let normalization = Some(Arc::new(Normalization { mean: mean.to_vec(), std: std.to_vec() }));
        Self { normalization, dtype: self.dtype.filter(|it| it.is_float()).or(Some(DType::Float32)), ..self }
    }

    /// Rows of x0, y0, x1 and y1. The source has four columns, or is the prefix of `xmin`, `ymin`, `xmax` and `ymax`.
    ///
    /// ```
    /// # std::env::set_current_dir("../..").unwrap();
    /// use unspool::{Boxes, Declaration, Fields, Fit, Image, Options};
    ///
    /// let image = Image::default().size(64, 64, Fit::RandomCrop).flip(true);
    /// let fields = Fields::new()
    ///     .declare("image", Declaration::image(image).source("image/encoded"))
    ///     .declare("boxes", Declaration::boxes(Boxes::like("image").along(["labels"])).source("image/object/bbox"))
    ///     .declare("labels", Declaration::stored("image/object/bbox/label"));
    /// for batch in Options::new().fields(fields).open("samples/detection.tfrecord")?.batches(8) {
    ///     let batch = batch?;
    ///     assert_eq!(batch.columns()[1].offsets(), batch.columns()[2].offsets());
    /// }
    /// # Ok::<(), unspool::Error>(())
    /// ```
    pub fn boxes(boxes: Boxes) -> Self {
        Self::of_annotation(Annotation::Boxes(boxes))
    }

    /// Rows of x, y and the visibility. The source has two or three columns, or is the prefix of `x` and `y`.
    pub fn keypoints(keypoints: Keypoints) -> Self {
        Self::of_annotation(Annotation::Keypoints(keypoints))
    }

    /// The affine map of 2 x 3 from stored to output pixels of the image with this output name.
    pub fn geometry(like: impl Into<String>) -> Self {
        Self::of_annotation(Annotation::Geometry(Some(like.into())))
    }

    fn of_annotation(annotation: Annotation) -> Self {
        Self { annotation: Some(Arc::new(annotation)), ..Self::tensor() }
    }

    /// How the array is read that an image, boxes or keypoints are made from, where inference cannot tell.
    pub fn stored_as(self, array: Declaration) -> Self {
        let source = self.source.or(array.source.clone());
        Self { source, stored_as: Some(Arc::new(Self { source: None, default: None, ..array })), ..self }
    }

    /// A sequence of sparse vectors of length `dim`.
    pub fn sparse(dtype: DType, dim: usize) -> Self {
        Self { encoding: Some(Encoding::Sparse), ..Self::tensor().dtype(dtype).shape([dim.into()]).steps() }
    }

    /// A stored field just as inference finds it, missing where it is absent.
    pub fn stored(source: impl Into<String>) -> Self {
        Self::tensor().source(source).default(())
    }

    /// The stored name, if it is not the output name.
    pub fn source(self, source: impl Into<String>) -> Self {
        Self { source: Some(source.into()), ..self }
    }

    /// The dtype to deliver. A value that does not fit it is an error.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// The shape of the value, or of one step.
    pub fn shape(self, shape: impl IntoIterator<Item = Dim>) -> Self {
        Self { dims: Some(shape.into_iter().collect()), ..self }
    }

    /// What an absent value becomes: a number, text or an array of them. `()` keeps it missing.
    ///
    /// Without a default it is empty if its first dimension varies, and otherwise an error.
    pub fn default(self, value: impl Into<serde_json::Value>) -> Self {
        Self { default: Some(value.into()), ..self }
    }

    /// One such value for each step of a sequence, which adds a first dimension.
    pub fn steps(self) -> Self {
        Self { steps: self.steps + 1, ..self }
    }

    /// Whether it only names a field.
    pub(crate) fn is_bare(&self) -> bool {
        Self { source: None, ..self.clone() } == Self::tensor().default(())
    }

    pub(crate) fn as_image(&self) -> Option<&Image> {
        self.encoding.as_ref()?.as_image()
    }

    /// With a dimension for each level of steps.
    pub(crate) fn record_shape(&self) -> Vec<Dim> {
        record_shape(self.steps, self.dims.as_deref().unwrap_or_default())
    }

    /// Every stored field that it reads.
    pub(crate) fn stored_parts(&self) -> Vec<String> {
        let source = self.source.as_deref().unwrap_or_default();
        let dims = self.stored_as.as_deref().unwrap_or(self).dims.iter().flatten().filter_map(Dim::source);
        dims.chain([source]).map(str::to_owned).chain(row_lengths(source, self.steps)).collect()
    }

    /// With its source spelled out, for the output name `name`.
    fn sourced(&self, name: &str) -> Self {
        self.clone().source(self.source.as_deref().unwrap_or(name))
    }
}

/// The shape of a whole record, from that of one step.
pub(super) fn record_shape(steps: usize, dims: &[Dim]) -> Vec<Dim> {
    std::iter::repeat_n(Dim::Any, steps).chain(dims.iter().cloned()).collect()
}

/// The first pair of class names that differ for one number. One list may be longer.
pub(crate) fn differing_class<'a>(
    one: Option<&'a [String]>,
    other: Option<&'a [String]>,
) -> Option<(&'a String, &'a String)> {
    one?.iter().zip(other?).find(|(one, other)| one != other)
}

/// The stored fields that divide a flat list into nested sequences, from the outside in.
pub(super) fn row_lengths(source: &str, steps: usize) -> impl Iterator<Item = String> {
    let base = source.strip_suffix(RAGGED_VALUES);
    (1..steps).filter_map(move |depth| Some(format!("{}/ragged_row_lengths_{}", base?, depth - 1)))
}

/// The fields to read: output names with their declarations, in order.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Fields(pub(crate) Vec<(String, Declaration)>);

impl Fields {
    /// No fields yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a stored field under its own name, as inferred.
    pub fn select(self, name: &str) -> Self {
        self.declare(name, Declaration::stored(name))
    }

    /// Adds a declared field.
    pub fn declare(mut self, name: &str, declaration: Declaration) -> Self {
        self.0.push((name.to_owned(), declaration));
        self
    }

    /// The stored fields that the declarations name.
    pub(crate) fn stored_names(&self) -> HashSet<String> {
        self.0.iter().flat_map(|(name, it)| it.sourced(name).stored_parts()).collect()
    }

    /// The declarations that take their values from `name`, or from a sparse field's part of that name.
    /// One whose source is not there takes those under its own name, as a schema's renamed field must.
    pub(crate) fn using(&self, name: &str, is_there: impl Fn(&str) -> bool) -> Vec<&Declaration> {
        let whole = name.strip_suffix("/indices").or(name.strip_suffix("/values"));
        let uses = |(own, it): &&(String, Declaration)| {
            let source = it.source.as_deref().unwrap_or(own);
            source == name
                || (own == name && !is_there(source))
                || (it.encoding == Some(Encoding::Sparse) && Some(source) == whole)
        };
        self.0.iter().filter(uses).map(|(_, declaration)| declaration).collect()
    }

    /// The declaration of an output name, with its source spelled out.
    #[doc(hidden)]
    pub fn get(&self, name: &str) -> Option<Declaration> {
        let of_subtree = |(known, declaration): &(String, Declaration)| {
            let prefix = subtree_prefix(declaration.source.as_deref().unwrap_or(known))?;
            let ending = name.strip_prefix(known.strip_suffix('*')?)?;
            Some(declaration.clone().source(format!("{prefix}{ending}")))
        };
        match self.0.iter().find(|(known, _)| known == name) {
            Some((_, declaration)) => Some(declaration.sourced(name)),
            None => self.0.iter().find_map(of_subtree),
        }
    }

    /// For each pair of a name and a source: the declaration of that source, or else the stored field.
    /// A subtree is looked for among the declarations first too.
    #[doc(hidden)]
    pub fn choose(&self, selection: &[(&str, &str)]) -> Self {
        let mut taken: HashSet<String> = selection.iter().map(|it| it.0.to_owned()).collect();
        let mut chosen = Vec::new();
        for &(name, source) in selection {
            let prefixes = subtree_prefix(source).zip(name.strip_suffix('*'));
            let under = |(known, declaration): &(String, Declaration)| {
                let (prefix, renamed) = prefixes.filter(|_| known != source)?;
                Some((format!("{renamed}{}", known.strip_prefix(prefix)?), declaration.sourced(known)))
            };
            let subtree: Vec<_> = self.0.iter().filter_map(under).collect();
            if subtree.is_empty() {
                chosen
                    .push((name.to_owned(), self.get(source).unwrap_or_else(|| Declaration::stored(source))));
            }
            chosen.extend(subtree.into_iter().filter(|(name, _)| taken.insert(name.clone())));
        }
        Self(chosen)
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, declaration)| declaration.source.as_deref().unwrap_or(name))
    }
}

impl From<&Schema> for Fields {
    fn from(schema: &Schema) -> Self {
        Self(schema.fields.iter().map(|field| (field.name.clone(), field.declaration())).collect())
    }
}
