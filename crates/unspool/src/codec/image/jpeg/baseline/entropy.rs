//! From the bytes of a scan to the coefficients of its blocks.

use std::ops::Range;

use super::huffman::{AC_BITS, Ac, Dc, END, Entry};
use super::idct::Block;
use super::markers::{Frame, ZIGZAG};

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

/// A scan without its byte stuffing and restart markers.
#[derive(Default)]
pub(super) struct Scan {
    bytes: Vec<u8>,
    /// Where each restart interval starts, and the last one ends.
    bounds: Vec<usize>,
}

impl Scan {
    pub fn trim(&mut self) {
        if self.bytes.capacity() + 8 * self.bounds.capacity() > 4 << 20 {
            *self = Self::default();
        }
    }

    /// Gives the number of restart intervals, unless the scan ends in something else than the end of the image.
    fn read(&mut self, stored: &[u8]) -> Option<usize> {
        let Self { bytes, bounds } = self;
        bytes.clear();
        bytes.try_reserve(stored.len() + 16).ok()?;
        bounds.clear();
        bounds.push(0);
        let mut start = 0;
        for at in memchr::memchr_iter(0xff, stored) {
            let marker = *stored.get(at + 1)?;
            bytes.extend_from_slice(&stored[start..at + usize::from(marker == 0)]);
            start = at + 2;
            if marker == 0 {
                continue;
            }
            bounds.push(bytes.len());
            if marker == 0xd9 {
                bytes.extend([0; 16]);
                return Some(bounds.len() - 1);
            } else if usize::from(marker) != 0xd0 + (bounds.len() - 2) % 8 {
                return None;
            }
        }
        None
    }

    fn interval(&self, nth: usize) -> Option<Bits<'_>> {
        let (bytes, end) = (&self.bytes, self.bounds[nth + 1]);
        let mut bits = Bits { bytes, next: self.bounds[nth], end, word: 0, count: 0 };
        bits.refill()?;
        Some(bits)
    }
}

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
                for block in first..first + wide {
                    let room = chunk.0[block..].as_flattened_mut().first_chunk_mut()?;
                    bits.block(self.tables[component], &mut self.dc[component], room)?;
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

#[derive(Clone, Copy)]
struct Bits<'a> {
    bytes: &'a [u8],
    next: usize,
    /// Of the interval. Reading goes on beyond it, and is checked afterwards.
    end: usize,
    /// Its top `count` bits come next. There are always enough for one code.
    word: u64,
    count: u32,
}

impl Bits<'_> {
    fn is_within_interval(&self) -> bool {
        8 * self.next - self.count as usize <= 8 * self.end
    }

    /// To 56 bits or more, without a branch on how many there are.
    #[inline(always)]
    fn refill(&mut self) -> Option<()> {
        self.word |=
            u64::from_be_bytes(*self.bytes.get(self.next..self.next + 8)?.first_chunk()?) >> self.count;
        self.next += (7 ^ self.count >> 3) as usize;
        self.count |= 56;
        Some(())
    }

    #[inline(always)]
    fn skip(&mut self, bits: u8) {
        self.word <<= bits;
        self.count -= u32::from(bits);
    }

    /// The value after the next `code` bits, which has 64 less `shift` bits and at least one.
    #[inline(always)]
    fn value(&self, code: u8, shift: u8) -> i16 {
        let rest = self.word << code;
        // A negative value is stored inverted.
        let sign = (!rest as i64 >> 63) as u64;
        ((rest ^ sign).wrapping_shr(shift.into()) ^ sign).wrapping_sub(sign) as i16
    }

    /// Decodes the next block. `dc` is the last value of its component.
    #[inline(always)]
    fn block(&mut self, tables: (&Dc, &Ac), dc: &mut i16, out: &mut Room) -> Option<()> {
        let [bits, code] = tables.0.lengths(self.word)?;
        self.refill()?;
        *dc = dc.wrapping_add(self.value(code, 64 + code - bits) * i16::from(bits > code));
        self.skip(bits);
        out[..64].fill(0);
        out[0] = *dc;
        let mut next = 1usize;
        loop {
            // It does not wait for the refill.
            let entry = &tables.1.entries[(self.word >> (64 - AC_BITS)) as usize];
            self.refill()?;
            let places = &PLACES[next..];
            let place = |distance: u8| usize::from(places[usize::from(distance)]);
            out[place(entry.last)] = entry.values[1].into();
            out[place(entry.second)] = entry.values[0].into();
            out[place(entry.first)] = self.value(entry.code, entry.shift);
            let last = next + usize::from(entry.last);
            if last < 63 {
                self.skip(entry.bits);
                next = last + 1;
            } else if last == 63 || (usize::from(END)..usize::from(END) + 63).contains(&last) {
                self.skip(entry.bits);
                return Some(());
            } else {
                // A long code, or the block ends before the entry does.
                let (code, symbol) = tables.1.canonical.find(self.word)?;
                let entry = Entry::single(code, symbol);
                out[place(entry.first)] = self.value(code, entry.shift);
                self.skip(entry.bits);
                next += usize::from(entry.second) + 1;
                if next >= 64 || entry.last >= END {
                    return (next <= 64).then_some(());
                }
            }
        }
    }
}
