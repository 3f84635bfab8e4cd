//! Parts of a dataset that are disjoint and complete. No release may move a record to another part.

use std::collections::HashMap;

use super::Recipe;
use super::keys::keys;
use crate::access::{AnySource, BatchReader, Flags};
use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::hash;
use crate::index::{Progress, report};
use crate::order::{Permutation, Sampler};

/// Positions between two reports of progress.
const STRIDE: u64 = 1 << 20;

/// For each part, the words of its flags.
type Parts = Vec<Vec<u64>>;

impl Recipe {
    /// Records with one value of `by` stay together, and so do the windows of an episode.
    #[doc(hidden)]
    pub fn split_watching(
        &self,
        fractions: &[f64],
        seed: u64,
        by: &[String],
        watch: Progress<'_>,
    ) -> Result<Vec<Self>> {
        self.check_not_drawn("split")?;
        let sum: f64 = fractions.iter().sum();
        if !fractions.iter().all(|&it| it > 0.0) || (sum - 1.0).abs() > 1e-6 {
            return Err(Error::argument(format!(
                "the fractions are above 0 and add up to 1, unlike {fractions:?}"
            )));
        }
        let ends: Vec<f64> = (1..fractions.len()).map(|end| fractions[..end].iter().sum()).collect();
        let fields = if by.is_empty() { Vec::new() } else { self.key_fields(by)? };
        let arguments = format!("{fractions:?}, seed={seed}");
        let what = format!("split {arguments}");
        let stored = self.in_stored_order();
        let kept =
            stored.reader.cached_pass(&what, &fields, fractions.len(), watch, |writer, reader, watch| {
                let mut parts = vec![Flags::clear(self.len()); fractions.len()];
                let is_whole = match by {
                    [] => at_random(stored.source(), &ends, seed, &mut parts, watch).map(|()| true)?,
                    _ => by_key(reader, ends, seed, &mut parts, watch)?,
                };
                parts
                    .iter()
                    .enumerate()
                    .try_for_each(|(nth, words)| writer.extend(nth, words))
                    .map(|()| is_whole)
            })?;
        let by = if by.is_empty() { String::new() } else { format!(", by={by:?}") };
        let part = |nth: usize| {
            let flags = Flags::new(kept.columns[nth].all()?);
            if flags.count() == 0 {
                let cause = format!(
                    "part {nth} of the split, {} of {} records, is empty",
                    fractions[nth],
                    self.len()
                );
                return Err(Error::argument(cause)
                    .remedy("Give it a larger fraction, or split by a key with more values"));
            }
            Ok(self.flagged("split", format!("part {nth} of {arguments}{by}"), flags))
        };
        (0..fractions.len()).map(part).collect()
    }
}

fn at_random(
    source: &AnySource,
    ends: &[f64],
    seed: u64,
    parts: &mut Parts,
    watch: Progress<'_>,
) -> Result<()> {
    let len = source.len();
    if len == 0 || source.episode(0)?.is_none() {
        return deal(len, ends, seed, parts, watch);
    }
    let mut episodes = Vec::new();
    for position in 0..len {
        report_some(watch, position)?;
        let episode = source.episode(position)?;
        episodes.extend(episode.filter(|episode| episodes.last() != Some(episode)));
    }
    episodes.sort_unstable();
    episodes.dedup();
    let mut of_episodes = vec![Flags::clear(episodes.len() as u64); parts.len()];
    deal(episodes.len() as u64, ends, seed, &mut of_episodes, watch)?;
    for position in 0..len {
        report_some(watch, position)?;
        let episode = source.episode(position)?;
        let nth = episodes.partition_point(|&it| Some(it) < episode);
        let part = of_episodes.iter().position(|words| Flags::is_set(words, nth as u64));
        Flags::set(&mut parts[part.unwrap_or(0)], position);
    }
    Ok(())
}

/// Each part gets a stretch of a permutation. The largest is what the others leave, which is quicker to find.
fn deal(len: u64, ends: &[f64], seed: u64, parts: &mut Parts, watch: Progress<'_>) -> Result<()> {
    let ends = ends.iter().map(|end| ((end * len as f64).round() as u64).min(len));
    let bounds: Vec<u64> = [0].into_iter().chain(ends).chain([len]).collect();
    let largest = (0..parts.len()).max_by_key(|&nth| bounds[nth + 1] - bounds[nth]).unwrap_or(0);
    // Not the key of a loader with the same seed.
    let order = Permutation::new(len, hash::seed(&[seed, hash::text("split")]));
    let mut rest = vec![u64::MAX; parts[0].len()];
    rest[(len / 64) as usize] = (1 << (len % 64)) - 1;
    for (nth, words) in parts.iter_mut().enumerate().filter(|(nth, _)| *nth != largest) {
        for position in bounds[nth]..bounds[nth + 1] {
            report_some(watch, position)?;
            Flags::set(words, order.at(position));
        }
        rest.iter_mut().zip(words).for_each(|(rest, taken)| *rest &= !*taken);
    }
    parts[largest] = rest;
    Ok(())
}

fn report_some(watch: Progress<'_>, position: u64) -> Result<()> {
    if position.is_multiple_of(STRIDE) { report(watch, position) } else { Ok(()) }
}

/// A key alone decides its part, so more data moves no record.
fn by_key(
    reader: &BatchReader,
    ends: Vec<f64>,
    seed: u64,
    parts: &mut Parts,
    watch: Progress<'_>,
) -> Result<bool> {
    let digest = move |positions: &[u64], batch: Batch| {
        let part = |key: u128| {
            let draw = (hash::seed(&[seed, key as u64]) >> 11) as f64 / (1u64 << 53) as f64;
            ends.partition_point(|&end| end <= draw)
        };
        Ok(positions.iter().zip(keys(&batch)).map(|(&position, key)| (position, part(key.hash))).collect())
    };
    let mut of_episodes = HashMap::new();
    reader.pass(watch, digest, |(position, part)| {
        if let Some(episode) = reader.source.episode(position)?
            && *of_episodes.entry(episode).or_insert(part) != part
        {
            let error = Error::argument("the key changes within an episode, whose windows share steps");
            return Err(reader
                .source
                .locate(position, error.remedy("Split by a field of the whole episode")));
        }
        Flags::set(&mut parts[part], position);
        Ok(())
    })
}
