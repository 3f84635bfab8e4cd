//! From the bits of a scan to the coefficients of its blocks.

use std::ops::Range;

use super::huffman::{AC_BITS, Ac, Dc, END, Entry};
use super::idct::Block;
use super::markers::{Frame, ZIGZAG};
use super::scan::{Bits, Scan};

/// A block, and room after it. So a place of one byte needs no check.
type PaddedBlock = [i16; 256];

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
pub(super) const CHUNK: usize = 16;
/// The blocks from one line of a chunk to the next.
const LINE: usize = 2 * CHUNK + 1;

/// A line of blocks for each that an MCU has. The rest is there so that no index needs a check.
#[repr(align(64))]
pub(super) struct Chunk([Block; 256 + 3]);

impl Default for Chunk {
    fn default() -> Self {
        Self([[0; 64]; _])
    }
}

impl Chunk {
    /// The first blocks of a line, and zeros after them up to a multiple of `together`.
    pub fn line(&mut self, nth: usize, blocks: usize, together: usize) -> &[Block] {
        let line = &mut self.0[nth * LINE..][..blocks.next_multiple_of(together)];
        line[blocks..].fill([0; 64]);
        line
    }
}

/// A line of blocks in an MCU.
pub(super) struct Line {
    pub component: usize,
    /// Among those of its component.
    pub row: usize,
    pub wide: usize,
}

/// A block of a chunk.
struct BlockSlot<'a> {
    tables: (&'a Dc, &'a Ac),
    component: u8,
    block: u8,
}

/// Goes through the MCUs of a scan.
pub(super) struct Mcus<'a> {
    scan: &'a Scan,
    lines: Vec<Line>,
    /// In the order of the stream.
    slots: Vec<BlockSlot<'a>>,
    interval: usize,
    bits: Bits<'a>,
    /// The last of each component.
    dc: [i16; 4],
    next: usize,
}

impl<'a> Mcus<'a> {
    /// `tables` are those of each component.
    pub fn new(frame: &Frame<'_>, scan: &'a mut Scan, tables: Vec<(&'a Dc, &'a Ac)>) -> Option<Self> {
        let [down, across] = frame.mcus();
        let interval = if frame.restart_interval == 0 { down * across } else { frame.restart_interval };
        if scan.read(frame.scan)? != (down * across).div_ceil(interval) {
            return None;
        }
        let lines = frame.components.iter().enumerate().flat_map(|(component, it)| {
            (0..it.sampling[0]).map(move |row| Line { component, row, wide: it.sampling[1] })
        });
        let lines: Vec<_> = lines.collect();
        let mut slots = Vec::with_capacity(10 * CHUNK);
        for mcu in 0..CHUNK {
            for (line, &Line { component, wide, .. }) in lines.iter().enumerate() {
                let slot = |block| BlockSlot { tables: tables[component], component: component as u8, block };
                slots.extend(((line * LINE + mcu * wide) as u8..).take(wide).map(slot));
            }
        }
        Some(Self { bits: scan.interval(0)?, scan, lines, slots, interval, dc: [0; _], next: 0 })
    }

    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    /// These lie after all that were decoded before.
    #[inline(always)]
    pub fn decode(&mut self, wanted: Range<usize>, chunk: &mut Chunk) -> Option<()> {
        // Whole restart intervals are skipped.
        self.next = self.next.max(wanted.start / self.interval * self.interval);
        let per_mcu = self.slots.len() / CHUNK;
        while self.next < wanted.end {
            let (interval, passed) = (self.next / self.interval, self.next % self.interval);
            if passed == 0 {
                self.bits.is_within_interval().then_some(())?;
                (self.bits, self.dc) = (self.scan.interval(interval)?, [0; _]);
            }
            let end = if self.next < wanted.start { wanted.start } else { wanted.end };
            let count = (end - self.next).min(self.interval - passed).min(CHUNK);
            let slots = &self.slots[self.next.saturating_sub(wanted.start) * per_mcu..][..count * per_mcu];
            self.bits = match self.next < wanted.start {
                true => blocks::<false>(self.bits, slots, &mut self.dc, chunk)?,
                false => blocks::<true>(self.bits, slots, &mut self.dc, chunk)?,
            };
            self.next += count;
        }
        Some(())
    }

    pub fn finish(self) -> Option<()> {
        self.bits.is_within_interval().then_some(())
    }
}

#[inline(always)]
fn blocks<'a, const KEEPS: bool>(
    mut bits: Bits<'a>,
    slots: &[BlockSlot<'_>],
    dc: &mut [i16; 4],
    chunk: &mut Chunk,
) -> Option<Bits<'a>> {
    for slot in slots {
        let room = chunk.0.as_flattened_mut()[64 * usize::from(slot.block)..].first_chunk_mut()?;
        block::<KEEPS>(&mut bits, slot.tables, &mut dc[usize::from(slot.component % 4)], room)?;
    }
    Some(bits)
}

/// Decodes the next block. `dc` is the last value of its component, and all that is kept without `KEEPS`.
#[inline(always)]
fn block<const KEEPS: bool>(
    bits: &mut Bits<'_>,
    tables: (&Dc, &Ac),
    dc: &mut i16,
    out: &mut PaddedBlock,
) -> Option<()> {
    let [both, code] = tables.0.lengths(bits.word)?;
    bits.refill()?;
    *dc = dc.wrapping_add(bits.value(code, 64 + code - both) * i16::from(both > code));
    bits.skip(both);
    if KEEPS {
        out[..64].fill(0);
        out[0] = *dc;
    }
    let mut next = 1usize;
    loop {
        // It does not wait for the refill.
        let entry = &tables.1.entries[(bits.word >> (64 - AC_BITS)) as usize];
        bits.refill()?;
        let places = &PLACES[next..];
        let mut put = |distance: u8, value: i16| {
            if KEEPS {
                out[usize::from(places[usize::from(distance)])] = value;
            }
        };
        put(entry.last, entry.values[1].into());
        put(entry.second, entry.values[0].into());
        put(entry.first, bits.value(entry.code, entry.shift));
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
            put(entry.first, bits.value(code, entry.shift));
            bits.skip(entry.bits);
            next += usize::from(entry.second) + 1;
            if next >= 64 || entry.last >= END {
                return (next <= 64).then_some(());
            }
        }
    }
}
