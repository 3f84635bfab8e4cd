//! Declarations as JSON: the form of schema files, and the way that Python's reach the engine.
//!
//! It is mapped by hand, since an error must name the key and what it takes, and keys depend on each other.

mod annotation;
mod audio;
mod image;

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::{DType, Declaration, Dim, Encoding, Fields, Image, Number, Raw, Schema};
use crate::error::{Error, Result};

const VERSION: u64 = 1;
const KEYS: &str = "source, dtype, shape, steps, encoding, default, stored_dtype, class_names, byte_order, \
    fixed_length, stored_as";

impl Fields {
    /// Reads a schema file: what `unspool inspect --json` prints, or only its `schema` member.
    pub fn from_json(text: &str) -> Result<Self> {
        let root: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            let error = Error::argument(format!("the schema is not JSON: {error}"));
            if text.contains("NaN") { error.remedy("Write NaN in quotes, as \"NaN\"") } else { error }
        })?;
        let fields = match root.get("version").and_then(Value::as_u64) {
            Some(VERSION) => &root["schema"],
            Some(other) => {
                return Err(
                    Error::format(format!("the schema file has version {other}")).remedy("Upgrade unspool")
                );
            }
            None => &root,
        };
        let fields = fields.as_object().ok_or_else(|| expected("an object of fields by name", fields))?;
        let read = |(name, value): (&String, &Value)| {
            Ok((name.clone(), declaration(value).map_err(|error| error.in_field(name))?))
        };
        fields.iter().map(read).collect::<Result<_>>().map(Self)
    }
}

impl Schema {
    /// A schema file that [`Fields::from_json`] reads back.
    pub fn to_json(&self) -> Value {
        let entry = |field: &super::Field| {
            let mut declaration = field.declaration();
            declaration.source.take_if(|source| *source == field.name);
            (field.name.clone(), declaration_json(&declaration))
        };
        json!({"version": VERSION, "schema": self.fields.iter().map(entry).collect::<Map<_, _>>()})
    }
}

// Written out, since a derive would be part of the public interface.
#[doc(hidden)]
impl Serialize for DType {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

#[doc(hidden)]
impl<'de> Deserialize<'de> for DType {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map_err(D::Error::custom)
    }
}

#[doc(hidden)]
impl Serialize for Declaration {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        declaration_json(self).serialize(out)
    }
}

#[doc(hidden)]
impl<'de> Deserialize<'de> for Declaration {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        declaration(&Value::deserialize(input)?).map_err(D::Error::custom)
    }
}

fn declaration_json(declaration: &Declaration) -> Value {
    let mut out = json!({"dtype": declaration.dtype.map(DType::name)});
    if let Some(dims) = &declaration.dims {
        let dim = |dim: &Dim| match dim {
            Dim::Fixed(size) => json!(size),
            Dim::Any => Value::Null,
            Dim::Field(name) => json!(name),
            Dim::Listed { source, axis, rank } => json!({"source": source, "axis": axis, "rank": rank}),
        };
        out["shape"] =
            std::iter::repeat_n(Value::Null, declaration.steps).chain(dims.iter().map(dim)).collect();
    }
    let mut set = |key: &str, value: Option<Value>| value.into_iter().for_each(|value| out[key] = value);
    set(
        "steps",
        (declaration.steps > 0)
            .then(|| if declaration.steps == 1 { json!(true) } else { json!(declaration.steps) }),
    );
    set("encoding", declaration.encoding.map(|encoding| json!(encoding.name())));
    set("stored_dtype", declaration.stored_dtype.map(|dtype| json!(dtype.name())));
    match declaration.encoding {
        Some(Encoding::Raw(raw) | Encoding::Zlib(raw)) => {
            set("byte_order", raw.big_endian.then(|| json!("big")));
            set(
                if declaration.stored_dtype.is_some() { "stored_dtype" } else { "dtype" },
                raw.bfloat16.then(|| json!("bfloat16")),
            );
            set("fixed_length", raw.fixed_length.map(Value::from));
        }
        Some(Encoding::Image(options)) => {
            image::members(&options, declaration.normalization.as_deref())
                .for_each(|(key, value)| set(key, Some(value)));
        }
        Some(Encoding::Audio(options)) => {
            audio::members(&options).into_iter().for_each(|(key, it)| set(key, it))
        }
        _ => {}
    }
    set("stored_as", declaration.stored_as.as_deref().map(declaration_json));
    for (key, value) in declaration.annotation.iter().flat_map(|it| annotation::members(it)) {
        set(&key, Some(value));
    }
    set("source", declaration.source.as_deref().map(Value::from));
    set("default", declaration.default.clone());
    set("class_names", declaration.class_names.as_deref().map(Value::from));
    out
}

fn declaration(value: &Value) -> Result<Declaration> {
    if let Some(source) = value.as_str() {
        return Ok(Declaration::stored(source));
    }
    let members = value.as_object().ok_or_else(|| expected("a stored name or a declaration", value))?;
    let (mut out, mut raw, mut image) = (Declaration::tensor(), Raw::PLAIN, Image::AS_STORED);
    let (mut normalization, mut annotation) = (None, annotation::of_name(&value["encoding"]));
    let is_audio = value["encoding"] == "audio";
    for (key, value) in members {
        let wrong = |what: &str| expected(&format!("{what} for {key:?}"), value);
        let is_among = |keys: &str| keys.split(", ").any(|known| known == key);
        let text = || value.as_str().ok_or_else(|| wrong("text"));
        let mut dtype = || {
            raw.bfloat16 |= value == "bfloat16";
            text()?.replace("bfloat16", "float32").parse().map(Some)
        };
        match key.as_str() {
            "default" => out.default = Some(value.clone()),
            _ if is_audio && is_among(audio::KEYS) => {}
            _ if value.is_null() && [KEYS, image::KEYS, annotation::KEYS].into_iter().any(is_among) => {}
            "source" => out.source = Some(text()?.to_owned()),
            "dtype" => out.dtype = dtype()?,
            "stored_dtype" => out.stored_dtype = dtype()?,
            "shape" => out.dims = Some(dims(value)?),
            "steps" => {
                out.steps = value
                    .as_bool()
                    .map(usize::from)
                    .or(size(value))
                    .filter(|&depth| depth < 64)
                    .ok_or_else(|| wrong("true, false or a depth"))?
            }
            "class_names" => out.class_names = member(key, value, "a list of names")?,
            "stored_as" => out.stored_as = Some(Arc::new(declaration(value)?)),
            "encoding" if annotation.is_some() => {}
            "encoding" => out.encoding = Some(encoding(text()?)?),
            "byte_order" if value == "big" || value == "little" => raw.big_endian = value == "big",
            "byte_order" => return Err(wrong("\"big\" or \"little\"")),
            "fixed_length" => raw.fixed_length = member(key, value, "a length")?,
            _ if is_among(annotation::KEYS) => annotation::read(key, value, annotation.as_mut())?,
            _ if is_among(image::KEYS) => image::read(key, value, &mut image, &mut normalization)?,
            _ if is_among(audio::KEYS) => {
                return Err(Error::argument(format!("{key:?} belongs to the audio encoding")));
            }
            _ => {
                return Err(Error::argument(format!("a declaration has no {key:?}")).remedy(format!(
                    "Use {KEYS}, {}, {}",
                    if is_audio { audio::KEYS } else { image::KEYS },
                    annotation::KEYS
                )));
            }
        }
    }
    out.annotation = annotation.map(Arc::new);
    if let Some(array) = out.stored_as.take() {
        out = out.stored_as(Arc::unwrap_or_clone(array));
    }
    if let Some(dims) = &mut out.dims {
        if dims.iter().take_while(|dim| **dim == Dim::Any).count() < out.steps {
            return Err(Error::argument("a shape with steps starts with null, for their number"));
        }
        dims.drain(..out.steps);
    }
    match &mut out.encoding {
        Some(Encoding::Raw(layout) | Encoding::Zlib(layout)) => std::mem::swap(layout, &mut raw),
        Some(Encoding::Image(options)) => {
            let mut implied = Declaration::image(image);
            out.normalization = normalization.take().map(Arc::new);
            implied.dtype = out.normalization.as_ref().map(|_| DType::Float32).or(implied.dtype);
            (out.dtype, out.dims) = (out.dtype.or(implied.dtype), out.dims.or(implied.dims));
            std::mem::swap(options, &mut image);
        }
        Some(Encoding::Audio(options)) => {
            *options = audio::read(value)?;
            (out.dtype, out.dims) = (out.dtype.or(Some(DType::Float32)), out.dims.or(Some(options.dims())));
        }
        Some(Encoding::Duration) => {
            (out.dtype, out.dims) = (out.dtype.or(Some(DType::Float64)), out.dims.or(Some(Vec::new())));
        }
        _ => {}
    }
    if raw != Raw::PLAIN {
        return Err(Error::argument("bfloat16, a byte order and a fixed length belong to the raw encoding"));
    }
    if image != Image::AS_STORED || normalization.is_some() {
        return Err(Error::argument(format!("{} belong to the image encoding", image::KEYS)));
    }
    Ok(out)
}

fn member<T: DeserializeOwned>(key: &str, value: &Value, what: &str) -> Result<T> {
    T::deserialize(value).map_err(|_| expected(&format!("{what} for {key:?}"), value))
}

/// The choice that `value` names.
fn named<T: Copy>(choices: &[(&str, T)], key: &str, value: &Value) -> Result<T> {
    choices.iter().find(|(name, _)| value == name).map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        let (others, last) = names.split_at(names.len() - 1);
        expected(&format!("{} or {} for {key:?}", others.join(", "), last[0]), value)
    })
}

fn name_of<T: PartialEq>(choices: &[(&'static str, T)], choice: T) -> &'static str {
    choices.iter().find(|(_, known)| *known == choice).map_or("", |(name, _)| name)
}

fn encoding(name: &str) -> Result<Encoding> {
    Encoding::ALL.into_iter().find(|encoding| encoding.name() == name).ok_or_else(|| {
        let known = crate::text::quoted(Encoding::ALL.iter().map(Encoding::name).chain([
            "boxes",
            "keypoints",
            "geometry",
        ]));
        Error::argument(format!("{name:?} is not an encoding")).remedy(format!("Use one of {known}"))
    })
}

fn size(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

fn dims(shape: &Value) -> Result<Vec<Dim>> {
    let dim = |value: &Value| match value {
        Value::Null => Ok(Dim::Any),
        Value::String(name) => Ok(Dim::Field(name.clone())),
        _ => size(value)
            .map(Dim::Fixed)
            .or_else(|| {
                Some(Dim::Listed {
                    source: value["source"].as_str()?.to_owned(),
                    axis: size(&value["axis"])?,
                    rank: size(&value["rank"])?,
                })
            })
            .ok_or_else(|| expected("a size, null or a field's name as a dimension", value)),
    };
    shape.as_array().ok_or_else(|| expected("a list of dimensions", shape))?.iter().map(dim).collect()
}

fn expected(what: &str, found: &Value) -> Error {
    Error::argument(format!("expected {what}, found {:.60}", found.to_string()))
}

/// Text, or `{"base64": ...}`, as `unspool cat` prints bytes.
pub(crate) fn bytes_of_json(value: &Value) -> Option<Vec<u8>> {
    match value {
        Value::String(text) => Some(text.clone().into_bytes()),
        _ => BASE64_STANDARD.decode(value.get("base64")?.as_str()?).ok(),
    }
}

/// The floats that JSON lacks, by the names that Python gives them. We write those as strings.
pub(crate) const NON_FINITE: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

/// `None` for a float that JSON has.
#[inline]
pub(crate) fn non_finite_name(value: f64) -> Option<&'static str> {
    let is_same = |other: f64| other == value || (other.is_nan() && value.is_nan());
    NON_FINITE.into_iter().find(|(_, other)| is_same(*other)).map(|(name, _)| name)
}

/// A number, a bool, or the name of a float that JSON lacks.
pub(crate) fn number_of_json(value: &Value) -> Option<Number> {
    match value {
        Value::Bool(value) => Some(Number::Int((*value).into())),
        Value::Number(value) => value.as_i128().map(Number::Int).or(value.as_f64().map(Number::Float)),
        Value::String(name) => name.parse().ok().filter(|value: &f64| !value.is_finite()).map(Number::Float),
        _ => None,
    }
}
