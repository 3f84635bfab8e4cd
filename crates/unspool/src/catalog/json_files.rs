//! JSON is the data of a folder that has no other. Beside other data it only describes that.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::warnings::is_sidecar;
use super::{Folder, Manifest, Request, Shard, file_name};
use crate::error::Result;
use crate::format::{self, JsonLines};
use crate::io::{JsonName, Reading, Source};
use crate::record::Format;
use crate::text::{counted, public_name};

/// What tools write about a dataset, or about the pictures in a folder.
const DESCRIPTIONS: [&str; 6] = [
    "config.json",
    "dataset_dict.json",
    "dataset_info.json",
    "dataset_infos.json",
    "metadata.jsonl",
    "state.json",
];
/// Of the `.json` files beside JSON Lines, so many are looked at for a warning.
const MOST_SNIFFED: usize = 16;

pub(super) struct JsonFiles;

impl Manifest for JsonFiles {
    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()> {
        let source = |path: &Path| Source::new(path.to_owned(), Path::new(""), false, request.client);
        let is_marker =
            |it: &Shard| it.path.extension().is_none() && source(&it.path).is_ok_and(|it| it.size == Some(0));
        let is_asked = request.format == Some(JsonLines.name());
        if !is_asked && (request.format.is_some() || !folder.shards.iter().all(is_marker)) {
            return Ok(());
        }
        let candidates = candidates(folder, is_asked);
        let named = |kind| candidates.iter().filter(move |it| it.1 == kind).map(|it| it.0);
        // One that cannot be opened stays in, to be reported.
        let has_records = |path: &&PathBuf| {
            let input = || source(path)?.open(Reading::Sample);
            input().and_then(format::decompress).map_or(true, JsonLines::has_records)
                || input().map_or(true, format::is_damaged_text)
        };
        let (mut data, mut warning): (HashSet<PathBuf>, _) =
            (named(JsonName::Lines).cloned().collect(), None);
        if folder.is_glob && candidates.len() == folder.ignored.len() {
            data.extend(named(JsonName::Any).cloned());
        } else if data.is_empty() {
            // A shard may have just one record, as many in Spark's partitions have. Only data is compressed.
            let unnumbered = |path: &Path| file_name(path).replace(char::is_numeric, "");
            let mut series = HashSet::new();
            for path in named(JsonName::Any) {
                let is_shard = || {
                    let name = file_name(path);
                    name.starts_with("part-") || !name.to_lowercase().ends_with(".json") || has_records(&path)
                };
                if !series.contains(&unnumbered(path)) && is_shard() {
                    series.insert(unnumbered(path));
                }
            }
            let is_data = |it: &&PathBuf| series.contains(&unnumbered(it)) || (is_asked && series.is_empty());
            data.extend(named(JsonName::Any).filter(is_data).cloned());
        } else if let Some(other) = named(JsonName::Any).take(MOST_SNIFFED).find(has_records) {
            let other = public_name(other);
            warning = Some(format!("ignored {other:?} beside JSON Lines. If it is data too, name the files"));
        }
        if data.is_empty() {
            return Ok(());
        }
        // As `zstd -d` leaves them.
        let copies: BTreeSet<PathBuf> =
            data.iter().filter(|it| data.contains(&it.with_extension(""))).cloned().collect();
        if let Some(first) = copies.first() {
            folder.warnings.push(format!(
                "ignored {} with an unpacked copy here, such as {:?}. To read both, name the files",
                counted(copies.len(), "compressed file"),
                public_name(first),
            ));
        }
        data.retain(|it| !copies.contains(it));
        folder.ignored.retain(|it| !copies.contains(it));
        folder.warnings.extend(warning);
        folder.ignore(|_| true);
        folder.shards.extend(folder.ignored.extract_if(.., |it| data.contains(it)).map(Shard::new));
        Ok(())
    }
}

pub(super) fn describes(name: &str) -> bool {
    DESCRIPTIONS.contains(&name) || name.starts_with('_')
}

fn candidates(folder: &Folder, is_asked: bool) -> Vec<(&PathBuf, JsonName)> {
    let named = folder.ignored.iter().filter_map(|path| Some((path, JsonName::of(file_name(path))?)));
    let mut named: Vec<_> = named.filter(|(path, _)| is_sidecar(path, folder)).collect();
    // Stores mark folders with empty objects, and Spark's folders have names such as `train.json`.
    let folders: HashSet<&Path> = named.iter().filter_map(|(path, _)| path.parent()).collect();
    named.retain(|(path, _)| !folders.contains(path.as_path()));
    let is_named = is_asked || (folder.is_glob && named.len() == folder.ignored.len());
    if !is_named || !named.iter().all(|it| describes(file_name(it.0))) {
        named.retain(|it| !describes(file_name(it.0)));
    }
    named
}
