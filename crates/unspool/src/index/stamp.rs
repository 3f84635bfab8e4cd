//! Telling that a file is still the one that was indexed, without reading all of it.

use crc_fast::{CrcAlgorithm, Digest};
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::io::{Seekable, Source};

/// Bytes at each end.
const END: u64 = 16 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub size: u64,
    version: String,
    /// The checksum of both ends, since a copy can keep a modification time.
    pub(super) ends: u64,
}

impl Stamp {
    /// With the file that it is of.
    pub fn take(source: &Source) -> Result<(Self, Seekable)> {
        let (file, version) = source.open_seekable()?;
        let (mut digest, mut bytes) =
            (Digest::new(CrcAlgorithm::Crc64Nvme), vec![0; END.min(file.size) as usize]);
        for start in [0, file.size.saturating_sub(END)] {
            file.read_at(&mut bytes, start)?;
            digest.update(&bytes);
        }
        Ok((Self { size: file.size, version, ends: digest.finalize() }, file))
    }

    /// Whether a server gives the same version, which spares two requests for the ends.
    pub fn is_vouched_for(&self, source: &Source) -> bool {
        source.is_remote() && !self.version.is_empty() && self.reopen(source).is_ok()
    }

    /// Opens the file, unless it has changed.
    pub fn reopen(&self, source: &Source) -> Result<Seekable> {
        let (file, version) = source.open_seekable()?;
        if (file.size, &version) == (self.size, &self.version) { Ok(file) } else { Err(Self::changed()) }
    }

    /// Not of the kind `Corrupt`, so it is never skipped.
    pub fn changed() -> Error {
        Error::new(ErrorKind::Io, "the file has changed since it was indexed")
            .remedy("Open the dataset again")
    }
}
