//! Good records in the rows of damaged ones, so that a batch keeps its size.

use super::{Found, Indices, Lookup, Read};
use crate::batch::Batch;
use crate::error::{Error, Result};

/// Records from all over the dataset that are tried, if nothing nearer is good.
const LAST_RESORTS: u64 = 1000;

/// Fills the gaps between the `good` records, whose rows count from `start`. The source has `len` records.
pub(super) fn with_replacements(
    len: u64,
    indices: &dyn Indices,
    good: Batch,
    start: u64,
    is_good: &[bool],
    read: Read<'_>,
) -> Result<Batch> {
    // For each row, a batch and a row of that.
    let (mut batches, mut next) = (vec![good], 0..);
    let mut filled: Vec<_> =
        is_good.iter().map(|&is_good| Some((0, is_good.then(|| next.next())??))).collect();
    // Near ones are at hand, and far ones lie outside a damaged stretch.
    let distances = std::iter::successors(Some(1u64), |it| it.checked_add(1 + it / 4));
    for distance in distances.take_while(|&distance| distance <= indices.distances()) {
        let open: Vec<u64> =
            (start..).zip(&filled).filter(|(_, it)| it.is_none()).map(|(row, _)| row).collect();
        if open.is_empty() {
            break;
        }
        let tried = open.iter().zip(indices.replacements(&open, distance));
        let (rows, positions): (Vec<u64>, Vec<u64>) = tried.filter_map(|(&row, it)| Some((row, it?))).unzip();
        let Found { batch, is_good } = indices.read_replacements(&positions, read)?;
        for (nth, (row, _)) in rows.iter().zip(is_good).filter(|(_, is_good)| *is_good).enumerate() {
            filled[(row - start) as usize] = Some((batches.len(), nth));
        }
        batches.push(batch);
    }
    let mut anywhere = (0..len).step_by(len.div_ceil(LAST_RESORTS) as usize);
    while batches.iter().all(Batch::is_empty) {
        let none = || {
            Error::corrupt("no good record was found to replace a damaged one")
                .remedy("Run `unspool verify --deep`")
        };
        batches = vec![read(&[Lookup::new(anywhere.next().ok_or_else(none)?, 0)])?.batch];
    }
    // With too few good records, some must come twice.
    let mut again =
        batches.iter().enumerate().flat_map(|(nth, it)| (0..it.len()).map(move |row| (nth, row))).cycle();
    let rows = filled.into_iter().filter_map(|it| it.or_else(|| again.next()));
    Ok(batches[0].joined(&rows.map(|(nth, row)| (&batches[nth], row..row + 1)).collect::<Vec<_>>()))
}
