//! Bounds on what input may ask for.

use crate::error::{Error, ErrorKind, Result};

/// Bytes that one stored byte can decompress to: at best, zstd makes 4 of 128 KiB. Only Brotli does better.
pub(crate) const MOST_COMPRESSION: u64 = 32 << 10;

/// Of one value, steps included.
pub(crate) const MOST_DIMS: usize = 30;

/// Bounds far above real use. Input past one is refused with [`ErrorKind::Limit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in one stored record. 2 GiB by default.
    pub record_size: u64,
    /// Bytes in one decoded value. 2 GiB by default.
    pub value_size: u64,
    /// Bytes of values in one group. 8 GiB by default.
    pub group_size: u64,
    /// Fields in a dataset. 100,000 by default.
    pub fields: u64,
    /// Depth of nested structures in a record. 100 by default.
    pub nesting: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { record_size: 2 << 30, value_size: 2 << 30, group_size: 8 << 30, fields: 100_000, nesting: 100 }
    }
}

impl Limits {
    /// For a value that has passed its limits already.
    #[doc(hidden)]
    pub const NONE: Self = Self {
        record_size: u64::MAX,
        value_size: u64::MAX,
        group_size: u64::MAX,
        fields: u64::MAX,
        nesting: u64::MAX,
    };

    /// Sets a limit by its name.
    #[doc(hidden)]
    pub fn set(&mut self, name: &str, value: u64) -> Result<()> {
        *match name {
            "record_size" => &mut self.record_size,
            "value_size" => &mut self.value_size,
            "group_size" => &mut self.group_size,
            "fields" => &mut self.fields,
            "nesting" => &mut self.nesting,
            _ => {
                return Err(Error::argument(format!("there is no limit {name:?}"))
                    .remedy("The limits are record_size, value_size, group_size, fields and nesting"));
            }
        } = value;
        Ok(())
    }

    pub(crate) fn check_record(&self, size: u64) -> Result<()> {
        check(size, self.record_size, "record_size", "bytes in a record")
    }

    pub(crate) fn check_value(&self, size: u64) -> Result<()> {
        check(size, self.value_size, "value_size", "bytes in a decoded value")
    }

    pub(crate) fn check_group(&self, size: u64) -> Result<()> {
        check(size, self.group_size, "group_size", "bytes in a group")
    }

    pub(crate) fn check_fields(&self, count: usize) -> Result<()> {
        check(count as u64, self.fields, "fields", "fields")
    }

    pub(crate) fn check_nesting(&self, depth: usize) -> Result<()> {
        check(depth as u64, self.nesting, "nesting", "levels of nesting")
    }
}

#[inline]
fn check(found: u64, limit: u64, name: &str, what: &str) -> Result<()> {
    if found <= limit { Ok(()) } else { Err(past(found, limit, name, what)) }
}

#[cold]
fn past(found: u64, limit: u64, name: &str, what: &str) -> Error {
    Error::new(ErrorKind::Limit, format!("{found} {what} are past the limit of {limit}"))
        .remedy(format!("If the data is sound, raise it: limits={{{name:?}: ...}} (--max {name}=...)"))
}

/// For a limit that users cannot change.
pub(crate) fn check_size(found: u64, most: u64, what: &str) -> Result<()> {
    if found <= most {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Limit, format!("{found} {what} are past the fixed limit of {most}")))
}

pub(crate) fn check_dims(count: usize) -> Result<()> {
    check_size(count as u64, MOST_DIMS as u64, "dimensions")
}

/// Reads a size such as `4096`, `64MB` or `1.5 GiB`.
pub fn parse_size(text: &str) -> Result<u64> {
    text.trim().parse::<bytesize::ByteSize>().map(|size| size.as_u64()).map_err(|_| {
        Error::argument(format!("{text:?} is not a size")).remedy("Write it like 4096, 64MB or 2GiB")
    })
}
