//! The arguments for opening and saving a pack.

use std::path::Path;

use super::{Pack, PackFormat};
use crate::error::Result;
use crate::io::Storage;

/// How to open or save a [`Pack`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PackOptions {
    format: Option<PackFormat>,
    overwrite: bool,
    storage: Storage,
}

impl PackOptions {
    /// Tells the format from a file's content when opening, and from its name when saving.
    pub fn new() -> Self {
        Self::default()
    }

    /// The format that an opened file must have, or that a saved one gets.
    pub fn format(self, format: PackFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Whether saving replaces an existing file.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Sets how a URL is reached, as [`Options::storage`](crate::Options::storage) does.
    pub fn storage(self, key: &str, value: &str) -> Self {
        Self { storage: self.storage.with(key, value), ..self }
    }

    /// Opens a file or a sharded safetensors checkpoint, and reads all but the tensors.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Pack<'static>> {
        Pack::open(path.as_ref(), self.format, &self.storage)
    }

    /// Writes one file, which appears only when it is complete.
    pub fn save(&self, path: impl AsRef<Path>, pack: &Pack<'_>) -> Result<()> {
        pack.save(path.as_ref(), self.format, self.overwrite, &self.storage, &|| true)
    }
}
