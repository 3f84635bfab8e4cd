//! Transposed chunks, in which each protobuf field of the records has a buffer of its own.
//!
//! A state machine says which field comes next. It gives the records backwards, from the last field of the last one.

use super::chunk::{DecodedRecords, malformed, unpack};
use super::layout::Header;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::protobuf::{delimited, varint};

/// Subtypes of a varint from this one on hold its value.
const INLINE: u8 = 10;

#[derive(Clone, Copy)]
enum Action {
    Nothing,
    StartRecord,
    /// A whole record that is no protobuf message.
    Opaque,
    StartMessage,
    EndMessage,
    /// Of so many bytes, which are stored without their top bits.
    Varint(usize),
    SmallVarint(u8),
    Fixed(usize),
    Delimited,
    TagAlone,
}

struct State {
    action: Action,
    tag: u64,
    buffer: usize,
    next: usize,
}

struct Machine<'a> {
    states: Vec<State>,
    first: usize,
    buffers: Vec<&'a [u8]>,
}

/// Is filled from its end.
struct Backwards<'a> {
    bytes: &'a mut [u8],
    start: usize,
}

impl Backwards<'_> {
    fn room(&mut self, size: usize) -> Option<&mut [u8]> {
        self.start = self.start.checked_sub(size)?;
        Some(&mut self.bytes[self.start..][..size])
    }

    fn put(&mut self, bytes: &[u8]) -> Option<()> {
        self.room(bytes.len()).map(|room| room.copy_from_slice(bytes))
    }

    fn put_digits(&mut self, count: usize, digit: impl Fn(usize) -> u8) -> Option<()> {
        for (nth, byte) in self.room(count)?.iter_mut().enumerate() {
            *byte = digit(nth) & 0x7f | u8::from(nth + 1 < count) << 7;
        }
        Some(())
    }

    fn put_varint(&mut self, value: u64) -> Option<()> {
        self.put_digits(varint::size(value), |nth| (value >> (7 * nth)) as u8)
    }
}

fn number(bytes: &mut &[u8]) -> Option<usize> {
    let (value, rest) = varint::read(bytes)?;
    *bytes = rest;
    value.try_into().ok()
}

fn numbers(bytes: &mut &[u8], count: usize) -> Option<Vec<usize>> {
    (0..count).map(|_| number(bytes)).collect()
}

/// Adds the records to `out`, which has room for them.
pub(super) fn decode(header: &Header, compression: u8, data: &[u8], out: &mut DecodedRecords) -> Result<()> {
    // Far more than any writer needs, in bytes of a part and in steps.
    let steps = 64 * (header.decoded + header.records) + (64 << 10);
    let most = steps.min(2 * (header.decoded + header.records) + (16 << 20));
    let (stored, mut data) = delimited(data).ok_or_else(malformed)?;
    let (mut table, mut buckets, mut transitions) = (Buffer::default(), Buffer::default(), Buffer::default());
    unpack(compression, stored, most, &mut table)?;
    let table = &mut &table[..];
    let (bucket_count, buffer_count) = number(table).zip(number(table)).ok_or_else(malformed)?;
    for size in numbers(table, bucket_count).ok_or_else(malformed)? {
        let bucket = data.split_off(..size).ok_or_else(malformed)?;
        unpack(compression, bucket, most - buckets.len() as u64, &mut buckets)?;
    }
    unpack(compression, data, most, &mut transitions)?;
    let mut machine = Machine::read(table, buffer_count, &buckets).ok_or_else(malformed)?;
    let (before, size) = (out.bytes.len(), header.decoded as usize);
    let room = Backwards { bytes: out.bytes.append(size), start: size };
    let ends = machine.run(&transitions, room, header.records as usize, steps).ok_or_else(malformed)?;
    out.bounds.extend(ends.iter().rev().map(|end| (before + end) as u64));
    Ok(())
}

impl<'a> Machine<'a> {
    fn read(table: &mut &[u8], buffer_count: usize, mut buckets: &'a [u8]) -> Option<Self> {
        let sizes = numbers(table, buffer_count)?;
        let buffers = sizes.into_iter().map(|size| buckets.split_off(..size)).collect::<Option<_>>()?;
        let count = number(table)?;
        let (tags, successors) = (numbers(table, count)?, numbers(table, count)?);
        let state = |(tag, next): (usize, usize)| {
            let (action, tag) = match (tag, tag & 7) {
                (0, _) => (Action::Nothing, tag),
                (1, _) => (Action::Opaque, tag),
                (2, _) => (Action::StartMessage, tag),
                (3, _) => (Action::StartRecord, tag),
                (..8, _) => return None,
                (_, 0) => match *table.split_off_first()? {
                    subtype @ ..INLINE => (Action::Varint(usize::from(subtype) + 1), tag),
                    subtype => (Action::SmallVarint(subtype - INLINE), tag),
                },
                (_, 1) => (Action::Fixed(8), tag),
                (_, 2) => (Action::Delimited, tag),
                (_, 3 | 4) => (Action::TagAlone, tag),
                (_, 5) => (Action::Fixed(4), tag),
                (_, 6) => (Action::EndMessage, tag - 4),
                _ => return None,
            };
            Some(State { action, tag: tag as u64, buffer: 0, next })
        };
        let mut states: Vec<State> = tags.into_iter().zip(successors).map(state).collect::<Option<_>>()?;
        for state in &mut states {
            if matches!(
                state.action,
                Action::Opaque | Action::Varint(_) | Action::Fixed(_) | Action::Delimited
            ) {
                state.buffer = number(table).filter(|&buffer| buffer < buffer_count)?;
            }
        }
        Some(Self { states, first: number(table)?, buffers })
    }

    /// Gives the end of each record, from the last to the first.
    fn run(
        &mut self,
        mut transitions: &[u8],
        mut out: Backwards<'_>,
        records: usize,
        steps: u64,
    ) -> Option<Vec<usize>> {
        let Self { states, buffers, .. } = self;
        let (mut at, mut repeats) = (self.first, 0);
        let (mut ends, mut open_messages) = (vec![out.start], Vec::new());
        for _ in 0..steps {
            let &State { action, tag, buffer, next } = states.get(at)?;
            match action {
                Action::Nothing => {}
                Action::StartRecord | Action::Opaque => {
                    if let Action::Opaque = action {
                        let size = number(buffers.last_mut()?)?;
                        out.put(buffers[buffer].split_off(..size)?)?;
                    }
                    (open_messages.is_empty() && ends.len() <= records).then(|| ends.push(out.start))?;
                }
                // Each will take two bytes.
                Action::EndMessage => {
                    (open_messages.len() < out.start / 2).then(|| open_messages.push((tag, out.start)))?
                }
                Action::StartMessage => {
                    let (tag, end) = open_messages.pop()?;
                    out.put_varint((end - out.start) as u64).and_then(|()| out.put_varint(tag))?;
                }
                Action::Varint(size) => {
                    let digits = buffers[buffer].split_off(..size)?;
                    out.put_digits(size, |nth| digits[nth]).and_then(|()| out.put_varint(tag))?;
                }
                Action::SmallVarint(value) => out.put(&[value]).and_then(|()| out.put_varint(tag))?,
                Action::Fixed(size) => {
                    out.put(buffers[buffer].split_off(..size)?).and_then(|()| out.put_varint(tag))?
                }
                Action::Delimited => {
                    let size = buffers[buffer].len() - delimited(buffers[buffer])?.1.len();
                    out.put(buffers[buffer].split_off(..size)?).and_then(|()| out.put_varint(tag))?;
                }
                Action::TagAlone => out.put_varint(tag)?,
            }
            at = if let Some(implied) = next.checked_sub(states.len()) {
                implied
            } else if repeats > 0 {
                repeats -= 1;
                next
            } else if let Some(&byte) = transitions.split_off_first() {
                repeats = byte & 3;
                next + usize::from(byte >> 2)
            } else {
                let is_whole = ends.pop() == Some(0) && ends.len() == records && open_messages.is_empty();
                return is_whole.then_some(ends);
            };
        }
        None
    }
}
