//! What was found in a dataset, as text and as JSON.

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;
use unspool::internal::{number_text, printable, size_text, table};
use unspool::{DType, Dataset, Field, Number, Summary};

use super::statistics::{FieldStatistics, PERCENTILES};
use crate::terminal::with_commas;

const MOST_NAMES: usize = 5;
const MOST_CLASSES: usize = 20;

pub struct Report {
    pub dataset: Dataset,
    pub summary: Summary,
    pub fields: Vec<FieldStatistics>,
    /// Whether every record was asked for.
    pub all: bool,
}

impl Report {
    fn missing(&self, field: usize) -> f64 {
        self.summary.missing[field] as f64 / self.summary.surveyed.max(1) as f64
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { dataset, summary, .. } = self;
        let compression = match summary.compressions[..] {
            [] | ["none"] => "uncompressed".to_owned(),
            _ => summary.compressions.join(" and ").replace("none", "uncompressed"),
        };
        writeln!(out, "format   {}, {compression}", dataset.format())?;
        let files: Vec<&Path> = dataset.files().collect();
        match files[..] {
            [first, .., last] => writeln!(
                out,
                "files    {}, {} to {}",
                with_commas(files.len() as u64),
                name(first),
                name(last)
            )?,
            _ => writeln!(out, "file     {}", names(files.into_iter()))?,
        }
        if !summary.ignored_files.is_empty() {
            writeln!(out, "not data {}", names(summary.ignored_files.iter().map(AsRef::as_ref)))?;
        }
        writeln!(out, "size     {}", summary.size.map_or("unknown (a pipe)".to_owned(), size_text))?;
        let is_estimate = !summary.exact && summary.error.is_none();
        match summary.records {
            Some(count) if summary.exact => writeln!(out, "records  {}", with_commas(count))?,
            Some(count) if is_estimate => writeln!(out, "records  ~{}", with_commas(rounded(count)))?,
            _ => writeln!(out, "records  at least {}", with_commas(summary.surveyed))?,
        }
        if !self.fields.is_empty() {
            writeln!(out, "\n{}", table(&self.rows()))?;
        }
        for rows in [self.length_rows(), self.class_rows()].iter().filter(|rows| rows.len() > 1) {
            writeln!(out, "\n{}", table(rows))?;
        }
        if is_estimate {
            let surveyed = with_commas(summary.surveyed);
            writeln!(
                out,
                "\n~ estimated, like the schema, from {surveyed} records. --all reads every record."
            )?;
        }
        Ok(())
    }

    fn rows(&self) -> Vec<Vec<String>> {
        let mut rows = vec![
            ["field", "dtype", "shape", "encoding", "missing", "min", "max", "example"]
                .map(String::from)
                .to_vec(),
        ];
        for (index, (field, seen)) in self.dataset.schema().fields().iter().zip(&self.fields).enumerate() {
            let mark = if self.summary.exact { "" } else { "~" };
            let [min, max] = seen
                .range
                .map(|(low, high)| [low, high].map(|end| number_text(end, field.dtype())))
                .unwrap_or_default();
            rows.push(vec![
                printable(field.name()).into_owned(),
                field.dtype().to_string(),
                field.shape_text(),
                field.encoding().unwrap_or_default().to_owned(),
                format!("{mark}{}", percent(self.missing(index))),
                min,
                max,
                seen.example.clone().unwrap_or_default(),
            ]);
        }
        rows
    }

    fn length_rows(&self) -> Vec<Vec<String>> {
        let head = ["length of"].into_iter().chain(PERCENTILES.map(|it| it.0)).map(String::from).collect();
        let row = |(field, seen): (&Field, &FieldStatistics)| {
            let lengths = seen.spread()?.into_iter().map(|length| with_commas(length as u64));
            Some([printable(field.name()).into_owned()].into_iter().chain(lengths).collect())
        };
        [head]
            .into_iter()
            .chain(self.dataset.schema().fields().iter().zip(&self.fields).filter_map(row))
            .collect()
    }

    fn class_rows(&self) -> Vec<Vec<String>> {
        let head = ["classes of", "count", "names"].map(String::from).to_vec();
        let row = |field: &Field| {
            let names = field.class_names().filter(|_| self.all)?;
            let listed = listed(names.iter().map(|name| printable(name).into_owned()), MOST_CLASSES);
            Some(vec![printable(field.name()).into_owned(), with_commas(names.len() as u64), listed])
        };
        [head].into_iter().chain(self.dataset.schema().fields().iter().filter_map(row)).collect()
    }

    pub fn json(&self) -> serde_json::Value {
        let Self { dataset, summary, .. } = self;
        let paths = |paths: &mut dyn Iterator<Item = &Path>| {
            json!(paths.map(Path::to_string_lossy).collect::<Vec<_>>())
        };
        let mut statistics = json!({});
        for (index, (field, seen)) in dataset.schema().fields().iter().zip(&self.fields).enumerate() {
            let entry = &mut statistics[field.name()];
            *entry = json!({"missing": self.missing(index), "example": seen.example});
            if let Some((low, high)) = seen.range {
                entry["min"] = number_json(low, field.dtype());
                entry["max"] = number_json(high, field.dtype());
            }
            if let Some(spread) = seen.spread() {
                entry["lengths"] = PERCENTILES.iter().map(|it| it.0).zip(spread).collect();
            }
        }
        let schema = dataset.schema().to_json();
        json!({
            "version": schema["version"],
            "format": dataset.format(),
            "compression": summary.compressions,
            "files": paths(&mut dataset.files()),
            "passed_over": paths(&mut summary.ignored_files.iter().map(AsRef::as_ref)),
            "size": summary.size,
            "records": summary.records,
            "records_exact": summary.exact,
            "schema": schema["schema"],
            "statistics": statistics,
        })
    }
}

/// By way of its text, or a float32 would gain digits. Infinities are named as in `unspool cat`.
fn number_json(number: Number, dtype: DType) -> serde_json::Value {
    let infinite = |_| json!(if number.to_f64() < 0.0 { "-Infinity" } else { "Infinity" });
    number_text(number, dtype).parse().unwrap_or_else(infinite)
}

fn name(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

fn names<'a>(paths: impl ExactSizeIterator<Item = &'a Path>) -> String {
    listed(paths.map(name), MOST_NAMES)
}

fn listed(names: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = names.len().saturating_sub(most);
    let shown = names.take(most).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

/// Never rounds a few to none, or most to all.
fn percent(share: f64) -> String {
    match 100.0 * share {
        percent if percent > 0.0 && percent < 1.0 => "<1%".to_owned(),
        percent if percent > 99.0 && percent < 100.0 => ">99%".to_owned(),
        percent => format!("{percent:.0}%"),
    }
}

/// To three digits, which is all that an estimate has.
fn rounded(count: u64) -> u64 {
    let unit = 10u64.pow(count.max(1).ilog10().saturating_sub(2));
    (count + unit / 2) / unit * unit
}
