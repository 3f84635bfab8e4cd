//! The values that a filter names, in one buffer however many they are.

use std::fmt;

use crate::schema::Number;

const MISSING: u8 = 0;
const INT: u8 = 1;
const UNSIGNED: u8 = 2;
const FLOAT: u8 = 3;
const SHORT: u8 = 4;
const LONG: u8 = 5;

/// One value in a filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    /// Stands for a missing value.
    Missing,
    /// An integer or a bool. One beyond 64 bits is kept as the nearest float.
    Number(Number),
    /// Bytes, or text as UTF-8.
    String(&'a [u8]),
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => out.write_str("None"),
            Self::Number(number) => number.fmt(out),
            Self::String(bytes) => write!(out, "{:?}", format!("{:.60}", String::from_utf8_lossy(bytes))),
        }
    }
}

/// Scalars one after another, each as a tag and its bytes. No scalar's bytes begin with those of another.
#[derive(Default)]
pub struct Values(pub Vec<u8>);

impl Values {
    /// Adds one at the end.
    #[inline]
    pub fn push(&mut self, value: Scalar<'_>) {
        let mut word = |tag: u8, bits: u64| {
            self.0.push(tag);
            self.0.extend_from_slice(&bits.to_le_bytes());
        };
        match value {
            Scalar::Missing => self.0.push(MISSING),
            Scalar::Number(Number::Int(int)) if i64::try_from(int).is_ok() => word(INT, int as u64),
            Scalar::Number(Number::Int(int)) if u64::try_from(int).is_ok() => word(UNSIGNED, int as u64),
            Scalar::Number(number) => word(FLOAT, number.to_f64().to_bits()),
            Scalar::String(bytes) => {
                match u8::try_from(bytes.len()) {
                    Ok(len) => self.0.extend_from_slice(&[SHORT, len]),
                    Err(_) => word(LONG, bytes.len() as u64),
                }
                self.0.extend_from_slice(bytes);
            }
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Scalar<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || take(&mut rest))
    }

    /// The bytes of the `count` scalars that begin at `start`. Empty at the end.
    pub(super) fn bytes_at(&self, start: usize, count: usize) -> &[u8] {
        let mut rest = &self.0[start..];
        let is_whole = (0..count).all(|_| take(&mut rest).is_some());
        &self.0[start..if is_whole { self.0.len() - rest.len() } else { start }]
    }
}

impl<'a> FromIterator<Scalar<'a>> for Values {
    fn from_iter<I: IntoIterator<Item = Scalar<'a>>>(scalars: I) -> Self {
        let mut values = Self::default();
        scalars.into_iter().for_each(|scalar| values.push(scalar));
        values
    }
}

#[inline]
fn take<'a>(rest: &mut &'a [u8]) -> Option<Scalar<'a>> {
    let word = |rest: &mut &[u8]| Some(u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?));
    let len = match *rest.split_off_first()? {
        MISSING => return Some(Scalar::Missing),
        INT => return Some(Scalar::Number(Number::Int((word(rest)? as i64).into()))),
        UNSIGNED => return Some(Scalar::Number(Number::Int(word(rest)?.into()))),
        FLOAT => return Some(Scalar::Number(Number::Float(f64::from_bits(word(rest)?)))),
        SHORT => usize::from(*rest.split_off_first()?),
        _ => word(rest)? as usize,
    };
    rest.split_off(..len).map(Scalar::String)
}
