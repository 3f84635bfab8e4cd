//! The metadata files of a folder, as Hugging Face's `imagefolder` and `audiofolder` have them.

use std::path::{Path, PathBuf};

use arrow_array::{ArrayRef, RecordBatch};

use super::csv;
use crate::catalog::{Request, json_files};
use crate::error::{Error, Result};
use crate::io::{Entry, JsonName};
use crate::text::quoted;

const CSV: &str = "metadata.csv";
const JSON_LINES: &str = "metadata.jsonl";
pub(super) const NAMES: [&str; 3] = [CSV, JSON_LINES, "metadata.parquet"];

pub(super) struct MetadataTable {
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
        "Call the column of the files so, in CSV in the first line. To leave it out, open a glob such as \"*/*.jpg\"",
    )
}

/// `None` if one is a dataset of its own, which names no files.
pub(super) fn read_all(
    root: &Path,
    entries: &[Entry],
    request: &Request<'_>,
    is_named: bool,
) -> Result<Option<Vec<MetadataTable>>> {
    let found: Vec<&Entry> = entries.iter().filter(|it| NAMES.contains(&it.file_name())).collect();
    let folder = |entry: &Entry| entry.name[..entry.name.len() - entry.file_name().len()].to_owned();
    let path = |entry: &Entry| root.join(&*entry.name);
    if let Some([first, second]) = found.windows(2).find(|pair| folder(pair[0]) == folder(pair[1])) {
        let error = Error::format(format!("both this and {} describe the folder", second.file_name()));
        return Err(error.remedy("Remove or rename one of them").in_file(&path(first)));
    }
    let paths = |name: &str| -> Vec<PathBuf> {
        found.iter().filter(|it| it.file_name() == name).map(|it| path(it)).collect()
    };
    let parse = |path: &PathBuf| {
        let bytes = request.client.read_if_there(path)?.unwrap_or_default();
        csv::parse(&bytes).map_err(|error| error.in_file(path))
    };
    // Text states no types, so its files are judged together, and the splits agree.
    let texts = paths(CSV).iter().map(parse).collect::<Result<Vec<_>>>()?;
    let warnings: Vec<Vec<String>> = texts.iter().map(|it| csv::warnings(it).collect()).collect();
    let mut of_csv = csv::typed(texts)?.into_iter().zip(warnings);
    let mut of_json = request.tables.read_tables(&paths(JSON_LINES))?.into_iter();
    let has_other_json = || {
        entries.iter().any(|it| JsonName::of(&it.name).is_some() && !json_files::describes(it.file_name()))
    };
    let mut tables = Vec::new();
    for entry in found {
        let (path, name) = (path(entry), entry.file_name());
        let read = match name {
            CSV => of_csv.next(),
            JSON_LINES => of_json.next().zip(Some(Vec::new())),
            _ => request.tables.read_tables(std::slice::from_ref(&path))?.pop().zip(Some(Vec::new())),
        };
        let Some((rows, warnings)) = read else { unreachable!("each file gives a table") };
        let warnings = warnings.iter().map(|warning| format!("{}: {warning}", entry.name)).collect();
        // Without those that only other files have.
        let is_own =
            |it: &(_, &ArrayRef)| name != JSON_LINES || it.1.is_empty() || it.1.null_count() < it.1.len();
        let fields = || rows.schema_ref().fields().iter().zip(rows.columns()).filter(is_own);
        let columns = || fields().map(|it| it.0.name().as_str());
        match columns().any(|name| content_field(name).is_some()) {
            true => tables.push(MetadataTable {
                path,
                folder: folder(entry),
                version: entry.version,
                rows,
                warnings,
            }),
            false if is_named || (name == JSON_LINES && !has_other_json()) => {
                return Err(names_no_files(columns()).in_file(&path));
            }
            false => return Ok(None),
        }
    }
    Ok(Some(tables))
}
