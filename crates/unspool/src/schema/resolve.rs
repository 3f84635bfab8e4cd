//! From declarations, metadata and a survey to a schema, in that order of authority.

mod alternatives;
mod derived;
mod members;
mod parents;
mod subtrees;
mod views;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

pub(crate) use members::Documents;
pub(crate) use views::{check_left_behind, fit_masks, follows};

use super::{
    Annotation, Channels, Conventions, DType, Declaration, Dim, DocumentSurveys, Encoding, Field, FieldPlace,
    FieldSurvey, Fields, OR, Schema, Survey,
};
use crate::error::{Error, Result};
use crate::limits::{MOST_DIMS, check_dims};
use crate::text::{nearest, quoted};

const FILE_FIELD: &str = "__file__";
pub(crate) const RECORD_FIELD: &str = "record";
/// Tells a feature list from a context feature of the same name.
pub(crate) const LIST_PREFIX: &str = "feature_lists/";

/// The metadata's description of each field, by name: complete declarations.
pub(crate) type MetadataFields = BTreeMap<String, Declaration>;

/// Makes a [`Field`] of each declaration, and fills in what that leaves out.
pub(crate) struct Resolver<'a> {
    pub survey: &'a Survey,
    pub documents: &'a DocumentSurveys,
    pub described: &'a MetadataFields,
    pub conventions: &'a Conventions,
    /// Whether the survey covers every record.
    pub complete: bool,
    /// Whether a mix of integers and floats becomes float64.
    pub widen: bool,
    /// Whether inferred encodings are undone.
    pub decode: bool,
}

impl Resolver<'_> {
    /// The schema, and warnings about declared names that no record had.
    pub fn schema(&self, fields: Option<&Fields>) -> Result<(Schema, Vec<String>)> {
        self.survey.check_stated_type()?;
        let fields = &*match fields {
            Some(fields) => self.expanded(fields)?,
            None => Cow::Owned(self.stored_names().iter().fold(Fields::new(), |all, name| all.select(name))),
        };
        let (mut schema, mut warnings, mut names) = (Schema::default(), Vec::new(), HashSet::new());
        for (name, declaration) in &fields.0 {
            if !names.insert(name) {
                return Err(Error::argument("this name is asked for twice").in_field(name));
            }
            let mut field = self.field(name, declaration).map_err(|error| error.in_field(name))?;
            if self.is_undecoded_json(&field) {
                field.dtype = DType::Bytes;
            }
            warnings.extend(match field.derived.as_ref().filter(|it| it.annotation.is_some()) {
                Some(derived) => derived.parts.first().and_then(|part| self.absence(part)),
                None => self.warning(name, declaration, fields),
            });
            schema.fields.push(field);
        }
        self.link_to_images(&mut schema.fields, fields)?;
        warnings.extend(self.survey.unknown_fields());
        Ok((schema, warnings))
    }

    /// Whether it gives the JSON of a document in JSON Lines. Declared as `str`, it would give a string's content.
    fn is_undecoded_json(&self, field: &Field) -> bool {
        let stored = self.survey.of(field).and_then(|it| it.stored_field.as_ref());
        self.survey.json.is_some()
            && (field.guessed_dtype && field.encoding.is_none())
            && stored.is_some_and(|it| it.encoding() == Some(Encoding::Json))
    }

    /// Whether reading more records could not change the schema of these fields.
    pub fn settles(&self, fields: &Fields) -> bool {
        fields.0.iter().all(|(name, declaration)| {
            let source = declaration.source.as_deref().unwrap_or(name);
            if let Some(annotation) = &declaration.annotation {
                return matches!(**annotation, Annotation::Geometry(_));
            }
            let declaration = declaration.stored_as.as_deref().unwrap_or(declaration);
            let seen = |name, steps| {
                let (name, place) =
                    self.locate(name, steps).filter(|(_, place)| *place != FieldPlace::Record)?;
                self.survey.get(name, place)
            };
            let (Some(dtype), Some(dims), Some(observed)) =
                (declaration.dtype, &declaration.dims, seen(source, declaration.steps > 0))
            else {
                return source == FILE_FIELD;
            };
            // An array in a tar archive has its encoding in its name.
            let is_array = self.survey.folds_case && observed.content.of(&Encoding::Npy).is_some();
            let encoding_is_open = declaration.encoding.is_none()
                && !is_array
                && dtype != DType::Bytes
                && (dtype != DType::Str || self.survey.folds_case)
                && observed.dtype(false) == DType::Bytes;
            !encoding_is_open && dims.iter().filter_map(Dim::source).all(|name| seen(name, false).is_some())
        })
    }

    /// Sorted, because the order of keys changes from record to record.
    fn stored_names(&self) -> Vec<String> {
        if self.survey.is_opaque() {
            return vec![RECORD_FIELD.to_owned()];
        }
        let described = || self.described.keys().filter_map(|name| Some((name, self.description(name)?)));
        let parts: HashSet<String> = described().flat_map(|(_, it)| it.stored_parts()).collect();
        let name = |(name, place): &(String, FieldPlace)| match place {
            FieldPlace::Steps if self.survey.get(name, FieldPlace::Value).is_some() => {
                format!("{LIST_PREFIX}{name}")
            }
            _ => name.clone(),
        };
        let mut names: Vec<String> =
            self.survey.fields.keys().map(name).filter(|name| !parts.contains(name)).collect();
        names.extend(described().map(|(name, _)| name.clone()));
        names.sort();
        names.dedup();
        names
    }

    /// Metadata that the records bear out.
    fn description(&self, name: &str) -> Option<&Declaration> {
        let it = self.described.get(name)?;
        let is_bytes = it.encoding.is_some() || it.dtype.is_some_and(DType::is_string);
        let observed =
            self.survey.get(it.source.as_deref()?, FieldPlace::Value).filter(|observed| observed.present > 0);
        // Undecoded, the shape that lies in another field would be lost.
        let usable = self.decode || it.dims.iter().flatten().all(|dim| dim.source().is_none());
        (usable && observed.is_none_or(|observed| (observed.dtype(false) == DType::Bytes) == is_bytes))
            .then_some(it)
    }

    fn locate<'n>(&'n self, source: &'n str, steps: bool) -> Option<(&'n str, FieldPlace)> {
        if let Some(stored) = self.description(source).and_then(|it| it.source.as_deref()) {
            return Some((stored, FieldPlace::Value));
        }
        let order = if steps {
            [FieldPlace::Steps, FieldPlace::Value]
        } else {
            [FieldPlace::Value, FieldPlace::Steps]
        };
        let list = source.strip_prefix(LIST_PREFIX).map(|name| (name, FieldPlace::Steps));
        let stored = order.map(|place| (source, place)).into_iter().chain(list);
        stored.into_iter().find(|&(name, place)| self.survey.get(name, place).is_some()).or(match source {
            RECORD_FIELD if self.survey.has_payloads() => Some((source, FieldPlace::Record)),
            FILE_FIELD => Some((source, FieldPlace::File)),
            _ => None,
        })
    }

    pub fn field(&self, name: &str, declaration: &Declaration) -> Result<Field> {
        match (&declaration.annotation, declaration.encoding) {
            (Some(annotation), _) => self.annotation(name, declaration, annotation),
            (_, Some(Encoding::Image(image)))
                if let Some(field) = self.image_of_pixels(name, declaration, image)? =>
            {
                Ok(field)
            }
            _ => self.plain_field(name, declaration),
        }
    }

    /// One that is its own stored values.
    fn plain_field(&self, name: &str, declaration: &Declaration) -> Result<Field> {
        if declaration.stored_as.is_some() || declaration.annotation.is_some() {
            return Err(Error::argument("only an image, boxes and keypoints are made from a declared array"));
        }
        let wanted = declaration.source.as_deref().unwrap_or(name);
        let unseen = (wanted, if declaration.steps > 0 { FieldPlace::Steps } else { FieldPlace::Value });
        let (source, place) = match self.locate(wanted, declaration.steps > 0) {
            Some(found) => found,
            None if let Some(root) = self.locate_parent(wanted) => {
                return self.parent(name, wanted, declaration, root);
            }
            None if wanted.contains(OR) => return self.alternatives(name, wanted, declaration),
            None if let Some(located) = self.locate_member(wanted) => {
                return self.member(name, wanted, declaration, &located);
            }
            None if self.survey.records == 0 || (may_be_absent(declaration) && !self.survey.is_opaque()) => {
                unseen
            }
            None => return Err(self.unknown(wanted)),
        };
        let nothing = FieldSurvey::default();
        self.observed_field(
            name,
            declaration,
            (source, place),
            self.survey.get(source, place).unwrap_or(&nothing),
        )
    }

    fn observed_field(
        &self,
        name: &str,
        declaration: &Declaration,
        (source, place): (&str, FieldPlace),
        observed: &FieldSurvey,
    ) -> Result<Field> {
        let wanted = declaration.source.as_deref().unwrap_or(name);
        let is_sparse = observed.stream.is_some_and(|stream| stream.sparse != Some(false));
        if declaration.encoding == Some(Encoding::Sparse) && observed.present > 0 && !is_sparse {
            return Err(Error::schema("it is not stored sparse").remedy("Declare it with tensor(...)"));
        }
        if matches!(declaration.encoding, Some(Encoding::Audio(_) | Encoding::Duration))
            && !observed.dtype(false).is_string()
            && !observed.is_empty()
        {
            return Err(
                Error::schema("it holds numbers, and no audio file").remedy("Read samples with tensor(...)")
            );
        }
        let mut base = self.base(declaration, self.description(wanted), observed, source, place);
        if let Some(Encoding::Image(image)) = &mut base.encoding
            && let Some(Encoding::Image(stated)) = observed.stored_field.as_ref().and_then(|it| it.encoding())
        {
            image.upright = image.upright.or(stated.upright);
        }
        let dtype = declaration
            .dtype
            .or(base.dtype)
            .ok_or_else(|| Error::argument("its dtype cannot be inferred: declare it"))?;
        // A flat list takes any shape; other steps are there whether or not they are declared.
        let is_flat = declaration.dims.is_some() && base.encoding.is_none();
        let least_steps =
            if is_flat && base.steps < 2 { usize::from(place == FieldPlace::Steps) } else { base.steps };
        let steps = declaration.steps.max(least_steps);
        let added = steps - declaration.steps;
        let dims = match &declaration.dims {
            Some(dims) if added == 0 => dims.clone(),
            Some(dims)
                if declaration.encoding.is_none()
                    && dims.iter().take_while(|dim| **dim == Dim::Any).count() >= added =>
            {
                dims[added..].to_vec()
            }
            Some(_) => {
                return Err(Error::schema("it has a value for each step")
                    .remedy("Wrap the declaration in steps(...)"));
            }
            None if steps > base.steps && base.encoding.is_none() => match &observed.stored_field {
                Some(stored_field) => stored_field.shape().into_iter().skip(steps).collect(),
                None => Vec::new(),
            },
            None => base.dims.unwrap_or_else(|| vec![Dim::Any]),
        };
        let field = Field {
            name: name.to_owned(),
            source: source.to_owned(),
            origin: None,
            place,
            dtype,
            stored_dtype: declaration.stored_dtype.or(base.stored_dtype).or(match base.encoding {
                Some(Encoding::TensorProto | Encoding::Npy | Encoding::Integer | Encoding::Sparse) | None => {
                    None
                }
                Some(Encoding::Image(image)) if image.channels == Channels::AsStored => {
                    base.dtype.filter(|&stored| {
                        stored != dtype
                            && (declaration.encoding.is_none() || dtype.size() > 2 || dtype.is_float())
                    })
                }
                Some(_) => base.dtype.filter(|&stored| stored != dtype && declaration.encoding.is_none()),
            }),
            dims,
            steps,
            encoding: base.encoding,
            normalization: declaration.normalization.clone(),
            is_undecoded: false,
            derived: None,
            follows: Vec::new(),
            default: declaration.default.clone(),
            class_names: declaration.class_names.clone().or(base.class_names),
            guessed_dtype: declaration.dtype.is_none() && self.description(wanted).is_none(),
            guessed_shape: declaration.dims.is_none() && self.description(wanted).is_none(),
            sniffed: declaration.encoding.is_none()
                && self.description(wanted).is_none()
                && observed
                    .stored_field
                    .as_ref()
                    .is_none_or(|it| it.decoded_as.as_ref().is_none_or(|it| it.dtype.is_none())),
        };
        if declaration.dims.is_none() {
            check_dims(field.shape().len())?;
        }
        // A typed container keeps each value's shape, so any of its dimensions can vary.
        // So does metadata that gives each file its own.
        let is_open = |it: &Declaration| it.dims.iter().flatten().filter(|dim| **dim == Dim::Any).count() > 1;
        if (observed.stored_field.is_none()
            && !self.description(wanted).is_some_and(|it| it.encoding.is_none() && is_open(it)))
            || field.encoding.is_some()
            || field.dims.iter().any(|dim| dim.source().is_some())
            || field.shape().len() > MOST_DIMS
        {
            field.check()?;
        }
        let unknown =
            |name: &&str| self.survey.records > 0 && self.survey.get(name, FieldPlace::Value).is_none();
        let missing = declaration.dims.iter().flatten().filter_map(Dim::source).find(unknown);
        missing.map_or(Ok(field), |name| Err(self.unknown(name)))
    }

    /// How the field is read where `declaration` is silent.
    fn base(
        &self,
        declaration: &Declaration,
        described: Option<&Declaration>,
        observed: &FieldSurvey,
        source: &str,
        place: FieldPlace,
    ) -> Declaration {
        let is_per_object = self.survey.is_per_object(source);
        let count = observed.count().filter(|_| place != FieldPlace::Value || !is_per_object);
        let list_steps = usize::from(place == FieldPlace::Steps);
        if let Some(stream) =
            observed.stream.filter(|_| declaration.encoding.is_none_or(|it| it == Encoding::Sparse))
        {
            // A tensor with a shape is an array, whatever the sample has shown.
            let is_dense = declaration.dims.is_some() && declaration.encoding.is_none();
            let base = stream.declaration();
            return Declaration { encoding: base.encoding.filter(|_| !is_dense), ..base };
        }
        if let Some(encoding) = declaration.encoding {
            let guess = observed.content.of(&encoding).filter(|_| encoding.describes_itself());
            let mut base =
                Declaration { steps: list_steps, encoding: Some(encoding), ..Declaration::tensor() };
            (base.dtype, base.dims) = (guess.map(|guess| guess.dtype), guess.map(|guess| guess.dims.clone()));
            if encoding.is_document() || encoding == Encoding::Integer {
                base = base.dtype(if encoding.is_document() { DType::Bytes } else { DType::Int64 }).shape([]);
            }
            if let Encoding::Image(mut image) = encoding {
                // TFDS keeps the four bytes of a float as the channels of a PNG.
                if let Some(packed) =
                    described.filter(|it| it.as_image().is_some() && it.stored_dtype.is_some())
                    && image.channels == Channels::AsStored
                {
                    (base.dtype, base.stored_dtype) = (packed.dtype, packed.stored_dtype);
                    base.dims.clone_from(&packed.dims);
                }
                let stored = base.dims.and_then(|dims| dims.last().cloned());
                base.dtype =
                    base.dtype.filter(|_| image.channels == Channels::AsStored).or(Some(DType::UInt8));
                base.dims = Some(image.dims(stored.unwrap_or(Dim::Any)));
                if image.size.is_some()
                    && image.channels == Channels::AsStored
                    && guess.is_some_and(|it| it.is_photo)
                {
                    image.interpolation = Some(image.filter(true));
                }
                base.encoding = Some(Encoding::Image(image));
            }
            return base;
        }
        let encoded = |natural: &Declaration| match declaration.dtype {
            None => self.decode,
            Some(DType::Bytes) => false,
            Some(_) if natural.encoding.is_some_and(|it| it.is_document()) => false,
            Some(_) if natural.dims.as_ref().is_some_and(|dims| dims.contains(&Dim::Fixed(0))) => true,
            Some(dtype) => natural.dtype.is_some_and(DType::is_string) == dtype.is_string(),
        };
        if let Some(stored_field) = observed.stored_field.as_ref().filter(|_| described.is_none()) {
            let stated = stored_field.decoded_as.clone().filter(|it| it.dtype.is_some() && it.dims.is_some());
            let sniffed = || {
                let found = match stored_field.encoding() {
                    Some(Encoding::Image(image)) if image.upright == Some(true) => {
                        observed.content.stated_image()
                    }
                    _ => observed.content.declaration(),
                };
                Some(Declaration { steps: stored_field.rank(), ..found? })
            };
            return stated.or_else(sniffed).filter(encoded).unwrap_or_else(|| stored_field.declaration());
        }
        match described {
            Some(it) if it.encoding.is_none() || encoded(it) => return it.clone(),
            Some(it) => {
                return Declaration {
                    steps: it.steps,
                    ..Declaration::tensor().dtype(DType::Bytes).shape([])
                };
            }
            None => {}
        }
        if let Some(natural) = observed.content.declaration().filter(encoded) {
            let is_list = count != Some(1) && !observed.has_at_most_one();
            return Declaration { steps: list_steps + usize::from(is_list || is_per_object), ..natural };
        }
        let dtype = if place == FieldPlace::File { DType::Str } else { observed.dtype(self.widen) };
        let dims = (count != Some(1)).then(|| count.map_or(Dim::Any, Dim::Fixed));
        Declaration { steps: list_steps, ..Declaration::tensor().dtype(dtype).shape(dims) }
    }

    fn records_seen(&self) -> &'static str {
        if self.complete { "no record" } else { "no sampled record" }
    }

    fn unknown(&self, source: &str) -> Error {
        let (names, alternatives) = (self.stored_names(), self.alternative_names(source));
        let is_near = |it: &&str| !nearest(it, names.iter().map(String::as_str)).is_empty();
        let mut remedy = suggestion(alternatives.into_iter().find(is_near).unwrap_or(source), &names);
        if !self.complete {
            remedy += " If it is rare, open with infer=\"all\" (--infer all), or declare its dtype, shape and default";
        }
        Error::schema(format!("{} has a field named {source:?}", self.records_seen())).remedy(remedy)
    }

    fn has_any(&self, source: &str) -> bool {
        self.alternative_names(source).into_iter().any(|name| self.is_seen(name))
    }

    fn absence(&self, part: &Field) -> Option<String> {
        (self.survey.records > 0 && !self.has_any(&part.source)).then(|| {
            format!(
                "{} has a field named {:?}, so {:?} is empty",
                self.records_seen(),
                part.source,
                part.name
            )
        })
    }

    /// A name that may be absent everywhere is allowed, but may well be a typo.
    fn warning(&self, name: &str, declaration: &Declaration, fields: &Fields) -> Option<String> {
        let source = declaration.source.as_deref().unwrap_or(name);
        if self.survey.records == 0 || self.has_any(source) || self.locate_parent(source).is_some() {
            return None;
        }
        let taken: HashSet<&str> =
            fields.0.iter().map(|(name, it)| it.source.as_deref().unwrap_or(name)).collect();
        let mut names = self.stored_names();
        if let Some(located) = self.locate_member(source) {
            let parent = &source[..source.len() - located.path.len()];
            names = located.survey.members.keys().map(|path| format!("{parent}{path}")).collect();
        }
        let near = nearest(source, names.iter().map(String::as_str).filter(|name| !taken.contains(name)));
        let text = format!("{} has a field named {source:?}", self.records_seen());
        match &declaration.default {
            _ if !near.is_empty() => Some(format!("{text}. Did you mean {}?", quoted(near))),
            None => Some(format!("{text}, so it is empty. If that is expected, give it default=None")),
            Some(default) if default.is_null() => None,
            Some(_) => {
                Some(format!("{text}, so its default stands in. Check the name against `unspool inspect`"))
            }
        }
    }
}

/// What to say of a name that is not among `names`.
pub(crate) fn suggestion(name: &str, names: &[String]) -> String {
    let near = nearest(name, names.iter().map(String::as_str));
    if near.is_empty() {
        let more = if names.len() > 12 { ", ..." } else { "" };
        format!("The fields are [{}{more}].", quoted(names.iter().take(12).map(String::as_str)))
    } else {
        format!("Did you mean {}?", quoted(near))
    }
}

/// Whether the declaration says all that is needed to read records without the field.
fn may_be_absent(declaration: &Declaration) -> bool {
    let Some(dims) = declaration.dims.as_ref().filter(|_| declaration.dtype.is_some()) else { return false };
    declaration.default.is_some()
        || declaration.steps > 0
        || (dims.first() == Some(&Dim::Any) && declaration.encoding.is_none_or(|it| !it.describes_itself()))
}

#[cfg(test)]
mod tests;
