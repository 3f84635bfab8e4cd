//! What `tf.io.serialize_tensor` and `tf.make_tensor_proto` write.

use super::arrays::Arrays;
use crate::column::Array;
use crate::error::{Error, Result};
use crate::limits::{Limits, check_dims};
use crate::protobuf::{Wire, malformed, next_field, push_head, varint};
use crate::schema::{ContentGuess, DType, Dim, Encoding};

const BFLOAT16: u64 = 14;
const CONTENT: u64 = 4;

/// The dtype of a code, and the field that lists its values where `CONTENT` is not used.
fn dtype_of(code: u64) -> Option<(DType, u64)> {
    Some(match code {
        1 => (DType::Float32, 5),
        2 => (DType::Float64, 6),
        3 => (DType::Int32, 7),
        4 => (DType::UInt8, 7),
        5 => (DType::Int16, 7),
        6 => (DType::Int8, 7),
        7 => (DType::Bytes, 8),
        8 => (DType::Complex64, 9),
        9 => (DType::Int64, 10),
        10 => (DType::Bool, 11),
        BFLOAT16 => (DType::Float32, 13),
        17 => (DType::UInt16, 7),
        18 => (DType::Complex128, 12),
        19 => (DType::Float16, 13),
        22 => (DType::UInt32, 16),
        23 => (DType::UInt64, 17),
        _ => return None,
    })
}

/// All that comes before the elements.
pub(super) fn header(array: &Array<'_>) -> Vec<u8> {
    let code = (1..32).find(|&code| dtype_of(code).is_some_and(|(dtype, _)| dtype == array.dtype()));
    let mut dims = Vec::new();
    for &size in array.shape() {
        push_head(&mut dims, 0x12, 1 + varint::size(size as u64));
        push_head(&mut dims, 0x08, size);
    }
    let mut out = vec![0x08, code.unwrap_or_default() as u8];
    push_head(&mut out, 0x12, dims.len());
    out.extend(dims);
    push_head(&mut out, 0x22, array.bytes().len());
    out
}

struct Tensor<'a> {
    dtype: DType,
    is_bfloat16: bool,
    shape: Vec<usize>,
    content: &'a [u8],
    listed: Vec<Wire<'a>>,
    has_other_fields: bool,
}

impl<'a> Tensor<'a> {
    fn parse(mut message: &'a [u8], limits: &Limits) -> Result<Self> {
        let (mut code, mut shape, mut content, mut rest) = (0, Vec::new(), &[][..], Vec::new());
        while let Some(field) = next_field(&mut message, limits)? {
            match field {
                (1, Wire::Varint(found)) => code = found,
                (2, Wire::Delimited(dims)) => read_shape(dims, &mut shape, limits)?,
                (3, Wire::Varint(_)) => {}
                (CONTENT, Wire::Delimited(found)) => content = found,
                other => rest.push(other),
            }
        }
        let unknown = || {
            Error::format(format!("this is no serialized tensor, or its dtype code {code} is not supported"))
        };
        let (dtype, list) = dtype_of(code).ok_or_else(unknown)?;
        let listed: Vec<Wire<'a>> =
            rest.iter().filter(|(number, _)| *number == list).map(|(_, payload)| *payload).collect();
        let tensor = Self {
            dtype,
            is_bfloat16: code == BFLOAT16,
            shape,
            content,
            has_other_fields: listed.len() < rest.len(),
            listed,
        };
        let size = tensor.shape.iter().fold(tensor.stored_size(), |size, &dim| size.saturating_mul(dim));
        if !content.is_empty() && content.len() != size {
            return Err(Error::corrupt(format!(
                "the serialized tensor has {} bytes where its shape takes {size}",
                content.len()
            )));
        }
        Ok(tensor)
    }

    fn stored_size(&self) -> usize {
        if self.is_bfloat16 { 2 } else { self.dtype.size() }
    }

    /// The listed numbers as little-endian elements.
    fn listed_bytes(&self) -> Result<Vec<u8>> {
        let size = self.stored_size();
        let is_fixed = !self.is_bfloat16
            && (matches!(self.dtype, DType::Float32 | DType::Float64) || self.dtype.complex_part().is_some());
        let mut out = Vec::new();
        for payload in &self.listed {
            match *payload {
                Wire::Delimited(run) | Wire::Fixed32(run) | Wire::Fixed64(run) if is_fixed => out.extend(run),
                Wire::Varint(value) if !is_fixed => out.extend(&value.to_le_bytes()[..size]),
                Wire::Delimited(mut run) => {
                    while !run.is_empty() {
                        let (value, rest) = varint::read(run)
                            .ok_or_else(|| malformed("a packed list ends inside a number"))?;
                        out.extend(&value.to_le_bytes()[..size]);
                        run = rest;
                    }
                }
                _ => {}
            }
        }
        if out.len() % size == 0 { Ok(out) } else { Err(malformed("a packed list ends inside a number")) }
    }
}

fn read_shape(mut message: &[u8], shape: &mut Vec<usize>, limits: &Limits) -> Result<()> {
    let unknown = || Error::corrupt("the serialized tensor has an unknown shape");
    while let Some(field) = next_field(&mut message, limits)? {
        let (2, Wire::Delimited(mut dim)) = field else { return Err(unknown()) };
        let mut size = 0;
        while let Some(field) = next_field(&mut dim, limits)? {
            if let (1, Wire::Varint(found)) = field {
                size = found as i64;
            }
        }
        shape.push(size.try_into().map_err(|_| unknown())?);
        check_dims(shape.len())?;
    }
    Ok(())
}

pub(super) fn sniff(bytes: &[u8], limits: &Limits) -> Option<ContentGuess> {
    let tensor = Tensor::parse(bytes, limits).ok().filter(|tensor| !tensor.has_other_fields)?;
    // Other messages that start with a number and a submessage have no values to show.
    let has_values = !tensor.content.is_empty() || !tensor.listed.is_empty() || tensor.shape.contains(&0);
    let dims = tensor.shape.into_iter().map(Dim::Fixed).collect();
    has_values.then_some(ContentGuess {
        encoding: Encoding::TensorProto,
        dtype: tensor.dtype,
        dims,
        siblings: Vec::new(),
        is_photo: false,
        exceeds_rgb: false,
    })
}

/// As in TensorFlow, a short list repeats its last value, and an empty one means zeros.
pub(super) fn decode(bytes: &[u8], arrays: &mut Arrays<'_>) -> Result<()> {
    let tensor = Tensor::parse(bytes, arrays.context.limits)?;
    if tensor.dtype == DType::Bytes {
        return arrays.push_strings(DType::Bytes, &tensor.shape, |index| {
            match tensor.listed.get(index).or(tensor.listed.last()) {
                Some(Wire::Delimited(string)) => Ok(*string),
                _ => Ok(&[][..]),
            }
        });
    }
    let listed = tensor.listed_bytes()?;
    let (stored, size) =
        (if tensor.content.is_empty() { &listed } else { tensor.content }, tensor.stored_size());
    arrays.push(tensor.dtype, &tensor.shape, |out| {
        if stored.len() == out.len() && !tensor.is_bfloat16 {
            out.copy_from_slice(stored);
        } else {
            let last = stored.rchunks(size).next().unwrap_or(&[0; 16][..size]);
            for (slot, element) in out
                .chunks_exact_mut(tensor.dtype.size())
                .zip(stored.chunks(size).chain(std::iter::repeat(last)))
            {
                let (low, high) = slot.split_at_mut(slot.len() - size);
                low.fill(0);
                high.copy_from_slice(element);
            }
        }
        super::raw::normalise(out, tensor.dtype, false);
        Ok(())
    })
}
