//! Paths from a metadata file. They are data, so they must not lead out of the folder.

use std::path::{Path, PathBuf};

use super::layout::order;
use crate::catalog::file_name;
use crate::error::{Error, Result};
use crate::io::{self, Entry, is_url};

fn outside(name: &str) -> Error {
    Error::format(format!("the path {name:?} leads out of the dataset's folder")).remedy(
        "Give paths that start at the metadata file, and open a folder that holds both it and the files",
    )
}

/// The path within the root of what a metadata file in `folder` calls `name`.
pub(super) fn within(folder: &str, name: &str) -> Result<String> {
    let is_absolute = name.starts_with(['/', '\\']) || name.contains(":/") || name.contains(":\\");
    let mut parts: Vec<&str> = folder.split('/').filter(|part| !part.is_empty()).collect();
    // A table that was made on Windows has its slashes.
    for part in name.split(['/', '\\']) {
        match part {
            _ if is_absolute || part.contains('\0') => return Err(outside(name)),
            "" | "." => {}
            ".." => drop(parts.pop().ok_or_else(|| outside(name))?),
            _ => parts.push(part),
        }
    }
    if parts.is_empty() { Err(outside(name)) } else { Ok(parts.join("/")) }
}

/// Finds the files that metadata names.
pub(super) struct Finder<'a> {
    root: &'a Path,
    entries: &'a [Entry],
    /// Where a link may lead.
    allowed: Vec<PathBuf>,
}

/// A file's place among the entries, its size and its version.
pub(super) type Found = (Option<usize>, u64, u64);

impl<'a> Finder<'a> {
    pub fn new(root: &'a Path, entries: &'a [Entry]) -> Self {
        let real = root.canonicalize().ok().filter(|_| !is_url(root));
        // In the cache of the Hugging Face Hub, each file of a snapshot is a link to its repository's `blobs`.
        let snapshots = real.iter().flat_map(|it| it.ancestors()).find(|it| {
            file_name(it) == "snapshots"
                && it.parent().is_some_and(|it| file_name(it).starts_with("datasets--"))
        });
        let blobs = snapshots.map(|it| it.with_file_name("blobs"));
        Self { root, entries, allowed: real.into_iter().chain(blobs).collect() }
    }

    /// A file that is not there is reported when it is read.
    pub fn find(&self, name: &str) -> Result<Found> {
        let at = self.entries.binary_search_by_key(&order(name), |it| order(&it.name)).ok();
        if let Some(entry) = at.map(|at| &self.entries[at]).filter(|it| !it.is_linked) {
            return Ok((at, entry.size, entry.version));
        }
        let real = (!is_url(self.root)).then(|| self.root.join(name).canonicalize().ok()).flatten();
        let Some(real) = real else { return Ok((None, 0, 0)) };
        if !self.allowed.iter().any(|folder| real.starts_with(folder)) {
            let error =
                Error::format(format!("the path {name:?} leads out of the dataset's folder by a link"));
            return Err(
                error.remedy("Copy the files, or open a folder that holds them and the metadata file")
            );
        }
        match real.metadata()? {
            found if found.is_file() => {
                let (size, version) = io::size_and_version(&found);
                Ok((at, size, version))
            }
            _ => Err(Error::format(format!("{name:?} is no file")).remedy("Correct the row")),
        }
    }
}
