//! The values of one wanted field, in the lists that they lie in.

use super::routes::Leaf;
use crate::buffer::Buffer;
use crate::column::json::{Scalar, unexpected};
use crate::column::{Column, mark};
use crate::error::{Error, Result};
use crate::schema::DType;

/// A record, or an item of a list. Each gives a builder one value or one list, and has a number of its own.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub number: u64,
    /// The lists around it.
    pub lists: usize,
}

pub(super) struct ColumnBuilder {
    dtype: DType,
    is_guessed: bool,
    /// The ends of the lists at each level, and which are missing.
    levels: Vec<(Vec<i64>, Vec<bool>)>,
    len: usize,
    missing: Vec<bool>,
    values: Buffer,
    string_ends: Vec<i64>,
    /// The last item that has given it something.
    filled: u64,
}

#[cold]
pub(super) fn repeated() -> Error {
    Error::corrupt("an object has this key twice")
}

impl ColumnBuilder {
    pub fn new(leaf: &Leaf, is_guessed: bool, records: usize) -> Self {
        let mut string_ends = Vec::with_capacity(if leaf.dtype.is_string() { records + 1 } else { 1 });
        string_ends.push(0);
        Self {
            dtype: leaf.dtype,
            is_guessed,
            levels: vec![(vec![0], Vec::new()); leaf.rank],
            len: 0,
            missing: Vec::new(),
            values: Buffer::default(),
            string_ends,
            filled: 0,
        }
    }

    /// Makes room for `factor` times what it has.
    pub fn expect(&mut self, factor: f64) {
        self.values.reserve((self.values.len() as f64 * factor) as usize);
    }

    #[inline]
    fn take_value(&mut self, item: Item, found: &str) -> Result<()> {
        if item.lists != self.levels.len() {
            return Err(unexpected(found, "a list"));
        }
        if std::mem::replace(&mut self.filled, item.number) == item.number {
            return Err(repeated());
        }
        self.len += 1;
        Ok(())
    }

    /// `write` appends it to the values.
    #[inline]
    pub fn push_text(&mut self, item: Item, write: impl FnOnce(&mut Buffer) -> Result<()>) -> Result<()> {
        if !self.dtype.is_string() {
            return Err(self.refuse(item, "text"));
        }
        self.take_value(item, "text")?;
        let written = write(&mut self.values);
        self.string_ends.push(self.values.len() as i64);
        written
    }

    #[inline]
    pub fn push_scalar(&mut self, item: Item, scalar: Scalar) -> Result<()> {
        self.take_value(item, scalar.description())?;
        scalar.push(&mut self.values, self.dtype, self.is_guessed)
    }

    #[cold]
    pub fn refuse(&self, item: Item, found: &str) -> Error {
        if item.lists < self.levels.len() {
            unexpected(found, "a list")
        } else {
            unexpected(found, self.dtype)
        }
    }

    #[inline]
    pub fn start_list(&self, item: Item) -> Result<()> {
        match item.lists < self.levels.len() {
            true if self.filled == item.number => Err(repeated()),
            true => Ok(()),
            false => Err(self.refuse(item, "a list")),
        }
    }

    #[inline]
    pub fn end_list(&mut self, item: Item) {
        let end = self.levels.get(item.lists + 1).map_or(self.len, |(ends, _)| ends.len() - 1);
        self.levels[item.lists].0.push(end as i64);
        self.filled = item.number;
    }

    /// Adds a missing value, if the item gave nothing.
    #[inline]
    pub fn end_item(&mut self, item: Item) {
        if self.filled != item.number {
            self.push_missing(item);
        }
    }

    fn push_missing(&mut self, item: Item) {
        if let Some((ends, missing)) = self.levels.get_mut(item.lists) {
            mark(missing, ends.len() - 1);
            return self.end_list(item);
        }
        mark(&mut self.missing, self.len);
        self.len += 1;
        if self.dtype.is_string() {
            self.string_ends.push(self.values.len() as i64);
        } else {
            self.values.push_zeros(self.dtype.size());
        }
    }

    /// The first `records` rows, without what a bad record has left after them.
    pub fn finish(self, records: usize) -> Column {
        let values = match self.dtype.is_string() {
            true => Column::strings(self.dtype == DType::Str, self.values, self.string_ends),
            false => Column::scalars(self.dtype, self.values),
        };
        let wrap = |items, (ends, missing)| Column::list(ends, items).with_missing(missing);
        let mut column = self.levels.into_iter().rev().fold(values.with_missing(self.missing), wrap);
        column.truncate(records);
        column
    }
}
