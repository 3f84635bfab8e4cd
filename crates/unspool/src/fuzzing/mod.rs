//! The bodies of the targets in `fuzz`. Each panics on a finding.
//!
//! An input is no plain file: the targets fill in checksums and lengths, which a fuzzer would not guess.
//! `fuzz/seeds.py` writes inputs of each form.

#![allow(clippy::unwrap_used, reason = "a panic is how a target reports")]

mod arrayrecord;
mod arrays;
mod audio;
mod datasets;
mod documents;
mod index;
mod inflate;
mod jpeg;
mod message;
mod packs;
mod parquet;
mod patterns;
mod tar;
mod tfrecord;
mod tokens;

use std::io::Cursor;
use std::sync::{Arc, LazyLock};

pub use crate::catalog::media::fuzzing::metadata;
pub use arrayrecord::arrayrecord;
pub use arrays::{npy, tensor_proto};
pub use audio::audio;
pub use datasets::{arrow, cbf, ctf, jsonl};
pub use documents::documents;
pub use index::index;
pub use inflate::inflate;
pub use jpeg::jpeg;
pub use message::message;
pub use packs::packs;
pub use parquet::parquet;
pub use patterns::patterns;
pub use tar::tar;
pub use tfrecord::{example, frames};
pub use tokens::{mds, megatron, tokens};

use crate::buffer::{Buffer, Recycling};
use crate::io::{Input, Seekable};
use crate::limits::Limits;

/// A few bytes may rightly ask for a whole value of the largest size. No other limit should be needed.
fn limits() -> Limits {
    static _WARM: LazyLock<Recycling> = LazyLock::new(Recycling::start);
    LazyLock::force(&_WARM);
    Limits { value_size: 32 << 10, ..Limits::default() }
}

/// The first byte chooses among a target's variants.
fn with_mode(input: &[u8]) -> (u8, &[u8]) {
    input.split_first().map_or((0, input), |(mode, rest)| (*mode, rest))
}

/// Unlike lengths, a separator survives insertions.
fn pieces(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    const SEPARATOR: &[u8] = b"\n~~\n";
    let mut start = 0;
    let ends = memchr::memmem::find_iter(input, SEPARATOR).chain([input.len()]);
    ends.map(move |end| &input[std::mem::replace(&mut start, end + SEPARATOR.len())..end])
}

/// Pieces that are a name, a line break and the content.
fn members(input: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    pieces(input).map(|piece| {
        memchr::memchr(b'\n', piece).map_or((piece, &[][..]), |end| (&piece[..end], &piece[end + 1..]))
    })
}

fn seekable(bytes: &[u8]) -> Seekable {
    Seekable::new(Arc::new(Buffer::copy_of(bytes)), bytes.len() as u64)
}

fn file(bytes: &[u8]) -> Input {
    Input::of_seekable(seekable(bytes))
}

fn stream(bytes: &[u8]) -> Input {
    Input::of_stream(Box::new(Cursor::new(bytes.to_vec())))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    // One stored block, since setting up a compressor takes longer than a whole run.
    let (mut crc, size) = (flate2::Crc::new(), bytes.len() as u16);
    crc.update(bytes);
    let head = [&b"\x1f\x8b\x08\0\0\0\0\0\0\0\x01"[..], &size.to_le_bytes(), &(!size).to_le_bytes()].concat();
    [&head, bytes, &crc.sum().to_le_bytes(), &crc.amount().to_le_bytes()].concat()
}

/// For what only reads files. It is left behind, so `fuzz/run` gives it a folder to lie in.
fn scratch(name: &str) -> std::path::PathBuf {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    FOLDER.path().join(name)
}
