//! The values of a page, as they are stored or by their numbers in a dictionary.

use std::sync::Arc;

use bytemuck::Pod;

use super::hybrid::look_up;
use super::levels::Levels;
use crate::buffer::Buffer;
use crate::format::parquet::part::{Store, Strings};

/// How values are stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stored {
    Bits,
    /// In `size` bytes, of which the first `kept` make the value.
    Numbers {
        size: usize,
        kept: usize,
    },
    Strings {
        text: bool,
    },
}

/// Numbers, or for strings the `u32` that each has in `strings`.
pub(super) struct Values {
    pub numbers: Buffer,
    pub strings: Option<Arc<Strings>>,
}

impl Stored {
    /// The bytes of one in [`Values::numbers`].
    fn size(self) -> usize {
        match self {
            Self::Bits => 1,
            Self::Numbers { kept, .. } => kept,
            Self::Strings { .. } => 4,
        }
    }

    /// Adds `count` numbers that are stored as they are, or by their places in a `dictionary`.
    pub fn append(
        self,
        bytes: &[u8],
        dictionary: Option<&Values>,
        count: usize,
        out: &mut Buffer,
    ) -> Option<()> {
        let Some(Values { numbers: table, .. }) = dictionary else {
            match self {
                Self::Bits if bytes.len() == count.div_ceil(8) => {
                    (0..)
                        .zip(out.append::<u8>(count))
                        .for_each(|(at, out)| *out = bytes[at / 8] >> (at % 8) & 1);
                }
                Self::Numbers { size, kept } if bytes.len() == count * size => match kept {
                    1 => narrow::<1>(bytes, out.append(count)),
                    2 => narrow::<2>(bytes, out.append(2 * count)),
                    _ => out.extend(bytes),
                },
                _ => return None,
            }
            return Some(());
        };
        // The indices follow a byte that gives their width.
        let Some((&width, bytes)) = bytes.split_first().filter(|_| count > 0) else {
            return (count == 0).then_some(());
        };
        match self.size() {
            1 => look_up::<u8>(bytes, width.into(), table, out.append(count)),
            2 => look_up::<u16>(bytes, width.into(), table.typed(), out.append(count)),
            4 => look_up::<u32>(bytes, width.into(), table.typed(), out.append(count)),
            _ => look_up::<u64>(bytes, width.into(), table.typed(), out.append(count)),
        }
    }

    /// `count` values, which must fill `page` from `start` on. There is room for `room` of them.
    pub fn plain(
        self,
        page: Buffer,
        start: usize,
        count: usize,
        room: usize,
        is_shared: bool,
    ) -> Option<Values> {
        let bytes = page.get(start..)?;
        if start == 0 && self == (Self::Numbers { size: self.size(), kept: self.size() }) {
            return (bytes.len() == count * self.size()).then_some(Values { numbers: page, strings: None });
        }
        // No more is allocated than the page can fill.
        (count <= 8 * bytes.len()).then_some(())?;
        let mut numbers = Buffer::try_with_capacity(room * self.size())?;
        let Self::Strings { text } = self else {
            return self.append(bytes, None, count, &mut numbers).map(|()| Values { numbers, strings: None });
        };
        numbers.append::<u32>(count).iter_mut().zip(1..).for_each(|(out, number)| *out = number);
        let spans = spans(&page, start, count)?;
        let strings = Strings { store: Store::Page(page, spans), text, is_shared };
        Some(Values { numbers, strings: Some(Arc::new(strings)) })
    }

    /// The same for indices.
    pub fn looked_up(self, bytes: &[u8], dictionary: &Values, count: usize, room: usize) -> Option<Values> {
        let mut numbers = Buffer::try_with_capacity(room * self.size())?;
        self.append(bytes, Some(dictionary), count, &mut numbers)?;
        Some(Values { numbers, strings: dictionary.strings.clone() })
    }

    /// Moves the last values to their places among the missing ones, which become zeros.
    pub fn spread(self, numbers: &mut Buffer, levels: &Levels) {
        if levels.present < levels.items {
            let start = numbers.len() - levels.present * self.size();
            numbers.append::<u8>((levels.items - levels.present) * self.size());
            let numbers = &mut numbers[start..];
            match self.size() {
                1 => spread::<u8>(numbers, levels),
                2 => spread::<u16>(numbers, levels),
                4 => spread::<u32>(numbers, levels),
                _ => spread::<u64>(numbers, levels),
            }
        }
    }
}

fn narrow<const SIZE: usize>(bytes: &[u8], out: &mut [u8]) {
    for (out, wide) in out.as_chunks_mut::<SIZE>().0.iter_mut().zip(bytes.as_chunks::<4>().0) {
        out.copy_from_slice(&wide[..SIZE]);
    }
}

/// Each string follows its length. The first span is that of a missing one.
fn spans(page: &[u8], mut at: usize, count: usize) -> Option<Vec<[u32; 2]>> {
    let mut spans = Vec::with_capacity(count + 1);
    spans.push([0, 0]);
    for _ in 0..count {
        let start = at + 4;
        at = start + u32::from_le_bytes(*page.get(at..)?.first_chunk()?) as usize;
        spans.push([start as u32, at as u32]);
    }
    (at == page.len()).then_some(spans)
}

fn spread<T: Pod>(bytes: &mut [u8], levels: &Levels) {
    let (values, mut left) = (bytemuck::cast_slice_mut::<u8, T>(bytes), levels.present);
    for (at, &is_missing) in levels.missing.iter().enumerate().rev() {
        left -= usize::from(!is_missing);
        // Read in any case, which spares a branch that nulls would make unpredictable.
        let value = values[left];
        values[at] = if is_missing { T::zeroed() } else { value };
    }
}
