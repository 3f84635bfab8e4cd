//! The neighbours of a record that have its `episode_id`.

use serde_json::json;
use unspool::Value;

use crate::http::Answer;
use crate::source::{LoadedRecord, Source};

const FIELD: &str = "episode_id";
/// Steps each way that an episode is followed. All records of a dataset may have one id.
const REACH: u64 = 5000;
/// The first stretches are short, since each step may be a screenshot to decompress.
const STRETCHES: (u64, u64) = (8, 512);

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
    while done < REACH {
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

pub fn bounds(source: &Source, position: u64) -> Answer {
    let own = id(&source.one(vec![FIELD], position)?).unwrap_or_default();
    let [before, after] = [end(source, position, &own, false)?, end(source, position, &own, true)?];
    Ok(json!({"id": own, "first": before.0, "last": after.0, "is_whole": before.1 && after.1}).into())
}
