//! Records that are known without reading the tokens.

use std::ops::Range;

use crate::error::{Error, Partial};
use crate::io::Pinned;
use crate::record::{RecordTable, valid_bounds};

/// Of one length, but for the last.
pub(super) struct Windows {
    pub start: u64,
    /// Bytes in a token.
    pub width: u64,
    pub length: u64,
    pub tokens: u64,
}

impl RecordTable for Windows {
    fn records(&self) -> u64 {
        self.tokens.div_ceil(self.length)
    }

    fn extent(&self) -> u64 {
        self.start + self.width * self.tokens
    }

    fn bounds(&self, records: Range<u64>) -> Partial<Vec<u64>> {
        let bound = |record: u64| self.start + self.width * self.tokens.min(record * self.length);
        Partial::whole((records.start..=records.end).map(bound).collect())
    }
}

/// As datatrove's index lists them.
pub(super) struct Documents {
    pub ends: Pinned,
    pub width: u64,
    pub tokens: u64,
}

impl RecordTable for Documents {
    fn records(&self) -> u64 {
        self.ends.size / 8
    }

    fn extent(&self) -> u64 {
        self.width * self.tokens
    }

    fn bounds(&self, records: Range<u64>) -> Partial<Vec<u64>> {
        // With a neighbour on each side, beside which a wrong number shows.
        let (from, to) = (records.start.saturating_sub(2), self.records().min(records.end + 1));
        let read = self.ends.open().and_then(|file| file.numbers_at::<8>(8 * from, to - from));
        Partial::all_or(read, Vec::new).then(|ends| {
            if ends.is_empty() {
                return Partial::whole(ends);
            }
            let all = [&[0, 0][..(2 + from - records.start) as usize], &ends, &[self.tokens]].concat();
            let error = |row: usize, _, _| {
                let is_sound = all[row..row + 4].is_sorted() && all[row + 2] <= self.tokens;
                (!is_sound).then(|| Error::damaged("its .index has documents out of order here"))
            };
            let bounds = &all[1..(records.end - records.start) as usize + 2];
            valid_bounds(bounds.iter().map(|end| end.saturating_mul(self.width)).collect(), error)
        })
    }

    fn version(&self) -> &str {
        &self.ends.version
    }
}
