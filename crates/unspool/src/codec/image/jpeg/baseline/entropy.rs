//! From the bits of a scan to the coefficients of its blocks.

use std::ops::Range;

use super::huffman::{AC_BITS, Ac, Dc, END, Entry};
use super::idct::Block;
use super::markers::{Frame, ZIGZAG};
use super::scan::{Bits, Scan};

/// A block, and room after it. So a place of one byte needs no check.
type Room = [i16; 256];

/// For [`Entry`]'s places. Those beyond a block all go to the start of the next, which is written later.
const PLACES: [u8; 512] = {
    let (mut places, mut at) = ([64; _], 0);
    while at < 64 {
        (places[at], places[at + END as usize]) = (ZIGZAG[at], ZIGZAG[at]);
        at += 1;
    }
    places
};

/// The MCUs that are decoded before they are transformed, few enough for the first cache.
pub(super) const CHUNK: usize = 8;
/// The blocks from one line of a chunk to the next.
const LINE: usize = 2 * CHUNK + 1;

/// A line of blocks for each that an MCU has.
#[repr(align(64))]
pub(super) struct Chunk([Block; 4 * LINE]);

impl Default for Chunk {
    fn default() -> Self {
        Self([[0; 64]; _])
    }
}

impl Chunk {
    pub fn line(&self, nth: usize, blocks: usize) -> &[Block] {
        &self.0[nth * LINE..][..blocks]
    }
}

/// Goes through the MCUs of a scan.
pub(super) struct Mcus<'a> {
    scan: &'a Scan,
    /// Of each component.
    tables: Vec<(&'a Dc, &'a Ac)>,
    dc: [i16; 3],
    lines: Vec<(usize, usize)>,
    interval: usize,
    bits: Bits<'a>,
    next: usize,
}

impl<'a> Mcus<'a> {
    pub fn new(frame: &Frame<'_>, scan: &'a mut Scan, tables: Vec<(&'a Dc, &'a Ac)>) -> Option<Self> {
        let ([down, across], [high, wide]) = (frame.mcus(), frame.sampling);
        let interval = if frame.restart_interval == 0 { down * across } else { frame.restart_interval };
        if scan.read(frame.scan)? != (down * across).div_ceil(interval) {
            return None;
        }
        let lines =
            std::iter::repeat_n((0, wide), high).chain((1..tables.len()).map(|chroma| (chroma, 1))).collect();
        Some(Self { bits: scan.interval(0)?, scan, tables, dc: [0; 3], lines, interval, next: 0 })
    }

    /// For each line of blocks in an MCU, its component and its number of blocks.
    pub fn lines(&self) -> &[(usize, usize)] {
        &self.lines
    }

    /// These lie after all that were decoded before.
    #[inline(always)]
    pub fn decode(&mut self, wanted: Range<usize>, chunk: &mut Chunk) -> Option<()> {
        // Whole restart intervals are passed over.
        self.next = self.next.max(wanted.start / self.interval * self.interval);
        let (mut bits, mut left) = (self.bits, self.next.next_multiple_of(self.interval) - self.next);
        for mcu in self.next..wanted.end {
            if left == 0 {
                bits.is_within_interval().then_some(())?;
                (bits, self.dc, left) = (self.scan.interval(mcu / self.interval)?, [0; 3], self.interval);
            }
            left -= 1;
            for (line, &(component, wide)) in self.lines.iter().enumerate() {
                let first = line * LINE + mcu.saturating_sub(wanted.start) * wide;
                for nth in first..first + wide {
                    let room = chunk.0[nth..].as_flattened_mut().first_chunk_mut()?;
                    block(&mut bits, self.tables[component], &mut self.dc[component], room)?;
                }
            }
        }
        (self.bits, self.next) = (bits, wanted.end);
        Some(())
    }

    pub fn finish(self) -> Option<()> {
        self.bits.is_within_interval().then_some(())
    }
}

    /// Decodes the next block. `dc` is the last value of its component.
    #[inline(always)]
    fn block(bits: &mut Bits<'_>, tables: (&Dc, &Ac), dc: &mut i16, out: &mut Room) -> Option<()> {
        let [both, code] = tables.0.lengths(bits.word)?;
        bits.refill()?;
        *dc = dc.wrapping_add(bits.value(code, 64 + code - both) * i16::from(both > code));
        bits.skip(both);
        out[..64].fill(0);
        out[0] = *dc;
        let mut next = 1usize;
        loop {
            // It does not wait for the refill.
            let entry = &tables.1.entries[(bits.word >> (64 - AC_BITS)) as usize];
            bits.refill()?;
            let places = &PLACES[next..];
            let place = |distance: u8| usize::from(places[usize::from(distance)]);
            out[place(entry.last)] = entry.values[1].into();
            out[place(entry.second)] = entry.values[0].into();
            out[place(entry.first)] = bits.value(entry.code, entry.shift);
            let last = next + usize::from(entry.last);
            if last < 63 {
                bits.skip(entry.bits);
                next = last + 1;
            } else if last == 63 || (usize::from(END)..usize::from(END) + 63).contains(&last) {
                bits.skip(entry.bits);
                return Some(());
            } else {
                // A long code, or the block ends before the entry does.
                let (code, symbol) = tables.1.canonical.find(bits.word)?;
                let entry = Entry::single(code, symbol);
                out[place(entry.first)] = bits.value(code, entry.shift);
                bits.skip(entry.bits);
                next += usize::from(entry.second) + 1;
                if next >= 64 || entry.last >= END {
                    return (next <= 64).then_some(());
                }
            }
        }
    }
