//! The grammar of one line.

use fast_float2::FastFloat;
use memchr::memchr;

use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::record::{RecordDetails, Run};

const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    /// What stands before the first bar.
    head: &'a [u8],
    /// From that bar on.
    pub fields: &'a [u8],
    /// False only where the file ends without a newline.
    pub is_ended: bool,
}

pub(super) fn split(mut text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    std::iter::from_fn(move || {
        let end = memchr(b'\n', text).map_or(text.len(), |at| at + 1);
        text.split_off(..end).filter(|line| !line.is_empty()).map(Line::new)
    })
}

impl<'a> Line<'a> {
    /// A byte order mark may start any line, since files get joined.
    pub fn new(text: &'a [u8]) -> Self {
        let (head, fields) = text.split_at(text.iter().position(|&byte| byte == b'|').unwrap_or(text.len()));
        Self {
            head: head.strip_prefix(BOM).unwrap_or(head).trim_ascii(),
            fields,
            is_ended: text.ends_with(b"\n"),
        }
    }

    pub fn id(&self) -> Result<Option<u64>> {
        let digit =
            |id: u64, byte: &u8| id.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into());
        match self.head.iter().try_fold(0, digit) {
            Some(id) => Ok(Some(id).filter(|_| !self.head.is_empty())),
            None => Err(malformed(format!("{} is neither a sequence id nor a |stream", shown(self.head)))),
        }
    }

    /// Whether zeros or other binary data lie in it, which may have replaced the ends of lines.
    /// CNTK lets one control byte follow a sample.
    pub fn is_overwritten(&self) -> bool {
        self.head.iter().chain(self.fields).filter(|&&byte| is_binary(byte)).nth(1).is_some()
    }

    /// Whether it has nothing but comments.
    pub fn is_blank(&self) -> bool {
        self.samples().next().is_none()
            && (self.head.is_empty() || (!self.fields.is_empty() && self.id().is_ok()))
    }

    /// The name of each sample's stream, and the text of its values.
    pub fn samples(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let (mut rest, is_ended) = (self.fields, self.is_ended);
        let fields = std::iter::from_fn(move || {
            rest.split_off_first()?;
            let field = rest.split_off(..memchr(b'|', rest).unwrap_or(rest.len()))?;
            // As in CNTK, control bytes may follow a sample. Those that end a file are rather damage.
            let is_last = rest.is_empty() && !is_ended;
            let last =
                field.iter().rposition(|&byte| byte > b' ' || (is_last && !byte.is_ascii_whitespace()));
            Some(&field[..last.map_or(0, |last| last + 1)])
        });
        fields
            .filter(|field| !field.starts_with(b"#"))
            .map(|field| field.split_at(field.iter().position(is_space).unwrap_or(field.len())))
    }
}

fn is_binary(byte: u8) -> bool {
    byte < b' ' && !matches!(byte, b'\t' | b'\n' | b'\r')
}

/// With no early exit, so that it vectorises.
pub(super) fn has_binary(text: &[u8]) -> bool {
    text.iter().fold(0, |any, &byte| any | u8::from(is_binary(byte))) != 0
}

#[inline]
pub(super) fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub(super) fn tokens(values: &[u8]) -> impl Iterator<Item = &[u8]> {
    values.split(is_space).filter(|token| !token.is_empty())
}

/// The correctly rounded number at the start of `text`, and what follows it.
#[inline]
pub(super) fn number<T: FastFloat>(text: &[u8]) -> Option<(T, &[u8])> {
    let (value, length) = fast_float2::parse_partial(text).ok()?;
    Some((value, &text[length..]))
}

/// How many numbers a dense sample has, if it has nothing else. As in CNTK, `1-2` is two.
pub(super) fn width(values: &[u8]) -> Option<usize> {
    tokens(values).try_fold(0, |mut count, mut token| {
        loop {
            (count, token) = (count + 1, number::<f32>(token)?.1);
            match token {
                [] => return Some(count),
                [b'-' | b'+', ..] => {}
                _ => return None,
            }
        }
    })
}

pub(super) fn check_name(name: &[u8]) -> Result<&str> {
    match str::from_utf8(name) {
        Ok("") => Err(malformed("a | is not followed at once by the name of a stream")),
        // After a no-break space, say, the first value would pass for a part of the name.
        Ok(name) if name.contains(|it: char| it.is_control() || it.is_whitespace()) => Err(malformed(
            format!("the name {} holds an odd space or a control character", shown(name.as_bytes())),
        )),
        Ok(name) => Ok(name),
        Err(_) => Err(malformed(format!("the name {} is not UTF-8 text", shown(name)))),
    }
}

pub(super) fn malformed(cause: impl Into<String>) -> Error {
    Error::corrupt(cause)
        .remedy("Fix the line, or skip its sequence with on_error=\"skip\" (--on-error skip)")
}

pub(super) fn shown(text: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&text[..text.len().min(40)]))
}

pub(super) enum Event<'a> {
    Line(Line<'a>),
    /// The sequence has ended after this many lines.
    End(usize),
}

/// The number of each sequence's first line.
pub(super) struct FirstLines(pub Vec<u64>);

impl RecordDetails for FirstLines {}

/// Shows `visit` the lines with samples, and counts the sequences that it finds good.
pub(super) fn each_line(
    runs: &[Run],
    scratch: &mut Buffer,
    mut visit: impl FnMut(Event<'_>) -> Result<()>,
) -> Partial<usize> {
    let mut good = 0;
    let mut read = |run: &Run, row: usize| {
        let block = &run.block;
        let text = block.load(block.bounds[row]..block.bounds[row + 1], scratch)?;
        let placed = |mut error: Error, line: usize| {
            if !text.contains(&b'\n') && text.trim_ascii().contains(&b'\r') {
                error = Error::corrupt("the lines end in CR alone").remedy("Save the file with LF or CRLF");
            }
            match block.details() {
                Some(FirstLines(first)) => error.within(format!("line {}", first[row] + line as u64)),
                None => error.within(format!("line {} of the sequence", line + 1)),
            }
        };
        // Nothing else would show this within a comment, or within a stream that is not wanted.
        if has_binary(text)
            && let Some(number) = split(text).position(|line| line.is_overwritten())
        {
            return Err(placed(Error::damaged("zeros or other binary data stand where text was"), number));
        }
        let (mut lines, mut last) = (0, 0);
        for (number, line) in split(text).enumerate().filter(|(_, line)| !line.is_blank()) {
            let has_fields =
                |_| if line.fields.is_empty() { Err(malformed("no |stream follows the id")) } else { Ok(()) };
            line.id()
                .and_then(has_fields)
                .and_then(|()| visit(Event::Line(line)))
                .map_err(|error| placed(error, number))?;
            (lines, last) = (lines + 1, number);
        }
        visit(Event::End(lines)).map_err(|error| placed(error, last))
    };
    let mut rows = runs.iter().flat_map(|run| run.rows.clone().map(move |row| (run, row)));
    let error = rows.try_for_each(|(run, row)| read(run, row).map(|()| good += 1)).err();
    Partial { good, error }
}
