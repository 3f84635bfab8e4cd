//! Follows a framework that counts epochs and steps itself, and ends an epoch by that count.

use serde::Deserialize;
use serde_json::Value as Json;

use super::options::{EPOCHS, integer};
use super::{Loader, Ranks};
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

impl Loader {
    /// Goes to where the framework is, and says which epoch that is. A state that was just loaded wins over `epoch`.
    pub fn follow(&mut self, epoch: &Json, count: &Json, ranks: Ranks) -> Result<u64> {
        let mut epoch = integer("epoch", epoch, EPOCHS)?;
        let count = Count::deserialize(count).map_err(|error| Error::argument(error.to_string()))?;
        let (whole, steps) = (self.share(0, ranks), self.steps(ranks).max(1));
        let mut is_over = count.done > 0 && count.done >= count.steps;
        let progress = &mut self.own.progress;

        if progress.is_just_loaded() && !count.ignores_state {
            if count.continues && count.repeats_step {
                progress.step_back(whole);
            }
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
            progress.move_to(epoch + done / steps, 0);
            if done % steps > 0 {
                self.seek(done % steps, ranks)?;
            }
        }
        // Lightning asks for one more batch of an epoch that it has finished.
        self.own.progress.has_empty_loop = count.continues && is_over;
        Ok(epoch)
    }
}
