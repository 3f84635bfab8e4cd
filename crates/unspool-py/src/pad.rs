//! Padding lists to one length.

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Copies each list to the start of its row of `padded`, and marks it in `mask`. Values are given as their bytes.
#[pyfunction]
pub fn pad_rows(
    values: PyReadonlyArray1<'_, u8>,
    offsets: PyReadonlyArray1<'_, i64>,
    mut padded: PyReadwriteArray1<'_, u8>,
    mut mask: PyReadwriteArray1<'_, bool>,
) -> PyResult<()> {
    let (values, offsets) = (values.as_slice()?, offsets.as_slice()?);
    let (padded, mask) = (padded.as_slice_mut()?, mask.as_slice_mut()?);
    let mut copy = || {
        let (length, size) =
            (mask.len() / offsets.len().saturating_sub(1).max(1), padded.len() / mask.len().max(1));
        for (row, ends) in offsets.windows(2).enumerate() {
            let (start, end) = (usize::try_from(ends[0]).ok()?, usize::try_from(ends[1]).ok()?);
            mask[row * length..][..length].get_mut(..end.checked_sub(start)?)?.fill(true);
            let own = values.get(start.checked_mul(size)?..end.checked_mul(size)?)?;
            padded[row * length * size..][..own.len()].copy_from_slice(own);
        }
        Some(())
    };
    copy().ok_or_else(|| PyValueError::new_err("the offsets do not fit the values"))
}
