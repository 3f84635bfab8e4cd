//! One stored value as bytes or as an array.

use std::borrow::Cow;

use super::columns::Encoding;
use super::pil;
use crate::error::{Error, Result};
use crate::limits::check_dims;
use crate::schema::DType;

/// What a value, or an item of a list, comes to.
pub(super) struct Item<'a> {
    /// `Bytes` for any string.
    pub dtype: DType,
    pub bytes: Cow<'a, [u8]>,
}

fn string(bytes: &[u8]) -> Item<'_> {
    Item { dtype: DType::Bytes, bytes: bytes.into() }
}

impl Encoding {
    pub fn is_list(&self) -> bool {
        matches!(self, Self::List { .. })
    }

    /// Shows `visit` the value, or each of its items, with its shape. `shape` is only room for that.
    #[inline]
    pub fn each_item<'a>(
        &self,
        value: &'a [u8],
        shape: &mut Vec<usize>,
        mut visit: impl FnMut(Item<'a>, &[usize]) -> Result<()>,
    ) -> Result<()> {
        shape.clear();
        match self {
            Self::Bytes | Self::Opaque | Self::Text | Self::Json | Self::IntegerText => {
                visit(string(value), &[])
            }
            Self::FloatText => {
                let wrong =
                    |_| Error::damaged(format!("\"{:.40}\" is not a number", String::from_utf8_lossy(value)));
                let number: f64 = fast_float2::parse(value).map_err(wrong)?;
                visit(Item { dtype: DType::Float64, bytes: number.to_ne_bytes().to_vec().into() }, &[])
            }
            Self::Array { dtype, shape: stated } => {
                visit(array(value, *dtype, stated.as_deref(), shape)?, shape)
            }
            Self::Pixels => visit(pil::pixels(value, shape)?, shape),
            &Self::List { skipped, of_pixels } => {
                let items = value.get(skipped..).and_then(items);
                items
                    .ok_or_else(|| Error::damaged("the sizes of the list's items do not add up"))?
                    .into_iter()
                    .try_for_each(|item| {
                        if of_pixels {
                            visit(pil::pixels(item, shape)?, shape)
                        } else {
                            visit(string(item), &[])
                        }
                    })
            }
        }
    }
}

fn items(list: &[u8]) -> Option<Vec<&[u8]>> {
    let (count, rest) = list.split_first_chunk()?;
    let (sizes, mut rest) = rest.split_at_checked(4 * u32::from_le_bytes(*count) as usize)?;
    let item = |&size: &[u8; 4]| rest.split_off(..u32::from_le_bytes(size) as usize);
    sizes.as_chunks().0.iter().map(item).collect::<Option<_>>().filter(|_| rest.is_empty())
}

/// The width in bits, plus 1 if it is signed or 2 if it is a float.
fn coded_dtype(code: u8) -> Option<DType> {
    use DType::{Float16, Float32, Float64, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64};
    let all = [UInt8, Int8, UInt16, Int16, Float16, UInt32, Int32, Float32, UInt64, Int64, Float64];
    [8, 9, 16, 17, 18, 32, 33, 34, 64, 65, 66].into_iter().position(|it| it == code).map(|nth| all[nth])
}

/// A dtype byte, a byte `rank << 2 | w` with dimensions of 2^w bytes, and the elements. It lacks what its encoding states.
#[inline]
fn array<'a>(
    mut rest: &'a [u8],
    dtype: Option<DType>,
    stated: Option<&[usize]>,
    shape: &mut Vec<usize>,
) -> Result<Item<'a>> {
    let mut parse = || {
        let dtype = dtype.or_else(|| coded_dtype(*rest.split_off_first()?))?;
        if let Some(stated) = stated {
            shape.extend(stated);
        } else {
            let form = usize::from(*rest.split_off_first()?);
            let dims = rest.split_off(..(form >> 2) << (form & 3))?.chunks(1 << (form & 3));
            shape.extend(
                dims.map(|dim| dim.iter().rev().fold(0, |size, &byte| size << 8 | usize::from(byte))),
            );
        }
        // The writer refuses an array with no elements, whose other dimensions could be anything.
        let size = shape.iter().try_fold(dtype.size(), |size, &dim| size.checked_mul(dim))?;
        (size == rest.len() && (size > 0 || shape.len() == 1)).then_some(Item { dtype, bytes: rest.into() })
    };
    let item = parse().ok_or_else(|| Error::damaged("the array's dtype and shape do not match its size"))?;
    check_dims(shape.len()).map(|()| item)
}
