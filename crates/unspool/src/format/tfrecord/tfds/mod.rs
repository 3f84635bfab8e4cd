//! The metadata of a TensorFlow Datasets folder.

mod features;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub(crate) use features::describe;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::source::Client;
use crate::text::quoted;

const DEFAULT_TEMPLATE: &str = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}";

fn read_text(path: &Path, client: &Client) -> Result<Option<String>> {
    let text = |bytes| match String::from_utf8(bytes) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(_) => Err(Error::damaged("this is not UTF-8").in_file(path)),
    };
    client.read_if_there(path)?.map(text).transpose()
}

fn read_json(path: &Path, client: &Client) -> Result<Option<Value>> {
    let parse = |text: String| {
        serde_json::from_str(&text)
            .map_err(|error| Error::damaged(format!("this is not JSON: {error}")).in_file(path))
    };
    read_text(path, client)?.map(parse).transpose()
}

/// Protobuf's JSON has 64-bit integers as strings.
fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

/// The shards of one split, if this is a TFDS folder.
pub(crate) fn shards(folder: &Path, split: Option<&str>, client: &Client) -> Result<Option<Vec<PathBuf>>> {
    let path = folder.join("dataset_info.json");
    let Some(info) = read_json(&path, client)? else { return Ok(None) };
    // Hugging Face has a file of the same name, whose splits are an object.
    let (Some(name), Some(splits)) = (info["name"].as_str(), info["splits"].as_array()) else {
        return Ok(None);
    };
    let format = info["fileFormat"].as_str().unwrap_or("tfrecord");
    if format != "tfrecord" {
        let error = Error::format(format!("the shards are {format} files, which are not supported"));
        return Err(error.remedy("Prepare the dataset with file_format=\"tfrecord\"").in_file(&path));
    }
    let chosen = match (split, &splits[..]) {
        (None, [only]) => Some(only),
        _ => splits.iter().find(|it| split.is_some() && it["name"].as_str() == split),
    };
    let Some(chosen) = chosen else {
        let cause = split.map_or("this dataset has several splits".to_owned(), |split| {
            format!("there is no split {split:?}")
        });
        let names = quoted(splits.iter().filter_map(|it| it["name"].as_str()));
        return Err(Error::argument(cause)
            .remedy(format!("Choose one of {names} with split= (--split)"))
            .in_file(folder));
    };
    let listed = chosen["shardLengths"].as_array().map(Vec::len).filter(|&count| count > 0);
    let count =
        listed.or_else(|| integer(&chosen["numShards"])?.try_into().ok()).filter(|&count| count <= 1_000_000);
    let count = count.ok_or_else(|| Error::corrupt("the split lists no shards").in_file(&path))?;
    let template = chosen["filepathTemplate"]
        .as_str()
        .filter(|template| !template.is_empty())
        .unwrap_or(DEFAULT_TEMPLATE);
    let width = count.to_string().len().max(5);
    let pattern = template
        .replace("{SHARD_X_OF_Y}", "{SHARD_INDEX}-of-{NUM_SHARDS}")
        .replace("{NUM_SHARDS}", &format!("{count:0width$}"))
        .replace("{FILEFORMAT}", format)
        .replace("{DATASET}", name)
        .replace("{SPLIT}", chosen["name"].as_str().unwrap_or_default());
    if Path::new(&pattern).components().any(|part| !matches!(part, std::path::Component::Normal(_))) {
        return Err(
            Error::corrupt(format!("the shards {pattern:?} would lie outside the folder")).in_file(&path)
        );
    }
    Ok(Some(
        (0..count)
            .map(|index| folder.join(pattern.replace("{SHARD_INDEX}", &format!("{index:0width$}"))))
            .collect(),
    ))
}

/// Each split's shards, with the records in each as far as the metadata lists them.
fn splits(folder: &Path, client: &Client) -> Result<Vec<(Vec<PathBuf>, Vec<u64>)>> {
    let info = read_json(&folder.join("dataset_info.json"), client)?.unwrap_or_default();
    let split = |split: &Value| {
        let lengths = split["shardLengths"].as_array().into_iter().flatten().map_while(integer);
        Ok((
            shards(folder, split["name"].as_str(), client)?.unwrap_or_default(),
            lengths.map(|it| it as u64).collect(),
        ))
    };
    info["splits"].as_array().into_iter().flatten().map(split).collect()
}

/// The shards of all splits, if this is a TFDS folder.
pub(crate) fn all_shards(folder: &Path, client: &Client) -> Result<Option<Vec<PathBuf>>> {
    Ok(Some(splits(folder, client)?.into_iter().flat_map(|(shards, _)| shards).collect::<Vec<_>>())
        .filter(|all| !all.is_empty()))
}

/// The records that each shard should have.
pub(crate) fn lengths(folder: &Path, client: &Client) -> Result<HashMap<PathBuf, u64>> {
    Ok(splits(folder, client)?
        .into_iter()
        .flat_map(|(shards, lengths)| shards.into_iter().zip(lengths))
        .collect())
}
