//! Another dtype for the same values.

use super::{Column, Data, row_span};
use crate::buffer::Buffer;
use crate::error::{Error, Partial};
use crate::schema::{DType, Element, Number, with_number_type};

impl Column {
    /// Stops at a number that does not fit, or at bytes that are not text.
    pub(crate) fn cast(mut self, to: DType) -> Partial<Self> {
        let (dtype, values) = match &mut self.data {
            Data::List { .. } => return self.map_items(|items, _| items.cast(to)),
            Data::Strings { text, .. } if *text || to != DType::Str => {
                *text = to == DType::Str;
                return Partial::whole(self);
            }
            Data::Strings { .. } => return self.into_text(),
            Data::Dense { dtype, values, .. }
            | Data::Tensors { dtype, values, .. }
            | Data::Sparse { dtype, values, .. } => (dtype, values),
        };
        if *dtype == to {
            return Partial::whole(self);
        }
        let mut converted = Buffer::default();
        let mismatch = append_cast(values, *dtype, to, &mut converted).err();
        (*dtype, *values) = (to, converted);
        let error = mismatch.map(|(element, error)| {
            self.truncate(match &self.data {
                Data::Dense { shape, .. } => element / shape.iter().product::<usize>().max(1),
                _ => {
                    self.offsets().map_or(0, |ends| ends[1..].partition_point(|&end| end as usize <= element))
                }
            });
            error
        });
        Partial { good: self, error }
    }

    /// For unsigned numbers that were stored in the bits of signed ones.
    pub(crate) fn take_as_unsigned(&mut self) {
        match &mut self.data {
            Data::List { items, .. } => items.take_as_unsigned(),
            Data::Dense { dtype: dtype @ DType::Int64, .. } => *dtype = DType::UInt64,
            _ => {}
        }
    }

    fn into_text(mut self) -> Partial<Self> {
        let Data::Strings { text, values, offsets } = &mut self.data else {
            unreachable!("only bytes become text")
        };
        *text = true;
        if super::is_text(values, offsets) {
            return Partial::whole(self);
        }
        self.checked(|column, row| {
            let Data::Strings { values, offsets, .. } = &column.data else { return Ok(()) };
            str::from_utf8(&values[row_span(offsets, row)]).map(drop).map_err(|error| {
                Error::schema(format!("the value is not UTF-8 text at its byte {}", error.valid_up_to()))
                    .remedy("Declare it with dtype=\"bytes\"")
            })
        })
    }
}

/// `number` as an element of `dtype`, whose Rust type is `T`.
#[inline]
pub(super) fn cast_number<T: Element>(number: Number, dtype: DType) -> Option<T> {
    T::from_number(number).filter(|fitted| dtype != DType::Bool || fitted.number() <= Number::Int(1))
}

/// Adds aligned elements to `out` in another dtype. An error has the first one that does not fit.
pub(crate) fn append_cast(
    bytes: &[u8],
    from: DType,
    to: DType,
    out: &mut Buffer,
) -> Result<(), (usize, Error)> {
    let refuse = || Err((0, Error::schema(format!("{from} cannot be read as {to}"))));
    if let (Some(from), Some(to)) = (from.complex_part(), to.complex_part()) {
        return append_cast(bytes, from, to, out).map_err(|(at, error)| (at / 2, error));
    }
    if bytes.is_empty() {
        return Ok(());
    }
    if from == DType::Int64 && narrow(bytemuck::cast_slice(bytes), to, out) {
        return Ok(());
    }
    with_number_type!(from,
        S => with_number_type!(to, T => convert::<S, T>(bytemuck::cast_slice(bytes), to, out), _ => refuse()),
        _ => refuse())
}

/// For tokens, which an `Example` has as int64. False, with nothing added, unless `to` is an integer that all fit.
fn narrow(source: &[i64], to: DType, out: &mut Buffer) -> bool {
    macro_rules! to {
        ($type:ty) => {{
            // A shift and no comparison, which x86-64 has for such vectors only as an extension.
            let mut excess = 0;
            for (slot, &element) in out.spare::<$type>(source.len()).iter_mut().zip(source) {
                excess |= element.wrapping_sub(<$type>::MIN.into()) as u64 >> <$type>::BITS;
                *slot = element as $type;
            }
            out.advance::<$type>(if excess == 0 { source.len() } else { 0 });
            excess == 0
        }};
    }
    match to {
        DType::Int32 => to!(i32),
        DType::UInt32 => to!(u32),
        DType::Int16 => to!(i16),
        DType::UInt16 => to!(u16),
        DType::UInt8 => to!(u8),
        _ => false,
    }
}

fn convert<S: Element, T: Element>(source: &[S], to: DType, out: &mut Buffer) -> Result<(), (usize, Error)> {
    let mut all_fit = true;
    // No early exit, so that the loop vectorises.
    for (slot, element) in out.append::<T>(source.len()).iter_mut().zip(source) {
        let fitted = cast_number(element.number(), to);
        all_fit &= fitted.is_some();
        *slot = fitted.unwrap_or(T::zeroed());
    }
    let mismatch = (!all_fit)
        .then(|| source.iter().position(|element| cast_number::<T>(element.number(), to).is_none()));
    let error = |at: usize| (at, Error::schema(format!("{} does not fit {to}", source[at].number())));
    mismatch.flatten().map(error).map_or(Ok(()), Err)
}
