//! A safetensors checkpoint in several files, as Hugging Face writes it. An index says which file has each tensor.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Pack, PackFormat};
use crate::error::{Error, Result};
use crate::io::{self, Client, Source, is_url};
use crate::text::{public_name, quoted};

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

/// As in `model.safetensors.index.json`, and a variant's `model.safetensors.index.fp16.json`.
pub(super) fn is_index(path: &Path) -> bool {
    let name = public_name(path);
    let name = name.file_name().unwrap_or_default().to_string_lossy();
    name.contains(".safetensors.index.") && name.ends_with(".json")
}

/// The index in a folder, or else its one safetensors file.
pub(super) fn in_folder(folder: &Path, client: &Client) -> Result<Option<PathBuf>> {
    let mut names = io::names_in(folder, client)?;
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    let (indexes, mut files): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| is_index(name.as_ref()));
    files.retain(|name| name.ends_with(".safetensors"));
    let is_shard = |name: &String| name.contains("-of-");
    if indexes.is_empty() && files.iter().any(is_shard) {
        return Err(Error::format("these are shards of a checkpoint whose index is missing")
            .remedy("Copy its model.safetensors.index.json here too, or name one file"));
    }
    // An earlier save may have left the whole model beside the shards of a later one.
    let has_index = |name: &String| indexes.contains(&format!("{name}.index.json"));
    files.retain(|name| indexes.is_empty() || has_index(name));
    match &[indexes, files].concat()[..] {
        [] => Ok(None),
        [only] => Ok(Some(folder.join(only))),
        several => {
            let names = quoted(several.iter().take(4).map(String::as_str));
            Err(Error::format(format!("this folder has several packs, such as {names}"))
                .remedy("Name one of them"))
        }
    }
}

/// The file of each tensor.
pub(super) fn weight_map(index: &Path, client: &Client) -> Result<BTreeMap<String, PathBuf>> {
    let absent = || Error::new(crate::error::ErrorKind::NotFound, "there is no such file");
    let bytes = client.read_if_there(index)?.ok_or_else(absent)?;
    let Index { weight_map } = serde_json::from_str(&super::json_text(&bytes)?)
        .map_err(|error| Error::damaged(format!("this is no index of a checkpoint: {error}")))?;
    let locate = |(tensor, file): (String, String)| {
        let leaves = file.split('/').any(|part| matches!(part, "" | ".."))
            || (is_url(index) && file.contains(['%', '\\', '?', '#']));
        match leaves {
            true => Err(Error::format(format!("the path {file:?} leads out of the index's folder"))
                .remedy("Name the shards as they lie beside the index")
                .in_field(&tensor)),
            false => Ok((tensor, index.with_file_name(file))),
        }
    };
    weight_map.into_iter().map(locate).collect()
}

pub(super) fn read(index: &Path, client: &Client) -> Result<Pack<'static>> {
    let mut places = weight_map(index, client).map_err(|error| error.or_in_file(index))?;
    let files: Vec<PathBuf> = places.values().cloned().collect::<BTreeSet<_>>().into_iter().collect();
    client.look_up(&files)?;
    let mut whole = Pack { format: Some(PackFormat::Safetensors), size: Some(0), ..Pack::default() };
    whole.files.push(crate::text::public_name(index));
    for file in &files {
        let source = Source::new(file.clone(), Path::new(""), true, client)?;
        let mut shard =
            Pack::of_file(&source, Some(PackFormat::Safetensors)).map_err(|it| it.or_in_file(file))?;
        // Tied weights may be stored twice, and the index says which counts.
        shard.tensors.retain(|tensor| places.get(&tensor.name).is_none_or(|place| place == file));
        whole.size = whole.size.zip(shard.size).map(|(sum, size)| sum + size);
        whole.files.append(&mut shard.files);
        whole.tensors.append(&mut shard.tensors);
        let name = source.path.file_name().unwrap_or_default().to_string_lossy();
        merge(&mut whole.documents, shard.documents, &name);
        merge(&mut whole.vocabs, shard.vocabs, &name);
        shard.others.retain(|other| whole.others.iter().all(|known| known.name != other.name));
        whole.others.append(&mut shard.others);
    }
    whole.tensors.iter().for_each(|tensor| drop(places.remove(&tensor.name)));
    match places.pop_first() {
        Some((tensor, file)) => {
            Err(Error::corrupt("the index lists this tensor, but the file does not have it")
                .remedy("Download or save the whole checkpoint again")
                .in_field(&tensor)
                .in_file(&file))
        }
        None => Ok(whole),
    }
}

/// Shards repeat their metadata. What one says otherwise is kept under its name.
fn merge<T: PartialEq>(all: &mut Vec<(String, T)>, own: Vec<(String, T)>, shard: &str) {
    for (name, value) in own {
        match all.iter().find(|known| known.0 == name) {
            None => all.push((name, value)),
            Some(known) if known.1 == value => {}
            Some(_) => all.push((format!("{name}.{shard}"), value)),
        }
    }
}
