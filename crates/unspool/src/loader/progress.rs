//! Where a loader is, and how loops, loaded states and `set_epoch` move it. It reads nothing.

use serde::{Deserialize, Serialize};

use super::share::Share;

/// What is left of an epoch, or of a stream's loop, from some position on.
#[derive(Clone, Copy)]
pub(super) struct Remaining {
    pub start: u64,
    /// Whether no rank has a step, and whether this one has.
    pub is_over: bool,
    pub has_step: bool,
}

impl Remaining {
    pub fn of_loop(done: u64, steps: u64) -> Self {
        Self { start: done, is_over: done >= steps, has_step: done < steps }
    }
}

impl From<Share> for Remaining {
    fn from(share: Share) -> Self {
        Self { start: share.start, is_over: share.is_over(), has_step: share.steps() > 0 }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct EpochPosition {
    pub epoch: u64,
    /// The positions of it that all ranks have had.
    pub position: u64,
    /// Whether the last batch of the epoch before was given, and its loop has not ended.
    pub is_after_last_batch: bool,
    is_just_loaded: bool,
    /// Whether the next loop is the empty rest of that loop.
    pub has_empty_loop: bool,
    /// Counts the calls of `move_to`, so that a loop that began earlier cannot undo one.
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

    /// To the start of `left`, or to the next epoch if no rank has a step from there.
    pub fn advance(&mut self, left: Remaining) {
        if left.start > 0 && left.is_over {
            (self.epoch, self.position, self.is_after_last_batch) = (self.epoch + 1, 0, true);
        } else {
            self.position = left.start;
        }
    }

    /// `left` is from the current position, here and below.
    pub fn set_epoch(&mut self, epoch: u64, left: Remaining) {
        if self.is_just_loaded {
            self.advance(left);
        }
        self.has_empty_loop = self.is_just_loaded && self.is_after_last_batch && epoch + 1 == self.epoch;
        if epoch != self.epoch && !self.has_empty_loop {
            self.move_to(epoch, 0);
        }
    }

    /// Moves to where a loop starts, and says whether it can have any batch. Unless it `goes_on`, it starts over.
    pub fn begin_loop(&mut self, left: Remaining, goes_on: bool) -> bool {
        let has_batches = !self.has_empty_loop;
        self.advance(left);
        let (epoch, position) = match self.position {
            position if position == 0 || self.is_just_loaded => (self.epoch, position),
            // Under "keep", this rank's last batch can come a step before the epoch's.
            _ if !left.has_step => (self.epoch + 1, 0),
            position => (self.epoch, if goes_on { position } else { 0 }),
        };
        self.move_to(epoch, position);
        has_batches
    }
}
