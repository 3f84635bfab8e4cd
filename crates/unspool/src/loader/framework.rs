//! Follows a framework that counts epochs and steps itself, and ends an epoch by that count.

use serde::Deserialize;
use serde_json::Value as Json;

use super::options::{EPOCHS, integer};
use super::progress::EpochPosition;
use super::stepper::Place;
use super::{Cursor, Ranks};
use crate::error::{Error, Result};

/// What the framework knows as it starts a loop. The default is that of a loop over a whole epoch.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Count {
    /// The steps of its epochs. More than the loader's if it cycles this loader beside a longer one.
    steps: u64,
    /// The steps that it finished in its latest loop.
    done: u64,
    /// Whether this loop is the rest of that one.
    continues: bool,
    /// Whether it had taken one more batch, which it now needs again.
    repeats_step: bool,
    /// Whether its epoch wins over a loaded state.
    ignores_state: bool,
}

impl Cursor {
    /// Goes to where the framework is, and says which epoch that is. A state that was just loaded wins over `epoch`.
    pub fn follow(&mut self, epoch: &Json, count: &Json, ranks: Ranks) -> Result<u64> {
        let mut epoch = integer("epoch", epoch, EPOCHS)?;
        let count = Count::deserialize(count).map_err(|error| Error::argument(error.to_string()))?;
        let steps = self.steps(ranks).unwrap_or(u64::MAX).max(1);
        let mut is_over = count.done > 0 && count.done >= count.steps;

        if self.inner.progress.is_just_loaded() && !count.ignores_state {
            if count.continues && count.repeats_step {
                self.step_back(ranks)?;
            }
            let progress = &mut self.inner.progress;
            // The epochs that the loader finished in the framework's latest loop.
            let finished = if steps < count.steps {
                count.done / steps
            } else {
                let has_ended = count.done > 0 && progress.position == 0;
                is_over |= has_ended;
                u64::from(has_ended)
            };
            epoch = progress.epoch.saturating_sub(finished);
            if is_over && !count.continues {
                epoch += 1;
                progress.move_to(epoch, 0);
            }
        } else {
            let done = if count.continues { count.done } else { 0 };
            self.inner.progress.move_to(epoch + done / steps, 0);
            if self.inner.options.steps.is_some() {
                self.inner.progress.position = done % steps;
                // A loader that was made again for this epoch knows nothing of those before.
                if count.ignores_state || self.inner.stream == Place::default() {
                    self.place_stream(epoch.saturating_mul(count.steps).saturating_add(done), ranks)?;
                }
            } else if done % steps > 0 {
                self.seek(done % steps, ranks)?;
            }
        }
        // Lightning asks for one more batch of an epoch that it has finished.
        self.inner.progress.has_empty_loop = count.continues && is_over;
        Ok(epoch)
    }

    /// [`set_epoch`](Self::set_epoch) for a framework that keeps no state, so that only its count can place a stream.
    pub fn follow_epoch(&mut self, epoch: &Json, ranks: Ranks) -> Result<()> {
        let (number, progress) = (integer("epoch", epoch, EPOCHS)?, &self.inner.progress);
        let is_there = progress.is_just_loaded() || (progress.epoch, progress.position) == (number, 0);
        let Some(steps) = self.inner.options.steps.filter(|_| !is_there) else {
            return self.set_epoch(epoch, ranks);
        };
        self.inner.progress.move_to(number, 0);
        self.place_stream(number.saturating_mul(steps), ranks)
    }

    /// So many steps after its start.
    fn place_stream(&mut self, steps: u64, ranks: Ranks) -> Result<()> {
        self.inner.stream = Place::default();
        self.move_stream(0, steps, ranks)
    }

    /// Takes back the last step that was given.
    fn step_back(&mut self, ranks: Ranks) -> Result<()> {
        let (EpochPosition { epoch, position, .. }, whole) = (self.inner.progress, self.share(0, ranks));
        let (step, last) = match self.inner.options.steps {
            Some(steps) => self.move_stream(1, 0, ranks).map(|()| (1, steps - 1))?,
            None => (whole.step(), whole.after(whole.steps().saturating_sub(1))),
        };
        match (position, epoch.checked_sub(1)) {
            (0, Some(before)) => self.inner.progress.resume_at(before, last),
            _ => self.inner.progress.resume_at(epoch, position.saturating_sub(step)),
        }
        Ok(())
    }
}
