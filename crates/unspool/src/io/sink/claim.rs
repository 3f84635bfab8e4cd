//! Telling that another writer published to the same target in an object store meanwhile.
//!
//! A lock would outlive a killed writer. So each writer puts a hidden object of its own, and removes those of
//! others before it touches a shard. One whose object is gone at the end has not been alone.

use std::hash::{BuildHasher, RandomState};

use super::Target;
use super::remote::{clean_up, delete, put};
use crate::error::Result;
use crate::io::{BucketFolder, run};

pub(super) struct WriteClaim {
    folder: BucketFolder,
    /// What the names of all claims to the target start with.
    start: String,
    name: String,
}

impl WriteClaim {
    pub fn put(folder: &BucketFolder, target: &Target) -> Result<Self> {
        let template = target.path.file_name().unwrap_or_default().as_encoded_bytes();
        let start = format!(".unspool-claim-{:08x}-", crc_fast::crc32_iscsi(template));
        let name = format!("{start}{:016x}", RandomState::new().hash_one(std::process::id()));
        let claim = Self { folder: folder.clone(), start, name };
        run(put(folder.clone(), claim.name.clone(), b"")).map(|()| claim)
    }

    /// Removes the other claims among these files of the folder. Says whether there were any.
    pub fn displace_others(&self, files: &[String]) -> Result<bool> {
        let others = files.iter().filter(|name| name.starts_with(&self.start) && **name != self.name);
        let (folder, others) = (self.folder.clone(), others.cloned().collect::<Vec<_>>());
        let were_any = !others.is_empty();
        let deleted = run(async move { delete(&folder, others).await });
        deleted
            .map(|()| were_any)
            .map_err(|error| error.within(format!("deleting {}*, which another write put", self.start)))
    }

    /// If it does not, those of the others go too, since their shards may be mixed with ours.
    pub fn holds(&self) -> Result<bool> {
        let files = self.folder.files(false)?;
        if files.contains(&self.name) { Ok(true) } else { self.displace_others(&files).map(|_| false) }
    }
}

impl Drop for WriteClaim {
    fn drop(&mut self) {
        let (folder, name) = (self.folder.clone(), self.name.clone());
        clean_up(async move { delete(&folder, vec![name]).await });
    }
}
