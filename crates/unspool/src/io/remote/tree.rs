//! What a folder in a bucket or on the Hub holds.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use super::Client;
use super::location::Location;
use super::process::run;
use crate::error::Result;
use crate::text::split_url;

pub(super) struct ListEntry {
    /// From the top of the bucket or repository.
    pub path: String,
    /// `None` for a folder.
    pub size: Option<u64>,
    /// Empty if the server gives none.
    pub version: String,
}

impl ListEntry {
    pub fn folder(path: &str) -> Self {
        Self { path: path.to_owned(), size: None, version: String::new() }
    }
}

type Names = Vec<(String, Option<u64>)>;

impl Client {
    /// What a folder holds, by paths within it; nothing if it does not exist. Each file is held to what this shows.
    pub(crate) fn list(&self, folder: &str, is_deep: bool) -> Result<Names> {
        self.list_exactly(folder.trim_end_matches('/'), is_deep)
    }

    /// A key may have `//` in it, so a name may be empty, and a slash after `folder` counts.
    fn list_exactly(&self, folder: &str, is_deep: bool) -> Result<Names> {
        let (client, location) = (self.clone(), Location::of(Path::new(folder))?);
        let prefix = match &location {
            Location::Web(_) => return Ok(Vec::new()),
            Location::Hub(_, path) => Some(path.as_str()).filter(|path| !path.is_empty()),
            Location::Bucket(..) => split_url(folder).and_then(|(_, rest)| Some(rest.split_once('/')?.1)),
        };
        let prefix = prefix.map(|path| format!("{path}/")).unwrap_or_default();
        let start = prefix.clone();
        let mut entries = run(async move {
            let start = &start;
            let outcome = match &location {
                Location::Web(_) => Ok(Vec::new()),
                Location::Hub(repository, path) => repository.list(&client, path, is_deep).await?,
                Location::Bucket(place, _) => {
                    client.in_bucket(place, |bucket| async move { bucket.list(start, is_deep).await }).await?
                }
            };
            outcome.or_else(|error| {
                if error.is(404) { Ok(Vec::new()) } else { Err(client.explain(&location, error)) }
            })
        })?;
        drop_markers(&mut entries);
        let within = |entry: ListEntry| {
            let name = entry.path.strip_prefix(&prefix)?;
            if entry.size.is_some() {
                self.note(Path::new(&format!("{folder}/{name}")), entry.size, &entry.version);
            }
            Some((name.to_owned(), entry.size))
        };
        Ok(entries.into_iter().filter_map(within).collect())
    }
}

/// Tools mark a folder with an empty object of its name.
fn drop_markers(entries: &mut Vec<ListEntry>) {
    if entries.iter().any(|it| it.size == Some(0)) {
        let mut folders = HashSet::new();
        for entry in entries.iter() {
            folders.extend(entry.path.match_indices('/').map(|(at, _)| &entry.path[..at]));
            folders.extend(entry.size.is_none().then_some(entry.path.as_str()));
        }
        let folders: HashSet<String> = folders.into_iter().map(str::to_owned).collect();
        entries.retain(|it| it.size != Some(0) || !folders.contains(&it.path));
    }
}

/// Lists folders for one pattern. Those within one that was fetched whole cost no request.
pub(super) struct Tree<'a> {
    client: &'a Client,
    /// With a slash after each.
    fetched: HashSet<String>,
    /// The size of each file in them, by its URL.
    files: BTreeMap<String, u64>,
}

impl<'a> Tree<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, fetched: HashSet::new(), files: BTreeMap::new() }
    }

    fn has(&self, prefix: &str) -> bool {
        prefix.match_indices('/').any(|(at, _)| self.fetched.contains(&prefix[..=at]))
    }

    /// Lists all that is below `folder`, in one recursive call.
    pub fn fetch(&mut self, folder: &str) -> Result<()> {
        let prefix = format!("{folder}/");
        if !self.has(&prefix) {
            let found = self.client.list_exactly(folder, true)?.into_iter();
            self.files.extend(found.filter_map(|(name, size)| Some((prefix.clone() + &name, size?))));
            self.fetched.insert(prefix);
        }
        Ok(())
    }

    /// As [`Client::list_exactly`].
    pub fn list(&self, folder: &str, is_deep: bool) -> Result<Names> {
        let prefix = format!("{folder}/");
        if !self.has(&prefix) {
            return self.client.list_exactly(folder, is_deep);
        }
        let below = self
            .files
            .range(prefix.clone()..)
            .map_while(|(url, size)| Some((url.strip_prefix(&prefix)?, *size)));
        let mut found: Vec<(&str, Option<u64>)> = below
            .map(|(path, size)| match path.split_once('/') {
                Some((name, _)) if !is_deep => (name, None),
                _ => (path, Some(size)),
            })
            .collect();
        found.dedup();
        Ok(found.into_iter().map(|(name, size)| (name.to_owned(), size)).collect())
    }
}
