//! Sending a request: timeouts, retries and redirects, for `object_store` too.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, LOCATION, RANGE};
use http::{HeaderMap, HeaderValue, Method};
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService,
};
use reqwest::{Certificate, Response, Url};

use super::request_error::{Backoff, RequestError};
use super::settings::Settings;

pub(super) const MOST_REDIRECTS: usize = 10;
/// Until a server has answered once, so that a wrong address fails quickly.
const FIRST_RETRIES: u32 = 3;
/// Bytes a second below which an upload counts as stalled.
const SLOWEST_UPLOAD: u64 = 32 << 10;
/// Of an answer that is held whole, such as a page of a listing.
const MOST_BODY: usize = 64 << 20;

#[derive(Clone)]
pub(super) struct Web(Arc<Connections>);

struct Connections {
    /// For `http` and `https`. Only the second needs the system's certificates, which are slow to load.
    clients: [OnceLock<Result<reqwest::Client, RequestError>>; 2],
    /// In place of the system's.
    certificates: Option<Vec<Certificate>>,
    has_answered: AtomicBool,
    retries: u32,
    timeout: Duration,
}

pub(super) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn get(url: Url, headers: HeaderMap) -> Self {
        Self { method: Method::GET, url, headers, body: Bytes::new() }
    }
}

impl Web {
    pub fn new(settings: &Settings, certificates: Option<Vec<Certificate>>) -> Self {
        let (clients, has_answered) = Default::default();
        Self(Arc::new(Connections {
            clients,
            certificates,
            has_answered,
            retries: settings.retries,
            timeout: settings.timeout,
        }))
    }

    /// A successful response, whose body is yet to come.
    pub async fn open(&self, request: &Request) -> Result<Response, RequestError> {
        self.with_retries(|| self.follow(request)).await
    }

    /// The answer to a `HEAD` request, which may be a redirect.
    pub async fn head(&self, url: Url, headers: HeaderMap) -> Result<Response, RequestError> {
        let request = Request { method: Method::HEAD, ..Request::get(url, headers) };
        self.with_retries(|| async {
            let response = self.send(&request, &request.url, &request.headers).await?;
            if response.status().is_success() || redirect(&response).is_some() {
                return Ok(response);
            }
            Err(RequestError::of_status(response.status(), response.headers(), &[]))
        })
        .await
    }

    /// A successful response, whole.
    pub async fn fetch(&self, request: &Request) -> Result<http::Response<Bytes>, RequestError> {
        self.with_retries(|| async {
            let mut response = self.follow(request).await?;
            let body = self.body(&mut response).await?;
            // S3 sends status 200 before it copies or joins parts, so only the body tells the outcome.
            let has = |tag: &str| memchr::memmem::find(&body, tag.as_bytes()).is_some();
            if request.method != Method::GET && has("<Error>") {
                return Err(RequestError::of_status(response.status(), response.headers(), &body));
            }
            if request.headers.contains_key("x-amz-copy-source") && !has("</CopyObjectResult>") {
                return Err(RequestError::transient("the server did not confirm the copy"));
            }
            Ok(http::Response::from(response).map(|_| body))
        })
        .await
    }

    /// Fails if `work` stalls.
    pub async fn in_time<T>(&self, more: Duration, work: impl Future<Output = T>) -> Result<T, RequestError> {
        let limit = self.0.timeout + more;
        let stalled =
            |_| RequestError::transient(format!("the server was silent for {} s", limit.as_secs_f32()));
        tokio::time::timeout(limit, work).await.map_err(stalled)
    }

    async fn with_retries<T, F: Future<Output = Result<T, RequestError>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, RequestError> {
        let mut backoff = Backoff::default();
        loop {
            let error = match attempt().await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let most = if self.0.has_answered.load(Ordering::Relaxed) { u32::MAX } else { FIRST_RETRIES };
            backoff.after(error, self.0.retries.min(most)).await?;
        }
    }

    async fn follow(&self, request: &Request) -> Result<Response, RequestError> {
        let (mut url, mut headers) = (request.url.clone(), request.headers.clone());
        for _ in 0..=MOST_REDIRECTS {
            let mut response = self.send(request, &url, &headers).await?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            // Reading it keeps the connection.
            let body = self.body(&mut response).await.unwrap_or_default();
            let Some(next) = redirect(&response).filter(|_| request.method == Method::GET) else {
                return Err(RequestError::of_status(status, response.headers(), &body));
            };
            if next.origin() != url.origin() {
                // Each store has headers of its own for secrets, so only these are known to be harmless.
                let keep = |name| Some((name, headers.get(name)?.clone()));
                headers = [&RANGE, &ACCEPT_ENCODING]
                    .into_iter()
                    .filter_map(keep)
                    .map(|(name, value)| (name.clone(), value))
                    .collect();
            }
            url = next;
        }
        Err(endless_redirects())
    }

    async fn send(
        &self,
        request: &Request,
        url: &Url,
        headers: &HeaderMap,
    ) -> Result<Response, RequestError> {
        let mut hop = reqwest::Request::new(request.method.clone(), url.clone());
        *hop.headers_mut() = headers.clone();
        hop.headers_mut().entry(ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
        let mut more = Duration::ZERO;
        if !matches!(request.method, Method::GET | Method::HEAD) {
            *hop.body_mut() = Some(request.body.clone().into());
            // A store may take long to join or copy the parts of an object.
            more = self.0.timeout * 3 + Duration::from_secs(request.body.len() as u64 / SLOWEST_UPLOAD);
        }
        let outcome = self.in_time(more, self.client(url)?.execute(hop)).await?;
        self.0
            .has_answered
            .fetch_or(!outcome.as_ref().is_err_and(reqwest::Error::is_connect), Ordering::Relaxed);
        outcome.map_err(RequestError::of_connection)
    }

    async fn body(&self, response: &mut Response) -> Result<Bytes, RequestError> {
        let mut body = Vec::new();
        while let Some(bytes) =
            self.in_time(Duration::ZERO, response.chunk()).await?.map_err(RequestError::of_connection)?
        {
            body.extend(&bytes);
            if body.len() > MOST_BODY {
                return Err(RequestError::permanent(format!(
                    "the server's answer is longer than {MOST_BODY} bytes"
                )));
            }
        }
        Ok(body.into())
    }

    fn client(&self, url: &Url) -> Result<&reqwest::Client, RequestError> {
        let is_secure = url.scheme() == "https";
        let built = self.0.clients[usize::from(is_secure)].get_or_init(|| {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("unspool/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none());
            let builder = match &self.0.certificates {
                _ if !is_secure => builder.tls_certs_only([]),
                Some(certificates) => builder.tls_certs_only(certificates.clone()),
                None => builder,
            };
            builder.build().map_err(RequestError::of_connection)
        });
        built.as_ref().map_err(RequestError::clone)
    }
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Where a response leads.
pub(super) fn redirect(response: &Response) -> Option<Url> {
    let next = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(str::from_utf8(next.as_bytes()).ok()?).ok()
}

pub(super) fn endless_redirects() -> RequestError {
    RequestError::permanent(format!("the server redirected more than {MOST_REDIRECTS} times"))
}

impl fmt::Debug for Web {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Web")
    }
}

impl HttpConnector for Web {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// Every failure is a [`RequestError`], which comes out at the end of the library's chain of errors.
#[async_trait]
impl HttpService for Web {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let failed = |error: RequestError| HttpError::new(HttpErrorKind::Unknown, error);
        let (parts, body) = request.into_parts();
        let url = Url::parse(&parts.uri.to_string())
            .map_err(|error| failed(RequestError::permanent(error.to_string())))?;
        let request = Request {
            method: parts.method,
            url,
            headers: parts.headers,
            body: body.collect().await?.to_bytes(),
        };
        Ok(self.fetch(&request).await.map_err(failed)?.map(HttpResponseBody::from))
    }
}
