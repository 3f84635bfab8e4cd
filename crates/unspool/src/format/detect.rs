//! Format and compression, told from content.

use super::FORMATS;
use crate::error::{Error, Result};
use crate::io::impostor::{TEXT, impostor, is_failed_download};
use crate::io::sink::UNFINISHED;
use crate::io::{Compression, HEAD, Input};
use crate::record::Format;
use crate::text::is_text;

/// What a file is not, if none of the formats knows it.
pub(crate) const UNSUPPORTED: &str = "a dataset in a supported format";
/// Bytes by which a file with a strange start is judged.
const SAMPLE: usize = 1 << 20;

/// Decompresses `input` and finds its format. An empty file has none.
pub(crate) fn detect(input: Input, expected: Option<&dyn Format>) -> Result<(Input, Option<&dyn Format>)> {
    let candidates = || expected.as_ref().map_or(FORMATS, std::slice::from_ref).iter().copied();
    let input = decompress(input)?;
    let head = input.head();
    if let Some(format) = candidates().find(|format| format.recognise(head)) {
        return Ok((input, Some(format)));
    }
    input.end()?;
    if head.is_empty() {
        return Ok((input, None));
    }
    if expected.is_some_and(Format::is_text) && head.trim_ascii().is_empty() {
        return Ok((input, expected));
    }
    let wanted = expected.map_or(UNSUPPORTED, Format::name);
    let other = FORMATS.iter().find(|format| format.recognise(head) && head.iter().any(|&byte| byte != 0));
    let what =
        other.map(|format| (format.name(), "The files of one dataset have one format")).or(impostor(head));
    if what.is_none_or(|(what, _)| what == TEXT)
        && let Some(format) =
            candidates().rev().find(|format| format.resembles(head) && (what.is_none() || format.is_text()))
    {
        return Ok((input, Some(format)));
    }
    let (what, remedy) = what
        .unwrap_or(("unknown data", "Check that it is the right file, and that its start is not damaged"));
    let start = head[..head.len().min(24)].escape_ascii();
    let error = Error::format(format!("this is {what}, not {wanted} (it starts \"{start}\")")).remedy(remedy);
    // The other shards may be a mix of old and new, so this is no damage to skip.
    Err(if head.starts_with(UNFINISHED) { error.mark_earlier_incomplete() } else { error })
}

/// Whether the content is surely a dataset's. JSON may as well describe one.
pub(crate) fn is_data(input: Input) -> bool {
    let is_sure = |head: &[u8]| FORMATS.iter().any(|format| !format.holds_json() && format.recognise(head));
    decompress(input).is_ok_and(|input| is_sure(input.head()))
}

/// Whether a file that starts as no dataset does is what became of one in a text format, and no list or note.
pub(crate) fn is_damaged_text(input: Input) -> bool {
    let Ok(mut input) = decompress(input) else { return true };
    let mut bytes = vec![0; SAMPLE];
    let count = input.fill(&mut bytes);
    let sample = &bytes[..count];
    let lines = || sample.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    let is_record = |line: &&[u8]| {
        // A few bytes alone never pass for text.
        let line = [line, &b"        "[..]].concat();
        FORMATS.iter().any(|format| format.is_text() && !format.holds_json() && format.resembles(&line))
    };
    (count < SAMPLE && input.end().is_err())
        || sample.windows(4).any(|it| it == [0; 4])
        || is_failed_download(&sample[..count.min(HEAD)])
        || 2 * lines().filter(is_record).count() >= lines().count().max(1)
}

fn recognised(head: &[u8]) -> bool {
    FORMATS.iter().any(|format| format.recognise(head))
}

/// Takes off the compression that its first bytes show, if any.
pub(crate) fn decompress(input: Input) -> Result<Input> {
    let head = input.head();
    // Text can pass zlib's two-byte test, and a plain file can start with any magic number.
    match Compression::of(head).filter(|_| !recognised(head) && !is_text(head)) {
        Some(compression) => input.decompressed(compression),
        None => Ok(input),
    }
}
