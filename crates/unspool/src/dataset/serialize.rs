//! Opening the same dataset in another process, with the same schema and without inferring it again.

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::infer::Inference;
use super::partitions::Trims;
use super::{Dataset, Options};
use crate::catalog::{Catalog, ListedKey, MergedFeatures, Metadata, PartitionKey, Shard};
use crate::error::{Error, Result};
use crate::index::Stamp;
use crate::io::{Compression, Source, Version};
use crate::record::FormatOptions;
use crate::schema::{DocumentSurveys, Survey};

/// The files as they were named, the folder that those names start from, those with metadata, and
/// what opening found out. Names are no paths, which Python would tidy a URL's `//` out of.
pub type Serialized = (Vec<OsString>, PathBuf, Vec<OsString>, String);

type Trim = (usize, (u64, usize), Range<u64>);

/// What opening found out.
#[derive(Serialize, Deserialize)]
struct Findings {
    files: Vec<FileFindings>,
    /// For each file, if it stands for a folder.
    #[serde(default)]
    listed: Vec<Option<ListedKey>>,
    undescribed: Option<String>,
    format: Option<String>,
    /// In place of those that were given.
    #[serde(default)]
    format_options: Option<FormatOptions>,
    first: u64,
    /// The file, the fingerprint of its index and the errors there, and the records that are kept.
    trims: Option<Vec<Trim>>,
    names: Vec<String>,
    #[serde(default)]
    folders: Vec<String>,
    /// What their folders' metadata says of some files, by their numbers.
    #[serde(default)]
    entries: Vec<(usize, Option<u64>, serde_json::Value)>,
    #[serde(default)]
    partition_keys: Vec<PartitionKey>,
    survey: Survey,
    #[serde(default)]
    documents: DocumentSurveys,
    #[serde(default)]
    clips: super::clips::ClipSurveys,
    complete: bool,
    is_exact: bool,
    #[serde(rename = "is_glance")]
    is_first_block_only: bool,
    compressions: Vec<String>,
}

/// The folder of its metadata, the size and ETag of a remote file, and the version of a local one.
#[derive(Serialize, Deserialize)]
struct FileFindings(Option<usize>, Option<u64>, Option<String>, Option<Version>);

impl Dataset {
    /// `None` if a file is a pipe.
    #[doc(hidden)]
    pub fn serialize(&self) -> Option<Serialized> {
        let (files, sample) = (&self.files, &self.sample);
        let paths = files.sources.iter().map(|source| (!source.is_pipe()).then(|| source.full_name().into()));
        let trims = self.trims.as_ref().map(|trims| {
            trims
                .iter()
                .map(|(file, (index, it))| (*file, (index.fingerprint, index.errors.len()), it.clone()))
                .collect()
        });
        let MergedFeatures { folders, undescribed, .. } = &*files.catalog.fields;
        let folder_of = |shard: &Shard| {
            folders.iter().position(|it| shard.metadata.as_ref().is_some_and(|own| Arc::ptr_eq(own, it)))
        };
        let file = |(source, shard): (&Source, &Shard)| {
            let (size, etag) =
                (source.size.filter(|_| source.remote_version().is_some()), source.remote_version());
            FileFindings(folder_of(shard), size, etag.map(str::to_owned), source.version)
        };
        let names = if trims.is_none() { &self.options.names[..] } else { &[] };
        let findings = Findings {
            files: files.sources.iter().zip(&files.catalog.shards).map(file).collect(),
            listed: files.catalog.shards.iter().map(|it| Some(it.listed.as_ref()?.key.clone())).collect(),
            undescribed: undescribed.as_ref().map(|path| path.to_string_lossy().into_owned()),
            format: files.is_known.then(|| files.format.name().to_owned()),
            format_options: files.format.portable_options(),
            first: files.first,
            trims,
            names: names.iter().map(|it| it.to_string_lossy().into_owned()).collect(),
            folders: files.folders.iter().map(|it| it.to_string_lossy().into_owned()).collect(),
            entries: (files.catalog.shards.iter().enumerate())
                .filter_map(|(nth, it)| Some((nth, it.records, it.entry.as_deref()?.clone())))
                .collect(),
            partition_keys: files.catalog.partition_keys.to_vec(),
            survey: sample.survey.clone(),
            documents: sample.documents.clone(),
            clips: sample.clips.clone(),
            complete: sample.complete,
            is_exact: sample.is_exact,
            is_first_block_only: self.is_first_block_only,
            compressions: sample.compressions.iter().flatten().map(|it| it.name().to_owned()).collect(),
        };
        Some((
            paths.collect::<Option<_>>()?,
            files.base.clone(),
            folders.iter().map(|it| it.folder.clone().into()).collect(),
            serde_json::to_string(&findings).ok()?,
        ))
    }
}

impl Options {
    /// Opens what [`Dataset::serialize`] gave.
    #[doc(hidden)]
    pub fn deserialize(&self, (files, base, folders, findings): Serialized) -> Result<Dataset> {
        let unknown = || Error::format("this dataset was pickled by another release").remedy("Open it again");
        let found: Findings = serde_json::from_str(&findings).map_err(|_| unknown())?;
        let has = |it: &Compression| found.compressions.iter().any(|name| name == it.name());
        let sample = Inference {
            survey: found.survey,
            documents: found.documents,
            clips: found.clips,
            compressions: Compression::ALL.into_iter().filter(has).map(Some).collect(),
            complete: found.complete,
            is_exact: found.is_exact,
            ..Inference::default()
        };
        let client = &self.client()?;
        let files: Vec<PathBuf> = files.into_iter().map(PathBuf::from).collect();
        for (path, FileFindings(_, size, etag, _)) in files.iter().zip(&found.files) {
            if crate::io::is_url(path) && etag.is_some() {
                client.note(path, *size, etag.as_deref().unwrap_or_default());
            }
        }
        let folders =
            folders.iter().map(|it| Metadata::read(it.as_ref(), client)).collect::<Result<Vec<_>>>()?;
        let mut listed = Catalog::relist(&found.listed, &self.request(client))?.into_iter();
        let shard = |(path, FileFindings(folder, ..)): (PathBuf, &FileFindings)| Shard {
            listed: listed.next().flatten(),
            metadata: folder.and_then(|at| folders.get(at)).cloned(),
            ..Shard::new(path)
        };
        let mut shards: Vec<Shard> = files.into_iter().zip(&found.files).map(shard).collect();
        for (nth, records, entry) in found.entries {
            let shard = shards.get_mut(nth).ok_or_else(unknown)?;
            (shard.records, shard.entry) = (records, Some(Arc::new(entry)));
        }
        let fields = MergedFeatures::new(folders, found.undescribed.map(PathBuf::from));
        let catalog = Catalog::of_shards(shards, Arc::new(fields), found.partition_keys.into());
        let mut options = self.clone();
        options.format_options = found.format_options.unwrap_or(options.format_options);
        let mut files =
            found.format.iter().fold(options.clone(), Self::format).files(catalog, base, client)?;
        files.first = found.first;
        files.folders = found.folders.into_iter().map(PathBuf::from).collect();
        for (source, FileFindings(.., then)) in files.sources.iter_mut().zip(found.files) {
            // A pass will find that the file has changed since then.
            source.version =
                then.filter(|it| source.version.is_some_and(|now| it.differs_from(&now))).or(source.version);
        }
        options.names = found.names.into_iter().map(PathBuf::from).collect();
        let mut dataset = options.dataset(Arc::new(files), sample, found.is_first_block_only)?;
        let trim = |(file, then, records): Trim| {
            let (source, index) =
                (dataset.files.sources.get(file).ok_or_else(unknown)?, dataset.indexer().one(file)?);
            if (index.fingerprint, index.errors.len()) != then {
                return Err(Stamp::changed().in_file(&source.path));
            }
            Ok((file, (index, records)))
        };
        dataset.trims = found
            .trims
            .map(|all| all.into_iter().map(trim).collect::<Result<Trims>>())
            .transpose()?
            .map(Arc::new);
        Ok(dataset)
    }
}
