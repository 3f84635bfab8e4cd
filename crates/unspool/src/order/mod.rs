//! The records of any source in the order of an epoch, and in stored order for a pass.

mod done;
mod pass;
mod sampler;
mod windows;

use std::sync::Arc;

pub(crate) use done::DoneRows;
pub(crate) use sampler::{
    BlockSampler, Permutation, Sampler, Sequential, Window, Windowing, shuffled_block_size,
};
pub(crate) use windows::LoadedWindows;

use crate::access::{AnySource, Cutting, Found, Lookup, Order, RecordSource, Shuffle, ShuffleMode, Span};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::scan::SkipLog;

// These decide the order, so other values need a new version of the state.
const BLOCKS_IN_A_WINDOW: u64 = 16;
const SMALLEST_BLOCK: u64 = 64 << 10;
const MOST_BLOCKS: u64 = 1 << 20;

/// One epoch of a source: its own order if it draws one, or else a shuffle of its positions.
pub(crate) fn of(source: &AnySource, shuffle: Shuffle) -> Result<Arc<dyn Order>> {
    if let Some(drawn) = source.draw(shuffle)? {
        return Ok(drawn);
    }
    let sampler = match shuffle.mode {
        ShuffleMode::Full => {
            return Ok(Arc::new(Sampled(source.clone(), Permutation::new(source.len(), shuffle.key()))));
        }
        ShuffleMode::Block { lanes } => {
            let blocks = blocks(&**source, shuffle)?;
            BlockSampler::shuffled(&blocks, lanes, shuffle.key(), Windowing::Sized(shuffle.window))
        }
        ShuffleMode::None if source.costs().prefers_blocks => {
            BlockSampler::in_order(&source.blocks(Cutting::in_order(BlockSampler::BLOCK_SIZE))?)
        }
        ShuffleMode::None => return Ok(Arc::new(Sampled(source.clone(), Sequential))),
    };
    Ok(Arc::new(LoadedWindows::new(Arc::new(sampler), source.clone())))
}

/// Those of a block shuffle: smaller for a small window, as long as they can be listed.
pub(crate) fn blocks(source: &dyn RecordSource, shuffle: Shuffle) -> Result<Vec<Span>> {
    let extent = source.costs().extent;
    let fitting = (shuffle.window / BLOCKS_IN_A_WINDOW).max(SMALLEST_BLOCK).max(extent / MOST_BLOCKS);
    source.blocks(Cutting { size: shuffled_block_size(extent).min(fitting), at_frames: shuffle.is_random() })
}

/// An order whose records are each read by themselves.
struct Sampled<S>(AnySource, S);

impl<S: Sampler> Order for Sampled<S> {
    fn read(
        &self,
        lookups: &[Lookup<'_>],
        skip_log: Option<&SkipLog>,
        scratch: &mut Buffer,
    ) -> Result<Found> {
        let lookups: Vec<_> = lookups.iter().map(|it| it.at(self.1.at(it.position))).collect();
        self.0.read(&lookups, skip_log, scratch)
    }

    fn release(&self, _: u64) {}
}
