//! NumPy's `.npy` files.

use crate::column::Array;
use crate::schema::DType;
use crate::text::shape_text;

const MAGIC: &[u8] = b"\x93NUMPY";

fn letter(dtype: DType) -> char {
    if dtype == DType::Bool { 'b' } else { dtype.name().as_bytes()[0].into() }
}

/// The file that `numpy.save` would write.
pub fn encode_npy(array: &Array<'_>) -> Vec<u8> {
    let (dtype, shape) = (array.dtype(), shape_text(array.shape()));
    let order = match dtype.size() {
        1 => '|',
        _ if cfg!(target_endian = "big") => '>',
        _ => '<',
    };
    let header = format!(
        "{{'descr': '{order}{}{}', 'fortran_order': False, 'shape': {shape}, }}",
        letter(dtype),
        dtype.size()
    );
    let length = (MAGIC.len() + 4 + header.len() + 1).next_multiple_of(64) - MAGIC.len() - 4;
    let header = format!("{header:<0$}\n", length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), header.as_bytes(), array.bytes()].concat()
}
