//! Kernels that are written once and compiled for AVX2 and for AVX-512, and the choice between them.
//!
//! Nearly all instructions work on each 16 bytes of a vector alike, so a wider one just has more such lanes.

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Width {
    None,
    Avx2,
    Avx512,
}

/// A width that this processor has.
#[derive(Clone, Copy)]
pub(crate) struct Simd(Width);

impl Default for Simd {
    fn default() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("movbe") {
                // Processors before VBMI slow down for a while after any wide instruction.
                return Self(if has!("avx512bw") && has!("avx512vbmi") {
                    Width::Avx512
                } else {
                    Width::Avx2
                });
            }
        }
        Self(Width::None)
    }
}

impl Simd {
    pub fn width(self) -> Width {
        self.0
    }

    /// Of one vector, or 0.
    pub fn bytes(self) -> usize {
        [0, 32, 64][self.0 as usize]
    }

    /// The widest first.
    pub fn all() -> impl Iterator<Item = Self> {
        [Width::Avx512, Width::Avx2, Width::None].into_iter().filter(|&it| it <= Self::default().0).map(Self)
    }

    /// Compiles what is inlined into `work` for the scalar instructions that came with AVX2.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        if self.0 != Width::None {
            #[target_feature(enable = "avx2,bmi1,bmi2,movbe")]
            #[inline(never)]
            fn wide<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            #[expect(unsafe_code)]
            // SAFETY: the processor has these features.
            return unsafe { wide(work) };
        }
        work()
    }
}

/// Defines these functions in the modules `avx2` and `avx512`, with the names of [`avx2`] or [`avx512`] in scope.
macro_rules! for_each_width {
    ($($function:item)*) => {
        #[cfg(target_arch = "x86_64")]
        mod avx2 {
            use super::*;
            use $crate::codec::image::simd::avx2::*;
            $(#[target_feature(enable = "avx2")] #[inline] $function)*
        }

        #[cfg(target_arch = "x86_64")]
        mod avx512 {
            use super::*;
            use $crate::codec::image::simd::avx512::*;
            $(#[target_feature(enable = "avx512bw")] #[inline] $function)*
        }
    };
}

/// Calls one of those functions. Gives `None` for a [`Simd`] with no width.
macro_rules! call {
    ($simd:expr, $($call:tt)*) => {{
        use $crate::codec::image::simd::{Simd, Width};
        #[cfg_attr(target_arch = "x86_64", expect(unsafe_code))]
        match Simd::width($simd) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a `Simd` has only a width that the processor has.
            Width::Avx2 => Some(unsafe { avx2::$($call)* }),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: likewise.
            Width::Avx512 => Some(unsafe { avx512::$($call)* }),
            _ => None,
        }
    }};
}

pub(super) use {call, for_each_width};

#[cfg(target_arch = "x86_64")]
pub(super) mod avx2 {
    pub use std::arch::x86_64::{
        __m256i as Vector, _mm256_abs_epi16 as abs16, _mm256_add_epi16 as add16, _mm256_add_epi32 as add32,
        _mm256_and_si256 as and, _mm256_cvtepu8_epi16 as widen8, _mm256_madd_epi16 as madd16,
        _mm256_mulhrs_epi16 as mulhrs16, _mm256_mullo_epi16 as mullo16, _mm256_or_si256 as or,
        _mm256_packs_epi32 as packs32, _mm256_packus_epi16 as packus16, _mm256_set1_epi16 as splat16,
        _mm256_set1_epi32 as splat32, _mm256_shuffle_epi8 as shuffle8, _mm256_shuffle_ps as shuffle_floats,
        _mm256_slli_epi16 as slli16, _mm256_srai_epi32 as srai32, _mm256_srli_epi16 as srli16,
        _mm256_sub_epi16 as sub16, _mm256_sub_epi32 as sub32, _mm256_unpackhi_epi8 as unpackhi8,
        _mm256_unpackhi_epi16 as unpackhi16, _mm256_unpackhi_epi32 as unpackhi32,
        _mm256_unpacklo_epi8 as unpacklo8, _mm256_unpacklo_epi16 as unpacklo16,
        _mm256_unpacklo_epi32 as unpacklo32,
    };

    pub type Shift = i32;
    pub const LANES: usize = 2;

    /// Of each two lanes, the first ones of `a` and `b`, and the second ones.
    #[target_feature(enable = "avx2")]
    #[inline]
    pub fn unpack_lanes(a: Vector, b: Vector) -> [Vector; 2] {
        use std::arch::x86_64::_mm256_permute2x128_si256 as permute;
        [permute::<0x20>(a, b), permute::<0x31>(a, b)]
    }
}

#[cfg(target_arch = "x86_64")]
pub(super) mod avx512 {
    pub use std::arch::x86_64::{
        __m512i as Vector, _mm512_abs_epi16 as abs16, _mm512_add_epi16 as add16, _mm512_add_epi32 as add32,
        _mm512_and_si512 as and, _mm512_cvtepu8_epi16 as widen8, _mm512_madd_epi16 as madd16,
        _mm512_mulhrs_epi16 as mulhrs16, _mm512_mullo_epi16 as mullo16, _mm512_or_si512 as or,
        _mm512_packs_epi32 as packs32, _mm512_packus_epi16 as packus16, _mm512_set1_epi16 as splat16,
        _mm512_set1_epi32 as splat32, _mm512_shuffle_epi8 as shuffle8, _mm512_shuffle_ps as shuffle_floats,
        _mm512_slli_epi16 as slli16, _mm512_srai_epi32 as srai32, _mm512_srli_epi16 as srli16,
        _mm512_sub_epi16 as sub16, _mm512_sub_epi32 as sub32, _mm512_unpackhi_epi8 as unpackhi8,
        _mm512_unpackhi_epi16 as unpackhi16, _mm512_unpackhi_epi32 as unpackhi32,
        _mm512_unpacklo_epi8 as unpacklo8, _mm512_unpacklo_epi16 as unpacklo16,
        _mm512_unpacklo_epi32 as unpacklo32,
    };

    pub type Shift = u32;
    pub const LANES: usize = 4;

    /// Of each two lanes, the first ones of `a` and `b`, and the second ones.
    #[target_feature(enable = "avx512bw")]
    #[inline]
    pub fn unpack_lanes(a: Vector, b: Vector) -> [Vector; 2] {
        let permute =
            |order: [u64; 8]| std::arch::x86_64::_mm512_permutex2var_epi64(a, bytemuck::cast(order), b);
        [permute([0, 1, 8, 9, 4, 5, 12, 13]), permute([2, 3, 10, 11, 6, 7, 14, 15])]
    }
}
