//! `unspool verify`: a line for each fault in any file.

use std::collections::HashSet;
use std::io::Write;

use bytesize::ByteSize;
use clap::Args;
use serde_json::{Value as Json, json};
use unspool::internal::{Verdict, check_pack, is_pack, packs_beside};
use unspool::{Error, ErrorKind};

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
        let storage = &self.input.storage()?;
        let (mut packs, sources): (Vec<_>, Vec<_>) =
            self.input.sources.iter().cloned().partition(|path| is_pack(path, storage));
        // A fault in the checkpoint's index is reported when that is checked.
        packs.extend(packs.clone().iter().flat_map(|it| packs_beside(it, storage).unwrap_or_default()));
        let (bar, mut verdict) = (bytes_bar(0), Verdict::default());
        if !sources.is_empty() {
            verdict = self.input.for_all_records()?.verify(&sources, self.deep, &mut |done, size| {
                bar.set_length(size);
                bar.set_position(done);
            })?;
        }
        drop(bar);
        verdict.warnings.iter().for_each(warn);
        packs.append(&mut verdict.packs);
        for pack in &packs {
            verdict.files += 1;
            let checked = check_pack(pack, storage);
            let size = checked.as_ref().ok().and_then(|pack| pack.size);
            verdict.size += size.or_else(|| Some(pack.metadata().ok()?.len())).unwrap_or(0);
            verdict.faults.extend(checked.err());
        }
        let Verdict { files, size, records, faults, warnings, .. } = &verdict;
        let written = if self.json {
            let faults: Json = faults.iter().map(fault_json).collect();
            let mut report = json!({"files": files, "size": size, "records": records, "faults": faults});
            if !warnings.is_empty() {
                report["warnings"] = json!(warnings);
            }
            writeln!(out, "{report:#}")
        } else if faults.is_empty() {
            let records =
                if *files == packs.len() { String::new() } else { count_of(*records, "record") + " in " };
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
            faults.iter().try_for_each(|fault| writeln!(out, "{fault}"))
        };
        if faults.is_empty() {
            return Ok(written?);
        }
        // Also where the reader of the lines has gone.
        let faulty = faults.iter().map(Error::path).collect::<HashSet<_>>().len();
        let tainted = faults.iter().filter(|fault| fault.taints_file()).count();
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
            count_of(faults.len() as u64, "error"),
            count_of(faulty as u64, "file"),
            count_of(*records, "record") + if *records == 1 { " is" } else { " are" },
        )))
    }
}

fn fault_json(fault: &Error) -> Json {
    let kind = match fault.kind() {
        ErrorKind::Corrupt => "corrupt",
        ErrorKind::Schema => "schema",
        ErrorKind::Format => "format",
        ErrorKind::Limit => "limit",
        ErrorKind::NotFound => "missing",
        _ => "io",
    };
    json!({
        "path": fault.path().map(|path| path.to_string_lossy()),
        "record": fault.record(),
        "offset": fault.offset(),
        "field": fault.field(),
        "kind": kind,
        "cause": fault.cause(),
    })
}
