//! The block shuffle: blocks are shuffled and dealt to lanes, and each lane mixes a window of them at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, PoisonError};

use super::permutation::Permutation;
use crate::dataset::{Indexed, Slot, Span, Stretch, running};
use crate::error::Result;
use crate::hash;

// These decide the order, so other values need a new version of the state.

/// A file that can be cut anywhere has blocks of this size,
const BLOCK_SIZE: u64 = 1 << 20;
/// or smaller ones, so that the dataset has at least this many.
const FEWEST_BLOCKS: u64 = 256;
/// A window has at least this many bytes and blocks, unless its lane has fewer.
const SHUFFLED: (u64, usize) = (48 << 20, 4);
const IN_ORDER: (u64, usize) = (8 << 20, 1);

pub(super) struct Lanes {
    /// The blocks of lane 0, then those of lane 1, and so on. Where a lane ends, one is cut in two.
    blocks: Vec<Span>,
    /// The records before each block, and before each lane.
    block_starts: Vec<u64>,
    lane_starts: Vec<u64>,
    /// The first block of each window, and the end of the last.
    window_starts: Vec<usize>,
    key: Option<u64>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By their number, each with the last position that it serves.
    windows: BTreeMap<usize, (u64, Arc<Window>)>,
    /// All turns before this are done, and so are those in `ahead`.
    done: u64,
    ahead: BTreeMap<u64, u64>,
}

struct Window {
    blocks: Range<usize>,
    order: Option<Permutation>,
    read: Vec<OnceLock<Stretch>>,
    /// Comes before any read, or a remote block would be fetched twice.
    advised: Once,
    /// The next block for a thread to read.
    unclaimed: AtomicUsize,
}

impl Lanes {
    pub fn shuffled(indexed: &Indexed, lanes: u64, key: u64) -> Result<Self> {
        let spans = indexed.spans((indexed.extent() / FEWEST_BLOCKS).min(BLOCK_SIZE))?;
        let order = Permutation::new(spans.len() as u64, key);
        let blocks = (0..spans.len() as u64).map(|nth| spans[order.at(nth) as usize].clone());
        Ok(Self::deal(blocks, indexed.len(), lanes, SHUFFLED, Some(key)))
    }

    pub fn in_order(indexed: &Indexed) -> Result<Self> {
        Ok(Self::deal(indexed.spans(BLOCK_SIZE)?.into_iter(), indexed.len(), 1, IN_ORDER, None))
    }

    fn deal(
        mut spans: impl Iterator<Item = Span>,
        len: u64,
        lanes: u64,
        least: (u64, usize),
        key: Option<u64>,
    ) -> Self {
        let lane_starts = running((0..lanes).map(|lane| len.saturating_sub(lane).div_ceil(lanes)));
        let (mut blocks, mut window_starts, mut rest) = (Vec::new(), vec![0], None);
        for lane in lane_starts.windows(2) {
            let (first, mut wanted) = (blocks.len(), lane[1] - lane[0]);
            while wanted > 0
                && let Some(Span { positions: Range { start, end }, size }) =
                    rest.take().or_else(|| spans.next())
            {
                let count = wanted.min(end - start);
                let share = (u128::from(size) * u128::from(count) / u128::from(end - start)) as u64;
                blocks.push(Span { positions: start..start + count, size: share });
                rest = (start + count < end)
                    .then_some(Span { positions: start + count..end, size: size - share });
                wanted -= count;
            }
            // Windows of equal size, so that the last one of a lane mixes as well as the others.
            let sizes = running(blocks[first..].iter().map(|block| block.size));
            let (count, total) = (sizes.len() - 1, sizes[sizes.len() - 1]);
            let windows = (total / least.0).min((count / least.1) as u64).max(1);
            let end_of = |window: u64| first + sizes.partition_point(|&size| size < total / windows * window);
            window_starts.extend((1..windows).map(end_of).chain([blocks.len()]));
        }
        window_starts.dedup();
        let block_starts = running(blocks.iter().map(|block| block.positions.end - block.positions.start));
        Self { blocks, block_starts, lane_starts, window_starts, key, state: Mutex::default() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn records(&self, window: &Window) -> Range<u64> {
        self.block_starts[window.blocks.start]..self.block_starts[window.blocks.end]
    }

    pub fn slots(&self, indexed: &Indexed, positions: impl Iterator<Item = u64>) -> Vec<Slot> {
        let (lanes, mut current) = (self.lane_starts.len() as u64 - 1, BTreeMap::<u64, Arc<Window>>::new());
        let slot = |position: u64| {
            let (lane, at) =
                (position % lanes, self.lane_starts[(position % lanes) as usize] + position / lanes);
            if current.get(&lane).is_none_or(|window| !self.records(window).contains(&at)) {
                current.insert(lane, self.window(indexed, lane, at));
            }
            let window = &current[&lane];
            let start = self.records(window).start;
            let at = window.order.as_ref().map_or(at, |order| start + order.at(at - start));
            let nth = self.block_starts[window.blocks.clone()].partition_point(|&start| start <= at) - 1;
            let block = window.blocks.start + nth;
            let (file, record) =
                indexed.place(self.blocks[block].positions.start + at - self.block_starts[block]);
            indexed.shelf.pick(self.read(indexed, window, nth), file, record)
        };
        positions.map(slot).collect()
    }

    /// The window that has record `at` of all lanes. Every thread that comes for it helps to read it.
    fn window(&self, indexed: &Indexed, lane: u64, at: u64) -> Arc<Window> {
        let number = self.window_starts.partition_point(|&block| self.block_starts[block] <= at) - 1;
        let blocks = self.window_starts[number]..self.window_starts[number + 1];
        let new = || {
            let (start, end) = (self.block_starts[blocks.start], self.block_starts[blocks.end]);
            let order =
                self.key.map(|key| Permutation::new(end - start, hash::seed(&[key, number as u64 + 1])));
            let last =
                (end - 1 - self.lane_starts[lane as usize]) * (self.lane_starts.len() as u64 - 1) + lane;
            let read = blocks.clone().map(|_| OnceLock::new()).collect();
            (
                last,
                Arc::new(Window {
                    blocks: blocks.clone(),
                    order,
                    read,
                    advised: Once::new(),
                    unclaimed: AtomicUsize::new(0),
                }),
            )
        };
        let window = self.lock().windows.entry(number).or_insert_with(new).1.clone();
        window.advised.call_once(|| {
            // The lane's next window is downloaded while this one is used.
            let goes_on = indexed.dataset().is_remote()
                && self.block_starts[blocks.end] < self.lane_starts[lane as usize + 1];
            for block in blocks.start..self.window_starts[number + 1 + usize::from(goes_on)] {
                let (file, records) = self.stored(indexed, block);
                indexed.shelf.will_need(file, records);
            }
        });
        while let nth = window.unclaimed.fetch_add(1, Ordering::Relaxed)
            && nth < window.read.len()
        {
            self.read(indexed, &window, nth);
        }
        window
    }

    fn stored(&self, indexed: &Indexed, block: usize) -> (usize, Range<u64>) {
        let Range { start, end } = self.blocks[block].positions;
        let (file, first) = indexed.place(start);
        (file, first..indexed.place(end - 1).1 + 1)
    }

    fn read<'a>(&self, indexed: &Indexed, window: &'a Window, nth: usize) -> &'a Stretch {
        window.read[nth].get_or_init(|| {
            let (file, records) = self.stored(indexed, window.blocks.start + nth);
            indexed.shelf.read(file, records)
        })
    }

    /// Notes that these turns are done, and drops the windows before the first position that a turn still needs.
    pub fn finish(&self, turns: Range<u64>, first_needed: impl Fn(u64) -> u64) {
        let state = &mut *self.lock();
        state.ahead.insert(turns.start, turns.end);
        while let Some(end) = state.ahead.remove(&state.done) {
            state.done = end;
        }
        let needed = first_needed(state.done);
        state.windows.retain(|_, (last, _)| *last >= needed);
    }
}
