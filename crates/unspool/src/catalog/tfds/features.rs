//! `features.json`, in its protobuf form and its older one, as declarations.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde_json::Value;

use super::{file_in, integer};
use crate::catalog::{read_json, read_text};
use crate::error::Result;
use crate::io::Client;
use crate::schema::{Channels, DType, Declaration, Dim, Encoding, Image, RAGGED_VALUES, Raw};

/// By the names of their fields.
pub(super) type Features = BTreeMap<String, Feature>;

#[derive(Default)]
pub(super) struct Feature {
    /// `None` for a class that is not known here, which is left to inference.
    pub declaration: Option<Declaration>,
    pub unit: Option<Unit>,
}

/// What else a feature's numbers depend on.
#[derive(PartialEq)]
pub(super) enum Unit {
    /// As TFDS names it, such as `REL_YXYX`.
    BoxFormat(String),
    SampleRate(i64),
}

impl fmt::Display for Unit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BoxFormat(format) => write!(out, "the box format {format}"),
            Self::SampleRate(rate) => write!(out, "the sample rate {rate}"),
        }
    }
}

pub(super) fn read(folder: &Path, client: &Client) -> Result<Option<Features>> {
    let Some(root) = read_json(&file_in(folder, "features.json"), client)? else { return Ok(None) };
    let mut walk = Walk { folder, client, features: Features::new() };
    walk.node(&root, &[], 0)?;
    Ok(Some(walk.features))
}

struct Walk<'a> {
    folder: &'a Path,
    client: &'a Client,
    features: Features,
}

impl Walk<'_> {
    /// `names` leads down to the node, through `steps` sequences.
    fn node(&mut self, node: &Value, names: &[&str], steps: usize) -> Result<()> {
        let Some((kind, content)) = kind_and_content(node) else {
            self.features.insert(names.join("/"), Feature::default());
            return Ok(());
        };
        let leaf = match kind {
            "featuresDict" => {
                let children = if node.get("content").is_some() || node.get("jsonFeature").is_some() {
                    &content
                } else {
                    &content["features"]
                };
                let mut children = children.as_object().into_iter().flatten();
                return children
                    .try_for_each(|(name, child)| self.node(child, &[names, &[name]].concat(), steps));
            }
            "sequence" => return self.node(&content["feature"], names, steps + 1),
            "translation" => {
                let variable = content["variableLanguagesPerExample"] == true
                    || node.to_string().contains("TranslationVariableLanguages");
                let languages: Vec<&str> =
                    content["languages"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
                for name in if variable { vec!["language", "translation"] } else { languages } {
                    self.add(
                        &[names, &[name]].concat(),
                        steps + usize::from(variable),
                        Declaration::tensor().dtype(DType::Str).shape([]),
                    );
                }
                return Ok(());
            }
            "text" => Some(Declaration::tensor().dtype(DType::Str).shape([])),
            "classLabel" => Some(Declaration {
                class_names: self.class_names(names)?,
                ..Declaration::tensor().dtype(DType::Int64).shape([])
            }),
            "boundingBox" => Some(Declaration::tensor().dtype(DType::Float32).shape([Dim::Fixed(4)])),
            "image" | "video" => image(&content, kind == "video"),
            _ => tensor(&content, &names.join("/")),
        };
        self.features.insert(names.join("/"), Feature { declaration: None, unit: unit(kind, &content) });
        leaf.into_iter().for_each(|leaf| self.add(names, steps + usize::from(kind == "video"), leaf));
        Ok(())
    }

    fn add(&mut self, names: &[&str], steps: usize, mut leaf: Declaration) {
        let name = names.join("/");
        let varies = leaf.dims.iter().flatten().any(|dim| dim.fixed().is_none());
        let source = leaf.source.take().unwrap_or_else(|| name.clone());
        // Such steps could not be told apart.
        if !((steps > 0 && varies && leaf.encoding.is_none()) || (steps > 1 && source != name)) {
            let source = if steps > 1 { source + RAGGED_VALUES } else { source };
            self.features.entry(name).or_default().declaration =
                Some(Declaration { steps, ..leaf.source(source) });
        }
    }

    fn class_names(&self, names: &[&str]) -> Result<Option<Vec<String>>> {
        let text = read_text(
            &file_in(self.folder, &(names.join("-").replace('/', ".") + ".labels.txt")),
            self.client,
        )?;
        Ok(text.map(|text| {
            text.split(['\n', '\r'])
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .map(str::to_owned)
                .collect()
        }))
    }
}

/// The kind of a node, by its name in the protobuf form.
fn kind_and_content(node: &Value) -> Option<(&'static str, Value)> {
    const KINDS: [(&str, &[&str]); 10] = [
        ("featuresDict", &["FeaturesDict"]),
        ("sequence", &["Sequence", "Dataset"]),
        ("tensor", &["Tensor", "Scalar"]),
        ("audio", &["Audio"]),
        ("text", &["Text"]),
        ("classLabel", &["ClassLabel"]),
        ("boundingBox", &["BBoxFeature"]),
        ("image", &["Image", "LabeledImage"]),
        ("video", &["Video"]),
        ("translation", &["Translation", "TranslationVariableLanguages"]),
    ];
    if let Some((kind, _)) = KINDS.iter().find(|(kind, _)| node.get(kind).is_some()) {
        return Some((kind, node[kind].clone()));
    }
    let class = node["type"].as_str().or(node["pythonClassName"].as_str())?.rsplit('.').next()?;
    let content = node
        .get("content")
        .cloned()
        .or_else(|| serde_json::from_str(node["jsonFeature"]["json"].as_str()?).ok())?;
    Some((KINDS.iter().find(|(_, classes)| classes.contains(&class))?.0, content))
}

fn unit(kind: &str, content: &Value) -> Option<Unit> {
    match kind {
        "boundingBox" => {
            Some(Unit::BoxFormat(content["bboxFormat"].as_str().unwrap_or("REL_YXYX").to_owned()))
        }
        "audio" => integer(&content["sampleRate"]).or(integer(&content["sample_rate"])).map(Unit::SampleRate),
        _ => None,
    }
}

fn dims(content: &Value) -> Vec<Dim> {
    let sizes = content["shape"].as_array().or(content["shape"]["dimensions"].as_array());
    sizes
        .into_iter()
        .flatten()
        .map(|size| integer(size).and_then(|size| size.try_into().ok()).map_or(Dim::Any, Dim::Fixed))
        .collect()
}

fn image(content: &Value, is_video: bool) -> Option<Declaration> {
    let dtype: DType = content["dtype"].as_str().unwrap_or("uint8").parse().ok()?;
    let dims = dims(content).get(usize::from(is_video)..)?.to_vec();
    let channels = match dims[..] {
        [_, _, Dim::Fixed(count @ 1..=4)] if dtype != DType::Float32 => Channels::Count(count),
        [_, _, _] => Channels::AsStored,
        _ => return None,
    };
    let image = Declaration::image(Image::default().channels(channels)).dtype(dtype).shape(dims);
    matches!(dtype, DType::UInt8 | DType::UInt16 | DType::Float32)
        .then_some(Declaration { stored_dtype: Some(dtype).filter(|&it| it == DType::Float32), ..image })
}

fn tensor(content: &Value, name: &str) -> Option<Declaration> {
    let (dtype, layout) = match content["dtype"].as_str().unwrap_or("int64") {
        "string" | "str" | "object" => (DType::Bytes, Raw::PLAIN),
        "bfloat16" => (DType::Float32, Raw { bfloat16: true, ..Raw::PLAIN }),
        other => (other.parse().ok()?, Raw::PLAIN),
    };
    let encoding = match content["encoding"].as_str().unwrap_or("none").to_lowercase().as_str() {
        "none" | "" => None,
        "bytes" => Some(Encoding::Raw(layout)),
        "zlib" => Some(Encoding::Zlib(layout)),
        _ => return None,
    };
    let mut leaf = Declaration { encoding, ..Declaration::tensor().dtype(dtype) };
    let mut dims = dims(content);
    if dims.iter().filter(|dim| **dim == Dim::Any).count() > 1 {
        let rank = dims.len();
        for (axis, dim) in dims.iter_mut().enumerate().filter(|(_, dim)| **dim == Dim::Any) {
            *dim = Dim::Listed { source: format!("{name}/shape"), axis, rank };
        }
        leaf = leaf.source(format!("{name}/value"));
    }
    leaf.stored_dtype = (dtype == DType::UInt64 && encoding.is_none()).then_some(dtype);
    (encoding.is_none() || !dtype.is_string()).then(|| leaf.shape(dims))
}
