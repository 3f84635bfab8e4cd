//! A build with no features reads what needs none, and names the feature that anything else needs.
#![cfg(not(any(feature = "audio", feature = "images", feature = "parquet", feature = "remote")))]
#![allow(clippy::unwrap_used)]

use unspool::{Audio, Dataset, Declaration, Fields, OnError, Options, PackOptions, Result, WriteOptions};

const REVIEWS: &str = "../../samples/reviews.tfrecord";

fn read(dataset: Result<Dataset>) -> Result<usize> {
    dataset?.records().map(|record| record.map(|_| 1)).sum()
}

fn assert_needs<T>(feature: &str, outcome: Result<T>) {
    let message = outcome.err().unwrap().to_string();
    assert!(message.contains(&format!("without the feature {feature:?}")), "{message}");
}

#[test]
fn other_formats_are_read_and_written() {
    let (folder, reviews) = (tempfile::tempdir().unwrap(), unspool::open(REVIEWS).unwrap());
    let written = WriteOptions::new().write(folder.path().join("a.arrow"), &reviews).unwrap();
    assert_eq!(read(unspool::open(folder.path())).unwrap() as u64, written.records);
}

#[test]
fn media_are_errors_also_when_skipping_but_their_bytes_are_read() {
    let skipping = Options::new().on_error(OnError::Skip);
    assert_needs("images", read(skipping.open("../../samples/detection.tfrecord")));
    assert!(read(skipping.clone().decode(false).open("../../samples/detection.tfrecord")).unwrap() > 0);

    let audio = Fields::new().declare("flac", Declaration::audio(Audio::default().rate(16_000)));
    assert_needs("audio", read(skipping.fields(audio).open("../../samples/speech.tar")));
}

#[test]
fn parquet_is_an_error_that_leaves_no_file() {
    let stored = "../../tests/fixtures/0.1/records.parquet";
    assert_needs("parquet", read(unspool::open(stored)));
    assert_needs("parquet", read(Options::new().format("parquet").open(stored)));

    let (folder, reviews) = (tempfile::tempdir().unwrap(), unspool::open(REVIEWS).unwrap());
    for records in [reviews.filter_where(["rating>9"]).unwrap(), reviews] {
        assert_needs("parquet", WriteOptions::new().write(folder.path().join("a.parquet"), &records));
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
    }
    std::fs::copy(stored, folder.path().join("a.parquet")).unwrap();
    assert_needs("parquet", read(unspool::open(folder.path())));
}

#[test]
fn urls_are_errors() {
    let url = "http://127.0.0.1:1/a.tfrecord";
    assert_needs("remote", unspool::open(url));
    assert_needs("remote", PackOptions::new().open(url));
}
