//! A decompressed row to samples in the machine's byte order.

use super::page::{Page, Photometric, Predictor};
use crate::codec::raw::normalise;
use crate::schema::DType;

/// Undoes the byte order and the predictor in a row of whole samples.
pub(super) fn restore(page: &Page<'_>, row: &mut [u8], spare: &mut Vec<u8>) {
    let (dtype, stride) = (page.layout.dtype, page.chunk_samples());
    macro_rules! add_up {
        ($type:ty) => {{
            let samples = row.as_chunks_mut().0;
            for at in stride..samples.len() {
                let [before, step] = [samples[at - stride], samples[at]].map(<$type>::from_ne_bytes);
                samples[at] = before.wrapping_add(step).to_ne_bytes();
            }
        }};
    }
    if page.predictor == Predictor::FloatingPoint {
        // The row has the highest byte of every sample, then the second, and so on.
        add_up!(u8);
        (*row).clone_into(spare);
        for (place, bytes) in spare.chunks_exact(row.len() / dtype.size()).enumerate() {
            row.chunks_exact_mut(dtype.size()).zip(bytes).for_each(|(sample, byte)| sample[place] = *byte);
        }
        return normalise(row, dtype, true);
    }
    normalise(row, dtype, page.tags.big_endian);
    match (page.predictor, dtype.size()) {
        (Predictor::None, _) => {}
        (_, 1) => add_up!(u8),
        (_, 2) => add_up!(u16),
        (_, 4) => add_up!(u32),
        _ => add_up!(u64),
    }
}

/// Widens samples that are packed from the highest bit. As in a PNG, 1, 2 and 4 bits of colour span 0 to 255.
pub(super) fn unpack(page: &Page<'_>, row: &[u8], out: &mut Vec<u8>) {
    let (bits, most) = (page.bits, (1u64 << page.bits) - 1);
    let scale = if 8 % bits == 0 && page.photometric != Photometric::Palette { 255 / most } else { 1 };
    let (mut held, mut count) = (0u64, 0);
    out.clear();
    for &byte in row {
        (held, count) = (held << 8 | u64::from(byte), count + 8);
        while count >= bits {
            count -= bits;
            let sample = (held >> count & most) * scale;
            match page.layout.dtype {
                DType::UInt8 => out.push(sample as u8),
                DType::UInt16 => out.extend((sample as u16).to_ne_bytes()),
                _ => out.extend((sample as u32).to_ne_bytes()),
            }
        }
    }
}
