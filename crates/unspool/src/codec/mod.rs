//! Stored bytes to values and back. A codec knows nothing of the container that the bytes are in.

mod arrays;
mod audio;
mod document;
mod encode;
#[cfg_attr(not(feature = "images"), path = "without_images.rs")]
mod image;
mod members;
pub(crate) mod npy;
mod picture;
mod raw;
mod tensor_proto;

pub use audio::wav_file;
pub(crate) use audio::{field_of as audio_field, header as audio_header, summary as audio_summary};
pub(crate) use document::{check as check_documents, check_json, for_arrow, is_msgpack};
pub use document::{document_json, npz_arrays};
pub(crate) use encode::{encode, lists_of_msgpack};
#[cfg(feature = "fuzzing")]
pub(crate) use image::compare_jpeg;
#[cfg(all(feature = "images", feature = "parquet"))]
pub(crate) use image::kernels as image_kernels;
pub(crate) use image::{has_palette, of_arrays as images_of_arrays};
pub(crate) use members::{WantedMember, member_columns, survey_members};
pub use npy::encode_npy;
pub use picture::ImageFormat;
pub(crate) use picture::{LEAST_IMAGE, Orientation, Placement, View};
pub use unspool_audio::AudioFormat;

use crate::column::{Column, Document, Sizes};
use crate::error::{Error, Partial, Result};
use crate::limits::Limits;
use crate::schema::{ContentGuess, DType, Encoding, Field};

/// The remedy for a file that may be sound, but is of a kind that is not decoded here.
const NO_DECODER: &str = "Read the field with dtype=\"bytes\" and decode it with another library, \
    or skip such records with on_error=\"skip\" (--on-error skip)";

/// What a codec may need to know about the row at some index of its column.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub limits: &'a Limits,
    pub sizes: Sizes<'a>,
    /// For random choices. It is the same for all values of a record.
    pub seed: &'a dyn Fn(usize) -> u64,
    /// Only for images that follow another, or are followed.
    pub view: Option<&'a dyn View>,
}

/// Decodes each row of `stored`: bytes, or for raw elements also a list of bytes that belong together.
pub(crate) fn decode(
    encoding: &Encoding,
    field: &Field,
    stored: Column,
    context: Context<'_>,
) -> Partial<Column> {
    match encoding {
        Encoding::Raw(layout) => raw::decode(stored, field, layout, context),
        Encoding::Zlib(layout) => {
            raw::inflate(&stored, context.limits).then(|bytes| raw::decode(bytes, field, layout, context))
        }
        Encoding::Image(options) => image::decode(&stored, field, options, context),
        #[cfg(feature = "audio")]
        Encoding::Audio(options) => audio::decode(&stored, field, options, context),
        #[cfg(not(feature = "audio"))]
        Encoding::Audio(_) => {
            arrays::decode_each(&stored, field, context, 0, |_, _| Err(Error::lacks_feature("audio")))
        }
        Encoding::Duration => arrays::decode_each(&stored, field, context, 0, audio::duration),
        Encoding::Npy => arrays::decode_each(&stored, field, context, stored.size(), npy::decode),
        Encoding::Integer => arrays::decode_each(&stored, field, context, 0, integer),
        Encoding::Json => document::check(stored, Document::Json, context.limits),
        Encoding::MessagePack => document::check(stored, Document::MessagePack, context.limits),
        Encoding::Npz => document::check(stored, Document::Npz, context.limits),
        Encoding::Sparse => unreachable!("it is not stored as bytes"),
        Encoding::Text => stored.cast(DType::Str),
        Encoding::TensorProto => {
            arrays::decode_each(&stored, field, context, stored.size(), tensor_proto::decode)
        }
    }
}

fn integer(bytes: &[u8], arrays: &mut arrays::Arrays<'_>) -> Result<()> {
    let text = String::from_utf8_lossy(bytes);
    let value: i64 = text
        .trim_start_matches('\u{feff}')
        .trim()
        .parse()
        .map_err(|_| Error::corrupt(format!("\"{text:.40}\" is not a 64-bit integer")))?;
    arrays.push(DType::Int64, &[], |out| {
        out.copy_from_slice(&value.to_ne_bytes());
        Ok(())
    })
}

/// The first byte of a serialized tensor: the tag of its dtype.
pub(crate) const TENSOR_START: u8 = 0x08;

/// What a value holds, if its content tells.
#[inline]
pub(crate) fn sniff(bytes: &[u8], limits: &Limits) -> Option<ContentGuess> {
    match bytes {
        [TENSOR_START, _, 0x12, ..] => tensor_proto::sniff(bytes, limits),
        _ => image::sniff(bytes),
    }
}
