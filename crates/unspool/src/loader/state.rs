//! What users store to resume from. Every later release must read it.

use serde::Serialize;
use serde_json::{Value as Json, json};

use super::options::{EPOCHS, Mode, RANK_COUNTS, choice, integer};
use crate::access::BatchReader;
use crate::error::{Error, Result};

pub(super) const VERSION: u64 = 2;
const MEMBERS: [&str; 6] = ["epoch", "fingerprint", "lanes", "mode", "position", "seed"];

#[derive(Serialize)]
pub(super) struct State {
    /// It decides the order too, so a loader keeps that of the state it loaded.
    pub version: u64,
    pub fingerprint: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub recipe: String,
    pub seed: u64,
    pub epoch: u64,
    pub mode: Mode,
    pub lanes: Option<u64>,
    pub position: u64,
    /// Whether it was saved in the last step of the epoch before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub after_last_batch: bool,
}

impl State {
    /// Fails unless it is whole, and of these records.
    pub fn read(state: &Json, reader: &BatchReader) -> Result<Self> {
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
            if let Some(differences) = reader.steps.differences(state["recipe"].as_str().unwrap_or_default())
            {
                let error = Error::argument(format!("the state is of another recipe: {differences}"));
                return Err(error.remedy("Make the same recipe, or start the epoch anew with set_epoch"));
            }
            let cause = format!(
                "the state is of other data (fingerprint {stored}, not {fingerprint}): the files, their order or the \
                 filter differ"
            );
            return Err(
                Error::argument(cause).remedy("Open the same data, or start the epoch anew with set_epoch")
            );
        }
        let modes = [Mode::None, Mode::Full, Mode::Block].map(|mode| (json!(mode), mode));
        let mode = choice("the state's mode", &state["mode"], &modes)?;
        let member = |name, range| integer(&format!("the state's {name}"), &state[name], range);
        Ok(Self {
            version,
            fingerprint,
            recipe: reader.steps.summary(),
            mode,
            seed: member("seed", 0..=u64::MAX)?,
            epoch: member("epoch", EPOCHS)?,
            position: member("position", 0..=reader.source.len())?,
            lanes: (mode == Mode::Block).then(|| member("lanes", RANK_COUNTS)).transpose()?,
            after_last_batch: state.get("after_last_batch").is_some_and(|flag| *flag != false && *flag != 0),
        })
    }
}
