//! Getting bytes of a file, through any number of connections.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use flate2::Crc;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use http::header::{AUTHORIZATION, RANGE};
use http::{HeaderMap, HeaderValue, StatusCode};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::location::Location;
use super::object::ObjectInfo;
use super::request_error::{Backoff, RequestError};
use super::version::{changed, if_gone, version};
use super::web::{Request, header};
use super::{Client, copy, hub};
use crate::error::{Error, Result};
use crate::text::public_name;

/// A response whose body is yet to come.
pub(super) struct Reply {
    /// Where the body starts, if the server took the range.
    pub start: Option<u64>,
    /// Of the whole file.
    pub size: Option<u64>,
    /// Empty if the server gives none.
    pub version: String,
    /// The hash that the Hub lists it by, if the Hub was asked.
    pub hash: Option<String>,
    /// Whether it was stored with `Content-Encoding: gzip`.
    pub is_encoded: bool,
    /// Where redirects led.
    pub link: Option<Url>,
    pub body: BoxStream<'static, Result<Bytes, RequestError>>,
}

impl Client {
    /// With the credentials that are meant for this URL's server.
    pub(super) fn request(&self, mut url: Url) -> Result<Request> {
        let settings = &self.0.settings;
        let token = match hub::serves(settings, &url) {
            _ if settings.anonymous => None,
            true => hub::token(settings),
            false => settings.given("http_token").map(str::to_owned),
        };
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let basic = (login != ":").then(|| {
            format!("Basic {}", BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<u8>>()))
        });
        let _web_urls_take_both = (url.set_username(""), url.set_password(None));
        let mut headers = HeaderMap::new();
        if let Some(value) = basic.or(token.map(|token| format!("Bearer {token}"))) {
            let value = HeaderValue::try_from(value)
                .map_err(|_| Error::argument("the token has a control character"))?;
            headers.insert(AUTHORIZATION, value);
        }
        Ok(Request::get(url, headers))
    }

    pub(super) fn explain(&self, location: &Location, error: RequestError) -> Error {
        let settings = &self.0.settings;
        let error = error.explained(|| match location {
            Location::Bucket(place, _) => place.cloud.access(settings),
            Location::Web(url) if !hub::serves(settings, url) => {
                "A signed link may have expired. A token goes in storage={\"http_token\": ...} (--storage http_token=...)".to_owned()
            }
            _ if settings.get("hf_hub_disable_implicit_token").is_some_and(super::settings::is_true) => {
                "Check the repository's name. HF_HUB_DISABLE_IMPLICIT_TOKEN is set, so a token must be given in storage={\"hf_token\": ...} (--storage hf_token=...)".to_owned()
            }
            _ => "Check the repository's name. If it is private or gated, set HF_TOKEN to a token with access to it".to_owned(),
        });
        // A URL does not show the server that the settings chose.
        let at = |endpoints: Vec<String>| -> String {
            endpoints.iter().map(|it| format!(" at {}", public_name(it.as_ref()).display())).collect()
        };
        match (location, settings.get("hf_endpoint")) {
            (Location::Bucket(place, _), _) => {
                error.within(format!("bucket {:?}{}", place.name, at(place.cloud.endpoints(settings))))
            }
            (Location::Hub(..), Some(hub)) => error.within(format!("the hub{}", at(vec![hub.to_owned()]))),
            _ => error,
        }
    }

    /// The outer error is in the settings. `link` is tried in place of the file's own URL.
    pub(super) async fn get(
        &self,
        location: &Location,
        link: Option<Url>,
        range: Option<Range<u64>>,
    ) -> Result<Result<Reply, RequestError>> {
        let range = range
            .and_then(|range| HeaderValue::try_from(format!("bytes={}-{}", range.start, range.end - 1)).ok());
        let url = match location {
            Location::Web(url) => url.clone(),
            Location::Hub(repository, path) => repository.file(&self.0.settings, path)?,
            Location::Bucket(place, key) => {
                let range = &range;
                let got = self.in_bucket(place, |bucket| async move { bucket.get(key, range.clone()).await });
                return Ok(got.await?.and_then(reply).map(|reply| Reply { link: None, ..reply }));
            }
        };
        let own = self.request(url)?;
        let (link, hash) = match link {
            None if hub::serves(&self.0.settings, &own.url) => match hub::resolve(self, &own).await {
                Ok((link, hash)) => (Some(link), hash),
                Err(error) => return Ok(Err(error)),
            },
            link => (link, None),
        };
        // Any link spares the Hub's files another resolving.
        let asked = link.is_none().then(|| own.url.clone());
        let mut request = match link {
            Some(link) if link.origin() == own.url.origin() => Request { url: link, ..own },
            Some(link) => Request::get(link, HeaderMap::new()),
            None => own,
        };
        request.headers.extend(range.map(|range| (RANGE, range)));
        let reply = self.state().web.open(&request).await.and_then(reply);
        Ok(reply.map(|reply| Reply {
            hash,
            link: reply.link.filter(|link| Some(link) != asked.as_ref()),
            ..reply
        }))
    }
}

fn reply(response: reqwest::Response) -> Result<Reply, RequestError> {
    let header = |name| header(response.headers(), name);
    // Azure's folders are blobs, and so is a copy that has no bytes yet.
    if header("x-ms-resource-type") == Some("directory") || header("x-ms-meta-hdi_isfolder") == Some("true") {
        return Err(RequestError::absent("this is a folder, with no file in it"));
    }
    if let Some(status) = copy::unfinished(response.headers()) {
        return Err(RequestError::permanent(format!(
            "a copy to this file did not finish: Azure reports it as {status}"
        )));
    }
    let (start, size) = match response.status() {
        StatusCode::OK if header("content-range").is_none() => (None, response.content_length()),
        // rclone sends a range with status 200.
        StatusCode::OK | StatusCode::PARTIAL_CONTENT => header("content-range")
            .and_then(|text| {
                let (range, size) = text.strip_prefix("bytes ")?.split_once('/')?;
                Some((Some(range.split_once('-')?.0.parse().ok()?), size.parse().ok()))
            })
            .ok_or_else(|| {
                RequestError::permanent("the server sent a part of the file without saying which")
            })?,
        status => return Err(RequestError::of_status(status, response.headers(), &[])),
    };
    // Generated answers are dated now, whatever they hold.
    let modified = header("last-modified").filter(|&it| Some(it) != header("date"));
    let (version, link) = (version(header("etag"), modified), Some(response.url().clone()));
    let is_encoded = header("content-encoding").is_some_and(|it| it.eq_ignore_ascii_case("gzip"));
    let body = stream::try_unfold(response, |mut response| async {
        Ok(response.chunk().await.map_err(RequestError::of_connection)?.map(|bytes| (bytes, response)))
    });
    Ok(Reply { start, size, version, hash: None, is_encoded, link, body: body.boxed() })
}

/// The bytes of a range in order, all from the version that `info` describes.
pub(super) struct Transfer {
    client: Client,
    location: Location,
    info: Arc<ObjectInfo>,
    /// What is left. It may be moved forward.
    pub range: Range<u64>,
    /// With the offset of its next byte.
    body: Option<(u64, BoxStream<'static, Result<Bytes, RequestError>>)>,
    backoff: Backoff,
    /// For a stream with no version: the sums of what was delivered, and of what was sent again.
    sums: Option<(Crc, Crc)>,
}

impl Transfer {
    pub fn new(client: Client, location: Location, info: Arc<ObjectInfo>, range: Range<u64>) -> Self {
        let sums = (!info.has_ranges && info.version.is_empty()).then(Default::default);
        Self { client, location, info, range, body: None, backoff: Backoff::default(), sums }
    }

    /// `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        while !self.range.is_empty() {
            match self.step().await? {
                Ok(None) => {}
                Ok(bytes) => {
                    self.backoff = Backoff::default();
                    return Ok(bytes);
                }
                Err(error) => {
                    self.body = None;
                    let retries = self.client.0.settings.retries;
                    self.backoff
                        .after(error, retries)
                        .await
                        .map_err(|error| if_gone(self.client.explain(&self.location, error)))?;
                }
            }
        }
        // Only a body that was read to its end leaves its connection for the next request.
        if let Some((_, mut body)) = self.body.take() {
            let _nothing_is_left = tokio::time::timeout(Duration::from_millis(10), body.next()).await;
        }
        Ok(None)
    }

    async fn step(&mut self) -> Result<Result<Option<Bytes>, RequestError>> {
        let Some((offset, body)) = &mut self.body else {
            return self.connect().await.map(|outcome| outcome.map(|()| None));
        };
        let mut bytes = match self.client.state().web.in_time(Duration::ZERO, body.next()).await {
            Ok(Some(Ok(bytes))) => bytes,
            Ok(Some(Err(error))) | Err(error) => return Ok(Err(error)),
            Ok(None) if self.info.size.is_some() => {
                return Ok(Err(RequestError::transient("the server's answer ended early")));
            }
            Ok(None) if *offset < self.range.start => return Err(changed()),
            Ok(None) => {
                (self.range.end, self.body) = (self.range.start, None);
                return Ok(Ok(None));
            }
        };
        let repeated = (self.range.start - *offset).min(bytes.len() as u64) as usize;
        *offset += bytes.len() as u64;
        let repeated = bytes.split_to(repeated);
        bytes.truncate((self.range.end - self.range.start).min(bytes.len() as u64) as usize);
        if let Some((delivered, again)) = &mut self.sums {
            again.update(&repeated);
            if *offset >= self.range.start && again.sum() != delivered.sum() {
                return Err(changed());
            }
            delivered.update(&bytes);
            again.update(&bytes);
        }
        self.range.start += bytes.len() as u64;
        Ok(Ok(Some(bytes).filter(|bytes| !bytes.is_empty())))
    }

    async fn connect(&mut self) -> Result<Result<(), RequestError>> {
        let (range, link) = (self.info.has_ranges.then(|| self.range.clone()), self.info.link());
        let mut outcome = self.client.get(&self.location, link.clone(), range.clone()).await?;
        // A signed link expires, and the file's own URL leads to a new one.
        if link.is_some()
            && outcome.as_ref().is_err_and(|error| error.status.is_some_and(|it| it.is_client_error()))
        {
            outcome = self.client.get(&self.location, None, range).await?;
        }
        let reply = match outcome {
            Ok(reply) => reply,
            Err(error) if error.is(416) => return Err(changed()),
            Err(error) => return Ok(Err(error)),
        };
        if (reply.version != self.info.version && !self.info.version.is_empty())
            || reply.hash.as_ref().zip(self.info.hash.as_ref()).is_some_and(|(now, then)| now != then)
            || reply.size.zip(self.info.size).is_some_and(|(now, then)| now != then)
        {
            return Err(changed());
        }
        if reply.start.is_some_and(|start| start > self.range.start) {
            return Ok(Err(RequestError::permanent(
                "the server sent another part of the file than was asked for",
            )));
        }
        if reply.link != link {
            self.info.set_link(reply.link);
        }
        self.sums.iter_mut().for_each(|(_, again)| again.reset());
        self.body = Some((reply.start.unwrap_or(0), reply.body));
        Ok(Ok(()))
    }
}
