//! A TIFF of one plain strip, which holds any real dtype and any number of bands.

use super::tags::Tag;
use crate::schema::DType;

/// In the machine's byte order. `None` if it would not fit 32-bit offsets.
pub(in crate::codec::image) fn file(pixels: &[u8], shape: [usize; 3], dtype: DType) -> Option<Vec<u8>> {
    let [height, width, channels] = shape;
    let long = |value: usize| Some((4u16, 1, u32::try_from(value).ok()?.to_ne_bytes().to_vec()));
    let shorts =
        |value: usize, count| Some((3, count, u16::try_from(value).ok()?.to_ne_bytes().repeat(count)));
    let is_colour = matches!(dtype, DType::UInt8 | DType::UInt16);
    let colours = if is_colour && matches!(channels, 3 | 4) { 3 } else { 1 };
    let has_alpha = is_colour && channels == colours + 1;
    let sample_format = match dtype {
        DType::Int8 | DType::Int16 | DType::Int32 | DType::Int64 => 2,
        DType::Float16 | DType::Float32 | DType::Float64 => 3,
        _ => 1,
    };
    let mut tags = vec![
        (Tag::ImageWidth, long(width)?),
        (Tag::ImageLength, long(height)?),
        (Tag::BitsPerSample, shorts(8 * dtype.size(), channels)?),
        (Tag::Compression, shorts(1, 1)?),
        (Tag::Photometric, shorts(if colours == 3 { 2 } else { 1 }, 1)?),
        (Tag::StripOffsets, long(8)?),
        (Tag::SamplesPerPixel, shorts(channels, 1)?),
        (Tag::RowsPerStrip, long(height)?),
        (Tag::StripByteCounts, long(pixels.len())?),
        (Tag::ExtraSamples, shorts(if has_alpha { 2 } else { 0 }, channels - colours)?),
        (Tag::SampleFormat, shorts(sample_format, channels)?),
    ];
    tags.retain(|(_, (_, count, _))| *count > 0);

    let mut out =
        [if cfg!(target_endian = "big") { b"MM\0*\0\0\0\0" } else { b"II*\0\0\0\0\0" }, pixels].concat();
    out.resize(out.len().next_multiple_of(2), 0);
    let mut page = (tags.len() as u16).to_ne_bytes().to_vec();
    for (tag, (kind, count, mut values)) in tags {
        if values.len() > 4 {
            let place = long(out.len())?.2;
            out.extend(std::mem::replace(&mut values, place));
        }
        values.resize(4, 0);
        page.extend(
            [&(tag as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), &long(count)?.2, &values].concat(),
        );
    }
    let place = long(out.len())?.2;
    out[4..8].copy_from_slice(&place);
    out.extend(page.into_iter().chain([0; 4]));
    Some(out)
}
