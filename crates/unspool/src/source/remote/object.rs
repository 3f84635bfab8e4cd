//! One version of one remote file.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Url;

use super::cache::{BLOCK, Entry};
use super::fault::{Backoff, Fault};
use super::location::Location;
use super::process::run;
use super::stream::Stream;
use super::transfer::{Transfer, changed};
use super::{Client, Known, PROBED_TOGETHER, View, digest};
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::source::{HEAD, Input, Reading, Seekable};
use crate::text::public_name;

/// What the first request for a file shows.
#[derive(Default)]
pub(super) struct Facts {
    pub size: Option<u64>,
    /// Empty if the server gives none.
    pub version: String,
    pub has_ranges: bool,
    /// The first bytes, so that telling the format takes no further request.
    pub head: Vec<u8>,
    /// Where redirects last led. It is never waited for, since a fork may have left it locked.
    link: Mutex<Option<Url>>,
}

impl Facts {
    /// With GET, since a signed link allows nothing else.
    pub async fn probe(client: &Client, location: &Location) -> Result<Self> {
        let mut backoff = Backoff::default();
        loop {
            let fault = match Self::attempt(client, location).await? {
                Ok(facts) => return Ok(facts),
                Err(fault) if fault.is(416) => {
                    return Ok(Self { size: Some(0), has_ranges: true, ..Self::default() });
                }
                Err(fault) => fault,
            };
            backoff
                .after(fault, client.0.settings.retries)
                .await
                .map_err(|fault| client.explain(location, fault))?;
        }
    }

    async fn attempt(client: &Client, location: &Location) -> Result<Result<Self, Fault>> {
        let reply = client.get(location, None, Some(0..HEAD as u64)).await?;
        let read = async {
            let (mut reply, mut head) = (reply?, Vec::new());
            let is_small = reply.size.is_some_and(|size| size <= HEAD as u64);
            let has_ranges = is_small || (reply.start == Some(0) && reply.size.is_some());
            while has_ranges
                && head.len() <= HEAD
                && let Some(bytes) = client.live().web.in_time(Duration::ZERO, reply.body.next()).await?
            {
                head.extend(bytes?);
            }
            head.truncate(reply.size.unwrap_or(0).min(HEAD as u64) as usize);
            Ok(Self {
                size: reply.size,
                version: reply.version,
                has_ranges,
                head,
                link: Mutex::new(reply.link),
            })
        };
        Ok(read.await)
    }

    pub fn link(&self) -> Option<Url> {
        self.link.try_lock().ok()?.clone()
    }

    pub fn set_link(&self, link: Option<Url>) {
        if let Ok(mut last) = self.link.try_lock() {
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
    /// Of a file that was listed, they are found when it is first opened.
    facts: OnceLock<Arc<Facts>>,
}

impl Object {
    pub(super) fn new(client: Client, url: &Path, known: Option<Known>) -> Result<Arc<Self>> {
        let location = Location::of(url)?;
        let mut address = public_name(url).into_os_string();
        address.push(location.distinction(&client.0.settings));
        let mut object = Self {
            url: url.to_owned(),
            address: address.into(),
            size: None,
            client,
            location,
            facts: OnceLock::new(),
        };
        object.size = match known {
            Some(Known::Size(size)) => Some(size),
            Some(Known::Facts(facts)) => object.facts.get_or_init(|| facts).size,
            None => {
                let (client, location) = (object.client.clone(), object.location.clone());
                let facts = Arc::new(run(async move { Facts::probe(&client, &location).await })?);
                object.facts.get_or_init(|| facts).size
            }
        };
        Ok(Arc::new(object))
    }

    pub(in crate::source) fn prepare(mut objects: Vec<Arc<Self>>) {
        objects.retain(|object| {
            object.facts.get().is_none() && !object.client.0.cancelled.load(Ordering::Relaxed)
        });
        if !objects.is_empty() {
            let all = stream::iter(objects).map(Ok).try_for_each_concurrent(PROBED_TOGETHER, Self::probe);
            let _reading_reports_it = run(all);
        }
    }

    async fn probe(self: Arc<Self>) -> Result<()> {
        let facts = Arc::new(Facts::probe(&self.client, &self.location).await?);
        if self.size.zip(facts.size).is_some_and(|(listed, found)| listed != found) {
            return Err(changed());
        }
        self.facts.get_or_init(|| facts);
        Ok(())
    }

    pub(in crate::source) fn open(self: &Arc<Self>, reading: Reading) -> Result<Input> {
        let opened = self.opened()?;
        Ok(if opened.facts.has_ranges {
            Input::of_seekable(View::open(opened, reading))
        } else {
            Input::of_stream(Box::new(Stream::new(opened)))
        })
    }

    pub(in crate::source) fn open_seekable(self: &Arc<Self>) -> Result<(Seekable, String)> {
        let opened = self.opened()?;
        if !opened.facts.has_ranges {
            return Err(Error::argument("the server sends no ranges, so the file can be read only in order")
                .remedy("Download it, or read it without an index"));
        }
        let version = opened.facts.version.clone();
        Ok((View::open(opened, Reading::Whole), version))
    }

    fn opened(self: &Arc<Self>) -> Result<Opened> {
        if self.facts.get().is_none() {
            run(self.clone().probe())?;
        }
        let facts = self.facts.wait().clone();
        // Without a version, nothing would show that a copy is stale.
        let size = facts.size.filter(|_| self.client.0.cache.is_some() && !facts.version.is_empty());
        let entry = size.map(|size| Entry {
            name: digest(&format!("{}\n{}\n{size}", self.address.display(), facts.version)).into(),
            size,
        });
        Ok(Opened { object: self.clone(), facts, entry })
    }
}

#[derive(Clone)]
pub(super) struct Opened {
    pub object: Arc<Object>,
    pub facts: Arc<Facts>,
    entry: Option<Entry>,
}

impl Opened {
    pub fn transfer(&self, range: Range<u64>) -> Transfer {
        Transfer::new(self.object.client.clone(), self.object.location.clone(), self.facts.clone(), range)
    }

    /// The range that is worth getting for the sake of `range`: the cache keeps whole blocks.
    pub fn widened(&self, range: Range<u64>) -> Range<u64> {
        match &self.entry {
            Some(entry) => range.start / BLOCK * BLOCK..range.end.next_multiple_of(BLOCK).min(entry.size),
            None => range,
        }
    }

    /// Adds to `out` as much of the start of a widened range as the cache has.
    pub fn recall(&self, range: Range<u64>, out: &mut Buffer) {
        if let (Some(cache), Some(entry)) = (&self.object.client.0.cache, &self.entry) {
            tokio::task::block_in_place(|| cache.read(entry, range, out));
        }
    }

    pub fn remember(&self, start: u64, bytes: &[u8]) {
        if let (Some(cache), Some(entry), [_, ..]) = (&self.object.client.0.cache, &self.entry, bytes) {
            tokio::task::block_in_place(|| cache.write(entry, start, bytes));
        }
    }

    /// The bytes of a widened range.
    pub async fn fetch(self, range: Range<u64>) -> Result<Buffer> {
        let mut bytes = Buffer::with_capacity((range.end - range.start) as usize);
        self.recall(range.clone(), &mut bytes);
        let (known, start) = (bytes.len(), range.start + bytes.len() as u64);
        let mut transfer = self.transfer(start..range.end);
        while let Some(more) = transfer.next().await? {
            bytes.extend(&more);
        }
        self.remember(start, &bytes[known..]);
        Ok(bytes)
    }
}
