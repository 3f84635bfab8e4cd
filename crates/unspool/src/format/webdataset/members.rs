//! A member's name and bytes.

use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

use crate::buffer::Buffer;
use crate::error::Result;
use crate::io::{Compression, Input, Seekable};
use crate::limits::Limits;
use crate::record::{Block, Bytes};

#[derive(Clone)]
pub(super) struct Member {
    pub field: Arc<str>,
    /// In the bytes of its block.
    pub data: Range<u64>,
}

/// The key and the extension, unless the member is no part of a sample.
pub(super) fn split(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let parts = || name.split(|&byte| byte == b'/');
    let last = parts().next_back()?;
    let is_metadata = |first: &[u8]| first.len() >= 4 && first.ends_with(b"__");
    if (name.starts_with(b"__") && is_metadata(parts().next()?))
        || (last.len() < name.len() && parts().any(|part| part == b"__MACOSX"))
    {
        return None;
    }
    let dot = last.iter().position(|&byte| byte == b'.').filter(|&dot| dot > 0)?;
    let (key, extension) = name.split_at(name.len() - last.len() + dot);
    Some((key, &extension[1..]))
}

/// Bytes that are not UTF-8 are escaped, so that different names stay different.
pub(super) fn name_as_text(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

pub(super) fn field_name(extension: &[u8]) -> Arc<str> {
    name_as_text(extension).to_lowercase().into()
}

/// For a member that is compressed by itself, its field without that ending.
pub(super) fn compression_of(field: &str) -> Option<(&str, Compression)> {
    let (inner, ending) = field.rsplit_once('.')?;
    Some((
        inner,
        match ending {
            "gz" | "gzip" => Compression::Gzip,
            "bz2" => Compression::Bzip2,
            "xz" => Compression::Xz,
            "zst" => Compression::Zstd,
            _ => return None,
        },
    ))
}

/// Where members are read from.
pub(super) enum Stored<'a> {
    /// From this offset on.
    Loaded(&'a [u8], u64),
    InFile(&'a Seekable),
}

impl<'a> Stored<'a> {
    pub fn of(block: &'a Block) -> Self {
        match &block.bytes {
            Bytes::Loaded(bytes) => Self::Loaded(bytes, 0),
            Bytes::InFile(file) => Self::InFile(file),
        }
    }
}

impl Member {
    pub fn size(&self) -> usize {
        (self.data.end - self.data.start) as usize
    }

    /// Adds as much of `part` to `out` as the member has.
    pub fn read(&self, from: &Stored<'_>, part: Range<usize>, out: &mut Buffer) -> Result<()> {
        let count = part.end.min(self.size()).saturating_sub(part.start);
        let start = self.data.start + part.start.min(self.size()) as u64;
        match from {
            Stored::Loaded(bytes, first) => out.extend(&bytes[(start - first) as usize..][..count]),
            Stored::InFile(file) => file.read_at(out.append(count), start)?,
        }
        Ok(())
    }

    /// Adds its content to `out`, and may stop once there are `enough` bytes of that.
    pub fn unpack(&self, from: &Stored<'_>, enough: usize, limits: &Limits, out: &mut Buffer) -> Result<()> {
        const STEP: usize = 32 << 10;
        let Some((_, compression)) = compression_of(&self.field) else {
            return self.read(from, 0..enough, out);
        };
        let (mut stored, start) = (Buffer::default(), out.len());
        self.read(from, 0..usize::MAX, &mut stored)?;
        let mut input = Input::of_stream(Box::new(Cursor::new(stored))).decompressed(compression)?;
        while out.len() - start < enough {
            let count = input.fill(out.try_reserve(STEP)?.spare(STEP));
            out.advance::<u8>(count);
            limits.check_value((out.len() - start) as u64)?;
            crate::allowance::take(count)?;
            if count < STEP {
                return input.end();
            }
        }
        Ok(())
    }
}
