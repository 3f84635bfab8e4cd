//! The flags that every command shares, and reading by them.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Arg, Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use unspool::internal::{parse_size, public_name};
use unspool::{
    Dataset, Fields, Infer, Limits, OnError, Options, Pack, PackFormat, PackOptions, Record, Summary,
};

use crate::failure::{Failure, Result, warn, warn_of_skipped};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum InferFrom {
    /// All of a small dataset, and the starts of some files of a large one
    Sample,
    /// All records, at the cost of one more pass
    All,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ErrorAction {
    /// Stop with an error
    Raise,
    /// Warn, and go on
    Skip,
}

#[derive(Args)]
pub struct Input {
    /// A file, folder, glob, braces (train-{000..127}), name@N, URL, or - for standard input
    #[arg(required = true, value_name = "SRC")]
    pub sources: Vec<PathBuf>,
    /// Read only these fields; new=old renames one, and 'a/*' is all under a
    #[arg(long, value_name = "A,B,NEW=OLD", value_delimiter = ',')]
    select: Option<Vec<String>>,
    /// Keep records by a comparison: = != < <= > >=, as in 'score>=0.5'. Given again, all must hold,
    /// but each = on a field allows one more value
    #[arg(long = "where", value_name = "COMPARISON")]
    conditions: Vec<String>,
    /// The split of a folder, such as train, or all. It can be sliced: 'train[:5%]'
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
    /// What to do about a damaged record
    #[arg(long, value_name = "ACTION", default_value = "raise")]
    on_error: ErrorAction,
    /// Declarations, in the form that `inspect --json` prints
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// The records that the schema is inferred from
    #[arg(long, value_name = "RECORDS", default_value = "sample")]
    infer: InferFrom,
    /// Require a format instead of telling it from content: tfrecord, arrayrecord, webdataset, parquet, arrow, jsonl,
    /// mds, megatron, tokens, files, cbf, ctf, or that of a pack
    #[arg(long)]
    format: Option<String>,
    /// What the files do not say, as in dtype=uint16 or message=pkg.Frame
    #[arg(long = "option", value_name = "KEY=VALUE")]
    format_options: Vec<String>,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Threads to read with [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Change one of the limits on input, as in record_size=4GiB
    #[arg(long, value_name = "NAME=VALUE")]
    max: Vec<String>,
    /// Where indexes are saved [default: $UNSPOOL_CACHE, or the user's cache folder]
    #[arg(long, value_name = "FOLDER", value_hint = clap::ValueHint::DirPath)]
    pub cache_dir: Option<PathBuf>,
    /// How to reach URLs, as in aws_region=eu-west-1 or cache_size=50GB
    #[arg(long, value_name = "KEY=VALUE")]
    storage: Vec<String>,
}

/// Keeps shared flags that a command refuses out of its help. They still parse, so the refusal can say why.
pub fn hiding(flags: &[&str]) -> impl Fn(Arg) -> Arg {
    |arg| if arg.get_long().is_some_and(|long| flags.contains(&long)) { arg.hide(true) } else { arg }
}

impl Input {
    pub fn limit(&self) -> usize {
        self.limit.unwrap_or(usize::MAX)
    }

    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    pub fn skips(&self) -> bool {
        self.on_error == ErrorAction::Skip
    }

    pub fn filters(&self) -> bool {
        !self.conditions.is_empty()
    }

    pub fn chooses_fields(&self) -> bool {
        self.select.is_some() || self.schema.is_some()
    }

    /// A bar that counts records, and shows only on a terminal.
    pub fn progress(&self, summary: &Summary) -> ProgressBar {
        let style = |template| {
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
        };
        match summary.records.filter(|_| !self.filters()) {
            Some(records) => ProgressBar::new(records.min(self.limit() as u64))
                .with_style(style("{wide_bar} {human_pos} of about {human_len} records, {eta} left")),
            None => ProgressBar::no_length().with_style(style("{spinner} {human_pos} records, {per_sec}")),
        }
    }

    fn format(&self) -> Option<&str> {
        self.format.as_deref()
    }

    /// The source, if it is a pack and no dataset.
    pub fn pack(&self) -> Result<Option<&Path>> {
        let [path] = &self.sources[..] else { return Ok(None) };
        let options = self.pack_options(None)?;
        if !self.format().map_or_else(|| options.is_pack(path), |name| name.parse::<PackFormat>().is_ok()) {
            return Ok(None);
        }
        let for_records = [
            ("--select", self.select.is_some()),
            ("--where", self.filters()),
            ("--split", self.split.is_some()),
            ("--schema", self.schema.is_some()),
            ("--limit", self.limit.is_some()),
            ("--on-error skip", self.skips()),
        ];
        match for_records.into_iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) => Err(Failure::Usage(format!(
                "{flag} is for datasets, and {} is a pack",
                public_name(path).display()
            ))),
            None => Ok(Some(path)),
        }
    }

    pub fn open_pack(&self, path: &Path) -> Result<Pack<'static>> {
        Ok(self.pack_options(self.format())?.open(path)?)
    }

    pub fn pack_options(&self, format: Option<&str>) -> Result<PackOptions> {
        let format = format.map(str::parse).transpose()?;
        let options = format.into_iter().fold(PackOptions::new(), PackOptions::format);
        Ok(self.storage_pairs()?.into_iter().fold(options, |it, (key, value)| it.storage(key, value)))
    }

    /// Runs `job`, and once more with a schema from all records if the sampled one proves wrong.
    pub fn with_dataset<T>(&self, infer_all: bool, mut job: impl FnMut(&Dataset) -> Result<T>) -> Result<T> {
        let infer = if infer_all || self.infer == InferFrom::All { Infer::All } else { Infer::Sample };
        let options = self.options()?;
        let dataset = options.clone().infer(infer).open_all(&self.sources)?;
        dataset.warnings().iter().for_each(warn);
        match job(&self.filtered(&dataset)?) {
            Err(Failure::Engine(error)) if error.outgrew_sample() && infer == Infer::Sample => {
                let place = error
                    .path()
                    .zip(error.record())
                    .map(|(path, record)| format!("record {record} of {}", path.display()));
                warn(format!(
                    "{} does not fit the inferred schema. Going on with one from all records; --infer all uses that from the start",
                    place.as_deref().unwrap_or("a record")
                ));
                job(&self.filtered(&options.infer(Infer::All).reopen(&dataset)?)?)
            }
            outcome => outcome,
        }
    }

    /// Shows `visit` each of the first `most` records once, with its number.
    pub fn each_record(&self, most: usize, mut visit: impl FnMut(usize, &Record) -> Result) -> Result {
        let mut done = 0;
        self.with_dataset(false, |dataset| {
            let mut records = dataset.records();
            for number in 0..most.min(self.limit()) {
                let next = records.next();
                warn_of_skipped(records.newly_skipped());
                let Some(record) = next.transpose()? else { break };
                if number == done {
                    visit(number, &record)?;
                    done += 1;
                }
            }
            Ok(())
        })
    }

    pub fn filtered(&self, dataset: &Dataset) -> unspool::Result<Dataset> {
        if self.filters() { dataset.filter_where(&self.conditions) } else { Ok(dataset.clone()) }
    }

    /// For a command that is about whole files. It takes all splits unless one was chosen.
    pub fn for_all_records(&self) -> Result<Options> {
        if self.filters() || self.limit.is_some() {
            return Err(Failure::Usage(
                "this command reads all records, so it takes neither --where nor --limit".into(),
            ));
        }
        Ok(self.options()?.split(self.split.as_deref().unwrap_or("all")))
    }

    pub fn storage_pairs(&self) -> Result<Vec<(&str, &str)>> {
        // What was given may be a secret.
        let usage = || Failure::Usage("--storage takes KEY=VALUE".to_owned());
        self.storage.iter().map(|setting| setting.split_once('=').ok_or_else(usage)).collect()
    }

    /// Whether a schema from all records was asked for.
    pub fn infers_all(&self) -> bool {
        self.infer == InferFrom::All
    }

    pub fn options(&self) -> Result<Options> {
        let mut limits = Limits::default();
        for setting in &self.max {
            let usage = || Failure::Usage(format!("--max takes NAME=VALUE, not {setting:?}"));
            let (name, value) = setting.split_once('=').ok_or_else(usage)?;
            limits.set(name, parse_size(value)?)?;
        }
        let mut options =
            Options::new().limits(limits).on_error(if self.skips() { OnError::Skip } else { OnError::Raise });
        options = self.cache_dir.iter().fold(options, Options::cache_dir);
        options = self
            .storage_pairs()?
            .into_iter()
            .fold(options, |options, (key, value)| options.storage(key, value));
        options = self.split.iter().fold(options, Options::split);
        if let Some(fields) = self.fields()? {
            options = options.fields(fields);
        }
        if let Some(format) = &self.format {
            options = options.format(format);
        }
        for setting in &self.format_options {
            let usage = || Failure::Usage(format!("--option takes KEY=VALUE, not {setting:?}"));
            let (key, value) = setting.split_once('=').ok_or_else(usage)?;
            options = options.option(key, value);
        }
        Ok(self.threads.into_iter().fold(options, Options::threads))
    }

    /// With both flags, `--select` chooses among the declarations and the stored fields.
    fn fields(&self) -> Result<Option<Fields>> {
        let declared = self.schema.as_deref().map(read_schema).transpose()?;
        let Some(selection) = &self.select else { return Ok(declared) };
        let pairs = selection.iter().map(|item| item.split_once('=').unwrap_or((item, item)));
        let pairs: Vec<_> = pairs.map(|(name, source)| (name.trim(), source.trim())).collect();
        Ok(Some(declared.unwrap_or_default().choose(&pairs)))
    }
}

fn read_schema(path: &Path) -> Result<Fields> {
    let usage =
        |error: &dyn std::error::Error| Failure::Usage(format!("--schema {}: {error}", path.display()));
    Fields::from_json(&fs::read_to_string(path).map_err(|error| usage(&error))?)
        .map_err(|error| usage(&error))
}
