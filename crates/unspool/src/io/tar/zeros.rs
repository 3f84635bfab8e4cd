//! Telling the zeros that end an archive from those that stand where members were.

use std::ops::Range;

const END_MARK: u64 = 1024;
/// What GNU tar, bsdtar and Python pad an archive to.
const RECORD: u64 = 10_240;
/// At the largest blocking factor.
const LARGEST_RECORD: u64 = 2 << 20;

/// Whether they are an end mark and just what fills the last record of the archive at `start`.
fn fill(zeros: &Range<u64>, start: u64, record: u64) -> bool {
    zeros.end - start == (zeros.start + END_MARK - start).next_multiple_of(record)
}

/// Whether they are how the archive at `start` ends by default.
pub(crate) fn are_usual_end(zeros: &Range<u64>, start: u64) -> bool {
    fill(zeros, start, 512) || fill(zeros, start, RECORD)
}

/// The same, with at most one empty archive after it.
pub(super) fn may_join(zeros: &Range<u64>, start: u64) -> bool {
    let before = |empty: u64| zeros.start..zeros.end.saturating_sub(empty).max(zeros.start);
    are_usual_end(zeros, start)
        || are_usual_end(&before(RECORD), start)
        || fill(&before(END_MARK), start, 512)
}

/// Whether they can be the end under another blocking factor, or half an end mark, too. A disk loses
/// blocks of just such sizes, so this is believed only at the end of a file.
pub(super) fn are_rare_end(zeros: &Range<u64>, start: u64) -> bool {
    let mut records = (10..=LARGEST_RECORD.ilog2()).map(|power| 1 << power);
    may_join(zeros, start)
        || zeros.end - zeros.start == END_MARK / 2
        || records.any(|record| fill(zeros, start, record))
}
