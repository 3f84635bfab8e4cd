//! The public interface, and the scan under every kind of pacing.
#![allow(clippy::unwrap_used)]

use std::io::Write;
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use unspool::{DType, Dataset, Declaration, Dim, Element, ErrorKind, Fields, Options, Value};

/// Callers rely on these, and no signature shows them.
const _: () = {
    const fn moves<T: Send>() {}
    const fn is_shared<T: Send + Sync>() {}
    is_shared::<(Dataset, unspool::Indexed, Options, Fields, Declaration, unspool::Schema, unspool::Error)>();
    is_shared::<(unspool::Batch, unspool::Record, unspool::Column, Value<'_>)>();
    moves::<(unspool::Batches, unspool::Records, unspool::ArrowBatches)>();
    const fn are_elements<A: Element, B: Element, C: Element, D: Element>() {}
    are_elements::<i8, i16, i32, i64>();
    are_elements::<u8, u16, u32, u64>();
    are_elements::<half::f16, f32, f64, f64>();
};

fn field(number: u8, content: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2], &varint(content.len() as u64)[..], content].concat()
}

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 { vec![value as u8] } else { [vec![value as u8 | 0x80], varint(value >> 7)].concat() }
}

/// A framed Example with an `id`, and a `body` of `size` bytes that follow from it.
fn record(id: u64, size: usize) -> Vec<u8> {
    let entry = |name: &str, kind, values: &[u8]| {
        field(1, &[field(1, name.as_bytes()), field(2, &field(kind, &field(1, values)))].concat())
    };
    let payload = field(1, &[entry("id", 3, &varint(id)), entry("body", 1, &vec![id as u8; size])].concat());
    let crc =
        |bytes: &[u8]| crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let length = (payload.len() as u64).to_le_bytes();
    [&length[..], &crc(&length), &payload, &crc(&payload)].concat()
}

/// Shards whose records are tiny, large, and each by turns; one is gzip. Gives the sizes of the bodies.
fn write_shards(folder: &Path) -> Vec<usize> {
    let (mut rng, mut sizes) = (fastrand::Rng::with_seed(4), Vec::new());
    let tiny = (3000, 40);
    let large = (150, 120_000);
    let shards =
        [&[tiny][..], &[large, tiny, large], &[], &[(3, 6_000_000)], &[large], &[tiny, large], &[(1, 1)]];
    for (shard, stretches) in shards.into_iter().enumerate() {
        let mut bytes = Vec::new();
        for most in stretches.iter().flat_map(|&(count, most)| std::iter::repeat_n(most, count)) {
            sizes.push(rng.usize(..=most));
            bytes.extend(record(sizes.len() as u64 - 1, sizes[sizes.len() - 1]));
        }
        if shard == 4 {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(&bytes).unwrap();
            bytes = gzip.finish().unwrap();
        }
        std::fs::write(folder.join(shard.to_string()), bytes).unwrap();
    }
    sizes
}

/// Each dataset with a batch size. Without the body, files are swept.
fn pacings(folder: &Path) -> impl Iterator<Item = (Dataset, usize)> {
    let mut rng = fastrand::Rng::with_seed(5);
    (0..40).map(move |round| {
        let id = Fields::new().declare("id", Declaration::tensor().dtype(DType::Int64).shape([]));
        let fields =
            if round % 2 == 0 { id } else { id.declare("body", Declaration::raw(DType::UInt8, [Dim::Any])) };
        let options = Options::new().fields(fields).threads(rng.usize(1..6)).memory(1 << rng.u32(..28));
        (options.open(folder).unwrap(), [1, 7, 256, 5000, usize::MAX][rng.usize(..5)])
    })
}

#[test]
fn pacing_never_changes_the_records() {
    let folder = tempfile::tempdir().unwrap();
    let sizes = write_shards(folder.path());
    for (dataset, batch_size) in pacings(folder.path()) {
        let mut next = 0;
        for batch in dataset.batches(batch_size).map(Result::unwrap) {
            assert_eq!(batch.len(), batch_size.min(sizes.len() - next));
            for (row, &id) in batch.column("id").unwrap().elements::<i64>().unwrap().iter().enumerate() {
                assert_eq!(id as usize, next);
                if let Some(Value::Array(body)) = batch.column("body").map(|body| body.value(row)) {
                    assert!(body.bytes() == vec![id as u8; sizes[next]]);
                }
                next += 1;
            }
        }
        assert_eq!(next, sizes.len());
    }
}

#[test]
fn pacing_never_changes_where_damage_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let sizes = write_shards(folder.path());
    let (path, bad) = (folder.path().join("5"), sizes.len() - 20);
    let first = sizes.len() - 1 - 3150;
    let offset: usize = (first..bad).map(|id| record(id as u64, sizes[id]).len()).sum();
    let sound = std::fs::read(&path).unwrap();
    let flipped = |at: usize| [&sound[..at], &[!sound[at]], &sound[at + 1..]].concat();
    for damaged in [
        flipped(offset + 3),
        flipped(offset + 20),
        sound[..offset + 5].to_vec(),
        sound[..offset + 20].to_vec(),
    ] {
        std::fs::write(&path, damaged).unwrap();
        for (dataset, batch_size) in pacings(folder.path()).take(10) {
            let mut lengths: Vec<_> =
                dataset.batches(batch_size).map(|batch| batch.map(|batch| batch.len())).collect();
            let error = lengths.pop().unwrap().unwrap_err();
            assert_eq!(lengths.into_iter().map(Result::unwrap).sum::<usize>(), bad);
            assert_eq!((error.kind(), error.path()), (ErrorKind::Corrupt, Some(&*path)));
            assert_eq!((error.record(), error.offset()), (Some((bad - first) as u64), Some(offset as u64)));
        }
    }
}

#[test]
fn records_count_and_arrow_agree() {
    let dataset = unspool::open("../../samples/reviews.tfrecord").unwrap();
    let id = |record: unspool::Result<unspool::Record>| match record.unwrap().get("id") {
        Some(Value::Array(id)) => id.elements::<i64>().unwrap()[0],
        other => panic!("{other:?}"),
    };
    let ids: Vec<i64> = dataset.records().map(id).collect();
    let arrow_ids = dataset
        .arrow()
        .unwrap()
        .flat_map(|batch| batch.unwrap()["id"].as_primitive::<Int64Type>().values().to_vec());
    assert_eq!(ids, (1000..1200).collect::<Vec<_>>());
    assert_eq!(arrow_ids.collect::<Vec<_>>(), ids);
    assert_eq!(dataset.count().unwrap(), 200);
    assert_eq!(dataset.schema().field("embedding").unwrap().shape(), [Some(8)]);
}

#[test]
fn a_dataset_is_summarised_indexed_and_printed() {
    let folder = tempfile::tempdir().unwrap();
    let (path, line) = (folder.path().join("a.jsonl"), r#"{"id":7,"xs":[1.5,2.5]}"#);
    std::fs::write(&path, format!("{line}\n{line}\n")).unwrap();
    let dataset = Options::new().cache_dir(folder.path().join("cache")).open(&path).unwrap();
    let summary = dataset.summary().unwrap();
    assert_eq!((summary.records, summary.exact, summary.size), (Some(2), true, Some(dataset.stored_size())));
    let [index] = &dataset.save_indexes(true).unwrap()[..] else { panic!("there is one file") };
    assert_eq!((index.records, index.is_beside, index.is_needed), (2, true, true));

    let (record, mut json) = (dataset.records().next().unwrap().unwrap(), Vec::new());
    record.write_json(&mut json).unwrap();
    assert_eq!(json, line.as_bytes());
    assert_eq!(record.get("xs").unwrap().to_string(), "[1.5, 2.5]");
    let Some(Value::Array(xs)) = record.get("xs") else { panic!("it is an array") };
    assert_eq!((xs.number(1), xs.number(2)), (Some(unspool::Number::Float(2.5)), None));
    assert_eq!(format!("{:.20}", Value::Str(&"a".repeat(30))), "\"aaaaaa…\" (30 bytes)");
}
