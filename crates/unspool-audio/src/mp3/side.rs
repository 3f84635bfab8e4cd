//! The side information of a packet, and the scale factors that start the data of each granule.

use super::PacketHeader;
use crate::bits::BitReader;

#[inline(always)]
fn read(bits: &mut BitReader<'_>, count: usize) -> usize {
    bits.read(count as u32) as usize
}

/// The window of three short blocks. The others are long: the plain one, and those before and after short blocks.
pub(super) const SHORT: usize = 2;

/// 576 frames of one channel.
#[derive(Clone, Copy, Default)]
pub(super) struct Granule {
    /// Of its scale factors and values.
    pub bits: usize,
    /// The values that are coded in pairs.
    pub paired: usize,
    gain: i32,
    /// Stands for the bits of its scale factors.
    compression: usize,
    pub window: usize,
    is_mixed: bool,
    pub tables: [usize; 3],
    /// The bands before the second table and before the third. A short band counts for each window.
    pub regions: [usize; 2],
    window_gains: [i32; 3],
    has_emphasis: bool,
    is_coarse: bool,
    pub quadruple_table: usize,
    /// For each group of scale factors from the top bit, whether it is that of the granule before.
    shared: usize,
}

#[derive(Default)]
pub(super) struct SideInfo {
    /// By how many bytes its data starts before its own.
    pub main_data_begin: usize,
    /// The channels of the first, and then those of the second if there is one.
    granules: [Granule; 4],
    count: usize,
}

impl SideInfo {
    pub fn read(packet: &[u8], header: PacketHeader) -> Option<Self> {
        let (channels, is_first_version) = (header.channels, header.is_first_version());
        let bits = &mut BitReader::new(packet, 8 * (4 + header.checksum_size));
        let main_data_begin = read(bits, if is_first_version { 9 } else { 8 });
        let mut side =
            Self { main_data_begin, count: header.frames as usize / 576 * channels, ..Self::default() };
        let _private = read(bits, if is_first_version { 7 - 2 * channels } else { channels });
        for second in &mut side.granules[channels..side.count] {
            second.shared = read(bits, 4);
        }
        side.granules[..side.count].iter_mut().try_for_each(|it| it.read(bits, is_first_version))?;
        Some(side)
    }

    pub fn granules(&self) -> &[Granule] {
        &self.granules[..self.count]
    }

    /// Whether it has what few encoders ever wrote, and our decoder leaves to a library.
    pub fn is_rare(&self, header: PacketHeader) -> bool {
        let differ = |both: &[Granule]| (both[0].window == SHORT) != (both[1].window == SHORT);
        header.has_intensity
            || self.granules().iter().any(|it| it.is_mixed)
            || header.has_mid_side && self.granules().chunks(2).any(differ)
    }
}

impl Granule {
    fn read(&mut self, bits: &mut BitReader<'_>, is_first_version: bool) -> Option<()> {
        (self.bits, self.paired, self.gain) = (read(bits, 12), 2 * read(bits, 9), read(bits, 8) as i32);
        self.compression = read(bits, if is_first_version { 4 } else { 9 });
        let is_switched = bits.read(1) == 1;
        if is_switched {
            (self.window, self.is_mixed) = (read(bits, 2), bits.read(1) == 1);
            self.tables = [read(bits, 5), read(bits, 5), 0];
            self.window_gains = [read(bits, 3) as i32, read(bits, 3) as i32, read(bits, 3) as i32];
            self.regions = [if self.window == SHORT { 9 } else { 8 }, usize::MAX];
        } else {
            self.tables = [read(bits, 5), read(bits, 5), read(bits, 5)];
            let first = read(bits, 4) + 1;
            self.regions = [first, first + read(bits, 3) + 1];
        }
        self.has_emphasis = if is_first_version { bits.read(1) == 1 } else { self.compression >= 500 };
        (self.is_coarse, self.quadruple_table) = (bits.read(1) == 1, read(bits, 1));
        (self.paired <= 576 && is_switched == (self.window != 0)).then_some(())
    }

    /// For four groups of scale factors: the bits of each, and how many there are.
    fn groups(&self, is_first_version: bool) -> ([usize; 4], [usize; 4]) {
        let (sizes, long, short) = match self.compression {
            code if is_first_version => {
                let low = [0, 0, 0, 0, 3, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4][code];
                let high = [0, 1, 2, 3, 0, 1, 2, 3, 1, 2, 3, 1, 2, 3, 2, 3][code];
                ([low, low, high, high], [6, 5, 5, 5], [9; 4])
            }
            code @ ..400 => ([code / 80, code / 16 % 5, code / 4 % 4, code % 4], [6, 5, 5, 5], [9; 4]),
            code @ 400..500 => ([(code - 400) / 20, code / 4 % 5, code % 4, 0], [6, 5, 7, 3], [9, 9, 12, 6]),
            code => ([(code - 500) / 3, (code - 500) % 3, 0, 0], [11, 10, 0, 0], [18, 18, 0, 0]),
        };
        (sizes, if self.window == SHORT { short } else { long })
    }

    /// Reads its scale factors over those of the granule before, and gives the gain of each band.
    #[inline(always)]
    pub fn gains(
        &self,
        bits: &mut BitReader<'_>,
        header: PacketHeader,
        factors: &mut [i32; BANDS],
    ) -> [f32; BANDS] {
        const EMPHASIS: [i32; BANDS] = {
            let mut all = [0; BANDS];
            all.split_at_mut(11).1.split_at_mut(10).0.copy_from_slice(&[1, 1, 1, 1, 2, 2, 3, 3, 3, 2]);
            all
        };
        let ((sizes, counts), mut rest) = (self.groups(header.is_first_version()), &mut factors[..]);
        for (nth, (size, count)) in sizes.into_iter().zip(counts).enumerate() {
            let group;
            (group, rest) = rest.split_at_mut(count);
            if self.window == SHORT || self.shared << nth & 8 == 0 {
                group.fill_with(|| read(bits, size) as i32);
            }
        }
        rest.fill(0);
        // In quarters of a doubling. Mid and side are divided by the root of 2 here.
        let (base, step) =
            (self.gain - 210 - 2 * i32::from(header.has_mid_side), 2 << u8::from(self.is_coarse));
        let mut gains = [0.0; BANDS];
        for band in 0..if self.window == SHORT { BANDS } else { 22 } {
            let quarters = match self.window {
                SHORT => base - step * factors[band] - 8 * self.window_gains[band % 3],
                _ => base - step * (factors[band] + EMPHASIS[band] * i32::from(self.has_emphasis)),
            };
            let root: f32 = [1.0, 1.189_207_1, std::f32::consts::SQRT_2, 1.681_792_9][quarters as usize & 3];
            gains[band] = f32::from_bits(root.to_bits().wrapping_add_signed(quarters >> 2 << 23));
        }
        gains
    }
}

/// The most that a granule has: 13 in each of three windows.
pub(super) const BANDS: usize = 39;
