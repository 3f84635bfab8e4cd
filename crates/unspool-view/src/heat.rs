//! A sequence as a heat map, with its steps from left to right, and the entries of each from top to bottom.

use std::ops::Range;

use serde_json::{Value as Json, json};
use unspool::internal::element_text;
use unspool::{Array, Value};

use crate::colours::scale_colour;
use crate::http::{Answer, Problem};
use crate::numbers::{element, range_of};
use crate::pixels::Picture;

pub struct HeatMap<'a> {
    value: Value<'a>,
    steps: usize,
    dim: usize,
    range: (f64, f64),
    /// The cells across and down.
    size: [usize; 2],
}

/// Where cells merge, the value farthest from zero shows, so that no lone entry is lost.
fn is_stronger(value: f64, shown: f64) -> bool {
    shown.is_nan() || value.abs() > shown.abs()
}

impl<'a> HeatMap<'a> {
    /// With at most so many cells across and down.
    pub fn new(value: Value<'a>, [width, height]: [usize; 2]) -> Answer<Self> {
        let (steps, dim, range) = match &value {
            Value::Array(array) if let Some((&steps, rest)) = array.shape().split_first() => {
                (steps, rest.iter().product(), range_of(array))
            }
            Value::Sparse(sparse) => {
                let (indices, values) = sparse.joined();
                let least = indices.iter().max().map_or(1, |&last| last.max(0) as usize + 1);
                let (low, high) = range_of(&values);
                (sparse.steps().len(), sparse.dim().unwrap_or(0).max(least), (low.min(0.0), high.max(0.0)))
            }
            _ => (0, 0, (0.0, 0.0)),
        };
        let size = [steps.min(width.max(1)), dim.min(height.max(1))];
        let map = (steps > 0 && dim > 0).then_some(Self { value, steps, dim, range, size });
        map.ok_or_else(|| Problem::absent("this value is no sequence"))
    }

    pub fn facts(&self) -> Json {
        json!({"kind": "heat", "steps": self.steps, "dim": self.dim, "legend": {"range": self.range}})
    }

    /// Calls `visit` with the step and the entry of each stored element, and where that is.
    fn each(&self, steps: Range<usize>, mut visit: impl FnMut(usize, usize, &Array<'_>, usize)) {
        match &self.value {
            Value::Array(array) => {
                let elements = steps.start * self.dim..steps.end * self.dim;
                elements.for_each(|at| visit(at / self.dim, at % self.dim, array, at));
            }
            Value::Sparse(sparse) => {
                for (step, (indices, values)) in sparse.steps().enumerate().take(steps.end).skip(steps.start)
                {
                    (0..indices.len()).for_each(|at| visit(step, indices[at].max(0) as usize, &values, at));
                }
            }
            _ => {}
        }
    }

    /// What a cell has before any element: a sparse vector's zero.
    fn background(&self) -> f64 {
        if matches!(self.value, Value::Sparse(_)) { 0.0 } else { f64::NAN }
    }

    pub fn paint(&self) -> Answer<Picture> {
        let [width, height] = self.size;
        let mut cells = vec![self.background(); width * height];
        self.each(0..self.steps, |step, entry, array, at| {
            let cell = &mut cells[entry * height / self.dim * width + step * width / self.steps];
            *cell = Some(element(array, at)).filter(|&value| is_stronger(value, *cell)).unwrap_or(*cell);
        });
        let colours: Vec<u8> = cells.into_iter().flat_map(|value| scale_colour(value, self.range)).collect();
        Picture::encode([height, width, 4], &colours, false)
    }

    /// The element that a cell shows.
    pub fn cell(&self, column: usize, row: usize) -> Json {
        let covered = |cell: usize, cells: usize, len: usize| {
            let cell = cell.min(cells - 1);
            (cell * len).div_ceil(cells)..((cell + 1) * len).div_ceil(cells)
        };
        let (steps, entries) =
            (covered(column, self.size[0], self.steps), covered(row, self.size[1], self.dim));
        let mut shown = (self.background(), steps.start, entries.start, "0".to_owned());
        self.each(steps, |step, entry, array, at| {
            if entries.contains(&entry) && is_stronger(element(array, at), shown.0) {
                shown = (element(array, at), step, entry, element_text(array, at));
            }
        });
        json!({"step": shown.1, "entry": shown.2, "value": shown.3})
    }
}
