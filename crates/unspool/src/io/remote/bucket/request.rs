//! Signed requests that read a bucket.

use http::header::{ACCEPT_ENCODING, RANGE};
use http::{HeaderMap, HeaderValue, Method};
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::azure::{AzureAuthorizer, AzureCredentialProvider};
use object_store::client::{HttpRequest, HttpRequestBody};
use object_store::gcp::GcpCredentialProvider;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Response, Url};

use super::{Bucket, Cloud};
use crate::io::remote::request_error::RequestError;
use crate::io::remote::web::Request;

/// What a signature wants encoded.
const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

pub(super) enum Signer {
    Anonymous,
    Amazon { credentials: AwsCredentialProvider, region: String, is_payer: bool },
    Google(GcpCredentialProvider),
    Azure { credentials: AzureCredentialProvider, account: String },
}

impl Signer {
    async fn sign(&self, request: &mut HttpRequest) -> Result<(), RequestError> {
        match self {
            Self::Anonymous => Ok(()),
            Self::Amazon { credentials, region, is_payer } => {
                let credential = credentials.get_credential().await.map_err(RequestError::of_store)?;
                let authorizer = AwsAuthorizer::new(&credential, "s3", region).with_request_payer(*is_payer);
                authorizer.try_authorize(request, None).map_err(RequestError::of_store)
            }
            Self::Google(credentials) => {
                let credential = credentials.get_credential().await.map_err(RequestError::of_store)?;
                if !credential.bearer.is_empty() {
                    let value = HeaderValue::try_from(format!("Bearer {}", credential.bearer))
                        .map_err(|_| RequestError::permanent("the token has a control character"))?;
                    request.headers_mut().insert(http::header::AUTHORIZATION, value);
                }
                Ok(())
            }
            Self::Azure { credentials, account } => {
                let credential = credentials.get_credential().await.map_err(RequestError::of_store)?;
                AzureAuthorizer::new(&credential, account)
                    .try_authorize(request)
                    .map_err(RequestError::of_store)
            }
        }
    }
}

impl Bucket {
    /// The stored bytes of an object, or of a range of it.
    pub async fn get(&self, key: &str, range: Option<HeaderValue>) -> Result<Response, RequestError> {
        self.web.open(&self.about(Method::GET, key, range).await?).await
    }

    pub async fn head(&self, key: &str) -> Result<HeaderMap, RequestError> {
        Ok(self.web.open(&self.about(Method::HEAD, key, None).await?).await?.headers().clone())
    }

    async fn about(
        &self,
        method: Method,
        key: &str,
        range: Option<HeaderValue>,
    ) -> Result<Request, RequestError> {
        // A URL would drop such a part, and name another object.
        if key.split('/').any(|part| matches!(part, "." | "..")) {
            return Err(RequestError::permanent("no URL can name a key with the part \".\" or \"..\""));
        }
        let url = format!("{}/{}", self.url, utf8_percent_encode(key, IN_PATH));
        let mut request =
            self.signed(method, &url, range.map(|range| (RANGE, range)).into_iter().collect()).await?;
        // Otherwise Google inflates an object with `Content-Encoding: gzip`, and sends no range or length of it.
        if self.cloud == Cloud::Google {
            request.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        Ok(request)
    }

    /// A request about the bucket itself.
    pub(super) async fn query(&self, pairs: &[(&str, &str)]) -> Result<Request, RequestError> {
        let pair = |(name, value): &(&str, &str)| format!("{name}={}", utf8_percent_encode(value, IN_QUERY));
        let query = pairs.iter().map(pair).collect::<Vec<_>>().join("&");
        self.signed(Method::GET, &format!("{}?{query}", self.url), HeaderMap::new()).await
    }

    async fn signed(&self, method: Method, url: &str, headers: HeaderMap) -> Result<Request, RequestError> {
        let invalid = || RequestError::permanent("the endpoint and the key make no valid URL");
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.uri_mut() =
            Url::parse(url).ok().and_then(|url| url.as_str().parse().ok()).ok_or_else(invalid)?;
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        self.signer.sign(&mut request).await?;
        let (parts, _) = request.into_parts();
        let url = Url::parse(&parts.uri.to_string()).map_err(|_| invalid())?;
        Ok(Request { method: parts.method, ..Request::get(url, parts.headers) })
    }
}
