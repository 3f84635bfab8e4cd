//! Where bytes come from and go to: patterns, files, pipes, URLs, decompression, and the sinks of a write.

pub(crate) mod braces;
mod companion;
mod compression;
mod contents;
pub(crate) mod impostor;
mod inflate;
mod input;
mod listing;
mod local;
mod no_magic;
mod pipe;
#[cfg_attr(not(feature = "remote"), path = "without_remote.rs")]
mod remote;
mod seekable;
pub(crate) mod sink;
mod storage;
pub(crate) mod tar;
mod unsupported;
mod version;

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use companion::{Naming, Pinned, with_ending};
pub(crate) use compression::Compression;
pub(crate) use contents::{Contents, Entry, Medium, size_and_version};
pub(crate) use inflate::{Checkpoint, CheckpointLog};
pub(crate) use input::{HEAD, Input};
pub(crate) use listing::{
    JsonName, Listing, PARQUET_SUMMARIES, files, is_scratch, is_sidecar, list, names_in, no_data,
    several_datasets,
};
pub(crate) use local::most_open_files;
pub(crate) use pipe::Reading;
pub use remote::interruptible;
#[cfg(feature = "remote")]
use remote::{BucketFolder, Task, run, uninterruptible};
pub(crate) use remote::{Client, View};
pub(crate) use seekable::{ReadAt, Seekable};
pub(crate) use storage::Storage;
pub(crate) use unsupported::{VIDEO_REMEDY, unsupported};
pub(crate) use version::Version;

use crate::error::{Error, Result};
use crate::text::public_name;
use pipe::Pipe;
use remote::Object;

/// One file of a dataset, not yet opened.
#[derive(Clone)]
pub(crate) struct Source {
    /// The name as the user gave it, but for the secrets of a URL.
    pub path: PathBuf,
    /// Stored bytes. Unknown for a pipe that has not ended.
    pub size: Option<u64>,
    /// As the metadata of its folder lists them.
    pub records: Option<u64>,
    /// What else that says of it, for its format.
    pub entry: Option<Arc<serde_json::Value>>,
    /// Of a local file, when it was listed.
    pub version: Option<Version>,
    origin: SourceKind,
}

#[derive(Clone)]
enum SourceKind {
    /// Absolute, so that a later change of directory does not matter.
    File(PathBuf),
    Pipe(Arc<Pipe>),
    Remote(Arc<Object>),
    /// What stands for a folder, with its address and its version.
    Assembled(Arc<(Seekable, PathBuf, String)>),
}

impl Source {
    /// A relative path starts from `base`. With `spool`, a pipe goes to a temporary file so that it can be read again.
    pub fn new(path: PathBuf, base: &Path, spool: bool, client: &Client) -> Result<Self> {
        if is_url(&path) {
            let object = client.object(&path).map_err(|error| error.in_file(&path))?;
            return Ok(Self {
                path: public_name(&path),
                size: object.size,
                records: None,
                entry: None,
                version: None,
                origin: SourceKind::Remote(object),
            });
        }
        let (origin, size, version) = locate(&path, base, spool).map_err(|error| error.in_file(&path))?;
        Ok(Self { path, size, records: None, entry: None, version, origin })
    }

    /// `data` stands for the folder at `path`.
    pub fn assembled(path: &Path, base: &Path, data: Seekable, version: String) -> Self {
        let (size, address) =
            (Some(data.size), if is_url(path) { public_name(path) } else { base.join(path) });
        let origin = SourceKind::Assembled(Arc::new((data, address, version)));
        Self { path: public_name(path), size, records: None, entry: None, version: None, origin }
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self.origin, SourceKind::Pipe(_))
    }

    /// Whether a read costs a round trip.
    pub fn is_remote(&self) -> bool {
        match &self.origin {
            SourceKind::Assembled(folder) => is_url(&folder.1),
            origin => matches!(origin, SourceKind::Remote(_)),
        }
    }

    /// Makes the first request for each of many remote files, several at a time. Reading reports any error.
    pub fn prepare<'a>(sources: impl Iterator<Item = &'a Self>) {
        let object =
            |source: &Self| if let SourceKind::Remote(it) = &source.origin { Some(it.clone()) } else { None };
        Object::prepare(sources.filter_map(object).collect());
    }

    /// The name that opens it again, with any secrets.
    pub fn full_name(&self) -> &Path {
        if let SourceKind::Remote(object) = &self.origin { &object.url } else { &self.path }
    }

    /// What tells it from other files, wherever the program runs.
    pub fn address(&self) -> Option<&Path> {
        match &self.origin {
            SourceKind::File(path) => Some(path),
            SourceKind::Remote(object) => Some(&object.address),
            SourceKind::Assembled(folder) => Some(&folder.1),
            SourceKind::Pipe(_) => None,
        }
    }

    /// The stored bytes, and a version string that changes when they do.
    pub fn open_seekable(&self) -> Result<(Seekable, String)> {
        if let SourceKind::Remote(object) = &self.origin {
            return object.open_seekable();
        }
        if let SourceKind::Assembled(folder) = &self.origin {
            return Ok((folder.0.clone(), folder.2.clone()));
        }
        if let SourceKind::Pipe(pipe) = &self.origin
            && let Some((file, size)) = pipe.spooled.clone().zip(pipe.size)
        {
            return Ok((Seekable::new(file, size), String::new()));
        }
        let SourceKind::File(path) = &self.origin else {
            return Err(Error::argument("a pipe cannot be read out of order").remedy("Save it as a file"));
        };
        let (file, metadata) = local::open(path)?;
        let version = format!("{}.{:09}", metadata.mtime(), metadata.mtime_nsec());
        Ok((file, version))
    }

    /// The stored bytes, from the start.
    pub fn open(&self, reading: Reading) -> Result<Input> {
        self.open_unchanged(reading, None)
    }

    /// The same, unless a local file is no longer as it was `seen`.
    pub fn open_unchanged(&self, reading: Reading, seen: Option<Version>) -> Result<Input> {
        match &self.origin {
            SourceKind::File(path) => {
                let (file, metadata) = local::open(path)?;
                self.compare(seen, Some(Version::of(&metadata)), |_, _| true)?;
                Ok(Input::of_seekable(file))
            }
            SourceKind::Pipe(pipe) => pipe.open(reading),
            SourceKind::Remote(object) => object.open(reading),
            SourceKind::Assembled(folder) => Ok(Input::of_seekable(folder.0.clone())),
        }
    }
}

pub(crate) fn is_url(path: &Path) -> bool {
    path.to_str().and_then(crate::text::split_url).is_some()
}

fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

fn locate(path: &Path, base: &Path, spool: bool) -> Result<(SourceKind, Option<u64>, Option<Version>)> {
    let pipe = if path == Path::new("-") {
        Pipe::new(Box::new(std::io::stdin()), spool)?
    } else {
        let path = &base.join(path);
        let metadata = fs::metadata(path)?;
        if metadata.is_file() {
            return Ok((
                SourceKind::File(std::path::absolute(path)?),
                Some(metadata.len()),
                Some(Version::of(&metadata)),
            ));
        }
        Pipe::new(Box::new(File::open(path)?), spool)?
    };
    let size = pipe.size;
    Ok((SourceKind::Pipe(Arc::new(pipe)), size, None))
}

/// The names that braces, `name@N` and `::` stand for, whether or not they exist.
pub(crate) fn names(pattern: &Path) -> Result<Vec<PathBuf>> {
    let pattern = &*crate::text::without_file_scheme(pattern);
    let Some(text) =
        pattern.to_str().filter(|_| !pattern.exists() && !pattern.to_string_lossy().contains("://"))
    else {
        return Ok(vec![pattern.to_owned()]);
    };
    let (text, mut names) = (expand_home(text).to_string_lossy().into_owned(), Vec::new());
    let (folder, rest) = listing::split_at_pattern(&text);
    if let Some((first, later)) = rest.split_once("::") {
        let (first, mut all) = (format!("{folder}{first}"), Vec::new());
        for part in [&*first].into_iter().chain(later.split("::")) {
            all.extend(self::names(Path::new(part))?);
            braces::check_count(all.len())?;
        }
        return Ok(all);
    }
    for name in braces::expand(rest)?.iter().map(|name| format!("{folder}{name}")) {
        names.extend(
            braces::shards(&name)?.filter(|_| !Path::new(&name).exists()).unwrap_or_else(|| vec![name]),
        );
        braces::check_count(names.len())?;
    }
    Ok(names.into_iter().map(PathBuf::from).collect())
}

/// `chosen`, or else `UNSPOOL_CACHE`, or else our folder in the user's cache.
pub(crate) fn cache_folder(chosen: Option<&Path>) -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let usual = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    let users = || {
        Some(variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(usual)))?.join("unspool"))
    };
    let folder = chosen.map(Path::to_owned).or_else(|| variable("UNSPOOL_CACHE")).or_else(users)?;
    // Such a build only guesses the channels of images, which must not reach others through an index.
    std::path::absolute(if cfg!(feature = "images") { folder } else { folder.join("without-images") }).ok()
}
