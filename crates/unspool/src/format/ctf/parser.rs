//! Lines to columns. The values of streams that are not wanted are stepped over.

use std::collections::HashMap;

use bytemuck::Pod;
use fast_float2::FastFloat;

use super::line::{Event, Line, check_name, each_line, is_space, malformed, number, shown, tokens, width};
use crate::buffer::Buffer;
use crate::error::{Error, Partial, Result};
use crate::payload::streams::{Steps, table, unexpected};
use crate::record::{ParseRequest, Parser, Run, Table, WantedField};
use crate::schema::{DType, Stream};

/// From here on, float32 lacks some whole numbers, and so does float64.
const INEXACT_FLOAT32: f64 = (1u64 << f32::MANTISSA_DIGITS) as f64;
const INEXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) struct CtfParser {
    request: ParseRequest,
    /// The wants of each name.
    wanted: HashMap<Vec<u8>, Vec<usize>>,
}

impl CtfParser {
    pub fn new(request: ParseRequest) -> Self {
        let mut wanted: HashMap<_, Vec<_>> = HashMap::new();
        for (index, want) in request.wants.iter().enumerate() {
            wanted.entry(want.name.clone().into_bytes()).or_default().push(index);
        }
        Self { request, wanted }
    }

    fn read(&self, line: Line<'_>, columns: &mut [Steps<'_>], counts: &mut [usize]) -> Result<()> {
        for (name, values) in line.samples() {
            let ends_file = !line.is_ended && values.as_ptr_range().end == line.fields.as_ptr_range().end;
            let Some(wants) = self.wanted.get(name) else {
                let name = check_name(name)?;
                if self.request.all {
                    return Err(unexpected(name));
                }
                if ends_file && is_cut(values, self.request.streams.get(name)) {
                    return Err(cut().in_field(name));
                }
                continue;
            };
            for &index in wants {
                let steps = &mut columns[index];
                let push = if steps.dtype == DType::Float32 { push::<f32> } else { push::<f64> };
                counts[index] += 1;
                // Zeros fill a short sample, so a small line can ask for much.
                let size =
                    if steps.want.sparse { 0 } else { steps.want.width.unwrap_or(0) * steps.dtype.size() };
                let fits = self.request.limits.check_value(counts[index].saturating_mul(size) as u64);
                fits.and_then(|()| crate::allowance::take(size))
                    .and_then(|()| push(steps, values, counts[index], ends_file))
                    .map_err(|error| error.in_field(&steps.want.label))?;
            }
        }
        Ok(())
    }
}

impl Parser for CtfParser {
    fn parse(&self, runs: &[Run], scratch: &mut Buffer) -> Partial<Table> {
        let mut columns: Vec<Steps<'_>> = self.request.wants.iter().map(Steps::new).collect();
        let mut counts = vec![0; columns.len()];
        let rows = each_line(runs, scratch, |event| match event {
            Event::Line(line) => self.read(line, &mut columns, &mut counts),
            Event::End(lines) => columns.iter_mut().zip(&mut counts).try_for_each(|(steps, count)| {
                let (want, count) = (steps.want, std::mem::take(count));
                if count > lines {
                    return Err(malformed("the stream has more samples than its sequence has lines")
                        .in_field(&want.label));
                }
                steps.end_row(count == 0 && !want.sparse && want.width.is_none());
                Ok(())
            }),
        });
        table(columns, rows)
    }
}

/// For the sample that ends a file, of a stream that is not wanted.
fn is_cut(values: &[u8], stream: Option<&Stream>) -> bool {
    let Some(last) = tokens(values).last() else { return true };
    match stream {
        Some(Stream { sparse: Some(true), .. }) => index_of(last).and_then(|(_, it)| width(it)) < Some(1),
        Some(Stream { sparse: Some(false), dim, .. }) => width(values) < *dim,
        _ => false,
    }
}

fn cut() -> Error {
    Error::corrupt("the file is truncated: it ends inside a sample")
        .remedy("If the sample is meant to be short, end its line with a newline")
}

/// For a large number, which was `parsed` from `text`. Only a float dtype that was asked for may round an integer.
#[cold]
fn check_exact(text: &[u8], parsed: f64, want: &WantedField) -> Result<()> {
    if matches!(want.dtype, DType::Int64 | DType::UInt64) && parsed.abs() >= INEXACT {
        return Err(Error::schema(format!(
            "{} cannot be read exactly: a stream holds floats, and so integers only below 2**53",
            shown(text)
        )));
    }
    let digits = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let add = |sum: u128, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
    if want.guessed
        && digits.iter().all(u8::is_ascii_digit)
        && digits.iter().try_fold(0, add) != Some(parsed.abs() as u128)
    {
        let remedy = format!(
            "Declare it as {}({:?}, dtype=\"float64\") or with an integer dtype (--schema), or as \"float32\" to round",
            if want.sparse { "sparse" } else { "tensor" },
            want.name,
        );
        // The guess is wrong and not the record, so this is never skipped as damage.
        let error = Error::schema(format!("float32 cannot hold the integer {} exactly", shown(text)));
        return Err(error.remedy(remedy).beyond_sample());
    }
    Ok(())
}

/// Whether a sample is of the wanted kind. One that is of neither is reported as malformed.
fn admit(steps: &Steps<'_>, text: &[u8]) -> Result<()> {
    let sparse = tokens(text).next().map_or(steps.want.sparse, |first| first.contains(&b':'));
    steps.admit(sparse).map_err(|error| match tokens(text).find(|token| !sparse && width(token).is_none()) {
        Some(token) => malformed(format!("{} is not a number", shown(token))),
        None => error,
    })
}

/// Adds the `nth` sample of a sequence, counted from 1.
fn push<T: FastFloat + Pod + Into<f64>>(
    steps: &mut Steps<'_>,
    text: &[u8],
    nth: usize,
    ends_file: bool,
) -> Result<()> {
    admit(steps, text)?;
    let (sparse, width) = (steps.want.sparse, steps.want.width);
    let checked_from = if steps.want.guessed { INEXACT_FLOAT32 } else { INEXACT };
    let (mut rest, mut count) = (text, 0);
    while let Some(start) = rest.iter().position(|byte| !is_space(byte)) {
        let token = &rest[start..];
        let wrong =
            |what: &str| malformed(format!("{} is not {what}", shown(tokens(token).next().unwrap_or(token))));
        let what = if sparse { "an index:value pair" } else { "a number" };
        let mut value = token;
        if sparse {
            let index;
            (index, value) = index_of(token).ok_or_else(|| wrong(what))?;
            if let Some(dim) = width.filter(|&dim| index as usize >= dim) {
                return Err(Error::schema(format!("the index {index} lies outside the dimension {dim}")));
            }
            steps.indices.push(index);
        }
        let ends = |rest: &[u8]| {
            rest.first().is_none_or(|byte| is_space(byte) || (!sparse && matches!(byte, b'-' | b'+')))
        };
        let parsed: T;
        (parsed, rest) = number(value).filter(|(_, rest)| ends(rest)).ok_or_else(|| wrong(what))?;
        if parsed.into().abs() >= checked_from {
            check_exact(&value[..value.len() - rest.len()], parsed.into(), steps.want)?;
        }
        steps.values.push(parsed);
        count += 1;
    }
    let lacking = if sparse { 0 } else { width.unwrap_or(0).saturating_sub(count) };
    if ends_file && (lacking > 0 || text.is_empty()) {
        return Err(cut());
    }
    if sparse {
        steps.step_ends.push(steps.indices.len() as i64 / 4);
    } else if let Some(width) = width.filter(|&width| count > width) {
        return Err(Error::schema(format!("the sample has {count} values where {width} are expected")));
    } else if width.is_none() && steps.open_values() != nth * count {
        return Err(Error::schema(
            "the samples of the sequence differ in length, and only the shape (None, dim) fills short ones",
        ));
    }
    steps.values.push_zeros(lacking * size_of::<T>());
    Ok(())
}

/// The index before a colon, and what follows that.
fn index_of(token: &[u8]) -> Option<(i32, &[u8])> {
    let (digits, rest) =
        token.split_at(token.iter().position(|byte| !byte.is_ascii_digit()).filter(|&end| end > 0)?);
    let index = digits
        .iter()
        .try_fold(0i32, |index, digit| index.checked_mul(10)?.checked_add((digit - b'0').into()))?;
    Some((index, rest.strip_prefix(b":")?))
}
