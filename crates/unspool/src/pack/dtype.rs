//! The dtypes of a pack's tensors, which are more than those of a dataset's fields.

use std::fmt;

use crate::codec::npy;
use crate::schema::DType;

/// Floats that safetensors has and NumPy lacks: our name, theirs, and bits. Whole bytes are named as in `ml_dtypes`.
const NARROW: [(&str, &str, usize); 9] = [
    ("bfloat16", "BF16", 16),
    ("float8_e4m3fn", "F8_E4M3", 8),
    ("float8_e5m2", "F8_E5M2", 8),
    ("float8_e8m0fnu", "F8_E8M0", 8),
    ("float8_e4m3fnuz", "F8_E4M3FNUZ", 8),
    ("float8_e5m2fnuz", "F8_E5M2FNUZ", 8),
    ("packed_float6_e2m3", "F6_E2M3", 6),
    ("packed_float6_e3m2", "F6_E3M2", 6),
    ("packed_float4", "F4", 4),
];

const SAFETENSORS: [(DType, &str); 13] = [
    (DType::Bool, "BOOL"),
    (DType::Int8, "I8"),
    (DType::Int16, "I16"),
    (DType::Int32, "I32"),
    (DType::Int64, "I64"),
    (DType::UInt8, "U8"),
    (DType::UInt16, "U16"),
    (DType::UInt32, "U32"),
    (DType::UInt64, "U64"),
    (DType::Float16, "F16"),
    (DType::Float32, "F32"),
    (DType::Float64, "F64"),
    (DType::Complex64, "C64"),
];

#[derive(Clone, PartialEq)]
pub(super) enum TensorDType {
    Number(DType),
    /// A position in `NARROW`.
    Narrow(usize),
    /// Strings, dates and records, in the byte order that `descr` states.
    Numpy {
        descr: String,
        size: usize,
    },
    /// Listed but never read, as Python objects are.
    Unreadable(String),
}

impl TensorDType {
    /// The inverse of printing.
    pub fn named(name: &str) -> Self {
        NARROW.iter().position(|entry| entry.0 == name).map_or_else(|| Self::of_numpy(name).0, Self::Narrow)
    }

    /// With whether its numbers are big-endian.
    pub fn of_numpy(descr: &str) -> (Self, bool) {
        match (npy::number_of(descr), npy::element_size(descr)) {
            (Some((dtype, big_endian)), _) => (Self::Number(dtype), big_endian),
            (_, Some(size)) => (Self::Numpy { descr: descr.to_owned(), size }, false),
            _ => (Self::Unreadable(if descr == "|O" { "object" } else { descr }.to_owned()), false),
        }
    }

    pub fn numpy(&self) -> Option<String> {
        match self {
            Self::Number(dtype) => Some(npy::number_descr(*dtype, false)),
            Self::Numpy { descr, .. } => Some(descr.clone()),
            _ => None,
        }
    }

    pub fn of_safetensors(code: &str) -> Option<Self> {
        let number = SAFETENSORS.iter().find(|entry| entry.1 == code).map(|entry| Self::Number(entry.0));
        number.or_else(|| NARROW.iter().position(|entry| entry.1 == code).map(Self::Narrow))
    }

    pub fn safetensors(&self) -> Option<&'static str> {
        match self {
            Self::Number(dtype) => SAFETENSORS.iter().find(|entry| entry.0 == *dtype).map(|entry| entry.1),
            Self::Narrow(index) => Some(NARROW[*index].1),
            _ => None,
        }
    }

    pub fn bits(&self) -> usize {
        match self {
            Self::Number(dtype) => 8 * dtype.size(),
            Self::Narrow(index) => NARROW[*index].2,
            Self::Numpy { size, .. } => size.saturating_mul(8),
            Self::Unreadable(_) => 0,
        }
    }

    /// Turns numbers from one byte order to the other.
    pub fn swap(&self, elements: &mut [u8]) {
        if let Self::Number(dtype) = self {
            elements
                .chunks_exact_mut(dtype.complex_part().unwrap_or(*dtype).size())
                .for_each(<[u8]>::reverse);
        }
    }
}

impl fmt::Display for TensorDType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Number(dtype) => dtype.name(),
            Self::Narrow(index) => NARROW[*index].0,
            Self::Numpy { descr, .. } | Self::Unreadable(descr) => descr,
        })
    }
}
