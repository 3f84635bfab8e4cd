//! What kind of image a value is, and how large, without decoding it.

use std::fmt::Display;

use super::pixels::PixelLayout;
use super::{bmp, gif, jpeg, png, tiff, webp};
use crate::codec::NO_DECODER;
pub(super) use crate::codec::picture::ImageFormat;
use crate::error::{Error, Result};

pub(super) struct Header {
    pub format: ImageFormat,
    /// Height and width.
    pub size: [usize; 2],
    /// What its decoder gives.
    pub layout: PixelLayout,
    /// That may have an alpha channel which the file only implies.
    pub stored_channels: usize,
    pub has_palette: bool,
    /// The fewest bytes that can hold that many pixels. 0 if its compression has no bound.
    pub least_size: usize,
    /// About what its decoder allocates for itself.
    pub library_size: usize,
}

impl Header {
    pub fn new(format: ImageFormat, size: [usize; 2], layout: PixelLayout) -> Self {
        // A pixel takes at least a bit, and deflate gives 1,032 bytes for one. The other codes give less.
        const MOST_PIXELS_A_BYTE: usize = 8 * 1032;
        let least_size = size[0].saturating_mul(size[1]).div_ceil(MOST_PIXELS_A_BYTE);
        Self {
            format,
            size,
            layout,
            stored_channels: layout.channels,
            has_palette: false,
            least_size,
            library_size: 0,
        }
    }

    /// Of any value that should be an image.
    pub fn of(bytes: &[u8]) -> Result<Self> {
        let unknown = || {
            if let Some(kind) = unread_kind(bytes) {
                return unsupported(kind);
            }
            let start = bytes[..bytes.len().min(16)].escape_ascii();
            let cause =
                format!("the value is no JPEG, PNG, WebP, GIF, BMP or TIFF image (it starts \"{start}\")");
            Error::corrupt(cause).remedy(
                "Raw pixels are declared with raw(...). \
                 Skip single bad values with on_error=\"skip\" (--on-error skip)",
            )
        };
        Self::read(bytes, ImageFormat::of(bytes).ok_or_else(unknown)?)
    }

    pub fn read(bytes: &[u8], format: ImageFormat) -> Result<Self> {
        let header = match format {
            ImageFormat::Jpeg => jpeg::header(bytes),
            ImageFormat::Png => png::header(bytes),
            ImageFormat::WebP => Some(webp::header(bytes)?),
            ImageFormat::Gif => Some(gif::header(bytes)?),
            ImageFormat::Bmp => Some(bmp::header(bytes)?),
            ImageFormat::Tiff => Some(tiff::header(bytes)?),
        };
        header
            .filter(|header| !header.size.contains(&0))
            .ok_or_else(|| damaged(format, "its header is cut or damaged"))
    }

    /// What `channels=None` gives.
    pub fn stored_layout(&self) -> PixelLayout {
        PixelLayout { channels: self.stored_channels, ..self.layout }
    }
}

/// The name of a kind of image file that has no decoder here, by its magic number.
fn unread_kind(bytes: &[u8]) -> Option<&'static str> {
    const STARTS: [(&[u8], &str); 14] = [
        (b"\xff\x0a", "JPEG XL"),
        (b"\0\0\0\x0cJXL \r\n", "JPEG XL"),
        (b"\xff\x4f\xff\x51", "JPEG 2000"),
        (b"\0\0\0\x0cjP  \r\n", "JPEG 2000"),
        (b"II\xbc\x01", "JPEG XR"),
        (b"\x76\x2f\x31\x01", "OpenEXR"),
        (b"#?RADIANCE", "Radiance HDR"),
        (b"#?RGBE", "Radiance HDR"),
        (b"8BPS", "Photoshop"),
        (b"qoif", "QOI"),
        (b"DDS |", "DDS"),
        (b"icns", "ICNS"),
        (b"SIMPLE  =", "FITS"),
        (b"<svg", "SVG"),
    ];
    let has = |part: &[u8], name: &[u8]| part.windows(name.len()).any(|it| it == name);
    let head = &bytes[..bytes.len().min(512)];
    match head {
        [0, 0, 0, size, b'f', b't', b'y', b'p', ..] => {
            let brands = &head[..head.len().min((*size).into())];
            let kinds = [
                (b"avif", "AVIF"),
                (b"avis", "AVIF"),
                (b"heic", "HEIC"),
                (b"heix", "HEIC"),
                (b"mif1", "HEIF"),
            ];
            kinds.iter().find(|(brand, _)| has(brands, *brand)).map(|kind| kind.1)
        }
        [b'P', b'1'..=b'7', b'\n' | b'\r' | b' ', ..] => Some("Netpbm (PBM, PGM or PPM)"),
        [b'P', b'F' | b'f', b'\n', ..] => Some("PFM"),
        [0, 0, 1, 0, 1..=32, 0, _, _, _, 0, 0 | 1, 0, ..] => Some("ICO"),
        _ if head.starts_with(b"<?xml") && has(head, b"<svg") => Some("SVG"),
        _ if head.get(128..132) == Some(b"DICM") => Some("DICOM"),
        _ => STARTS.iter().find(|(start, _)| head.starts_with(start)).map(|kind| kind.1),
    }
}

pub(super) fn out_of_memory(format: ImageFormat) -> Error {
    Error::out_of_memory(format_args!("the {} image", format.name()))
}

pub(super) fn damaged(format: ImageFormat, cause: impl Display) -> Error {
    Error::corrupt(format!("the {} image cannot be decoded: {}", format.name(), cause.to_string().trim()))
}

/// For a file that may well be sound.
pub(super) fn unsupported(kind: impl Display) -> Error {
    Error::format(format!("the image is {kind}, which unspool does not decode")).remedy(NO_DECODER)
}
