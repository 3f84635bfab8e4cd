//! The bits of a scan.

/// A scan without its byte stuffing and restart markers.
#[derive(Default)]
pub(super) struct Scan {
    bytes: Vec<u8>,
    /// Where each restart interval starts, and the last one ends.
    bounds: Vec<usize>,
}

impl Scan {
    pub fn trim(&mut self) {
        if self.bytes.capacity() + 8 * self.bounds.capacity() > 4 << 20 {
            *self = Self::default();
        }
    }

    /// Gives the number of restart intervals, unless the scan ends in something else than the end of the image.
    pub fn read(&mut self, stored: &[u8]) -> Option<usize> {
        let Self { bytes, bounds } = self;
        bytes.clear();
        bytes.try_reserve(stored.len() + 16).ok()?;
        bounds.clear();
        bounds.push(0);
        let mut start = 0;
        for at in memchr::memchr_iter(0xff, stored) {
            let marker = *stored.get(at + 1)?;
            bytes.extend_from_slice(&stored[start..at + usize::from(marker == 0)]);
            start = at + 2;
            if marker == 0 {
                continue;
            }
            bounds.push(bytes.len());
            if marker == 0xd9 {
                bytes.extend([0; 16]);
                return Some(bounds.len() - 1);
            } else if usize::from(marker) != 0xd0 + (bounds.len() - 2) % 8 {
                return None;
            }
        }
        None
    }

    pub fn interval(&self, nth: usize) -> Option<Bits<'_>> {
        let (bytes, end) = (&self.bytes, self.bounds[nth + 1]);
        let mut bits = Bits { bytes, next: self.bounds[nth].try_into().ok()?, end, word: 0, count: 0 };
        bits.refill()?;
        Some(bits)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    next: u32,
    /// Of the interval. Reading goes on beyond it, and is checked afterwards.
    end: usize,
    /// Its top `count` bits come next. There are always enough for one code.
    pub word: u64,
    count: u32,
}

impl Bits<'_> {
    pub fn is_within_interval(&self) -> bool {
        8 * self.next as usize - self.count as usize <= 8 * self.end
    }

    /// To 56 bits or more, without a branch on how many there are.
    #[inline(always)]
    pub fn refill(&mut self) -> Option<()> {
        self.word |=
            u64::from_be_bytes(*self.bytes.get(self.next as usize..self.next as usize + 8)?.first_chunk()?)
                >> self.count;
        self.next = self.next.wrapping_add(7 ^ self.count >> 3);
        self.count |= 56;
        Some(())
    }

    #[inline(always)]
    pub fn skip(&mut self, bits: u8) {
        self.word <<= bits;
        self.count -= u32::from(bits);
    }

    /// The value after the next `code` bits, which has 64 less `shift` bits and at least one.
    #[inline(always)]
    pub fn value(&self, code: u8, shift: u8) -> i16 {
        let rest = self.word << code;
        // A negative value starts with a zero, and is stored with all ones added.
        let added = ((!rest as i64 >> 63) as u64).wrapping_shr(shift.into());
        rest.wrapping_shr(shift.into()).wrapping_sub(added) as i16
    }
}
