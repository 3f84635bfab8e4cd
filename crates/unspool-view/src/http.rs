//! GET requests, with a thread for each connection, and the rules on who may ask.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::str::FromStr;
use std::thread;
use std::time::Duration;

use serde_json::{Value as Json, json};

/// Of a request with its headers. Other programs on localhost may have set many cookies.
const MOST_BYTES: u64 = 256 << 10;
const IDLE: Duration = Duration::from_secs(120);
/// The page loads nothing from elsewhere, and no other site can embed what is served.
const POLICIES: &str = "Content-Security-Policy: default-src 'self'; img-src 'self' data:; object-src 'none'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'\r\n\
    Cross-Origin-Resource-Policy: same-origin\r\n\
    X-Content-Type-Options: nosniff\r\n\
    Referrer-Policy: no-referrer\r\n\
    Cache-Control: no-store\r\n\
    Accept-Ranges: bytes\r\n";

pub type Answer<T = Reply> = Result<T, Problem>;
type Handler<'a> = &'a (dyn Fn(&Request) -> Answer + Sync);

#[derive(Clone)]
pub enum Problem {
    /// The answer needs the index, or a search that is under way. The page asks again.
    Waiting,
    Refused(&'static str, String),
    Data(unspool::Error),
}

impl Problem {
    pub fn bad(message: impl Into<String>) -> Self {
        Self::Refused("400 Bad Request", message.into())
    }

    pub fn absent(message: impl Into<String>) -> Self {
        Self::Refused("404 Not Found", message.into())
    }

    pub fn no_field(name: &str) -> Self {
        Self::absent(format!("there is no field named {name:?}"))
    }

    pub fn message(&self) -> String {
        match self {
            Self::Waiting => "the index is not ready yet".to_owned(),
            Self::Refused(_, message) => message.clone(),
            Self::Data(error) => error.to_string(),
        }
    }

    fn reply(self) -> Reply {
        let status = match self {
            Self::Waiting => "202 Accepted",
            Self::Refused(status, _) => status,
            Self::Data(_) => "422 Unprocessable Content",
        };
        Reply { status, ..json!({"error": self.message()}).into() }
    }
}

impl From<unspool::Error> for Problem {
    fn from(error: unspool::Error) -> Self {
        Self::Data(error)
    }
}

pub struct Request {
    path: String,
    query: Vec<(String, String)>,
    /// The one that the browser asked for.
    pub port: u16,
    cookies: String,
}

impl Request {
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn cookies(&self) -> impl Iterator<Item = (&str, &str)> {
        self.cookies.split(';').filter_map(|cookie| cookie.trim().split_once('='))
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.query.iter().filter(move |pair| pair.0 == name).map(|pair| &*pair.1)
    }

    pub fn optional<T: FromStr>(&self, name: &str) -> Answer<Option<T>> {
        let parse = |text: &str| text.parse().map_err(|_| Problem::bad(format!("{name} cannot be {text:?}")));
        self.all(name).next().map(parse).transpose()
    }

    pub fn get<T: FromStr>(&self, name: &str) -> Answer<T> {
        self.optional(name)?.ok_or_else(|| Problem::bad(format!("{name} is missing from the address")))
    }
}

pub struct Reply {
    status: &'static str,
    /// The content type. It is static so that it cannot come from the data.
    kind: &'static str,
    headers: String,
    body: Vec<u8>,
}

impl Reply {
    pub fn new(kind: &'static str, body: Vec<u8>) -> Self {
        Self { status: "200 OK", kind, headers: String::new(), body }
    }

    /// To the page, with the request's query but for `dropped`.
    pub fn redirect(request: &Request, dropped: &str) -> Self {
        let kept = request.query.iter().filter(|pair| pair.0 != dropped);
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).finish();
        let headers = format!("Location: /{}{query}\r\n", if query.is_empty() { "" } else { "?" });
        Self { status: "303 See Other", headers, ..Self::new("text/plain", Vec::new()) }
    }

    pub fn with_cookie(self, cookie: &str) -> Self {
        Self { headers: format!("{}Set-Cookie: {cookie}\r\n", self.headers), ..self }
    }

    /// Bytes that the browser saves and never shows.
    pub fn download(name: &str, body: Vec<u8>) -> Self {
        let safe = |c: char| if c.is_ascii_alphanumeric() || ".-".contains(c) { c } else { '_' };
        let name: String = name.chars().map(safe).collect();
        let headers = format!(
            "Content-Disposition: attachment; filename=\"{}\"\r\n",
            &name[name.len().saturating_sub(160)..]
        );
        Self { headers, ..Self::new("application/octet-stream", body) }
    }

    /// Answers a `Range` header, which a player needs to seek. A range of any other form gets the whole.
    fn part(mut self, range: &str) -> Self {
        let len = self.body.len();
        let bounds = range.strip_prefix("bytes=").and_then(|range| {
            let (first, last) = range.split_once('-')?;
            let last = if last.is_empty() { usize::MAX } else { last.parse().ok()? };
            Some((first.parse::<usize>().ok()?, last.min(len.checked_sub(1)?)))
        });
        if let Some((first, last)) = bounds.filter(|(first, last)| first <= last && self.status == "200 OK") {
            self.status = "206 Partial Content";
            self.headers += &format!("Content-Range: bytes {first}-{last}/{len}\r\n");
            self.body = self.body[first..=last].to_vec();
        }
        self
    }
}

impl From<Json> for Reply {
    fn from(value: Json) -> Self {
        Self::new("application/json", value.to_string().into_bytes())
    }
}

/// The names under which the server answers. Any other may be a site's own, pointed at this machine.
pub struct Hosts<'a> {
    pub name: &'a str,
    pub is_local: bool,
}

impl Hosts<'_> {
    /// With any port, since a tunnel may change it.
    fn allow(&self, name: &str) -> bool {
        let address = name.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
        ["localhost", self.name].iter().any(|known| known.eq_ignore_ascii_case(name))
            || address.is_ok_and(|address| address.is_loopback() || !self.is_local)
    }
}

pub fn serve(listener: &TcpListener, hosts: &Hosts<'_>, handler: Handler<'_>) {
    thread::scope(|scope| {
        for stream in listener.incoming() {
            let started = stream.and_then(|stream| {
                thread::Builder::new()
                    .spawn_scoped(scope, move || drop(serve_connection(&stream, hosts, handler)))
            });
            if started.is_err() {
                // Out of files or threads, which other connections will give back.
                thread::sleep(Duration::from_millis(50));
            }
        }
    });
}

fn serve_connection(mut stream: &TcpStream, hosts: &Hosts<'_>, handler: Handler<'_>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(IDLE))?;
    stream.set_write_timeout(Some(IDLE))?;
    let mut reader = BufReader::new(stream);
    while !reader.fill_buf()?.is_empty() {
        let (mut head, mut lines) = (Vec::new(), reader.by_ref().take(MOST_BYTES));
        while lines.read_until(b'\n', &mut head)? > 2 {}
        let (reply, goes_on) = match answer(&head, hosts, handler) {
            Ok(answered) => answered,
            Err(problem) => (problem.reply(), false),
        };
        let Reply { status, kind, headers, body } = reply;
        let (len, connection) = (body.len(), if goes_on { "keep-alive" } else { "close" });
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len}\r\n\
            Connection: {connection}\r\n{POLICIES}{headers}\r\n"
        );
        stream.write_all(head.as_bytes())?;
        stream.write_all(&body)?;
        if !goes_on {
            break;
        }
    }
    Ok(())
}

/// The reply, and whether another request may follow.
fn answer(head: &[u8], hosts: &Hosts<'_>, handler: Handler<'_>) -> Answer<(Reply, bool)> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut parsed = httparse::Request::new(&mut headers);
    if !parsed.parse(head).is_ok_and(|status| status.is_complete()) {
        return Err(Problem::bad("this is no HTTP request, or one of over 256 KiB"));
    }
    let bytes =
        |name: &str| Some(parsed.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?.value);
    let header = |name: &str| str::from_utf8(bytes(name)?).ok();
    let target = parsed.path.unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let forbidden = |message: &str| Err(Problem::Refused("403 Forbidden", message.to_owned()));
    let host = header("host").unwrap_or_default();
    let (name, port) =
        host.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?))).unwrap_or((host, 80));
    if !hosts.allow(name) {
        return forbidden(
            "this host name is not the server's. Use the printed address, or name it with --host",
        );
    }
    if path != "/" && header("sec-fetch-site").is_some_and(|site| site.ends_with("-site")) {
        return forbidden("other sites cannot ask for the data");
    }
    if parsed.method != Some("GET") {
        return Err(Problem::Refused("405 Method Not Allowed", "only GET is answered".to_owned()));
    }
    let query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    // Those of other programs may be in any encoding.
    let cookies = String::from_utf8_lossy(bytes("cookie").unwrap_or_default()).into_owned();
    let request = Request { path: path.to_owned(), query, port, cookies };
    let failed =
        |_| Err(Problem::Refused("500 Internal Server Error", "unspool failed: see its terminal".into()));
    let reply = catch_unwind(AssertUnwindSafe(|| handler(&request))).unwrap_or_else(failed);
    let reply = reply.unwrap_or_else(Problem::reply).part(header("range").unwrap_or_default());
    let closes = header("connection").is_some_and(|it| it.eq_ignore_ascii_case("close"))
        || header("content-length").or(header("transfer-encoding")).is_some();
    Ok((reply, parsed.version == Some(1) && !closes))
}
