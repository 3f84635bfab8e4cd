//! Cutting what the scan delivers into the batches that were asked for.

use std::collections::VecDeque;

use super::Batch;
use crate::column::Value;
use crate::error::Result;
use crate::limits::Limits;
use crate::schema::Number;

#[derive(Clone)]
pub(crate) enum Cut {
    /// Wherever the scan cut.
    AsDelivered,
    Every(usize),
    /// Where the value in one of these columns changes.
    Between(Vec<usize>),
}

/// Rows that wait for the rest of their batch.
#[derive(Default)]
pub(crate) struct PendingRows {
    /// The first `taken` rows are gone.
    parts: VecDeque<Batch>,
    taken: usize,
    pub rows: usize,
    /// For groups: the lengths of those that have ended, and the key, length and bytes of the open one.
    ended: VecDeque<usize>,
    key: Vec<u8>,
    open: usize,
    open_size: usize,
}

impl PendingRows {
    /// Fails if the open group has grown past its limit, and gives that group up.
    pub fn push(&mut self, part: Batch, cut: &Cut, limits: &Limits) -> Result<()> {
        let mut outcome = Ok(());
        let mut rows = part.len();
        if let Cut::Between(columns) = cut {
            let mut key = Vec::new();
            for row in 0..part.len() {
                key.clear();
                columns.iter().for_each(|&column| push_key(&mut key, part.columns[column].value(row)));
                if key != self.key {
                    self.ended.extend(Some(self.open).filter(|&len| len > 0));
                    (self.open, self.open_size) = (0, 0);
                    std::mem::swap(&mut self.key, &mut key);
                }
                self.open += 1;
                self.open_size +=
                    part.columns.iter().map(|column| column.value_bytes(row..row + 1)).sum::<usize>();
                outcome = limits.check_group(self.open_size as u64);
                if outcome.is_err() {
                    (self.rows, rows) = (self.ended.iter().sum(), 0);
                    break;
                }
            }
        }
        self.rows += rows;
        self.parts.push_back(part);
        outcome
    }

    /// The length of the next batch, if it is complete.
    pub fn next_len(&self, cut: &Cut) -> Option<usize> {
        match cut {
            Cut::AsDelivered => self.parts.front().map(Batch::len),
            Cut::Every(size) => Some(*size).filter(|&size| size <= self.rows),
            Cut::Between(_) => self.ended.front().copied(),
        }
    }

    pub fn take(&mut self, count: usize) -> Option<Batch> {
        self.rows -= count;
        self.ended.pop_front();
        if let Some(batch) = self.parts.pop_front_if(|first| self.taken == 0 && first.len() == count) {
            return Some(batch);
        }
        let (mut ranges, mut start, mut left) = (Vec::new(), self.taken, count);
        for part in &self.parts {
            let rows = start..part.len().min(start + left);
            (start, left) = (0, left - rows.len());
            ranges.push((part, rows));
        }
        let batch = self.parts.front()?.joined(&ranges);
        self.taken += count;
        while let Some(part) = self.parts.pop_front_if(|first| first.len() <= self.taken) {
            self.taken -= part.len();
        }
        Some(batch)
    }
}

/// Appends bytes that are equal just when the values are.
fn push_key(key: &mut Vec<u8>, value: Value<'_>) {
    let bytes = match &value {
        Value::Bytes(bytes) | Value::Document(_, bytes) => bytes,
        Value::Str(text) => text.as_bytes(),
        Value::Array(array) => match array.dtype().number(array.bytes(), 0) {
            Some(Number::Float(0.0)) => b"0",
            Some(Number::Float(number)) if number.is_nan() => b"?",
            _ => array.bytes(),
        },
        _ => return key.extend(u64::MAX.to_le_bytes()),
    };
    key.extend((bytes.len() as u64).to_le_bytes());
    key.extend(bytes);
}
