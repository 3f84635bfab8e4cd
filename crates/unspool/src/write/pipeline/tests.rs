//! Records into the shards of real formats, however they arrive.

use std::fs;
use std::path::Path;

use arrow_array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, RecordBatchIterator};
use fastrand::Rng;

use super::*;
use crate::batch::Record;
use crate::column::Value;
use crate::dataset::Options;

const NAMES: [&str; 4] = ["%03d.tfrecord", "%03d.tfrecord.gz", "%03d.tar", "%03d.parquet"];

/// An `id` that counts from 0, and a `body` of noise.
fn table(rng: &mut Rng, rows: usize, longest: usize) -> RecordBatch {
    let body = |_| std::iter::once(b'x').chain((0..rng.usize(..longest)).map(|_| rng.u8(..))).collect();
    let bodies: Vec<Vec<u8>> = (0..rows).map(body).collect();
    let columns: [(_, ArrayRef); 2] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows as i64))),
        ("body", Arc::new(BinaryArray::from_iter_values(bodies))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// In batches of 0 to `most` rows.
fn write(
    target: &Path,
    options: &WriteOptions,
    table: &RecordBatch,
    most: usize,
    watch: Watch<'_>,
) -> Result<Written> {
    let (mut rng, mut start) = (Rng::with_seed(most as u64), 0);
    let batches = std::iter::from_fn(|| {
        let len = rng.usize(..=most).min(table.num_rows() - start);
        let batch = (start < table.num_rows()).then(|| Ok(table.slice(start, len)));
        start += len;
        batch
    });
    options.arrow_watching(target, RecordBatchIterator::new(batches, table.schema()), watch)
}

/// The bytes and the ids of each shard.
fn shards(name: &str, options: &WriteOptions, table: &RecordBatch, most: usize) -> Vec<(Vec<u8>, Vec<i64>)> {
    let folder = tempfile::tempdir().unwrap();
    let written = write(&folder.path().join(name), options, table, most, &mut |_, _| true).unwrap();
    assert_eq!(written.records, table.num_rows() as u64);
    let shards: Vec<_> = written.files.iter().map(|file| (fs::read(file).unwrap(), ids(file))).collect();
    let all = shards.iter().flat_map(|(_, ids)| ids.iter().copied());
    assert!(all.eq(0..table.num_rows() as i64), "{name}");
    shards
}

fn ids(file: &Path) -> Vec<i64> {
    let id = |record: Record| match record.iter().find(|(name, _)| name.starts_with("id")) {
        Some((_, Value::Array(id))) => id.elements::<i64>().unwrap()[0],
        other => panic!("{other:?} is no id"),
    };
    Options::new().open(file).unwrap().records().map(|record| id(record.unwrap())).collect()
}

#[test]
fn the_bytes_depend_on_neither_the_batches_nor_the_threads() {
    let mut rng = Rng::with_seed(1);
    for name in NAMES.repeat(2) {
        let table = table(&mut rng, 200, 400);
        let (shard_size, shard_records) = (Some(rng.u64(20_000..60_000)), Some(rng.u64(30..150)));
        let [first, others @ ..] = [(1, 1000), (2, 1), (5, 23)].map(|(threads, most)| {
            let threads = Some(threads);
            shards(
                name,
                &WriteOptions { shard_size, shard_records, threads, ..Default::default() },
                &table,
                most,
            )
        });
        assert!(first.len() > 1 && others.iter().all(|other| *other == first), "{name}");
    }
}

#[test]
fn all_shards_but_the_last_have_the_number_of_records_that_was_asked_for() {
    let mut rng = Rng::with_seed(2);
    for name in NAMES {
        for (rows, each) in [(5, 1), (24, 8), (25, 8), (7, 8), (rng.usize(1..100), rng.usize(10..40))] {
            let options = WriteOptions { shard_records: Some(each as u64), ..Default::default() };
            let found = shards(name, &options, &table(&mut rng, rows, 20), 11);
            let expected = (0..rows).step_by(each).map(|start| each.min(rows - start));
            assert!(found.iter().map(|(_, ids)| ids.len()).eq(expected), "{name}: {rows} by {each}");
        }
    }
}

#[test]
fn shards_are_within_their_size_and_most_of_it() {
    let mut rng = Rng::with_seed(3);
    for name in NAMES {
        let size = rng.usize(60_000..120_000);
        let options = WriteOptions { shard_size: Some(size as u64), ..Default::default() };
        let found = shards(name, &options, &table(&mut rng, 400, 2000), 50);
        let sizes: Vec<usize> = found.iter().map(|(bytes, _)| bytes.len()).collect();
        assert!(sizes.len() > 2 && sizes.iter().all(|&it| it <= size), "{name}: {sizes:?} of {size}");
        assert!(sizes[..sizes.len() - 1].iter().all(|&it| it > size * 3 / 4), "{name}: {sizes:?} of {size}");
    }
}

#[test]
fn a_record_larger_than_a_shard_gets_one_of_its_own() {
    let (table, options) =
        (table(&mut Rng::with_seed(4), 5, 50), WriteOptions { shard_size: Some(1), ..Default::default() });
    for name in NAMES {
        assert_eq!(shards(name, &options, &table, 3).len(), 5, "{name}");
    }
}

#[test]
fn no_records_make_one_empty_shard() {
    for name in NAMES {
        assert_eq!(shards(name, &WriteOptions::default(), &table(&mut Rng::with_seed(5), 0, 1), 3).len(), 1);
    }
}

#[test]
fn a_write_that_is_stopped_after_any_record_leaves_nothing() {
    let table = table(&mut Rng::with_seed(6), 12, 50);
    let options = WriteOptions { shard_records: Some(3), ..Default::default() };
    for last in 0..=12 {
        let folder = tempfile::tempdir().unwrap();
        let outcome = write(&folder.path().join(NAMES[0]), &options, &table, 4, &mut |taken, _| taken < last);
        assert_eq!(outcome.err().unwrap().cause(), "interrupted");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "after {last}");
    }
}
