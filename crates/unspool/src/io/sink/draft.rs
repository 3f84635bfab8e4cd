//! A file that gets its name only once it is whole.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, linkat};
use tempfile::TempPath;

/// Dropping it before it is published removes it.
pub(crate) struct Draft {
    /// It can be read too.
    pub file: File,
    hidden: Option<TempPath>,
}

impl Draft {
    pub fn hidden(folder: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".unspool-").permissions(Permissions::from_mode(0o666));
        let (file, path) = builder.tempfile_in(folder)?.into_parts();
        Ok(Self { file, hidden: Some(path) })
    }

    /// Leaves not even a hidden file behind if the process is killed. Not every file system can, and it replaces no file.
    #[cfg(target_os = "linux")]
    pub fn unnamed(folder: &Path) -> io::Result<Self> {
        use rustix::fs::{Mode, OFlags, open};

        let file = open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::from(0o666))?;
        Ok(Self { file: file.into(), hidden: None })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn unnamed(_: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn publish(&mut self, path: &Path, replace: bool) -> io::Result<()> {
        match self.hidden.take() {
            Some(hidden) if replace => Ok(hidden.persist(path)?),
            Some(hidden) => Ok(hidden.persist_noclobber(path)?),
            None => {
                let own = format!("/proc/self/fd/{}", self.file.as_raw_fd());
                Ok(linkat(CWD, own, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
            }
        }
    }
}
