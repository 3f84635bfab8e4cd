//! What a format gets by taking options and by having its own index.

use std::io::Write;
use std::path::PathBuf;

use tempfile::TempDir;

use super::{Dataset, Options};
use crate::batch::Record;
use crate::column::Value;
use crate::error::ErrorKind;
use crate::format::toy::Toy;
use crate::scan::OnError;

struct Fixture(TempDir);

impl Fixture {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn file(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        path
    }

    fn options(&self, options: &[(&str, &str)]) -> Options {
        let mut all = Options::new().cache_dir(self.0.path().join("cache"));
        all.format_options = options.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        all
    }

    fn saved_indexes(&self) -> usize {
        std::fs::read_dir(self.0.path().join("cache/indexes")).map_or(0, Iterator::count)
    }
}

fn records(count: usize) -> Vec<Vec<u8>> {
    (0..count).map(|number| format!("record {number}").into_bytes()).collect()
}

fn bytes(record: &Record, field: &str) -> Vec<u8> {
    let Some(Value::Bytes(bytes)) = record.get(field) else { panic!("no bytes in {field:?}") };
    bytes.to_vec()
}

fn scanned(dataset: &Dataset, field: &str) -> Vec<Vec<u8>> {
    dataset.records().map(|record| bytes(&record.unwrap(), field)).collect()
}

#[test]
fn own_index_serves_positions_and_is_not_saved() {
    let (fixture, all) = (Fixture::new(), records(5000));
    let files = [("a", &all[..7]), ("b", &[]), ("c", &all[7..])];
    let files = files.map(|(name, records)| fixture.file(name, &Toy::file(records)));
    let dataset = fixture.options(&[("field", "text")]).open_all(files).unwrap();
    assert_eq!(scanned(&dataset, "text"), all);
    let indexed = dataset.indexed().unwrap();
    assert_eq!(indexed.len(), 5000);
    for position in [4999, 0, 7, 6, 1031, 4103] {
        assert_eq!(bytes(&indexed.record(position).unwrap(), "text"), all[position as usize]);
    }
    assert_eq!(fixture.saved_indexes(), 0);
}

#[test]
fn own_index_past_the_end_is_damage() {
    let (fixture, whole) = (Fixture::new(), Toy::file(&records(10)));
    let path = fixture.file("cut", &whole[..whole.len() - 3]);
    let Err(error) = fixture.options(&[]).open(&path).unwrap().indexed() else { panic!("it is cut") };
    assert_eq!((error.kind(), error.path()), (ErrorKind::Corrupt, Some(&*path)));
    assert!(error.to_string().contains("it lists records up to"), "{error}");
    let skipping = fixture.options(&[]).on_error(OnError::Skip).open(&path).unwrap();
    assert_eq!((skipping.indexed().unwrap().len(), skipping.skipped().len()), (9, 1));
}

#[test]
fn saved_index_is_only_for_its_options() {
    let (fixture, all) = (Fixture::new(), records(100));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&Toy::file(&all)).unwrap();
    let path = fixture.file("a.gz", &gzip.finish().unwrap());
    for (options, field) in [(&[("field", "a")][..], "a"), (&[("field", "b")], "b"), (&[], "value")] {
        let indexed = fixture.options(options).open(&path).unwrap().indexed().unwrap();
        assert_eq!(bytes(&indexed.record(42).unwrap(), field), all[42]);
        assert_eq!(fixture.saved_indexes(), 1);
    }
}

#[test]
fn unknown_option_is_refused_by_name() {
    let fixture = Fixture::new();
    let refusal = |path| fixture.options(&[("feild", "x")]).open(path).unwrap_err().to_string();
    let message = refusal(fixture.file("a", &Toy::file(&records(1))));
    assert!(
        message.contains("\"feild\" is not an option of toy") && message.contains("one of: field"),
        "{message}"
    );
    let message = refusal("../../samples/sentences.cbf".into());
    assert!(message.contains("not an option of cbf") && message.contains("has none"), "{message}");
}
