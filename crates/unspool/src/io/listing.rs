//! From what the user typed to the files in reading order.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};

use super::contents::Found;
use super::{Client, Contents, Input, braces, expand_home, is_url, remote, unsupported};
use crate::error::{Error, ErrorKind, Result};
use crate::text::public_name;

/// Extensions of files that accompany data. Content that is recognised as data overrules them.
const SIDECARS: &[&str] = &[
    "bib", "config", "crc", "csv", "gif", "htm", "html", "idx", "index", "ini", "ipynb", "jpeg", "jpg",
    "lock", "log", "md", "md5", "names", "pbtxt", "pdf", "png", "py", "rst", "sh", "sha1", "sha256",
    "tfindex", "toml", "tsv", "txt", "vocab", "xml", "yaml", "yml",
];
const NOTES: &[&str] =
    &["CITATION", "COPYING", "LICENCE", "LICENSE", "MD5SUMS", "NOTICE", "README", "SHA256SUMS"];

/// The footers of a folder's Parquet files, which Spark, Dask and pyarrow gather in the form of such a file.
pub(crate) const PARQUET_SUMMARIES: [&str; 2] = ["_metadata", "_common_metadata"];

/// What one folder or glob held, or a run of files that were named.
#[derive(Default)]
pub(crate) struct Listing {
    /// The folder or glob.
    pub name: Option<PathBuf>,
    pub files: Vec<PathBuf>,
    /// What a folder or a glob held besides data.
    pub ignored: Vec<PathBuf>,
    /// Folders whose metadata named their files.
    pub datasets: Vec<PathBuf>,
    /// Whether a [`Claim`] took it, so that it has no files.
    pub is_claimed: bool,
}

/// The files of a folder, if it has metadata that names them.
pub(crate) type Discover<'a> = &'a dyn Fn(&Path) -> Result<Option<Vec<PathBuf>>>;

/// Says whether what a folder or a glob holds is read as a whole, and not as a list of data files.
pub(crate) type Claim<'a> = &'a dyn Fn(&Path, &Contents<'_>) -> Result<bool>;

/// Expands folders and patterns. `is_data` judges the content of a file whose name suggests a sidecar.
pub(crate) fn list(
    patterns: &[PathBuf],
    is_data: fn(Input) -> bool,
    discover: Discover<'_>,
    claim: Claim<'_>,
    client: &Client,
) -> Result<Vec<Listing>> {
    if patterns.is_empty() {
        return Err(Error::new(ErrorKind::NotFound, "the list of files is empty"));
    }
    let mut lister =
        Lister { listing: Listing::default(), done: Vec::new(), is_data, discover, claim, client };
    for pattern in patterns {
        lister.add(pattern).map_err(|error| error.or_in_file(pattern))?;
    }
    lister.done.push(lister.listing);
    Ok(lister.done)
}

/// The files that a pattern stands for, whatever their folders say of them.
pub(crate) fn files(pattern: &Path, is_data: fn(Input) -> bool, client: &Client) -> Result<Vec<PathBuf>> {
    let listings = list(&[pattern.to_owned()], is_data, &|_| Ok(None), &|_, _| Ok(false), client)?;
    Ok(listings.into_iter().flat_map(|listing| listing.files).collect())
}

/// The names of what lies directly in a folder, here or at a URL.
pub(crate) fn names_in(folder: &Path, client: &Client) -> Result<Vec<String>> {
    Ok(if is_url(folder) {
        client.list(&folder.to_string_lossy(), false)?.into_iter().map(|(name, _)| name).collect()
    } else {
        entries(folder)?.iter().map(|path| file_name(path)).collect()
    })
}

/// The folders at the start that exist, which are no pattern whatever brackets they have, and the rest.
pub(super) fn split_at_pattern(text: &str) -> (&str, &str) {
    let ends = text.match_indices('/').map(|(at, _)| at + 1);
    text.split_at(ends.take_while(|&end| Path::new(&text[..end]).is_dir()).last().unwrap_or(0))
}

pub(super) struct Lister<'a> {
    pub discover: Discover<'a>,
    claim: Claim<'a>,
    /// The files that were named since the last folder or glob.
    pub listing: Listing,
    done: Vec<Listing>,
    pub is_data: fn(Input) -> bool,
    pub client: &'a Client,
}

impl Lister<'_> {
    fn add(&mut self, pattern: &Path) -> Result<()> {
        let pattern = &*crate::text::without_file_scheme(pattern);
        // A name that exists is never a pattern, whatever brackets it has.
        let found = fs::metadata(pattern);
        if found.as_ref().is_ok_and(|it| !it.is_dir()) {
            self.listing.files.push(pattern.to_owned());
            return Ok(());
        }
        let Some(text) = pattern.to_str().filter(|_| found.is_err()) else {
            return self.add_name(pattern);
        };
        if is_url(pattern) {
            return remote::add_to_listing(self, text);
        }
        let text = expand_home(text).to_string_lossy().into_owned();
        let (folder, rest) = split_at_pattern(&text);
        if let Some((first, later)) = rest.split_once("::") {
            self.add(Path::new(&format!("{folder}{first}")))?;
            return later.split("::").try_for_each(|part| self.add(Path::new(part)));
        }
        for name in braces::expand(rest)?.iter().map(|name| format!("{folder}{name}")) {
            match braces::shards(&name)?.filter(|_| !Path::new(&name).exists()) {
                Some(shards) => shards.iter().try_for_each(|shard| self.add_name(Path::new(shard)))?,
                None => self.add_name(Path::new(&name))?,
            }
        }
        Ok(())
    }

    fn add_name(&mut self, name: &Path) -> Result<()> {
        let roots = match fs::metadata(name) {
            _ if name == Path::new("-") => Vec::new(),
            Ok(metadata) if metadata.is_dir() => vec![name.to_owned()],
            Ok(_) => Vec::new(),
            Err(_) if is_glob(&name.to_string_lossy()) => {
                let mut found = Vec::new();
                glob(PathBuf::new(), &name.components().collect::<Vec<_>>(), &mut found)?;
                if found.is_empty() {
                    return Err(Error::new(ErrorKind::NotFound, "no file matches this pattern").in_file(name));
                }
                found
            }
            Err(error) => return Err(Error::from(error).in_file(name)),
        };
        if roots.is_empty() {
            self.listing.files.push(name.to_owned());
            return Ok(());
        }
        let root = name.ancestors().find(|it| it.is_dir()).unwrap_or(Path::new(""));
        if self.offer(name, &Contents { root, found: Found::Local(&roots) })? {
            return Ok(());
        }
        let mut found = Listing::default();
        for root in roots {
            let before = found.datasets.len();
            self.gather(root, &mut Vec::new(), &mut found)?;
            if let [first, second, ..] = &found.datasets[before..] {
                return Err(several_datasets(first, second).in_file(name));
            }
        }
        self.admit(name, found)
    }

    /// Says whether it was claimed.
    pub fn offer(&mut self, name: &Path, contents: &Contents<'_>) -> Result<bool> {
        let is_claimed = (self.claim)(name, contents).map_err(|error| error.or_in_file(name))?;
        if is_claimed {
            let claimed = Listing { name: Some(name.to_owned()), is_claimed, ..Listing::default() };
            self.done.extend([std::mem::take(&mut self.listing), claimed]);
        }
        Ok(is_claimed)
    }

    /// Takes in what a folder or a glob held.
    pub fn admit(&mut self, name: &Path, mut found: Listing) -> Result<()> {
        // A shard with a damaged start can look like a sidecar, but only its number sets its name apart.
        let unnumbered =
            |path: &Path| (path.parent().map(Path::to_owned), file_name(path).replace(char::is_numeric, ""));
        if !found.ignored.is_empty() {
            let shards: HashSet<_> = found.files.iter().map(|path| unnumbered(path)).collect();
            found.files.extend(
                found.ignored.extract_if(.., |path| shards.contains(&unnumbered(path)) && !path.is_dir()),
            );
        }
        for paths in [&mut found.files, &mut found.ignored] {
            paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
            paths.dedup_by(|a, b| a.as_os_str() == b.as_os_str());
        }
        if found.files.is_empty() && !found.ignored.iter().any(|it| JsonName::of(&file_name(it)).is_some()) {
            return Err(no_data(name, &found.ignored));
        }
        self.done
            .extend([std::mem::take(&mut self.listing), Listing { name: Some(name.to_owned()), ..found }]);
        Ok(())
    }

    /// `above` holds the folders being walked, so that a link back to one is not followed.
    fn gather(&self, path: PathBuf, above: &mut Vec<(u64, u64)>, found: &mut Listing) -> Result<()> {
        let name = file_name(&path);
        let named_by_user = above.is_empty();
        if !named_by_user && name.starts_with('.') {
            found.ignored.push(path);
            return Ok(());
        }
        let metadata = fs::metadata(&path).map_err(|error| Error::from(error).in_file(&path))?;
        let identity = (metadata.dev(), metadata.ino());
        if metadata.is_dir() && (named_by_user || !is_scratch(&name)) && !above.contains(&identity) {
            if let Some(files) = (self.discover)(&path)? {
                found.files.extend(files);
                found.datasets.push(path);
                return Ok(());
            }
            above.push(identity);
            entries(&path)?.into_iter().try_for_each(|entry| self.gather(entry, above, found))?;
            above.pop();
        } else if metadata.is_file() && !self.is_sidecar(&path, &name) {
            found.files.push(path);
        } else {
            found.ignored.push(path);
        }
        Ok(())
    }

    fn is_sidecar(&self, path: &Path, name: &str) -> bool {
        match sidecar_name(name) {
            SidecarName::No => false,
            // One that cannot be opened stays in, to be reported.
            SidecarName::Maybe => {
                File::open(path).is_ok_and(|file| !Input::of_file(Arc::new(file)).is_ok_and(self.is_data))
            }
            SidecarName::Yes => true,
        }
    }
}

pub(crate) fn no_data(name: &Path, ignored: &[PathBuf]) -> Error {
    let mut others = ignored.iter().filter(|path| super::Medium::of(&file_name(path)).is_none());
    if let Some(refusal) = others.find_map(|path| Some(unsupported(path, &[])?.in_file(path))) {
        return refusal;
    }
    let cause = match ignored.first() {
        Some(other) => format!("there is no data file here, only others such as {}", other.display()),
        None => "there is no file here".to_owned(),
    };
    let error = Error::new(ErrorKind::NotFound, cause).in_file(name);
    match ignored.iter().any(|path| JsonName::of(&file_name(path)).is_some()) {
        true => error.remedy("If its JSON files are the data, give format=\"jsonl\" (--format jsonl)"),
        false => error,
    }
}

/// What the ending of a file of JSON says, under any compression.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum JsonName {
    Lines,
    Any,
}

impl JsonName {
    pub fn of(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let packed =
            [".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz"].iter().find_map(|it| name.strip_suffix(it));
        match packed.unwrap_or(&name).rsplit_once('.')?.1 {
            "jsonl" | "ndjson" | "jsonlines" => Some(Self::Lines),
            "json" => Some(Self::Any),
            _ => None,
        }
    }
}

/// Whether a name is that of a sidecar.
pub(super) enum SidecarName {
    No,
    /// Its content decides.
    Maybe,
    Yes,
}

pub(crate) fn is_sidecar(name: &str) -> bool {
    !matches!(sidecar_name(name), SidecarName::No)
}

pub(super) fn sidecar_name(name: &str) -> SidecarName {
    // These have the framing of data. The first two are from TF-Agents and TFX.
    if name.ends_with(".spec") || name.ends_with("_stats.pb") || PARQUET_SUMMARIES.contains(&name) {
        return SidecarName::Yes;
    }
    let unpacked = name.strip_suffix(".gz").unwrap_or(name);
    let extension = unpacked.rsplit_once('.').map_or(String::new(), |(_, end)| end.to_lowercase());
    let suspect = SIDECARS.contains(&extension.as_str())
        || JsonName::of(name).is_some()
        || NOTES.iter().any(|note| name.starts_with(note))
        || (name.starts_with('_') && matches!(extension.as_str(), "" | "pb"));
    if suspect { SidecarName::Maybe } else { SidecarName::No }
}

pub(crate) fn several_datasets(first: &Path, second: &Path) -> Error {
    let [first, second] = [first, second].map(public_name);
    let cause =
        format!("there are several datasets here, such as {} and {}", first.display(), second.display());
    Error::argument(cause).remedy("Open one of them")
}

/// Whether a folder is one that a tool writes in until it is done: Spark's `_temporary` (but not its partition
/// `_year=2024`), TFDS's `incomplete.AB12CD_1.0.0` or older `1.0.0.incompleteAB12CD`, and Beam's.
pub(crate) fn is_scratch(folder: &str) -> bool {
    let is_temporary = ["_", "incomplete.", "beam-temp-"].iter().any(|start| folder.starts_with(start));
    (is_temporary || folder.contains(".incomplete")) && !folder.contains('=')
}

/// The same among images or audio, where a class may be called `_background_`.
pub(super) fn is_scratch_among_media(folder: &str) -> bool {
    ["_temporary", "__MACOSX", "__pycache__"].contains(&folder) || is_scratch(folder.trim_start_matches('_'))
}

/// Whether a glob that ends with the pattern `last` stays out of a folder.
pub(super) fn is_scratch_for(last: &str, folder: &str) -> bool {
    if super::Medium::of(last).is_some() { is_scratch_among_media(folder) } else { is_scratch(folder) }
}

pub(super) fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(Path::new(".").join(folder))
        .and_then(|entries| entries.map(|entry| Ok(folder.join(entry?.file_name()))).collect())
        .map_err(|error| Error::from(error).in_file(folder))
}

/// Walks part by part, so that a folder named `run[1]` needs no escaping. An unreadable folder or a broken
/// link is an error, since data may be missing.
fn glob(base: PathBuf, parts: &[Component<'_>], found: &mut Vec<PathBuf>) -> Result<()> {
    let Some((part, rest)) = parts.split_first() else {
        found.push(if base.as_os_str().is_empty() { PathBuf::from(".") } else { base });
        return Ok(());
    };
    let (literal, text) = (base.join(part), part.as_os_str().to_string_lossy());
    match fs::metadata(&literal) {
        Ok(_) => return glob(literal, rest, found),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied || literal.is_symlink() => {
            return Err(Error::from(error).in_file(&literal));
        }
        Err(_) => {}
    }
    if !is_glob(&text) || !Path::new(".").join(&base).is_dir() {
        return Ok(());
    }
    let last = rest.last().unwrap_or(part).as_os_str().to_string_lossy();
    if text == "**" {
        glob(base.clone(), rest, found)?;
        // A folder at the end of a pattern is read whole anyway.
        let descend = |entry: &PathBuf| {
            !rest.is_empty()
                && entry.is_dir()
                && !entry.is_symlink()
                && !file_name(entry).starts_with('.')
                && !is_scratch_for(&last, &file_name(entry))
        };
        return entries(&base)?.into_iter().filter(descend).try_for_each(|entry| glob(entry, parts, found));
    }
    let Ok(pattern) = Pattern::new(&text) else { return Ok(()) };
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    for entry in entries(&base)? {
        let name = file_name(&entry);
        let scratch_folder = is_scratch_for(&last, &name) && !text.starts_with('_') && entry.is_dir();
        if pattern.matches_with(&name, options) && !scratch_folder {
            glob(entry, rest, found)?;
        }
    }
    Ok(())
}
