//! Fields as the schema states them. Values are read only to learn what bytes hold.

use std::ops::Range;

use super::Columnar;
use super::fields::Kind;
use crate::codec::{has_palette, sniff};
use crate::column::{Column, Data, span};
use crate::error::Partial;
use crate::limits::Limits;
use crate::record::{Run, RunByRun, Surveyor};
use crate::schema::arrow_types::is_ordered_text;
use crate::schema::{DType, Dim, FieldPlace, FieldSurvey, Stream, Survey};

/// The rows that decide whether a column of bytes is worth looking at.
const FIRST_ROWS: usize = 256;

pub(crate) trait HasCategories: Columnar {
    /// The dictionary of a root that is an ordered one of strings, with the values that no row has.
    fn categories(&self, root: usize) -> Option<Vec<String>>;
}

pub(crate) fn surveyor<C: HasCategories>(limits: Limits) -> Box<dyn Surveyor> {
    RunByRun::boxed(|run, limits, _| Partial::whole(survey::<C>(run, limits)), limits)
}

fn survey<C: HasCategories>(run: &Run, limits: &Limits) -> Survey {
    let ((group, rows), records) = (C::of(run), run.len() as u64);
    let arrow = Some(group.fields().schema.clone());
    let mut survey = Survey { records, structured: records, arrow, ..Survey::default() };
    for (index, root) in group.fields().columns().iter().enumerate() {
        let has_bytes = !rows.is_empty() && root.fields.iter().any(|field| field.dtype == DType::Bytes);
        let find = || is_plain(group, index, limits);
        let looks = has_bytes
            && !match group.fields().process == std::process::id() {
                true => *root.is_plain.get_or_init(find),
                // After a `fork`, the thread that was finding it does not exist.
                false => root.is_plain.get().copied().unwrap_or_else(find),
            };
        let missing = if rows.is_empty() { Some(0) } else { group.missing(index, &rows) };
        // Damage is left to reading, which may not want this column.
        let has_long_integers = !rows.is_empty() && root.kinds.contains(&Kind::LongIntegers);
        let parts = if looks || has_long_integers || missing.is_none() {
            group.take(index, rows.clone()).good
        } else {
            Vec::new()
        };
        for (nth, field) in root.fields.iter().enumerate() {
            let (mut observed, mut field) = (FieldSurvey::default(), Box::new(field.clone()));
            let asks_palette =
                field.decoded_as.as_ref().is_some_and(|it| it.as_image().is_some() && it.dims.is_none());
            observed.present = records - missing.unwrap_or(0).min(records);
            for (column, rows) in parts.iter().map(|(decoded, rows)| (&decoded.columns[nth], rows.clone())) {
                observed.present -=
                    rows.clone().filter(|&row| missing.is_none() && column.is_missing(row)).count() as u64;
                // Nulls among the items made a plain list of one of fixed size.
                if let ([dim], Data::List { items, .. }) = (&mut field.dims[..], &column.data)
                    && (field.steps, matches!(items.data, Data::Dense { .. })) == (0, true)
                {
                    *dim = Dim::Any;
                }
                let is_integer =
                    |digits: &[u8]| str::from_utf8(digits).is_ok_and(|it| it.parse::<i64>().is_ok());
                if root.kinds[nth] == Kind::LongIntegers
                    && !strings(column, rows.clone(), true).all(is_integer)
                {
                    field.decoded_as = None;
                }
                for bytes in strings(column, rows, false).filter(|_| looks) {
                    if asks_palette && observed.content.has_palettes != Some(false) {
                        observed.content.has_palettes = Some(has_palette(bytes));
                    }
                    observed.content.count(1);
                    sniff(bytes, limits).into_iter().for_each(|guess| observed.content.note(guess));
                }
            }
            if !rows.is_empty() && is_ordered_text(&root.arrow) {
                observed.categories = group.categories(index);
            }
            observed.is_untyped = root.kinds[nth] == Kind::Untyped;
            if !observed.is_untyped {
                observed.see(Some(if field.dtype.is_string() { DType::Bytes } else { field.dtype }), 1);
            }
            if field.is_sparse {
                observed.see_stream(Stream {
                    dtype: field.dtype,
                    sparse: Some(true),
                    dim: field.dims[0].fixed(),
                });
            }
            let place = if field.is_feature_list { FieldPlace::Steps } else { FieldPlace::Value };
            let name = field.name.clone();
            observed.stored_field = Some(field).filter(|it| !observed.is_untyped || it.rank() > 0);
            survey.fields.insert((name, place), observed);
        }
    }
    survey
}

fn is_plain(group: &impl Columnar, root: usize, limits: &Limits) -> bool {
    let Some(first) = group.first_rows(root, FIRST_ROWS) else { return true };
    let Ok(decoded) = first else { return false };
    let mut all =
        decoded.columns.iter().flat_map(|column| strings(column, 0..column.len(), false)).peekable();
    all.peek().is_some() && all.all(|bytes| sniff(bytes, limits).is_none())
}

/// The bytes, or else the texts, in these rows that are not empty.
fn strings(mut column: &Column, mut rows: Range<usize>, are_texts: bool) -> impl Iterator<Item = &[u8]> {
    while let Data::List { offsets, items } = &column.data {
        (rows, column) = (span(offsets, rows), items);
    }
    let bytes = move |row| match &column.data {
        Data::Strings { text, values, offsets } if *text == are_texts => {
            Some(&values[span(offsets, row..row + 1)])
        }
        _ => None,
    };
    rows.map_while(bytes).filter(|bytes| !bytes.is_empty())
}
