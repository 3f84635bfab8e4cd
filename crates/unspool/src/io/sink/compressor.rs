//! One compressed file, made of parts that any threads compress.
//!
//! TensorFlow reads only the first of several zlib streams, and `webdataset` the first gzip member, so those are one
//! stream. In zstd each part is a frame, at which a reader can start.

use std::io::Write;

use flate2::Crc;
use flate2::write::DeflateEncoder;

use crate::error::Result;

const ADLER_MODULUS: u64 = 65_521;
/// An empty block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];
const EMPTY_FRAME: [u8; 9] = [0x28, 0xb5, 0x2f, 0xfd, 0x20, 0, 1, 0, 0];

/// The checksum of what a stream or a part holds.
pub(crate) enum Compressor {
    Gzip(Crc),
    Zlib { adler: u32, size: u64 },
    Zstd { has_frame: bool },
}

impl Compressor {
    pub fn gzip() -> Self {
        Self::Gzip(Crc::new())
    }

    pub fn zlib() -> Self {
        Self::Zlib { adler: 1, size: 0 }
    }

    pub fn zstd() -> Self {
        Self::Zstd { has_frame: false }
    }

    pub fn header(&self) -> &'static [u8] {
        match self {
            Self::Gzip(_) => &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3],
            Self::Zlib { .. } => &[0x78, 0x9c],
            Self::Zstd { .. } => &[],
        }
    }

    /// Blocks that end on a byte and refer to nothing before them.
    pub fn compress(&mut self, bytes: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Zstd { has_frame } => {
                *has_frame = true;
                let mut encoder = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                return Ok(encoder.compress(bytes)?);
            }
            Self::Gzip(crc) => crc.update(bytes),
            Self::Zlib { .. } => {
                self.follow(&Self::Zlib { adler: simd_adler32::adler32(&bytes), size: bytes.len() as u64 })
            }
        }
        let mut encoder = DeflateEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(bytes)?;
        Ok(encoder.flush_finish()?)
    }

    /// Takes in a part that was compressed elsewhere.
    pub fn follow(&mut self, part: &Self) {
        match (self, part) {
            (Self::Gzip(crc), Self::Gzip(later)) => crc.combine(later),
            (Self::Zlib { adler, size }, &Self::Zlib { adler: later, size: more }) => {
                let halves = |sum: u32| (u64::from(sum & 0xffff), u64::from(sum >> 16));
                let ((low, high), (later_low, later_high)) = (halves(*adler), halves(later));
                let bytes_sum = low + ADLER_MODULUS - 1;
                let high = (high + later_high + more % ADLER_MODULUS * bytes_sum) % ADLER_MODULUS;
                *adler = ((high << 16) | ((bytes_sum + later_low) % ADLER_MODULUS)) as u32;
                *size += more;
            }
            (Self::Zstd { has_frame }, Self::Zstd { .. }) => *has_frame = true,
            _ => unreachable!("a stream has one wrapper"),
        }
    }

    pub fn trailer(&self) -> Vec<u8> {
        match self {
            Self::Gzip(crc) => {
                [&LAST_BLOCK[..], &crc.sum().to_le_bytes(), &crc.amount().to_le_bytes()].concat()
            }
            Self::Zlib { adler, .. } => [&LAST_BLOCK[..], &adler.to_be_bytes()].concat(),
            Self::Zstd { has_frame } => {
                if *has_frame {
                    Vec::new()
                } else {
                    EMPTY_FRAME.to_vec()
                }
            }
        }
    }
}
