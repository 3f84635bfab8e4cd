//! A request that failed, and when to try it again.
//!
//! The libraries' messages hold URLs, and servers' bodies can hold signatures. Neither is passed on.

use std::fmt;
use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};
use rustix::io::Errno;

use crate::error::{Error, ErrorKind};

pub(super) const EACCES: i32 = Errno::ACCESS.raw_os_error();
pub(super) const EINVAL: i32 = Errno::INVAL.raw_os_error();
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Default)]
pub(super) struct RequestError {
    pub status: Option<StatusCode>,
    cause: String,
    pub is_transient: bool,
    /// No request could be signed.
    lacks_credentials: bool,
    /// What `Retry-After` or `RateLimit` asked for.
    pause: Option<Duration>,
    /// Where S3 says that the bucket is.
    pub region: Option<String>,
    /// For a refusal that came on a retry: the failure before it, and how many there were. The
    /// request's signature may have expired meanwhile.
    pub delayed_by: Option<(String, u32)>,
}

impl RequestError {
    pub fn permanent(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), ..Self::default() }
    }

    pub fn transient(cause: impl Into<String>) -> Self {
        Self { is_transient: true, ..Self::permanent(cause) }
    }

    pub fn absent(cause: &str) -> Self {
        Self { status: Some(StatusCode::NOT_FOUND), ..Self::permanent(cause) }
    }

    pub fn without_credentials(cause: String) -> Self {
        Self { lacks_credentials: true, ..Self::permanent(cause) }
    }

    pub fn of_status(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let body = String::from_utf8_lossy(body);
        let is_word =
            |text: &&str| text.len() < 64 && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let code = body.split_once("<Code>").and_then(|(_, rest)| Some(rest.split_once('<')?.0));
        let code = code.or(header("x-error-code")).filter(is_word);
        let pause = header("retry-after").and_then(|text| match text.parse() {
            Ok(seconds) => Some(Duration::from_secs(seconds)),
            Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
        });
        // The Hub sends it with every answer, so it explains only a 429.
        let pause = pause.max(header("ratelimit").filter(|_| status == 429).and_then(reset));
        let words =
            [Some(status.as_str()), status.canonical_reason()].into_iter().flatten().collect::<Vec<_>>();
        let detail = code.map(|code| format!(" ({code})")).unwrap_or_default();
        Self {
            status: Some(status),
            cause: format!("the server answered {}{detail}", words.join(" ")),
            is_transient: matches!(status.as_u16(), 408 | 429 | 500 | 502..=504 | 520..=524)
                || matches!(code, Some("InternalError" | "SlowDown" | "RequestTimeout")),
            lacks_credentials: false,
            pause,
            region: header("x-amz-bucket-region").filter(is_word).map(str::to_owned),
            delayed_by: None,
        }
    }

    pub fn of_connection(error: reqwest::Error) -> Self {
        let (what, error) =
            (if error.is_connect() { "cannot connect" } else { "the connection broke" }, error.without_url());
        let cause = format!("{what}: {}", innermost(&error));
        Self { is_transient: !cause.contains("certificate") && !error.is_builder(), ..Self::permanent(cause) }
    }

    pub fn of_store(error: object_store::Error) -> Self {
        let mut chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let ours = chain.find_map(|error| error.downcast_ref::<Self>()).cloned();
        ours.unwrap_or_else(|| Self::permanent(innermost(&error).split('?').next().unwrap_or_default()))
    }

    pub fn is(&self, status: u16) -> bool {
        self.status.is_some_and(|it| it == status)
    }

    /// `access` says how to get in.
    pub fn explained(self, access: impl FnOnce() -> String) -> Error {
        let error = |kind| Error::new(kind, &self.cause);
        match self.status.map(|status| status.as_u16()) {
            Some(401 | 403) => error(ErrorKind::Io).with_os_code(EACCES).remedy(access()),
            Some(404 | 410) => {
                error(ErrorKind::NotFound).remedy("Check the name, and that you have access to it")
            }
            Some(400) => {
                error(ErrorKind::Io).with_os_code(EINVAL).remedy("Check the address and the storage settings")
            }
            None if self.lacks_credentials => error(ErrorKind::Io).with_os_code(EACCES).remedy(access()),
            None if self.cause.contains("certificate") => error(ErrorKind::Io)
                .remedy("If you trust its issuer, name a file with that certificate in SSL_CERT_FILE, or for S3 in AWS_CA_BUNDLE"),
            _ => error(ErrorKind::Io).remedy("Check the address and the connection, or try again later"),
        }
    }
}

/// When the last quota that is used up starts over, from a header such as `"api";r=0;t=55`.
fn reset(quotas: &str) -> Option<Duration> {
    let seconds = |quota: &str| {
        let number = |name| quota.split(';').find_map(|it| it.trim().strip_prefix(name)?.parse::<u64>().ok());
        number("t=").filter(|_| number("r=") == Some(0))
    };
    quotas.split(',').filter_map(seconds).max().map(Duration::from_secs)
}

fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

impl fmt::Display for RequestError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.cause)
    }
}

impl std::error::Error for RequestError {}

/// Counts the failures since the last progress.
#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
    last_cause: Option<String>,
}

impl Backoff {
    /// Waits until the next attempt, or gives the error back as a permanent one.
    pub async fn after(&mut self, mut error: RequestError, retries: u32) -> Result<(), RequestError> {
        if !error.is_transient {
            if error.is(400) || error.is(401) || error.is(403) {
                error.delayed_by = self.last_cause.take().map(|cause| (cause, self.failures));
            }
            return Err(error);
        }
        if self.failures >= retries || error.pause.is_some_and(|pause| pause > LONGEST_ASKED_PAUSE) {
            error.cause += &match error.pause.filter(|_| self.failures < retries) {
                Some(pause) => format!(", and asks for a pause of {} s", pause.as_secs()),
                None => format!(", in {}", crate::text::counted(self.failures as usize + 1, "attempt")),
            };
            return Err(RequestError { is_transient: false, ..error });
        }
        // Spread out, so that workers that failed together do not return together.
        let clock = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros();
        let usual = (FIRST_PAUSE * (1 << self.failures.min(16))).min(LONGEST_PAUSE);
        self.failures += 1;
        self.last_cause = Some(error.cause);
        let own = usual.mul_f64(0.5 + f64::from(clock % 1000) / 2000.0);
        tokio::time::sleep(own + error.pause.unwrap_or_default()).await;
        Ok(())
    }
}
