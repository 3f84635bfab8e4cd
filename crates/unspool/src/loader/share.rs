//! Which positions of an epoch one rank gets. Position `p` goes to rank `p % world_size`.

use serde::{Deserialize, Serialize};

/// What becomes of a last step that is not full.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Last {
    Drop,
    Pad,
    Keep,
}

/// One rank's part of an epoch, from some position on.
#[derive(Clone, Copy)]
pub(super) struct Share {
    /// The records of an epoch.
    pub len: u64,
    /// The positions that all ranks have had.
    pub start: u64,
    pub batch_size: u64,
    pub rank: u64,
    pub world_size: u64,
    pub last: Last,
}

impl Share {
    /// The positions of all ranks in one step.
    pub fn step(&self) -> u64 {
        self.batch_size * self.world_size
    }

    /// Where the last step ends.
    fn end(&self) -> u64 {
        let left = self.len - self.start;
        match self.last {
            Last::Drop => self.len - left % self.step(),
            Last::Pad => self.start + left.next_multiple_of(self.step()),
            Last::Keep => self.len,
        }
    }

    /// Whether no rank has a step left.
    pub fn is_over(&self) -> bool {
        self.end() == self.start
    }

    /// The records that this rank has left, with padding.
    pub fn rows(&self) -> u64 {
        self.end().saturating_sub(self.unwrapped(0)).div_ceil(self.world_size)
    }

    pub fn steps(&self) -> u64 {
        self.rows().div_ceil(self.batch_size)
    }

    /// The positions that all ranks have had after so many more steps.
    pub fn after(&self, steps: u64) -> u64 {
        (self.start + steps * self.step()).min(self.len)
    }

    /// The position of a row. For padding it lies past the end.
    pub fn unwrapped(&self, row: u64) -> u64 {
        let stride = self.world_size;
        self.start + (self.rank + stride - self.start % stride) % stride + row * stride
    }

    /// Padding repeats the step before, which this rank has just read.
    pub fn position(&self, row: u64) -> u64 {
        match self.unwrapped(row) {
            position if position < self.len => position,
            padding => {
                padding.checked_sub(self.step()).filter(|&it| it < self.len).unwrap_or(padding % self.len)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_have_each_position_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for last in [Last::Drop, Last::Pad, Last::Keep].repeat(500) {
            let (len, batch_size, world_size) = (random.u64(0..80), random.u64(1..9), random.u64(1..7));
            let whole = Share { len, start: random.u64(0..=len), batch_size, rank: 0, world_size, last };
            let shares: Vec<_> = (0..world_size).map(|rank| Share { rank, ..whole }).collect();
            let mut real = Vec::new();
            for share in &shares {
                assert!((0..share.rows()).all(|row| share.position(row) < len));
                real.extend((0..share.rows()).map(|row| share.unwrapped(row)).filter(|&it| it < len));
                assert!(last == Last::Keep || share.rows() == shares[0].steps() * batch_size);
            }
            real.sort_unstable();
            let dropped = if last == Last::Drop { (len - whole.start) % whole.step() } else { 0 };
            assert!(real.into_iter().eq(whole.start..len - dropped));
            assert_eq!(whole.is_over(), shares.iter().all(|share| share.steps() == 0));
        }
    }
}
