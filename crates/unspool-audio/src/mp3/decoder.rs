//! Our own decoder, for all that encoders usually write. `benches/kernels.rs` sets it against the library's.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use once_cell::race::OnceBox;

use super::side::{BANDS, SHORT, SideInfo};
use super::spectrum::{Codes, Layout};
use super::synthesis::{Aligned, Channel, Filters};
use super::tables::RATES;
use super::{PacketHeader, RESERVOIR};
use crate::AudioFormat::Mp3;
use crate::Result;
use crate::bits::BitReader;
use crate::packets::Decoder;
use crate::planes::Planes;

struct Tables {
    codes: Codes,
    filters: Filters,
    /// For each rate: long and short blocks.
    layouts: [[Layout; 2]; RATES.len()],
}

/// Threads race to make them and never wait, since one that holds a lock may be gone after a `fork`.
static TABLES: OnceBox<Tables> = OnceBox::new();

pub(crate) struct Mp3Decoder {
    level: Level,
    /// The end of the data of earlier packets, and then that of the latest.
    data: Vec<u8>,
    channels: [Channel; 2],
    /// For each channel and granule.
    samples: Aligned<[[[[f32; 32]; 18]; 2]; 2]>,
}

impl Mp3Decoder {
    pub fn new(level: Level) -> Self {
        Self {
            level,
            data: Vec::new(),
            channels: [Channel::SILENT; 2],
            samples: Aligned([[[[0.0; _]; _]; _]; _]),
        }
    }

    #[inline(always)]
    fn decode_packet<S: Simd>(&mut self, simd: S, packet: &[u8], header: PacketHeader) -> Option<()> {
        let Tables { codes, filters, layouts } = TABLES.get_or_init(|| {
            let layouts = std::array::from_fn(|rate| [0, SHORT].map(|window| Layout::new(rate, window)));
            Box::new(Tables { codes: Codes::new(), filters: Filters::new(), layouts })
        });
        let (side, layouts) =
            (SideInfo::read(packet, header)?, &layouts[RATES.iter().position(|&it| it == header.rate)?]);
        self.data.drain(..self.data.len().saturating_sub(RESERVOIR));
        // A crop, or a file that was copied out of a longer one, lacks the data of its first packets. They are silent.
        let mut start = self.data.len().checked_sub(side.main_data_begin).map(|it| 8 * it);
        self.data.extend(packet.get(header.data_start()..)?);
        let mut factors = [[0; BANDS]; 2];
        for (nth, granules) in side.granules().chunks(header.channels).enumerate() {
            let (mut spectra, mut subbands) = (Aligned([[[0.0; 32]; 18]; 2]), 0);
            for ((granule, spectrum), factors) in granules.iter().zip(&mut spectra.0).zip(&mut factors) {
                let Some(at) = start.filter(|_| granule.bits > 0) else { continue };
                let (mut bits, end) = (BitReader::new(&self.data, at), at + granule.bits);
                let (gains, layout) = (
                    granule.gains(&mut bits, header, factors),
                    &layouts[usize::from(granule.window == SHORT)],
                );
                subbands = subbands.max(codes.decode(bits, end, granule, layout, &gains, spectrum)?);
                start = Some(end);
            }
            if header.has_mid_side {
                let [mids, sides] = &mut spectra.0;
                for (mid, side) in mids.as_flattened_mut().iter_mut().zip(sides.as_flattened_mut()) {
                    (*mid, *side) = (*mid + *side, *mid - *side);
                }
            }
            for (channel, granule) in granules.iter().enumerate() {
                let (spectrum, out) = (&mut spectra.0[channel], &mut self.samples.0[channel][nth]);
                self.channels[channel].synthesize(simd, filters, spectrum, subbands, granule.window, out);
            }
        }
        Some(())
    }
}

impl Decoder for Mp3Decoder {
    fn decode(&mut self, packet: &[u8], kept: Range<usize>, out: &mut Planes) -> Result<usize> {
        let malformed = || Mp3.damaged("a packet cannot be decoded");
        let header = PacketHeader::read(packet).ok_or_else(malformed)?;
        dispatch!(self.level, simd => self.decode_packet(simd, packet, header)).ok_or_else(malformed)?;
        out.push(header.channels, |nth| {
            self.samples.0[nth].as_flattened().as_flattened()[kept.clone()].iter().copied()
        });
        Ok(header.frames as usize)
    }
}
