//! Delta, Iceberg and Hudi tables. Their folders keep deleted and replaced rows, which only a log tells from the others.

use std::path::{Path, PathBuf};

use super::{Folder, Manifest, Request, absolute, file_name, is_number};
use crate::error::{Error, Result};
use crate::io::{self, is_url};

struct TableFormat {
    name: &'static str,
    /// The folder that this file or folder shows to be a table's.
    marked: fn(&Path) -> Option<&Path>,
    /// Where a mark would be, for a data file and the folder above its partitions. A look costs a request, so
    /// the file must be named as the format's writers do.
    marks: fn(&Path, &Path) -> Option<PathBuf>,
    /// Python that gives its rows as Arrow.
    reader: &'static str,
}

const FORMATS: [TableFormat; 3] = [
    TableFormat {
        name: "a Delta",
        marked: |path| above(path, "_delta_log"),
        marks: |file, top| {
            (!is_url(file) || file_name(file).starts_with("part-")).then(|| top.join("_delta_log"))
        },
        reader: "deltalake.DeltaTable(path).to_pyarrow_dataset().scanner().to_reader()",
    },
    TableFormat {
        name: "an Iceberg",
        marked: |path| {
            let (version, _) = file_name(path).split_once(['-', '.'])?;
            let is_log = file_name(path).trim_end_matches(".gz").ends_with(".metadata.json");
            let folder = path.parent().filter(|folder| file_name(folder) == "metadata")?;
            folder.parent().filter(|_| is_log && is_number(version.trim_start_matches('v')))
        },
        marks: |file, top| {
            let mut parts = file_name(file).split('-');
            let is_numbered = parts.by_ref().take(2).all(is_number) && parts.count() >= 5;
            (file_name(top) == "data" && (is_numbered || !is_url(file)))
                .then(|| top.with_file_name("metadata"))
        },
        reader: "pyiceberg's table.scan().to_arrow_batch_reader()",
    },
    TableFormat {
        name: "a Hudi",
        marked: |path| {
            let is_partition = file_name(path).starts_with(".hoodie_partition_metadata");
            if is_partition { path.parent() } else { above(path, ".hoodie") }
        },
        marks: |file, _| {
            let (_, instant) = file_name(file).strip_suffix(".parquet")?.rsplit_once('_')?;
            Some(file.parent().filter(|_| instant.len() >= 14 && is_number(instant))?.to_owned())
        },
        reader: "spark.read.format(\"hudi\").load(path).toArrow()",
    },
];

/// The folder that holds the part `name` of a path.
fn above<'a>(path: &'a Path, name: &str) -> Option<&'a Path> {
    path.ancestors().find(|it| file_name(it) == name)?.parent()
}

pub(super) struct TableFormats;

impl Manifest for TableFormats {
    fn refine(&self, folder: &mut Folder, request: &Request<'_>) -> Result<()> {
        for format in &FORMATS {
            if let Some(table) = folder.ignored.iter().find_map(|path| (format.marked)(path)) {
                return Err(format.refusal(table));
            }
            if let Some(table) = format.enclosing(folder, request) {
                return Err(format.refusal(&table));
            }
        }
        Ok(())
    }
}

impl TableFormat {
    /// The table that a glob or a partition's folder lies in, whose marks no walk has met.
    fn enclosing(&self, folder: &Folder, request: &Request<'_>) -> Option<PathBuf> {
        let file = absolute(&folder.shards.iter().find(|it| it.name().ends_with(".parquet"))?.path).ok()?;
        let top = file.ancestors().skip(1).find(|it| !file_name(it).contains('='))?;
        let marks = (self.marks)(&file, top)?;
        if marks.starts_with(absolute(&folder.path).ok()?) {
            return None;
        }
        // The user may have no access beyond what they named.
        let names = io::names_in(&marks, request.client).ok()?;
        names.iter().find_map(|name| (self.marked)(&marks.join(name)).map(Path::to_owned))
    }

    fn refusal(&self, table: &Path) -> Error {
        Error::format(format!("this is {} table, whose files hold deleted and replaced rows too", self.name))
            .remedy(format!(
                "Pass its rows in through Arrow: unspool.write(\"out/%05d.parquet\", rows), with {} as rows",
                self.reader
            ))
            .in_file(table)
    }
}
