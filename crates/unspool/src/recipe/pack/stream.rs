//! The documents of a shuffled epoch end to end, so that any token is found without going through all before it.
//!
//! Blocks are shuffled and grouped into windows, whose tokens are counted from the sums that the pass kept. Only a
//! window that is in use has its documents put in order. Stored states pin all of this.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use crate::access::{RecordSource, Shuffle, ShuffleMode, Span, prefix_sums};
use crate::error::Result;
use crate::order::{self, BlockSampler, Permutation, Sampler, Window, Windowing};
use crate::panics::lock;
use crate::pass_cache::{Numbers, PAGE};

/// Of a window under a full shuffle. So many are in a true permutation; of more, pages of lengths are the blocks.
const WINDOW_DOCUMENTS: u64 = 1 << 18;

type Layouts = BTreeMap<usize, Arc<OnceLock<Result<Arc<WindowLayout>>>>>;

pub(super) struct Stream {
    /// Its positions count documents.
    pub sampler: Arc<BlockSampler>,
    /// The tokens before each window, and of all.
    pub starts: Vec<u64>,
    lengths: Arc<Numbers>,
    layouts: Mutex<Layouts>,
}

pub(super) struct WindowLayout {
    pub window: Window,
    /// The tokens before each of its documents, and after the last.
    pub starts: Vec<u64>,
}

impl Stream {
    /// No window has tokens from both sides of one of `lane_ends`, unless it is a single document.
    pub fn new(
        source: &dyn RecordSource,
        lengths: &Arc<Numbers>,
        shuffle: Shuffle,
        lane_ends: &[u64],
    ) -> Result<Self> {
        let (blocks, windowing) = if shuffle.mode == ShuffleMode::Full {
            let len = source.len();
            let step = if len <= WINDOW_DOCUMENTS { WINDOW_DOCUMENTS } else { PAGE };
            let page = |start: u64| Span {
                positions: start..len.min(start + step),
                size: step.min(len - start),
                splits: false,
            };
            ((0..len).step_by(step as usize).map(page).collect(), Windowing::Sized(WINDOW_DOCUMENTS))
        } else {
            (order::blocks(source, shuffle)?, Windowing::Sized(shuffle.window))
        };
        let tokens = |span: &Span| {
            Ok(lengths.sum_before(span.positions.end)? - lengths.sum_before(span.positions.start)?)
        };
        let order = Permutation::new(blocks.len() as u64, shuffle.key());
        let (mut windows, mut lane, mut passed, mut ends) =
            (Vec::new(), Vec::new(), 0, lane_ends.iter().peekable());
        for nth in 0..blocks.len() as u64 {
            let mut block = blocks[order.at(nth) as usize].clone();
            let mut own: u64 = tokens(&block)?;
            while let Some(&end) = ends.next_if(|&&end| end < passed + own) {
                let Some(within) = end.checked_sub(passed) else { continue };
                let first = lengths.sum_before(block.positions.start)?;
                let (document, bounds) = lengths.find(first + within)?;
                let (before, rest) = block.split_at(document - block.positions.start);
                lane.extend((before.len() > 0).then_some(before));
                windows.extend(windowing.cut(std::mem::take(&mut lane)));
                // The document that the lane ends in is its last, and the first of the next.
                let (shared, rest) = rest.split_at(1);
                windows.push(vec![shared]);
                (block, passed, own) = (rest, passed + bounds.end - first, own - (bounds.end - first));
            }
            lane.extend((block.len() > 0).then_some(block));
            passed += own;
        }
        windows.extend(windowing.cut(lane));
        let sums =
            windows.iter().map(|blocks| blocks.iter().map(tokens).sum()).collect::<Result<Vec<u64>>>()?;
        let sampler = Arc::new(BlockSampler::of_windows(windows, windowing, shuffle.key()));
        Ok(Self {
            sampler,
            starts: prefix_sums(sums.into_iter()),
            lengths: lengths.clone(),
            layouts: Mutex::default(),
        })
    }

    fn layouts(&self) -> MutexGuard<'_, Layouts> {
        lock(&self.layouts)
    }

    /// Of the window that has this token.
    pub fn layout(&self, token: u64) -> Result<Arc<WindowLayout>> {
        let number = self.starts.partition_point(|&start| start <= token) - 1;
        let slot = self.layouts().entry(number).or_default().clone();
        let lay_out = || {
            let window = self.sampler.window(number);
            let blocks =
                self.sampler.blocks(number).iter().map(|it| self.lengths.range(it.positions.clone()));
            let lengths = blocks.collect::<Result<Vec<_>>>()?.concat();
            let mut starts = prefix_sums((0..window.len()).map(|nth| lengths[window.nth(nth) as usize]));
            starts.iter_mut().for_each(|start| *start += self.starts[number]);
            Ok(Arc::new(WindowLayout { window, starts }))
        };
        slot.get_or_init(lay_out).clone()
    }

    pub fn retain(&self, is_needed: impl Fn(usize) -> bool) {
        self.layouts().retain(|&number, _| is_needed(number));
    }
}
