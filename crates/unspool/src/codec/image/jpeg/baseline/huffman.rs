//! Huffman tables in which one look-up gives several coefficients.
//!
//! Each symbol has to wait for the length of the one before, so the number of look-ups decides the speed.

/// The bits that one look-up sees.
pub(super) const AC_BITS: u32 = 11;
const DC_BITS: u32 = 8;
/// Added to [`Entry::last`] if an end of block follows.
pub(super) const END: u8 = 128;

/// A distance that leads out of any block.
const BEYOND: u8 = 64;

/// A symbol of any size, and up to two more that lie wholly within the look-up.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub(super) struct Entry {
    /// Of all of them, with their values. 0 if the first code is longer than the look-up.
    pub bits: u8,
    /// The bits of the first code, and 64 less those of its value.
    pub code: u8,
    pub shift: u8,
    /// How far each coefficient lies from the next place. One that is not there repeats the one before.
    pub first: u8,
    pub second: u8,
    pub last: u8,
    /// Of the second and the last.
    pub values: [i8; 2],
}

impl Entry {
    const LONG: Self =
        Self { bits: 0, code: 0, shift: 0, first: BEYOND, second: BEYOND, last: BEYOND, values: [0; 2] };

    pub fn single(code: u8, symbol: u8) -> Self {
        let size = symbol & 15;
        let (run, end) = if ends_block(symbol) { (0, END) } else { (symbol >> 4, 0) };
        let first = if size == 0 { BEYOND } else { run };
        Self {
            bits: code + size,
            code,
            shift: 64 - size,
            first,
            second: run,
            last: run + end,
            values: [0; 2],
        }
    }
}

fn ends_block(symbol: u8) -> bool {
    symbol & 15 == 0 && symbol != 0xf0
}

#[derive(Clone, Copy)]
struct Code {
    /// At the top of 16 bits.
    start: u16,
    len: u8,
    symbol: u8,
}

/// A canonical code, for the symbols that a look-up does not find.
pub(super) struct Canonical {
    stored: Vec<u8>,
    codes: Vec<Code>,
    /// For each length less one: where its codes end, at the top of 16 bits, and how many there are up to there.
    ends: [u16; 16],
    counts: [u16; 16],
}

impl Canonical {
    fn new(stored: &[u8]) -> Option<Self> {
        let (mut codes, mut ends, mut counts, mut end) = (Vec::new(), [0; 16], [0; 16], 0u16);
        let mut symbols = stored[16..].iter();
        for (len, &count) in (1..=16).zip(stored) {
            for &symbol in symbols.by_ref().take(count.into()) {
                codes.push(Code { start: end, len, symbol });
                // No code is all ones.
                end = end.checked_add(1 << (16 - len))?;
            }
            (ends[usize::from(len - 1)], counts[usize::from(len - 1)]) = (end, codes.len() as u16);
        }
        Some(Self { stored: stored.to_vec(), codes, ends, counts })
    }

    /// The length and the symbol of the code that `bits` start with.
    pub fn find(&self, bits: u64) -> Option<(u8, u8)> {
        let top = (bits >> 48) as u16;
        let shorter = self.ends.iter().map(|&end| u16::from(end <= top)).sum::<u16>();
        let after = (self.ends.get(usize::from(shorter))? - 1 - top) >> (15 - shorter);
        let code = self.codes[usize::from(self.counts[usize::from(shorter)] - 1 - after)];
        Some((code.len, code.symbol))
    }

    /// Those of at most `bits`, each with the part of a table for that many bits that starts with it.
    fn within(&self, bits: u32) -> impl Iterator<Item = (Code, std::ops::Range<usize>)> {
        self.codes.iter().take_while(move |code| u32::from(code.len) <= bits).map(move |&code| {
            let start = usize::from(code.start) >> (16 - bits);
            (code, start..start + (1 << (bits - u32::from(code.len))))
        })
    }
}

pub(super) struct Dc {
    /// The bits of a code with its value, and of the code alone.
    lengths: [[u8; 2]; 1 << DC_BITS],
    canonical: Canonical,
}

impl Dc {
    /// The bits of the next code with its value, and of the code alone.
    #[inline(always)]
    pub fn lengths(&self, bits: u64) -> Option<[u8; 2]> {
        match self.lengths[(bits >> (64 - DC_BITS)) as usize] {
            [0, _] => self.canonical.find(bits).map(|(code, size)| [code + size, code]),
            found => Some(found),
        }
    }
}

pub(super) struct Ac {
    pub entries: [Entry; 1 << AC_BITS],
    pub canonical: Canonical,
}

pub(super) trait Table: Sized {
    fn new(canonical: Canonical) -> Option<Box<Self>>;
    fn canonical(&self) -> &Canonical;
}

impl Table for Dc {
    fn new(canonical: Canonical) -> Option<Box<Self>> {
        if canonical.codes.iter().any(|code| code.symbol > 15) {
            return None;
        }
        let mut lengths = [[0; 2]; _];
        for (Code { len, symbol, .. }, part) in canonical.within(DC_BITS) {
            lengths[part].fill([len + symbol, len]);
        }
        Some(Box::new(Self { lengths, canonical }))
    }

    fn canonical(&self) -> &Canonical {
        &self.canonical
    }
}

impl Table for Ac {
    fn new(canonical: Canonical) -> Option<Box<Self>> {
        let mut table = Box::new(Self { entries: [Entry::LONG; _], canonical });
        let Self { entries, canonical } = &mut *table;
        for (Code { len, symbol, .. }, part) in canonical.within(AC_BITS) {
            let (entry, part) = (Entry::single(len, symbol), &mut entries[part]);
            if ends_block(symbol) || u32::from(entry.bits) >= AC_BITS {
                part.fill(entry);
                continue;
            }
            // The first value is taken from the stream, so all its values have the same entries.
            let len = part.len() >> (symbol & 15);
            fill(&mut part[..len], entry, 0, canonical);
            (1..1 << (symbol & 15)).for_each(|value| part.copy_within(..len, value * len));
        }
        Some(table)
    }

    fn canonical(&self) -> &Canonical {
        &self.canonical
    }
}

/// Fills the part of a table that starts with `entry`, which has so many values of its own.
fn fill(part: &mut [Entry], entry: Entry, values: usize, canonical: &Canonical) {
    part.fill(entry);
    let left = part.len().ilog2();
    for (Code { len, symbol, .. }, range) in canonical.within(left) {
        let (size, part) = (symbol & 15, &mut part[range]);
        let (bits, last) = (entry.bits + len + size, entry.last + 1 + (symbol >> 4));
        if ends_block(symbol) {
            part.fill(Entry { bits, last: entry.last + END, ..entry });
        } else if values < 2 && u32::from(len + size) <= left && size < 8 {
            for (stored, part) in (0..).zip(part.chunks_mut(part.len() >> size)) {
                let value = (if 2 * stored < 1 << size { stored + 1 - (1 << size) } else { stored }) as i8;
                let longer = match values {
                    0 => Entry { bits, second: last, last, values: [value; 2], ..entry },
                    _ => Entry { bits, last, values: [entry.values[0], value], ..entry },
                };
                fill(part, longer, values + 1, canonical);
            }
        }
    }
}

/// The tables of the latest images, since most files have the standard ones.
pub(super) struct Cache<T>(Vec<Box<T>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Table> Cache<T> {
    const KEPT: usize = 8;

    pub fn get(&self, stored: &[u8]) -> Option<&T> {
        self.0.iter().rev().find(|table| table.canonical().stored == stored).map(|table| &**table)
    }

    /// Has the table at hand for the next few calls.
    pub fn keep(&mut self, stored: &[u8]) -> Option<()> {
        let table = match self.0.iter().position(|table| table.canonical().stored == stored) {
            Some(at) => self.0.remove(at),
            None => T::new(Canonical::new(stored)?)?,
        };
        self.0.drain(..self.0.len().saturating_sub(Self::KEPT - 1));
        self.0.push(table);
        Some(())
    }
}
