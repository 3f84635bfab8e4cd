//! Declarations as JSON: the form of schema files, and the way that Python's reach the engine.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::{DType, Declaration, Dim, Encoding, Fields, Number, Raw, Schema};
use crate::error::{Error, Result};

const VERSION: u64 = 1;
const KEYS: &str = "source, dtype, shape, steps, encoding, default, byte_order, fixed_length";

impl Fields {
    /// Reads a schema file: what `unspool inspect --json` prints, or only its `schema` member.
    pub fn from_json(text: &str) -> Result<Self> {
        let root: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::argument(format!("the schema is not JSON: {error}")))?;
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

fn declaration_json(declaration: &Declaration) -> Value {
    let mut out = json!({"dtype": declaration.dtype.map(DType::name)});
    if let Some(dims) = &declaration.dims {
        let dim = |dim: &Dim| match dim {
            Dim::Fixed(size) => json!(size),
            Dim::Any => Value::Null,
            Dim::Field(name) => json!(name),
        };
        out["shape"] =
            declaration.steps.then_some(Value::Null).into_iter().chain(dims.iter().map(dim)).collect();
    }
    if declaration.steps {
        out["steps"] = json!(true);
    }
    if let Some(encoding) = &declaration.encoding {
        out["encoding"] = json!(encoding.name());
        let Encoding::Raw(raw) = encoding;
        if raw.big_endian {
            out["byte_order"] = json!("big");
        }
        if raw.bfloat16 {
            out["dtype"] = json!("bfloat16");
        }
        if let Some(length) = raw.fixed_length {
            out["fixed_length"] = json!(length);
        }
    }
    if let Some(source) = &declaration.source {
        out["source"] = json!(source);
    }
    if let Some(default) = &declaration.default {
        out["default"] = default.clone();
    }
    out
}

fn declaration(value: &Value) -> Result<Declaration> {
    if let Some(source) = value.as_str() {
        return Ok(Declaration::stored(source));
    }
    let members = value.as_object().ok_or_else(|| expected("a stored name or a declaration", value))?;
    let (mut out, mut raw, mut encoding) = (Declaration::tensor(), Raw::default(), None);
    for (key, value) in members {
        let text = || value.as_str().ok_or_else(|| expected(&format!("text for {key:?}"), value));
        match key.as_str() {
            "default" => out.default = Some(value.clone()),
            _ if value.is_null() && KEYS.split(", ").any(|known| known == key) => {}
            "source" => out.source = Some(text()?.to_owned()),
            "dtype" if value == "bfloat16" => (out.dtype, raw.bfloat16) = (Some(DType::Float32), true),
            "dtype" => out.dtype = Some(text()?.parse()?),
            "shape" => out.dims = Some(dims(value)?),
            "steps" => {
                out.steps = value.as_bool().ok_or_else(|| expected("true or false for \"steps\"", value))?
            }
            "encoding" => encoding = Some(text()?),
            "byte_order" if value == "big" || value == "little" => raw.big_endian = value == "big",
            "byte_order" => return Err(expected("\"big\" or \"little\"", value)),
            "fixed_length" => {
                raw.fixed_length = Some(size(value).ok_or_else(|| expected("a length", value))?)
            }
            _ => {
                return Err(
                    Error::argument(format!("a declaration has no {key:?}")).remedy(format!("Use {KEYS}"))
                );
            }
        }
    }
    out.encoding = match encoding {
        Some("raw") => Some(Encoding::Raw(raw)),
        Some(other) => {
            return Err(Error::argument(format!("{other:?} is not an encoding")).remedy("Use \"raw\""));
        }
        None if raw != Raw::default() => {
            return Err(Error::argument(
                "bfloat16, a byte order and a fixed length belong to the raw encoding",
            ));
        }
        None => None,
    };
    if out.steps
        && let Some(dims) = &mut out.dims
    {
        if dims.first() != Some(&Dim::Any) {
            return Err(Error::argument("a shape with steps starts with null, for their number"));
        }
        dims.remove(0);
    }
    Ok(out)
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

/// A number, a bool, or the name of a float that JSON lacks.
pub(crate) fn number_of_json(value: &Value) -> Option<Number> {
    match value {
        Value::Bool(value) => Some(Number::Int((*value).into())),
        Value::Number(value) => value.as_i128().map(Number::Int).or(value.as_f64().map(Number::Float)),
        Value::String(name) => name.parse().ok().filter(|value: &f64| !value.is_finite()).map(Number::Float),
        _ => None,
    }
}
