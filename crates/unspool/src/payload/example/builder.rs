//! One column, filled straight from the wire.

use super::message::{self, Kind, RUN_HEADER, Values};
use crate::buffer::Buffer;
use crate::column::{Column, mark};
use crate::error::{Error, Partial, Result};
use crate::limits::Limits;
use crate::protobuf::{malformed, sole, varint};
use crate::record::WantedField;
use crate::schema::{DType, Element, FieldPlace, Number, with_number_type};
use crate::text::counted;

/// A value up to this long is copied as a whole window, whatever its length.
const SHORT_RUN: usize = 32;

/// Where a map entry lies among a group's bytes. None starts at 0, so that means absent.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: u32,
    pub len: u32,
}

/// A cell is one `Feature`: a row, or one step of a row.
pub(super) struct Builder<'a> {
    want: &'a WantedField,
    limits: &'a Limits,
    /// Bytes, int64, float32 or float64.
    dtype: DType,
    /// The kind that is taken as it is.
    kind: Option<Kind>,
    values: Buffer,
    string_ends: Vec<i64>,
    /// In values; unused for scalars.
    cell_ends: Vec<i64>,
    cells: usize,
    missing_cells: Vec<bool>,
    /// In cells; used only with steps.
    row_ends: Vec<i64>,
    missing_rows: Vec<bool>,
}

impl<'a> Builder<'a> {
    pub fn new(want: &'a WantedField, limits: &'a Limits, rows: usize, bytes: usize) -> Self {
        let kind = match want.dtype {
            DType::Bytes | DType::Str => Some(Kind::Bytes),
            DType::Float16 | DType::Float32 => Some(Kind::Float),
            DType::Float64 => None,
            _ => Some(Kind::Int),
        };
        let ends = |used: bool| {
            let mut ends = Vec::with_capacity(if used { rows + 1 } else { 0 });
            ends.extend(used.then_some(0));
            ends
        };
        Self {
            want,
            limits,
            dtype: kind.map_or(DType::Float64, Kind::dtype),
            kind,
            values: Buffer::with_capacity(bytes),
            string_ends: ends(kind == Some(Kind::Bytes)),
            cell_ends: ends(!want.scalar),
            cells: 0,
            missing_cells: Vec::new(),
            row_ends: ends(want.place == FieldPlace::Steps),
            missing_rows: Vec::new(),
        }
    }

    pub fn size(&self) -> usize {
        self.values.len()
    }

    /// Adds a row for each entry in `bytes`, and says how many were good.
    pub fn extend(&mut self, bytes: &[u8], spans: &[Span]) -> Partial<usize> {
        let mut done = 0;
        loop {
            if self.want.scalar && self.want.place == FieldPlace::Value {
                done += self.extend_short(bytes, &spans[done..]);
            }
            let Some(span) = spans.get(done) else { return Partial::whole(done) };
            let entry = (span.start > 0).then(|| &bytes[span.start as usize..][..span.len as usize]);
            let pushed = if self.want.place == FieldPlace::Steps {
                self.push_steps(entry)
            } else {
                self.push_entry(entry)
            };
            if let Err(error) = pushed {
                return Partial { good: done, error: Some(error.in_field(&self.want.label)) };
            }
            done += 1;
        }
    }

    /// Adds a row that is this payload.
    pub fn push_record(&mut self, payload: &[u8]) -> Result<()> {
        if self.dtype != DType::Bytes {
            return Err(Error::schema("a record is bytes").in_field(&self.want.label));
        }
        self.push_string(payload);
        self.end_cell(1)
    }

    /// Adds scalars for as long as they are short and in the usual form, or absent.
    fn extend_short(&mut self, bytes: &[u8], spans: &[Span]) -> usize {
        self.missing_cells.resize(self.cells + spans.len(), false);
        let missing = &mut self.missing_cells[self.cells..];
        let count = match self.kind {
            Some(Kind::Float) => {
                let out = self.values.spare::<u32>(spans.len());
                let count =
                    each_short(bytes, spans, missing, Kind::Float, |row, &[a, b, c, d, ..], len, present| {
                        out[row] = u32::from_le_bytes([a, b, c, d]) * u32::from(present);
                        len == 4
                    });
                self.values.advance::<u32>(count);
                count
            }
            Some(Kind::Int) => {
                let out = self.values.spare::<u64>(spans.len());
                let count = each_short(bytes, spans, missing, Kind::Int, |row, window, len, present| {
                    let (value, rest) = varint::read_wide(window).unwrap_or((0, &[]));
                    out[row] = value * u64::from(present);
                    (len == window.len() - rest.len()) & !rest.is_empty()
                });
                self.values.advance::<u64>(count);
                count
            }
            Some(Kind::Bytes) => {
                let (first, start) = (self.string_ends.len(), self.values.len());
                self.string_ends.resize(first + spans.len(), 0);
                let (out, ends, mut size) =
                    (self.values.spare(spans.len() * SHORT_RUN), &mut self.string_ends[first..], 0);
                let count = each_short(bytes, spans, missing, Kind::Bytes, |row, window, len, _| {
                    out[size..][..SHORT_RUN].copy_from_slice(window);
                    size += len;
                    ends[row] = (start + size) as i64;
                    true
                });
                self.string_ends.truncate(first + count);
                self.values.advance::<u8>(self.string_ends[first + count - 1] as usize - start);
                count
            }
            None => 0,
        };
        self.cells += count;
        count
    }

    #[inline]
    fn push_entry(&mut self, entry: Option<&[u8]>) -> Result<()> {
        let feature = entry.map(|entry| message::value(entry, self.limits)).transpose()?.flatten();
        self.push_feature(feature.as_deref().unwrap_or_default())
    }

    fn push_steps(&mut self, entry: Option<&[u8]>) -> Result<()> {
        match entry {
            Some(entry) => {
                let steps = message::value(entry, self.limits)?.unwrap_or_default();
                message::each_delimited(&steps, 1, self.limits, |feature| self.push_feature(feature))?;
            }
            None => mark(&mut self.missing_rows, self.row_ends.len() - 1),
        }
        self.row_ends.push(self.cells as i64);
        Ok(())
    }

    fn push_feature(&mut self, feature: &[u8]) -> Result<()> {
        let before = self.value_count();
        if let Some(kind) = self.kind
            && let Some(list) = sole(feature, kind.tag())
        {
            self.push_list(kind, list)?;
        } else {
            match message::list(feature, self.limits)? {
                Some((kind, list)) if Some(kind) == self.kind => self.push_list(kind, &list)?,
                Some((kind, list)) => self.push_converted(kind, &list)?,
                None => {
                    mark(&mut self.missing_cells, self.cells);
                    match self.dtype {
                        DType::Bytes if self.want.scalar => self.push_string(&[]),
                        dtype if self.want.scalar => self.values.push_zeros(dtype.size()),
                        _ => {}
                    }
                }
            }
        }
        self.end_cell(self.value_count() - before)
    }

    #[inline(always)]
    fn push_list(&mut self, kind: Kind, list: &[u8]) -> Result<()> {
        message::each_values(kind, list, self.limits, |values| {
            match values {
                Values::Bytes(bytes) => self.push_string(bytes),
                Values::Floats(run) => {
                    let floats = self.values.append::<f32>(run.len() / 4);
                    floats
                        .iter_mut()
                        .zip(run.as_chunks().0)
                        .for_each(|(float, bytes)| *float = f32::from_le_bytes(*bytes));
                }
                Values::Varints(run) => varint::decode(run, &mut self.values).ok_or_else(overlong)?,
                Values::Int(value) => self.values.push(value),
            }
            Ok(())
        })
    }

    /// A list of another kind than the column holds.
    fn push_converted(&mut self, kind: Kind, list: &[u8]) -> Result<()> {
        let (dtype, guessed) = (self.dtype, self.want.guessed);
        let wrong_kind = || {
            Error::schema(format!("the record has {} where {} is expected", kind.dtype(), self.want.dtype))
        };
        let strings = kind == Kind::Bytes || dtype == DType::Bytes;
        if strings && !guessed {
            return Err(wrong_kind());
        }
        let mut push = |number: Number| {
            let mismatch = || Error::schema(format!("{number} does not fit {}", self.want.dtype));
            if guessed && matches!(number, Number::Int(int) if int as f64 as i128 != int) {
                return Err(mismatch().remedy("The field mixes integers and floats: declare its dtype"));
            }
            with_number_type!(dtype, T => self.values.push(T::from_number(number).ok_or_else(mismatch)?), _ => {});
            Ok(())
        };
        message::each_values(kind, list, self.limits, |values| match values {
            _ if values.count() == 0 => Ok(()),
            _ if strings => Err(wrong_kind()),
            _ if guessed && dtype != DType::Float64 => {
                let remedy = "Open with infer=\"all\" (--infer all), which reads such a mix as float64, or declare the dtype";
                Err(wrong_kind().remedy(remedy).beyond_sample())
            }
            Values::Floats(run) => {
                run.as_chunks().0.iter().try_for_each(|bytes| push(f32::from_le_bytes(*bytes).number()))
            }
            Values::Varints(mut run) => {
                while !run.is_empty() {
                    let (value, rest) = varint::read(run).ok_or_else(overlong)?;
                    push((value as i64).number())?;
                    run = rest;
                }
                Ok(())
            }
            Values::Int(value) => push(value.number()),
            Values::Bytes(_) => Err(wrong_kind()),
        })
    }

    #[inline(always)]
    fn push_string(&mut self, bytes: &[u8]) {
        self.values.extend(bytes);
        self.string_ends.push(self.values.len() as i64);
    }

    #[inline(always)]
    fn value_count(&self) -> usize {
        match self.dtype {
            DType::Bytes => self.string_ends.len() - 1,
            DType::Float32 => self.values.len() / 4,
            _ => self.values.len() / 8,
        }
    }

    #[inline(always)]
    fn end_cell(&mut self, count: usize) -> Result<()> {
        if !self.want.scalar {
            self.cell_ends.push(self.value_count() as i64);
        } else if count != 1 {
            return Err(Error::schema(format!("the shape () cannot hold {}", counted(count, "value"))));
        }
        self.cells += 1;
        Ok(())
    }

    pub fn finish(self, rows: usize) -> Column {
        let mut column = match self.dtype {
            DType::Bytes => Column::strings(false, self.values, self.string_ends),
            dtype => Column::scalars(dtype, self.values),
        };
        if !self.want.scalar {
            column = Column::list(self.cell_ends, column);
        }
        column = column.with_missing(self.missing_cells);
        if self.want.place == FieldPlace::Steps {
            column = Column::list(self.row_ends, column).with_missing(self.missing_rows);
        }
        column.truncate(rows);
        column
    }
}

fn overlong() -> Error {
    malformed("an integer is longer than ten bytes")
}

/// Shows `take` each row with the bytes from its run on, the run's length, and whether it is present.
/// It says whether a present run was whole. An absent row takes the same branches as any other.
#[inline(always)]
fn each_short(
    bytes: &[u8],
    spans: &[Span],
    missing: &mut [bool],
    kind: Kind,
    mut take: impl FnMut(usize, &[u8; SHORT_RUN], usize, bool) -> bool,
) -> usize {
    for (row, (span, missing)) in spans.iter().zip(missing).enumerate() {
        let (absent, len) = (span.start == 0, (span.len as usize).saturating_sub(RUN_HEADER));
        let Some(window) = bytes[span.start as usize..].first_chunk::<{ RUN_HEADER + SHORT_RUN }>() else {
            return row;
        };
        let (Some(header), Some(run)) = (window.first_chunk(), window.last_chunk()) else { return row };
        if len > SHORT_RUN {
            return row;
        }
        let diff = message::run_header_diff(*header, kind, len)
            | u64::from((span.len as usize) < RUN_HEADER)
            | u64::from(!take(row, run, len, !absent));
        // As a condition, the compiler would turn this into a branch on the absence.
        if diff.min(span.start.into()) != 0 {
            return row;
        }
        *missing = absent;
    }
    spans.len()
}
