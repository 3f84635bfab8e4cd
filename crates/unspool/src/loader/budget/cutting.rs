//! Cutting one stretch of an order into batches of similar lengths. It reads nothing.
//!
//! Stored states name batches by their number, so no release may change this.

use std::collections::BinaryHeap;
use std::ops::Range;

use crate::order::{Permutation, Sampler};

/// About so many batches of similar lengths follow each other, and at least one of each lane.
const GROUP: usize = 8;
/// With this many groups, filling up the last one costs little.
const MANY_GROUPS: usize = 16;

/// What a batch may hold.
#[derive(Clone, Copy)]
pub(in crate::loader) struct Capacity {
    /// For its records times the longest one's length.
    pub budget: f64,
    pub records: u64,
}

impl Capacity {
    /// How many records fit if the longest has this length.
    pub fn at(&self, length: f64) -> usize {
        let count = (self.budget / length).floor().min(self.records as f64);
        // The division may have been rounded up.
        (count - f64::from(count * length > self.budget)).max(1.0) as usize
    }
}

pub(super) struct Stretch {
    /// Counted from its start: lane after lane, and each from the longest to the shortest.
    pub positions: Vec<u32>,
    pub batches: Vec<BatchRange>,
}

/// One batch, as ranges of the stretch's `positions`.
#[derive(Clone)]
pub(super) struct BatchRange {
    pub records: Range<usize>,
    /// The records of its lane that would keep it within the budget, and are not empty.
    pub fitting: Range<usize>,
}

impl Stretch {
    /// Position `p` lies in lane `p % lanes`, and so does batch `p`. With a key, the groups are shuffled.
    pub fn new(lengths: &[f64], lanes: usize, capacity: Capacity, key: Option<u64>) -> Self {
        let mut positions = Vec::with_capacity(lengths.len());
        let mut cut_lane = |lane| {
            let own = (lane..lengths.len()).step_by(lanes);
            let mut sorted: Vec<_> = own.map(|at| (lengths[at], at as u32)).collect();
            sorted.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
            let cuts = cut_sorted(&sorted, positions.len(), capacity);
            positions.extend(sorted.iter().map(|it| it.1));
            cuts
        };
        let cuts: Vec<_> = (0..lanes).map(&mut cut_lane).collect();

        // A row has a batch of each lane.
        let (mut rows, group) = (cuts.iter().map(Vec::len).max().unwrap_or(0), (GROUP / lanes).max(1));
        if rows >= MANY_GROUPS * group && rows.next_multiple_of(group) <= lengths.len() / lanes {
            rows = rows.next_multiple_of(group);
        }
        let cuts: Vec<_> = cuts.into_iter().map(|cuts| split_to(rows, cuts)).collect();
        let order = order_of_rows(rows, group, key);
        // A lane with one record fewer than the others may have a batch fewer, and sits out the last row.
        let last = order.last().copied().unwrap_or(0);
        let of_lane = |row: usize, cuts: &Vec<BatchRange>| match cuts.len() == rows {
            true => Some(cuts[row].clone()),
            false => (row != last).then(|| cuts[row - usize::from(row > last)].clone()),
        };
        let batches = order.iter().flat_map(|&row| cuts.iter().filter_map(move |cuts| of_lane(row, cuts)));
        Self { batches: batches.collect(), positions }
    }
}

/// The fewest batches, with ranges that count from `offset`.
fn cut_sorted(sorted: &[(f64, u32)], offset: usize, capacity: Capacity) -> Vec<BatchRange> {
    // Damaged records count as empty, so their batches leave room for replacements.
    let filled = sorted.partition_point(|it| it.0 > 0.0);
    let least = filled.checked_sub(1).map_or(0.0, |last| sorted[last].0);
    let (mut cuts, mut start) = (Vec::new(), 0);
    while start < sorted.len() {
        let count = capacity.at(sorted[start].0.max(least)).min(sorted.len() - start);
        let fits = sorted.partition_point(|it| capacity.at(it.0) < count);
        cuts.push(BatchRange {
            records: offset + start..offset + start + count,
            fitting: offset + fits..offset + filled,
        });
        start += count;
    }
    cuts
}

/// Halves the batches with the most records until there are `count`, or each has one.
fn split_to(count: usize, mut cuts: Vec<BatchRange>) -> Vec<BatchRange> {
    let mut sizes: BinaryHeap<_> = cuts.iter().map(|cut| cut.records.len()).zip(0..).collect();
    while cuts.len() < count
        && let Some((size @ 2.., nth)) = sizes.pop()
    {
        let mut second: BatchRange = cuts[nth].clone();
        second.records.start += size / 2;
        cuts[nth].records.end = second.records.start;
        sizes.extend([(size / 2, nth), (second.records.len(), cuts.len())]);
        cuts.push(second);
    }
    cuts.sort_unstable_by_key(|cut| cut.records.start);
    cuts
}

/// Groups of neighbouring rows. The last may be short, and is any: a last step that is dropped must favour no length.
fn order_of_rows(rows: usize, group: usize, key: Option<u64>) -> Vec<usize> {
    let Some(key) = key.filter(|_| rows > 0) else { return (0..rows).collect() };
    let groups = rows.div_ceil(group);
    let permutation = Permutation::new(groups as u64, key);
    let (lacking, last) = (groups * group - rows, permutation.at(groups as u64 - 1) as usize);
    let start = |nth: usize| nth * group - if nth > last { lacking } else { 0 };
    let rows_of = |place: usize| {
        let nth = permutation.at(place as u64) as usize;
        let (first, count) = (start(nth), start(nth + 1) - start(nth));
        let within = Permutation::new(count as u64, crate::hash::seed(&[key, nth as u64]));
        (0..count as u64).map(move |row| first + within.at(row) as usize)
    };
    (0..groups).flat_map(rows_of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_have_each_record_once_within_the_budget_and_take_turns_among_the_lanes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let (len, lanes, most) =
                (random.usize(0..30) << random.u32(0..6), random.usize(1..12), random.u32(1..60));
            let lengths: Vec<_> = (0..len).map(|_| f64::from(random.u32(0..=most)) / 10.0).collect();
            let budget = f64::from(most * random.u32(1..5)) / 10.0;
            let capacity = Capacity { budget, records: 1 << random.u32(0..12) };
            let stretch = Stretch::new(&lengths, lanes, capacity, random.bool().then(|| random.u64(..)));
            let (positions, mut seen) = (&stretch.positions, Vec::<u32>::new());
            for (number, BatchRange { records, fitting }) in stretch.batches.iter().cloned().enumerate() {
                let count = records.len();
                assert!((1..=capacity.records).contains(&(count as u64)));
                for &position in positions[records.clone()].iter().chain(&positions[fitting]) {
                    assert!(lengths[position as usize] * count as f64 <= budget);
                    assert_eq!(position as usize % lanes, number % lanes);
                }
                seen.extend(&positions[records]);
            }
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..len as u32));
            assert!(!len.is_multiple_of(lanes) || stretch.batches.len().is_multiple_of(lanes));
        }
    }
}
