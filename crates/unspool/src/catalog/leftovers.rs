//! Temporary files that a stopped copy, download or write leaves beside the finished ones.
//!
//! Temporary folders are never walked. A temporary file with no finished one stays in, since data is missing.

use std::collections::HashSet;
use std::path::PathBuf;

use super::{Folder, Manifest, Request, Shard};
use crate::error::Result;

/// Of Hadoop, gsutil and gcloud, the Hub's client, browsers and other tools.
const ENDINGS: &[&str] =
    &["._COPYING_", "_.gstmp", ".incomplete", ".crdownload", ".part", ".partial", ".tmp"];

pub(super) struct Leftovers;

impl Manifest for Leftovers {
    fn refine(&self, folder: &mut Folder, _: &Request<'_>) -> Result<()> {
        if folder.shards.iter().any(|shard| finished(shard).is_some()) {
            let all: HashSet<PathBuf> =
                folder.shards.iter().map(|it| &it.path).chain(&folder.ignored).cloned().collect();
            folder.ignore(|shard| finished(shard).is_some_and(|path| all.contains(&path)));
        }
        Ok(())
    }
}

/// What a temporary file was to become.
fn finished(shard: &Shard) -> Option<PathBuf> {
    let name = shard.name();
    let of_tfds = || Some(name.strip_prefix("incomplete.")?.split_once('.')?.1);
    let name = ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).or_else(of_tfds)?;
    Some(shard.path.with_file_name(name))
}
