//! What a container format is, and what it can do.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    Block, FieldStorage, Framer, MemberNote, OpenFile, ParseRequest, Parser, RecordTable, Run, Surveyor,
};
use crate::error::{Error, Result};
use crate::io::{Input, Seekable, Source};
use crate::limits::Limits;
use crate::schema::Survey;

/// What a format must be told since its files do not say it, by key.
pub(crate) type FormatOptions = BTreeMap<String, String>;

/// Reads how many records a file has from its header or footer.
pub(crate) type StatedCount = fn(Input, &Limits) -> Result<u64>;

pub(crate) trait Format: Send + Sync {
    fn name(&self) -> &'static str;

    /// The keys of its options. Any other is refused for it.
    fn option_keys(&self) -> &'static [&'static str] {
        &[]
    }

    /// The instance that reads one dataset. The instance in `FORMATS` only recognises files and says what it can do.
    fn configure(&self, options: &FormatOptions) -> Result<Arc<dyn Format>>;

    /// For options that name other files: ones that say the same by themselves, so that they hold on any machine
    /// and change when those files do.
    fn portable_options(&self) -> Option<FormatOptions> {
        None
    }

    /// Whether a file that starts with these bytes is surely in this format.
    fn recognise(&self, head: &[u8]) -> bool;

    /// Whether it could be a damaged one, which is better reported as that.
    fn resembles(&self, head: &[u8]) -> bool;

    /// Whether its name, its companions or its folder's metadata say that a file is in this format.
    fn claims(&self, _source: &Source) -> Claim {
        Claim::None
    }

    /// For a format whose first bytes can spell any magic number: `Ok` with the file's bytes after decompression.
    /// `Err` gives `input` back, and then its first bytes tell its compression and its format.
    fn content(&self, input: Input, _source: &Source) -> Result<Result<Input, Input>> {
        Ok(Err(input))
    }

    fn framer(&self, input: Input, file: Arc<OpenFile>, limits: Limits) -> Box<dyn Framer>;

    fn surveyor(&self, limits: Limits) -> Box<dyn Surveyor>;

    fn parser(&self, request: ParseRequest) -> Box<dyn Parser>;

    /// Whether reading no field at all still checks every checksum and bound.
    fn frames_check_all(&self) -> bool {
        false
    }

    /// For files that list their records, so that no index is built or saved.
    fn own_index(&self) -> Option<&dyn OwnIndex> {
        None
    }

    /// The same for a list that can be read in parts, and so only when it is needed. Its records are just their bytes.
    fn table(&self, _source: &Source) -> Result<Option<Arc<dyn RecordTable>>> {
        Ok(None)
    }

    /// Whether most files have a [`table`](Self::table).
    fn has_tables(&self) -> bool {
        false
    }

    /// For a format that other tools index.
    fn index_files(&self) -> Option<&dyn IndexFiles> {
        None
    }

    /// If a record is nothing but the elements of one list, their size. The index then tells its length.
    fn element_size(&self, _file: &OpenFile) -> Option<u64> {
        None
    }

    /// For files that state their number of records, so that a slice need not index those that it has whole.
    fn stated_count(&self) -> Option<StatedCount> {
        None
    }

    /// How an index gets back to these records.
    fn random_access(&self, _run: &Run) -> RandomAccess {
        RandomAccess::Bytes
    }

    /// Whether [`random_access`](Self::random_access) is ever [`RandomAccess::Bytes`].
    fn has_ranges(&self) -> bool {
        true
    }

    /// Whether part of a chunk or a row group can be loaded in that part of its time and memory.
    fn splits_units(&self) -> bool {
        false
    }

    /// Whether its parser needs nothing of a record but its bytes, so that records from anywhere can make one block.
    fn has_plain_records(&self) -> bool {
        false
    }

    /// Whether a record only names files, which its parser opens. Then the bounds add up their sizes and hold no
    /// bytes, and any order is as cheap as the stored one.
    fn links_files(&self) -> bool {
        false
    }

    /// Completes a block of records that an index has found by their bytes.
    fn lay_out(&self, block: Block, _limits: &Limits, _index: &dyn FileIndex) -> Block {
        block
    }

    /// Whether a writer leaves a file of no bytes when it has no records.
    fn may_be_empty(&self) -> bool {
        self.is_text()
    }

    fn is_text(&self) -> bool {
        false
    }

    fn storage(&self, _field: &str) -> FieldStorage {
        FieldStorage::Inline
    }

    /// Whether each field of a record is a file of its own: bytes whose name tells what they are, and
    /// which can be read without the others.
    fn has_members(&self) -> bool {
        false
    }

    /// What our writer noted in this file about its members.
    fn member_note(&self, _input: Input) -> Option<MemberNote> {
        None
    }

    /// Whether values are stored as an `Example` has them: in flat lists of int64, float32 or bytes.
    fn holds_examples(&self) -> bool {
        false
    }

    /// Whether every field is a sequence of vectors.
    fn holds_vectors(&self) -> bool {
        false
    }

    /// Whether records are JSON objects: values nest and keep their shapes, but none is bytes. Such files often
    /// only describe the data beside them.
    fn holds_json(&self) -> bool {
        false
    }

    /// How the stored bytes of one record make a file in this format, if they do.
    fn record_file(&self) -> Option<RecordFile> {
        None
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Claim {
    None,
    /// Unless its content is that of another format.
    Likely,
    Sure,
}

/// What an index knows of its whole file.
pub(crate) trait FileIndex {
    fn survey(&self) -> Option<Survey>;

    /// Where the last record ends, if the index was built without checking the zeros in the file.
    fn unchecked_extent(&self) -> Option<u64>;

    /// Frames the file again, and gives the first error.
    fn recheck(&self, part: Recheck) -> Option<Error>;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Recheck {
    Start,
    Whole,
}

/// Tells where records lie without a pass over them.
pub(crate) trait OwnIndex {
    /// Gives `add` all records of an uncompressed file, in order and in any number of steps: their
    /// bounds as the framer has them, and how they are reached.
    fn list(&self, file: &Seekable, add: AddRecords<'_>) -> Result<()>;
}

pub(crate) type AddRecords<'a> = &'a mut dyn FnMut(&[u64], RandomAccess) -> Result<()>;

/// The files in which another tool lists where records lie.
pub(crate) trait IndexFiles {
    /// Of their names, the most common first.
    fn endings(&self) -> &'static [&'static str];

    /// As [`OwnIndex::list`]. It is an error if `index` is not of this `data`.
    fn list(&self, index: Input, data: &Seekable, add: AddRecords<'_>) -> Result<()>;
}

/// A file of one record.
#[derive(Clone, Copy)]
pub struct RecordFile {
    /// Without its dot.
    pub extension: &'static str,
    /// What must follow the record.
    pub trailer: &'static [u8],
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RandomAccess {
    /// A record is the bytes between its bounds.
    Bytes,
    /// Through [`Framer::skip_to`], which is cheap where a chunk or a row group starts. It `splits`
    /// one if it need not decode all records before.
    Framed { starts_unit: bool, splits: bool },
    /// Only by framing the whole file.
    FileStart,
}
