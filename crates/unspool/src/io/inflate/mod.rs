//! gzip and zlib streams (RFC 1950 to 1952).
//!
//! Inflating bounds the speed of most compressed data. The fastest libraries want a whole file in
//! memory, and the streaming ones reach half their speed.

mod checkpoint;
mod fast;
mod table;

use simd_adler32::Adler32;

use super::{Compression, Input};
use crate::error::{Error, Result};
pub(crate) use checkpoint::{Checkpoint, CheckpointLog};
use checkpoint::{SUMMED, Sums};
use table::{END, INVALID, LITERAL, Table};

const CHUNK: usize = 64 << 10;
const WINDOW: usize = 32 << 10;
/// Output that is summed while it is still in the cache.
const STRETCH: usize = 128 << 10;

enum InflateError {
    Truncated,
    Damaged(&'static str),
    TrailingBytes,
}

type Outcome<T = ()> = Result<T, InflateError>;

fn require(holds: bool, otherwise: &'static str) -> Outcome {
    if holds { Ok(()) } else { Err(InflateError::Damaged(otherwise)) }
}

struct Bits {
    input: Input,
    chunk: Vec<u8>,
    position: usize,
    /// Stored bytes before `chunk`.
    before: u64,
    bits: u64,
    count: u32,
    sums: Sums,
    /// Whether the input seems to end because a sum was wrong.
    has_changed: bool,
}

impl Bits {
    /// At least 56 bits, unless the input ends.
    fn refill(&mut self) {
        while self.count < 56 && self.has_bytes() {
            self.bits |= u64::from(self.chunk[self.position]) << self.count;
            self.position += 1;
            self.count += 8;
        }
    }

    fn has_bytes(&mut self) -> bool {
        if self.position == self.chunk.len() && !self.chunk.is_empty() {
            self.before += self.chunk.len() as u64;
            self.load(CHUNK.min(8 * self.chunk.len()));
        }
        !self.chunk.is_empty()
    }

    fn load(&mut self, size: usize) {
        self.chunk.resize(if matches!(self.sums, Sums::None) { size } else { SUMMED }, 0);
        let count = self.input.fill(&mut self.chunk);
        self.has_changed = !self.sums.admit(&self.chunk[..count], self.before);
        self.chunk.truncate(if self.has_changed { 0 } else { count });
        self.position = 0;
    }

    fn take(&mut self, count: u32) -> Outcome<u32> {
        if self.count < count {
            self.refill();
        }
        self.count = self.count.checked_sub(count).ok_or(InflateError::Truncated)?;
        let taken = self.bits & ((1 << count) - 1);
        self.bits >>= count;
        Ok(taken as u32)
    }

    fn align(&mut self) -> Outcome {
        self.take(self.count % 8).map(drop)
    }

    /// The entry of the next symbol, and its value.
    fn symbol<const BITS: u32>(&mut self, table: &Table<BITS>) -> Outcome<(u32, usize)> {
        self.refill();
        let entry = table.resolve(table.first(self.bits), self.bits);
        let value = table::value(entry, self.bits);
        self.take(entry & 0xff)?;
        require(entry & INVALID == 0, "an invalid code").map(|()| (entry, value))
    }
}

struct Codes {
    literals: Box<Table<11>>,
    distances: Box<Table<8>>,
}

#[derive(Clone, Copy)]
enum State {
    BetweenMembers,
    BetweenBlocks,
    Stored { left: usize },
    Symbols,
    Match { distance: usize, left: usize },
    Ended,
}

enum Checksum {
    /// Not by crc-fast, which has half the speed without AVX-512.
    Crc(crc32fast::Hasher),
    Adler(Adler32),
    /// The member was not read from its start.
    Unknown,
}

pub(super) struct Inflater {
    pub compression: Compression,
    bits: Bits,
    codes: Codes,
    state: State,
    is_last_block: bool,
    /// The end of this member's output from earlier calls.
    window: Vec<u8>,
    checksum: Checksum,
    member_size: u32,
    /// Output of earlier calls.
    produced: u64,
    error: Option<Error>,
}

impl Inflater {
    pub fn new(input: Input, compression: Compression) -> Self {
        Self::with_sums(input, compression, Sums::None)
    }

    fn with_sums(input: Input, compression: Compression, sums: Sums) -> Self {
        let before = input.position();
        let mut bits = Bits {
            input,
            chunk: Vec::new(),
            position: 0,
            before,
            bits: 0,
            count: 0,
            sums,
            has_changed: false,
        };
        // Small at first, since telling the format needs only the start.
        bits.load(CHUNK / 8);
        Self {
            compression,
            bits,
            codes: Codes { literals: Table::new(), distances: Table::new() },
            state: State::BetweenMembers,
            is_last_block: false,
            window: Vec::new(),
            checksum: Checksum::Adler(Adler32::new()),
            member_size: 0,
            produced: 0,
            error: None,
        }
    }

    /// Stored bytes decoded so far.
    pub fn consumed(&self) -> u64 {
        self.bits.before + self.bits.position as u64 - u64::from(self.bits.count / 8)
    }

    /// Gives 0 only at a clean end. An error comes after all the bytes before it.
    pub fn read(&mut self, out: &mut [u8]) -> Result<usize> {
        loop {
            self.error.clone().map_or(Ok(()), Err)?;
            if matches!(self.state, State::Ended) {
                return self.bits.input.end().map(|()| 0);
            }
            let mut at = 0;
            self.error = self.read_member(out, &mut at).err().map(|error| self.describe(error));
            let kept = at.min(WINDOW);
            self.window.drain(..(self.window.len() + kept).saturating_sub(WINDOW));
            self.window.extend(&out[at - kept..at]);
            self.produced += at as u64;
            if at > 0 {
                return Ok(at);
            }
        }
    }

    fn describe(&self, error: InflateError) -> Error {
        let (name, at) = (self.compression.name(), self.consumed());
        match (error, self.bits.input.end()) {
            (InflateError::Truncated, Err(cause)) => cause,
            _ if self.bits.has_changed => Error::damaged(format!(
                "the {name} stream has changed near stored byte {at} since it was indexed"
            )),
            (InflateError::Truncated, _) => {
                let size = self.bits.before;
                Error::damaged(format!("the {name} stream is truncated after {size} stored bytes"))
            }
            (InflateError::Damaged(cause), _) => {
                Error::damaged(format!("the {name} stream is damaged near stored byte {at} ({cause})"))
                    .mark_earlier_unchecked()
            }
            (InflateError::TrailingBytes, _) => {
                Error::damaged(format!("the {name} stream is followed by other bytes near stored byte {at}"))
            }
        }
    }

    /// Until `out` is full or the member ends.
    fn read_member(&mut self, out: &mut [u8], at: &mut usize) -> Outcome {
        if matches!(self.state, State::BetweenMembers) {
            // Tape and some archivers pad the file with zeros.
            let mut is_padded = false;
            self.bits.refill();
            while self.bits.count > 0 && self.bits.bits & 0xff == 0 {
                is_padded = self.bits.take(8).is_ok();
                self.bits.refill();
            }
            if is_padded && self.bits.count > 0 {
                return Err(InflateError::TrailingBytes);
            }
            if self.bits.count == 0 {
                self.state = State::Ended;
                return Ok(());
            }
            self.start_member()?;
        }
        while *at < out.len() {
            let (start, end) = (*at, out.len().min(*at + STRETCH));
            let ended = self.read_blocks(&mut out[..end], at)?;
            match &mut self.checksum {
                Checksum::Crc(digest) => digest.update(&out[start..*at]),
                Checksum::Adler(sum) => sum.write(&out[start..*at]),
                Checksum::Unknown => {}
            }
            self.member_size = self.member_size.wrapping_add((*at - start) as u32);
            if ended {
                return self.end_member();
            }
        }
        Ok(())
    }

    fn start_member(&mut self) -> Outcome {
        let bits = &mut self.bits;
        self.checksum = if self.compression == Compression::Zlib {
            let header = (bits.take(16)? as u16).to_le_bytes();
            if Compression::of(&header) != Some(Compression::Zlib) {
                return Err(InflateError::TrailingBytes);
            }
            require(header[1] & 0x20 == 0, "it needs a dictionary")?;
            Checksum::Adler(Adler32::new())
        } else {
            for expected in [0x1f, 0x8b, 8] {
                if bits.take(8)? != expected {
                    return Err(InflateError::TrailingBytes);
                }
            }
            let flags = bits.take(8)?;
            require(flags < 32, "unknown flags")?;
            let skip = |bits: &mut Bits, count| (0..count).try_for_each(|_| bits.take(8).map(drop));
            skip(bits, 6)?;
            let extra = if flags & 4 != 0 { bits.take(16)? } else { 0 };
            skip(bits, extra)?;
            for name_or_comment in [8, 16] {
                while flags & name_or_comment != 0 && bits.take(8)? != 0 {}
            }
            skip(bits, flags & 2)?;
            Checksum::Crc(crc32fast::Hasher::new())
        };
        self.window.clear();
        (self.state, self.is_last_block, self.member_size) = (State::BetweenBlocks, false, 0);
        Ok(())
    }

    fn end_member(&mut self) -> Outcome {
        self.bits.align()?;
        let stored = self.bits.take(32)?;
        let holds = match &self.checksum {
            Checksum::Crc(digest) => {
                digest.clone().finalize() == stored && self.bits.take(32)? == self.member_size
            }
            Checksum::Adler(sum) => sum.finish() == stored.swap_bytes(),
            Checksum::Unknown if self.compression == Compression::Gzip => self.bits.take(32).map(|_| true)?,
            Checksum::Unknown => true,
        };
        self.state = State::BetweenMembers;
        require(holds, "its checksum is wrong")
    }

    /// Until `out` is full, or the last block ends, which gives true.
    fn read_blocks(&mut self, out: &mut [u8], at: &mut usize) -> Outcome<bool> {
        while *at < out.len() {
            self.state = match self.state {
                State::Stored { left: 0 } => State::BetweenBlocks,
                State::Stored { left } => State::Stored { left: left - self.copy_stored(left, out, at)? },
                State::Match { distance, left } => {
                    let count = left.min(out.len() - *at);
                    for to in *at..*at + count {
                        out[to] = to
                            .checked_sub(distance)
                            .map_or_else(|| self.window[self.window.len() + to - distance], |from| out[from]);
                    }
                    *at += count;
                    if count == left { State::Symbols } else { State::Match { distance, left: left - count } }
                }
                State::Symbols => {
                    *at = fast::decode(&mut self.bits, &self.codes, out, *at);
                    self.read_symbol(out, at)?
                }
                _ if self.is_last_block => return Ok(true),
                _ => {
                    self.note_checkpoint(&out[..*at]);
                    self.start_block()?
                }
            };
        }
        Ok(false)
    }

    fn copy_stored(&mut self, left: usize, out: &mut [u8], at: &mut usize) -> Outcome<usize> {
        let bits = &mut self.bits;
        let mut count = 1;
        if bits.count == 0 && bits.has_bytes() {
            count = left.min(out.len() - *at).min(bits.chunk.len() - bits.position);
            out[*at..][..count].copy_from_slice(&bits.chunk[bits.position..][..count]);
            bits.position += count;
        } else {
            out[*at] = bits.take(8)? as u8;
        }
        *at += count;
        Ok(count)
    }

    fn read_symbol(&mut self, out: &mut [u8], at: &mut usize) -> Outcome<State> {
        let (entry, value) = self.bits.symbol(&self.codes.literals)?;
        if entry & END != 0 {
            return Ok(State::BetweenBlocks);
        }
        if entry & LITERAL != 0 {
            out[*at] = value as u8;
            *at += 1;
            return Ok(State::Symbols);
        }
        let (_, distance) = self.bits.symbol(&self.codes.distances)?;
        require(distance <= *at + self.window.len(), "a match lies before the start")?;
        Ok(State::Match { distance, left: value })
    }

    fn start_block(&mut self) -> Outcome<State> {
        self.is_last_block = self.bits.take(1)? == 1;
        let mut lengths = [0; 320];
        let (literals, distances) = match self.bits.take(2)? {
            0 => {
                self.bits.align()?;
                let left = self.bits.take(16)?;
                require(self.bits.take(16)? == left ^ 0xffff, "a block has two lengths")?;
                return Ok(State::Stored { left: left as usize });
            }
            1 => {
                for (from, length) in [(0, 8), (144, 9), (256, 7), (280, 8), (288, 5)] {
                    lengths[from..].fill(length);
                }
                (288, 32)
            }
            2 => self.read_lengths(&mut lengths)?,
            _ => return Err(InflateError::Damaged("an unknown kind of block")),
        };
        let built = lengths[256] > 0
            && self.codes.literals.build(&lengths[..literals], table::literal_or_length)
            && self.codes.distances.build(&lengths[literals..][..distances], table::distance);
        require(built, "invalid code lengths").map(|()| State::Symbols)
    }

    /// Gives the numbers of literal and of distance codes.
    fn read_lengths(&mut self, lengths: &mut [u8; 320]) -> Outcome<(usize, usize)> {
        const ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
        let (bits, table) = (&mut self.bits, &mut *self.codes.distances);
        let (literals, distances) = (257 + bits.take(5)? as usize, 1 + bits.take(5)? as usize);
        let mut own = [0; 19];
        for &symbol in &ORDER[..4 + bits.take(4)? as usize] {
            own[symbol] = bits.take(3)? as u8;
        }
        require(
            literals <= 286 && distances <= 30 && table.build(&own, |symbol| symbol << 16),
            "invalid code lengths",
        )?;
        let mut at = 0;
        while at < literals + distances {
            let (length, count) = match bits.symbol(table)?.1 {
                16 => (lengths[..at].last().copied(), 3 + bits.take(2)?),
                17 => (Some(0), 3 + bits.take(3)?),
                18 => (Some(0), 11 + bits.take(7)?),
                length => (Some(length as u8), 1),
            };
            let slots = lengths[..literals + distances].get_mut(at..at + count as usize);
            let (slots, length) = slots.zip(length).ok_or(InflateError::Damaged("invalid code lengths"))?;
            slots.fill(length);
            at += count as usize;
        }
        Ok((literals, distances))
    }
}

#[cfg(test)]
mod tests;
