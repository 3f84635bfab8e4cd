//! Which streams there are, of which kind and width. The file has no schema.

use super::line::{Event, check_name, each_line, tokens};
use crate::buffer::Buffer;
use crate::error::{ErrorKind, Partial};
use crate::format::Run;
use crate::limits::Limits;
use crate::schema::{DType, Place, Stream, Survey};

pub(super) fn survey(run: &Run, limits: &Limits, scratch: &mut Buffer) -> Partial<Survey> {
    let mut survey = Survey::default();
    let read = each_line(std::slice::from_ref(run), scratch, |event| {
        let Event::Line(line) = event else { return Ok(()) };
        line.samples().try_for_each(|(name, values)| {
            let name = check_name(name)?.to_owned();
            let sparse = tokens(values).next().map(|token| token.contains(&b':'));
            let dim = (sparse == Some(false)).then(|| tokens(values).map(numbers_in).sum());
            survey.fields.entry((name, Place::Value)).or_default().see_stream(Stream {
                dtype: DType::Float32,
                sparse,
                dim,
            });
            limits.check_fields(survey.fields.len())
        })
    });
    if read.fault.as_ref().is_some_and(|fault| fault.kind() == ErrorKind::Limit) {
        survey.fields.clear();
    }
    read.map(|records| {
        let records = records as u64;
        // A sequence that lacks a stream has no steps of it.
        survey.fields.values_mut().for_each(|observed| observed.present = records);
        Survey { records, structured: records, ..survey }
    })
}

/// As in CNTK, `1-2` is two numbers.
fn numbers_in(token: &[u8]) -> usize {
    1 + token.windows(2).filter(|pair| matches!(pair, [b'0'..=b'9' | b'.', b'-' | b'+'])).count()
}
