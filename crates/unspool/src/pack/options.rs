//! The arguments for opening and saving a pack.

use std::path::Path;

use super::{Pack, PackFormat, ShouldContinue};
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

    /// Whether this is a pack and not a dataset, by its content. A pipe is left unread, and so is not one.
    pub fn is_pack(&self, path: impl AsRef<Path>) -> bool {
        super::is_pack(path.as_ref(), &self.storage)
    }

    /// Opens a file or a sharded safetensors checkpoint, and reads all but the tensors.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Pack<'static>> {
        Pack::open(path.as_ref(), self.format, &self.storage)
    }

    /// Writes one file, which appears only when it is complete.
    pub fn save(&self, path: impl AsRef<Path>, pack: &Pack<'_>) -> Result<()> {
        self.save_watching(path.as_ref(), pack, &|| true)
    }

    /// It gives up once `should_continue` is false.
    #[doc(hidden)]
    pub fn save_watching(
        &self,
        path: &Path,
        pack: &Pack<'_>,
        should_continue: ShouldContinue<'_>,
    ) -> Result<()> {
        pack.save(path, self.format, self.overwrite, &self.storage, should_continue)
    }
}
