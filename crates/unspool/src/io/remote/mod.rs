//! Web servers, object stores and the Hugging Face Hub.
//!
//! Every request goes through [`web`], which retries and follows redirects. An [`Object`] is one
//! version of one file, and a [`View`] of it fetches ahead of its reader. Requests run on a small
//! runtime, and callers only ever wait on plain locks.

mod bucket;
mod cache;
mod copy;
mod folder;
mod hub;
mod listing;
mod location;
mod object;
mod process;
mod request_error;
mod settings;
mod spill;
mod stream;
mod transfer;
mod tree;
mod version;
mod view;
mod web;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;

pub(crate) use folder::BucketFolder;
pub(super) use listing::add_to_listing;
pub(crate) use object::Object;
pub use process::interruptible;
pub(crate) use process::{Task, run, uninterruptible};
pub(crate) use view::View;

use super::{Storage, is_url};
use crate::error::{Error, ErrorKind, Result};
use crate::panics::lock;
use bucket::Buckets;
use cache::Cache;
use location::Location;
use object::ObjectInfo;
use process::PerProcess;
use settings::Settings;
use spill::Spill;
use version::Seen;
use view::Advice;
use web::Web;

/// Files that are asked about at once.
const PROBED_TOGETHER: usize = 64;
/// For fetching ahead, where no scan shares out its memory.
const MEMORY: usize = 80 << 20;
/// Bytes of a file of metadata.
const MOST_TEXT: u64 = 256 << 20;

/// How the URLs of one dataset, pack or target are reached. It does nothing until it is given one.
#[derive(Clone)]
pub(crate) struct Client(Arc<Shared>);

struct Shared {
    settings: Settings,
    cache: Option<Cache>,
    /// Where bytes may be spilled, unless `cache_size` says what the disk may hold.
    spill_folder: Option<PathBuf>,
    /// Bytes that may be fetched ahead.
    memory: u64,
    cancelled: Arc<AtomicBool>,
    state: PerProcess<ProcessState>,
}

/// What a forked child makes again.
struct ProcessState {
    web: Web,
    buckets: Buckets,
    /// Bytes that are fetched ahead now.
    ahead: Arc<AtomicU64>,
    advised: Mutex<Vec<Advice>>,
    spill: Spill,
    /// What listing found out, until the files' objects are made. As paths, `a//b` and `a/b` would be one.
    known: Mutex<HashMap<OsString, Known>>,
}

#[derive(Clone, Default)]
struct Known {
    seen: Option<Seen>,
    info: Option<Arc<ObjectInfo>>,
}

impl Client {
    /// `cache` is the folder of all caches.
    pub fn new(storage: &Storage, cache: Option<&Path>) -> Result<Self> {
        Self::for_scans(storage, cache, MEMORY, Arc::default())
    }

    pub fn for_scans(
        storage: &Storage,
        cache: Option<&Path>,
        memory: usize,
        cancelled: Arc<AtomicBool>,
    ) -> Result<Self> {
        let settings = Settings::new(storage)?;
        let spill_folder = cache.filter(|_| settings.cache_size.is_none()).map(Path::to_owned);
        let cache =
            settings.cache_size.filter(|&size| size > 0).map(|size| Cache::open(cache, size)).transpose()?;
        let state = PerProcess::default();
        Ok(Self(Arc::new(Shared { settings, cache, spill_folder, memory: memory as u64, cancelled, state })))
    }

    fn state(&self) -> &ProcessState {
        self.0.state.get(|| ProcessState {
            web: Web::new(&self.0.settings, None),
            buckets: Buckets::default(),
            ahead: Arc::default(),
            advised: Mutex::default(),
            spill: Spill::default(),
            known: Mutex::default(),
        })
    }

    fn known(&self, url: &Path) -> Known {
        lock(&self.state().known).get(url.as_os_str()).cloned().unwrap_or_default()
    }

    /// Asks about many files at once, and gives what is wrong with each.
    fn probe(&self, urls: &[PathBuf]) -> Result<Vec<Result<()>>> {
        if self.0.cancelled.load(Ordering::Relaxed) {
            return Err(process::interrupted());
        }
        let (client, urls) = (self.clone(), urls.to_vec());
        let probe = move |url: PathBuf| {
            let client = client.clone();
            async move {
                let Known { seen, info: None } = client.known(&url) else { return Ok(()) };
                let info =
                    async { ObjectInfo::find(&client, &Location::of(&url)?, seen.as_ref()).await }.await;
                let info = info.map_err(|error| error.in_file(&url))?;
                lock(&client.state().known).entry(url.into()).or_default().info = Some(info);
                Ok(())
            }
        };
        run(async move {
            Ok(futures_util::stream::iter(urls).map(probe).buffered(PROBED_TOGETHER).collect().await)
        })
    }

    /// Finds those of `paths` that are URLs, many at a time. The first is read from, even if it was listed.
    pub fn look_up(&self, paths: &[PathBuf]) -> Result<()> {
        let is_needed = |&(at, url): &(usize, &PathBuf)| {
            let Known { seen, info } = self.known(url);
            info.is_none() && (at == 0 || seen.is_none_or(|seen| seen.size.is_none()))
        };
        let urls = paths.iter().filter(|path| is_url(path)).enumerate();
        let urls: Vec<PathBuf> = urls.filter(is_needed).map(|(_, url)| url.clone()).collect();
        urls.chunks(4 * PROBED_TOGETHER).try_for_each(|urls| self.probe(urls)?.into_iter().collect())
    }

    pub(super) fn object(&self, url: &Path) -> Result<Arc<Object>> {
        Object::new(self.clone(), url, self.known(url))
    }

    /// A small file that need not exist, here or at a URL.
    pub fn read_if_there(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        let read = || {
            if !is_url(path) {
                return Ok(std::fs::read(path)?);
            }
            let object = self.object(path)?;
            let (mut input, mut bytes) = (object.open(super::Reading::Whole)?, Vec::new());
            if object.is_encoded() {
                input = input.decompressed(super::Compression::Gzip)?;
            }
            let mut part = vec![0; 64 << 10];
            while let count @ 1.. = input.fill(&mut part) {
                bytes.extend(&part[..count]);
                if bytes.len() as u64 > MOST_TEXT {
                    return Err(Error::new(
                        ErrorKind::Limit,
                        format!("metadata has at most {MOST_TEXT} bytes"),
                    ));
                }
            }
            input.end().map(|()| bytes)
        };
        match read() {
            Ok(bytes) => Ok(Some(bytes)),
            // A listing showed that it is there.
            Err(error) if is_url(path) && self.known(path).seen.is_some() => Err(error.in_file(path)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            // S3's answer for a missing file, to those who may not list, and that of servers that want a signature.
            Err(error)
                if is_url(path)
                    && matches!(error.os_code(), Some(request_error::EACCES | request_error::EINVAL)) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.in_file(path)),
        }
    }
}

/// A name for `text` that does not give it away.
fn digest(text: &str) -> String {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes());
    digest.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
