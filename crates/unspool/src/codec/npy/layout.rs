//! Headers of any dtype, for callers that pass elements on without looking into them.

use super::header::{Element, Literal, MAGIC, dictionary, element};
use crate::error::{Error, Result};
use crate::schema::DType;
use crate::text::shape_text;

/// Of structured dtypes within each other.
const MOST_NESTING: usize = 32;

pub(crate) struct ArrayLayout {
    /// A dtype string, or the Python list of a structured dtype.
    pub descr: String,
    pub shape: Vec<usize>,
    pub fortran_order: bool,
}

impl ArrayLayout {
    pub fn parse(file: &[u8]) -> Result<Self> {
        let (descr, fortran_order, shape) = dictionary(file)
            .ok_or_else(|| Error::damaged("the header of the .npy file is cut or malformed"))?;
        let descr = match file.get(MAGIC.len()) {
            Some(3) => String::from_utf8_lossy(descr).into_owned(),
            _ => descr.iter().copied().map(char::from).collect(),
        };
        Ok(Self { descr, shape, fortran_order })
    }
}

/// The dtype of numbers or bools that NumPy means by `descr`, and whether it is big-endian.
pub(crate) fn number_of(descr: &str) -> Option<(DType, bool)> {
    let descr = match descr {
        "half" | "e" => "float16",
        "single" | "f" => "float32",
        "double" | "float" | "d" => "float64",
        "int" => "int64",
        _ => descr,
    };
    let Element { dtype, big_endian, .. } = element(descr)?;
    (!dtype.is_string()).then_some((dtype, big_endian))
}

/// Bytes in one element. `None` if it is no dtype, or one that holds Python objects.
pub(crate) fn element_size(descr: &str) -> Option<usize> {
    if descr.starts_with('[') {
        let mut literal = Literal(descr.as_bytes());
        return structure_size(&mut literal, 0).filter(|_| literal.0.is_empty());
    }
    element(descr).map(|element| element.size).or_else(|| {
        match descr.trim_start_matches(['<', '>', '|', '=']).split_at_checked(1)? {
            ("M" | "m", "8") => Some(8),
            ("M" | "m", rest) => {
                let unit = rest.strip_prefix("8[")?.strip_suffix(']')?;
                unit.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some(8)
            }
            ("V", size) | ("f", size @ "16") | ("c", size @ "32") => size.parse().ok(),
            _ => None,
        }
    })
}

/// A list of `(name, dtype[, shape])`, in which a name may be `(title, name)`.
fn structure_size(literal: &mut Literal<'_>, depth: usize) -> Option<usize> {
    literal.take("[").filter(|()| depth < MOST_NESTING)?;
    let mut total = 0usize;
    while literal.take("]").is_none() {
        literal.take("(")?;
        if literal.take("(").is_some() {
            literal.string()?;
            literal.take(",")?;
            literal.string()?;
            literal.take(")")?;
        } else {
            literal.string()?;
        }
        literal.take(",")?;
        let size = match literal.string() {
            Some(descr) => element_size(str::from_utf8(descr).ok().filter(|it| !it.starts_with('['))?)?,
            None => structure_size(literal, depth + 1)?,
        };
        literal.take(",");
        let shape = literal.shape().unwrap_or_default();
        total = total.checked_add(shape.into_iter().try_fold(size, usize::checked_mul)?)?;
        literal.take(")")?;
        literal.take(",");
    }
    Some(total)
}

pub(crate) fn number_descr(dtype: DType, big_endian: bool) -> String {
    let letter = if dtype == DType::Bool { 'b' } else { dtype.name().as_bytes()[0].into() };
    let order = match dtype.size() {
        1 => '|',
        _ if big_endian => '>',
        _ => '<',
    };
    format!("{order}{letter}{}", dtype.size())
}

/// All that comes before the elements, in the lowest version that holds it.
pub(crate) fn encode_header(descr: &str, shape: &[usize]) -> Vec<u8> {
    let quote = if descr.starts_with('[') { "" } else { "'" };
    let text = format!(
        "{{'descr': {quote}{descr}{quote}, 'fortran_order': False, 'shape': {}, }}",
        shape_text(shape)
    );
    let (version, width) = match text.len() {
        _ if !text.is_ascii() => (3, 4),
        0..65_000 => (1, 2),
        _ => (2, 4),
    };
    let prefix = MAGIC.len() + 2 + width;
    let size = (prefix + text.len() + 1).next_multiple_of(64);
    let mut header =
        [MAGIC, &[version, 0], &(size - prefix).to_le_bytes()[..width], text.as_bytes()].concat();
    header.resize(size - 1, b' ');
    header.push(b'\n');
    header
}
