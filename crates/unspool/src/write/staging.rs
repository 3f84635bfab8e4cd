//! Shards that many processes write into a hidden folder, and one then publishes.

use std::path::{Path, PathBuf};

use super::WriteOptions;
use super::shards::writable;
use crate::error::{Error, Result};
use crate::io::sink::{self, Target};

impl WriteOptions {
    /// The usual extension of the format that a file of this name gets, and whether its records have keys.
    /// `None` where writing will refuse the name or the format.
    pub fn describe(&self, file_name: &str) -> Option<(&'static str, bool)> {
        let writable = writable(&file_name.to_lowercase(), self.format.as_deref()).ok()?;
        Some((writable.extensions[0], writable.format.has_members()))
    }

    /// Makes these files, named from the target's folder, its shards: all or none. Without
    /// `overwrite` they follow those that are there. With it, `is_folder` replaces Spark's part files too.
    pub fn publish(&self, target: &Path, files: &[PathBuf], is_folder: bool) -> Result<()> {
        let publish = || {
            let (mut target, client) = (Target::new(target)?, self.client()?);
            if files.is_empty() || !target.is_sharded() {
                return Err(Error::argument("publishing needs files, and a name with %d"));
            }
            let format = writable(&target.name(0).to_lowercase(), self.format.as_deref());
            if let Some(format) = format.ok().filter(|it| (it.start)().paired_endings().is_some()) {
                return Err(Error::argument(format!(
                    "{} is not written from many processes",
                    format.format.name()
                ))
                .remedy("Write Parquet, and then use `unspool convert`"));
            }
            target.replaces_parts = is_folder && self.overwrite;
            if !self.overwrite {
                target = sink::following(&target, files.len(), &client)?;
            }
            let mut store = sink::open(&target, self.overwrite, Vec::new(), client)?;
            files.iter().try_for_each(|file| store.adopt(file))?;
            store.publish(&mut || Ok(())).map(drop)
        };
        publish().map_err(|error| error.or_in_file(target))
    }

    /// Removes the hidden folder `name` beside the target.
    pub fn discard(&self, target: &Path, name: &str) -> Result<()> {
        if !name.starts_with(".unspool-") || name.contains('/') {
            return Err(Error::argument(format!("{name:?} is no folder of unspool's")));
        }
        sink::remove_all(&Target::new(target)?, name, self.client()?)
            .map_err(|error| error.or_in_file(target))
    }
}
