//! Small integers as runs of one value, or packed to a few bits each. Levels and dictionary indices are stored so.

use crate::protobuf::varint;

/// Values that are unpacked at a time.
const UNPACKED: usize = 512;
/// The bytes of eight values of 32 bits, and those that the last load reads beyond them.
const WINDOW: usize = 40;

pub(super) enum Run<'a> {
    Repeated {
        value: u32,
        count: usize,
    },
    /// `bytes` go on past the run, so that they can be loaded by words.
    Packed {
        bytes: &'a [u8],
        count: usize,
    },
}

/// Shows `visit` runs of `total` values in all, each with the number of values before it.
pub(super) fn each_run<'a>(
    mut bytes: &'a [u8],
    width: u32,
    total: usize,
    mut visit: impl FnMut(usize, Run<'a>) -> Option<()>,
) -> Option<()> {
    let (width, mut done) = (Some(width as usize).filter(|&width| width <= 32)?, 0);
    while done < total {
        let (header, rest) = varint::read(bytes)?;
        let count = usize::try_from(u32::try_from(header).ok()? >> 1).ok()?;
        if header & 1 == 0 {
            let (stored, mut value) = (rest.get(..width.div_ceil(8))?, [0; 4]);
            value[..stored.len()].copy_from_slice(stored);
            (count <= total - done).then_some(())?;
            visit(done, Run::Repeated { value: u32::from_le_bytes(value), count })?;
            (bytes, done) = (&rest[stored.len()..], done + count);
        } else {
            // The last run is padded, or cut after its last value.
            let count = count.checked_mul(8)?.min(total - done);
            bytes = rest.get((count * width).div_ceil(8)..)?;
            visit(done, Run::Packed { bytes: rest, count })?;
            done += count;
        }
    }
    Some(())
}

/// Fills `out` with the entries of `table` that the values name.
pub(super) fn look_up<T: Copy>(bytes: &[u8], width: u32, table: &[T], out: &mut [T]) -> Option<()> {
    let mut indices = [0; UNPACKED];
    each_run(bytes, width, out.len(), |done, run| {
        match run {
            Run::Repeated { value, count } => out[done..][..count].fill(*table.get(value as usize)?),
            Run::Packed { bytes, count } => {
                for (nth, out) in out[done..][..count].chunks_mut(UNPACKED).enumerate() {
                    let indices = &mut indices[..out.len().next_multiple_of(8)];
                    unpack(&bytes[nth * UNPACKED / 8 * width as usize..], width, indices);
                    for (out, &index) in out.iter_mut().zip(&*indices) {
                        *out = *table.get(index as usize)?;
                    }
                }
            }
        }
        Some(())
    })
}

/// Whole groups of eight. Bytes past the end count as zeros.
fn unpack(bytes: &[u8], width: u32, out: &mut [u32]) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => unpack_as::<$width>(bytes, out),)*
                _ => out.fill(0),
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32)
}

/// With the width known, every offset and shift is a constant.
fn unpack_as<const WIDTH: usize>(bytes: &[u8], out: &mut [u32]) {
    let group = |window: &[u8; WINDOW]| {
        std::array::from_fn(|nth| {
            let word = window[nth * WIDTH / 8..].first_chunk().copied().map_or(0, u64::from_le_bytes);
            (word >> (nth * WIDTH % 8) & ((1 << WIDTH) - 1)) as u32
        })
    };
    for (nth, out) in out.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let rest = bytes.get(nth * WIDTH..).unwrap_or_default();
        *out = match rest.first_chunk() {
            Some(window) => group(window),
            None => group(&padded(rest)),
        };
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u8; WINDOW] {
    let mut window = [0; WINDOW];
    window[..rest.len()].copy_from_slice(rest);
    window
}
