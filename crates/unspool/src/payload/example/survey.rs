//! Which payloads are Examples, and what their features hold.

use std::marker::PhantomData;

use super::keys::{Key, Keys};
use super::message::{self, Values};
use super::pixels;
use super::repeats::{Pattern, Repeats};
use crate::buffer::Buffer;
use crate::codec::sniff;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::limits::Limits;
use crate::payload::FrameReader;
use crate::protobuf::varint;
use crate::record::{Run, Surveyor};
use crate::schema::{ContentGuess, DType, FieldPlace, FieldSurvey, Survey};

pub(crate) struct ExampleSurveyor<F>(Observations, PhantomData<F>);

/// What the payloads so far have shown.
#[derive(Default)]
struct Observations {
    limits: Limits,
    survey: Survey,
    /// Indexes into `features`, for `FieldPlace::Value` and `FieldPlace::Steps`.
    keys: [Keys; 2],
    features: Vec<Feature>,
    /// One for each feature, apart from them to stay in the first-level cache.
    repeats: Vec<Repeats>,
    has_dimensions: bool,
    /// How often a record has been read.
    readings: u64,
    /// What the current record shows, held back until all of it has parsed.
    repeated: Vec<usize>,
    lists: Vec<List>,
    guesses: Vec<(usize, ContentGuess)>,
}

impl<F> ExampleSurveyor<F> {
    pub fn new(limits: Limits) -> Self {
        Self(Observations { limits, ..Observations::default() }, PhantomData)
    }
}

impl<F: FrameReader> Surveyor for ExampleSurveyor<F> {
    fn see(&mut self, run: &Run, scratch: &mut Buffer) -> Partial<usize> {
        let limits = self.0.limits;
        let outcome = F::each_group(std::slice::from_ref(run), usize::MAX - 1, &limits, scratch, |group| {
            let mut entries = Vec::new();
            for row in 0..group.len() {
                let seen = F::payload(group.record(row))
                    .and_then(|payload| self.0.see_record(payload, &mut entries, &limits));
                if let Err(error) = seen {
                    return Partial { good: row, error: Some(error) };
                }
            }
            Partial::whole(group.len())
        });
        self.0.survey.records += outcome.good as u64;
        outcome
    }

    fn fields(&self) -> usize {
        self.0.features.len()
    }

    fn can_continue(&self) -> bool {
        // Other messages can show a new key in every record.
        self.0.features.iter().all(|feature| feature.observed.is_some())
    }

    fn finish(self: Box<Self>) -> Survey {
        self.0.finish()
    }
}

struct Feature {
    key: (String, FieldPlace),
    is_dimension: bool,
    /// `None` until it occurs in a record that parses.
    observed: Option<FieldSurvey>,
    /// Its last entry in the current record.
    last: usize,
}

struct List {
    feature: usize,
    dtype: Option<DType>,
    count: usize,
    /// Bytes values that are not empty.
    filled: u64,
    pattern: Option<Pattern>,
}

/// A feature's index with its entry.
type Entry<'a> = (usize, &'a [u8]);

impl Observations {
    fn finish(self) -> Survey {
        let Self { limits, mut survey, features, repeats, .. } = self;
        // Too many fields are passed on as they are, so that opening fails and not some later record.
        let past_limit = limits.check_fields(features.len()).is_err().then(FieldSurvey::default);
        survey.fields.extend(features.into_iter().zip(repeats).filter_map(|(feature, repeats)| {
            let mut observed = feature.observed.or(past_limit.clone())?;
            observed.present += repeats.count;
            observed.content.count(repeats.filled);
            Some((feature.key, observed))
        }));
        survey
    }

    fn see_record<'a>(
        &mut self,
        payload: &'a [u8],
        entries: &mut Vec<Entry<'a>>,
        limits: &Limits,
    ) -> Result<()> {
        self.lists.clear();
        self.guesses.clear();
        let parsed = self.parse(payload, entries, limits);
        match parsed {
            Ok(Some(true)) => self.survey.structured += 1,
            Ok(Some(false)) => {}
            Ok(None) => self.survey.maybe_opaque += 1,
            Err(error) if error.kind() == ErrorKind::Limit && payload.starts_with(&[0x0a]) => {
                return Err(error);
            }
            Err(_) => self.survey.opaque += 1,
        }
        let whole = &mut self.survey.whole;
        whole.present += 1;
        whole.see(Some(DType::Bytes), 1);
        whole.content.count((!payload.is_empty()).into());
        sniff(payload, limits).into_iter().for_each(|guess| whole.content.note(guess));
        if parsed.is_err() {
            return Ok(());
        }
        for (at, &(index, _)) in entries.iter().enumerate() {
            let feature = &mut self.features[index];
            feature.observed.get_or_insert_default().present +=
                u64::from(feature.last == at && feature.key.1 == FieldPlace::Steps);
        }
        self.repeated.iter().for_each(|&index| self.repeats[index].add());
        for list in &self.lists {
            if let Some(pattern) = list.pattern {
                self.repeats[list.feature].pattern = pattern;
            }
            let feature = &mut self.features[list.feature];
            let observed = feature.observed.get_or_insert_default();
            observed.present += u64::from(feature.key.1 == FieldPlace::Value);
            observed.see(list.dtype, list.count);
            observed.content.count(list.filled);
        }
        for (index, guess) in self.guesses.drain(..) {
            self.features[index].observed.get_or_insert_default().content.note(guess);
        }
        Ok(())
    }

    /// Sorts the entries into `entries` and those that are repeated. Says whether the payload has a map.
    fn note_entries<'a>(
        &mut self,
        payload: &'a [u8],
        entries: &mut Vec<Entry<'a>>,
        limits: &Limits,
    ) -> Result<bool> {
        entries.clear();
        self.repeated.clear();
        self.readings += 1;
        let mut has_duplicates = false;
        let has_map = message::each_map(payload, limits, |place, map| {
            message::each_entry(
                map,
                limits,
                #[inline(always)]
                |key, entry| {
                    let index = match self.keys[place as usize].get(key) {
                        Some(index) => index,
                        None => self.add_feature(key, place)?,
                    };
                    let repeats = &mut self.repeats[index];
                    let is_first = std::mem::replace(&mut repeats.reading, self.readings) != self.readings;
                    if is_first && repeats.pattern.matches(entry) {
                        self.repeated.push(index);
                        return Ok(());
                    }
                    has_duplicates |= !is_first;
                    self.features[index].last = entries.len();
                    entries.push((index, entry));
                    Ok(())
                },
            )
        });
        if has_duplicates {
            // Of a key that comes twice, the later entry counts.
            let comes_later =
                |index: usize| entries.get(self.features[index].last).is_some_and(|it| it.0 == index);
            self.repeated.retain(|&index| !comes_later(index));
        }
        has_map
    }

    #[cold]
    fn add_feature(&mut self, key: Key<'_>, place: FieldPlace) -> Result<usize> {
        let name = String::from_utf8(key.name.to_vec()).map_err(|_| not_an_example())?;
        let is_dimension = place == FieldPlace::Value && pixels::is_dimension(&name);
        self.has_dimensions |= is_dimension;
        self.keys[place as usize].insert(key, self.features.len());
        self.features.push(Feature { key: (name, place), is_dimension, observed: None, last: 0 });
        self.repeats.push(Repeats::default());
        self.limits.check_fields(self.features.len())?;
        Ok(self.features.len() - 1)
    }

    /// Whether the payload has a feature with a value; `None` if it has only unknown fields.
    fn parse<'a>(
        &mut self,
        payload: &'a [u8],
        entries: &mut Vec<Entry<'a>>,
        limits: &Limits,
    ) -> Result<Option<bool>> {
        let had_dimensions = self.has_dimensions;
        let mut has_map = self.note_entries(payload, entries, limits);
        if self.has_dimensions != had_dimensions {
            // Values that were skipped could be pixels after all.
            self.repeats.iter_mut().for_each(|repeats| repeats.pattern = Pattern::default());
            has_map = has_map.and_then(|_| self.note_entries(payload, entries, limits));
        }
        let (has_map, least_pixels) =
            (has_map?, if self.has_dimensions { pixels::LEAST_SIZE } else { usize::MAX });
        let current = || {
            entries
                .iter()
                .enumerate()
                .filter(|(at, (index, _))| self.features[*index].last == *at)
                .map(|(_, entry)| *entry)
        };
        let dimension = |(index, entry): Entry<'_>| {
            let feature = Some(&self.features[index]).filter(|feature| feature.is_dimension)?;
            Some((feature.key.0.as_str(), sole_integer(entry, limits)?))
        };
        let dimensions: Vec<(&str, u64)> =
            if self.has_dimensions { current().filter_map(dimension).collect() } else { Vec::new() };
        let (mut has_value, mut has_junk) = (!self.repeated.is_empty(), false);
        for (index, entry) in current() {
            let (name, place) = &self.features[index].key;
            let mut fills = |values: &Values<'_>| {
                let Values::Bytes(bytes @ [_, ..]) = values else { return 0 };
                if dimensions.len() >= 3
                    && let Some(guess) = pixels::guess(name, bytes, &dimensions)
                {
                    self.guesses.push((index, guess));
                }
                if let Some(guess) = sniff(bytes, limits) {
                    self.guesses.push((index, guess));
                }
                1
            };
            if let Some((kind, values)) = message::short_run(entry).filter(|_| *place == FieldPlace::Value) {
                has_value = true;
                let (dtype, count, filled) = (Some(kind.dtype()), values.count(), fills(&values));
                let pattern =
                    Pattern::of(entry, &values, least_pixels).filter(|_| !self.features[index].is_dimension);
                self.lists.push(List { feature: index, dtype, count, filled, pattern });
                continue;
            }
            let Some(value) = message::value(entry, limits)? else {
                // A message one level deeper than an Example parses as keys with no values.
                has_junk |= name.contains(char::is_control);
                continue;
            };
            has_value = true;
            let mut note = |feature: &[u8]| {
                let mut seen = List { feature: index, dtype: None, count: 0, filled: 0, pattern: None };
                if let Some((kind, list)) = message::list(feature, limits)? {
                    seen.dtype = Some(kind.dtype());
                    message::each_values(kind, &list, limits, |values| {
                        seen.count += values.count();
                        seen.filled += fills(&values);
                        Ok(())
                    })?;
                }
                self.lists
                    .extend(Some(seen).filter(|seen| seen.dtype.is_some() || *place == FieldPlace::Steps));
                Ok(())
            };
            match place {
                FieldPlace::Steps => message::each_delimited(&value, 1, limits, note)?,
                _ => note(&value)?,
            }
        }
        if has_junk && !has_value {
            return Err(not_an_example());
        }
        Ok((has_map || payload.is_empty()).then_some(has_value))
    }
}

fn sole_integer(entry: &[u8], limits: &Limits) -> Option<u64> {
    let feature = message::value(entry, limits).ok()??;
    let (kind, list) = message::list(&feature, limits).ok()??;
    let (mut count, mut integer) = (0, None);
    message::each_values(kind, &list, limits, |values| {
        count += values.count();
        match values {
            Values::Int(value) => integer = Some(value as u64),
            Values::Varints(run) => integer = varint::read(run).map(|(value, _)| value).or(integer),
            _ => {}
        }
        Ok(())
    })
    .ok()?;
    integer.filter(|_| count == 1)
}

fn not_an_example() -> Error {
    Error::corrupt("the payload is no Example")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(tag: u8, content: &[u8]) -> Vec<u8> {
        [&[tag, content.len() as u8], content].concat()
    }

    fn surveyed(payloads: &[Vec<u8>]) -> Survey {
        let mut surveyor = Observations::default();
        for payload in payloads {
            surveyor.see_record(payload, &mut Vec::new(), &Limits::default()).unwrap();
        }
        surveyor.finish()
    }

    #[test]
    fn repeats_count_as_if_each_were_new() {
        // Pairs that differ in little: a cut integer, a tensor beside text, pixels beside a name.
        let values: [(u8, &[u8]); 10] = [
            (0x1a, &[2]),
            (0x1a, &[0x82]),
            (0x1a, &[2, 2]),
            (0x1a, &[0x82, 2]),
            (0x12, &[8, 0, 0, 0]),
            (0x0a, &[8, 0, 0, 0]),
            (0x0a, b""),
            (0x0a, b"abcdef"),
            (0x0a, &[8, 3, 0x12, 0, 0x38, 7]),
            (0x0a, &[1; 8]),
        ];
        let names = ["a", "b", "c", "height", "width", "depth"];
        let mut draws = (0..).map(|n| crate::hash::scramble(n) as usize);
        let mut below = |bound: usize| draws.next().unwrap() % bound;
        for _ in 0..500 {
            let usual = [below(10), below(10), below(10), 0, 0, 0];
            let mut payload = |number: usize| {
                let mut map = Vec::new();
                for name in (0..if number < 6 { 3 } else { 6 }).chain([below(3)]) {
                    let (kind, run) = values[if below(6) == 0 { below(10) } else { usual[name] }];
                    let value = field(0x12, &field(kind, &field(0x0a, run)));
                    let entry = field(0x0a, &[field(0x0a, names[name].as_bytes()), value].concat());
                    map.extend(if below(5) == 0 { Vec::new() } else { entry });
                }
                [vec![0x0a, map.len() as u8 | 0x80, (map.len() >> 7) as u8], map].concat()
            };
            let payloads: Vec<Vec<u8>> = (0..12).map(&mut payload).collect();
            let mut merged = Survey::default();
            payloads.chunks(1).for_each(|one| merged.merge(surveyed(one)));
            assert_eq!(surveyed(&payloads).to_json(), merged.to_json());
        }
    }
}
