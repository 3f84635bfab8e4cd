//! S3, Google Cloud Storage and Azure.
//!
//! `object_store` finds credentials, signs and writes. Reading and listing are requests of our own,
//! since it refuses keys with `//` and hides the headers that tell of folders, copies and encodings.

mod build;
mod list;
mod options;
mod profile;
mod request;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use object_store::ObjectStore;
use object_store::multipart::MultipartStore;

pub(super) use options::{Cloud, OPTIONS};
pub(super) use profile::Profile;

use super::Client;
use super::request_error::RequestError;
use super::web::Web;
use crate::error::{Error, Result};
use crate::panics::lock;
use crate::text::counted;
use request::Signer;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct BucketId {
    pub cloud: Cloud,
    pub name: String,
}

pub(crate) trait WritableStore: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> WritableStore for T {}

pub(super) struct Bucket {
    pub store: Arc<dyn WritableStore>,
    /// What comes before the slash and the key.
    url: String,
    cloud: Cloud,
    signer: Signer,
    web: Web,
}

#[derive(Default)]
pub(super) struct Buckets(Mutex<HashMap<BucketId, Arc<Bucket>>>);

impl Client {
    /// The outer error is in the settings.
    pub(super) async fn in_bucket<T, F: Future<Output = Result<T, RequestError>>>(
        &self,
        place: &BucketId,
        request: impl Fn(Arc<Bucket>) -> F,
    ) -> Result<Result<T, RequestError>> {
        let state = self.state();
        let open = |buckets: &mut HashMap<BucketId, Arc<Bucket>>, region| {
            let bucket = Arc::new(Bucket::new(place, &self.0.settings, &state.web, region)?);
            buckets.insert(place.clone(), bucket.clone());
            Ok::<_, Error>(bucket)
        };
        // Made under the lock, so that first requests that come together share their credentials.
        let bucket = {
            let mut buckets = lock(&state.buckets.0);
            buckets.get(place).cloned().map_or_else(|| open(&mut buckets, None), Ok)?
        };
        let request = |bucket| self.freshly_signed(bucket, &request);
        Ok(match request(bucket).await {
            Err(error) if error.region.is_some() && (error.is(301) || error.is(400)) => {
                let bucket = open(&mut lock(&state.buckets.0), error.region)?;
                request(bucket).await
            }
            outcome => outcome,
        })
    }

    /// Retries repeat a signature, which expires. So only the refusal of a first attempt is believed.
    async fn freshly_signed<T, F: Future<Output = Result<T, RequestError>>>(
        &self,
        bucket: Arc<Bucket>,
        request: impl Fn(Arc<Bucket>) -> F,
    ) -> Result<T, RequestError> {
        let mut failures = 0;
        loop {
            let outcome = request(bucket.clone()).await;
            let Err(RequestError { delayed_by: Some((cause, count)), .. }) = &outcome else { return outcome };
            failures += count;
            if failures > self.0.settings.retries {
                return Err(RequestError::permanent(format!(
                    "{cause}, in {}",
                    counted(failures as usize, "attempt")
                )));
            }
        }
    }
}
