//! The neighbours of a record that have its `episode_id`.

use std::sync::Mutex;

use serde_json::json;
use unspool::Value;

use crate::colour_map::ColourMapFitter;
use crate::http::{Answer, Problem, Request};
use crate::job::lock;
use crate::source::{LoadedRecord, Source};

const FIELD: &str = "episode_id";
/// Steps each way that one request follows an episode. All records of a dataset may have one id.
const REACH: u64 = 5000;
/// The first stretches are short, since each step may be a screenshot to decompress.
const STRETCHES: (u64, u64) = (8, 512);
/// The steps that a colour scale is fitted to.
const FITTED_STEPS: u64 = 64;

pub fn id(record: &LoadedRecord) -> Option<String> {
    let cell = record.cell(FIELD).filter(|it| it.field.shape().is_empty() && it.value != Value::Missing)?;
    match cell.value {
        Value::Bytes(bytes) if str::from_utf8(bytes).is_err() => {
            Some(bytes.iter().map(|it| format!("{it:02x}")).collect())
        }
        _ => Some(cell.summary(usize::MAX / 2)),
    }
}

/// The farthest step in one direction, and whether that is the episode's end. A damaged record does not end it.
fn end(source: &Source, position: u64, own: &str, is_forward: bool) -> Answer<(u64, bool)> {
    let (mut end, mut done, mut stretch) = (position, 0, STRETCHES.0);
    // The next request goes on from `end`, so that must have moved.
    while done < REACH || end == position {
        let at = |distance: u64| {
            if is_forward { position.checked_add(distance) } else { position.checked_sub(distance) }
        };
        let mut positions: Vec<u64> = (done + 1..=done + stretch).map_while(at).collect();
        positions.sort_unstable();
        let mut ids = source.each(&[FIELD], &positions, |at, record| (at, record.ok().map(|it| id(&it))))?;
        ids.sort_by_key(|(at, _)| at.abs_diff(position));
        for (at, id) in &ids {
            match id {
                Some(id) if id.as_deref() == Some(own) => end = *at,
                Some(_) => return Ok((end, true)),
                None => {}
            }
        }
        if (ids.len() as u64) < stretch {
            return Ok((end, true));
        }
        (done, stretch) = (done + stretch, STRETCHES.1.min(2 * stretch));
    }
    Ok((end, false))
}

/// Each end is a position and whether the episode stops there. With `forward` or its negation, only that one is sought.
pub fn bounds(source: &Source, request: &Request) -> Answer {
    let (position, only) = (request.get("at")?, request.optional::<bool>("forward")?);
    let own = id(&source.one(vec![FIELD], position)?).unwrap_or_default();
    let sought = |way: bool| (only != Some(!way)).then(|| end(source, position, &own, way)).transpose();
    Ok(json!({"ends": [sought(false)?, sought(true)?]}).into())
}

/// The range of one colour scale for a field in the records from `first` to `last`, if it is drawn with one.
pub fn scale(source: &Source, request: &Request) -> Answer {
    let (name, first): (String, u64) = (request.get("field")?, request.get("first")?);
    let span = request.get::<u64>("last")?.saturating_sub(first);
    let field = source.dataset().schema().field(&name);
    let field = field.ok_or_else(|| Problem::no_field(&name))?;
    let gaps = span.min(FITTED_STEPS - 1);
    let step = |nth: u64| first + (u128::from(nth) * u128::from(span) / u128::from(gaps.max(1))) as u64;
    let positions: Vec<u64> = (0..=gaps).map(step).collect();
    let fitter = Mutex::new(ColourMapFitter::new(field, positions.len()));
    source.each(&[&name], &positions, |_, record| {
        let frame = record.as_ref().ok()?.cell(&name)?.frame(0).ok()?;
        Some(lock(&fitter).see(&frame))
    })?;
    let fitter = fitter.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner);
    Ok(fitter.finish().legend()["range"].take().into())
}
