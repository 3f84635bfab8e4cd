//! Snappy's raw format: a length, and then literals and copies of earlier output.
//!
//! In text these alternate every few bytes and at random, so a decoder that branches on which comes next spends most
//! of its time on wrong guesses. This one moves a fixed number of bytes for either, from a place that it selects.
//! A 64-bit number is mostly a literal of its low bytes and a copy of the rest, which are joined in a register.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::protobuf::varint;

/// The bytes that are moved for a short element, whatever its length.
const MOVED: usize = 32;
const LONGEST_COPY: usize = 64;

/// What a tag says of a short element.
#[derive(Clone, Copy)]
struct Short {
    len: u8,
    /// The bits of a copy's offset that the tag has, and those that the next two bytes have.
    high: u16,
    mask: u16,
    /// Below this offset a copy overlaps its own output. No offset reaches it unless the element is short.
    least_offset: u32,
}

static SHORT: [Short; 256] = {
    let mut all = [Short { len: 0, high: 0, mask: 0, least_offset: u32::MAX }; 256];
    let mut tag = 0;
    while tag < 256 {
        let (len, high, mask) = match tag & 3 {
            0 => (tag / 4 + 1, 0, 0),
            1 => (tag / 4 % 8 + 4, tag / 32 * 256, 0xff),
            _ => (tag / 4 + 1, 0, 0xffff),
        };
        if len <= MOVED && tag & 3 != 3 {
            let least_offset = if tag & 3 == 0 { 0 } else { len as u32 };
            all[tag] = Short { len: len as u8, high: high as u16, mask, least_offset };
        }
        tag += 1;
    }
    all
};

/// `None` unless it fills `out` exactly.
pub fn decompress(input: &[u8], out: &mut [u8], has_strings: bool) -> Option<()> {
    let (len, input) = varint::read(input)?;
    (len == out.len() as u64).then_some(())?;
    let (mut read, mut filled) = (0, 0);
    let short_elements = if has_strings { of_strings } else { of_numbers };
    while read < input.len() {
        (read, filled) = short_elements(input, read, out, filled);
        (read, filled) = element(input, read, out, filled)?;
    }
    (filled == out.len()).then_some(())
}

/// Random numbers are stored as a few long literals. Moves those together, if they are all of its `len` bytes.
pub(super) fn join_literals(input: &mut [u8], len: usize) -> Option<Range<usize>> {
    let (_, mut rest) = varint::read(input).filter(|it| it.0 == len as u64 && it.1.len() > len)?;
    let mut literals = Vec::new();
    while let Some((&tag, after)) = rest.split_first() {
        let (bytes, count) = literal(tag.into(), after).filter(|_| tag & 3 == 0)?;
        rest = after[bytes..].get(count..)?;
        literals.push((input.len() - rest.len() - count, count));
    }
    let (start, mut end) = literals.first().map(|it| (it.0, it.0 + it.1))?;
    (literals.iter().map(|it| it.1).sum::<usize>() == len).then_some(())?;
    for &(at, count) in &literals[1..] {
        input.copy_within(at..at + count, end);
        end += count;
    }
    Some(start..end)
}

fn number(bytes: &[u8], size: usize) -> Option<usize> {
    Some(bytes.get(..size)?.iter().rfold(0, |all, &it| all << 8 | usize::from(it)))
}

/// The bytes after its tag that give its length, and that length.
fn literal(tag: usize, rest: &[u8]) -> Option<(usize, usize)> {
    let bytes = (tag / 4).saturating_sub(59);
    Some((bytes, if bytes == 0 { tag / 4 } else { number(rest, bytes)? }.checked_add(1)?))
}

/// Goes on up to another element, or to near an end. Some input is always left.
#[inline(never)]
fn of_strings(input: &[u8], mut read: usize, out: &mut [u8], mut filled: usize) -> (usize, usize) {
    let (Some(last_read), Some(last_filled)) =
        (input.len().checked_sub(MOVED + 2), out.len().checked_sub(MOVED))
    else {
        return (read, filled);
    };
    while read <= last_read && filled <= last_filled {
        let Some([tag, literal @ ..]) = input[read..].first_chunk::<{ MOVED + 1 }>() else { break };
        let (short, tag) = (SHORT[usize::from(*tag)], usize::from(*tag));
        let offset = usize::from(u16::from_le_bytes([literal[0], literal[1]]) & short.mask | short.high);
        if offset < short.least_offset as usize {
            break;
        }
        let Some(earlier) = out.get(filled.wrapping_sub(offset)..).and_then(<[u8]>::first_chunk) else {
            break;
        };
        let is_literal = tag & 3 == 0;
        let bytes: [u8; MOVED] = *select_unpredictable(is_literal, literal, earlier);
        out[filled..][..MOVED].copy_from_slice(&bytes);
        read += select_unpredictable(is_literal, tag / 4 + 2, (tag & 3) + 1);
        filled += usize::from(short.len);
    }
    (read, filled)
}

/// As [`of_strings`]. A word that is stored whole can be loaded at once, where one stored in parts must reach the cache first.
#[inline(never)]
fn of_numbers(input: &[u8], mut read: usize, out: &mut [u8], mut filled: usize) -> (usize, usize) {
    let (Some(last_read), Some(last_filled)) =
        (input.len().checked_sub(MOVED + 2), out.len().checked_sub(LONGEST_COPY))
    else {
        return (read, filled);
    };
    let word =
        |bytes: &[u8], at: usize| u64::from_le_bytes(bytes[at..].first_chunk().copied().unwrap_or_default());
    let offset = |element: u64| {
        let short = SHORT[usize::from(element as u8)];
        usize::from((element >> 8) as u16 & short.mask | short.high)
    };
    let (mut last_tags, mut repeats) = (0, 0);
    while read <= last_read && filled <= last_filled {
        let mut first = word(input, read);
        let tag = usize::from(first as u8);
        if tag & 0xf3 == 0 {
            let (literal, copy) = (tag / 4 + 1, first >> (16 + 2 * tag));
            // Only a short copy has a length and an offset.
            let (len, offset) = (literal + usize::from(SHORT[usize::from(copy as u8)].len), offset(copy));
            if len <= 8 && (8..=filled).contains(&offset) {
                let (size, low) = (literal + 2 + (copy & 3) as usize, !(u64::MAX << (8 * literal)));
                let mask = u64::MAX >> (64 - 8 * size) & !(low << 8);
                let tags = first & mask;
                (last_tags, repeats) = (tags, (repeats + 1) * usize::from(tags == last_tags));
                loop {
                    let joined = word(out, filled - offset) & !low | first >> 8 & low;
                    out[filled..][..8].copy_from_slice(&joined.to_le_bytes());
                    (read, filled) = (read + size, filled + len);
                    // Ids and times repeat their tags, and then no load need wait for the one before.
                    if repeats < 4 || read > last_read || filled > last_filled {
                        break;
                    }
                    first = word(input, read);
                    if first & mask != tags {
                        break;
                    }
                }
                continue;
            }
        }
        let (len, offset) = match tag & 3 {
            0 if tag / 4 < MOVED => {
                out[filled..][..MOVED].copy_from_slice(&input[read + 1..][..MOVED]);
                (read, filled) = (read + tag / 4 + 2, filled + tag / 4 + 1);
                continue;
            }
            1 => (tag / 4 % 8 + 4, offset(first)),
            2 => (tag / 4 + 1, usize::from((first >> 8) as u16)),
            _ => break,
        };
        if !(len.min(8)..=filled).contains(&offset) {
            break;
        }
        for at in (filled..filled + len).step_by(8) {
            let earlier = word(out, at - offset);
            out[at..][..8].copy_from_slice(&earlier.to_le_bytes());
        }
        (read, filled) = (read + (tag & 3) + 1, filled + len);
    }
    (read, filled)
}

/// Decodes one element of any kind.
fn element(input: &[u8], read: usize, out: &mut [u8], filled: usize) -> Option<(usize, usize)> {
    let (&tag, rest) = input.get(read..)?.split_first()?;
    let tag = usize::from(tag);
    let number = |bytes| number(rest, bytes);
    let (bytes, len, offset) = match tag & 3 {
        0 => {
            let (bytes, len) = literal(tag, rest)?;
            out[filled..].get_mut(..len)?.copy_from_slice(rest[bytes..].get(..len)?);
            return Some((read + 1 + bytes + len, filled + len));
        }
        1 => (1, tag / 4 % 8 + 4, tag / 32 * 256 + number(1)?),
        2 => (2, tag / 4 + 1, number(2)?),
        _ => (4, tag / 4 + 1, number(4)?),
    };
    let (start, end) = (filled.checked_sub(offset).filter(|_| offset > 0)?, filled + len);
    let out = out.get_mut(..end)?;
    // A copy that overlaps its output repeats a pattern, of which each step can take twice as much.
    let mut at = filled;
    while at < end {
        let count = (at - start).min(end - at);
        out.copy_within(start..start + count, at);
        at += count;
    }
    Some((read + 1 + bytes, end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_literals_are_joined() {
        let mut plain = vec![0; 200_000];
        fastrand::Rng::with_seed(1).fill(&mut plain);
        let mut stored = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
        assert_eq!(join_literals(&mut stored, plain.len() - 1), None);
        let joined = join_literals(&mut stored, plain.len()).unwrap();
        assert_eq!(stored[joined], plain);
        assert_eq!(join_literals(&mut [6, 4, 7, 8, 14, 2, 0, 0], 6), None);
    }

    #[test]
    fn agrees_with_the_library_on_sound_and_damaged_input() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..800 {
            let (mut plain, size) = (vec![0u8], random.usize(..5000));
            while plain.len() < size {
                if round % 4 < 2 && random.u8(..) > 8 {
                    let number = [random.u64(..) >> 44, random.u64(..) >> 56, plain.len() as u64 + 70_000];
                    plain.extend(number[round % 3].to_le_bytes());
                    continue;
                }
                let most = [4, 12, 100][random.usize(..3)];
                let (len, offset) =
                    (random.usize(1..most), random.usize(1..=plain.len()) >> random.u32(..12) | 1);
                let is_literal = random.bool() || offset > plain.len();
                (0..len).for_each(|_| {
                    plain.push(if is_literal { random.u8(..) } else { plain[plain.len() - offset] })
                });
            }
            let mut stored = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
            for _ in 0..6 {
                let mut out = vec![0; plain.len()];
                let ours = decompress(&stored, &mut out, round % 2 == 0).map(|()| out);
                let is_sized = snap::raw::decompress_len(&stored).is_ok_and(|len| len == plain.len());
                assert_eq!(
                    ours,
                    is_sized.then(|| snap::raw::Decoder::new().decompress_vec(&stored).ok()).flatten()
                );
                let at = random.usize(..stored.len());
                stored[at] ^= 1 << random.u32(..8);
            }
        }
    }
}
