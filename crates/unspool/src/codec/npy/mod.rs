//! NumPy's `.npy` files.

mod header;
mod layout;

pub(crate) use header::{MAGIC, PREFIX, header_size};
pub(crate) use layout::{ArrayLayout, element_size, encode_header, number_descr, number_of};

use super::Context;
use super::arrays::{Arrays, decode_each};
use super::raw::normalise;
use crate::column::{Array, Column, Data, Items, Value};
use crate::error::{Error, Partial, Result};
use crate::schema::{ContentGuess, DType, Dim, Encoding, Field};
use header::{Element, Header};

/// `None` for an array that is no tensor, such as a structured one.
pub(crate) fn guess(head: &[u8]) -> Result<Option<ContentGuess>> {
    let Header { element, shape, .. } = Header::parse(head)?;
    let dims = shape.into_iter().map(Dim::Fixed).collect();
    Ok(element.map(|Element { dtype, .. }| ContentGuess {
        encoding: Encoding::Npy,
        dtype,
        dims,
        siblings: Vec::new(),
        is_photo: false,
        exceeds_rgb: false,
    }))
}

/// The dtype and the number of the elements, if they are little-endian and in row-major order.
pub(crate) fn flat_elements(head: &[u8]) -> Result<Option<(DType, usize)>> {
    let header = Header::parse(head)?;
    let element = header.element.as_ref().filter(|it| !it.big_endian && !header.is_transposed());
    Ok(element.map(|it| (it.dtype, header.count())))
}

pub(super) fn decode(file: &[u8], arrays: &mut Arrays<'_>) -> Result<()> {
    let header = Header::parse(file)?;
    push(&header, &file[header_size(file)..], arrays)
}

/// Decodes files whose two parts were read apart. The elements are not moved if none needs converting.
pub(crate) fn decode_apart(
    headers: &Column,
    mut elements: Column,
    field: &Field,
    context: Context<'_>,
) -> Partial<Column> {
    let fits = |(row, (header, data)): (usize, (&[u8], &[u8]))| {
        let fits = |header: Header| {
            let Element { dtype, size, big_endian } = header.element?;
            let is_native =
                big_endian == cfg!(target_endian = "big") && dtype != DType::Bool && !dtype.is_string();
            Some(
                is_native
                    && dtype == field.dtype
                    && !header.is_transposed()
                    && header.count().checked_mul(size)? == data.len(),
            )
        };
        headers.is_missing(row) || Header::parse(header).ok().and_then(fits) == Some(true)
    };
    if headers.each_string().zip(elements.each_string()).enumerate().all(fits)
        && let Data::Strings { values, .. } = &mut elements.data
    {
        let mut values = Some(std::mem::take(values));
        return decode_each(headers, field, context, 0, |header, arrays| {
            values.take().into_iter().for_each(|values| arrays.place(values));
            arrays.push_placed(field.dtype, &Header::parse(header)?.shape)
        });
    }
    let data: Vec<&[u8]> = elements.each_string().collect();
    decode_each(headers, field, context, elements.size(), |header, arrays| {
        push(&Header::parse(header)?, data[arrays.row()], arrays)
    })
}

fn push(header: &Header, data: &[u8], arrays: &mut Arrays<'_>) -> Result<()> {
    let unsupported =
        || Error::format("the array's dtype is not supported").remedy("Read the field with dtype=\"bytes\"");
    let Element { dtype, size, big_endian } = header.element.ok_or_else(unsupported)?;
    let needed = header.count().saturating_mul(size);
    if data.len() < needed {
        return Err(Error::corrupt(format!(
            "the array has {} bytes where its header says {needed}",
            data.len()
        )));
    }
    let element = |index: usize| &data[header.stored_index(index) * size..][..size];
    match dtype {
        DType::Bytes => arrays.push_strings(dtype, &header.shape, |index| {
            let padded = element(index);
            Ok(&padded[..padded.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)])
        }),
        DType::Str => arrays.push_strings(dtype, &header.shape, |index| {
            let read = if big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
            let text: Option<String> =
                element(index).as_chunks().0.iter().map(|&code| char::from_u32(read(code))).collect();
            let text = text.ok_or_else(|| Error::corrupt("a string in the array is not Unicode"))?;
            Ok(text.trim_end_matches('\0').to_owned())
        }),
        _ => arrays.push(dtype, &header.shape, |out| {
            if header.is_transposed() {
                out.chunks_exact_mut(size)
                    .enumerate()
                    .for_each(|(index, slot)| slot.copy_from_slice(element(index)));
            } else {
                out.copy_from_slice(&data[..needed]);
            }
            normalise(out, dtype, big_endian);
            Ok(())
        }),
    }
}

/// The file that `numpy.save` would write.
pub fn encode_npy(array: &Array<'_>) -> Vec<u8> {
    let descr = number_descr(array.dtype(), cfg!(target_endian = "big"));
    [&encode_header(&descr, array.shape()), array.bytes()].concat()
}

/// A vector of texts, unless it has other items or one that ends in NUL, which NumPy would drop.
pub(super) fn of_texts(items: Items<'_>) -> Option<Vec<u8>> {
    let text = |item| match item {
        Value::Str(text) if !text.ends_with('\0') => Some(text),
        _ => None,
    };
    let texts: Vec<&str> = items.map(text).collect::<Option<_>>()?;
    let width = texts.iter().map(|text| text.chars().count()).max().unwrap_or(0).max(1);
    let padded =
        texts.iter().flat_map(|text| text.chars().map(u32::from).chain(std::iter::repeat(0)).take(width));
    let header = encode_header(&format!("<U{width}"), &[texts.len()]);
    Some(header.into_iter().chain(padded.flat_map(u32::to_le_bytes)).collect())
}
