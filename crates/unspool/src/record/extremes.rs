//! What a file states of a field's values, by which a filter skips records without reading them.

use crate::schema::DType;

/// For single values. No value lies outside, but the ends need not occur.
pub(crate) struct Extremes<'a> {
    pub dtype: DType,
    /// Whether some may be missing.
    pub has_missing: bool,
    pub values: ValueRange<'a>,
}

/// The least and the greatest.
pub(crate) enum ValueRange<'a> {
    /// All are missing.
    None,
    Integers([i128; 2]),
    /// Any may be NaN besides.
    Floats([f64; 2]),
    Strings([&'a [u8]; 2]),
}
