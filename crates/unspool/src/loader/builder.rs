//! A loader's arguments, as a Rust program gives them.

use serde_json::{Map, Value as Json, json};

use super::{Cursor, Loader, Ranks};
use crate::error::Result;
use crate::recipe::Recipe;

/// The order of a loader's epochs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shuffling {
    /// `Block` where random access is expensive, and otherwise `Full`.
    #[default]
    Auto,
    /// The stored order.
    None,
    /// A permutation of all records.
    Full,
    /// Shuffles blocks of records, and mixes many blocks at a time.
    Block,
}

/// What a loader does with a last step that is not full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LastStep {
    /// Leaves it out.
    Drop,
    /// Fills it with repeats, which are false in the column `__valid__`.
    Pad,
    /// Gives a short batch.
    Keep,
}

/// The arguments of a [`Loader`]. They are checked by [`open`](Self::open).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LoaderOptions {
    arguments: Map<String, Json>,
}

impl LoaderOptions {
    /// Shuffled batches of 256 records, with seed 0, for one rank.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.arguments.insert(name.to_owned(), value.into());
        self
    }

    /// The records in each step of one rank. With a [`budget`](Self::budget), the most.
    pub fn batch_size(self, records: usize) -> Self {
        self.with("batch_size", records)
    }

    /// Chooses the order.
    pub fn shuffle(self, shuffling: Shuffling) -> Self {
        let value = match shuffling {
            Shuffling::Auto => json!(true),
            Shuffling::None => json!(false),
            Shuffling::Full => json!("full"),
            Shuffling::Block => json!("block"),
        };
        self.with("shuffle", value)
    }

    /// Seeds the order, and random crops and flips.
    pub fn seed(self, seed: u64) -> Self {
        self.with("seed", seed)
    }

    /// By default `Drop` when shuffling, and otherwise `Keep` for one rank and `Pad` for several.
    pub fn last(self, last: LastStep) -> Self {
        let value = match last {
            LastStep::Drop => "drop",
            LastStep::Pad => "pad",
            LastStep::Keep => "keep",
        };
        self.with("last", value)
    }

    /// Gives this process its share of each epoch. Ranks count from 0.
    pub fn rank(self, rank: u64, world_size: u64) -> Self {
        self.with("rank", rank).with("world_size", world_size)
    }

    /// For a block shuffle. A rank reads only its own share of the data if `world_size` divides this.
    pub fn lanes(self, lanes: u64) -> Self {
        self.with("lanes", lanes)
    }

    /// Makes the epochs one endless stream, of which each loop takes this many steps.
    pub fn steps(self, steps: u64) -> Self {
        self.with("steps", steps)
    }

    /// Makes batches of similar lengths, whose records times the longest length are at most `total`.
    ///
    /// `length_of` is a field whose first dimension varies, or that is a number.
    pub fn budget(self, total: f64, length_of: &str) -> Self {
        self.with("budget", total).with("length_of", length_of)
    }

    /// A loader at the start of epoch 0.
    pub fn open(&self, records: &Recipe) -> Result<Loader> {
        let mut arguments = Self::new().shuffle(Shuffling::Auto).seed(0).arguments;
        arguments.extend(self.arguments.clone());
        let arguments = Json::Object(arguments);
        let ranks = Ranks::new(&arguments["rank"], &arguments["world_size"])?;
        let cursor = Cursor::new(&records.reader, &arguments, &mut |_| true)?;
        Ok(Loader { cursor, ranks, records: records.clone() })
    }
}
