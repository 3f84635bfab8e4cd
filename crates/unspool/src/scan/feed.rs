//! What a scan goes over: the records of files, or a range of positions.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::record::{Framed, Framer, Reader, Run};

/// Gives rows in order. One thread at a time asks.
pub(crate) trait Feed: Send + 'static {
    type RowRange: RowRange;

    /// The next rows, and how the feed ended if it did after them.
    fn next(&mut self, reader: Reader) -> (Option<Self::RowRange>, Option<Result<()>>);

    /// Whether `next` is slow enough that later feeds should be read meanwhile.
    fn is_slow(&self) -> bool;
}

/// Consecutive records, as far as the scheduler needs to know them.
pub(crate) trait RowRange: Send + Sized + 'static {
    fn len(&self) -> usize;

    /// The stored bytes that work on the first `count` will read.
    fn work_of(&self, count: usize) -> usize;

    /// The memory that they take now.
    fn loaded_size(&self) -> usize;

    /// Takes the first `count` off.
    fn split_front(&mut self, count: usize) -> Self;

    /// The file that they were read from, if they have been read.
    fn file(&self) -> Option<usize> {
        None
    }

    /// Adds the place of the first to an error.
    fn locate(&self, error: Error) -> Error {
        error
    }

    fn work(&self) -> usize {
        self.work_of(self.len())
    }

    /// How many records from the front fit in `work` bytes.
    fn fitting(&self, work: usize) -> usize {
        let (mut fits, mut exceeds) = (0, self.len() + 1);
        while exceeds - fits > 1 {
            let middle = fits.midpoint(exceeds);
            *if self.work_of(middle) <= work { &mut fits } else { &mut exceeds } = middle;
        }
        fits
    }
}

impl Feed for Box<dyn Framer> {
    type RowRange = Run;

    fn next(&mut self, reader: Reader) -> (Option<Run>, Option<Result<()>>) {
        let Framed { block, end } = (**self).next(reader);
        let Some(mut run) = block.map(Run::whole) else { return (None, end) };
        let unwanted = self.first_wanted().saturating_sub(run.records().start) as usize;
        if unwanted == 0 {
            return (Some(run), end);
        }
        run.split_front(unwanted.min(run.len()));
        ((run.len() > 0).then_some(run), end)
    }

    fn is_slow(&self) -> bool {
        (**self).is_slow()
    }
}

impl RowRange for Run {
    fn len(&self) -> usize {
        Run::len(self)
    }

    fn work_of(&self, count: usize) -> usize {
        self.work_to(self.bounds()[count])
    }

    fn loaded_size(&self) -> usize {
        Run::loaded_size(self)
    }

    fn split_front(&mut self, count: usize) -> Self {
        Run::split_front(self, count)
    }

    fn file(&self) -> Option<usize> {
        Some(self.block.file.index)
    }

    fn locate(&self, error: Error) -> Error {
        Run::locate(std::slice::from_ref(self), 0, error)
    }
}

/// Records that the work reads for itself.
#[derive(Clone)]
pub(crate) struct Positions {
    pub range: Range<u64>,
    /// The mean stored bytes of one.
    pub size: usize,
}

impl Feed for Positions {
    type RowRange = Self;

    fn next(&mut self, _: Reader) -> (Option<Self>, Option<Result<()>>) {
        (Some(self.split_front(self.len())).filter(|all| all.len() > 0), Some(Ok(())))
    }

    fn is_slow(&self) -> bool {
        false
    }
}

impl RowRange for Positions {
    fn len(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    fn work_of(&self, count: usize) -> usize {
        count.saturating_mul(self.size)
    }

    fn loaded_size(&self) -> usize {
        0
    }

    fn split_front(&mut self, count: usize) -> Self {
        let range = self.range.start..self.range.start + count as u64;
        self.range.start = range.end;
        Self { range, size: self.size }
    }
}
