//! Folders of images or audio, with a file for each record.
//!
//! The catalog makes a [`FileTable`] of a folder's listing and its metadata. That stands in for a data file, and is
//! its own index. A record's bounds only add up sizes: its files are opened when their fields are parsed.

mod rows;
mod survey;
mod table;

use std::sync::Arc;

pub(crate) use table::{Cells, FileTable};

use crate::error::{Error, Result};
use crate::io::{Input, Seekable};
use crate::limits::Limits;
use crate::payload::arrow::ColumnParser;
use crate::record::{
    AddRecords, BLOCK_SIZE, Block, Bytes, FieldStorage, FileIndex, Format, FormatOptions, Framed, Framer,
    OpenFile, OwnIndex, ParseRequest, Parser, RandomAccess, Reader, RecordLayout, RunByRun, Surveyor,
};
use rows::FolderRows;

const BLOCK_RECORDS: usize = 4096;

pub(crate) struct MediaFiles;

impl Format for MediaFiles {
    fn name(&self) -> &'static str {
        "files"
    }

    fn configure(&self, _: &FormatOptions) -> Result<Arc<dyn Format>> {
        Ok(Arc::new(Self))
    }

    fn recognise(&self, head: &[u8]) -> bool {
        head.starts_with(table::MAGIC)
    }

    fn resembles(&self, _: &[u8]) -> bool {
        false
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer> {
        Box::new(FolderFramer { data: input.seekable().cloned(), file, limits, next: 0 })
    }

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor> {
        RunByRun::boxed(survey::survey, limits)
    }

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser> {
        Box::new(ColumnParser::<FolderRows>::new(request))
    }

    fn own_index(&self) -> Option<&dyn OwnIndex> {
        Some(self)
    }

    fn links_files(&self) -> bool {
        true
    }

    fn lay_out(&self, block: Block, limits: &Limits, _: &dyn FileIndex) -> Block {
        FolderRows::lay_out(block, *limits)
    }

    fn storage(&self, _: &str) -> FieldStorage {
        FieldStorage::Typed
    }
}

fn table_of(data: Option<&Seekable>) -> Result<Arc<FileTable>> {
    data.and_then(Seekable::store)
        .ok_or_else(|| Error::format("this is a file, not a folder of images or audio"))
}

impl OwnIndex for MediaFiles {
    fn list(&self, file: &Seekable, add: AddRecords<'_>) -> Result<()> {
        add(&table_of(Some(file))?.bounds, RandomAccess::Bytes)
    }
}

struct FolderFramer {
    data: Option<Seekable>,
    file: Arc<OpenFile>,
    limits: Limits,
    next: usize,
}

impl Framer for FolderFramer {
    fn next(&mut self, _: Reader) -> Framed {
        let (table, data) = match (table_of(self.data.as_ref()), &self.data) {
            (Ok(table), Some(data)) if self.next < table.len() => (table, data.clone()),
            (found, _) => {
                let end = found.map(drop).map_err(|error| error.in_file(&self.file.path));
                return Framed { block: None, end: Some(end) };
            }
        };
        let left = &table.bounds[self.next..table.bounds.len().min(self.next + BLOCK_RECORDS + 1)];
        let bounds = left[..left.partition_point(|end| end - left[0] <= BLOCK_SIZE as u64).max(2)].to_vec();
        let (file, first_record) = (self.file.clone(), self.next as u64);
        self.next += bounds.len() - 1;
        let (bytes, layout) = (Bytes::InFile(data), RecordLayout::Plain);
        let block = Block { file, first_record, bounds, bytes, density: 1.0, layout };
        let end = (self.next == table.len()).then_some(Ok(()));
        Framed { block: Some(FolderRows::lay_out(block, self.limits)), end }
    }

    fn is_slow(&self) -> bool {
        false
    }
}
