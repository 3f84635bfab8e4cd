//! `unspool convert`: any dataset to any format.

use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use unspool::internal::{WriteOptions, parse_size};

use crate::failure::{Result, warn_of};
use crate::input::Input;
use crate::preview::grouped;

#[derive(Args)]
pub struct Convert {
    #[command(flatten)]
    input: Input,
    /// The file to write; its ending picks the format. With %d, as in 'train-%05d.tar', shards
    #[arg(value_name = "DST")]
    target: PathBuf,
    /// The format to write, if DST does not tell it
    #[arg(long, value_name = "NAME")]
    to_format: Option<String>,
    /// The most bytes in a shard [default: 256MB, unless --shard-records is given]
    #[arg(long, value_name = "SIZE")]
    shard_size: Option<String>,
    /// The most records in a shard
    #[arg(long, value_name = "N")]
    shard_records: Option<u64>,
    /// Write these fields of bytes as text
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    text: Vec<String>,
    /// Replace what exists at DST, and remove its surplus shards
    #[arg(long)]
    force: bool,
}

impl Convert {
    pub fn run(self, out: &mut impl Write) -> Result {
        let options = WriteOptions {
            format: self.to_format,
            fields: None,
            text: self.text.iter().map(|name| name.trim().to_owned()).collect(),
            shard_size: self.shard_size.as_deref().map(parse_size).transpose()?,
            shard_records: self.shard_records,
            overwrite: self.force,
            threads: Some(self.input.threads()),
            storage: self.input.storage()?,
        };
        let (written, skipped) = self.input.with_dataset(false, |dataset| {
            let (bar, mut skipped) = (self.input.progress(dataset)?, 0);
            let written =
                options.dataset(&self.target, dataset, self.input.limit() as u64, &mut |records, losses| {
                    bar.set_position(records);
                    if !losses.is_empty() {
                        skipped += losses.len() as u64;
                        bar.suspend(|| warn_of(losses));
                    }
                    true
                });
            bar.finish_and_clear();
            Ok((written?, skipped))
        })?;
        let counted =
            |count: u64, noun| format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" });
        write!(
            out,
            "{} written to {}",
            counted(written.records, "record"),
            counted(written.files.len() as u64, "file")
        )?;
        if skipped > 0 {
            write!(out, ", {} skipped", counted(skipped, "damaged place"))?;
        }
        Ok(writeln!(out)?)
    }
}
