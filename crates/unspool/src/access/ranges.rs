//! Framers for a scan of only some records of an indexed file.

use std::ops::Range;
use std::sync::Arc;

use super::RecordReader;
use crate::error::Result;
use crate::io::Input;
use crate::record::{BLOCK_SIZE, Framed, Framer, FramerAdapter, Reader};

/// Records whose bounds are looked up for one block.
const BLOCK_RECORDS: u64 = 4096;

impl RecordReader {
    /// For a scan of these records, which start at one of the index's cuts if it has any.
    pub(crate) fn framer(
        self: &Arc<Self>,
        file: usize,
        records: Range<u64>,
    ) -> Result<Option<Box<dyn Framer>>> {
        if self.index(file).has_ranges {
            let cursor = self.stream(file, &records)?;
            return Ok(Some(Box::new(Ranges { indexed: self.clone(), file, records, cursor })));
        }
        let inner = self.format_framer(file, records.start)?;
        Ok(inner.map(|inner| Within(records).around(inner)))
    }
}

struct Ranges {
    indexed: Arc<RecordReader>,
    file: usize,
    records: Range<u64>,
    cursor: Option<Input>,
}

impl Framer for Ranges {
    fn next(&mut self, reader: Reader) -> Framed {
        let Range { start, end } = self.records;
        let block =
            self.indexed.bounds(self.file, start..end.min(start + BLOCK_RECORDS)).and_then(|mut bounds| {
                bounds
                    .truncate(bounds.partition_point(|bound| bound - bounds[0] <= BLOCK_SIZE as u64).max(2));
                self.records.start += bounds.len() as u64 - 1;
                self.indexed.block(self.file, start, bounds, &mut self.cursor, reader)
            });
        match self.indexed.check_unchanged(self.file).and(block) {
            Ok(block) => Framed { block: Some(block), end: self.records.is_empty().then_some(Ok(())) },
            Err(error) => Framed { block: None, end: Some(Err(error)) },
        }
    }

    fn is_slow(&self) -> bool {
        self.indexed.index(self.file).compression.is_some()
    }
}

/// The format's framer may start earlier, as at the start of a chunk.
struct Within(Range<u64>);

impl FramerAdapter for Within {
    fn first_wanted(&self, _: &dyn Framer) -> u64 {
        self.0.start
    }

    fn next(&mut self, inner: &mut dyn Framer, reader: Reader) -> Framed {
        let mut framed = inner.next(reader);
        if let Some(block) = &mut framed.block
            && let left = self.0.end.saturating_sub(block.first_record)
            && left < block.bounds.len() as u64
        {
            block.bounds.truncate(left as usize + 1);
            framed.block.take_if(|_| left == 0);
            framed.end = Some(Ok(()));
        }
        framed
    }
}
