//! Boxes, keypoints and touches, found by the conventions of the schema.
//!
//! They go to the page as fractions of the picture, as stored: what is wrong in the data must look wrong.

use std::collections::HashMap;

use serde_json::{Value as Json, json};
use unspool::Value;
use unspool::internal::{BoxFormat, Conventions, Coordinates, SIDES, VISIBILITY, counted};

use crate::cell::{Cell, each_leaf};
use crate::histogram::each_number;
use crate::source::LoadedRecord;

const MOST_MARKS: usize = 5000;
/// Rounding puts a coordinate this far outside the picture.
const SLACK: f64 = 0.001;
/// A touch and a lift this close are a tap.
const TAP: f64 = 0.04;

/// What a mere `bbox` is taken for. A picture shows whether that is right.
const USUAL_FORMAT: &str = "REL_YXYX";

/// Whether the marks may need this field.
pub fn needs(conventions: &Conventions, name: &str) -> bool {
    let is_label = |(parent, last): (&str, &str)| {
        ["label", "type"].contains(&last) && (parent == "objects" || conventions.has_boxes_under(parent))
    };
    let beside = ["object/bbox/", "object/class/", "object/parts/", "object/keypoint/", "ui_annotations_"];
    conventions.of(name).is_some()
        || name.rsplit_once('/').is_some_and(is_label)
        || beside.iter().any(|part| name.contains(part))
        || ["image/height", "image/width"].contains(&name)
}

struct Marks<'a> {
    cells: HashMap<&'a str, Cell<'a>>,
    boxes: Vec<Json>,
    points: Vec<Json>,
    notes: Vec<String>,
    warnings: Vec<String>,
    reversed: usize,
    outside: usize,
}

/// Null if the record has none. `facts` has the picture's width and height, if there is one.
pub fn find(record: &LoadedRecord, conventions: &Conventions, facts: &Json) -> Json {
    let cells = record
        .cells()
        .filter(|cell| needs(conventions, cell.field.name()))
        .map(|cell| (cell.field.name(), cell));
    let (boxes, points, notes, warnings) = Default::default();
    let mut marks = Marks { cells: cells.collect(), boxes, points, notes, warnings, reversed: 0, outside: 0 };
    let size = ["width", "height"]
        .map(|side| facts[side].as_f64().or(marks.numbers(&format!("image/{side}")).pop()));
    // Those that are declared as boxes or keypoints are no longer as stored.
    for name in record
        .cells()
        .map(|it| it.field)
        .filter(|it| !matches!(it.encoding(), Some("boxes" | "keypoints")))
        .map(|it| it.name())
    {
        match conventions.of(name) {
            Some(Coordinates::Side { prefix, is_relative: true }) if name.ends_with(SIDES[0]) => {
                marks.corners(prefix)
            }
            Some(Coordinates::Axis(prefix)) if name.ends_with('x') => marks.keypoints(prefix),
            Some(Coordinates::Boxes(Some(format)))
                if let Some(prefix) =
                    name.strip_suffix("positions").filter(|_| conventions.tfds_format(name).is_none()) =>
            {
                marks.rows(name, format, size, (prefix, &["text", "ui_types"]));
            }
            Some(Coordinates::Boxes(_)) => {
                marks.tfds_boxes(name, conventions.tfds_format(name).unwrap_or(USUAL_FORMAT), size)
            }
            _ => {}
        }
    }
    let touch = marks.touch();
    for (count, what) in
        [(marks.reversed, "with a minimum above its maximum"), (marks.outside, "outside the picture")]
    {
        marks.warnings.extend((count > 0).then(|| format!("{} {what}", counted(count, "mark"))));
    }
    let Marks { mut boxes, mut points, mut notes, warnings, .. } = marks;
    if boxes.is_empty() && points.is_empty() && touch.is_null() && warnings.is_empty() {
        return Json::Null;
    }
    notes.extend(
        (boxes.len().max(points.len()) > MOST_MARKS)
            .then(|| format!("Only the first {MOST_MARKS} are drawn")),
    );
    boxes.truncate(MOST_MARKS);
    points.truncate(MOST_MARKS);
    json!({"boxes": boxes, "points": points, "touch": touch, "notes": notes, "warnings": warnings, "size": size})
}

fn is_inside(fractions: &[f64]) -> bool {
    fractions.iter().all(|it| (-SLACK..=1.0 + SLACK).contains(it))
}

/// Finer than any picture, and short in JSON.
fn rounded(fraction: f64) -> f64 {
    (fraction * 1e5).round() / 1e5
}

impl Marks<'_> {
    fn numbers(&self, name: &str) -> Vec<f64> {
        let mut numbers = Vec::new();
        each_leaf(self.cells.get(name).map_or(Value::Missing, |cell| cell.value.clone()), &mut |leaf| {
            if let Value::Array(array) = leaf {
                each_number(array.dtype(), array.bytes(), |number| numbers.push(number));
            }
        });
        numbers
    }

    /// For each of `count` objects, the first text that one of these fields has.
    fn labels(&self, prefix: &str, names: &[&str], count: usize) -> Vec<String> {
        let texts =
            names.iter().filter_map(|name| self.cells.get(&*format!("{prefix}{name}")).map(Cell::texts));
        let lists: Vec<_> = texts.filter(|list| list.len() == count).collect();
        let first = |at: usize| lists.iter().map(|list| &list[at]).find(|text| !text.is_empty()).cloned();
        (0..count).map(|at| first(at).unwrap_or_default()).collect()
    }

    /// The lists, and the length of the shortest.
    fn parallel<const N: usize>(&mut self, prefix: &str, names: [&str; N]) -> ([Vec<f64>; N], usize) {
        let lists = names.map(|name| self.numbers(&format!("{prefix}{name}")));
        let count = lists.iter().map(Vec::len).min().unwrap_or(0);
        if lists.iter().any(|list| list.len() != count) {
            self.warnings.push(format!("{prefix}{{{}}} differ in length", names.join(",")));
        }
        (lists, count)
    }

    /// Left, top, right and bottom.
    fn push_box(&mut self, edges: [f64; 4], label: String) {
        let (is_reversed, is_outside) = (edges[0] > edges[2] || edges[1] > edges[3], !is_inside(&edges));
        self.reversed += usize::from(is_reversed);
        self.outside += usize::from(is_outside);
        self.boxes
            .push(json!({"edges": edges.map(rounded), "label": label, "odd": is_reversed || is_outside}));
    }

    /// visipedia and the Object Detection API.
    fn corners(&mut self, prefix: &str) {
        let (lists, count) = self.parallel(prefix, SIDES);
        let labels = self.labels(
            prefix.trim_end_matches("bbox/"),
            &["class/text", "bbox/text", "class/label", "bbox/label"],
            count,
        );
        for (at, label) in labels.into_iter().enumerate() {
            self.push_box(lists.each_ref().map(|list| list[at]), label);
        }
    }

    fn keypoints(&mut self, prefix: &str) {
        let ([x, y], count) = self.parallel(prefix, ["x", "y"]);
        let visibility = VISIBILITY.map(|name| self.numbers(&format!("{prefix}{name}"))).concat();
        for (at, label) in self.labels(prefix, &["text"], count).into_iter().enumerate() {
            let (place, visibility) = ([x[at], y[at]], visibility.get(at).copied().unwrap_or(2.0));
            if visibility != 0.0 && !place.iter().any(|it| it.is_nan()) {
                self.outside += usize::from(!is_inside(&place));
                self.points.push(json!([rounded(place[0]), rounded(place[1]), visibility == 1.0, label]));
            }
        }
    }

    /// A field with four numbers for each box, and the prefix and names of their labels. Gives their number.
    fn rows(
        &mut self,
        name: &str,
        format: BoxFormat,
        size: [Option<f64>; 2],
        (prefix, labels): (&str, &[&str]),
    ) -> usize {
        let numbers = self.numbers(name);
        let (rows, rest) = numbers.as_chunks();
        self.warnings
            .extend((!rest.is_empty()).then(|| format!("{name} does not have four numbers for each box")));
        let [width, height] = if format.relative { [1.0; 2] } else { size.map(|it| it.unwrap_or(f64::NAN)) };
        for (row, label) in rows.iter().zip(self.labels(prefix, labels, rows.len())) {
            let [left, top, right, bottom] = format.order.edges(*row);
            self.push_box([left / width, top / height, right / width, bottom / height], label);
        }
        rows.len()
    }

    /// Other actions than a touch have -1 here.
    fn touch(&self) -> Json {
        let place = |name| <[f64; 2]>::try_from(self.numbers(name)).ok().filter(|it| is_inside(it));
        let Some([y, x]) = place("results/yx_touch") else { return Json::Null };
        let lift = place("results/yx_lift").filter(|lift| (lift[0] - y).hypot(lift[1] - x) > TAP);
        json!({"from": [x, y], "to": lift.map(|[y, x]| [x, y])})
    }

    /// TFDS.
    fn tfds_boxes(&mut self, name: &str, order: &str, size: [Option<f64>; 2]) {
        let Some(format) = BoxFormat::of_tfds(order) else {
            return self.warnings.push(format!("{name} has the unknown format {order}"));
        };
        let parent = &name[..name.rfind('/').map_or(0, |at| at + 1)];
        if self.rows(name, format, size, (parent, &["label", "type"])) > 0 {
            self.notes.push(format!("{name} is read as {order}"));
        }
    }
}
