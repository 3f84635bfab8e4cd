//! Boxes, keypoints and touches, found by the conventions of the schema, and those that it declares.
//!
//! They go to the page as fractions of the picture, as stored: what is wrong in the data must look wrong.

use std::collections::HashMap;

use serde_json::{Value as Json, json};
use unspool::internal::{BoxFormat, Conventions, Coordinates, SIDES, VISIBILITY, counted};
use unspool::{Dataset, Field, Value};

use crate::cell::{Cell, each_leaf};
use crate::declared::{Declared, is_marks, is_mask, lies_on};
use crate::figure::Figure;
use crate::numbers::each_number;
use crate::source::LoadedRecord;

const MOST_MARKS: usize = 5000;
const MOST_LAYERS: usize = 64;
/// Rounding puts a coordinate this far outside the picture.
const SLACK: f64 = 0.001;
/// A touch and a lift this close are a tap.
const TAP: f64 = 0.04;

/// What a mere `bbox` is taken for. A picture shows whether that is right.
const USUAL_FORMAT: &str = "REL_YXYX";

/// The picture that marks are for.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub field: &'a Field,
    /// Width and height.
    pub size: [f64; 2],
    pub frame: usize,
    /// Whether marks by convention are meant for it.
    pub is_main: bool,
}

/// The width and the height of a figure, if it is a picture.
pub fn size(figure: &Json) -> Option<[f64; 2]> {
    Some([figure["width"].as_f64()?, figure["height"].as_f64()?])
}

/// Whether each frame of a film may have its own.
pub fn move_with_frames(dataset: &Dataset) -> bool {
    let is_declared = |field: &Field| is_marks(field) || (is_mask(field) && Declared::of(field).moves());
    dataset.schema().fields().iter().any(|field| field.has_steps() && is_declared(field))
}

/// The fields that the marks on this one may need. Declared boxes always are, since they drop rows of others.
pub fn needed<'a>(dataset: &'a Dataset, cover: Option<&Field>) -> Vec<&'a str> {
    let fields = dataset.schema().fields();
    let declared: Vec<Declared> = fields.iter().filter(|it| is_marks(it)).map(Declared::of).collect();
    let is_needed = |field: &&Field| {
        let name = field.name();
        is_marks(field)
            || declared.iter().any(|it| it.along().any(|along| along == name) || names_classes(name))
            || cover
                .is_some_and(|cover| is_by_convention(dataset.conventions(), name) || lies_on(field, cover))
    };
    fields.iter().filter(is_needed).map(Field::name).collect()
}

fn names_classes(name: &str) -> bool {
    ["label", "labels", "classes", "category", "categories"].iter().any(|it| name.ends_with(it))
}

fn is_by_convention(conventions: &Conventions, name: &str) -> bool {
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
    layers: Vec<Json>,
    notes: Vec<String>,
    warnings: Vec<String>,
    reversed: usize,
    outside: usize,
}

/// Null if the record has none.
pub fn find(record: &LoadedRecord, dataset: &Dataset, target: Option<Target<'_>>) -> Json {
    let cells = record.cells().map(|cell| (cell.field.name(), cell)).collect();
    let (boxes, points, layers, notes, warnings) = Default::default();
    let mut marks = Marks { cells, boxes, points, layers, notes, warnings, reversed: 0, outside: 0 };
    let stated = ["width", "height"].map(|side| marks.numbers(&format!("image/{side}")).pop());
    let (size, is_main) = target.map_or((stated, true), |it| (it.size.map(Some), it.is_main));
    for cell in record.cells() {
        match target {
            Some(target) if is_marks(cell.field) => marks.declared(&cell, dataset, target),
            _ if is_main && !is_marks(cell.field) => {
                marks.by_convention(cell.field.name(), dataset.conventions(), size)
            }
            _ => {}
        }
        target.inspect(|target| marks.layers(&cell, *target));
    }
    let touch = if is_main { marks.touch() } else { Json::Null };
    for (count, what) in
        [(marks.reversed, "with a minimum above its maximum"), (marks.outside, "outside the image")]
    {
        marks.warnings.extend((count > 0).then(|| format!("{} {what}", counted(count, "mark"))));
    }
    let Marks { mut boxes, mut points, mut layers, mut notes, warnings, .. } = marks;
    if [&boxes, &points, &layers].iter().all(|it| it.is_empty())
        && touch.is_null()
        && warnings.len() + notes.len() == 0
    {
        return Json::Null;
    }
    for (list, most, what) in [
        (&mut boxes, MOST_MARKS, "boxes"),
        (&mut points, MOST_MARKS, "points"),
        (&mut layers, MOST_LAYERS, "masks"),
    ] {
        notes.extend((list.len() > most).then(|| format!("Only the first {most} {what} are drawn")));
        list.truncate(most);
    }
    json!({"boxes": boxes, "points": points, "layers": layers, "touch": touch, "notes": notes, "warnings": warnings, "size": size})
}

fn numbers_of(value: Value<'_>) -> Vec<f64> {
    let mut numbers = Vec::new();
    each_leaf(value, &mut |leaf| {
        if let Value::Array(array) = leaf {
            each_number(array.dtype(), array.bytes(), |number| numbers.push(number));
        }
    });
    numbers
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
        let stored = self.cells.get(name).filter(|cell| !is_marks(cell.field));
        stored.map(|cell| numbers_of(cell.value.clone())).unwrap_or_default()
    }

    fn by_convention(&mut self, name: &str, conventions: &Conventions, size: [Option<f64>; 2]) {
        match conventions.of(name) {
            Some(Coordinates::Side { prefix, is_relative: true }) if name.ends_with(SIDES[0]) => {
                self.corners(prefix)
            }
            Some(Coordinates::Axis(prefix)) if name.ends_with('x') => self.keypoints(prefix),
            Some(Coordinates::Boxes(Some(format)))
                if let Some(prefix) =
                    name.strip_suffix("positions").filter(|_| conventions.tfds_format(name).is_none()) =>
            {
                self.rows(name, format, size, (prefix, &["text", "ui_types"]));
            }
            Some(Coordinates::Boxes(_)) => {
                self.tfds_boxes(name, conventions.tfds_format(name).unwrap_or(USUAL_FORMAT), size)
            }
            _ => {}
        }
    }

    /// Boxes or keypoints that the engine has moved into the pixels of their image.
    fn declared(&mut self, cell: &Cell<'_>, dataset: &Dataset, target: Target<'_>) {
        let (declared, name) = (Declared::of(cell.field), cell.field.name());
        let [width, height] =
            match (declared.like().and_then(|it| dataset.schema().field(it)), declared.is_relative()) {
                (Some(like), _) if like.name() == target.field.name() => target.size,
                (Some(like), _) if lies_on(target.field, like) => {
                    Declared::of(like).size().unwrap_or(target.size)
                }
                (None, Some(true)) if target.is_main && !Declared::of(target.field).moves() => [1.0; 2],
                (None, Some(false)) if target.is_main && !Declared::of(target.field).moves() => target.size,
                _ => return,
            };
        let numbers = numbers_of(cell.at_step(target.frame).value);
        if cell.field.encoding() == Some("keypoints") {
            for &[x, y, visibility] in numbers.as_chunks().0 {
                self.push_point([x / width, y / height], visibility, String::new());
            }
            return;
        }
        let rows = numbers.as_chunks().0;
        let named = dataset.schema().fields().iter().map(Field::name).filter(|it| names_classes(it));
        let candidates = named.chain(declared.along()).filter_map(|name| self.cells.get(name));
        let lists = candidates.filter(|it| {
            !is_marks(it.field) && it.field.shape().len() == 1 + usize::from(it.field.has_steps())
        });
        let labels = lists.map(|it| it.at_step(target.frame).texts()).find(|list| list.len() == rows.len());
        let mut empty = 0;
        for (at, &[left, top, right, bottom]) in rows.iter().enumerate() {
            if declared.like().is_some() && (left == right || top == bottom) {
                empty += 1;
            } else {
                let label = labels.as_ref().map(|it| it[at].clone()).unwrap_or_default();
                self.push_box([left / width, top / height, right / width, bottom / height], label);
            }
        }
        self.notes.extend((empty > 0).then(|| format!("{name} has {empty} with no area in this image")));
    }

    /// The masks that lie on the picture, each as its field and its item.
    fn layers(&mut self, cell: &Cell<'_>, target: Target<'_>) {
        let name = cell.field.name();
        let is_by_convention = name.ends_with("object/mask")
            && target.is_main
            && !is_mask(target.field)
            && !Declared::of(target.field).moves();
        if !is_by_convention && !lies_on(cell.field, target.field) {
            return;
        }
        let items = match cell.figure() {
            Some(Figure::Picture) => 0..1,
            Some(Figure::Frames(count)) if target.field.has_steps() => {
                target.frame..count.min(target.frame + 1)
            }
            Some(Figure::Frames(count)) => 0..count,
            _ => 0..0,
        };
        self.layers.extend(items.map(|item| json!({"field": name, "item": item})));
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
            self.push_point([x[at], y[at]], visibility.get(at).copied().unwrap_or(2.0), label);
        }
    }

    fn push_point(&mut self, place: [f64; 2], visibility: f64, label: String) {
        if visibility != 0.0 && !place.iter().any(|it| it.is_nan()) {
            self.outside += usize::from(!is_inside(&place));
            self.points.push(json!([rounded(place[0]), rounded(place[1]), visibility == 1.0, label]));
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
    fn touch(&mut self) -> Json {
        let is_place = |place: &[f64; 2]| *place != [-1.0; 2] && place.iter().all(|it| it.is_finite());
        let place = |name| <[f64; 2]>::try_from(self.numbers(name)).ok().filter(is_place);
        let Some([y, x]) = place("results/yx_touch") else { return Json::Null };
        let lift = place("results/yx_lift").filter(|lift| (lift[0] - y).hypot(lift[1] - x) > TAP);
        self.outside += usize::from(![[y, x]].iter().chain(&lift).all(|it| is_inside(it)));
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
