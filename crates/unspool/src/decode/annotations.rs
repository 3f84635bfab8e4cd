//! Boxes, keypoints and geometry, from stored numbers and the placement of their image.

use super::views::Following;
use crate::buffer::Buffer;
use crate::codec::Placement;
use crate::column::{Column, Data, Value, mark};
use crate::error::{Error, Partial, Result};
use crate::schema::{Annotation, BoxOrder, Boxes, DType, Derived, Field, Keypoints, SIDES};
use crate::text::{counted, shape_text};

/// COCO's mark for a point that can be seen.
const VISIBLE: f64 = 2.0;
/// No fraction of an image is this large, and hardly any box in pixels has all its numbers below.
const MOST_RELATIVE: f64 = 4.0;

/// The numbers of one value, whatever their dtype.
#[derive(Default)]
struct Numbers {
    all: Vec<f64>,
    shape: Vec<usize>,
}

impl Numbers {
    fn of(value: &Value<'_>) -> Result<Self> {
        if *value == Value::Missing {
            return Ok(Self::default());
        }
        let mut elements = Buffer::default();
        let (shape, dtype) = value.gather_array(&mut elements)?;
        Ok(Self { all: (0..).map_while(|at| Some(dtype?.number(&elements, at)?.to_f64())).collect(), shape })
    }
}

/// `parts` has a column for each of the field's parts, and then for its objects. All have `len` rows.
pub(super) fn finish(
    field: &Field,
    derived: &Derived,
    annotation: &Annotation,
    (len, parts): (usize, &[Column]),
    following: Option<Following<'_>>,
) -> Partial<Column> {
    let placement = |place| following?.lead(place);
    if let Annotation::Geometry(_) = annotation {
        return Partial::whole(geometry(field, (0..len).map(|row| placement((row, 0)))));
    }
    let (values, nestings): (Vec<_>, Vec<_>) = parts.iter().map(|it| it.unnested(field.steps)).unzip();
    let (mut rows, mut offsets) = (Buffer::default(), vec![0]);
    let width = field.dims[1].fixed().unwrap_or(1);
    let outcome = (0..values[0].len()).try_for_each(|index| {
        let place = nestings[0].row_of(index);
        let numbers = values.iter().zip(&nestings).map(|(values, nesting)| match values.get(index) {
            Some(value) if nesting.row_of(index) == place => Numbers::of(value),
            _ => Err(Error::schema("its stored fields differ in their number of steps")),
        });
        let (numbers, placement) = (numbers.collect::<Result<Vec<_>>>()?, placement(place));
        let found = match annotation {
            Annotation::Keypoints(options) => keypoints(options, derived, &numbers, placement)?.concat(),
            Annotation::Boxes(options) => boxes(options, &numbers, placement)?.concat(),
            Annotation::Geometry(_) => Vec::new(),
        };
        found.iter().for_each(|&number| rows.push(number as f32));
        offsets.push((rows.len() / 4 / width) as i64);
        Ok(())
    });
    let rows = Column::of(
        rows.len() / 4 / width,
        Data::Dense { dtype: DType::Float32, shape: vec![width], values: rows },
    );
    nestings[0].around(Partial { good: Column::list(offsets, rows), error: outcome.err() })
}

/// A record without a picture has zeros, which are missing if the picture is.
fn geometry(field: &Field, placements: impl ExactSizeIterator<Item = Option<Placement>>) -> Column {
    let (len, mut values, mut missing) = (placements.len(), Buffer::default(), Vec::new());
    let stays_missing =
        field.follows.iter().all(|image| image.default.as_ref().is_none_or(|it| it.is_null()));
    for (row, placement) in placements.enumerate() {
        if placement.is_none() && stays_missing {
            mark(&mut missing, row);
        }
        let [x, y] = placement.map(|it| it.map(false)).unwrap_or_default();
        values.extend(&[x[0], 0.0, x[1], 0.0, y[0], y[1]].map(|number| number as f32));
    }
    Column::of(len, Data::Dense { dtype: DType::Float32, shape: vec![2, 3], values }).with_missing(missing)
}

/// The rows of lists that each hold one column.
fn zipped<const N: usize>(lists: [&[f64]; N], names: [&str; N]) -> Result<Vec<[f64; N]>> {
    if let Some(other) = (1..N).find(|&nth| lists[nth].len() != lists[0].len()) {
        let (first, count) = (counted(lists[0].len(), "value"), lists[other].len());
        return Err(Error::schema(format!("{} has {first}, but {} has {count}", names[0], names[other])));
    }
    Ok((0..lists[0].len()).map(|at| lists.map(|list| list[at])).collect())
}

fn check_fractions(relative: Option<bool>, numbers: &[f64]) -> Result<()> {
    match numbers.iter().find(|it| relative == Some(true) && it.is_finite() && **it > MOST_RELATIVE) {
        Some(number) => {
            Err(Error::schema(format!("it has the coordinate {number} where fractions are expected"))
                .remedy("Give relative=False if they are pixels"))
        }
        None => Ok(()),
    }
}

/// One that has nothing in the picture has no area.
fn boxes(options: &Boxes, numbers: &[Numbers], placement: Option<Placement>) -> Result<Vec<[f64; 4]>> {
    let mut boxes = match numbers {
        [a, b, c, d] => zipped([a, b, c, d].map(|it| &it.all[..]), SIDES)?,
        _ => match (numbers[0].all.as_chunks(), &numbers[0].shape[..]) {
            (([], []), _) => Vec::new(),
            ((rows, []), [_] | [.., 4]) => rows.to_vec(),
            (_, shape) => {
                return Err(Error::schema(format!(
                    "the shape {} does not have four numbers for each box",
                    shape_text(shape)
                )));
            }
        },
    };
    boxes.iter_mut().for_each(|it| *it = options.order.unwrap_or(BoxOrder::Xyxy).edges(*it));
    if options.like.is_none() {
        return Ok(boxes);
    }
    let Some(placement) = placement else { return Ok(vec![[0.0; 4]; boxes.len()]) };
    check_fractions(options.relative, boxes.as_flattened())?;
    let (map, picture, [height, width]) =
        (placement.map(options.relative == Some(true)), placement.picture(), placement.size());
    for edges in &mut boxes {
        let spans = [0, 1].map(|axis| {
            let [first, second] = [edges[axis], edges[axis + 2]].map(|at| map[axis][0] * at + map[axis][1]);
            if map[axis][0] < 0.0 { [second, first] } else { [first, second] }
        });
        let clipped = |bounds: [[f64; 2]; 2]| {
            [0, 1].map(|axis| {
                let [least, most] = bounds[axis];
                let start = spans[axis][0].max(least).min(most);
                [start, if spans[axis][0].is_nan() { start } else { spans[axis][1].max(start).min(most) }]
            })
        };
        let mut kept = clipped(picture);
        if kept.iter().all(|[start, end]| end > start) {
            kept = clipped([[0.0, width as f64], [0.0, height as f64]]);
        }
        *edges = [kept[0][0], kept[1][0], kept[0][1], kept[1][1]];
    }
    Ok(boxes)
}

/// The points, and how many of them an object has if the shape says so.
fn stored_points(derived: &Derived, numbers: &[Numbers]) -> Result<(Vec<[f64; 3]>, Option<usize>)> {
    let Numbers { all, shape } = &numbers[0];
    if let [x, y, rest @ ..] = &numbers[..derived.parts.len()] {
        // Some writers leave out the visibility of a record whose points are all seen.
        let visible = vec![VISIBLE; x.all.len()];
        let visibility = rest.first().map(|it| &it.all).filter(|it| !it.is_empty()).unwrap_or(&visible);
        return Ok((
            zipped([&x.all, &y.all, visibility], ["x", "y", "the visibility"])?,
            shape.get(1).copied(),
        ));
    }
    let pairs = || all.as_chunks().0.iter();
    let triples = all.as_chunks::<3>().0;
    let is_marked = || triples.iter().all(|point| [0.0, 1.0, 2.0].contains(&point[2]));
    Ok(match shape[..] {
        _ if all.is_empty() => (Vec::new(), None),
        [.., 2] if derived.is_y_first => (pairs().map(|&[y, x]| [x, y, VISIBLE]).collect(), Some(1)),
        [.., 2] => (pairs().map(|&[x, y]| [x, y, VISIBLE]).collect(), shape.get(2).map(|_| shape[1])),
        [.., 3] => (triples.to_vec(), shape.get(2).map(|_| shape[1])),
        // COCO's: x, y and the visibility of one point after another, in a list for each object or for all.
        [last] | [_, last] if last.is_multiple_of(3) && is_marked() => {
            (triples.to_vec(), shape.get(1).map(|_| last / 3))
        }
        _ => {
            return Err(Error::schema(format!("the shape {} does not tell the points apart", shape_text(shape)))
                .remedy("Give the source as tensor(name, shape=(None, 2)) for x and y, or (None, 3) with a visibility"));
        }
    })
}

fn keypoints(
    options: &Keypoints,
    derived: &Derived,
    numbers: &[Numbers],
    placement: Option<Placement>,
) -> Result<Vec<[f64; 3]>> {
    let (mut points, each) = stored_points(derived, numbers)?;
    if options.like.is_none() || points.is_empty() {
        return Ok(points);
    }
    let Some(placement) = placement else { return Ok(vec![[0.0; 3]; points.len()]) };
    let (map, picture) = (placement.map(options.relative == Some(true)), placement.picture());
    for point in &mut points {
        if point[2] != 0.0 {
            check_fractions(options.relative, &point[..2])?;
        }
        let [x, y] = [0, 1].map(|axis| map[axis][0] * point[axis] + map[axis][1]);
        // As they are delivered, so that rounding puts no point on an edge outside.
        let is_inside =
            |at: f64, [least, most]: [f64; 2]| (least as f32..=most as f32).contains(&(at as f32));
        *point = match () {
            () if !(x.is_finite() && y.is_finite()) => [0.0; 3],
            () => [x, y, if is_inside(x, picture[0]) && is_inside(y, picture[1]) { point[2] } else { 0.0 }],
        };
    }
    let pairs = options.swap.as_deref().unwrap_or_default();
    let Some(&last) = pairs.iter().flatten().max() else { return Ok(points) };
    // Also where this record is not flipped, so that an error does not depend on the draw.
    let objects =
        derived.objects.as_ref().zip(numbers.last()).map_or(1, |((_, per), it)| (it.all.len() / per).max(1));
    if each.is_none() && !points.len().is_multiple_of(objects) {
        let points = counted(points.len(), "point");
        return Err(Error::schema(format!(
            "swap needs as many points for each object, but {objects} have {points}"
        )));
    }
    let each = each.unwrap_or(points.len() / objects);
    if last >= each {
        return Err(Error::schema(format!(
            "swap names the point {last}, but an object has {}",
            counted(each, "point")
        )));
    }
    for object in points.chunks_exact_mut(each).filter(|_| placement.flip) {
        pairs.iter().for_each(|&[left, right]| object.swap(left, right));
    }
    Ok(points)
}
