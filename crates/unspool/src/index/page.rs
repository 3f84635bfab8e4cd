//! The bounds of some records: the first offset, the least size, and by how much each size exceeds that.

use std::ops::Range;

pub(super) const RECORDS: u64 = 512;

pub(super) fn encode(bounds: &[u64], out: &mut Vec<u8>) {
    let sizes = || bounds.windows(2).map(|pair| pair[1] - pair[0]);
    let (least, most) = (sizes().min().unwrap_or(0), sizes().max().unwrap_or(0));
    let width = [0, 1, 2, 4].into_iter().find(|width| (most - least) >> (8 * width) == 0).unwrap_or(8);
    out.extend(bounds[0].to_le_bytes());
    out.extend(least.to_le_bytes());
    out.push(width as u8);
    sizes().for_each(|size| out.extend(&(size - least).to_le_bytes()[..width]));
}

/// Adds the bounds of these rows to `out`.
pub(super) fn decode(page: &[u8], rows: Range<usize>, out: &mut Vec<u64>) -> Option<()> {
    let (start, page) = page.split_first_chunk()?;
    let (least, page) = page.split_first_chunk()?;
    let (start, least) = (u64::from_le_bytes(*start), u64::from_le_bytes(*least));
    let start = start.checked_add(least.checked_mul(rows.start as u64)?)?;
    match page.split_first()? {
        (0, _) => extend(start, least, rows.map(|_| 0), out),
        (1, excess) => decode_as::<1>(start, least, excess, rows, out),
        (2, excess) => decode_as::<2>(start, least, excess, rows, out),
        (4, excess) => decode_as::<4>(start, least, excess, rows, out),
        (8, excess) => decode_as::<8>(start, least, excess, rows, out),
        _ => None,
    }
}

fn decode_as<const WIDTH: usize>(
    start: u64,
    least: u64,
    excess: &[u8],
    rows: Range<usize>,
    out: &mut Vec<u64>,
) -> Option<()> {
    let widen = |bytes: &[u8; WIDTH]| {
        let mut word = [0; 8];
        word[..WIDTH].copy_from_slice(bytes);
        u64::from_le_bytes(word)
    };
    let (before, own) = excess.as_chunks().0.get(..rows.end)?.split_at(rows.start);
    // A page of narrow numbers adds up in 32 bits, of which a vector holds more.
    let passed = match WIDTH {
        1 | 2 => before.iter().map(|bytes| widen(bytes) as u32).sum::<u32>().into(),
        _ => before.iter().map(widen).fold(0, u64::wrapping_add),
    };
    extend(start.wrapping_add(passed), least, own.iter().map(widen), out)
}

fn extend(
    mut at: u64,
    least: u64,
    excess: impl ExactSizeIterator<Item = u64>,
    out: &mut Vec<u64>,
) -> Option<()> {
    out.reserve(excess.len() + 1);
    out.push(at);
    for excess in excess {
        at = at.checked_add(least)?.checked_add(excess)?;
        out.push(at);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_rows_come_back_at_every_width() {
        let mut random = fastrand::Rng::with_seed(7);
        for spread in [1, 200, 60_000, 1 << 31, 1 << 40] {
            let sizes = std::iter::repeat_with(|| 17 + random.u64(..spread)).take(513);
            let add = |end: &mut u64, size| {
                *end += size;
                Some(*end)
            };
            let (bounds, mut page) = (sizes.scan(99, add).collect::<Vec<_>>(), Vec::new());
            encode(&bounds, &mut page);
            for rows in [0..512, 0..1, 511..512, 100..300] {
                let mut out = Vec::new();
                decode(&page, rows.clone(), &mut out).unwrap();
                assert_eq!(out, bounds[rows.start..=rows.end]);
            }
        }
    }
}
