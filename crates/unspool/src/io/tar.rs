//! Walking a tar archive: V7, ustar, GNU and pax.
//!
//! The libraries end in silence at a cut header or at the first end mark, and cannot step over
//! data without reading it through one cursor.

mod read_ahead;
mod zeros;

pub(crate) use zeros::are_usual_end;

use std::ops::Range;

use self::read_ahead::ReadAhead;
use super::Input;
use crate::buffer::Buffer;
use crate::error::{Error, Result};

const BLOCK: usize = 512;
/// For a long name or pax records.
const MOST_EXTENSION: u64 = 16 << 20;
/// What `tar` and Python write for an archive with no members.
const EMPTY_SIZES: [u64; 2] = [1024, 10_240];

pub(crate) struct Entry {
    pub name: Vec<u8>,
    /// The name of the earlier member whose data a hard link shares.
    pub link: Option<Vec<u8>>,
    /// Where its first header starts, and its data.
    pub start: u64,
    pub data: u64,
    pub size: u64,
}

pub(crate) fn is_header(block: &[u8]) -> bool {
    let Some(block) = block.first_chunk::<BLOCK>() else { return false };
    let sum = |value: fn(u8) -> i32| {
        let total = |bytes: &[u8]| bytes.iter().map(|&byte| value(byte)).sum::<i32>();
        (total(block) - total(&block[148..156]) + 8 * 32) as u64
    };
    // Some old writers sum signed bytes.
    number(&block[148..156])
        .is_some_and(|stored| stored == sum(i32::from) || stored == sum(|byte| (byte as i8).into()))
}

/// The records of a global pax header at the very start.
pub(crate) fn global_header(mut input: Input) -> Option<Vec<u8>> {
    let head = Some(input.head()).filter(|head| is_header(head) && head[156] == b'g')?;
    let mut bytes = vec![0; BLOCK + number(&head[124..136]).filter(|&size| size <= MOST_EXTENSION)? as usize];
    (input.fill(&mut bytes) == bytes.len()).then(|| bytes.split_off(BLOCK))
}

fn number(field: &[u8]) -> Option<u64> {
    if field[0] == 0x80 {
        return field[1..].iter().try_fold(0u64, |sum, &byte| sum.checked_mul(256)?.checked_add(byte.into()));
    }
    match str::from_utf8(until_nul(field)).ok()?.trim() {
        "" => Some(0),
        digits => u64::from_str_radix(digits, 8).ok(),
    }
}

fn until_nul(field: &[u8]) -> &[u8] {
    field.split(|&byte| byte == 0).next().unwrap_or_default()
}

fn shown(name: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(name))
}

/// What headers before a member say about it.
#[derive(Default)]
struct Extensions {
    name: Option<Vec<u8>>,
    link: Option<Vec<u8>>,
    size: Option<u64>,
    is_sparse: bool,
}

impl Extensions {
    /// Lines of `<length> <key>=<value>`.
    fn read_pax(&mut self, mut records: &[u8]) -> Option<()> {
        fn decimal<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
            str::from_utf8(digits).ok()?.parse().ok()
        }
        if records.first() == Some(&0) {
            return None;
        }
        while records.first().is_some_and(|&byte| byte != 0) {
            let space = records.iter().position(|&byte| byte == b' ')?;
            let (record, rest) = records.split_at_checked(decimal(&records[..space])?)?;
            let record = record.get(space + 1..)?.strip_suffix(b"\n")?;
            let equals = record.iter().position(|&byte| byte == b'=')?;
            match (&record[..equals], &record[equals + 1..]) {
                (b"path", value) => self.name = Some(value.to_vec()),
                (b"linkpath", value) => self.link = Some(value.to_vec()),
                (b"size", value) => self.size = Some(decimal(value)?),
                (key, _) => self.is_sparse |= key.starts_with(b"GNU.sparse"),
            }
            records = rest;
        }
        Some(())
    }
}

/// What follows the last member of a file.
pub(crate) enum Ending {
    Usual,
    /// Zeros that few writers leave.
    Rare(Range<u64>),
    /// Zeros that none does.
    Zeros(Range<u64>),
    Unmarked,
}

pub(crate) fn missing_data(zeros: &Range<u64>) -> Error {
    let (count, start) = (zeros.end - zeros.start, zeros.start);
    Error::corrupt(format!(
        "the archive has {count} zero bytes at offset {start}, where members seem to be missing"
    ))
    .remedy("Copy, download or write the file again. If it was made with `tar -b`, make it without")
}

/// What was stepped over from a damaged header, or from zeros, to the next sound header.
pub(crate) struct Gap {
    pub error: Error,
    pub start: u64,
    header: [u8; BLOCK],
    /// What a sound header before it said.
    long_name: Option<Vec<u8>>,
    /// Whether the damage seems to lie within that header, so that most of it still holds.
    pub is_local: bool,
}

impl Gap {
    pub fn name(&self) -> Vec<u8> {
        // One wrong byte can give a name a prefix, or take its only dot.
        let name = until_nul(&self.header[..100]);
        let dots = (0..name.len()).rev().filter(|_| !name.contains(&b'.')).map(|at| (at, b'.'));
        let mended = [(345, 0)].into_iter().chain(dots).find_map(|(at, byte)| {
            let mut header = self.header;
            header[at] = byte;
            is_header(&header).then_some(header)
        });
        self.long_name.clone().unwrap_or_else(|| name_in(&mended.unwrap_or(self.header)))
    }

    /// Whether the header only described the member after it.
    pub fn is_extension(&self) -> bool {
        let has = |word: &[u8]| self.header[..100].windows(word.len()).any(|part| part == word);
        has(b"PaxHeader")
            || has(b"@LongLink")
            || (b"LKxX".contains(&self.header[156])
                && (self.header.starts_with(b"./") || is_header(&self.header)))
    }

    /// Whether the header is sound once its name starts so.
    pub fn is_mended_by(&self, start: &[u8]) -> bool {
        let mut header = self.header;
        header[..100].get_mut(..start.len()).map(|name| name.copy_from_slice(start)).is_some()
            && is_header(&header)
    }
}

fn name_in(header: &[u8; BLOCK]) -> Vec<u8> {
    match until_nul(&header[345..500]) {
        prefix @ [_, ..] if &header[257..263] == b"ustar\0" => {
            [prefix, b"/", until_nul(&header[..100])].concat()
        }
        _ => until_nul(&header[..100]).to_vec(),
    }
}

/// Gives the files and hard links of an archive, and of any that are joined to it.
pub(crate) struct Walker {
    pub input: Input,
    pub offset: u64,
    /// Damage that the last call went past, which the caller must take.
    pub gap: Option<Gap>,
    /// The end mark and padding that it went past, or the zeros at the end of the file.
    pub zeros: Range<u64>,
    /// Where the current archive starts. Without it, any zeros pass.
    archive: Option<u64>,
    /// The last member's name, and where its padding ends.
    last: (Vec<u8>, u64),
    ahead: ReadAhead,
}

impl Walker {
    pub fn new(input: Input) -> Self {
        Self {
            offset: input.position(),
            archive: Some(input.position()),
            input,
            gap: None,
            zeros: 0..0,
            last: (Vec::new(), 0),
            ahead: ReadAhead::default(),
        }
    }

    /// For a part of an archive whose start is not known.
    pub fn within(input: Input) -> Self {
        Self { archive: None, ..Self::new(input) }
    }

    pub fn next(&mut self) -> Result<Option<Entry>> {
        let (mut extensions, mut start) = (Extensions::default(), None);
        self.zeros = 0..0;
        loop {
            self.finish_member()?;
            let (at, mut block) = (self.offset, [0; BLOCK]);
            let count = self.fill(&mut block)?;
            let is_zeros = block == [0; BLOCK];
            if count == BLOCK && !is_zeros && self.zeros.end == at && !self.zeros.is_empty() {
                self.start_archive(is_header(&block));
            }
            match count {
                BLOCK if is_zeros && start.is_none() => {
                    self.zeros = if self.zeros.end == at { self.zeros.start } else { at }..self.offset;
                    continue;
                }
                BLOCK if is_header(&block) => {}
                BLOCK => {
                    let name = shown(until_nul(&block[..100]));
                    let error = Error::damaged(format!(
                        "the checksum of the tar header at offset {at} is wrong (its name reads {name})"
                    ));
                    let is_first = self.gap.is_none();
                    let gap = Gap {
                        error,
                        start: start.unwrap_or(at),
                        header: block,
                        long_name: extensions.name,
                        is_local: false,
                    };
                    let gap = self.gap.take().unwrap_or(gap);
                    let is_local = self.step_over(&block).map_err(|error| {
                        if error.is_earlier_unchecked() { error } else { gap.error.clone() }
                    })?;
                    self.gap = Some(Gap { is_local: is_local && is_first, ..gap });
                    (extensions, start) = Default::default();
                    continue;
                }
                0 if self.last.1 == 0 && !EMPTY_SIZES.contains(&at) => {
                    return Err(Error::damaged("the file holds nothing but zeros"));
                }
                0 if start.is_none() => return Ok(None),
                _ => {
                    return Err(Error::damaged(format!(
                        "the file is truncated: it ends {count} bytes into the tar header at offset {at}"
                    )));
                }
            }
            let first = *start.get_or_insert(at);
            let (kind, is_extension) = (block[156], b"LKxXg".contains(&block[156]));
            let name = extensions.name.take_if(|_| !is_extension).unwrap_or_else(|| name_in(&block));
            let wrong = |what: &str| {
                Error::damaged(format!("the tar header of {} at offset {at} has {what}", shown(&name)))
            };
            let size = extensions.size.filter(|_| !is_extension).or(number(&block[124..136]));
            let size = size
                .filter(|&size| size < if is_extension { MOST_EXTENSION } else { 1 << 62 })
                .ok_or_else(|| wrong("an impossible size"))?;
            // Links, folders and devices have no data, whatever their size.
            let size = if (b'1'..=b'6').contains(&kind) { 0 } else { size };
            self.last.0.clone_from(&name);
            self.last.1 = self.offset + size.next_multiple_of(BLOCK as u64);
            if is_extension {
                let mut data = Buffer::default();
                self.read_data(size, &mut data)?;
                match kind {
                    b'L' if !until_nul(&data).is_empty() => extensions.name = Some(until_nul(&data).to_vec()),
                    b'K' => extensions.link = Some(until_nul(&data).to_vec()),
                    b'g' => start = None,
                    b'x' | b'X' if extensions.read_pax(&data).is_some() => {}
                    _ => {
                        let what = if kind == b'L' { "an empty name" } else { "malformed pax records" };
                        let (error, is_local) = (wrong(what), self.gap.is_none());
                        let gap = Gap { error, start: first, header: block, long_name: None, is_local };
                        self.gap = Some(Gap { is_local, ..self.gap.take().unwrap_or(gap) });
                        (extensions, start) = Default::default();
                    }
                }
                continue;
            }
            self.ahead.follow(size);
            if kind == b'S' || extensions.is_sparse {
                return Err(Error::format(format!("{} is stored as a sparse file", shown(&name)))
                    .remedy("Make the archive without --sparse"));
            }
            if matches!(kind, 0 | b'0' | b'1' | b'7') {
                let link = (kind == b'1')
                    .then(|| extensions.link.unwrap_or_else(|| until_nul(&block[157..257]).to_vec()));
                return Ok(Some(Entry { name, link, start: first, data: self.offset, size }));
            }
            (extensions, start) = Default::default();
        }
    }

    /// At the first block after zeros, which are damage unless they end an archive and a header follows.
    fn start_archive(&mut self, has_header: bool) {
        let Some(archive) = self.archive else { return };
        // Zeros that go on from damage are more of it.
        if has_header && self.gap.is_none() && zeros::may_join(&self.zeros, archive) {
            self.archive = Some(self.zeros.end);
            return;
        }
        let zeros = std::mem::take(&mut self.zeros);
        let (error, header) = (missing_data(&zeros), [0; BLOCK]);
        let gap = Gap { error, start: zeros.start, header, long_name: None, is_local: false };
        self.gap = Some(Gap { is_local: false, ..self.gap.take().unwrap_or(gap) });
    }

    /// Once [`next`](Self::next) has found no more members.
    pub fn ending(&self) -> Ending {
        let zeros = self.zeros.clone();
        match self.archive {
            _ if zeros.is_empty() || zeros.end < self.offset => Ending::Unmarked,
            Some(start) if !zeros::are_usual_end(&zeros, start) => {
                if zeros::are_rare_end(&zeros, start) {
                    Ending::Rare(zeros)
                } else {
                    Ending::Zeros(zeros)
                }
            }
            _ => Ending::Usual,
        }
    }

    /// Moves on from a damaged header. Says whether the damage seems to end with it.
    fn step_over(&mut self, header: &[u8; BLOCK]) -> Result<bool> {
        let has_magic = |block: &[u8]| &block[257..262] == b"ustar";
        // Its size is asked first, since a member can itself be an archive.
        if let Some(size) =
            number(&header[124..136]).and_then(|size| size.checked_next_multiple_of(BLOCK as u64))
            && let next = self.peek(size)
            && (is_header(&next)
                || (next == [0; BLOCK]
                    && has_magic(header)
                    && self.peek(size + 40 * BLOCK as u64).is_empty()))
            && !self.spans_members(header, size)
        {
            self.last.1 = self.offset + size;
            return Ok(has_magic(header)
                || size > 0
                || is_header(&[&header[..257], &next[257..262], &header[262..]].concat()));
        }
        let data = self.offset;
        while let next = self.peek(0)
            && next.len() == BLOCK
            && !is_header(&next)
        {
            self.fill(&mut [0; BLOCK])?;
        }
        self.last.1 = self.offset;
        // Unless the member reaches up to here, other headers may have been destroyed on the way.
        let reaches = |header: &[u8; BLOCK]| {
            number(&header[124..136]).and_then(|size| size.checked_next_multiple_of(BLOCK as u64))
                == Some(self.last.1 - data)
        };
        let mends_size = |(at, byte): (usize, u8)| {
            let mut header = *header;
            header[at] = byte;
            reaches(&header) && is_header(&header)
        };
        let mut changes = (124..136).flat_map(|at| b"01234567 \0".map(|byte| (at, byte)));
        let fits = reaches(header) || changes.any(mends_size);
        Ok(has_magic(header) && (fits || self.peek(0).len() < BLOCK))
    }

    /// Whether a damaged size would step over other members.
    fn spans_members(&mut self, header: &[u8; BLOCK], size: u64) -> bool {
        match (0..size).step_by(BLOCK).find(|&distance| is_header(&self.peek(distance))) {
            // Either the member is an archive, or it is empty.
            Some(0) => is_header(&[&header[..124], b"00000000000", &header[135..]].concat()),
            found => found.is_some(),
        }
    }

    fn peek(&mut self, distance: u64) -> Vec<u8> {
        if self.input.seekable().is_some() {
            self.input.seek(self.offset);
        }
        self.input.peek(distance, BLOCK)
    }

    /// Adds the data of the last entry to `out`, which grows only as bytes arrive.
    pub fn read_data(&mut self, mut size: u64, out: &mut Buffer) -> Result<()> {
        while size > 0 {
            let step = size.min((1 << 20).max(out.len() as u64)) as usize;
            if self.fill(out.append(step))? < step {
                return Err(self.cut());
            }
            size -= step as u64;
        }
        Ok(())
    }

    /// Steps over what is left of the last entry, which must all be there.
    pub fn finish_member(&mut self) -> Result<()> {
        if let Some(file) = self.input.seekable() {
            self.offset = self.offset.max(self.last.1.min(file.size));
        }
        while self.offset < self.last.1 {
            if self.fill(&mut vec![0; (self.last.1 - self.offset).min(64 << 10) as usize])? == 0 {
                return Err(self.cut());
            }
        }
        Ok(())
    }

    fn cut(&self) -> Error {
        Error::damaged(format!("the file is truncated: it ends inside the member {}", shown(&self.last.0)))
    }

    fn fill(&mut self, out: &mut [u8]) -> Result<usize> {
        let count = match self.input.seekable() {
            Some(file) => self.ahead.fill(file, self.offset, out)?,
            None => self.input.fill(out),
        };
        self.offset += count as u64;
        if count < out.len() { self.input.end().map(|()| count) } else { Ok(count) }
    }
}
