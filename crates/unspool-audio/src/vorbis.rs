//! Vorbis in Ogg: three headers, then packets of two lengths that overlap by half.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use lewton::audio::{PreviousWindowRight, read_audio_packet_generic};
use lewton::header::{IdentHeader, SetupHeader, read_header_ident, read_header_setup};
use symphonia_core::io::{BitReaderRtl, ReadBitsRtl};

use crate::AudioFormat::Vorbis;
use crate::ogg::{self, Timing};
use crate::packets::{Decoder, Packets};
use crate::planes::Planes;
use crate::{AudioError, Clip, Header, Result};

const IDENTITY_SIZE: usize = 30;
/// The numbers in all codebooks. Encoders write far fewer, but a few bytes can ask for terabytes.
const MOST_CODEBOOK_SIZE: u64 = 1 << 22;

fn malformed() -> AudioError {
    Vorbis.damaged("its headers cannot be read")
}

pub(crate) fn open(bytes: &[u8]) -> Result<Clip<'_>> {
    let mut all = ogg::packets(bytes, Vorbis)?.into_iter();
    let (identity, setup) = all.next().zip(all.nth(1)).ok_or_else(malformed)?;
    let identity = identity.data.first_chunk::<IDENTITY_SIZE>().ok_or_else(malformed)?;
    let [.., channels, a, b, c, d] = *identity.first_chunk::<16>().ok_or_else(malformed)?;
    let (rate, channels) = (u32::from_le_bytes([a, b, c, d]), usize::from(channels));
    let blocks =
        BlockSizes::read(identity, &setup.data).filter(|_| rate > 0 && channels > 0).ok_or_else(malformed)?;
    let mut packets = Packets::new(Vorbis, [identity, &setup.data[..]].concat());
    let (mut timing, mut previous) = (Timing::default(), None);
    for packet in all {
        let (size, _) = blocks.of(&packet.data)?;
        let frames = previous.replace(size).map_or(0, |previous| (previous + size) as u64 / 4);
        timing.note(&packet, packets.frames() + frames);
        packets.push(packet.data, frames);
    }
    let (start, end) = timing.bounds();
    packets.into_clip(Header { rate, channels, frames: end.saturating_sub(start) }, start)
}

/// What tells the lengths of packets.
struct BlockSizes {
    /// The short and the long one.
    sizes: [usize; 2],
    long_modes: Vec<bool>,
}

impl BlockSizes {
    fn read(identity: &[u8], setup: &[u8]) -> Option<Self> {
        let sizes = [identity[28] & 15, identity[28] >> 4].map(|bits| 1 << bits);
        Some(Self { sizes, long_modes: long_modes(setup).filter(|_| sizes.is_sorted())? })
    }

    /// A packet's size, and the frames past its middle that no later packet overlaps.
    fn of(&self, packet: &[u8]) -> Result<(usize, usize)> {
        // After one bit: the mode, and whether the blocks before and after are long.
        let bits = packet.iter().take(2).rev().fold(0, |bits, &byte| bits << 8 | usize::from(byte)) >> 1;
        let ([short, long], count) = (self.sizes, self.long_modes.len().next_power_of_two());
        match self.long_modes.get(bits % count) {
            Some(true) if (bits / count) & 2 == 0 => Ok((long, (long - short) / 4)),
            Some(&is_long) => Ok((if is_long { long } else { short }, 0)),
            None => Err(Vorbis.damaged("a packet has an unknown mode")),
        }
    }
}

/// For each mode, whether its packets are long. The modes end the setup header, so they are read backwards, which
/// spares the codebooks. If that errs, decoding gives other lengths and is refused.
fn long_modes(setup: &[u8]) -> Option<Vec<bool>> {
    let bits = setup.iter().rev().flat_map(|byte| (0..8).rev().map(move |bit| u64::from(byte >> bit & 1)));
    let mut bits = bits.skip_while(|&bit| bit == 0).skip(1);
    let number = |number, bit| number << 1 | bit;
    let (mut modes, mut count) = (Vec::new(), None);
    while modes.len() < 64 {
        // From the top: the mapping in 8 bits, 32 zeros and the flag. Six bits before the first mode count them.
        let mode = bits.by_ref().take(41).fold(0, number);
        if mode >> 33 > 63 || (mode >> 1) as u32 != 0 {
            break;
        }
        modes.push(mode & 1 == 1);
        if bits.clone().take(6).fold(0, number) + 1 == modes.len() as u64 {
            count = Some(modes.len());
        }
    }
    Some(modes.into_iter().take(count?).rev().collect())
}

/// Goes through the codebooks that start the setup header, and gives up past [`MOST_CODEBOOK_SIZE`].
fn has_small_codebooks(setup: &[u8]) -> Option<bool> {
    let mut reader = BitReaderRtl::new(setup.get(7..)?);
    let mut read = |bits: u32| reader.read_bits_leq32(bits).ok().map(u64::from);
    let mut size = 0;
    for _ in 0..=read(8)? {
        let (_sync, dimensions, entries) = (read(24)?, read(16)?, read(24)?);
        // A node of the tree of codes takes as much as several numbers.
        size += entries * (dimensions + 8);
        if size > MOST_CODEBOOK_SIZE || dimensions == 0 {
            return Some(false);
        }
        // The lengths of the codes: in runs, or one by one.
        if read(1)? == 1 {
            let (_first, mut left) = (read(5)?, entries);
            while left > 0 {
                left = left.checked_sub(read(left.ilog2() + 1)?)?;
            }
        } else {
            let is_sparse = read(1)? == 1;
            for _ in 0..entries {
                if !is_sparse || read(1)? == 1 {
                    read(5)?;
                }
            }
        }
        let values = match read(4)? {
            0 => continue,
            1 => (1u64..)
                .take_while(|it| it.checked_pow(dimensions as u32).is_some_and(|it| it <= entries))
                .count() as u64,
            _ => entries * dimensions,
        };
        let (_least, _step, bits, _is_running) = (read(32)?, read(32)?, read(4)? as u32 + 1, read(1)?);
        (0..values).try_for_each(|_| read(bits).map(drop))?;
    }
    Some(true)
}

struct Headers {
    /// The first and the third, joined.
    bytes: Vec<u8>,
    identity: IdentHeader,
    setup: SetupHeader,
    blocks: BlockSizes,
}

thread_local! {
    /// Reading them takes longer than a second of sound does, and the clips of a dataset mostly have the same.
    static LATEST: Cell<Option<Rc<Headers>>> = const { Cell::new(None) };
}

impl Headers {
    fn read(bytes: &[u8]) -> Result<Self> {
        let (identity, setup) = bytes.split_at(IDENTITY_SIZE);
        let blocks = BlockSizes::read(identity, setup).ok_or_else(malformed)?;
        if !has_small_codebooks(setup).ok_or_else(malformed)? {
            return Err(Vorbis.unsupported("codebooks far larger than any encoder writes"));
        }
        let identity = read_header_ident(identity).map_err(|_| malformed())?;
        let sizes = (identity.blocksize_0, identity.blocksize_1);
        let setup = read_header_setup(setup, identity.audio_channels, sizes).map_err(|_| malformed())?;
        Ok(Self { bytes: bytes.to_vec(), identity, setup, blocks })
    }
}

pub(crate) struct VorbisDecoder {
    headers: Rc<Headers>,
    overlap: PreviousWindowRight,
    /// For each channel, the frames past the last packet's middle. The library gives them early, but they count as
    /// those of the next packet.
    early: Vec<Vec<f32>>,
}

impl VorbisDecoder {
    /// From the first and the third header, joined.
    pub fn new(headers: &[u8]) -> Result<Self> {
        let known = LATEST.take().filter(|it| it.bytes == headers);
        let headers = known.map_or_else(|| Headers::read(headers).map(Rc::new), Ok)?;
        LATEST.set(Some(headers.clone()));
        let early = vec![Vec::new(); headers.identity.audio_channels.into()];
        Ok(Self { headers, overlap: PreviousWindowRight::new(), early })
    }

    fn planes(&mut self, packet: &[u8]) -> Result<Vec<Vec<f32>>> {
        read_audio_packet_generic(&self.headers.identity, &self.headers.setup, packet, &mut self.overlap)
            .map_err(|_| Vorbis.damaged("a packet cannot be decoded"))
    }
}

impl Decoder for VorbisDecoder {
    fn decode(&mut self, packet: &[u8], kept: Range<usize>, out: &mut Planes) -> Result<usize> {
        let (is_first, (_, early)) = (self.overlap.is_empty(), self.headers.blocks.of(packet)?);
        // The library gives nothing for a first packet. What lies past its middle is the same after any other.
        if is_first && early > 0 {
            self.planes(packet)?;
        }
        let decoded = self.planes(packet)?;
        self.early.iter_mut().zip(decoded).for_each(|(all, more)| all.extend(more));
        let frames = self.early[0].len().saturating_sub(early);
        if frames >= kept.end {
            out.push(self.early.len(), |nth| self.early[nth][kept.clone()].iter().copied());
        }
        self.early.iter_mut().for_each(|plane| drop(plane.drain(..frames)));
        Ok(if is_first { 0 } else { frames })
    }
}
