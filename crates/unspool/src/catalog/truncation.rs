//! Files that were cut where their own bytes cannot show it: to nothing, or between two records.

use std::sync::Arc;

use super::Files;
use crate::error::{Error, Result};
use crate::io::Source;
use crate::record::{Framed, Framer, FramerAdapter, OpenFile, Reader};

fn too_few(found: u64, listed: u64) -> Error {
    Error::damaged(format!("it has {found} records, but dataset_info.json lists {listed}"))
}

impl Files {
    /// For a file with no content. One with another ending than the data's is a marker, such as `DONE`.
    pub fn check_empty(&self, index: usize) -> Result<()> {
        let source = &self.sources[index];
        let is_alike = |it: &Source| it.size != Some(0) && it.path.extension() == source.path.extension();
        let error = match source.records {
            Some(listed @ 1..) => too_few(0, listed),
            _ if self.format.may_be_empty() => return Ok(()),
            _ if self.sources.len() > 1 && !self.sources.iter().any(is_alike) => return Ok(()),
            _ => Error::damaged("the file is empty"),
        };
        Err(error.in_file(&source.path))
    }
}

/// A framer whose file must have the records that metadata lists.
pub(crate) fn counted(inner: Box<dyn Framer>, file: Arc<OpenFile>, listed: Option<u64>) -> Box<dyn Framer> {
    match listed {
        Some(listed) => Counted { file, listed, found: 0, offset: 0, has_ended: false }.around(inner),
        None => inner,
    }
}

struct Counted {
    file: Arc<OpenFile>,
    listed: u64,
    found: u64,
    offset: u64,
    has_ended: bool,
}

impl FramerAdapter for Counted {
    fn next(&mut self, inner: &mut dyn Framer, reader: Reader) -> Framed {
        let mut framed = inner.next(reader);
        if let Some(block) = &framed.block {
            let count = block.bounds.len() - 1;
            (self.found, self.offset) = (block.first_record + count as u64, block.bounds[count]);
        }
        self.has_ended = matches!(framed.end, Some(Ok(())));
        if self.has_ended && self.found < self.listed {
            framed.end =
                Some(Err(self.file.locate(too_few(self.found, self.listed), self.found, self.offset)));
        }
        framed
    }

    fn recover(&mut self, inner: &mut dyn Framer) -> bool {
        // Damage explains a lower count, and is reported already.
        self.listed = 0;
        !self.has_ended && inner.recover()
    }
}
