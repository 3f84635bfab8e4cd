//! The positions that a caller has listed.

use std::collections::HashSet;
use std::ops::Range;

use super::{Found, Indices, Lookup, Read};
use crate::error::{Error, Result};

pub(crate) struct Listed {
    positions: Vec<u64>,
    /// The records of the source.
    len: u64,
    /// That of the first row. The others follow it, unless it is pinned.
    salt: u64,
    is_pinned: bool,
}

impl Listed {
    /// `draw` gives the salt, unless one is pinned.
    pub fn new(positions: &[u64], len: u64, pinned: Option<u64>, draw: impl FnOnce() -> u64) -> Result<Self> {
        if let Some(position) = positions.iter().find(|&&position| position >= len) {
            return Err(Error::argument(format!("there is no record {position} among {len}")));
        }
        Ok(Self {
            positions: positions.to_vec(),
            len,
            salt: pinned.unwrap_or_else(draw),
            is_pinned: pinned.is_some(),
        })
    }
}

impl Indices for Listed {
    fn read(&self, rows: Range<u64>, read: Read<'_>) -> Result<Found> {
        let salt = |row| if self.is_pinned { self.salt } else { self.salt.wrapping_add(row) };
        read(&rows.map(|row| Lookup::new(self.positions[row as usize], salt(row))).collect::<Vec<_>>())
    }

    fn distances(&self) -> u64 {
        self.len.div_ceil(self.positions.len() as u64)
    }

    fn stand_ins(&self, rows: &[u64], distance: u64) -> Vec<Option<u64>> {
        let (count, own) = (self.positions.len() as u64, self.positions.iter().collect::<HashSet<_>>());
        let position = |row: &u64| {
            let offset =
                Some((distance - 1) * count + (row + distance) % count).filter(|&it| it < self.len)?;
            Some((self.positions[0] + offset) % self.len).filter(|position| !own.contains(position))
        };
        rows.iter().map(position).collect()
    }
}
