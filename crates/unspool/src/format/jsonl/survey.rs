//! Noting the type of every value.

use jiter::Peek;

use super::cursor::JsonCursor;
use super::record::{Depth, each_object, skip};
use crate::buffer::Buffer;
use crate::column::json::Scalar;
use crate::error::{Partial, Result};
use crate::limits::Limits;
use crate::record::Run;
use crate::schema::{JsonType, Survey, ValueKind};

pub(super) fn survey(run: &Run, limits: &Limits, scratch: &mut Buffer) -> Partial<Survey> {
    let mut see = |run: Run| {
        let mut seen = JsonType::default();
        each_object(&[run], limits, scratch, |json, depth| members(json, &mut seen, depth))
            .map(|it| (it, seen))
    };
    let Partial { good: (records, mut seen), error } = see(run.clone());
    if error.is_some() {
        // The start of a bad line has no say in the schema.
        seen = see(run.clone().split_front(records)).good.1;
    }
    Partial { good: Survey::of_json(records as u64, seen), error }
}

fn members(json: &mut JsonCursor<'_>, seen: &mut JsonType, depth: Depth<'_>) -> Result<()> {
    let (mut key, mut usual) = (json.next_object()?, 0);
    while let Some(name) = key {
        let (member, next) = (seen.member(name, &mut usual), json.peek()?);
        value(json, next, member, depth)?;
        key = json.next_key()?;
    }
    Ok(())
}

#[inline]
fn value(json: &mut JsonCursor<'_>, next: Peek, seen: &mut JsonType, depth: Depth<'_>) -> Result<()> {
    match next {
        Peek::Null => json.known_null()?,
        Peek::String => json.skip_string().map(|()| seen.see(ValueKind::Text))?,
        Peek::Array | Peek::Object => nested(json, next, seen, depth)?,
        _ => match Scalar::read(json, next)? {
            Scalar::Bool(_) => seen.see(ValueKind::Bool),
            Scalar::Huge(_) => seen.see(ValueKind::Other),
            scalar => seen.see(ValueKind::Number(scalar.number())),
        },
    }
    Ok(())
}

fn nested(json: &mut JsonCursor<'_>, start: Peek, seen: &mut JsonType, depth: Depth<'_>) -> Result<()> {
    if depth.0 >= JsonType::MOST_DEPTH || seen.is_settled() {
        seen.see(ValueKind::Other);
        return skip(json, start, depth);
    }
    let depth = depth.deeper()?;
    if start == Peek::Object {
        seen.see(ValueKind::Object);
        return members(json, seen, depth);
    }
    let (items, mut item) = (seen.see_list(), json.known_array()?);
    while let Some(next) = item {
        value(json, next, items, depth)?;
        item = json.array_step()?;
    }
    Ok(())
}
