//! WebP, by libwebp. Of an animation, the first frame is read.
#![expect(unsafe_code, reason = "libwebp is a C library")]

use libwebp_sys::{self as sys, VP8StatusCode as Status, WEBP_CSP_MODE as Mode};

use super::header::{Header, ImageFormat, damaged, out_of_memory};
use super::pixels::{PixelLayout, convert};
use crate::codec::picture::orientation::webp_chunks;
use crate::error::Result;

const LONGEST_SIDE: usize = 16383;

fn checked(status: Status) -> Result<()> {
    Err(match status {
        Status::VP8_STATUS_OK => return Ok(()),
        Status::VP8_STATUS_OUT_OF_MEMORY => out_of_memory(ImageFormat::WebP),
        Status::VP8_STATUS_NOT_ENOUGH_DATA | Status::VP8_STATUS_SUSPENDED => {
            damaged(ImageFormat::WebP, "it is cut")
        }
        _ => damaged(ImageFormat::WebP, "its data is damaged"),
    })
}

/// A decoder's settings, with what the start of `bytes` says in `input`.
fn configure(bytes: &[u8]) -> Result<(sys::WebPDecoderConfig, [usize; 2])> {
    let mut config = sys::WebPDecoderConfig::new().expect("the bindings are those of the linked library");
    // SAFETY: it reads at most `bytes.len()` bytes, and writes only `input`.
    checked(unsafe { sys::WebPGetFeatures(bytes.as_ptr(), bytes.len(), &mut config.input) })?;
    Ok((config, [config.input.height as usize, config.input.width as usize]))
}

pub(super) fn header(bytes: &[u8]) -> Result<Header> {
    let (config, size) = configure(bytes)?;
    let layout = PixelLayout::colour(3 + usize::from(config.input.has_alpha != 0), false);
    // Lossless data is decoded whole before it is converted. A few bytes can cover any area.
    let library_size = PixelLayout::colour(4, false).size(size);
    Ok(Header { least_size: 0, library_size, ..Header::new(ImageFormat::WebP, size, layout) })
}

/// The left and top of an animation's first frame, and its chunks.
fn first_frame(file: &[u8]) -> Option<([usize; 2], &[u8])> {
    let (_, frame) = webp_chunks(file).find(|(name, _)| *name == b"ANMF")?;
    let (head, chunks) = frame.split_first_chunk::<16>()?;
    let place = |at: usize| 2 * u32::from_le_bytes([head[at], head[at + 1], head[at + 2], 0]) as usize;
    Some(([place(0), place(3)], chunks))
}

/// Fills `out` with RGB or RGBA, whichever `header` says.
pub(super) fn read(mut bytes: &[u8], header: &Header, mut out: &mut [u8]) -> Result<()> {
    let ([height, width], channels) = (header.size, header.layout.channels);
    let (mut config, _) = configure(bytes)?;
    if config.input.has_animation != 0 {
        let ([left, top], frame) =
            first_frame(bytes).ok_or_else(|| damaged(ImageFormat::WebP, "it has no whole frame"))?;
        let (of_frame, [down, across]) = configure(frame)?;
        if left + across > width || top + down > height {
            return Err(damaged(ImageFormat::WebP, "its first frame is outside its canvas"));
        }
        out.fill(0);
        (config, bytes, out) = (of_frame, frame, &mut out[(top * width + left) * channels..]);
    }
    config.output.colorspace = if channels == 4 { Mode::MODE_RGBA } else { Mode::MODE_RGB };
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        sys::WebPRGBABuffer { rgba: out.as_mut_ptr(), stride: (width * channels) as i32, size: out.len() };
    // SAFETY: both pointers come with the lengths of their slices, which outlive the call, and the library refuses
    // a picture that does not fit. It owns no output that would have to be freed.
    checked(unsafe { sys::WebPDecode(bytes.as_ptr(), bytes.len(), &mut config) })
}

/// A lossless file of 8-bit pixels with 1 to 4 channels.
pub(super) fn file(
    pixels: &[u8],
    size @ [height, width]: [usize; 2],
    channels: usize,
) -> Result<Vec<u8>, String> {
    unsafe extern "C" fn append(bytes: *const u8, len: usize, picture: *const sys::WebPPicture) -> i32 {
        if len > 0 {
            // SAFETY: the library gives `len` bytes and our picture, whose `custom_ptr` is the vector below.
            unsafe {
                (*(*picture).custom_ptr.cast::<Vec<u8>>()).extend(std::slice::from_raw_parts(bytes, len))
            };
        }
        1
    }
    if height.max(width) > LONGEST_SIDE {
        return Err(format!("a side has at most {LONGEST_SIDE} pixels"));
    }
    let (mut argb, mut out) = (vec![0u32; height * width], Vec::<u8>::new());
    let [from, rgba] = [channels, 4].map(|channels| PixelLayout::colour(channels, false));
    convert(&pixels[..from.size(size)], from, bytemuck::cast_slice_mut(&mut argb), rgba);
    argb.iter_mut().for_each(|pixel| *pixel = u32::from_be(*pixel).rotate_right(8));
    let both = sys::WebPConfig::new().ok().zip(sys::WebPPicture::new().ok());
    let (mut config, mut picture) = both.expect("the bindings are those of the linked library");
    // `exact` keeps the colours under transparent pixels. The rest asks for little effort.
    (config.lossless, config.exact, config.method, config.quality) = (1, 1, 0, 0.0);
    (picture.use_argb, picture.width, picture.height) = (1, width as i32, height as i32);
    (picture.argb, picture.argb_stride) = (argb.as_mut_ptr(), width as i32);
    picture.writer = Some(append);
    picture.custom_ptr = (&raw mut out).cast();
    // SAFETY: `argb` has the picture's size, and it and `out` outlive the call. The picture owns no memory.
    let succeeded = unsafe { sys::WebPEncode(&config, &mut picture) } != 0;
    if succeeded { Ok(out) } else { Err(format!("{:?}", picture.error_code)) }
}
