//! Shards in a local folder.
//!
//! They are written into a hidden folder beside their place, with a notice over their first bytes
//! and after their last, so that no reader accepts them. Several files cannot be renamed at once, so
//! meanwhile a guard, which no reader accepts either, stands in for shard 0, and the old shards
//! wait in the hidden folder. If the guard is still there when writing ends or next begins, they
//! are put back.
//!
//! A lock keeps a second writer out, but some file systems have none, or none that other machines see.
//! So each writer works in a folder of its own within the hidden one, and changes the dataset only by
//! renaming to and from there. A new writer renames the folders of all others, after which they cannot.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::write_behind::{WriteBehind, write_back};
use super::{ShardSink, Target, UNFINISHED, parts};
use crate::error::{Error, Result};

// Later releases must know these names.
/// Starts the name of a writer's own folder, which has the shards under their numbers, and the names below.
const WRITER: &str = "writer-";
const GUARD: &str = "guard";
/// Holds the old shards while they are moved, and then takes the other name.
const SOME_OLD: &str = "some-old";
const ALL_OLD: &str = "old";
/// Has the digits of the new shards' numbers, if those are more than the target's.
const DIGITS: &str = "digits";
/// Within those two: what Spark had written, in the folders that it was in.
const PARTS: &str = "parts";

pub(super) struct Local {
    target: Target,
    /// Absolute, so that a later change of directory does not matter.
    folder: PathBuf,
    hidden: PathBuf,
    own: PathBuf,
    overwrite: bool,
    sources: Vec<PathBuf>,
    /// Folders that did not exist before, the innermost first.
    created: Vec<PathBuf>,
    /// The size and the true first bytes of each shard.
    shards: Vec<(u64, Vec<u8>)>,
    current: Option<File>,
    behind: WriteBehind,
    /// A forked child must not clean up after its parent.
    process: u32,
    _lock: File,
}

impl Local {
    pub fn open(target: Target, overwrite: bool, sources: Vec<PathBuf>) -> Result<Self> {
        let folder = std::path::absolute(&target.path)?.with_file_name("");
        let created = folder.ancestors().take_while(|it| !it.exists()).map(Path::to_owned).collect();
        let name = crc_fast::crc32_iscsi(target.name(0).as_bytes());
        let hidden = folder.join(format!(".unspool-{name:08x}"));
        fs::create_dir_all(&hidden)?;
        let lock = File::open(&hidden)?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            let busy = Error::from(io::Error::from(Errno::BUSY));
            return Err(busy.remedy("Wait for the other writer of this name to end"));
        }
        let (shards, current, process) = (Vec::new(), None, std::process::id());
        let local = Self {
            target,
            folder,
            own: writer_folder(&hidden),
            hidden,
            overwrite,
            sources,
            created,
            shards,
            current,
            behind: WriteBehind::default(),
            process,
            _lock: lock,
        };
        fs::create_dir_all(&local.own)?;
        local.take_over().map_err(|error| local.explain(error))?;
        local.replaceable()?;
        Ok(local)
    }

    /// Stops all other writers, living or not, and clears away what they left.
    fn take_over(&self) -> io::Result<()> {
        let (writers, rest): (Vec<_>, Vec<_>) =
            names_in(&self.hidden)?.into_iter().partition(|name| name.starts_with(WRITER));
        for other in writers.iter().map(|name| self.hidden.join(name)).filter(|it| *it != self.own) {
            let taken = writer_folder(&self.hidden);
            fs::rename(other, &taken)?;
            self.undo(&taken)?;
            fs::remove_dir_all(taken)?;
        }
        // Release 0.1 worked in the hidden folder itself.
        if !rest.is_empty() {
            self.undo(&self.hidden)?;
            for name in names_in(&self.hidden)?.iter().filter(|name| !name.starts_with(WRITER)) {
                let path = self.hidden.join(name);
                if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
            }
        }
        Ok(())
    }

    /// Names the true cause of a failure, if another writer has taken over.
    fn explain(&self, error: impl Into<Error>) -> Error {
        if self.own.try_exists().unwrap_or(true) {
            return error.into();
        }
        Error::from(io::Error::from(Errno::BUSY))
            .within("another writer of this name has taken over, or its hidden folder was removed".to_owned())
            .remedy("Let only one process write it")
    }

    fn staged(&self, shard: usize) -> PathBuf {
        self.own.join(shard.to_string())
    }

    /// The names of the old shards, if all may be replaced.
    fn replaceable(&self) -> Result<Vec<String>> {
        let old = self.target.shards_among(&names_in(&self.folder)?, self.shards.len());
        let old: Vec<String> = old.into_iter().map(|(_, name)| name).collect();
        let identity = |path: &PathBuf| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
        let sources: std::collections::HashSet<_> =
            self.sources.iter().take_while(|_| !old.is_empty()).filter_map(identity).collect();
        let named = |name: &str| self.target.path.with_file_name(name);
        for name in &old {
            let (place, refuse) =
                (self.folder.join(name), |cause| Error::argument(cause).remedy("Write to another name"));
            if identity(&place).is_some_and(|it| sources.contains(&it)) {
                return Err(refuse("this is a source, which is never overwritten").in_file(&named(name)));
            }
            if fs::metadata(&place).is_ok_and(|it| !it.is_file()) {
                return Err(refuse("this exists and is no regular file").in_file(&named(name)));
            }
        }
        match old.first() {
            Some(name) if !self.overwrite => Err(Error::from(io::Error::from(Errno::EXIST))
                .remedy("Replace it with overwrite=True (--force)")
                .in_file(&named(name))),
            _ => Ok(old),
        }
    }

    /// `undo` knows a guard by these exact bytes, so later releases must know them too.
    fn guard(&self) -> Vec<u8> {
        let hidden = self.hidden.file_name().unwrap_or_default().display();
        [
            UNFINISHED,
            format!("Any old shards are in {hidden}. Writing here again puts them back.\n").as_bytes(),
        ]
        .concat()
    }

    fn swap(&self, target: &Target, old: &[String], parts: &[String]) -> io::Result<()> {
        let (some_old, sync) = (self.own.join(SOME_OLD), || File::open(&self.folder)?.sync_all());
        let (first, place) = (target.name(0), |shard| self.folder.join(target.name(shard)));
        let write = |name: &str, bytes: &[u8]| {
            fs::write(self.own.join(name), bytes)?;
            File::open(self.own.join(name))?.sync_all()
        };
        let others: Vec<&String> = old.iter().filter(|name| **name != first).collect();
        if self.shards.len() > 1 || !others.is_empty() || !parts.is_empty() {
            if first != self.target.name(0) {
                write(DIGITS, target.digits(&first).to_string().as_bytes())?;
            }
            write(GUARD, &self.guard())?;
            fs::create_dir(&some_old)?;
            if old.contains(&first) {
                // A link leaves no moment without a shard 0, where the file system has links.
                let away = some_old.join(&first);
                fs::hard_link(place(0), &away).or_else(|_| fs::rename(place(0), &away))?;
            }
            fs::rename(self.own.join(GUARD), place(0))?;
            sync()?;
            others.iter().try_for_each(|name| fs::rename(self.folder.join(name), some_old.join(name)))?;
            move_all(parts, &self.folder, &some_old.join(PARTS))?;
            fs::rename(&some_old, self.own.join(ALL_OLD))?;
            (1..self.shards.len()).try_for_each(|shard| fs::rename(self.staged(shard), place(shard)))?;
            sync()?;
        }
        fs::rename(self.staged(0), place(0))?;
        sync()
    }

    /// Takes back a swap from the folder `work` that did not end. It can be stopped anywhere and run again.
    fn undo(&self, work: &Path) -> io::Result<()> {
        let digits = fs::read_to_string(work.join(DIGITS)).ok().and_then(|text| text.parse::<u8>().ok());
        let target = self.target.widened(digits.map_or(0, usize::from));
        let (first, guard) = (self.folder.join(target.name(0)), self.guard());
        let is_guarded = match fs::metadata(&first) {
            Ok(found) => found.len() == guard.len() as u64 && found.is_file() && fs::read(&first)? == guard,
            Err(_) => work.join(GUARD).exists(),
        };
        let (some_old, all_old) = (work.join(SOME_OLD), work.join(ALL_OLD));
        let discard = |file: PathBuf| fs::rename(file, work.join("discarded"));
        if is_guarded && all_old.exists() {
            let is_new = |name: &String| target.number_of(name).is_some_and(|shard| shard > 0);
            let mut new = names_in(&self.folder)?.into_iter().filter(is_new);
            new.try_for_each(|name| discard(self.folder.join(name)))?;
            fs::rename(all_old, &some_old)?;
        }
        if is_guarded && some_old.exists() {
            let (old, away) = (names_in(&some_old)?, some_old.join(PARTS));
            if away.exists() {
                move_all(&parts::walk(&away)?, &away, &self.folder)?;
            }
            for name in old.iter().filter(|name| *name != PARTS && **name != target.name(0)) {
                fs::rename(some_old.join(name), self.folder.join(name))?;
            }
            if old.contains(&target.name(0)) {
                fs::rename(some_old.join(target.name(0)), first)?;
            } else if first.exists() {
                discard(first)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, check_interrupt: &mut dyn FnMut() -> Result<()>) -> Result<usize> {
        self.end_shard()?;
        self.behind.wait()?;
        let (target, old) = (self.target.fitted(self.shards.len()), self.replaceable()?);
        let metadata = |name: &str| fs::metadata(self.folder.join(name)).ok();
        for (shard, (size, head)) in self.shards.iter().enumerate() {
            let file = File::options().write(true).open(self.staged(shard))?;
            file.set_len(*size)?;
            file.write_all_at(head, 0)?;
            // Private data stays private. Some file systems have no modes.
            let old = metadata(&target.name(shard)).or_else(|| metadata(old.first()?));
            let _where_possible = old.map(|old| file.set_permissions(old.permissions()));
            file.sync_all()?;
            check_interrupt()?;
        }
        let others = if self.target.replaces_parts { parts::walk(&self.folder)? } else { Vec::new() };
        let old = self.replaceable()?;
        let parts = parts::among(others, &old)?;
        self.swap(&target, &old, &parts)?;
        for folder in parts.iter().flat_map(|part| Path::new(part).ancestors().skip(1)) {
            let _only_empty_ones_go = fs::remove_dir(self.folder.join(folder));
        }
        for folder in self.created.iter().filter_map(|folder| folder.parent()) {
            File::open(folder)?.sync_all()?;
        }
        Ok(self.shards.len())
    }

    fn end_shard(&mut self) -> io::Result<()> {
        let Some(mut file) = self.current.take() else { return Ok(()) };
        // Readers of Parquet look at the end alone.
        file.write_all(UNFINISHED)?;
        write_back(&file);
        Ok(())
    }
}

fn writer_folder(hidden: &Path) -> PathBuf {
    hidden.join(format!("{WRITER}{:016x}", RandomState::new().hash_one(std::process::id())))
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?
        .filter_map(|entry| entry.map(|it| it.file_name().into_string().ok()).transpose())
        .collect()
}

fn move_all(files: &[String], from: &Path, to: &Path) -> io::Result<()> {
    files.iter().try_for_each(|file| {
        // Nothing above `to`, which would bring back the folder of a writer that was stopped.
        let folders: Vec<_> = Path::new(file).ancestors().skip(1).map(|folder| to.join(folder)).collect();
        folders.iter().rev().filter(|folder| !folder.is_dir()).try_for_each(fs::create_dir)?;
        fs::rename(from.join(file), to.join(file))
    })
}

impl ShardSink for Local {
    fn begin_shard(&mut self) -> Result<()> {
        let file = self.end_shard().and_then(|()| File::create_new(self.staged(self.shards.len())));
        let file = self.current.insert(file.map_err(|error| self.explain(error))?);
        self.shards.push((0, Vec::new()));
        Ok(file.write_all(UNFINISHED)?)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let (Some(file), Some((size, head))) = (&mut self.current, self.shards.last_mut()) else {
            unreachable!("a shard has begun")
        };
        let (held, rest) = bytes.split_at(bytes.len().min(UNFINISHED.len() - head.len()));
        head.extend(held);
        *size += bytes.len() as u64;
        let written = file.write_all(rest).map_err(Error::from);
        written.and_then(|()| Ok(self.behind.follow(file, bytes.len())?)).map_err(|error| self.explain(error))
    }

    fn adopt(&mut self, file: &Path) -> Result<()> {
        let staged = self.staged(self.shards.len());
        fs::rename(self.folder.join(file), &staged).map_err(|error| self.explain(error))?;
        self.shards.push((staged.metadata()?.len(), Vec::new()));
        Ok(())
    }

    fn publish(&mut self, check_interrupt: &mut dyn FnMut() -> Result<()>) -> Result<usize> {
        self.finish(check_interrupt).map_err(|error| self.explain(error))
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        // Old shards that could not be put back must stay where they are.
        if self.process == std::process::id() && self.undo(&self.own).is_ok() {
            let _the_next_writer_tries_again = fs::remove_dir_all(&self.own);
            let _only_empty_ones_go =
                [&self.hidden].into_iter().chain(&self.created).try_for_each(fs::remove_dir);
        }
    }
}
