//! slovnet: a tree of modules in `model.json`, whose leaves describe the members `arrays/<id>.bin`.

use std::collections::HashMap;

use serde_json::Value as Json;

use super::archive::{Members, Writer, parse};
use super::dtype::TensorDType;
use super::save::Output;
use super::{Pack, PackFormat, Tensor};
use crate::error::{Error, Result};
use crate::text::{nearest, quoted, shape_text};

pub(super) const MODEL: &str = "model.json";

pub(super) fn is_array(member: &str) -> bool {
    let id = member.strip_prefix("arrays/").and_then(|rest| rest.strip_suffix(".bin"));
    id.is_some_and(|id| id.parse::<u64>().is_ok())
}

/// A leaf whose elements are in the pack.
struct Weight {
    /// The keys and positions that lead to it, with dots between.
    path: String,
    kind: TensorDType,
    big_endian: bool,
    shape: Vec<usize>,
    member: String,
}

/// `wrong` makes the error for a leaf that means nothing.
fn weights(model: &str, wrong: fn(String) -> Error) -> Result<Vec<Weight>> {
    let mut found = Vec::new();
    gather(&parse(model)?, &mut Vec::new(), wrong, &mut found)?;
    Ok(found)
}

fn gather(
    node: &Json,
    path: &mut Vec<String>,
    wrong: fn(String) -> Error,
    found: &mut Vec<Weight>,
) -> Result<()> {
    // The key alone does not tell: `emb.shape` is a module.
    if let (Json::Array(shape), Json::String(dtype)) = (&node["shape"], &node["dtype"]) {
        if node["array"].is_null() {
            return Ok(());
        }
        let path = path.join(".");
        let invalid = |key: &str| wrong(format!("{MODEL} has {} as its {key}", node[key])).in_field(&path);
        let id = node["array"].as_u64().ok_or_else(|| invalid("array"))?;
        let shape = shape.iter().map(|dim| usize::try_from(dim.as_u64()?).ok()).collect::<Option<_>>();
        let shape = shape.ok_or_else(|| invalid("shape"))?;
        let (kind, big_endian) = TensorDType::of_numpy(dtype);
        if matches!(kind, TensorDType::Unreadable(_)) {
            return Err(
                Error::format(format!("the dtype {dtype:?} in {MODEL} is not supported")).in_field(&path)
            );
        }
        found.push(Weight { path, kind, big_endian, shape, member: format!("arrays/{id}.bin") });
        return Ok(());
    }
    let mut descend = |step: String, child: &Json| {
        path.push(step);
        gather(child, path, wrong, found).map(|()| drop(path.pop()))
    };
    match node {
        Json::Object(children) => children.iter().try_for_each(|(key, child)| descend(key.clone(), child)),
        Json::Array(children) => {
            children.iter().enumerate().try_for_each(|(at, child)| descend(at.to_string(), child))
        }
        _ => Ok(()),
    }
}

pub(super) fn read(members: &mut Members<'_>) -> Result<Pack<'static>> {
    let model = members.document(MODEL)?;
    let tensor = |Weight { path, kind, big_endian, shape, member }| {
        let range = members.take(&member).map_err(|error| error.in_field(&path))?;
        let mut tensor = Tensor::in_range(&path, kind, shape, members.file, range)?;
        tensor.big_endian = big_endian;
        Ok(tensor)
    };
    let tensors = weights(&model, Error::corrupt)?.into_iter().map(tensor).collect::<Result<_>>()?;
    Ok(Pack {
        format: Some(PackFormat::Slovnet),
        tensors,
        documents: vec![("model".to_owned(), model)],
        ..Pack::default()
    })
}

pub(super) fn write(pack: &Pack<'_>, out: &mut Output<'_>) -> Result<()> {
    let model = pack.document("model").ok_or_else(|| {
        Error::schema("a slovnet pack needs a document \"model\", the tree that describes its tensors")
            .remedy("Add it, or save as safetensors")
    })?;
    let weights = weights(model, Error::schema)?;
    let tensors = matched(&weights, &pack.tensors)?;
    let mut writer = Writer::start(pack, PackFormat::Slovnet, out)?;
    let mut written: HashMap<&str, (&Weight, &Tensor<'_>)> = HashMap::new();
    for (weight, tensor) in weights.iter().zip(tensors) {
        match written.insert(&weight.member, (weight, tensor)) {
            None => writer.add(&weight.member, |out| {
                if weight.big_endian {
                    Ok(out.write_all(&stored(weight, tensor)?)?)
                } else {
                    tensor.write(out)
                }
            })?,
            Some((earlier, twin)) if stored(earlier, twin)? != stored(weight, tensor)? => {
                let cause =
                    format!("it shares {} with {:?}, but their values differ", weight.member, earlier.path);
                return Err(Error::schema(cause)
                    .remedy("Give it an array id of its own in the tree")
                    .in_field(&weight.path));
            }
            Some(_) => {}
        }
    }
    writer.finish(pack.vocabs.iter(), &pack.others)
}

fn stored(weight: &Weight, tensor: &Tensor<'_>) -> Result<Vec<u8>> {
    let mut elements = tensor.read()?;
    if weight.big_endian {
        weight.kind.swap(&mut elements);
    }
    Ok(elements)
}

/// The tensor of each weight, if there is exactly that.
fn matched<'t, 'a>(weights: &[Weight], tensors: &'t [Tensor<'a>]) -> Result<Vec<&'t Tensor<'a>>> {
    let mut unused: HashMap<&str, _> = tensors.iter().map(|tensor| (tensor.name(), tensor)).collect();
    let found: Vec<_> = weights.iter().map(|weight| unused.remove(&*weight.path)).collect();
    if let Some(tensor) = tensors.iter().find(|tensor| unused.contains_key(tensor.name())) {
        let remedy = match &nearest(tensor.name(), weights.iter().map(|weight| &*weight.path))[..] {
            [] => "Remove it, or add a leaf with its shape, dtype and array id".to_owned(),
            names => format!("The nearest are {}", quoted(names.iter().copied())),
        };
        return Err(Error::schema(format!("{MODEL} has no stored weight at this path"))
            .remedy(remedy)
            .in_field(tensor.name()));
    }
    let check = |(weight, tensor): (&Weight, Option<&'t Tensor<'a>>)| {
        tensor.filter(|tensor| tensor.kind == weight.kind && tensor.shape == weight.shape).ok_or_else(|| {
            let found = tensor.map_or("missing".to_owned(), Tensor::form);
            Error::schema(format!(
                "the tensor is {found} where {MODEL} says {} {}",
                weight.kind,
                shape_text(&weight.shape)
            ))
            .remedy("Change the tensor, or its leaf in the document \"model\"")
            .in_field(&weight.path)
        })
    };
    weights.iter().zip(found).map(check).collect()
}
