//! The opened dataset. Its first records are read as a stream until the index is there, and then any by position.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use serde_json::{Value as Json, json};
use unspool::internal::{Deferred, VALID};
use unspool::{Dataset, Declaration, Error, Field, Fields, Indexed, Options, Record, Schema, Value};

use crate::Settings;
use crate::cell::Cell;
use crate::colour_map::ColourMap;
use crate::conditions::searched_as;
use crate::covers::covers;
use crate::declared::{Declared, is_image};
use crate::fields::FieldStatistics;
use crate::http::{Answer, Problem};
use crate::job::{Jobs, lock};
use crate::search::Matches;

/// Before the index is built, positions below this are read by a scan from the start.
const EARLY: u64 = 480;
/// Up to this size the index takes no time to speak of, so the first page waits for it.
const SMALL: u64 = 16 << 20;
/// The longest wait for the first page, since indexing takes every core and would halve the browser's speed.
const HEAD_START: Duration = Duration::from_millis(1500);
const MOST_READERS: usize = 8;

pub struct Source {
    opened: Dataset,
    options: Options,
    is_filtered: bool,
    threads: usize,
    pub limit: u64,
    indexing: Arc<Indexing>,
    /// Ends the first page's head start.
    start: mpsc::SyncSender<()>,
    was_described: AtomicBool,
    /// The record that is open, whose frames the page asks for one by one.
    last: Mutex<Option<Arc<LoadedRecord>>>,
    pub searches: Jobs<Vec<String>, Matches>,
    pub statistics: Jobs<(bool, bool), Vec<FieldStatistics>>,
}

#[derive(Default)]
struct Indexing {
    done: AtomicU64,
    outcome: OnceLock<unspool::Result<Indexed>>,
}

/// Some fields, of which images are left as stored until one is looked at.
pub struct Selection {
    pub dataset: Dataset,
    fields: Vec<(Field, Option<Deferred>)>,
}

impl Selection {
    pub fn new(whole: &Dataset, names: &[&str]) -> Answer<Arc<Self>> {
        let fields = names.iter().map(|name| whole.any_field(name)).collect::<Result<Vec<_>, _>>()?;
        let (dataset, deferred) = whole.deferring(names, |_, field| is_image(field))?;
        Ok(Arc::new(Self { dataset, fields: fields.into_iter().zip(deferred).collect() }))
    }

    pub fn cells<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = Cell<'a>> {
        self.fields.iter().zip(record.iter()).map(|((field, deferred), (_, value))| {
            Cell::new(field, value, deferred.as_ref(), record, &self.dataset)
        })
    }
}

/// The selected fields of one record.
pub struct LoadedRecord {
    pub position: u64,
    selection: Arc<Selection>,
    record: Record,
    /// Of the fields that had to be left out.
    pub errors: Vec<Error>,
    /// By field, since finding one may take all its frames.
    colour_maps: Mutex<HashMap<String, Arc<ColourMap>>>,
}

impl LoadedRecord {
    fn new(position: u64, selection: &Arc<Selection>, record: Record) -> Self {
        Self {
            position,
            selection: selection.clone(),
            record,
            errors: Vec::new(),
            colour_maps: Mutex::default(),
        }
    }

    /// The colour map of a picture. `find` is called only the first time.
    pub fn colour_map(&self, cell: &Cell<'_>, find: impl FnOnce() -> ColourMap) -> Arc<ColourMap> {
        lock(&self.colour_maps)
            .entry(cell.field.name().to_owned())
            .or_insert_with(|| Arc::new(find()))
            .clone()
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.selection.cells(&self.record)
    }

    pub fn cell(&self, name: &str) -> Option<Cell<'_>> {
        self.cells().find(|cell| cell.field.name() == name)
    }

    pub fn place(&self) -> Option<(usize, u64)> {
        self.record.place()
    }
}

impl Source {
    pub fn new(opened: Dataset, settings: Settings) -> Self {
        let Settings { options, is_filtered, threads, limit } = settings;
        let indexing = Arc::new(Indexing::default());
        let (dataset, shared) = (opened.clone(), indexing.clone());
        let is_small = opened.stored_size() <= SMALL;
        let (start, started) = mpsc::sync_channel(1);
        let indexer = thread::spawn(move || {
            if !is_small {
                let _or_nobody_asked = started.recv_timeout(HEAD_START);
            }
            shared.outcome.get_or_init(|| {
                dataset
                    .indexed_watching(&mut |done| {
                        shared.done.store(done, Ordering::Relaxed);
                        true
                    })
                    // A tile and its record must show the same crop.
                    .map(|index| index.with_seed(0))
            });
        });
        if is_small {
            let _it_has_printed_its_panic = indexer.join();
        }
        Self {
            opened,
            options,
            is_filtered,
            threads: threads.min(MOST_READERS),
            limit,
            indexing,
            start,
            was_described: AtomicBool::new(false),
            last: Mutex::default(),
            searches: Jobs::default(),
            statistics: Jobs::default(),
        }
    }

    pub fn start_indexing(&self) {
        let _it_may_have_started = self.start.try_send(());
    }

    pub fn index(&self) -> Answer<&Indexed> {
        self.indexing.outcome.get().ok_or(Problem::Waiting)?.as_ref().map_err(|error| error.clone().into())
    }

    /// With the exact schema once that is known.
    pub fn dataset(&self) -> &Dataset {
        self.index().map_or(&self.opened, Indexed::dataset)
    }

    /// For a scan, which must leave out what the filter does.
    pub fn filtered(&self) -> &Dataset {
        if self.is_filtered { &self.opened } else { self.dataset() }
    }

    pub fn count(&self) -> Option<u64> {
        self.index().ok().map(|index| index.len().min(self.limit))
    }

    pub fn about(&self) -> Answer {
        // The page asks again once it is drawn.
        if self.was_described.swap(true, Ordering::Relaxed) {
            self.start_indexing();
        }
        // Read first, so that an answer with a count never has the schema from before the index.
        let (count, dataset) = (self.count(), self.dataset());
        let (summary, files) = (dataset.summary()?, dataset.files().collect::<Vec<_>>());
        let shared = |folder: &&Path| files.iter().all(|file| file.starts_with(folder));
        let name = files.first().and_then(|file| file.ancestors().find(shared)).and_then(Path::file_name);
        let errors = dataset.skipped();
        Ok(json!({
            "name": name.map_or(format!("{} files", files.len()).into(), |name| name.to_string_lossy()),
            "format": dataset.format(),
            "has_record_files": dataset.record_file().is_some(),
            "files": files.len(),
            "size": summary.size,
            "count": count,
            "estimate": summary.records.filter(|_| !self.is_filtered).map(|records| records.min(self.limit)),
            "indexed": self.indexing.done.load(Ordering::Relaxed) as f64 / dataset.stored_size().max(1) as f64,
            "error": self.indexing.outcome.get().and_then(|it| it.as_ref().err()).map(Error::to_string),
            "skipped": errors.len(),
            "first_skipped": errors.iter().take(3).map(Error::to_string).collect::<Vec<_>>(),
            "fields": dataset.schema().fields().iter().map(describe).collect::<Vec<_>>(),
            "covers": covers(dataset).into_iter().map(Field::name).collect::<Vec<_>>(),
        })
        .into())
    }

    /// Calls `visit` with these fields of the records at ascending positions, as far as there are any.
    pub fn each<T: Send>(
        &self,
        names: &[&str],
        positions: &[u64],
        visit: impl Fn(u64, Result<LoadedRecord, Error>) -> T + Sync,
    ) -> Answer<Vec<T>> {
        let positions =
            &positions[..positions.partition_point(|&at| at < self.count().unwrap_or(self.limit))];
        let index = match self.index() {
            Ok(index) => index,
            Err(problem) => {
                return self.stream(&Selection::new(&self.opened, names)?, positions, visit).ok_or(problem);
            }
        };
        let selection = Selection::new(index.dataset(), names)?;
        let index = index.with_fields_of(&selection.dataset)?;
        let one = |&position: &u64| {
            let loaded = |record| LoadedRecord::new(position, &selection, record);
            visit(position, sound_record(&index, position).map(loaded))
        };
        // Neighbours stay together, so that a decompressor can go on from one to the next.
        let mut shares = positions.chunks(positions.len().div_ceil(self.threads).max(1));
        Ok(thread::scope(|scope| {
            let own = shares.next().unwrap_or_default();
            let others: Vec<_> =
                shares.map(|share| scope.spawn(|| share.iter().map(one).collect::<Vec<_>>())).collect();
            let join = |other: thread::ScopedJoinHandle<'_, _>| {
                other.join().unwrap_or_else(|it| std::panic::resume_unwind(it))
            };
            own.iter().map(one).chain(others.into_iter().flat_map(join)).collect()
        }))
    }

    /// `None` where only the index can tell which record has a position.
    fn stream<T>(
        &self,
        selection: &Arc<Selection>,
        positions: &[u64],
        visit: impl Fn(u64, Result<LoadedRecord, Error>) -> T,
    ) -> Option<Vec<T>> {
        let end = Some(positions.last().map_or(0, |last| last + 1)).filter(|&end| end <= EARLY)?;
        // Each request draws the same crops, so that boxes fit the picture that is asked for after them.
        let (mut records, mut skipped, mut seen, mut next) =
            (selection.dataset.with_own_draws().records(), Vec::new(), Vec::new(), 0);
        let wanted = |range: Range<u64>| positions.iter().copied().filter(move |at| range.contains(at));
        while next < end {
            let record = records.next().transpose().ok()?;
            skipped.extend(records.newly_skipped());
            let Some(record) = record else { return skipped.is_empty().then_some(seen) };
            let position = match record.place() {
                Some((0, number)) if !self.is_filtered => number,
                _ if skipped.is_empty() => next,
                _ => return None,
            };
            for lost in wanted(next..position) {
                seen.push(visit(
                    lost,
                    Err(skipped.iter().find(|error| error.record() == Some(lost))?.clone()),
                ));
            }
            if positions.contains(&position) {
                seen.push(visit(position, Ok(LoadedRecord::new(position, selection, record))));
            }
            next = position + 1;
        }
        Some(seen)
    }

    /// These fields of one record, less those that are damaged.
    pub fn one(&self, mut names: Vec<&str>, position: u64) -> Answer<LoadedRecord> {
        let mut errors = Vec::new();
        loop {
            let absent = || Problem::absent(format!("there is no record {position}"));
            match self.each(&names, &[position], |_, loaded| loaded)?.pop().ok_or_else(absent)? {
                Ok(loaded) => return Ok(LoadedRecord { errors, ..loaded }),
                Err(error) => match names.iter().position(|&name| error.field() == Some(name)) {
                    Some(at) => {
                        names.remove(at);
                        errors.push(error);
                    }
                    None => return Err(error.into()),
                },
            }
        }
    }

    pub fn whole(&self, position: u64) -> Answer<Arc<LoadedRecord>> {
        let fields = self.dataset().schema().fields();
        let mut last = lock(&self.last);
        last.take_if(|it| {
            it.position != position || it.selection.fields.len() + it.errors.len() != fields.len()
        });
        if let Some(loaded) = &*last {
            return Ok(loaded.clone());
        }
        Ok(last.insert(Arc::new(self.one(fields.iter().map(Field::name).collect(), position)?)).clone())
    }

    /// One field of one record, with no inferred encoding undone, and no crop made.
    pub fn undecoded(&self, name: &str, position: u64) -> Answer<LoadedRecord> {
        let unknown = || Problem::no_field(name);
        let field = self.dataset().schema().field(name).ok_or_else(unknown)?;
        let mut options = self.options.clone().decode(false);
        if Declared::of(field).moves() || field.rate().is_some() {
            options = options.fields(Fields::new().declare(name, Declaration::stored(field.source())));
        }
        let selection = Selection::new(&options.reopen(self.dataset())?, &[name])?;
        let absent = || Problem::absent(format!("there is no record {position}"));
        let index = self.index()?.with_fields_of(&selection.dataset)?;
        self.count().filter(|&count| position < count).ok_or_else(absent)?;
        Ok(LoadedRecord::new(position, &selection, sound_record(&index, position)?))
    }

    /// The fields under a stored name, such as the members of its documents.
    pub fn under(&self, name: &str) -> Answer<Schema> {
        let options = self.options.clone().fields(Fields::new().select(&format!("{name}/*")));
        Ok(options.reopen(self.dataset())?.schema().clone())
    }
}

pub fn describe(field: &Field) -> Json {
    json!({
        "name": field.name(),
        "dtype": field.dtype().to_string(),
        "shape": field.shape_text(),
        "encoding": field.encoding(),
        "searched_as": searched_as(field),
    })
}

/// The record itself or its error, never the one that stands in for it.
fn sound_record(index: &Indexed, position: u64) -> Result<Record, Error> {
    let is_valid =
        |record: &Record| matches!(record.get(VALID), Some(Value::Array(flag)) if flag.bytes() == [1]);
    let outcome = index.record(position);
    if outcome.as_ref().is_ok_and(is_valid) {
        return outcome;
    }
    let (file, number) = index.place(position);
    let path = index.dataset().files().nth(file);
    let mut errors = index.dataset().skipped().into_iter();
    // One error can stand for several records, the first of which it names.
    let listed = errors.rfind(|it| it.path() == path && it.record().unwrap_or(0) <= number);
    Err(match (listed, outcome) {
        (Some(listed), Ok(_)) => listed,
        (Some(listed), Err(_)) if listed.record() == Some(number) => listed,
        (_, Err(error)) => error,
        (None, Ok(_)) => std::io::Error::other(format!("record {position} is damaged")).into(),
    })
}
