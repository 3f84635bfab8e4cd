//! Hive partitions: Spark, pyarrow and DuckDB keep some columns only in the names of folders, as in `lang=en`.

use std::collections::BTreeSet;
use std::path::Path;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::{Catalog, Files, Shard};
use crate::buffer::Buffer;
use crate::column::Column;
use crate::error::Partial;
use crate::record::{FieldStorage, Parser, Run, Table, WantedField};
use crate::schema::{DType, FieldPlace, FieldSurvey, StoredField, Survey};
use crate::text::{public_name, split_url};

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
    let is_web = path.to_str().and_then(split_url).is_some_and(|it| it.0.to_lowercase().starts_with("http"));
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

impl Catalog {
    /// A row for each shard, if the survey says that folders give this field.
    pub fn partition_values(&self, name: &str, survey: &Survey) -> Option<Column> {
        let key = self.partition_keys.iter().find(|key| key.name == name)?;
        survey.get(name, FieldPlace::Value).filter(|it| it.is_partition_key)?;
        let values: Vec<Option<String>> =
            self.shards.iter().map(|shard| value(shard, name, key.skipped)).collect();
        let texts = values.iter().map(|it| it.as_deref().unwrap_or_default());
        fn numbers<'a, T: std::str::FromStr + bytemuck::Pod>(texts: impl Iterator<Item = &'a str>) -> Buffer {
            Buffer::copy_of(&texts.map(|it| it.parse().unwrap_or(T::zeroed())).collect::<Vec<T>>())
        }
        let column = match key.dtype {
            DType::Int32 => Column::scalars(key.dtype, numbers::<i32>(texts)),
            DType::Int64 => Column::scalars(key.dtype, numbers::<i64>(texts)),
            _ => Column::of_strings(true, texts),
        };
        Some(column.with_missing(values.iter().map(Option::is_none).collect()))
    }

    /// What completes a parser of these wants.
    pub fn partition_fields(&self, wants: &[WantedField], survey: &Survey) -> PartitionFields {
        let field = |(at, want): (usize, &WantedField)| {
            Some((at, want.clone(), self.partition_values(&want.name, survey)?))
        };
        PartitionFields(wants.iter().enumerate().filter_map(field).collect())
    }
}

impl Files {
    /// Adds the fields that folders give to a survey of tables. A stored column of the same name wins.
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

/// Each with its number among the wants, and its value for each shard.
pub(crate) struct PartitionFields(Vec<(usize, WantedField, Column)>);

impl PartitionFields {
    pub fn around(self, inner: Box<dyn Parser>) -> Box<dyn Parser> {
        if self.0.is_empty() { inner } else { Box::new(Partitioned { inner, fields: self }) }
    }
}

struct Partitioned {
    inner: Box<dyn Parser>,
    fields: PartitionFields,
}

impl Parser for Partitioned {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        let Partial { good: Table { mut len, mut columns }, mut fault } = self.inner.parse(runs, scratch);
        for (at, want, values) in &self.fields.0 {
            let files =
                runs.iter().flat_map(|run| std::iter::repeat_n(run.block.file.index, run.len())).take(len);
            let named = values
                .joined(files.map(|file| (values, file..file + 1)))
                .convert(&want.layout(), want.guessed);
            if named.good.len() < len {
                (len, fault) = (named.good.len(), named.fault.map(|fault| fault.in_field(&want.label)));
            }
            // A file beyond the sample may have the column after all.
            let stored = &columns[*at];
            let either = |row| (if stored.is_missing(row) { &named.good } else { stored }, row..row + 1);
            columns[*at] = if (0..len).all(|row| stored.is_missing(row)) {
                named.good
            } else {
                stored.joined((0..len).map(either))
            };
        }
        columns.iter_mut().for_each(|column| column.truncate(len));
        Partial { good: Table { len, columns }, fault }
    }
}
