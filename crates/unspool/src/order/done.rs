//! Which rows are done, when threads finish them in any order.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub(crate) struct DoneRows {
    /// All rows before this are done, and so are those in `ahead`.
    pub before: u64,
    ahead: BTreeMap<u64, u64>,
}

impl DoneRows {
    /// Gives the first row that is not done.
    pub fn add(&mut self, rows: Range<u64>) -> u64 {
        self.ahead.insert(rows.start, rows.end);
        while let Some(end) = self.ahead.remove(&self.before) {
            self.before = end;
        }
        self.before
    }
}
