//! Finding records by the values of their fields. Unlike a filter, it shows what it has so far.

use std::sync::Mutex;

use serde_json::json;

use crate::conditions::{Conditions, asked};
use crate::http::{Answer, Request};
use crate::job::{Job, Progress, lock};
use crate::source::{Selection, Source};

/// A bit for each position.
#[derive(Default)]
pub struct Matches {
    flags: Vec<u64>,
    count: u64,
    /// The records that were read, which the damaged ones are not.
    searched: u64,
}

impl Matches {
    fn add(&mut self, position: u64) {
        let word = (position / 64) as usize;
        self.flags.resize(self.flags.len().max(word + 1), 0);
        self.flags[word] |= 1 << (position % 64);
        self.count += 1;
    }

    /// The number of matches before a position.
    fn before(&self, position: u64) -> u64 {
        let word = (position / 64) as usize;
        let part = self.flags.get(word).map(|flags| flags & ((1 << (position % 64)) - 1));
        self.flags.iter().take(word).chain(&part).map(|flags| u64::from(flags.count_ones())).sum()
    }

    /// The positions of the matches with these ascending numbers.
    fn select(&self, wanted: &[u64]) -> Vec<u64> {
        let (mut wanted, mut before, mut positions) = (wanted.iter().peekable(), 0, Vec::new());
        for (at, &word) in (0..).zip(&self.flags) {
            let after = before + u64::from(word.count_ones());
            while let Some(&nth) = wanted.next_if(|&&nth| nth < after) {
                let rest = (before..nth).fold(word, |word, _| word & (word - 1));
                positions.push(64 * at + u64::from(rest.trailing_zeros()));
            }
            before = after;
        }
        positions
    }
}

fn job(source: &Source, request: &Request) -> Answer<Job<Matches>> {
    let key = asked(request).flatten().map(str::to_owned).collect();
    source.searches.get(key, || {
        let (index, limit) = (source.index()?.clone(), source.limit);
        let conditions = Conditions::new(index.dataset(), request)?;
        let names: Vec<&str> = conditions.names.iter().map(String::as_str).collect();
        let mut batches = Selection::new(index.dataset(), &names)?.dataset.chunks();
        let step = move |progress: &Mutex<Progress<Matches>>| {
            let Some(batch) = batches.next().transpose()? else { return Ok(false) };
            let passing = conditions.passing(batch.columns(), batch.len());
            let mut progress = lock(progress);
            for ((file, record), passes) in batch.places().zip(passing) {
                let Some(position) = index.position(file, record) else { continue };
                if position >= limit {
                    return Ok(false);
                }
                (progress.passed, progress.found.searched) = (position + 1, progress.found.searched + 1);
                if passes {
                    progress.found.add(position);
                }
            }
            Ok(true)
        };
        Ok((Matches::default(), step))
    })
}

/// With `near`, it also gives the matches on each side of that position, and how many come before it.
pub fn progress(source: &Source, request: &Request) -> Answer {
    let job = job(source, request)?;
    let Progress { found, passed, outcome } = &*lock(&job);
    let done = outcome.clone().transpose()?.is_some();
    let unread = source.count().filter(|_| done).unwrap_or(*passed).saturating_sub(found.searched);
    let mut json = json!({"count": found.count, "passed": passed, "done": done, "unread": unread});
    if let Some(position) = request.optional::<u64>("near")? {
        let (before, nth) = (found.before(position), |nth: u64| found.select(&[nth]).pop());
        json["before"] = before.into();
        json["previous"] = before.checked_sub(1).and_then(nth).into();
        json["next"] = nth(found.before(position.saturating_add(1))).into();
    }
    Ok(json.into())
}

/// The positions that these numbers stand for, as far as they are found.
pub fn positions(source: &Source, request: &Request, wanted: Vec<u64>) -> Answer<Vec<u64>> {
    if asked(request).next().is_none() {
        return Ok(wanted);
    }
    Ok(lock(&*job(source, request)?).found.select(&wanted))
}
