//! The shards of a folder: one for each split, or for each metadata file in it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::BooleanArray;
use arrow_schema::{DataType, Field, Schema};
use serde_json::{Map, Value as Json, json};

use super::layout::{Classes, Splits};
use super::metadata::{MetadataTable, content_field};
use super::paths::{Finder, within};
use super::{ListedKey, MediaListing};
use crate::buffer::Buffer;
use crate::catalog::Shard;
use crate::column::{Column, Data, import, span};
use crate::error::{Error, Partial, Result};
use crate::format::{Cells, FileTable};
use crate::hash;
use crate::io::{Client, Entry, Medium};
use crate::payload::arrow::{Decoded, Root};
use crate::record::KEY_FIELD;
use crate::schema::{DType, hugging_face};

const LABEL: &str = "label";

/// A split, among all.
type Split<'a> = (&'a Splits, usize);

pub(super) struct ShardBuilder<'a> {
    /// The folder or glob, from any working directory.
    pub name: String,
    /// The root as the user named it, and from any working directory.
    pub shown: &'a Path,
    pub root: PathBuf,
    pub client: &'a Client,
}

/// What the files of some records add up to.
#[derive(Default)]
struct Sums {
    digest: u64,
    version: u64,
}

impl Sums {
    fn add(&mut self, name: &str, size: u64, version: u64) {
        self.digest = hash::seed(&[self.digest, hash::text(name), size]);
        self.version = hash::seed(&[self.version, version]);
    }
}

fn held(column: Column) -> Arc<Decoded> {
    Arc::new(Decoded { rows: 0..column.len(), columns: vec![column] })
}

/// The features are those of Hugging Face, by which a table states classes and images.
fn schema(fields: Vec<Field>, features: Map<String, Json>) -> Arc<Schema> {
    let about = (!features.is_empty()).then(|| json!({"info": {"features": features}}).to_string());
    let metadata: HashMap<_, _> =
        about.map(|about| (hugging_face::KEY.to_owned(), about)).into_iter().collect();
    Arc::new(Schema::new_with_metadata(fields, metadata))
}

impl ShardBuilder<'_> {
    fn shard(&self, folder: Option<&str>, table: FileTable, version: u64) -> Shard {
        let root = if self.shown.as_os_str().is_empty() { Path::new(".") } else { self.shown };
        let path =
            folder.filter(|it| !it.is_empty()).map_or_else(|| root.to_owned(), |it| self.shown.join(it));
        let key = ListedKey { name: self.name.clone(), digest: table.digest };
        Shard { listed: Some(MediaListing { key, table: Arc::new(table), version }), ..Shard::new(path) }
    }

    /// A record for each file.
    pub fn labelled(
        &self,
        files: &[&Entry],
        medium: Medium,
        classes: &Classes<'_>,
        (splits, split): Split<'_>,
    ) -> Result<Shard> {
        let (mut sums, mut features) = (Sums::default(), Map::new());
        files.iter().for_each(|file| sums.add(&file.name, file.size, file.version));
        let names = held(Column::of_strings(true, files.iter().map(|file| &*file.name)));
        let mut fields = vec![
            Field::new(KEY_FIELD, DataType::Utf8, true),
            Field::new(medium.name(), DataType::Binary, true),
        ];
        if classes.exist_in(split) {
            classes.names.iter().for_each(|name| sums.add(name, 0, 0));
            fields.push(Field::new(LABEL, DataType::Int64, true));
            features.insert(LABEL.to_owned(), json!({"names": classes.names, "_type": "ClassLabel"}));
        }
        let cells = |root: &Root| {
            let label = |file: &&Entry| classes.label(split, &file.name).unwrap_or(0) as i64;
            let labels = || Buffer::copy_of(&files.iter().map(label).collect::<Vec<_>>());
            Ok(match root.arrow.name().as_str() {
                KEY_FIELD => Cells::Keys(names.clone()),
                LABEL => Cells::Values(held(Column::scalars(DType::Int64, labels()))),
                _ => Cells::Files(names.clone(), Some(medium)),
            })
        };
        let (at, sizes) = ((self.root.clone(), self.client), files.iter().map(|file| file.size));
        let table = FileTable::new(at, &schema(fields, features), cells, sizes, sums.digest)?;
        Ok(self.shard(splits.folder(split), table, sums.version))
    }

    /// A record for each row whose first file is in the split. `is_read` hears of the entries that those name.
    pub fn described(
        &self,
        table: &MetadataTable,
        entries: &[Entry],
        (splits, split): Split<'_>,
        is_read: &mut [bool],
    ) -> Result<Option<Shard>> {
        let mut make = || {
            let (mut named, mut rows) = (named_files(table)?, table.rows.clone());
            let first = named.iter().position(|it| it.field.is_none()).unwrap_or(0);
            let keys = first_names(&named[first].paths);
            let own_split = splits.number(&table.folder).unwrap_or(0);
            let is_in =
                |name| splits.number(str::from_utf8(name).unwrap_or_default()).unwrap_or(own_split) == split;
            let kept: Vec<bool> = keys.each_string().map(is_in).collect();
            if !kept.contains(&true) && (!kept.is_empty() || own_split != split) {
                return Ok(None);
            }
            let numbers: Vec<usize> = (0..kept.len()).filter(|&row| kept[row]).collect();
            let keep = |all: &Column| all.joined(numbers.iter().map(|&row| (all, row..row + 1)));
            if kept.contains(&false) {
                named.iter_mut().for_each(|it| it.paths = keep(&it.paths));
                rows = arrow_select::filter::filter_record_batch(&rows, &BooleanArray::from(kept.clone()))
                    .map_err(|error| Error::format(error.to_string()))?;
            }
            let (finder, mut sizes) = (Finder::new(&self.root, entries), vec![0; numbers.len()]);
            let mut sums = Sums { digest: hash::text(&table.folder), version: table.version };
            for (row, size) in sizes.iter_mut().enumerate() {
                for name in named.iter().flat_map(|it| names_of(&it.paths, row)) {
                    let (at, own, version) =
                        finder.find(name).map_err(|it| it.in_record(numbers[row] as u64))?;
                    at.into_iter().for_each(|at| is_read[at] = true);
                    sums.add(name, own, version);
                    *size += own;
                }
            }
            let mut fields: Vec<Field> = rows.schema_ref().fields().iter().map(|it| (**it).clone()).collect();
            let mut features =
                hugging_face::features(rows.schema_ref()).as_object().cloned().unwrap_or_default();
            let mut added = HashMap::new();
            if rows.column_by_name(KEY_FIELD).is_none() {
                fields.push(Field::new(KEY_FIELD, DataType::Utf8, true));
                added.insert(fields.len() - 1, Cells::Keys(held(keep(&keys))));
            }
            for Named { field, paths } in named {
                let medium = paths.leaf().each_string().find_map(|it| Medium::of(str::from_utf8(it).ok()?));
                let name = field.unwrap_or_else(|| medium.unwrap_or(Medium::Image).name().to_owned());
                if fields.iter().any(|it| *it.name() == name) {
                    let error =
                        Error::format("both a column and the files that another names would be this field");
                    return Err(error.remedy("Rename that column").in_field(&name));
                }
                let file = |name: &str| Field::new(name, DataType::Binary, true);
                let is_list = matches!(paths.data, Data::List { .. });
                let field = if is_list { Field::new_list(&name, file("element"), true) } else { file(&name) };
                features
                    .extend((medium == Some(Medium::Image)).then(|| (name, hugging_face::images(&field))));
                fields.push(field);
                added.insert(fields.len() - 1, Cells::Files(held(paths), medium));
            }
            let cells = |root: &Root| match added.remove(&root.column) {
                Some(cells) => Ok(cells),
                None => Ok(Cells::Values(Arc::new(Decoded::new(&root.arrow, rows.column(root.column), 0)?))),
            };
            let at = (self.root.clone(), self.client);
            let made = FileTable::new(at, &schema(fields, features), cells, sizes.into_iter(), sums.digest)?;
            let folder = Some(table.folder.trim_end_matches('/')).filter(|it| !it.is_empty());
            Ok(Some(self.shard(folder.or(splits.folder(split)), made, sums.version)))
        };
        make().map_err(|error: Error| error.or_in_file(&table.path))
    }
}

/// A column that names files.
struct Named {
    /// That of their content, unless it is named for their medium.
    field: Option<String>,
    /// Within the root: one for each row, or a list.
    paths: Column,
}

fn named_files(table: &MetadataTable) -> Result<Vec<Named>> {
    let resolve = |names: Column| {
        let mut paths = Vec::with_capacity(names.len());
        let resolved = names.each_string().try_for_each(|name| {
            let name = str::from_utf8(name).unwrap_or_default();
            paths.push(if name.is_empty() { String::new() } else { within(&table.folder, name)? });
            Ok(())
        });
        let missing = paths.iter().map(String::is_empty).collect();
        Partial { good: Column::of_strings(true, paths).with_missing(missing), error: resolved.err() }
    };
    let mut named = Vec::new();
    for (column, values) in table.rows.schema_ref().fields().iter().zip(table.rows.columns()) {
        let Some(field) = content_field(column.name()) else { continue };
        let is_text = |it: &Column| matches!(it.data, Data::Strings { text: true, .. });
        let Partial { good: paths, error } = match import(column, values)?.into_iter().next().map(|it| it.1) {
            Some(names) if is_text(&names) => resolve(names),
            Some(names) if matches!(&names.data, Data::List { items, .. } if is_text(items)) => {
                names.map_items(|names, _| resolve(names))
            }
            _ => {
                let refusal = Error::format("this column has neither paths nor lists of them");
                return Err(refusal.remedy("Store them as text").in_field(column.name()));
            }
        };
        if let Some(error) = error {
            return Err(error.in_record(paths.len() as u64).in_field(column.name()));
        }
        named.push(Named { field: field.map(str::to_owned), paths });
    }
    Ok(named)
}

fn names_of(paths: &Column, row: usize) -> impl Iterator<Item = &str> {
    let rows =
        if let Data::List { offsets, .. } = &paths.data { span(offsets, row..row + 1) } else { row..row + 1 };
    let name = move |row| match &paths.leaf().data {
        Data::Strings { values, offsets, .. } => str::from_utf8(&values[span(offsets, row..row + 1)]).ok(),
        _ => None,
    };
    rows.filter_map(name).filter(|name| !name.is_empty())
}

fn first_names(paths: &Column) -> Column {
    let firsts = || (0..paths.len()).map(|row| names_of(paths, row).next());
    Column::of_strings(true, firsts().map(Option::unwrap_or_default))
        .with_missing(firsts().map(|name| name.is_none()).collect())
}
