//! `unspool index`: build the indexes ahead of time.

use std::io::Write;

use bytesize::ByteSize;
use clap::Args;
use unspool::internal::printable;
use unspool::{Fields, SavedIndex};

use crate::failure::{Failure, Result, warn};
use crate::input::{Input, hiding};
use crate::progress::bytes_bar;
use crate::terminal::count_of;

#[derive(Args)]
#[command(mut_args(hiding(&["where", "limit", "select", "schema"])))]
pub struct Index {
    #[command(flatten)]
    input: Input,
}

impl Index {
    pub fn run(self, out: &mut impl Write) -> Result {
        if self.input.chooses_fields() {
            return Err(Failure::Usage(
                "an index serves all fields, so this command takes neither --select nor --schema".into(),
            ));
        }
        // No field is read, so none needs to be inferred.
        let dataset = self.input.for_all_records()?.fields(Fields::new()).open_all(&self.input.sources)?;
        if let size @ 1.. = dataset.unindexed_remote_size(true) {
            warn(format!("indexing remote data downloads up to {}", ByteSize(size).display().si()));
        }
        let (bar, beside) =
            (bytes_bar(dataset.stored_size()), self.input.cache_dir.is_none() && !dataset.is_remote());
        let mut saved = dataset.save_indexes_watching(beside, &mut |done| {
            bar.set_position(done);
            true
        })?;
        drop(bar);
        for error in saved.iter().filter_map(|index| index.error.as_ref()) {
            warn(format!("no index is saved for {error}"));
        }
        saved.retain(|index| index.error.is_none());
        if !saved.is_empty() && saved.iter().all(|index| !index.is_needed) {
            let records = count_of(saved.iter().map(|index| index.records).sum(), "record");
            return Ok(writeln!(out, "{records}; this format needs no index")?);
        }
        if saved.iter().any(|index| index.path.is_none() && index.is_needed) {
            return Err(Failure::Target(
                "the indexes cannot be saved. Name a folder that can be written with --cache-dir".into(),
            ));
        }
        let cache =
            saved.iter().find(|index| !index.is_beside).and_then(|index| index.path.as_ref()?.parent());
        if cache.is_some() && beside {
            warn("the indexes cannot be saved beside the data, so only this user finds them");
        }
        let total = |of: fn(&SavedIndex) -> u64| saved.iter().map(of).sum::<u64>();
        Ok(writeln!(
            out,
            "{} in {}; {} of indexes {}",
            count_of(total(|index| index.records), "record"),
            count_of(saved.len() as u64, "file"),
            ByteSize(total(|index| index.size)).display().si(),
            cache.map_or("beside the data".into(), |folder| format!(
                "in {}",
                printable(&folder.to_string_lossy())
            )),
        )?)
    }
}
