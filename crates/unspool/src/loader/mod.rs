//! Epochs of batches for training, which resume at any step on any number of ranks.
//!
//! A [`Sampler`](crate::order::Sampler) orders an epoch, a [`Share`] is one rank's part of that, an [`Epoch`] reads it
//! from a [`RecordSource`](crate::access::RecordSource), and [`EpochPosition`] says where the next loop starts.
//! With `steps`, that counts loops and their steps instead, and a [`Place`] says where the stream of epochs is.
//! A [`Cursor`] holds these. Python drives one directly, and Rust programs through a [`Loader`].

mod budget;
mod builder;
mod epoch;
mod framework;
mod iterator;
mod loops;
mod mixing;
mod options;
mod orders;
mod progress;
mod share;
mod state;
mod stepper;
mod stream;
mod warnings;

use std::sync::Arc;

use budget::{Lengths, StretchLayout, Stretches};
pub use builder::{LastStep, LoaderOptions, Shuffling};
pub use epoch::Epoch;
use epoch::EpochOrder;
pub use iterator::{Loader, LoaderBatches};
pub use loops::Loop;
use mixing::Blocks;
pub use options::Ranks;
use options::{EPOCHS, Mode, Options, integer};
use orders::Orders;
use progress::{EpochPosition, Remaining};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use share::Share;
use stepper::{Place, Stepper};

use crate::access::BatchReader;
use crate::error::{Error, Result};
use crate::index::Progress;

/// One rank's position in the epochs of a source. Whoever takes the batches reports each to it.
pub struct Cursor {
    reader: BatchReader,
    blocks: Option<Blocks>,
    /// Under a budget.
    lengths: Option<Lengths>,
    stretches: Option<Arc<Stretches>>,
    /// Where the last loop of a stream ended, and the blocks that the next can go on with.
    paused: Option<(Place, Arc<Orders>)>,
    inner: Inner,
}

/// What a copy in another process needs.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Inner {
    options: Options,
    progress: EpochPosition,
    stream: Place,
    /// The lanes that were chosen for this epoch, if none were given.
    usual_lanes: u64,
    has_loaded_lanes: bool,
    /// From a loaded state, which overrides the default.
    stretch_size: Option<u64>,
}

impl Cursor {
    /// `arguments` has `batch_size`, `shuffle`, `seed`, `last`, `lanes`, `steps`, `budget` and `length_of`.
    pub fn new(reader: &BatchReader, arguments: &Json, watch: Progress<'_>) -> Result<Self> {
        let usual = if reader.source.costs().prefers_blocks { Mode::Block } else { Mode::Full };
        let options = Options::new(arguments, usual)?;
        if options.steps.is_some() && reader.source.len() == 0 {
            return Err(Error::argument("there are no records to fill the steps with"));
        }
        Self::of(reader, Inner { options, usual_lanes: 1, ..Inner::default() }, watch)
    }

    /// So that wrong arguments are found before the data is indexed.
    pub fn check(arguments: &Json) -> Result<()> {
        Options::new(arguments, Mode::Full).map(drop)
    }

    /// Reads the indexes and the lengths now, so that later calls need not.
    fn of(reader: &BatchReader, inner: Inner, watch: Progress<'_>) -> Result<Self> {
        let lengths = inner.options.budget.as_ref().map(|it| Lengths::new(reader, it, watch)).transpose()?;
        let mut cursor =
            Self { reader: reader.clone(), blocks: None, lengths, stretches: None, paused: None, inner };
        if cursor.inner.options.mode == Mode::Block {
            cursor.blocks()?;
        }
        Ok(cursor)
    }

    /// For a copy in another process. Unlike a state, it serves only this release.
    pub fn serialize(&self) -> String {
        json!(self.inner).to_string()
    }

    /// Of what [`serialize`](Self::serialize) gave.
    pub fn deserialize(reader: &BatchReader, inner: &str, watch: Progress<'_>) -> Result<Self> {
        let inner = serde_json::from_str(inner)
            .map_err(|_| Error::format("this loader was pickled by another release"))?;
        Self::of(reader, inner, watch)
    }

    fn share(&self, start: u64, ranks: Ranks) -> Share {
        let (Ranks { rank, world_size }, options) = (ranks, &self.inner.options);
        Share {
            len: self.reader.source.len(),
            start,
            batch_size: options.batch_size,
            rank,
            world_size,
            last: options.last(ranks),
        }
    }

    /// The epoch, and what all ranks have had of it.
    fn place(&self) -> Place {
        let EpochPosition { epoch, position, .. } = self.inner.progress;
        if self.inner.options.steps.is_some() { self.inner.stream } else { Place { epoch, position } }
    }

    /// Of the current epoch, or of a stream's current loop.
    fn left(&mut self, ranks: Ranks) -> Result<Remaining> {
        let start = self.inner.progress.position;
        if let Some(steps) = self.inner.options.steps {
            return Ok(Remaining::of_loop(start, steps));
        }
        // At the start it does not matter, and a stretch would have to be cut.
        match self.stretches(ranks)?.filter(|_| start > 0) {
            Some(stretches) => stretches.left(self.place(), self.share(0, ranks)),
            None => Ok(self.share(start, ranks).into()),
        }
    }

    fn blocks(&mut self) -> Result<Blocks> {
        let held = self.lengths.as_ref().map_or(0, Lengths::held_size);
        let blocks = self.blocks.map_or_else(|| Blocks::of(&*self.reader.source, held), Ok)?;
        Ok(*self.blocks.insert(blocks))
    }

    /// The default lanes follow the ranks, but never within an epoch or a stream.
    fn shuffle(&mut self, ranks: Ranks) -> Result<EpochOrder> {
        let Options { mode, lanes, steps, .. } = self.inner.options;
        let is_at_start = self.place().position == 0 && (steps.is_none() || self.place().epoch == 0);
        if mode == Mode::Block && lanes.is_none() && is_at_start {
            self.inner.usual_lanes = self.blocks()?.default_lanes(ranks.world_size);
        }
        let (lanes, windowing) = (lanes.unwrap_or(self.inner.usual_lanes), self.inner.options.windowing());
        Ok(match mode {
            Mode::None => EpochOrder::None,
            Mode::Full => EpochOrder::Full,
            Mode::Block => EpochOrder::Block { lanes, windowing },
        })
    }

    /// `None` without a budget.
    fn stretches(&mut self, ranks: Ranks) -> Result<Option<Arc<Stretches>>> {
        let mode = self.shuffle(ranks)?.mode();
        let Some(lengths) = &self.lengths else { return Ok(None) };
        let Inner { options, stretch_size, .. } = &self.inner;
        let size = stretch_size.unwrap_or_else(|| lengths.stretch_size(mode));
        let layout = StretchLayout { mode, seed: options.seed, size, is_endless: options.steps.is_some() };
        self.stretches.take_if(|stretches| stretches.layout != layout);
        Ok(Some(
            self.stretches.get_or_insert_with(|| Arc::new(Stretches::new(lengths.clone(), layout))).clone(),
        ))
    }

    /// `None` with neither `steps` nor a budget.
    fn stepper(&mut self, ranks: Ranks) -> Result<Option<Stepper>> {
        let share = self.share(0, ranks);
        Ok(match self.stretches(ranks)? {
            Some(stretches) => Some(Stepper::Batches { stretches, world_size: ranks.world_size }),
            None => self.inner.options.steps.map(|_| Stepper::Records { len: share.len, step: share.step() }),
        })
    }

    /// Takes a stream from one step to another.
    fn move_stream(&mut self, from: u64, to: u64, ranks: Ranks) -> Result<()> {
        if let Some(stepper) = self.stepper(ranks)? {
            self.inner.stream = stepper.moved(self.inner.stream, from, to)?;
        }
        Ok(())
    }

    /// This rank's steps in a whole loop. Under a budget they are known only if they were given.
    pub fn steps(&self, ranks: Ranks) -> Option<u64> {
        self.inner.options.steps.or_else(|| self.lengths.is_none().then(|| self.share(0, ranks).steps()))
    }

    /// Goes to the start of another epoch, or starts another loop where a stream is. For the current one, nothing moves.
    pub fn set_epoch(&mut self, epoch: &Json, ranks: Ranks) -> Result<()> {
        let (epoch, left) = (integer("epoch", epoch, EPOCHS)?, self.left(ranks)?);
        self.inner.progress.set_epoch(epoch, left);
        Ok(())
    }

    /// The next loop starts with this step of the current epoch, or of a stream's current loop.
    pub fn seek(&mut self, step: u64, ranks: Ranks) -> Result<()> {
        let EpochPosition { epoch, position, .. } = self.inner.progress;
        let position = match self.stepper(ranks)? {
            None => self.share(0, ranks).after(step),
            Some(_) if self.inner.options.steps.is_some() => {
                self.move_stream(position, step, ranks).map(|()| step)?
            }
            Some(stepper) => stepper.moved(Place { epoch, position: 0 }, 0, step)?.position,
        };
        self.inner.progress.resume_at(epoch, position);
        Ok(())
    }
}
