//! The protobuf wire format, read in place.

pub(crate) mod varint;

use crate::error::{Error, Result};
use crate::limits::Limits;

/// The payload of one field.
#[derive(Clone, Copy)]
pub(crate) enum Wire<'a> {
    Varint(u64),
    Fixed32(&'a [u8]),
    Fixed64(&'a [u8]),
    Delimited(&'a [u8]),
    Group,
}

#[cold]
pub(crate) fn malformed(cause: &str) -> Error {
    Error::corrupt(format!("malformed protobuf: {cause}"))
}

/// Adds a tag and a length, or a tag and its number.
#[inline(always)]
pub(crate) fn push_head(out: &mut Vec<u8>, tag: u8, size: usize) {
    if size < 0x80 {
        out.extend_from_slice(&[tag, size as u8]);
    } else {
        out.push(tag);
        varint::push(out, size as u64);
    }
}

/// The bytes of a delimited field whose content has `size`.
#[inline(always)]
pub(crate) fn field_size(size: usize) -> usize {
    1 + varint::size(size as u64) + size
}

/// Splits off a length and that many bytes.
#[inline(always)]
pub(crate) fn delimited(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (len, rest) = varint::read(bytes)?;
    rest.split_at_checked(len.try_into().ok()?)
}

/// The content of a message that is one delimited field with this tag and nothing else.
#[inline(always)]
pub(crate) fn sole(message: &[u8], tag: u8) -> Option<&[u8]> {
    let (content, rest) = delimited(message.strip_prefix(&[tag])?)?;
    rest.is_empty().then_some(content)
}

/// Takes the next field's number and payload off the front of `message`.
#[inline(always)]
pub(crate) fn next_field<'a>(message: &mut &'a [u8], limits: &Limits) -> Result<Option<(u64, Wire<'a>)>> {
    match **message {
        [] => Ok(None),
        [tag @ 8..0x80, ref tail @ ..] if tag & 7 == 2 => {
            let (content, rest) = delimited(tail).ok_or_else(cut)?;
            *message = rest;
            Ok(Some((u64::from(tag >> 3), Wire::Delimited(content))))
        }
        _ => any_field(message, limits).map(Some),
    }
}

#[cold]
fn cut() -> Error {
    malformed("a field runs past the end of its message")
}

fn any_field<'a>(message: &mut &'a [u8], limits: &Limits) -> Result<(u64, Wire<'a>)> {
    let mut open_groups = Vec::new();
    loop {
        let (tag, tail) = varint::read(message).ok_or_else(cut)?;
        let number = tag >> 3;
        if number == 0 || tag > u32::MAX.into() {
            return Err(malformed("a field has no valid number"));
        }
        let (payload, rest) = match tag & 7 {
            0 => varint::read(tail).map(|(value, rest)| (Wire::Varint(value), rest)),
            1 => tail.split_at_checked(8).map(|(value, rest)| (Wire::Fixed64(value), rest)),
            2 => delimited(tail).map(|(content, rest)| (Wire::Delimited(content), rest)),
            3 => {
                open_groups.push(number);
                limits.check_nesting(open_groups.len())?;
                Some((Wire::Group, tail))
            }
            4 if open_groups.pop() == Some(number) => Some((Wire::Group, tail)),
            5 => tail.split_at_checked(4).map(|(value, rest)| (Wire::Fixed32(value), rest)),
            _ => return Err(malformed("a field has no valid wire type")),
        }
        .ok_or_else(cut)?;
        *message = rest;
        if open_groups.is_empty() {
            return Ok((number, payload));
        }
    }
}
