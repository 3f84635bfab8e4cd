//! The records at positions that the user gives.

use std::ops::Range;

use super::Recipe;
use crate::access::Flags;
use crate::error::{Error, Result};
use crate::hash;

/// Which records to take.
pub enum Taken<'a> {
    /// As many of these as there are.
    Range(Range<u64>),
    /// In any order, and each any number of times.
    Positions(Vec<u64>),
    /// A byte for each record, which is 0 to leave it out.
    Mask(&'a [u8]),
}

impl Recipe {
    /// As a partition of a dataset.
    #[doc(hidden)]
    pub fn part(&self, positions: Range<u64>) -> Result<Self> {
        self.check_not_drawn("partitions").and_then(|()| self.take(positions))
    }

    /// Needs no pass.
    #[doc(hidden)]
    pub fn taking(&self, taken: Taken<'_>) -> Result<Self> {
        self.check_not_drawn("take")?;
        let len = self.len();
        let counted = |count: usize, it: u64| format!("{count} positions, {:04x}", it as u16);
        Ok(match taken {
            Taken::Range(Range { start, end }) => {
                let range = start.min(end).min(len)..end.min(len);
                self.selected("take", format!("{}:{}", range.start, range.end), range)
            }
            Taken::Mask(mask) if mask.len() as u64 != len => {
                return Err(Error::argument(format!("the mask has {} values for {len} records", mask.len())));
            }
            Taken::Mask(mask) => {
                let mut words = Flags::clear(len);
                (0..).zip(mask).filter(|it| *it.1 != 0).for_each(|it| Flags::set(&mut words, it.0));
                let flags = Flags::new(words);
                self.selected("take", counted(flags.count() as usize, hash::seed(&flags.words)), flags)
            }
            Taken::Positions(positions) => {
                if let Some(position) = positions.iter().find(|&&position| position >= len) {
                    return Err(Error::argument(format!("there is no record {position} among {len}")));
                }
                let arguments = counted(positions.len(), hash::seed(&positions));
                match positions.is_sorted() {
                    true => self.selected("take", arguments, positions),
                    false => self.listed("take", arguments, positions),
                }
            }
        })
    }
}
