//! Folders in which Spark writes files in place, and notes afterwards which of them count.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Folder, Manifest, Request, file_name, parse_json, read_text};
use crate::error::{Error, Result};
use crate::io::{self, Client};
use crate::text::{counted, public_name};

const STREAM_LOG: &str = "_spark_metadata";

pub(super) struct CommitLogs;

impl Manifest for CommitLogs {
    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()> {
        let known = folder.ignored.len();
        let log_of = |path: &PathBuf| {
            path.ancestors().take(2).find(|it| file_name(it) == STREAM_LOG).map(Path::to_owned)
        };
        for log in folder.ignored.iter().filter_map(log_of).collect::<HashSet<_>>() {
            let (committed, sink) = (committed(&log, request.client)?, log.parent().unwrap_or(&log));
            folder.ignore(|shard| shard.path.starts_with(sink) && !committed.contains(shard.name()));
        }
        databricks(folder);
        if let uncommitted @ [first, ..] = &folder.ignored[known..] {
            folder.warnings.push(format!(
                "ignored {} that Spark has not committed, such as {:?}. A glob such as **/*.parquet reads every file",
                counted(uncommitted.len(), "file"),
                public_name(first),
            ));
        }
        let removed = removed(folder, request.client)?;
        if !removed.is_empty() {
            folder.ignore(|shard| removed.contains(&shard.path));
        }
        Ok(())
    }
}

/// The names of the files in the log of a streaming query. It has a file for each batch, and
/// `N.compact` stands for all up to N. Only names are compared, since the folder may have moved.
fn committed(log: &Path, client: &Client) -> Result<HashSet<String>> {
    let numbered = |name: String| Some((name.trim_end_matches(".compact").parse::<u64>().ok()?, name));
    let mut batches: Vec<_> = io::names_in(log, client)?.into_iter().filter_map(numbered).collect();
    batches.sort();
    let first = batches.iter().rposition(|(_, name)| name.ends_with(".compact")).unwrap_or(0);
    let mut names = HashSet::new();
    for path in batches[first..].iter().map(|(_, name)| log.join(name)) {
        let text = read_text(&path, client)?.unwrap_or_default();
        let mut lines = text.lines();
        if lines.next() != Some("v1") {
            let error = Error::format("this is no log of a streaming query, or one of a newer version");
            return Err(error.remedy("Name the files with a glob").in_file(&path));
        }
        for line in lines {
            let entry = parse_json(line, &path)?;
            names.extend(entry["path"].as_str().and_then(|it| it.rsplit('/').next()).map(str::to_owned));
        }
    }
    Ok(names)
}

/// The files that Databricks has overwritten. They stay until a `VACUUM`, and a `_committed_ID` lists them.
fn removed(folder: &Folder, client: &Client) -> Result<HashSet<PathBuf>> {
    let mut removed = HashSet::new();
    let is_commit = |path: &&PathBuf| file_name(path).starts_with("_committed_") && !path.is_dir();
    for path in folder.ignored.iter().filter(is_commit) {
        let Some(text) = read_text(path, client)?.filter(|text| !text.is_empty()) else { continue };
        let commit = parse_json(&text, path)?;
        let names = commit["removed"].as_array().into_iter().flatten().filter_map(|name| name.as_str());
        removed.extend(names.map(|name| path.with_file_name(name)));
    }
    Ok(removed)
}

/// Databricks marks each write with `_started_ID` and then `_committed_ID`, and has the ID in its files' names.
fn databricks(folder: &mut Folder) {
    let marks = |prefix: &str| -> HashSet<PathBuf> {
        let id = |path: &PathBuf| Some(path.with_file_name(file_name(path).strip_prefix(prefix)?));
        folder.ignored.iter().filter_map(id).collect()
    };
    let failed = &marks("_started_") - &marks("_committed_");
    if !failed.is_empty() {
        folder.ignore(|shard| {
            let id = shard.name().split_once("-tid-").and_then(|(_, rest)| rest.split('-').next());
            id.is_some_and(|id| failed.contains(&shard.path.with_file_name(id)))
        });
    }
}
