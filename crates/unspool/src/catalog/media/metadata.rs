//! The metadata files of a folder, as Hugging Face's `imagefolder` and `audiofolder` have them.

use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;

use super::csv;
use crate::catalog::Request;
use crate::error::{Error, Result};
use crate::io::Entry;
use crate::text::quoted;

pub(super) const NAMES: [&str; 3] = ["metadata.csv", "metadata.jsonl", "metadata.parquet"];

pub(super) struct Table {
    pub path: PathBuf,
    /// Where its paths start, within the root.
    pub folder: String,
    pub version: u64,
    pub rows: RecordBatch,
    pub warnings: Vec<String>,
}

/// For a column that names files: the field of their content, unless that is named for their medium.
pub(super) fn content_field(column: &str) -> Option<Option<&str>> {
    let rest = column.strip_suffix("file_name").or_else(|| column.strip_suffix("file_names"))?;
    if rest.is_empty() { Some(None) } else { rest.strip_suffix('_').filter(|it| !it.is_empty()).map(Some) }
}

pub(super) fn names_no_files<'a>(columns: impl IntoIterator<Item = &'a str>) -> Error {
    let found = quoted(columns.into_iter().take(8));
    let found = if found.is_empty() { "since it is empty".to_owned() } else { format!("only {found}") };
    Error::format(format!("it has no column \"file_name\", {found}")).remedy(
        "Name the columns in its first line, and call that of the files so. To leave it out, open a glob such as \"*/*.jpg\"",
    )
}

/// `None` if one is a dataset of its own, which names no files.
pub(super) fn read_all(
    root: &Path,
    entries: &[Entry],
    request: &Request<'_>,
    is_named: bool,
) -> Result<Option<Vec<Table>>> {
    let found: Vec<&Entry> = entries.iter().filter(|it| NAMES.contains(&it.file_name())).collect();
    let folder = |entry: &Entry| entry.name[..entry.name.len() - entry.file_name().len()].to_owned();
    let path = |entry: &Entry| root.join(&*entry.name);
    if let Some([first, second]) = found.windows(2).find(|pair| folder(pair[0]) == folder(pair[1])) {
        let error = Error::format(format!("both this and {} describe the folder", second.file_name()));
        return Err(error.remedy("Remove or rename one of them").in_file(&path(first)));
    }
    let is_csv = |entry: &Entry| entry.name.ends_with(".csv");
    let parse = |entry: &&Entry| {
        let bytes = request.client.read_if_there(&path(entry))?.unwrap_or_default();
        csv::parse(&bytes).map_err(|error| error.in_file(&path(entry)))
    };
    let texts = found.iter().filter(|it| is_csv(it)).map(parse).collect::<Result<Vec<_>>>()?;
    let doubts: Vec<Vec<String>> = texts.iter().map(|it| csv::doubts(it).collect()).collect();
    let (mut typed, mut tables) = (csv::typed(texts)?.into_iter().zip(doubts), Vec::new());
    for entry in found {
        let path = path(entry);
        let (rows, doubts) = match is_csv(entry).then(|| typed.next()).flatten() {
            Some(read) => read,
            None => (request.tables.read_table(&path)?, Vec::new()),
        };
        let warnings = doubts.iter().map(|doubt| format!("{}: {doubt}", entry.name)).collect();
        let columns = || rows.schema_ref().fields().iter().map(|it| it.name().as_str());
        match columns().any(|name| content_field(name).is_some()) {
            true => {
                tables.push(Table { path, folder: folder(entry), version: entry.version, rows, warnings })
            }
            false if is_named => return Err(names_no_files(columns()).in_file(&path)),
            false => return Ok(None),
        }
    }
    Ok(Some(tables))
}
