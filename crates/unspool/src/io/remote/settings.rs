//! `storage`, and the environment variables that it overrides.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use super::bucket::{OPTIONS, Profile};
use super::hub;
use crate::error::{Error, Result};
use crate::io::Storage;
use crate::limits::parse_size;
use crate::text::{nearest, quoted};

/// The keys that belong to no object store.
const KEYS: [&str; 8] = [
    "anonymous",
    "instance_credentials",
    "cache_size",
    "retries",
    "timeout",
    "http_token",
    "hf_token",
    "hf_endpoint",
];

pub(super) struct Settings {
    given: Storage,
    /// As it was at the start, so that every request of a dataset goes the same way.
    environment: BTreeMap<String, String>,
    /// Read when S3 is first asked.
    aws_profile: OnceLock<Profile>,
    pub anonymous: bool,
    pub instance_credentials: bool,
    pub cache_size: Option<u64>,
    pub retries: u32,
    pub timeout: Duration,
}

impl Settings {
    pub fn new(given: &Storage) -> Result<Self> {
        let keys = || KEYS.into_iter().chain(OPTIONS.iter().map(|option| option.key));
        if let Some(unknown) = given.0.keys().find(|key| keys().all(|known| known != *key)) {
            let mut near: Vec<&str> = keys().filter(|key| key.contains(&format!("_{unknown}"))).collect();
            if near.is_empty() {
                near = nearest(unknown, keys());
            }
            let error = Error::argument(format!("storage has no key {unknown:?}"));
            return Err(error.remedy(if near.is_empty() {
                format!("It takes {}, and the stores' variables, such as aws_region", KEYS.join(", "))
            } else {
                format!("Did you mean {}?", quoted(near))
            }));
        }
        let variable = |key: &str| {
            let value = std::env::var(key.to_uppercase()).ok().filter(|value| !value.trim().is_empty())?;
            Some((key.to_owned(), value.trim().to_owned()))
        };
        let variables = OPTIONS.iter().map(|option| option.key).chain(hub::VARIABLES);
        let flag = |text: &str| match &*text.to_lowercase() {
            "true" | "1" | "yes" => Some(true),
            "false" | "0" | "no" => Some(false),
            _ => None,
        };
        let seconds = |text: &str| {
            Duration::try_from_secs_f64(text.parse::<f64>().ok().filter(|&it| it > 0.0)?.min(1e6)).ok()
        };
        let size = |text: &str| parse_size(text).ok();
        Ok(Self {
            given: given.clone(),
            environment: variables.filter_map(variable).collect(),
            aws_profile: OnceLock::new(),
            anonymous: parse(given, "anonymous", "true or false", flag)?.unwrap_or(false),
            instance_credentials: parse(given, "instance_credentials", "true or false", flag)?
                .unwrap_or(false),
            cache_size: parse(given, "cache_size", "a size such as 50GB", size)?,
            retries: parse(given, "retries", "a count", |text| text.parse().ok())?.unwrap_or(10),
            timeout: parse(given, "timeout", "a number of seconds", seconds)?
                .unwrap_or(Duration::from_secs(30)),
        })
    }

    pub fn aws_profile(&self) -> &Profile {
        // Read outside the cell, so that a fork cannot find it half made.
        self.aws_profile.get().unwrap_or_else(|| {
            let profile = Profile::load(self);
            self.aws_profile.get_or_init(|| profile)
        })
    }

    pub fn given(&self, key: &str) -> Option<&str> {
        self.given.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.given(key).or_else(|| self.environment.get(key).map(String::as_str))
    }
}

/// As the stores' own libraries read a variable.
pub(super) fn is_true(text: &str) -> bool {
    matches!(&*text.to_lowercase(), "1" | "true" | "on" | "yes" | "y")
}

fn parse<T>(given: &Storage, key: &str, what: &str, read: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let wrong = |text| Error::argument(format!("{key} in storage is {what}, not {text:?}"));
    given.0.get(key).map(|text| read(text).ok_or_else(|| wrong(text))).transpose()
}
