//! The arguments of a write.

use crate::io::Storage;
use crate::schema::Fields;

/// How to write records. Nothing appears at the target until all is written.
///
/// The target's ending chooses the format and the compression. With `%d`, it names shards.
///
/// ```
/// # std::env::set_current_dir("../..").unwrap();
/// # let out = tempfile::tempdir().unwrap();
/// let reviews = unspool::open("samples/reviews.tfrecord")?;
/// let options = unspool::WriteOptions::new().shard_records(100);
/// let written = options.write(out.path().join("train-%05d.parquet"), &reviews)?;
/// assert_eq!(unspool::open(out.path())?.count()?, written.records);
/// # Ok::<(), unspool::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WriteOptions {
    pub(super) format: Option<String>,
    pub(super) fields: Option<Fields>,
    pub(super) text: Vec<String>,
    pub(super) shard_size: Option<u64>,
    pub(super) shard_records: Option<u64>,
    pub(super) overwrite: bool,
    pub(super) threads: Option<usize>,
    pub(super) storage: Storage,
}

impl WriteOptions {
    /// All fields, on all cores, to files that do not exist yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The format, if the target's name does not tell it.
    pub fn format(self, format: impl Into<String>) -> Self {
        Self { format: Some(format.into()), ..self }
    }

    /// The fields to write. The sources of the declarations are fields of the data.
    pub fn fields(self, fields: Fields) -> Self {
        Self { fields: Some(fields), ..self }
    }

    /// Writes this field of bytes as text.
    pub fn text(mut self, field: impl Into<String>) -> Self {
        self.text.push(field.into());
        self
    }

    /// The most bytes in a shard: 256 MB, unless [`shard_records`](Self::shard_records) is given.
    pub fn shard_size(self, bytes: u64) -> Self {
        Self { shard_size: Some(bytes), ..self }
    }

    /// The most records in a shard.
    pub fn shard_records(self, records: u64) -> Self {
        Self { shard_records: Some(records), ..self }
    }

    /// Whether existing files are replaced, and surplus shards removed.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// The threads that encode and compress. One for each core by default.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets how a URL is reached, as [`Options::storage`](crate::Options::storage) does.
    pub fn storage(self, key: &str, value: &str) -> Self {
        Self { storage: self.storage.with(key, value), ..self }
    }
}
