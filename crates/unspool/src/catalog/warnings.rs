//! What the names and sizes of a dataset's files suggest that the user should hear of.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use super::{Catalog, Folder, Manifest, Request, file_name};
use crate::error::Result;
use crate::io::{JsonName, Source};
use crate::record::{FieldStorage, Format};
use crate::schema::Schema;
use crate::text::{counted, public_name, quoted};

/// Endings of sidecars that may be data, with the bytes that such files must have together. Few tables are
/// sidecars, while much JSON and text is.
const MAY_BE_DATA: [(&[&str], u64); 2] =
    [(&["csv", "jsonl", "tsv"], 1 << 10), (&["jpeg", "jpg", "json", "png", "txt", "xml"], 1 << 20)];
/// They are named if they are one part in this many of the folder.
const LEAST_SHARE: u64 = 20;
const MOST_NAMED: usize = 3;

pub(super) struct LargeSidecars;

impl Manifest for LargeSidecars {
    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()> {
        let size = |path: &PathBuf| {
            Source::new(path.clone(), Path::new(""), false, request.client)
                .ok()
                .and_then(|it| it.size)
                .unwrap_or(0)
        };
        let mut large: Vec<(u64, &PathBuf)> = Vec::new();
        for (endings, least) in MAY_BE_DATA {
            let files =
                folder.ignored.iter().filter(|path| has_ending(path, endings) && is_sidecar(path, folder));
            let files: Vec<_> = files.map(|path| (size(path), path)).collect();
            if files.iter().map(|it| it.0).sum::<u64>() >= least {
                large.extend(files);
            }
        }
        let skipped: u64 = large.iter().map(|it| it.0).sum();
        let mut all = skipped;
        let is_real_share = |shard: &super::Shard| {
            all += size(&shard.path);
            all / LEAST_SHARE <= skipped
        };
        if skipped > 0 && folder.shards.iter().all(is_real_share) {
            large.sort_by_key(|it| std::cmp::Reverse(it.0));
            let names: Vec<PathBuf> = large.iter().take(MOST_NAMED).map(|it| public_name(it.1)).collect();
            folder.warnings.push(format!(
                "ignored {} beside the data, with {} of the {} here: {}{}. Name what to read with a glob, or choose JSON with format=\"jsonl\" and images with format=\"files\"",
                counted(large.len(), "file"),
                ByteSize(skipped).display().si(),
                ByteSize(all).display().si(),
                quoted(names.iter().filter_map(|name| name.to_str())),
                if large.len() > MOST_NAMED { ", ..." } else { "" },
            ));
        }
        Ok(())
    }
}

/// That of the content, if it is compressed.
pub(super) fn ending(path: &Path) -> &str {
    file_name(path).trim_end_matches(".gz").rsplit_once('.').unwrap_or_default().1
}

fn has_ending(path: &Path, endings: &[&str]) -> bool {
    let own = match JsonName::of(file_name(path)) {
        Some(JsonName::Lines) => "jsonl",
        Some(JsonName::Any) => "json",
        None => ending(path),
    };
    endings.iter().any(|it| it.eq_ignore_ascii_case(own))
}

/// Whether it was ignored for its name, and not as a pipe, a hidden file or part of a temporary folder.
pub(super) fn is_sidecar(path: &Path, folder: &Folder) -> bool {
    let own = path.ancestors().take_while(|it| !folder.path.starts_with(it));
    own.map(file_name).all(|name| !name.starts_with('.') && !crate::io::is_scratch(name))
        && (crate::io::is_url(path) || path.is_file())
}

impl Catalog {
    /// Those about the files, and with a schema those about the fields too.
    pub fn warnings(&self, format: &dyn Format, schema: Option<&Schema>) -> Vec<String> {
        let lookalikes = format.is_text().then(|| self.lookalikes()).flatten();
        let columns = schema
            .filter(|_| format.storage("") != FieldStorage::Typed)
            .and_then(|schema| self.partition_columns(schema));
        self.warnings.iter().cloned().chain(lookalikes).chain(columns).collect()
    }

    /// These have none of the data's lines, like a list of labels, but the user may have expected some.
    fn lookalikes(&self) -> Option<String> {
        let endings: HashSet<_> = self.shards.iter().filter_map(|it| it.path.extension()).collect();
        let is_alike = |path: &&PathBuf| {
            path.extension().is_some_and(|ending| endings.contains(ending))
                && !file_name(path).starts_with('.')
        };
        let alike: Vec<_> = self.ignored.iter().filter(is_alike).collect();
        let first = public_name(alike.first()?);
        Some(format!(
            "ignored {} with the data's ending but another start, such as {first:?}. Name the files to read or to leave out any",
            counted(alike.len(), "file"),
        ))
    }

    /// Hive and Spark keep the columns that they partition by in the names of folders alone. Only tables get them as fields.
    fn partition_columns(&self, schema: &Schema) -> Option<String> {
        let first = public_name(&self.shards.first()?.path);
        let first = first.parent()?.to_str().filter(|_| schema.field("__file__").is_none())?;
        let varies = |folder: &&str| self.shards.iter().any(|it| !it.path.iter().any(|part| part == *folder));
        let mut keys =
            first.split('/').filter(|it| it.contains('=')).filter(varies).filter_map(|it| it.split_once('='));
        let (key, _) = keys.find(|(key, _)| schema.field(key).is_none())?;
        Some(format!(
            "the folders give values of {key:?}, which is no field. Select \"__file__\" to get each record's path"
        ))
    }
}
