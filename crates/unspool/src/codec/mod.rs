//! Stored bytes to values. A codec knows nothing of the container that the bytes came in.

mod raw;

use crate::column::{Column, Sizes};
use crate::error::Partial;
use crate::limits::Limits;
use crate::schema::{Encoding, Field};

/// Decodes each row of `stored`: bytes, or a list of bytes that belong together.
pub(crate) fn decode(
    encoding: &Encoding,
    field: &Field,
    stored: Column,
    sizes: Sizes<'_>,
    limits: &Limits,
) -> Partial<Column> {
    match encoding {
        Encoding::Raw(layout) => {
            raw::decode(stored, field.dtype, layout, limits).then(|flat| flat.reshape(&field.dims, sizes))
        }
    }
}
