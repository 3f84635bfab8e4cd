//! Reading bits from the top of each byte.

/// The next bits wait in a register. Zeros follow the last byte.
#[derive(Clone, Copy)]
pub(crate) struct BitReader<'a> {
    bytes: &'a [u8],
    /// The first byte that is not among the `count` top `bits`.
    next: usize,
    pub bits: u64,
    count: u32,
}

/// The bits that a refill leaves at least.
const FILLED: u32 = 56;

impl<'a> BitReader<'a> {
    /// From the bit `at`.
    #[inline(always)]
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        let mut stream = Self { bytes, next: at / 8, bits: 0, count: 0 };
        stream.read(at as u32 % 8);
        stream
    }

    /// To at least [`FILLED`] bits.
    #[inline(always)]
    pub fn refill(&mut self) {
        let word = match self.bytes.get(self.next..self.next + 8).and_then(<[u8]>::as_array) {
            Some(&word) => u64::from_be_bytes(word),
            None => {
                std::hint::cold_path();
                let places = self.bytes.iter().skip(self.next).zip((0..8).rev());
                places.fold(0, |word, (&byte, place)| word | u64::from(byte) << (8 * place))
            }
        };
        self.bits |= word >> self.count;
        self.next += (63 - self.count as usize) / 8;
        self.count |= FILLED;
    }

    /// No more than are left since the last refill.
    #[inline(always)]
    pub fn skip(&mut self, count: impl Into<u32>) {
        let count = count.into();
        self.bits <<= count;
        self.count -= count;
    }

    /// At most [`FILLED`].
    #[inline(always)]
    pub fn read(&mut self, count: u32) -> u64 {
        self.refill();
        let value = self.bits >> 1 >> (63 - count);
        self.skip(count);
        value
    }

    /// In two's complement.
    #[inline(always)]
    pub fn signed(&mut self, count: u32) -> i64 {
        (self.read(count) << 1 << (63 - count)) as i64 >> 1 >> (63 - count)
    }

    /// Counts them up to a 1, which is read too.
    #[inline(always)]
    pub fn zeros(&mut self) -> Option<u64> {
        let mut zeros = 0;
        while self.read(1) == 0 {
            zeros += 1;
            if self.is_past_end() {
                return None;
            }
        }
        Some(zeros)
    }

    /// A Rice code with so many low bits, the lowest of which is the sign.
    #[inline(always)]
    pub fn rice(&mut self, low_bits: u32) -> Option<i64> {
        self.refill();
        let zeros = self.bits.leading_zeros();
        let length = zeros + (low_bits + 1);
        let folded = if length <= FILLED {
            // What is read has the closing 1 above the low bits.
            let code = self.bits >> (64 - length);
            self.skip(length);
            code.wrapping_add(u64::from(zeros).wrapping_sub(1) << low_bits)
        } else {
            std::hint::cold_path();
            self.zeros()? << low_bits | self.read(low_bits)
        };
        Some((folded >> 1) as i64 ^ -((folded & 1) as i64))
    }

    #[inline(always)]
    pub fn position(&self) -> usize {
        8 * self.next - self.count as usize
    }

    #[inline(always)]
    pub fn is_past_end(&self) -> bool {
        self.position() > 8 * self.bytes.len()
    }
}
