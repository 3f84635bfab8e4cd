//! Finding the next frame after a damaged header.
//!
//! A payload can itself hold valid frames, so what is left of the header is asked first.

use super::framer::{FRAMING, HEADER, payload_size};
use crate::io::Input;

const SEARCHED: usize = 256 << 10;

/// Moves `input` from a frame that cannot be read to the next, and says how far that was.
pub(super) fn step_over(input: &mut Input) -> Option<u64> {
    let header: [u8; HEADER] = input.peek(0, HEADER).try_into().ok()?;
    let stated = u64::from_le_bytes(*header.first_chunk()?);
    // With one flipped byte, either the length can be repaired or it was right.
    let length = payload_size(&header).or_else(|| repaired_length(header)).or_else(|| {
        let follows = input.peek(stated.checked_add(FRAMING - 1)?, 1 + HEADER);
        (stated > 0 && (follows.len() == 1 || follows.get(1..).is_some_and(is_frame))).then_some(stated)
    });
    let Some(size) = length.map(|length| length.saturating_add(FRAMING)) else { return search(input) };
    (input.skip(size) == size).then_some(size)
}

fn repaired_length(header: [u8; HEADER]) -> Option<u64> {
    (0..8 * 256).find_map(|guess| {
        let mut header = header;
        header[guess / 256] = guess as u8;
        payload_size(&header)
    })
}

/// No real length has its top bytes set, which also spares most checksums.
fn is_frame(bytes: &[u8]) -> bool {
    bytes
        .first_chunk()
        .is_some_and(|header: &[u8; HEADER]| header[5..8] == [0; 3] && payload_size(header).is_some())
}

fn search(input: &mut Input) -> Option<u64> {
    let mut skipped = input.skip(1);
    loop {
        let bytes = input.peek(0, SEARCHED + HEADER - 1);
        match bytes.windows(HEADER).position(is_frame) {
            Some(at) => return Some(skipped + input.skip(at as u64)),
            None if bytes.len() < SEARCHED => return None,
            None => skipped += input.skip(SEARCHED as u64),
        }
    }
}
