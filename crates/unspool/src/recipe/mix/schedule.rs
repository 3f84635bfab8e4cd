//! Which source serves each position of a mix, and with which of its records. It does no I/O.
//!
//! Each source is an endless stream, of which an epoch takes a whole number of records. Those are dealt to the lanes,
//! and a binary tree spreads them over each lane. Stored states pin all of this.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use crate::hash;

/// How far along its lane a replacement from the same source is looked for.
const SEARCHED: usize = 1 << 16;

/// A Huffman tree, so that the rounding of few levels reaches a heavy source.
pub(super) struct Tree {
    /// The root is the last.
    nodes: Vec<Node>,
}

struct Node {
    weight: u64,
    /// `None` for a source, which has the number of its node.
    children: Option<[usize; 2]>,
}

impl Tree {
    pub fn new(weights: &[u64]) -> Self {
        let mut nodes: Vec<_> = weights.iter().map(|&weight| Node { weight, children: None }).collect();
        let mut open: BinaryHeap<_> = weights.iter().copied().zip(0..).map(Reverse).collect();
        while let (Some(Reverse(one)), Some(Reverse(other))) = (open.pop(), open.pop()) {
            open.push(Reverse((one.0 + other.0, nodes.len())));
            nodes.push(Node { weight: one.0 + other.0, children: Some([one.1, other.1]) });
        }
        Self { nodes }
    }

    /// A source's part of `whole`, rounded down.
    pub fn share(&self, source: usize, whole: u64) -> u64 {
        scaled(whole, self.nodes[source].weight, self.nodes[self.nodes.len() - 1].weight)
    }

    /// What each node gives to the first `count` records of the mix. No number falls as `count` grows.
    fn counts(&self, count: u64) -> Vec<u64> {
        let mut counts = vec![count; self.nodes.len()];
        for (nth, node) in self.nodes.iter().enumerate().rev() {
            let Some([left, right]) = node.children else { continue };
            let (part, whole) = (u128::from(self.nodes[left].weight), u128::from(node.weight.max(1)));
            counts[left] = ((u128::from(counts[nth]) * part + whole / 2) / whole) as u64;
            counts[right] = counts[nth] - counts[left];
        }
        counts
    }

    pub fn epoch(&self, len: u64, epoch: u64, lanes: u64, key: u64) -> MixSchedule {
        // The streams start over after 2^62 records.
        let before = epoch % ((1 << 62) / len) * len;
        let (starts, ends) = (self.counts(before), self.counts(before + len));
        let mut stretches = vec![0..len; self.nodes.len()];
        for (nth, node) in self.nodes.iter().enumerate().rev() {
            let Some([left, right]) = node.children else { continue };
            let Range { start, end } = stretches[nth];
            let middle = start + ends[left] - starts[left];
            (stretches[left], stretches[right]) = (start..middle, middle..end);
        }
        MixSchedule {
            children: self.nodes.iter().map(|it| it.children).collect(),
            starts,
            stretches,
            lanes,
            key,
        }
    }
}

/// One epoch.
pub(super) struct MixSchedule {
    children: Vec<Option<[usize; 2]>>,
    /// Where each source's stream stands at its start.
    starts: Vec<u64>,
    /// With all sources end to end, lane `l` gets the places that are `l` modulo the lanes.
    stretches: Vec<Range<u64>>,
    lanes: u64,
    key: u64,
}

impl MixSchedule {
    fn in_lane(&self, node: usize, lane: u64) -> u64 {
        let before = |place: u64| place.saturating_sub(lane).div_ceil(self.lanes);
        before(self.stretches[node].end) - before(self.stretches[node].start)
    }

    /// The source, and the position in its stream. A lane keeps to one lane of that.
    pub fn at(&self, position: u64) -> (usize, u64) {
        let (lane, mut nth, mut node) =
            (position % self.lanes, position / self.lanes, self.children.len() - 1);
        while let Some(children) = self.children[node] {
            let [left, right] = children.map(|child| (self.in_lane(child, lane), child));
            let ((few, light), (many, heavy)) = (left.min(right), left.max(right));
            if few == 0 {
                node = heavy;
                continue;
            }
            // Each record of the lighter child has a stratum, and a random place in it. At even distances they could
            // all fall to the same ranks.
            let all = few + many;
            let stratum = ((u128::from(nth + 1) * u128::from(few) - 1) / u128::from(all)) as u64;
            let (start, end) = (scaled(stratum, all, few), scaled(stratum + 1, all, few));
            let place = start + hash::seed(&[self.key, node as u64, lane, stratum]) % (end - start);
            (node, nth) =
                if nth == place { (light, stratum) } else { (heavy, nth - stratum - u64::from(place < nth)) };
        }
        let first = (lane + self.lanes - self.stretches[node].start % self.lanes) % self.lanes;
        (node, self.starts[node] + first + nth * self.lanes)
    }

    /// The first position from `candidate` on, in its lane, that has the source of `damaged`.
    pub fn replacement(&self, damaged: u64, candidate: u64) -> Option<u64> {
        let (source, len) = (self.at(damaged).0, self.stretches[self.stretches.len() - 1].end);
        let lane = (candidate..len).step_by(self.lanes as usize);
        lane.take(SEARCHED).find(|&position| self.at(position).0 == source)
    }

    /// A position of a source's stream that the mix needs nothing before, from this position on.
    pub fn passed(&self, source: usize, position: u64) -> u64 {
        /// More records than a lane is ever behind its share.
        const SLACK: u64 = 8;
        let (own, all) = (&self.stretches[source], self.stretches[self.stretches.len() - 1].end);
        self.starts[source] + scaled(position, own.end - own.start, all).saturating_sub(SLACK * self.lanes)
    }
}

fn scaled(value: u64, times: u64, over: u64) -> u64 {
    (u128::from(value) * u128::from(times) / u128::from(over)) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weights(random: &mut fastrand::Rng, count: usize) -> Vec<u64> {
        (0..count).map(|nth| random.u64(u64::from(nth == 0)..100) << random.u32(..4)).collect()
    }

    #[test]
    fn each_stream_goes_on_where_it_stopped() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in (1..8).cycle().take(300) {
            let (tree, mut next) = (Tree::new(&weights(&mut random, count)), vec![0; count]);
            let (len, lanes) = (random.u64(1..400), random.u64(1..10));
            for epoch in 0..4 {
                let schedule = tree.epoch(len, epoch, lanes, random.u64(..));
                let mut all: Vec<_> = (0..len).map(|position| schedule.at(position)).collect();
                assert!((0..).zip(&all).all(|(position, it)| schedule.passed(it.0, position) <= it.1));
                all.sort_unstable();
                for (source, position) in all {
                    assert_eq!(position, next[source]);
                    next[source] += 1;
                }
            }
        }
    }

    #[test]
    fn any_stretch_has_about_its_share() {
        let mut random = fastrand::Rng::with_seed(2);
        for (count, most) in [(2, 2.0), (3, 4.0), (10, 5.0)].repeat(40) {
            let weights = weights(&mut random, count);
            let len = weights.iter().sum::<u64>() * 3;
            let schedule = Tree::new(&weights).epoch(len, 0, 1, random.u64(..));
            for (source, &weight) in weights.iter().enumerate() {
                let (mut lead, mut least, mut greatest) = (0f64, 0f64, 0f64);
                for position in 0..len {
                    lead += f64::from(schedule.at(position).0 == source) - 3.0 * weight as f64 / len as f64;
                    (least, greatest) = (least.min(lead), greatest.max(lead));
                }
                assert!(lead.abs() < 1e-6 && greatest - least <= most, "{weights:?}: {least} to {greatest}");
            }
        }
    }

    #[test]
    fn every_rank_sees_every_source() {
        for (weights, ranks) in [(&[1, 1][..], 2), (&[1, 1, 1, 1], 4), (&[9, 1], 10)] {
            let schedule = Tree::new(weights).epoch(4000, 0, 1, 0);
            for (rank, source) in (0..ranks).flat_map(|rank| (0..weights.len()).map(move |it| (rank, it))) {
                assert!(
                    (rank..4000).step_by(ranks as usize).any(|position| schedule.at(position).0 == source)
                );
            }
        }
    }
}
