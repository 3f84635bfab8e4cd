//! `metadata.csv`. A column has numbers only if no value would lose anything by it, so `007` stays text.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::LargeStringBuilder;
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, RecordBatch, StringArray,
};
use csv::{ReaderBuilder, StringRecord};

use super::metadata::{content_field, names_no_files};
use crate::error::{Error, Result};
use crate::limits::Limits;

/// Those of spreadsheets, by their language.
const DELIMITERS: [u8; 3] = *b",;\t";
/// Every integer up to this is a float64.
const EXACT: u64 = 1 << 53;

/// The named columns of one file. An empty cell is null.
pub(super) type Texts = Vec<(String, LargeStringArray)>;

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Result<StringRecord>> {
    let reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    let rows = reader.into_records().map(|row| row.map_err(|error| Error::format(error.to_string())));
    rows.filter(|row| !row.as_ref().is_ok_and(|row| row.iter().all(|cell| cell.trim().is_empty())))
}

fn at_line(row: &StringRecord, cause: String) -> Error {
    Error::format(cause).within(format!("line {}", row.position().map_or(0, csv::Position::line)))
}

pub(super) fn parse(bytes: &[u8]) -> Result<Texts> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = 1 + memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count();
        Error::format(format!("line {line} is not UTF-8")).remedy("Save it as \"CSV UTF-8\"")
    })?;
    let header = |delimiter| rows(text, delimiter).next().transpose().ok().flatten().unwrap_or_default();
    let has_files =
        |it: &u8| header(*it).iter().any(|name| content_field(&name.trim().to_lowercase()).is_some());
    // With too few columns, `a;b_file_name` would pass for one.
    let Some(delimiter) = DELIMITERS.into_iter().rev().filter(has_files).max_by_key(|&it| header(it).len())
    else {
        return Err(names_no_files(&header(b',')));
    };
    let header = header(delimiter);
    if header.len() > 1 && header.iter().skip(1).all(|name| name.starts_with(' ')) {
        let error = at_line(
            &header,
            "there are spaces after the separators, which would be part of the values".into(),
        );
        return Err(error.remedy("Save it without them"));
    }
    Limits::default().check_fields(header.len()).map_err(Error::at_fixed_limit)?;
    let builder = |_| LargeStringBuilder::with_capacity(0, 0);
    let (mut columns, mut last): (Vec<_>, _) = (header.iter().map(builder).collect(), header.clone());
    for row in rows(text, delimiter).skip(1) {
        let row = row?;
        if row.len() < header.len() || row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            let cause = format!("it has {} values where the first line has {}", row.len(), header.len());
            return Err(
                at_line(&row, cause).remedy("Correct it, with quotes around any text that has a separator")
            );
        }
        for (column, cell) in columns.iter_mut().zip(&row) {
            column.append_option(Some(cell).filter(|cell| !cell.is_empty()));
        }
        last = row;
    }
    // The library takes all that follows a lone quote for one value.
    let rest = &bytes[last.position().map_or(0, csv::Position::byte) as usize..];
    if last.iter().any(|cell| cell.contains(['\n', '\r'])) && memchr::memchr_iter(b'"', rest).count() % 2 == 1
    {
        return Err(
            at_line(&last, "a quote is never closed".to_owned()).remedy("Close it, or write it twice")
        );
    }
    let mut texts = Texts::new();
    for (nth, (name, column)) in header.iter().map(str::trim).zip(&mut columns).enumerate() {
        let column = column.finish();
        if delimiter != b',' {
            refuse_other_notation(&column, delimiter).map_err(|error| error.in_field(name))?;
        }
        match name {
            "" if column.null_count() == column.len() => {}
            // As pandas calls the index that it wrote.
            "" => texts.push((format!("Unnamed: {nth}"), column)),
            _ if content_field(name).is_none() && content_field(&name.to_lowercase()).is_some() => {
                texts.push((name.to_lowercase(), column));
            }
            _ => texts.push((name.to_owned(), column)),
        }
    }
    Ok(texts)
}

/// Where commas do not separate columns, they may be decimal ones, and then points group thousands.
fn refuse_other_notation(column: &LargeStringArray, delimiter: u8) -> Result<()> {
    let cells = || column.iter().flatten();
    let is_number = |cell: &str| kind(&cell.replace('.', "").replacen(',', ".", 1)) != Kind::Text;
    let is_grouped = |cell: &str| {
        let mut groups = cell.trim_start_matches('-').split('.');
        groups.next().is_some_and(|it| it.len() <= 3 && !it.starts_with('0'))
            && groups.all(|it| it.len() == 3)
    };
    let has_groups = delimiter == b';' && cells().filter(|it| it.contains('.')).all(is_grouped);
    let found = match cells().find(|it| it.contains(',')) {
        Some(cell) => Some((cell, "a decimal comma")),
        None => cells()
            .find(|it| has_groups && it.contains('.'))
            .map(|cell| (cell, "a point after the thousands")),
    };
    match found.filter(|_| cells().all(is_number)) {
        Some((cell, what)) => Err(Error::format(format!("{cell:?} may be a number with {what}"))
            .remedy("Save it with commas between the columns, and points only before fractions")),
        None => Ok(()),
    }
}

/// A warning for each column that stays text, though it seems to be numbers as a spreadsheet shows them.
pub(super) fn warnings(texts: &Texts) -> impl Iterator<Item = String> {
    let is_figure = |cell: &str| {
        let bare = cell.trim_matches(|it| " ()-−+%$€£".contains(it)).replacen(['.', '．'], "", 1);
        !bare.is_empty() && bare.chars().all(|it| it.is_numeric() || ",'\u{a0}\u{202f}".contains(it))
    };
    texts.iter().filter(|it| content_field(&it.0).is_none()).filter_map(move |(name, column)| {
        let cells = || column.iter().flatten();
        let is_odd = |cell: &&str| kind(cell) == Kind::Text && !cell.bytes().all(|it| it.is_ascii_digit());
        let odd = cells().find(is_odd).filter(|_| 2 * cells().filter(|it| is_figure(it)).count() > cells().count())?;
        Some(format!(
            "the column {name:?} is read as text, since it has {odd:?}. For numbers, save plain ones, with empty cells for those that are missing"
        ))
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Empty,
    Flag,
    Integer,
    /// One that a float64 would round.
    LongInteger,
    Float,
    /// `nan` or `inf`, which is a word unless there are numbers too.
    NotFinite,
    Text,
}

impl Kind {
    fn holding(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Empty, kind) | (kind, Self::Empty) => kind,
            (Self::Integer, kind @ (Self::LongInteger | Self::Float))
            | (kind @ (Self::LongInteger | Self::Float), Self::Integer) => kind,
            (Self::NotFinite, Self::Integer | Self::Float)
            | (Self::Integer | Self::Float, Self::NotFinite) => Self::Float,
            _ => Self::Text,
        }
    }
}

fn kind(cell: &str) -> Kind {
    let cell = cell.trim();
    let digits = cell.strip_prefix('-').unwrap_or(cell).as_bytes();
    match digits {
        _ if cell.is_empty() => Kind::Empty,
        _ if cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false") => Kind::Flag,
        _ if digits.eq_ignore_ascii_case(b"nan") || digits.eq_ignore_ascii_case(b"inf") => Kind::NotFinite,
        [b'0', b'0'..=b'9', ..] => Kind::Text,
        [b'0'..=b'9', ..] if digits.iter().all(u8::is_ascii_digit) => match cell.parse::<i64>() {
            Ok(number) if number.unsigned_abs() <= EXACT => Kind::Integer,
            Ok(_) => Kind::LongInteger,
            Err(_) => Kind::Text,
        },
        // `12e3` is more likely a name: those who write numbers give the exponent a sign or a point.
        [b'0'..=b'9' | b'.', ..] if digits.iter().any(|it| b".+-".contains(it)) => {
            if cell.parse::<f64>().is_ok_and(f64::is_finite) { Kind::Float } else { Kind::Text }
        }
        _ => Kind::Text,
    }
}

/// A column has one type in all files, so that the splits agree.
pub(super) fn typed(files: Vec<Texts>) -> Result<Vec<RecordBatch>> {
    let mut kinds = HashMap::new();
    for (name, column) in files.iter().flatten() {
        let known = kinds.entry(name.clone()).or_insert(Kind::Empty);
        let own = column.iter().flatten().map(kind).fold(*known, Kind::holding);
        *known = if content_field(name).is_some() { Kind::Text } else { own };
    }
    let convert = |(name, column): (String, LargeStringArray)| {
        let cells = column.iter().map(|cell| cell.map(str::trim).filter(|cell| !cell.is_empty()));
        let values: ArrayRef = match kinds[&name] {
            Kind::Flag => {
                Arc::new(cells.map(|it| Some(it?.eq_ignore_ascii_case("true"))).collect::<BooleanArray>())
            }
            Kind::Integer | Kind::LongInteger => {
                Arc::new(cells.map(|it| it?.parse().ok()).collect::<Int64Array>())
            }
            Kind::Float => Arc::new(cells.map(|it| it?.parse().ok()).collect::<Float64Array>()),
            _ if i32::try_from(column.values().len()).is_ok() => {
                Arc::new(column.iter().collect::<StringArray>())
            }
            _ => Arc::new(column),
        };
        (name, values, true)
    };
    let batch = |file: Texts| RecordBatch::try_from_iter_with_nullable(file.into_iter().map(convert));
    files.into_iter().map(|file| batch(file).map_err(|error| Error::format(error.to_string()))).collect()
}
