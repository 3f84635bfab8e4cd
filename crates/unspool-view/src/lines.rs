//! Line plots, thinned to what a page can draw. The numbers of a readout are never taken from them.

use serde_json::{Value as Json, json};
use unspool::Array;
use unspool::internal::element_text;

use crate::numbers::element;

/// `count` lines of about `most` points. Peaks survive the thinning.
pub fn thinned(steps: usize, count: usize, most: usize, value: impl Fn(usize, usize) -> f64) -> Json {
    let stride = if steps <= most { 1 } else { 2 * steps / most };
    let line = |line: usize| {
        let mut points = Vec::new();
        for start in (0..steps).step_by(stride) {
            let span = (start..steps.min(start + stride)).map(|step| (step, value(step, line)));
            let mut finite = span.filter(|point| point.1.is_finite());
            let first = finite.next().unwrap_or((start, f64::NAN));
            let (low, high) = finite.fold((first, first), |(low, high), point| {
                (if point.1 < low.1 { point } else { low }, if point.1 > high.1 { point } else { high })
            });
            points.extend(if low.0 < high.0 { [low, high] } else { [high, low] });
        }
        points.dedup_by_key(|point| point.0);
        json!(points)
    };
    json!({"steps": steps, "lines": (0..count).map(line).collect::<Json>()})
}

fn steps_and_dim(array: &Array<'_>) -> (usize, usize) {
    array.shape().split_first().map_or((1, 1), |(&steps, rest)| (steps, rest.iter().product()))
}

/// A line for each entry of a step.
pub fn facts(array: &Array<'_>, most: usize) -> Json {
    let (steps, dim) = steps_and_dim(array);
    json!({"kind": "lines", "plot": thinned(steps, dim, most, |step, entry| element(array, step * dim + entry))})
}

/// The entries of one step, exactly.
pub fn step(array: &Array<'_>, step: usize) -> Option<Json> {
    let (steps, dim) = steps_and_dim(array);
    (step < steps).then(|| (0..dim).map(|entry| element_text(array, step * dim + entry)).collect())
}
