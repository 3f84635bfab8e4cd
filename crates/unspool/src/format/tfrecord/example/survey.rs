//! Which payloads are Examples, and what their features hold.

use super::keys::Keys;
use super::message;
use crate::buffer::Buffer;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::format::Run;
use crate::format::tfrecord::frames;
use crate::limits::Limits;
use crate::schema::{DType, Observed, Place, Survey};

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
    /// The lists of the current record, held back until all of it has parsed.
    lists: Vec<(usize, Option<DType>, usize)>,
}

struct Feature {
    key: (String, Place),
    /// `None` until it occurs in a record that parses.
    observed: Option<Observed>,
    /// Its last entry in the current record.
    last: usize,
}

impl Surveyor {
    fn see<'a>(
        &mut self,
        payload: &'a [u8],
        entries: &mut Vec<(usize, &'a [u8])>,
        limits: &Limits,
    ) -> Result<()> {
        entries.clear();
        self.lists.clear();
        match self.parse(payload, entries, limits) {
            Ok(Some(true)) => self.survey.structured += 1,
            Ok(Some(false)) => {}
            Ok(None) => self.survey.doubtful += 1,
            Err(error) if error.kind() == ErrorKind::Limit && payload.starts_with(&[0x0a]) => {
                return Err(error);
            }
            Err(_) => {
                self.survey.opaque += 1;
                entries.clear();
                self.lists.clear();
            }
        }
        self.survey.whole.present += 1;
        self.survey.whole.see(Some(DType::Bytes), 1);
        for (at, &(index, _)) in entries.iter().enumerate() {
            let feature = &mut self.features[index];
            let observed = feature.observed.get_or_insert_default();
            observed.present += u64::from(feature.last == at && feature.key.1 == Place::Steps);
        }
        for &(index, dtype, count) in &self.lists {
            let feature = &mut self.features[index];
            let observed = feature.observed.get_or_insert_default();
            observed.present += u64::from(feature.key.1 == Place::Value);
            observed.see(dtype, count);
        }
        Ok(())
    }

    /// Whether the payload has a feature with a value; `None` if it has only unknown fields.
    fn parse<'a>(
        &mut self,
        payload: &'a [u8],
        entries: &mut Vec<(usize, &'a [u8])>,
        limits: &Limits,
    ) -> Result<Option<bool>> {
        let has_map = message::each_map(payload, limits, |place, map| {
            message::each_entry(map, limits, |key, entry| {
                let keys = &mut self.keys[place as usize];
                let index = keys.get(key).unwrap_or(self.features.len());
                if index == self.features.len() {
                    let name = String::from_utf8(key.name.to_vec()).map_err(|_| not_an_example())?;
                    keys.insert(key, index);
                    self.features.push(Feature { key: (name, place), observed: None, last: 0 });
                    limits.check_fields(self.features.len())?;
                }
                self.features[index].last = entries.len();
                entries.push((index, entry));
                Ok(())
            })
        })?;
        let (mut has_value, mut has_junk) = (false, false);
        for (at, &(index, entry)) in entries.iter().enumerate() {
            let Feature { key: (name, place), last, .. } = &self.features[index];
            let Some(value) = message::value(entry, limits)? else {
                // A message one level deeper than an Example parses as keys with no values.
                has_junk |= name.contains(char::is_control);
                continue;
            };
            has_value = true;
            let mut note = |feature: &[u8]| {
                match message::list(feature, limits)? {
                    Some((kind, list)) => {
                        let mut count = 0;
                        message::each_values(kind, &list, limits, |values| {
                            count += values.count();
                            Ok(())
                        })?;
                        self.lists.push((index, Some(kind.dtype()), count));
                    }
                    None if *place == Place::Steps => self.lists.push((index, None, 0)),
                    None => {}
                }
                Ok(())
            };
            match place {
                _ if *last != at => {}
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

fn not_an_example() -> Error {
    Error::corrupt("the payload is no Example")
}
