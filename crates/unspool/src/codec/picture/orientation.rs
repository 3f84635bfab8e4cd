//! The orientation tag of EXIF, or of XMP where that has none.

use memchr::memmem::find;

use super::ImageFormat;

const TAG: usize = 0x112;
const EXIF: &[u8] = b"Exif\0\0";

/// What makes stored pixels upright: first they are transposed, then mirrored.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Orientation {
    pub transposed: bool,
    /// Top with bottom, and left with right.
    pub mirrored: [bool; 2],
}

impl Orientation {
    /// A file with no tag, or a damaged one, is upright.
    pub fn read(file: &[u8], format: ImageFormat) -> Self {
        let tag = match format {
            ImageFormat::Jpeg => {
                let segments = || jpeg_segments(file).filter(|(marker, _)| *marker == 0xe1).map(|it| it.1);
                let exif = segments().find(|it| it.starts_with(EXIF));
                exif.and_then(in_exif).or_else(|| segments().find_map(in_xmp))
            }
            ImageFormat::Png => in_chunks(png_chunks(file), b"eXIf", b"iTXt"),
            ImageFormat::WebP => in_chunks(webp_chunks(file), b"EXIF", b"XMP "),
            ImageFormat::Tiff => in_exif(file),
            _ => None,
        };
        let tag = tag.unwrap_or(1);
        Self {
            transposed: matches!(tag, 5..=8),
            mirrored: [matches!(tag, 3 | 4 | 7 | 8), matches!(tag, 2 | 3 | 6 | 7)],
        }
    }

    /// From the order of the stored axes to that of the upright ones, or back.
    pub fn arrange<T>(self, [first, second]: [T; 2]) -> [T; 2] {
        if self.transposed { [second, first] } else { [first, second] }
    }
}

/// The marker and the content of each segment before the pixels.
fn jpeg_segments(file: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut rest = file;
    std::iter::from_fn(move || {
        loop {
            match *rest {
                [] | [0xff, 0xda | 0xd9, ..] => return None,
                [0xff, marker @ (0xc0..=0xcf | 0xdb..=0xfe), high, low, ..] => {
                    let segment;
                    (segment, rest) =
                        rest.split_at_checked(2 + usize::from(u16::from_be_bytes([high, low])))?;
                    return Some((marker, segment.get(4..)?));
                }
                _ => rest = &rest[1..],
            }
        }
    })
}

/// A name and a content.
type Chunk<'a> = (&'a [u8], &'a [u8]);

fn png_chunks(file: &[u8]) -> impl Iterator<Item = Chunk<'_>> + Clone {
    let mut rest = file.get(8..);
    std::iter::from_fn(move || {
        let (head, body) = rest?.split_at_checked(8)?;
        let (content, after) = body.split_at_checked(u32::from_be_bytes(*head.first_chunk()?) as usize)?;
        rest = after.get(4..);
        Some((&head[4..], content))
    })
}

pub(in crate::codec) fn webp_chunks(file: &[u8]) -> impl Iterator<Item = Chunk<'_>> + Clone {
    let mut rest = file.get(12..);
    std::iter::from_fn(move || {
        let (head, body) = rest?.split_at_checked(8)?;
        let (content, after) = body.split_at_checked(u32::from_le_bytes(*head.last_chunk()?) as usize)?;
        rest = after.get(content.len() % 2..);
        Some((&head[..4], content))
    })
}

fn in_chunks<'a>(chunks: impl Iterator<Item = Chunk<'a>> + Clone, exif: &[u8], xmp: &[u8]) -> Option<usize> {
    let search = |wanted: &[u8], tag_in: fn(&[u8]) -> Option<usize>| {
        chunks.clone().filter(|(name, _)| *name == wanted).find_map(|(_, content)| tag_in(content))
    };
    search(exif, in_exif).or_else(|| search(xmp, in_xmp))
}

/// EXIF is laid out as a TIFF file.
fn in_exif(exif: &[u8]) -> Option<usize> {
    let tiff = exif.strip_prefix(EXIF).unwrap_or(exif);
    let number = |at: usize, size: usize| {
        let bytes = tiff.get(at..)?.get(..size)?.iter();
        let digit = |number: usize, byte: &u8| number << 8 | usize::from(*byte);
        Some(if tiff[0] == b'M' { bytes.fold(0, digit) } else { bytes.rfold(0, digit) })
    };
    // BigTIFF has wider offsets and counts.
    let (word, count_size) = if number(2, 2)? == 43 { (8, 8) } else { (4, 2) };
    let page = number(word, word)?;
    let entries = (0..number(page, count_size)?).map(|nth| page + count_size + nth * (4 + 2 * word));
    let (entry, _) = entries.map_while(|at| Some((at, number(at, 2)?))).find(|(_, tag)| *tag == TAG)?;
    number(entry + 4 + word, if number(entry + 2, 2)? == 3 { 2 } else { 4 })
}

fn in_xmp(xmp: &[u8]) -> Option<usize> {
    const NAME: &[u8] = b"tiff:Orientation";
    match xmp[find(xmp, NAME)? + NAME.len()..] {
        [b'=', b'"', digit @ b'1'..=b'8', ..] | [b'>', digit @ b'1'..=b'8', ..] => {
            Some((digit - b'0').into())
        }
        _ => None,
    }
}
