//! S3, Google Cloud Storage and Azure, through `object_store`.
//!
//! Left without credentials, that library asks the machine's metadata service for some. So unless
//! the user wants that, it is given empty ones and told not to sign.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use object_store::aws::{AmazonS3Builder, AwsCredential};
use object_store::azure::{AzureCredential, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{ObjectStore, RetryConfig, StaticCredentialProvider};

use super::Client;
use super::fault::Fault;
use super::location::web_url;
use super::process::lock;
use super::settings::Settings;
use super::web::Web;
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Cloud {
    Amazon,
    Google,
    Azure,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Says which server has the buckets.
    Endpoint,
    Credential,
    /// Used only with `instance_credentials`.
    Instance,
    Other,
}

pub(super) struct StoreOption {
    /// In `storage`, and in upper case in the environment.
    pub key: &'static str,
    /// The library's name for it.
    alias: &'static str,
    role: Role,
}

const fn option(key: &'static str, role: Role) -> StoreOption {
    StoreOption { key, alias: key, role }
}

const fn alias(key: &'static str, alias: &'static str, role: Role) -> StoreOption {
    StoreOption { key, alias, role }
}

/// Of two for one setting, the later wins.
pub(super) const OPTIONS: &[StoreOption] = &[
    option("aws_access_key_id", Role::Credential),
    option("aws_secret_access_key", Role::Credential),
    option("aws_session_token", Role::Credential),
    option("aws_web_identity_token_file", Role::Credential),
    option("aws_role_arn", Role::Credential),
    option("aws_role_session_name", Role::Other),
    option("aws_endpoint_url", Role::Endpoint),
    alias("aws_endpoint_url_s3", "aws_endpoint_url", Role::Endpoint),
    option("aws_endpoint_url_sts", Role::Other),
    alias("aws_default_region", "aws_region", Role::Other),
    option("aws_region", Role::Other),
    option("aws_virtual_hosted_style_request", Role::Other),
    option("aws_request_payer", Role::Other),
    option("aws_server_side_encryption", Role::Other),
    option("aws_sse_kms_key_id", Role::Other),
    option("aws_container_credentials_relative_uri", Role::Instance),
    option("aws_container_credentials_full_uri", Role::Instance),
    option("aws_container_authorization_token_file", Role::Instance),
    alias("aws_ec2_metadata_service_endpoint", "aws_metadata_endpoint", Role::Instance),
    option("google_application_credentials", Role::Credential),
    option("google_service_account_key", Role::Credential),
    option("google_bearer_token", Role::Credential),
    option("google_base_url", Role::Endpoint),
    alias("azure_storage_account", "azure_storage_account_name", Role::Endpoint),
    option("azure_storage_account_name", Role::Endpoint),
    option("azure_storage_endpoint", Role::Endpoint),
    alias("azure_storage_key", "azure_storage_account_key", Role::Credential),
    option("azure_storage_account_key", Role::Credential),
    option("azure_storage_sas_token", Role::Credential),
    option("azure_storage_token", Role::Credential),
    option("azure_client_id", Role::Credential),
    option("azure_tenant_id", Role::Credential),
    option("azure_client_secret", Role::Credential),
    option("azure_federated_token_file", Role::Credential),
    option("azure_authority_host", Role::Other),
    option("azure_msi_endpoint", Role::Instance),
];

impl Cloud {
    fn options(self) -> impl Iterator<Item = &'static StoreOption> {
        let prefix = ["aws_", "google_", "azure_"][self as usize];
        OPTIONS.iter().filter(move |option| option.key.starts_with(prefix))
    }

    pub fn endpoints(self, settings: &Settings) -> Vec<String> {
        let values = self.values(settings);
        let endpoints =
            self.options().filter(|option| option.role == Role::Endpoint && option.key == option.alias);
        endpoints.filter_map(|option| values.get(option.alias).cloned()).collect()
    }

    /// By the library's names. Credentials come from `storage` or from the environment, never from both.
    fn values(self, settings: &Settings) -> HashMap<&'static str, String> {
        let has_own =
            self.options().any(|it| it.role == Role::Credential && settings.given(it.key).is_some());
        let is_used = |option: &&StoreOption| match option.role {
            Role::Credential => !settings.anonymous && (!has_own || settings.given(option.key).is_some()),
            Role::Instance => settings.instance_credentials,
            _ => true,
        };
        let used = || self.options().filter(is_used);
        let inherited =
            used().filter_map(|option| Some((option.alias, settings.get(option.key)?.to_owned())));
        inherited
            .chain(used().filter_map(|option| Some((option.alias, settings.given(option.key)?.to_owned()))))
            .collect()
    }

    fn signs(self, settings: &Settings) -> bool {
        let values = self.values(settings);
        let has = |keys: &[&str]| keys.iter().all(|key| values.contains_key(key));
        let login = || {
            std::env::home_dir()
                .is_some_and(|home| home.join(".config/gcloud/application_default_credentials.json").exists())
        };
        let has_credentials = match self {
            Self::Amazon => {
                has(&["aws_access_key_id"])
                    || has(&["aws_secret_access_key"])
                    || has(&["aws_web_identity_token_file", "aws_role_arn"])
            }
            Self::Google => {
                self.options().any(|it| it.role == Role::Credential && has(&[it.alias])) || login()
            }
            Self::Azure => {
                ["azure_storage_account_key", "azure_storage_sas_token", "azure_storage_token"]
                    .iter()
                    .any(|key| has(&[key]))
                    || ["azure_client_secret", "azure_federated_token_file"]
                        .iter()
                        .any(|key| has(&[key, "azure_client_id", "azure_tenant_id"]))
            }
        };
        !settings.anonymous && (has_credentials || settings.instance_credentials)
    }

    /// What to do about a refusal.
    pub fn access(self, settings: &Settings) -> String {
        let variables = [
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            "GOOGLE_APPLICATION_CREDENTIALS",
            "AZURE_STORAGE_ACCOUNT_KEY or AZURE_STORAGE_SAS_TOKEN",
        ][self as usize];
        let instance = "storage={\"instance_credentials\": True} (--storage instance_credentials=true)";
        if self.signs(settings) {
            format!(
                "Check the credentials ({variables}) and what they allow. Public data needs storage={{\"anonymous\": True}}, and this machine's role {instance}"
            )
        } else {
            format!("The request was anonymous: set {variables}, or use this machine's role with {instance}")
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub cloud: Cloud,
    pub name: String,
}

pub(crate) trait Bucket: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Bucket for T {}

#[derive(Default)]
pub(super) struct Buckets(Mutex<HashMap<Place, Arc<dyn Bucket>>>);

impl Client {
    /// The outer error is in the settings.
    pub(super) async fn in_bucket<T, F: Future<Output = object_store::Result<T>>>(
        &self,
        place: &Place,
        request: impl Fn(Arc<dyn Bucket>) -> F,
    ) -> Result<Result<T, Fault>> {
        let live = self.live();
        let open = |region| {
            let bucket = build(place, &self.0.settings, &live.web, region)?;
            lock(&live.buckets.0).insert(place.clone(), bucket.clone());
            Ok::<_, Error>(bucket)
        };
        let known = lock(&live.buckets.0).get(place).cloned();
        Ok(match request(known.map_or_else(|| open(None), Ok)?).await.map_err(Fault::of_store) {
            Err(fault) if fault.region.is_some() && (fault.is(301) || fault.is(400)) => {
                request(open(fault.region)?).await.map_err(Fault::of_store)
            }
            outcome => outcome,
        })
    }
}

pub(super) fn key(text: &str) -> Result<Key> {
    Key::parse(text).map_err(|_| {
        Error::argument("a part of this path is empty, \".\" or \"..\", or has a control character")
    })
}

fn build(place: &Place, settings: &Settings, web: &Web, region: Option<String>) -> Result<Arc<dyn Bucket>> {
    let (mut values, signs) = (place.cloud.values(settings), place.cloud.signs(settings));
    values.extend(region.map(|region| ("aws_region", region)));
    for (key, value) in &mut values {
        // The library panics on what it cannot put in a URL or a header.
        if key.contains("endpoint") || key.ends_with("_url") || key.ends_with("_host") {
            *value = web_url(value)
                .map_err(|error| error.within((*key).to_owned()))?
                .as_str()
                .trim_end_matches('/')
                .to_owned();
        } else if !key.ends_with("_file")
            && !key.starts_with("google_a")
            && *key != "google_service_account_key"
            && !value.bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Err(Error::argument(format!("{key} has a space or a character that is not ASCII")));
        }
    }
    if place.cloud == Cloud::Azure && !values.contains_key("azure_storage_account_name") {
        return Err(Error::argument("az:// needs the name of the storage account").remedy(
            "Set AZURE_STORAGE_ACCOUNT_NAME, or azure_storage_account_name in storage= (--storage)",
        ));
    }
    // Ours know of `Retry-After`, and resume in mid-body.
    let no_retries = RetryConfig { max_retries: 0, ..RetryConfig::default() };
    macro_rules! finish {
        ($builder:expr, $anonymous:expr) => {{
            let mut builder = $builder.with_http_connector(web.clone()).with_retry(no_retries);
            for (key, value) in &values {
                builder = builder.with_config(key.parse()?, value);
            }
            if !signs {
                builder = $anonymous(builder.with_skip_signature(true));
            }
            Arc::new(builder.build()?)
        }};
    }
    let built = || -> object_store::Result<Arc<dyn Bucket>> {
        Ok(match place.cloud {
            // Not every server that speaks S3 deletes in bulk.
            Cloud::Amazon => finish!(
                AmazonS3Builder::new().with_bucket_name(&place.name).with_disable_bulk_delete(true),
                |builder: AmazonS3Builder| {
                    let none =
                        AwsCredential { key_id: String::new(), secret_key: String::new(), token: None };
                    builder.with_credentials(Arc::new(StaticCredentialProvider::new(none)))
                }
            ),
            Cloud::Google => finish!(
                GoogleCloudStorageBuilder::new().with_bucket_name(&place.name),
                |builder: GoogleCloudStorageBuilder| { builder.with_bearer_token("") }
            ),
            Cloud::Azure => finish!(
                MicrosoftAzureBuilder::new().with_container_name(&place.name),
                |builder: MicrosoftAzureBuilder| {
                    builder.with_credentials(Arc::new(StaticCredentialProvider::new(
                        AzureCredential::SASToken(Vec::new()),
                    )))
                }
            ),
        })
    };
    built().map_err(|error| {
        // What a parser quotes may be a secret, and so may a value that was meant as a file's name.
        let text = error.to_string();
        let text = values
            .values()
            .filter(|value| value.len() > 8)
            .fold(text, |text, value| text.replace(value, "..."));
        let cause = text.split('"').next().unwrap_or_default().trim();
        Error::argument(format!("the store's settings cannot be used: {cause}"))
            .remedy("Check the credentials")
    })
}
