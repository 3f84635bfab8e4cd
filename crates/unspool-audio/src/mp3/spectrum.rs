//! From the Huffman codes of a granule to its spectrum, scaled and laid out for vectors in the same pass.

use std::iter::repeat_n;

use super::side::{BANDS, Granule, SHORT};
use super::synthesis::Spectrum;
use super::tables::{CHOICES, LONG_BANDS, PAIRS, QUADRUPLES, SHORT_BANDS};
use crate::bits::BitReader;

/// What one look-up decodes. Longer codes are rare, and take a second.
const FIRST_BITS: u32 = 10;
const LARGEST: usize = 15 + (1 << 13) - 1;

#[derive(Clone, Copy, Default)]
#[repr(align(4))]
struct Code {
    /// With the signs that follow, or [`LONGER`].
    taken: u8,
    length: u8,
    values: [u8; 2],
}

/// The code's `length` is then the bits of a further table, and its `values` are where that starts.
const LONGER: u8 = 0xff;

/// By the next [`FIRST_BITS`], and then the further tables.
fn look_up_table(codes: &[u16], signs: impl Fn(u8) -> u32) -> Vec<Code> {
    const MOST_BITS: u32 = 19;
    const REST: u32 = MOST_BITS - FIRST_BITS;
    let mut end = 0;
    let codes = codes.iter().map(|code| {
        let [length, both] = code.to_be_bytes();
        let start = end;
        end += 1usize << (MOST_BITS - u32::from(length));
        (start, Code { taken: length + signs(both) as u8, length, values: [both >> 4, both & 15] })
    });
    let (mut first, mut further) = (Vec::new(), Vec::new());
    for group in codes.collect::<Vec<_>>().chunk_by(|a, b| a.0 >> REST == b.0 >> REST) {
        let bits = group.iter().map(|it| it.1.length).fold(FIRST_BITS as u8, u8::max);
        let entries = group.iter().flat_map(|&(_, code)| repeat_n(code, 1 << (bits - code.length)));
        if let [_] = group {
            first.extend(entries);
        } else {
            let values = ((1 << FIRST_BITS) + further.len() as u16).to_le_bytes();
            first.push(Code { taken: LONGER, length: bits - FIRST_BITS as u8, values });
            further.extend(entries);
        }
    }
    [first, further].concat()
}

pub(super) struct Codes {
    pairs: [Vec<Code>; 16],
    quadruples: [Vec<Code>; 2],
    /// Each value to the power 4/3.
    powers: Vec<f32>,
}

impl Codes {
    pub fn new() -> Self {
        Self {
            pairs: PAIRS.map(|it| look_up_table(it, |both| u32::from(both > 15) + u32::from(both & 15 > 0))),
            quadruples: QUADRUPLES.map(|it| look_up_table(it, u8::count_ones)),
            powers: (0..=LARGEST).map(|it| (it as f64 * (it as f64).cbrt()) as f32).collect(),
        }
    }

    /// Decodes up to the bit `end` into a spectrum of zeros. Gives how many subbands may have values, or `None` if
    /// the pairs take more bits than the granule has.
    #[inline(always)]
    pub fn decode(
        &self,
        mut stream: BitReader<'_>,
        end: usize,
        granule: &Granule,
        layout: &Layout,
        gains: &[f32; BANDS],
        out: &mut Spectrum,
    ) -> Option<usize> {
        let (out, small) = (out.as_flattened_mut(), self.powers.first_chunk::<16>()?);
        let mut put = |pair: &Pair, values: [f32; 2]| {
            let gain = gains[usize::from(pair.band)];
            out[usize::from(pair.places[0])] = values[0] * gain;
            out[usize::from(pair.places[1])] = values[1] * gain;
        };
        let mut next = 0;
        stream.refill();
        for (table, bands) in granule.tables.into_iter().zip([granule.regions[0], granule.regions[1], BANDS])
        {
            let (table, escape_bits) = CHOICES[table];
            let (codes, last) = (&self.pairs[usize::from(table)][..], layout.starts[bands.min(BANDS)]);
            let (first, last) = (codes.first_chunk::<{ 1 << FIRST_BITS }>()?, last.min(granule.paired / 2));
            let escape = if escape_bits > 0 { 15 } else { u8::MAX };
            for pair in &layout.pairs[next..last] {
                // The last pair has left enough for a look-up, which so need not wait for the refill.
                let mut code = first[(stream.bits >> (64 - FIRST_BITS)) as usize];
                stream.refill();
                if code.taken == LONGER {
                    let index = (stream.bits << FIRST_BITS >> (64 - code.length)) as usize;
                    code = codes[usize::from(u16::from_le_bytes(code.values)) + index];
                }
                if code.values[0].max(code.values[1]) < escape {
                    let mut signs = stream.bits << code.length;
                    stream.skip(code.taken);
                    let [first, second] = code.values.map(usize::from);
                    put(
                        pair,
                        [
                            signed(small[first & 15], first > 0, &mut signs),
                            signed(small[second & 15], second > 0, &mut signs),
                        ],
                    );
                    continue;
                }
                // Such a pair takes up to 47 bits.
                stream.skip(code.length);
                let mut values = [0.0; 2];
                for (value, coded) in values.iter_mut().zip(code.values) {
                    let more = if coded == 15 { escape_bits } else { 0 };
                    let number = usize::from(coded) + (stream.bits >> 1 >> (63 - more)) as usize;
                    *value = signed(self.powers[number], coded > 0, &mut (stream.bits << more));
                    stream.skip(more + u8::from(coded > 0));
                }
                stream.refill();
                put(pair, values);
            }
            next = last;
        }
        if stream.position() > end {
            return None;
        }
        let codes = self.quadruples[granule.quadruple_table].first_chunk::<{ 1 << FIRST_BITS }>()?;
        for [first, second] in layout.pairs[next..].as_chunks().0 {
            let code = codes[(stream.bits >> (64 - FIRST_BITS)) as usize];
            stream.refill();
            let mut signs = stream.bits << code.length;
            stream.skip(code.taken);
            // Encoders may leave bits over that are no whole code.
            if stream.position() > end {
                break;
            }
            let mut value = |bit: u8| {
                let it = code.values[1] >> bit & 1;
                signed(small[usize::from(it)], it > 0, &mut signs)
            };
            put(first, [value(3), value(2)]);
            put(second, [value(1), value(0)]);
            next += 2;
        }
        Some(next.checked_sub(1).map_or(0, |last| layout.pairs[last].subbands.into()))
    }
}

/// With the top bit of `signs`, which only a value other than 0 uses up.
#[inline(always)]
fn signed(size: f32, has_sign: bool, signs: &mut u64) -> f32 {
    let value = f32::from_bits(size.to_bits() | (*signs >> 32) as u32 & 1 << 31);
    *signs <<= u8::from(has_sign);
    value
}

/// Two values that follow each other in the stream.
struct Pair {
    /// In a flattened [`Spectrum`].
    places: [u16; 2],
    band: u8,
    /// Those that it and all before it lie in.
    subbands: u8,
}

/// Where the values of a granule go.
pub(super) struct Layout {
    pairs: Vec<Pair>,
    /// The pairs before each band.
    starts: [usize; BANDS + 1],
}

impl Layout {
    /// For the rate with this place in the tables, and for long or for [`SHORT`] blocks.
    pub fn new(rate: usize, window: usize) -> Self {
        let (widths, windows) =
            if window == SHORT { (&SHORT_BANDS[rate][..], 3) } else { (&LONG_BANDS[rate][..], 1) };
        let mut layout = Self { pairs: Vec::new(), starts: [288; BANDS + 1] };
        let (mut start, mut subbands, lines) = (0, 0, 18 / windows);
        for (nth, width) in widths.iter().copied().map(usize::from).enumerate() {
            for window in 0..windows {
                let band = nth * windows + window;
                layout.starts[band] = layout.pairs.len();
                for line in (start..start + width).step_by(2) {
                    let places =
                        [line, line + 1].map(|it| (32 * (it % lines * windows + window) + it / lines) as u16);
                    subbands = subbands.max((line / lines + 1) as u8);
                    layout.pairs.push(Pair { places, band: band as u8, subbands });
                }
            }
            start += width;
        }
        layout
    }
}
