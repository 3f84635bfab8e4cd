//! Ogg (RFC 3533): numbered pages with checksums, over which the packets of a stream are spread.

use std::borrow::Cow;

use crc_fast::{CrcAlgorithm, Digest};

use crate::format::after_tags;
use crate::{AudioFormat, Result, array};

const HEAD_SIZE: usize = 27;
const IS_CONTINUED: u8 = 1;
const IS_LAST: u8 = 4;

pub(crate) struct Packet<'a> {
    pub data: Cow<'a, [u8]>,
    /// If it is the last that ends on its page: the time at its end, and whether the stream ends with that page.
    pub position: Option<(u64, bool)>,
}

/// Those of a file with one stream, all of whose pages are there. Empty packets are left out.
pub(crate) fn packets(bytes: &[u8], format: AudioFormat) -> Result<Vec<Packet<'_>>> {
    let (mut packets, mut rest, mut open) = (Vec::<Packet<'_>>::new(), bytes, None::<Vec<u8>>);
    let first = Page::read(bytes, 0, format)?;
    for nth in 0u32.. {
        let page = Page::read(rest, nth, format)?;
        if page.stream != first.stream {
            return Err(format.unsupported("several streams"));
        }
        if page.number != first.number.wrapping_add(nth) || (page.flags & IS_CONTINUED != 0) != open.is_some()
        {
            return Err(format.damaged(format!("page {nth} is missing")));
        }
        let (mut body, is_last, count) = (page.body, page.flags & IS_LAST != 0, packets.len());
        // A size below 255 ends a packet.
        for sizes in page.sizes.split_inclusive(|&size| size < 255) {
            let part;
            (part, body) = body.split_at(sizes.iter().copied().map(usize::from).sum());
            if sizes.last() == Some(&255) {
                open.get_or_insert_default().extend(part);
            } else if let Some(mut data) = open.take() {
                data.extend(part);
                packets.push(Packet { data: data.into(), position: None });
            } else if !part.is_empty() {
                packets.push(Packet { data: part.into(), position: None });
            }
        }
        // Some writers end a stream with a page that has no packet.
        let has_position = page.position >= 0 && (packets.len() > count || is_last);
        if let Some(last) = packets.last_mut().filter(|_| has_position) {
            last.position = Some((page.position as u64, is_last));
        }
        rest = page.rest;
        if is_last {
            break;
        }
    }
    match after_tags(rest) {
        _ if open.is_some() => Err(format.cut("it ends within a packet")),
        rest if memchr::memmem::find(rest, b"OggS").is_some() => Err(format.unsupported("several streams")),
        _ => Ok(packets),
    }
}

/// Where the positions that pages state put the clip, in the frames that all packets decode to.
#[derive(Default)]
pub(crate) struct Timing {
    /// The position of the first decoded frame. A stream that was taken from a longer one does not start at 0.
    origin: Option<i128>,
    last: u64,
}

impl Timing {
    /// `decoded` counts the frames up to the end of the packet.
    pub fn note(&mut self, packet: &Packet<'_>, decoded: u64) {
        let Some((position, is_last)) = packet.position else { return };
        let origin = i128::from(position) - i128::from(decoded);
        // On the last page, an early position cuts the end and not the start.
        self.origin.get_or_insert(if is_last { origin.max(0) } else { origin });
        self.last = position;
    }

    /// The decoded frames before position 0, and those before the last position.
    pub fn bounds(&self) -> (u64, u64) {
        let decoded = |position: u64| (i128::from(position) - self.origin.unwrap_or(0)).max(0) as u64;
        (decoded(0), decoded(self.last))
    }
}

struct Page<'a> {
    flags: u8,
    position: i64,
    stream: u32,
    number: u32,
    sizes: &'a [u8],
    body: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Page<'a> {
    fn read(bytes: &'a [u8], nth: u32, format: AudioFormat) -> Result<Self> {
        let (page, stated) = Self::parse(bytes).ok_or_else(|| format.cut("its last page is not there"))?;
        // This checksum is that of Ogg with all bits inverted.
        let mut checksum = Digest::new(CrcAlgorithm::Crc32Cksum);
        for part in [&bytes[..22], &[0; 4], &bytes[26..bytes.len() - page.rest.len()]] {
            checksum.update(part);
        }
        if !bytes.starts_with(b"OggS\0") || !(checksum.finalize() as u32) != stated {
            return Err(format.damaged(format!("page {nth} fails its checksum")));
        }
        Ok(page)
    }

    fn parse(bytes: &'a [u8]) -> Option<(Self, u32)> {
        let (head, rest) = bytes.split_first_chunk::<HEAD_SIZE>()?;
        let (sizes, rest) = rest.split_at_checked(head[26].into())?;
        let (body, rest) = rest.split_at_checked(sizes.iter().copied().map(usize::from).sum())?;
        let (word, position) =
            (|at| array(head, at).map(u32::from_le_bytes), i64::from_le_bytes(array(head, 6)?));
        Some((
            Self { flags: head[5], position, stream: word(14)?, number: word(18)?, sizes, body, rest },
            word(22)?,
        ))
    }
}
