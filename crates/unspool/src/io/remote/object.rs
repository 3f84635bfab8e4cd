//! One version of one remote file.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, RwLock};
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Url;

use super::cache::{BLOCK, CacheEntry};
use super::location::Location;
use super::process::run;
use super::request_error::{Backoff, RequestError};
use super::stream::Stream;
use super::transfer::Transfer;
use super::version::Seen;
use super::{Client, Known, PROBED_TOGETHER, View, digest};
use crate::buffer::Buffer;
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Compression, HEAD, Input, Reading, Seekable};
use crate::limits::Limits;
use crate::text::public_name;

/// What the first request for a file shows.
#[derive(Default)]
pub(super) struct ObjectInfo {
    pub size: Option<u64>,
    /// Empty if the server gives none.
    pub version: String,
    /// What the Hub lists it by.
    pub hash: Option<String>,
    /// Whether it was stored with `Content-Encoding: gzip`.
    pub is_encoded: bool,
    pub has_ranges: bool,
    /// The first bytes, so that telling the format takes no further request.
    pub head: Vec<u8>,
    /// Where redirects last led. It is never waited for, since a fork may have left it locked.
    link: RwLock<Option<Url>>,
}

impl ObjectInfo {
    /// Fails if the file is no longer as it was `seen`.
    pub async fn find(client: &Client, location: &Location, seen: Option<&Seen>) -> Result<Arc<Self>> {
        Ok(Arc::new(match seen {
            Some(seen) => seen.probe(client, location).await?,
            None => Self::probe(client, location).await?,
        }))
    }

    /// With GET, since a signed link allows nothing else.
    pub async fn probe(client: &Client, location: &Location) -> Result<Self> {
        let mut backoff = Backoff::default();
        loop {
            let error = match Self::attempt(client, location).await? {
                Ok(info) => return Ok(info),
                Err(error) => error,
            };
            backoff
                .after(error, client.0.settings.retries)
                .await
                .map_err(|error| client.explain(location, error))?;
        }
    }

    async fn attempt(client: &Client, location: &Location) -> Result<Result<Self, RequestError>> {
        let reply = match client.get(location, None, Some(0..HEAD as u64)).await? {
            // An empty file has no range, and only a whole answer shows its version, or that it is a folder.
            Err(error) if error.is(416) => client.get(location, None, None).await?.map(|mut reply| {
                reply.size.get_or_insert(0);
                reply
            }),
            reply => reply,
        };
        let read = async {
            let (mut reply, mut head) = (reply?, Vec::new());
            let is_small = reply.size.is_some_and(|size| size <= HEAD as u64);
            let has_ranges = is_small || (reply.start == Some(0) && reply.size.is_some());
            while has_ranges
                && head.len() <= HEAD
                && let Some(bytes) = client.state().web.in_time(Duration::ZERO, reply.body.next()).await?
            {
                head.extend(bytes?);
            }
            head.truncate(reply.size.unwrap_or(0).min(HEAD as u64) as usize);
            Ok(Self {
                size: reply.size,
                version: reply.version,
                hash: reply.hash,
                is_encoded: reply.is_encoded,
                has_ranges,
                head,
                link: RwLock::new(reply.link),
            })
        };
        Ok(read.await)
    }

    /// The version as a listing would give it.
    pub fn identity(&self) -> &str {
        self.hash.as_deref().unwrap_or(&self.version)
    }

    /// Whether a compressed file was compressed again for its upload. Readers take off one layer themselves.
    fn is_compressed_twice(&self) -> bool {
        self.is_encoded && {
            let mut inner = [0; 10];
            MultiGzDecoder::new(&self.head[..]).read_exact(&mut inner).is_ok()
                // Plain data can start as zlib does.
                && Compression::of(&inner).is_some_and(|it| it != Compression::Zlib)
        }
    }

    pub fn link(&self) -> Option<Url> {
        self.link.try_read().ok()?.clone()
    }

    pub fn set_link(&self, link: Option<Url>) {
        if let Ok(mut last) = self.link.try_write() {
            *last = link;
        }
    }
}

pub(crate) struct Object {
    /// As the user gave it, with any secrets.
    pub url: PathBuf,
    /// Without them, and the same for every signature.
    pub address: PathBuf,
    pub size: Option<u64>,
    pub(super) client: Client,
    location: Location,
    seen: Option<Seen>,
    /// Of a file that was listed, they are found when it is first opened.
    info: OnceLock<Arc<ObjectInfo>>,
}

impl Object {
    pub fn client(&self) -> &Client {
        &self.client
    }

    pub(super) fn new(client: Client, url: &Path, known: Known) -> Result<Arc<Self>> {
        let location = Location::of(url)?;
        let mut address = public_name(url).into_os_string();
        address.push(location.address_suffix(&client.0.settings));
        let Known { seen, mut info } = known;
        if info.is_none() && seen.as_ref().is_none_or(|seen| seen.size.is_none()) {
            let (client, location, seen) = (client.clone(), location.clone(), seen.clone());
            info = Some(run(async move { ObjectInfo::find(&client, &location, seen.as_ref()).await })?);
        }
        Ok(Arc::new(Self {
            url: url.to_owned(),
            address: address.into(),
            size: info.as_ref().map_or_else(|| seen.as_ref()?.size, |info| info.size),
            client,
            location,
            seen,
            info: info.map(OnceLock::from).unwrap_or_default(),
        }))
    }

    /// The first that was seen.
    pub(super) fn version(&self) -> &str {
        match &self.seen {
            Some(seen) => &seen.version,
            None => self.info.get().map_or("", |info| info.identity()),
        }
    }

    pub(super) fn is_fetched_in_parts(&self) -> bool {
        self.info.get().is_none_or(|info| info.has_ranges && info.size > Some(HEAD as u64))
    }

    /// Once it has been opened.
    pub(super) fn is_encoded(&self) -> bool {
        self.info.get().is_some_and(|info| info.is_encoded && !info.is_compressed_twice())
    }

    pub(in crate::io) fn prepare(mut objects: Vec<Arc<Self>>) {
        objects.retain(|object| {
            object.info.get().is_none() && !object.client.0.cancelled.load(Ordering::Relaxed)
        });
        if !objects.is_empty() {
            let all = stream::iter(objects).map(Ok).try_for_each_concurrent(PROBED_TOGETHER, Self::probe);
            let _reading_reports_it = run(all);
        }
    }

    async fn probe(self: Arc<Self>) -> Result<()> {
        let info = ObjectInfo::find(&self.client, &self.location, self.seen.as_ref()).await?;
        self.info.get_or_init(|| info);
        Ok(())
    }

    pub(in crate::io) fn open(self: &Arc<Self>, reading: Reading) -> Result<Input> {
        let opened = self.opened()?;
        Ok(if opened.info.is_compressed_twice() {
            Input::of_stream(Box::new(MultiGzDecoder::new(Stream::new(opened))))
        } else if opened.info.has_ranges {
            Input::of_seekable(View::open(opened, reading))
        } else {
            Input::of_stream(Box::new(Stream::new(opened)))
        })
    }

    pub(in crate::io) fn open_seekable(self: &Arc<Self>) -> Result<(Seekable, String)> {
        let opened = self.opened()?;
        if opened.info.is_compressed_twice() {
            return Err(Error::argument(
                "the file was compressed again for its upload, so it can be read only in order",
            )
            .remedy("Upload it without Content-Encoding, or read it without an index"));
        }
        if !opened.info.has_ranges {
            return Err(Error::argument("the server sends no ranges, so the file can be read only in order")
                .remedy("Download it, or read it without an index"));
        }
        let version = opened.info.version.clone();
        Ok((View::open(opened, Reading::Whole), version))
    }

    fn opened(self: &Arc<Self>) -> Result<OpenObject> {
        if self.info.get().is_none() {
            run(self.clone().probe())?;
        }
        let info = self.info.wait().clone();
        Ok(OpenObject { object: self.clone(), entry: self.entry(info.size, &info.version), info })
    }

    fn entry(&self, size: Option<u64>, version: &str) -> Option<CacheEntry> {
        // Without a version, nothing would show that a copy is stale.
        let size = size.filter(|_| self.client.0.cache.is_some() && !version.is_empty())?;
        Some(CacheEntry {
            name: digest(&format!("{}\n{version}\n{size}", self.address.display())).into(),
            size,
        })
    }
}

impl Client {
    /// Whole files that a listing showed, many at a time and with one request for each.
    pub fn fetch_listed<'a>(
        &self,
        urls: impl Iterator<Item = &'a PathBuf>,
        limits: &Limits,
    ) -> Result<Vec<Result<Buffer>>> {
        let open = |url: &PathBuf| {
            let known = self.known(url);
            let size = known.seen.as_ref().and_then(|seen| seen.size);
            let size = size.ok_or_else(|| Error::new(ErrorKind::NotFound, "it was not listed"))?;
            limits.check_value(size)?;
            let object = Object::new(self.clone(), url, known)?;
            let info = Arc::new(ObjectInfo { size: Some(size), has_ranges: true, ..ObjectInfo::default() });
            Ok((OpenObject { entry: object.entry(Some(size), object.version()), object, info }, size))
        };
        let fetch = |opened: Result<(OpenObject, u64)>| async {
            let (opened, size) = opened?;
            opened.fetch(0..size).await
        };
        let fetches: Vec<_> = urls.map(open).map(fetch).collect();
        run(async { Ok(stream::iter(fetches).buffered(PROBED_TOGETHER).collect().await) })
    }

    /// Empty unless a listing showed one.
    pub fn listed_version(&self, url: &Path) -> String {
        self.known(url).seen.map(|seen| seen.version).unwrap_or_default()
    }
}

#[derive(Clone)]
pub(super) struct OpenObject {
    pub object: Arc<Object>,
    pub info: Arc<ObjectInfo>,
    entry: Option<CacheEntry>,
}

impl OpenObject {
    pub fn transfer(&self, range: Range<u64>) -> Transfer {
        Transfer::new(self.object.client.clone(), self.object.location.clone(), self.info.clone(), range)
    }

    /// The range that is worth getting for the sake of `range`: the cache keeps whole blocks.
    pub fn widened(&self, range: Range<u64>) -> Range<u64> {
        match &self.entry {
            Some(entry) => range.start / BLOCK * BLOCK..range.end.next_multiple_of(BLOCK).min(entry.size),
            None => range,
        }
    }

    /// Adds to `out` as much of the start of a widened range as the cache has.
    pub fn read_cached(&self, range: Range<u64>, out: &mut Buffer) {
        if let (Some(cache), Some(entry)) = (&self.object.client.0.cache, &self.entry) {
            tokio::task::block_in_place(|| cache.read(entry, range, out));
        }
    }

    pub fn write_cached(&self, start: u64, bytes: &[u8]) {
        if let (Some(cache), Some(entry), [_, ..]) = (&self.object.client.0.cache, &self.entry, bytes) {
            tokio::task::block_in_place(|| cache.write(entry, start, bytes));
        }
    }

    /// [`fetch`](Self::fetch) for bytes that will be read again.
    pub async fn fetch_once(self, range: Range<u64>) -> Result<Buffer> {
        let client = self.object.client.clone();
        match &client.0.spill_folder {
            Some(folder) => client.state().spill.fetch(&self, folder, range).await,
            None => self.fetch(range).await,
        }
    }

    /// The bytes of a widened range.
    pub async fn fetch(self, range: Range<u64>) -> Result<Buffer> {
        let mut bytes = Buffer::with_capacity((range.end - range.start) as usize);
        self.read_cached(range.clone(), &mut bytes);
        let (known, start) = (bytes.len(), range.start + bytes.len() as u64);
        let mut transfer = self.transfer(start..range.end);
        while let Some(more) = transfer.next().await? {
            bytes.extend(&more);
        }
        self.write_cached(start, &bytes[known..]);
        Ok(bytes)
    }
}
