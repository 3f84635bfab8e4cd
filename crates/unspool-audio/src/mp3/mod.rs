//! MPEG layer III: packets that each state their size, of which the first may only describe the others.

mod decoder;
#[cfg(feature = "decoders")]
mod rare;
mod side;
mod spectrum;
mod synthesis;
mod tables;

pub(crate) use decoder::Mp3Decoder;
#[cfg(feature = "decoders")]
pub(crate) use rare::RareDecoder;
use side::SideInfo;

use crate::AudioFormat::Mp3;
use crate::format::after_tags;
use crate::packets::{Packet, Packets};
use crate::{Clip, Header, Result, array};

/// The frames by which every decoder lags.
const DECODER_DELAY: u64 = 529;
/// How far back a packet's data may start, in the bytes that follow side information.
const RESERVOIR: usize = 511;

/// In kbit/s, for MPEG 1 and for the later versions.
const BIT_RATES: [[u16; 14]; 2] = [
    [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320],
    [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
];

#[derive(Clone, Copy)]
struct PacketHeader {
    rate: u32,
    channels: usize,
    frames: u64,
    size: usize,
    /// Where the side information ends, but for a checksum.
    side_end: usize,
    checksum_size: usize,
    has_mid_side: bool,
    has_intensity: bool,
}

impl PacketHeader {
    fn read(bytes: &[u8]) -> Option<Self> {
        let [0xff, kind, rates, mode] = array(bytes, 0)? else { return None };
        let halvings = match kind & 0xfe {
            0xfa => 0,
            0xf2 => 1,
            0xe2 => 2,
            _ => return None,
        };
        let (later, channels) = (halvings.min(1), if mode >> 6 == 3 { 1 } else { 2 });
        let rate = [44_100u32, 48_000, 32_000].get(usize::from(rates >> 2 & 3))? >> halvings;
        let bit_rate = usize::from(*BIT_RATES[later].get(usize::from(rates >> 4).checked_sub(1)?)?);
        let frames = 1152 >> later;
        let size = frames * 125 * bit_rate / rate as usize + usize::from(rates >> 1 & 1);
        let side_end = 4 + [[17, 32], [9, 17]][later][channels - 1];
        let [has_mid_side, has_intensity] = [0x20, 0x10].map(|bit| mode >> 6 == 1 && mode & bit != 0);
        let (frames, checksum_size) = (frames as u64, if kind & 1 == 0 { 2 } else { 0 });
        Some(Self { rate, channels, frames, size, side_end, checksum_size, has_mid_side, has_intensity })
    }

    fn is_first_version(self) -> bool {
        self.frames == 1152
    }

    fn data_start(self) -> usize {
        self.side_end + self.checksum_size
    }
}

/// A header is too plain to tell by itself, so another must follow.
pub(crate) fn recognise(bytes: &[u8]) -> bool {
    let second = |first: PacketHeader| Some(PacketHeader::read(bytes.get(first.size..)?)?.rate == first.rate);
    PacketHeader::read(bytes).and_then(second) == Some(true)
}

/// What a first packet that is marked `Xing` or `Info` says.
#[derive(Default)]
struct XingHeader {
    packets: Option<u64>,
    /// The frames that the encoder put before and after the clip.
    delay: u64,
    padding: u64,
}

impl XingHeader {
    fn read(packet: &[u8], header: PacketHeader) -> Option<Self> {
        let tag =
            packet.get(header.side_end..).filter(|it| it.starts_with(b"Xing") || it.starts_with(b"Info"))?;
        let [.., flags] = array::<4>(tag, 4)?;
        let packets = array(tag, 8).map(u32::from_be_bytes).filter(|&count| flags & 1 == 1 && count > 0);
        let sizes = [4, 4, 100, 4].into_iter().enumerate().filter(|(bit, _)| flags >> bit & 1 == 1);
        // The encoder's name starts its own part.
        let own = array::<24>(tag, 8 + sizes.map(|it| it.1).sum::<usize>()).filter(|it| it[0] != 0);
        let both = own.map_or(0, |[.., a, b, c]| u64::from(u32::from_be_bytes([0, a, b, c])));
        Some(Self { packets: packets.map(u64::from), delay: both >> 12, padding: both & 0xfff })
    }
}

pub(crate) fn open(bytes: &[u8]) -> Result<Clip<'_>> {
    let first = PacketHeader::read(bytes).ok_or_else(|| Mp3.damaged("it starts with no packet"))?;
    let xing = bytes.get(..first.size).and_then(|packet| XingHeader::read(packet, first));
    let mut rest = if xing.is_some() { &bytes[first.size..] } else { bytes };
    let XingHeader { packets: count, delay, padding } = xing.unwrap_or_default();
    let (mut packets, stated) = (Packets::new(Mp3, &[]), count.map(|count| count * first.frames));
    loop {
        rest = after_tags(rest);
        let at = packets.frames();
        let Some(header) = PacketHeader::read(rest) else {
            // Without a count, anything could be what is left of lost packets.
            let is_padding = || {
                let has_packets = || (0..rest.len()).any(|at| recognise(&rest[at..]));
                stated.is_some() && (rest.iter().all(|&it| it == 0) || stated == Some(at) && !has_packets())
            };
            if rest.is_empty() || rest.starts_with(b"LYRICSBEGIN") || is_padding() {
                break;
            }
            return Err(Mp3.damaged(format!("no packet starts at frame {at}")));
        };
        if (header.rate, header.channels) != (first.rate, first.channels) {
            return Err(Mp3.damaged(format!("its rate or its channels change at frame {at}")));
        }
        let (packet, later) =
            rest.split_at_checked(header.size).ok_or_else(|| Mp3.cut("it ends within a packet"))?;
        packets.push(packet, header.frames);
        rest = later;
    }
    let held = packets.frames();
    let (start, end) = match stated {
        None => (0, held),
        Some(stated) if stated > held => {
            return Err(Mp3.cut(format!("it has {held} of the {stated} frames that it states")));
        }
        // Files were joined, and the Xing header is that of the first.
        Some(stated) if stated < held => (delay + DECODER_DELAY, held),
        Some(_) => (delay + DECODER_DELAY, held.saturating_sub(padding.saturating_sub(DECODER_DELAY))),
    };
    let frames = end
        .checked_sub(start)
        .ok_or_else(|| Mp3.damaged("it states more delay and padding than it has frames"))?;
    packets.into_clip(Header { rate: first.rate, channels: first.channels, frames }, start)
}

/// How many of these must be decoded for the next to come out as it does after all: two that fill the filters, and
/// those that hold their data.
pub(crate) fn preroll(before: &[Packet<'_>]) -> usize {
    let mut held = 0;
    let is_needed = |packet: &&Packet<'_>| {
        let was_short = held < RESERVOIR;
        held += PacketHeader::read(&packet.data).map_or(0, |it| it.size.saturating_sub(it.data_start()));
        was_short
    };
    before.len().min(2) + before.iter().rev().skip(2).take_while(is_needed).count()
}

/// Whether our own decoder takes them all. With no checksums, this is also where lost packets show: the data of each
/// must lie between that of the one before and its own end.
pub(crate) fn are_usual(packets: &[Packet<'_>]) -> Result<bool> {
    let (mut are_usual, mut unused, mut at) = (true, RESERVOIR, 0);
    for Packet { data, end } in packets {
        let malformed = || Mp3.damaged(format!("the packet at frame {at} does not fit its data"));
        let header = PacketHeader::read(data).ok_or_else(malformed)?;
        let side = SideInfo::read(data, header).ok_or_else(malformed)?;
        let bits: usize = side.granules().iter().map(|it| it.bits).sum();
        let begin = Some(if bits == 0 { unused } else { side.main_data_begin }).filter(|&it| it <= unused);
        let left = || (begin? + data.len()).checked_sub(header.data_start() + bits / 8);
        unused = left().ok_or_else(malformed)?;
        are_usual &= !side.is_rare(header);
        at = *end;
    }
    Ok(are_usual)
}
