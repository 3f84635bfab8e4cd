//! The folders that Hugging Face's `save_to_disk` writes: `state.json` names the shards, and `dataset_dict.json`
//! the folders of the splits. The counts in `dataset_info.json` may be those of what the data was selected from.

use std::path::{Component, Path, PathBuf};

use super::splits::{ALL_SPLITS, choose};
use super::{Folder, Manifest, Request, Shard, read_json};
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Client, several_datasets};

pub(super) struct SavedToDisk;

impl Manifest for SavedToDisk {
    fn discover(&self, folder: &Path, request: &Request<'_>) -> Result<Option<Vec<Shard>>> {
        let numbered = |(nth, shard)| Shard { order: Some(nth), ..shard };
        let shards =
            shards(folder, request.client)?.map_or_else(|| splits(folder, request), |it| Ok(Some(it)))?;
        Ok(shards.map(|shards| shards.into_iter().enumerate().map(numbered).collect()))
    }

    /// Restores the listed order.
    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()> {
        let is_own = |shard: &&Shard| shard.order.is_some() && shard.entry.is_none();
        if !folder.shards.iter().any(|shard| is_own(&shard)) {
            return Ok(());
        }
        let datasets = &folder.datasets;
        let is_dict = |dataset: &&PathBuf| {
            folder
                .shards
                .iter()
                .filter(is_own)
                .any(|it| it.path.parent().and_then(Path::parent) == Some(dataset))
        };
        if let Some(dict) = datasets.iter().find(is_dict) {
            folder.has_splits = true;
            let other = folder.shards.iter().find(|it| !it.path.starts_with(dict));
            if let Some(other) = other.filter(|_| !folder.is_glob && request.split != Some(ALL_SPLITS)) {
                return Err(several_datasets(dict, &other.path));
            }
        }
        let dataset = |shard: &Shard| datasets.iter().position(|it| shard.path.starts_with(it));
        for shards in folder.shards.chunk_by_mut(|a, b| dataset(a) == dataset(b)) {
            shards.sort_by_key(|shard| shard.order);
        }
        Ok(())
    }
}

/// `None` unless this is the folder of one split. `map` leaves other Arrow files beside those that are listed.
fn shards(folder: &Path, client: &Client) -> Result<Option<Vec<Shard>>> {
    let path = folder.join("state.json");
    let state = match read_json(&path, client) {
        // Other programs use this name too.
        Err(_) if client.read_if_there(&folder.join("dataset_info.json"))?.is_none() => None,
        state => state?,
    };
    let Some(state) = state else { return Ok(None) };
    let Some(files) = state["_data_files"].as_array() else { return Ok(None) };
    // Before datasets 1.14, a selection or a shuffle was saved beside the rows.
    if state["_indices_data_files"].as_array().is_some_and(|it| !it.is_empty()) {
        return Err(Error::format("the dataset is a selection from its files, which is not supported")
            .remedy("Save it again after flatten_indices()")
            .in_file(&path));
    }
    let shard = |file: &serde_json::Value| {
        Ok(Shard::new(within(folder, file["filename"].as_str().unwrap_or_default(), &path)?))
    };
    files.iter().map(shard).collect::<Result<_>>().map(Some)
}

fn within(folder: &Path, name: &str, listed_in: &Path) -> Result<PathBuf> {
    match Path::new(name).components().collect::<Vec<_>>()[..] {
        [Component::Normal(_)] => Ok(folder.join(name)),
        _ => {
            Err(Error::corrupt(format!("it lists {name:?}, which is no name in its folder"))
                .in_file(listed_in))
        }
    }
}

/// The shards of the chosen splits, if this is the folder of a `DatasetDict`.
fn splits(folder: &Path, request: &Request<'_>) -> Result<Option<Vec<Shard>>> {
    let path = folder.join("dataset_dict.json");
    let Some(dict) = read_json(&path, request.client)? else { return Ok(None) };
    let Some(names) = dict["splits"].as_array() else { return Ok(None) };
    let mut names: Vec<&str> = names.iter().filter_map(|it| it.as_str()).collect();
    if request.split != Some(ALL_SPLITS) {
        names = vec![choose(&names, request.split).map_err(|error| error.in_file(folder))?];
    }
    let mut all = Vec::new();
    for name in names {
        let split = within(folder, name, &path)?;
        let absent = || {
            Error::new(
                ErrorKind::NotFound,
                format!("the split {name:?} has no state.json that lists its files"),
            )
            .remedy("Save or copy the dataset again")
            .in_file(&split)
        };
        all.extend(shards(&split, request.client)?.ok_or_else(absent)?);
    }
    Ok(Some(all))
}
