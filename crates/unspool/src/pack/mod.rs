//! Named tensors with JSON documents and word lists, in one file or in the shards of a checkpoint.

mod archive;
mod detect;
mod dtype;
mod file;
mod navec;
mod npy;
mod npz;
mod options;
mod safetensors;
mod save;
mod sharded;
mod slovnet;
mod tensor;
mod words;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

pub(crate) use detect::{is_pack, may_start, packs_beside, refuse};
pub use options::PackOptions;
pub use tensor::Tensor;

use crate::codec::check_json;
use crate::error::{Error, Result};
use crate::format::is_data;
use crate::io::{self, Client, Source, Storage};
use crate::limits::{Limits, check_size};
use detect::Container;
use file::PackFile;

/// Bytes in one document or word list, which are held in memory whole.
const MOST_TEXT: u64 = 256 << 20;

/// Asked between the steps of a long read or write, which ends if it says no.
type ShouldContinue<'a> = &'a dyn Fn() -> bool;

/// The formats of packs. Each prints and parses as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it all")]
pub enum PackFormat {
    Slovnet,
    Navec,
    Npz,
    Npy,
    Safetensors,
}

/// In the order of the variants.
const FORMATS: [(PackFormat, &str); 5] = [
    (PackFormat::Slovnet, "slovnet"),
    (PackFormat::Navec, "navec"),
    (PackFormat::Npz, "npz"),
    (PackFormat::Npy, "npy"),
    (PackFormat::Safetensors, "safetensors"),
];

impl fmt::Display for PackFormat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(FORMATS[*self as usize].1)
    }
}

impl FromStr for PackFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        FORMATS.iter().find(|entry| entry.1 == name).map(|entry| entry.0).ok_or_else(|| {
            Error::argument(format!("{name:?} is not a format of packs"))
                .remedy(format!("Use one of: {}", FORMATS.map(|entry| entry.1).join(", ")))
        })
    }
}

/// Named tensors, JSON documents and word lists. Tensors stay in their file until they are read.
///
/// ```
/// # let out = tempfile::tempdir().unwrap();
/// use unspool::{Pack, PackOptions, Tensor};
///
/// let mut pack = Pack::default();
/// pack.tensors.push(Tensor::from_slice("weight", &[2, 2], &[1.0f32, 0.0, 0.0, 1.0])?);
/// let path = out.path().join("model.safetensors");
/// PackOptions::new().save(&path, &pack)?;
///
/// let pack = PackOptions::new().open(&path)?;
/// assert_eq!(pack.tensor("weight").unwrap().to_vec::<f32>()?, [1.0, 0.0, 0.0, 1.0]);
/// # Ok::<(), unspool::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Pack<'a> {
    /// The format that it was read from.
    pub format: Option<PackFormat>,
    /// The file that it was read from, or the index and the shards of a checkpoint. URLs have no credentials.
    pub files: Vec<PathBuf>,
    /// The compression of that file as a whole.
    pub compression: Option<&'static str>,
    /// The stored bytes of that file, or of the shards.
    pub size: Option<u64>,
    /// In stored order, as is the rest.
    pub tensors: Vec<Tensor<'a>>,
    /// JSON as text, so that no number changes on its way through.
    pub documents: Vec<(String, String)>,
    /// A word's id is its position.
    pub vocabs: Vec<(String, Vec<String>)>,
    /// The bytes of members that mean nothing to the format, kept so that a rewrite loses none.
    pub others: Vec<Tensor<'a>>,
}

impl<'a> Pack<'a> {
    /// Reads all but the tensors. The format is told from content, and must be `expected` if that is given.
    pub(crate) fn open(
        path: &Path,
        expected: Option<PackFormat>,
        storage: &Storage,
    ) -> Result<Pack<'static>> {
        let open = || {
            let client = &client(storage)?;
            match locate(path, client)? {
                index if sharded::is_index(&index) => sharded::read(&index, client)?.checked(expected),
                file => Pack::of_file(&Source::new(file, Path::new(""), true, client)?, expected),
            }
        };
        open().map_err(|error| error.or_in_file(path))
    }

    fn of_file(source: &Source, expected: Option<PackFormat>) -> Result<Pack<'static>> {
        let container = detect::container(source)?;
        let (file, compression) = PackFile::open(source)?;
        let pack = match container {
            Container::Tar => archive::read(&file),
            Container::Zip => npz::read(&file),
            Container::Npy => npy::read(&file),
            Container::Safetensors => safetensors::read(&file),
        }?;
        Pack { files: vec![source.path.clone()], compression, size: source.size, ..pack }.checked(expected)
    }

    fn checked(self, expected: Option<PackFormat>) -> Result<Self> {
        if let Some((found, expected)) =
            self.format.zip(expected).filter(|(found, expected)| found != expected)
        {
            return Err(Error::format(format!("this is {found}, not {expected}")));
        }
        match repeated(self.tensors.iter().map(|tensor| &tensor.name)) {
            Some(twice) => Err(Error::format("two tensors have this name").in_field(twice)),
            None => Ok(self),
        }
    }

    /// The tensor of this name.
    pub fn tensor(&self, name: &str) -> Option<&Tensor<'a>> {
        self.tensors.iter().find(|tensor| tensor.name == name)
    }

    /// Reads every tensor and other member, to check all checksums and bounds.
    pub fn check(&self) -> Result<()> {
        self.tensors.iter().chain(&self.others).try_for_each(|tensor| tensor.each_part(&mut |_| Ok(())))
    }

    fn document(&self, name: &str) -> Option<&str> {
        self.documents.iter().find(|document| document.0 == name).map(|document| &*document.1)
    }
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = HashSet::new();
    names.find(|name| !seen.insert(*name))
}

fn client(storage: &Storage) -> Result<Client> {
    Client::new(storage, crate::io::cache_folder(None).as_deref())
}

/// The file, or the index and the shards of a checkpoint.
fn files_of(path: &Path, client: &Client) -> Result<Vec<PathBuf>> {
    let mut files = vec![locate(path, client)?];
    if sharded::is_index(&files[0]) {
        files.extend(sharded::weight_map(&files[0], client)?.into_values());
    }
    Ok(files)
}

/// The file, or the index of a checkpoint.
fn locate(path: &Path, client: &Client) -> Result<PathBuf> {
    let several = |what: &str| {
        Error::format(format!("{what}, and a pack is one file or a safetensors checkpoint"))
            .remedy("Name that file, or open a dataset with unspool.open")
    };
    let path = &*crate::text::without_file_scheme(path);
    if path.is_dir() {
        return sharded::in_folder(path, client)?.ok_or_else(|| several("this is a folder"));
    }
    let files = io::files(path, is_data, client)?;
    let is_folder = io::is_url(path) && files.iter().all(|file| file != path && file.starts_with(path));
    match (is_folder.then(|| sharded::in_folder(path, client)).transpose()?.flatten(), &files[..]) {
        (Some(found), _) => Ok(found),
        (None, [file]) => Ok(file.clone()),
        _ => Err(several("this names several files")),
    }
}

/// Checked JSON, without a byte order mark.
fn json_text(bytes: &[u8]) -> Result<String> {
    check_size(bytes.len() as u64, MOST_TEXT, "bytes in a document")?;
    check_json(bytes, &Limits::default()).map_err(Error::at_fixed_limit)?;
    Ok(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned())
}

/// What `format` has no place for.
fn cannot_hold(format: PackFormat, what: &str, name: &str) -> Error {
    Error::schema(format!("{format} cannot hold {what}")).in_field(name)
}
