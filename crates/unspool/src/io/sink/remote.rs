//! Shards in an object store.
//!
//! Each is a multipart upload, which nobody sees until it is completed. Several cannot be completed
//! at once, so meanwhile a guard that no reader accepts stands in for shard 0. That shard waits in a
//! temporary file, since some stores drop or outrank an upload that began before the guard was put.
//! Where old shards are at stake, it goes up under a hidden name first, and is then copied. So is a
//! shard whose number gets more digits than it had when its upload began.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::multipart::PartId;
use object_store::{ObjectStoreExt, PutPayload};

use rustix::io::Errno;

use super::claim::WriteClaim;
use super::{ShardSink, Target, UNFINISHED, parts};
use crate::error::{Error, ErrorKind, Result};
use crate::io::{BucketFolder, Client, Task, run, uninterruptible};
use crate::text::split_url;

/// An upload has at most 10,000 parts, so the later ones are larger.
const PART_SIZES: [(usize, usize); 2] = [(5_000, 16 << 20), (usize::MAX, 256 << 20)];
const PARTS_IN_FLIGHT: usize = 4;
/// What S3 copies in one request.
const MOST_COPIED: u64 = 5_000_000_000;
const AT_ONCE: usize = 16;
/// For cleaning up after a failure, which may be the store's.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
struct Upload {
    name: String,
    size: u64,
    upload: Option<String>,
    /// Those that were started, and those that have arrived.
    started: usize,
    parts: Vec<PartId>,
    /// A whole file below the folder, in place of an upload.
    adopted: Option<String>,
    /// Its name in the end, if that is not the upload's.
    moves_to: Option<String>,
}

pub(super) struct Remote {
    target: Target,
    folder: BucketFolder,
    overwrite: bool,
    sources: Vec<PathBuf>,
    shards: Vec<Upload>,
    /// Shard 0, if there may be others.
    first: Option<File>,
    /// The start of the next part.
    buffer: Vec<u8>,
    in_flight: VecDeque<(usize, Task<PartId>)>,
    /// A forked child must not clean up after its parent.
    process: u32,
}

impl Remote {
    pub fn open(target: Target, overwrite: bool, sources: Vec<PathBuf>, client: Client) -> Result<Self> {
        let (folder, process) = (BucketFolder::of(&target.path, client)?, std::process::id());
        let (shards, first, buffer, in_flight) = Default::default();
        let remote = Self { target, folder, overwrite, sources, shards, first, buffer, in_flight, process };
        remote.replaceable(&remote.folder.files(false)?).map(|_| remote)
    }

    /// The old shards among the folder's files, if all may be replaced.
    fn replaceable(&self, files: &[String]) -> Result<Vec<String>> {
        let old = self.target.shards_among(files, self.shards.len());
        let mut old: Vec<String> = old.into_iter().map(|(_, name)| name).collect();
        // A writer that was killed just after it put its guard left no number that needs so many digits.
        for name in files.iter().filter(|name| self.target.padded_number_of(name) == Some(0)) {
            if !old.contains(name) && self.folder.listed_size(name) == Some(UNFINISHED.len() as u64) {
                old.push(name.clone());
            }
        }
        let place = |url: &Path| Some(split_url(url.to_str()?)?.1.to_owned());
        let sources: HashSet<String> = self.sources.iter().filter_map(|url| place(url)).collect();
        let mut urls = old.iter().map(|name| self.target.path.with_file_name(name));
        if let Some(url) = urls.clone().find(|url| place(url).is_some_and(|it| sources.contains(&it))) {
            return Err(Error::argument("this is a source, which is never overwritten")
                .remedy("Write to another name")
                .in_file(&url));
        }
        match urls.next().filter(|_| !self.overwrite) {
            Some(url) => Err(Error::from(io::Error::from(Errno::EXIST))
                .remedy("Replace it with overwrite=True (--force)")
                .in_file(&url)),
            None => Ok(old),
        }
    }

    /// The old shards. Once the claim is the only one, no other writer can have changed them unnoticed.
    fn old_shards(&self, claim: Option<&WriteClaim>) -> Result<Vec<String>> {
        let files = self.folder.files(false)?;
        let old = self.replaceable(&files)?;
        match claim {
            Some(claim) if claim.displace_others(&files)? => self.replaceable(&self.folder.files(false)?),
            _ => Ok(old),
        }
    }

    /// Gives all numbers the digits of the last one.
    fn fit_names(&mut self) -> Result<()> {
        let target = self.target.fitted(self.shards.len());
        for (number, shard) in self.shards.iter_mut().enumerate() {
            let name = target.name(number);
            if shard.upload.is_none() {
                shard.name = name;
            } else if shard.name != name {
                if shard.size > MOST_COPIED {
                    let cause = format!(
                        "{} must become {name} to be read in order, and is too large to copy",
                        shard.name
                    );
                    return Err(Error::argument(cause).remedy("Give the name more digits, such as %05d"));
                }
                shard.moves_to = Some(name);
            }
        }
        Ok(())
    }

    /// Leaves the dataset refused, since its shards may be of both writers.
    fn yield_to_other_writer(&self) -> Error {
        let (folder, name) = (self.folder.clone(), self.shards[0].name.clone());
        clean_up(put(folder, name, UNFINISHED));
        Error::from(io::Error::from(Errno::BUSY))
            .within("another writer published to this name at the same time".to_owned())
            .remedy("Let one of them write it again, with overwrite=True (--force)")
    }

    fn part_size(&self, shard: usize) -> usize {
        PART_SIZES[usize::from(self.shards[shard].started >= PART_SIZES[0].0)].1
    }

    /// Starts the buffer on its way, as the next part of a shard.
    fn send(&mut self, shard: usize) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        self.wait_for_parts(PARTS_IN_FLIGHT - 1)?;
        let (own, folder) = (&mut self.shards[shard], self.folder.clone());
        let (name, number, bytes) =
            (own.name.clone(), own.started, PutPayload::from(std::mem::take(&mut self.buffer)));
        let create = {
            let (folder, name) = (folder.clone(), name.clone());
            async move {
                folder.call(&name, |bucket, key| async move { bucket.create_multipart(&key).await }).await
            }
        };
        let id = own.upload.clone().map_or_else(|| run(create), Ok)?;
        (own.upload, own.started, own.size) =
            (Some(id.clone()), number + 1, own.size + bytes.content_length() as u64);
        let put = async move {
            let (id, bytes) = (&id, &bytes);
            folder
                .call(
                    &name,
                    |bucket, key| async move { bucket.put_part(&key, id, number, bytes.clone()).await },
                )
                .await
        };
        self.in_flight.push_back((shard, Task::start(put)));
        Ok(())
    }

    /// Waits until at most `left` parts are on their way.
    fn wait_for_parts(&mut self, left: usize) -> Result<()> {
        while self.in_flight.len() > left
            && let Some((shard, part)) = self.in_flight.pop_front()
        {
            self.shards[shard].parts.push(part.wait()?.clone());
        }
        Ok(())
    }

    fn send_first(&mut self) -> Result<()> {
        if let Some(mut file) = self.first.take() {
            file.rewind()?;
            while (&mut file).take(self.part_size(0) as u64).read_to_end(&mut self.buffer)? > 0 {
                self.send(0)?;
            }
        }
        self.wait_for_parts(0)
    }

    /// Uploads shard 0 under a hidden name, which it gives, so that no upload can fail behind the guard.
    fn stage_first(&mut self) -> Result<Option<String>> {
        let size = self.first.as_ref().map(File::metadata).transpose()?.map(|it| it.len());
        if size.is_none_or(|size| size > MOST_COPIED) {
            return Ok(None);
        }
        let hidden = format!(".unspool-{:016x}", RandomState::new().hash_one(self.process));
        let name = std::mem::replace(&mut self.shards[0].name, hidden.clone());
        self.send_first()?;
        run(complete(self.folder.clone(), self.shards[0].clone()))?;
        self.shards[0] = Upload { name, adopted: Some(hidden.clone()), ..Upload::default() };
        Ok(Some(hidden))
    }

    fn swap(&mut self, surplus: Vec<String>) -> Result<()> {
        let is_guarded = self.shards.len() > 1 || !surplus.is_empty();
        if is_guarded {
            run(put(self.folder.clone(), self.shards[0].name.clone(), UNFINISHED))?;
        }
        self.send_first()?;
        let (folder, mut later) = (self.folder.clone(), self.shards.clone());
        let first = later.remove(0);
        // Numbers that need all their digits come first and go last, since they show that the others are ours.
        let (last, padded): (Vec<_>, Vec<_>) =
            surplus.into_iter().partition(|it| self.target.number_of(it).is_some());
        let is_widened = first.name != self.target.name(0);
        run(async move {
            if let Some(highest) = later.pop_if(|_| is_widened) {
                complete(folder.clone(), highest).await?;
            }
            let completing = stream::iter(later).map(|shard| complete_and_move(folder.clone(), shard));
            // All end before any is cleaned up.
            completing
                .buffer_unordered(AT_ONCE)
                .collect::<Vec<_>>()
                .await
                .into_iter()
                .collect::<Result<()>>()?;
            delete(&folder, padded).await?;
            delete(&folder, last).await?;
            let (name, is_copy) = (first.name.clone(), first.adopted.is_some());
            let outcome = complete(folder.clone(), first).await;
            // On Azure, a copy that failed leaves an empty blob, which would pass for a shard with no records.
            if outcome.is_err() && is_copy && (is_guarded || folder.has_new(&name, 0).await) {
                let _the_first_failure_is_reported =
                    tokio::time::timeout(CLEANUP_TIMEOUT, put(folder, name, UNFINISHED)).await;
            }
            outcome
        })
    }
}

impl ShardSink for Remote {
    fn begin_shard(&mut self) -> Result<()> {
        self.send(self.shards.len().saturating_sub(1))?;
        if self.shards.is_empty() && self.target.is_sharded() {
            self.first = Some(tempfile::tempfile()?);
        }
        self.shards.push(Upload { name: self.target.name(self.shards.len()), ..Upload::default() });
        Ok(())
    }

    fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        let shard = self.shards.len() - 1;
        if let (0, Some(file)) = (shard, &mut self.first) {
            return Ok(file.write_all(bytes)?);
        }
        while !bytes.is_empty() {
            // Some stores want parts of equal size.
            let (now, later) = bytes.split_at(bytes.len().min(self.part_size(shard) - self.buffer.len()));
            self.buffer.extend(now);
            if self.buffer.len() == self.part_size(shard) {
                self.send(shard)?;
            }
            bytes = later;
        }
        Ok(())
    }

    fn adopt(&mut self, file: &Path) -> Result<()> {
        let name = self.target.name(self.shards.len());
        self.shards.push(Upload {
            name,
            adopted: Some(file.to_string_lossy().into_owned()),
            ..Upload::default()
        });
        Ok(())
    }

    fn publish(&mut self, check_interrupt: &mut dyn FnMut() -> Result<()>) -> Result<usize> {
        self.send(self.shards.len() - 1)?;
        self.wait_for_parts(0)?;
        check_interrupt()?;
        self.fit_names()?;
        // One file is replaced in one step.
        let claim =
            self.target.is_sharded().then(|| WriteClaim::put(&self.folder, &self.target)).transpose()?;
        let (old, count) = (self.old_shards(claim.as_ref())?, self.shards.len());
        let names = self.shards.iter().flat_map(|it| [Some(&it.name), it.moves_to.as_ref()]).flatten();
        let names: Vec<String> = names.cloned().collect();
        let new: HashSet<&String> = names.iter().collect();
        let mut surplus: Vec<String> = old.iter().filter(|name| !new.contains(name)).cloned().collect();
        if self.target.replaces_parts {
            surplus.extend(parts::among(self.folder.files(true)?, &old)?);
        }
        let is_first_write = old.is_empty() && surplus.is_empty();
        let may_break_old = !is_first_write && (count > 1 || !surplus.is_empty());
        let staged = if is_first_write { None } else { self.stage_first()? };
        let mut outcome =
            if is_first_write { self.swap(surplus) } else { uninterruptible(|| self.swap(surplus)) };
        if let Some(staged) = staged.filter(|_| outcome.is_ok()) {
            let folder = self.folder.clone();
            clean_up(async move { delete(&folder, vec![staged]).await });
        }
        match claim.map_or(Ok(true), |claim| uninterruptible(|| claim.holds())) {
            Ok(true) => {}
            Ok(false) => return Err(self.yield_to_other_writer()),
            // The shards are whole, so they stay.
            Err(error) if outcome.is_ok() => return Err(error.within("looking for other writers".to_owned())),
            Err(_) => {}
        }
        if may_break_old {
            outcome =
                outcome.map_err(|error| error.within("the old shards may no longer be whole".to_owned()));
        }
        if outcome.is_ok() {
            self.shards.clear();
        } else if is_first_write {
            let (folder, mut later) = (self.folder.clone(), names);
            let guard = vec![later.remove(0)];
            clean_up(async move {
                delete(&folder, later).await?;
                delete(&folder, guard).await
            });
        }
        outcome.map(|()| count)
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.in_flight.clear();
        let (folder, shards) = (self.folder.clone(), std::mem::take(&mut self.shards));
        if self.process == std::process::id() && !shards.is_empty() {
            clean_up(async move {
                stream::iter(shards).for_each_concurrent(AT_ONCE, |shard| abort(folder.clone(), shard)).await;
                Ok(())
            });
        }
    }
}

pub(super) fn clean_up(work: impl Future<Output = Result<()>> + Send + 'static) {
    let _the_first_failure_is_reported =
        uninterruptible(|| run(async { Ok(tokio::time::timeout(CLEANUP_TIMEOUT, work).await) }));
}

pub(super) async fn put(folder: BucketFolder, name: String, bytes: &'static [u8]) -> Result<()> {
    folder.call(&name, |bucket, key| async move { bucket.put(&key, bytes.into()).await }).await.map(drop)
}

async fn complete(
    folder: BucketFolder,
    Upload { name, size, upload, parts, adopted, .. }: Upload,
) -> Result<()> {
    if let Some(file) = adopted {
        let copied = folder.copy(&file, &name).await;
        return copied.map_err(|error| error.within(format!("copying {file}, which is kept, to {name}")));
    }
    let (Some(id), parts) = (&upload, &parts) else { return put(folder, name, b"").await };
    let completed = folder
        .call(&name, |bucket, key| async move { bucket.complete_multipart(&key, id, parts.clone()).await });
    match completed.await {
        // The answer to an earlier attempt was lost, and the upload is no more because that one worked.
        Err(error) if error.kind() == ErrorKind::NotFound => {
            if folder.has_new(&name, size).await {
                Ok(())
            } else {
                Err(error)
            }
        }
        outcome => outcome.map(drop),
    }
}

async fn complete_and_move(folder: BucketFolder, shard: Upload) -> Result<()> {
    let (name, moves_to) = (shard.name.clone(), shard.moves_to.clone());
    complete(folder.clone(), shard).await?;
    let Some(place) = moves_to else { return Ok(()) };
    folder.copy(&name, &place).await?;
    delete(&folder, vec![name]).await
}

async fn abort(folder: BucketFolder, shard: Upload) {
    if let Some(id) = &shard.upload {
        let _never_seen = folder
            .call(&shard.name, |bucket, key| async move { bucket.abort_multipart(&key, id).await })
            .await;
    }
}

pub(super) async fn delete(folder: &BucketFolder, names: Vec<String>) -> Result<()> {
    let delete = |name: String| async move {
        match folder.call(&name, |bucket, key| async move { bucket.delete(&key).await }).await {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    };
    stream::iter(names).map(Ok).try_for_each_concurrent(AT_ONCE, delete).await
}

pub(super) fn open(
    target: &Target,
    overwrite: bool,
    sources: Vec<PathBuf>,
    client: Client,
) -> Result<Box<dyn ShardSink>> {
    Ok(Box::new(Remote::open(target.clone(), overwrite, sources, client)?))
}

pub(super) fn files_beside(target: &Target, client: &Client) -> Result<Vec<String>> {
    BucketFolder::of(&target.path, client.clone())?.files(false)
}

/// Removes the folder `name` beside the target, with all that it holds.
pub(super) fn remove_all(target: &Target, name: &str, client: Client) -> Result<()> {
    let folder = BucketFolder::of(&target.path, client)?;
    let names = folder.files_in(name)?;
    run(async move { delete(&folder, names).await })
}
