//! Repetition and definition levels as the offsets of lists and the flags of missing values.

use super::hybrid::{HybridRun, each_run, look_up};

/// The definition levels of a column that is flat or lies in one list.
#[derive(Clone, Copy)]
pub(super) struct Nesting {
    /// That of a value that is there.
    pub present: u8,
    /// That of an empty list, if it lies in one. A lower one is a missing list.
    pub empty: Option<u8>,
}

/// Where the values of a page belong.
pub(super) struct Levels {
    /// For each item, or none if all are there.
    pub missing: Vec<bool>,
    pub items: usize,
    /// The items that are stored.
    pub present: usize,
    pub lists: Option<Lists>,
}

pub(super) struct Lists {
    /// Items before the first offset end a list of the page before.
    pub offsets: Vec<i64>,
    pub missing: Vec<bool>,
}

impl Levels {
    pub fn decode(nesting: Nesting, repetitions: &[u8], definitions: &[u8], count: usize) -> Option<Self> {
        let mut levels = decode_definitions(definitions, nesting.present, count)?;
        let mut lists = None;
        if let Some(empty) = nesting.empty {
            let mut offsets = row_starts(repetitions, count)?;
            let missing =
                if levels.is_empty() { Vec::new() } else { drop_empty(&mut offsets, &mut levels, empty)? };
            lists = Some(Lists { offsets, missing });
        }
        let items = lists.as_ref().map_or(count, |it| it.offsets[it.offsets.len() - 1] as usize);
        let absent = levels.iter().filter(|&&level| level != nesting.present).count();
        let missing =
            if absent == 0 { Vec::new() } else { levels.iter().map(|&it| it != nesting.present).collect() };
        Some(Self { missing, items, present: items - absent, lists })
    }
}

/// None if all are the highest.
fn decode_definitions(bytes: &[u8], highest: u8, count: usize) -> Option<Vec<u8>> {
    let width = u8::BITS - highest.leading_zeros();
    let is_highest = |_, run| match run {
        HybridRun::Repeated { value, .. } => (value == u32::from(highest)).then_some(()),
        HybridRun::Packed { .. } => None,
    };
    if highest == 0 || each_run(bytes, width, count, is_highest).is_some() {
        return Some(Vec::new());
    }
    let mut levels = vec![0; count];
    look_up(bytes, width, [0, 1, 2, 3].get(..=usize::from(highest))?, &mut levels)?;
    Some(levels)
}

/// The places of the levels that are 0, and then their count.
fn row_starts(bytes: &[u8], count: usize) -> Option<Vec<i64>> {
    let mut starts = Vec::new();
    each_run(bytes, 1, count, |done, run| {
        match run {
            HybridRun::Repeated { value: 0, count } => starts.extend(done as i64..(done + count) as i64),
            HybridRun::Repeated { value: 1, .. } => {}
            HybridRun::Repeated { .. } => return None,
            HybridRun::Packed { bytes, count } => {
                for (nth, byte) in bytes[..count.div_ceil(8)].iter().enumerate() {
                    let mut zeros = !byte;
                    while let at = 8 * nth + zeros.trailing_zeros() as usize
                        && zeros != 0
                        && at < count
                    {
                        starts.push((done + at) as i64);
                        zeros &= zeros - 1;
                    }
                }
            }
        }
        Some(())
    })?;
    starts.push(count as i64);
    Some(starts)
}

/// A list that is empty or missing has a level but no item. Takes those out, and says which lists are missing.
fn drop_empty(offsets: &mut [i64], levels: &mut Vec<u8>, empty: u8) -> Option<Vec<bool>> {
    let (rows, mut dropped) = (offsets.len() - 1, 0);
    let mut missing = Vec::with_capacity(rows);
    for row in 0..rows {
        let (level, len) = (levels[offsets[row] as usize], offsets[row + 1] - offsets[row]);
        missing.push(level < empty);
        offsets[row] -= dropped;
        dropped += i64::from(level <= empty && len == 1);
    }
    offsets[rows] -= dropped;
    levels.retain(|&level| level > empty);
    (levels.len() as i64 == offsets[rows]).then_some(missing)
}
