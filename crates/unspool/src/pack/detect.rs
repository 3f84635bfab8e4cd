//! Telling packs from each other and from datasets, by content.

use std::path::{Path, PathBuf};

use super::archive::{self, TarContent};
use super::{PackFormat, safetensors, sharded};
use crate::codec::npy;
use crate::error::{Error, Result};
use crate::format::{self, FORMATS};
use crate::io::impostor::impostor;
use crate::io::{Input, Reading, Source, Storage, tar};

/// Bytes of unrelated tar members to look past: few where a dataset is expected, many where a pack is.
const SHORT_SEARCH: u64 = 64 << 10;
const LONG_SEARCH: u64 = 64 << 20;

pub(super) enum Container {
    Tar,
    Zip,
    Npy,
    Safetensors,
}

impl Container {
    fn of(head: &[u8]) -> Option<Self> {
        match head {
            _ if tar::is_header(head) => Some(Self::Tar),
            // A TFRecord starts with a length and a checksum, which can spell anything. Text has no
            // such claim: it is the length of a safetensors header that can spell a CTF comment.
            _ if FORMATS.iter().any(|format| !format.is_text() && format.recognise(head)) => None,
            _ if safetensors::recognise(head) => Some(Self::Safetensors),
            _ if head.starts_with(npy::MAGIC) => Some(Self::Npy),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Zip),
            _ => None,
        }
    }
}

/// The length that a safetensors file starts with can look like the mark of a compression.
pub(super) fn unwrapped(source: &Source, reading: Reading) -> Result<Input> {
    let input = source.open(reading)?;
    if Container::of(input.head()).is_some() { Ok(input) } else { format::decompress(input) }
}

/// What a pack is stored in, or what the file is instead.
pub(super) fn container(source: &Source) -> Result<Container> {
    let input = unwrapped(source, Reading::Sample)?;
    let head = input.head();
    let dataset = FORMATS.iter().find(|format| format.recognise(head)).map_or(Ok(()), |format| {
        let error = Error::format(format!("this is a {} dataset, not a pack", format.name()));
        Err(error.remedy("Open it with unspool.open"))
    });
    match Container::of(head) {
        Some(Container::Tar) => match archive::classify(input, LONG_SEARCH) {
            TarContent::Other => dataset.map(|()| Container::Tar),
            _ => Ok(Container::Tar),
        },
        Some(container) => Ok(container),
        None => {
            dataset?;
            input.end()?;
            let unknown = if head.is_empty() { "an empty file" } else { "unknown data" };
            let (what, remedy) = impostor(head)
                .unwrap_or((unknown, "Check that it is the right file, and that its start is not damaged"));
            let start = head[..head.len().min(24)].escape_ascii();
            Err(Error::format(format!("this is {what}, not a pack (it starts \"{start}\")")).remedy(remedy))
        }
    }
}

/// The format of what is surely a pack.
fn identify(source: &Source) -> Option<PackFormat> {
    let input = unwrapped(source, Reading::Sample).ok()?;
    let head = input.head();
    match Container::of(head)? {
        Container::Tar => match archive::classify(input, SHORT_SEARCH) {
            TarContent::Pack(format) => Some(format),
            _ => None,
        },
        Container::Zip if head[2] == 5 => Some(PackFormat::Npz),
        Container::Zip => {
            let name_size = usize::from(u16::from_le_bytes(*head.get(26..)?.first_chunk()?));
            head.get(30..30 + name_size)?.ends_with(b".npy").then_some(PackFormat::Npz)
        }
        Container::Npy => Some(PackFormat::Npy),
        Container::Safetensors => Some(PackFormat::Safetensors),
    }
}

/// Whether this names one file that is a pack, or a checkpoint's index or local folder. A pipe is left unread, and so is not one.
pub(crate) fn is_pack(path: &Path, storage: &Storage) -> bool {
    let path = &*crate::text::without_file_scheme(path);
    if sharded::is_index(path) || (path.is_dir() && is_checkpoint(path, storage).unwrap_or(false)) {
        return true;
    }
    let is_pipe_or_folder = path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_file());
    !is_pipe_or_folder
        && super::client(storage)
            .and_then(|client| Source::new(path.to_owned(), Path::new(""), false, &client))
            .is_ok_and(|source| identify(&source).is_some())
}

/// The packs in a checkpoint's folder that are no part of it.
pub(crate) fn packs_beside(folder: &Path, storage: &Storage) -> Result<Vec<PathBuf>> {
    let (folder, client) = (&*crate::text::without_file_scheme(folder), &super::client(storage)?);
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let (own, mut files) =
        (super::files_of(folder, client)?, crate::io::files(folder, format::is_data, client)?);
    files.retain(|file| !own.contains(file) && is_pack(file, storage));
    Ok(files)
}

/// Not if a dataset lies there too.
fn is_checkpoint(folder: &Path, storage: &Storage) -> Option<bool> {
    let client = &super::client(storage).ok()?;
    sharded::in_folder(folder, client).ok()??;
    let is_data = |file: PathBuf| {
        let source = Source::new(file, Path::new(""), false, client);
        source.is_ok_and(|it| identify(&it).is_none() && it.open(Reading::Sample).is_ok_and(format::is_data))
    };
    Some(!crate::io::files(folder, format::is_data, client).ok()?.into_iter().any(is_data))
}

/// Whether a file that passes for a dataset's is worth a second look.
pub(crate) fn may_start(head: &[u8]) -> bool {
    match Container::of(head) {
        Some(Container::Tar) => archive::may_start(head),
        other => other.is_some(),
    }
}

/// An error if what is about to be read as a dataset is a pack.
pub(crate) fn refuse(source: &Source) -> Result<()> {
    let indexed = || sharded::is_index(&source.path).then_some(PackFormat::Safetensors);
    identify(source).or_else(indexed).map_or(Ok(()), |format| {
        Err(Error::format(format!("this is a pack in the {format} format, not a dataset"))
            .remedy(format!(
                "Open it with unspool.open_pack, or by itself with `unspool inspect --format {format}`"
            ))
            .in_file(&source.path))
    })
}
