//! `unspool verify`: a line for each error in any file.

use std::collections::HashSet;
use std::io::Write;

use bytesize::ByteSize;
use clap::Args;
use serde_json::{Value as Json, json};
use unspool::{Error, ErrorKind, Verification};

use crate::failure::{Failure, Result, warn};
use crate::input::{Input, hiding};
use crate::progress::bytes_bar;
use crate::terminal::count_of;

#[derive(Args)]
#[command(mut_args(hiding(&["where", "limit", "on-error"])))]
pub struct Verify {
    /// Also parse every record and decode every value
    #[arg(long)]
    deep: bool,
    /// Print one JSON object instead of lines
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

impl Verify {
    pub fn run(self, out: &mut impl Write) -> Result {
        if self.input.chooses_fields() && !self.deep {
            return Err(Failure::Usage(
                "only --deep looks at fields: add it, or leave out --select and --schema".into(),
            ));
        }
        let bar = bytes_bar(0);
        let watch = &mut |done, size| {
            bar.set_length(size);
            bar.set_position(done);
        };
        let found = self.input.for_all_records()?.verify_watching(&self.input.sources, self.deep, watch)?;
        drop(bar);
        let Verification { files, packs, size, records, errors, warnings, .. } = &found;
        warnings.iter().for_each(warn);
        let written = if self.json {
            let errors: Json = errors.iter().map(error_json).collect();
            let mut report = json!({"files": files, "size": size, "records": records, "faults": errors});
            if !warnings.is_empty() {
                report["warnings"] = json!(warnings);
            }
            writeln!(out, "{report:#}")
        } else if errors.is_empty() {
            let records = if files == packs { String::new() } else { count_of(*records, "record") + " in " };
            let warned = if warnings.is_empty() {
                String::new()
            } else {
                format!("; {}", count_of(warnings.len() as u64, "warning"))
            };
            writeln!(
                out,
                "no errors: {records}{}, {}{warned}",
                count_of(*files as u64, "file"),
                ByteSize(*size).display().si()
            )
        } else {
            errors.iter().try_for_each(|error| writeln!(out, "{error}"))
        };
        if errors.is_empty() {
            return Ok(written?);
        }
        // Also where the reader of the lines has gone.
        let damaged = errors.iter().map(Error::path).collect::<HashSet<_>>().len();
        let tainted = errors.iter().filter(|error| error.taints_file()).count();
        let advice = match tainted {
            0 if *records == 0 => String::new(),
            0 => ". `unspool convert --on-error skip` saves those".to_owned(),
            _ => format!(
                ". That leaves out {}, whose records cannot be trusted",
                count_of(tainted as u64, "file")
            ),
        };
        Err(Failure::Target(format!(
            "{} in {}; {} good{advice}",
            count_of(errors.len() as u64, "error"),
            count_of(damaged as u64, "file"),
            count_of(*records, "record") + if *records == 1 { " is" } else { " are" },
        )))
    }
}

fn error_json(error: &Error) -> Json {
    let kind = match error.kind() {
        ErrorKind::Corrupt => "corrupt",
        ErrorKind::Schema => "schema",
        ErrorKind::Format => "format",
        ErrorKind::Limit => "limit",
        ErrorKind::NotFound => "missing",
        _ => "io",
    };
    json!({
        "path": error.path().map(|path| path.to_string_lossy()),
        "record": error.record(),
        "offset": error.offset(),
        "field": error.field(),
        "kind": kind,
        "cause": error.cause(),
    })
}
