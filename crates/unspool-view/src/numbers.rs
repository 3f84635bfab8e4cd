//! The elements of arrays of any real dtype, as floats.

use half::f16;
use unspool::Number;
use unspool::{Array, DType};

/// Calls `visit` with each element of a real dtype. The bytes need not be aligned.
pub fn each_number(dtype: DType, bytes: &[u8], mut visit: impl FnMut(f64)) {
    macro_rules! each {
        ($type:ty, $widen:expr) => {
            bytes.as_chunks().0.iter().for_each(|&it| visit($widen(<$type>::from_ne_bytes(it))))
        };
    }
    match dtype {
        DType::Bool | DType::UInt8 => each!(u8, f64::from),
        DType::UInt16 => each!(u16, f64::from),
        DType::UInt32 => each!(u32, f64::from),
        DType::UInt64 => each!(u64, |it| it as f64),
        DType::Int8 => each!(i8, f64::from),
        DType::Int16 => each!(i16, f64::from),
        DType::Int32 => each!(i32, f64::from),
        DType::Int64 => each!(i64, |it| it as f64),
        DType::Float16 => each!(f16, f16::to_f64),
        DType::Float32 => each!(f32, f64::from),
        DType::Float64 => each!(f64, std::convert::identity),
        _ => {}
    }
}

pub fn is_float(dtype: DType) -> bool {
    matches!(dtype, DType::Float16 | DType::Float32 | DType::Float64)
}

pub fn is_real(dtype: DType) -> bool {
    dtype.size() > 0 && dtype.complex_part().is_none()
}

pub fn element(array: &Array<'_>, index: usize) -> f64 {
    array.dtype().number(array.bytes(), index).map_or(f64::NAN, Number::to_f64)
}

/// Of the finite elements.
pub fn range_of(array: &Array<'_>) -> (f64, f64) {
    let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
    each_number(array.dtype(), array.bytes(), |value| {
        if value.is_finite() {
            (low, high) = (low.min(value), high.max(value));
        }
    });
    if low <= high { (low, high) } else { (0.0, 0.0) }
}
