//! Writing files so that a crash leaves none half written.

#[cfg(feature = "remote")]
mod claim;
mod compressor;
mod draft;
mod local;
mod parts;
#[cfg_attr(not(feature = "remote"), path = "without_remote.rs")]
mod remote;
mod target;
mod write_behind;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(crate) use compressor::Compressor;
pub(crate) use draft::Draft;
pub(crate) use target::Target;

use crate::error::{Error, Result};
use crate::io::{Client, is_url};

/// Starts every file that is not yet, or no longer, part of a whole dataset.
pub(crate) const UNFINISHED: &[u8] = b"unspool did not finish writing here.\n";

/// Where shards are written. None is seen before all are published, and dropping it discards the rest.
pub(crate) trait ShardSink: Send {
    /// Ends the current shard, if there is one, and starts the next.
    fn begin_shard(&mut self) -> Result<()>;

    fn append(&mut self, bytes: &[u8]) -> Result<()>;

    /// Takes a whole file, named from the target's folder, as the next shard.
    fn adopt(&mut self, file: &Path) -> Result<()>;

    /// Puts the shards in place of all old ones, unless `check_interrupt` fails first. Gives their number.
    fn publish(&mut self, check_interrupt: &mut dyn FnMut() -> Result<()>) -> Result<usize>;
}

/// Fails at once if a shard exists that may not be replaced. None of `sources` may.
pub(crate) fn open(
    target: &Target,
    overwrite: bool,
    sources: Vec<PathBuf>,
    client: Client,
) -> Result<Box<dyn ShardSink>> {
    if is_url(&target.path) {
        return remote::open(target, overwrite, sources, client);
    }
    Ok(Box::new(local::Local::open(target.clone(), overwrite, sources)?))
}

/// The target for `count` shards that follow those that exist, in their numbers and in the order of names.
pub(crate) fn following(target: &Target, count: usize, client: &Client) -> Result<Target> {
    let names: Vec<String> = if is_url(&target.path) {
        remote::files_beside(target, client)?
    } else {
        let entries = fs::read_dir(std::path::absolute(&target.path)?.with_file_name(""))?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect::<Result<_>>()?
    };
    let Some((last, name)) = target.shards_among(&names, 1).pop() else { return Ok(target.clone()) };
    let mut next = target.widened(target.digits(&name));
    next.first = last + 1;
    if next.name(count - 1).len() > name.len() {
        let cause = format!("the new shard {} would be read before {name}", next.name(count - 1));
        return Err(Error::argument(cause)
            .remedy("Append under a name that sorts later, with more digits such as %05d"));
    }
    Ok(next)
}

/// Removes the folder `name` beside the target, if there is one.
pub(crate) fn remove_all(target: &Target, name: &str, client: Client) -> Result<()> {
    if is_url(&target.path) {
        return remote::remove_all(target, name, client);
    }
    match fs::remove_dir_all(target.path.with_file_name(name)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

/// Gives the file its name only once it is whole. Without `replace`, an existing one is an error.
pub fn write_whole(path: &Path, bytes: &[u8], replace: bool) -> io::Result<()> {
    write_whole_by(path, replace, |file| file.write_all(bytes))
}

/// [`write_whole`] for content that `fill` writes, perhaps more than once.
pub(crate) fn write_whole_by<E: From<io::Error>>(
    path: &Path,
    replace: bool,
    mut fill: impl FnMut(&mut fs::File) -> Result<(), E>,
) -> Result<(), E> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        fs::create_dir_all(folder)?;
    }
    if !replace && let Ok(mut draft) = Draft::unnamed(folder) {
        fill(&mut draft.file)?;
        if draft.publish(path, false).is_ok() {
            return Ok(());
        }
    }
    let mut draft = Draft::hidden(folder)?;
    // Private data stays private. Some file systems have no modes.
    if let Some(old) = fs::metadata(path).ok().filter(fs::Metadata::is_file) {
        let _where_possible = draft.file.set_permissions(old.permissions());
    }
    fill(&mut draft.file)?;
    Ok(draft.publish(path, replace)?)
}
