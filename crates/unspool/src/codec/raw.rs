//! Bytes as elements, in place where the layout allows.

use std::io::Read;

use super::Context;
use crate::allowance;
use crate::buffer::Buffer;
use crate::column::{Column, Data, mark, row_span};
use crate::error::{Error, Partial};
use crate::limits::Limits;
use crate::schema::{DType, Dim, Field, Raw};
use crate::text::counted;

pub(super) fn decode(stored: Column, field: &Field, layout: &Raw, context: Context<'_>) -> Partial<Column> {
    let flat = elements(stored, field.stored_dtype.unwrap_or(field.dtype), layout, context.limits);
    flat.then(|flat| flat.cast(field.dtype)).then(|mut flat| {
        // Writers put an empty string where they have no value.
        if let Data::List { offsets, .. } = &flat.data
            && field.default.is_some()
            && !field.dims.iter().any(|dim| matches!(dim, Dim::Any | Dim::Fixed(0) | Dim::Listed { .. }))
        {
            (0..flat.len)
                .filter(|&row| row_span(offsets, row).is_empty())
                .for_each(|row| mark(&mut flat.missing, row));
        }
        flat.reshape(&field.dims, context.sizes)
    })
}

/// The content of a zlib stream in each row.
pub(super) fn inflate(stored: &Column, limits: &Limits) -> Partial<Column> {
    const STEP: usize = 32 << 10;
    let (mut values, mut offsets) = (Buffer::default(), vec![0]);
    let outcome = stored.each_string().try_for_each(|bytes| {
        let (mut stream, start) = (flate2::bufread::ZlibDecoder::new(bytes), values.len());
        while !bytes.is_empty() {
            let count = stream
                .read(values.try_reserve(STEP)?.spare(STEP))
                .map_err(|cause| Error::corrupt(format!("the zlib stream is damaged: {cause}")))?;
            values.advance::<u8>(count);
            limits.check_value((values.len() - start) as u64)?;
            allowance::take(count)?;
            if count == 0 {
                break;
            }
        }
        offsets.push(values.len() as i64);
        Ok(())
    });
    let mut good = Column::strings(false, values, offsets).with_missing(stored.missing.clone());
    good.truncate(usize::MAX);
    Partial { good, error: outcome.err() }
}

/// Brings stored elements to this machine's byte order, and bools to 0 and 1.
pub(super) fn normalise(bytes: &mut [u8], dtype: DType, big_endian: bool) {
    if big_endian != cfg!(target_endian = "big") {
        bytes.chunks_exact_mut(dtype.complex_part().unwrap_or(dtype).size()).for_each(<[u8]>::reverse);
    }
    if dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
}

/// Gives a flat list of elements for each row.
fn elements(stored: Column, dtype: DType, layout: &Raw, limits: &Limits) -> Partial<Column> {
    let size = if layout.bfloat16 { 2 } else { dtype.size() };
    let sized = match layout.fixed_length {
        Some(length) => stored
            .checked(|column, row| {
                let values = if let Data::List { offsets, .. } = &column.data {
                    row_span(offsets, row).len()
                } else {
                    1
                };
                limits.check_value(values.saturating_mul(length) as u64)?;
                allowance::take(values * length)
            })
            .then(|column| resize(column, length)),
        None => Partial::whole(stored),
    };
    let whole_elements = sized.map(join).then(|column| {
        column.checked(|column, row| {
            match column.offsets().map_or(0, |offsets| row_span(offsets, row).len()) {
                bytes if bytes % size == 0 => Ok(()),
                bytes => Err(Error::schema(format!(
                    "{} cannot be split into elements of {size} bytes",
                    counted(bytes, "byte")
                ))),
            }
        })
    });
    whole_elements.map(|column| {
        let Data::Strings { mut values, mut offsets, .. } = column.data else { unreachable!("joined") };
        offsets.iter_mut().for_each(|offset| *offset >>= size.ilog2());
        normalise(&mut values, if layout.bfloat16 { DType::UInt16 } else { dtype }, layout.big_endian);
        if layout.bfloat16 {
            let halves = std::mem::take(&mut values);
            let wide = values.append::<u32>(halves.len() / 2);
            wide.iter_mut()
                .zip(halves.typed::<u16>())
                .for_each(|(wide, &half)| *wide = u32::from(half) << 16);
        }
        Column::list(offsets, Column::scalars(dtype, values)).with_missing(column.missing)
    })
}

/// The values of a row already lie back to back, so only the offsets change.
fn join(column: Column) -> Column {
    let Data::List { offsets, items } = column.data else { return column };
    let Data::Strings { values, offsets: ends, .. } = items.data else { unreachable!("codecs read bytes") };
    Column::strings(false, values, offsets.iter().map(|&item| ends[item as usize]).collect())
        .with_missing(column.missing)
}

fn resize(column: Column, length: usize) -> Partial<Column> {
    let Data::Strings { values, offsets, .. } = &column.data else {
        return column.map_items(|items, _| resize(items, length));
    };
    let (mut out, mut ends) = (Buffer::with_capacity(column.len * length), vec![0]);
    for row in 0..column.len {
        if !column.is_missing(row) {
            let value = &values[row_span(offsets, row)];
            out.extend(&value[..value.len().min(length)]);
            out.push_zeros(length.saturating_sub(value.len()));
        }
        ends.push(out.len() as i64);
    }
    Partial::whole(Column::strings(false, out, ends).with_missing(column.missing))
}
