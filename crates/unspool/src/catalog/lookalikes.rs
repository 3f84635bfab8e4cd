//! Damaged shards that a listing took for no data. They go back among the others, where reading reports them.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::warnings::{ending, is_sidecar};
use super::{Folder, Manifest, Request, Shard};
use crate::error::Result;
use crate::format::{self, WRITABLE};
use crate::io::{Reading, Source, is_url};

pub(super) struct Lookalikes;

impl Manifest for Lookalikes {
    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()> {
        if folder.ignored.is_empty() {
            return Ok(());
        }
        let endings: HashSet<&str> = folder.shards.iter().map(|it| ending(&it.path)).collect();
        let is_alike = |path: &&PathBuf| {
            !ending(path).is_empty() && endings.contains(ending(path)) && is_sidecar(path, folder)
        };
        let alike = folder.ignored.iter().filter(is_alike);
        // Stores mark folders with empty objects, and Spark's folders have names such as `train.parquet`.
        let files = || folder.shards.iter().map(|it| &it.path).chain(&folder.ignored);
        let folders = LazyCell::new(|| files().flat_map(|it| it.ancestors().skip(1)).collect::<HashSet<_>>());
        let damaged: HashSet<PathBuf> =
            alike.filter(|it| !folders.contains(it.as_path()) && is_damaged(it, request)).cloned().collect();
        drop(folders);
        if !damaged.is_empty() {
            folder.shards.extend(folder.ignored.extract_if(.., |it| damaged.contains(it)).map(Shard::new));
            folder.shards.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        }
        Ok(())
    }
}

fn is_damaged(path: &Path, request: &Request<'_>) -> bool {
    let Ok(source) = Source::new(path.to_owned(), Path::new(""), false, request.client) else { return true };
    if source.size != Some(0) {
        return source.open(Reading::Sample).map_or(true, format::is_damaged_text);
    }
    is_url(path)
        && WRITABLE.iter().any(|it| it.extensions.contains(&ending(path)) && !it.format.may_be_empty())
}
