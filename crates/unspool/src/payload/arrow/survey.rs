//! Fields as the schema states them. Values are read only to learn what bytes hold.

use std::ops::Range;

use arrow_schema::DataType;

use super::Columnar;
use crate::codec::sniff;
use crate::column::{Column, Data, span};
use crate::error::Partial;
use crate::limits::Limits;
use crate::record::{Run, RunByRun, Surveyor};
use crate::schema::{DType, FieldPlace, FieldSurvey, Stream, Survey};

/// The rows that decide whether a column of bytes is worth looking at.
const FIRST_ROWS: usize = 256;

pub(crate) fn surveyor<C: Columnar>(limits: Limits) -> Box<dyn Surveyor> {
    RunByRun::boxed(|run, limits, _| Partial::whole(survey::<C>(run, limits)), limits)
}

fn survey<C: Columnar>(run: &Run, limits: &Limits) -> Survey {
    let ((group, rows), records) = (C::of(run), run.len() as u64);
    let mut survey = Survey { records, structured: records, ..Survey::default() };
    for (index, root) in group.fields().roots.iter().enumerate() {
        let has_bytes = !rows.is_empty() && root.fields.iter().any(|field| field.dtype == DType::Bytes);
        let looks = has_bytes && !root.is_plain.get_or_init(|| is_plain(group, index, limits));
        let missing = if rows.is_empty() { Some(0) } else { group.missing(index, &rows) };
        // Damage is left to reading, which may not want this column.
        let parts =
            if looks || missing.is_none() { group.take(index, rows.clone()).good } else { Vec::new() };
        for (nth, field) in root.fields.iter().enumerate() {
            let mut observed = FieldSurvey::default();
            observed.present = records - missing.unwrap_or(0).min(records);
            for (column, rows) in parts.iter().map(|(decoded, rows)| (&decoded.columns[nth], rows.clone())) {
                observed.present -=
                    rows.clone().filter(|&row| missing.is_none() && column.is_missing(row)).count() as u64;
                for bytes in strings(column, rows).filter(|_| looks) {
                    observed.content.count(1);
                    sniff(bytes, limits).into_iter().for_each(|guess| observed.content.note(guess));
                }
            }
            // A column of nulls says nothing against the type that other files give it.
            if *root.arrow.data_type() != DataType::Null {
                observed.see(Some(if field.dtype.is_string() { DType::Bytes } else { field.dtype }), 1);
                observed.stored_field = Some(Box::new(field.clone()));
            }
            if field.is_sparse {
                observed.see_stream(Stream {
                    dtype: field.dtype,
                    sparse: Some(true),
                    dim: field.dims[0].fixed(),
                });
            }
            let place = if field.is_feature_list { FieldPlace::Steps } else { FieldPlace::Value };
            survey.fields.insert((field.name.clone(), place), observed);
        }
    }
    survey
}

fn is_plain(group: &impl Columnar, root: usize, limits: &Limits) -> bool {
    let Some(first) = group.first_rows(root, FIRST_ROWS) else { return true };
    let Ok(decoded) = first else { return false };
    let mut all = decoded.columns.iter().flat_map(|column| strings(column, 0..column.len())).peekable();
    all.peek().is_some() && all.all(|bytes| sniff(bytes, limits).is_none())
}

/// The bytes in these rows that are not empty.
fn strings(mut column: &Column, mut rows: Range<usize>) -> impl Iterator<Item = &[u8]> {
    while let Data::List { offsets, items } = &column.data {
        (rows, column) = (span(offsets, rows), items);
    }
    let bytes = move |row| match &column.data {
        Data::Strings { text: false, values, offsets } => Some(&values[span(offsets, row..row + 1)]),
        _ => None,
    };
    rows.map_while(bytes).filter(|bytes| !bytes.is_empty())
}
