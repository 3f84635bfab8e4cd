//! Dropping the boxes that left the picture, with their rows of other fields.

use std::ops::Range;

use crate::buffer::Buffer;
use crate::column::{Column, Data, row_span};
use crate::error::{Error, Partial};
use crate::schema::{Annotation, Conventions, Field};
use crate::text::counted;

/// Whether each box of each row has an area.
pub(super) struct VisibleBoxes(Vec<Vec<bool>>);

impl VisibleBoxes {
    pub fn of(boxes: &Column) -> Self {
        let (all, offsets) =
            (boxes.elements::<f32>().unwrap_or_default().as_chunks().0, boxes.offsets().unwrap_or_default());
        let has_area = |&[left, top, right, bottom]: &[f32; 4]| right > left && bottom > top;
        Self((0..boxes.len).map(|row| all[row_span(offsets, row)].iter().map(has_area).collect()).collect())
    }

    /// `column` has no more rows than the boxes had.
    pub fn apply(&self, column: Column, field: &Field, boxes: &Field) -> Partial<Column> {
        let has_points = is_per_point(field);
        let checked = column.checked(|column, row| {
            let (found, wanted) = (column.first_dimension(row), self.0[row].len());
            if found == wanted || column.is_missing(row) || (has_points && found.is_multiple_of(wanted)) {
                return Ok(());
            }
            let (rows, name) = (counted(found, "row"), &boxes.name);
            Err(Error::schema(format!(
                "it has {rows} where {name:?} has {wanted}, so they cannot be dropped together"
            ))
            .remedy("Leave it out of along, or declare a shape that has a row for each box"))
        });
        checked.map(
            |column| if self.0.iter().flatten().all(|&kept| kept) { column } else { self.dropped(column) },
        )
    }

    /// What stays of a row whose items, or elements, are `all`.
    fn parts(&self, row: usize, all: Range<usize>) -> impl Iterator<Item = Range<usize>> + Clone + use<'_> {
        let each = all.len().checked_div(self.0[row].len()).unwrap_or(0);
        let kept = self.0[row].iter().enumerate().filter(|(_, kept)| **kept);
        kept.map(move |(nth, _)| all.start + nth * each..all.start + (nth + 1) * each)
    }

    fn dropped(&self, column: Column) -> Column {
        let (len, offsets) = (column.len, column.offsets().unwrap_or_default());
        let parts = |row| self.parts(row, row_span(offsets, row));
        let mut ends = vec![0];
        (0..len).for_each(|row| ends.push(ends[row] + parts(row).map(|it| it.len() as i64).sum::<i64>()));
        let data = match &column.data {
            Data::List { items, .. } => {
                let items = items.joined((0..len).flat_map(parts).map(|part| (&**items, part)));
                Data::List { offsets: ends, items: Box::new(items) }
            }
            &Data::Tensors { dtype, rank, ref values, ref shapes, .. } => {
                let (mut kept, mut shapes) = (Buffer::default(), shapes.clone());
                (0..len)
                    .flat_map(parts)
                    .for_each(|it| kept.extend(&values[it.start * dtype.size()..it.end * dtype.size()]));
                for (row, shape) in shapes.chunks_exact_mut(rank).enumerate() {
                    shape[0] = shape[0].checked_div(self.0[row].len() as i64).unwrap_or(0)
                        * parts(row).count() as i64;
                }
                Data::Tensors { dtype, rank, values: kept, offsets: ends, shapes }
            }
            _ => unreachable!("its first dimension varies"),
        };
        Column::of(len, data).with_missing(column.missing)
    }
}

/// Whether it may have several rows for each box, one after another.
fn is_per_point(field: &Field) -> bool {
    let sibling = format!("{}/x", field.source.rsplit_once('/').unwrap_or_default().0);
    matches!(field.annotation(), Some(Annotation::Keypoints(_)))
        || Conventions::default().of(&sibling).is_some()
}
