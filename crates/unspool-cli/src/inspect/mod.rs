//! `unspool inspect`: what a dataset is, and what its fields hold.

mod pack;
mod report;
mod statistics;

use std::collections::{HashMap, HashSet};
use std::io::Write;

use clap::Args;
use indicatif::ProgressBar;
use unicode_width::UnicodeWidthStr;
use unspool::{Dataset, Field, Summary};

use self::report::Report;
use self::statistics::FieldStatistics;
use crate::failure::{Result, warn_of_skipped};
use crate::input::Input;
use crate::terminal::room_after;

/// For two ranges as long as `-1.2345678e-10`.
const RANGE_WIDTH: usize = 26;

#[derive(Args)]
pub struct Inspect {
    /// Read every record, for exact counts, ranges of numbers and lengths, and class names
    #[arg(long)]
    all: bool,
    /// Print JSON, which --schema reads back
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

impl Inspect {
    pub fn run(self, out: &mut impl Write) -> Result {
        if let Some(path) = self.input.pack()? {
            return pack::run(path, &self.input, self.all, self.json, out);
        }
        let report = self.input.with_dataset(self.all, |dataset| self.examine(dataset))?;
        if self.json {
            writeln!(out, "{:#}", report.json())?;
        } else {
            report.write(out)?;
        }
        report.summary.error.map_or(Ok(()), |error| Err(error.into()))
    }

    fn examine(&self, dataset: &Dataset) -> Result<Report> {
        let (mut summary, mut read) = (dataset.summary()?, dataset.clone());
        let (mut fields, mut too_large) = (HashMap::new(), HashMap::new());
        let kept = loop {
            let bar = if self.all { self.input.progress(&summary) } else { ProgressBar::hidden() };
            let seen = self.see_all(&read, dataset, &mut summary, &mut fields, &bar);
            bar.finish_and_clear();
            match seen {
                Ok(kept) => break kept as u64,
                // An example is not worth gigabytes, so the other fields are read without this one.
                Err(error) if error.outgrew_allowance() => {
                    let name = error.field().unwrap_or_default();
                    too_large.insert(name.to_owned(), format!("not shown, since {}", error.cause()));
                    let names = read.schema().fields().iter().map(Field::name).filter(|it| *it != name);
                    read = read.deferring(&names.collect::<Vec<_>>(), |_, _| false)?.0;
                }
                Err(error) => return Err(error.into()),
            }
        };
        warn_of_skipped(dataset.skipped());
        let share = kept as f64 / summary.surveyed.max(1) as f64;
        let seen = |(field, &missing): (&Field, &u64)| {
            fields.remove(field.name()).unwrap_or_else(|| FieldStatistics {
                present: kept.saturating_sub((missing as f64 * share) as u64),
                example: too_large.remove(field.name()),
                ..FieldStatistics::default()
            })
        };
        let fields: Vec<FieldStatistics> =
            dataset.schema().fields().iter().zip(&summary.missing).map(seen).collect();
        if self.input.filters() {
            summary.records = summary.records.map(|all| (all as f64 * share).round() as u64);
            // The records after the limit were not filtered, so the share is unknown.
            if kept == self.input.limit() as u64 {
                (summary.records, summary.exact) = (None, false);
            }
            (summary.surveyed, summary.missing) =
                (kept, fields.iter().map(|seen| kept - seen.present).collect());
        }
        Ok(Report { dataset: dataset.clone(), summary, fields, all: self.all })
    }

    /// Reads `read`, which has some fields of `dataset`, and gives the number of its records that were seen.
    fn see_all(
        &self,
        read: &Dataset,
        dataset: &Dataset,
        summary: &mut Summary,
        by_name: &mut HashMap<String, FieldStatistics>,
        bar: &ProgressBar,
    ) -> unspool::Result<usize> {
        let names = || read.schema().fields().iter().map(Field::name);
        let mut fields = vec![FieldStatistics::default(); names().len()];
        let counts = dataset.schema().fields().iter().zip(&summary.missing);
        let absent: HashSet<_> =
            counts.filter(|it| *it.1 == summary.surveyed).map(|it| it.0.name()).collect();
        let schema_width =
            dataset.schema().to_string().lines().map(UnicodeWidthStr::width).max().unwrap_or(0);
        let room = room_after(schema_width + "  missing  ".len() + if self.all { RANGE_WIDTH } else { 0 });
        // A small dataset is read to its end, so that a record which does not fit is reported.
        let (to_the_end, mut left) = (self.all || summary.exact || self.input.filters(), self.input.limit());
        for batch in if self.all { read.chunks() } else { read.sampled() } {
            match batch {
                Ok(batch) => {
                    let rows = batch.len().min(left);
                    for ((column, field), seen) in
                        batch.columns().iter().zip(read.schema().fields()).zip(&mut fields)
                    {
                        seen.see(field, column, rows, room, self.all);
                    }
                    bar.inc(rows as u64);
                    left = left.saturating_sub(batch.len());
                }
                Err(error) if error.outgrew_sample() && !self.all => return Err(error),
                Err(error) if error.outgrew_allowance() && names().any(|it| Some(it) == error.field()) => {
                    return Err(error);
                }
                Err(error) => summary.error = Some(error),
            }
            let has_example =
                |(seen, name): (&FieldStatistics, &str)| seen.example_is_full || absent.contains(name);
            if left == 0 || (fields.iter().zip(names()).all(has_example) && !to_the_end) {
                break;
            }
        }
        by_name.extend(names().map(str::to_owned).zip(fields));
        Ok(self.input.limit() - left)
    }
}
