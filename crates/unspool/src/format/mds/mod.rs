//! Mosaic's MDS: shards that list their records, and an `index.json` that lists the shards.

mod columns;
mod hashes;
mod parser;
mod pil;
mod shard;
mod survey;
mod values;

use std::sync::Arc;

use crate::error::Result;
use crate::io::{Compression, Input, Source};
use crate::limits::Limits;
use crate::record::{
    Claim, FieldStorage, Format, FormatOptions, Framer, OpenFile, ParseRequest, Parser, RecordTable,
    RunByRun, Surveyor, failing_framer,
};

pub(crate) struct Mds;

const PLAIN: &str = ".mds";
const COMPRESSED: [(&str, Compression); 5] = [
    (".mds.br", Compression::Brotli),
    (".mds.bz2", Compression::Bzip2),
    (".mds.gz", Compression::Gzip),
    (".mds.snappy", Compression::Snappy),
    (".mds.zstd", Compression::Zstd),
];

impl Mds {
    /// What a shard of this name is called when it is not compressed.
    pub fn plain_name(name: &str) -> Option<&str> {
        let unpacked =
            |(ending, _): &(&str, _)| Some(&name[..name.strip_suffix(ending)?.len() + PLAIN.len()]);
        name.ends_with(PLAIN).then_some(name).or_else(|| COMPRESSED.iter().find_map(unpacked))
    }
}

fn named_compression(source: &Source) -> Option<Compression> {
    COMPRESSED.iter().find(|it| source.has_ending(it.0)).map(|it| it.1)
}

impl Format for Mds {
    fn name(&self) -> &'static str {
        "mds"
    }

    fn configure(&self, _: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(Self))
    }

    fn recognise(&self, head: &[u8]) -> bool {
        shard::recognise(head)
    }

    fn resembles(&self, _: &[u8]) -> bool {
        false
    }

    fn claims(&self, source: &Source) -> Claim {
        match source.entry.is_some() || named_compression(source).is_some() {
            true => Claim::Sure,
            false if source.has_ending(PLAIN) => Claim::Likely,
            false => Claim::None,
        }
    }

    fn content(&self, input: Input, source: &Source) -> Result<Result<Input, Input>> {
        match named_compression(source) {
            // A store may have taken the compression off.
            Some(compression) if !input.head().is_empty() && !shard::recognise(input.head()) => {
                input.decompressed(compression).map(Ok)
            }
            None if !source.has_ending(PLAIN) => Ok(Err(input)),
            _ => Ok(Ok(input)),
        }
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        shard::framer(input, file.clone(), limits).unwrap_or_else(|error| failing_framer(&file, error))
    }

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor> {
        RunByRun::boxed(survey::survey, limits)
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        Box::new(parser::MdsParser { request })
    }

    fn table(&self, source: &Source) -> Result<Option<Arc<dyn RecordTable>>> {
        shard::table(source, named_compression(source))
    }

    fn has_tables(&self) -> bool {
        true
    }

    fn has_plain_records(&self) -> bool {
        true
    }

    fn storage(&self, _: &str) -> FieldStorage {
        FieldStorage::Typed
    }
}
