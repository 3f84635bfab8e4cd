//! What users store to resume from. Every later release must read it.

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::budget::{BatchNumber, LARGEST_STRETCH};
use super::options::{Budget, EPOCHS, Mode, Options, RANK_COUNTS, choice, integer};
use super::stepper::Place;
use super::{Cursor, Ranks};
use crate::access::{BatchReader, ShuffleMode};
use crate::error::{Error, Result};

pub(super) const VERSION: u64 = 2;
const MEMBERS: [&str; 6] = ["epoch", "fingerprint", "lanes", "mode", "position", "seed"];

#[derive(Serialize)]
struct State {
    /// It decides the order too, so a loader keeps that of the state it loaded.
    version: u64,
    fingerprint: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    recipe: String,
    seed: u64,
    epoch: u64,
    mode: Mode,
    lanes: Option<u64>,
    /// The records of the epoch that all ranks have had, or under a budget the batches of the stretch.
    position: u64,
    #[serde(flatten)]
    stretch: Option<BudgetState>,
    #[serde(flatten)]
    loops: Option<LoopState>,
    /// Whether it was saved in the last step of the epoch before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    after_last_batch: bool,
}

/// Under a budget.
#[derive(Serialize)]
struct BudgetState {
    #[serde(flatten)]
    budget: Budget,
    /// Their fingerprint. They decide which records a batch has.
    lengths: String,
    stretch_size: u64,
    stretch: u64,
}

/// With `steps`.
#[derive(Serialize)]
struct LoopState {
    #[serde(rename = "loop")]
    number: u64,
    /// Those that are done in this loop.
    step: u64,
}

impl Cursor {
    /// What has been delivered.
    pub fn state(&mut self, ranks: Ranks) -> Result<Json> {
        let (mode, stretches) = (self.shuffle(ranks)?.mode(), self.stretches(ranks)?);
        let (Place { epoch, position }, options, progress) =
            (self.place(), &self.inner.options, self.inner.progress);
        let batch = BatchNumber::of(position);
        let stretch = options.budget.clone().zip(stretches).map(|(budget, stretches)| BudgetState {
            budget,
            lengths: stretches.lengths.fingerprint(),
            stretch_size: stretches.layout.size,
            stretch: batch.stretch,
        });
        Ok(json!(State {
            version: options.version,
            recipe: self.reader.operations.summary(),
            fingerprint: self.reader.fingerprint(),
            seed: options.seed,
            epoch,
            mode: options.mode,
            lanes: if let ShuffleMode::Block { lanes } = mode { Some(lanes) } else { None },
            position: if stretch.is_some() { batch.within } else { position },
            stretch,
            loops: options.steps.map(|_| LoopState { number: progress.epoch, step: progress.position }),
            after_last_batch: progress.is_after_last_batch,
        }))
    }

    /// Goes on after that state, with its seed, shuffle and lanes. One that is refused changes nothing.
    pub fn load_state(&mut self, state: &Json, ranks: Ranks) -> Result<()> {
        let (state, before) = (State::read(state, &self.reader, &self.inner.options)?, self.inner.clone());
        if let Some((stored, own)) = state.stretch.as_ref().zip(self.lengths.as_ref())
            && stored.lengths != own.fingerprint()
        {
            let cause = format!(
                "the state is of other lengths: {:?} is declared otherwise, or other records are damaged",
                stored.budget.length_of
            );
            return Err(
                Error::argument(cause).remedy("Open it as before, or restart the epoch with set_epoch")
            );
        }
        self.paused = None;
        self.take_over(state, ranks).inspect_err(|_| self.inner = before)
    }

    fn take_over(&mut self, state: State, ranks: Ranks) -> Result<()> {
        let (State { version, seed, epoch, mode, lanes, position, .. }, inner) = (&state, &mut self.inner);
        inner.has_loaded_lanes |= *lanes != inner.options.lanes;
        inner.options =
            Options { seed: *seed, mode: *mode, lanes: *lanes, version: *version, ..inner.options.clone() };
        inner.stretch_size = state.stretch.as_ref().map(|it| it.stretch_size);
        let batch = state.stretch.as_ref().map(|it| BatchNumber { stretch: it.stretch, within: *position });
        let place = Place { epoch: *epoch, position: batch.map_or(*position, BatchNumber::position) };
        match state.loops {
            Some(LoopState { number, step }) => {
                inner.stream = place;
                inner.progress.resume_at(number, step);
            }
            None => inner.progress.resume_at(place.epoch, place.position),
        }
        inner.progress.is_after_last_batch = state.after_last_batch;
        if let Some(stretches) = self.stretches(ranks)?
            && !stretches.has(place)?
        {
            return Err(Error::argument("the state's stretch and position name no batch of this data"));
        }
        let left = self.left(ranks)?;
        self.inner.progress.advance(left);
        Ok(())
    }
}

/// Fails unless the state's positions mean the same to a loader with these options.
fn check_alike(state: &Json, options: &Options) -> Result<()> {
    let (own, mut differences) = (json!(options.budget), Vec::new());
    if state["step"].is_null() != options.steps.is_none() {
        let (has, lacks) =
            if options.steps.is_some() { ("this loader", "it") } else { ("it", "this loader") };
        differences.push(format!("{has} has steps and {lacks} has none"));
    }
    let text = |value: &Json| match value.as_f64() {
        Some(number) => number.to_string(),
        None if value.is_null() => "None".to_owned(),
        None => value.to_string(),
    };
    for name in ["budget", "length_of", "batch_size"] {
        let (stored, own) = (text(&state[name]), text(&own[name]));
        differences.extend((stored != own).then(|| format!("its {name} is {stored}, not {own}")));
    }
    if differences.is_empty() {
        return Ok(());
    }
    let error =
        Error::argument(format!("the state is of another kind of loader: {}", differences.join("; ")));
    Err(error.remedy("Give the same arguments, or start without the state"))
}

impl State {
    /// Fails unless it is whole, and of these records and batches.
    fn read(state: &Json, reader: &BatchReader, options: &Options) -> Result<Self> {
        let not_ours = || Error::argument("this is not the state of an unspool.Loader");
        let version = state.get("version").ok_or_else(not_ours)?;
        let Some(version) = version.as_u64().filter(|version| (1..=VERSION).contains(version)) else {
            let cause = format!("the state has version {version}, and this release reads up to {VERSION}");
            return Err(Error::argument(cause).remedy("Upgrade unspool"));
        };
        let lacking: Vec<_> = MEMBERS.into_iter().filter(|name| state.get(name).is_none()).collect();
        if !lacking.is_empty() {
            return Err(Error::argument(format!("the state lacks {}", lacking.join(", "))));
        }
        let (stored, fingerprint) = (state["fingerprint"].as_str().unwrap_or("none"), reader.fingerprint());
        if stored != fingerprint {
            if let Some(differences) =
                reader.operations.differences(state["recipe"].as_str().unwrap_or_default())
            {
                let error = Error::argument(format!("the state is of another recipe: {differences}"));
                return Err(error.remedy("Make the same recipe, or restart the epoch with set_epoch"));
            }
            let cause = format!(
                "the state is of other data (fingerprint {stored}, not {fingerprint}): the files, their order or the \
                 filter differ"
            );
            return Err(
                Error::argument(cause).remedy("Open the same data, or restart the epoch with set_epoch")
            );
        }
        check_alike(state, options)?;
        let modes = [Mode::None, Mode::Full, Mode::Block].map(|mode| (json!(mode), mode));
        let mode = choice("the state's mode", &state["mode"], &modes)?;
        let member = |name, range| integer(&format!("the state's {name}"), &state[name], range);
        let lanes = (mode == Mode::Block).then(|| member("lanes", RANK_COUNTS)).transpose()?;
        let stretch = |budget| -> Result<_> {
            let stretch_size = member("stretch_size", 1..=LARGEST_STRETCH)?;
            if !stretch_size.is_multiple_of(lanes.unwrap_or(1)) {
                return Err(Error::argument("the state's stretch_size is no multiple of its lanes"));
            }
            let lengths = state["lengths"].as_str().unwrap_or_default().to_owned();
            Ok(BudgetState {
                budget,
                lengths,
                stretch_size,
                stretch: member("stretch", 0..=u32::MAX.into())?,
            })
        };
        let loops = |_| -> Result<_> {
            Ok(LoopState { number: member("loop", EPOCHS)?, step: member("step", EPOCHS)? })
        };
        let most = if options.budget.is_some() { LARGEST_STRETCH } else { reader.source.len() };
        Ok(Self {
            version,
            fingerprint,
            recipe: reader.operations.summary(),
            mode,
            seed: member("seed", 0..=u64::MAX)?,
            epoch: member("epoch", EPOCHS)?,
            position: member("position", 0..=most)?,
            stretch: options.budget.clone().map(stretch).transpose()?,
            loops: options.steps.map(loops).transpose()?,
            lanes,
            after_last_batch: state.get("after_last_batch").is_some_and(|flag| *flag != false && *flag != 0),
        })
    }
}
