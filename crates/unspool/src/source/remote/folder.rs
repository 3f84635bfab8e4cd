//! A folder in an object store, for writing.

use std::path::Path;
use std::sync::Arc;

use object_store::path::Path as Key;

use super::Client;
use super::bucket::{Bucket, Place, key};
use super::location::Location;
use crate::error::{Error, Result};

#[derive(Clone)]
pub(crate) struct Folder {
    client: Client,
    url: Arc<str>,
    place: Place,
    prefix: String,
}

impl Folder {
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
        Ok(Self { client, url, place, prefix: path.rsplit_once('/').unwrap_or_default().0.to_owned() })
    }

    pub fn key(&self, name: &str) -> Result<Key> {
        key(&format!("{}/{name}", self.prefix))
    }

    /// The files in it, or in a folder `below` it and all further down.
    pub fn files(&self, below: Option<&str>) -> Result<Vec<String>> {
        let within = below.map(|name| format!("{name}/")).unwrap_or_default();
        let found = self.client.list(&format!("{}/{within}", self.url), below.is_some())?;
        Ok(found
            .into_iter()
            .filter(|(_, size)| size.is_some())
            .map(|(name, _)| format!("{within}{name}"))
            .collect())
    }

    /// Makes a request about the file `name`.
    pub async fn call<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        name: &str,
        request: impl Fn(Arc<dyn Bucket>, Key) -> F,
    ) -> Result<T> {
        let key = self.key(name)?;
        let outcome = self.client.in_bucket(&self.place, |bucket| request(bucket, key.clone())).await?;
        outcome
            .map_err(|fault| self.client.explain(&Location::Bucket(self.place.clone(), String::new()), fault))
    }
}
