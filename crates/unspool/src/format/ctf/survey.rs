//! Which streams there are, of which kind and width. The file has no schema.

use super::line::{Event, check_name, each_line, tokens, width};
use crate::buffer::Buffer;
use crate::error::{ErrorKind, Partial};
use crate::limits::Limits;
use crate::record::Run;
use crate::schema::{DType, FieldPlace, Stream, Survey};

pub(super) fn survey(run: &Run, limits: &Limits, scratch: &mut Buffer) -> Partial<Survey> {
    let mut survey = Survey::default();
    let read = each_line(std::slice::from_ref(run), scratch, |event| {
        let Event::Line(line) = event else { return Ok(()) };
        line.samples().try_for_each(|(name, values)| {
            let observed =
                survey.fields.entry((check_name(name)?.to_owned(), FieldPlace::Value)).or_default();
            let known = observed.stream.and_then(|stream| stream.dim);
            let (sparse, dim) = match tokens(values).next() {
                None => (None, None),
                Some(first) if first.contains(&b':') => (Some(true), None),
                Some(_) if known >= Some(count_numbers(values)) => (Some(false), known),
                // A malformed sample must not widen the stream, which would pad all the others.
                Some(_) => width(values).map_or((None, None), |width| (Some(false), Some(width))),
            };
            observed.see_stream(Stream { dtype: DType::Float32, sparse, dim });
            limits.check_fields(survey.fields.len())
        })
    });
    if read.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::Limit) {
        survey.fields.clear();
    }
    read.map(|records| {
        let records = records as u64;
        // A sequence that lacks a stream has no steps of it.
        survey.fields.values_mut().for_each(|observed| observed.present = records);
        Survey { records, structured: records, ..survey }
    })
}

/// What [`width`] gives for a sound sample, without parsing it.
fn count_numbers(values: &[u8]) -> usize {
    let is_joint = |pair: &&[u8]| matches!(pair, [b'0'..=b'9' | b'.', b'-' | b'+']);
    tokens(values).count() + values.windows(2).filter(is_joint).count()
}
