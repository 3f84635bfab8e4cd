//! Records to columns in two passes over a group of them.
//!
//! The first notes where each wanted entry lies, which also lets a later key win. The second
//! fills one column at a time, in a loop whose branches repeat and so are predicted.

use std::marker::PhantomData;

use super::builder::{Builder, Span};
use super::keys::{Key, Keys};
use super::message;
use crate::buffer::Buffer;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::payload::{FrameReader, SizeRatio};
use crate::record::{Group, ParseRequest, Parser, Run, Table};
use crate::schema::FieldPlace;

/// Entries noted for one group: about what a first-level cache holds.
const GROUP_SLOTS: usize = 2048;
/// In place of a slot: the name is wanted, but from the other map.
const MISPLACED: usize = usize::MAX;

pub(crate) struct ExampleParser<F> {
    request: ParseRequest,
    /// Slots by name, for `FieldPlace::Value` and `FieldPlace::Steps`.
    keys: [Keys; 2],
    slot_count: usize,
    /// For each want, unless it is the payload itself.
    slots: Vec<Option<usize>>,
    /// For each want.
    size_ratios: Vec<SizeRatio>,
    frames: PhantomData<F>,
}

impl<F: FrameReader> ExampleParser<F> {
    pub fn new(request: ParseRequest) -> Self {
        let (mut keys, mut slot_count) = ([Keys::default(), Keys::default()], 0);
        let mut slots = Vec::new();
        for want in &request.wants {
            let key = Key::new(want.name.as_bytes());
            slots.push(match keys.get_mut(want.place as usize) {
                None => None,
                Some(keys) => keys.get(key).or_else(|| {
                    keys.insert(key, slot_count);
                    slot_count += 1;
                    Some(slot_count - 1)
                }),
            });
        }
        for want in request
            .wants
            .iter()
            .filter(|want| want.place != FieldPlace::Record && !request.in_both_places.contains(&want.name))
        {
            let (other, key) = (&mut keys[1 - want.place as usize], Key::new(want.name.as_bytes()));
            if other.get(key).is_none() {
                other.insert(key, MISPLACED);
            }
        }
        let size_ratios = slots.iter().map(|_| SizeRatio::default()).collect();
        Self { request, keys, slot_count, slots, size_ratios, frames: PhantomData }
    }

    fn read_group(&self, group: &Group<'_>, builders: &mut [Builder<'_>]) -> Partial<usize> {
        let rows = group.len();
        let mut spans = vec![Span::default(); self.slot_count * rows];
        let mut outcome = Partial::whole(rows);
        for row in 0..rows {
            if let Err(error) = self.note_entries(group, row, &mut spans) {
                outcome = Partial { good: row, error: Some(error) };
                break;
            }
        }
        for (builder, slot) in builders.iter_mut().zip(&self.slots) {
            outcome = outcome.then(|good| match slot {
                Some(slot) => builder.extend(group.bytes, &spans[slot * rows..][..good]),
                None => {
                    let error = (0..good)
                        .find_map(|row| builder.push_record(F::unchecked_payload(group.record(row))).err());
                    Partial { good: if error.is_some() { 0 } else { good }, error }
                }
            });
        }
        outcome
    }

    #[inline(never)]
    fn note_entries(&self, group: &Group<'_>, row: usize, spans: &mut [Span]) -> Result<()> {
        let payload = F::payload(group.record(row))?;
        let ParseRequest { all, limits, .. } = &self.request;
        if !all && self.keys.iter().all(Keys::is_empty) {
            return Ok(());
        }
        if u32::try_from(group.bytes.len()).is_err() {
            return Err(Error::new(ErrorKind::Limit, "an Example cannot be larger than 4 GiB"));
        }
        let (base, stride) = (group.bytes.as_ptr().addr(), group.len());
        let outcome = message::each_map(payload, limits, |place, map| {
            let keys = &self.keys[place as usize];
            message::each_entry(
                map,
                limits,
                #[inline(always)]
                |key, entry| {
                    match keys.get(key) {
                        None if !all => {}
                        Some(MISPLACED) | None => return Err(unexpected(key.name, place)),
                        Some(slot) => {
                            spans[slot * stride + row] = Span {
                                start: (entry.as_ptr().addr() - base) as u32,
                                len: entry.len() as u32,
                            };
                        }
                    }
                    Ok(())
                },
            )
        });
        let foreign = || Error::corrupt("the payload is another kind of protobuf message");
        outcome.and_then(|found| if found || payload.is_empty() { Ok(()) } else { Err(foreign()) }).map_err(
            |error| match error.kind() {
                ErrorKind::Corrupt => {
                    error.remedy("It is no Example, unlike others. Select the field \"record\" for its bytes")
                }
                _ => error,
            },
        )
    }
}

#[cold]
fn unexpected(name: &[u8], place: FieldPlace) -> Error {
    let what = if place == FieldPlace::Steps { "feature list" } else { "feature" };
    match str::from_utf8(name) {
        Ok(name) => Error::schema(format!("the schema has no such {what}")).in_field(name).beyond_sample(),
        Err(_) => Error::corrupt(format!("the name of a {what} is not UTF-8")),
    }
}

impl<F: FrameReader> Parser for ExampleParser<F> {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        let most = (GROUP_SLOTS / self.slot_count.max(8)).max(8);
        let rows: usize = runs.iter().map(Run::len).sum();
        let size = runs.iter().map(Run::size).sum();
        let start = |(want, ratio): (_, &SizeRatio)| {
            let expected = ratio.expected(size);
            Builder::new(
                want,
                &self.request.limits,
                rows,
                expected + expected / 16 + 32 * rows.min(most) + 64,
            )
        };
        let mut builders: Vec<Builder<'_>> =
            self.request.wants.iter().zip(&self.size_ratios).map(start).collect();

        F::each_group(runs, most, &self.request.limits, scratch, |group| {
            self.read_group(&group, &mut builders)
        })
        .map(|len| {
            let finish = |(builder, ratio): (Builder<'_>, &SizeRatio)| {
                ratio.note(builder.size(), size);
                builder.finish(len)
            };
            Table { len, columns: builders.into_iter().zip(&self.size_ratios).map(finish).collect() }
        })
    }
}
