//! safetensors: the u64 size of a JSON header, that header, and all elements back to back.
//!
//! The header's `__metadata__` maps strings to strings. Keys with one of our prefixes hold what else
//! a pack has, and all other keys together are the document "metadata".
//!
//! The `safetensors` crate wants the whole file as one slice, and tensors here are read on demand.

use std::cmp::Reverse;
use std::io::Write;
use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value as Json, json};

use super::dtype::TensorDType;
use super::file::PackFile;
use super::tensor::TensorData;
use super::{Pack, PackFormat, Tensor, cannot_hold, check_size, json_text};
use crate::error::{Error, Result};

/// The reference library's limit.
const MOST_HEADER: u64 = 100_000_000;
const METADATA: &str = "__metadata__";
const PLAIN: &str = "metadata";
/// For JSON text, a JSON list of strings, and base64.
const DOCUMENTS: &str = "unspool.documents.";
const VOCABS: &str = "unspool.vocabs.";
const OTHERS: &str = "unspool.files.";
/// The key and value that say what those three mean.
const VERSION: (&str, &str) = ("unspool.version", "1");

pub(super) fn recognise(head: &[u8]) -> bool {
    let Some((size, text)) = head.split_first_chunk() else { return false };
    let inside = text.trim_ascii_start().strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    (2..1 << 32).contains(&u64::from_le_bytes(*size)) && matches!(inside, Some([] | [b'"' | b'}', ..]))
}

pub(super) fn read(file: &PackFile) -> Result<Pack<'static>> {
    let mut size = [0; 8];
    file.read_at(&mut size, 0)?;
    let start = u64::from_le_bytes(size).saturating_add(8);
    let Some(room) = file.size().checked_sub(start) else {
        return Err(Error::damaged(format!("the file is truncated: its header would end at offset {start}")));
    };
    check_size(start - 8, MOST_HEADER, "bytes in a safetensors header")?;
    let header: Map<String, Json> = serde_json::from_slice(&file.read(8..start)?)
        .map_err(|error| Error::damaged(format!("the safetensors header is malformed: {error}")))?;
    let (mut pack, mut ranges) =
        (Pack { format: Some(PackFormat::Safetensors), ..Pack::default() }, Vec::new());
    for (name, entry) in &header {
        if name == METADATA {
            read_metadata(entry, &mut pack)?;
            continue;
        }
        let (kind, shape, range) = describe(entry, room).map_err(|error| error.in_field(name))?;
        pack.tensors.push(Tensor::in_range(name, kind, shape, file, start + range.start..start + range.end)?);
        ranges.push((range.start, range.end));
    }
    ranges.sort_unstable();
    let mut end = 0;
    for range in ranges.into_iter().chain([(room, room)]) {
        if range.0 != end {
            let what = if range.0 < end { "two tensors share" } else { "no tensor has" };
            return Err(Error::damaged(format!("{what} the bytes at offset {}", start + end.min(range.0))));
        }
        end = range.1;
    }
    Ok(pack)
}

/// `room` is the bytes that follow the header.
fn describe(entry: &Json, room: u64) -> Result<(TensorDType, Vec<usize>, Range<u64>)> {
    let malformed = |key: &str| Error::damaged(format!("the header has {} as its {key}", entry[key]));
    let numbers =
        |key: &str| serde_json::from_value::<Vec<usize>>(entry[key].clone()).map_err(|_| malformed(key));
    let code = entry["dtype"].as_str().ok_or_else(|| malformed("dtype"))?;
    let kind = TensorDType::of_safetensors(code)
        .ok_or_else(|| Error::format(format!("the dtype {code:?} is not supported")))?;
    match numbers("data_offsets")?[..] {
        [_, end] if end as u64 > room => Err(Error::damaged(format!(
            "the file is truncated: the tensor ends {} bytes past it",
            end as u64 - room
        ))),
        [start, end] if start <= end => Ok((kind, numbers("shape")?, start as u64..end as u64)),
        _ => Err(malformed("data_offsets")),
    }
}

fn read_metadata(metadata: &Json, pack: &mut Pack<'_>) -> Result<()> {
    let malformed = |key: &str| Error::damaged("this entry of the metadata is malformed").in_field(key);
    let entries = match metadata {
        Json::Null => return Ok(()),
        other => other.as_object().ok_or_else(|| malformed(METADATA))?,
    };
    if let Some(version) = entries.get(VERSION.0).filter(|&version| version != VERSION.1) {
        let cause =
            format!("its documents and word lists have version {version}, and only {} is known", VERSION.1);
        return Err(Error::format(cause).remedy("Upgrade unspool"));
    }
    // Where another tool has added keys beside a document of ours with their name, both are kept.
    let has_plain = entries.keys().any(|key| !is_ours(key));
    let mut plain = Map::new();
    for (key, value) in entries {
        let text = || value.as_str().ok_or_else(|| malformed(key));
        if let Some(name) = key.strip_prefix(DOCUMENTS).filter(|&name| name != PLAIN || !has_plain) {
            let document = json_text(text()?.as_bytes()).map_err(|error| error.in_field(key))?;
            pack.documents.push((name.to_owned(), document));
        } else if let Some(name) = key.strip_prefix(VOCABS) {
            pack.vocabs.push((name.to_owned(), serde_json::from_str(text()?).map_err(|_| malformed(key))?));
        } else if let Some(name) = key.strip_prefix(OTHERS) {
            let bytes = BASE64_STANDARD.decode(text()?).map_err(|_| malformed(key))?;
            pack.others.push(Tensor::opaque(name, bytes.len() as u64, TensorData::Memory(bytes.into()))?);
        } else if key != VERSION.0 {
            plain.insert(key.clone(), value.clone());
        }
    }
    if has_plain {
        pack.documents.push((PLAIN.to_owned(), format!("{:#}", Json::Object(plain))));
    }
    Ok(())
}

fn is_ours(key: &str) -> bool {
    key == VERSION.0 || [DOCUMENTS, VOCABS, OTHERS].iter().any(|prefix| key.starts_with(prefix))
}

fn metadata(pack: &Pack<'_>) -> Result<Map<String, Json>> {
    let mut entries = Map::new();
    for (name, text) in &pack.documents {
        let is_plain = |plain: &Map<String, Json>| {
            !plain.is_empty() && plain.iter().all(|(key, value)| value.is_string() && !is_ours(key))
        };
        match (name == PLAIN).then(|| serde_json::from_str(text).ok()).flatten().filter(is_plain) {
            Some(plain) => entries.extend(plain),
            None => entries.extend([(format!("{DOCUMENTS}{name}"), json!(text))]),
        }
    }
    for (name, words) in &pack.vocabs {
        entries.insert(format!("{VOCABS}{name}"), json!(words).to_string().into());
    }
    for other in &pack.others {
        check_size(other.size() as u64, MOST_HEADER, "bytes in a safetensors header")
            .map_err(|error| error.in_field(other.name()))?;
        entries.insert(format!("{OTHERS}{}", other.name()), BASE64_STANDARD.encode(other.read()?).into());
    }
    if entries.keys().any(|key| is_ours(key)) {
        entries.insert(VERSION.0.to_owned(), VERSION.1.into());
    }
    Ok(entries)
}

pub(super) fn write(pack: &Pack<'_>, out: &mut dyn Write) -> Result<()> {
    let mut header = Map::new();
    header.extend(
        Some(metadata(pack)?)
            .filter(|entries| !entries.is_empty())
            .map(|entries| (METADATA.to_owned(), entries.into())),
    );
    for tensor in &pack.tensors {
        let refuse = |what: &str| cannot_hold(PackFormat::Safetensors, what, tensor.name());
        if tensor.name == METADATA {
            return Err(refuse("a tensor of this name").remedy("Rename it"));
        }
        let code = tensor.kind.safetensors().ok_or_else(|| {
            refuse(&format!("the dtype {}", tensor.kind)).remedy("Save as npz, or convert it with astype")
        })?;
        header.insert(tensor.name.clone(), json!({"dtype": code, "shape": tensor.shape}));
    }
    // The header keeps the pack's order. The widest elements come first, so that each tensor is aligned.
    let mut tensors: Vec<_> = pack.tensors.iter().collect();
    tensors.sort_by_key(|tensor| Reverse(tensor.kind.bits()));
    let mut end = 0;
    for tensor in &tensors {
        header[&tensor.name]["data_offsets"] = json!([end, end + tensor.size()]);
        end += tensor.size();
    }
    let mut text = Json::Object(header).to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    check_size(text.len() as u64, MOST_HEADER, "bytes in a safetensors header")?;
    out.write_all(&(text.len() as u64).to_le_bytes())?;
    out.write_all(&text)?;
    tensors.iter().try_for_each(|tensor| tensor.write(out))
}
