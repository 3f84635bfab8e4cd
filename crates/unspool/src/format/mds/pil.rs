//! Pillow's raw pixels: a u32 each for the width, the height and the length of the mode's name, that name, and the rows.

use std::borrow::Cow;

use super::values::Item;
use crate::error::{Error, Result};
use crate::schema::DType;

/// As (height, width, channels), like every image.
pub(super) fn pixels<'a>(value: &'a [u8], shape: &mut Vec<usize>) -> Result<Item<'a>> {
    let damaged = || Error::damaged("the image's mode and size do not match its pixels");
    let (header, rest) = value.split_first_chunk::<12>().ok_or_else(damaged)?;
    let [width, height, length] = [0, 1, 2].map(|nth| u32::from_le_bytes(header.as_chunks().0[nth]) as usize);
    let (mode, stored) = rest.split_at_checked(length).ok_or_else(damaged)?;
    let (dtype, channels) = match mode {
        b"1" | b"L" | b"P" => (DType::UInt8, 1),
        b"LA" => (DType::UInt8, 2),
        b"RGB" => (DType::UInt8, 3),
        b"RGBA" | b"CMYK" => (DType::UInt8, 4),
        b"I;16" | b"I;16L" => (DType::UInt16, 1),
        b"I" => (DType::Int32, 1),
        b"F" => (DType::Float32, 1),
        _ => {
            let cause = format!("Pillow's mode \"{:.16}\" is not supported", String::from_utf8_lossy(mode));
            return Err(Error::format(cause).remedy("Read the field with dtype=\"bytes\""));
        }
    };
    let row = if mode == b"1" { width.div_ceil(8) } else { width * channels * dtype.size() };
    if stored.is_empty() || row.checked_mul(height) != Some(stored.len()) {
        return Err(damaged());
    }
    let bytes: Cow<'_, [u8]> = match mode {
        b"1" => stored
            .chunks(row)
            .flat_map(|row| (0..width).map(|x| 255 * (row[x / 8] >> (7 - x % 8) & 1)))
            .collect(),
        // Four channels would pass for RGBA. This is Pillow's own conversion.
        b"CMYK" => {
            let light =
                |ink: u8, black: u8| ((u32::from(255 - ink) * u32::from(255 - black) + 127) / 255) as u8;
            stored.as_chunks().0.iter().flat_map(|&[c, m, y, k]| [c, m, y].map(|ink| light(ink, k))).collect()
        }
        _ => stored.into(),
    };
    shape.clear();
    shape.extend([height, width, if mode == b"CMYK" { 3 } else { channels }]);
    Ok(Item { dtype, bytes })
}
