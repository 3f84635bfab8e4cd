//! Copying within a bucket. A store's first answer does not show that the copy was made.

use std::time::{Duration, Instant};

use http::HeaderMap;
use object_store::ObjectStoreExt;

use super::folder::BucketFolder;
use super::request_error::RequestError;
use super::web::header;
use crate::error::{Error, ErrorKind, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A copy that makes no progress for this many times `timeout` counts as stalled.
const STALL_TIMEOUTS: u32 = 10;

impl BucketFolder {
    /// Returns once `to` is known to be a whole copy of `from`.
    pub async fn copy(&self, from: &str, to: &str) -> Result<()> {
        let (source, key) = (self.head(from).await?, &self.key(from)?);
        let start = || {
            self.request(to, move |bucket, to| async move {
                bucket.store.copy(key, &to).await.map_err(RequestError::of_store)
            })
        };
        let started = match start().await? {
            // Azure is still at an earlier one, perhaps ours, whose answer was lost.
            Err(error) if error.is(409) => {
                self.settled(to).await?;
                start().await?
            }
            outcome => outcome,
        };
        started.map_err(|error| self.explain(error))?;
        let copy = self.settled(to).await?;
        if let Some(status) = unfinished(&copy) {
            return Err(failed(&format!("the store reports the copy as {status}")));
        }
        if content(&copy) != content(&source) {
            return Err(failed("the store's copy differs from the original"));
        }
        Ok(())
    }

    /// The headers of a file, once no copy to it is pending.
    async fn settled(&self, name: &str) -> Result<HeaderMap> {
        let (mut pause, mut progress, mut since) = (FIRST_PAUSE, None, Instant::now());
        loop {
            let headers = self.head(name).await?;
            if unfinished(&headers) != Some("pending") {
                return Ok(headers);
            }
            let now = headers.get("x-ms-copy-progress").cloned();
            if now != progress {
                (progress, since) = (now, Instant::now());
            } else if since.elapsed() > self.client.0.settings.timeout * STALL_TIMEOUTS {
                return Err(failed("the store's copy is still pending, and makes no progress"));
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

/// The state of Azure's copy to a blob, unless that succeeded. Until then the blob is empty.
pub(super) fn unfinished(headers: &HeaderMap) -> Option<&str> {
    header(headers, "x-ms-copy-status").filter(|status| matches!(*status, "pending" | "failed" | "aborted"))
}

/// The length, and Google's checksum. An ETag will not do, since a copy of an upload in parts gets another.
fn content(headers: &HeaderMap) -> (Option<&str>, Option<&str>) {
    let hashes = headers.get_all("x-goog-hash").iter().filter_map(|it| it.to_str().ok());
    let checksum = hashes.flat_map(|it| it.split(',')).find_map(|it| it.trim().strip_prefix("crc32c="));
    (header(headers, "content-length"), checksum)
}

fn failed(cause: &str) -> Error {
    Error::new(ErrorKind::Io, cause).remedy("Write it again")
}
