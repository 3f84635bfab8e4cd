//! Skipping damaged records, and listing them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use crate::error::{Error, ErrorKind, Result};
use crate::panics::lock;
use crate::record::{Framed, Framer, FramerAdapter, Reader, Run};

/// After an error, records are retried this many at a time, so that dense damage stays cheap.
const RETRIED: usize = 64;

/// What to do about a damaged record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// End with an error.
    #[default]
    Raise,
    /// Go on, and list it in [`Dataset::skipped`](crate::Dataset::skipped).
    Skip,
}

impl OnError {
    /// An empty list, if damage is skipped.
    pub(crate) fn skip_log(self) -> Option<SkipLog> {
        (self == Self::Skip).then(SkipLog::default)
    }
}

/// The source, the file and the record.
type Place = (u64, usize, u64);

#[derive(Default)]
struct ErrorsByPlace {
    by_place: BTreeMap<Place, Error>,
    /// In the order that they were found.
    found: Vec<Place>,
}

impl ErrorsByPlace {
    /// Says whether the place is new.
    fn insert(&mut self, place: Place, error: Error) -> bool {
        let is_new = self.by_place.insert(place, error).is_none();
        self.found.extend(is_new.then_some(place));
        is_new
    }
}

/// Errors that were skipped, by source, file and record.
#[derive(Clone, Default)]
pub(crate) struct SkipLog {
    errors: Arc<Mutex<ErrorsByPlace>>,
    /// Sets apart the files of a recipe's sources.
    source: u64,
    /// Whether a file that cannot be read counts too.
    of_any_kind: bool,
}

impl SkipLog {
    pub fn of_any_kind() -> Self {
        Self { of_any_kind: true, ..Self::default() }
    }

    /// The same list, for one of several sources.
    pub fn of_source(&self, nth: usize) -> Self {
        Self { source: self.source.rotate_left(16) ^ nth as u64, ..self.clone() }
    }

    fn with<T>(&self, action: impl FnOnce(&mut ErrorsByPlace) -> T) -> T {
        action(&mut lock(&self.errors))
    }

    pub fn list(&self) -> Vec<Error> {
        self.with(|errors| errors.by_place.values().cloned().collect())
    }

    /// All but the `known` that were found first, at a cost that does not grow with those.
    pub fn list_after(&self, known: usize) -> Vec<Error> {
        self.with(|errors| {
            let new: BTreeSet<_> = errors.found.iter().skip(known).collect();
            new.into_iter().map(|place| errors.by_place[place].clone()).collect()
        })
    }

    pub fn of_file(&self, file: usize) -> Vec<Error> {
        self.with(|errors| {
            errors
                .by_place
                .range((0, file, 0)..=(0, file, u64::MAX))
                .map(|(_, error)| error.clone())
                .collect()
        })
    }

    /// Moves them to `all`, and gives them.
    pub fn hand_to(&self, all: &Self) -> Vec<Error> {
        let mut new = self.with(std::mem::take).by_place;
        if !new.is_empty() {
            all.with(|all| {
                new.retain(|place, error| all.insert(*place, error.clone()) || !error.is_shared())
            });
        }
        new.into_values().collect()
    }

    /// Lists the error if it is damage, and otherwise returns it.
    pub fn absorb(&self, file: usize, error: Error) -> Result<()> {
        if !is_damage(&error) && (!self.of_any_kind || error.outgrew_sample() || error.outgrew_allowance()) {
            return Err(error);
        }
        let error = error.for_all_it_costs();
        self.with(|errors| errors.insert((self.source, file, error.record().unwrap_or(0)), error));
        Ok(())
    }

    /// A framer that goes on after an error, or else ends only its own file.
    pub fn tolerate(
        &self,
        file: usize,
        opened: Result<Option<Box<dyn Framer>>>,
    ) -> Result<Option<Box<dyn Framer>>> {
        match opened {
            Ok(framer) => Ok(framer.map(|mut inner| {
                inner.will_skip_damage();
                Tolerant { file, skip_log: self.clone() }.around(inner)
            })),
            Err(error) => self.absorb(file, error).map(|()| None),
        }
    }
}

/// Not a failing disk, a schema that was guessed wrong, or a sound file that cannot be read this way.
fn is_damage(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Schema | ErrorKind::Format | ErrorKind::Limit)
        && !error.outgrew_sample()
        && !error.is_earlier_incomplete()
}

/// Lets `attempt` work through `runs`. It gives the record at which it failed, if it did; with
/// `skip_log`, it is called again for the records after that one.
pub(crate) fn retry_skipping(
    skip_log: Option<&SkipLog>,
    runs: &[Run],
    mut attempt: impl FnMut(&[Run]) -> Option<(usize, Error)>,
) -> Result<()> {
    let (total, mut start, mut end) = (runs.iter().map(Run::len).sum::<usize>(), 0, 0);
    let mut error = attempt(runs);
    loop {
        start = match (error, skip_log) {
            (None, _) if start == 0 => total,
            (None, _) => end,
            (Some((_, error)), None) => return Err(error),
            (Some((row, error)), Some(skip_log)) => {
                skip_log.absorb(Run::place(runs, start + row).map_or(0, |(file, ..)| file.index), error)?;
                start + row + 1
            }
        };
        if start >= total {
            return Ok(());
        }
        end = total.min(start + RETRIED);
        error = attempt(&Run::slice(runs, start..end));
    }
}

struct Tolerant {
    file: usize,
    skip_log: SkipLog,
}

impl FramerAdapter for Tolerant {
    fn next(&mut self, inner: &mut dyn Framer, reader: Reader) -> Framed {
        let Framed { block, end } = inner.next(reader);
        let Some(Err(error)) = end else { return Framed { block, end } };
        let goes_on = is_damage(&error) && inner.recover();
        let ends_file = !goes_on && (is_damage(&error) || self.skip_log.of_any_kind);
        let outcome =
            self.skip_log.absorb(self.file, if ends_file { error.ending_its_file() } else { error });
        Framed { block, end: (!goes_on).then_some(outcome) }
    }
}
