//! Telling that a file is still the one that a dataset first saw.

use std::path::Path;

use super::Client;
use super::location::Location;
use super::object::ObjectInfo;
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Source, SourceKind};
use crate::text::counted;

/// What a listing showed of a file, here or in the process that pickled the dataset.
#[derive(Clone)]
pub(super) struct Seen {
    pub size: Option<u64>,
    /// Empty if the server gave none.
    pub version: String,
}

/// A version string that changes when the file does.
pub(super) fn version(etag: Option<&str>, modified: Option<&str>) -> String {
    let etag =
        etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"')).filter(|etag| !etag.is_empty());
    etag.or(modified).unwrap_or_default().to_owned()
}

/// Not of the kind `Corrupt`, so that `on_error` does not skip it.
pub(super) fn changed() -> Error {
    Error::new(ErrorKind::Io, "the file has changed on the server since it was opened")
        .remedy("Open it again")
}

/// For a file that was there before.
pub(super) fn if_gone(error: Error) -> Error {
    if error.kind() != ErrorKind::NotFound {
        return error;
    }
    Error::new(
        ErrorKind::NotFound,
        "the files have changed on the server since they were opened, and this one is gone",
    )
    .remedy("Open them again")
}

impl Seen {
    /// What the server says of the file, unless it has changed.
    pub async fn probe(&self, client: &Client, location: &Location) -> Result<ObjectInfo> {
        let info = ObjectInfo::probe(client, location).await.map_err(if_gone)?;
        if self.size.zip(info.size).is_some_and(|(then, now)| then != now) {
            return Err(changed());
        }
        let is_same = self.version.is_empty()
            || self.version == info.identity()
            || match location {
                // Some servers list other ETags than they send, or none, so only another listing can tell.
                Location::Bucket(place, key) => {
                    let listed =
                        client.in_bucket(place, |bucket| async move { bucket.list(key, false).await });
                    listed
                        .await?
                        .is_ok_and(|all| all.iter().any(|it| it.path == *key && it.version == self.version))
                }
                // A mirror may list the Hub's SHA-1 or SHA-256 and not send it.
                Location::Hub(repository, path) => {
                    let (length, folder) = (self.version.len(), path.rsplit_once('/').unwrap_or_default().0);
                    info.hash.as_ref().is_none_or(|hash| hash.len() != length) && {
                        let listed = repository.list(client, folder, false).await?;
                        let listed = listed.map_err(|error| if_gone(client.explain(location, error)))?;
                        listed.iter().any(|it| it.path == *path && it.version == self.version)
                    }
                }
                Location::Web(_) => false,
            };
        if is_same { Ok(info) } else { Err(changed()) }
    }
}

impl Client {
    /// Spares the request that would find it out, and holds the file to it. What was noted first stays.
    pub fn note(&self, url: &Path, size: Option<u64>, version: &str) {
        let mut known = super::lock(&self.state().known);
        known
            .entry(url.into())
            .or_default()
            .seen
            .get_or_insert_with(|| Seen { size, version: version.to_owned() });
    }
}

impl Source {
    /// What the dataset first saw of a remote file. Empty if the server gives no way to tell a change.
    pub fn remote_version(&self) -> Option<&str> {
        if let SourceKind::Remote(object) = &self.origin { Some(object.version()) } else { None }
    }

    /// A warning, if a pass could mix old and new records of these files without noticing.
    pub fn unversioned(sources: &[Self]) -> Option<String> {
        // A lone file that comes as one stream is checked against itself, if that has to resume.
        let is_at_risk = |source: &&Self| match &source.origin {
            SourceKind::Remote(it) => {
                it.version().is_empty() && (sources.len() > 1 || it.is_fetched_in_parts())
            }
            _ => false,
        };
        let mut files = sources.iter().filter(is_at_risk);
        let first = files.next()?;
        Some(format!(
            "the server gives neither an ETag nor a date for {}, such as {:?}, so a change while they are read may go unnoticed. Download the data if it can change",
            counted(files.count() + 1, "file"),
            first.path,
        ))
    }
}
