//! What is known of an image without a decoder: its kind of file, its orientation, and where its pixels go.

pub(super) mod orientation;
pub(super) mod placement;

pub(crate) use orientation::Orientation;
pub(crate) use placement::{Placement, View};

use crate::column::Array;
use crate::schema::DType;

/// No image file has fewer bytes.
pub(crate) const LEAST_IMAGE: usize = 16;

/// A kind of image file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum ImageFormat {
    Jpeg,
    Png,
    WebP,
    Gif,
    Bmp,
    Tiff,
}

impl ImageFormat {
    /// By its magic number.
    #[inline]
    pub fn of(bytes: &[u8]) -> Option<Self> {
        Some(match bytes.first_chunk::<LEAST_IMAGE>()? {
            [0xff, 0xd8, 0xff, ..] => Self::Jpeg,
            [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Self::Png,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Self::WebP,
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Self::Gif,
            [b'B', b'M', .., 0, 12 | 40 | 52 | 56 | 64 | 108 | 124, 0] => Self::Bmp,
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Self::Tiff,
            _ => return None,
        })
    }

    /// By a file name's extension, in lower case.
    pub fn of_extension(extension: &str) -> Option<Self> {
        Some(match extension {
            "jpg" | "jpeg" => Self::Jpeg,
            "png" => Self::Png,
            "webp" => Self::WebP,
            "gif" => Self::Gif,
            "bmp" => Self::Bmp,
            "tif" | "tiff" => Self::Tiff,
            _ => return None,
        })
    }

    /// As people write it.
    pub fn name(self) -> &'static str {
        ["JPEG", "PNG", "WebP", "GIF", "BMP", "TIFF"][self as usize]
    }

    /// The kind of file that loses nothing of `pixels`.
    pub(crate) fn lossless_for(pixels: &Array<'_>) -> Self {
        if Self::holds_colours(pixels) { Self::Png } else { Self::Tiff }
    }

    pub(super) fn holds_colours(pixels: &Array<'_>) -> bool {
        matches!(pixels.dtype(), DType::UInt8 | DType::UInt16)
            && pixels.shape().get(2).is_none_or(|&channels| channels <= 4)
    }
}
