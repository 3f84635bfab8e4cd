//! A loader's arguments, checked. They come as JSON, so that a value of any type gets the same kind of message.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::share::Last;
use crate::error::{Error, Result};
use crate::order::Windowing;

const BATCH_SIZES: RangeInclusive<u64> = 1..=1 << 31;
const USUAL_BATCH_SIZE: u64 = 256;
const STEPS: RangeInclusive<u64> = 1..=1 << 40;
pub(super) const RANK_COUNTS: RangeInclusive<u64> = 1..=1 << 20;
pub(super) const EPOCHS: RangeInclusive<u64> = 0..=1 << 63;

/// The kind of order.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mode {
    #[default]
    None,
    Full,
    Block,
}

/// As a state has it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Budget {
    #[serde(rename = "budget")]
    pub total: f64,
    pub length_of: String,
    pub batch_size: Option<u64>,
}

impl Budget {
    fn new(arguments: &Json, batch_size: Option<u64>) -> Result<Option<Self>> {
        let (total, name) = (&arguments["budget"], &arguments["length_of"]);
        if total.is_null() != name.is_null() {
            return Err(Error::argument(
                "budget and length_of go together, as in budget=16384, length_of=\"tokens\"",
            ));
        }
        let wrong = || Error::argument(format!("budget is a number above 0, not {total}"));
        let budget = |name: &Json| {
            let length_of = name.as_str().map_or_else(|| name.to_string(), str::to_owned);
            Ok(Self {
                total: total.as_f64().filter(|&it| it > 0.0).ok_or_else(wrong)?,
                length_of,
                batch_size,
            })
        };
        Some(name).filter(|name| !name.is_null()).map(budget).transpose()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Options {
    pub batch_size: u64,
    pub mode: Mode,
    pub seed: u64,
    pub last: Option<Last>,
    pub lanes: Option<u64>,
    pub steps: Option<u64>,
    pub budget: Option<Budget>,
    /// Of the state.
    pub version: u64,
}

impl Options {
    /// `usual` is the mode of `shuffle=True`.
    pub fn new(arguments: &Json, usual: Mode) -> Result<Self> {
        let shuffles = [
            (true.into(), usual),
            (false.into(), Mode::None),
            (json!(Mode::Full), Mode::Full),
            (json!(Mode::Block), Mode::Block),
        ];
        let lasts = [("drop".into(), Last::Drop), ("pad".into(), Last::Pad), ("keep".into(), Last::Keep)];
        let given = |name| Some(&arguments[name]).filter(|value| !value.is_null());
        let counted = |name, range| given(name).map(|value| integer(name, value, range)).transpose();
        let (batch_size, steps) = (counted("batch_size", BATCH_SIZES)?, counted("steps", STEPS)?);
        if steps.is_some() && given("last").is_some() {
            return Err(Error::argument("with steps every step is full, so last does not apply"));
        }
        Ok(Self {
            steps,
            budget: Budget::new(arguments, batch_size)?,
            mode: choice("shuffle", &arguments["shuffle"], &shuffles)?,
            last: given("last").map(|last| choice("last", last, &lasts)).transpose()?,
            batch_size: batch_size.unwrap_or(USUAL_BATCH_SIZE),
            seed: integer("seed", &arguments["seed"], 0..=u64::MAX)?,
            lanes: counted("lanes", RANK_COUNTS)?,
            version: super::state::VERSION,
        })
    }

    pub fn windowing(&self) -> Windowing {
        if self.version == 1 { Windowing::Permuted } else { Windowing::Stratified }
    }

    pub fn last(&self, ranks: Ranks) -> Last {
        self.last.unwrap_or(match (self.mode, ranks.world_size) {
            (Mode::None, 1) => Last::Keep,
            (Mode::None, _) => Last::Pad,
            _ => Last::Drop,
        })
    }
}

/// Which of how many processes this one is. A loader is told each time, since it may be older than their group.
#[derive(Clone, Copy)]
pub struct Ranks {
    pub(super) rank: u64,
    pub(super) world_size: u64,
}

impl Ranks {
    /// With neither, it is the only one.
    pub fn new(rank: &Json, world_size: &Json) -> Result<Self> {
        let world_size =
            if world_size.is_null() { 1 } else { integer("world_size", world_size, RANK_COUNTS)? };
        let rank = match rank {
            Json::Null if world_size > 1 => {
                return Err(Error::argument("with a world_size, give the rank too"));
            }
            Json::Null => 0,
            _ => integer("rank", rank, 0..=world_size - 1)?,
        };
        Ok(Self { rank, world_size })
    }
}

pub(super) fn integer(name: &str, value: &Json, range: RangeInclusive<u64>) -> Result<u64> {
    value.as_u64().filter(|value| range.contains(value)).ok_or_else(|| {
        Error::argument(format!(
            "{name} is an integer from {} to {}, not {value}",
            range.start(),
            range.end()
        ))
    })
}

pub(super) fn choice<T: Copy>(name: &str, value: &Json, choices: &[(Json, T)]) -> Result<T> {
    choices.iter().find(|(choice, _)| choice == value).map(|&(_, chosen)| chosen).ok_or_else(|| {
        let choices: Vec<_> = choices.iter().map(|(choice, _)| choice.to_string()).collect();
        Error::argument(format!("{name} is one of {}, not {value}", choices.join(", ")))
    })
}
