//! `unspool extract`: a file for each value.
//!
//! One thread names the files, in order, so that a clash is always found. All encode and write.

mod content;
mod only;
pub(crate) mod template;

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use clap::Args;
use indicatif::ProgressBar;
use unspool::internal::{Deferred, write_whole};
use unspool::{Dataset, ErrorKind, Record, Value};

use crate::failure::{Failure, Result, warn_of_skipped};
use crate::input::Input;
use crate::terminal::{count_of, with_commas};
use content::FileType;
use only::NameList;
use template::{INDEX, RECORD, Template, text_of};

#[derive(Args)]
pub struct Extract {
    /// The field whose values are saved
    #[arg(long, value_name = "NAME")]
    field: String,
    /// The name of each file, as in 'images/{id}[_{step}].png'; its extension picks the form
    #[arg(long, value_name = "TEMPLATE", value_hint = clap::ValueHint::AnyPath)]
    to: String,
    /// Save only the files that this list names, one a line or in JSON
    #[arg(long, value_name = "LIST")]
    only: Option<PathBuf>,
    /// The key that holds the names in a JSON or JSON Lines list
    #[arg(long, value_name = "KEY", requires = "only")]
    only_key: Option<String>,
    /// Leave files that exist, without decoding their values
    #[arg(long, conflicts_with = "force")]
    skip_existing: bool,
    /// Replace files that exist with other content
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    input: Input,
}

struct Job {
    number: usize,
    record: Record,
    item: Option<usize>,
    path: PathBuf,
}

#[derive(Default)]
struct Counts {
    written: AtomicU64,
    existing: AtomicU64,
    missing: AtomicU64,
    damaged: AtomicU64,
}

struct Extraction<'a> {
    flags: &'a Extract,
    template: &'a Template,
    file_type: FileType<'a>,
    /// Whether the first dimension of an array counts items.
    splits_arrays: bool,
    counts: Counts,
    bar: ProgressBar,
    /// That of the earliest record.
    failure: Mutex<Option<(usize, Failure)>>,
}

impl Extract {
    pub fn run(self, out: &mut impl Write) -> Result {
        let to = unspool::internal::without_file_scheme(self.to.as_ref()).to_string_lossy().into_owned();
        if to.contains("://") {
            return Err(Failure::Usage(
                "extract writes local files only. Give --to a path, and upload those".into(),
            ));
        }
        let template = Template::parse(&to)?;
        let mut only =
            self.only.as_deref().map(|path| NameList::read(path, self.only_key.as_deref())).transpose()?;
        let counts =
            self.input.with_dataset(false, |dataset| self.extract(dataset, &template, only.as_mut()))?;
        only.iter().for_each(NameList::report);
        let Counts { written, existing, missing, damaged } = counts;
        write!(out, "{} written", count_of(written.into_inner(), "file"))?;
        for (count, what) in
            [(existing, "already there"), (missing, "without a value"), (damaged, "skipped as damaged")]
        {
            if let count @ 1.. = count.into_inner() {
                write!(out, ", {} {what}", with_commas(count))?;
            }
        }
        Ok(writeln!(out)?)
    }

    fn extract(&self, whole: &Dataset, template: &Template, only: Option<&mut NameList>) -> Result<Counts> {
        let (field, extension) = (whole.any_field(&self.field)?, template.extension());
        let is_encoded = field.encoding().is_some_and(|encoding| encoding != "sparse");
        if field.has_steps() && is_encoded && !template.names().any(|name| name == INDEX) {
            return Err(Failure::Usage(format!(
                "{:?} has several values in a record. Put {{index}} into --to",
                self.field
            )));
        }
        let mut names = vec![self.field.as_str()];
        for name in template.names().filter(|name| ![INDEX, RECORD].contains(name)) {
            names.extend(Some(name).filter(|name| !names.contains(name)));
        }
        let (dataset, deferred) = whole.deferring(&names, |nth, _| nth == 0)?;
        let bar = self.input.progress(&whole.summary()?);
        let extraction = Extraction {
            flags: self,
            template,
            file_type: FileType {
                dataset: whole,
                rate: field.rate(),
                field: &self.field,
                extension: &extension,
                deferred: deferred[0].as_ref(),
            },
            splits_arrays: field.has_steps() || field.encoding().is_none(),
            counts: Counts::default(),
            bar,
            failure: Mutex::new(None),
        };
        let (sender, receiver) = mpsc::sync_channel::<Job>(2 * self.input.threads());
        let receiver = Mutex::new(receiver);
        let named = std::thread::scope(|scope| {
            for _ in 0..self.input.threads() {
                scope.spawn(|| {
                    std::iter::from_fn(|| lock(&receiver).recv().ok())
                        .for_each(|job| extraction.perform(&job))
                });
            }
            extraction.name_files(&dataset, only, sender)
        });
        extraction.bar.finish_and_clear();
        let failure = lock(&extraction.failure).take();
        failure.map_or(named, |(_, failure)| Err(failure)).map(|()| extraction.counts)
    }
}

impl Extraction<'_> {
    fn name_files(
        &self,
        dataset: &Dataset,
        mut only: Option<&mut NameList>,
        jobs: mpsc::SyncSender<Job>,
    ) -> Result {
        let by_item = self.template.names().any(|name| name == INDEX);
        let (mut records, mut taken) = (dataset.records(), HashSet::new());
        for number in 0..self.flags.input.limit() {
            let next = records.next();
            self.note_skipped(records.newly_skipped());
            let Some(record) = next.transpose()?.filter(|_| lock(&self.failure).is_none()) else { break };
            self.bar.inc(1);
            let count = match self.value(&record, None)? {
                Value::List(items) if by_item => Some(items.len()),
                Value::Array(array) if by_item && self.splits_arrays => array.shape().first().copied(),
                _ => None,
            };
            for item in (0..count.unwrap_or(1)).map(|index| count.and(Some(index))) {
                let value = self.value(&record, item)?;
                if value == Value::Missing
                    || (value == Value::Bytes(b"") && self.file_type.extension != "txt")
                {
                    self.counts.missing.fetch_add(1, Ordering::Relaxed);
                    continue;
                }
                let path = self.path(&record, number, by_item.then_some(item.unwrap_or(0)))?;
                if only.as_mut().is_some_and(|only| !only.admits(&path)) {
                    continue;
                }
                if !taken.insert(path.clone()) {
                    let cause = format!(
                        "an earlier value has the name {} too. Add a field or {{{RECORD}}} to --to",
                        path.display()
                    );
                    return Err(record.error(self.file_type.field, cause).into());
                }
                let _workers_outlive_this = jobs.send(Job { number, record: record.clone(), item, path });
            }
        }
        Ok(())
    }

    fn path(&self, record: &Record, number: usize, index: Option<usize>) -> Result<PathBuf> {
        let text = |name: &str| match name {
            RECORD => Some(number.to_string()),
            INDEX => index.map(|index| index.to_string()),
            _ => text_of(record.get(name)?).or_else(|| text_of(item_of(record.get(name)?, index?)?)),
        };
        let absent = |name| {
            record.error(
                name,
                "it has no single value for the file's name. Put that part of --to in [ ] to leave it out"
                    .to_owned(),
            )
        };
        Ok(self.template.render(text).map_err(absent)?)
    }

    fn value<'r>(&self, record: &'r Record, item: Option<usize>) -> Result<Value<'r>> {
        let value = record.get(self.file_type.field).unwrap_or(Value::Missing);
        let value = self
            .file_type
            .deferred
            .into_iter()
            .try_fold(value, |value, it| Deferred::stored(it, value, record))?;
        Ok(item.into_iter().try_fold(value, item_of).unwrap_or(Value::Missing))
    }

    fn perform(&self, job: &Job) {
        match self.save(job) {
            Ok(count) => drop(count.fetch_add(1, Ordering::Relaxed)),
            Err(Failure::Engine(error)) if self.flags.input.skips() && error.kind() != ErrorKind::Io => {
                self.note_skipped(vec![error])
            }
            Err(failure) => {
                let mut first = lock(&self.failure);
                if first.as_ref().is_none_or(|(number, _)| job.number < *number) {
                    *first = Some((job.number, failure));
                }
            }
        }
    }

    /// Gives the count that the file adds to.
    fn save(&self, Job { record, item, path, .. }: &Job) -> Result<&AtomicU64> {
        if self.flags.skip_existing && path.is_file() {
            return Ok(&self.counts.existing);
        }
        let content = self.file_type.content(self.value(record, *item)?, record)?;
        let cause = match write_whole(path, &content, self.flags.force) {
            Ok(()) => return Ok(&self.counts.written),
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists || !path.is_file() => {
                error.to_string()
            }
            Err(_) if fs::read(path).is_ok_and(|found| found == *content) => {
                return Ok(&self.counts.existing);
            }
            Err(_) => {
                "it exists with other content. Replace it with --force, or leave it with --skip-existing"
                    .to_owned()
            }
        };
        Err(Failure::Target(format!("cannot write {}: {cause}", path.display())))
    }

    fn note_skipped(&self, skipped: Vec<unspool::Error>) {
        if !skipped.is_empty() {
            self.counts.damaged.fetch_add(skipped.len() as u64, Ordering::Relaxed);
            self.bar.suspend(|| warn_of_skipped(skipped));
        }
    }
}

fn item_of(value: Value<'_>, index: usize) -> Option<Value<'_>> {
    match value {
        Value::List(mut items) => items.nth(index),
        Value::Array(array) => array.item(index).map(Value::Array),
        _ => None,
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
