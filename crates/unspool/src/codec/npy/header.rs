//! The header of an `.npy` file, which is a Python literal.

use crate::error::{Error, Result};
use crate::limits::check_dims;
use crate::schema::DType;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";
/// The bytes that tell the size of the header.
pub(crate) const PREFIX: usize = 12;
/// No sound header has more.
const NUMPY_DIMS: usize = 64;

/// Where the elements start. Of something else than an array, that is after the prefix.
pub(crate) fn header_size(file: &[u8]) -> usize {
    match file.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ..]) => 10 + usize::from(u16::from_le_bytes([a, b])),
        Some(&[2 | 3, _, a, b, c, d, ..]) => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
        _ => PREFIX,
    }
}

/// The `descr`, `fortran_order` and `shape` of a file.
pub(super) fn dictionary(file: &[u8]) -> Option<(&[u8], bool, Vec<usize>)> {
    let start = if file.get(MAGIC.len()) == Some(&1) { 10 } else { PREFIX };
    Literal(file.get(start..header_size(file))?).dictionary()
}

#[derive(Clone, Copy)]
pub(super) struct Element {
    pub dtype: DType,
    /// Stored bytes.
    pub size: usize,
    pub big_endian: bool,
}

pub(super) struct Header {
    /// `None` where no dtype of ours holds it.
    pub element: Option<Element>,
    pub shape: Vec<usize>,
    fortran_order: bool,
}

impl Header {
    pub fn parse(file: &[u8]) -> Result<Self> {
        if !file.starts_with(MAGIC) {
            return Err(Error::corrupt(format!(
                "the value is no .npy file (it starts \"{}\")",
                file[..file.len().min(PREFIX)].escape_ascii()
            )));
        }
        let (descr, fortran_order, shape) = dictionary(file)
            .ok_or_else(|| Error::corrupt("the header of the .npy file is cut or malformed"))?;
        check_dims(shape.len())?;
        let descr = String::from_utf8_lossy(descr);
        if matches!(descr.trim_start_matches(['<', '>', '|', '=']), "O" | "O4" | "O8" | "object") {
            let error = Error::format("this is an array of Python objects, which are never unpickled");
            return Err(error
                .remedy("Save it with a numeric or string dtype, or read the field with dtype=\"bytes\""));
        }
        Ok(Self { element: element(&descr), shape, fortran_order })
    }

    pub fn count(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    pub fn is_transposed(&self) -> bool {
        self.fortran_order && self.shape.len() > 1
    }

    /// Where the element at this index of C order is stored.
    #[inline]
    pub fn stored_index(&self, index: usize) -> usize {
        if !self.fortran_order {
            return index;
        }
        self.shape
            .iter()
            .rev()
            .fold((0, index), |(stored, rest), size| (stored * size + rest % size, rest / size))
            .0
    }
}

pub(super) fn element(descr: &str) -> Option<Element> {
    let big_endian = descr.starts_with('>') || (!descr.starts_with('<') && cfg!(target_endian = "big"));
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let number =
        |dtype: DType| Some(Element { dtype, size: dtype.size(), big_endian }).filter(|_| !dtype.is_string());
    let (letter, Ok(size)) = code.split_at_checked(1).map(|(letter, size)| (letter, size.parse::<u32>()))?
    else {
        return number(if code == "?" { DType::Bool } else { code.parse().ok()? });
    };
    let family = match (letter, size as usize) {
        ("S", size) => return Some(Element { dtype: DType::Bytes, size, big_endian }),
        ("U", size) => return Some(Element { dtype: DType::Str, size: 4 * size, big_endian }),
        ("b", 1) => return number(DType::Bool),
        ("i", _) => "int",
        ("u", _) => "uint",
        ("f", _) => "float",
        ("c", _) => "complex",
        _ => return None,
    };
    number(format!("{family}{}", 8 * u64::from(size)).parse().ok()?)
}

/// What is left to parse.
pub(super) struct Literal<'a>(pub &'a [u8]);

impl<'a> Literal<'a> {
    /// `descr`, `fortran_order` and `shape`, and no other key.
    fn dictionary(mut self) -> Option<(&'a [u8], bool, Vec<usize>)> {
        let (mut descr, mut order, mut shape) = (None, None, None);
        self.take("{")?;
        while self.take("}").is_none() {
            let key = self.string()?;
            self.take(":")?;
            match key {
                b"descr" => descr = Some(self.string().or_else(|| self.structure())?),
                b"fortran_order" => {
                    order = Some(self.take("True").is_some() || self.take("False").map(|()| false)?)
                }
                b"shape" => shape = Some(self.shape()?),
                _ => return None,
            }
            self.take(",");
        }
        Some((descr?, order?, shape?))
    }

    pub fn take(&mut self, word: &str) -> Option<()> {
        self.0 = self.0.trim_ascii_start();
        self.0 = self.0.strip_prefix(word.as_bytes())?;
        Some(())
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        self.take("u");
        let (&quote, rest) = self.0.split_first().filter(|(quote, _)| b"'\"".contains(quote))?;
        let (text, rest) = rest.split_at(rest.iter().position(|&byte| byte == quote)?);
        self.0 = &rest[1..];
        Some(text)
    }

    /// The list of a structured dtype, as it is written.
    fn structure(&mut self) -> Option<&'a [u8]> {
        let start = self.0;
        self.take("[")?;
        let mut depth = 1;
        while depth > 0 {
            if self.string().is_none() {
                depth += i32::from(self.0.first() == Some(&b'[')) - i32::from(self.0.first() == Some(&b']'));
                self.0 = self.0.get(1..)?;
            }
        }
        Some(&start[..start.len() - self.0.len()])
    }

    pub fn shape(&mut self) -> Option<Vec<usize>> {
        self.take("(")?;
        let mut shape = Vec::new();
        while self.take(")").is_none() {
            let (digits, rest) = self.0.split_at(self.0.iter().position(|byte| !byte.is_ascii_digit())?);
            shape.push(str::from_utf8(digits).ok()?.parse().ok().filter(|_| shape.len() < NUMPY_DIMS)?);
            self.0 = rest;
            self.take("L");
            self.take(",");
        }
        Some(shape)
    }
}
