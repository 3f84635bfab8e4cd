//! TensorFlow Datasets folders: `dataset_info.json` names the shards, and `features.json` describes their fields.

mod features;
mod merged;
mod reshaping;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use merged::MergedFeatures;
use serde_json::Value;

use super::splits::{ALL_SPLITS, choose};
use super::{Folder, Manifest, Request, Shard, absolute, read_json};
use crate::error::{Error, ErrorKind, Result};
use crate::format::{ArrayRecord, TfRecord};
use crate::io::{Client, is_url, several_datasets};
use crate::record::Format;
use crate::text::is_web_url;
use features::Features;

const DEFAULT_TEMPLATE: &str = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}";

/// What a folder says of the fields of its shards.
pub(crate) struct Metadata {
    /// Absolute, so that another process finds it. A URL keeps the password and the query of its shards.
    pub folder: PathBuf,
    /// `None` if it has no `features.json`.
    features: Option<Features>,
}

impl Metadata {
    pub fn read(folder: &Path, client: &Client) -> Result<Arc<Self>> {
        let folder = absolute(folder)?;
        Ok(Arc::new(Self { features: features::read(&folder, client)?, folder }))
    }
}

/// A web address without its query, and that query. Other names have none.
fn split_query(path: &Path) -> (&Path, &str) {
    let url = path.to_str().filter(|it| is_web_url(it));
    url.and_then(|url| Some(url.split_at(url.find('?')?)))
        .map_or((path, ""), |(url, query)| (url.as_ref(), query))
}

/// A file of a folder. A signature such as Azure's opens all of them, so the query stays.
fn file_in(folder: &Path, name: &str) -> PathBuf {
    let (folder, query) = split_query(folder);
    folder.join(format!("{name}{query}"))
}

pub(super) struct Tfds;

impl Manifest for Tfds {
    fn discover(&self, folder: &Path, request: &Request<'_>) -> Result<Option<Vec<Shard>>> {
        let Some(shards) = shards(folder, request.split, request.client)? else { return Ok(None) };
        let metadata = Metadata::read(folder, request.client)?;
        Ok(Some(
            shards.into_iter().map(|shard| Shard { metadata: Some(metadata.clone()), ..shard }).collect(),
        ))
    }

    /// Other data under the same folder, such as a version with no metadata, belongs to no split of this one.
    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()> {
        let is_own = |_: &&PathBuf| folder.shards.iter().any(|shard| shard.metadata.is_some());
        let Some(dataset) = folder.datasets.first().filter(is_own) else { return Ok(()) };
        folder.has_splits = true;
        match folder.shards.iter().find(|shard| shard.metadata.is_none()) {
            Some(other) if !folder.is_glob && request.split != Some(ALL_SPLITS) => {
                Err(several_datasets(dataset, &other.path))
            }
            _ => Ok(()),
        }
    }
}

/// Protobuf's JSON has 64-bit integers as strings.
fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

/// TFDS spells one of them `array_record`.
fn is_supported(format: &str) -> bool {
    [TfRecord::LISTED.name(), ArrayRecord::LISTED.name()].contains(&&*format.replace('_', ""))
}

/// As in `mnist-train.tfrecord-00000-of-00001`.
fn has_shard_name(path: &Path) -> bool {
    let path = path.to_string_lossy();
    path.split('.').skip(1).any(|part| part.split_once('-').is_some_and(|(format, _)| is_supported(format)))
}

/// The shards of a split, if this is a TFDS folder.
fn shards(folder: &Path, split: Option<&str>, client: &Client) -> Result<Option<Vec<Shard>>> {
    let path = folder.join("dataset_info.json");
    let Some(info) = read_json(&path, client)? else { return Ok(None) };
    // Hugging Face has a file of the same name, whose splits are an object.
    let (Some(name), Some(splits)) = (info["name"].as_str(), info["splits"].as_array()) else {
        return Ok(None);
    };
    let supported = TfRecord::LISTED.name();
    let format = info["fileFormat"].as_str().unwrap_or(supported);
    if !is_supported(format) {
        let error = Error::format(format!("the shards are {format} files, which are not supported"));
        return Err(error
            .remedy(format!("Prepare the dataset with file_format={supported:?}"))
            .in_file(&path));
    }
    let names: Vec<&str> = splits.iter().map(|it| it["name"].as_str().unwrap_or_default()).collect();
    let chosen = (split != Some(ALL_SPLITS)).then(|| choose(&names, split));
    let chosen = chosen.transpose().map_err(|error| error.in_file(folder))?;
    let mut shards = Vec::new();
    for (split, split_name) in
        splits.iter().zip(names).filter(|(_, name)| chosen.is_none_or(|it| it == *name))
    {
        let template = split["filepathTemplate"].as_str().filter(|template| !template.is_empty());
        let template = template
            .unwrap_or(DEFAULT_TEMPLATE)
            .replace("{FILEFORMAT}", format)
            .replace("{DATASET}", name)
            .replace("{SPLIT}", split_name);
        shards.extend(numbered(folder, &template, split).map_err(|error| error.in_file(&path))?);
        crate::io::braces::check_count(shards.len())?;
    }
    Ok(Some(shards).filter(|shards| !shards.is_empty()))
}

fn numbered(folder: &Path, template: &str, split: &Value) -> Result<Vec<Shard>> {
    let lengths = &split["shardLengths"];
    let listed = lengths.as_array().map(Vec::len).filter(|&count| count > 0);
    let count = listed
        .or_else(|| integer(&split["numShards"])?.try_into().ok())
        .filter(|count| (1..=1_000_000).contains(count));
    let count = count.ok_or_else(|| Error::corrupt("the split lists no shards"))?;
    let width = count.to_string().len().max(5);
    let pattern = template
        .replace("{SHARD_X_OF_Y}", "{SHARD_INDEX}-of-{NUM_SHARDS}")
        .replace("{NUM_SHARDS}", &format!("{count:0width$}"));
    if Path::new(&pattern).components().any(|part| !matches!(part, std::path::Component::Normal(_))) {
        return Err(Error::corrupt(format!("the shards {pattern:?} would lie outside the folder")));
    }
    let shard = |index: usize| Shard {
        records: integer(&lengths[index]).and_then(|it| it.try_into().ok()),
        ..Shard::new(folder.join(pattern.replace("{SHARD_INDEX}", &format!("{index:0width$}"))))
    };
    Ok((0..count).map(shard).collect())
}

/// Gives each shard that the user named the metadata beside it. Returns a warning if some was out of reach.
pub(super) fn read_features(shards: &mut [Shard], client: &Client) -> Result<Option<String>> {
    let parent = shards.first().and_then(|shard| shard.path.parent()).map(Path::to_owned);
    let is_one_folder = shards.iter().all(|shard| shard.path.parent() == parent.as_deref());
    let lacks_features = |metadata: &Metadata| metadata.features.is_none() && is_url(&metadata.folder);
    let (mut folders, mut is_unread, mut tries_urls) = (HashMap::new(), false, true);
    for shard in shards {
        if let Some(metadata) = &shard.metadata {
            is_unread |= lacks_features(metadata);
            continue;
        }
        // Looking costs a request, or a call for each of many folders, so the name must be one that TFDS gives.
        let (path, query) = split_query(&shard.path);
        let (is_likely, is_remote) = (has_shard_name(path), is_url(&shard.path));
        if !(is_likely || (is_one_folder && !is_remote && shard.path != Path::new("-"))) {
            continue;
        }
        let metadata = match folders.entry(path.parent().unwrap_or(Path::new("")).to_owned()) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(_) if is_remote && !tries_urls => continue,
            Entry::Vacant(new) => {
                let mut folder = new.key().clone();
                folder.as_mut_os_string().push(query);
                let metadata = match Metadata::read(&folder, client) {
                    // A shared link may give its one file, or a page, under any name.
                    Err(error)
                        if !query.is_empty()
                            && matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Limit) =>
                    {
                        (is_unread, tries_urls) = (true, false);
                        continue;
                    }
                    outcome => outcome?,
                };
                is_unread |= !query.is_empty() && lacks_features(&metadata);
                new.insert(metadata).clone()
            }
        };
        // Other writers use such names too, perhaps in thousands of folders.
        tries_urls &= !lacks_features(&metadata);
        shard.metadata = Some(metadata);
    }
    Ok(is_unread.then(|| {
        "no features.json was read, so dtypes and shapes are as stored. If the folder has one, give a URL or credentials that open it too, or declare the fields".to_owned()
    }))
}

/// Gives each shard that the user named the count that `dataset_info.json` lists.
pub(super) fn read_counts(all: &mut [Shard], client: &Client) -> Result<()> {
    let mut counts = HashMap::new();
    for shard in all.iter_mut().filter(|shard| shard.records.is_none()) {
        let Some(Metadata { folder, .. }) = shard.metadata.as_deref() else { continue };
        if !split_query(folder).1.is_empty() {
            continue;
        }
        let listed: &HashMap<PathBuf, Option<u64>> = match counts.entry(folder.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let listed = shards(folder, Some(ALL_SPLITS), client)?.unwrap_or_default();
                new.insert(listed.into_iter().map(|it| (it.path, it.records)).collect())
            }
        };
        shard.records = listed.get(&folder.join(shard.name())).copied().flatten();
    }
    Ok(())
}
