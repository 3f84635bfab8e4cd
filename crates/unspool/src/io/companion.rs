//! Files that describe a data file and lie beside it, and reading a file in parts without keeping it open.

use std::path::{Path, PathBuf};

use super::{Seekable, Source, SourceKind};
use crate::error::{Error, ErrorKind, Result};
use crate::text::{is_web_url, split_url};

/// A name with `new` in place of the ending `old`, or after it if it has another. The query of a web address stays.
pub(crate) fn with_ending(name: &Path, old: &str, new: &str) -> PathBuf {
    let Some(text) = name.to_str() else {
        let is_old = name.as_os_str().as_encoded_bytes().ends_with(old.as_bytes()) && !old.is_empty();
        let mut name = if is_old { name.with_extension("") } else { name.to_owned() };
        name.as_mut_os_string().push(new);
        return name;
    };
    let (path, query) = text.split_at(without_query(text).len());
    format!("{}{new}{query}", path.strip_suffix(old).unwrap_or(path)).into()
}

fn without_query(name: &str) -> &str {
    name.split_once(['?', '#']).filter(|_| is_web_url(name)).map_or(name, |(path, _)| path)
}

/// Whether it names only a host, whose name an ending would turn into another's.
fn lacks_path(url: &Path) -> bool {
    url.to_str().and_then(|url| split_url(without_query(url))).is_some_and(|(_, rest)| !rest.contains('/'))
}

/// How a companion is named after its data file.
#[derive(Clone, Copy)]
pub(crate) struct Naming {
    pub ending: &'static str,
    pub replaces_extension: bool,
}

impl Naming {
    /// A server may answer for a missing file with any error.
    pub fn find(self, data: &Source) -> Option<Source> {
        let old = if self.replaces_extension { data.extension()? } else { "" };
        data.companion(old, self.ending).ok()?
    }
}

impl Source {
    pub fn has_ending(&self, ending: &str) -> bool {
        self.path.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes())
    }

    /// With its dot, and without the query of a web address.
    fn extension(&self) -> Option<&str> {
        let path = without_query(self.path.to_str()?);
        path.rfind(['.', '/']).map(|at| &path[at..]).filter(|it| it.starts_with('.'))
    }

    /// The file that is named as [`with_ending`] says, if there is one.
    pub fn companion(&self, old: &str, new: &str) -> Result<Option<Self>> {
        let path = with_ending(&self.path, old, new);
        let found = match &self.origin {
            SourceKind::Pipe(_) | SourceKind::Assembled(_) => return Ok(None),
            SourceKind::File(own) => super::locate(&with_ending(own, old, new), Path::new(""), false).map(
                |(origin, size, version)| Self { path: path.clone(), size, version, origin, ..self.clone() },
            ),
            SourceKind::Remote(object) if lacks_path(&object.url) => return Ok(None),
            SourceKind::Remote(object) => {
                // The client remembers the answer.
                let url = [with_ending(&object.url, old, new)];
                let new = |()| Self::new(url[0].clone(), Path::new(""), false, object.client());
                object.client().look_up(&url).and_then(new)
            }
        };
        match found {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some).map_err(|error| error.in_file(&path)),
        }
    }

    /// The open file, and the way back to this version of it.
    pub fn pin(self) -> Result<(Pinned, Seekable)> {
        let (file, version) = self.open_seekable().map_err(|error| error.or_in_file(&self.path))?;
        Ok((Pinned { source: self, size: file.size, version }, file))
    }
}

/// One version of a file, which is not open: a dataset may have more files than a process can open.
pub(crate) struct Pinned {
    pub source: Source,
    pub size: u64,
    pub version: String,
}

impl Pinned {
    pub fn open(&self) -> Result<Seekable> {
        let path = &self.source.path;
        let (file, version) = self.source.open_seekable().map_err(|error| error.or_in_file(path))?;
        if (file.size, &version) == (self.size, &self.version) {
            return Ok(file);
        }
        let error = Error::new(ErrorKind::Io, "the file changed while the dataset was being read");
        Err(error.remedy("Wait until it is written, and open the dataset again").in_file(path))
    }
}

impl Seekable {
    /// `count` unsigned little-endian numbers of `N` bytes.
    pub fn numbers_at<const N: usize>(&self, offset: u64, count: u64) -> Result<Vec<u64>> {
        if count.saturating_mul(N as u64) > self.size.saturating_sub(offset) {
            return Err(Error::damaged(format!("the file is truncated: it has {} bytes", self.size)));
        }
        let mut bytes = vec![0; N * count as usize];
        self.read_at(&mut bytes, offset)?;
        let widen = |bytes: &[u8; N]| {
            let mut word = [0; 8];
            word[..N].copy_from_slice(bytes);
            u64::from_le_bytes(word)
        };
        Ok(bytes.as_chunks().0.iter().map(widen).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ending_changes_only_the_path_of_a_url() {
        let named = |url: &str| with_ending(Path::new(url), ".bin", ".idx");
        assert_eq!(named("http://localhost/a.bin?key=b.bin"), Path::new("http://localhost/a.idx?key=b.bin"));
        assert_eq!(named("http://localhost/a.bin#part"), Path::new("http://localhost/a.idx#part"));
        assert!(lacks_path(Path::new("http://localhost?name=a/b")));
        assert!(!lacks_path(Path::new("http://localhost/a")));
    }
}
