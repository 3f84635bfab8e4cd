//! FLAC (RFC 9639). A block does not state its size: it ends where its checksum holds and the next one starts.

mod decoder;

use std::ops::Range;

use crc_fast::{CrcAlgorithm, Digest};
use memchr::memmem::{self, Finder};
use symphonia_core::checksum::Crc8Ccitt;
use symphonia_core::io::Monitor;

pub(crate) use self::decoder::FlacDecoder;
use crate::AudioFormat::Flac;
use crate::format::{ID3V1_SIZE, after_tags};
use crate::packets::Packets;
use crate::{Clip, Header, Result, array};

/// Where the first piece of metadata lies, which describes the stream.
const STREAM_INFO: Range<usize> = 8..42;
/// Those that a block can name by a code, from 1.
const RATES: [u32; 11] =
    [88_200, 176_400, 192_000, 8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000];

/// With 0 frames if the writer could not go back to note them.
fn stream_info(bytes: &[u8]) -> Option<Header> {
    let [b'f', b'L', b'a', b'C', 0 | 0x80, 0, 0, 34] = array(bytes, 0)? else { return None };
    let bits = u64::from_be_bytes(array(bytes.get(STREAM_INFO)?, 10)?);
    let (rate, channels) = ((bits >> 44) as u32, (bits >> 41 & 7) as usize + 1);
    (rate > 0).then_some(Header { rate, channels, frames: bits & ((1 << 36) - 1) })
}

/// The bits of a sample, from the bytes at [`STREAM_INFO`].
fn depth_of(stream_info: &[u8]) -> u32 {
    u32::from((stream_info[12] & 1) << 4 | stream_info[13] >> 4) + 1
}

pub(crate) fn claimed(bytes: &[u8]) -> Option<Header> {
    stream_info(bytes).filter(|it| it.frames > 0)
}

pub(crate) fn open(bytes: &[u8]) -> Result<Clip<'_>> {
    let header = stream_info(bytes).ok_or_else(|| Flac.damaged("it does not describe its stream"))?;
    let mut rest = after_metadata(bytes).ok_or_else(|| Flac.cut("it ends within its metadata"))?;
    let mut packets = Packets::new(Flac, &bytes[STREAM_INFO]);
    let sync = Finder::new(rest.get(..2).unwrap_or_default());
    while !rest.is_empty() {
        let at = packets.frames();
        let malformed = || Flac.damaged(format!("the block at frame {at} is cut, or fails its checksum"));
        let block = Block::read(rest).filter(|it| it.channels == header.channels).ok_or_else(malformed)?;
        let (size, is_last) = block.size(rest, &sync).ok_or_else(malformed)?;
        // The stream's description has no checksum, and a wrong rate would change the pitch and the length.
        if let Some(rate) = block.rate.filter(|&it| it != header.rate) {
            let stated = header.rate;
            return Err(Flac.damaged(format!("it has {rate} Hz at frame {at} but states {stated} Hz")));
        }
        packets.push(&rest[..size], block.frames);
        rest = if is_last { &[] } else { &rest[size..] };
    }
    let frames = packets.frames();
    if (1..frames).contains(&header.frames) {
        return Err(Flac.damaged(format!("it has {frames} frames but states {}", header.frames)));
    }
    packets.into_clip(Header { frames: frames.max(header.frames), ..header }, 0)
}

fn after_metadata(bytes: &[u8]) -> Option<&[u8]> {
    let mut rest = &bytes[4..];
    loop {
        let head = u32::from_be_bytes(array(rest, 0)?);
        rest = rest.get(4 + (head & 0xff_ffff) as usize..)?;
        if head >> 31 == 1 {
            return Some(rest);
        }
    }
}

/// What a pair of channels keeps besides their difference.
#[derive(Clone, Copy, PartialEq)]
enum Coupling {
    Left,
    Right,
    Mid,
}

/// The header of what the format calls a frame.
struct Block {
    /// Its own, or that of its first frame.
    number: u64,
    frames: u64,
    /// Unless it leaves that to the stream.
    rate: Option<u32>,
    channels: usize,
    coupling: Option<Coupling>,
    head_size: usize,
    /// The codes of its rate and bits.
    kind: [u8; 2],
}

impl Block {
    fn read(bytes: &[u8]) -> Option<Self> {
        let [0xff, 0xf8 | 0xf9, sizes, layout, lead] = array(bytes, 0)? else { return None };
        // The number is coded as UTF-8 codes a character.
        let ones = Some(lead.leading_ones() as usize).filter(|it| ![1, 8].contains(it))?;
        let mut at = 4 + ones.max(1);
        let add = |number: u64, byte: &u8| number << 6 | u64::from(byte & 0x3f);
        let number = bytes.get(5..at)?.iter().fold(u64::from(lead & 0x7f >> ones), add);
        let (frames, more) = match sizes >> 4 {
            0 => return None,
            1 => (192, 0),
            code @ 2..=5 => (144 << code, 0),
            6 => (u64::from(*bytes.get(at)?) + 1, 1),
            7 => (u64::from(u16::from_be_bytes(array(bytes, at)?)) + 1, 2),
            code => (1 << code, 0),
        };
        at += more;
        let (rate, more) = match usize::from(sizes & 15) {
            0 => (None, 0),
            12 => (Some(1000 * u32::from(*bytes.get(at)?)), 1),
            code @ (13 | 14) => {
                (Some([1, 10][code - 13] * u32::from(u16::from_be_bytes(array(bytes, at)?))), 2)
            }
            code => (Some(*RATES.get(code - 1)?), 0),
        };
        at += more;
        let mut checksum = Crc8Ccitt::new(0);
        checksum.process_buf_bytes(bytes.get(..=at)?);
        let (channels, coupling) = match usize::from(layout >> 4) {
            code @ ..8 => (code + 1, None),
            code => (2, Some(*[Coupling::Left, Coupling::Right, Coupling::Mid].get(code - 8)?)),
        };
        (checksum.crc() == 0).then_some(Self {
            number,
            frames,
            rate,
            channels,
            coupling,
            head_size: at + 1,
            kind: [sizes & 15, layout & 15],
        })
    }

    /// Its bytes, which start `rest`, and whether it is the last.
    fn size(&self, rest: &[u8], sync: &Finder<'_>) -> Option<(usize, bool)> {
        let (mut checksum, mut summed) = (Digest::new(CrcAlgorithm::Crc16Umts), 0);
        let mut holds_at = |end: usize| {
            checksum.update(&rest[summed..end]);
            summed = end;
            checksum.finalize() == 0
        };
        // The checksum holds over several blocks too, so one that is out of turn must not be taken for a part of this.
        let mut has_stray = false;
        for end in sync.find_iter(rest).filter(|&end| end > 0) {
            let Some(next) = Self::read(&rest[end..]).filter(|_| holds_at(end)) else { continue };
            if [1, self.frames].iter().any(|step| next.number == self.number + step) {
                return (!has_stray).then_some((end, false));
            }
            has_stray |= (next.kind, next.channels) == (self.kind, self.channels);
        }
        let holds = |end: &usize| crc_fast::checksum(CrcAlgorithm::Crc16Umts, &rest[..*end]) == 0;
        let id3 = rest.len().checked_sub(ID3V1_SIZE).filter(|&at| rest[at..].starts_with(b"TAG"));
        let tags = [memmem::find(rest, b"APETAGEX"), id3].into_iter().flatten();
        let tags = tags.filter(|&at| at > 0 && after_tags(&rest[at..]).is_empty());
        tags.chain([rest.len()]).find(holds).filter(|_| !has_stray).map(|end| (end, true))
    }
}
