//! The messages on the wire, read by protobuf's rules.
//!
//! ```text
//! Example          1: Features
//! SequenceExample  1: Features, 2: FeatureLists
//! Features         1: repeated entry { 1: key, 2: Feature }
//! FeatureLists     1: repeated entry { 1: key, 2: FeatureList { 1: repeated Feature } }
//! Feature          one of 1: BytesList, 2: FloatList, 3: Int64List, each { 1: repeated value }
//! ```
//!
//! A message field that occurs twice is merged, which is the same as reading its parts joined.
//! That is rare, so it is done by copying.

use std::borrow::Cow;

use super::keys::{Key, SHORT};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::protobuf::{Wire, delimited, malformed, next_field, sole, varint};
use crate::schema::{DType, FieldPlace};

/// The field number of a list in a `Feature`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Bytes = 1,
    Float = 2,
    Int = 3,
}

impl Kind {
    pub fn dtype(self) -> DType {
        match self {
            Self::Bytes => DType::Bytes,
            Self::Float => DType::Float32,
            Self::Int => DType::Int64,
        }
    }

    pub fn tag(self) -> u8 {
        (self as u8) << 3 | 2
    }
}

/// Shows `visit` the two maps of a payload, and says whether it had either.
#[inline(always)]
pub(super) fn each_map<'a>(
    mut payload: &'a [u8],
    limits: &Limits,
    mut visit: impl FnMut(FieldPlace, &'a [u8]) -> Result<()>,
) -> Result<bool> {
    let (mut found, mut foreign) = (0, false);
    while let Some(field) = next_field(&mut payload, limits)? {
        match field {
            (number @ (1 | 2), Wire::Delimited(map)) => {
                found |= number;
                visit(if number == 1 { FieldPlace::Value } else { FieldPlace::Steps }, map)?;
            }
            (1 | 2, _) => foreign = true,
            _ => {}
        }
    }
    // Protobuf would call an `Event` or a `TensorProto` an empty Example, and its content would vanish.
    if foreign && found & 1 == 0 {
        Err(Error::corrupt("the payload is another kind of protobuf message"))
    } else {
        Ok(found != 0)
    }
}

/// Shows `visit` each key with its entry, from which the key may have been left out.
#[inline(always)]
pub(super) fn each_entry<'a>(
    mut map: &'a [u8],
    limits: &Limits,
    mut visit: impl FnMut(Key<'a>, &'a [u8]) -> Result<()>,
) -> Result<()> {
    while !map.is_empty() {
        // Two calls of `visit`, so that the short form has a loop that stays in registers.
        while let Some((key, entry, rest)) = short_entry(map) {
            visit(key, entry)?;
            map = rest;
        }
        if let Some((1, Wire::Delimited(entry))) = next_field(&mut map, limits)? {
            let (name, entry) = match entry.strip_prefix(&[0x0a]).and_then(delimited) {
                Some((name, value)) if sole(value, 0x12).is_some() => (name, value),
                _ => (last_key(entry, limits)?, entry),
            };
            visit(Key::new(name), entry)?;
        }
    }
    Ok(())
}

/// An entry of under 128 bytes that is a short key and then a value, and what follows it.
#[inline(always)]
fn short_entry(map: &[u8]) -> Option<(Key<'_>, &[u8], &[u8])> {
    let window: &[u8; SHORT + 6] = map.first_chunk()?;
    if u32::from_le_bytes(*window.first_chunk()?) & u32::from_le_bytes([0xff, 0x80, 0xff, !(SHORT as u8)])
        != 0x000a_000a
    {
        return None;
    }
    let (end, value) = (2 + usize::from(window[1]), 4 + (usize::from(window[3]) & SHORT));
    if window[value] != 0x12 || value + 2 + usize::from(window[value + 1]) != end {
        return None;
    }
    let (entry, rest) = map.split_at_checked(end)?;
    Some((Key::short(window[3..].first_chunk()?), entry.get(value..)?, rest))
}

fn last_key<'a>(entry: &'a [u8], limits: &Limits) -> Result<&'a [u8]> {
    let mut key: &[u8] = &[];
    each_delimited(entry, 1, limits, |found| {
        key = found;
        Ok(())
    })?;
    Ok(key)
}

/// Shows `visit` each occurrence of a delimited field.
#[inline(always)]
pub(super) fn each_delimited<'a>(
    mut message: &'a [u8],
    number: u64,
    limits: &Limits,
    mut visit: impl FnMut(&'a [u8]) -> Result<()>,
) -> Result<()> {
    while let Some(field) = next_field(&mut message, limits)? {
        if let (found, Wire::Delimited(content)) = field
            && found == number
        {
            visit(content)?;
        }
    }
    Ok(())
}

/// The `Feature` or `FeatureList` of an entry.
#[inline]
pub(super) fn value<'a>(entry: &'a [u8], limits: &Limits) -> Result<Option<Cow<'a, [u8]>>> {
    if let Some(value) = sole(entry, 0x12) {
        return Ok(Some(Cow::Borrowed(value)));
    }
    let mut value: Option<Cow<'a, [u8]>> = None;
    each_delimited(entry, 2, limits, |part| {
        match &mut value {
            Some(earlier) => earlier.to_mut().extend(part),
            None => value = Some(Cow::Borrowed(part)),
        }
        Ok(())
    })?;
    Ok(value)
}

/// The list in a `Feature`. A later kind replaces an earlier one.
#[inline]
pub(super) fn list<'a>(mut feature: &'a [u8], limits: &Limits) -> Result<Option<(Kind, Cow<'a, [u8]>)>> {
    let mut list: Option<(Kind, Cow<'a, [u8]>)> = None;
    while let Some(field) = next_field(&mut feature, limits)? {
        let (number @ 1..=3, Wire::Delimited(part)) = field else { continue };
        let kind = [Kind::Bytes, Kind::Float, Kind::Int][number as usize - 1];
        match &mut list {
            Some((earlier_kind, earlier)) if *earlier_kind == kind => earlier.to_mut().extend(part),
            _ => list = Some((kind, Cow::Borrowed(part))),
        }
    }
    Ok(list)
}

/// Values of a list that lie together.
pub(super) enum Values<'a> {
    Bytes(&'a [u8]),
    /// Little-endian, a whole number of them.
    Floats(&'a [u8]),
    Varints(&'a [u8]),
    Int(i64),
}

impl Values<'_> {
    pub fn count(&self) -> usize {
        match self {
            Self::Bytes(_) | Self::Int(_) => 1,
            Self::Floats(run) => run.len() / 4,
            Self::Varints(run) => varint::count(run),
        }
    }
}

/// Shows `visit` the values of a list, packed or not.
#[inline(always)]
pub(super) fn each_values<'a>(
    kind: Kind,
    mut list: &'a [u8],
    limits: &Limits,
    mut visit: impl FnMut(Values<'a>) -> Result<()>,
) -> Result<()> {
    while let Some(field) = next_field(&mut list, limits)? {
        let (1, payload) = field else { continue };
        visit(match (kind, payload) {
            (Kind::Bytes, Wire::Delimited(bytes)) => Values::Bytes(bytes),
            (Kind::Float, Wire::Delimited(run) | Wire::Fixed32(run)) if run.len() % 4 == 0 => {
                Values::Floats(run)
            }
            (Kind::Int, Wire::Delimited(run)) if run.last().is_none_or(|&last| last < 0x80) => {
                Values::Varints(run)
            }
            (Kind::Int, Wire::Varint(value)) => Values::Int(value as i64),
            (_, Wire::Delimited(_)) => return Err(malformed("a packed list ends inside a number")),
            _ => continue,
        })?;
    }
    Ok(())
}

/// The bytes of an entry before its values, where those are one short run.
pub(super) const RUN_HEADER: usize = 6;

/// The values of an entry that is one short run of numbers or one short string, as most are.
#[inline(always)]
pub(super) fn short_run(entry: &[u8]) -> Option<(Kind, Values<'_>)> {
    let (header, run) = entry.split_first_chunk::<RUN_HEADER>().filter(|(_, run)| run.len() <= 123)?;
    let mut start = [0; 8];
    start[..RUN_HEADER].copy_from_slice(header);
    let (kind, values) = match header[2] {
        0x0a => (Kind::Bytes, Values::Bytes(run)),
        0x12 if run.len() % 4 == 0 => (Kind::Float, Values::Floats(run)),
        0x1a if *run.last()? < 0x80 => (Kind::Int, Values::Varints(run)),
        _ => return None,
    };
    (run_header_diff(start, kind, run.len()) == 0).then_some((kind, values))
}

/// The start of an entry that holds one packed run or bytes value of `len`, up to 123.
#[inline(always)]
pub(super) fn run_header(kind: Kind, len: usize) -> u64 {
    let empty = u64::from_le_bytes([0x12, 4, kind.tag(), 2, 0x0a, 0, 0, 0]);
    empty.wrapping_add((len as u64).wrapping_mul(0x0100_0100_0100))
}

/// The bits in which the start of an entry differs from that.
#[inline(always)]
pub(super) fn run_header_diff(start: [u8; 8], kind: Kind, len: usize) -> u64 {
    (u64::from_le_bytes(start) ^ run_header(kind, len)) << 16
}
