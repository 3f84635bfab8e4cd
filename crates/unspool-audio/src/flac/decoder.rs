//! The samples of a block. Reading a residual and predicting a sample each wait for the one before, so one loop does
//! both at once. `benches/kernels.rs` sets it against a library, which does them in turn.

use std::cell::Cell;
use std::hint::black_box;
use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::{Block, Coupling, depth_of};
use crate::AudioFormat::Flac;
use crate::Result;
use crate::bits::BitReader;
use crate::packets::Decoder;
use crate::planes::Planes;

const MOST_ORDER: usize = 32;
const FIXED_WEIGHTS: [&[i64]; 5] = [&[], &[1], &[2, -1], &[3, -3, 1], &[4, -6, 4, -1]];

pub(crate) struct FlacDecoder {
    level: Level,
    /// The bits of a sample.
    depth: u32,
    /// Each starts with [`MOST_ORDER`] zeros. The difference of two channels can have 33 bits.
    channels: Vec<Vec<i64>>,
}

impl FlacDecoder {
    pub fn new(level: Level, stream_info: &[u8]) -> Self {
        // Only the scalar instructions of AVX2's time help. With AVX-512 the compiler makes vectors, which are slower.
        #[cfg(target_arch = "x86_64")]
        let level = level.as_avx2().map_or(level, Level::Avx2);
        Self { level, depth: depth_of(stream_info), channels: Vec::new() }
    }

    #[inline(always)]
    fn decode_block(
        &mut self,
        packet: &[u8],
        block: &Block,
        kept: Range<usize>,
        out: &mut Planes,
    ) -> Option<()> {
        let depth = [self.depth, 8, 12, 0, 16, 20, 24, 32][usize::from(block.kind[1] >> 1)];
        let mut stream = BitReader::new(packet.get(..packet.len().checked_sub(2)?)?, 8 * block.head_size);
        self.channels.resize_with(block.channels, Vec::new);
        for (nth, samples) in self.channels.iter_mut().enumerate() {
            samples.resize(MOST_ORDER + block.frames as usize, 0);
            let is_difference = block.coupling.is_some_and(|it| nth == usize::from(it != Coupling::Right));
            subframe(&mut stream, Some(depth).filter(|&it| it > 0)? + u32::from(is_difference), samples)?;
        }
        if stream.is_past_end() {
            return None;
        }
        if let (Some(coupling), [first, second]) = (block.coupling, &mut self.channels[..]) {
            for (first, second) in first.iter_mut().zip(second) {
                (*first, *second) = match coupling {
                    Coupling::Left => (*first, first.wrapping_sub(*second)),
                    Coupling::Right => (first.wrapping_add(*second), *second),
                    Coupling::Mid => {
                        let right = first.wrapping_sub(*second >> 1);
                        (right.wrapping_add(*second), right)
                    }
                };
            }
        }
        let unit = 1.0 / (1u64 << (depth - 1)) as f32;
        out.push(block.channels, |nth| {
            self.channels[nth][MOST_ORDER..][kept.clone()].iter().map(move |&it| it as i32 as f32 * unit)
        });
        Some(())
    }
}

impl Decoder for FlacDecoder {
    fn decode(&mut self, packet: &[u8], kept: Range<usize>, out: &mut Planes) -> Result<usize> {
        let malformed = || Flac.damaged("a block cannot be decoded");
        let block = Block::read(packet).ok_or_else(malformed)?;
        dispatch!(self.level, _simd => self.decode_block(packet, &block, kept, out)).ok_or_else(malformed)?;
        Ok(block.frames as usize)
    }
}

/// One channel of a block, into what follows the zeros of `samples`.
#[inline(always)]
fn subframe(stream: &mut BitReader<'_>, depth: u32, samples: &mut [i64]) -> Option<()> {
    let kind = stream.read(7) as usize;
    let wasted = if stream.read(1) == 1 { u32::try_from(stream.zeros()? + 1).ok()? } else { 0 };
    let depth = depth.checked_sub(wasted).filter(|&it| it > 0)?;
    let order = match kind {
        0 => 1,
        1 => samples.len() - MOST_ORDER,
        8..=12 => kind - 8,
        32..=63 => kind - 31,
        _ => return None,
    };
    samples[MOST_ORDER..].get_mut(..order)?.fill_with(|| stream.signed(depth));
    // That of the latest sample comes last.
    let mut weights = [0; MOST_ORDER];
    let places = weights.iter_mut().rev();
    match kind {
        0 => {
            let constant = samples[MOST_ORDER];
            samples[MOST_ORDER..].fill(constant);
        }
        1 => {}
        _ => {
            let mut shift = 0;
            if kind < 32 {
                places.zip(FIXED_WEIGHTS[order]).for_each(|(place, &weight)| *place = weight);
            } else {
                let precision = Some(stream.read(4) as u32 + 1).filter(|&it| it < 16)?;
                shift = u32::try_from(stream.signed(5)).ok()?;
                places.take(order).for_each(|place| *place = stream.signed(precision));
            }
            match order {
                ..=2 => predict::<2>(stream, order, &weights, shift, samples),
                3..=4 => predict::<4>(stream, order, &weights, shift, samples),
                5..=6 => predict::<6>(stream, order, &weights, shift, samples),
                7..=8 => predict::<8>(stream, order, &weights, shift, samples),
                9..=12 => predict::<12>(stream, order, &weights, shift, samples),
                _ => predict::<MOST_ORDER>(stream, order, &weights, shift, samples),
            }?;
        }
    }
    if wasted > 0 {
        samples.iter_mut().for_each(|it| *it <<= wasted);
    }
    Some(())
}

/// Fills in the samples after the first `order`, which is at most `N`.
#[inline(always)]
fn predict<const N: usize>(
    outer: &mut BitReader<'_>,
    order: usize,
    weights: &[i64; MOST_ORDER],
    shift: u32,
    samples: &mut [i64],
) -> Option<()> {
    let (mut stream, weights) = (*outer, weights.last_chunk::<N>()?);
    let (parameter_bits, partitions) = (*[4, 5].get(stream.read(2) as usize)?, 1 << stream.read(4));
    let (frames, mut start) = (samples.len() - MOST_ORDER, MOST_ORDER + order);
    if frames % partitions != 0 || frames / partitions < order {
        return None;
    }
    let mut latest = samples[start - 1];
    for end in (1..=partitions).map(|nth| MOST_ORDER + nth * (frames / partitions)) {
        let parameter = stream.read(parameter_bits) as u32;
        let windows = Cell::from_mut(&mut samples[start - N..end]).as_slice_of_cells().windows(N + 1);
        let mut restore = |window: &[Cell<i64>], residual: i64| {
            let terms =
                window.iter().zip(&weights[..N - 1]).map(|(it, &weight)| it.get().wrapping_mul(weight));
            // Hidden, so that the compiler adds last the one term that must be waited for.
            let earlier = black_box(terms.fold(residual << shift, i64::wrapping_add));
            latest = earlier.wrapping_add(latest.wrapping_mul(weights[N - 1])) >> shift;
            window[N].set(latest);
        };
        // The largest stands for residuals of one width.
        if parameter + 1 == 1 << parameter_bits {
            let width = stream.read(5) as u32;
            for window in windows {
                restore(window, stream.signed(width));
            }
        } else {
            for window in windows {
                restore(window, stream.rice(parameter)?);
            }
        }
        start = end;
    }
    *outer = stream;
    Some(())
}
