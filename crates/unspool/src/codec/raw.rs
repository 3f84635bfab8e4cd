//! Bytes as elements, in place where the layout allows.

use crate::buffer::Buffer;
use crate::column::{Column, Data, row_span};
use crate::error::{Error, Partial};
use crate::limits::Limits;
use crate::schema::{DType, Raw};
use crate::text::counted;

/// Gives a flat list of elements for each row.
pub(super) fn decode(stored: Column, dtype: DType, layout: &Raw, limits: &Limits) -> Partial<Column> {
    let size = if layout.bfloat16 { 2 } else { dtype.size() };
    let sized = match layout.fixed_length {
        Some(length) => stored
            .checked(|column, row| {
                let values = if let Data::List { offsets, .. } = &column.data {
                    row_span(offsets, row).len()
                } else {
                    1
                };
                limits.check_value(values.saturating_mul(length) as u64)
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
        if layout.big_endian != cfg!(target_endian = "big") {
            values.chunks_exact_mut(dtype.complex_part().map_or(size, DType::size)).for_each(<[u8]>::reverse);
        }
        if layout.bfloat16 {
            let halves = std::mem::take(&mut values);
            let wide = values.append::<u32>(halves.len() / 2);
            wide.iter_mut()
                .zip(halves.typed::<u16>())
                .for_each(|(wide, &half)| *wide = u32::from(half) << 16);
        }
        if dtype == DType::Bool {
            values.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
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
