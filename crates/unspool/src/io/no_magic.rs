//! Compressions that have no magic number, so that only the name of a file tells them.

use std::io::{self, Read};

use super::{Compression, Input};
use crate::error::{Error, Result};

const CHUNK: usize = 64 << 10;
/// Snappy's longest copy, of 64 bytes, is stored in 3.
const MOST_SNAPPY_GROWTH: usize = 22;

pub(super) struct NoMagic {
    pub compression: Compression,
    decoder: Decoder,
}

enum Decoder {
    Brotli(Box<brotli_decompressor::Decompressor<Stored>>),
    /// One block with no framing, which can only be decoded whole.
    Snappy(io::Cursor<Vec<u8>>),
}

struct Stored(Input);

impl Read for Stored {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        Ok(self.0.fill(out))
    }
}

fn damaged(compression: Compression, cause: impl std::fmt::Display) -> Error {
    Error::damaged(format!("the {} stream is damaged or truncated ({cause})", compression.name()))
}

impl NoMagic {
    pub fn new(input: Input, compression: Compression) -> Result<Self> {
        let mut stored = Stored(input);
        if compression == Compression::Brotli {
            let decoder = Decoder::Brotli(Box::new(brotli_decompressor::Decompressor::new(stored, CHUNK)));
            return Ok(Self { compression, decoder });
        }
        let mut block = Vec::new();
        stored.read_to_end(&mut block)?;
        stored.0.end()?;
        if snap::raw::decompress_len(&block).is_ok_and(|size| size / MOST_SNAPPY_GROWTH > block.len()) {
            return Err(damaged(compression, "it states a size that it cannot have"));
        }
        let plain =
            snap::raw::Decoder::new().decompress_vec(&block).map_err(|it| damaged(compression, it))?;
        Ok(Self { compression, decoder: Decoder::Snappy(io::Cursor::new(plain)) })
    }

    pub fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        match &mut self.decoder {
            Decoder::Snappy(plain) => Ok(plain.read(out)?),
            Decoder::Brotli(decoder) => decoder.read(out).or_else(|cause| {
                decoder.get_ref().0.end().and(Err(damaged(self.compression, cause).mark_earlier_unchecked()))
            }),
        }
    }
}
