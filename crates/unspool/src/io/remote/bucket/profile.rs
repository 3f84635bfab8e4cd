//! A profile of `~/.aws/config` and `~/.aws/credentials`.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use chrono::DateTime;
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use serde_json::Value as Json;
use tokio::sync::Mutex;

use super::options::{Cloud, Values};
use crate::error::{Error, Result};
use crate::io::expand_home;
use crate::io::remote::request_error::RequestError;
use crate::io::remote::settings::Settings;
use crate::text::printable;

/// Credentials are renewed this long before they expire, since a request keeps its signature through its retries.
const MARGIN: Duration = Duration::from_secs(300);
/// Those that came with less than that left are not asked for again sooner.
const LEAST_USE: Duration = Duration::from_secs(30);

type Section = HashMap<String, String>;

#[derive(Default)]
pub(in crate::io::remote) struct Profile {
    /// By the library's names. It has credentials only if the settings have none.
    pub(super) values: Values,
    /// Prints credentials, if the profile has no fixed ones.
    command: Option<Vec<String>>,
    name: String,
    error: Option<Error>,
}

impl Profile {
    pub fn load(settings: &Settings) -> Self {
        let name = settings.get("aws_profile").unwrap_or("default");
        let profile =
            Self::read(settings, name).unwrap_or_else(|error| Self { error: Some(error), ..Self::default() });
        Self { name: name.to_owned(), ..profile }
    }

    fn read(settings: &Settings, name: &str) -> Result<Self> {
        let is_needed = !settings.anonymous && !Cloud::Amazon.has_credentials(settings);
        let is_named = settings.get("aws_profile").is_some();
        let file = |key, usual| {
            let path: PathBuf = expand_home(settings.get(key).unwrap_or(usual));
            match std::fs::read(&path) {
                Ok(text) => Ok(sections(&String::from_utf8_lossy(&text))),
                // A container's user often cannot read the home folder.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound || !(is_named && is_needed) => {
                    Ok(HashMap::new())
                }
                Err(error) => Err(Error::argument(format!("{} cannot be read: {error}", path.display()))),
            }
        };
        let mut config = file("aws_config_file", "~/.aws/config")?;
        let found = [
            config.remove("default").filter(|_| name == "default"),
            config.remove(&format!("profile {name}")),
            file("aws_shared_credentials_file", "~/.aws/credentials")?.remove(name),
        ];
        if is_named && is_needed && found.iter().all(Option::is_none) {
            return Err(Error::argument(format!("there is no AWS profile named {name:?}"))
                .remedy("Check AWS_PROFILE, and ~/.aws/config and ~/.aws/credentials"));
        }
        let own: Section = found.into_iter().flatten().flatten().collect();
        let services = own.get("services").and_then(|name| config.get(&format!("services {name}")));
        let endpoint = services.and_then(|it| it.get("s3.endpoint_url")).or(own.get("endpoint_url"));
        let is_virtual =
            own.get("s3.addressing_style").filter(|it| *it == "virtual").map(|_| "true".to_owned());
        let bundle = own.get("ca_bundle").map(|file| expand_home(file).to_string_lossy().into_owned());
        let mut values = vec![
            ("aws_region", own.get("region").cloned()),
            ("aws_endpoint_url", endpoint.cloned()),
            ("aws_virtual_hosted_style_request", is_virtual),
            ("aws_ca_bundle", bundle),
        ];
        let has = |keys: &[&str]| keys.iter().any(|key| own.contains_key(*key));
        let words = |words: &[&str]| Some(words.iter().map(|&word| word.to_owned()).collect());
        let command = if !is_needed {
            None
        } else if has(&["role_arn", "sso_session", "sso_start_url", "login_session"]) {
            words(&[
                "aws",
                "configure",
                "export-credentials",
                "--format=process",
                &format!("--profile={name}"),
            ])
        } else if has(&["aws_access_key_id"]) {
            let keys = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
            values.extend(keys.map(|key| (key, own.get(key).cloned())));
            None
        } else {
            own.get("credential_process").and_then(|line| words(&["sh", "-c", line]))
        };
        let values = values.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        Ok(Self { values, command, ..Self::default() })
    }

    pub(super) fn check(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)
    }

    pub(super) fn has_credentials(&self) -> bool {
        self.command.is_some() || self.values.contains_key("aws_access_key_id")
    }

    pub(super) fn process(&self, settings: &Settings) -> Option<AwsCredentialProvider> {
        let file = |key: &str| Some((key.to_uppercase(), settings.get(key)?.to_owned()));
        let files = ["aws_config_file", "aws_shared_credentials_file"].into_iter().filter_map(file).collect();
        Some(Arc::new(CredentialProcess {
            words: self.command.clone()?,
            files,
            profile: self.name.clone(),
            last: Mutex::default(),
        }))
    }
}

/// An indented line under `s3 =` gives a key such as `s3.endpoint_url`.
fn sections(text: &str) -> HashMap<String, Section> {
    let (mut all, mut name) = (HashMap::<String, Section>::new(), String::new());
    let mut parent: Option<(usize, String)> = None;
    for line in text.trim_start_matches('\u{feff}').lines() {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            name = title.split_whitespace().collect::<Vec<_>>().join(" ").replace(['"', '\''], "");
            all.entry(name.clone()).or_default();
            parent = None;
        } else if let Some((key, value)) = line.split_once('=').filter(|_| !line.starts_with(['#', ';'])) {
            let (key, value) = (key.trim().to_lowercase(), value.trim());
            parent = parent.filter(|(outer, _)| indent > *outer);
            let key = parent.as_ref().map_or(key.clone(), |(_, outer)| format!("{outer}.{key}"));
            if value.is_empty() {
                parent = parent.or(Some((indent, key)));
            } else {
                all.entry(name.clone()).or_default().insert(key, value.to_owned());
            }
        }
    }
    all
}

/// A program that prints credentials, as `credential_process` does.
struct CredentialProcess {
    words: Vec<String>,
    /// The variables that lead it to the files that we read.
    files: Vec<(String, String)>,
    profile: String,
    last: Mutex<Option<Lease>>,
}

/// What the program gave, and when to run it again.
type Lease = (Result<Arc<AwsCredential>, RequestError>, Option<SystemTime>);

impl CredentialProcess {
    fn run(&self) -> Result<(AwsCredential, Option<SystemTime>), String> {
        let mut command = Command::new(&self.words[0]);
        let output = command.args(&self.words[1..]).envs(self.files.clone()).stdin(Stdio::null()).output();
        let output = output.map_err(|error| format!("`{}` cannot be run: {error}", self.words[0]))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let said = printable(said.trim().lines().last().unwrap_or_default());
            return Err(format!("its program failed ({}): {said}", output.status));
        }
        // What it printed is secret.
        let read = || {
            let json: Json = serde_json::from_slice(&output.stdout).ok()?;
            let word = |key: &str| {
                json[key]
                    .as_str()
                    .filter(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_graphic()))
                    .map(str::to_owned)
            };
            let end = word("Expiration").map(|it| DateTime::parse_from_rfc3339(&it)).transpose().ok()?;
            let (key_id, secret_key) = (word("AccessKeyId")?, word("SecretAccessKey")?);
            Some((
                AwsCredential { key_id, secret_key, token: word("SessionToken") },
                end.map(SystemTime::from),
            ))
        };
        read().ok_or_else(|| "its program printed no credentials".to_owned())
    }

    fn lease(&self) -> Lease {
        let (outcome, soon) = (self.run(), SystemTime::now() + LEAST_USE);
        match outcome {
            Ok((credential, end)) => {
                (Ok(Arc::new(credential)), end.map(|end| (end - MARGIN).max(soon.min(end))))
            }
            Err(cause) => {
                let cause = format!("the AWS profile {:?} gave no credentials: {cause}", self.profile);
                (Err(RequestError::without_credentials(cause)), Some(soon))
            }
        }
    }
}

impl fmt::Debug for CredentialProcess {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Process")
    }
}

#[async_trait]
impl CredentialProvider for CredentialProcess {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut last = self.last.lock().await;
        last.take_if(|(_, end)| end.is_some_and(|end| end <= SystemTime::now()));
        let (outcome, _) = last.get_or_insert_with(|| tokio::task::block_in_place(|| self.lease()));
        outcome.clone().map_err(|error| object_store::Error::Generic { store: "S3", source: Box::new(error) })
    }
}
