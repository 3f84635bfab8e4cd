//! Epochs of batches for training, which resume at any step on any number of ranks.
//!
//! A [`Sampler`](crate::order::Sampler) orders an epoch, a [`Share`] is one rank's part of that, an [`Epoch`] reads it
//! from a [`RecordSource`](crate::access::RecordSource), and [`EpochPosition`] says where the next loop starts.

mod epoch;
mod framework;
mod mixing;
mod options;
mod progress;
mod share;
mod state;
mod warnings;

pub use epoch::Epoch;
use epoch::Shuffle;
use mixing::Blocks;
pub use options::Ranks;
use options::{EPOCHS, Mode, Options, integer};
use progress::EpochPosition;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use share::{Last, Share};
use state::State;

use crate::access::BatchReader;
use crate::error::{Error, Result};

/// One rank's position in the epochs of a source. Whoever takes the batches reports each to it.
pub struct Loader {
    reader: BatchReader,
    blocks: Option<Blocks>,
    own: Own,
}

/// What a copy in another process needs.
#[derive(Serialize, Deserialize)]
struct Own {
    options: Options,
    progress: EpochPosition,
    /// The lanes that were chosen for this epoch, if none were given.
    usual_lanes: u64,
    has_loaded_lanes: bool,
}

/// One loop over a loader.
pub struct Loop {
    epoch: Epoch,
    moves: u64,
    given: u64,
    read_ahead: u64,
}

impl Loop {
    /// What it gives.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// Whether its last batch was given.
    pub fn is_finished(&self) -> bool {
        self.given == self.epoch.share.steps()
    }
}

impl Loader {
    /// `arguments` has `batch_size`, `shuffle`, `seed`, `last` and `lanes`.
    pub fn new(reader: &BatchReader, arguments: &Json) -> Result<Self> {
        let usual = if reader.source.costs().prefers_blocks { Mode::Block } else { Mode::Full };
        let (options, progress) = (Options::new(arguments, usual)?, EpochPosition::default());
        Self::of(reader, Own { options, progress, usual_lanes: 1, has_loaded_lanes: false })
    }

    /// So that wrong arguments are found before the data is indexed.
    pub fn check(arguments: &Json) -> Result<()> {
        Options::new(arguments, Mode::Full).map(drop)
    }

    /// Reads the indexes now, so that later calls need not.
    fn of(reader: &BatchReader, own: Own) -> Result<Self> {
        let blocks = (own.options.mode == Mode::Block).then(|| Blocks::of(&*reader.source)).transpose()?;
        Ok(Self { reader: reader.clone(), blocks, own })
    }

    /// For a copy in another process. Unlike a state, it serves only this release.
    pub fn serialize(&self) -> String {
        json!(self.own).to_string()
    }

    /// Of what [`serialize`](Self::serialize) gave.
    pub fn deserialize(reader: &BatchReader, own: &str) -> Result<Self> {
        let own = serde_json::from_str(own)
            .map_err(|_| Error::format("this loader was pickled by another release"))?;
        Self::of(reader, own)
    }

    fn share(&self, start: u64, ranks: Ranks) -> Share {
        let (Ranks { rank, world_size }, options) = (ranks, &self.own.options);
        Share {
            len: self.reader.source.len(),
            start,
            batch_size: options.batch_size,
            rank,
            world_size,
            last: options.last(ranks),
        }
    }

    fn left(&self, ranks: Ranks) -> Share {
        self.share(self.own.progress.position, ranks)
    }

    fn blocks(&mut self) -> Result<Blocks> {
        let blocks = self.blocks.map_or_else(|| Blocks::of(&*self.reader.source), Ok)?;
        Ok(*self.blocks.insert(blocks))
    }

    /// The default follows the ranks, but never within an epoch.
    fn lanes(&mut self, ranks: Ranks) -> Result<Option<u64>> {
        let Options { mode, lanes, .. } = self.own.options;
        if mode == Mode::Block && lanes.is_none() && self.own.progress.position == 0 {
            self.own.usual_lanes = self.blocks()?.default_lanes(ranks.world_size);
        }
        Ok((mode == Mode::Block).then_some(lanes.unwrap_or(self.own.usual_lanes)))
    }

    fn epoch(&self, lanes: Option<u64>, share: Share) -> Epoch {
        let shuffle = match (self.own.options.mode, lanes) {
            (_, Some(lanes)) => Shuffle::Block { lanes, windowing: self.own.options.windowing() },
            (Mode::None, _) => Shuffle::None,
            _ => Shuffle::Full,
        };
        Epoch { shuffle, seed: self.own.options.seed, number: self.own.progress.epoch, share }
    }

    /// This rank's steps in a whole epoch.
    pub fn steps(&self, ranks: Ranks) -> u64 {
        self.share(0, ranks).steps()
    }

    /// What has been delivered.
    pub fn state(&mut self, ranks: Ranks) -> Result<Json> {
        let lanes = self.lanes(ranks)?;
        let Own { options, progress, .. } = &self.own;
        Ok(json!(State {
            version: options.version,
            recipe: self.reader.steps.summary(),
            fingerprint: self.reader.fingerprint(),
            seed: options.seed,
            epoch: progress.epoch,
            mode: options.mode,
            lanes,
            position: progress.position,
            after_last_batch: progress.is_after_last_batch,
        }))
    }

    /// Goes on after that state, with its seed, shuffle and lanes. One that is refused changes nothing.
    pub fn load_state(&mut self, state: &Json, ranks: Ranks) -> Result<()> {
        let State { version, seed, epoch, mode, lanes, position, after_last_batch, .. } =
            State::read(state, &self.reader)?;
        self.own.has_loaded_lanes |= lanes != self.own.options.lanes;
        self.own.options = Options { seed, mode, lanes, version, ..self.own.options };
        self.own.progress.resume_at(epoch, position);
        self.own.progress.is_after_last_batch = after_last_batch;
        self.own.progress.advance(self.left(ranks));
        Ok(())
    }

    /// Goes to the start of another epoch. For the current one, the position stays.
    pub fn set_epoch(&mut self, epoch: &Json, ranks: Ranks) -> Result<()> {
        self.own.progress.set_epoch(integer("epoch", epoch, EPOCHS)?, self.left(ranks));
        Ok(())
    }

    /// The next loop starts with this step of the current epoch.
    pub fn seek(&mut self, step: u64, ranks: Ranks) -> Result<()> {
        self.lanes(ranks)?;
        self.own.progress.resume_at(self.own.progress.epoch, self.share(0, ranks).after(step));
        Ok(())
    }

    /// `None` for a loop with nothing left. The consumer takes `read_ahead` batches before it uses those before them.
    pub fn begin(&mut self, ranks: Ranks, read_ahead: u64) -> Result<Option<Loop>> {
        if !self.own.progress.begin_loop(self.left(ranks), self.own.options.mode != Mode::None) {
            return Ok(None);
        }
        let lanes = self.lanes(ranks)?;
        Ok(Some(Loop {
            epoch: self.epoch(lanes, self.left(ranks)),
            moves: self.own.progress.moves,
            given: 0,
            read_ahead,
        }))
    }

    /// Notes that a loop gives its next batch. False if the loader was moved since that loop began.
    pub fn deliver(&mut self, current: &mut Loop) -> bool {
        if current.moves != self.own.progress.moves {
            return false;
        }
        current.given += 1;
        let used = match current.read_ahead {
            0 => current.given,
            ahead => (current.given - 1) / ahead * ahead,
        };
        let share = current.epoch.share;
        self.own.progress.advance(Share { start: share.after(used), ..share });
        true
    }

    /// Notes that a loop has run to its end.
    pub fn end(&mut self, current: &Loop) {
        if current.moves == self.own.progress.moves {
            self.own.progress.move_to(current.epoch.number + 1, 0);
            // Such a consumer has yet to use the last batch.
            self.own.progress.is_after_last_batch = current.read_ahead > 0;
        }
    }

    /// A loop over all records of the current epoch, for writing them. Only its [`end`](Self::end) moves the loader.
    pub fn whole_epoch(&mut self, ranks: Ranks) -> Result<Loop> {
        if ranks.world_size > 1 {
            let error = Error::argument("this loader has only one rank's share of the records");
            return Err(error.remedy("Write one with world_size=1"));
        }
        let (lanes, mut share) = (self.lanes(ranks)?, self.share(0, ranks));
        share.last = if share.last == Last::Drop { Last::Keep } else { share.last };
        Ok(Loop { epoch: self.epoch(lanes, share), moves: self.own.progress.moves, given: 0, read_ahead: 0 })
    }
}
