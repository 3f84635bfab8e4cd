//! What the samples beside a run of zeros say about it, and how a file ends.
//!
//! Zeros that took the place of members can have the very size and place of an end mark with its padding.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::{Sample, TarFramer};
use crate::error::{Error, Result};
use crate::io::tar::{Ending, missing_data};

/// Fewer samples show too little of what is usual.
const ENOUGH: usize = 32;

/// Zeros that seem to end an archive.
pub(super) struct ArchiveEnd {
    zeros: Range<u64>,
    /// The number of the first sample that starts after them.
    next: usize,
    /// If the keys before them count up one by one: the last of those numbers, and the mean size of a sample.
    counted: Option<(u64, u64)>,
}

impl ArchiveEnd {
    /// Whether the numbers that this key after it leaves out would have filled its zeros.
    fn is_skipped_by(&self, key: &str) -> bool {
        let size = self.zeros.end - self.zeros.start;
        self.counted.zip(key_number(key.as_bytes())).is_some_and(|((last, mean), number)| {
            (size / 2..=2 * size)
                .contains(&number.saturating_sub(last).saturating_sub(1).saturating_mul(mean))
        })
    }
}

/// The digits that a key ends in.
pub(super) fn key_number(key: &[u8]) -> Option<u64> {
    let start = key.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1);
    str::from_utf8(&key[start..]).ok()?.parse().ok()
}

impl TarFramer {
    /// Notes that an archive has ended with these zeros.
    pub(super) fn end_archive(&mut self, zeros: Range<u64>) {
        let next = self.count();
        let samples = (next - self.joined_at) as u64;
        let counted = self.first.take().zip(key_number(&self.last_key)).and_then(|((first, start), last)| {
            (last.checked_sub(first)? == samples.checked_sub(1)?)
                .then(|| (last, zeros.start.saturating_sub(start) / samples))
        });
        // Among many small archives, any odd sample lies beside an end mark.
        if next >= ENOUGH * self.archives {
            self.archive_ends.push(ArchiveEnd { zeros, next, counted });
        }
        (self.joined_at, self.archives) = (next, self.archives + 1);
    }

    /// Whether an end mark cannot be checked until more samples are found.
    pub(super) fn awaits_samples(&self) -> bool {
        self.archive_ends.last().is_some_and(|end_mark| self.count() < end_mark.next + 2)
    }

    /// An end mark is damage if numbers are missing there, or if only the samples beside it lack a field.
    pub(super) fn check_archive_ends(&mut self) {
        let (archive_ends, count) = (std::mem::take(&mut self.archive_ends), self.count());
        if archive_ends.is_empty() || count < ENOUGH {
            return;
        }
        if let Some(end_mark) = self.splitting(&archive_ends) {
            self.damage.get_or_insert_with(|| missing_data(&end_mark.zeros));
        }
        let rows = |end_mark: &ArchiveEnd| {
            end_mark.next.saturating_sub(self.delivered + 1)..(end_mark.next + 1).min(count) - self.delivered
        };
        let with_errors = (0..self.found.len()).filter(|&row| self.found[row].error.is_some());
        let excused: BTreeSet<usize> = archive_ends.iter().flat_map(rows).chain(with_errors).collect();
        let lacking =
            |name: &str| excused.iter().filter(|&&row| self.found[row].member(name).is_none()).count();
        let usual: Vec<&str> = self
            .fields
            .values()
            .filter(|field| 2 * field.members > count && field.members + lacking(&field.name) >= count)
            .map(|field| &*field.name)
            .collect();
        // One with none of those fields is something else, such as a README.
        let is_incomplete = |sample: &Sample| {
            (1..usual.len()).contains(&usual.iter().filter(|name| sample.member(name).is_some()).count())
        };
        for end_mark in archive_ends {
            let after = self.found.get(end_mark.next - self.delivered);
            let cause = if after.is_some_and(|sample| end_mark.is_skipped_by(&sample.key)) {
                "the numbers in the keys jump there"
            } else if self.found.range(rows(&end_mark)).any(is_incomplete) {
                "only the samples beside them lack a member"
            } else {
                continue;
            };
            let error = Error::damaged(format!("{}: {cause}", missing_data(&end_mark.zeros).cause()));
            for sample in self.found.range_mut(rows(&end_mark)) {
                sample.cleared_by = None;
                sample.error.get_or_insert_with(|| error.clone());
            }
            self.damage.get_or_insert(error);
        }
    }

    /// Where members lie apart, a false end mark leaves parts of samples on both sides. Archives that each use the
    /// same keys have the same fields under some of them.
    fn splitting<'s>(&self, archive_ends: &'s [ArchiveEnd]) -> Option<&'s ArchiveEnd> {
        let row = |nth: usize| {
            archive_ends.get(nth).map_or(self.found.len(), |end_mark| end_mark.next - self.delivered)
        };
        let splits = |&nth: &usize| {
            let before = self.found.range(nth.checked_sub(1).map_or(0, row)..row(nth));
            let before: HashMap<&str, &Sample> = before.map(|sample| (&*sample.key, sample)).collect();
            let after = self.found.range(row(nth)..row(nth + 1));
            let mut pairs = after.filter_map(|later| Some((before.get(&*later.key)?, later))).peekable();
            pairs.peek().is_some()
                && pairs.all(|(earlier, later)| {
                    later.members.iter().all(|it| earlier.member(&it.field).is_none())
                })
        };
        (0..archive_ends.len()).filter(|_| self.is_scattered).find(splits).map(|nth| &archive_ends[nth])
    }

    /// After the last member. A cut between members leaves no zeros, and a download that broke off many.
    pub(super) fn check_file_end(&mut self) -> Result<()> {
        let (error, is_cut) = match self.walker.ending() {
            Ending::Usual => return Ok(()),
            Ending::Rare(zeros) => {
                self.end_archive(zeros);
                return Ok(());
            }
            Ending::Zeros(zeros) => (missing_data(&zeros), false),
            // The walk went past damage up to the end, and that has been blamed.
            Ending::Unmarked if self.ends_in_gap => return Ok(()),
            Ending::Unmarked => {
                let error = Error::corrupt("the archive has no end mark, so it seems truncated").remedy(
                    "Copy, download or write the file again. If only the mark is missing, append 1024 zero bytes",
                );
                (error, true)
            }
        };
        self.fail_incomplete_samples(error.cause());
        // Zeros can start within a member, but a member before a cut is all there.
        let has_all = |last: &Sample| self.fields.values().all(|field| last.member(&field.name).is_some());
        let is_whole = is_cut && self.count() > 1 && self.found.back().is_some_and(has_all);
        let Some(last) = self.found.back_mut().filter(|_| !is_whole) else { return Err(error) };
        last.error.get_or_insert(error);
        Ok(())
    }
}
