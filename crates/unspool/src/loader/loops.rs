//! One loop over a loader, and how it moves the loader.

use super::epoch::{Epoch, StepPlan};
use super::options::Mode;
use super::orders::Orders;
use super::progress::Remaining;
use super::share::{Last, Share};
use super::stepper::{Place, StepMark, Stepper};
use super::{Cursor, Ranks};
use crate::error::{Error, Result};

/// One loop over a loader.
pub struct Loop {
    pub(super) epoch: Epoch,
    /// Of the epoch, or of a stream's loop.
    number: u64,
    moves: u64,
    given: u64,
    read_ahead: u64,
    is_finished: bool,
    /// With a [`StepPlan`]: the latest steps that were delivered and seeded.
    delivered: StepMark,
    seeded: StepMark,
}

impl Loop {
    /// What it gives.
    pub fn epoch(&self) -> Epoch {
        self.epoch.clone()
    }

    /// Whether its last batch was given.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// What the random choices of a transform in one of its steps depend on: seed, epoch, position and rank.
    pub fn seed_of_step(&mut self, step: u64) -> Result<[u64; 4]> {
        let Epoch { seed, number, share, step_plan, .. } = &self.epoch;
        let Place { epoch, position } = match step_plan {
            Some(step_plan) => self.seeded.go_to(&step_plan.stepper, step)?,
            None => Place { epoch: *number, position: share.after(step) },
        };
        Ok([*seed, epoch, position, share.rank])
    }
}

impl Cursor {
    /// `None` for a loop with nothing left. The consumer takes `read_ahead` batches before it uses those before them.
    pub fn begin(&mut self, ranks: Ranks, read_ahead: u64) -> Result<Option<Loop>> {
        let (left, options) = (self.left(ranks)?, &self.inner.options);
        if !self.inner.progress.begin_loop(left, options.mode != Mode::None || options.steps.is_some()) {
            return Ok(None);
        }
        let steps = self.inner.options.steps.map(|steps| steps - self.inner.progress.position);
        Ok(Some(Loop { read_ahead, ..self.loop_from(self.place(), steps, ranks)? }))
    }

    /// A loop over all records of the current epoch, or over all steps from where a stream is, for writing them. Only
    /// its [`end`](Self::end) moves the loader.
    pub fn whole_epoch(&mut self, ranks: Ranks) -> Result<Loop> {
        if ranks.world_size > 1 {
            let error = Error::argument("this loader has only one rank's share of the records");
            return Err(error.remedy("Write one with world_size=1"));
        }
        let steps = self.inner.options.steps;
        let start = if steps.is_some() { self.place() } else { Place { position: 0, ..self.place() } };
        let mut whole = self.loop_from(start, steps, ranks)?;
        if whole.epoch.share.last == Last::Drop {
            whole.epoch.share.last = Last::Keep;
        }
        Ok(whole)
    }

    fn loop_from(&mut self, start: Place, steps: Option<u64>, ranks: Ranks) -> Result<Loop> {
        let (shuffle, seed) = (self.shuffle(ranks)?, self.inner.options.seed);
        let step_plan = self.stepper(ranks)?.map(|stepper| {
            let paused = self.paused.take().filter(|(place, _)| *place == start);
            let new = || Orders::new(self.reader.source.clone(), shuffle.mode(), seed);
            StepPlan { stepper, orders: paused.map_or_else(new, |(_, orders)| orders), start, steps }
        });
        let share = self.share(if step_plan.is_some() { 0 } else { start.position }, ranks);
        let mark = StepMark { step: 0, place: start };
        Ok(Loop {
            epoch: Epoch { shuffle, seed, number: start.epoch, share, step_plan },
            number: self.inner.progress.epoch,
            moves: self.inner.progress.moves,
            given: 0,
            read_ahead: 0,
            is_finished: false,
            delivered: mark,
            seeded: mark,
        })
    }

    /// Notes that a loop gives its next batch. False if the loader was moved since that loop began.
    pub fn deliver(&mut self, current: &mut Loop) -> Result<bool> {
        if current.moves != self.inner.progress.moves {
            return Ok(false);
        }
        current.given += 1;
        let used = match current.read_ahead {
            0 => current.given,
            ahead => (current.given - 1) / ahead * ahead,
        };
        let (Epoch { share, step_plan, .. }, delivered, given) =
            (&current.epoch, &mut current.delivered, current.given);
        let (left, is_finished) = match (step_plan, self.inner.options.steps) {
            (Some(StepPlan { stepper, orders, steps: Some(steps), .. }), Some(all)) => {
                self.inner.stream = delivered.go_to(stepper, used)?;
                if given == *steps {
                    self.paused = Some((stepper.moved(self.inner.stream, used, given)?, orders.clone()));
                }
                (Remaining::of_loop(all - *steps + used, all), given == *steps)
            }
            (Some(StepPlan { stepper: stepper @ Stepper::Batches { stretches, .. }, .. }), _) => {
                let left = stretches.left(delivered.go_to(stepper, used)?, *share)?;
                (left, !stretches.left(delivered.go_to(stepper, given)?, *share)?.has_step)
            }
            _ => (Share { start: share.after(used), ..*share }.into(), given == share.steps()),
        };
        current.is_finished = is_finished;
        self.inner.progress.advance(left);
        Ok(true)
    }

    /// Notes that a loop has run to its end.
    pub fn end(&mut self, current: &mut Loop) -> Result<()> {
        if current.moves == self.inner.progress.moves {
            if let Some(StepPlan { stepper, steps: Some(steps), .. }) = &current.epoch.step_plan {
                self.inner.stream = current.delivered.go_to(stepper, *steps)?;
            }
            self.inner.progress.move_to(current.number + 1, 0);
            // Such a consumer has yet to use the last batch.
            self.inner.progress.is_after_last_batch = current.read_ahead > 0;
        }
        Ok(())
    }
}
