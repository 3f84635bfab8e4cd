//! Folders of images or audio, labelled by their sub-folders or by metadata files.
//!
//! Such a folder is claimed before it is listed as shards, since that would look into each of its files.

mod csv;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod layout;
mod metadata;
mod paths;
mod records;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ALL_SPLITS, Catalog, Request, Shard, absolute, json_files};
use crate::error::{Error, Result};
use crate::format::{self, FileTable, JsonLines, MediaFiles, WRITABLE};
use crate::io::{self, Client, Contents, Entry, Input, JsonName, Medium, Reading, Source};
use crate::record::Format;
use crate::text::{counted, quoted};
use layout::{Classes, Splits};
use metadata::MetadataTable;
use records::ShardBuilder;

/// The largest of the other files, whose content is looked at.
const MOST_EXAMINED: usize = 64;
/// Records of JSON with more bytes than this for each picture are the data, and the pictures illustrate them.
const MOST_ANNOTATION: u64 = 8 << 10;
const TABLES: [&str; 2] = [".csv", ".tsv"];

/// The records of a shard that is a folder.
#[derive(Clone)]
pub(crate) struct MediaListing {
    pub key: ListedKey,
    table: Arc<FileTable>,
    /// Changes when any of its files does.
    version: u64,
}

/// What finds them again in another process.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListedKey {
    /// The folder or glob, from any working directory.
    name: String,
    digest: u64,
}

impl MediaListing {
    pub fn source(&self, path: &Path, base: &Path) -> Source {
        Source::assembled(path, base, self.table.as_file(), format!("{:x}", self.version))
    }
}

impl Catalog {
    /// Lists the folders of these keys again, each once.
    pub fn relist(keys: &[Option<ListedKey>], request: &Request<'_>) -> Result<Vec<Option<MediaListing>>> {
        let request = &Request { split: Some(ALL_SPLITS), format: Some(MediaFiles.name()), ..*request };
        let mut known: Vec<MediaListing> = Vec::new();
        let mut find = |key: &ListedKey| {
            if known.iter().all(|it| it.key.name != key.name) {
                let shards = Self::open(&[PathBuf::from(&key.name)], request)?.shards;
                known.extend(shards.into_iter().filter_map(|shard| shard.listed));
            }
            known.iter().find(|it| it.key == *key).cloned().ok_or_else(|| {
                Error::new(crate::error::ErrorKind::Io, "its files have changed since the dataset was opened")
                    .remedy("Open the dataset again")
                    .in_file(key.name.as_ref())
            })
        };
        keys.iter().map(|key| key.as_ref().map(&mut find).transpose()).collect()
    }
}

#[derive(Default)]
pub(super) struct Claimed {
    pub shards: Vec<Shard>,
    pub has_splits: bool,
    pub warnings: Vec<String>,
}

/// `None` unless what `name` led to is such a folder.
pub(super) fn claim(name: &Path, contents: &Contents<'_>, request: &Request<'_>) -> Result<Option<Claimed>> {
    let is_named = request.format == Some(MediaFiles.name());
    if request.format.is_some() && !is_named {
        return Ok(None);
    }
    let list = || {
        let entries = contents.entries(&|name| !is_named && is_shard(name))?;
        let mut entries = entries.filter(|all| all.iter().any(|it| Medium::of(&it.name).is_some()));
        entries.iter_mut().try_for_each(|all| contents.measure(all, request.client)).map(|()| entries)
    };
    let mut entries = match list() {
        Ok(Some(entries)) => entries,
        Ok(None) if is_named => return Err(Error::format("there is no image or audio file here")),
        Err(error) if is_named || error.kind() == crate::error::ErrorKind::Format => return Err(error),
        // The listing of shards meets the same error, unless metadata spares it the walk.
        _ => return Ok(None),
    };
    if !is_named && has_other_data(contents.root, &entries, request.client) {
        return Ok(None);
    }
    entries.sort_unstable_by(|a, b| layout::order(&a.name).cmp(&layout::order(&b.name)));
    entries.dedup_by(|a, b| a.name == b.name);
    let Some(tables) = metadata::read_all(contents.root, &entries, request, is_named)? else {
        return Ok(None);
    };
    let name = absolute(name)?.to_string_lossy().into_owned();
    let builder =
        ShardBuilder { name, shown: contents.root, root: absolute(contents.root)?, client: request.client };
    shards(&builder, &entries, &tables, request.split).map(Some)
}

/// Labels and keys come from a whole folder, so two lists of its files could number the classes differently.
pub(super) fn refuse_named(named: &[Shard], request: &Request<'_>) -> Result<()> {
    let Some(first) = named.first().filter(|_| request.format == Some(MediaFiles.name())) else {
        return Ok(());
    };
    Err(Error::format("format=\"files\" reads a folder or a glob, not files that are named one by one")
        .remedy("Open their folder or a glob. To read only some, filter on the field __key__")
        .in_file(&first.path))
}

/// Whether only a data file is named so.
fn is_shard(name: &str) -> bool {
    let extension = name.trim_end_matches(".gz").trim_end_matches(".zst").rsplit('.').next();
    let has =
        |it: &&&crate::record::writing::Writable| extension.is_some_and(|own| it.extensions.contains(&own));
    WRITABLE.iter().filter(has).any(|it| !it.format.is_text()) && !metadata::NAMES.contains(&name)
}

fn is_other(entry: &&Entry) -> bool {
    Medium::of(&entry.name).is_none()
        && !entry.name.ends_with('/')
        && !metadata::NAMES.contains(&entry.file_name())
}

fn is_json(entry: &Entry) -> bool {
    JsonName::of(entry.file_name()).is_some()
}

fn is_table(entry: &Entry) -> bool {
    TABLES.iter().any(|it| entry.name.trim_end_matches(".gz").trim_end_matches(".zst").ends_with(it))
}

/// Whether the pictures only accompany the data, as previews do.
fn has_other_data(root: &Path, entries: &[Entry], client: &Client) -> bool {
    let media = || entries.iter().filter(|it| Medium::of(&it.name).is_some());
    let source = |it: &Entry| Source::new(root.join(&*it.name), Path::new(""), false, client).ok();
    let (json, mut others): (Vec<&Entry>, Vec<_>) =
        entries.iter().filter(is_other).partition(|it| is_json(it));
    if !entries.iter().any(|it| metadata::NAMES.contains(&it.file_name())) {
        let may_be_data =
            |it: &&&Entry| is_table(it) || !(io::is_sidecar(it.file_name()) || it.name.ends_with(".zip"));
        if others.iter().filter(may_be_data).map(|it| it.size).sum::<u64>() > media().map(|it| it.size).sum()
        {
            return true;
        }
        let has_records = |it: &&&Entry| {
            let input = || format::decompress(source(it)?.open(Reading::Sample).ok()?).ok();
            !it.name.ends_with(".json") || input().is_some_and(JsonLines::has_records)
        };
        let annotations: u64 = media().map(|it| it.size.min(MOST_ANNOTATION)).sum();
        if json.iter().map(|it| it.size).sum::<u64>() > annotations
            && json.iter().max_by_key(|it| it.size).filter(has_records).is_some()
        {
            return true;
        }
    }
    // Content overrules a name.
    others.extend(json);
    others.sort_unstable_by(|a, b| (b.size, &a.name).cmp(&(a.size, &b.name)));
    let examined = others.into_iter().take(MOST_EXAMINED).chain(media().max_by_key(|it| it.size));
    let sources: Vec<Source> = examined.filter_map(source).collect();
    Source::prepare(sources.iter());
    // Zeros pass for an empty archive.
    let is_data = |input: Input| input.head().iter().any(|&byte| byte != 0) && format::is_data(input);
    sources.iter().any(|it| it.open(Reading::Sample).is_ok_and(is_data))
}

fn shards(
    builder: &ShardBuilder<'_>,
    entries: &[Entry],
    tables: &[MetadataTable],
    split: Option<&str>,
) -> Result<Claimed> {
    let count = |medium| entries.iter().filter(|it| Medium::of(&it.name) == Some(medium)).count();
    let medium = if count(Medium::Audio) > count(Medium::Image) { Medium::Audio } else { Medium::Image };
    let is_media = |it: &&Entry| Medium::of(&it.name).is_some_and(|own| own == medium || !tables.is_empty());
    let splits = Splits::of(entries.iter().filter(is_media).map(|it| &*it.name));
    let classes = Classes::of(&splits, entries.iter().filter(|it| is_media(it) || it.name.ends_with('/')));
    let (mut claimed, mut is_read) = (Claimed::default(), vec![false; entries.len()]);
    let chosen = splits.chosen(split)?;
    claimed.warnings.extend(tables.iter().flat_map(|table| table.warnings.iter().cloned()));
    for &split in &chosen {
        let before = claimed.shards.len();
        for table in tables {
            claimed.shards.extend(builder.described(table, entries, (&splits, split), &mut is_read)?);
        }
        if claimed.shards.len() > before {
            continue;
        }
        let own = entries.iter().zip(&mut is_read).filter(|(it, _)| {
            Medium::of(&it.name) == Some(medium)
                && splits.number(&it.name) == Some(split)
                && classes.has(split, &it.name)
        });
        let own: Vec<&Entry> = own
            .map(|(entry, is_read)| {
                *is_read = true;
                entry
            })
            .collect();
        claimed.shards.push(builder.labelled(&own, medium, &classes, (&splits, split))?);
    }
    let is_chosen = |it: &Entry| splits.number(&it.name).is_none_or(|own| chosen.contains(&own));
    let unread = entries.iter().zip(is_read).filter(|(it, is_read)| !is_read && is_chosen(it)).map(|it| it.0);
    let (left_out, others): (Vec<_>, Vec<_>) = unread.partition(|it| Medium::of(&it.name).is_some());
    let some = |all: &[&Entry]| quoted(all.iter().take(3).map(|it| &*it.name));
    if !left_out.is_empty() {
        let why = if tables.is_empty() {
            "of another kind or outside the folders of classes"
        } else {
            "that no metadata lists"
        };
        let (count, some) = (counted(left_out.len(), "image or audio file"), some(&left_out));
        claimed.warnings.push(format!("left out {count} {why}, such as {some}"));
    }
    let may_label = |it: &&Entry| is_table(it) || (is_json(it) && !json_files::describes(it.file_name()));
    let others: Vec<_> = others.into_iter().filter(is_other).filter(may_label).collect();
    if !others.is_empty() && tables.is_empty() {
        claimed.warnings.push(format!(
            "ignored {}, such as {}. Labels are read from a metadata.csv, .jsonl or .parquet with a column file_name. \
             To read JSON instead, give format=\"jsonl\"",
            counted(others.len(), "CSV or JSON file"),
            some(&others),
        ));
    }
    Ok(Claimed { has_splits: splits.exist(), ..claimed })
}
