//! Listing a bucket: S3's `ListObjectsV2`, which Google has too, and Azure's `List Blobs`.

use serde::Deserialize;

use super::{Bucket, Cloud};
use crate::io::remote::request_error::RequestError;
use crate::io::remote::tree::ListEntry;
use crate::io::remote::version::version;

#[derive(Deserialize)]
enum Page {
    #[serde(rename_all = "PascalCase")]
    ListBucketResult {
        #[serde(default)]
        contents: Vec<Object>,
        #[serde(default)]
        common_prefixes: Vec<Prefix>,
        #[serde(default)]
        is_truncated: bool,
        #[serde(default)]
        next_continuation_token: String,
    },
    #[serde(rename_all = "PascalCase")]
    EnumerationResults {
        blobs: Blobs,
        #[serde(default)]
        next_marker: String,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Object {
    key: String,
    size: u64,
    #[serde(rename = "ETag")]
    etag: Option<String>,
    last_modified: Option<String>,
}

#[derive(Deserialize)]
struct Prefix {
    #[serde(rename = "Prefix", alias = "Name")]
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blobs {
    #[serde(default)]
    blob: Vec<Blob>,
    #[serde(default)]
    blob_prefix: Vec<Prefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: String,
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Properties {
    #[serde(rename = "Content-Length")]
    size: u64,
    etag: Option<String>,
    #[serde(rename = "Last-Modified")]
    last_modified: Option<String>,
    resource_type: Option<String>,
}

impl Bucket {
    /// The objects whose keys start with `prefix`; unless `is_deep`, folders stand for those further down.
    pub async fn list(&self, prefix: &str, is_deep: bool) -> Result<Vec<ListEntry>, RequestError> {
        let (mut entries, mut token) = (Vec::new(), String::new());
        loop {
            let next = self.page(prefix, is_deep, &token, &mut entries).await?;
            if next.is_empty() {
                return Ok(entries);
            }
            if next == token {
                return Err(RequestError::permanent("the server's list of files does not end"));
            }
            token = next;
        }
    }

    /// Gives the token of the next page, if there is one.
    async fn page(
        &self,
        prefix: &str,
        is_deep: bool,
        token: &str,
        out: &mut Vec<ListEntry>,
    ) -> Result<String, RequestError> {
        let mut query = match self.cloud {
            Cloud::Azure => vec![("restype", "container"), ("comp", "list"), ("marker", token)],
            _ => vec![("list-type", "2"), ("continuation-token", token)],
        };
        query.extend([("prefix", prefix), ("delimiter", if is_deep { "" } else { "/" })]);
        query.retain(|(_, value)| !value.is_empty());
        let answer = self.web.fetch(&self.query(&query).await?).await?;
        let page = quick_xml::de::from_reader(&answer.body()[..])
            .map_err(|_| RequestError::permanent("the server's answer is no list of files"))?;
        let (objects, prefixes, next) = match page {
            Page::ListBucketResult { is_truncated: true, next_continuation_token: next, .. }
                if next.is_empty() =>
            {
                return Err(RequestError::permanent(
                    "the server listed only some files, with no way to the rest",
                ));
            }
            Page::ListBucketResult { contents, common_prefixes, next_continuation_token, .. } => {
                (contents, common_prefixes, next_continuation_token)
            }
            Page::EnumerationResults { blobs, next_marker } => {
                let object = |Blob { name, properties: it }| {
                    let is_folder = it.resource_type.as_deref() == Some("directory");
                    (!is_folder).then_some(Object {
                        key: name,
                        size: it.size,
                        etag: it.etag,
                        last_modified: it.last_modified,
                    })
                };
                (blobs.blob.into_iter().filter_map(object).collect(), blobs.blob_prefix, next_marker)
            }
        };
        out.extend(
            prefixes.iter().map(|it| ListEntry::folder(it.name.strip_suffix('/').unwrap_or(&it.name))),
        );
        // Consoles mark a folder with a key that ends in a slash.
        out.extend(objects.into_iter().filter(|it| !it.key.ends_with('/')).map(|it| ListEntry {
            version: version(it.etag.as_deref(), it.last_modified.as_deref()),
            path: it.key,
            size: Some(it.size),
        }));
        Ok(next)
    }
}
