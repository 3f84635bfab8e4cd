//! Mosaic's folders, whose `index.json` lists the shards in order, with their counts and hashes.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::{Folder, Manifest, Request, Shard, file_name, parse_json, read_text};
use crate::error::{Error, ErrorKind, Result};
use crate::format::Mds;
use crate::io::{Client, is_url};
use crate::record::Format;

const INDEX: &str = "index.json";

pub(super) struct MdsIndex;

/// A shard under both of its names. The writer leaves the compressed file, and the reference reader adds the plain one.
struct IndexEntry {
    plain: Shard,
    compressed: Option<PathBuf>,
}

impl IndexEntry {
    fn chosen(self, exists: impl Fn(&Path) -> bool) -> Shard {
        let compressed = self.compressed.filter(|_| !exists(&self.plain.path));
        Shard { path: compressed.unwrap_or(self.plain.path), ..self.plain }
    }
}

/// `None` unless the folder has such an index. With `is_expected`, one that is no JSON is damaged.
fn listed(folder: &Path, client: &Client, is_expected: bool) -> Result<Option<Vec<IndexEntry>>> {
    let path = folder.join(INDEX);
    let index =
        match read_text(&path, client).and_then(|text| text.map(|it| parse_json(&it, &path)).transpose()) {
            Err(error) if !is_expected && error.kind() != ErrorKind::Io => None,
            index => index?,
        };
    let is_ours = |shards: &&Vec<Json>| shards.iter().all(|shard| shard["raw_data"].is_object());
    let Some(shards) = index.as_ref().and_then(|it| it["shards"].as_array()).filter(is_ours) else {
        let damaged = || Error::damaged("this is not an index of MDS shards").in_file(&path);
        return if is_expected && index.is_some() { Err(damaged()) } else { Ok(None) };
    };
    // Its index also serves shards of JSON Lines and CSV, which are plain files of those formats.
    if shards.iter().any(|shard| shard["format"] != Mds.name()) && !is_expected {
        return Ok(None);
    }
    let all = shards.iter().map(|shard| entry(folder, shard)).collect::<Result<_>>();
    all.map(Some).map_err(|error| error.in_file(&path))
}

fn entry(folder: &Path, shard: &Json) -> Result<IndexEntry> {
    let path = |file: &Json| {
        let name = file["basename"].as_str().unwrap_or_default();
        let is_within = Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
        let is_plain = !(name.is_empty() || is_url(folder) && name.contains(['?', '#', '%', '\\']));
        let outside = || Error::corrupt(format!("it lists {name:?}, which is no file within its folder"));
        (is_within && is_plain).then(|| folder.join(name)).ok_or_else(outside)
    };
    let (raw, records) = (&shard["raw_data"], shard["samples"].as_u64());
    if shard["version"] != 2 {
        return Err(Error::format(format!(
            "a shard has version {}, and only 2 is supported",
            shard["version"]
        )));
    }
    let entry = json!({"samples": records, "bytes": raw["bytes"], "hashes": raw["hashes"]});
    let compressed = Some(&shard["zip_data"]).filter(|it| it.is_object()).map(path).transpose()?;
    Ok(IndexEntry {
        plain: Shard { records, entry: Some(Arc::new(entry)), ..Shard::new(path(raw)?) },
        compressed,
    })
}

fn is_shard(shard: &Shard) -> bool {
    Mds::plain_name(shard.name()).is_some()
}

impl Manifest for MdsIndex {
    fn resolve(&self, name: &Path, request: &Request<'_>) -> Result<Option<PathBuf>> {
        let Some(folder) = name.parent().filter(|_| file_name(name) == INDEX) else { return Ok(None) };
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        let is_expected = request.format == Some(Mds.name());
        Ok(listed(folder, request.client, is_expected)?.map(|_| folder.to_owned()))
    }

    /// For web servers. Other folders are walked, since they may hold a dataset for each split.
    fn discover(&self, folder: &Path, request: &Request<'_>) -> Result<Option<Vec<Shard>>> {
        let all = is_url(folder).then(|| listed(folder, request.client, false)).transpose()?.flatten();
        let Some(all) = all else { return Ok(None) };
        let first = all.iter().find(|it| it.compressed.is_some());
        let is_unpacked =
            first.is_some_and(|it| request.client.look_up(std::slice::from_ref(&it.plain.path)).is_ok());
        let shard = |(nth, it): (usize, IndexEntry)| Shard { order: Some(nth), ..it.chosen(|_| is_unpacked) };
        Ok(Some(all.into_iter().enumerate().map(shard).collect()))
    }

    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()> {
        if folder.shards.iter().all(|shard| shard.entry.is_some()) {
            folder.shards.sort_by_key(|shard| shard.order);
            return Ok(());
        }
        if folder.is_glob && !folder.ignored.iter().any(|path| file_name(path) == INDEX) {
            return self.refine_named(&mut folder.shards, request);
        }
        let files = folder.ignored.iter().chain(folder.shards.iter().map(|it| &it.path));
        let mut homes: Vec<PathBuf> = files
            .filter(|it| file_name(it) == INDEX)
            .filter_map(|it| Some(it.parent()?.to_owned()))
            .collect();
        // A merged index speaks for the folders below it.
        homes.sort_unstable();
        let (mut indexes, mut is_any): (HashMap<PathBuf, Vec<IndexEntry>>, _) = (HashMap::new(), false);
        let parents: HashSet<&Path> =
            folder.shards.iter().filter(|it| is_shard(it)).flat_map(|it| it.path.ancestors()).collect();
        // An index with none of its shards shows that data is missing.
        for home in homes.into_iter().filter(|_| !parents.is_empty()) {
            if !home.ancestors().any(|it| indexes.contains_key(it))
                && let Some(all) = listed(&home, request.client, parents.contains(home.as_path()))?
            {
                is_any = indexes.insert(home, all).is_none();
            }
        }
        if is_any {
            let present: HashSet<PathBuf> = folder.shards.iter().map(|it| it.path.clone()).collect();
            let mut kept = Vec::new();
            for shard in std::mem::take(&mut folder.shards) {
                let Some(home) = shard.path.ancestors().find(|it| indexes.contains_key(*it)) else {
                    kept.push(shard);
                    continue;
                };
                let own = indexes.get_mut(home).map(std::mem::take).unwrap_or_default();
                kept.extend(
                    own.into_iter()
                        .map(|it| Shard { order: Some(0), ..it.chosen(|it| present.contains(it)) }),
                );
                folder.ignored.push(shard.path);
            }
            let mut absent: Vec<Shard> =
                indexes.into_values().flatten().map(|it| it.chosen(|_| false)).collect();
            absent.sort_by(|one, next| one.path.cmp(&next.path));
            kept.append(&mut absent);
            let paths: HashSet<&PathBuf> = kept.iter().map(|it| &it.path).collect();
            folder.ignored.retain(|path| !paths.contains(path));
            folder.shards = kept;
        }
        self.refine_named(&mut folder.shards, request)
    }

    /// Each shard once, with what the index beside it says.
    fn refine_named(&self, shards: &mut Vec<Shard>, request: &Request<'_>) -> Result<()> {
        if !shards.iter().any(|shard| shard.entry.is_none() && is_shard(shard)) {
            return Ok(());
        }
        let all: HashSet<PathBuf> = shards.iter().map(|it| it.path.clone()).collect();
        let plain = |shard: &Shard| Some(shard.path.with_file_name(Mds::plain_name(shard.name())?));
        shards.retain(|shard| plain(shard).is_none_or(|plain| plain == shard.path || !all.contains(&plain)));
        let mut indexes: HashMap<PathBuf, HashMap<PathBuf, Shard>> = HashMap::new();
        for shard in shards.iter_mut().filter(|shard| shard.entry.is_none()) {
            let Some((plain, home)) = plain(shard).zip(shard.path.parent().map(Path::to_owned)) else {
                continue;
            };
            if !indexes.contains_key(&home) {
                let all = listed(&home, request.client, false)?.unwrap_or_default();
                indexes.insert(
                    home.clone(),
                    all.into_iter().map(|it| (it.plain.path.clone(), it.plain)).collect(),
                );
            }
            if let Some(own) = indexes[&home].get(&plain) {
                (shard.records, shard.entry) = (own.records, own.entry.clone());
            }
        }
        Ok(())
    }
}
