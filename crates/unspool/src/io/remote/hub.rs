//! The Hugging Face Hub: `hf://datasets/OWNER/NAME@REVISION/path`.

use http::header::LINK;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde_json::Value;

use super::Client;
use super::location::web_url;
use super::request_error::RequestError;
use super::settings::{Settings, is_true};
use super::tree::ListEntry;
use super::version::version;
use super::web::{MOST_REDIRECTS, Request, endless_redirects, header, redirect};
use crate::error::{Error, Result};
use crate::io::expand_home;

/// Those of `huggingface_hub` that say where the Hub and the token are.
pub(super) const VARIABLES: [&str; 7] = [
    "hf_endpoint",
    "hf_token",
    "hugging_face_hub_token",
    "hf_hub_disable_implicit_token",
    "hf_token_path",
    "hf_home",
    "xdg_cache_home",
];

#[derive(Clone)]
pub(super) struct Repository {
    /// `datasets`, `spaces` or `models`.
    kind: &'static str,
    owner: String,
    name: String,
    revision: String,
}

impl Repository {
    /// With the path after it.
    pub fn parse(text: &str) -> Result<(Self, String)> {
        let typed = ["datasets", "spaces", "models"]
            .into_iter()
            .find_map(|kind| Some((kind, text.strip_prefix(kind)?.strip_prefix('/')?)));
        let (kind, text) = typed.unwrap_or(("models", text));
        let parts: Vec<&str> = text.split('/').filter(|part| !part.is_empty()).collect();
        let ([owner, named, rest @ ..], false) = (&parts[..], parts.contains(&"..")) else {
            return Err(
                Error::argument("this names no repository").remedy("Write hf://datasets/OWNER/NAME/path")
            );
        };
        let (name, revision) = named.split_once('@').unwrap_or((named, "main"));
        let (revision, path) = match rest {
            [kind @ ("convert" | "pr"), which, path @ ..] if revision == "refs" => {
                (format!("refs/{kind}/{which}"), path)
            }
            _ => (percent_decode_str(revision).decode_utf8_lossy().into_owned(), rest),
        };
        Ok((Self { kind, owner: (*owner).to_owned(), name: name.to_owned(), revision }, path.join("/")))
    }

    fn url(&self, settings: &Settings, before: &[&str], verb: &str, path: &str) -> Result<Url> {
        let mut url = endpoint(settings)?;
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(before).extend([&self.owner, &self.name, verb, &self.revision]);
            segments.extend(path.split('/').filter(|part| !part.is_empty()));
        }
        Ok(url)
    }

    pub fn file(&self, settings: &Settings, path: &str) -> Result<Url> {
        let kind = [self.kind];
        self.url(settings, if self.kind == "models" { &[] } else { &kind }, "resolve", path)
    }

    pub async fn list(
        &self,
        client: &Client,
        folder: &str,
        is_deep: bool,
    ) -> Result<Result<Vec<ListEntry>, RequestError>> {
        let mut url = self.url(&client.0.settings, &["api", self.kind], "tree", folder)?;
        url.set_query(is_deep.then_some("recursive=true"));
        let (mut next, mut entries) = (Some(url), Vec::new());
        while let Some(url) = next {
            let page = match client.state().web.fetch(&client.request(url.clone())?).await {
                Ok(page) => page,
                Err(error) => return Ok(Err(error)),
            };
            let Ok(Value::Array(items)) = serde_json::from_slice(page.body()) else {
                return Ok(Err(RequestError::permanent("the server's answer is no list of files")));
            };
            entries.extend(items.iter().filter_map(|item| {
                let size = if item["type"] == "directory" { None } else { Some(item["size"].as_u64()?) };
                let version = version(item["lfs"]["oid"].as_str().or(item["oid"].as_str()), None);
                Some(ListEntry { path: item["path"].as_str()?.to_owned(), size, version })
            }));
            let links = page.headers().get_all(LINK).iter().filter_map(|links| links.to_str().ok());
            let link = links.flat_map(|links| links.split('<')).find(|link| link.contains("rel=\"next\""));
            next = link.and_then(|link| url.join(link.split_once('>')?.0).ok()).filter(|next| *next != url);
        }
        Ok(Ok(entries))
    }
}

fn endpoint(settings: &Settings) -> Result<Url> {
    web_url(settings.get("hf_endpoint").unwrap_or("https://huggingface.co"))
        .map_err(|error| error.within("hf_endpoint".to_owned()))
}

pub(super) fn serves(settings: &Settings, url: &Url) -> bool {
    endpoint(settings).is_ok_and(|hub| hub.origin() == url.origin())
}

/// The link to a file's bytes, and the hash by which the Hub lists that file.
///
/// The Hub counts these requests, and may bind a link to the range of the one that led to it. So they have none.
pub(super) async fn resolve(
    client: &Client,
    request: &Request,
) -> Result<(Url, Option<String>), RequestError> {
    let (mut url, mut hash) = (request.url.clone(), None);
    for _ in 0..=MOST_REDIRECTS {
        let response = client.state().web.head(url.clone(), request.headers.clone()).await?;
        let etag = |name| header(response.headers(), name).map(|etag| version(Some(etag), None));
        hash = hash.or(etag("x-linked-etag"));
        match redirect(&response) {
            // A renamed repository, or a small file.
            Some(next) if next.origin() == url.origin() => url = next,
            Some(link) => return Ok((link, hash)),
            None => return Ok((url, hash.or(etag("etag")))),
        }
    }
    Err(endless_redirects())
}

/// The one in `storage`, or else the one that `huggingface_hub` would send unasked.
pub(super) fn token(settings: &Settings) -> Option<String> {
    let stored = || {
        let path = |key| settings.get(key).map(expand_home);
        let cache = path("xdg_cache_home").unwrap_or_else(|| expand_home("~/.cache"));
        let home = path("hf_home").unwrap_or(cache.join("huggingface"));
        Some(
            std::fs::read_to_string(path("hf_token_path").unwrap_or(home.join("token")))
                .ok()?
                .trim()
                .to_owned(),
        )
    };
    if settings.get("hf_hub_disable_implicit_token").is_some_and(is_true) {
        return settings.given("hf_token").map(str::to_owned);
    }
    let token = settings.get("hf_token").or(settings.get("hugging_face_hub_token"));
    token.map(str::to_owned).or_else(stored).filter(|token| !token.is_empty())
}
