//! What Spark writes into a folder, which an overwrite of that folder replaces.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use crate::error::{Error, Result};
use crate::io::PARQUET_SUMMARIES;

/// Folders that make the files beside them a table, whose log would name files that are gone.
const LOGS: [&str; 2] = ["_delta_log", ".hoodie"];

/// Of these paths within the target's folder, the part files that are not among the `old` shards, and what describes parts.
pub(super) fn among(mut files: Vec<String>, old: &[String]) -> Result<Vec<String>> {
    if let Some(log) = files.iter().filter_map(|file| file.split('/').next()).find(|top| LOGS.contains(top)) {
        return Err(Error::argument(format!(
            "this folder has a {log}, so overwriting it would break a table"
        ))
        .remedy("Write to another folder"));
    }
    let old: HashSet<&String> = old.iter().collect();
    files.retain(|file| is_part(file) && !old.contains(file));
    Ok(files)
}

fn is_part(file: &str) -> bool {
    let mut names = file.rsplit('/');
    let name = names.next().unwrap_or_default();
    // Hadoop refuses a file that its `.NAME.crc` does not fit.
    let name = name.strip_prefix('.').and_then(|it| it.strip_suffix(".crc")).unwrap_or(name);
    // Hadoop's own jobs write `part-r-00000` and `part-m-00000`.
    let number = ["part-r-", "part-m-", "part-"].iter().find_map(|start| name.strip_prefix(start));
    let is_numbered = number.is_some_and(|it| it.bytes().take_while(u8::is_ascii_digit).count() >= 5);
    (is_numbered || PARQUET_SUMMARIES.contains(&name)) && names.all(is_partition)
}

fn is_partition(folder: &str) -> bool {
    folder.contains('=') && !folder.starts_with('.')
}

/// The entries of a local folder, with those of its partitions in their place. No link is followed.
pub(super) fn walk(folder: &Path) -> io::Result<Vec<String>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else { continue };
        if !entry.file_type()?.is_dir() {
            found.push(name);
        } else if is_partition(&name) {
            found.extend(walk(&entry.path())?.iter().map(|file| format!("{name}/{file}")));
        } else {
            found.push(name + "/");
        }
    }
    Ok(found)
}
