//! What a URL names.

use std::path::Path;

use reqwest::Url;

use super::bucket::{BucketId, Cloud};
use super::digest;
use super::hub::Repository;
use super::settings::Settings;
use crate::error::{Error, Result};
use crate::text::split_url;

#[derive(Clone)]
pub(super) enum Location {
    Web(Url),
    /// With a path in it.
    Hub(Repository, String),
    /// With a key in it.
    Bucket(BucketId, String),
}

impl Location {
    pub fn of(url: &Path) -> Result<Self> {
        let text = url.to_string_lossy();
        let (scheme, rest) = split_url(&text).ok_or_else(|| Error::argument("this is no URL"))?;
        let cloud = match &*scheme.to_lowercase() {
            "http" | "https" => return web_url(&text).map(Self::Web),
            "hf" => return Repository::parse(rest).map(|(repository, path)| Self::Hub(repository, path)),
            "s3" | "s3a" => Cloud::Amazon,
            "gs" | "gcs" => Cloud::Google,
            "az" => Cloud::Azure,
            "file" => {
                return Err(Error::argument("this names a file on another host")
                    .remedy("Write file:///path, with three slashes"));
            }
            _ => {
                return Err(Error::argument(format!("{scheme}:// is not supported"))
                    .remedy("Use a path, or https://, http://, s3://, gs://, az:// or hf://"));
            }
        };
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._$".contains(c)) {
            return Err(Error::argument("this names no bucket").remedy(format!(
                "Write {scheme}://BUCKET/path, with any credentials in storage= (--storage)"
            )));
        }
        Ok(Self::Bucket(BucketId { cloud, name: name.to_owned() }, key.trim_end_matches('/').to_owned()))
    }

    /// The path within a bucket or a repository, which can be listed.
    pub fn listable(&self) -> Option<&str> {
        match self {
            Self::Web(_) => None,
            Self::Hub(_, path) | Self::Bucket(_, path) => Some(path),
        }
    }

    /// What tells apart files whose public names are the same, and is the same for every signature.
    pub fn address_suffix(&self, settings: &Settings) -> String {
        let parts: Vec<String> = match self {
            Self::Web(url) => {
                let is_azure = url.query_pairs().any(|(name, _)| name == "sig");
                let kept =
                    url.query_pairs().filter(|(name, _)| !is_signature(&name.to_lowercase(), is_azure));
                kept.map(|(name, value)| format!("{name}={value}")).collect()
            }
            Self::Hub(..) => settings.get("hf_endpoint").map(str::to_owned).into_iter().collect(),
            Self::Bucket(place, _) => place.cloud.endpoints(settings),
        };
        if parts.is_empty() { String::new() } else { format!("#{}", digest(&parts.join("\n"))) }
    }
}

/// The library's message has no part of the text.
pub(super) fn web_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).map_err(|error| Error::argument(format!("this is no valid URL: {error}")))?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        _ => Err(Error::argument("this is no valid URL: it starts with neither https:// nor http://")),
    }
}

fn is_signature(name: &str, is_azure: bool) -> bool {
    const USUAL: [&str; 6] =
        ["expires", "signature", "policy", "key-pair-id", "awsaccesskeyid", "googleaccessid"];
    const AZURE: [&str; 13] =
        ["sig", "se", "st", "sp", "spr", "sr", "sv", "skoid", "sktid", "skt", "ske", "sks", "skv"];
    name.starts_with("x-amz-")
        || name.starts_with("x-goog-")
        || USUAL.contains(&name)
        || (is_azure && AZURE.contains(&name))
}
