//! What surveying and parsing share: the one object of each record, and the line of an error.

use std::ops::Range;

use jiter::{JiterError, JiterErrorType, JsonErrorType, Peek};

use super::cursor::JsonCursor;
use crate::buffer::Buffer;
use crate::column::json;
use crate::error::{Error, ErrorKind, Partial, Result};
use crate::limits::{Limits, check_size};
use crate::record::{RecordDetails, Run};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Values are walked by recursion.
const MOST_NESTING: u64 = 250;

/// Files that were joined have a byte order mark before any line.
#[inline]
pub(super) fn trim_start(text: &[u8]) -> &[u8] {
    let mut text = text.trim_ascii_start();
    while let Some(rest) = text.strip_prefix(BYTE_ORDER_MARK) {
        text = rest.trim_ascii_start();
    }
    text
}

/// Whether there is an object at the start of `text`, or with `may_be_cut` the start of one.
pub(super) fn starts_object(text: &[u8], may_be_cut: bool) -> bool {
    use JsonErrorType::*;
    let is_cut = |error: JiterError| {
        matches!(
            error.error_type,
            JiterErrorType::JsonError(
                EofWhileParsingList | EofWhileParsingObject | EofWhileParsingString | EofWhileParsingValue
            )
        )
    };
    text.starts_with(b"{")
        && json::parser(text).next_skip().map_or_else(|it| may_be_cut && is_cut(it), |()| true)
}

/// The number of the line on which a block starts.
pub(super) struct FirstLine(pub u64);

impl RecordDetails for FirstLine {}

/// The lists and objects around a value.
#[derive(Clone, Copy)]
pub(super) struct Depth<'l>(pub usize, &'l Limits);

impl Depth<'_> {
    #[inline]
    pub fn deeper(self) -> Result<Self> {
        self.1.check_nesting(self.0 + 1)?;
        if self.0 as u64 >= MOST_NESTING {
            check_size(self.0 as u64 + 1, MOST_NESTING, "levels of nesting")?;
        }
        Ok(Self(self.0 + 1, self.1))
    }
}

/// Steps over a value, within the limit on nesting.
#[inline]
pub(super) fn skip(json: &mut JsonCursor<'_>, next: Peek, depth: Depth<'_>) -> Result<()> {
    match next {
        Peek::String => json.skip_string()?,
        Peek::Array | Peek::Object => skip_nested(json, next, depth.deeper()?)?,
        _ => json.known_skip(next)?,
    }
    Ok(())
}

fn skip_nested(json: &mut JsonCursor<'_>, start: Peek, depth: Depth<'_>) -> Result<()> {
    if start == Peek::Array {
        let mut item = json.known_array()?;
        while let Some(next) = item {
            skip(json, next, depth)?;
            item = json.array_step()?;
        }
        return Ok(());
    }
    let mut has_more = json.next_object_bytes()?.is_some();
    while has_more {
        let next = json.peek()?;
        skip(json, next, depth)?;
        has_more = json.next_key_bytes()?.is_some();
    }
    Ok(())
}

/// Has `read` take each record's object, and gives the number of good records.
pub(super) fn each_object(
    runs: &[Run],
    limits: &Limits,
    scratch: &mut Buffer,
    mut read: impl FnMut(&mut JsonCursor<'_>, Depth<'_>) -> Result<()>,
) -> Partial<usize> {
    let depth = Depth(0, limits);
    let Partial { good, error } = Run::each_group(runs, usize::MAX - 1, scratch, |group| {
        // Also for what is stepped over, so that a line is bad whatever is selected.
        let is_text = simdutf8::basic::from_utf8(group.bytes).is_ok();
        let mut one = |row| {
            let text = trim_start(group.record(row)).trim_ascii_end();
            // An item of an array comes with its comma.
            let text = text.strip_suffix(b",").unwrap_or(text);
            if !is_text && let Err(invalid) = str::from_utf8(text) {
                let cause = format!("byte {} is not UTF-8", invalid.valid_up_to() + 1);
                return Err(Error::corrupt(cause).remedy("Save the file as UTF-8"));
            }
            if !text.starts_with(b"{") {
                let start = text[..text.len().min(24)].escape_ascii();
                return Err(Error::corrupt(format!("this is no JSON object (it starts \"{start}\")")));
            }
            let mut json = JsonCursor::new(text);
            let outcome = read(&mut json, depth.deeper()?).and_then(|()| Ok(json.finish()?));
            outcome.map_err(|error| match error.kind() {
                ErrorKind::Schema | ErrorKind::Corrupt => damage(text, depth, error),
                _ => error,
            })
        };
        match (0..group.len()).find_map(|row| Some((row, one(row).err()?))) {
            Some((good, error)) => Partial { good, error: Some(error) },
            None => Partial::whole(group.len()),
        }
    });
    Partial { good, error: error.map(|error| on_its_line(error, runs, good)) }
}

/// A line that is not JSON is damaged, whatever its start seemed to hold.
fn damage(text: &[u8], depth: Depth<'_>, mismatch: Error) -> Error {
    let mut json = JsonCursor::validating(text);
    let checked = json.peek().map_err(Error::from).and_then(|next| skip(&mut json, next, depth));
    checked.and_then(|()| Ok(json.finish()?)).err().unwrap_or(mismatch)
}

/// For an error of record `row`. A record that an index found has only its number and offset.
#[cold]
pub(super) fn on_its_line(error: Error, runs: &[Run], row: usize) -> Error {
    let error = match error.kind() {
        ErrorKind::Corrupt => error.remedy(
            "Each line must be one whole object, as `jq -c` writes them. \
             Skip bad ones with on_error=\"skip\" (--on-error skip)",
        ),
        _ => error,
    };
    let line = || {
        let Run { block, rows: Range { start, .. } } = Run::slice(runs, row..row + 1).pop()?;
        let (FirstLine(first), mut scratch) = (block.details()?, Buffer::default());
        let bytes = block.load(block.bounds[0]..block.bounds[start + 1], &mut scratch).ok()?;
        let own = trim_start(&bytes[(block.bounds[start] - block.bounds[0]) as usize..]);
        Some(first + memchr::memchr_iter(b'\n', &bytes[..bytes.len() - own.len()]).count() as u64)
    };
    match line() {
        Some(line) => error.within(format!("line {line}")),
        None => error,
    }
}
