//! Recipes, the loader and writing, through the public interface.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, ListArray, RecordBatch, RecordBatchIterator};
use tempfile::TempDir;
use unspool::{
    Batch, ErrorKind, LastStep, Loader, LoaderBatches, LoaderOptions, OnError, Options, Packing, Recipe,
    Result, Shuffling, WindowOptions, WriteOptions,
};

const _: () = {
    const fn moves<T: Send>() {}
    const fn is_shared<T: Send + Sync>() {}
    is_shared::<(Recipe, LoaderOptions, WriteOptions, unspool::Pack<'_>)>();
    moves::<(Loader, LoaderBatches<'_>)>();
};

/// Writes 100 records in episodes of 10. Record `n` has `n % 3 + 1` tokens `n`.
fn write(folder: &TempDir, options: &WriteOptions) -> Result<unspool::Written> {
    let numbers =
        |each: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..100).map(each))) as ArrayRef;
    let tokens = (0..100).map(|n| Some(vec![Some(n); n as usize % 3 + 1]));
    let tokens = Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(tokens));
    let columns = [("id", numbers(|n| n)), ("episode", numbers(|n| n / 10)), ("tokens", tokens)];
    let table = RecordBatch::try_from_iter(columns).unwrap();
    let batches = RecordBatchIterator::new([Ok(table.clone())], table.schema());
    options.write_arrow(folder.path().join("steps/%d.parquet"), batches)
}

fn open(folder: &TempDir, name: &str) -> Recipe {
    let options = Options::new().cache_dir(folder.path().join("cache"));
    options.open(folder.path().join(name)).unwrap().recipe().unwrap()
}

fn steps() -> (TempDir, Recipe) {
    let folder = tempfile::tempdir().unwrap();
    let written = write(&folder, &WriteOptions::new().shard_records(40)).unwrap();
    assert_eq!((written.records, written.files.len()), (100, 3));
    let records = open(&folder, "steps");
    (folder, records)
}

fn numbers(batches: impl Iterator<Item = Result<Batch>>, name: &str) -> Vec<i64> {
    batches.flat_map(|batch| batch.unwrap().column(name).unwrap().elements().unwrap().to_vec()).collect()
}

fn all(records: &Recipe, name: &str) -> Vec<i64> {
    numbers(records.batches(7).unwrap(), name)
}

fn sorted(mut numbers: Vec<i64>) -> Vec<i64> {
    numbers.sort_unstable();
    numbers
}

#[test]
fn records_are_selected() {
    let (_folder, records) = steps();
    assert_eq!(
        all(&records.filter_where(["id>=8", "episode=0", "episode=9"]).unwrap(), "id")[..3],
        [8, 9, 90]
    );
    assert_eq!(all(&records.take(98..200).unwrap(), "id"), [98, 99]);
    let picked = records.take_positions([5, 2, 5]).unwrap();
    assert_eq!(all(&picked, "id"), [5, 2, 5]);
    assert_eq!(numbers([picked.batch(&[1, 0])].into_iter(), "id"), [2, 5]);

    let parts = records.split(&[0.5, 0.5], 1, &["episode"]).unwrap();
    assert!(parts.iter().all(|part| part.len() % 10 == 0));
    assert_eq!(sorted(parts.iter().flat_map(|part| all(part, "id")).collect()), all(&records, "id"));
}

#[test]
fn the_first_records_of_a_dataset_need_only_its_first_files() {
    let (folder, _) = steps();
    let dataset =
        Options::new().cache_dir(folder.path().join("cache")).open(folder.path().join("steps")).unwrap();
    let first = dataset.take(38..42).unwrap();
    assert_eq!(all(&first, "id"), [38, 39, 40, 41]);
    assert_eq!(first.datasets()[0].files().len(), 2);
}

#[test]
fn a_loader_lists_what_earlier_operations_skipped() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.jsonl");
    std::fs::write(&path, "{\"id\": 0}\n{\"id\": \n{\"id\": 2}\n").unwrap();
    let options = Options::new().cache_dir(folder.path().join("cache")).on_error(OnError::Skip);
    let records = options.open(&path).unwrap().recipe().unwrap().filter_where(["id>=0"]).unwrap();
    let loader = LoaderOptions::new().open(&records.take(0..1).unwrap()).unwrap();
    assert_eq!(loader.skipped().iter().map(|it| it.record()).collect::<Vec<_>>(), [Some(1)]);
}

#[test]
fn a_left_join_keeps_records_with_no_match() {
    let (folder, records) = steps();
    std::fs::write(folder.path().join("goals.jsonl"), "{\"of\": 3, \"goal\": 7}\n").unwrap();
    let (goals, on) = (open(&folder, "goals.jsonl"), [("episode", "of")]);
    assert_eq!(all(&records.inner_join(&goals, &on).unwrap(), "goal"), [7; 10]);
    let kept = records.left_join(&goals, &on).unwrap().batch(&[29, 30]).unwrap();
    assert_eq!([0, 1].map(|row| kept.column("goal").unwrap().is_missing(row)), [true, false]);
}

#[test]
fn steps_become_episodes_windows_and_rows() {
    let (_folder, records) = steps();
    assert_eq!(records.episodes(&["episode"]).unwrap().len(), 10);
    let options = WindowOptions::new().whole("id").offsets("id", -1..=1).by(&["episode"]);
    assert_eq!(all(&records.windows(&options).unwrap().take(9..11).unwrap(), "id"), [8, 9, 9, 10, 10, 11]);

    let packing = Packing::cut(["tokens"], 5).separators([-1]).pads([-2]);
    let rows = records.take(0..3).unwrap().pack_sequences(&packing).unwrap();
    assert_eq!(all(&rows, "tokens")[..5], [0, -1, 1, 1, -1]);
    let rows = records.take(2..3).unwrap().pack_sequences(&Packing::whole(["tokens"], 4).pads([-2])).unwrap();
    assert_eq!(all(&rows, "tokens"), [2, 2, 2, -2]);
}

#[test]
fn a_mix_keeps_its_proportions() {
    let (_folder, records) = steps();
    let (low, high) = (records.take(0..50).unwrap(), records.take(50..100).unwrap());
    let mixed = Recipe::mix([(&low, 3.0), (&high, 1.0)], Some(400)).unwrap();
    assert_eq!(all(&mixed, "id").iter().filter(|&&id| id < 50).count(), 300);
}

#[test]
fn ranks_share_each_epoch_and_epochs_differ() {
    let (_folder, records) = steps();
    let options = LoaderOptions::new().batch_size(8).seed(3).last(LastStep::Keep);
    let mut loaders = [0, 1].map(|rank| options.clone().rank(rank, 2).open(&records).unwrap());
    let mut epoch =
        || loaders.iter_mut().flat_map(|it| numbers(it.batches().unwrap(), "id")).collect::<Vec<_>>();
    let (first, second) = (epoch(), epoch());
    assert_ne!(first, second);
    assert_eq!([first, second].map(sorted), [(); 2].map(|()| all(&records, "id")));
}

#[test]
fn a_loader_resumes_from_every_step() {
    let (_folder, records) = steps();
    let usual = LoaderOptions::new().batch_size(30);
    let budget = LoaderOptions::new().budget(60.0, "tokens");
    let shuffles = [Shuffling::Full, Shuffling::Block].map(|it| usual.clone().shuffle(it));
    for options in shuffles.into_iter().chain([usual.steps(4), budget]) {
        let (mut loader, mut seen, mut states) = (options.open(&records).unwrap(), Vec::new(), Vec::new());
        for _ in 0..3 {
            let mut batches = loader.batches().unwrap();
            while let Some(batch) = batches.next() {
                seen.push(numbers([batch].into_iter(), "id"));
                states.push(batches.state().unwrap());
            }
        }
        assert!(seen.len() >= 9);
        for (state, next) in states.iter().zip(&seen[1..]) {
            let mut resumed = options.open(&records).unwrap();
            resumed.load_state(state).unwrap();
            assert_eq!(&numbers(resumed.batches().unwrap().take(1), "id"), next);
        }
    }
}

#[test]
fn a_state_that_python_stored_gives_its_order() {
    let (stored, cache) = ("../../tests/fixtures/0.1", tempfile::tempdir().unwrap());
    let saved: serde_json::Value =
        serde_json::from_slice(&std::fs::read(format!("{stored}/full.json")).unwrap()).unwrap();
    let dataset = Options::new().cache_dir(cache.path()).open(format!("{stored}/plain.tfrecord")).unwrap();
    let mut loader = LoaderOptions::new().batch_size(1).open(&dataset.recipe().unwrap()).unwrap();
    loader.load_state(&saved["state"]).unwrap();
    assert_eq!(serde_json::json!(numbers(loader.batches().unwrap(), "id")), saved["rest"]);
}

#[test]
fn an_epoch_is_written_whole_in_its_order() {
    let (folder, records) = steps();
    let options = LoaderOptions::new().batch_size(30);
    let (mut loader, target) = (options.open(&records).unwrap(), folder.path().join("shuffled.tfrecord"));
    assert_eq!(WriteOptions::new().write_epoch(&target, &mut loader).unwrap().records, 100);
    let mut whole = options.last(LastStep::Keep).open(&records).unwrap();
    assert_eq!(all(&open(&folder, "shuffled.tfrecord"), "id"), numbers(whole.batches().unwrap(), "id"));
    assert_eq!(loader.state().unwrap()["epoch"], 1);

    assert_eq!(WriteOptions::new().write_recipe(&target, &records).unwrap_err().kind(), ErrorKind::Io);
    WriteOptions::new().overwrite(true).write_recipe(&target, &records.take(0..2).unwrap()).unwrap();
    assert_eq!(all(&open(&folder, "shuffled.tfrecord"), "id"), [0, 1]);
}

#[test]
fn a_write_starts_over_with_its_filter_if_a_record_does_not_fit_the_sample() {
    let folder = tempfile::tempdir().unwrap();
    let (path, pad) = (folder.path().join("a.jsonl"), "a".repeat(1 << 20));
    let line = |x: &str| format!("{{\"x\": {x}, \"pad\": \"{pad}\"}}\n");
    // Too large to be sampled whole.
    std::fs::write(&path, line("0").repeat(66) + &line("2") + &line("1.5")).unwrap();
    let dataset = Options::new().cache_dir(folder.path().join("cache")).open(&path).unwrap();
    let dataset = dataset.filter_where(["x>=1"]).unwrap();
    assert_eq!(dataset.count().unwrap_err().kind(), ErrorKind::Schema);

    WriteOptions::new().write(folder.path().join("b.arrow"), &dataset).unwrap();
    let written = open(&folder, "b.arrow").batch(&[0, 1]).unwrap();
    assert_eq!(written.column("x").unwrap().elements::<f64>().unwrap(), [2.0, 1.5]);
}

#[test]
fn a_loader_warns_before_any_loop() {
    let (_folder, records) = steps();
    let warnings =
        |size| LoaderOptions::new().batch_size(size).shuffle(Shuffling::Full).open(&records)?.warnings();
    assert!(warnings(101).unwrap()[0].contains("an epoch is empty"));
    assert!(warnings(100).unwrap().is_empty());
}

#[test]
fn wrong_arguments_are_errors() {
    let (folder, records) = steps();
    let (loader, replacing) = (LoaderOptions::new, || WriteOptions::new().overwrite(true));
    let outcomes = [
        loader().batch_size(0).open(&records).map(drop),
        loader().rank(2, 2).open(&records).map(drop),
        loader().budget(f64::NAN, "tokens").open(&records).map(drop),
        loader().steps(3).last(LastStep::Pad).open(&records).map(drop),
        records.batches(0).map(drop),
        records.take_positions([100]).map(drop),
        records.split(&[], 0, &[]).map(drop),
        records.inner_join(&records, &[]).map(drop),
        records.episodes(&[]).map(drop),
        records.resample(&[1.0; 100], Some(0)).map(drop),
        records.pack_sequences(&Packing::cut(["tokens"], 8).separators([1, 2])).map(drop),
        Recipe::mix([], None).map(drop),
        Recipe::mix([(&records, -1.0)], None).map(drop),
        write(&folder, &replacing().threads(0)).map(drop),
        write(&folder, &replacing().threads(usize::MAX)).map(drop),
        unspool::Tensor::of_bytes("x", ">f4", vec![1], &[0; 4]).map(drop),
        write(&folder, &replacing().shard_size(0)).map(drop),
    ];
    for (nth, outcome) in outcomes.into_iter().enumerate() {
        assert_eq!(outcome.map_err(|error| error.kind()), Err(ErrorKind::Argument), "{nth}");
    }
}
