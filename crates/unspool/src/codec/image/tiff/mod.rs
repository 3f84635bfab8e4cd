//! A TIFF with all its bands: its first page, or the pages that make one array.
//!
//! Libraries do the decompression. The `tiff` crate is not used, since it drops bands and refuses palettes.

mod compression;
mod page;
mod samples;
mod stack;
mod tags;
mod write;

pub(super) use write::file;

use super::header::{Header, ImageFormat, damaged};
use super::pixels::{PixelLayout, expand_palette};
use crate::buffer::Buffer;
use crate::error::Result;
use crate::schema::{Element, Number, with_number_type};
use page::{Page, Photometric, bad_tags};
use stack::Stack;
use tags::Tag;

pub(super) fn header(file: &[u8]) -> Result<Header> {
    let page = Page::first(file)?;
    let rows = page.size[0].saturating_mul(page.chunks_across() * page.planes);
    let is_sparse = (0..page.offsets.len()).any(|chunk| page.is_absent(chunk));
    let ratio = page.compression.best_ratio().filter(|_| !is_sparse);
    let header = Header {
        has_palette: page.photometric == Photometric::Palette,
        least_size: ratio.map_or(0, |ratio| rows.saturating_mul(page.row_size()) / ratio),
        library_size: if lies_as_decoded(&page) { 0 } else { page.row_size().saturating_mul(page.chunk[0]) },
        ..Header::new(ImageFormat::Tiff, page.size, page.layout)
    };
    Ok(match Stack::of(&page, file.len())? {
        Some(stack) => stack.header(&header),
        None => header,
    })
}

pub(super) fn read(file: &[u8], out: &mut [u8]) -> Result<()> {
    let page = Page::first(file)?;
    match Stack::of(&page, file.len())? {
        Some(stack) => stack.read(file, page, out),
        None => read_page(file, &page, out),
    }
}

fn read_page(file: &[u8], page: &Page<'_>, out: &mut [u8]) -> Result<()> {
    read_samples(
        file,
        page,
        &mut out[..PixelLayout { channels: page.samples, ..page.layout }.size(page.size)],
    )?;
    match page.photometric {
        Photometric::WhiteIsZero => {
            let white = if 8 % page.bits == 0 { 255 } else { (1 << page.bits) - 1 };
            out.iter_mut().for_each(|level| *level = white - *level);
        }
        Photometric::Palette => {
            let map = page
                .tags
                .values(Tag::ColorMap)
                .filter(|map| map.len() >= 3 << page.bits)
                .ok_or_else(bad_tags)?;
            let level = |index, band| (map.get(band * (map.len() / 3) + index).unwrap_or(0) >> 8) as u8;
            let colours = std::array::from_fn(|index| [0, 1, 2].map(|band| level(index, band)));
            expand_palette(out, page.samples, &colours);
        }
        _ => {}
    }
    Ok(())
}

pub(super) fn read_indices(file: &[u8], out: &mut [u8]) -> Result<()> {
    let page = Page::first(file)?;
    if page.samples == 1 {
        return read_samples(file, &page, out);
    }
    let (mut all, size) = (Buffer::default(), out.len() * page.samples);
    read_samples(file, &page, all.try_reserve(size)?.append(size))?;
    out.iter_mut().zip(all.chunks(page.samples)).for_each(|(index, pixel)| *index = pixel[0]);
    Ok(())
}

/// Whether a chunk can be decompressed straight into its place.
fn lies_as_decoded(page: &Page<'_>) -> bool {
    page.planes == 1 && page.chunk[1] == page.size[1] && page.bits == 8 * page.layout.dtype.size()
}

/// Fills `out` with height x width x samples.
fn read_samples(file: &[u8], page: &Page<'_>, out: &mut [u8]) -> Result<()> {
    let ([height, width], sample_size) = (page.size, page.layout.dtype.size());
    let (pixel_size, row_size) = (page.samples * sample_size, page.row_size());
    let (mut scratch, mut spare) = (Buffer::default(), Vec::new());
    for chunk in 0..page.planes * page.chunks_in_plane() {
        let (plane, place) = (chunk / page.chunks_in_plane(), chunk % page.chunks_in_plane());
        let (top, left) =
            (place / page.chunks_across() * page.chunk[0], place % page.chunks_across() * page.chunk[1]);
        let (down, across) = (page.chunk[0].min(height - top), page.chunk[1].min(width - left));
        let out = &mut out[top * width * pixel_size..][..down * width * pixel_size];
        if lies_as_decoded(page) && !page.is_absent(chunk) {
            decompress(file, page, chunk, out)?;
            out.chunks_exact_mut(row_size).for_each(|row| samples::restore(page, row, &mut spare));
            continue;
        }
        let targets = out.chunks_exact_mut(width * pixel_size);
        let targets = targets.map(|row| &mut row[left * pixel_size..][..across * pixel_size]);
        if page.is_absent(chunk) {
            let row = no_data(page).repeat(across * page.chunk_samples());
            targets.for_each(|target| place_row(page, &row, plane, target));
            continue;
        }
        scratch.truncate(0);
        let rows = scratch.try_reserve(down * row_size)?.append(down * row_size);
        decompress(file, page, chunk, rows)?;
        for (row, target) in rows.chunks_exact_mut(row_size).zip(targets) {
            if page.bits == 8 * sample_size {
                samples::restore(page, row, &mut spare);
                place_row(page, row, plane, target);
            } else {
                samples::unpack(page, row, &mut spare);
                place_row(page, &spare, plane, target);
            }
        }
    }
    Ok(())
}

fn decompress(file: &[u8], page: &Page<'_>, chunk: usize, out: &mut [u8]) -> Result<()> {
    let rest = page.offsets.get(chunk).and_then(|offset| file.get(offset..));
    let rest = rest.ok_or_else(|| damaged(ImageFormat::Tiff, "a strip or tile lies past its end"))?;
    // Writers get counts wrong or leave them out, and each decoder notices if its data is short.
    let mut data = match page.byte_counts.get(chunk) {
        _ if page.compression == compression::Compression::None => &rest[..out.len().min(rest.len())],
        Some(count) => &rest[..count.min(rest.len())],
        None if page.offsets.len() == 1 => rest,
        None => return Err(bad_tags()),
    };
    let reversed: Vec<u8>;
    if page.is_reversed {
        reversed = data.iter().map(|byte| byte.reverse_bits()).collect();
        data = &reversed;
    }
    compression::decompress(page, data, out)
}

/// Copies the start of a chunk's `row` into the pixels of `target`: whole, or as one of their bands.
fn place_row(page: &Page<'_>, row: &[u8], plane: usize, target: &mut [u8]) {
    place_band(row, page.layout.dtype.size(), plane, page.planes, target);
}

fn place_band(row: &[u8], sample_size: usize, plane: usize, planes: usize, target: &mut [u8]) {
    fn spread<const SIZE: usize>(row: &[u8], plane: usize, planes: usize, target: &mut [u8]) {
        let pixels = target.as_chunks_mut::<SIZE>().0.chunks_exact_mut(planes);
        pixels.zip(row.as_chunks().0).for_each(|(pixel, sample)| pixel[plane] = *sample);
    }
    match (planes, sample_size) {
        (1, _) => target.copy_from_slice(&row[..target.len()]),
        (planes, 1) => spread::<1>(row, plane, planes, target),
        (planes, 2) => spread::<2>(row, plane, planes, target),
        (planes, 4) => spread::<4>(row, plane, planes, target),
        (planes, _) => spread::<8>(row, plane, planes, target),
    }
}

/// The sample that GDAL gives for a chunk that it has left out.
fn no_data(page: &Page<'_>) -> Vec<u8> {
    let text = page.tags.values(Tag::GdalNoData).and_then(|text| str::from_utf8(text.bytes).ok());
    let value =
        Number::Float(text.and_then(|text| text.trim_matches(['\0', ' ']).parse().ok()).unwrap_or(0.0));
    with_number_type!(page.layout.dtype, T => T::from_number(value).unwrap_or_default().to_ne_bytes().to_vec(), _ => Vec::new())
}
