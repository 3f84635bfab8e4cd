//! One error type that says where, why and what to do.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::text::{printable, public_name};

/// The result of anything that can fail in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The data is damaged or truncated.
    Corrupt,
    /// A record or a declaration disagrees with the schema.
    Schema,
    /// The file is not in this format, or in none that is supported.
    Format,
    /// The data is past one of the [`Limits`](crate::Limits).
    Limit,
    /// A file is missing, or a pattern matches nothing.
    NotFound,
    /// The operating system reported an error.
    Io,
    /// An argument makes no sense, whatever the data.
    Argument,
}

/// An error, with the file, record, offset and field where they are known.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    cause: String,
    remedy: Option<String>,
    path: Option<PathBuf>,
    record: Option<u64>,
    offset: Option<u64>,
    decompressed: bool,
    key: Option<String>,
    field: Option<String>,
    os_code: Option<i32>,
    outgrew_sample: bool,
    outgrew_allowance: bool,
    /// The records that it makes unreadable, if it lies in what several share.
    costs: Option<Range<u64>>,
    earlier: Earlier,
    splits: Vec<String>,
}

/// What an error means for the records of its file that were delivered before it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Earlier {
    Sound,
    /// They came out of a damaged stream, so it depends on whether they have checksums of their own.
    Unchecked,
    /// They came out of a damaged stream, and have no checksums.
    MaybeWrong,
    /// Nothing is damaged, but they are not whole.
    Partial,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            cause: cause.into(),
            remedy: None,
            path: None,
            record: None,
            offset: None,
            decompressed: false,
            key: None,
            field: None,
            os_code: None,
            outgrew_sample: false,
            outgrew_allowance: false,
            costs: None,
            earlier: Earlier::Sound,
            splits: Vec::new(),
        }))
    }

    pub(crate) fn corrupt(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, cause)
    }

    /// Damage to the stored bytes themselves, which no option mends.
    pub(crate) fn damaged(cause: impl Into<String>) -> Self {
        Self::corrupt(cause).remedy("Copy, download or write the file again")
    }

    pub(crate) fn schema(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Schema, cause)
    }

    pub(crate) fn format(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Format, cause)
    }

    pub(crate) fn argument(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Argument, cause)
    }

    /// Of a kind that is never skipped as damage.
    #[cfg(not(all(feature = "audio", feature = "images", feature = "parquet", feature = "remote")))]
    pub(crate) fn lacks_feature(name: &str) -> Self {
        Self::argument(format!("this program was built without the feature {name:?} of unspool"))
            .remedy("Turn it on in Cargo.toml")
    }

    /// The system has no more to give, which says nothing against the data.
    pub(crate) fn out_of_memory(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, format!("there is not enough memory for {what}"))
            .with_os_code(rustix::io::Errno::NOMEM.raw_os_error())
            .remedy("Give the process more, or use fewer threads or smaller batches")
    }

    pub(crate) fn past_allowance(bytes: usize) -> Self {
        let size = bytesize::ByteSize(bytes as u64).display().si();
        let mut error = Self::new(ErrorKind::Io, format!("decoding takes {size}"));
        error.0.outgrew_allowance = true;
        error
    }

    /// Whether decoding was not begun, because the scan has too little memory for it.
    #[doc(hidden)]
    pub fn outgrew_allowance(&self) -> bool {
        self.0.outgrew_allowance
    }

    pub(crate) fn with_splits(mut self, splits: &[&str]) -> Self {
        self.0.splits = splits.iter().map(|&name| name.to_owned()).collect();
        self
    }

    /// The splits to choose from, if none was chosen.
    pub fn splits(&self) -> &[String] {
        &self.0.splits
    }

    /// Says what to do, unless a lower layer already did.
    pub(crate) fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy.get_or_insert_with(|| remedy.into());
        self
    }

    /// For a layer that knows better than the lower one.
    pub(crate) fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.0.remedy = Some(remedy.into());
        self
    }

    /// Where no argument takes limits, takes back the advice to raise one.
    pub(crate) fn at_fixed_limit(mut self) -> Self {
        self.0.remedy.take_if(|_| self.0.kind == ErrorKind::Limit);
        self
    }

    pub(crate) fn in_file(mut self, path: &Path) -> Self {
        self.0.path = Some(public_name(path));
        self
    }

    pub(crate) fn or_in_file(self, path: &Path) -> Self {
        if self.0.path.is_some() { self } else { self.in_file(path) }
    }

    pub(crate) fn at(mut self, record: u64, offset: u64, decompressed: bool) -> Self {
        self.0.record = Some(record);
        self.0.offset = Some(offset);
        self.0.decompressed = decompressed;
        self
    }

    /// For a record that is being written, and so has no offset.
    pub(crate) fn in_record(mut self, record: u64) -> Self {
        self.0.record = Some(record);
        self
    }

    pub(crate) fn with_os_code(mut self, code: i32) -> Self {
        self.0.os_code = Some(code);
        self
    }

    pub(crate) fn with_key(mut self, key: Option<String>) -> Self {
        self.0.key = key;
        self
    }

    pub(crate) fn in_field(mut self, name: &str) -> Self {
        self.0.field = Some(name.to_owned());
        self
    }

    /// Adds a place that only some formats have, such as a line.
    pub(crate) fn within(mut self, place: String) -> Self {
        self.0.cause = format!("{place}: {}", self.0.cause);
        self
    }

    /// Marks a record that contradicts a schema which was guessed from a sample.
    pub(crate) fn beyond_sample(mut self) -> Self {
        self.0.outgrew_sample = true;
        self.remedy("The schema was inferred from a sample: open with infer=\"all\" (--infer all), or declare the field")
    }

    /// For a skipped error after which no further record can be found.
    pub(crate) fn ending_its_file(mut self) -> Self {
        self.0.cause += "; the rest of the file is left out";
        self
    }

    /// For damage to a compressed stream, whose output may have been wrong long before it was detected.
    pub(crate) fn mark_earlier_unchecked(mut self) -> Self {
        self.0.earlier = Earlier::Unchecked;
        self
    }

    pub(crate) fn is_earlier_unchecked(&self) -> bool {
        self.0.earlier == Earlier::Unchecked
    }

    /// Adds that earlier records may be wrong too, after
    /// [`mark_earlier_unchecked`](Self::mark_earlier_unchecked) in a format with no checksums.
    pub(crate) fn note_if_earlier_unchecked(mut self) -> Self {
        if self.is_earlier_unchecked() {
            self.0.earlier = Earlier::MaybeWrong;
            self.0.cause += "; records before it may be wrong too";
        }
        self
    }

    /// For an error that shows delivered records to be incomplete, so that it is never skipped.
    pub(crate) fn mark_earlier_incomplete(mut self) -> Self {
        self.0.earlier = Earlier::Partial;
        self
    }

    pub(crate) fn is_earlier_incomplete(&self) -> bool {
        self.0.earlier == Earlier::Partial
    }

    /// Whether no record of its file can be trusted.
    #[doc(hidden)]
    pub fn taints_file(&self) -> bool {
        matches!(self.0.earlier, Earlier::MaybeWrong | Earlier::Partial)
    }

    /// For damage to something that several records share, such as a page.
    pub(crate) fn with_lost_records(mut self, records: Range<u64>) -> Self {
        self.0.costs = Some(records);
        self
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.0.costs.is_some()
    }

    /// For a skipped error: the same error for each of the records that share it.
    pub(crate) fn for_all_it_costs(mut self) -> Self {
        if let Some(Range { start, end }) = self.0.costs {
            self.0.record = Some(start);
            self.0.cause += &format!("; records {start} to {} are left out", end - 1);
        }
        self
    }

    /// The kind of error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file with the error.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The record with the error, counted from 0 in its file.
    pub fn record(&self) -> Option<u64> {
        self.0.record
    }

    /// Where that record starts; in a compressed file, after decompression.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    /// The field with the error.
    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// What is wrong, without where.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The operating system's error number.
    pub fn os_code(&self) -> Option<i32> {
        self.0.os_code
    }

    /// Whether inferring the schema from all records may mend this.
    #[doc(hidden)]
    pub fn outgrew_sample(&self) -> bool {
        self.0.outgrew_sample
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let it = &self.0;
        let unit = if it.decompressed { " after decompression" } else { "" };
        let place: Vec<String> = [
            it.path.as_ref().map(|path| path.display().to_string()),
            it.record.map(|record| format!("record {record}")),
            it.offset.map(|offset| format!("offset {offset}{unit}")),
            it.key.as_ref().map(|key| format!("key {key:?}")),
            it.field.as_ref().map(|field| format!("field {field:?}")),
        ]
        .into_iter()
        .flatten()
        .collect();
        let mut text = place.join(", ");
        if !text.is_empty() {
            text += ": ";
        }
        text += &it.cause;
        if let Some(remedy) = &it.remedy {
            text = format!("{text}. {remedy}");
        }
        out.write_str(&printable(&text))
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::OutOfMemory => return Self::out_of_memory("reading it"),
            _ => ErrorKind::Io,
        };
        let mut result = Self::new(kind, error.to_string());
        result.0.os_code = error.raw_os_error();
        result
    }
}

/// All that was good before an error. The error concerns the first row that is not there.
pub(crate) struct Partial<T> {
    pub good: T,
    pub error: Option<Error>,
}

impl<T> Partial<T> {
    /// All of it, or else `nothing` before the error.
    pub fn all_or(result: Result<T>, nothing: impl FnOnce() -> T) -> Self {
        result.map_or_else(|error| Self { good: nothing(), error: Some(error) }, Self::whole)
    }

    pub fn whole(good: T) -> Self {
        Self { good, error: None }
    }

    /// Runs the next step on the good rows. An error there is in an earlier row, so it wins.
    pub fn then<U>(self, step: impl FnOnce(T) -> Partial<U>) -> Partial<U> {
        let next = step(self.good);
        Partial { good: next.good, error: next.error.or(self.error) }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Partial<U> {
        Partial { good: change(self.good), error: self.error }
    }

    pub fn into_result(self) -> Result<T> {
        self.error.map_or(Ok(self.good), Err)
    }
}
