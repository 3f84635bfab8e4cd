//! All that a folder or a glob holds, for a dataset with a file for each record. No file is opened.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread;

use super::Client;
use super::listing::is_scratch_among_media;
use crate::error::{Error, Result};
use crate::hash;

const WORTH_A_THREAD: usize = 2048;
/// More than the cores, since on a network's disk each look is a wait.
const MOST_THREADS: usize = 16;

/// What a file holds, by its extension.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Medium {
    Image,
    Audio,
}

impl Medium {
    /// With formats that we cannot decode, which must not be left out in silence.
    pub fn of(name: &str) -> Option<Self> {
        const IMAGES: &[&str] = &[
            "jpg", "jpeg", "png", "webp", "bmp", "gif", "tif", "tiff", "jfif", "jpe", "apng", "avif", "heic",
            "jp2", "jxl", "pbm", "pgm", "pnm", "ppm", "tga",
        ];
        const AUDIO: &[&str] =
            &["wav", "flac", "mp3", "ogg", "opus", "oga", "aac", "aif", "aiff", "au", "caf", "m4a", "sph"];
        let (_, extension) = name.rsplit_once('.')?;
        let is_among = |all: &[&str]| all.iter().any(|it| it.eq_ignore_ascii_case(extension));
        is_among(IMAGES).then_some(Self::Image).or_else(|| is_among(AUDIO).then_some(Self::Audio))
    }

    /// That of its field.
    pub fn name(self) -> &'static str {
        ["image", "audio"][self as usize]
    }
}

pub(crate) struct Entry {
    /// Within the root. An empty folder has a slash at its end.
    pub name: Box<str>,
    pub size: u64,
    /// Changes when the file does.
    pub version: u64,
    /// Whether the way to it has a symbolic link.
    pub is_linked: bool,
}

impl Entry {
    fn new(name: String, is_linked: bool) -> Self {
        Self { name: name.into(), size: 0, version: 0, is_linked }
    }

    pub fn file_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }
}

/// What a name led to.
pub(crate) struct Contents<'a> {
    /// The folder, or that of a glob up to its first pattern.
    pub root: &'a Path,
    pub found: Found<'a>,
}

pub(crate) enum Found<'a> {
    /// Files, and folders that are yet to be walked.
    Local(&'a [PathBuf]),
    /// URLs and sizes.
    Remote(&'a [(String, u64)]),
}

impl Contents<'_> {
    /// Without hidden files and temporary folders, and not yet [measured](Self::measure). `None` as soon as
    /// `gives_up` says so of a file's name.
    pub fn entries(&self, gives_up: &dyn Fn(&str) -> bool) -> Result<Option<Vec<Entry>>> {
        let mut walk = Walk { entries: Vec::new(), above: Vec::new(), gives_up };
        let is_whole = match self.found {
            Found::Local(paths) => {
                let start = |path: &PathBuf| {
                    let name = path.strip_prefix(self.root).unwrap_or(path).to_string_lossy();
                    // A glob may have gone through a link.
                    walk.add(path, name.to_string(), !name.is_empty(), None)
                };
                paths.iter().map(start).find(|it| !matches!(it, Ok(true))).unwrap_or(Ok(true))?
            }
            Found::Remote(files) => files.iter().all(|(url, size)| {
                let name = url.get(self.root.as_os_str().len() + 1..).unwrap_or_default();
                walk.file(Entry { size: *size, ..Entry::new(name.to_owned(), false) })
            }),
        };
        Ok(is_whole.then_some(walk.entries))
    }

    /// Fills in the sizes and versions.
    pub fn measure(&self, entries: &mut [Entry], client: &Client) -> Result<()> {
        if matches!(self.found, Found::Remote(_)) {
            for entry in entries {
                entry.version = hash::text(&client.listed_version(&self.root.join(&*entry.name)));
            }
            return Ok(());
        }
        let root = self.root;
        let measure = move |part: &mut [Entry]| {
            part.iter_mut().filter(|it| !it.name.ends_with('/')).try_for_each(|entry| {
                let path = root.join(&*entry.name);
                let found = fs::metadata(&path).map_err(|error| match entry.name.contains('\u{fffd}') {
                    true => Error::format("this name is not UTF-8").remedy("Rename it"),
                    false => error.into(),
                });
                (entry.size, entry.version) = size_and_version(&found.map_err(|error| error.in_file(&path))?);
                Ok(())
            })
        };
        if entries.len() <= WORTH_A_THREAD {
            return measure(entries);
        }
        let parts = entries.chunks_mut(entries.len().div_ceil(MOST_THREADS).max(WORTH_A_THREAD));
        thread::scope(|scope| {
            let start = |part| thread::Builder::new().spawn_scoped(scope, move || measure(part));
            let started: Vec<_> = parts.map(start).collect();
            started
                .into_iter()
                .try_for_each(|it| it?.join().unwrap_or_else(|it| std::panic::resume_unwind(it)))
        })
    }
}

pub(crate) fn size_and_version(found: &Metadata) -> (u64, u64) {
    (found.len(), hash::seed(&[found.mtime() as u64, found.mtime_nsec() as u64]))
}

struct Walk<'a> {
    entries: Vec<Entry>,
    /// The folders being walked, so that a link back to one is not followed.
    above: Vec<(u64, u64)>,
    gives_up: &'a dyn Fn(&str) -> bool,
}

/// Each method says whether to go on.
impl Walk<'_> {
    fn file(&mut self, entry: Entry) -> bool {
        let goes_on = !(self.gives_up)(entry.file_name());
        self.entries.push(entry);
        goes_on
    }

    /// `own` is its name in the folder that is being walked.
    fn add(&mut self, path: &Path, name: String, is_linked: bool, own: Option<&str>) -> Result<bool> {
        let at = |error: std::io::Error| Error::from(error).in_file(path);
        let found = fs::metadata(path).map_err(at)?;
        let identity = (found.dev(), found.ino());
        if found.is_file() {
            return Ok(self.file(Entry::new(name, is_linked)));
        }
        if !found.is_dir() || own.is_some_and(is_scratch_among_media) || self.above.contains(&identity) {
            return Ok(true);
        }
        let (prefix, before) = (if name.is_empty() { name } else { name + "/" }, self.entries.len());
        self.above.push(identity);
        let mut later = Vec::new();
        for entry in fs::read_dir(path).map_err(at)? {
            let entry = entry.map_err(at)?;
            let (own, kind) = (entry.file_name(), entry.file_type().map_err(at)?);
            match own.to_string_lossy() {
                own if own.starts_with('.') => {}
                own if !kind.is_file() => later.push((entry.path(), own.into_owned(), kind.is_symlink())),
                own if !self.file(Entry::new([&*prefix, &*own].concat(), is_linked)) => return Ok(false),
                _ => {}
            }
        }
        for (path, own, is_link) in later {
            if !self.add(&path, format!("{prefix}{own}"), is_linked || is_link, Some(&own))? {
                return Ok(false);
            }
        }
        self.above.pop();
        if self.entries.len() == before && !prefix.is_empty() {
            self.entries.push(Entry::new(prefix, is_linked));
        }
        Ok(true)
    }
}
