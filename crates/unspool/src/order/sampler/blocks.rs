//! The block shuffle: blocks are shuffled and dealt to lanes, and each lane mixes a window of them at a time.

use std::ops::Range;

use super::strata::Stratified;
use super::{Permutation, Sampler};
use crate::access::{Span, prefix_sums};
use crate::hash;

// These decide the order, so other values need a new version of the state.

/// Blocks are smaller than usual if the dataset would have fewer.
const FEWEST_BLOCKS: u64 = 256;
const WINDOW_SIZE: u64 = 48 << 20;
const IN_ORDER_WINDOW_SIZE: u64 = 8 << 20;
/// In a shuffled window, unless its lane has fewer or they can be split.
const WINDOW_BLOCKS: u64 = 4;

/// For a dataset of so many bytes, where it can be cut anywhere.
pub(crate) fn shuffled_block_size(extent: u64) -> u64 {
    (extent / FEWEST_BLOCKS).min(BlockSampler::BLOCK_SIZE)
}

/// How a lane is cut into windows, and how those are mixed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Windowing {
    InOrder,
    /// For states of version 1: whole blocks and at least the window's size, under a permutation.
    Permuted,
    /// As near to the window's size as can be, and stratified.
    Stratified,
    /// Stratified too, with windows of this size, however few blocks that makes.
    Sized(u64),
}

impl Windowing {
    /// Their number, in which one that splits counts as a window's worth.
    pub fn weight(self, blocks: &[Span]) -> u64 {
        blocks.iter().map(|block| if self.splits(block) { WINDOW_BLOCKS } else { 1 }).sum()
    }

    /// For a lane of so many bytes, whose blocks have that weight.
    pub fn count(self, size: u64, weight: u64) -> u64 {
        let windows = match self {
            Self::InOrder => (size / IN_ORDER_WINDOW_SIZE).min(weight),
            Self::Permuted => (size / WINDOW_SIZE).min(weight / WINDOW_BLOCKS),
            Self::Stratified => ((size + WINDOW_SIZE / 2) / WINDOW_SIZE).min(weight / WINDOW_BLOCKS),
            Self::Sized(window) => ((size + window / 2) / window.max(1)).min(weight),
        };
        windows.max(1)
    }

    fn splits(self, block: &Span) -> bool {
        block.splits && matches!(self, Self::Stratified | Self::Sized(_))
    }

    /// Cuts the blocks of a lane into windows of equal size, so that the last one mixes as well as the others.
    pub fn cut(self, blocks: Vec<Span>) -> impl Iterator<Item = Vec<Span>> {
        let total: u64 = blocks.iter().map(|block| block.size).sum();
        let windows = self.count(total, self.weight(&blocks));
        let ends = (1..windows).map(|window| total / windows * window);
        let blocks = self.split(blocks, ends.clone());
        let sizes = prefix_sums(blocks.iter().map(|block| block.size));
        let ends = ends.map(|end| sizes.partition_point(|&size| size < end));
        let bounds: Vec<usize> = [0].into_iter().chain(ends).chain([blocks.len()]).collect();
        (1..bounds.len())
            .map(move |nth| blocks[bounds[nth - 1]..bounds[nth]].to_vec())
            .filter(|it| !it.is_empty())
    }

    /// Splits the blocks that allow it, after the record with which their running size passes each of `ends`.
    fn split(self, blocks: Vec<Span>, ends: impl Iterator<Item = u64>) -> Vec<Span> {
        let (mut ends, mut size, mut parts) = (ends.peekable(), 0, Vec::new());
        for mut block in blocks {
            while let Some(end) = ends.next_if(|&end| end < size + block.size) {
                let fitting = u128::from(end.saturating_sub(size)) * u128::from(block.len());
                let count = (fitting / u128::from(block.size.max(1))) as u64 + 1;
                if self.splits(&block) && end > size && count < block.len() {
                    let (first, rest) = block.split_at(count);
                    (size, block) = (size + first.size, rest);
                    parts.push(first);
                }
            }
            size += block.size;
            parts.push(block);
        }
        parts
    }
}

/// Position `p` comes from lane `p % lanes`.
pub(crate) struct BlockSampler {
    /// The blocks of lane 0, then those of lane 1, and so on. Where a lane ends, one is cut in two.
    blocks: Vec<Span>,
    /// The records before each block, and before each lane.
    block_starts: Vec<u64>,
    lane_starts: Vec<u64>,
    /// The first block of each window, and the end of the last.
    window_starts: Vec<usize>,
    windowing: Windowing,
    key: u64,
}

/// The blocks of a lane that are mixed with each other.
pub(crate) struct Window {
    /// Counted over all lanes.
    pub number: usize,
    pub is_first: bool,
    pub is_last: bool,
    /// The last that it serves.
    pub last_position: u64,
    /// Among the records of all lanes.
    pub records: Range<u64>,
    order: Option<Box<dyn Sampler>>,
}

impl Window {
    pub fn len(&self) -> u64 {
        self.records.end - self.records.start
    }

    pub fn is_shuffled(&self) -> bool {
        self.order.is_some()
    }

    /// Which of its records, counted through its blocks, it serves as this one.
    pub fn nth(&self, nth: u64) -> u64 {
        self.order.as_ref().map_or(nth, |order| order.at(nth))
    }
}

impl BlockSampler {
    /// Where a file can be cut anywhere.
    pub const BLOCK_SIZE: u64 = 1 << 20;

    pub fn shuffled(blocks: &[Span], lanes: u64, key: u64, windowing: Windowing) -> Self {
        let order = Permutation::new(blocks.len() as u64, key);
        let shuffled = (0..blocks.len() as u64).map(|nth| blocks[order.at(nth) as usize].clone());
        Self::deal(shuffled, records(blocks), lanes, windowing, key)
    }

    pub fn in_order(blocks: &[Span]) -> Self {
        Self::deal(blocks.iter().cloned(), records(blocks), 1, Windowing::InOrder, 0)
    }

    fn deal(
        mut spans: impl Iterator<Item = Span>,
        len: u64,
        lanes: u64,
        windowing: Windowing,
        key: u64,
    ) -> Self {
        let lane_starts = prefix_sums((0..lanes).map(|lane| len.saturating_sub(lane).div_ceil(lanes)));
        let (mut windows, mut rest) = (Vec::new(), None);
        for lane in lane_starts.windows(2) {
            let (mut dealt, mut wanted) = (Vec::new(), lane[1] - lane[0]);
            while wanted > 0
                && let Some(span) = rest.take().or_else(|| spans.next())
            {
                let (taken, left) = span.split_at(wanted);
                wanted -= taken.len();
                dealt.push(taken);
                rest = (left.len() > 0).then_some(left);
            }
            windows.extend(windowing.cut(dealt));
        }
        Self { lane_starts, ..Self::of_windows(windows, windowing, key) }
    }

    /// One lane of these windows, none of which is empty.
    pub fn of_windows(windows: Vec<Vec<Span>>, windowing: Windowing, key: u64) -> Self {
        let starts = prefix_sums(windows.iter().map(|blocks| blocks.len() as u64));
        let window_starts = starts.into_iter().map(|start| start as usize).collect();
        let blocks: Vec<Span> = windows.into_iter().flatten().collect();
        let block_starts = prefix_sums(blocks.iter().map(|block| block.len()));
        let lane_starts = vec![0, block_starts[blocks.len()]];
        Self { blocks, block_starts, lane_starts, window_starts, windowing, key }
    }

    pub fn lanes(&self) -> u64 {
        self.lane_starts.len() as u64 - 1
    }

    /// Among the records of all lanes.
    fn place(&self, position: u64) -> u64 {
        self.lane_starts[(position % self.lanes()) as usize] + position / self.lanes()
    }

    /// The number of the window that serves a position.
    pub fn window_of(&self, position: u64) -> usize {
        let place = self.place(position);
        self.window_starts.partition_point(|&block| self.block_starts[block] <= place) - 1
    }

    pub fn window(&self, number: usize) -> Window {
        let [start, end] = [number, number + 1].map(|number| self.block_starts[self.window_starts[number]]);
        let lane = self.lane_starts.partition_point(|&first| first <= start) - 1;
        let (is_first, is_last) = (start == self.lane_starts[lane], end == self.lane_starts[lane + 1]);
        let key = hash::seed(&[self.key, number as u64 + 1]);
        let order: Option<Box<dyn Sampler>> = match self.windowing {
            Windowing::InOrder => None,
            // Where lanes are held whole, a true permutation is within reach.
            Windowing::Stratified | Windowing::Sized(_) if !(is_first && is_last) => {
                Some(Box::new(Stratified::new(end - start, key)))
            }
            _ => Some(Box::new(Permutation::new(end - start, key))),
        };
        let last_position = (end - 1 - self.lane_starts[lane]) * self.lanes() + lane as u64;
        Window { number, is_first, is_last, last_position, records: start..end, order }
    }

    /// Those of a window.
    pub fn blocks(&self, number: usize) -> &[Span] {
        &self.blocks[self.window_starts[number]..self.window_starts[number + 1]]
    }

    /// For a position that the window serves: which of its blocks has the record, and the source's position of that.
    pub fn locate(&self, window: &Window, position: u64) -> (usize, u64) {
        self.locate_nth(window, window.nth(self.place(position) - window.records.start))
    }

    /// The same for many, which takes less time for each.
    pub fn locate_each(
        &self,
        window: &Window,
        mut positions: Vec<u64>,
    ) -> impl Iterator<Item = (usize, u64)> {
        positions.iter_mut().for_each(|position| *position = self.place(*position) - window.records.start);
        window.order.iter().for_each(|order| order.at_each(&mut positions));
        positions.into_iter().map(|nth| self.locate_nth(window, nth))
    }

    #[inline]
    fn locate_nth(&self, window: &Window, nth: u64) -> (usize, u64) {
        let place = window.records.start + nth;
        let starts =
            &self.block_starts[self.window_starts[window.number]..self.window_starts[window.number + 1]];
        let nth = starts.partition_point(|&start| start <= place) - 1;
        (nth, self.blocks(window.number)[nth].positions.start + place - starts[nth])
    }
}

impl Sampler for BlockSampler {
    fn at(&self, position: u64) -> u64 {
        self.locate(&self.window(self.window_of(position)), position).1
    }
}

fn records(blocks: &[Span]) -> u64 {
    blocks.last().map_or(0, |block| block.positions.end)
}
