//! Pieces into shards, in order.

use std::path::PathBuf;

use super::{WriteOptions, Written};
use crate::error::{Error, Result};
use crate::format::WRITABLE;
use crate::io::Compression;
use crate::io::sink::{self, Compressor, ShardSink, Target};
use crate::io::with_ending;
use crate::record::writing::{Piece, Writable, Writing};

const SHARD_SIZE: u64 = 256_000_000;
/// For the trailer of a compressed stream.
const MARGIN: u64 = 64;

/// What the target's name and the options come to.
pub(super) struct Destination {
    pub target: Target,
    /// For the file that goes with each shard, if the format has one.
    companions: Option<Target>,
    pub format: &'static Writable,
    pub compression: Option<fn() -> Compressor>,
    pub shard_size: u64,
    pub shard_records: u64,
}

impl Destination {
    pub fn new(target: Target, options: &WriteOptions) -> Result<Self> {
        let refuse =
            |cause: String, remedy: &str| Error::argument(cause).remedy(remedy).in_file(&target.path);
        let name = target.name(0).to_lowercase();
        let format =
            writable(&name, options.format.as_deref()).map_err(|error| error.in_file(&target.path))?;
        let can = |compression| format.compressions.contains(&compression);
        let compression: Option<fn() -> Compressor> = match endings(&name).pop().unwrap_or_default() {
            "gz" | "gzip" | "tgz" if can(Compression::Gzip) => Some(Compressor::gzip),
            "zlib" | "zz" | "z" if can(Compression::Zlib) => Some(Compressor::zlib),
            "zst" | "zstd" if can(Compression::Zstd) => Some(Compressor::zstd),
            ending @ ("gz" | "gzip" | "tgz" | "zlib" | "zz" | "z" | "zst" | "zstd" | "bz2" | "xz" | "lz4"
            | "zip") => {
                let remedy = if can(Compression::Gzip) { "Use .gz or .zst" } else { "Leave that ending out" };
                return Err(refuse(format!("{} is not written as .{ending}", format.format.name()), remedy));
            }
            _ => None,
        };
        let bounds = [options.shard_size, options.shard_records];
        if bounds.contains(&Some(0)) {
            return Err(refuse(
                "a shard cannot be empty".to_owned(),
                "Give a size and a number of records of at least 1",
            ));
        }
        if !target.is_sharded() && bounds != [None, None] {
            return Err(refuse(
                "a name without %d is one file".to_owned(),
                "For shards, use one such as train-%05d.tar",
            ));
        }
        let is_usual = target.is_sharded() && options.shard_records.is_none();
        let shard_size = options.shard_size.unwrap_or(if is_usual { SHARD_SIZE } else { u64::MAX });
        let (target, companions) = paired(target, format)?;
        Ok(Self {
            target,
            companions: companions.map(|it| it.0),
            format,
            compression,
            shard_size,
            shard_records: options.shard_records.unwrap_or(u64::MAX),
        })
    }
}

/// For the files that go with the shards, with the ending of a shard and their own.
type Companions = Option<(Target, [&'static str; 2])>;

/// A format of pairs takes the name of either file, or their prefix.
pub(super) fn paired(target: Target, format: &Writable) -> Result<(Target, Companions)> {
    let Some([own, other]) = (format.start)().paired_endings() else { return Ok((target, None)) };
    let prefix = with_ending(&with_ending(&target.path, other, ""), own, "");
    let ending_in = |ending| Target::new(&with_ending(&prefix, "", ending));
    Ok((ending_in(own)?, Some((ending_in(other)?, [own, other]))))
}

/// As in `train.tfrecord-00000-of-00008.gz`.
fn endings(name: &str) -> Vec<&str> {
    let is_known = |ending: &&str| WRITABLE.iter().any(|it| it.extensions.contains(ending));
    // An extension may have an underscore in it, and a number may follow one.
    let ending = |part| {
        let ends = str::match_indices(part, ['-', '_']).map(|(end, _)| &part[..end]).chain([part]);
        ends.clone().find(is_known).or(ends.clone().next())
    };
    name.split('.').skip(1).filter_map(ending).collect()
}

/// The format that the user named, or else the one that a file's name, in lower case, tells.
pub(super) fn writable(file_name: &str, named: Option<&str>) -> Result<&'static Writable> {
    let by_ending = |ending| WRITABLE.into_iter().find(|it| it.extensions.contains(&ending));
    let told = endings(file_name).into_iter().rev().find_map(by_ending);
    match named {
        // A format may have several forms, which the name chooses among.
        Some(name) => told.into_iter().chain(WRITABLE).find(|it| it.format.name() == name).ok_or_else(|| {
            let mut known = WRITABLE.map(|it| it.format.name()).to_vec();
            known.dedup();
            let known = known.join(", ");
            Error::argument(format!("{name:?} is not a format that can be written"))
                .remedy(format!("Use one of: {known}"))
        }),
        None => told.ok_or_else(|| {
            let [others @ .., last] = WRITABLE.map(|it| it.extensions[0]);
            let remedy =
                format!("End it in .{} or .{last}, or give format= (--to-format)", others.join(", ."));
            Error::argument("the name does not tell the format").remedy(remedy)
        }),
    }
}

/// A piece that is ready for its file.
pub(super) struct Encoded {
    pub len: usize,
    pub piece: Piece,
    /// The checksum of what its bytes were before they were compressed.
    pub compressed: Option<Compressor>,
}

pub(super) struct Shards {
    pub destination: Destination,
    pub writing: Box<dyn Writing>,
    /// Dropped first, since `store` removes the folders that it made.
    companions: Option<Box<dyn ShardSink>>,
    store: Box<dyn ShardSink>,
    stream: Option<Compressor>,
    /// Of the current shard, if one has begun.
    size: Option<u64>,
    in_shard: u64,
    records: u64,
}

impl Shards {
    pub fn new(destination: Destination, options: &WriteOptions, sources: Vec<PathBuf>) -> Result<Self> {
        let (writing, store) = (
            (destination.format.start)(),
            sink::open(&destination.target, options.overwrite, sources, options.client()?)?,
        );
        let open = |target| sink::open(target, options.overwrite, Vec::new(), options.client()?);
        let companions = destination.companions.as_ref().map(open).transpose()?;
        Ok(Self {
            destination,
            writing,
            companions,
            store,
            stream: None,
            size: None,
            in_shard: 0,
            records: 0,
        })
    }

    pub fn put(&mut self, Encoded { len, piece, compressed }: Encoded) -> Result<()> {
        let Destination { shard_size, shard_records, compression, .. } = self.destination;
        let more = (piece.bytes.len() + piece.overhead + self.writing.end_size()) as u64 + MARGIN;
        if self
            .size
            .is_some_and(|size| size + more > shard_size || self.in_shard + len as u64 > shard_records)
        {
            self.end()?;
        }
        if self.size.is_none() {
            self.store.begin_shard()?;
            self.stream = compression.map(|start| start());
            self.append(self.stream.as_ref().map_or(&[], Compressor::header))?;
        }
        let before = self.writing.admit(piece.notes)?;
        self.append_plain(&before)?;
        self.stream.iter_mut().zip(&compressed).for_each(|(stream, part)| stream.follow(part));
        (self.in_shard, self.records) = (self.in_shard + len as u64, self.records + len as u64);
        self.append(&piece.bytes)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        *self.size.get_or_insert(0) += bytes.len() as u64;
        self.store.append(bytes)
    }

    fn append_plain(&mut self, bytes: &[u8]) -> Result<()> {
        match self.stream.as_mut().filter(|_| !bytes.is_empty()).map(|stream| stream.compress(bytes)) {
            Some(compressed) => self.append(&compressed?),
            None => self.append(bytes),
        }
    }

    fn end(&mut self) -> Result<()> {
        let last = self.writing.end()?;
        self.append_plain(&last)?;
        self.append(&self.stream.as_ref().map(Compressor::trailer).unwrap_or_default())?;
        if let Some(store) = &mut self.companions {
            store.begin_shard()?;
            self.writing.write_companion(&mut |bytes| store.append(bytes))?;
        }
        (self.size, self.in_shard) = (None, 0);
        Ok(())
    }

    pub fn publish(&mut self, check_interrupt: &mut dyn FnMut() -> Result<()>) -> Result<Written> {
        self.end()?;
        let count = self.store.publish(check_interrupt)?;
        self.companions.iter_mut().try_for_each(|store| store.publish(&mut || Ok(())).map(drop))?;
        let target = self.destination.target.fitted(count);
        let files = (0..count).map(|shard| target.shard(shard)).collect();
        Ok(Written { files, records: self.records })
    }
}

#[cfg(test)]
mod tests;
