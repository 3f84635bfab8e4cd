//! Small integers as runs of one value, or packed to a few bits each. Levels and dictionary indices are stored so.

use crate::protobuf::varint;

/// The bytes of eight values of 32 bits, and those that the last load reads beyond them.
const WINDOW: usize = 40;

pub(super) enum HybridRun<'a> {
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
    mut visit: impl FnMut(usize, HybridRun<'a>) -> Option<()>,
) -> Option<()> {
    let (width, mut done) = (Some(width as usize).filter(|&width| width <= 32)?, 0);
    while done < total {
        let (header, rest) = varint::read(bytes)?;
        let count = usize::try_from(u32::try_from(header).ok()? >> 1).ok()?;
        if header & 1 == 0 {
            let (stored, mut value) = (rest.get(..width.div_ceil(8))?, [0; 4]);
            value[..stored.len()].copy_from_slice(stored);
            (count <= total - done).then_some(())?;
            visit(done, HybridRun::Repeated { value: u32::from_le_bytes(value), count })?;
            (bytes, done) = (&rest[stored.len()..], done + count);
        } else {
            // The last run is padded, or cut after its last value.
            let count = count.checked_mul(8)?.min(total - done);
            bytes = rest.get((count * width).div_ceil(8)..)?;
            visit(done, HybridRun::Packed { bytes: rest, count })?;
            done += count;
        }
    }
    Some(())
}

/// Fills `out` with the entries of `table` that the values name.
pub(super) fn look_up<T: Copy>(bytes: &[u8], width: u32, table: &[T], out: &mut [T]) -> Option<()> {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => look_up_packed::<T, $width>,)*
                _ => return None,
            }
        };
    }
    let packed =
        by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
    each_run(bytes, width, out.len(), |done, run| match run {
        HybridRun::Repeated { value, count } => {
            table.get(value as usize).map(|&it| out[done..][..count].fill(it))
        }
        HybridRun::Packed { bytes, count } => packed(bytes, table, &mut out[done..][..count]),
    })
}

/// With the width known, every offset and shift is a constant.
fn look_up_packed<T: Copy, const WIDTH: usize>(mut bytes: &[u8], table: &[T], out: &mut [T]) -> Option<()> {
    let entry = |window: &[u8; WINDOW], nth: usize| {
        let word = window[nth * WIDTH / 8..].first_chunk().copied().map_or(0, u64::from_le_bytes);
        table.get((word >> (nth * WIDTH % 8) & ((1 << WIDTH) - 1)) as usize).copied()
    };
    let (groups, mut done) = (out.as_chunks_mut::<8>().0, 0);
    for group in groups {
        let Some(window) = bytes.first_chunk() else { break };
        for (nth, out) in group.iter_mut().enumerate() {
            *out = entry(window, nth)?;
        }
        (bytes, done) = (&bytes[WIDTH..], done + 8);
    }
    for (nth, out) in out[done..].iter_mut().enumerate() {
        *out = entry(&padded(bytes.get(nth / 8 * WIDTH..)?), nth % 8)?;
    }
    Some(())
}

#[inline(never)]
fn padded(rest: &[u8]) -> [u8; WINDOW] {
    let (mut window, len) = ([0; WINDOW], rest.len().min(WINDOW));
    window[..len].copy_from_slice(&rest[..len]);
    window
}
