//! Parquet files that describe the data beside them, and are no part of it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Catalog, Folder, Manifest, Request, Shard, file_name, is_number};
use crate::error::{Error, Result};
use crate::format::PARQUET;
use crate::io::{PARQUET_SUMMARIES, VIDEO_REMEDY};
use crate::record::Format;
use crate::text::counted;

pub(super) struct Companions;

impl Manifest for Companions {
    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()> {
        img2dataset(folder, request.format == Some(PARQUET.name()));
        lerobot(folder);
        Ok(())
    }
}

/// img2dataset lists each shard's downloads, the failed ones too, in a Parquet file of the same name.
fn img2dataset(folder: &mut Folder, wants_tables: bool) {
    let table_of = |shard: &Shard| {
        let name = shard.name();
        let numbered = || name.strip_suffix(".tfrecord").filter(|stem| is_number(stem));
        let stem = name.strip_suffix(".tar").or_else(numbered)?;
        Some(shard.path.with_file_name(format!("{stem}.parquet")))
    };
    let is_table = |shard: &&Shard| shard.name().ends_with(".parquet");
    if !folder.shards.iter().any(|shard| is_table(&shard)) {
        return;
    }
    if wants_tables {
        let tables: HashSet<PathBuf> =
            folder.shards.iter().filter(is_table).map(|it| it.path.clone()).collect();
        folder.ignore(|shard| table_of(shard).is_some_and(|table| tables.contains(&table)));
    } else {
        let tables: HashSet<PathBuf> = folder.shards.iter().filter_map(table_of).collect();
        folder.ignore(|shard| tables.contains(&shard.path));
    }
}

/// LeRobot has its frames in `data`, tables of episodes and tasks in `meta`, and cameras in `videos`.
fn lerobot(folder: &mut Folder) {
    let infos = folder.ignored.iter().filter(|path| path.ends_with("meta/info.json"));
    let metas: HashSet<PathBuf> = infos.filter_map(|path| path.parent()).map(Path::to_owned).collect();
    if metas.is_empty() {
        return;
    }
    let is_meta = |shard: &Shard| shard.path.ancestors().any(|it| metas.contains(it));
    if !folder.shards.iter().all(is_meta) {
        folder.ignore(is_meta);
    }
    let videos: HashSet<PathBuf> = metas.iter().map(|meta| meta.with_file_name("videos")).collect();
    let is_video = |shard: &Shard| shard.path.ancestors().any(|it| videos.contains(it));
    let count = folder.shards.iter().filter(|it| is_video(it)).count();
    if count > 0 && count < folder.shards.len() {
        folder.ignore(is_video);
        folder.warnings.push(format!(
            "ignored {} of LeRobot's video, which unspool does not read, so the records lack those cameras. {VIDEO_REMEDY}",
            counted(count, "file"),
        ));
    }
}

/// A shell's `data/*` names Parquet's summaries too. They repeat the footers of the other files.
pub(super) fn ignore_named_summaries(catalog: &mut Catalog) -> Result<()> {
    let summaries =
        catalog.shards.extract_if(.., |shard| PARQUET_SUMMARIES.contains(&file_name(&shard.path)));
    let summaries: Vec<PathBuf> = summaries.map(|shard| shard.path).collect();
    if let Some(summary) = summaries.first().filter(|_| catalog.shards.is_empty()) {
        let error = Error::format("this is a summary of other Parquet files, and has no rows of its own");
        return Err(error.remedy("Open its folder").in_file(summary));
    }
    catalog.ignored.extend(summaries);
    Ok(())
}
