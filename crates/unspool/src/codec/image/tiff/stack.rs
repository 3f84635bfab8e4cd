//! Pages that are parts of one array, as tifffile, ImageJ and OME say in the first page's description.

use serde_json::Value;

use super::compression::Compression;
use super::page::{self, Page, Photometric, bad_tags};
use super::tags::Tag;
use super::{place_band, read_page};
use crate::buffer::Buffer;
use crate::codec::image::header::{Header, ImageFormat, damaged};
use crate::codec::image::render::emptied;
use crate::error::{Error, Result};
use crate::text::shape_text;

/// An end of a shape with no names is taken for bands only up to this. Beyond, it may be a side of a spectral cube.
const MOST_UNNAMED_BANDS: usize = 31;
/// The count of its tags, its width, height and offsets, and the place of the next.
const LEAST_PAGE: usize = 2 + 3 * 12 + 4;

#[derive(Clone, Copy, PartialEq)]
enum Bands {
    /// Each page is a band.
    First,
    /// Each page is a row, of width x bands.
    Last,
}

pub(super) struct Stack {
    pages: usize,
    bands: Bands,
}

/// The shape of a whole array, and where it has its bands if that is known.
type Described = (Vec<usize>, Option<Bands>);

impl Stack {
    /// `None` if the first page is an image by itself.
    pub fn of(first: &Page<'_>, file_size: usize) -> Result<Option<Self>> {
        let text = first.tags.values(Tag::ImageDescription).map(|it| String::from_utf8_lossy(it.bytes));
        let text = text.as_deref().unwrap_or_default().trim_end_matches('\0');
        let described = of_tifffile(text).or_else(|| of_imagej(text, first)).or_else(|| of_ome(text, first));
        let Some((shape, bands)) = described else { return Ok(None) };
        let all = shape.iter().fold(1usize, |all, &dim| all.saturating_mul(dim));
        let in_page = (first.size[0] * first.size[1]).saturating_mul(first.samples);
        // Editors keep the description of a page that they have taken out or resized. But plain pages may
        // also lie behind the first with no tags of their own.
        let holds_more = !first.tags.is_last_page()
            || (first.compression == Compression::None && file_size >= all.saturating_mul(first.bits) / 8);
        if all <= in_page || !all.is_multiple_of(in_page) || !holds_more {
            return Ok(None);
        }
        let refuse = |why: &str| {
            let cause = format!("the TIFF has an array of shape {} in many pages, {why}", shape_text(&shape));
            Err(Error::format(cause).remedy(
                "Read the field with dtype=\"bytes\" and decode it with tifffile, or write one page with the \
                 bands last: tifffile.imwrite(..., planarconfig=\"contig\")",
            ))
        };
        match (&shape[..], bands) {
            _ if first.tags.is_last_page() => refuse("of which only the first has tags"),
            (&[pages, down, across], bands) if first.size == [down, across] && first.layout.channels == 1 => {
                bands.map_or_else(
                    || refuse("and does not say which dimension has the bands"),
                    |bands| Ok(Some(Self { pages, bands })),
                )
            }
            _ => refuse("which is more than one image"),
        }
    }

    pub fn header(&self, page: &Header) -> Header {
        let [down, across] = page.size;
        let (size, bands, apart) = match self.bands {
            Bands::First => (page.size, self.pages, page.layout.size(page.size)),
            Bands::Last => ([self.pages, down], across, 0),
        };
        let layout = page::layout(Photometric::BlackIsZero, bands, page.layout.dtype, None);
        Header {
            least_size: page.least_size.max(LEAST_PAGE).saturating_mul(self.pages),
            library_size: page.library_size.saturating_add(apart),
            ..Header::new(ImageFormat::Tiff, size, layout)
        }
    }

    pub fn read<'a>(&self, file: &'a [u8], mut page: Page<'a>, out: &mut [u8]) -> Result<()> {
        let (size, layout, chunk, mut band) = (page.size, page.layout, page.chunk, Buffer::default());
        let page_size = layout.size(size);
        for nth in 0..self.pages {
            if nth > 0 {
                page = Page::of(page.tags.of_next_page().ok_or_else(bad_tags)?)?;
            }
            if (page.size, page.layout, page.chunk) != (size, layout, chunk) {
                return Err(damaged(ImageFormat::Tiff, "the pages of its array differ in size or type"));
            }
            if self.bands == Bands::Last {
                read_page(file, &page, &mut out[nth * page_size..][..page_size])?;
            } else {
                read_page(file, &page, emptied(&mut band, page_size)?)?;
                place_band(&band, layout.dtype.size(), nth, self.pages, out);
            }
        }
        Ok(())
    }
}

fn of_tifffile(text: &str) -> Option<Described> {
    let description: Value = text.starts_with('{').then(|| serde_json::from_str(text).ok())??;
    let dims = description["shape"].as_array()?.iter().map(|dim| usize::try_from(dim.as_u64()?).ok());
    let names = description["axes"].as_str().unwrap_or_default().bytes().chain(std::iter::repeat(b'Q'));
    let (shape, names): (Vec<usize>, Vec<u8>) =
        dims.collect::<Option<Vec<_>>>()?.into_iter().zip(names).filter(|(dim, _)| *dim != 1).unzip();
    let are_bands = |end: usize, sides: [usize; 2]| {
        end <= MOST_UNNAMED_BANDS && sides.iter().all(|&side| side >= 2 * end)
    };
    let bands = match (&shape[..], &names[..]) {
        (_, [_, b'Y', b'X']) => Some(Bands::First),
        (_, [b'Y', b'X', _]) => Some(Bands::Last),
        (&[first, middle, last], b"QQQ") if are_bands(first, [middle, last]) => Some(Bands::First),
        (&[first, middle, last], b"QQQ") if are_bands(last, [first, middle]) => Some(Bands::Last),
        _ => None,
    };
    Some((shape, bands))
}

/// The whole number that comes after `key`.
fn number_after(text: &str, key: &str) -> Option<usize> {
    text.split_once(key)?.1.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

/// Of pages that are planes, with these counts of times, depths and channels.
fn planes(counts: [Option<usize>; 3], first: &Page<'_>) -> Described {
    let dims = counts.into_iter().flatten().chain(first.size).chain([first.samples]);
    (dims.filter(|dim| *dim != 1).collect(), Some(Bands::First))
}

fn of_imagej(text: &str, first: &Page<'_>) -> Option<Described> {
    let images = number_after(text.strip_prefix("ImageJ=")?, "\nimages=")?;
    let [times, depths] = ["\nframes=", "\nslices="].map(|key| number_after(text, key));
    let channels = images.checked_div(times.unwrap_or(1))?.checked_div(depths.unwrap_or(1));
    Some(planes([times, depths, channels], first))
}

fn of_ome(text: &str, first: &Page<'_>) -> Option<Described> {
    let pixels = text.split_once("<OME ")?.1.split_once("<Pixels ")?.1.split_once('>')?.0;
    let [times, depths, channels] = ["SizeT=\"", "SizeZ=\"", "SizeC=\""].map(|key| number_after(pixels, key));
    Some(planes([times, depths, channels.map(|it| it.div_ceil(first.samples))], first))
}
