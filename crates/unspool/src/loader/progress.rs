//! Where a loader is, and how loops, loaded states and `set_epoch` move it. It reads nothing.

use serde::{Deserialize, Serialize};

use super::share::Share;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct EpochPosition {
    pub epoch: u64,
    /// The positions of it that all ranks have had.
    pub position: u64,
    /// Whether the last batch of the epoch before was given, and its loop has not ended.
    pub is_after_last_batch: bool,
    is_just_loaded: bool,
    /// Whether the next loop is what was left of that one.
    pub has_empty_loop: bool,
    /// Counts the moves, so that an earlier loop cannot undo one.
    pub moves: u64,
}

impl EpochPosition {
    pub fn move_to(&mut self, epoch: u64, position: u64) {
        *self = Self { epoch, position, moves: self.moves + 1, ..Self::default() };
    }

    /// As after loading a state: the next loop goes on from there.
    pub fn resume_at(&mut self, epoch: u64, position: u64) {
        self.move_to(epoch, position);
        self.is_just_loaded = true;
    }

    pub fn is_just_loaded(&self) -> bool {
        self.is_just_loaded
    }

    /// Takes back the last step that was given. `whole` is this rank's share of an epoch.
    pub fn step_back(&mut self, whole: Share) {
        match (self.position, self.epoch.checked_sub(1)) {
            (0, Some(before)) => self.resume_at(before, whole.after(whole.steps().saturating_sub(1))),
            (position, _) => self.resume_at(self.epoch, position.saturating_sub(whole.step())),
        }
    }

    /// To the start of `left`, or to the next epoch if no rank has a step from there.
    pub fn advance(&mut self, left: Share) {
        if left.start > 0 && left.is_over() {
            (self.epoch, self.position, self.is_after_last_batch) = (self.epoch + 1, 0, true);
        } else {
            self.position = left.start;
        }
    }

    /// `left` is this rank's share from the current position, here and below.
    pub fn set_epoch(&mut self, epoch: u64, left: Share) {
        if self.is_just_loaded {
            self.advance(left);
        }
        self.has_empty_loop = self.is_just_loaded && self.is_after_last_batch && epoch + 1 == self.epoch;
        if epoch != self.epoch && !self.has_empty_loop {
            self.move_to(epoch, 0);
        }
    }

    /// Moves to where a loop starts, and says whether it can have any batch.
    pub fn begin_loop(&mut self, left: Share, is_shuffled: bool) -> bool {
        let has_batches = !self.has_empty_loop;
        self.advance(left);
        let (epoch, position) = match self.position {
            position if position == 0 || self.is_just_loaded => (self.epoch, position),
            // Under "keep", this rank's last batch can come a step before the epoch's.
            _ if left.steps() == 0 => (self.epoch + 1, 0),
            position => (self.epoch, if is_shuffled { position } else { 0 }),
        };
        self.move_to(epoch, position);
        has_batches
    }
}
