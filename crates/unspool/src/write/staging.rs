//! Shards that many processes write into a hidden folder, and one then publishes.

use std::path::{Path, PathBuf};

use super::WriteOptions;
use super::shards::{paired, writable};
use crate::error::{Error, Result};
use crate::io::sink::{self, Target};
use crate::io::with_ending;

#[doc(hidden)]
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
            let (target, client) = (Target::new(target)?, self.client()?);
            if files.is_empty() || !target.is_sharded() {
                return Err(Error::argument("publishing needs files, and a name with %d"));
            }
            let format = writable(&target.name(0).to_lowercase(), self.format.as_deref());
            let (mut target, companions) = match format {
                Ok(format) => paired(target, format)?,
                Err(_) => (target, None),
            };
            target.replaces_parts = is_folder && self.overwrite;
            let placed = |target: Target| match self.overwrite {
                true => Ok(target),
                false => sink::following(&target, files.len(), &client),
            };
            let mut sets = vec![(placed(target)?, files.to_vec())];
            if let Some((target, [own, other])) = companions {
                sets.push((
                    placed(target)?,
                    files.iter().map(|file| with_ending(file, own, other)).collect(),
                ));
            }
            sets.into_iter().try_for_each(|(target, files)| {
                let mut store = sink::open(&target, self.overwrite, Vec::new(), client.clone())?;
                files.iter().try_for_each(|file| store.adopt(file))?;
                store.publish(&mut || Ok(())).map(drop)
            })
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
