//! Warnings at the start of a loop.

use super::epoch::EpochOrder;
use super::mixing::Mixing;
use super::options::Mode;
use super::share::Last;
use super::stepper::Stepper;
use super::{Cursor, Ranks};
use crate::error::Result;

/// From here on it matters that a rank holds more than by default.
const MUCH_MEMORY: u64 = 1 << 30;
/// A step that draws on fewer blocks is poorly mixed.
const FEW_BLOCKS: u64 = 16;

impl Cursor {
    /// For the loop that starts at the current position.
    pub fn warnings(&mut self, ranks: Ranks) -> Result<Vec<String>> {
        let (shuffle, stepper) = (self.shuffle(ranks)?, self.stepper(ranks)?);
        let (start, share, mut warnings) = (self.place(), self.share(0, ranks), Vec::new());
        if let Some(Stepper::Batches { stretches, .. }) = &stepper
            && self.inner.options.steps.is_none()
            && start.position == 0
            && share.last == Last::Drop
            && stretches.left(start, share)?.is_over
        {
            warnings.push(
                "there are fewer batches than ranks, so an epoch is empty. Use last=\"pad\" or a smaller budget".to_owned(),
            );
        }
        if stepper.is_none() && share.last == Last::Drop && share.len < share.step() {
            warnings.push(format!(
                "{} records do not fill one step of {}, so an epoch is empty. Use last=\"pad\" or a smaller batch",
                share.len,
                share.step()
            ));
        }
        let rereads = match self.inner.options.mode {
            _ if !self.reader.source.costs().rereads => false,
            Mode::None => false,
            Mode::Full => true,
            Mode::Block => self.inner.options.version == 1 || self.blocks()?.split(),
        };
        if rereads {
            warnings.push(
                "these files can be decompressed only from their start, so this shuffle does that several times. \
                 Convert them: unspool writes .zst and .gz with random access"
                    .to_owned(),
            );
        }
        let EpochOrder::Block { lanes, .. } = shuffle else { return Ok(warnings) };
        let (all, world_size) = (self.blocks()?, share.world_size);
        let Mixing { blocks, memory } = all.mixing(lanes, world_size);
        let usual = all.mixing(all.default_lanes(world_size), world_size).memory;
        if !lanes.is_multiple_of(world_size) {
            warnings.push(format!(
                "world_size {world_size} does not divide the {lanes} lanes, so every rank also reads data of others"
            ));
        }
        if let Some(blocks) = blocks.filter(|&blocks| blocks < FEW_BLOCKS.min(share.step())) {
            warnings.push(format!(
                "a step draws on only {blocks} blocks, so sorted data is poorly mixed. Give more lanes, or convert \
                 the data to files with smaller chunks or row groups"
            ));
        }
        if self.inner.has_loaded_lanes && memory > MUCH_MEMORY.max(2 * usual) {
            warnings.push(format!(
                "the state's {lanes} lanes take about {:.1} GB on this rank. Resume on more ranks, or start an epoch \
                 with a new loader and set_epoch",
                memory as f64 / 1e9
            ));
        }
        Ok(warnings)
    }
}
