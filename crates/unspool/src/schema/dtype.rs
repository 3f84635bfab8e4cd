//! Element types, and exact conversion between the numeric ones.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use half::f16;

use crate::error::{Error, Result};

/// The type of a field's elements. It prints and parses as NumPy's name, `bytes` or `str`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it all")]
pub enum DType {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float16,
    Float32,
    Float64,
    Complex64,
    Complex128,
    Bytes,
    Str,
}

/// In the order of the variants.
const DTYPES: [(DType, &str, usize); 16] = [
    (DType::Bool, "bool", 1),
    (DType::Int8, "int8", 1),
    (DType::Int16, "int16", 2),
    (DType::Int32, "int32", 4),
    (DType::Int64, "int64", 8),
    (DType::UInt8, "uint8", 1),
    (DType::UInt16, "uint16", 2),
    (DType::UInt32, "uint32", 4),
    (DType::UInt64, "uint64", 8),
    (DType::Float16, "float16", 2),
    (DType::Float32, "float32", 4),
    (DType::Float64, "float64", 8),
    (DType::Complex64, "complex64", 8),
    (DType::Complex128, "complex128", 16),
    (DType::Bytes, "bytes", 0),
    (DType::Str, "str", 0),
];

/// Evaluates `$body` with `$T` as the Rust type of a real dtype, and `$otherwise` for the rest.
macro_rules! with_number_type {
    ($dtype:expr, $T:ident => $body:expr, _ => $otherwise:expr) => {
        with_number_type!(@ $dtype, $T, $body, $otherwise,
            Int8 i8, Int16 i16, Int32 i32, Int64 i64, UInt8 u8, UInt16 u16, UInt32 u32, UInt64 u64,
            Bool u8, Float16 half::f16, Float32 f32, Float64 f64)
    };
    (@ $dtype:expr, $T:ident, $body:expr, $otherwise:expr, $($variant:ident $type:ty),*) => {
        match $dtype {
            $($crate::schema::DType::$variant => {
                type $T = $type;
                $body
            })*
            _ => $otherwise,
        }
    };
}
pub(crate) use with_number_type;

impl DType {
    pub(crate) fn name(self) -> &'static str {
        DTYPES[self as usize].1
    }

    /// Bytes in one element; 0 for `Bytes` and `Str`.
    #[doc(hidden)]
    pub fn size(self) -> usize {
        DTYPES[self as usize].2
    }

    pub(crate) fn is_string(self) -> bool {
        matches!(self, Self::Bytes | Self::Str)
    }

    pub(crate) fn is_integer(self) -> bool {
        (Self::Int8 as u8..=Self::UInt64 as u8).contains(&(self as u8))
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::Float16 | Self::Float32 | Self::Float64)
    }

    /// The widest of their kind, if they differ. `None` for strings with numbers.
    pub(crate) fn common(self, other: Self) -> Option<Self> {
        let both = |is: fn(Self) -> bool| is(self) && is(other);
        Some(match () {
            () if self == other => self,
            () if both(Self::is_string) => Self::Bytes,
            () if both(|it| it.complex_part().is_some()) => Self::Complex128,
            () if !both(|it| !it.is_string() && it.complex_part().is_none()) => return None,
            () if !both(|it| it.is_integer() || it == Self::Bool) => Self::Float64,
            () if both(|it| it != Self::UInt64) => Self::Int64,
            () => Self::UInt64,
        })
    }

    /// The narrowest real dtype that holds the values of both, or else the nearest.
    pub(crate) fn holding(self, other: Self) -> Self {
        use DType::*;
        let is_unsigned = |it| matches!(it, UInt8 | UInt16 | UInt32 | UInt64);
        let holds = |wide: Self, it: Self| {
            wide == it
                || (wide.size() > it.size()
                    && (wide.is_float() || is_unsigned(it) || !(it.is_float() || is_unsigned(wide))))
        };
        [UInt8, Int8, UInt16, Int16, UInt32, Int32, UInt64, Int64, Float16, Float32, Float64]
            .into_iter()
            .find(|&wide| holds(wide, self) && holds(wide, other))
            .unwrap_or(if self.is_float() || other.is_float() { Float64 } else { Int64 })
    }

    /// The type of each half of a complex number.
    #[doc(hidden)]
    pub fn complex_part(self) -> Option<Self> {
        match self {
            Self::Complex64 => Some(Self::Float32),
            Self::Complex128 => Some(Self::Float64),
            _ => None,
        }
    }

    /// The element at `index` of aligned elements of a real dtype.
    #[doc(hidden)]
    pub fn number(self, elements: &[u8], index: usize) -> Option<Number> {
        with_number_type!(self, T => bytemuck::cast_slice::<u8, T>(elements).get(index).map(|it| it.number()), _ => None)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        DTYPES.iter().find(|entry| entry.1 == name).map(|entry| entry.0).ok_or_else(|| {
            let names = DTYPES.map(|entry| entry.1).join(", ");
            Error::argument(format!("{name:?} is not a dtype")).remedy(format!("Use one of {names}"))
        })
    }
}

/// Any real element, exactly.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Number {
    /// An integer or a bool.
    Int(i128),
    /// A float of any width.
    Float(f64),
}

impl Number {
    /// The nearest float.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    pub(crate) fn is_exact_as_f64(self) -> bool {
        !matches!(self, Self::Int(value) if value as f64 as i128 != value)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(out, "{value}"),
            Self::Float(value) => write!(out, "{value:?}"),
        }
    }
}

/// A Rust type that a column's elements can be seen as. It cannot be implemented elsewhere.
pub trait Element: bytemuck::Pod + sealed::Sealed {
    #[doc(hidden)]
    const DTYPE: DType;

    #[doc(hidden)]
    fn number(self) -> Number;

    /// `None` for a fraction or an overflow. Floats round.
    #[doc(hidden)]
    fn from_number(number: Number) -> Option<Self>;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! integers {
    ($($type:ty: $dtype:ident),*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn number(self) -> Number {
                Number::Int(self.into())
            }

            #[inline]
            fn from_number(number: Number) -> Option<Self> {
                match number {
                    Number::Int(value) => value.try_into().ok(),
                    Number::Float(value) if value.fract() == 0.0 => (value as i128).try_into().ok(),
                    Number::Float(_) => None,
                }
            }
        }
    )*};
}
integers!(i8: Int8, i16: Int16, i32: Int32, i64: Int64, u8: UInt8, u16: UInt16, u32: UInt32, u64: UInt64);

/// `f16::from_f64` rounds twice. Rounding to an odd `f32` first keeps what the second step needs to know.
pub(crate) fn nearest_f16(value: f64) -> f16 {
    let single = value as f32;
    f16::from_f32(match value.partial_cmp(&single.into()) {
        Some(Ordering::Less) if single.to_bits().is_multiple_of(2) => single.next_down(),
        Some(Ordering::Greater) if single.to_bits().is_multiple_of(2) => single.next_up(),
        _ => single,
    })
}

macro_rules! floats {
    ($($type:ty: $dtype:ident, $of_int:expr, $of_float:expr;)*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn number(self) -> Number {
                Number::Float(self.into())
            }

            #[inline]
            fn from_number(number: Number) -> Option<Self> {
                let (result, was_finite): (Self, _) = match number {
                    Number::Int(value) => ($of_int(value), true),
                    Number::Float(value) => ($of_float(value), value.is_finite()),
                };
                (result.is_finite() || !was_finite).then_some(result)
            }
        }
    )*};
}
floats! {
    f16: Float16, |value| nearest_f16(value as f64), nearest_f16;
    f32: Float32, |value| value as f32, |value| value as f32;
    f64: Float64, |value| value as f64, |value| value;
}
