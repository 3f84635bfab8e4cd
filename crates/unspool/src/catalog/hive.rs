//! Hive partitions: Spark, pyarrow and DuckDB keep some columns only in the names of folders, as in `lang=en`.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use arrow_schema::DataType;
use chrono::NaiveDate;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Catalog, Files, Shard};
use crate::buffer::Buffer;
use crate::column::{Column, scalar_of_json};
use crate::error::{Error, Partial};
use crate::record::{FieldStorage, Parser, Run, Table, WantedField};
use crate::schema::{DType, FieldPlace, FieldSurvey, StoredField, Survey};
use crate::text::{is_web_url, public_name};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// A column that folders give.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PartitionKey {
    name: String,
    dtype: DType,
    /// The parts at the start of a path that do not count.
    skipped: usize,
}

/// The keys and values in the folders of a path, after the first `skipped` of them.
fn pairs(path: &Path, skipped: usize) -> Vec<(String, Option<String>)> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let path = public_name(path);
    // A web address has the folder's name escaped once more.
    let is_web = path.to_str().is_some_and(is_web_url);
    let pair = |folder: &std::ffi::OsStr| {
        let folder = if is_web { decoded(folder.to_str()?) } else { folder.to_str()?.to_owned() };
        let (key, value) = folder.split_once('=').filter(|(key, _)| !key.is_empty())?;
        Some((decoded(key), (value != NULL).then(|| decoded(value))))
    };
    path.parent().into_iter().flatten().skip(skipped).filter_map(pair).collect()
}

fn value(shard: &Shard, key: &str, skipped: usize) -> Option<String> {
    pairs(&shard.path, skipped).into_iter().rfind(|pair| pair.0 == key)?.1
}

/// Those below the folders that were named, which have `depth` parts or more, or that tell the shards apart.
pub(super) fn keys(shards: &[Shard], depth: Option<usize>) -> Vec<PartitionKey> {
    let may_have =
        |shard: &Shard| shard.path.as_os_str().as_encoded_bytes().iter().any(|it| b"=%".contains(it));
    if !shards.iter().any(may_have) {
        return Vec::new();
    }
    let shared = |shard: &Shard| shard.path.iter().zip(&shards[0].path).take_while(|(a, b)| a == b).count();
    let skipped = shards.iter().map(shared).chain(depth).min().unwrap_or(0);
    let names: BTreeSet<String> =
        shards.iter().flat_map(|it| pairs(&it.path, skipped)).map(|it| it.0).collect();
    let key = |name: String| {
        let numbers: Option<Vec<i64>> = shards
            .iter()
            .filter_map(|shard| value(shard, &name, skipped))
            .map(|it| it.parse().ok())
            .collect();
        let dtype = match numbers.filter(|all| !all.is_empty()) {
            Some(all) if all.iter().all(|&it| i32::try_from(it).is_ok()) => DType::Int32,
            Some(_) => DType::Int64,
            None => DType::Str,
        };
        PartitionKey { name, dtype, skipped }
    };
    names.into_iter().map(key).collect()
}

/// A folder's text as one value of a field, unless it is none.
fn parse(text: &str, field: &StoredField) -> Option<Column> {
    let value: Json = match &field.time_type {
        Some(DataType::Date32) => text.parse::<NaiveDate>().ok()?.to_epoch_days().into(),
        Some(_) => return None,
        None if field.dtype.is_string() => {
            return Some(Column::of_strings(field.dtype == DType::Str, [text]));
        }
        None if field.dtype == DType::Bool => text.to_lowercase().parse::<bool>().ok()?.into(),
        None => text.parse::<i64>().map(Json::from).or_else(|_| text.parse()).ok().filter(Json::is_number)?,
    };
    scalar_of_json(&value, field.dtype)
}

/// What the folders say of one field.
struct FolderValues {
    /// A row for each shard.
    column: Column,
    /// By shard: the texts that are not of the field's type.
    mismatches: HashMap<usize, String>,
    /// Whether some sampled file has a column of this name, so that folders only stand in for it.
    is_stored: bool,
}

impl Catalog {
    fn folder_values(&self, name: &str, survey: &Survey) -> Option<FolderValues> {
        let key = self.partition_keys.iter().find(|key| key.name == name)?;
        let observed = survey.get(name, FieldPlace::Value)?;
        let field = observed.stored_field.as_deref().filter(|it| it.rank() == 0)?;
        let (mut column, absent, mut mismatches) =
            (Column::absent(0, field), Column::absent(1, field), HashMap::new());
        for (nth, shard) in self.shards.iter().enumerate() {
            let text = value(shard, name, key.skipped);
            let parsed = text.as_deref().and_then(|text| parse(text, field));
            mismatches.extend(text.filter(|_| parsed.is_none()).map(|text| (nth, text)));
            column.append(parsed.as_ref().unwrap_or(&absent), 0..1);
        }
        Some(FolderValues { column, mismatches, is_stored: !observed.is_partition_key })
    }

    /// A row for each shard, if the survey says that folders alone give this field.
    pub fn partition_values(&self, name: &str, survey: &Survey) -> Option<Column> {
        self.folder_values(name, survey).filter(|it| !it.is_stored).map(|it| it.column)
    }

    /// What completes a parser of these wants.
    pub fn partition_fields(&self, wants: &mut [WantedField], survey: &Survey) -> PartitionFields {
        let field = |(at, want): (usize, &mut WantedField)| {
            let (values, own) = (self.folder_values(&want.name, survey)?, want.clone());
            // A file beyond the sample may store the same numbers in a wider dtype.
            want.guessed &= values.is_stored;
            Some(PartitionField { at, want: own, values })
        };
        PartitionFields(wants.iter_mut().enumerate().filter_map(field).collect())
    }
}

impl Files {
    /// Adds the fields that folders give to a survey of tables. A stored column of the same name decides the type.
    pub fn survey_partitions(&self, survey: &mut Survey) {
        for PartitionKey { name, dtype, skipped } in self.catalog.partition_keys.iter() {
            let is_taken = |(stored, _): &(String, FieldPlace)| {
                stored.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            };
            if self.format.storage(name) != FieldStorage::Typed
                || survey.fields.is_empty()
                || survey.fields.keys().any(is_taken)
            {
                continue;
            }
            let (mut observed, shards) = (FieldSurvey::default(), &self.catalog.shards);
            let with_value = shards.iter().filter(|shard| value(shard, name, *skipped).is_some()).count();
            observed.present =
                (u128::from(survey.records) * with_value as u128 / shards.len().max(1) as u128) as u64;
            observed.see(Some(if dtype.is_string() { DType::Bytes } else { *dtype }), 1);
            observed.stored_field = Some(Box::new(StoredField::new(name, *dtype, 0, &[])));
            observed.is_partition_key = true;
            survey.fields.insert((name.clone(), FieldPlace::Value), observed);
        }
    }
}

pub(crate) struct PartitionFields(Vec<PartitionField>);

impl PartitionFields {
    pub fn around(self, inner: Box<dyn Parser>) -> Box<dyn Parser> {
        if self.0.is_empty() { inner } else { Box::new(Partitioned { inner, fields: self }) }
    }
}

struct PartitionField {
    /// Its number among the wants.
    at: usize,
    want: WantedField,
    values: FolderValues,
}

impl PartitionField {
    /// `stored` is what `parser` gave for the runs, or for those of their rows that come before an error.
    fn complete(&self, stored: Column, runs: &[Run], parser: &dyn Parser) -> Partial<Column> {
        let Self { want, values: FolderValues { column: values, mismatches, is_stored }, .. } = self;
        let has_column = |run: &Run| parser.has_column(run, &want.name);
        if *is_stored && runs.iter().all(|run| has_column(run) == Some(true)) {
            return Partial::whole(stored);
        }
        // For each row: its file, and whether that gives it a value, if only a null.
        let rows = runs
            .iter()
            .flat_map(|run| std::iter::repeat_n((run.block.file.index, has_column(run)), run.len()));
        let is_own = |(row, (file, has)): (usize, (usize, Option<bool>))| {
            (file, has.unwrap_or_else(|| !stored.is_missing(row)))
        };
        let rows: Vec<(usize, bool)> = rows.take(stored.len()).enumerate().map(is_own).collect();
        let absent = values.missing_row();
        let of_folder = |&(file, is_own): &(usize, bool)| {
            if is_own && *is_stored { (&absent, 0..1) } else { (values, file..file + 1) }
        };
        let named = values.joined(rows.iter().map(of_folder)).convert(&want.layout(), want.guessed);
        if mismatches.is_empty() && rows.iter().all(|(_, is_own)| !is_own) {
            return named;
        }
        let check = |named: &Column, row: usize| match rows[row] {
            (file, false) if let Some(text) = mismatches.get(&file) => {
                let cause =
                    format!("its folder has {text:?}, which is not of the type that other files store");
                Err(Error::schema(cause).remedy("Open the files apart, or leave this field out"))
            }
            // A filter goes by the folders, so a scan must give no other value.
            (_, true) if !is_stored && named.value(row) != stored.value(row) => {
                Err(Error::schema("the file stores another value than its folder has").beyond_sample())
            }
            _ => Ok(()),
        };
        named.then(|named| named.checked(check)).map(|named| {
            let either = |row: usize| (if rows[row].1 { &stored } else { &named }, row..row + 1);
            stored.joined((0..named.len()).map(either))
        })
    }
}

struct Partitioned {
    inner: Box<dyn Parser>,
    fields: PartitionFields,
}

impl Parser for Partitioned {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        let Partial { good: Table { mut len, mut columns }, mut error } = self.inner.parse(runs, scratch);
        for field in &self.fields.0 {
            let stored = std::mem::replace(&mut columns[field.at], Column::of_strings::<&str>(true, []));
            let whole = field.complete(stored, runs, &*self.inner);
            if whole.good.len() < len {
                (len, error) = (whole.good.len(), whole.error.map(|error| error.in_field(&field.want.label)));
            }
            columns[field.at] = whole.good;
        }
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: Table { len, columns }, error }
    }
}
