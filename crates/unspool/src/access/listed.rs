//! The positions that a caller has listed.

use std::collections::HashSet;
use std::ops::Range;

use super::{AnySource, Found, Indices, Lookup, Read};
use crate::error::{Error, Result};

pub(crate) struct Listed {
    positions: Vec<u64>,
    source: AnySource,
    /// The salt of the first row. It counts up with the rows, unless it is pinned.
    salt: u64,
    is_pinned: bool,
}

impl Listed {
    /// `draw` gives the salt, unless one is pinned.
    pub fn new(
        positions: &[u64],
        source: &AnySource,
        pinned: Option<u64>,
        draw: impl FnOnce() -> u64,
    ) -> Result<Self> {
        let len = source.len();
        if let Some(position) = positions.iter().find(|&&position| position >= len) {
            return Err(Error::argument(format!("there is no record {position} among {len}")));
        }
        Ok(Self {
            positions: positions.to_vec(),
            source: source.clone(),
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
        self.source.len().div_ceil(self.positions.len() as u64)
    }

    fn replacements(&self, rows: &[u64], distance: u64) -> Vec<Option<u64>> {
        let (count, own) = (self.positions.len() as u64, self.positions.iter().collect::<HashSet<_>>());
        let len = self.source.len();
        let position = |row: &u64| {
            let offset = Some((distance - 1) * count + (row + distance) % count).filter(|&it| it < len)?;
            let candidate = (self.positions[0] + offset) % len;
            self.source
                .replacement(self.positions[*row as usize], candidate)
                .filter(|position| !own.contains(position))
        };
        rows.iter().map(position).collect()
    }
}
