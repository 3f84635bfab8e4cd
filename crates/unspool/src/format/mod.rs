//! A folder for each container, and the lists of them.

pub(crate) mod arrayrecord;
mod arrow;
mod cbf;
mod ctf;
mod detect;
mod files;
mod jsonl;
mod mds;
mod megatron;
#[cfg_attr(not(feature = "parquet"), path = "parquet/without.rs")]
pub(crate) mod parquet;
pub(crate) mod tfrecord;
mod tokens;
#[cfg(test)]
pub(crate) mod toy;
mod webdataset;

use std::sync::Arc;

pub(crate) use detect::{UNSUPPORTED, decompress, detect, is_damaged_text, is_data};
// For the manifests of folders that are about one format.
pub(crate) use files::{Cells, FileTable, MediaFiles};
pub(crate) use {arrayrecord::ArrayRecord, jsonl::JsonLines, parquet::PARQUET, tfrecord::TfRecord};
pub(crate) use {mds::Mds, megatron::Megatron, tokens::Tokens};

use crate::error::{Error, Result};
use crate::record::writing::Writable;
use crate::record::{Format, FormatOptions};

/// The first that recognises a file wins, so weak signatures go last.
pub(crate) static FORMATS: &[&dyn Format] = &[
    &TfRecord::LISTED,
    &ArrayRecord::LISTED,
    &MediaFiles,
    &webdataset::WebDataset,
    &cbf::Cbf,
    &PARQUET,
    &arrow::Arrow::LISTED,
    &Megatron,
    &Tokens::LISTED,
    &Mds,
    #[cfg(test)]
    &toy::Toy::LISTED,
    &JsonLines,
    &ctf::Ctf,
];

pub(crate) static WRITABLE: [&Writable; 10] = [
    &tfrecord::WRITABLE,
    &arrayrecord::WRITABLE,
    &webdataset::WRITABLE,
    &cbf::WRITABLE,
    &ctf::WRITABLE,
    &parquet::WRITABLE,
    &arrow::FILE,
    &arrow::STREAM,
    &jsonl::WRITABLE,
    &megatron::WRITABLE,
];

pub(crate) fn named(name: &str) -> Result<&'static dyn Format> {
    FORMATS.iter().copied().find(|format| format.name() == name).ok_or_else(|| {
        let known = FORMATS.iter().map(|format| format.name()).collect::<Vec<_>>().join(", ");
        Error::argument(format!("{name:?} is not a format")).remedy(format!("Use one of: {known}"))
    })
}

/// The format as it reads a dataset with these options.
pub(crate) fn configured(format: &dyn Format, options: &FormatOptions) -> Result<Arc<dyn Format>> {
    let known = format.option_keys();
    let Some(unknown) = options.keys().find(|key| !known.contains(&key.as_str())) else {
        return format.configure(options);
    };
    let remedy = match known {
        [] => "Leave it out: this format has none".to_owned(),
        _ => format!("Use one of: {}", known.join(", ")),
    };
    Err(Error::argument(format!("{unknown:?} is not an option of {}", format.name())).remedy(remedy))
}
