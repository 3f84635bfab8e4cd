//! Indexes of tars from release 0.1, which took any zeros for an end mark.
//!
//! They are used as they are. Only a record in which zeros turn up has its file walked again.

use std::collections::HashSet;
use std::sync::Arc;

use super::Index;
use crate::catalog::Files;
use crate::error::{Error, ErrorKind, Result};
use crate::io::Reading;
use crate::record::{FileIndex, Framed, Reader, Recheck};
use crate::schema::Survey;

/// An index, with the file that it is of.
pub(crate) struct IndexOf<'a> {
    pub index: &'a Index,
    pub files: &'a Files,
    pub file: usize,
}

impl Index {
    /// Whether it may leave out records that zeros have replaced.
    pub fn is_unchecked(&self, files: &Files) -> bool {
        files.format.has_members() && !self.zeros_checked
    }
}

impl IndexOf<'_> {
    fn walk(&self, part: Recheck) -> Result<()> {
        let Some(mut framer) = self.files.framer(self.file, Reading::Whole)? else { return Ok(()) };
        match part {
            Recheck::Start => framer.preview(&HashSet::new()),
            Recheck::Whole => framer.expect(&Arc::default()),
        }
        loop {
            let Framed { block, end } = framer.next(Reader::Other);
            block.and_then(|block| block.first_error()).map_or(Ok(()), Err)?;
            if end.is_some() || part == Recheck::Start {
                return end.unwrap_or(Ok(()));
            }
        }
    }
}

impl FileIndex for IndexOf<'_> {
    fn survey(&self) -> Option<Survey> {
        self.index.survey()
    }

    fn unchecked_extent(&self) -> Option<u64> {
        self.index.is_unchecked(self.files).then_some(self.index.extent)
    }

    fn recheck(&self, part: Recheck) -> Option<Error> {
        let known = &self.index.rechecked[part as usize];
        if let Some(error) = known.get() {
            return error.clone();
        }
        let error = match self.walk(part) {
            Ok(()) => None,
            // The records of other blocks may be halves too, so this is never skipped.
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                let place = self.index.path().map(|it| it.display().to_string()).unwrap_or_default();
                let remedy = format!(
                    "Copy or download the file again. To skip the damage, first delete the old index {place}, which hides it"
                );
                Some(Error::corrupt(error.cause()).remedy(remedy).mark_earlier_incomplete())
            }
            Err(other) => return Some(other),
        };
        let _another_thread_was_first = known.set(error.clone());
        error
    }
}
