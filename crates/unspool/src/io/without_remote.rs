//! The stub of `remote` in a build without that feature. Every URL is refused, so no `Object` or `View` exists.

use std::convert::Infallible;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::listing::Lister;
use super::{Input, Reading, Seekable, Source, Storage, is_url};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::limits::Limits;

pub(super) fn lacking<T>() -> Result<T> {
    Err(Error::lacks_feature("remote"))
}

/// Runs `work`, which never waits for a server.
pub fn interruptible<T>(_: Rc<dyn Fn() -> bool>, work: impl FnOnce() -> T) -> T {
    work()
}

pub(super) fn add_to_listing(_: &mut Lister<'_>, _: &str) -> Result<()> {
    lacking()
}

#[derive(Clone)]
pub(crate) struct Client;

impl Client {
    pub fn new(_: &Storage, _: Option<&Path>) -> Result<Self> {
        Ok(Self)
    }

    pub fn for_scans(_: &Storage, _: Option<&Path>, _: usize, _: Arc<AtomicBool>) -> Result<Self> {
        Ok(Self)
    }

    pub fn look_up(&self, paths: &[PathBuf]) -> Result<()> {
        if paths.iter().any(|path| is_url(path)) { lacking() } else { Ok(()) }
    }

    pub fn read_if_there(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        match if is_url(path) { lacking() } else { std::fs::read(path).map_err(Error::from) } {
            Err(error) if error.kind() == crate::error::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|error| error.in_file(path)),
        }
    }

    pub(super) fn object(&self, _: &Path) -> Result<Arc<Object>> {
        lacking()
    }

    pub fn list(&self, _: &str, _: bool) -> Result<Vec<(String, Option<u64>)>> {
        lacking()
    }

    pub fn fetch_listed<'a>(
        &self,
        _: impl Iterator<Item = &'a PathBuf>,
        _: &Limits,
    ) -> Result<Vec<Result<Buffer>>> {
        lacking()
    }

    pub fn listed_version(&self, _: &Path) -> String {
        String::new()
    }

    pub fn note(&self, _: &Path, _: Option<u64>, _: &str) {}
}

impl Source {
    pub fn remote_version(&self) -> Option<&str> {
        None
    }

    pub fn unversioned(_: &[Self]) -> Option<String> {
        None
    }
}

pub(crate) struct Object {
    pub url: PathBuf,
    pub address: PathBuf,
    pub size: Option<u64>,
    never: Infallible,
}

impl Object {
    pub fn prepare(_: Vec<Arc<Self>>) {}

    pub fn client(&self) -> &Client {
        match self.never {}
    }

    pub fn open(&self, _: Reading) -> Result<Input> {
        match self.never {}
    }

    pub fn open_seekable(&self) -> Result<(Seekable, String)> {
        match self.never {}
    }
}

pub(crate) enum View {}

impl View {
    pub fn for_new_reader(&self) -> Seekable {
        match *self {}
    }

    pub fn version(&self) -> &str {
        match *self {}
    }

    pub fn is_of_same_file(&self, _: &Self) -> bool {
        match *self {}
    }

    pub fn one_of(&self, _: usize) -> Seekable {
        match *self {}
    }

    pub fn spilling(&self) -> Seekable {
        match *self {}
    }

    pub fn hand_over(&self, _: u64) -> Seekable {
        match *self {}
    }

    pub fn release(&self, _: u64) {
        match *self {}
    }

    pub fn has(&self, _: Range<u64>) -> bool {
        match *self {}
    }

    pub fn hold(&self, _: Range<u64>) {
        match *self {}
    }

    pub fn read_ahead(&self, _: u64, _: u64) {
        match *self {}
    }
}
