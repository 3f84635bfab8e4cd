//! Moving by steps through a stream of epochs, or through an epoch of batches that a budget cuts.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::budget::Stretches;
use crate::error::Result;

/// What all ranks have had. Under a budget, the position is a [`BatchNumber`](super::budget::BatchNumber).
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Place {
    pub epoch: u64,
    pub position: u64,
}

#[derive(Clone)]
pub(super) enum Stepper {
    /// Endless, with `step` of an epoch's `len` records in each step.
    Records { len: u64, step: u64 },
    /// With a batch for each rank in each step.
    Batches { stretches: Arc<Stretches>, world_size: u64 },
}

impl Stepper {
    /// From the place of step `from` to that of step `to`. Going back ends at the very start.
    pub fn moved(&self, place: Place, from: u64, to: u64) -> Result<Place> {
        match self {
            &Self::Records { len, step } => {
                let (len, step) = (i128::from(len), i128::from(step));
                let at = i128::from(place.epoch) * len + i128::from(place.position);
                let at = (at + (i128::from(to) - i128::from(from)) * step).max(0);
                Ok(Place { epoch: (at / len) as u64, position: (at % len) as u64 })
            }
            Self::Batches { stretches, world_size } => {
                let count = from.abs_diff(to).saturating_mul(*world_size);
                if to < from { stretches.before(place, count) } else { stretches.after(place, count) }
            }
        }
    }
}

/// The place of a step, from which that of a step nearby is quickly found.
#[derive(Clone, Copy)]
pub(super) struct StepMark {
    pub step: u64,
    pub place: Place,
}

impl StepMark {
    pub fn go_to(&mut self, stepper: &Stepper, step: u64) -> Result<Place> {
        *self = Self { step, place: stepper.moved(self.place, self.step, step)? };
        Ok(self.place)
    }
}
