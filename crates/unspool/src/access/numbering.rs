//! From positions in a dataset to files and records, past those that a filter leaves out.

use std::ops::Range;

use super::Flags;

pub(crate) struct Numbering {
    /// The records of each file that belong to the dataset.
    pub ranges: Vec<Range<u64>>,
    /// How many of those lie before each file, and in all.
    starts: Vec<u64>,
    /// A bit for each of them, if only some are kept.
    flags: Option<Flags>,
}

impl Numbering {
    pub fn new(ranges: Vec<Range<u64>>) -> Self {
        let starts = prefix_sums(ranges.iter().map(|range| range.end - range.start));
        Self { ranges, starts, flags: None }
    }

    pub fn stored(&self) -> u64 {
        self.starts[self.ranges.len()]
    }

    fn number(&self, file: usize, record: u64) -> u64 {
        let range = &self.ranges[file];
        self.starts[file] + record.clamp(range.start, range.end) - range.start
    }

    /// Sets the flag of a record, if it belongs to the dataset.
    pub fn keep(&self, words: &mut [u64], file: usize, record: u64) {
        if self.ranges[file].contains(&record) {
            Flags::set(words, self.number(file, record));
        }
    }

    /// Keeps only the records with a flag.
    pub fn filtered(self, words: Vec<u64>) -> Self {
        Self { flags: Some(Flags::new(words)), ..self }
    }

    pub fn len(&self) -> u64 {
        self.flags.as_ref().map_or(self.stored(), Flags::count)
    }

    /// Numbers that differ between filters.
    pub fn kept(&self) -> &[u64] {
        self.flags.as_ref().map_or(&[], |flags| &flags.words)
    }

    /// Whether the filter left out records between this position and the one before.
    pub fn is_after_gap(&self, position: u64) -> bool {
        self.flags.as_ref().is_some_and(|flags| flags.nth(position - 1) + 1 < flags.nth(position))
    }

    /// The file and record at a position.
    pub fn place(&self, position: u64) -> (usize, u64) {
        let number = self.flags.as_ref().map_or(position, |flags| flags.nth(position));
        let file = self.starts.partition_point(|&start| start <= number) - 1;
        (file, self.ranges[file].start + number - self.starts[file])
    }

    /// How many positions lie before a record.
    pub fn before(&self, file: usize, record: u64) -> u64 {
        let number = self.number(file, record);
        self.flags.as_ref().map_or(number, |flags| flags.before(number))
    }
}

/// The sum before each, and of all.
pub(crate) fn prefix_sums(counts: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut sums = vec![0];
    counts.for_each(|count| sums.push(sums[sums.len() - 1] + count));
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_follow_the_kept_records() {
        let (ranges, mut random) = (vec![5..700, 0..0, 0..1, 0..3000], fastrand::Rng::with_seed(1));
        let all = ranges.iter().enumerate().flat_map(|(file, range)| range.clone().map(move |it| (file, it)));
        let kept: Vec<_> = all.filter(|place| !(900..2000).contains(&place.1) && random.bool()).collect();
        let all = Numbering::new(ranges);
        let mut words = Flags::clear(all.stored());
        kept.iter().for_each(|place| all.keep(&mut words, place.0, place.1));
        let numbering = all.filtered(words);
        assert_eq!(numbering.len(), kept.len() as u64);
        for (position, &(file, record)) in (0..).zip(&kept) {
            assert_eq!(numbering.place(position), (file, record));
            assert_eq!(numbering.before(file, record), position);
        }
    }
}
