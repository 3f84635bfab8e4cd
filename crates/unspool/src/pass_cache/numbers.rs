//! A column of numbers that is read a page at a time, with the sum before any row.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, Zeroable};

use super::{PassFile, checksum};
use crate::error::Result;
use crate::hash;
use crate::index::Budget;

/// Rows in a page. A sum before the first of one needs no read.
pub(crate) const PAGE: u64 = 256;
const CACHED_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Page {
    offset: u64,
    /// Of the rows up to its end. It wraps around, since not every column is summed.
    sum: u64,
    /// The bytes of each number: 1, 2, 4 or 8.
    width: u32,
    checksum: u32,
}

/// A column that is being written.
#[derive(Default)]
pub(super) struct Pages {
    pub done: Vec<Page>,
    open: Vec<u64>,
}

impl Pages {
    pub fn len(&self) -> u64 {
        self.done.len() as u64 * PAGE + self.open.len() as u64
    }

    /// Says whether that filled a page.
    pub fn push(&mut self, value: u64) -> bool {
        self.open.push(value);
        self.open.len() as u64 == PAGE
    }

    /// Gives the bytes that belong at `offset`.
    pub fn end_page(&mut self, offset: u64) -> Vec<u8> {
        let Some(largest) = self.open.iter().max() else { return Vec::new() };
        let width = (u64::BITS - largest.leading_zeros()).div_ceil(8).next_power_of_two();
        let mut bytes = Vec::with_capacity(self.open.len() * width as usize);
        self.open.iter().for_each(|value| bytes.extend(&value.to_le_bytes()[..width as usize]));
        let sum = self.open.drain(..).fold(self.done.last().map_or(0, |page| page.sum), u64::wrapping_add);
        self.done.push(Page { offset, sum, width, checksum: checksum(&bytes) });
        bytes
    }
}

pub(crate) struct Numbers {
    file: Arc<PassFile>,
    len: u64,
    pages: Vec<Page>,
    /// Each with the sum before every row, and after the last.
    cached: Vec<OnceLock<Box<[u64]>>>,
    budget: Budget,
}

impl Numbers {
    pub(super) fn new(file: Arc<PassFile>, len: u64, pages: Vec<Page>) -> Self {
        let cached = pages.iter().map(|_| OnceLock::new()).collect();
        Self { file, len, pages, cached, budget: Budget::new(CACHED_BYTES) }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn total(&self) -> u64 {
        self.sum_of_pages(self.pages.len())
    }

    /// Of the values. Stored states pin it, and so the bytes of a page.
    pub fn fingerprint(&self) -> u64 {
        self.pages.iter().fold(self.len, |all, page| hash::seed(&[all, page.sum, page.checksum.into()]))
    }

    fn sum_of_pages(&self, count: usize) -> u64 {
        count.checked_sub(1).map_or(0, |last| self.pages[last].sum)
    }

    fn with_sums<T>(&self, number: usize, ask: impl FnOnce(&[u64]) -> T) -> Result<T> {
        if let Some(sums) = self.cached[number].get() {
            return Ok(ask(sums));
        }
        let (page, rows) = (&self.pages[number], PAGE.min(self.len - number as u64 * PAGE) as usize);
        let bytes = self.file.read(page.offset, rows * page.width as usize)?;
        if checksum(&bytes) != page.checksum {
            return Err(self.file.damaged());
        }
        let mut sums = vec![self.sum_of_pages(number); rows + 1];
        match page.width {
            1 => add_up::<1>(&bytes, &mut sums),
            2 => add_up::<2>(&bytes, &mut sums),
            4 => add_up::<4>(&bytes, &mut sums),
            _ => add_up::<8>(&bytes, &mut sums),
        }
        let answer = ask(&sums);
        if self.budget.take(8 * sums.len()) {
            let _another_thread_was_first = self.cached[number].set(sums.into());
        }
        Ok(answer)
    }

    /// What a row covers, if the numbers are lengths that lie end to end.
    pub fn bounds(&self, row: u64) -> Result<Range<u64>> {
        let at = (row % PAGE) as usize;
        self.with_sums((row / PAGE) as usize, |sums| sums[at]..sums[at + 1])
    }

    pub fn get(&self, row: u64) -> Result<u64> {
        self.bounds(row).map(|bounds| bounds.end.wrapping_sub(bounds.start))
    }

    pub fn sum_before(&self, row: u64) -> Result<u64> {
        if row.is_multiple_of(PAGE) || row == self.len {
            return Ok(self.sum_of_pages(row.div_ceil(PAGE) as usize));
        }
        Ok(self.bounds(row)?.start)
    }

    /// The row that covers an offset below the total, with its [`bounds`](Self::bounds).
    pub fn find(&self, offset: u64) -> Result<(u64, Range<u64>)> {
        let number = self.pages.partition_point(|page| page.sum <= offset);
        self.with_sums(number, |sums| {
            let at = sums.partition_point(|&sum| sum <= offset) - 1;
            (number as u64 * PAGE + at as u64, sums[at]..sums[at + 1])
        })
    }

    /// How many rows start before an offset.
    pub fn count_before(&self, offset: u64) -> Result<u64> {
        match offset.checked_sub(1) {
            None => Ok(0),
            Some(last) if last < self.total() => Ok(self.find(last)?.0 + 1),
            Some(_) => Ok(self.len),
        }
    }

    pub fn all(&self) -> Result<Vec<u64>> {
        self.range(0..self.len)
    }

    pub fn range(&self, rows: Range<u64>) -> Result<Vec<u64>> {
        let mut values = Vec::with_capacity((rows.end - rows.start) as usize);
        while let row = rows.start + values.len() as u64
            && row < rows.end
        {
            self.with_sums((row / PAGE) as usize, |sums| {
                let pairs = sums[(row % PAGE) as usize..].windows(2).take((rows.end - row) as usize);
                values.extend(pairs.map(|pair| pair[1].wrapping_sub(pair[0])));
            })?;
        }
        Ok(values)
    }
}

fn add_up<const WIDTH: usize>(bytes: &[u8], sums: &mut [u64]) {
    let mut sum = sums[0];
    for (stored, slot) in bytes.as_chunks::<WIDTH>().0.iter().zip(&mut sums[1..]) {
        let mut wide = [0; 8];
        wide[..WIDTH].copy_from_slice(stored);
        sum = sum.wrapping_add(u64::from_le_bytes(wide));
        *slot = sum;
    }
}
