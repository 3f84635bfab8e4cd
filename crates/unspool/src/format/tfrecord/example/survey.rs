//! Which payloads are Examples, and what their features hold.

use super::keys::Keys;
use super::message::{self, Values};
use super::pixels;
use crate::buffer::Buffer;
use crate::codec::sniff;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::format::Run;
use crate::format::tfrecord::frames;
use crate::limits::Limits;
use crate::protobuf::varint;
use crate::schema::{DType, Guess, Observed, Place, Survey};

pub(crate) fn survey(run: &Run, limits: &Limits, scratch: &mut Buffer) -> Partial<Survey> {
    let mut surveyor = Surveyor::default();
    let outcome = Run::each_group(std::slice::from_ref(run), usize::MAX - 1, scratch, |group| {
        let mut entries = Vec::new();
        for row in 0..group.len() {
            let seen = frames::payload(group.record(row))
                .and_then(|payload| surveyor.see(payload, &mut entries, limits));
            if let Err(fault) = seen {
                return Partial { good: row, fault: Some(fault) };
            }
        }
        Partial::whole(group.len())
    });
    let Surveyor { mut survey, features, .. } = surveyor;
    // Too many fields are passed on as they are, so that opening fails and not some later record.
    let past_limit = limits.check_fields(features.len()).is_err().then(Observed::default);
    survey.fields.extend(
        features
            .into_iter()
            .filter_map(|feature| Some((feature.key, feature.observed.or(past_limit.clone())?))),
    );
    outcome.map(|records| Survey { records: records as u64, ..survey })
}

#[derive(Default)]
struct Surveyor {
    survey: Survey,
    /// Indexes into `features`, for `Place::Value` and `Place::Steps`.
    keys: [Keys; 2],
    features: Vec<Feature>,
    has_dimensions: bool,
    /// What the current record shows, held back until all of it has parsed.
    lists: Vec<List>,
    guesses: Vec<(usize, Guess)>,
}

struct Feature {
    key: (String, Place),
    is_dimension: bool,
    /// `None` until it occurs in a record that parses.
    observed: Option<Observed>,
    /// Its last entry in the current record.
    last: usize,
}

struct List {
    feature: usize,
    dtype: Option<DType>,
    count: usize,
    /// Bytes values that are not empty.
    filled: u64,
}

/// A feature's index with its entry.
type Entry<'a> = (usize, &'a [u8]);

impl Surveyor {
    fn see<'a>(&mut self, payload: &'a [u8], entries: &mut Vec<Entry<'a>>, limits: &Limits) -> Result<()> {
        entries.clear();
        self.lists.clear();
        self.guesses.clear();
        let parsed = self.parse(payload, entries, limits);
        match parsed {
            Ok(Some(true)) => self.survey.structured += 1,
            Ok(Some(false)) => {}
            Ok(None) => self.survey.doubtful += 1,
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
                u64::from(feature.last == at && feature.key.1 == Place::Steps);
        }
        for list in &self.lists {
            let feature = &mut self.features[list.feature];
            let observed = feature.observed.get_or_insert_default();
            observed.present += u64::from(feature.key.1 == Place::Value);
            observed.see(list.dtype, list.count);
            observed.content.count(list.filled);
        }
        for (index, guess) in self.guesses.drain(..) {
            self.features[index].observed.get_or_insert_default().content.note(guess);
        }
        Ok(())
    }

    /// Whether the payload has a feature with a value; `None` if it has only unknown fields.
    fn parse<'a>(
        &mut self,
        payload: &'a [u8],
        entries: &mut Vec<Entry<'a>>,
        limits: &Limits,
    ) -> Result<Option<bool>> {
        let has_map = message::each_map(payload, limits, |place, map| {
            message::each_entry(map, limits, |key, entry| {
                let keys = &mut self.keys[place as usize];
                let index = keys.get(key).unwrap_or(self.features.len());
                if index == self.features.len() {
                    let name = String::from_utf8(key.name.to_vec()).map_err(|_| not_an_example())?;
                    let is_dimension = place == Place::Value && pixels::is_dimension(&name);
                    self.has_dimensions |= is_dimension;
                    keys.insert(key, index);
                    self.features.push(Feature { key: (name, place), is_dimension, observed: None, last: 0 });
                    limits.check_fields(self.features.len())?;
                }
                self.features[index].last = entries.len();
                entries.push((index, entry));
                Ok(())
            })
        })?;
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
        let (mut has_value, mut has_junk) = (false, false);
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
            if let Some((kind, values)) = message::short_run(entry).filter(|_| *place == Place::Value) {
                has_value = true;
                let (dtype, count, filled) = (Some(kind.dtype()), values.count(), fills(&values));
                self.lists.push(List { feature: index, dtype, count, filled });
                continue;
            }
            let Some(value) = message::value(entry, limits)? else {
                // A message one level deeper than an Example parses as keys with no values.
                has_junk |= name.contains(char::is_control);
                continue;
            };
            has_value = true;
            let mut note = |feature: &[u8]| {
                let mut seen = List { feature: index, dtype: None, count: 0, filled: 0 };
                if let Some((kind, list)) = message::list(feature, limits)? {
                    seen.dtype = Some(kind.dtype());
                    message::each_values(kind, &list, limits, |values| {
                        seen.count += values.count();
                        seen.filled += fills(&values);
                        Ok(())
                    })?;
                }
                self.lists.extend(Some(seen).filter(|seen| seen.dtype.is_some() || *place == Place::Steps));
                Ok(())
            };
            match place {
                Place::Steps => message::each_delimited(&value, 1, limits, note)?,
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
