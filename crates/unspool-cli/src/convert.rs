//! `unspool convert`: any dataset to any format, and any pack to any other.

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use unspool::internal::{parse_size, public_name, without_file_scheme};
use unspool::{Dataset, LastStep, Loader, LoaderOptions, WriteOptions};

use crate::failure::{Failure, Result, warn, warn_of_skipped};
use crate::input::Input;
use crate::interrupt::Interrupts;
use crate::progress::bytes_bar;
use crate::terminal::count_of;

/// The stored bytes, and the most records, that a shuffle gathers at a time.
const BATCH_BYTES: u64 = 1 << 20;
const BATCH_RECORDS: u64 = 1024;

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
    /// Write every record once, in the order that this seed shuffles them to
    #[arg(long, value_name = "SEED")]
    shuffle: Option<u64>,
    /// Replace what exists at DST, and remove its surplus shards
    #[arg(long)]
    force: bool,
}

impl Convert {
    pub fn run(self, out: &mut impl Write) -> Result {
        let interrupts = Interrupts::new()?;
        if let Some(source) = self.input.pack()? {
            return self.pack(source, &interrupts, out);
        }
        let options = self.options()?;
        let (written, skipped) = self.input.with_dataset(false, |dataset| {
            let shuffled = self.shuffle.map(|seed| shuffled(dataset, seed)).transpose()?;
            let (bar, limit) = (self.input.progress(&dataset.summary()?), self.input.limit() as u64);
            let written = interrupts.defer(|| {
                let watch = &mut |records, skipped: Vec<_>| {
                    bar.set_position(records);
                    if !skipped.is_empty() {
                        bar.suspend(|| warn_of_skipped(skipped));
                    }
                    interrupts.should_continue()
                };
                let written = match shuffled {
                    Some(mut loader) => options.epoch_watching(&self.target, &mut loader, limit, watch),
                    None => options.dataset_watching(&self.target, dataset, limit, watch),
                };
                bar.finish_and_clear();
                written
            })?;
            Ok((written?, dataset.skipped().len() as u64))
        })?;
        write!(
            out,
            "{} written to {}",
            count_of(written.records, "record"),
            count_of(written.files.len() as u64, "file")
        )?;
        if skipped > 0 {
            write!(out, ", {} skipped", count_of(skipped, "damaged place"))?;
        }
        Ok(writeln!(out)?)
    }

    fn options(&self) -> Result<WriteOptions> {
        let shard_size = self.shard_size.as_deref().map(parse_size).transpose()?;
        let mut options = WriteOptions::new().overwrite(self.force).threads(self.input.threads());
        options = self.to_format.iter().fold(options, WriteOptions::format);
        options = self.text.iter().map(|name| name.trim()).fold(options, WriteOptions::text);
        options = shard_size.into_iter().fold(options, WriteOptions::shard_size);
        options = self.shard_records.into_iter().fold(options, WriteOptions::shard_records);
        Ok(self.input.storage_pairs()?.into_iter().fold(options, |it, (key, value)| it.storage(key, value)))
    }

    fn pack(&self, source: &Path, interrupts: &Interrupts, out: &mut impl Write) -> Result {
        if self.shard_size.is_some() || self.shard_records.or(self.shuffle).is_some() || !self.text.is_empty()
        {
            let flags = "--shard-size, --shard-records, --shuffle and --text";
            return Err(Failure::Usage(format!(
                "{flags} are for datasets, and {} is a pack",
                public_name(source).display()
            )));
        }
        let options = self.input.pack_options(self.to_format.as_deref())?.overwrite(self.force);
        let pack = self.input.open_pack(source)?;
        // A URL has no canonical form but itself.
        let real =
            |path: &Path| without_file_scheme(path).canonicalize().unwrap_or_else(|_| public_name(path));
        if pack.files.iter().any(|file| real(file) == real(&self.target)) {
            return Err(Failure::Usage(format!(
                "{}: this is a source, which is never overwritten. Write to another name",
                public_name(&self.target).display()
            )));
        }
        interrupts
            .defer(|| options.save_watching(&self.target, &pack, &|| interrupts.should_continue()))??;
        Ok(writeln!(out, "{} written to 1 file", count_of(pack.tensors.len() as u64, "tensor"))?)
    }
}

fn shuffled(dataset: &Dataset, seed: u64) -> Result<Loader> {
    let bar = bytes_bar(dataset.stored_size());
    let watch = &mut |done| {
        bar.set_position(done);
        true
    };
    let indexed = dataset.indexed_watching(watch)?;
    let batch_size = BATCH_BYTES.saturating_mul(indexed.len()) / dataset.stored_size().max(1);
    let options = LoaderOptions::new().batch_size(batch_size.clamp(1, BATCH_RECORDS) as usize).seed(seed);
    let mut loader = options.last(LastStep::Keep).open(&indexed.into())?;
    drop(bar);
    warn_of_skipped(dataset.skipped());
    loader.warnings()?.iter().for_each(warn);
    Ok(loader)
}
