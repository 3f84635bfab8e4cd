//! A folder in an object store, for writing.

use std::path::Path;
use std::sync::Arc;

use futures_util::TryFutureExt;
use http::HeaderMap;
use object_store::path::Path as Key;

use super::Client;
use super::bucket::{Bucket, BucketId, WritableStore};
use super::location::Location;
use super::request_error::RequestError;
use super::version::version;
use super::web::header;
use crate::error::{Error, Result};

#[derive(Clone)]
pub(crate) struct BucketFolder {
    pub(super) client: Client,
    url: Arc<str>,
    place: BucketId,
    prefix: String,
}

impl BucketFolder {
    /// The one that holds `file`.
    pub fn of(file: &Path, client: Client) -> Result<Self> {
        let Location::Bucket(place, path) = Location::of(file)? else {
            return Err(Error::argument("only s3://, gs:// and az:// can be written to")
                .remedy("Write to a local folder, and upload that"));
        };
        if key(&path)?.is_root() {
            return Err(Error::argument("this names a bucket, not a file in it"));
        }
        let url = file.to_string_lossy().rsplit_once('/').unwrap_or_default().0.into();
        let prefix = path[..path.rfind('/').map_or(0, |at| at + 1)].to_owned();
        Ok(Self { client, url, place, prefix })
    }

    pub(super) fn key(&self, name: &str) -> Result<Key> {
        key(&format!("{}{name}", self.prefix))
    }

    /// The files in it, and with `is_deep` all further down.
    pub fn files(&self, is_deep: bool) -> Result<Vec<String>> {
        let found = self.client.list(&self.url, is_deep)?;
        Ok(found.into_iter().filter_map(|(name, size)| size.map(|_| name)).collect())
    }

    /// All files below its folder `name`.
    pub fn files_in(&self, name: &str) -> Result<Vec<String>> {
        let found = self.client.list(&format!("{}/{name}", self.url), true)?;
        Ok(found.into_iter().map(|(path, _)| format!("{name}/{path}")).collect())
    }

    /// The size that [`files`](Self::files) first found.
    pub fn listed_size(&self, name: &str) -> Option<u64> {
        self.client.known(Path::new(&format!("{}/{name}", self.url))).seen?.size
    }

    /// Whether the file `name` has this size, and is not the one that [`files`](Self::files) first found there.
    pub async fn has_new(&self, name: &str, size: u64) -> bool {
        let old = self.client.known(Path::new(&format!("{}/{name}", self.url))).seen;
        self.head(name).await.is_ok_and(|found| {
            header(&found, "content-length") == Some(&size.to_string())
                && old.is_none_or(|old| old.version != version(header(&found, "etag"), None))
        })
    }

    pub(super) async fn head(&self, name: &str) -> Result<HeaderMap> {
        let outcome =
            self.request(name, |bucket, key| async move { bucket.head(key.as_ref()).await }).await?;
        outcome.map_err(|error| self.explain(error))
    }

    /// Makes a request about the file `name`.
    pub async fn call<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        name: &str,
        request: impl Fn(Arc<dyn WritableStore>, Key) -> F,
    ) -> Result<T> {
        let outcome = self
            .request(name, |bucket, key| request(bucket.store.clone(), key).map_err(RequestError::of_store));
        outcome.await?.map_err(|error| self.explain(error))
    }

    /// The outer error is in the settings or the name.
    pub(super) async fn request<T, F: Future<Output = Result<T, RequestError>>>(
        &self,
        name: &str,
        request: impl Fn(Arc<Bucket>, Key) -> F,
    ) -> Result<Result<T, RequestError>> {
        let key = self.key(name)?;
        self.client.in_bucket(&self.place, |bucket| request(bucket, key.clone())).await
    }

    pub(super) fn explain(&self, error: RequestError) -> Error {
        self.client.explain(&Location::Bucket(self.place.clone(), String::new()), error)
    }
}

/// The library would drop a slash at the start, and write to another key.
fn key(text: &str) -> Result<Key> {
    Key::parse(text).ok().filter(|key| key.as_ref() == text).ok_or_else(|| {
        Error::argument("a part of this path is empty, \".\" or \"..\", or has a control character")
    })
}
